"""What OpenChatKit does silently."""

from __future__ import annotations

from collections.abc import Iterator

from analyzer.errors import InputError
from analyzer.files import Workspace
from analyzer.findings import Finding, Severity, locate, locate_all
from analyzer.planning.errors import SETTINGS_CONFLICT, spelt_out
from analyzer.planning.framework import Reading
from analyzer.planning.warnings import SETTING_HAS_NO_EFFECT, SURPRISING_COUNT, known_total, warmup_outlasts_run
from analyzer.settings.store import Settings
from analyzer.values import Value, ceil

FEWEST_STEPS = 10
_DEPTH_KEYS = ("num_hidden_layers", "num_layers", "n_layer")


def openchatkit_warnings(reading: Reading) -> Iterator[Finding]:
    yield from _length(reading)
    yield from _checkpoints(reading)
    yield from _accumulation(reading)
    yield from _lost_layers(reading.plan.settings, reading.setup.launch.workspace)
    yield from warmup_outlasts_run(reading)


def _length(reading: Reading) -> Iterator[Finding]:
    settings, asked = reading.plan.settings, reading.plan["asked_steps"]
    limit, epochs = settings.number("total_steps"), settings.number("nepochs")
    if asked.number is not None and asked.number < (known_total(reading).number or 0) == FEWEST_STEPS:
        cause = f"--total-steps {limit} becomes" if limit.known else f"the data fills {asked} steps, but it repeats for"
        yield SURPRISING_COUNT.finding(
            f"{cause} {FEWEST_STEPS}: OpenChatKit never runs fewer steps",
            locate(limit if limit.known else epochs),
            subject="fewest steps",
        )
    if "total_steps" in settings and "nepochs" in settings:
        yield _overridden(epochs, limit, "the run's length")
    elif "nepochs" in settings and "," in (settings.text("task_name") or ""):
        yield SURPRISING_COUNT.finding(
            "an epoch does not read each file once: its length ignores the files' sampling weights",
            [*locate(epochs), *locate(settings.get("task_name"))[:1]],
            subject="weights",
        )


def _checkpoints(reading: Reading) -> Iterator[Finding]:
    settings, total = reading.plan.settings, known_total(reading)
    interval, count = settings.number("checkpoint_steps"), settings.number("num_checkpoints")
    if (interval.number or 0) > 0 and (count.number or 0) > 0:
        yield _overridden(count, interval, "when it saves")
    if total.number and (interval.number or 0) > total.number:
        message = f"--checkpoint-steps {interval} is more than the run's {total} steps, so it saves only at the end"
        yield SETTING_HAS_NO_EFFECT.finding(message, locate(interval), (), Severity.NOTE, interval.key)
    start = reading.observed.resumed_at if reading.observed else None
    if (
        start is not None
        and settings.text("load_checkpoint") in (None, "true", "True")
        and (start.number or 0) < (total.number or 0)
    ):
        yield SURPRISING_COUNT.finding(
            f"the run resumed at step {start} from the `latest` file of its checkpoint folder, and its data restarted",
            [*locate(start), *locate(settings.get("checkpoint_path"))[:1]],
            ["to start afresh, give --load-checkpoint false or another --checkpoint-path"],
            subject="resumed",
        )


def _accumulation(reading: Reading) -> Iterator[Finding]:
    passes, total = reading.plan.settings.number("gradient_accumulate_step", "steps per update"), known_total(reading)
    if not passes.integer or passes.integer <= 1:
        return
    help = [f"the schedule moves once per update, so the warm-up lasts {passes} times as long and decay is cut short"]
    updates = f", {total // passes} times in all" if total.integer else ""
    if total.integer and (unused := total.integer % passes.integer):
        help.append(f"the last {unused} of the {total} steps are never applied by the optimizer")
    message = (
        f"gradient accumulation does not change the steps: the optimizer updates once every {passes} steps{updates}"
    )
    yield SURPRISING_COUNT.finding(message, locate(passes), help, subject="accumulation")


def _lost_layers(settings: Settings, workspace: Workspace) -> Iterator[Finding]:
    """Each stage takes the next --num-layers, in training/modules/dist_gpt_pp_module.py."""
    stages = settings.number("pipeline_group_size", "stages")
    held = (stages * settings.number("num_layers", "per stage")).of("layers")
    depth = _depth(settings.text("model_name"), workspace)
    if held.number and depth.number and held.number < depth.number:
        yield SETTINGS_CONFLICT.finding(
            f"the pipeline holds {spelt_out(held)} of the model's {depth}, and trains without the rest",
            locate_all(settings.get("num_layers"), stages, depth),
            [f"--num-layers counts one stage's layers: try {ceil(depth / stages)}"],
            Severity.WARNING,
            "layers",
        )


def _depth(model: str | None, workspace: Workspace) -> Value:
    try:
        source = workspace.read(f"{model}/config.json") if model else None
        if source is None:
            return Value.unknown()
        from analyzer.settings.documents import entries, read_document

        config = entries(read_document(source))
    except InputError:
        return Value.unknown()
    return next((config[key] for key in _DEPTH_KEYS if key in config), Value.unknown())


def _overridden(loser: Value, winner: Value, what: str) -> Finding:
    lost, won = (f"--{value.key.replace('_', '-')} {value}" for value in (loser, winner))
    locations = [*locate(loser, "has no effect"), *locate_all(winner)]
    return SETTING_HAS_NO_EFFECT.finding(
        f"{won} decides {what}, and {lost} does not", locations, (), Severity.NOTE, loser.key
    )
