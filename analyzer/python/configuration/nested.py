"""tyro, draccus, pyrallis, simple-parsing and jsonargparse: flags for nested dataclasses or a function's parameters."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from analyzer.python.configuration.annotations import Annotation, fields_of, read_annotation
from analyzer.python.configuration.argparse import Parser
from analyzer.python.configuration.commands import record_parse, words_of
from analyzer.python.configuration.documents import load, yaml_with_exponents
from analyzer.python.configuration.options import Option
from analyzer.python.libraries import FunctionModel, Models
from analyzer.python.libraries.dataclasses import default_of, is_in_init
from analyzer.python.libraries.system import read_file
from analyzer.python.runtime import containers
from analyzer.python.runtime.classes import Class, Field, Instance, namespace
from analyzer.python.runtime.containers import Dict
from analyzer.python.runtime.functions import Function
from analyzer.python.runtime.objects import Call, Native, Thing, Unknown, is_none, name_of, scalar
from analyzer.python.terms import NONE, TRUE
from analyzer.shell.model import Word
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
_DEEPEST = 6
_CHOICES = "_choice_registry"


class Dialect(NamedTuple):
    name: str
    # Whether a bool is a pair of switches, and does not take a word.
    has_switches: bool = False
    # Whether a nested field's flag is its name alone.
    is_flat: bool = False
    config_flags: tuple[str, ...] = ()
    # Whether all that it refuses is modelled.
    is_strict: bool = False
    # Whether a parameter without a default is a positional argument.
    has_positionals: bool = False


TYRO = Dialect("tyro", has_switches=True, is_strict=True)
DRACCUS = Dialect("draccus", config_flags=("--config_path",), is_strict=True)
SIMPLE_PARSING = Dialect("simple_parsing", is_flat=True, config_flags=("--config_path",))
TAP = Dialect("Tap")
FASTCORE = Dialect("fastcore", has_switches=True, has_positionals=True)
JSONARGPARSE = Dialect("jsonargparse", config_flags=("--config",), has_positionals=True)


class Reading:
    def __init__(self, m: Machine, dialect: Dialect, words: Sequence[Word] = ()) -> None:
        self.m = m
        self.dialect = dialect
        self.parser = Parser(m, Call())
        self.parser.name = dialect.name
        self.is_whole = dialect.is_strict
        # The fields whose class a flag may choose.
        self.unread: set[str] = set()
        self.positionals: list[Option] = []
        # The words that follow flags such as `--policy.type`.
        pairs = (one for word in words for one in word.text.split("=", 1))
        self.types = {flag[2:-5]: name for flag, name in pairwise(pairs) if flag.endswith(".type")}

    def _section(self, field: Field, prefix: str, template: Thing | None) -> tuple[Class | None, Thing | None]:
        """The dataclass of a field that has flags of its own inside it, and the field's default."""
        m = self.m
        kind = read_annotation(m, field.scope, field.annotation)
        default = m.attribute(template, field.name) if isinstance(template, Instance) else default_of(m, field)
        choices = kind.cls.find(m, _CHOICES) if kind.cls else None
        if isinstance(choices, Dict) and (name := self.types.get(prefix + field.name)):
            chosen = choices.get(m, name)
            return (chosen if isinstance(chosen, Class) else None), None
        return _nested_class(kind, default, prefix), default

    def declare(self, target: Class | Function, prefix: str, template: Thing | None) -> None:
        m = self.m
        self.is_whole = self.is_whole and not (isinstance(target, Class) and target.foreign_bases)
        for name, field in fields_of(target).items():
            m.spend()
            kind = read_annotation(m, field.scope, field.annotation)
            inner, default = self._section(field, prefix, template)
            if inner:
                self.declare(inner, f"{prefix}{name}.", default)
            elif is_in_init(field):
                self._add(field, prefix, kind, default)

    def _add(self, field: Field, prefix: str, kind: Annotation, default: Thing | None) -> None:
        m, dest = self.m, prefix + field.name
        if not kind.scalar and not kind.is_list and isinstance(default, Value) and default.data is not None:
            kind = Annotation(type(default.data).__name__) if isinstance(field.annotation, ast.Constant) else kind
        # `tyro.conf` markers rename a flag, or make it positional.
        self.is_whole = self.is_whole and "conf" not in ast.dump(field.annotation)
        if not kind.scalar:
            self.is_whole = False
            self.unread.add(dest)
        names = [f"--{dest}", *([f"--{field.name}"] if self.dialect.is_flat else [])]
        option = Option(dest, _both_spellings(names), field.span, converter=_converter(m, kind), choices=kind.choices)
        option.default, option.is_required = NONE if default is None else default, default is None and self.is_whole
        if kind.is_list:
            option.nargs, option.converter = (
                "*",
                option.converter if self.dialect.has_switches else Unknown(is_library=True),
            )
        if kind.is_bool and self.dialect.has_switches and isinstance(scalar(option.default).data, bool):
            option.action = "store_true"
            negations = _both_spellings([f"--{prefix}no_{field.name}"])
            self.parser.add(m, Option(dest, negations, field.span, "store_false", default=option.default))
        elif kind.is_bool:
            option.nargs, option.const = "?", TRUE
        self.parser.add(m, option)
        if self.dialect.has_positionals and default is None and not prefix:
            self.positionals.append(option)

    def parse(self, words: list[Word]) -> Dict:
        m = self.m
        for flag in self.dialect.config_flags:
            self.parser.add(m, Option(flag[2:], (flag,), m.here))
            for word, following in zip(words, [*words[1:], words[-1]] if words else [], strict=True):
                if word.text.partition("=")[0] == flag:
                    self.take_file(
                        word.value(word.text[len(flag) + 1 :], "config")
                        if "=" in word.text
                        else following.value(key="config")
                    )
        # Dashes and underscores may be mixed in one flag.
        written = {word.text.partition("=")[0] for word in words}
        for option, _ in self.parser.declared():
            mixed = sorted(one for one in written - set(option.spellings) if one.replace("_", "-") in option.spellings)
            if mixed:
                self.parser.add(m, replace(option, spellings=tuple(mixed)))
        if not self.is_whole:
            self.parser.forget(m, m.unknown())
        outcome = self.parser.parse(m, words, True, Dict())
        record_parse(m, outcome.parsed._replace(holders=()))
        chosen = [flag.key for flag in outcome.parsed.flags.flags if not flag.known]
        for dest in self.unread:
            if any(key.startswith(f"{dest}.") for key in chosen):
                outcome.values.put(m, dest, Unknown())
        given_alone = outcome.parsed.flags.positionals
        for option, word in zip(self.positionals, given_alone, strict=False):
            outcome.values.put(m, option.dest, option.take(m, [word], word.value(), option.dest, NONE))
        if len(given_alone) > len(self.positionals):
            # A subcommand or a positional argument may choose other defaults.
            given = {flag.key for flag in outcome.parsed.flags.flags}
            for name in outcome.values.entries.keys() - given:
                outcome.values.put(m, name, m.unknown())
        return outcome.values

    def take_file(self, path: Value) -> None:
        m = self.m
        loaded = load(m, read_file(m, path), yaml_with_exponents)
        entries = _flattened(m, loaded, "") if isinstance(loaded, Dict) else {}
        self.parser.do_set_defaults(m, Call((), entries, not isinstance(loaded, Dict)))
        for option, _ in self.parser.declared():
            option.is_required = False
            if any(key.startswith(f"{option.dest}.") for key in entries):
                option.default = Unknown()

    def build(self, target: Class | Function, prefix: str, values: Dict, template: Thing | None) -> Thing:
        m, keywords = self.m, {}
        for name, field in fields_of(target).items():
            dest = prefix + name
            if dest in values.entries:
                keywords[name] = m.read(values.entries, dest)
            elif is_in_init(field):
                inner, default = self._section(field, prefix, template)
                keywords[name] = self.build(inner, f"{dest}.", values, default) if inner else Unknown()
        return m.call(target, Call((), keywords))


def _nested_class(kind: Annotation, default: Thing | None, prefix: str) -> Class | None:
    cls = kind.cls
    if cls is None or not cls.all_fields or kind.is_optional or prefix.count(".") > _DEEPEST:
        return None
    if not all(name_of(base).startswith(("draccus.", "pydantic.")) for base in cls.foreign_bases):
        return None
    return default.cls if isinstance(default, Instance) and cls in default.cls.lineage else cls


def _converter(m: Machine, kind: Annotation) -> Thing:
    converter = kind.converter(m)
    if not kind.is_optional:
        return converter
    return Native(lambda m, call: NONE if call.text(0) in ("None", "null") else m.call(converter, call))


def _both_spellings(names: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(one for name in names for one in (name.replace("_", "-"), name)))


def _flattened(m: Machine, mapping: Dict, prefix: str) -> dict[str, Thing]:
    flat: dict[str, Thing] = {}
    for name, content in mapping.pairs(m).items():
        flat |= (
            _flattened(m, content, f"{prefix}{name}.") if isinstance(content, Dict) else {f"{prefix}{name}": content}
        )
    return flat


def parse_for(m: Machine, dialect: Dialect, target: Thing, call: Call, skipped: int = 0) -> Thing | None:
    """The first `skipped` words have chosen the subcommand."""
    if not isinstance(target, Function) and not (isinstance(target, Class) and target.all_fields):
        return None
    words = words_of(m, call.get(None, "args"))[skipped:]
    reading, template = Reading(m, dialect, words), call.get(None, "default")
    reading.is_whole = reading.is_whole and call.keywords.keys() <= {"args", "default", "description", "config_class"}
    reading.declare(target, "", template)
    if not is_none(path := call.value(None, "config_path")):
        reading.take_file(path)
    values = reading.parse(words)
    if not is_none(template) and not isinstance(template, Instance):
        values.forget(m, m.unknown())
    return reading.build(target, "", values, template)


def _parse(dialect: Dialect) -> FunctionModel:
    def model(m: Machine, call: Call) -> Thing | None:
        target = call.get(0, "config_class")
        if isinstance(target, Dict):
            return _parse_subcommand(m, dialect, target, call)
        return parse_for(m, dialect, target, call)

    return model


def _parse_subcommand(m: Machine, dialect: Dialect, choices: Dict, call: Call) -> Thing | None:
    """The first word picks a function, a dataclass, or an instance whose values are the defaults."""
    words = words_of(m, call.get(None, "args"))
    chosen = choices.get(m, words[0].text) if words and words[0].known else None
    # tyro takes a description before each instance.
    chosen = chosen.content.known[-1] if isinstance(chosen, containers.Sequence) and chosen.content.known else chosen
    if isinstance(chosen, Instance):
        chosen, call = chosen.cls, call._replace(keywords={**call.keywords, "default": chosen})
    return None if chosen is None else parse_for(m, dialect, chosen, call, skipped=1)


@MODELS.function("draccus.*.ChoiceRegistry.__init_subclass__")
def _choice_registry(m: Machine, call: Call) -> Thing:
    """A flag such as `--policy.type` picks one of the subclasses that are registered."""
    cls = call.get(0)
    if not isinstance(cls, Class) or cls.find(m, _CHOICES) is not None:
        return NONE
    choices = Dict()
    m.imports.note_container(choices.entries, is_empty=True)
    choices.entries.born = -id(choices)

    def register(m: Machine, given: Call) -> Thing:
        def add(m: Machine, added: Call) -> Thing:
            choices.put(m, given.text(0, "name"), added.get(0))
            return added.get(0)

        return add(m, given.rest()) if len(given.args) > 1 else Native(add)

    cls.set_attribute(m, _CHOICES, choices)
    cls.set_attribute(m, "register_subclass", Native(register))
    cls.set_attribute(m, "get_choice_class", Native(lambda m, given: m.or_unknown(choices.get(m, given.text(0)))))
    return NONE


class ClassParser(Parser):
    """simple-parsing's, which takes dataclasses beside flags."""

    def __init__(self, m: Machine, call: Call) -> None:
        super().__init__(m, Call())
        self.reading = Reading(m, SIMPLE_PARSING)
        self.reading.parser = self
        self.classes: dict[str, Thing] = {}

    def do_add_arguments(self, m: Machine, call: Call) -> Thing:
        cls, dest = call.get(0, "dataclass"), call.text(1, "dest") or ""
        is_plain = isinstance(cls, Class) and call.keywords.keys() <= {"dataclass", "dest"}
        self.classes[dest] = cls if is_plain else NONE
        if isinstance(cls, Class):
            self.reading.declare(cls, f"{dest}.", None)
        return NONE

    def do_parse_args(self, m: Machine, call: Call) -> Thing:
        values = self.reading.parse(words_of(m, call.get(0, "args")))
        for dest, cls in self.classes.items():
            values.put(
                m, dest, self.reading.build(cls, f"{dest}.", values, None) if isinstance(cls, Class) else Unknown()
            )
        return namespace(values)


MODELS.function("simple_parsing.*.ArgumentParser")(ClassParser)
MODELS.function("tyro.cli", "tyro.extras.subcommand_cli_from_dict", "tyro.extras.overridable_config_cli")(_parse(TYRO))
MODELS.function("draccus.parse", "pyrallis.parse")(_parse(DRACCUS))
MODELS.function("simple_parsing.parse")(_parse(SIMPLE_PARSING))
MODELS.function("jsonargparse.CLI", "jsonargparse.auto_cli")(_parse(JSONARGPARSE))


@MODELS.function("fastcore.*.call_parse")
def _call_parse(m: Machine, call: Call) -> Thing:
    """In the entry script it calls its function at once."""
    if not call.args:
        return Native(_call_parse)
    if m.scope.module is m.imports.main:
        parse_for(m, FASTCORE, call.get(0), Call())
    return call.get(0)


@MODELS.function("draccus.wrap", "pyrallis.wrap")
def _wrap(m: Machine, options: Call) -> Thing:
    def decorate(m: Machine, call: Call) -> Thing:
        function = call.get(0)
        if not isinstance(function, Function) or not function.parameters:
            return function

        def wrapper(m: Machine, given: Call) -> Thing:
            cls = read_annotation(m, function.scope, function.parameters[0].annotation).cls
            config = parse_for(m, DRACCUS, cls, options) if cls else None
            return m.call(function, given.after(m.or_unknown(config)))

        return Native(wrapper)

    return Native(decorate)
