"""The size of the batches that a loop without a loader cuts from an array.

A slice may as well be a stretch of one sequence. So where the code alone does not show that a size counts samples, the
setting's name must say so too.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from analyzer.python.interpreter.calls import GIVES_BATCH
from analyzer.python.runtime import containers
from analyzer.python.runtime.events import Called, Event, Loop, Sliced
from analyzer.python.runtime.iterators import Range
from analyzer.python.runtime.objects import Slice, Unknown, scalar
from analyzer.python.terms import Role, symbols
from analyzer.python.training.assumptions import is_batch_setting
from analyzer.python.training.loop_nests import Nest
from analyzer.python.training.simulation import evaluate, key_of
from analyzer.values import Value

_DRAWS = ("randint", "integers", "choice")


def _drawn(called: Called) -> Value | None:
    """`torch.randint(len(data), (n,))` and the like."""
    call, count_of_bounds = called.call, 1 if called.callee.last_name == "choice" else 2
    *bounds, size = (*call.args, call.keywords["size"]) if "size" in call.keywords else call.args or (None,)
    if isinstance(size, containers.Sequence) and len(size.content.known) == 1:
        size = scalar(size.content.known[0])
    elif not isinstance(size, Value) or ("size" not in call.keywords and len(bounds) != count_of_bounds):
        return None
    picks_rows = any(symbol.role is Role.LENGTH for bound in bounds for symbol in symbols(scalar(bound)))
    return size if picks_rows or is_batch_setting(size) else None


def _of_call(called: Called) -> Value | None:
    name, receiver = called.callee.last_name, called.callee.owner
    if name in _DRAWS:
        return _drawn(called)
    sizes = [scalar(one) for one in called.call.args]
    if name in ("view", "reshape"):
        is_slice = isinstance(receiver, Unknown) and isinstance(receiver.key, Slice)
        return sizes[0] if is_slice and len(sizes) == 2 and all((one.integer or 0) > 0 for one in sizes) else None
    if name == "sample" or GIVES_BATCH.fullmatch(name):
        return next(filter(is_batch_setting, map(scalar, called.call.things)), None)
    return sizes[0] if name in ("rand", "randn") and sizes and is_batch_setting(sizes[0]) else None


def _of_slice(nest: Nest, start: Value, stop: Value) -> Iterator[Value]:
    """`n` in `x[i * n : (i + 1) * n]` and `x[i : i + n]`."""
    for size in (leaf for leaf in stop.leaves() if is_batch_setting(leaf) and nest.counts(start)):
        counts = (*symbols(start), *symbols(stop))
        numbers = {key_of(one): 10**9 if one.role is Role.LENGTH else 3 for one in counts} | {key_of(size): 7}
        first, last = evaluate(start, numbers), evaluate(stop, numbers)
        if isinstance(first, int) and last == first + 7:
            yield size


def cut_sizes(nest: Nest, loops: tuple[Loop, ...], events: Sequence[Event]) -> list[Value]:
    """`events` are those of each pass of the innermost loop."""
    iterable = loops[-1].iterable
    if isinstance(iterable, containers.Sequence) and isinstance(iterable.made_from, Range):
        iterable = iterable.made_from
    if isinstance(iterable, Range) and is_batch_setting(iterable.step):
        return [iterable.step]
    if isinstance(iterable, Unknown) and iterable.made_with and iterable.last_name == "split()":
        return [size for size in map(scalar, iterable.made_with.args[-1:]) if is_batch_setting(size)]
    calls = [event.what for event in events if isinstance(event.what, Called)]
    if sizes := [size for size in map(_of_call, calls) if size is not None]:
        return sizes
    return [size for event in events if isinstance(event.what, Sliced) for size in _of_slice(nest, *event.what)]
