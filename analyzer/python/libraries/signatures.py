"""`inspect`, with which programs pick the settings that a function or a class takes."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import TYPE_CHECKING

from analyzer.python.libraries import Models
from analyzer.python.runtime.classes import Class, Instance, namespace
from analyzer.python.runtime.containers import Container, Dict, Sequence
from analyzer.python.runtime.functions import Function, Partial
from analyzer.python.runtime.objects import Call, Thing
from analyzer.python.terms import FALSE, NONE, TRUE, constant
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
_KINDS = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD", "VAR_POSITIONAL", "KEYWORD_ONLY", "VAR_KEYWORD")
_EMPTY = Class("empty", [])
_PARAMETER = {kind: constant(number) for number, kind in enumerate(_KINDS)}
MODELS.constants |= {f"inspect.Parameter.{kind}": lambda m, one=one: one for kind, one in _PARAMETER.items()}
MODELS.constant("inspect.Parameter.empty", "inspect.Signature.empty", "inspect._empty")(lambda m: _EMPTY)


def _is_a(thing: Thing, kind: type) -> Value | None:
    is_known = isinstance(thing, Class | Function | Instance | Container) or (isinstance(thing, Value) and thing.known)
    return (TRUE if isinstance(thing, kind) else FALSE) if is_known else None


MODELS.function("inspect.isclass")(lambda m, call: _is_a(call.get(0), Class))
MODELS.function("inspect.isfunction")(lambda m, call: _is_a(call.get(0), Function))


def _names_by_kind(function: Function) -> dict[str, list[str]]:
    given = function.node.args
    groups: tuple[Iterable[ast.arg | None], ...] = (
        given.posonlyargs,
        given.args,
        [given.vararg],
        given.kwonlyargs,
        [given.kwarg],
    )
    return {kind: [one.arg for one in group if one] for kind, group in zip(_KINDS, groups, strict=True)}


def _open_namespace(m: Machine, attributes: dict[str, Thing]) -> Thing:
    return namespace(Dict(attributes, opened_by=m.unknown()))


@MODELS.function("inspect.signature")
def _signature(m: Machine, call: Call) -> Thing | None:
    function, taken = call.get(0), 0
    if isinstance(function, Class):
        function, taken = m.or_unknown(function.find(m, "__init__")), 1
    elif isinstance(function, Partial) and not function.given.keywords:
        taken = len(function.given.args)
        function = function.function
    # A wrapper shows the signature of what it wraps.
    if not isinstance(function, Function) or (function.node.args.kwarg and len(function.parameters) <= 1):
        return None
    kinds = [(name, kind) for kind, names in _names_by_kind(function).items() for name in names][taken:]
    parameters = {}
    for name, kind in kinds:
        own = {"name": constant(name), "kind": _PARAMETER[kind], "default": function.defaults.get(name, _EMPTY)}
        parameters[name] = _open_namespace(m, {**_PARAMETER, "empty": _EMPTY, **own})
    return _open_namespace(m, {"parameters": Dict(parameters)})


@MODELS.function("inspect.getfullargspec", "inspect.getargspec")
def _argument_names(m: Machine, call: Call) -> Thing | None:
    function = call.get(0)
    if not isinstance(function, Function):
        return None
    names = _names_by_kind(function)
    return _open_namespace(
        m,
        {
            "args": Sequence(map(constant, names["POSITIONAL_ONLY"] + names["POSITIONAL_OR_KEYWORD"])),
            "kwonlyargs": Sequence(map(constant, names["KEYWORD_ONLY"])),
            "varkw": next(map(constant, names["VAR_KEYWORD"]), NONE),
            "annotations": function.attribute(m, "__annotations__"),
        },
    )


@MODELS.function("typing.get_type_hints")
def _type_hints(m: Machine, call: Call) -> Thing | None:
    function = call.get(0)
    return function.attribute(m, "__annotations__") if isinstance(function, Function) else None
