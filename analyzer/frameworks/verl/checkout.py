"""The program's own file, where the project holds it: a checkout of verl, a fork, or a recipe."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from analyzer.files import Workspace
from analyzer.findings import Failure
from analyzer.frameworks.verl.names import ACTOR, ROLLOUT
from analyzer.launch.model import Launch
from analyzer.own_copy import find_installed
from analyzer.planning.errors import lacking_setting
from analyzer.python.program import Program
from analyzer.settings.hydra.arguments import Arguments
from analyzer.settings.hydra.config import Config, HydraApp
from analyzer.source import HOLE

# Where the driver's checks are, from the program's folder: up to 0.5, and from 0.6.
_TRAINER = "ppo/ray_trainer.py"
_VALIDATION = ("../utils/config.py", "../workers/config/actor.py", "../workers/config/critic.py")
# The code of each check that forks remove, by a signature of its failure.
_CHECK_CODE = {
    "assert config.data.train_batch_size >=": r"train_batch_size (?:>=|<) \S*ppo_mini_batch_size",
    "real_train_batch_size": "real_train_batch_size %",
    "must be divisible by ppo_micro_batch_size": r"ppo_mini_batch_size % \S*ppo_micro_batch_size\b",
    "must be >= n_gpus": "(?:>=|<) n_gpus",
    "You have set both": "You have set both",
    "When using sequence parallelism": "When using sequence parallelism",
    "validation gen temperature should be greater": "validation gen temperature",
    "Invalid loss_agg_mode": "Invalid loss_agg_mode",
    "tool_config_path": "tool_config_path",
    "only GRPO is tested": "only GRPO is tested",
}


def _find(workspace: Workspace, path: str) -> str | None:
    return workspace.find(path) or find_installed(workspace, path)


def locate_program(launch: Launch, entry: Program | None, program: HydraApp, is_stock: bool) -> HydraApp:
    """With the folder and the config that the program's `@hydra.main` names, where the evaluation got that far."""
    if entry and (app := entry.hydra_app):
        return program._replace(folder=app.folder, config_path=app.config_path, config_name=app.config_name)
    if not is_stock:
        # Its folder may hold a copy of verl's config beside the one that the program really loads.
        return program
    path = launch.program_file
    found = _find(launch.workspace, path.rpartition(HOLE)[2].lstrip("/") if HOLE in path else path)
    return program._replace(folder=os.path.dirname(found)) if found else program


def has_own_config_path(launch: Launch) -> bool:
    """Whether `--config-path` leads away from verl's own configs."""
    given = Arguments(launch.arguments).option("config_path")
    return given is not None and not re.fullmatch(r"(\./|.*trainer/)?config/?", given.text)


def source_lacks(launch: Launch, folder: str | None, path: str, text: str) -> bool:
    """Whether a file of the checkout, by its path from the program's folder, is at hand and lacks a text."""
    files, path = launch.workspace.files, os.path.normpath(os.path.join(folder or "", path))
    return folder is not None and files.is_file(path) and text not in files.read(path).text


def removed_checks(launch: Launch, folder: str | None) -> frozenset[str]:
    """The signatures of the driver's checks that a checkout has deleted or commented out."""
    if folder is None:
        return frozenset()
    files = launch.workspace.files

    def code(path: str) -> str:
        return " ".join(re.sub(r"(?m)^[ \t]*#.*", "", files.text_of(os.path.normpath(f"{folder}/{path}"))).split())

    def find_removed() -> frozenset[str]:
        trainer, later = code(_TRAINER), [code(path) for path in _VALIDATION]
        if "def _validate_config" in trainer and "._validate_config(" not in trainer:
            return frozenset(_CHECK_CODE)
        if "def _validate_config" not in trainer and not all(later):
            # The checks are in files that are not at hand.
            return frozenset()
        text = " ".join((trainer, *later))
        return frozenset(signature for signature, pattern in _CHECK_CODE.items() if not re.search(pattern, text))

    return files.cached(("verl's removed checks", folder), find_removed)


def undeclared_fields(launch: Launch, config: Config) -> Iterator[Failure]:
    """A section with a `_target_` becomes that dataclass's arguments, so a `+` cannot add a key that it lacks."""
    workspace = launch.workspace
    for override in (one for one in config.overrides if one.prefix.startswith("+")):
        section, _, name = override.key.rpartition(".")
        if section not in (ACTOR, ROLLOUT) or override.key in config.file_keys:
            continue
        target = config.settings.text(f"{section}._target_") if f"{section}._target_" in config.file_keys else None
        if not target or not target.startswith("verl.workers.config."):
            continue
        path = _find(workspace, f"verl/workers/config/{section.rpartition('.')[2]}.py")
        if path and name.isidentifier() and not re.search(rf"\b{name}\b", workspace.files.text_of(path)):
            why = f"is no field of {target.rpartition('.')[2]} in {path}, so even a `+` cannot add it"
            value, signatures = override.word.value(key=override.key), [f"unexpected keyword argument '{name}'"]
            yield lacking_setting(override.key, value, why, signatures, absence=None, certain=False)
