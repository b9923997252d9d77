"""What a parser reads from the type of a dataclass's field or a function's parameter."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, NamedTuple

from analyzer.python.configuration.options import TRUTH
from analyzer.python.runtime.classes import Class, Field
from analyzer.python.runtime.containers import Sequence
from analyzer.python.runtime.functions import Function, Scope
from analyzer.python.runtime.objects import Thing, Unknown
from analyzer.python.sources import last_name, parse_expression
from analyzer.python.terms import NONE
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

_SCALARS = ("int", "float", "str", "bool", "Path")


class Annotation(NamedTuple):
    # One of _SCALARS, of the value or of each item. Empty for any other type.
    scalar: str = ""
    is_optional: bool = False
    is_list: bool = False
    choices: Thing = NONE
    # The project's own dataclass or Enum.
    cls: Class | None = None

    @property
    def is_bool(self) -> bool:
        return self.scalar == "bool" and not self.is_list

    def converter(self, m: Machine) -> Thing:
        if self.scalar == "bool":
            return TRUTH
        if self.scalar:
            return m.imports.external("pathlib.Path" if self.scalar == "Path" else self.scalar)
        return Unknown("the field's type", is_library=True)


def read_annotation(m: Machine, scope: Scope, node: ast.expr | None) -> Annotation:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return read_annotation(m, scope, parse_expression(node.value))
    if isinstance(node, ast.BinOp):
        return _union(m, scope, [node.left, node.right])
    if isinstance(node, ast.Subscript):
        return _generic(
            m, scope, last_name(node.value), node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        )
    if last_name(node) in _SCALARS:
        return Annotation(last_name(node))
    if last_name(node) in ("list", "List"):
        return Annotation(is_list=True)
    if not isinstance(node, ast.Name | ast.Attribute):
        return Annotation()
    named = m.inside(scope, lambda: m.evaluate(node))
    return Annotation(cls=named if isinstance(named, Class) else None)


def _generic(m: Machine, scope: Scope, head: str, parts: list[ast.expr]) -> Annotation:
    if not parts:
        return Annotation()
    if head in ("Optional", "Union"):
        return _union(m, scope, [*parts, ast.Constant(None)] if head == "Optional" else parts)
    if head in ("Annotated", "Final", "InitVar"):
        return read_annotation(m, scope, parts[0])
    if head in ("list", "List", "tuple", "Tuple", "Sequence", "set", "Set"):
        return read_annotation(m, scope, parts[0])._replace(is_list=True, is_optional=False, cls=None)
    if head == "Literal" and all(isinstance(part, ast.Constant) for part in parts):
        choices = [Value(getattr(part, "value", None)) for part in parts]
        kinds = {type(choice.data).__name__ for choice in choices}
        return Annotation(kinds.pop(), choices=Sequence(choices)) if kinds in ({"str"}, {"int"}) else Annotation()
    return Annotation()


def _union(m: Machine, scope: Scope, parts: list[ast.expr]) -> Annotation:
    others = [part for part in parts if not (isinstance(part, ast.Constant) and part.value is None)]
    found = [read_annotation(m, scope, part) for part in others]
    is_optional = len(others) < len(parts) or any(one.is_optional for one in found)
    if len(found) == 1:
        return found[0]._replace(is_optional=is_optional)
    return Annotation(is_optional=is_optional, is_list=any(one.is_list for one in found))


def fields_of(target: Class | Function) -> dict[str, Field]:
    """A function's parameters are read as fields."""
    if isinstance(target, Class):
        return target.all_fields
    span = target.scope.code.span
    return {
        one.arg: Field(
            one.arg, one.annotation or ast.Constant(None), target.scope, span(one), target.defaults.get(one.arg)
        )
        for one in target.parameters
    }
