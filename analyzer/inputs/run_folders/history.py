"""A run's logged metrics, entry by entry, to how far it got. Only a few numbers are kept, however long it is."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from analyzer.inputs.run_folders.reading import RunFile, count_of, is_nan, number_of
from analyzer.logs.errors.gradients import is_lasting
from analyzer.logs.records import RunRecord
from analyzer.source import Span
from analyzer.values import Value

# Trainer's W&B and TensorBoard callbacks put this before its keys.
_PREFIX = "train/"
_RATES = ("train_runtime", "train_samples_per_second", "train_steps_per_second")
_CLOSING_KEYS = (*_RATES, "epoch")


class History:
    def __init__(self, file: RunFile) -> None:
        self._file = file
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
        if "train_runtime" in metrics:
            self._finished = self._file.span("train_runtime", number_of(metrics["train_runtime"]), line)
        if "epoch" in metrics or not metrics.keys().isdisjoint(_RATES):
            self._closing |= {key: number for key in _CLOSING_KEYS if (number := number_of(metrics.get(key)))}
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
        batch = self._effective_batch(base.settings)
        return base._replace(
            quantities={**reached, **base.quantities},
            inferred={**base.inferred, **({} if batch is None else {"samples_per_step": batch})},
            finished=base.finished or self._finished,
            nan_loss=self._nan_loss,
            nan_gradient=self._nan_gradient if is_lasting(self._nan_gradients, self._had_healthy_gradient) else None,
        )

    def _effective_batch(self, settings: Mapping[str, Value]) -> Value | None:
        """The closing rates give the mean batch, which an epoch's short or dropped last step moves by a little."""
        keys = ("per_device_train_batch_size", "gradient_accumulation_steps")
        size, passes = (count_of(settings[key].data) if key in settings else None for key in keys)
        closing, steps = self._closing, self._step[1] if self._step else 0
        # Under GRPO the rates count prompts, and the batch counts completions.
        if not (size and passes and steps) or len(closing) < len(_CLOSING_KEYS) or "num_generations" in settings:
            return None
        runtime, sample_rate, step_rate = (closing[key] for key in _RATES)
        # The rates have three decimals. After an early stop they rest on the planned steps, which are not known here.
        if abs(step_rate * runtime - steps) > 0.0006 * runtime + 0.001 * steps:
            return None
        devices = sample_rate * runtime / steps / (size * passes)
        slack = closing["epoch"] / steps + 0.0006 / sample_rate
        if slack >= 0.25:
            return None
        fewest, most = -(-devices / (1 + slack) // 1), devices / (1 - slack) // 1
        if fewest != most:
            return None
        return self._file.fact("samples ÷ steps, by the closing rates", int(most) * size * passes)
