"""`megatron sft`, `pt` and `rlhf`: Megatron-LM's batch, with iterations that may be worked out from epochs.

From `_get_iters` (3.5 to 3.12) and `init_iters` (4.0 to 4.6) in swift/megatron/.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from analyzer.findings import Finding, Severity, locate
from analyzer.frameworks.megatron import log as megatron_log
from analyzer.frameworks.megatron.framework import Megatron
from analyzer.frameworks.megatron.stages import CORE
from analyzer.frameworks.swift import data
from analyzer.frameworks.swift.command import is_recipe, read_command, route
from analyzer.frameworks.swift.log import BAR_LABEL, COMMAND, ITERATION, PATTERNS, is_swift, observe_swift
from analyzer.frameworks.swift.parsing import PACKAGE, SWIFT, Parsing, setting_names
from analyzer.frameworks.trl.grpo_warnings import review_grpo
from analyzer.launch.model import Basis, Launch
from analyzer.logs.model import Log
from analyzer.planning.eras import Era, Fork, Package
from analyzer.planning.errors import MISSING_SETTING, TOO_FEW_ROWS, failure
from analyzer.planning.framework import Match, Reading
from analyzer.planning.observed import Observed
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.warnings import SETTING_HAS_NO_EFFECT
from analyzer.python.entry import EntryScript
from analyzer.settings.store import Settings
from analyzer.values import Value

_OWN_FLAGS = ("--micro_batch_size", "--global_batch_size")
_DEFAULTS = {"micro_batch_size": 1, "global_batch_size": 16, "num_generations": 8, "save_steps": 500}


class SwiftMegatron(Megatron):
    name = SWIFT
    title = "ms-swift Megatron"
    dashed_flags = False
    packages = (PACKAGE, Package(CORE, "0.11", "0.19"))
    log_patterns = (*Megatron.log_patterns, *PATTERNS)
    bar_label = BAR_LABEL
    bare_command = recipe_command = ("megatron", "sft")

    @classmethod
    def recognise(cls, launch: Launch, entry: EntryScript | None) -> Match:
        found = route(launch)
        # Bare flags stand behind `swift sft`, whichever command they are for.
        is_bare = launch.basis is Basis.FRAGMENT and any(word.text.startswith(_OWN_FLAGS) for word in launch.arguments)
        return Match.CERTAIN if found and (found.is_megatron or is_bare) else Match.NO

    @classmethod
    def recognise_recipe(cls, recipe: Mapping[str, Value]) -> Match:
        is_megatron = "micro_batch_size" in recipe or "global_batch_size" in recipe
        return Match.LIKELY if is_megatron and is_recipe(recipe) else Match.NO

    @classmethod
    def recognise_log(cls, log: Log) -> Match:
        command = log.last(COMMAND)
        is_megatron = (
            (command and command.groups.get("megatron")) or log.all(ITERATION) or log.all(megatron_log.ITERATION)
        )
        return Match.CERTAIN if is_megatron and is_swift(log) else Match.NO

    def read_settings(self) -> Settings:
        command = read_command(self.launch)
        self.launch, self._parsing = command.launch, Parsing(command)
        self.failures += command.failures
        return command.settings

    def forks(self, observed: Observed | None) -> Sequence[Fork]:
        return ()

    def setting_names(self) -> Collection[str]:
        return setting_names()

    def data_paths(self, settings: Settings) -> Sequence[Value]:
        return data.whole_datasets(settings)

    def defaults(self, era: Era) -> dict[str, object]:
        # The experts' tensor size was once the model's. Taking 1 refuses no launch that starts.
        own = {"expert_tensor_parallel_size": 1, data.SPLIT: lambda: data.default_split(era)}
        return super().defaults(era) | _DEFAULTS | own

    def add_length(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        settings, batch = plan.settings, plan["global_batch"]
        plan.failures += self._parsing.failures(era)
        is_streamed = "streaming" in settings and settings.switch("streaming") is not False
        rows = plan.add_rows(
            inputs, Value.unknown("data with a length") if is_streamed else data.expected_rows(plan, inputs)
        )
        samples = rows if plan["pass_batch"].data == 1 else (rows // plan["pass_batch"]) * plan["pass_batch"]
        if settings.text("rlhf_type") == "grpo":
            group = plan.add("group_size", settings.number("num_generations", "generations"))
            plan.add("prompts_per_step", plan["samples_per_step"] / group, "prompts a step", "prompts")
            samples *= group
        samples = plan.add("epoch_samples", samples, "samples an epoch", "samples", show=samples.known)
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
            found = failure(MISSING_SETTING, f"{message}, so --train_iters must be set", [*cause, limit], signatures)
            plan.failures.append(found._replace(values=(), certain=is_streamed))
        elif total.number == 0 and total.operands:
            message = f"{rows.with_unit()} do not fill one global batch of {batch}"
            plan.failures.append(failure(TOO_FEW_ROWS, message, [batch, rows], ["lr_decay_steps > 0"], subject="rows"))

    def review(self, reading: Reading) -> Iterator[Finding]:
        plan = reading.plan
        yield from super().review(reading)
        yield from data.review_split(reading, self.launch)
        yield from review_grpo(reading, self.launch, counts_prompts=False)
        limit, epochs = plan.settings.get("train_iters"), _epochs(plan.settings)
        if limit.spans and epochs.spans and plan["total_steps"].operands:
            yield SETTING_HAS_NO_EFFECT.finding(
                f"from ms-swift 3.11, {epochs.key} wins over train_iters",
                [*locate(limit, "has no effect"), *locate(epochs, "decides the length")],
                severity=Severity.NOTE,
                subject="train_iters",
            )

    def observe(self, observed: Observed) -> None:
        megatron_log.observe_megatron(observed)
        # The dump is printed before the epochs are turned into iterations.
        observed.settings.pop("train_iters", None)
        observe_swift(observed, self.settings)


def _epochs(settings: Settings) -> Value:
    return settings.number("max_epochs" if "max_epochs" in settings else "num_train_epochs", "epochs")
