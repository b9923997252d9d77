"""`tune run` and a recipe's arguments. From _cli/run.py, config/_parse.py and config/_utils.py, 0.3.1 to 0.6.1."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from analyzer.findings import Failure, Finding, Location, listed, locate
from analyzer.frameworks.torchtune import COMMAND
from analyzer.launch import torchrun
from analyzer.launch.copies import plain_layout
from analyzer.launch.model import Launch, Layout
from analyzer.planning.configs import read_config, repeated_key_failures
from analyzer.planning.errors import INVALID_VALUE, MISSING_SETTING, SETTINGS_CONFLICT, lacking_setting
from analyzer.planning.warnings import SETTING_HAS_NO_EFFECT
from analyzer.settings.documents import entries
from analyzer.settings.flags import is_flag
from analyzer.settings.hydra.dotlist import read_dot_list
from analyzer.settings.hydra.store import ConfigSettings
from analyzer.settings.store import Settings
from analyzer.settings.typos import near_misses
from analyzer.shell.model import Word
from analyzer.source import HOLE
from analyzer.values import Origin, Value

STEP_KEYS = ("batch_size", "gradient_accumulation_steps", "epochs", "max_steps_per_epoch")
# Every fine-tuning recipe reads these as `cfg.KEY`.
_REQUIRED_KEYS = (
    *STEP_KEYS,
    *("model", "tokenizer", "dataset", "checkpointer", "optimizer", "loss", "metric_logger"),
    *("device", "dtype", "seed", "shuffle", "output_dir", "resume_from_checkpoint"),
)
# A config that lacks more is taken for an excerpt.
_MOST_MISSING = 3
# The fine-tuning recipes, which all count alike. Each name ends in `_single_device` or `_distributed`.
_METHODS = (
    "full_finetune",
    "lora_finetune",
    "lora_dpo",
    "full_dpo",
    "qat",
    "qat_lora_finetune",
    "knowledge_distillation",
    "early_exit_finetune",
)
_SINGLE, _DISTRIBUTED = "_single_device", "_distributed"
# Other trainers' names, which a recipe accepts and never reads.
_BORROWED = {
    "num_epochs": "epochs",
    "num_train_epochs": "epochs",
    "max_steps": "max_steps_per_epoch",
    "per_device_train_batch_size": "batch_size",
    "micro_batch_size": "batch_size",
}


def recipe_name(launch: Launch) -> str:
    return os.path.basename(launch.program.text).removesuffix(".py")


def is_stock(recipe: str) -> bool:
    return (
        recipe.endswith((_SINGLE, _DISTRIBUTED)) and recipe.removesuffix(_SINGLE).removesuffix(_DISTRIBUTED) in _METHODS
    )


def start(launch: Launch) -> Launch:
    """The launch with the recipe as its program. Any word before the recipe means torchrun."""
    if launch.has_settings_only:
        # The recipe is not known: it is taken to use every GPU, unless the config's name says otherwise.
        visible, one = launch.layout.visible_gpus, Value(1, Origin.DEFAULT)
        is_single = any(_SINGLE in word.text for word in launch.arguments)
        return launch._replace(layout=Layout.of(one, one if is_single else visible, visible, None))
    if launch.launcher != COMMAND:
        return launch
    words = launch.arguments[1:]
    if not words:
        return launch
    if is_flag(words[0]) or (words[0].text == HOLE and words[1:] and not is_flag(words[1])):
        started = torchrun.read(launch, words)
        if is_flag(words[0]) and is_stock(recipe := recipe_name(started)) and recipe.endswith(_SINGLE):
            finding = SETTINGS_CONFLICT.finding(
                f"{recipe} runs on one device, and any flag before a recipe asks for torchrun",
                [Location(words[0].span), Location(started.program.span)],
                [f"remove the flags before it, or use {recipe.removesuffix(_SINGLE)}{_DISTRIBUTED}"],
            )
            return started.failing(Failure(finding, ("does not support distributed training",)))
        return started
    launch = launch._replace(program=words[0], arguments=words[1:], layout=plain_layout(launch))
    recipe = recipe_name(launch)
    if is_stock(recipe) and recipe.endswith(_DISTRIBUTED) and launch.layout.distributed is False:
        finding = MISSING_SETTING.finding(
            f"{recipe} needs torchrun, which `tune run` starts only when a flag comes before the recipe",
            [Location(launch.program.span)],
            ["put --nproc_per_node and the number of GPUs before the recipe"],
        )
        signatures = ("should be run via a distributed launcher", "environment variable RANK expected")
        return launch.failing(Failure(finding, signatures, premises=("that RANK is not set outside the script",)))
    return launch


def read_settings(launch: Launch) -> tuple[Launch, Settings]:
    """The config under its overrides, and the launch with what is wrong in them."""
    words = [] if launch.recipe else list(launch.arguments)
    at = next((index for index, word in enumerate(words[:-1]) if word.text == "--config"), None)
    path = launch.recipe.value(key="config") if launch.recipe else Value.unknown("the config")
    if at is not None:
        path = words[at + 1].value(key="config")
        flag_span = words[at].span.through(words[at + 1].span)
        del words[at : at + 2]
        if path.known and not str(path).endswith((".yaml", ".yml")):
            # The name of a config that comes with torchtune, which is at hand only in a checkout.
            path = path.but(data=f"recipes/configs/{path}.yaml")
    config = read_config(path, launch.workspace)
    overrides = [word for word in words if "=" in word.text and not is_flag(word)]
    removals = [word for word in words if word.text.startswith("~")]
    changes = [*map(_with_null, overrides), *removals]
    settings = read_dot_list(changes, config.document, launch.command.environment, config.gaps)
    launch = launch.failing(*config.failures, *repeated_key_failures(config.document, "OmegaConf"))
    if is_stock(recipe_name(launch)) and not launch.command.defects:
        launch = launch.failing(*_refusals(launch, words, at is not None)).noting(*_unread(overrides, settings))
        if at is not None and not settings.gaps and all(word.known for word in words):
            launch = launch.failing(*_missing_keys(path.but(spans=(flag_span,)), settings))
    return launch, settings


def _with_null(override: Word) -> Word:
    """torchtune reads `=None` as a null, where OmegaConf would read a text."""
    return override._replace(text=override.text[:-4] + "null") if override.text.endswith("=None") else override


def _missing_keys(path: Value, settings: ConfigSettings) -> Iterator[Failure]:
    present = {key.partition(".")[0] for key in (*settings.given, *entries(settings.tree))}
    missing = [key for key in _REQUIRED_KEYS if key not in present]
    if 0 < len(missing) <= _MOST_MISSING:
        message = f"the config lacks {listed(missing)}, which the recipe reads and has no default for"
        finding = MISSING_SETTING.finding(message, locate(path), subject=" ".join(missing))
        yield Failure(finding, tuple(f"Missing key {key}" for key in missing))


def _refusals(launch: Launch, words: Sequence[Word], has_config: bool) -> Iterator[Failure]:
    if not has_config:
        if launch.launcher == COMMAND and all(word.known for word in words):
            help = ["write --config, a blank, and the config's name or path"]
            finding = MISSING_SETTING.finding("`tune run` needs --config", [Location(launch.program.span)], help)
            yield Failure(finding, ("'--config' argument is required",))
    elif flag := next((word for word in words if word.text.startswith("--")), None):
        name = flag.text.partition("=")[0]
        key = name[2:].replace("-", "_")
        help = [f"move {name} before the recipe" if key in torchrun.FLAGS else f"write {key}=VALUE"]
        why = "is refused: a recipe takes --config, and then only key=value"
        signatures = ("Additional flag arguments not supported",)
        yield lacking_setting(name, flag.value(), why, signatures, absence=None, certain=True, help=help)
    elif word := next((one for one in words if one.known and one.text.count("=") != 1 and one.text[:1] != "~"), None):
        message = f"an override must be key=value with exactly one `=`, not `{word.text}`"
        yield Failure(INVALID_VALUE.finding(message, [Location(word.span)]), ("must be in the form of key=value",))


def _unread(overrides: Sequence[Word], settings: Settings) -> Iterator[Finding]:
    for word in overrides:
        key = word.text.partition("=")[0]
        if key in STEP_KEYS or key in settings.overridden or "." in key:
            continue
        meant = [_BORROWED[key]] if key in _BORROWED else near_misses(key, STEP_KEYS)
        # Nothing is lost where the key that was meant has that value already.
        if meant and str(settings.get(meant[0])) != str(settings.get(key)):
            yield SETTING_HAS_NO_EFFECT.finding(
                f"the recipe never reads {key}, and torchtune silently accepts any key",
                locate(word.value()),
                [f"did you mean {meant[0]}?"],
                subject=key,
            )
