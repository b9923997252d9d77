"""`megatron sft`, `pt` and `rlhf`: Megatron-LM's batch, with iterations that may be worked out from epochs.

From `_get_iters` (3.5 to 3.12) and `init_iters` (4.0 to 4.6) in swift/megatron/.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from analyzer.findings import Finding, Severity, locate
from analyzer.frameworks.megatron import log as megatron_log
from analyzer.frameworks.megatron.checkout import copied_releases
from analyzer.frameworks.megatron.framework import Megatron, MegatronSetup
from analyzer.frameworks.swift import SWIFT, data
from analyzer.frameworks.swift.command import is_recipe, read_command, route
from analyzer.frameworks.swift.log import BAR_LABEL, COMMAND, ITERATION, PATTERNS, is_swift, observe_swift
from analyzer.frameworks.swift.parsing import Parsing, check_swift, setting_names
from analyzer.frameworks.trl.grpo_warnings import grpo_warnings
from analyzer.launch.model import Launch
from analyzer.logs.model import Log
from analyzer.planning.eras import Era, Fork
from analyzer.planning.errors import MISSING_SETTING, TOO_FEW_ROWS, failure
from analyzer.planning.framework import Match, Reading
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.observed import Observed
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Setup
from analyzer.planning.validation import refusals
from analyzer.planning.warnings import SETTING_HAS_NO_EFFECT
from analyzer.python.program import Program
from analyzer.settings.store import Settings
from analyzer.values import Value

_OWN_FLAGS = ("--micro_batch_size", "--global_batch_size")
_DEFAULTS = {"micro_batch_size": 1, "global_batch_size": 16, "num_generations": 8, "save_steps": 500}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _SwiftSetup(MegatronSetup):
    own_parsing: Parsing


class SwiftMegatron(Megatron):
    dashed_flags = False
    log_patterns = (*Megatron.log_patterns, *PATTERNS)
    bar_label = BAR_LABEL

    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        found = route(launch)
        is_bare = launch.is_excerpt and any(word.text.startswith(_OWN_FLAGS) for word in launch.arguments)
        return Match.CERTAIN if found and (found.is_megatron or is_bare) else Match.NO

    def recognise_recipe(self, recipe: Mapping[str, Value]) -> Match:
        is_megatron = "micro_batch_size" in recipe or "global_batch_size" in recipe
        return Match.LIKELY if is_megatron and is_recipe(recipe) else Match.NO

    def recognise_log(self, log: Log) -> Match:
        command = log.last(COMMAND)
        is_megatron = (
            (command and command.groups.get("megatron")) or log.all(ITERATION) or log.all(megatron_log.ITERATION)
        )
        return Match.CERTAIN if is_megatron and is_swift(log) else Match.NO

    def read(self, launch: Launch, program: Program | None) -> Setup:
        command = read_command(launch)
        return _SwiftSetup(
            launch=command.launch,
            program=program,
            settings=command.settings,
            layout=command.launch.layout,
            failures=command.failures,
            data_paths=data.countable_paths(command.settings, launch.workspace),
            setting_names=setting_names(),
            copy=copied_releases(launch.workspace),
            own_parsing=check_swift(command),
        )

    def forks(self, setup: Setup, observed: Observed | None) -> Sequence[Fork]:
        return ()

    def defaults(self, era: Era) -> dict[str, object]:
        # The experts' tensor size was once the model's. Taking 1 refuses no launch that starts.
        own = {"expert_tensor_parallel_size": 1, data.SPLIT: lambda: data.default_split(era)}
        return super().defaults(era) | _DEFAULTS | own

    def add_length(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        settings, batch = plan.settings, plan["global_batch"]
        plan.failures += _SwiftSetup.of(inputs.setup).own_parsing.failures(era)
        plan.failures += refusals("swift", SWIFT, settings, era, scope="megatron")
        is_streamed = "streaming" in settings and settings.switch("streaming") is not False
        rows = plan.add_rows(
            inputs, Value.unknown("data with a length") if is_streamed else data.expected_rows(plan, inputs)
        )
        samples = rows if plan["pass_batch"].data == 1 else (rows // plan["pass_batch"]) * plan["pass_batch"]
        if settings.text("rlhf_type") == "grpo":
            group = plan.add("group_size", settings.number("num_generations", "generations"))
            plan.add("prompts_per_step", plan["samples_per_step"] / group, "prompts per step", "prompts")
            samples *= group
        samples = plan.add("epoch_samples", samples, "samples per epoch", "samples", show=samples.known)
        per_epoch = plan.add("steps_per_epoch", samples // batch, show=False)
        epochs, limit = _epochs(settings), settings.number("train_iters", "iterations")
        has_epochs = epochs.key in settings or bool(settings.gaps and not limit.known)
        if has_epochs and not is_streamed and ("train_iters" not in settings or era.since(SWIFT, "3.11")):
            limit = samples * epochs // batch
        total = plan.add("total_steps", limit, "iterations", "iterations", show=True)
        interval = settings.number("save_interval" if "save_interval" in settings else "save_steps")
        plan.add("steps_per_checkpoint", per_epoch if settings.text("save_strategy") == "epoch" else interval)
        if settings.is_set("train_iters") is False and (is_streamed or not has_epochs):
            cause = [settings.get("streaming")] if is_streamed else []
            message = "streamed data has no length" if is_streamed else "no number of epochs is given"
            signatures = ["explicitly specify `--train_iters`", "either train-iters or train-samples"]
            found = failure(
                MISSING_SETTING,
                f"{message}, so --train_iters must be set",
                [*cause, limit],
                signatures,
                certain=is_streamed,
                suggest=False,
            )
            plan.failures.append(found)
        elif total.number == 0 and total.operands:
            message = f"{rows.with_unit()} do not fill one global batch of {batch}"
            plan.failures.append(failure(TOO_FEW_ROWS, message, [batch, rows], ["lr_decay_steps > 0"], subject="rows"))

    def warnings(self, reading: Reading) -> Iterator[Finding]:
        plan = reading.plan
        yield from super().warnings(reading)
        yield from data.split_notes(reading)
        yield from grpo_warnings(reading, counts_prompts=False)
        limit, epochs = plan.settings.get("train_iters"), _epochs(plan.settings)
        if limit.spans and epochs.spans and plan["total_steps"].operands:
            yield SETTING_HAS_NO_EFFECT.finding(
                f"from ms-swift 3.11, {epochs.key} overrides train_iters",
                [*locate(limit, "has no effect"), *locate(epochs, "decides the length")],
                severity=Severity.NOTE,
                subject="train_iters",
            )

    def read_log(self, notes: LogNotes, setup: Setup) -> None:
        notes.read_step_bar()
        megatron_log.observe_megatron(notes)
        # The dump is printed before the epochs are turned into iterations.
        notes.settings.pop("train_iters", None)
        observe_swift(notes, setup.settings)


def _epochs(settings: Settings) -> Value:
    return settings.number("max_epochs" if "max_epochs" in settings else "num_train_epochs", "epochs")
