"""A launch of a loop of the project's own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from analyzer.frameworks.own_loop.sums import Sums
from analyzer.launch.model import LAYOUT_KEYS
from analyzer.planning.plan import Inputs
from analyzer.planning.setup import Setup
from analyzer.python.training.record import ROWS, Training
from analyzer.settings.store import as_number
from analyzer.values import Value


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LoopSetup(Setup):
    training: Training
    # The settings as the loop's sums have them.
    recorded: Mapping[str, Value]


def settings_in(training: Training) -> dict[str, Value]:
    """The settings that the loop's sums are made of."""
    leaves = (leaf for value in _sums_of(training) if value is not None for leaf in value.leaves())
    launchers = () if training.starts_processes else LAYOUT_KEYS
    return {leaf.key: leaf for leaf in leaves if leaf.key and leaf.key not in launchers}


def _sums_of(training: Training) -> Iterator[Value | None]:
    shape = training.shape
    yield from (training.layout.world_size, training.batch_size, training.batches_per_iteration, training.rows)
    yield from (shape.period, shape.length, shape.epochs, *(limit.at for limit in shape.limits))
    yield from (interval.every for interval in training.checkpoints)
    yield from (value for schedule in training.schedules for value in (schedule.length, schedule.warmup))
    yield from training.deepspeed or ()


def sums_for(setup: LoopSetup, rows: Value = ROWS) -> Sums:
    given, training, layout = setup.settings.given, setup.training, setup.layout
    changed = {key: as_number(given[key]) for key, value in setup.recorded.items() if given[key] is not value}
    sums = Sums(training, changed, rows)
    sums.fix(training.layout.visible_gpus, layout.visible_gpus)
    if not training.starts_processes:
        sums.fix(training.layout.gpus_per_node, layout.gpus_per_node)
    is_replaced = layout.world_size is not training.layout.world_size and layout.world_size.known
    if not training.starts_processes or is_replaced:
        sums.fix(training.layout.world_size, layout.world_size)
    return sums


def sums_of(inputs: Inputs) -> Sums:
    sums = sums_for(LoopSetup.of(inputs.setup), inputs.rows.of("rows"))
    if inputs.logged_rows is not None and sums.training.rows is not None:
        sums.fix(sums.training.rows, inputs.logged_rows)
    return sums
