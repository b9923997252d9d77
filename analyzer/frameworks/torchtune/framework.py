"""The steps of torchtune's fine-tuning recipes. From their `__init__`, `setup` and `_setup_data`, 0.3.1 to 0.6.1."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from analyzer.findings import Finding, Severity, locate, locate_all
from analyzer.frameworks.torchtune import COMMAND
from analyzer.frameworks.torchtune.command import STEP_KEYS, is_stock, read_settings, recipe_name, start
from analyzer.frameworks.torchtune.log import BAR_LABEL, CONFIG, PATTERNS, read_config_dump, read_epoch_bar
from analyzer.launch.model import Launch
from analyzer.logs.model import Bar, Log
from analyzer.planning.eras import Era
from analyzer.planning.errors import (
    MISSING_SETTING,
    SETTINGS_CONFLICT,
    TOO_FEW_ROWS,
    failure,
    refuse_together,
    require_divisible,
    require_positive,
)
from analyzer.planning.framework import Framework, Match, Reading
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Doubt, Setup
from analyzer.planning.splits import sliced
from analyzer.planning.validation import refusals
from analyzer.planning.warnings import ROWS_ARE_PACKED, SURPRISING_COUNT, warmup_outlasts_run
from analyzer.python.program import Program
from analyzer.releases import release
from analyzer.settings.documents import entries
from analyzer.settings.store import Settings
from analyzer.values import Origin, Value, ceil, smallest

_ACCUMULATION = "gradient_accumulation_steps"
_TENSOR_PARALLEL = "tensor_parallel_dim"
_MODEL_SPLITS = (_TENSOR_PARALLEL, "context_parallel_dim")
_PLAN_KEYS = ("tensor_parallel_plan", "tensor_parallel_plan._component_")
# The recipes that can step the optimizer inside the backward pass.
_FULL_RECIPES = ("full_finetune_single_device", "full_finetune_distributed", "full_dpo_distributed", "qat_distributed")
_GRPO = "grpo_full_finetune_distributed"
# These do not train, or count in another way.
_OTHER_RECIPES = rf"generate|eval|quantize|ppo|^(?!{_GRPO}$).*grpo"


class Torchtune(Framework):
    log_patterns = PATTERNS
    bar_label = BAR_LABEL
    bar_spans_run = False

    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        words = [word.text for word in launch.arguments]
        if launch.launcher == COMMAND:
            is_run = words[:1] == ["run"] and len(words) > 1 and words[1] not in ("-h", "--help")
            return Match.CERTAIN if is_run and not re.search(_OTHER_RECIPES, recipe_name(start(launch))) else Match.NO
        is_recipe = is_stock(recipe_name(launch)) or (entry is not None and "FTRecipeInterface" in entry.names)
        is_other = re.search(_OTHER_RECIPES, recipe_name(launch))
        return Match.CERTAIN if is_recipe and not is_other and "--config" in words else Match.NO

    def recognise_recipe(self, recipe: Mapping[str, Value]) -> Match:
        has_parts = any(str(entries(part).get("_component_")).startswith("torchtune.") for part in recipe.values())
        is_tuning = "epochs" in recipe and "batch_size" in recipe and not any("grpo" in key for key in recipe)
        return Match.CERTAIN if has_parts and is_tuning else Match.NO

    def recognise_log(self, log: Log) -> Match:
        has_bar = any(re.fullmatch(BAR_LABEL, bar.label) for bar in log.bars)
        is_in_traceback = any("torchtune/config/_parse" in frame for crash in log.crashes for frame in crash.frames)
        metrics = log.last("torchtune.metrics")
        has_metrics = metrics is not None and "tokens_per_second_per_gpu" in metrics.text
        return Match.LIKELY if has_bar or is_in_traceback or has_metrics or log.all(CONFIG) else Match.NO

    def read(self, launch: Launch, program: Program | None) -> Setup:
        launch, settings = read_settings(start(launch))
        recipe, files = recipe_name(launch), settings.get("dataset.data_files")
        doubt = Doubt("this recipe is not one of torchtune's own, and may count in its own way")
        return Setup(
            launch=launch,
            program=program,
            settings=settings,
            layout=launch.layout,
            doubt=doubt if recipe and not is_stock(recipe) else None,
            data_paths=files.data if isinstance(files.data, list) else [files] if isinstance(files.data, str) else [],
            setting_names=(*STEP_KEYS, *_MODEL_SPLITS, "optimizer_in_bwd", "clip_grad_norm", "dataset.packed"),
            micro_batch_key="batch_size",
            accumulation_key=_ACCUMULATION,
        )

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        plan = Plan(inputs.settings.with_defaults(dict.fromkeys(_MODEL_SPLITS, 1)))
        # The name is empty where the command is not known.
        settings, recipe = plan.settings, recipe_name(inputs.launch)
        plan.add_gpus(inputs.layout.world_size)
        plan.add("updates_per_step", Value(1, Origin.DEFAULT))
        groups = plan.add("data_parallel_size", self._data_parallel_size(plan, recipe, era))
        size = require_positive(plan, settings.number("batch_size", "per device"), ["should be a positive integer"])
        if recipe == _GRPO:
            _add_grpo_step(plan, groups, size)
            return plan
        passes = require_positive(plan, settings.number(_ACCUMULATION, "gradient accumulation"), ["by zero"])
        size, passes = plan.add("micro_batch_size", size), plan.add("grad_accumulation_steps", passes)
        plan.add("prompts_per_step", plan.add("samples_per_step", groups * size * passes))
        rows = plan.add_rows(inputs, _rows(plan, inputs.rows.of("rows")))
        # The sampler pads the ranks' shares to one length; the loader and the loop then drop what is left over.
        share = rows if groups.number == 1 else ceil(rows / groups)
        per_epoch = plan.add("batches_per_epoch", share // size, "batches per epoch", "batches") // passes
        plan.quantities["uncapped_steps"] = per_epoch
        if settings.is_set("max_steps_per_epoch") is not False:
            per_epoch = smallest(per_epoch, settings.number("max_steps_per_epoch", "max_steps_per_epoch"))
        per_epoch = plan.add("steps_per_epoch", per_epoch, unit="steps")
        plan.add("total_steps", per_epoch * settings.number("epochs", "epochs"))
        if "save_every_n_steps" not in settings:
            plan.add("steps_per_checkpoint", per_epoch)
        if "lr_scheduler.num_warmup_steps" in settings:
            plan.add("warmup_steps", settings.number("lr_scheduler.num_warmup_steps", "steps"))
        self._check_optimizer(plan, recipe, era)
        if not recipe or is_stock(recipe):
            plan.failures += refusals("torchtune", "torchtune", settings, era, scope=recipe)
        return plan

    def _data_parallel_size(self, plan: Plan, recipe: str, era: Era) -> Value:
        groups, settings = plan["world_size"], plan.settings
        is_full = recipe in ("full_finetune_distributed", "")
        # Another recipe splits the model only in code newer than 0.6, or of the user's own.
        keys = [key for key in _MODEL_SPLITS if key in settings or (is_full and key == _TENSOR_PARALLEL)]
        for size in (settings.number(key, key) for key in keys):
            if size.number is not None and size.number <= 1:
                continue
            if not is_full or size.number is None:
                return groups if groups.number == 1 else Value.unknown(*size.needs or (f"how {size.key} is used",))
            era.requires("torchtune", "0.6")
            if size.key == _TENSOR_PARALLEL:
                _check_tensor_parallel(plan, size, era)
            if not require_divisible(plan, groups, size, ["must be divisible by tensor_parallel"], subject=size.key):
                return Value.unknown(size.key)
            groups = groups // size
        return groups

    def _check_optimizer(self, plan: Plan, recipe: str, era: Era) -> None:
        settings, passes = plan.settings, plan["grad_accumulation_steps"]
        is_full = recipe in _FULL_RECIPES if recipe else "lora" not in str(settings.get("model._component_"))
        if not is_full or not settings.switch("optimizer_in_bwd"):
            return
        if era.before("torchtune", "0.4") and recipe != "full_finetune_single_device":
            return
        if (passes.number or 0) > 1:
            found = failure(
                SETTINGS_CONFLICT,
                f"optimizer_in_bwd updates in every backward pass, so gradient accumulation cannot be {passes}",
                [passes, settings.get("optimizer_in_bwd")],
                ["Gradient accumulation is not supported with optimizer in bwd"],
                help=["set optimizer_in_bwd to False to keep gradient accumulation"],
            )
            plan.failures.append(found)
        if era.since("torchtune", "0.4"):
            refuse_together(plan, "clip_grad_norm", "optimizer_in_bwd", "Gradient clipping is not supported")

    def training_bars(self, log: Log) -> Sequence[Bar]:
        """An epoch's bar has no label until its first step."""
        return super().training_bars(log) or [
            bar for bar in log.bars[-1:] if not bar.label and bar.last == 0 and bar.unit == "it"
        ]

    def read_log(self, notes: LogNotes, setup: Setup) -> None:
        if notes.bar:
            read_epoch_bar(notes.bar, notes)
        if not (hit := notes.log.last(CONFIG)):
            return
        notes.settings |= read_config_dump(hit)
        is_before_0_3 = any("_component_: torchtune.utils." in line.text for line in hit.following)
        if is_before_0_3 and notes.settings.get(_ACCUMULATION, Value(0)).data != 1:
            # The bar of 0.1 counts batches and that of 0.2 steps, and the log does not tell them apart.
            for name in ("steps_per_epoch", "last_step"):
                notes.quantities.pop(name, None)
        # The dump's keys are sorted, so one that reaches the tokenizer has shown all that it has of these.
        if setup.settings.gaps and any(line.text == "tokenizer:" for line in hit.following):
            absent = {_TENSOR_PARALLEL: 1, "dataset.packed": False}
            defaults = {key: Value(data, Origin.OBSERVED, (hit.span,), key) for key, data in absent.items()}
            notes.settings = defaults | notes.settings
        if hit.groups["recipe"].endswith("SingleDevice"):
            notes.put("world_size", Value(1, Origin.OBSERVED, (hit.span,)))

    def warnings(self, reading: Reading) -> Iterator[Finding]:
        plan, observed = reading.plan, reading.observed
        settings, whole = plan.settings, plan["uncapped_steps"]
        yield from warmup_outlasts_run(reading)
        if whole.number == 0:
            passes = plan["grad_accumulation_steps"]
            yield TOO_FEW_ROWS.finding(
                f"the model is saved untrained: each GPU gets {plan['batches_per_epoch'].with_unit()} per epoch, and "
                f"gradient accumulation is {passes}",
                locate_all(passes, plan["micro_batch_size"]),
                [f"the effective batch size is {plan['samples_per_step']}, and there are {plan['train_rows']} rows"],
                Severity.WARNING,
            )
        cap = settings.number("max_steps_per_epoch")
        if cap.number is not None and whole.number is not None and cap.number < whole.number:
            message = f"max_steps_per_epoch ends each epoch after {cap} of its {whole} steps"
            yield SURPRISING_COUNT.finding(message, locate(cap), subject=cap.key)
        if (packed := _packing(settings)) is not None and packed.known and (observed or reading.inputs.rows.known):
            message = "dataset.packed joins rows into blocks of max_seq_len tokens, and steps count the blocks"
            yield ROWS_ARE_PACKED.finding(message, locate(packed))
        epochs = settings.number("epochs", "epochs")
        if observed and (logged := observed["steps_per_epoch"]).known and (epochs.number or 0) > 1 and reading.agrees:
            yield SURPRISING_COUNT.finding(
                f"the bar's {logged} steps are one epoch: the run has {logged * epochs} steps in {epochs} epochs",
                [*locate(epochs), *locate(logged, "one epoch")],
                subject="bar",
            )


def _add_grpo_step(plan: Plan, groups: Value, prompts: Value) -> None:
    """`train` in recipes/dev/grpo_full_finetune_distributed.py. Its counter ticks once for each of `ppo_epochs`."""
    group = plan.add("group_size", plan.settings.number("grpo_samples", "completions per prompt"))
    prompts = prompts.of("prompts per device")
    plan.add("prompts_per_step", groups * prompts, "prompts per step", "prompts", show=True)
    plan.add("micro_batch_size", prompts * group)
    plan.add("grad_accumulation_steps", Value(1, Origin.DEFAULT))
    plan.add("samples_per_step", groups * prompts * group)


def _listed_datasets(settings: Settings) -> list[dict[str, Value]]:
    """Empty where `dataset` is a single one, whose settings then have dotted keys."""
    listed = settings.given.get("dataset", Value(None)).data
    return [entries(item) for item in listed] if isinstance(listed, list) else []


def _packing(settings: Settings) -> Value | None:
    if listed := _listed_datasets(settings):
        return next((packed for item in listed if (packed := item.get("packed", Value(None))).data), None)
    return None if settings.switch("dataset.packed") is False else settings.get("dataset.packed")


def _rows(plan: Plan, rows: Value) -> Value:
    settings = plan.settings
    if (packed := _packing(settings)) is not None:
        return Value.unknown(*packed.needs or ("the number of packed blocks",))
    if listed := _listed_datasets(settings):
        is_sliced = any("[" in str(item.get("split")) for item in listed)
        return Value.unknown("the rows of each dataset's slice") if is_sliced else rows
    if settings.gaps or settings.is_set("dataset.filter_fn") or "dataset.filter_fn._component_" in settings:
        plan.row_filter = Value(True, Origin.ASSUMED, key="the dataset's split or filter")
    return sliced(rows, settings.get("dataset.split")) if "dataset.split" in settings else rows


def _check_tensor_parallel(plan: Plan, size: Value, era: Era) -> None:
    settings = plan.settings
    if all(settings.is_set(key) is False for key in _PLAN_KEYS):
        message = f"tensor_parallel_dim {size} needs a tensor_parallel_plan"
        found = failure(MISSING_SETTING, message, [size], ["Tensor Parallel plan needs to be provided"], suggest=False)
        plan.failures.append(found)
    # The main branch allows it, but 0.7 was never released, so only evidence of a checkout counts.
    if settings.switch("optimizer.fused") and era.allowed["torchtune"].low < release("0.7"):
        values = settings.get("optimizer.fused"), size
        message = "tensor parallelism cannot use a fused optimizer"
        help = ["set optimizer.fused to False"]
        found = failure(
            SETTINGS_CONFLICT, message, values, ["incompatible with fused optimizer"], help=help, suggest=False
        )
        plan.failures.append(found)
