"""A program of no known framework. It still gets the shell's and the launcher's checks, and its log is read."""

from __future__ import annotations

from analyzer.frameworks.base import Framework, Match
from analyzer.frameworks.eras import Era
from analyzer.frameworks.plan import Inputs, Plan
from analyzer.launch.model import Launch
from analyzer.settings.entry import EntryScript


class Unrecognised(Framework):
    name = ""
    title = "framework not recognised"

    @classmethod
    def recognise(cls, launch: Launch, entry: EntryScript | None) -> Match:
        return Match.NO

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        plan = Plan(inputs.settings)
        plan.add("world_size", inputs.layout.world_size, show=True)
        return plan
