"""The size of the batches that one of the project's samplers or datasets yields, from its `__iter__`."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TYPE_CHECKING

from analyzer.python.runtime.classes import Instance
from analyzer.python.runtime.functions import Function
from analyzer.python.runtime.objects import scalar
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine


def own_batch_size(m: Machine, source: Instance) -> Value:
    """It is known where every batch is closed at `self.NAME` items, or cut in slices of that many."""
    unknown = Value.unknown(f"the size of the batches that {source.cls.name} makes")
    method = source.cls.find(m, "__iter__")
    if not isinstance(method, Function):
        return unknown
    nodes = list(ast.walk(method.node))
    # A slice with a step deals a batch out among the ranks.
    if any(isinstance(node, ast.Slice) and node.step for node in nodes):
        return unknown
    sizes = {*_closing_sizes(nodes)} or {*_slice_sizes(nodes)} or {*_slice_sizes(_other_methods(source))}
    name = sizes.pop() if len(sizes) == 1 else None
    if name is None or m.has_attribute(source, name).data is False:
        return unknown
    return scalar(m.attribute(source, name))


def _other_methods(source: Instance) -> list[ast.AST]:
    """The batches may be cut beforehand, and only handed out by `__iter__`."""
    methods = (one for one in source.cls.attributes.entries.values() if isinstance(one, Function))
    return [node for method in methods for node in ast.walk(method.node)]


def _own_attribute(node: ast.expr | None) -> str | None:
    is_own = isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "self"
    return node.attr if is_own and isinstance(node, ast.Attribute) else None


def _closing_sizes(nodes: list[ast.AST]) -> Iterator[str | None]:
    """For each `if` in a loop that yields directly: NAME in `if len(batch) == self.NAME: yield batch`, else None."""
    loops = (node for node in nodes if isinstance(node, ast.For | ast.While))
    for branch in {node for loop in loops for node in ast.walk(loop) if isinstance(node, ast.If)}:
        yielded = [one.value for one in branch.body if isinstance(one, ast.Expr) and isinstance(one.value, ast.Yield)]
        match branch.test:
            case _ if not yielded:
                continue
            case ast.Compare(ast.Call(ast.Name("len"), [_]), [ast.Eq() | ast.GtE()], [size]):
                parts = (part for part in ast.walk(yielded[0]) if isinstance(part, ast.Slice))
                is_whole = all(not part.lower and (not part.upper or _own_attribute(part.upper)) for part in parts)
                yield _own_attribute(size) if is_whole else None
            case _:
                yield None


def _slice_sizes(nodes: list[ast.AST]) -> Iterator[str | None]:
    """For each slice with both ends: NAME in `[i : i + self.NAME]`, else None."""
    for node in nodes:
        if isinstance(node, ast.Slice) and node.lower and node.upper:
            end = node.upper
            is_sum = isinstance(end, ast.BinOp) and isinstance(end.op, ast.Add)
            if is_sum and isinstance(end, ast.BinOp) and ast.dump(end.left) == ast.dump(node.lower):
                yield _own_attribute(end.right)
            else:
                yield None
