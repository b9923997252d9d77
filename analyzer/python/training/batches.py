"""Where a loop's samples come from, and how many processes train on different ones."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from analyzer.python.runtime import containers, iterators
from analyzer.python.runtime.classes import Instance
from analyzer.python.runtime.events import Called, Drawn, Event, Left, Loop, Requested
from analyzer.python.runtime.objects import Object, Thing, Unknown, integer_of, is_none, name_of, scalar
from analyzer.python.terms import apply
from analyzer.python.training.assumptions import full_batch, waits_for_a_full_list
from analyzer.python.training.cut_batches import cut_sizes
from analyzer.python.training.loop_nests import Nest
from analyzer.python.training.models.data import Loader, as_loader, pipeline_batch_size
from analyzer.python.training.models.deepspeed import Initialized
from analyzer.python.training.models.distributed import Grouped, Joined, may_have_joined
from analyzer.python.training.models.optimizers import Backward, Stepped
from analyzer.python.training.models.own_batches import declared_size
from analyzer.python.training.rows import generator_loops
from analyzer.python.training.shapes import usual
from analyzer.python.training.shared_rows import SPLITS_WORK
from analyzer.python.training.updates import variants
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

_SPLITS_MODEL = re.compile(r"(?i)init\w*_(model|sequence|context|tensor)_parallel|^parallelize_module$")
_LIBRARY_LOADER = re.compile(r"[\w.]+\.(?:[A-Z]\w*)?(?:Loader|Iterator)(?:\.splits)?\(\)")
_PASSES_LOADER_ON = re.compile(r"(?i)tqdm|progress|track|bar\(|boost")
_TRAINING_BATCH = re.compile(r"(?:(?:train\w*|data\w*)\.)?(?:train_)?batch_size")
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
        elif isinstance(one, Unknown):
            inner = _sources_of(one)
        elif isinstance(one, containers.Sequence) and one.made_from is not None:
            inner = [one.made_from]
        for part in inner:
            yield from loaders_in(part, depth - 1)


def _sources_of(thing: Unknown) -> Sequence[Thing]:
    """What a wrapper that is not followed was given, or what the container that it was taken from may hold."""
    owner = thing.owner
    if isinstance(owner, containers.Container):
        held = owner.entries.values() if isinstance(owner, containers.Dict) else ()
        return [*owner.strays, *(one for one in held if isinstance(one, Object))] if owner.strays else ()
    maker = owner if isinstance(owner, Unknown) and integer_of(thing.key) is not None else thing
    if maker.made_with is None or "batched" in maker.name:
        return ()
    if _PASSES_LOADER_ON.search(maker.last_name):
        return maker.made_with.things
    return maker.made_with.args[:1] if maker is thing else ()


def _draws(nest: Nest, loops: tuple[Loop, ...]) -> Iterator[tuple[Event, Drawn]]:
    """The calls of `next` in each pass of the innermost of these loops."""
    for event in nest.events:
        if isinstance(event.what, Drawn) and event.loops and not _is_occasional(nest, event):
            is_twin = event.loops[:-1] == loops[:-1] and event.loops[-1].trips is loops[-1].trips
            if event.loops == loops or is_twin:
                yield event, event.what


def _drawn_loaders(event: Event, drawn: Drawn) -> list[Loader]:
    found = [loader for loop in drawn.loops for loader in loaders_in(loop.iterable)]
    # A generator that prefetches has no loop over the loader, and draws from it.
    for inner in () if found else drawn.events:
        if isinstance(inner.what, Drawn) and {*inner.loops} <= {*event.loops, *drawn.loops}:
            found += _drawn_loaders(inner, inner.what)
    return found or list(loaders_in(drawn.iterator))


def _loaders(m: Machine, nest: Nest, loops: tuple[Loop, ...]) -> list[Loader]:
    """Those that give a batch in each pass of the innermost of these loops."""
    iterable = loops[-1].iterable
    found = list(loaders_in(iterable))
    for source in iterable.sources if isinstance(iterable, iterators.Zip) else ():
        found += (loader for loop in generator_loops(m, source) for loader in loaders_in(loop.iterable))
    return found + [loader for event, drawn in _draws(nest, loops) for loader in _drawn_loaders(event, drawn)]


def _joins_batches(nest: Nest, loops: tuple[Loop, ...]) -> bool:
    """Whether one pass takes several of a loader's batches."""
    draws = [(event, drawn) for event, drawn in _draws(nest, loops) if _drawn_loaders(event, drawn)]
    if any(waits_for_a_full_list(condition) for _, drawn in draws for condition in drawn.conditions):
        return True
    sure = [id(drawn.iterator) for event, drawn in draws if not nest.own_conditions(event.conditions)]
    return any(sure.count(iterator) > len(nest.updates) for iterator in sure)


def _declared_size(m: Machine, source: Thing | None, loops: Sequence[Loop]) -> Value | None:
    """The `batch_size` that is given to what makes the batches. `loops` are those that it is in when it yields."""
    scope = loops[-1].scope if loops else None
    if scope and scope.on_yield and scope.function:
        given = {one.arg: scope.variables.get(one.arg) for one in scope.function.parameters}
        source = given.get("self")
        if (size := declared_size(m, given, scope.code.text_of(scope.function.node))) is not None:
            return size
    while isinstance(source, iterators.Iterator | iterators.Wrapped):
        source = source.source
    if isinstance(source, Instance):
        return declared_size(m, source.attributes.entries, source.cls.text)
    if isinstance(source, Unknown) and integer_of(source.key) == 0 and name_of(source.owner).endswith(".splits()"):
        source = source.owner
    if isinstance(source, Unknown) and source.made_with and _LIBRARY_LOADER.fullmatch(source.name):
        return declared_size(m, source.made_with.keywords, " ".join(source.made_with.keywords))
    return pipeline_batch_size(source)


def _sizes_without_loader(m: Machine, nest: Nest, loops: tuple[Loop, ...]) -> list[Value]:
    events = [one for one in nest.events if one.loops == loops and not _is_occasional(nest, one)]
    draws = [drawn for _, drawn in _draws(nest, loops)]
    if sizes := cut_sizes(nest, loops, events):
        return sizes
    sizes = [size for one in draws if one.loops for size in cut_sizes(nest, one.loops, one.events)]
    makers = [(loops[-1].iterable, loops), *((one.iterator, one.loops) for one in draws)]
    declared = [_declared_size(m, *maker) for maker in makers]
    for function, arguments in (event.what for event in events if isinstance(event.what, Requested)):
        declared.append(declared_size(m, arguments, function.scope.code.text_of(function.node)))
    return sizes or [size for size in declared if size is not None]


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
    if loops == nest.loops and (full := full_batch(nest)) is not None:
        scope = loops[-1].scope
        text = scope.code.text_of(scope.function.node) if scope.function else scope.code.source.text
        size = None if loaders else declared_size(m, {"batch_size": full}, text)
        return Feed(Value.unknown("what the list that the loop fills holds") if size is None else size)
    sizes = [loader.batch_size for loader in loaders] or _sizes_without_loader(m, nest, loops)
    if not sizes:
        return None
    if loaders and _joins_batches(nest, loops):
        return Feed(Value.unknown("how many of the loader's batches a step joins"), loaders[0])
    if any(size is not sizes[0] and (not size.known or size.data != sizes[0].data) for size in sizes):
        needs = [need for size in sizes for need in size.needs] or ["how a step joins batches of different sizes"]
        return Feed(Value.unknown(*dict.fromkeys(needs)), loaders[0] if loaders else None)
    return Feed(sizes[0], loaders[0] if loaders else None)


def _has_one_loop_for_each_update(nest: Nest) -> bool:
    """Two networks, or two branches, may each have a loop of backward passes. These must then be equally long."""
    lengths = {
        tuple(loop.trips.data if loop.trips.known else id(loop.trips) for loop in event.loops)
        for event in nest.backwards
    }
    order = [event for event in nest.events if isinstance(event.what, Backward | Stepped)]
    return len(lengths) == 1 and not any(
        isinstance(first.what, Backward) and isinstance(second.what, Backward) and first.loops != second.loops
        for first, second in pairwise(order)
    )


def _gathered(m: Machine, nest: Nest, inner: Sequence[Loop]) -> Feed | None:
    """Batches that a loop of its own draws into a list, which is then joined or gone through."""
    draws = (event for event in nest.events if isinstance(event.what, Drawn) and not _is_occasional(nest, event))
    gathering = {event.loops for event in draws if event.loops[:-1] == nest.loops}
    if len(gathering) != 1 or not isinstance((loops := gathering.pop())[-1].iterable, iterators.Range):
        return None
    feed, count = _feed_at(m, nest, loops), usual(nest, loops[-1].trips)
    if feed is None or feed.loader is None:
        return None
    if not inner:
        return feed._replace(batch_size=apply("×", feed.batch_size, count))
    is_over_list = len(inner) == 1 and isinstance(inner[0].iterable, containers.Sequence)
    return feed._replace(batches_per_iteration=count) if is_over_list else None


def _passes(nest: Nest, inner: Sequence[Loop]) -> Value:
    is_left_early = any(isinstance(event.what, Left) and {*event.what.loops} <= {*inner} for event in nest.events)
    if is_left_early or not _has_one_loop_for_each_update(nest):
        return Value.unknown("how many backward passes a step has")
    passes = inner[0].trips
    for loop in inner[1:]:
        passes = apply("×", passes, loop.trips)
    return passes


def find_feed(m: Machine, nest: Nest) -> Feed:
    loops = max((event.loops for event in nest.backwards), key=len)
    feeds = []
    for depth in range(len(loops), len(nest.loops) - 1, -1):
        if feed := _feed_at(m, nest, loops[:depth]):
            inner, unfed = loops[len(nest.loops) : depth], loops[depth:]
            split_by = f"the loop at {unfed[0].span.path}:{unfed[0].span.line}" if unfed else ""
            passes = _passes(nest, inner) if inner else None
            feeds.append(feed._replace(batches_per_iteration=passes, split_by=split_by))
            # Slices of an unknown number are parts of the batch that a loader further out gives, if there is one.
            if feed.loader or passes is None or passes.known:
                break
    if feeds:
        return feeds[-1] if feeds[-1].loader else feeds[0]
    inner, place = loops[len(nest.loops) :], nest.loops[-1].span
    if feed := _gathered(m, nest, inner):
        return feed
    needs = scalar(nest.loops[-1].iterable).needs if isinstance(nest.loops[-1].iterable, Unknown) else ()
    size = Value.unknown(*needs or [f"where the loop at {place.path}:{place.line} gets its batches"])
    return Feed(size, None, _passes(nest, inner) if inner else None)


def unless_items_are_batches(m: Machine, feed: Feed, period: Value) -> Feed:
    """A loader may take one item at a time because each is a batch. A larger size that the loop lacks hints at that."""
    size, passes = feed.batch_size, feed.batches_per_iteration
    if feed.loader is None or size.data != 1 or size.key or size.operands:
        return feed
    used = {leaf.key for value in (period, passes) if value is not None for leaf in value.leaves()}
    for key, value in m.settings.items():
        if _TRAINING_BATCH.fullmatch(key) and key not in used and (value.integer or 0) > 1:
            return feed._replace(batch_size=Value.unknown(f"whether each of the loader's items is a batch of {key}"))
    return feed


def _is_subgroup(m: Machine, ranks: Thing, processes: Value) -> bool:
    count = None if is_none(ranks) else m.length(ranks)
    return count is not None and count is not processes and (not count.known or count.data != processes.data)


def _splits_model(m: Machine, events: Sequence[Event], processes: Value) -> bool:
    settings = [value for key, value in m.settings.items() if _SPLIT_SETTING.search(key.replace("-", "_"))]
    if settings:
        return any(not value.known or (value.number or 0) > 1 or value.data is True for value in settings)
    for what in (event.what for event in events):
        if isinstance(what, Initialized) and what.splits_model:
            return True
        name = what.callee.last_name if isinstance(what, Called) else ""
        if isinstance(what, Called) and name == "new_group" and _is_subgroup(m, what.call.get(0, "ranks"), processes):
            return True
        if _SPLITS_MODEL.search(name):
            return True
    return False


def replicas(m: Machine, events: Sequence[Event], loader: Loader | None, processes: Value) -> Value:
    if processes.data == 1:
        return processes
    if not any(isinstance(event.what, Joined) for event in events) and not may_have_joined(events):
        return Value.unknown("whether the processes train one model together")
    given = loader.replicas if loader else None
    groups = [event.what.replicas for event in events if isinstance(event.what, Grouped)]
    if given is not None and given.known and (given.data != 1 or groups or not processes.known):
        return processes if given.data == processes.data else given
    if groups:
        return groups[-1]
    is_undivided = loader is not None and not loader.is_prepared and is_none(loader.sampler)
    if is_undivided and any(map(SPLITS_WORK.search, m.imports.main.scope.code.imported)):
        return Value.unknown("the sequence-parallel size")
    return Value.unknown("the model-parallel size") if _splits_model(m, events, processes) else processes
