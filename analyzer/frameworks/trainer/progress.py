"""How far Trainer got where its bar does not say: the bar may be turned off, sent elsewhere, or stale."""

from __future__ import annotations

import re

from analyzer.frameworks.trainer.records import RECORD, SUMMARY, summary_total
from analyzer.logs.model import Hit, LogPattern
from analyzer.logs.rates import REWARD, ClosingRates
from analyzer.planning.log_notes import LogNotes
from analyzer.settings.store import Settings
from analyzer.values import Origin, Value, parse_number

# The folder itself or a file in it, and not a folder further down: an output folder may lie in an old checkpoint.
CHECKPOINT = r"checkpoint-(?P<number>\d{1,15})(?=/?(?:$|[\s'\"\]])|/[\w-]+\.\w|/global_step)"
_SAVED = LogPattern("trainer.progress.saved", "/checkpoint-", rf"(?i)\bsav(?:e|ed|ing)\b(?!.*\bfrom\b).*?/{CHECKPOINT}")
_LOSSES = LogPattern("trainer.progress.losses", "{'loss': ", counted=True, count_limit=30_000, kept=1)
PATTERNS = (_SAVED, _LOSSES)
# Fewer than the scanner keeps of a log's first records.
_KEPT_FROM_START = 30
_SIZES = ("per_device_train_batch_size", "gradient_accumulation_steps", "num_train_epochs", "max_steps")
# A fact: the effective batch size that the closing rates give. It stands in where the GPUs are not known.
BATCH_BY_RATES = "batch_by_rates"


def observe_progress(notes: LogNotes, settings: Settings) -> None:
    _observe_step(notes, settings)
    summary = notes.log.last(SUMMARY)
    figures = [_figure(summary, key) for key in ClosingRates._fields] if summary else []
    if summary and all(figures) and notes["total_steps"].integer:
        _observe_rates(notes, settings, ClosingRates(*filter(None, figures)), summary)


def _observe_rates(notes: LogNotes, settings: Settings, rates: ClosingRates, summary: Hit) -> None:
    total = notes["total_steps"].data
    given = {key: settings.number(key).number for key in _SIZES if key in settings}
    epochs = given.get("num_train_epochs") if (given.get("max_steps") or 0) <= 0 else None
    # Each epoch may be a step short, and the record has two decimals.
    if epochs and not notes["last_step"].known and abs(epochs - rates.epoch) <= epochs * epochs / total + 0.005:
        notes.put("last_step", Value(total, Origin.OBSERVED, (summary.span,)))
    size, accumulation = (given.get(key) for key in _SIZES[:2])
    records = notes.log.all(RECORD)
    is_supervised = bool(records) and not any(f"'{REWARD}'" in hit.text for hit in (*records, summary))
    # With neither size known, the rates still give the batch where only one whole number fits them.
    per_process = int(size * accumulation) if size and accumulation else 1 if is_supervised and not given else None
    # Under GRPO the rates count prompts, and the batch counts completions.
    if per_process and "num_generations" not in settings and (batch := rates.effective_batch(total, per_process)):
        notes.facts[BATCH_BY_RATES] = Value(batch, Origin.OBSERVED, (summary.span,))


def _observe_step(notes: LogNotes, settings: Settings) -> None:
    total = notes["total_steps"].integer
    saved = notes.log.last(_SAVED.name)
    if saved and notes.checkpoint is None and (total is None or saved.number("number").data <= total):
        notes.checkpoint = saved.number("number")
    every = _logging_interval(settings)
    counted = _counted_step(notes, every) if every else None
    reached = [one for one in (notes["last_step"], notes.checkpoint, counted) if one is not None and one.known]
    reached = [one for one in reached if one is notes["last_step"] or total is None or one.data <= total]
    if not reached or (step := max(reached, key=lambda one: one.data)) is notes["last_step"]:
        return
    notes.put("last_step", step)
    if notes.finished:
        _observe_end(notes, step, (every or 1) - 1 if step is counted else 0 if every else None)


def _observe_end(notes: LogNotes, step: Value, unseen: int | None) -> None:
    """A run that ended may have made `unseen` more steps than its last line shows. None stands for any number."""
    summary = notes.log.last(SUMMARY)
    planned = notes["total_steps"].range or (summary_total(summary).range if summary else None)
    if planned is None:
        return
    low, high = max(planned[0], step.data), planned[1] if unseen is None else min(planned[1], step.data + unseen)
    if low > high:
        # It stopped early.
        return
    if step.data == low and not unseen:
        notes.put("total_steps", notes["total_steps"] if notes["total_steps"].known else step)
    elif low == high and unseen is not None:
        notes.put("last_step", step.but(data=low))
    else:
        del notes.quantities["last_step"]


def _logging_interval(settings: Settings) -> int | None:
    """Only where it is written out, since an entry script often sets its own."""
    if "logging_steps" not in settings or (
        "logging_strategy" in settings and settings.text("logging_strategy") != "steps"
    ):
        return None
    # That adds a record at step 1, which the count would take for a whole interval.
    if "logging_first_step" in settings and settings.switch("logging_first_step") is not False:
        return None
    return settings.number("logging_steps").integer


def _counted_step(notes: LogNotes, every: int) -> Value | None:
    """The records × `logging_steps`, where they are one attempt's, from its first step on, and each printed once."""
    count, hits = notes.log.counts.get(_LOSSES.name, 0), notes.log.all(RECORD)
    epochs = [_figure(hit, "epoch") for hit in hits]
    if not count or not hits or notes.resumed_at is not None or len({hit.text for hit in hits}) < len(hits):
        return None
    first, last = epochs[0], epochs[-1]
    if first is None or not last or len(hits) < 2:
        return None
    # Epochs are printed with two decimals. Evenly spaced from 0, the n-th record is at n times the first one's.
    middle = min(len(hits), _KEPT_FROM_START) - 1
    for index in (0, middle):
        expected = last * (index + 1) / count
        if abs((epochs[index] or 0) - expected) > 0.011 + 0.05 * expected:
            return None
    # A bar that is drawn after the last record is up to date, and so is one that is full.
    if notes.bar and (notes.bar.end > hits[-1].position or notes.bar.last == notes.bar.total):
        return None
    return Value(count * every, Origin.OBSERVED, (hits[-1].span,))


def _figure(hit: Hit, key: str) -> float | None:
    match = re.search(rf"'{key}': '?(\d[\d.e+-]*)", hit.text)
    return parse_number(match[1]) if match else None
