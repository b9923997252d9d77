"""fire, click, typer and absl, which call a function with what the command line gives."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from analyzer.python.configuration.annotations import fields_of, read_annotation
from analyzer.python.configuration.argparse import Parser
from analyzer.python.configuration.commands import as_given, record_parse, words_of
from analyzer.python.configuration.options import TRUTH, Option
from analyzer.python.libraries import Models
from analyzer.python.runtime.classes import Field, namespace
from analyzer.python.runtime.containers import Dict, Sequence, from_python
from analyzer.python.runtime.functions import Function
from analyzer.python.runtime.objects import Call, Native, Object, Thing, Unknown, is_none, name_of, scalar, text_of
from analyzer.python.sources import parse_expression
from analyzer.python.terms import FALSE, NONE, TRUE
from analyzer.shell.model import Word
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()


def _parser(m: Machine, name: str) -> Parser:
    parser = Parser(m, Call((), {"allow_abbrev": FALSE}))
    parser.name = name
    return parser


def _literal_or_text(m: Machine, call: Call) -> Thing:
    """fire reads a word as a Python literal where it is one."""
    word = call.value(0)
    if not isinstance(word.data, str):
        return m.unknown() if isinstance(word.data, list) else word
    tree = parse_expression(word.data)
    try:
        return word if tree is None else as_given(from_python(ast.literal_eval(tree), "literal", word), word, word.key)
    except (ValueError, TypeError, RecursionError):
        return Unknown(is_library=True) if isinstance(tree, ast.List | ast.Tuple | ast.Dict) else word


@MODELS.function("fire.Fire")
def _fire(m: Machine, call: Call) -> Thing | None:
    target, words = call.get(0, "component", m.scope.module.attributes), words_of(m, NONE)
    if isinstance(target, Dict) and words and words[0].text in target.entries:
        target, words = m.read(target.entries, words[0].text), words[1:]
    if not isinstance(target, Function):
        return None
    fields = fields_of(target)
    # fire calls the function first, and complains of what is left over only when that has returned.
    outcome = _fire_parser(m, fields).parse(m, words, False, Dict())
    flags, keywords = outcome.parsed.flags, {name: m.read(outcome.values.entries, name) for name in fields}
    named = {flag.key for flag in flags.flags}
    for name, word in zip((name for name in fields if name not in named), flags.positionals, strict=False):
        keywords[name] = _literal_or_text(m, Call((word.value(key=name),)))
    if target.node.args.kwarg is None:
        record_parse(m, outcome.parsed._replace(holders=()))
        return m.call(target, Call((), keywords))
    further = {flag.key: _literal_or_text(m, Call((flag.value(),))) for flag in flags.flags if not flag.known}
    return m.call(target, Call((), keywords | further, bool(flags.opaque)))


def _fire_parser(m: Machine, fields: dict[str, Field]) -> Parser:
    parser, initials = _parser(m, "fire"), [name[0] for name in fields]
    for name, field in fields.items():
        spellings = [f"--{name}", f"--{name.replace('_', '-')}", f"-{name}"]
        spellings += [f"-{name[0]}"] if initials.count(name[0]) == 1 else []
        default = Unknown() if field.default is None else field.default
        option = Option(name, tuple(dict.fromkeys(spellings)), field.span, nargs="?", default=default)
        option.converter, option.const = Native(_literal_or_text), TRUE
        parser.add(m, option)
        parser.add(m, Option(name, (f"--no{name}",), field.span, "store_false", default=default))
    return parser


class Command(Object):
    """A function under click's decorators."""

    def __init__(self, function: Thing, options: tuple[Option, ...] = (), is_whole: bool = True) -> None:
        self.function = function
        self.options = options
        self.is_whole = is_whole

    def call(self, m: Machine, call: Call) -> Thing:
        parser = _parser(m, "click")
        for option in self.options:
            parser.add(m, option)
        if not self.is_whole:
            parser.forget(m, m.unknown())
        outcome = parser.parse(m, words_of(m, NONE), True, Dict())
        record_parse(m, outcome.parsed._replace(holders=()))
        return m.call(self.function, Call((), outcome.values.pairs(m), not self.is_whole))


def _decorator(options: tuple[Option, ...], is_whole: bool = True) -> Native:
    def decorate(m: Machine, call: Call) -> Thing:
        inner = call.get(0)
        command = inner if isinstance(inner, Command) else Command(inner)
        return Command(command.function, (*options, *command.options), command.is_whole and is_whole)

    return Native(decorate)


@MODELS.function("click.command")
def _command(m: Machine, call: Call) -> Thing:
    decorator = _decorator((), call.keywords.keys() <= {"name", "help", "no_args_is_help"})
    return decorator.call(m, call) if isinstance(call.get(0), Function | Command) else decorator


@MODELS.function("click.pass_context")
def _pass_context(m: Machine, call: Call) -> Thing:
    inner = call.get(0)
    command = inner if isinstance(inner, Command) else Command(inner)
    function = Native(lambda m, given: m.call(command.function, given.after(Unknown(is_library=True))))
    return Command(function, command.options, command.is_whole)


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
    if not isinstance(function, Function):
        return None
    # A wrapper that takes `**kwargs` is given its real parameters through `__signature__`.
    is_whole = function.node.args.kwarg is None and function.node.args.vararg is None
    options: list[Option] = []
    for name, field in fields_of(function).items():
        own, is_understood = _typer_options(m, name, field)
        options += own
        is_whole = is_whole and is_understood
    return Command(function, tuple(options), is_whole).call(m, Call())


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
        self.commands: list[Thing] = []

    def do_command(self, m: Machine, call: Call) -> Thing:
        def register(m: Machine, given: Call) -> Thing:
            self.commands.append(given.get(0))
            return given.get(0)

        return Native(register)

    def call(self, m: Machine, call: Call) -> Thing:
        return m.or_unknown(_run_typer(m, Call((self.commands[0],))) if len(self.commands) == 1 else None)


MODELS.function("typer.Typer")(Typer)


class AbslFlags:
    """Libraries define flags too, so the list is never whole."""

    def __init__(self, m: Machine) -> None:
        self.parser = _parser(m, "absl")
        self.parser.forget(m, Value.unknown("a flag that another module defines"))
        self.values = namespace(Dict(opened_by=Value.unknown("a flag that another module defines")))
        self.config_files: list[str] = []


MODELS.constant("absl.flags.FLAGS")(lambda m: m.state(AbslFlags).values)


def _define(kind: str) -> None:
    def model(m: Machine, call: Call) -> Thing:
        name, flags = call.text(0, "name") or "", m.state(AbslFlags)
        converter = TRUTH if kind == "bool" else m.imports.external(kind)
        option = Option(name, (f"--{name}", f"-{name}"), m.here, converter=converter, default=call.get(1, "default"))
        if kind == "bool":
            option.nargs, option.const = "?", TRUE
            flags.parser.add(m, Option(name, (f"--no{name}",), m.here, "store_false", default=option.default))
        flags.parser.add(m, option)
        return Unknown(is_library=True)

    names = {"int": ("integer",), "str": ("string", "enum"), "bool": ("bool", "boolean"), "float": ("float",)}[kind]
    MODELS.function(*(f"absl.flags.DEFINE_{name}" for name in names))(model)


for _kind in ("int", "str", "bool", "float"):
    _define(_kind)


@MODELS.function("ml_collections.*.DEFINE_config_file")
def _define_config_file(m: Machine, call: Call) -> Thing:
    name, flags = call.text(0, "name") or "", m.state(AbslFlags)
    flags.parser.add(m, Option(name, (f"--{name}",), m.here, default=call.get(1, "default")))
    flags.config_files.append(name)
    return Unknown(is_library=True)


@MODELS.function("absl.app.run")
def _run_absl(m: Machine, call: Call) -> Thing:
    flags = m.state(AbslFlags)
    values = flags.values.attributes
    outcome = flags.parser.parse(m, words_of(m, NONE), False, values)
    record_parse(m, outcome.parsed._replace(holders=(), leftovers=None))
    for name in flags.config_files:
        config = _config_file(m, text_of(values.get(m, name)) or "")
        for flag in outcome.parsed.flags.flags:
            if flag.key.startswith(f"{name}.") and (assign := getattr(config, "assign", None)):
                word: Word | None = flag.words[0] if flag.words else None
                given = (
                    _literal_or_text(m, Call((flag.value(),)))
                    if word and word.known and len(flag.words) == 1
                    else m.unknown()
                )
                assign(m, flag.key[len(name) + 1 :], given)
        values.put(m, name, config)
    return m.call(call.get(0, "main"), Call((Sequence((), is_open=True),)))


def _config_file(m: Machine, text: str) -> Thing:
    """`config/base.py:name` stands for what that file's `get_config("name")` returns."""
    path, colon, argument = text.partition(":")
    found = m.invocation.workspace.find(path) if path.endswith(".py") else None
    module = m.imports.at(found.removesuffix(".py"), "config") if found else None
    if module is None:
        return Unknown(reason=path)
    return m.call_method(module, "get_config", *([Value(argument)] if colon else []))
