"""slime's log: Megatron-LM's settings dump, and a line of timings for each rollout. From slime 0.1 to 0.3.1."""

from __future__ import annotations

from analyzer.logs.model import LogPattern, Stage
from analyzer.planning.log_notes import LogNotes
from analyzer.values import parse_number

ROLLOUT, DUMP = "slime.rollout", "slime.dump"
_UPDATE = "slime.update"
_DUMPED = (
    "actor_num_nodes",
    "actor_num_gpus_per_node",
    "rollout_batch_size",
    "n_samples_per_prompt",
    "global_batch_size",
    "num_rollout",
)
PATTERNS = (
    LogPattern(_UPDATE, "{'train/loss'", r"step \d+: \{", Stage.STEP),
    LogPattern(
        ROLLOUT,
        "'perf/actor_train_time'",
        r"perf (?P<number>\d+): \{(?:.*'perf/step_time': (?P<seconds>[\d.]+))?",
        Stage.STEP,
    ),
    *(LogPattern(f"{DUMP}.{key}", f"{key} ....", rf"(?<!\w){key} \.+ (?P<number>\d+)") for key in _DUMPED),
)


def observe_slime(notes: LogNotes) -> None:
    for key in _DUMPED:
        if hit := notes.log.last(f"{DUMP}.{key}"):
            notes.settings[key] = hit.number("number")
    if "num_rollout" in notes.settings:
        notes.put("total_steps", notes.settings["num_rollout"])
    if (hit := notes.log.last(ROLLOUT)) and (index := hit.number("number")).integer is not None:
        # Rollouts are numbered from 0.
        notes.put("last_step", index.but(data=index.integer + 1))
        notes.seconds_per_step = parse_number(hit.groups.get("seconds", ""))
        if notes["total_steps"].integer == index.integer + 1:
            notes.finished = hit.span
