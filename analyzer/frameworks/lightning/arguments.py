"""LightningCLI's flags and config files. From lightning/pytorch/cli.py, 1.9 and 2.6."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache

from analyzer.findings import Failure
from analyzer.launch.model import Launch
from analyzer.planning.configs import read_config
from analyzer.planning.flag_values import check_whole_numbers, hidden_flags
from analyzer.python.program import Program
from analyzer.settings.documents import entries, flatten
from analyzer.settings.flags import Arity, Flag, Flags, read_flags
from analyzer.settings.schema import Schema
from analyzer.settings.store import Settings, as_number
from analyzer.settings.tables import load_table
from analyzer.values import Origin, Value

DEVICES, NODES, ACCUMULATION = "trainer.devices", "trainer.num_nodes", "trainer.accumulate_grad_batches"
EPOCHS, STEPS, BATCH = "trainer.max_epochs", "trainer.max_steps", "data.batch_size"
LIMIT, VALIDATION = "trainer.limit_train_batches", "trainer.val_check_interval"
_SECTIONS = frozenset(
    {"seed_everything", "trainer", "model", "data", "optimizer", "lr_scheduler", "ckpt_path", "weights_only"}
)
_TRAINER_KEYS = frozenset({"devices", "max_epochs", "max_steps", "accelerator", "accumulate_grad_batches"})
_OTHER_SUBCOMMANDS = frozenset({"validate", "test", "predict"})
_SETS_DEFAULTS = frozenset({"trainer_defaults", "default_config_files", "set_defaults", "before_instantiate_classes"})


@cache
def trainer_schema() -> Schema:
    """It is not whole: the entry script may name a Trainer of its own, and releases before 1.9 had more settings."""
    return load_table("frameworks/lightning/schema.json").schema("Lightning's Trainer", "trainer").but(is_whole=False)


def _spelt_out(flag: Flag) -> Flag:
    """jsonargparse takes the start of a flag for the one flag that starts so."""
    if not flag.key.startswith("trainer.") or flag.key in trainer_schema():
        return flag
    longer = [one.name for one in trainer_schema().declarations if one.name.startswith(flag.key) and not one.removed]
    return flag._replace(key=longer[0]) if len(longer) == 1 else flag


def _flags(launch: Launch) -> Flags:
    if recipe := launch.recipe:
        return Flags((Flag("config", recipe, (recipe,), known=True),), (), ())
    flags = read_flags(launch.arguments, {}, aliases={"c": "config"}, others=Arity.ONE)
    return flags._replace(flags=tuple(map(_spelt_out, flags.flags)))


def is_recipe(recipe: Mapping[str, Value]) -> bool:
    """NeMo's and other Hydra configs have a `trainer` too, beside sections of their own."""
    trainer = entries(recipe["trainer"]) if "trainer" in recipe else {}
    return recipe.keys() <= _SECTIONS and not _TRAINER_KEYS.isdisjoint(trainer) and "_target_" not in trainer


def fits(launch: Launch, entry: Program | None) -> bool:
    flags = _flags(launch)
    words, keys = {word.text for word in flags.positionals}, {flag.key for flag in flags.flags}
    if not words.isdisjoint(_OTHER_SUBCOMMANDS) or not keys.isdisjoint(("print_config", "help", "h")):
        return False
    if "fit" not in words:
        return not _TRAINER_KEYS.isdisjoint(key.removeprefix("trainer.") for key in keys if "." in key) and uses_cli(
            entry
        )
    return uses_cli(entry) or "config" in keys or any(key.startswith("trainer.") for key in keys)


def uses_cli(entry: Program | None) -> bool:
    return entry is not None and (is_followed(entry) or "LightningCLI" in entry.names)


def is_followed(entry: Program | None) -> bool:
    """Whether the evaluation got through LightningCLI's parser."""
    return entry is not None and entry.parser == "LightningCLI"


def read_settings(launch: Launch, entry: Program | None) -> tuple[Settings, list[Failure]]:
    """Flags and files apply from left to right."""
    flags = _flags(launch)
    settings = Settings(gaps=hidden_flags(flags))
    if not launch.has_settings_only and not fits(launch, entry):
        return Settings(gaps=(f"the Trainer that {launch.program.text} makes",)), []
    failures = check_whole_numbers(flags, (NODES, STEPS))
    if entry and not is_followed(entry) and not _SETS_DEFAULTS.isdisjoint(entry.names):
        settings.gaps += (f"the defaults that {entry.path} sets",)
    for flag in flags.flags:
        given = {flag.key: flag.value()}
        if flag.key in ("config", "trainer", "data") and (flag.key == "config" or _is_file(flag.value())):
            config = read_config(flag.value(), launch.workspace)
            prefix = "" if flag.key == "config" else f"{flag.key}."
            given = {} if config.document is None else flatten(config.document, prefix)
            settings.gaps += config.gaps
            failures += config.failures
        for key, value in given.items():
            is_null = value.data == "null"
            settings.put(
                key.removeprefix("fit.").replace(".init_args.", "."), value.but(data=None) if is_null else value
            )
    for key, value in entry.settings.items() if entry and is_followed(entry) else ():
        # The program's own defaults for the Trainer, and what `${...}` stands for.
        if key.startswith("trainer.") and (key not in settings.given or "${" in str(settings.given[key])):
            settings.put(key, value)
    return settings, failures


def _is_file(value: Value) -> bool:
    return not value.known or str(value).endswith((".yaml", ".yml", ".json"))


def device_count(settings: Settings, visible: Value) -> Value:
    """A number, a list such as `[0, 2]` or `0,2`, or all that are visible."""
    devices = settings.get(DEVICES)
    text = str(devices).strip()
    if text in ("auto", "-1", "null"):
        if settings.text("trainer.accelerator") == "cpu" or visible.data == 0:
            return Value(1, Origin.DEFAULT, key=DEVICES)
        return visible.but(spans=(*devices.spans, *visible.spans), key=DEVICES)
    if re.fullmatch(r"\[[\d, ]+\]|[\d ]+,[\d, ]*", text):
        return devices.but(data=len(re.findall(r"\d+", text)))
    return as_number(devices)


def is_share(value: Value) -> bool:
    """`1.0` is all the batches, and `1` is one of them. Above 1, a whole number is a count however it is written."""
    number = as_number(value).data
    return isinstance(number, float) and number <= 1
