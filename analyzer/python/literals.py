"""The value of an expression, where the source alone settles it."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

from analyzer.python.modules import Module, last_name, text_of
from analyzer.python.names import Definition, Project
from analyzer.source import HOLE, Span
from analyzer.values import MAX_NUMBER, Origin, Value

# The parts of one value, with every name written out.
MAX_PARTS = 2000
_OPERATIONS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, power: base**power if abs(power) < MAX_NUMBER.bit_length() else None,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def computed(span: Span, key: str = "") -> Value:
    return Value.unknown(f"the value that {span.path}:{span.line} works out", spans=(span,), key=key)


def evaluate(project: Project, module: Module, node: ast.expr, span: Span, key: str = "") -> Value:
    """A Value at `span`, and then at the assignments that it came through."""
    return _Evaluation(project).value(module, node, span).but(key=key)


def assignment(project: Project, module: Module, node: ast.expr) -> tuple[Module, ast.expr, Span] | None:
    """The expression that a name always stands for, and where that is written."""
    target = project.resolve(module, node)
    if not isinstance(target, Definition) or not isinstance(target.node, ast.stmt) or not (value := target.assigned):
        return None
    if target.module is not module and re.search(rf"\bglobal\b.*\b{last_name(node)}\b", target.module.source.text):
        return None
    # Any other use of a list or a dict may change it.
    if isinstance(value, ast.List | ast.Dict | ast.Call) and not (
        target.module is module and isinstance(node, ast.Name) and len(module.uses(node)) == 1
    ):
        return None
    return target.module, value, target.module.span(target.node)


def items(module: Module, node: ast.expr) -> dict[str, tuple[ast.expr, Span]] | None:
    """The entries of `{"a": 1}` or `dict(a=1)`. None for anything else, or if some keys are not written out."""
    if isinstance(node, ast.Dict) and all(text_of(key) is not None for key in node.keys):
        pairs = zip(filter(None, node.keys), node.values, strict=True)
        return {text_of(key) or "": (item, module.span(key).through(module.span(item))) for key, item in pairs}
    if _is_call_of(node, "dict") and isinstance(node, ast.Call) and not node.args:
        given = {entry.arg: (entry.value, module.span(entry)) for entry in node.keywords if entry.arg}
        return given if len(given) == len(node.keywords) else None
    return None


def _is_call_of(node: ast.expr, name: str) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == name


class _Evaluation:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._parts = 0

    def value(self, module: Module, node: ast.expr, span: Span) -> Value:
        trail = [span]
        try:
            return Value(self._data(module, node, trail), Origin.DECLARED, tuple(dict.fromkeys(trail)))
        except (ValueError, ArithmeticError, RecursionError):
            return computed(span)

    def _data(self, module: Module, node: ast.expr, trail: list[Span]) -> Any:
        """Raises ValueError for what is no literal."""
        self._parts += 1
        if self._parts > MAX_PARTS:
            raise ValueError
        if isinstance(node, ast.Constant):
            if node.value is None or isinstance(node.value, bool):
                return node.value
            return node.value if isinstance(node.value, str) and HOLE not in node.value else _number(node.value)
        if isinstance(node, ast.BinOp | ast.UnaryOp) and (operation := _OPERATIONS.get(type(node.op))):
            operands = (node.left, node.right) if isinstance(node, ast.BinOp) else (node.operand,)
            return _number(operation(*(_number(self._data(module, operand, trail)) for operand in operands)))
        if isinstance(node, ast.Call) and _is_call_of(node, "int") and len(node.args) == 1 and not node.keywords:
            return int(_number(self._data(module, node.args[0], trail)))
        if isinstance(node, ast.List | ast.Tuple) and not any(isinstance(item, ast.Starred) for item in node.elts):
            return [self.value(module, item, module.span(item)) for item in node.elts]
        if (entries := items(module, node)) is not None:
            return {key: self.value(module, item, span) for key, (item, span) in entries.items()}
        if found := assignment(self._project, module, node):
            trail.append(found[2])
            return self._data(found[0], found[1], trail)
        raise ValueError


def _number(data: object) -> int | float:
    if isinstance(data, int | float) and abs(data) < MAX_NUMBER:
        return data
    raise ValueError
