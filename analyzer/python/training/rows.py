"""Follows a loader's rows back through splits and conversions to the data that the user counts."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable
from functools import reduce
from typing import TYPE_CHECKING

from analyzer.python.interpreter.calls import Generator
from analyzer.python.runtime.containers import Sequence
from analyzer.python.runtime.events import Drawn, Loop
from analyzer.python.runtime.iterators import ENDLESS
from analyzer.python.runtime.objects import Call, Slice, Thing, Unknown, integer_of, is_none, scalar, text_of
from analyzer.python.terms import NONE, OPERATIONS, Role, Symbol, apply, constant, symbols, term
from analyzer.python.training.models.data import Loader, length_of
from analyzer.python.training.record import ROWS
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

# Functions that give as many rows as their first argument has, and methods that keep their object's rows.
_KEEP_ARGUMENT = frozenset(
    ["TensorDataset", "tensor", "as_tensor", "from_numpy", "array", "asarray", "FloatTensor", "LongTensor", "list"]
)
_KEEP_OBJECT = frozenset(
    [
        "to",
        "cuda",
        "cpu",
        "float",
        "long",
        "double",
        "half",
        "astype",
        "numpy",
        "clone",
        "copy",
        "contiguous",
        "shuffle",
        "with_transform",
        "with_format",
        "remove_columns",
        "rename_column",
        "rename_columns",
        "cast_column",
        "select_columns",
        "sort",
    ]
)
_CREATE = re.compile(r"(torch|numpy|numpy\.random)\.(rand|randn|zeros|ones|empty)")
_ELEMENTWISE = re.compile(r"(torch|numpy)\.(sin|cos|exp|log|tanh|sigmoid|abs|sqrt)")
_REGROUPS = re.compile(r"group|pack|chunk|concat")
_SHARE = re.compile(r"(?i)split|sampl|subset|fold|frac|keep|portion|percent|val|test|train")
_SPLIT = "the rows that the program's split leaves"


def _shape(thing: Thing, depth: int = 4) -> tuple[Value, ...] | None:
    """The dimensions of a tensor that the program makes from nothing. A number has none."""
    if isinstance(thing, Symbol):
        return _shape(thing.subject, depth - 1) if thing.role is Role.OBJECT and depth else None
    if isinstance(thing, Value):
        if thing.known or thing.operation not in ("+", "−", "×", "÷", "pow", "negative"):
            return () if thing.number is not None else None
        shapes = [shape for operand in thing.operands if (shape := _shape(operand, depth)) is not None]
        ranked = sorted(shapes, key=lambda shape: (len(shape), bool(shape) and shape[0].data != 1))
        return ranked[-1] if len(shapes) == len(thing.operands) else None
    if not isinstance(thing, Unknown) or thing.made_with is None:
        return None
    name, call = thing.name.removesuffix("()"), thing.made_with
    first = call.get(0, "size")
    if _CREATE.fullmatch(name):
        return tuple(map(scalar, first.content.known if isinstance(first, Sequence) else call.args)) or None
    if name in ("torch.linspace", "numpy.linspace"):
        return (call.value(2, "steps", Value.unknown()),)
    return _shape(first, depth) if _ELEMENTWISE.fullmatch(name) else None


def generator_loops(m: Machine, thing: Thing) -> tuple[Loop, ...]:
    """The loops that a generator is in when it yields, outermost first."""
    if not isinstance(thing, Generator):
        return ()
    m.call(m.imports.external("next"), Call((thing,)))
    drawn = m.events[-1].what
    return drawn.loops if isinstance(drawn, Drawn) else ()


def _identity(thing: object) -> Hashable:
    """Equal for `blob["x"]` wherever it is written."""
    if isinstance(thing, Unknown) and (key := text_of(thing.key)) is not None:
        return _identity(thing.owner), key
    return id(thing)


class Resolver:
    """Turns the evaluation's terms into plain sums over ROWS. Equal terms become the same object."""

    def __init__(self, m: Machine, loader: Loader | None, length: Value | None = None) -> None:
        """Without a loader, the rows are what the `length` of an epoch rests on, if that is one length."""
        self._m = m
        self._made: dict[Hashable, Value] = {}
        # By id. Each entry holds its term too, so that the id is not used again.
        self._expanded: dict[int, tuple[Value, Value]] = {}
        self._plain: dict[int, Value] = {}
        self._root: Value | None = None
        if loader is not None:
            rows = self._expand(loader.rows)
            unknowns = {id(leaf): leaf for leaf in rows.leaves() if not leaf.known}
            if not rows.known and _SPLIT not in rows.needs:
                only = next(iter(unknowns.values())) if len(unknowns) == 1 else None
                self._root = only if isinstance(only, Symbol) and only.role is Role.LENGTH else rows
        elif length is not None:
            unknowns = {id(leaf): leaf for leaf in self._expand(length).leaves() if not leaf.known}
            if len(unknowns) == 1 and isinstance(only := unknowns.popitem()[1], Symbol) and only.role is Role.LENGTH:
                self._root = only

    @property
    def has_rows(self) -> bool:
        return self._root is not None

    def resolve(self, value: Value) -> Value:
        return self._without_symbols(self._expand(value))

    def _without_symbols(self, value: Value) -> Value:
        if value is self._root:
            return ROWS
        if value.known or not (value.operands or isinstance(value, Symbol)):
            return value
        if id(value) not in self._plain:
            if isinstance(value, Symbol):
                plain = Value.unknown(*value.needs or ["a value that the program works out as it runs"])
            else:
                plain = _rebuilt(value, [self._without_symbols(operand) for operand in value.operands])
            self._plain[id(value)] = plain
        return self._plain[id(value)]

    def _expand(self, value: Value) -> Value:
        if isinstance(value.data, float) and not math.isfinite(value.data) and value is not ENDLESS:
            return Value.unknown(f"a finite number in place of {value.data}", spans=value.spans)
        if value.known:
            return value
        if id(value) not in self._expanded:
            self._expanded[id(value)] = value, self._expand_anew(value)
        return self._expanded[id(value)][1]

    def _expand_anew(self, value: Value) -> Value:
        if not isinstance(value, Symbol):
            if not any(True for _ in symbols(value)):
                return value
            operands = [self._expand(operand) for operand in value.operands]
            key = (value.operation, *((one.data,) if _is_literal(one) else id(one) for one in operands))
            return self._made.setdefault(key, _rebuilt(value, operands))
        if isinstance(value.subject, Loader):
            return self._expand(value.subject.batches)
        subject = value.subject if value.role is Role.LENGTH else _measured(value)
        if subject is None:
            return value
        size = self._size(subject)
        if size is None:
            return self._made.setdefault((Role.LENGTH, _identity(subject)), Symbol(Role.LENGTH, subject, *value.needs))
        return self._expand(size)

    def _length(self, thing: Thing) -> Value:
        return length_of(self._m, thing)

    def _size(self, thing: Thing) -> Value | None:
        """The rows of a thing, from those of what it was made from. None if that says nothing."""
        if shape := _shape(thing):
            return shape[0]
        if isinstance(thing, Symbol) and thing.role is Role.OBJECT:
            return self._length(thing.subject)
        if loops := generator_loops(self._m, thing):
            return ENDLESS if loops[0].trips.data == math.inf else Value.unknown("the length of a generator")
        if not isinstance(thing, Unknown):
            return None
        if thing.key is not None and thing.owner is not None:
            return self._part(thing.owner, thing.key)
        if thing.made_with is not None and isinstance(thing.owner, Unknown):
            size = self._result(thing.owner, thing.made_with)
            return Value.unknown(_SPLIT) if size is None and _may_take_a_share(thing) else size
        return None

    def _result(self, callee: Unknown, call: Call) -> Value | None:
        if callee.is_imported or callee.owner is None:
            return self._of_function(callee.last_name, call)
        return self._of_method(callee.owner, callee.last_name, call)

    def _of_function(self, name: str, call: Call) -> Value | None:
        if name == "Subset":
            return self._chosen(call.get(1, "indices"))
        if name in ("arange", "randperm", "permutation") and len(call.args) == 1:
            is_count = isinstance(call.get(0), Value) or name != "permutation"
            return call.value(0) if is_count else self._length(call.get(0))
        if name == "ConcatDataset" and (parts := self._m.elements(call.get(0, "datasets"))):
            return reduce(lambda total, more: apply("+", total, more), map(self._length, parts))
        return self._length(call.args[0]) if name in _KEEP_ARGUMENT and call.args else None

    def _of_method(self, receiver: Thing, name: str, call: Call) -> Value | None:
        if name == "select":
            return self._chosen(call.get(0, "indices"))
        if name == "take":
            return call.value(0, "n")
        if name == "permutation":
            return self._of_function(name, call)
        if name == "split" and call.value(0).number:
            return apply("ceil", apply("÷", self._length(receiver), call.value(0)))
        if name == "map" and _REGROUPS.search(getattr(call.get(0, "function"), "name", "")):
            return Value.unknown(_SPLIT)
        return self._length(receiver) if name in (*_KEEP_OBJECT, "map", "tolist") else None

    def _chosen(self, indices: Thing) -> Value:
        """Indices whose number does not follow from the whole are a split that is not known."""
        count = self._expand(self._length(indices))
        is_own_length = isinstance(count, Symbol) and count.subject is indices
        return Value.unknown(_SPLIT) if is_own_length else count

    def _part(self, whole: Thing, key: Thing) -> Value | None:
        key = (
            key.content.known[0]
            if isinstance(key, Sequence) and key.type_name == "tuple" and key.content.known
            else key
        )
        if isinstance(key, Slice):
            return self._sliced(self._length(whole), *key.parts)
        call = whole.made_with if isinstance(whole, Unknown) else None
        if not isinstance(whole, Unknown) or call is None or "split" not in whole.last_name:
            is_mask = isinstance(key, Value) and key.operation in ("==", "!=", "<", "<=", ">", ">=", "invert", "&", "|")
            return Value.unknown(_SPLIT) if is_mask or _may_take_a_share(whole) else None
        if whole.last_name == "random_split()":
            return self._random_split(call, integer_of(key))
        if whole.last_name != "train_test_split()":
            return Value.unknown(_SPLIT) if _may_take_a_share(whole) else None
        if text_of(key) == "train" and isinstance(whole.owner, Unknown) and whole.owner.owner is not None:
            return _after_test_split(self._length(whole.owner.owner), call.value(0, "test_size"), call)
        if (index := integer_of(key)) is not None and index % 2 == 0 and call.args:
            return _after_test_split(self._length(call.args[0]), call.value(None, "test_size"), call)
        return Value.unknown(_SPLIT)

    def _sliced(self, length: Value, start: Value, stop: Value, step: Value) -> Value:
        if not is_none(step) or any(one.known and one.data is not None and one.number is None for one in (start, stop)):
            return Value.unknown(_SPLIT)
        if not is_none(stop):
            is_from_end = stop.operation == "negative" or (stop.number or 0) < 0
            length = apply("+", length, stop) if is_from_end else apply("min", length, stop)
        if is_none(start):
            return length
        return Value.unknown(_SPLIT) if start.operation == "negative" or (start.number or 0) < 0 else length - start

    def _random_split(self, call: Call, index: int | None) -> Value:
        """From torch/utils/data/dataset.py: shares are rounded down, and the rest is dealt out from the first on."""
        lengths = [scalar(one) for one in self._m.elements(call.get(1, "lengths")) or ()]
        if index is None or not 0 <= index < len(lengths):
            return Value.unknown(_SPLIT)
        if not any(isinstance(one.data, float) for one in lengths):
            return lengths[index]
        whole = self._length(call.get(0, "dataset"))
        parts = [apply("floor", apply("×", whole, share)) for share in lengths]
        if len(parts) == 2 and index == 0:
            return apply("−", whole, parts[1])
        rest = reduce(lambda left, part: apply("−", left, part), parts, whole)
        return apply("+", parts[index], apply("if", apply(">", rest, constant(index)), constant(1), constant(0)))


def _may_take_a_share(made: Thing) -> bool:
    """Whether a call that is not followed gets a setting that says which fraction of the rows to keep."""
    if not isinstance(made, Unknown) or made.made_with is None:
        return False
    named = (*made.made_with.keywords.items(), *(("", one) for one in made.made_with.args))
    shares = ((name, one) for name, one in named if isinstance(one, Value) and 0 < (one.number or 0) < 1)
    return any(_SHARE.search(f"{made.last_name} {name} {one.key}") for name, one in shares)


def _after_test_split(whole: Value, test: Value, call: Call) -> Value:
    if test.number is None or not is_none(call.get(None, "train_size", NONE)):
        return Value.unknown(_SPLIT)
    return apply("−", whole, apply("ceil", apply("×", whole, test)) if isinstance(test.data, float) else test)


def _measured(symbol: Symbol) -> Thing | None:
    """`x` in `x.shape[0]` and `x.size(0)`."""
    thing = symbol.subject
    if symbol.role is not Role.OBJECT or not isinstance(thing, Unknown) or not isinstance(thing.owner, Unknown):
        return None
    dimension = thing.made_with.get(0) if thing.made_with else thing.key
    return thing.owner.owner if thing.owner.last_name in ("shape", "size") and integer_of(dimension) == 0 else None


def _is_literal(value: Value) -> bool:
    return value.known and not value.key and not value.operands and value.number is not None


def _rebuilt(value: Value, operands: list[Value]) -> Value:
    try:
        if value.operation in OPERATIONS:
            return apply(value.operation, *operands)
    except (ArithmeticError, TypeError, ValueError):
        pass
    return term(None, value.operation, *operands, known=False)
