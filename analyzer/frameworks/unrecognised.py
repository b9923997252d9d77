"""A program of no known framework. It still gets the shell's and the launcher's checks, and its log is read."""

from __future__ import annotations

from collections.abc import Sequence

from analyzer.launch.model import Launch
from analyzer.logs.model import Bar, Log
from analyzer.planning.declaration import Declaration
from analyzer.planning.eras import Era
from analyzer.planning.framework import Framework, Match
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Setup
from analyzer.python.program import Program
from analyzer.settings.store import Settings
from analyzer.values import Value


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
        plan.add("world_size", processes, "processes", show=True)
        return plan


class LoneLog(Unrecognised):
    def training_bars(self, log: Log) -> Sequence[Bar]:
        """A log alone may be just a bar. Beside a script, an unknown program's bar could count anything."""
        return [bar for bar in log.bars if not bar.label and not bar.nested]


_DECLARATION = Declaration("", "framework not recognised", target="", hints="")
UNRECOGNISED, LONE_LOG = Unrecognised(_DECLARATION), LoneLog(_DECLARATION)
