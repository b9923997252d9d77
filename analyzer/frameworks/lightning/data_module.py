"""The training data of a LightningCLI program, as evaluating its data module shows it."""

from __future__ import annotations

from typing import NamedTuple

from analyzer.frameworks.lightning.arguments import LIMIT
from analyzer.frameworks.own_loop.setup import settings_in
from analyzer.frameworks.own_loop.sums import Sums
from analyzer.python.training.record import Training
from analyzer.settings.store import Settings, as_number
from analyzer.values import Origin, Value


class DataModule(NamedTuple):
    training: Training
    # The launch's settings, among them all that the loader's sums are made of.
    recorded: Settings

    @classmethod
    def of(cls, training: Training, settings: Settings) -> DataModule:
        """Adds to `settings` the defaults that the loader uses."""
        for key, value in settings_in(training).items():
            if key not in settings.given:
                settings.put(key, value)
        return cls(training, Settings(dict(settings.given)))

    def sums(self, settings: Settings, rows: Value, gpus: Value, is_limited: bool = True) -> Sums:
        """For settings that may differ from the launch's. `is_limited` applies a fraction in `limit_train_batches`."""
        recorded = self.recorded.given
        changed = {key: as_number(one) for key, one in settings.given.items() if one is not recorded.get(key)}
        if not is_limited:
            changed[LIMIT] = Value(1.0, Origin.DEFAULT)
        sums = Sums(self.training, changed, rows)
        sums.fix(self.training.layout.world_size, gpus)
        return sums
