"""A loop that is launched with a DeepSpeed config file. It keeps that framework's name, and its checks of the file."""

from __future__ import annotations

from dataclasses import replace

from analyzer.frameworks.own_loop.framework import DEEPSPEED, OwnLoop, has_deepspeed_file
from analyzer.launch.model import Launch
from analyzer.planning.framework import Match
from analyzer.planning.setup import Setup
from analyzer.python.program import Program


class UnderDeepSpeed(OwnLoop):
    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        """Where the loop gives no sizes, the file alone says more."""
        training = entry.training if entry else None
        if training is None or training.deepspeed is None or not has_deepspeed_file(launch, entry):
            return Match.NO
        sizes = (training.batch_size, training.deepspeed.micro_batch, training.deepspeed.accumulation)
        return Match.CERTAIN if all(size.known for size in sizes) else Match.NO

    def read(self, launch: Launch, program: Program | None) -> Setup:
        of_file = DEEPSPEED.read(launch, program)
        return replace(super().read(launch, program), failures=of_file.failures, findings=of_file.findings)
