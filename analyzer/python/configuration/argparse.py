"""argparse. The declarations become a Schema, which the one checker compares with the command line."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence as Listed
from typing import TYPE_CHECKING, NamedTuple

from analyzer.python.configuration.commands import (
    Leftovers,
    Parsed,
    as_default,
    hidden_by,
    note_settings,
    record_parse,
    words_of,
)
from analyzer.python.configuration.options import SUPPRESS, TRUTH, Option, declare
from analyzer.python.libraries import Models
from analyzer.python.libraries.reflection import make_namespace
from analyzer.python.runtime import merging
from analyzer.python.runtime.classes import Instance, namespace
from analyzer.python.runtime.containers import Dict, Sequence, to_document
from analyzer.python.runtime.events import GivenUp, Stop
from analyzer.python.runtime.merging import Maybe
from analyzer.python.runtime.objects import Call, Object, Thing, Unknown, is_none, name_of, scalar, text_of
from analyzer.python.terms import NONE, TRUE, apply, constant
from analyzer.settings.checker.command import bind_positionals, check_command, declarations_of, read_command
from analyzer.settings.flags import Flag, Flags
from analyzer.settings.schema import Kind, Schema, Setting
from analyzer.shell.model import Word
from analyzer.source import Span
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
MODELS.functions["argparse.Namespace"] = make_namespace
MODELS.functions["distutils.util.strtobool"] = TRUTH.function
for _name, _text in {"SUPPRESS": SUPPRESS, "REMAINDER": "...", "OPTIONAL": "?", "ZERO_OR_MORE": "*"}.items():
    MODELS.constants[f"argparse.{_name}"] = lambda m, text=_text: constant(text)  # type: ignore[misc]
MODELS.constant("argparse.ONE_OR_MORE")(lambda m: constant("+"))
# Signs that a file changes a flag after declaring it, or hands it to a function that may.
_CHANGES_ACTION = (
    r"\.(?:choices|required|type) *(?:[+|]?=(?!=)|\.(?:append|extend|add|update|insert))"
    r"|setattr\(\w*action|for (\w+) in \S+_actions:(?s:.){0,300}?\w\(\1\)|remove|\._add"
)
_FALSE_WORDS = ("false", "0", "no", "off", "f", "n")


class Outcome(NamedTuple):
    parsed: Parsed
    values: Dict
    leftovers: Leftovers


class Parser(Object):
    type_name = "argparse.ArgumentParser"

    def __init__(self, m: Machine, call: Call) -> None:
        # The Options, by their flags. It is open once something that is not followed may have added more.
        self.options = Dict()
        m.imports.note_container(self.options.entries, is_empty=m.scope.function is None)
        self.defaults = Dict()
        self.commands: Subparsers | None = None
        self.name = "ArgumentParser"
        # Whether a library has added flags beside those that are modelled.
        self.has_other_flags = False
        self.abbreviations = call.value(None, "allow_abbrev", TRUE).data is not False
        self.absent = call.get(None, "argument_default")
        self.reads_files = not is_none(call.get(None, "fromfile_prefix_chars"))
        # The project's own class that extends it, whose `add_argument` and `error` may differ.
        self.subclass = m.subclass_instances[-1].cls if m.subclass_instances else None
        parents = m.elements(call.get(None, "parents", Sequence()))
        for parent in filter(None, map(parser_in, parents or ())):
            self.options.update(m, parent.options)
            self.defaults.update(m, parent.defaults)
        if parents is None or any(parser_in(one) is None for one in parents) or "prefix_chars" in call.keywords:
            self.forget(m, m.unknown())

    def forget(self, m: Machine, reason: Value) -> list[Thing]:
        m.store(self.options.state, "open", reason)
        return []

    def escape(self, m: Machine, callee: Unknown) -> None:
        if callee.name != "print":
            self.forget(m, Value.unknown(f"the flags that {callee.name.lstrip('.') or 'other code'} adds"))

    def attribute(self, m: Machine, name: str) -> Thing:
        # Through `_actions` and the like, a program may change the declarations that it has made.
        if name.startswith("_") and not name.startswith("__"):
            text = m.scope.code.source.text
            if re.search(_CHANGES_ACTION, text):
                m.store(self.defaults.state, "tampered", m.unknown())
            if re.search(r"(?<!self)\.nargs *=(?!=)", text):
                self.forget(m, Value.unknown("the number of values that each flag takes"))
        return super().attribute(m, name)

    def add(self, m: Machine, option: Option) -> Option:
        """A later declaration of the same flags replaces the earlier, as with `conflict_handler="resolve"`."""
        self.options.put(m, option.spellings or option.dest, option)
        return option

    def declared(self) -> list[tuple[Option, bool]]:
        """Each declaration, and whether it is surely made."""
        found = []
        for content in self.options.entries.values():
            options = merging.options(content.content if isinstance(content, Maybe) else content)
            found += [(one, one is content) for one in options if isinstance(one, Option)]
        return found

    def do_add_argument(self, m: Machine, call: Call, group: object = None) -> Thing:
        option = declare(m, call, self.absent)
        if option is None:
            self.forget(m, Value.unknown(f"the flag that {m.here.path}:{m.here.line} declares"))
            return Unknown(is_library=True)
        option.group = group
        if "default" not in call.keywords and option.dest in self.defaults.entries:
            option.default = m.read(self.defaults.entries, option.dest)
        self.defaults.remove(m, option.dest)
        return self.add(m, option)

    def do_add_argument_group(self, m: Machine, call: Call) -> Thing:
        return Group(self, is_exclusive=False)

    def do_add_mutually_exclusive_group(self, m: Machine, call: Call) -> Thing:
        return Group(self, is_exclusive=True)

    def do_add_subparsers(self, m: Machine, call: Call) -> Thing:
        self.commands = Subparsers(call.text(None, "dest"))
        return self.commands

    def do_set_defaults(self, m: Machine, call: Call) -> Thing:
        if call.is_open:
            m.store(self.defaults.state, "open", Value.unknown(f"the defaults that {m.here.path}:{m.here.line} sets"))
        for name, thing in call.keywords.items():
            self.defaults.put(m, name, thing)
        return NONE

    def do_get_default(self, m: Machine, call: Call) -> Thing:
        options = [one for one, _ in self.declared() if one.dest == call.text(0)]
        return m.or_unknown(self.defaults.get(m, call.text(0), options[0].default if options else None))

    def do_error(self, m: Machine, call: Call) -> Thing:
        m.exit(apply("text", call.value(0, "message")))
        return NONE

    def do_exit(self, m: Machine, call: Call) -> Thing:
        m.exit(call.get(0, "status"))
        return NONE

    def do_parse_args(self, m: Machine, call: Call) -> Thing:
        return self._parse_into_namespace(m, call, is_strict=True)[0]

    def do_parse_known_args(self, m: Machine, call: Call) -> Thing:
        return Sequence(self._parse_into_namespace(m, call, is_strict=False), "tuple")

    do_parse_intermixed_args = do_parse_args

    def _parse_into_namespace(self, m: Machine, call: Call, is_strict: bool) -> tuple[Thing, Thing]:
        into = call.get(1, "namespace")
        holder = into if isinstance(into, Instance) else namespace(Dict())
        outcome = self.parse(m, words_of(m, call.get(0, "args")), is_strict, holder.attributes)
        record_parse(m, outcome.parsed)
        return (holder if is_none(into) or holder is into else m.or_unknown(None)), outcome.leftovers

    def schema(self, m: Machine, is_strict: bool) -> tuple[Schema, dict[int, Option]]:
        """Also the Option of each Setting, by the Setting's id."""
        m.imports.complete(self.options.entries)
        declared: list[tuple[Setting, Option]] = []
        is_tampered = "tampered" in self.defaults.state
        for option, is_sure in self.declared():
            setting = option.setting(m)
            if option.dest in self.defaults.entries:
                setting = setting._replace(default=to_document(self.defaults.entries[option.dest], 2))
            if is_tampered or not is_sure:
                setting = setting._replace(is_required=False, choices=(), kind=Kind.ANY)
            declared.append((setting, option))
        m.spend(len(declared) // 2)
        overrides = ("error", "_parse_optional", "_get_option_tuples", "_parse_known_args")
        is_changed = self.subclass is not None and any(self.subclass.find(m, name) is not None for name in overrides)
        is_whole = self.options.opened_by is None and not (is_changed or self.reads_files or self.has_other_flags)
        # Code that was not followed to its end may have declared more.
        is_whole = is_whole and not any(isinstance(event.what, GivenUp) for event in m.events)
        is_whole = is_whole and not m.imports.may_lack_entries(self.options.entries)
        title = os.path.basename(m.imports.main.path or "")
        schema = Schema(title, tuple(setting for setting, _ in declared), is_whole, not is_strict, self.abbreviations)
        return schema, {id(setting): option for setting, option in declared}

    def parse(self, m: Machine, words: Listed[Word], is_strict: bool, values: Dict) -> Outcome:
        schema, options = self.schema(m, is_strict)
        words = [_as_declared(word, schema) if word in m.invocation.injected else word for word in words]
        flags = read_command(words, schema, stop_at_positional=self._takes_rest(schema))
        rest: Listed[Word] = ()
        if self.commands:
            flags, rest = flags._replace(positionals=()), flags.positionals
        hidden = self._hidden(words, flags)
        self._fill_defaults(m, values, list(options.values()), hidden)
        misread = self._take_flags(m, flags, schema, options, values)
        stray = _take_positionals(m, flags, schema, options, values) if hidden is None else flags.positionals
        unknown = {id(word) for flag in flags.flags if not flag.known for word in (flag.word, *flag.words)}
        leftovers = Leftovers(word for word in words if id(word) in unknown or word in stray or word in flags.opaque)
        # Looking for near misses is dear, and a program may parse again and again.
        m.spend(len(words) + len(unknown) * (15 if is_strict and schema.is_whole else 2))
        verdict = check_command(flags, schema, at=None if self.reads_files else m.invocation.program.span)
        parsed = Parsed(self.name, schema, verdict, flags, (values,), None if is_strict else leftovers, misread=misread)
        for part in (self.defaults, self.options):
            if part.opened_by is not None:
                m.store(values.state, "open", part.opened_by)
        if self.commands and (inner := self.commands.parse(m, rest, is_strict, values)):
            joined = inner.parsed._replace(verdict=verdict.joined(inner.parsed.verdict))
            return Outcome(joined, values, inner.leftovers)
        note_settings(m, values)
        return Outcome(parsed, values, leftovers)

    def _hidden(self, words: Listed[Word], flags: Flags) -> Value | None:
        has_file = self.reads_files and any(word.text.startswith("@") for word in words)
        return Value.unknown("the file of arguments") if has_file else hidden_by(flags)

    def _takes_rest(self, schema: Schema) -> bool:
        positionals = [setting for setting in schema.declarations if setting.is_positional]
        return self.commands is not None or (bool(positionals) and positionals[-1].nargs == "...")

    def _fill_defaults(self, m: Machine, values: Dict, options: list[Option], hidden: Value | None) -> None:
        hidden = self.defaults.opened_by if hidden is None else hidden
        for option in options:
            is_reset = option.dest in self.defaults.entries
            default = m.or_unknown(self.defaults.get(m, option.dest, option.default)) if is_reset else option.default
            if option.dest in values.entries or text_of(default) == SUPPRESS or option.action in ("help", "version"):
                continue
            if text_of(default) is not None:
                default = self._converted_default(m, option, scalar(default))
            if hidden is not None or option.is_required:
                default = Value.unknown(*(option.spellings[-1:] if hidden is None else hidden.needs), key=option.dest)
            content = as_default(default, option.dest, option.span)
            entry = self.options.entries[option.spellings or option.dest]
            if not isinstance(entry.content if isinstance(entry, Maybe) else entry, Option):
                content = m.unknown()
            m.store(values.entries, option.dest, Maybe(content) if isinstance(entry, Maybe) else content)
        for name, thing in self.defaults.pairs(m).items():
            if name not in values.entries:
                values.put(m, name, as_default(thing, name, m.here))

    def _converted_default(self, m: Machine, option: Option, text: Value) -> Thing:
        """argparse converts it only if the flag is not given, so what this may raise stops nothing."""
        converted: list[Thing] = []
        m.succeeds("BaseException", lambda: converted.append(option.convert(m, text)))
        return converted[0] if converted else m.unknown()

    def _take_flags(
        self, m: Machine, flags: Flags, schema: Schema, options: dict[int, Option], values: Dict
    ) -> tuple[tuple[Value, Span], ...]:
        misread: dict[str, tuple[Value, Span]] = {}
        groups: dict[object, Flag] = {}
        for flag in flags.flags:
            if flag.spelling in ("-h", "--help") and not flag.known:
                m.exit(NONE)
            if not (settings := declarations_of(flag, schema)):
                continue
            option, written = options[id(settings[-1])], flag.value()
            spelling = next((one for one in option.spellings if one.startswith(flag.spelling)), flag.spelling)
            before = m.or_unknown(values.get(m, option.dest, NONE))
            values.put(m, option.dest, option.take(m, flag.words, written, spelling, before))
            if not option.action:
                # The project's own action may set anything.
                m.store(values.state, "open", m.unknown())
            misread.pop(option.dest, None)
            if name_of(option.converter) == "bool" and str(written.data).lower() in _FALSE_WORDS:
                misread[option.dest] = (written, option.span)
            if option.group and (other := groups.setdefault(option.group, flag)).spelling != flag.spelling:
                _refuse_together(m, flag, other)
        return tuple(misread.values())


def _take_positionals(
    m: Machine, flags: Flags, schema: Schema, options: dict[int, Option], values: Dict
) -> Listed[Word]:
    """Returns the words that are left over."""
    bound, stray = bind_positionals(flags, schema)
    for setting, taken in bound:
        option = options[id(setting)]
        if taken or (option.nargs in ("*", "...") and is_none(option.default)):
            written = taken[0].value() if taken else Value("", spans=(option.span,))
            values.put(m, option.dest, option.take(m, taken, written, option.dest, NONE))
    return stray


def _refuse_together(m: Machine, flag: Flag, other: Flag) -> None:
    if m.is_sure and flag.key != other.key:
        message = constant(f"argument {flag.spelling}: not allowed with argument {other.spelling}")
        m.stops.append(Stop("SystemExit", message, m.here, (), (flag.value(), other.value())))


def _as_declared(word: Word, schema: Schema) -> Word:
    """torch.distributed.launch spells `--local_rank` with a dash in some releases only."""
    spelling, equals, value = word.text.partition("=")
    other = "--" + spelling[2:].translate(str.maketrans("-_", "_-"))
    return (
        word._replace(text=other + equals + value) if spelling not in schema.flags and other in schema.flags else word
    )


class Group(Object):
    type_name = "argparse._ArgumentGroup"

    def __init__(self, parser: Parser, is_exclusive: bool) -> None:
        self.parser = parser
        self.is_exclusive = is_exclusive

    def attribute(self, m: Machine, name: str) -> Thing:
        return super().attribute(m, name) if name == "add_argument" else self.parser.attribute(m, name)

    def do_add_argument(self, m: Machine, call: Call) -> Thing:
        return self.parser.do_add_argument(m, call, self if self.is_exclusive else None)

    def escape(self, m: Machine, callee: Unknown) -> None:
        self.parser.escape(m, callee)

    def forget(self, m: Machine, reason: Value) -> list[Thing]:
        return [self.parser]


class Subparsers(Object):
    def __init__(self, dest: str | None) -> None:
        self.dest = dest
        self.parsers: dict[str | None, Parser] = {}

    def do_add_parser(self, m: Machine, call: Call) -> Thing:
        parser = self.parsers[call.text(0, "name")] = Parser(m, call)
        return parser

    def parse(self, m: Machine, words: Listed[Word], is_strict: bool, values: Dict) -> Outcome | None:
        parser = self.parsers.get(words[0].text) if words else None
        if self.dest:
            values.put(m, self.dest, words[0].value(key=self.dest) if words else NONE)
        if parser is None:
            m.store(values.state, "open", m.unknown())
            return None
        outcome = parser.parse(m, words[1:], is_strict, Dict())
        values.update(m, outcome.values)
        return outcome._replace(parsed=outcome.parsed._replace(holders=(values,)))


def parser_in(thing: Thing) -> Parser | None:
    base = thing.state.get("base") if isinstance(thing, Instance) else thing
    return base if isinstance(base, Parser) else None


MODELS.function("argparse.ArgumentParser")(Parser)
