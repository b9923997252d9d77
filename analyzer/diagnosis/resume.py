"""Is this resume safe? A launch beside the checkpoint that it will load, before it runs.

Trainer and verl keep the checkpoint's step number, and work all else out anew from the launch's settings.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from analyzer.diagnosis.death import RESUMED_PAST_END
from analyzer.engine.prediction import Prediction
from analyzer.findings import Example, Finding, Location, Rule, Severity, listed, locate
from analyzer.logs.records import Checkpoint
from analyzer.planning.errors import TRAIN
from analyzer.planning.plan import Plan
from analyzer.settings.store import Settings
from analyzer.values import Origin, Value, counted

_RESUMING = f"{TRAIN} --max_steps 100 --resume_from_checkpoint out/checkpoint-20"
_WHOLE = {
    "out/checkpoint-20/trainer_state.json": '{"global_step": 20, "max_steps": 100}',
    "out/checkpoint-20/model.safetensors": "",
    "out/checkpoint-20/optimizer.pt": "",
}
_SAFE = Example(_RESUMING, files=_WHOLE)
RESUME_DIFFERS = Rule(
    "resume-differs",
    Severity.WARNING,
    "The launch resumes with settings that differ from the checkpoint's",
    "A resumed run keeps the step number and works the rest out from its new settings, without a warning. A different "
    "effective batch size repeats or skips rows, a different total moves the learning rate, and a new learning rate is "
    "overwritten by the checkpoint's.",
    fires=Example(_RESUMING.replace("100", "200"), files=_WHOLE),
    quiet=_SAFE,
)
CHECKPOINT_UNUSABLE = Rule(
    "checkpoint-unusable",
    Severity.WARNING,
    "The checkpoint is incomplete, or is sharded for another number of GPUs",
    "A job that dies while it saves leaves a checkpoint with files missing. DeepSpeed's ZeRO and verl's FSDP save a "
    "shard for each process, and load them only into as many. It is a warning because the entry script decides "
    "whether the checkpoint is loaded.",
    fires=Example(_RESUMING, files={"out/checkpoint-20/model.safetensors": ""}),
    quiet=_SAFE,
)

_BATCH_KEYS = ("per_device_train_batch_size", "gradient_accumulation_steps")
_NAMED_STEP = r"(?:checkpoint-|global_step_)(\d{1,15})/*$"


class Resume(NamedTuple):
    """Where a launch takes its checkpoint from."""

    # The setting that holds the path.
    setting: Value
    # Whether that is an output folder, whose newest checkpoint is taken if it has any.
    takes_latest: bool


def resume_of(prediction: Prediction) -> Resume | None:
    settings = prediction.leading.plan.settings
    # Only `given` is read, since asking for an absent setting would list it among the run's defaults.
    given = Settings(settings.given)
    resume = _verl_resume(given) if prediction.framework.name == "verl" else _trainer_resume(prediction, given)
    return resume if resume and isinstance(resume.setting.data, str) else None


def _verl_resume(settings: Settings) -> Resume | None:
    mode = settings.text("trainer.resume_mode") or "auto"
    if mode == "resume_path":
        return Resume(settings.get("trainer.resume_from_path"), takes_latest=False)
    if mode != "auto":
        return None
    folder, name = settings.get("trainer.default_local_dir"), settings.get("trainer.experiment_name")
    project = settings.text("trainer.project_name")
    if "trainer.default_local_dir" not in settings and project and isinstance(name.data, str):
        folder = name.but(data=f"checkpoints/{project}/{name}")
    return Resume(folder, takes_latest=True)


def _trainer_resume(prediction: Prediction, settings: Settings) -> Resume | None:
    key = "resume_from_checkpoint"
    # ms-swift then loads the weights alone.
    if settings.switch("resume_only_model") is not False:
        return None
    is_asked = settings.switch(key)
    if is_asked is None and settings.text(key) != "latest":
        return Resume(settings.get(key), takes_latest=False)
    program = prediction.setup.program
    looks_by_itself = prediction.framework.name == "llama-factory" or bool(
        program and "get_last_checkpoint" in program.names
    )
    is_automatic = looks_by_itself and settings.switch("overwrite_output_dir") is False
    if is_asked is not False or is_automatic or settings.switch("auto_resume_from_checkpoints"):
        return Resume(settings.get("output_dir"), takes_latest=True)
    return None


def named_checkpoint(resume: Resume) -> Checkpoint | None:
    """What the name says of a checkpoint that is not at hand."""
    match = None if resume.takes_latest else re.search(_NAMED_STEP, resume.setting.data)
    return Checkpoint(resume.setting.data, Value(int(match[1]), Origin.DECLARED)) if match else None


def resume_findings(prediction: Prediction, resume: Resume, checkpoint: Checkpoint) -> Iterator[Finding]:
    """At most one, since the graver faults make the others moot."""
    plan, step = prediction.leading.plan, checkpoint.step.integer
    label = f"the launch picks up {checkpoint.path}" if resume.takes_latest else "resumes from here"
    at = locate(resume.setting, label)
    processes, total = plan["world_size"], plan["total_steps"]
    if checkpoint.missing:
        yield CHECKPOINT_UNUSABLE.finding(
            f"{checkpoint.path} is incomplete: it lacks {listed(checkpoint.missing)}",
            at,
            ["resume from an earlier checkpoint, or load this one as a model if only its weights are wanted"],
        )
    elif _has_other_shards(prediction, checkpoint):
        way = (
            "merge the shards into one model"
            if prediction.framework.name == "verl"
            else "convert it with ds_to_universal.py"
        )
        yield CHECKPOINT_UNUSABLE.finding(
            f"{checkpoint.path} is sharded for {checkpoint.shards} GPUs, and cannot be loaded on {processes}",
            [*at, *locate(processes)],
            [f"launch on {checkpoint.shards} GPUs, or {way} first"],
        )
    elif step and total.integer and step >= total.integer:
        yield RESUMED_PAST_END.finding(
            f"the run resumes at step {step} and has only {counted(total, 'steps')}, so nothing is left to train",
            at,
            ["raise the epochs or the step limit, or load only the weights into a new output folder"],
        )
    elif step:
        yield from _differences(prediction, checkpoint, step, at)


def _has_other_shards(prediction: Prediction, checkpoint: Checkpoint) -> bool:
    plan = prediction.leading.plan
    processes = plan["world_size"].integer
    is_universal = any(key.endswith("load_universal") for key in plan.settings.given)
    # DeepSpeed makes a shard for each data-parallel rank.
    fitting = (processes, plan["data_parallel_size"].integer if prediction.framework.name != "verl" else processes)
    return (
        checkpoint.shards is not None and None not in fitting and checkpoint.shards not in fitting and not is_universal
    )


def _differences(prediction: Prediction, checkpoint: Checkpoint, step: int, at: list[Location]) -> Iterator[Finding]:
    plan = prediction.leading.plan
    changes: list[str] = []
    effects: list[str] = []
    locations = list(at)
    old_batch, new_batch = _saved_batch(checkpoint), plan["banner_batch"].integer
    if old_batch and new_batch and old_batch != new_batch:
        changes.append(f"the effective batch size goes from {old_batch} to {new_batch}")
        effects += _batch_effects(plan, step, old_batch, new_batch)
        for planned, saved, name in _batch_factors(plan, checkpoint):
            if planned.number != saved.number:
                locations += locate(planned, f"{name}: {planned} now, {saved} in the checkpoint")[:1]
    old_total, new_total = checkpoint.quantity("total_steps").integer, plan["total_steps"].integer
    # Where the era or the rows are uncertain, so is the total, unless it is set outright or the batch has changed.
    if old_total and new_total and old_total != new_total and (changes or _is_total_sure(prediction, old_total)):
        changes.append(f"the total {'' if changes else 'goes '}from {old_total} to {new_total} steps")
        effects += _rate_effects(plan, step, old_total, new_total)
    old_rate, new_rate = checkpoint.setting("learning_rate").number, plan.settings.given.get("learning_rate")
    if (
        old_rate
        and new_rate is not None
        and (rate := plan.settings.number("learning_rate").number) not in (None, old_rate)
    ):
        changes.append(f"learning_rate {rate:g} is replaced by the checkpoint's {old_rate:g}")
        effects.append("the optimizer and its schedule are restored with their own learning rate")
        locations += locate(new_rate, "not used")[:1]
    if changes:
        yield RESUME_DIFFERS.finding(f"on resuming at step {step}, {listed(changes)}", locations, effects)


def _batch_factors(plan: Plan, checkpoint: Checkpoint) -> Iterator[tuple[Value, Value, str]]:
    yield plan["world_size"], checkpoint.quantity("world_size"), "GPUs"
    for key, name in zip(_BATCH_KEYS, ("batch size per device", "gradient accumulation"), strict=True):
        yield plan.settings.number(key), checkpoint.setting(key), name


def _saved_batch(checkpoint: Checkpoint) -> int | None:
    copies = checkpoint.quantity("visible_gpus")
    devices = copies if copies.known else checkpoint.quantity("world_size")
    size, accumulation = map(checkpoint.setting, _BATCH_KEYS)
    return (devices * size * accumulation).integer


def _is_total_sure(prediction: Prediction, saved_total: int) -> bool:
    """An entry script may drop rows, so a total that rests on them is trusted only where the epochs have changed."""
    totals = {scenario.plan["total_steps"].integer for scenario in prediction.scenarios}
    total = prediction.leading.plan["total_steps"]
    rests_on_rows = total.rests_on(Origin.GIVEN) or total.rests_on(Origin.COUNTED)
    return saved_total not in totals and not (rests_on_rows and abs(total.data / saved_total - 1) < 0.25)


def _batch_effects(plan: Plan, step: int, old: int, new: int) -> Iterator[str]:
    if "ignore_data_skip" in plan.settings and plan.settings.switch("ignore_data_skip"):
        yield "under ignore_data_skip the epoch restarts from its first row"
    else:
        seen, skipped = step * old, step * new
        fate = (
            f"{seen - skipped} of the {seen} samples already seen will repeat"
            if new < old
            else f"{skipped - seen} samples beyond the {seen} already seen will be skipped in that epoch"
        )
        yield f"{fate}, since Trainer skips {step} steps × {new} = {skipped} samples"
    accumulation = plan["grad_accumulation_steps"].integer
    if accumulation and accumulation * old % new == 0:
        yield f"gradient accumulation {accumulation * old // new} would keep the effective batch size at {old}"


def _rate_effects(plan: Plan, step: int, old_total: int, new_total: int) -> Iterator[str]:
    kind, warmup = plan.settings.text("lr_scheduler_type"), plan["warmup_steps"].integer
    if kind not in ("linear", "cosine"):
        return

    def share_of_peak(total: int) -> float:
        progress = min((step - (warmup or 0)) / max(total - (warmup or 0), 1), 1)
        return 1 - progress if kind == "linear" else (1 + math.cos(math.pi * progress)) / 2

    if warmup == 0 or (warmup and warmup < step and not plan["warmup_steps"].operands):
        before, after = share_of_peak(old_total), share_of_peak(new_total)
        jump = f"jumps from {before:.0%} to {after:.0%} of its peak"
        yield f"the {kind} schedule is recomputed: the learning rate {jump}"
    else:
        yield f"the {kind} schedule is recomputed over {new_total} steps, so the learning rate jumps"
