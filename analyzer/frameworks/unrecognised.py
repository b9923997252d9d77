"""A program of no known framework. It still gets the shell's and the launcher's checks, and its log is read."""

from __future__ import annotations

from collections.abc import Sequence

from analyzer.launch.model import Basis, Launch
from analyzer.logs.model import Bar, Log
from analyzer.planning.eras import Era
from analyzer.planning.framework import Framework, Match
from analyzer.planning.plan import Inputs, Plan
from analyzer.python.entry import EntryScript


class Unrecognised(Framework):
    name = ""
    title = "framework not recognised"

    @classmethod
    def recognise(cls, launch: Launch, entry: EntryScript | None) -> Match:
        return Match.NO

    def training_bars(self, log: Log) -> Sequence[Bar]:
        """A log alone may be just a bar. Beside a script, an unknown program's bar could count anything."""
        return [bar for bar in log.bars if self.launch.basis is Basis.LOG and not bar.label and not bar.nested]

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        plan = Plan(inputs.settings)
        plan.add("world_size", inputs.layout.world_size, show=True)
        return plan
