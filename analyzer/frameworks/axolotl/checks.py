"""What axolotl's validation refuses. From utils/schemas/validation.py and its forerunners, 0.5.2 to 0.21."""

from __future__ import annotations

from collections.abc import Iterator

from analyzer.files import Workspace
from analyzer.findings import Failure, Finding
from analyzer.frameworks.axolotl.command import ACCUMULATION
from analyzer.frameworks.axolotl.data import listed_datasets
from analyzer.frameworks.trl.grpo_checks import require_groups
from analyzer.planning.eras import Era
from analyzer.planning.errors import (
    INVALID_VALUE,
    MISSING_SETTING,
    SETTINGS_CONFLICT,
    failure,
    is_on,
    spelt_out,
)
from analyzer.planning.plan import Plan
from analyzer.planning.project_settings import undeclared_settings
from analyzer.planning.validation import refusals
from analyzer.repository import Repository
from analyzer.settings.checker.keys import check_keys
from analyzer.settings.checker.wording import Given
from analyzer.settings.store import Settings
from analyzer.settings.tables import load_table
from analyzer.values import Value

_BATCH_KEYS = ("micro_batch_size", ACCUMULATION, "batch_size")
# What the command line sets beside the config's own keys.
_COMMAND_KEYS = ("debug", "launcher", "num_processes", "main_process_port")
_TABLE = "frameworks/axolotl/schema.json"


def check_names(settings: Settings, workspace: Workspace) -> list[Finding]:
    """axolotl drops a key that it does not know. Another package's plugin brings keys of its own."""
    schema = load_table(_TABLE).schema("axolotl", "config").but(ignores_unknown=True)
    misspelt = list(check_keys(settings.given, schema, check_values=False).findings)
    plugins = settings.get("plugins").data if "plugins" in settings else None
    if isinstance(plugins, list) and not all(str(plugin).startswith("axolotl.") for plugin in plugins):
        return misspelt
    known = {*schema.settings, *schema.sections, *_COMMAND_KEYS, *(finding.subject for finding in misspelt)}
    given = [Given(key, key, value) for key, value in settings.given.items() if _is_meant_as_setting(key, value)]
    # The first releases declared nothing, and read each key where they needed it.
    repository = Repository.around(workspace)
    unread = (one for one in given if one.key not in known and not repository.mentioning(f"cfg.{one.key}", (".py",)))
    return [*misspelt, *undeclared_settings(unread, known, "axolotl", workspace)]


def _is_meant_as_setting(key: str, value: Value) -> bool:
    """Whether the config switches it on at its top level. A key with an anchor may only hold a value for others."""
    is_in_config = bool(value.spans) and value.spans[0].path.endswith((".yml", ".yaml"))
    return is_in_config and "." not in key and is_on(value) and ": &" not in value.spans[0].text


def check_config(plan: Plan, era: Era) -> None:
    """The validators see the config as it was written, before any default."""
    written = Plan(_as_validated(plan.settings))
    settings = written.settings
    _check_batch(written, era)
    written.failures += refusals("axolotl", "axolotl", settings, era)
    written.failures += _check_datasets(settings)
    held_out = settings.number("val_set_size")
    asking = [value for value in map(settings.get, ("eval_steps", "eval_strategy")) if is_on(value)]
    has_no_data = held_out.number == 0 and settings.is_set("test_datasets") is False
    if asking and has_no_data and settings.text("eval_strategy") != "no":
        message = f"{asking[0].key} asks for evaluation, and val_set_size 0 leaves no data for it"
        found = failure(
            SETTINGS_CONFLICT, message, [asking[0], held_out], ["not supported with val_set_size == 0"], suggest=False
        )
        written.failures.append(found)
    plan.failures[:0] = written.failures


def _as_validated(settings: Settings) -> Settings:
    """With a key for each section, and FSDP's settings under the names to which axolotl brings them."""
    given = {}
    for key, value in settings.given.items():
        section, dot, _ = key.partition(".")
        if dot and section not in given:
            given[section] = value.but(data=True) if value.known else value
        is_version = key in ("fsdp_config.fsdp_version", "fsdp_config.version")
        given["fsdp_version" if is_version else key.replace("fsdp_config.fsdp_", "fsdp_config.")] = value
    return Settings(given, settings.gaps)


def _check_datasets(settings: Settings) -> Iterator[Failure]:
    for key in ("datasets", "test_datasets", "pretraining_dataset"):
        value = settings.get(key)
        if is_on(value) and not isinstance(value.data, list):
            help = ["write each dataset as an item, which starts with `- path:`"]
            signatures = ["Input should be a valid list"]
            yield failure(INVALID_VALUE, f"{key} must be a list", [value], signatures, help=help, suggest=False)
    for kind in (entry["type"] for entry in listed_datasets(settings) if "type" in entry):
        if isinstance(kind.data, str) and kind.data.startswith("sharegpt"):
            message, help = f"axolotl 0.5 removed the dataset type {kind}", ["use the type chat_template"]
            signatures = ["`type: sharegpt.*` is deprecated"]
            # Many configs are still meant for axolotl 0.4.
            yield failure(INVALID_VALUE, message, [kind], signatures, help=help, certain=False, suggest=False)


def check_generations(plan: Plan, era: Era) -> None:
    """From 0.17 axolotl checks GRPO's batch itself, where the config gives num_generations."""
    settings, group, gpus = plan.settings, plan["group_size"], plan["world_size"]
    is_checked = settings.text("rl") == "grpo" and "trl.num_generations" in settings and (group.number or 0) > 1
    if not is_checked or era.before("axolotl", "0.17"):
        return
    batch = gpus * plan["micro_batch_size"] * plan["grad_accumulation_steps"]
    if "trl.generation_batch_size" in settings:
        batch = settings.number("trl.generation_batch_size")
    batch = batch.of("completions")
    require_groups(plan, batch, group, ("generation batch size must be divisible",), "generations")
    if not batch.integer or not group.integer or not gpus.integer or batch.integer % group.integer:
        return
    if batch.integer < group.integer * gpus.integer and era.since("axolotl", "0.21"):
        message = f"{spelt_out(batch)} do not give each of {gpus} GPUs a whole group of {group}"
        signatures = ["requires effective_gbs >= num_generations"]
        plan.failures.append(failure(SETTINGS_CONFLICT, message, [batch, group], signatures, subject="generations"))


def _check_batch(plan: Plan, era: Era) -> None:
    settings = plan.settings
    values = [settings.get(key) for key in _BATCH_KEYS]
    given = [value for value in values if is_on(value)]
    if len(given) > 1 or not all(value.known for value in values):
        return
    if is_on(values[-1]) or era.before("axolotl", "0.19"):
        message = f"{given[0].key} alone does not determine the batch size" if given else "no batch size is set"
        help = f"set micro_batch_size and {ACCUMULATION}" + (", in place of batch_size" if is_on(values[-1]) else "")
        found = failure(
            MISSING_SETTING, message, given, ["At least two of"], help=[help], subject="batch", suggest=False
        )
        plan.failures.append(found)
