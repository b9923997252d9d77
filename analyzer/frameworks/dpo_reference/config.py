"""The trainer's Hydra config, from config/ and train.py at f8b8c0f, and what stops it before the model loads."""

from __future__ import annotations

import os
from collections.abc import Iterator

from analyzer.findings import Failure, locate
from analyzer.launch.model import Launch
from analyzer.planning.errors import MISSING_SETTING, failure, lacking_setting
from analyzer.settings.hydra.config import Config, HydraApp, read_hydra
from analyzer.settings.typos import near_misses, suggestions
from analyzer.values import Origin, Value

DEFAULTS = {
    "batch_size": 4,
    "gradient_accumulation_steps": 1,
    "n_epochs": 1,
    "n_examples": None,
    "eval_every": 20_000,
    "warmup_steps": 150,
    "trainer": "BasicTrainer",
}
_OTHER_KEYS = (
    "seed exp_name eval_batch_size debug fsdp_port datasets wandb wandb.enabled wandb.entity wandb.project local_dirs "
    "sample_during_eval n_eval_model_samples do_first_eval local_run_dir lr max_grad_norm max_length max_prompt_length "
    "n_eval_examples optimizer activation_checkpointing minimum_log_interval_secs model.name_or_path model.archive "
    "model.tokenizer_name_or_path model.block_name model.policy_dtype model.fsdp_policy_mp model.reference_dtype "
    "loss.name loss.beta loss.label_smoothing loss.reference_free loss.sft_coef_when_dpo"
)
KEYS = frozenset((*DEFAULTS, *_OTHER_KEYS.split()))
_MISSING = "Got missing keys in config"


def program_folder(launch: Launch) -> str | None:
    """The entry file's folder, which holds `config/`. The config may be at hand where the entry file is not."""
    config = os.path.join(os.path.dirname(launch.program.text), "config", "config.yaml")
    found = launch.workspace.find(config) if launch.program.known else None
    return None if found is None else os.path.dirname(os.path.dirname(found))


def has_own_config(launch: Launch) -> bool:
    """Whether the config at hand has keys that only this trainer uses."""
    folder = program_folder(launch)
    source = None if folder is None else launch.workspace.files.read(os.path.join(folder, "config", "config.yaml"))
    return source is not None and all(f"{key}:" in source.text for key in ("n_examples", "n_eval_model_samples"))


def read_settings(launch: Launch) -> Config:
    program = HydraApp(program_folder(launch), "config", "config", DEFAULTS, groups=("model", "loss"))
    return read_hydra(launch.arguments, launch.command, program)


def chosen(config: Config, group: str) -> Value:
    return config.choices.get(group, Value(None, Origin.DEFAULT)).but(key=group)


def foreign_keys(config: Config) -> list[str]:
    """The keys that the stock config lacks: each is a defect, or the sign of a copy with a config of its own."""
    keys = (override.key for override in config.overrides)
    return [key for key in keys if key not in KEYS and not key.startswith("hydra")]


def lacking_key(config: Config, key: str, certain: bool = False, help: str = "") -> Failure:
    hints = [help] if help else [f"did you mean {name}?" for name in suggestions(key, KEYS)[:1]]
    why, signatures = "is not in the trainer's config", [f"Could not override '{key}'"]
    return lacking_setting(key, config.settings.get(key), why, signatures, absence=None, certain=certain, help=hints)


def config_failures(config: Config, has_all_overrides: bool) -> Iterator[Failure]:
    settings = config.settings
    if not config.absent:
        if mandatory := sorted(key for key in config.file_keys if settings.is_mandatory(key)):
            yield _missing(mandatory[0], "", has_all_overrides)
        return
    foreign = foreign_keys(config)
    plain = {override.key for override in config.overrides if not override.word.text.startswith(("+", "~"))}
    defects = [key for key in foreign if key in plain and near_misses(key, KEYS - plain)]
    yield from (lacking_key(config, key) for key in defects)
    if settings.gaps or len(defects) < len(foreign) or not has_all_overrides:
        return
    yield from _choice_failures(config, plain, has_typos=bool(defects))


def _choice_failures(config: Config, overridden: set[str], has_typos: bool) -> Iterator[Failure]:
    """What the chosen model and loss need, and the keys that they lack."""
    settings, model, loss = config.settings, chosen(config, "model"), chosen(config, "loss")
    if model.known and model.data is None:
        message = "no model is chosen, and the default one, blank_model_fp32, has no file"
        signatures, help = (
            ["Could not find 'model/blank_model_fp32'"],
            ["add model=pythia28, or another file of config/model"],
        )
        yield failure(MISSING_SETTING, message, [model], signatures, help=help)
    if loss.known and loss.data in (None, "sft"):
        for key in sorted(key for key in overridden if key.startswith("loss.") and key != "loss.name")[:1]:
            found = lacking_key(config, key, True, "the loss is sft, which has no such key: add loss=dpo")
            yield found._replace(finding=found.finding.extended(locate(loss)))
    needed = {"exp_name": "", "loss.beta": "loss=dpo", "model.name_or_path": "model=blank_model"}
    for key, choice in needed.items():
        if key not in settings and choice in ("", f"loss={loss}", f"model={model}"):
            yield _missing(key, choice, not has_typos, loss if key == "loss.beta" else model)


def _missing(key: str, choice: str, certain: bool, chooser: Value | None = None) -> Failure:
    values = [*([chooser] if choice and chooser is not None else []), Value(None, Origin.DEFAULT, key=key)]
    message = f"{choice or 'the trainer'} needs {key}, which has no default"
    return failure(MISSING_SETTING, message, values, [_MISSING], help=[f"add {key}=VALUE"], certain=certain)
