"""Signs that a launch uses Trainer."""

from __future__ import annotations

import os
import re
from collections.abc import Collection

from analyzer.frameworks.trainer.arguments import read_recipe, recipe_path
from analyzer.launch.model import Launch
from analyzer.python.program import Program
from analyzer.settings.flags import read_flags

_OWN_SETTINGS = frozenset({"per_device_train_batch_size", "per_gpu_train_batch_size"})
_COMMON_SETTINGS = frozenset(
    "output_dir do_train num_train_epochs max_steps gradient_accumulation_steps save_strategy save_steps "  # noqa: SIM905
    "save_total_limit logging_steps eval_strategy evaluation_strategy report_to lr_scheduler_type warmup_ratio "
    "model_name_or_path num_generations".split()
)
# Hand-written loops borrow Trainer's names, and add these.
LOOP_SETTINGS = frozenset(
    "batch_size train_batch_size micro_batch_size max_train_steps num_warmup_steps checkpointing_steps with_tracking "  # noqa: SIM905
    "zero_stage lr_warmup_steps epochs num_epochs total_episodes deepspeed_config".split()
)
_LENGTH_SETTINGS = frozenset({"num_train_epochs", "max_steps", "num_generations"})
_TRAINING_SETTINGS = _OWN_SETTINGS | _LENGTH_SETTINGS | {"do_train", "learning_rate", "gradient_accumulation_steps"}
_PACKAGES = ("transformers", "trl", "sentence_transformers", "optimum", "unsloth")
_LOADER_METHODS = frozenset({"get_train_dataloader", "_get_train_sampler", "_inner_training_loop", "train"})


def uses_config(entry: Program | None, configs: Collection[str]) -> bool | None:
    """Whether the entry script takes its settings from one of these classes. None if it does not show."""
    if entry is None:
        return None
    if "backward" in entry.names and not any("Trainer" in name for name in entry.names):
        # It has a loop of its own, whatever configs it makes.
        return False
    # Projects have classes of their own with names such as RewardConfig.
    is_made = any(
        call.name in configs and not entry.imports.isdisjoint(("trl",) if call.name.endswith("Config") else _PACKAGES)
        for call in entry.calls
    )
    if is_made or not entry.parsed_classes.isdisjoint(configs):
        return True
    is_imported = any(f"{package}.{name}" in entry.imports for package in ("transformers", "trl") for name in configs)
    # A parser whose classes are out of sight says nothing.
    is_other = (
        entry.parsed_classes
        or (entry.own_flags and entry.parser)
        or any(call.name.endswith("Config") for call in entry.calls if f"trl.{call.name}" in entry.imports)
    )
    return False if is_other and not (is_imported and not entry.parsed_classes) else None


def setting_keys(launch: Launch) -> set[str]:
    """The flags, and the keys of a recipe that is at hand. A bare `--deepspeed` is a hand-written loop's."""
    # Flags that a defect cuts off still say what the program is.
    lost = (word for defect in launch.command.defects for word in defect.lost if word.text[2:] not in LOOP_SETTINGS)
    flags = read_flags((*launch.arguments, *lost), {}).flags
    keys = {"deepspeed_config" if flag.key == "deepspeed" and not flag.words else flag.key for flag in flags}
    path = recipe_path(launch.arguments)
    return keys if path is None else keys | read_recipe(launch, path)[0].keys()


def has_trainer_settings(launch: Launch, keys: set[str] | None = None) -> bool:
    keys = setting_keys(launch) if keys is None else keys
    is_evaluation = (
        "do_train" not in keys and not keys.isdisjoint(("do_eval", "do_predict")) and keys.isdisjoint(_OWN_SETTINGS)
    )
    is_evaluation |= "per_device_eval_batch_size" in keys and keys.isdisjoint(_TRAINING_SETTINGS)
    if is_evaluation or not keys.isdisjoint(LOOP_SETTINGS):
        return False
    has_length = "output_dir" in keys and not keys.isdisjoint(_LENGTH_SETTINGS)
    return not keys.isdisjoint(_OWN_SETTINGS) or len(keys & _COMMON_SETTINGS) >= (3 if has_length else 4)


def counts_episodes(launch: Launch) -> bool:
    """Whether the program is named after PPO or RLOO, whose trainers take Trainer's flags and have other sums."""
    return bool(re.search("rloo|(?<![a-z])ppo", os.path.basename(launch.program.text).lower()))


def skips_trainer(launch: Launch, entry: Program) -> bool:
    """Whether a script that takes Trainer's settings trains in another way, or not at all."""
    if any(not own.bases.isdisjoint(("GRPOTrainer", "RLOOTrainer", "PPOTrainer")) for own in entry.classes):
        return True
    trainers = {name.rpartition(".")[2] for name in (*entry.names, *entry.imports) if "Trainer" in name}
    if not trainers:
        return "DataLoader" in entry.names or setting_keys(launch).isdisjoint((*_TRAINING_SETTINGS, "config"))
    if _are_written_from_scratch(trainers, entry):
        return True
    keys = setting_keys(launch) if "do_train" in entry.names and "do_train" not in entry.own_flags else set()
    return bool(keys & {"do_eval", "do_predict"}) and keys.isdisjoint(_TRAINING_SETTINGS)


def _are_written_from_scratch(trainers: set[str], entry: Program) -> bool:
    """A project's trainer may take TrainingArguments and owe nothing else to the library. A copy of Trainer does."""
    own = {name for one in entry.classes if one.stands_alone for name in (one.name, *one.bases)}
    is_borrowed = any(name.startswith(("transformers.", "trl.")) and name.endswith("Trainer") for name in entry.imports)
    is_borrowed |= any("_inner_training_loop" in one.methods for one in entry.classes)
    return not is_borrowed and all(name in own for name in trainers if name.endswith("Trainer")) and bool(own)


def imitates_trainer(launch: Launch, entry: Program | None) -> bool:
    """Whether its TrainingArguments are another package's, such as PaddleNLP's, which refuses other settings."""
    if entry is None:
        from analyzer.repository import Repository

        # The folder that it is run from is not known, and the project's files of that name may still agree.
        repository = Repository.around(launch.workspace)
        paths = repository.named(os.path.basename(launch.program.text))
        return bool(paths) and all("paddlenlp" in repository.text(path) for path in paths)
    if entry.parsed_classes or "transformers.TrainingArguments" in entry.imports:
        return False
    is_borrowed = "transformers" not in entry.imports and any(
        one.endswith(".TrainingArguments") for one in entry.imports
    )
    return is_borrowed or "paddlenlp.trainer" in entry.imports


def own_loader(entry: Program | None) -> str:
    """Says so if the entry script loads its data in a way of its own."""
    if entry and "group_texts" in entry.names:
        return f"{entry.path} joins texts into blocks, and steps count the blocks"
    for own in entry.classes if entry else ():
        if any(base.endswith("Trainer") for base in own.bases) and (methods := sorted(own.methods & _LOADER_METHODS)):
            return f"{own.name} has its own {methods[0]}, and may count in its own way"
    return ""


def only_truncates(entry: Program | None) -> bool:
    """Whether `block_size` is seen to become the config's limit on a row's length, and nothing else regroups rows."""
    if entry is None or not entry.names.isdisjoint(("map", "ConstantLengthDataset", "TextDataset")):
        return False
    given = (entry.overwritten, *(call.keywords for call in entry.calls))
    limits = (one[key] for one in given for key in ("max_seq_length", "max_length") if key in one)
    return any(leaf.key == "block_size" for limit in limits for leaf in limit.leaves())
