"""An evaluation's events to the record of its training loop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from analyzer.python.evaluation import after_the_end
from analyzer.python.interpreter.machine import Machine
from analyzer.python.runtime.events import Event, GivenUp
from analyzer.python.runtime.objects import is_none, scalar
from analyzer.python.terms import symbols
from analyzer.python.training.assumptions import paired_period
from analyzer.python.training.batches import Feed, find_feed, loaders_in, replicas, unless_items_are_batches
from analyzer.python.training.counting import Clock, Shape
from analyzer.python.training.library_loops import Fitted, with_totals
from analyzer.python.training.loop_nests import Nest, Unfollowed, find_nests
from analyzer.python.training.models.accelerate import Accumulating, Prepared
from analyzer.python.training.models.deepspeed import Initialized
from analyzer.python.training.models.distributed import Joined, Spawned
from analyzer.python.training.models.optimizers import Stepped
from analyzer.python.training.outputs import Outputs
from analyzer.python.training.record import ROWS, DeepSpeedSizes, Library, Training
from analyzer.python.training.rows import Resolver
from analyzer.python.training.schedules import find_schedules
from analyzer.python.training.shapes import fit_shape
from analyzer.python.training.shared_rows import shared_rows
from analyzer.python.training.simulation import Rehearsal, holds
from analyzer.python.training.updates import accelerator_of, is_prepared, method_call, with_plain_updates
from analyzer.source import Span
from analyzer.values import Value

_MOST_LOOPS = 10
_OTHER_LIBRARIES = {"paddle": Library.PADDLE, "tensorflow": Library.TENSORFLOW}
# The others make `zero_grad()` wait for the update.
_PLAIN_OPTIMIZERS = (Library.PYTORCH, Library.FABRIC)


def read_training(m: Machine) -> Training | None:
    """None if no loop was seen to train."""
    events = with_plain_updates(m.events)
    loops: list[Nest | Event] = [*(event for event in events if isinstance(event.what, Fitted)), *find_nests(events)]
    if not loops:
        return None
    found = [_read(m, events, loop) for loop in loops[:_MOST_LOOPS]]
    paths = {tuple(map(id, (one.loops[-1] if isinstance(one, Nest) else one).conditions)) for one in loops}
    return _joined(found, is_whole=len(found) == len(loops), are_alternatives=len(paths) == len(loops))


def _read(m: Machine, events: Sequence[Event], loop: Nest | Event) -> Training:
    update = loop.first_update if isinstance(loop, Nest) else loop
    before = events[: next(index for index, event in enumerate(events) if event is update)]
    start = _start(m, before, update)

    def read() -> Training:
        if isinstance(loop, Nest):
            return _own_loop(m, before, events, loop, start)
        assert isinstance(loop.what, Fitted)
        return _trainer(m, before, loop.what, start)

    try:
        # The project's `__len__` methods are evaluated as the record is made.
        return after_the_end(m, read) or replace(start, obstacle="it is past the limit on steps or depth")
    except Unfollowed as obstacle:
        return replace(start, obstacle=str(obstacle))
    except (ArithmeticError, TypeError, ValueError):
        # `terms.apply` raises what Python would.
        return replace(start, obstacle="one of its sizes is not a number that Python could count with")


def _start(m: Machine, before: Sequence[Event], update: Event) -> Training:
    """The library and the processes."""
    # What another branch starts says nothing of this one.
    opposites = {id(one.operands[0]) for one in update.conditions if one.operation == "not"}
    on_path = [event.what for event in before if opposites.isdisjoint(map(id, event.conditions))]
    spawned = [what.layout for what in on_path if isinstance(what, Spawned)]
    kinds = {type(what) for what in on_path}
    library = Library.PYTORCH
    if isinstance(update.what, Fitted):
        library = update.what.library
    elif Initialized in kinds or Prepared in kinds:
        library = Library.ACCELERATE if Prepared in kinds else Library.DEEPSPEED
    elif Joined in kinds and any("fabric" in name for name in map(str.lower, m.imports.names)):
        library = Library.FABRIC
    elif "torch" not in m.imports.names:
        library = next((one for package, one in _OTHER_LIBRARIES.items() if package in m.imports.names), library)
    layout = spawned[-1] if spawned else m.invocation.layout
    return Training(span=update.span, library=library, layout=layout, starts_processes=bool(spawned))


def _resolved(shape: Shape, resolver: Resolver) -> Shape:
    length, epochs = (None if one is None else resolver.resolve(one) for one in (shape.length, shape.epochs))
    limits = tuple(limit._replace(at=resolver.resolve(limit.at)) for limit in shape.limits)
    return Shape(shape.cadence, resolver.resolve(shape.period), length, epochs, limits)


def _fed(m: Machine, before: Sequence[Event], start: Training, feed: Feed, resolver: Resolver) -> Training:
    loader, passes, layout = feed.loader, feed.batches_per_iteration, start.layout
    is_data_parallel = layout.visible_gpus.data != 1 and any(method_call(event, "DataParallel") for event in before)
    return replace(
        start,
        layout=layout._replace(world_size=resolver.resolve(layout.world_size)),
        replicas=resolver.resolve(replicas(m, before, loader, layout.world_size)),
        batch_size=resolver.resolve(feed.batch_size),
        batches_per_iteration=None if passes is None else resolver.resolve(passes),
        split_by=feed.split_by or ("DataParallel" if is_data_parallel else ""),
        rows=resolver.resolve(loader.rows) if loader else ROWS if resolver.has_rows else None,
    )


def _trainer(m: Machine, before: Sequence[Event], fitted: Fitted, start: Training) -> Training:
    loaders = list(loaders_in(fitted.loader, depth=1))
    if len({(one.batch_size.data, one.batch_size.known) for one in loaders}) == 1:
        feed, batches = Feed(loaders[0].batch_size, loaders[0]), m.length(fitted.loader)
    else:
        batches = Value.unknown(*scalar(fitted.loader).needs or ["the loader that train_dataloader() returns"])
        feed = Feed(batches)
    feed = feed._replace(split_by=fitted.split_by)
    resolver = Resolver(m, feed.loader)
    shape = _resolved(fitted.shape(batches), resolver)
    saves = tuple(one._replace(every=resolver.resolve(one.every)) for one in fitted.checkpoints)
    messages = tuple(with_totals(message, resolver.resolve) for message in fitted.messages)
    fed = _fed(m, before, start, feed, resolver)
    return replace(fed, shape=shape, has_epochs=shape.length is not None, checkpoints=saves, messages=messages)


def _own_loop(m: Machine, before: Sequence[Event], events: Sequence[Event], nest: Nest, start: Training) -> Training:
    feed = find_feed(m, nest)
    engine = next((event.what for event in reversed(before) if isinstance(event.what, Initialized)), None)
    if engine and feed.loader is None and not feed.batch_size.known:
        feed = feed._replace(batch_size=engine.sizes.micro_batch)
    try:
        fitted = fit_shape(nest)
    except Unfollowed:
        period = paired_period(nest)
        if period is None or not _is_every_iteration(nest, Rehearsal(nest, {}, 5, 1, records=True), nest.backwards):
            raise
        return _batch_alone(m, before, nest, start, feed, period)
    feed = unless_items_are_batches(m, feed, fitted.shape.period)
    resolver = Resolver(m, feed.loader, fitted.shape.length if feed.batch_size.known else None)
    rehearsal = Rehearsal(nest, fitted.numbers, length=5, epochs=3, records=True)
    if not feed.split_by and not _is_every_iteration(nest, rehearsal, nest.backwards) and not _sums_losses(nest):
        raise Unfollowed("only some iterations make a backward pass")
    outputs = Outputs(m, nest, rehearsal, resolver.resolve)
    schedules = (
        one._replace(length=resolver.resolve(one.length), warmup=resolver.resolve(one.warmup))
        for one in find_schedules(m, events, nest, rehearsal)
    )
    sizes = None
    if engine:
        batch = None if is_none(engine.written.batch) else resolver.resolve(engine.written.batch)
        sizes = DeepSpeedSizes(batch, *map(resolver.resolve, engine.sizes[1:]))
    return replace(
        _fed(m, before, start, feed, resolver),
        shape=_resolved(_under_accelerate(before, nest, feed, fitted.shape), resolver),
        has_epochs=fitted.has_epochs,
        checkpoints=tuple(outputs.checkpoints(fitted.shape.period)),
        schedules=tuple(schedules),
        messages=outputs.messages(events),
        last_words=outputs.last_words(events),
        bars=tuple(outputs.bars(events)),
        shared_rows=shared_rows(m, events, nest, feed.loader),
        deepspeed=sizes,
        idle_accumulation=_idle_accumulation(before, events, resolver),
        clears_each_batch=_clears_each_batch(nest, rehearsal) if start.library in _PLAIN_OPTIMIZERS else None,
    )


def _batch_alone(
    m: Machine, before: Sequence[Event], nest: Nest, start: Training, feed: Feed, period: Value
) -> Training:
    """A loop whose effective batch size is clear, although the number of its updates is not."""
    feed = unless_items_are_batches(m, feed, period)
    resolver, unknown = Resolver(m, feed.loader), Value.unknown("which iterations update the weights")
    shape = _under_accelerate(before, nest, feed, Shape(None, period, unknown, unknown))
    return replace(_fed(m, before, start, feed, resolver), shape=_resolved(shape, resolver))


def _sums_losses(nest: Nest) -> bool:
    """Whether the loss that is propagated back is a sum to which every iteration adds."""
    loss = getattr(nest.backwards[0].what, "loss", None)
    carried = (one.subject for one in symbols(loss)) if isinstance(loss, Value) else ()
    return any(one in nest.loops[-1].carried and one not in nest.counters for one in carried)


def _is_every_iteration(nest: Nest, rehearsal: Rehearsal, events: Sequence[Event]) -> bool:
    """Whether no iteration is known to pass all these events by. A loader that prefetches only reads in its first."""
    return all(
        any(holds(event.conditions, moment.numbers, nest) is not False for event in events)
        for moment in rehearsal.iterations
        if moment.done[Clock.ITERATIONS_IN_EPOCH] > 1
    )


def _clears_each_batch(nest: Nest, rehearsal: Rehearsal) -> Span | None:
    """The `zero_grad()` that every iteration calls on the one optimizer."""
    optimizers = {id(update.what.optimizer) for update in nest.updates if isinstance(update.what, Stepped)}
    for event in nest.events:
        called = method_call(event, "zero_grad")
        is_sure = event.loops == nest.loops and not nest.own_conditions(event.conditions)
        if (
            called
            and is_sure
            and optimizers == {id(called.callee.owner)}
            and len(rehearsal.after_updates) < len(rehearsal.iterations)
        ):
            return event.span
    return None


def _idle_accumulation(before: Sequence[Event], events: Sequence[Event], resolver: Resolver) -> Value | None:
    accelerator = accelerator_of(before)
    may_accumulate = any(isinstance(event.what, Accumulating | GivenUp) for event in events)
    if accelerator is None or accelerator.uses_deepspeed or may_accumulate:
        return None
    return resolver.resolve(accelerator.accumulation)


def _under_accelerate(before: Sequence[Event], nest: Nest, feed: Feed, shape: Shape) -> Shape:
    """Where the loop leaves open whether the Accelerator's accumulation holds, the sums are unknown."""
    accelerator = accelerator_of(before)
    if accelerator is None or accelerator.accumulation.data == 1:
        return shape
    if not any(isinstance(event.what, Accumulating) for event in nest.events):
        if accelerator.uses_deepspeed and shape.period.data != accelerator.accumulation.data:
            return shape._replace(period=Value.unknown("whether DeepSpeed accumulates gradients by itself"))
        return shape
    if feed.batches_per_iteration is not None and feed.batches_per_iteration.data != accelerator.accumulation.data:
        raise Unfollowed("accumulate() is entered several times for each step of the optimizer")
    stepped = nest.first_update.what
    assert isinstance(stepped, Stepped)
    if not accelerator.uses_deepspeed and not is_prepared(before, stepped.optimizer):
        return shape._replace(period=Value.unknown("whether the optimizer is one that the Accelerator has prepared"))
    if (
        feed.loader
        and feed.loader.is_prepared
        and feed.loader is not nest.loops[-1].iterable
        and shape.length is not None
    ):
        # Each end of the loader brings an update, wherever in the loop it falls.
        return shape._replace(length=Value.unknown("where the loader's ends fall among the iterations"))
    return shape


def _signature(training: Training) -> tuple[object, ...]:
    passes = training.batches_per_iteration
    values = (training.layout.world_size, training.replicas, training.batch_size, training.shape.period)
    return (training.obstacle, *(value.data for value in values), 1 if passes is None else passes.data)


def _sum_of(value: Value | None) -> object:
    return None if value is None else value.data if value.known else (value.operation, *map(_sum_of, value.operands))


def _course(training: Training) -> tuple[object, ...]:
    shape = training.shape
    limits = [(limit.clock, limit.reach, _sum_of(limit.at)) for limit in shape.limits]
    return training.span, shape.cadence, _sum_of(shape.length), _sum_of(shape.epochs), limits


def _joined(found: Sequence[Training], is_whole: bool, are_alternatives: bool) -> Training:
    """Several loops are stages of one run, or alternatives of which one runs. What they agree on is known."""
    first = found[0]
    if len(found) == 1:
        return first
    if not is_whole or any(_signature(one) != _signature(first) for one in found):
        layouts = {one.layout.world_size.data for one in found}
        layout = first.layout if len(layouts) == 1 else first.layout.unknown("which loop the program runs")
        obstacle = first.obstacle or "several loops update the weights, with batches that may differ"
        return Training(
            span=first.span, library=first.library, layout=layout, starts_processes=len(layouts) > 1, obstacle=obstacle
        )
    if are_alternatives and all(_course(one) == _course(first) for one in found):
        return first
    unknown = Value.unknown("which of the program's loops run")
    shape = first.shape._replace(length=unknown, epochs=unknown, limits=())
    return replace(first, shape=shape, checkpoints=(), schedules=(), messages=(), bars=(), shared_rows=None)
