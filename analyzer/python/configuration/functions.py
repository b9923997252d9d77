"""fire and absl, which call a function with what the command line gives."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from analyzer.python.configuration.annotations import fields_of
from analyzer.python.configuration.argparse import Parser
from analyzer.python.configuration.commands import as_given, record_parse, words_of
from analyzer.python.configuration.options import TRUTH, Option
from analyzer.python.libraries import Models
from analyzer.python.runtime.classes import Field, namespace
from analyzer.python.runtime.containers import Dict, Sequence, from_python
from analyzer.python.runtime.functions import Function
from analyzer.python.runtime.objects import Call, Native, Thing, Unknown, text_of
from analyzer.python.sources import parse_expression
from analyzer.python.terms import FALSE, NONE, TRUE
from analyzer.shell.model import Word
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()


def exact_parser(m: Machine, name: str) -> Parser:
    parser = Parser(m, Call((), {"allow_abbrev": FALSE}))
    parser.name = name
    return parser


def literal_or_text(m: Machine, call: Call) -> Thing:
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
        keywords[name] = literal_or_text(m, Call((word.value(key=name),)))
    if target.node.args.kwarg is None:
        record_parse(m, outcome.parsed._replace(holders=()))
        return m.call(target, Call((), keywords))
    further = {flag.key: literal_or_text(m, Call((flag.value(),))) for flag in flags.flags if not flag.known}
    return m.call(target, Call((), keywords | further, bool(flags.opaque)))


def _fire_parser(m: Machine, fields: dict[str, Field]) -> Parser:
    parser, initials = exact_parser(m, "fire"), [name[0] for name in fields]
    for name, field in fields.items():
        spellings = [f"--{name}", f"--{name.replace('_', '-')}", f"-{name}"]
        spellings += [f"-{name[0]}"] if initials.count(name[0]) == 1 else []
        default = Unknown() if field.default is None else field.default
        option = Option(name, tuple(dict.fromkeys(spellings)), field.span, nargs="?", default=default)
        option.converter, option.const = Native(literal_or_text), TRUE
        parser.add(m, option)
        parser.add(m, Option(name, (f"--no{name}",), field.span, "store_false", default=default))
    return parser


class AbslFlags:
    """Libraries define flags too, so the list is never whole."""

    def __init__(self, m: Machine) -> None:
        self.parser = exact_parser(m, "absl")
        self.parser.forget(m, Value.unknown("a flag that another module defines"))
        self.values = namespace(Dict(opened_by=Value.unknown("a flag that another module defines")))
        self.config_files: list[str] = []


MODELS.constant("absl.flags.FLAGS", "tensorflow.*.flags.FLAGS")(lambda m: m.state(AbslFlags).values)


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
    MODELS.function(*(f"{home}.DEFINE_{name}" for name in names for home in ("absl.flags", "tensorflow.*.flags")))(
        model
    )


for _kind in ("int", "str", "bool", "float"):
    _define(_kind)


@MODELS.function("ml_collections.*.DEFINE_config_file")
def _define_config_file(m: Machine, call: Call) -> Thing:
    name, flags = call.text(0, "name") or "", m.state(AbslFlags)
    flags.parser.add(m, Option(name, (f"--{name}",), m.here, default=call.get(1, "default")))
    flags.config_files.append(name)
    return Unknown(is_library=True)


@MODELS.function("absl.app.run", "tensorflow.*.app.run")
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
                    literal_or_text(m, Call((flag.value(),)))
                    if word and word.known and len(flag.words) == 1
                    else m.unknown()
                )
                assign(m, flag.key[len(name) + 1 :], given)
        values.put(m, name, config)
    return m.call(call.get(0, "main", m.imports.main.look_up(m, "main")), Call((Sequence((), is_open=True),)))


def _config_file(m: Machine, text: str) -> Thing:
    """`config/base.py:name` stands for what that file's `get_config("name")` returns."""
    path, colon, argument = text.partition(":")
    found = m.invocation.workspace.find(path) if path.endswith(".py") else None
    module = m.imports.at(found.removesuffix(".py"), "config") if found else None
    if module is None:
        return Unknown(reason=path)
    return m.call_method(module, "get_config", *([Value(argument)] if colon else []))
