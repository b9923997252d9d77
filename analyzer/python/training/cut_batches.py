"""The size of the batches that a loop without a loader cuts from an array.

A slice may as well be a stretch of one sequence. So where the code alone does not show that a size counts samples, the
setting's name must say so too.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from analyzer.python.runtime import containers
from analyzer.python.runtime.events import Called, Event, Loop
from analyzer.python.runtime.iterators import Range
from analyzer.python.runtime.objects import Unknown, scalar
from analyzer.python.terms import Role, symbols
from analyzer.python.training.loop_nests import Nest
from analyzer.python.training.origins import origins
from analyzer.python.training.simulation import evaluate, key_of
from analyzer.values import Value

_BATCH_SETTING = re.compile(r"(?i)batch(_?size|_sz)?(_per_\w+)?$|(^|[._])(bs|bsz|b)$")
_DRAWS = ("randint", "integers", "choice")
_NEAREST_SOURCES = 25


def _is_named_so(size: Value) -> bool:
    return any(_BATCH_SETTING.search(leaf.key) for leaf in size.leaves())


def _drawn(called: Called) -> Value | None:
    """`torch.randint(len(data), (n,))` and the like."""
    call = called.call
    *bounds, size = (*call.args, call.keywords["size"]) if "size" in call.keywords else call.args or (None,)
    if isinstance(size, containers.Sequence) and len(size.content.known) == 1:
        size = scalar(size.content.known[0])
    elif not isinstance(size, Value) or ("size" not in call.keywords and len(bounds) != 2):
        return None
    picks_rows = any(symbol.role is Role.LENGTH for bound in bounds for symbol in symbols(scalar(bound)))
    return size if picks_rows or _is_named_so(size) else None


def _of_call(called: Called) -> Value | None:
    name, receiver = called.callee.last_name, called.callee.owner
    if name in _DRAWS:
        return _drawn(called)
    sizes = [scalar(one) for one in called.call.args]
    if name in ("view", "reshape"):
        is_slice = isinstance(receiver, Unknown) and isinstance(receiver.key, containers.Slice)
        return sizes[0] if is_slice and len(sizes) == 2 and all((one.integer or 0) > 0 for one in sizes) else None
    return sizes[0] if name in ("rand", "randn", "sample") and sizes and _is_named_so(sizes[0]) else None


def _of_slice(nest: Nest, part: containers.Slice) -> Iterator[Value]:
    """`n` in `x[i * n : (i + 1) * n]` and `x[i : i + n]`."""
    start, stop, _ = part.parts
    for size in (leaf for leaf in stop.leaves() if _is_named_so(leaf) and nest.counts(start)):
        counts = (*symbols(start), *symbols(stop))
        numbers = {key_of(one): 10**9 if one.role is Role.LENGTH else 3 for one in counts} | {key_of(size): 7}
        first, last = evaluate(start, numbers), evaluate(stop, numbers)
        if isinstance(first, int) and last == first + 7:
            yield size


def cut_sizes(nest: Nest, loops: tuple[Loop, ...], events: Sequence[Event]) -> list[Value]:
    """`events` are those of each pass of the innermost loop."""
    iterable = loops[-1].iterable
    if isinstance(iterable, Range) and _is_named_so(iterable.step):
        return [iterable.step]
    if isinstance(iterable, Unknown) and iterable.made_with and iterable.last_name == "split()":
        return [size for size in map(scalar, iterable.made_with.args[-1:]) if _is_named_so(size)]
    calls = [event.what for event in events if isinstance(event.what, Called)]
    if sizes := [size for size in map(_of_call, calls) if size is not None]:
        return sizes
    sources = (one for called in calls for thing in called.call.args[:1] for one in origins(thing, _NEAREST_SOURCES))
    return [size for one in sources if isinstance(one, containers.Slice) for size in _of_slice(nest, one)]
