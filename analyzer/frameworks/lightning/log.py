"""Lightning's log. Its bars count one rank's batches in one epoch.

From lightning/pytorch/callbacks/progress/ and loops/fit_loop.py, 1.9 and 2.6.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from analyzer.logs.model import Bar, Crash, LogPattern, Stage
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.observed import BATCHES_DONE
from analyzer.values import Origin, Value

BAR_LABEL = r"Epoch (\d{1,9})"
BAR_TOTAL = "bar_total"
_RICH_BAR, _STOPPED = "lightning.rich_bar", "lightning.stopped"
_CHECKPOINT = r"step=(?P<number>\d+)[\w-]*\.ckpt"
PATTERNS = (
    LogPattern("lightning.start", "TPU available: ", r"TPU available: \w+, using", Stage.START),
    LogPattern("lightning.member", "GLOBAL_RANK: ", r"MEMBER: \d+/(?P<world_size>\d+)"),
    LogPattern("lightning.processes", "processes registered. Starting", r"with (?P<world_size>\d+) processes"),
    LogPattern(
        _STOPPED, "Trainer.fit` stopped", r"stopped: `(?P<limit>max_steps|max_epochs)=(?P<number>\d+)`", Stage.FINISH
    ),
    LogPattern("lightning.resumed", "Restoring states from the checkpoint", _CHECKPOINT),
    LogPattern("lightning.saved", "saving model to", _CHECKPOINT),
    LogPattern(
        _RICH_BAR, " • ", r"Epoch (?P<epoch>\d+)/-?\d+ [^/]{0,200}?(?P<done>\d+)/(?P<batches>\d+|--) ", Stage.STEP
    ),
)


def observe_lightning(notes: LogNotes, bars: Sequence[Bar], passes: int | None, is_step_limited: bool) -> None:
    """With a step limit and no epochs, a bar's total may be the steps that are left."""
    log = notes.log
    if hit := log.last("lightning.resumed"):
        notes.resumed_at = hit.number("number")
    if hit := log.last("lightning.saved"):
        notes.checkpoint = hit.number("number")
    if bars and (label := re.fullmatch(BAR_LABEL, bars[-1].label)):
        bar = bars[-1]
        epoch, done, total = int(label[1]), bar.value(bar.last), bar.total
        if is_step_limited:
            earlier = [one.last for one in bars if one.label != bar.label]
            total = max(earlier, default=None)
        if passes and bar.seconds_per_unit:
            notes.seconds_per_step = bar.seconds_per_unit * passes
        _put_progress(notes, epoch, done, total, passes)
    elif hit := log.last(_RICH_BAR):
        total = None if is_step_limited else hit.number("batches").integer
        _put_progress(notes, hit.number("epoch").integer or 0, hit.number("done"), total, passes)
    if hit := log.last(_STOPPED):
        notes.settings[f"trainer.{hit.groups['limit']}"] = hit.number("number")
        if hit.groups["limit"] == "max_steps":
            notes.put("last_step", hit.number("number"))


def _put_progress(notes: LogNotes, epoch: int, done: Value, batches: int | None, passes: int | None) -> None:
    if batches:
        notes.put(BAR_TOTAL, Value(batches, Origin.OBSERVED, done.spans))
    if done.integer is None or (epoch and not batches):
        return
    if not passes:
        notes.facts[BATCHES_DONE] = Value(epoch * (batches or 0) + done.integer, Origin.OBSERVED, done.spans)
        return
    per_epoch = -(-(batches or 0) // passes)
    steps = epoch * per_epoch + (per_epoch if done.integer == batches else done.integer // passes)
    notes.put("last_step", Value(steps, Origin.OBSERVED, done.spans))


def refused_batches(crashes: Sequence[Crash]) -> Value | None:
    """An epoch's batches, as the refusal of too long a validation interval gives them."""
    for crash in crashes:
        if match := re.search(r"to the number of the training batches \((\d{1,15})\)", crash.message):
            return Value(int(match[1]), Origin.OBSERVED, (crash.span,))
    return None
