"""What GRPO's records and errors say of the release and the settings."""

from __future__ import annotations

import re

from analyzer.frameworks.trainer.records import RECORD
from analyzer.logs.model import Crash, Log, LogPattern
from analyzer.planning.log_notes import LogNotes
from analyzer.releases import Clue, Strength
from analyzer.values import Origin, Value

OWN_CLASS = LogPattern("grpo.own_class", "using:  <class", r"<class '[\w.]*GRPO\w*'>")
_METRICS = {
    "'completion_length'": "trl<0.17",
    "'clip_ratio'": "trl>=0.16",
    "'completions/mean_length'": "trl>=0.17",
    "'frac_reward_zero_std'": "trl>=0.18",
    "'entropy'": "trl>=0.20",
    "'step_time'": "trl>=0.26",
}
_N = r"\d{1,9}"
_PASS = rf"train batch size \((?P<world_size>{_N}) x (?P<per_device_train_batch_size>{_N})"
_GROUP = rf"\((?P<num_generations>{_N})\)"
_REFUSALS = {
    rf"global {_PASS}\).{{0,80}}?{_GROUP}": "trl>=0.15,<0.17",
    rf"effective {_PASS} x (?P<gradient_accumulation_steps>{_N})\).{{0,80}}?{_GROUP}": "trl>=0.17,<0.20",
    rf"batch_size \((?P<generation_batch_size>{_N})\) must be divisible by num_generations {_GROUP}": "trl>=0.20",
}


def refusal_in(log: Log) -> tuple[Crash, dict[str, str], str] | None:
    """A refused batch, its numbers, and the releases that word it so."""
    for crash in log.crashes:
        for pattern, releases in _REFUSALS.items():
            if match := re.search(pattern, crash.message):
                return crash, match.groupdict(), releases
    return None


def observe_grpo(notes: LogNotes, is_alone: bool) -> None:
    if record := notes.log.last(RECORD):
        implied = (releases for key, releases in _METRICS.items() if key in record.text)
        notes.clues += (Clue.parse(releases, Strength.LOG_WORDING, record.span) for releases in implied)
    if not (refusal := refusal_in(notes.log)):
        return
    crash, numbers, releases = refusal
    notes.clues.append(Clue.parse(releases, Strength.LOG_WORDING, crash.span))
    values = {key: Value(int(number), Origin.OBSERVED, (crash.span,)) for key, number in numbers.items()}
    notes.put("world_size", values.pop("world_size", Value.unknown()))
    if is_alone:
        # The message's third factor stands for whichever of these made it.
        values = dict.fromkeys(("generation_batch_size", "steps_per_generation"), Value(None, Origin.OBSERVED)) | values
    else:
        values.pop("generation_batch_size", None)
    notes.settings |= values
