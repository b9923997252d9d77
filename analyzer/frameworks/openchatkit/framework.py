"""OpenChatKit's sums and start-up checks.

From `calculate_training_steps` in training/dist_clm_train.py (8b132d3 to a7094aa), and from `main` in the same file
at 93367c0, the last commit before that function.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from analyzer.findings import Finding
from analyzer.frameworks.openchatkit import PROGRAM
from analyzer.frameworks.openchatkit.arguments import DEFAULTS, kit_schema, read_arguments, refusals
from analyzer.frameworks.openchatkit.log import NO_KEY, OLD_INTERVAL, OLD_TOTAL, OWN_PATTERNS, PATTERNS, read_log
from analyzer.frameworks.openchatkit.ranks import rank_failures
from analyzer.frameworks.openchatkit.warnings import FEWEST_STEPS, openchatkit_warnings
from analyzer.launch.model import Launch, Layout
from analyzer.logs.model import Log
from analyzer.planning.eras import Era, Fork
from analyzer.planning.errors import (
    MISSING_SETTING,
    SETTINGS_CONFLICT,
    failure,
    require_divisible,
    require_positive,
    spelt_out,
)
from analyzer.planning.framework import Framework, Match, Reading, log_has
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.observed import Comparison, Observed
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Setup
from analyzer.python.program import Program
from analyzer.values import Origin, Value, at_least, ceil, smallest

# The project has no releases, and the log's wording is all that tells the older code apart.
_BEFORE_FIX = Fork("before-step-fix", "as it was before its step fix of July 2023", sure=True)
_UPLOAD_REQUIRED = "required: --checkpoint-upload-prefix"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _KitSetup(Setup):
    # False where an unknown word may hold more flags.
    has_all_flags: bool


class OpenChatKit(Framework):
    dashed_flags = True
    log_patterns = PATTERNS

    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        is_help = any(word.text in ("-h", "--help") for word in launch.arguments)
        return Match.CERTAIN if PROGRAM in launch.program.text and not is_help else Match.NO

    def recognise_log(self, log: Log) -> Match:
        has_own_line = log_has(log, OWN_PATTERNS)
        is_in_traceback = any(PROGRAM in frame for crash in log.crashes for frame in crash.frames)
        has_old_lines = log.all(OLD_TOTAL.name) and log.all(OLD_INTERVAL.name)
        return Match.LIKELY if has_own_line or is_in_traceback or has_old_lines else Match.NO

    def forks(self, setup: Setup, observed: Observed | None) -> Sequence[Fork]:
        is_old = observed and (observed.log.all(OLD_TOTAL.name) or observed.log.all(OLD_INTERVAL.name))
        return (_BEFORE_FIX,) if is_old else ()

    def read(self, launch: Launch, program: Program | None) -> Setup:
        flags = read_arguments(launch)
        settings = flags.settings()
        if flags.opaque and "world_size" not in settings:
            # The scripts keep nearly all their flags in one variable.
            settings.gaps = tuple(need for word in flags.opaque for need in word.needs) or ("the other flags",)
        world = settings.with_defaults(DEFAULTS).number("world_size", "processes")
        return _KitSetup(
            launch=launch,
            program=program,
            settings=settings,
            layout=Layout(world, Value(1, Origin.DEFAULT), world, launch.layout.visible_gpus, None),
            failures=(*refusals(flags, program), *rank_failures(launch, world)),
            setting_names=kit_schema().settings,
            micro_batch_key="micro_batch_size",
            has_all_flags=not flags.opaque,
        )

    def read_log(self, notes: LogNotes, setup: Setup) -> None:
        read_log(notes)
        if any(_UPLOAD_REQUIRED in crash.message for crash in notes.crashes):
            message = "this checkout needs --checkpoint-upload-prefix, as all did from 11 to 26 July 2023"
            help = ["update the checkout, or give the flag and S3 keys"]
            notes.failures.append(failure(MISSING_SETTING, message, (), [_UPLOAD_REQUIRED], help=help))
        if hit := notes.log.last(NO_KEY.name):
            message = f"this checkout needs {hit.groups['name']}, as all did from 11 to 26 July 2023"
            help = ["update the checkout, or export the S3 keys"]
            notes.failures.append(failure(MISSING_SETTING, message, (), [hit.text], help=help, subject="S3 keys"))

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        plan = Plan(inputs.settings.with_defaults(DEFAULTS))
        samples = _add_batch(plan, inputs.layout.world_size)
        length = require_positive(plan, plan.settings.number("seq_length", "tokens per sequence"))
        settings = plan.settings
        if settings.is_set("total_steps") is False and settings.is_set("nepochs") is False:
            message = "the data is a stream with no length, so the run needs --total-steps or --nepochs"
            absent = [settings.get("total_steps"), settings.get("nepochs")]
            plan.failures.append(
                failure(
                    MISSING_SETTING, message, absent, ["has no len()"], certain=_KitSetup.of(inputs.setup).has_all_flags
                )
            )
        by_epochs = settings.is_set("total_steps") is False
        step = plan.add("tokens_per_step", samples * length, "tokens per step", "tokens per step", show=by_epochs)
        (_add_old_schedule if era.fork else _add_schedule)(plan, inputs.tokens.of("tokens"), step)
        passes = settings.number("gradient_accumulate_step", "steps per update")
        plan.add("warmup_steps", settings.number("warmup_steps") * passes, show=False)
        return plan

    def compare(self, plan: Plan, observed: Observed, era: Era) -> Iterator[Comparison]:
        """Without the tokens the total is unknown, but the log's other numbers must still follow from its own."""
        total, settings = observed["total_steps"], plan.settings
        if plan["total_steps"].known or not total.integer or era.fork:
            return
        interval, count = _checkpoint_settings(plan)
        logged = observed["steps_per_checkpoint"]
        if logged.number == total.number and (interval.number or 0) > total.integer:
            yield Comparison("steps_per_checkpoint", interval, logged, True, decisive=False)
        parts = [(settings.number("nepochs"), observed["steps_per_epoch"], "epochs")]
        parts += [(count, logged, "checkpoints")] if interval.data == 0 else []
        for asked, length, label in parts:
            if (asked.number or 0) > 0 and length.integer and ceil(total / asked).number != length.number:
                yield Comparison(asked.key, asked, length.but(data=ceil(total / length).integer), False, label)

    def warnings(self, reading: Reading) -> Iterator[Finding]:
        return openchatkit_warnings(reading)


def _add_batch(plan: Plan, world: Value) -> Value:
    def size(key: str, unit: str) -> Value:
        return require_positive(plan, plan.settings.number(key, unit), ["ZeroDivisionError"])

    world = plan.add_gpus(world)
    pipelines = plan.add("data_parallel_size", size("data_group_size", "pipelines"), "pipelines")
    needed = (pipelines * size("pipeline_group_size", "stages")).of("processes")
    if plan.can_check(SETTINGS_CONFLICT, world, needed) and world.number != needed.number:
        message = f"--world-size is {world}, but the groups make {spelt_out(needed)}"
        signatures = ["assert args.world_size == args.data_group_size"]
        plan.failures.append(failure(SETTINGS_CONFLICT, message, (world, needed), signatures, subject="groups"))
    batch = size("batch_size", "sequences per pipeline")
    micro = plan.add("micro_batch_size", size("micro_batch_size", "per micro batch"), "micro batch size")
    samples = plan.add("samples_per_step", pipelines * batch, "sequences per step", "sequences")
    is_whole = require_divisible(plan, batch, micro, ["args.batch_size % args.micro_batch_size"], subject="micro batch")
    micro_batches = batch / micro if is_whole else Value.unknown()
    micro_batches = plan.add("micro_batches", micro_batches, "micro batches per step", "micro batches")
    passes = size("gradient_accumulate_step", "steps per update")
    plan.add("grad_accumulation_steps", micro_batches * passes, show=False)
    plan.add("updates_per_step", Value(1, Origin.DERIVED) / passes, show=passes.known and passes.data != 1)
    return samples


def _add_schedule(plan: Plan, tokens: Value, step: Value) -> None:
    settings = plan.settings
    epochs = settings.number("nepochs", "epochs")
    has_epochs = settings.is_set("nepochs") is not False
    if epochs.data == 0:
        epochs = require_positive(plan, epochs, ["ZeroDivisionError"])
    epoch = ceil(tokens / step)
    if settings.is_set("total_steps") is False:
        epoch = plan.add("steps_per_pass", epoch, "steps per pass over the data", "steps")
        asked = epoch * epochs
    else:
        asked = settings.number("total_steps", "steps")
    total = _add_total(plan, asked, at_least(asked, FEWEST_STEPS))
    plan.add("steps_per_epoch", _at_most(at_least(ceil(total / epochs) if has_epochs else epoch, 1), total), show=False)
    interval, count = _checkpoint_settings(plan)
    if interval.number is not None and interval.number <= 0:
        interval = total if count.number is not None and count.number <= 0 else ceil(total / count)
    plan.add("steps_per_checkpoint", _at_most(interval, total), show=True)


def _add_old_schedule(plan: Plan, tokens: Value, step: Value) -> None:
    settings = plan.settings
    if settings.is_set("total_steps") is False:
        asked = tokens * settings.number("nepochs", "epochs") // step
        total = _add_total(plan, asked, at_least(asked, FEWEST_STEPS))
    else:
        asked = settings.number("total_steps", "steps")
        total = _add_total(plan, asked, asked)
    interval, count = _checkpoint_settings(plan)
    if interval.data == 0 and count.data == 0:
        message = "this code divides by the checkpoint interval, so it needs --checkpoint-steps or --num-checkpoints"
        plan.failures.append(failure(MISSING_SETTING, message, (interval, count), ["ZeroDivisionError"]))
    elif interval.data == 0:
        interval = at_least(total // count, 1)
    plan.add("steps_per_checkpoint", interval, show=True)


def _add_total(plan: Plan, asked: Value, total: Value) -> Value:
    plan.add("asked_steps", asked, show=False)
    return plan.add("total_steps", total, show=True)


def _checkpoint_settings(plan: Plan) -> tuple[Value, Value]:
    return plan.settings.number("checkpoint_steps", "steps"), plan.settings.number("num_checkpoints", "checkpoints")


def _at_most(value: Value, total: Value) -> Value:
    is_above = value.number is not None and total.number is not None and value.number > total.number
    return smallest(value, total) if is_above else value
