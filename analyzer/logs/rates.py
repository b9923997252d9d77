"""What the rates in Trainer's closing record say of a run, in a console log or in a saved file."""

from __future__ import annotations

import math
from typing import NamedTuple

# The metric of the trainers that sample completions. Their rates count prompts, and their batches completions.
REWARD = "reward"
# The rates are printed with three decimals, and from transformers 5.0 with four digits.
_RATE_ERROR = 0.0006
_DIGIT_ERROR = 0.001
# With epochs this short, the mean batch says too little of a whole step's.
_MOST_SLACK = 0.25


class ClosingRates(NamedTuple):
    train_runtime: float
    train_samples_per_second: float
    train_steps_per_second: float
    epoch: float

    def fit(self, steps: int) -> bool:
        """Whether these were all the planned steps. After an early stop the rates still count those."""
        error = _RATE_ERROR * self.train_runtime + _DIGIT_ERROR * steps
        return abs(self.train_steps_per_second * self.train_runtime - steps) <= error

    def effective_batch(self, steps: int, batch_per_process: int) -> int | None:
        """The rates give the mean batch, which an epoch's short or dropped last step moves by a little."""
        slack = self.epoch / steps + _RATE_ERROR / self.train_samples_per_second + _DIGIT_ERROR
        if not self.fit(steps) or slack >= _MOST_SLACK:
            return None
        processes = self.train_samples_per_second * self.train_runtime / steps / batch_per_process
        fewest, most = math.ceil(processes / (1 + slack)), math.floor(processes / (1 - slack))
        return most * batch_per_process if fewest == most else None
