"""Where a loop's samples come from, and how many processes train on different ones."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from analyzer.python.runtime import iterators
from analyzer.python.runtime.events import Called, Drawn, Event, Left, Loop
from analyzer.python.runtime.objects import Thing, Unknown, is_none, scalar
from analyzer.python.terms import apply
from analyzer.python.training.cut_batches import cut_sizes
from analyzer.python.training.loop_nests import Nest
from analyzer.python.training.models.data import Loader, as_loader
from analyzer.python.training.models.deepspeed import Initialized
from analyzer.python.training.models.distributed import Joined, may_have_joined
from analyzer.python.training.rows import generator_loops
from analyzer.python.training.updates import variants
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

_SPLITS_MODEL = re.compile(r"(?i)init\w*_(model|sequence|context|tensor)_parallel|^parallelize_module$")
_SPLIT_SETTING = re.compile(
    r"(^|[._])(tp|pp|sp|cp|ulysses|ring|(tensor|pipeline|sequence|context|model)_parallel(ism)?)(_?(size|degree))?$"
)


class Feed(NamedTuple):
    batch_size: Value
    loader: Loader | None = None
    # The passes of the loops inside an iteration, each with a batch of its own.
    batches_per_iteration: Value | None = None
    split_by: str = ""


def loaders_in(thing: Thing | None, depth: int = 4) -> Iterator[Loader]:
    """The loaders whose batches it hands on."""
    for one in variants(thing) if thing is not None and depth else ():
        inner: Sequence[Thing] = ()
        if loader := as_loader(one):
            yield loader
        elif isinstance(one, iterators.Iterator | iterators.Wrapped | iterators.Enumeration | iterators.Cycle):
            inner = [one.source]
        elif isinstance(one, iterators.Zip):
            inner = one.sources
        elif isinstance(one, Unknown) and one.made_with and "batched" not in one.name:
            inner = one.made_with.args[:1]
        for part in inner:
            yield from loaders_in(part, depth - 1)


def _loaders(m: Machine, nest: Nest, loops: tuple[Loop, ...]) -> list[Loader]:
    """Those that give a batch in each pass of the innermost of these loops."""
    iterable = loops[-1].iterable
    found = list(loaders_in(iterable))
    for source in iterable.sources if isinstance(iterable, iterators.Zip) else ():
        found += (loader for loop in generator_loops(m, source) for loader in loaders_in(loop.iterable))
    for event in nest.events:
        is_here = event.loops == loops or (event.loops[:-1] == loops[:-1] and event.loops[-1].trips is loops[-1].trips)
        if isinstance(event.what, Drawn) and is_here and not _is_occasional(nest, event):
            within = [loader for loop in event.what.loops for loader in loaders_in(loop.iterable)]
            found += within or loaders_in(event.what.iterator)
    return found


def _is_occasional(nest: Nest, event: Event) -> bool:
    """Whether only some iterations get there, unless the others draw a batch in its `else`."""
    drawn_under = [one for other in nest.events if isinstance(other.what, Drawn) for one in other.conditions]
    paired = {
        id(part)
        for one in drawn_under
        if one.operation == "not"
        for part in (one, one.operands[0])
        if any(one.operands[0] is other for other in drawn_under)
    }
    return any(nest.counts(one) and id(one) not in paired for one in nest.own_conditions(event.conditions))


def _feed_at(m: Machine, nest: Nest, loops: tuple[Loop, ...]) -> Feed | None:
    loaders = _loaders(m, nest, loops)
    sizes = [loader.batch_size for loader in loaders] or cut_sizes(
        nest, loops, [one for one in nest.events if one.loops == loops and not _is_occasional(nest, one)]
    )
    if not sizes:
        return None
    if any(size is not sizes[0] and (not size.known or size.data != sizes[0].data) for size in sizes):
        needs = [need for size in sizes for need in size.needs] or ["how a step joins batches of different sizes"]
        return Feed(Value.unknown(*dict.fromkeys(needs)), loaders[0] if loaders else None)
    return Feed(sizes[0], loaders[0] if loaders else None)


def _passes(nest: Nest, inner: Sequence[Loop]) -> Value:
    is_left_early = any(isinstance(event.what, Left) and {*event.what.loops} <= {*inner} for event in nest.events)
    if is_left_early or len({event.loops for event in nest.backwards}) > 1:
        return Value.unknown("how many backward passes a step has")
    passes = inner[0].trips
    for loop in inner[1:]:
        passes = apply("×", passes, loop.trips)
    return passes


def find_feed(m: Machine, nest: Nest) -> Feed:
    loops = max((event.loops for event in nest.backwards), key=len)
    for depth in range(len(loops), len(nest.loops) - 1, -1):
        if feed := _feed_at(m, nest, loops[:depth]):
            inner, unfed = loops[len(nest.loops) : depth], loops[depth:]
            split_by = f"the loop at {unfed[0].span.path}:{unfed[0].span.line}" if unfed else ""
            return feed._replace(batches_per_iteration=_passes(nest, inner) if inner else None, split_by=split_by)
    inner, place = loops[len(nest.loops) :], nest.loops[-1].span
    needs = scalar(nest.loops[-1].iterable).needs if isinstance(nest.loops[-1].iterable, Unknown) else ()
    size = Value.unknown(*needs or [f"where the loop at {place.path}:{place.line} gets its batches"])
    return Feed(size, None, _passes(nest, inner) if inner else None)


def _splits_model(m: Machine, events: Sequence[Event]) -> bool:
    settings = [value for key, value in m.settings.items() if _SPLIT_SETTING.search(key.replace("-", "_"))]
    if settings:
        return any(not value.known or (value.number or 0) > 1 or value.data is True for value in settings)
    for what in (event.what for event in events):
        if isinstance(what, Initialized) and what.splits_model:
            return True
        name = what.callee.last_name if isinstance(what, Called) else ""
        is_subgroup = isinstance(what, Called) and name == "new_group" and not is_none(what.call.get(0, "ranks"))
        if is_subgroup or _SPLITS_MODEL.search(name):
            return True
    return False


def replicas(m: Machine, events: Sequence[Event], loader: Loader | None, processes: Value) -> Value:
    if processes.data == 1:
        return processes
    if not any(isinstance(event.what, Joined) for event in events) and not may_have_joined(m):
        return Value.unknown("whether the processes train one model together")
    given = loader.replicas if loader else None
    if given is not None and given.known and (given.data != 1 or not processes.known):
        return processes if given.data == processes.data else given
    return Value.unknown("the model-parallel size") if _splits_model(m, events) else processes
