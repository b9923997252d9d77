"""A program of no known framework. It still gets the shell's and the launcher's checks, and its log is read."""

from __future__ import annotations

import re
from collections.abc import Sequence

from analyzer.launch.model import Launch
from analyzer.logs.model import Bar, Log
from analyzer.planning.declaration import Declaration
from analyzer.planning.eras import Era
from analyzer.planning.framework import Framework, Match
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Setup
from analyzer.python.program import Program
from analyzer.settings.flags import read_flags
from analyzer.settings.store import Settings
from analyzer.values import Value

_PROCESS_COUNT = r"(?i)gpus|n(?:um)?[_-]?gpu|gpu[_-]?(?:ids|num)|devices|nproc|processes|world[_-]size|nodes|machines"
# Packages that start processes for a program.
_STARTERS = frozenset(
    "oat launchpad monarch verl openrlhf skyrl lightning pytorch_lightning detectron2 fairseq torch.multiprocessing "  # noqa: SIM905
    "subprocess".split()
)


class Unrecognised(Framework):
    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        return Match.NO

    def read(self, launch: Launch, program: Program | None) -> Setup:
        return Setup(launch=launch, program=program, settings=Settings(), layout=launch.layout)

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        plan = Plan(inputs.settings)
        processes = inputs.layout.world_size
        if inputs.layout.distributed is False and inputs.setup.program is None:
            processes = Value.unknown("the entry script, which may start processes of its own")
        elif inputs.layout.distributed is False and _may_start_workers(inputs.setup):
            processes = Value.unknown("the number of workers that the program starts")
        plan.add("world_size", processes, "processes", show=True)
        return plan


def _may_start_workers(setup: Setup) -> bool:
    """A program that was not followed to its training is not known to stay one process, if it counts GPUs or nodes."""
    if setup.program is None or setup.program.training is not None:
        return False
    settings = {**setup.program.settings, **read_flags(setup.launch.arguments, {}).settings().given}
    counts = (value for key, value in settings.items() if re.search(_PROCESS_COUNT, key))
    overrides = (word.text.partition("=") for word in setup.launch.arguments)
    return (
        any(str(count) not in ("0", "1") for count in counts)
        or any(equals and count != "1" and re.search(_PROCESS_COUNT, key) for key, equals, count in overrides)
        or not setup.program.imports.isdisjoint(_STARTERS)
    )


class LoneLog(Unrecognised):
    def training_bars(self, log: Log) -> Sequence[Bar]:
        """A log alone may be just a bar. Beside a script, an unknown program's bar could count anything."""
        return [bar for bar in log.bars if not bar.label and not bar.nested]


_DECLARATION = Declaration("", "framework not recognised", target="", hints="")
UNRECOGNISED, LONE_LOG = Unrecognised(_DECLARATION), LoneLog(_DECLARATION)
