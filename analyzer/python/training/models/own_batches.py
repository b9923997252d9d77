"""The size of the batches that one of the project's samplers, datasets or generators yields."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from analyzer.python.runtime.classes import Instance
from analyzer.python.runtime.functions import Function
from analyzer.python.runtime.objects import Slice, Thing, Unknown, is_none, scalar
from analyzer.python.sources import last_name
from analyzer.python.terms import apply
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

_SIZE_NAME = re.compile(r"(?i)batch_?size|^_?(?:bs|bsz)$")
# A rank or a number of processes in a sum, an index or a split. One that only seeds a generator is no sign.
_RANK = r"(?:rank|world_?size|replicas|num_processes|process_index|n(?:um)?_?gpus)"
_SHARES = r"(?:[*/%:\[]|(?:chunk|split|scatter)\w*\(.{0,40}) ?\(?[\w.]{0,40}"
_OF_RANKS = re.compile(rf"(?i){_SHARES}{_RANK}|{_RANK}\w*(?:\(\))? ?\*")
# A budget of tokens, or a size that the code scales.
_OTHER_MEANING = re.compile(
    r"(?i)(?:max|num|n|batch)_(?:tokens|frames|duration|bins)|batch_type|size_fn|dynamic|batch_?size\w* ?(?:/|\*|[+-]=)"
)


def declared_size(m: Machine, variables: Mapping[Any, Any], text: str) -> Value | None:
    """The `batch_size` among the attributes or arguments of code that makes batches, if nothing speaks against it."""
    sizes = [one for name, one in variables.items() if _SIZE_NAME.search(str(name)) and not is_none(one)]
    if not sizes or not all(isinstance(one, Value) and one.integer and one.data == sizes[0].data for one in sizes):
        return None
    may_be_shared = m.layout.world_size.data != 1 and _OF_RANKS.search(text)
    may_count_tokens = sizes[0].data >= 1000 and "token" in text
    size: Value = sizes[0]
    return None if may_be_shared or may_count_tokens or _OTHER_MEANING.search(text) else size


def size_of_items(m: Machine, dataset: Instance, single: Value) -> Value:
    """A dataset that has a batch size of its own, under a loader that takes one item at a time, holds whole batches."""
    entries = dataset.attributes.entries
    if all(
        is_none(one) or getattr(one, "data", None) == 1 for name, one in entries.items() if "batch_size" in str(name)
    ):
        return single
    declared = declared_size(m, entries, dataset.cls.text)
    return Value.unknown(f"the size of the batches that {dataset.cls.name} makes") if declared is None else declared


def wrapped_sampler(m: Machine, source: Instance) -> Thing | None:
    """`self.NAME`, where `__iter__` does nothing but hand on what that yields."""
    method = source.cls.find(m, "__iter__")
    nodes = list(ast.walk(method.node)) if isinstance(method, Function) else []
    passed_on = {
        ast.dump(ast.Name(loop.target.id, ast.Load())): loop.iter
        for loop in nodes
        if isinstance(loop, ast.For) and isinstance(loop.target, ast.Name)
    }
    sources = [node.value for node in nodes if isinstance(node, ast.YieldFrom)]
    yielded = [passed_on.get(ast.dump(node.value)) for node in nodes if isinstance(node, ast.Yield) and node.value]
    match [*sources, *yielded]:
        case [ast.Call(ast.Name("iter"), [inner])] | [inner] if name := _own_attribute(inner):
            return m.attribute(source, name)
    return None


def own_batch_size(m: Machine, source: Instance) -> Value:
    """It is known where every batch is closed at `self.NAME` items, or cut in slices of that many."""
    unknown = Value.unknown(f"the size of the batches that {source.cls.name} makes")
    method = source.cls.find(m, "__iter__")
    if not isinstance(method, Function):
        return unknown
    nodes = list(ast.walk(method.node))
    closing = {*_closing_sizes(nodes)}
    cutting = nodes if closing or {*_slice_sizes(nodes)} else _other_methods(source)
    sizes = {*closing} or {*_slice_sizes(cutting)}
    name = sizes.pop() if len(sizes) == 1 and not _deals_a_batch_out(cutting) else None
    if name is None or m.has_attribute(source, name).data is False:
        declared = declared_size(m, source.attributes.entries, source.cls.text)
        return unknown if declared is None or None in closing else declared
    return _own_share(m, source, nodes, scalar(m.attribute(source, name)))


def _deals_a_batch_out(nodes: list[ast.AST]) -> bool:
    """Whether a slice such as `[rank::ranks]` is taken of a batch, and not of the rows or of the list of batches."""
    cuts = [node for node in nodes if isinstance(node, ast.Slice) and node.lower and node.upper and not node.step]
    appends = [node for node in nodes if isinstance(node, ast.Attribute) and node.attr == "append"]
    first = min((node.lineno for node in cuts or appends), default=0)
    return any(
        node.lineno >= first and "batches" not in last_name(node.value)
        for node in nodes
        if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Slice) and node.slice.step
    )


def _own_share(m: Machine, source: Instance, nodes: list[ast.AST], size: Value) -> Value:
    """A method that speaks of ranks may cut this process's part out of each full batch."""
    for node in nodes:
        name = _own_attribute(node.func) if isinstance(node, ast.Call) and len(node.args) == 1 else None
        method = source.cls.find(m, name) if name else None
        text = method.scope.code.text_of(method.node) if isinstance(method, Function) else ""
        if name and "rank" in text and re.search(r"return \w+\[", text):
            part = m.call_method(source, name, Unknown(is_library=True))
            if not isinstance(part, Unknown) or not isinstance(part.key, Slice) or not is_none(part.key.parts[2]):
                return Value.unknown(f"the part of a batch that {source.cls.name} gives each process")
            start, stop, _ = part.key.parts
            return stop if start.data == 0 or is_none(start) else apply("−", stop, start)
    return size


def _other_methods(source: Instance) -> list[ast.AST]:
    """The batches may be cut beforehand, and only handed out by `__iter__`."""
    methods = (one for one in source.cls.attributes.entries.values() if isinstance(one, Function))
    return [node for method in methods for node in ast.walk(method.node)]


def _own_attribute(node: ast.expr | None) -> str | None:
    is_own = isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "self"
    return node.attr if is_own and isinstance(node, ast.Attribute) else None


def _closing_sizes(nodes: list[ast.AST]) -> Iterator[str | None]:
    """For each `if` in a loop that yields: NAME in `if len(batch) == self.NAME: yield batch`, else None."""
    loops = (node for node in nodes if isinstance(node, ast.For | ast.While))
    inner: set[ast.AST] = set()
    for branch in dict.fromkeys(node for loop in loops for node in ast.walk(loop) if isinstance(node, ast.If)):
        yielded = [one for part in branch.body for one in ast.walk(part) if isinstance(one, ast.Yield)]
        is_direct = any(isinstance(one, ast.Expr) and isinstance(one.value, ast.Yield) for one in branch.body)
        match branch.test:
            case _ if not yielded or branch in inner:
                continue
            case ast.Compare(ast.Call(ast.Name("len"), [_]), [ast.Eq() | ast.GtE()], [size]):
                parts = (part for part in ast.walk(yielded[0]) if isinstance(part, ast.Slice))
                is_whole = all(not part.lower and (not part.upper or _own_attribute(part.upper)) for part in parts)
                inner |= {one for part in branch.body for one in ast.walk(part)}
                yield _own_attribute(size) if is_whole else None
            case _ if is_direct:
                yield None


def _slice_sizes(nodes: list[ast.AST]) -> Iterator[str | None]:
    """For each slice with both ends: NAME in `[i : i + self.NAME]` or `[i * self.NAME : (i + 1) * self.NAME]`."""
    for node in nodes:
        if isinstance(node, ast.Slice) and node.lower and node.upper and not node.step:
            match node.lower, node.upper:
                case start, ast.BinOp(same, ast.Add(), size) if ast.dump(start) == ast.dump(same):
                    yield _own_attribute(size)
                case ast.BinOp(index, ast.Mult(), size), end if ast.unparse(end) == ast.unparse(
                    ast.BinOp(ast.BinOp(index, ast.Add(), ast.Constant(1)), ast.Mult(), size)
                ):
                    yield _own_attribute(size)
                case _:
                    yield None
