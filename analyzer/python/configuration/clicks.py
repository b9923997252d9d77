"""click and typer, which call a function with what the command line gives."""

from __future__ import annotations

import ast
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from analyzer.python.configuration.annotations import fields_of, read_annotation
from analyzer.python.configuration.commands import record_parse, words_of
from analyzer.python.configuration.functions import exact_parser
from analyzer.python.configuration.options import TRUTH, Option
from analyzer.python.libraries import Models
from analyzer.python.runtime.classes import Field
from analyzer.python.runtime.containers import Dict
from analyzer.python.runtime.functions import Function
from analyzer.python.runtime.objects import Call, Native, Object, Thing, Unknown, is_none, name_of, scalar, text_of
from analyzer.python.terms import FALSE, NONE
from analyzer.shell.model import Word

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()


@dataclass(eq=False)
class Command(Object):
    """A function under click's decorators."""

    function: Thing
    name: str
    options: tuple[Option, ...] = ()
    is_whole: bool = True
    # Those of a group, by name.
    commands: Dict | None = None

    @classmethod
    def of(cls, thing: Thing) -> Command:
        return thing if isinstance(thing, Command) else cls(thing, getattr(thing, "name", "").replace("_", "-"))

    def call(self, m: Machine, call: Call) -> Thing:
        return self.invoke(m, words_of(m, NONE))

    def invoke(self, m: Machine, words: list[Word]) -> Thing:
        if self.commands is None:
            return self._run(m, words)
        m.imports.complete(self.commands.entries)
        start = next((index for index, word in enumerate(words) if word.text in self.commands.entries), None)
        if start is None:
            return Unknown()
        self._run(m, words[:start])
        chosen = m.read(self.commands.entries, words[start].text)
        return chosen.invoke(m, words[start + 1 :]) if isinstance(chosen, Command) else Unknown()

    def _run(self, m: Machine, words: list[Word]) -> Thing:
        parser = exact_parser(m, "click")
        for option in self.options:
            parser.add(m, option)
        if not self.is_whole:
            parser.forget(m, m.unknown())
        outcome = parser.parse(m, words, True, Dict())
        record_parse(m, outcome.parsed._replace(holders=()))
        return m.call(self.function, Call((), outcome.values.pairs(m), not self.is_whole))

    def do_add_command(self, m: Machine, call: Call) -> Thing:
        command = call.get(0, "cmd")
        if self.commands is not None and isinstance(command, Command):
            self.commands.put(m, call.text(1, "name") or command.name, command)
        return command

    def do_command(self, m: Machine, call: Call, is_group: bool = False) -> Thing:
        made = _command(m, call, is_group)
        if isinstance(made, Command):
            return self.do_add_command(m, Call((made,)))
        return Native(lambda m, given: self.do_add_command(m, Call((m.call(made, given),))))

    def do_group(self, m: Machine, call: Call) -> Thing:
        return self.do_command(m, call, is_group=True)


def _decorator(options: tuple[Option, ...], is_whole: bool = True) -> Native:
    def decorate(m: Machine, call: Call) -> Thing:
        command = Command.of(call.get(0))
        return replace(command, options=(*options, *command.options), is_whole=command.is_whole and is_whole)

    return Native(decorate)


@MODELS.function("click.command")
def _command(m: Machine, options: Call, is_group: bool = False) -> Thing:
    def decorate(m: Machine, call: Call) -> Thing:
        command = Command.of(call.get(0))
        is_whole = command.is_whole and options.keywords.keys() <= {"name", "help", "no_args_is_help"}
        name = options.text(0, "name") or command.name
        return replace(command, name=name, is_whole=is_whole, commands=Dict() if is_group else None)

    return decorate(m, options) if isinstance(options.get(0), Function | Command) else Native(decorate)


MODELS.function("click.group")(lambda m, call: _command(m, call, is_group=True))


@MODELS.function("click.pass_context", "click.pass_obj")
def _pass_context(m: Machine, call: Call) -> Thing:
    command = Command.of(call.get(0))
    function = Native(lambda m, given: m.call(command.function, given.after(Unknown(is_library=True))))
    return replace(command, function=function)


@MODELS.function("click.option", "click.argument")
def _option(m: Machine, call: Call) -> Thing:
    names = [text_of(one) or "" for one in call.args]
    if not all(names) or not names or call.is_open:
        return _decorator((), is_whole=False)
    flags = [name.partition("/")[0].strip() for name in names if name.startswith("-")]
    negations = tuple(name.partition("/")[2].strip() for name in names if "/" in name)
    plain = next((name for name in names if not name.startswith("-")), None) or max(flags, key=len)
    option = _click_option(m, plain.lstrip("-").replace("-", "_").lower(), tuple(flags), call, bool(negations))
    opposite = [Option(option.dest, negations, m.here, "store_false", default=option.default)] if negations else []
    return _decorator((option, *opposite))


def _click_option(m: Machine, dest: str, flags: tuple[str, ...], call: Call, has_negation: bool) -> Option:
    if call.keywords.keys() & {"nargs", "multiple", "callback", "count", "flag_value", "envvar", "prompt", "cls"}:
        return Option(dest, flags, m.here, action="", nargs="*", default=Unknown())
    default = call.get(None, "default")
    if has_negation or m.truth(call.get(None, "is_flag")).data:
        return Option(dest, flags, m.here, "store_true", default=FALSE if is_none(default) else default)
    option = Option(dest, flags, m.here, default=default, converter=_click_type(m, call.get(None, "type"), default))
    option.is_required = call.value(None, "required").data is True and is_none(default)
    if not flags and (not is_none(default) or "required" in call.keywords):
        option.nargs = "?"
    return option


def _click_type(m: Machine, given: Thing, default: Thing) -> Thing:
    name = name_of(given) or (type(scalar(default).data).__name__ if is_none(given) else "")
    name = {"click.IntRange()": "int", "click.INT": "int", "click.FloatRange()": "float", "click.FLOAT": "float"}.get(
        name, name
    )
    if name in ("NoneType", "str", "click.Choice()", "click.Path()", "click.STRING"):
        return NONE
    if name in ("bool", "click.BOOL"):
        return TRUTH
    return m.imports.external(name) if name in ("int", "float") else given if isinstance(given, Function) else Unknown()


@MODELS.function("typer.run")
def _run_typer(m: Machine, call: Call) -> Thing | None:
    function = call.get(0)
    return _typer_command(m, function).call(m, Call()) if isinstance(function, Function) else None


def _typer_command(m: Machine, function: Function) -> Command:
    # A wrapper that takes `**kwargs` is given its real parameters through `__signature__`.
    is_whole = function.node.args.kwarg is None and function.node.args.vararg is None
    options: list[Option] = []
    for name, field in fields_of(function).items():
        own, is_understood = _typer_options(m, name, field)
        options += own
        is_whole = is_whole and is_understood
    return Command(function, function.name, tuple(options), is_whole)


def _typer_options(m: Machine, name: str, field: Field) -> tuple[list[Option], bool]:
    """The options that typer makes of one parameter, and whether they are all that it accepts for it."""
    kind = read_annotation(m, field.scope, field.annotation)
    dashed = name.replace("_", "-")
    default, written = field.default, _typer_spellings(field.default)
    spellings: tuple[str, ...] = () if default is None else (f"--{dashed}",)
    if isinstance(default, Unknown) and default.made_with and default.name.startswith("typer."):
        spellings = written or spellings if default.name == "typer.Option()" else ()
        default = default.made_with.get(0, "default")
    is_plain = "Annotated" not in ast.dump(field.annotation) and bool(kind.scalar) and not kind.is_list
    is_understood = is_plain and not any("/" in one for one in written)
    option = Option(name, spellings, field.span, converter=kind.converter(m), default=m.or_unknown(default))
    option.nargs = None if spellings or default is None else "?"
    if not (kind.is_bool and spellings):
        return [option], is_understood
    option.action = "store_true"
    return [Option(name, (f"--no-{dashed}",), field.span, "store_false", default=option.default), option], is_understood


def _typer_spellings(default: Thing | None) -> tuple[str, ...]:
    """The names that follow the default in `typer.Option(...)`."""
    if isinstance(default, Unknown) and default.made_with and default.name.startswith("typer."):
        return tuple(text_of(one) or "" for one in default.made_with.args[1:])
    return ()


class Typer(Object):
    def __init__(self, m: Machine, call: Call) -> None:
        self.commands: dict[str, Thing] = {}

    def do_command(self, m: Machine, call: Call) -> Thing:
        def register(m: Machine, given: Call) -> Thing:
            self.commands[call.text(0, "name") or Command.of(given.get(0)).name] = given.get(0)
            return given.get(0)

        return Native(register)

    def call(self, m: Machine, call: Call) -> Thing:
        words = words_of(m, NONE)
        # A lone command needs no name.
        name = next(iter(self.commands)) if len(self.commands) == 1 else words.pop(0).text if words else ""
        function = self.commands.get(name)
        return _typer_command(m, function).invoke(m, words) if isinstance(function, Function) else Unknown()


MODELS.function("typer.Typer")(Typer)
