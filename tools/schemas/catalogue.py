"""Every table: where it is kept, where its releases come from, and how one release is read."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import NamedTuple

from tools.schemas.configs import hydra_keys, looked_up_keys, model_keys
from tools.schemas.parsers import argparse_flags, dataclass_flags, factory_flags
from tools.schemas.python_source import Entry, Group, Source, last_name, own_fields
from tools.schemas.sources import NEVER, Files, Upstream

Groups = dict[str, Group]


class Table(NamedTuple):
    # Below analyzer/.
    path: str
    upstream: Upstream
    read: Callable[[Files], Groups]
    # What stands between the words of a flag, as `Separator` has it. Spellings that follow it are not written out.
    separator: str = "_"


def _transformers(files: Files) -> Groups:
    source = Source(files)
    return {
        "TrainingArguments": dataclass_flags(source, source.fields("TrainingArguments")),
        "Seq2SeqTrainingArguments": dataclass_flags(source, own_fields(source.classes["Seq2SeqTrainingArguments"])),
    }


def _trl(files: Files) -> Groups:
    source = Source(files)
    trainers = [f"{name}Config" for name in ("SFT", "DPO", "GRPO", "Reward", "KTO", "RLOO", "PPO", "ORPO")]
    names = [*trainers, "ModelConfig", "ScriptArguments", "DatasetMixtureConfig"]
    return {name: dataclass_flags(source, source.fields(name)) for name in names}


def _swift(files: Files) -> Groups:
    """Every argument class counts, whichever command it belongs to, so the table errs towards accepting a flag."""
    source = Source(files)
    found: Group = {}
    for node in source.all_classes:
        for name, entry in dataclass_flags(source, own_fields(node)).items():
            found[name] = _either(found.get(name, entry), entry)
    return {"arguments": found}


def _either(first: Entry, second: Entry) -> Entry:
    """What takes all that two declarations take."""
    shared = {key: value for key, value in first.items() if key in second and second[key] == value}
    if "choices" in first and "choices" in second:
        shared["choices"] = list(dict.fromkeys(first["choices"] + second["choices"]))
    return shared if first.get("nargs") == second.get("nargs") else shared | {"nargs": "*"}


def _llama_factory(files: Files) -> Groups:
    source = Source({path: text for path, text in files.items() if "evaluation" not in path})
    return {"train": dataclass_flags(source, (field for node in source.all_classes for field in own_fields(node)))}


def _openrlhf(files: Files) -> Groups:
    trees = Source(files).trees
    return {path.partition("/train_")[2].removesuffix(".py"): argparse_flags([trees[path]]) for path in trees}


_VERL_CONFIGS = {
    "ppo": ("ppo_trainer", []),
    "ppo_megatron": ("ppo_megatron_trainer", []),
    "fsdp_sft": ("sft_trainer", []),
    "sft": ("sft_trainer_engine", []),
    "sft_megatron": ("sft_trainer_engine", ["engine=megatron", "optim=megatron"]),
}


def _verl(files: Files) -> Groups:
    """Beside each config, the further keys that the actor's and the rollout's dataclasses take with a `+`."""
    source = Source(files)
    groups: Groups = {}
    for group, (name, choices) in _VERL_CONFIGS.items():
        groups[group] = keys = hydra_keys(files, "verl/trainer/config", name, choices)
        fields = (
            f"{node}.{field.name}"
            for node in ("actor_rollout_ref.actor", "actor_rollout_ref.rollout")
            for field in source.fields(keys.get(f"{node}._target_", {}).get("default", "").rpartition(".")[2])
        )
        groups[f"{group} fields"] = {key: {} for key in fields if key not in keys}
    return groups


def _megatron(files: Files) -> Groups:
    source = Source(files)
    parsers = [tree for path, tree in source.trees.items() if path.endswith("/arguments.py")]
    return {"pretrain": factory_flags(source) | argparse_flags(parsers)}


def _lightning(files: Files) -> Groups:
    """LightningCLI makes a setting of each parameter of the Trainer."""
    methods = (node for node in Source(files).classes["Trainer"].body if isinstance(node, ast.FunctionDef))
    parameters = next(method.args for method in methods if method.name == "__init__")
    return {"trainer": {f"trainer.{one.arg}": {} for one in (*parameters.args[1:], *parameters.kwonlyargs)}}


def _openchatkit(files: Files) -> Groups:
    """The helper modules also have parsers for their own command lines."""
    nodes = Source(files).trees["training/dist_clm_train.py"].body
    called = {last_name(call.func) for node in nodes for call in ast.walk(node) if isinstance(call, ast.Call)}
    helpers = [node for node in Source(files).nodes() if isinstance(node, ast.FunctionDef) and node.name in called]
    return {"train": argparse_flags([*nodes, *(node for node in helpers if node.name.startswith("add_"))])}


def _axolotl(files: Files) -> Groups:
    """With the plugins' keys. Validators rename old values before pydantic sees them, so no choices are kept."""
    source = Source(files)
    plugins = Source({path: text for path, text in files.items() if "/integrations/" in path})
    keys: Group = {field.name: {} for node in plugins.all_classes for field in own_fields(node)}
    keys |= model_keys(source, source.fields("AxolotlInputConfig"))
    return {"config": {key: {name: entry[name] for name in entry if name != "choices"} for key, entry in keys.items()}}


# The sections that a pydantic model reads. All such models refuse a key that they lack.
_DEEPSPEED_SECTIONS = {
    "zero_optimization": "DeepSpeedZeroConfig",
    "fp16": "DeepSpeedFP16Config",
    "bf16": "DeepSpeedBF16Config",
    "tensorboard": "TensorBoardConfig",
    "wandb": "WandbConfig",
    "csv_monitor": "CSVConfig",
    "comet": "CometConfig",
    "hybrid_engine": "HybridEngineConfig",
    "compile": "CompileConfig",
}


def _deepspeed(files: Files) -> Groups:
    source = Source(files)
    sections: Group = {}
    for section, model in _DEEPSPEED_SECTIONS.items():
        sections |= model_keys(source, source.fields(model), f"{section}.")
    top = looked_up_keys(source, "param_dict") | {section: {} for section in _DEEPSPEED_SECTIONS}
    return {"top": top, "sections": sections}


def _launcher(files: Files) -> Groups:
    return {"launcher": argparse_flags(Source(files).trees.values())}


def _accelerate(files: Files) -> Groups:
    source = Source(files)
    parser = source.trees["accelerate/commands/launch.py"]
    options = argparse_flags([parser])
    for entry in options.values():
        dashed = [spelling.replace("_", "-") for spelling in entry["spellings"]]
        entry["spellings"] = list(dict.fromkeys([*entry["spellings"], *dashed]))
    return {"launcher": options, "config": {field.name: {} for field in source.fields("ClusterConfig")}}


def _deepspeed_files(paths: str) -> Upstream:
    return Upstream("deepspeed", "0.9", paths, reads_patches=True, has_only_sdists=True)


TABLES = {
    "transformers": Table(
        "frameworks/trainer/schema.json",
        Upstream("transformers", "4.30", r"transformers/(training_args(_seq2seq)?|trainer_utils)\.py"),
        _transformers,
        "either",
    ),
    "trl": Table(
        "frameworks/trl/schema.json",
        Upstream("trl", "0.14", r"trl/((trainer|experimental/\w+)/\w*config|(scripts|trainer)/utils)\.py"),
        _trl,
        "either",
    ),
    "ms-swift": Table(
        "frameworks/swift/schema.json",
        Upstream("ms-swift", "2.6.1", r"swift/.*(argument|args).*\.py", reads_patches=True),
        _swift,
        "either",
    ),
    "llamafactory": Table(
        "frameworks/llama_factory/schema.json",
        Upstream(
            "llamafactory",
            "0.8.3",
            r"llamafactory/hparams/\w+_args\.py",
            reads_patches=True,
            repository="hiyouga/LLaMA-Factory",
            reads_head=True,
        ),
        _llama_factory,
        "either",
    ),
    "openrlhf": Table(
        "frameworks/openrlhf/schema.json",
        Upstream("openrlhf", "0.4.6", r"openrlhf/cli/train_\w+\.py", reads_patches=True),
        _openrlhf,
    ),
    "verl": Table(
        "frameworks/verl/schema.json",
        Upstream("verl", "0.1", r"verl/(trainer/config/.*\.yaml|workers/config/\w+\.py)", reads_patches=True),
        _verl,
    ),
    "megatron": Table(
        "frameworks/megatron/schema.json",
        Upstream(
            "megatron-core",
            "0.4",
            r"megatron/((training/)?arguments|training/.*config.*|core/.*config)\.py",
            wheels_since="0.20",
            repository="NVIDIA/Megatron-LM",
            tag_prefix="core_v",
        ),
        _megatron,
        "-",
    ),
    "lightning": Table(
        "frameworks/lightning/schema.json",
        Upstream("lightning", "1.9", r"lightning/pytorch/trainer/trainer\.py"),
        _lightning,
    ),
    "openchatkit": Table(
        "frameworks/openchatkit/schema.json",
        Upstream(
            "openchatkit",
            NEVER,
            r"training/(dist_clm_train|utils/(dist_args_utils|event_report|upload_manager))\.py",
            wheels_since=NEVER,
            repository="togethercomputer/OpenChatKit",
            reads_head=True,
        ),
        _openchatkit,
        "-",
    ),
    "axolotl": Table(
        "frameworks/axolotl/schema.json",
        Upstream(
            "axolotl",
            "0.5.2",
            r"axolotl/(utils/(schemas|config/models)/.*|integrations/.*args)\.py",
            wheels_since="0.17",
            repository="axolotl-ai-cloud/axolotl",
        ),
        _axolotl,
    ),
    "deepspeed": Table(
        "frameworks/deepspeed/schema.json",
        _deepspeed_files(r"deepspeed/(?!inference).*(config|constants)\.py"),
        _deepspeed,
    ),
    "deepspeed-launcher": Table(
        "launch/schemas/deepspeed.json", _deepspeed_files(r"deepspeed/launcher/runner\.py"), _launcher
    ),
    "torchrun": Table(
        "launch/schemas/torchrun.json", Upstream("torch", "2.13", r"torch/distributed/run\.py"), _launcher, "either"
    ),
    "accelerate": Table(
        "launch/schemas/accelerate.json",
        Upstream("accelerate", "0.23", r"accelerate/commands/(launch|config/config_args)\.py"),
        _accelerate,
        "either",
    ),
}
