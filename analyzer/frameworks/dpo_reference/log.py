"""The trainer's log, from train.py, trainers.py and preference_datasets.py at f8b8c0f. It never prints a total."""

from __future__ import annotations

from analyzer.frameworks.dpo_reference.config import DEFAULTS
from analyzer.logs.model import LogPattern, Stage
from analyzer.planning.log_notes import LogNotes
from analyzer.values import Origin, Value, parse_number

_DUMP = LogPattern("dpo-reference.dump", "exp_name: ", r"^exp_name: ", Stage.START, following=60)
_STATS = LogPattern(
    "dpo-reference.stats",
    "train stats after",
    r"train stats after (?P<examples>\d+) examples(?=.*counters/updates': '?(?P<updates>\d+)|)",
    Stage.STEP,
)
_SKIPPED = LogPattern(
    "dpo-reference.skipped", "skipping logging after", r"after (?P<examples>\d+) examples", Stage.STEP
)
_CHECKPOINT = LogPattern("dpo-reference.checkpoint", "creating checkpoint to write to", r"step-(?P<examples>\d+)")
_END = LogPattern(
    "dpo-reference.end",
    "on train split",
    r"(Finished generating|FINISHED) (?P<limit>\d+) (?P<unit>\w+) on train",
    Stage.FINISH,
)
# The lines that no other trainer prints.
OWN_PATTERNS = (
    _STATS,
    _SKIPPED,
    LogPattern("dpo-reference.rank", "Creating trainer on process", r"with world size (?P<world_size>\d+)"),
    LogPattern("dpo-reference.processes", "processes for FSDP training", r"starting (?P<world_size>\d+) processes"),
    _END,
)
PATTERNS = (*OWN_PATTERNS, _DUMP, _CHECKPOINT)


def read_log(notes: LogNotes) -> None:
    log = notes.log
    dump = log.last(_DUMP.name)
    for line in dump.following if dump else ():
        key, _, text = line.text.strip("\r\n").partition(": ")
        # The trainer has rounded eval_every by the time that it prints it.
        if key in DEFAULTS and key != "eval_every":
            data = None if text == "null" else text if key == "trainer" else parse_number(text)
            notes.settings[key] = Value(data, Origin.OBSERVED, (line.span,))
    if end := log.last(_END.name):
        notes.settings.setdefault("n_epochs" if end.groups["unit"] == "epochs" else "n_examples", end.number("limit"))
    counted = [hit for hit in log.all(_STATS.name) if hit.number("updates").number]
    if counted and (batch := (counted[0].number("examples") / counted[0].number("updates")).integer):
        notes.settings.setdefault("batch_size", Value(batch, Origin.OBSERVED, (counted[0].span,)))
    size = notes.settings.get("batch_size", Value.unknown())
    if steps := [*log.all(_STATS.name), *log.all(_SKIPPED.name)]:
        last = max(steps, key=lambda hit: hit.position)
        notes.put("samples_seen", last.number("examples"))
        updates = last.number("updates")
        notes.put("last_step", updates if updates.known else in_steps(last.number("examples"), size))
    if saved := log.last(_CHECKPOINT.name):
        step = in_steps(saved.number("examples"), size)
        notes.checkpoint = step if step.known else None


def in_steps(examples: Value, batch: Value) -> Value:
    steps = (examples / batch).integer
    return Value.unknown() if steps is None else Value(steps, Origin.OBSERVED, examples.spans)
