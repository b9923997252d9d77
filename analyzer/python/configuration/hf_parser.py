"""HfArgumentParser and TrlParser, which make flags of the fields of dataclasses.

The fields of the libraries' own dataclasses, such as TrainingArguments, are in the frameworks' tables and not here.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from analyzer.python.configuration.annotations import Annotation, read_annotation
from analyzer.python.configuration.argparse import Outcome, Parser
from analyzer.python.configuration.commands import Leftovers, Parsed, hidden_by, record_parse, words_of
from analyzer.python.configuration.documents import load, plain_yaml
from analyzer.python.configuration.options import Option
from analyzer.python.configuration.trainers import note_parsed, stock_name
from analyzer.python.libraries import Models
from analyzer.python.libraries.dataclasses import default_of, is_in_init
from analyzer.python.libraries.system import Argument, read_file
from analyzer.python.runtime.classes import Class, Field, Instance, namespace
from analyzer.python.runtime.containers import Dict, Sequence, to_document
from analyzer.python.runtime.objects import Call, Thing, Unknown, is_none, name_of, scalar, text_of
from analyzer.python.terms import FALSE, NONE, TRUE
from analyzer.settings.checker.command import check_command
from analyzer.settings.checker.keys import check_keys
from analyzer.settings.checker.verdict import Verdict
from analyzer.settings.documents import read_json
from analyzer.settings.flags import Flag
from analyzer.shell.model import Word
from analyzer.source import HOLE
from analyzer.values import Value, parse_number

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
_SIZES = ("per_device_train_batch_size", "gradient_accumulation_steps", "num_train_epochs", "max_steps")


def _retyped_fields(cls: Class) -> dict[str, Field]:
    """The parser takes types from a subclass's annotations even without `@dataclass`, but not defaults."""
    bodies = (one.body for one in reversed(cls.own_lineage) if one.body and one.fields is None and cls.foreign_bases)
    return {
        name: Field(name, node.annotation, body, body.code.span(node), Value.unknown("the library's default"))
        for body in bodies
        for name, node in body.annotated.items()
    }


class DataclassParser(Parser):
    def __init__(self, m: Machine, call: Call, name: str) -> None:
        super().__init__(m, Call((), call.keywords))
        self.name = name
        # Whether its defaults are those of TrlParser's `--config`.
        self.has_recipe = False
        given = call.get(0, "dataclass_types", Sequence())
        listed = m.elements(given) if isinstance(given, Sequence) else [given]
        self.classes = listed or []
        foreign = [base for one in self.classes for base in (one.foreign_bases if isinstance(one, Class) else [one])]
        self.library_classes = frozenset(filter(None, map(stock_name, foreign)))
        self.takes_more = bool(foreign)
        is_copied = any(m.imports.holds(name_of(one).partition(".")[0]) for one in foreign if name_of(one))
        # A decorator that is not followed, such as Flax's, may have made a dataclass of it.
        is_unread = any(isinstance(one, Class) and one.fields is None and not one.bases for one in self.classes)
        are_stock = all(name_of(one).endswith(f".{stock_name(one)}") for one in foreign)
        if listed is None or is_copied or is_unread or not are_stock:
            self.forget(m, Value.unknown("the dataclasses that are not at hand"))
        # A library's own flag may be the beginning of one of the project's.
        self.abbreviations = self.abbreviations and not foreign
        for cls in self.classes:
            for field in (_retyped_fields(cls) | cls.all_fields).values() if isinstance(cls, Class) else ():
                if is_in_init(field):
                    self._add_field(m, field)

    def _add_field(self, m: Machine, field: Field) -> None:
        m.spend()
        kind, default = read_annotation(m, field.scope, field.annotation), default_of(m, field)
        option = _option_for(m, field, kind)
        option.default, option.is_required = NONE if default is None else default, default is None
        if kind.is_bool:
            option.nargs, option.const, option.is_required = "?", TRUE, False
            option.default = FALSE if default is None else default
        self.add(m, option)
        if kind.is_bool and (scalar(option.default).data is True or not scalar(option.default).known):
            negations = tuple(dict.fromkeys((f"--no_{field.name}", f"--no-{field.name.replace('_', '-')}")))
            self.add(m, Option(field.name, negations, field.span, "store_false", default=option.default))

    def parse(self, m: Machine, words: list[Word], is_strict: bool, values: Dict) -> Outcome:  # type: ignore[override]
        outcome = super().parse(m, words, is_strict, values)
        parsed = outcome.parsed._replace(library_classes=self.library_classes)
        if not self.takes_more:
            return outcome._replace(parsed=parsed)
        # The flags that are not the project's own are for a framework to judge.
        flags = parsed.flags
        for flag in flags.flags:
            if not flag.known:
                values.put(m, flag.key, guessed(flag))
        own = flags._replace(flags=tuple(flag for flag in flags.flags if flag.known), positionals=())
        verdict = check_command(
            own, parsed.schema, at=None if hidden_by(flags) is not None else m.invocation.program.span
        )
        m.store(values.state, "open", Value.unknown("the library's default"))
        leftovers = Leftovers(())
        leftovers.replace(m, (), True)
        return Outcome(parsed._replace(verdict=verdict, leftovers=None), values, leftovers)

    def _instances(self, m: Machine, values: Dict, is_from_flags: bool, is_open: bool = False) -> list[Thing]:
        given = values.pairs(m)
        declared = {option.dest for option, _ in self.declared()}
        further = {name: one for name, one in given.items() if name not in declared}
        made: list[Thing] = []
        for cls in self.classes:
            own = {name: given[name] for name in cls.all_fields if name in given} if isinstance(cls, Class) else {}
            is_extended = not isinstance(cls, Class) or bool(cls.foreign_bases)
            call = Call((), {**(further if is_extended else {}), **own}, is_open)
            made.append(note_parsed(m, cls, call, is_from_flags))
        return made

    def _adds_settings(self, m: Machine, words: list[Word], values: Dict) -> bool:
        """Whether the program gives the parser flags or defaults of its own. Those that are not known may be any."""
        places = {word.span for word in (*m.invocation.arguments, *m.invocation.injected)}
        flags = [word for word in words if word.text.startswith(("--", HOLE))]
        # A flag that the program repeats has the place of the launch's own.
        added = [word for index, word in enumerate(flags) if word.span not in places or word in flags[:index]]
        has_defaults = not self.has_recipe and (bool(self.defaults.entries) or self.defaults.opened_by is not None)
        if any(HOLE in word.text.partition("=")[0] for word in added) or (
            has_defaults and self.defaults.opened_by is not None
        ):
            for name in [name for name in _SIZES if name not in values.entries]:
                values.put(m, name, m.unknown())
        return bool(added) or has_defaults

    def do_parse_args_into_dataclasses(self, m: Machine, call: Call) -> Thing:
        returns_rest = m.truth(call.get(1, "return_remaining_strings"))
        is_strict = returns_rest.data in (False, None) and returns_rest.known
        ignores = m.truth(call.get(None, "fail_with_unknown_args", TRUE)).data is not True
        words = words_of(m, call.get(0, "args"))
        if not is_none(call.get(3, "args_filename")):
            words.insert(0, Word(HOLE, m.here, needs=("the file of arguments",)))
        outcome = self.parse(m, words, is_strict and not ignores, Dict())
        holders: list[Dict] = []
        record_parse(m, outcome.parsed._replace(holders=holders))
        made = self._instances(m, outcome.values, not self._adds_settings(m, words, outcome.values))
        holders += [one.attributes for one in made if isinstance(one, Instance) and not one.cls.foreign_bases]
        fields = {name for cls in self.classes if isinstance(cls, Class) for name in cls.all_fields}
        added = {one.dest: outcome.values.get(m, one.dest) for one, _ in self.declared() if one.dest not in fields}
        if added:
            made.append(namespace(Dict({name: m.or_unknown(one) for name, one in added.items()})))
        return Sequence(made if is_strict else [*made, outcome.leftovers], "tuple", not returns_rest.known)

    def do_parse_args_and_config(self, m: Machine, call: Call) -> Thing:
        """TrlParser takes a recipe's entries as defaults."""
        words = words_of(m, call.get(0, "args"))
        index = next((n for n, word in enumerate(words[:-1]) if word.text == "--config"), None)
        recipe = Dict()
        if index is not None:
            loaded = load(m, read_file(m, words[index + 1].value(key="config")), plain_yaml)
            recipe = m.as_dict(loaded) or Dict(opened_by=Value.unknown(*m.needs_of(loaded)))
            del words[index : index + 2]
        entries = {str(name): one for name, one in recipe.pairs(m).items() if name != "env"}
        self.has_recipe = not self.defaults.entries
        self.do_set_defaults(m, Call((), entries, recipe.opened_by is not None))
        for option, _ in self.declared():
            option.is_required = option.is_required and option.dest not in entries and recipe.opened_by is None
        keywords = {name: one for name, one in call.keywords.items() if name != "args"}
        return self.do_parse_args_into_dataclasses(m, Call((Sequence(map(Argument, words)), *call.args[1:]), keywords))

    def do_parse_dict(self, m: Machine, call: Call) -> Thing:
        given = call.get(0, "args")
        values = m.as_dict(given) or Dict(opened_by=Value.unknown(*m.needs_of(given)))
        schema, _ = self.schema(
            m, is_strict=m.truth(call.get(1, "allow_extra_keys")).data is False or len(call.things) < 2
        )
        verdict = Verdict()
        if values.source is not None and values.is_exact and not self.takes_more:
            entries = {str(name): to_document(one) for name, one in values.pairs(m).items()}
            verdict = (
                check_keys(entries, schema, check_values=False)
                if all(one.spans for one in entries.values())
                else verdict
            )
        record_parse(m, Parsed(self.name, schema, verdict, library_classes=self.library_classes))
        return Sequence(self._instances(m, values, is_from_flags=False, is_open=values.opened_by is not None), "tuple")

    def do_parse_yaml_file(self, m: Machine, call: Call) -> Thing:
        path = call.value(0, "yaml_file") if "json_file" not in call.keywords else call.value(None, "json_file")
        reader = read_json if os.path.splitext(str(path.data))[1] == ".json" else plain_yaml
        options = {name: one for name, one in call.keywords.items() if name == "allow_extra_keys"}
        return self.do_parse_dict(m, Call((load(m, read_file(m, path), reader), *call.args[1:]), options))

    do_parse_json_file = do_parse_yaml_file


def _option_for(m: Machine, field: Field, kind: Annotation) -> Option:
    """A field's metadata goes to `add_argument`."""
    metadata = m.as_dict(field.options.get(None, "metadata")) or Dict()
    aliases = m.or_unknown(metadata.get(m, "aliases", Sequence()))
    others = [text_of(one) or "" for one in ([aliases] if text_of(aliases) else m.elements(aliases) or ())]
    spellings = tuple(dict.fromkeys((f"--{field.name}", f"--{field.name.replace('_', '-')}", *others)))
    option = Option(field.name, spellings, field.span, converter=kind.converter(m))
    option.choices = m.or_unknown(metadata.get(m, "choices", NONE)) if is_none(kind.choices) else kind.choices
    option.nargs = "+" if kind.is_list else None if metadata.has(m, "nargs") is False else "*"
    if kind.cls and kind.cls.members is not None:
        values = [m.attribute(member, "value") for member in kind.cls.members]
        option.converter = NONE if all(map(text_of, values)) else Unknown(is_library=True)
        option.choices = Sequence(values)
    return option


def guessed(flag: Flag) -> Thing:
    """The value of a flag whose type is the library's to know. Numbers and truth values speak for themselves."""
    value = flag.value()
    if not isinstance(value.data, str):
        return (
            value
            if value.data is True or not value.known
            else Value.unknown(flag.spelling, spans=value.spans, key=flag.key)
        )
    if value.data.lower() in ("true", "false"):
        return value.but(data=value.data.lower() == "true")
    if not flag.key.endswith(("_dir", "_path", "_name")) and (number := parse_number(value.data)) is not None:
        return value.but(data=number)
    # The library turns some texts into lists, dicts or enums.
    is_plain = flag.key.endswith(("_dir", "_path", "_name", "checkpoint"))
    return value if is_plain else Unknown(made_with=Call((value,)), is_library=True, reason=flag.spelling)


@MODELS.function("transformers.*.HfArg")
def _field_with_aliases(m: Machine, call: Call) -> Thing:
    keywords, metadata = dict(call.keywords), Dict()
    if given := m.as_dict(keywords.get("metadata")):
        metadata.update(m, given)
    if "aliases" in keywords:
        metadata.put(m, "aliases", keywords.pop("aliases"))
    return m.call(m.imports.external("dataclasses.field"), call._replace(keywords=keywords | {"metadata": metadata}))


MODELS.function("transformers.*.HfArgumentParser")(lambda m, call: DataclassParser(m, call, "HfArgumentParser"))
MODELS.function("trl.*.TrlParser")(lambda m, call: DataclassParser(m, call, "TrlParser"))
