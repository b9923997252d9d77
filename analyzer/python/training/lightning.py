"""The loop of a Lightning `Trainer` that is built in code. From lightning/pytorch/loops/, 1.6 to 2.6."""

from __future__ import annotations

import ast
import re
from enum import Enum

from analyzer.python.runtime.classes import Instance
from analyzer.python.runtime.containers import Sequence
from analyzer.python.runtime.functions import Function
from analyzer.python.runtime.objects import Call, Thing, Unknown, is_none
from analyzer.python.terms import FALSE, apply, constant
from analyzer.python.training.counting import Cadence, Clock, Limit, Shape
from analyzer.python.training.record import Interval
from analyzer.values import Origin, Value

_FALLBACK_EPOCHS = Value(1000, Origin.DEFAULT)


class Stepping(Enum):
    """Who steps the optimizers."""

    AUTOMATIC = "Lightning"
    EACH_BATCH = "the module, for every batch"
    IRREGULAR = "the module, under a condition or in a loop"


def stepping_of(module: Thing) -> Stepping:
    owners = module.cls.own_lineage if isinstance(module, Instance) else []
    methods = [one for owner in owners for one in owner.attributes.entries.values() if isinstance(one, Function)]
    texts = {owner.body.code.source.text for owner in owners if owner.body}
    if not any(re.search(r"automatic_optimization\b.{0,9}= ?False", text) for text in texts):
        return Stepping.AUTOMATIC
    body: list[ast.stmt] = next((getattr(one.node, "body", []) for one in methods if one.name == "training_step"), [])
    # A step that stands in the method's own body, and in no branch of it, is made for every batch.
    calls = [one.value for one in body if isinstance(one, ast.Expr)]
    callees = [ast.unparse(one.func) for one in calls if isinstance(one, ast.Call)]
    is_plain = any(re.search(r"(?i)opt\w*(\(\))?\.step$", callee) for callee in callees)
    may_leave = any(isinstance(node, ast.Return) for one in body[:-1] for node in ast.walk(one))
    return Stepping.EACH_BATCH if is_plain and not may_leave else Stepping.IRREGULAR


def _callbacks(arguments: Call, name: str) -> list[Call]:
    """The arguments of each callback of this class."""
    given = arguments.get(None, "callbacks")
    listed = given.content.known if isinstance(given, Sequence) else (given,)
    return [one.made_with for one in listed if isinstance(one, Unknown) and one.made_with and name in one.last_name]


def trainer_checkpoints(arguments: Call) -> list[Interval]:
    counts = (call.value(None, "every_n_train_steps") for call in _callbacks(arguments, "ModelCheckpoint"))
    return [Interval(Clock.UPDATES, count) for count in counts if count.number]


def _accumulation(arguments: Call, stepping: Stepping) -> Value:
    if _callbacks(arguments, "GradientAccumulationScheduler"):
        return Value.unknown("the accumulation that GradientAccumulationScheduler sets for each epoch")
    if stepping is Stepping.IRREGULAR:
        return Value.unknown("when the module steps its optimizers, which it does itself")
    given = arguments.value(None, "accumulate_grad_batches")
    return Value(1, Origin.DEFAULT) if is_none(given) else given


def _length(arguments: Call, batches: Value) -> Value:
    for name in ("fast_dev_run", "overfit_batches"):
        if (given := arguments.value(None, name, FALSE)).data or not given.known:
            return Value.unknown(f"the batches under {name}")
    limit = arguments.value(None, "limit_train_batches")
    if is_none(limit) or (isinstance(limit.data, float) and limit.data == 1):
        return batches
    if limit.number is None:
        return Value.unknown(*limit.needs or ["limit_train_batches"])
    # A float is a share of the batches.
    return apply("floor", apply("×", batches, limit)) if isinstance(limit.data, float) else apply("min", batches, limit)


def trainer_shape(arguments: Call, batches: Value, stepping: Stepping) -> Shape:
    steps, epochs = arguments.value(None, "max_steps"), arguments.value(None, "max_epochs")
    has_steps = not is_none(steps) and steps.data != -1
    if stepping is not Stepping.AUTOMATIC:
        steps = Value.unknown("how many optimizers count towards max_steps")
    limits = [Limit(Clock.UPDATES, steps)] if has_steps else []
    if not is_none(arguments.get(None, "max_time")):
        limits.append(Limit(Clock.UPDATES, Value.unknown("the steps that fit into max_time")))
    if is_none(epochs):
        epochs = constant(-1) if limits else _FALLBACK_EPOCHS
    length = _length(arguments, batches)
    period = _accumulation(arguments, stepping)
    return Shape(Cadence(flushes=True), period, length, None if epochs.data == -1 else epochs, tuple(limits))
