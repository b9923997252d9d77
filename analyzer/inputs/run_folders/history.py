"""A run's logged metrics, entry by entry, to how far it got. Only a few numbers are kept, however long it is."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from analyzer.inputs.run_folders.reading import RunFile, count_of, is_nan, number_of
from analyzer.logs.errors.gradients import is_lasting
from analyzer.logs.rates import REWARD, ClosingRates
from analyzer.logs.records import RunRecord
from analyzer.source import Span
from analyzer.values import Value

# Trainer's W&B and TensorBoard callbacks put this before its keys.
_PREFIX = "train/"


class History:
    def __init__(self, file: RunFile, has_every_metric: bool = False) -> None:
        """`has_every_metric` says that the entries are whole, and so would show a trainer that samples completions."""
        self._file = file
        self._has_every_metric = has_every_metric
        self._names: set[str] = set()
        self._step: tuple[str, int, int] | None = None
        # The entry that Trainer logs when training ends.
        self._closing: dict[str, float] = {}
        self._finished: Span | None = None
        self._nan_loss: Span | None = None
        self._nan_gradient: Span | None = None
        self._nan_gradients = 0
        self._had_healthy_gradient = False

    def add(self, entry: Mapping[str, Any], step_key: str, step: object, line: int = 1) -> None:
        metrics = {key.removeprefix(_PREFIX): data for key, data in entry.items()}
        if (count := count_of(step)) is not None:
            if self._step and count != self._step[1] and "loss" in metrics:
                # Training went on, so an end that was logged before belongs to an earlier attempt.
                self._finished, self._closing = None, {}
            self._step = step_key, count, line
        self._names.update(name for name in ("loss", REWARD) if name in metrics)
        if "train_runtime" in metrics:
            self._finished = self._file.span("train_runtime", number_of(metrics["train_runtime"]), line)
        numbers = ((key, number_of(metrics[key])) for key in ClosingRates._fields if key in metrics)
        self._closing |= {key: number for key, number in numbers if number and number > 0}
        self._watch_for_nan(metrics, line)

    def _watch_for_nan(self, metrics: Mapping[str, Any], line: int) -> None:
        where = f" at step {self._step[1]}" if self._step else ""
        if metrics.get("loss") is not None:
            is_broken = is_nan(metrics["loss"])
            self._nan_loss = (self._nan_loss or self._file.span(f"loss{where}", "nan", line)) if is_broken else None
        if is_nan(metrics.get("grad_norm")):
            self._nan_gradient = self._nan_gradient or self._file.span(f"grad_norm{where}", "nan", line)
            self._nan_gradients += 1
        elif metrics.get("grad_norm") is not None:
            self._nan_gradient, self._nan_gradients, self._had_healthy_gradient = None, 0, True

    def record(self, base: RunRecord) -> RunRecord:
        """`base`, with what the history adds. Its own quantities stand."""
        reached = self._file.counts(last_step=self._step) if self._step else {}
        return base._replace(
            quantities={**reached, **base.quantities},
            inferred={**base.inferred, **dict(self._from_rates(base.settings))},
            finished=base.finished or self._finished,
            nan_loss=self._nan_loss,
            nan_gradient=self._nan_gradient if is_lasting(self._nan_gradients, self._had_healthy_gradient) else None,
        )

    def _from_rates(self, settings: Mapping[str, Value]) -> Iterator[tuple[str, Value]]:
        steps = self._step[1] if self._step else 0
        if not steps or len(self._closing) < len(ClosingRates._fields):
            return
        rates = ClosingRates(**self._closing)
        if rates.fit(steps):
            yield "total_steps", self._file.fact("steps, by the closing rates", steps)
        keys = ("per_device_train_batch_size", "gradient_accumulation_steps")
        size, accumulation = (count_of(settings[key].data) if key in settings else None for key in keys)
        is_supervised = self._has_every_metric and self._names == {"loss"}
        per_process = size * accumulation if size and accumulation else 1 if is_supervised else None
        # Under GRPO the rates count prompts, and the batch counts completions.
        if per_process and "num_generations" not in settings and (batch := rates.effective_batch(steps, per_process)):
            yield "samples_per_step", self._file.fact("effective batch size, by the closing rates", batch)
