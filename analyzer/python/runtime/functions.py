"""Scopes, and the project's own functions."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from analyzer.python.runtime.containers import Dict
from analyzer.python.runtime.heap import Slots
from analyzer.python.runtime.objects import Call, Object, Thing, Visit
from analyzer.python.sources import Code
from analyzer.python.terms import constant

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine
    from analyzer.python.interpreter.modules import Module
    from analyzer.python.runtime.classes import Class

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass(eq=False)
class Scope:
    module: Module
    code: Code
    variables: Slots
    # The function around it. None where the module's globals come next.
    parent: Scope | None = None
    function: Function | None = None
    # In a class's body: the class.
    defines: Class | None = None
    is_comprehension: bool = False
    # The names declared `global` or `nonlocal`, with the variables that they are among.
    shared: dict[str, Slots] = field(default_factory=dict)
    # In a generator: the body of the loop that consumes it.
    on_yield: Visit | None = None
    # In a class's body: the annotated names.
    annotated: dict[str, ast.AnnAssign] = field(default_factory=dict)

    @property
    def is_class(self) -> bool:
        return self.defines is not None


class Function(Object):
    type_name = "function"
    is_unique = True

    def __init__(self, node: FunctionNode, scope: Scope, defaults: dict[str, Thing]) -> None:
        self.node = node
        self.name = getattr(node, "name", "<lambda>")
        self.scope = scope
        self.defaults = defaults
        self.attributes = Dict({"__name__": constant(self.name), "__qualname__": constant(self.name)})
        # The class in whose body it is defined.
        self.owner: Class | None = None
        # Whether a decorator that is not followed may supply its arguments.
        self.is_wrapped = False

    @property
    def parameters(self) -> list[ast.arg]:
        arguments = self.node.args
        return [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]

    def call(self, m: Machine, call: Call) -> Thing:
        return m.call_function(self, call)

    def attribute(self, m: Machine, name: str) -> Thing:
        if name == "__annotations__":
            written = {one.arg: one.annotation for one in self.parameters if one.annotation}
            return m.inside(self.scope, lambda: Dict({key: m.evaluate(node) for key, node in written.items()}))
        found = self.attributes.get(m, name)
        return self.member(name) if found is None else found

    def set_attribute(self, m: Machine, name: str, content: Thing) -> None:
        self.attributes.put(m, name, content)


class Partial(Object):
    """A bound method, or what functools.partial makes."""

    type_name = "function"

    def __init__(self, function: Thing, given: Call) -> None:
        self.function = function
        self.given = given

    def call(self, m: Machine, call: Call) -> Thing:
        given = self.given
        joined = Call((*given.args, *call.args), {**given.keywords, **call.keywords}, given.is_open or call.is_open)
        return m.call(self.function, joined)


class Descriptor(Object):
    """`staticmethod`, `classmethod`, `property` or `cached_property` around a function."""

    def __init__(self, kind: str, function: Thing, setter: Thing | None = None) -> None:
        self.kind = kind
        self.function = function
        self.setter = setter

    def do_setter(self, m: Machine, call: Call) -> Thing:
        return Descriptor(self.kind, self.function, call.get(0))

    def do_deleter(self, m: Machine, call: Call) -> Thing:
        return self
