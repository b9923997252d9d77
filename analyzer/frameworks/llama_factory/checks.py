"""What stops a launch. From hparams/data_args.py and `get_train_args` in hparams/parser.py, 0.8.3 to 0.9.5."""

from __future__ import annotations

from collections.abc import Sequence

from analyzer.findings import Failure
from analyzer.frameworks.llama_factory.data import Datasets
from analyzer.frameworks.llama_factory.keys import PACKAGE
from analyzer.frameworks.trainer.schedule import strategy
from analyzer.launch.model import Layout
from analyzer.planning.eras import Era
from analyzer.planning.errors import (
    INVALID_VALUE,
    MISSING_SETTING,
    SETTINGS_CONFLICT,
    failure,
    is_on,
)
from analyzer.planning.plan import Plan
from analyzer.values import Value

NEEDS_TORCHRUN = "to launch DeepSpeed training"
_CHOICES = {
    "stage": (("pt", "sft", "rm", "ppo", "dpo", "kto"), ("Unknown task", "--stage: inv")),
    "finetuning_type": (("lora", "oft", "freeze", "full"), ("Invalid fine-tuning method", "--finetuning_type: inv")),
}


def check_data(plan: Plan, era: Era) -> None:
    settings = plan.settings
    held_out = settings.number("val_size")
    if settings.switch("do_train") and settings.is_set("dataset") is False:
        signatures = ["specify dataset for training", "if `dataset` is None"]
        # A script often takes it from its own arguments.
        dataset = settings.get("dataset")
        plan.failures.append(failure(MISSING_SETTING, "training needs a dataset", [dataset], signatures, certain=False))
    asking = [value for value in (strategy(settings, "eval"),) if value.data in ("steps", "epoch")]
    asking += [settings.get(key) for key in ("do_eval", "do_predict") if settings.switch(key)]
    if asking and held_out.number == 0 and settings.is_set("eval_dataset") is False and era.since(PACKAGE, "0.9"):
        found = failure(
            MISSING_SETTING,
            f"{asking[0].key} asks for evaluation, and there is no data for it",
            asking[:1],
            ["specify dataset for evaluation", "make sure eval_dataset be provided"],
            help=["set val_size or eval_dataset"],
            suggest=False,
        )
        plan.failures.append(found)


def check_streamed_files(plan: Plan, datasets: Datasets, era: Era) -> None:
    """A local file is streamed in one shard for each of the loader's workers."""
    settings = plan.settings
    if not settings.switch("streaming") or not any(one.path.known for one in datasets.each):
        return
    workers = settings.number("dataloader_num_workers")
    if workers.number == 0 and settings.is_set("tokenized_path") is False and era.since(PACKAGE, "0.9.3"):
        found = failure(
            SETTINGS_CONFLICT,
            "streaming a local file needs dataloader_num_workers of at least 1: with 0, the data is empty",
            [settings.get("streaming"), workers],
            ["StopIteration"],
            help=["set dataloader_num_workers to 1, or switch streaming off"],
            suggest=False,
        )
        plan.failures.append(found)


def check_reward_model(plan: Plan, era: Era) -> None:
    """For a run under DDP. Trainer has it search a reward model for unused weights, unless that has an adapter."""
    settings = plan.settings
    is_full = settings.text("stage") == "rm" and settings.text("finetuning_type") == "full"
    remedies = ("deepspeed", "fsdp", "disable_gradient_checkpointing", "use_unsloth_gc")
    if not is_full or any(settings.switch(key) is not False for key in remedies):
        return
    is_default = all(settings.is_set(key) is False for key in ("ddp_find_unused_parameters", "use_reentrant_gc"))
    if is_default and era.since(PACKAGE, "0.9.5"):
        found = failure(
            SETTINGS_CONFLICT,
            "under DDP, stage rm with finetuning_type full fails in its first step, because of gradient checkpointing",
            [settings.get("finetuning_type"), settings.get("stage")],
            ["Expected to mark a variable ready only once"],
            help=["set disable_gradient_checkpointing to true, or use DeepSpeed"],
            # It is no check of LLaMA-Factory's, and may depend on the model.
            certain=False,
            suggest=False,
        )
        plan.failures.append(found)


def check_choices(plan: Plan, copy: Sequence[str]) -> None:
    """A config file's values are not parsed, so these are refused later than a flag's would be.

    `copy` is the source of the project's own argument classes, which may have more choices.
    """
    for key, (choices, signatures) in _CHOICES.items():
        value = plan.settings.get(key)
        is_own = any(f"{mark}{value}{mark}" in text for text in copy for mark in "'\"")
        if value.known and value.data not in choices and not is_own:
            message = f"{key} takes {', '.join(choices[:-1])} or {choices[-1]}, not `{value}`"
            # Forks add their own.
            plan.failures.append(failure(INVALID_VALUE, message, [value], signatures, certain=False))


def check_launch(plan: Plan, layout: Layout, is_through_cli: bool, program: Value) -> None:
    settings, visible = plan.settings, layout.visible_gpus
    if layout.distributed is False and not settings.switch("use_kt"):
        if (visible.integer or 0) > 1 and not is_through_cli and not settings.switch("use_cpu"):
            found = failure(
                SETTINGS_CONFLICT,
                f"one plain Python process sees {visible} GPUs, which LLaMA-Factory refuses",
                [program, visible],
                ["Please launch distributed training with"],
                help=["start it with llamafactory-cli train or torchrun, or leave one GPU visible"],
                subject="launcher",
                suggest=False,
            )
            plan.failures.append(found)
        elif is_on(settings.get("deepspeed")):
            plan.failures.append(deepspeed_alone(settings.get("deepspeed"), visible, is_through_cli))


def deepspeed_alone(deepspeed: Value, visible: Value, is_through_cli: bool) -> Failure:
    starter = "llamafactory-cli does not start for one GPU" if is_through_cli else "plain Python does not start"
    return failure(
        SETTINGS_CONFLICT,
        f"DeepSpeed needs torchrun, which {starter}",
        [deepspeed, visible],
        [NEEDS_TORCHRUN],
        help=["put FORCE_TORCHRUN=1 before the command" if is_through_cli else "start it with torchrun"],
        subject="launcher",
        premises=("that FORCE_TORCHRUN is not set outside the script",) if is_through_cli else (),
        suggest=False,
    )
