"""The learning-rate schedules that a loop steps, and how often it steps them.

From transformers/optimization.py, diffusers/optimization.py and torch/optim/lr_scheduler.py.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from analyzer.python.runtime.events import Called, Event
from analyzer.python.runtime.objects import Call, Thing, Unknown, is_none, scalar
from analyzer.python.terms import Role, Symbol, apply, constant, symbols
from analyzer.python.training.counting import Clock
from analyzer.python.training.loop_nests import Nest
from analyzer.python.training.record import Decay, Schedule
from analyzer.python.training.simulation import Rehearsal, evaluate, holds, key_of
from analyzer.python.training.updates import accelerator_of, accumulating_before, is_prepared, method_call
from analyzer.source import Span
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

_BY_NAME = {"linear": Decay.LINEAR, "polynomial": Decay.LINEAR, "cosine": Decay.COSINE}
_NO_WARMUP = constant(0)
_MOST_TRIED = 12
_LONG = 10**8


class _Sized(NamedTuple):
    decay: Decay
    length: Value
    warmup: Value
    # The position and the keyword of the argument that gives the length.
    position: int
    keyword: str


def _fixed_parts(rate: Value, step: Symbol) -> Iterator[Value]:
    """The parts of a term that do not depend on the step, and theirs."""
    for operand in rate.operands:
        if step not in symbols(operand) and (operand.key or operand.operands or not operand.known):
            yield operand
        yield from _fixed_parts(operand, step)


def _of_function(m: Machine, function: Thing) -> _Sized | None:
    """A LambdaLR has a length if its rate falls to 0 at a number that can be made any other."""
    step, rates = Symbol(Role.MODELLED, function), [Value.unknown()]
    m.succeeds("Exception", lambda: rates.append(scalar(m.call(function, Call((step,))))))
    for length in list(_fixed_parts(rates[-1], step))[:_MOST_TRIED]:
        before, at_end, after, later = (
            evaluate(rates[-1], {key_of(length): _LONG, key_of(step): round(share * _LONG)})
            for share in (0.7, 1, 1.5, 2)
        )
        if not all(isinstance(one, int | float) for one in (before, at_end, after, later)):
            continue
        if abs(at_end) < 1e-6 < before and (after == later == 0 or later > after > before):
            return _Sized(Decay.COSINE if later else Decay.LINEAR, length, _NO_WARMUP, 1, "lr_lambda")
    return None


def _sized(m: Machine, name: str, call: Call) -> _Sized | None:
    if name == "LambdaLR":
        return _of_function(m, call.get(1, "lr_lambda"))
    if name == "LinearLR" and call.value(2, "end_factor").data == 0:
        return _Sized(Decay.LINEAR, call.value(3, "total_iters"), _NO_WARMUP, 3, "total_iters")
    if name == "CosineAnnealingLR":
        return _Sized(Decay.COSINE, call.value(1, "T_max"), _NO_WARMUP, 1, "T_max")
    if name == "PolynomialLR":
        return _Sized(Decay.LINEAR, call.value(1, "total_iters"), _NO_WARMUP, 1, "total_iters")
    if name == "OneCycleLR":
        total, epochs, steps = call.value(2, "total_steps"), call.value(3, "epochs"), call.value(4, "steps_per_epoch")
        if not is_none(total):
            return _Sized(Decay.ONE_CYCLE, total, _NO_WARMUP, 2, "total_steps")
        is_given = not is_none(epochs) and not is_none(steps)
        return (
            _Sized(Decay.ONE_CYCLE, apply("×", epochs, steps), _NO_WARMUP, 4, "steps_per_epoch") if is_given else None
        )
    kind, first = name.removeprefix("get_").removesuffix("_schedule_with_warmup").removesuffix("_decay"), 1
    if name == "get_scheduler":
        kind, first = call.text(0, "name") or "", 2
    elif call.value(3, "num_cycles", constant(0.5)).data != 0.5 and kind == "cosine":
        return None
    if kind not in _BY_NAME:
        return None
    length, warmup = call.value(first + 1, "num_training_steps"), call.value(first, "num_warmup_steps")
    return _Sized(_BY_NAME[kind], length, _NO_WARMUP if is_none(warmup) else warmup, first + 1, "num_training_steps")


def _argument_span(m: Machine, made_at: Span, sized: _Sized) -> Span:
    for code in (module.scope.code for module in m.imports.loaded if module.path == made_at.path):
        for node in ast.walk(code.tree):
            if isinstance(node, ast.Call) and node.lineno <= made_at.line and code.span(node) == made_at:
                named = [keyword for keyword in node.keywords if keyword.arg == sized.keyword]
                return next(map(code.span, (*named, *node.args[sized.position : sized.position + 1])), made_at)
    return made_at


def _clock(nest: Nest, rehearsal: Rehearsal, event: Event, conditions: Sequence[Value]) -> Clock | None:
    """What it is stepped once for."""
    if event.loops == nest.loops:
        moments, clocks = rehearsal.iterations, (Clock.UPDATES, Clock.ITERATIONS)
    elif event.loops == nest.loops[:-1]:
        moments, clocks = rehearsal.after_epochs, (Clock.EPOCHS, Clock.EPOCHS)
    else:
        return None
    verdicts = [holds(conditions, moment.numbers, nest) for moment in moments]
    if None in verdicts:
        return None
    return next((clock for clock in clocks if rehearsal.done[clock] == verdicts.count(True)), None)


def _stepped_once(nest: Nest) -> Iterator[tuple[Event, Unknown]]:
    """What the loop steps in one place alone. What it makes anew restarts, and is left out."""
    steps = [(event, called) for event in nest.events if (called := method_call(event, "step"))]
    remade = {id(event.what.result) for event in nest.events if isinstance(event.what, Called)}
    for event, called in steps:
        made, is_alone = called.callee.owner, sum(other.callee is called.callee for _, other in steps) == 1
        if (
            isinstance(made, Unknown)
            and made.is_library
            and is_alone
            and id(made) not in remade
            and not called.call.things
        ):
            yield event, made


def find_schedules(m: Machine, events: Sequence[Event], nest: Nest, rehearsal: Rehearsal) -> Iterator[Schedule]:
    accelerator = accelerator_of(events)
    for event, made in _stepped_once(nest):
        sized = _sized(m, made.last_name.removesuffix("()"), made.made_with) if made.made_with else None
        if sized is None or made.span is None:
            continue
        conditions, is_repeated = event.conditions, False
        if accelerator and is_prepared(events, made) and accelerator.ties_scheduler.data is not False:
            if not accelerator.ties_scheduler.known or not accelerator.splits_batches.known:
                continue
            accumulating = accumulating_before(nest.events, event)
            conditions = conditions if accumulating is None else (*conditions, accumulating.syncs)
            is_repeated = not accelerator.splits_batches.data
        if clock := _clock(nest, rehearsal, event, conditions):
            span = _argument_span(m, made.span, sized)
            yield Schedule(sized.decay, sized.length, sized.warmup, span, event.span, clock, is_repeated)
