"""Tells run folders by the names in them, and searches a folder for runs. No file is opened."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from analyzer.files import Files

_EVENTS = r"events\.out\.tfevents\..*"
_RECORD_NAMES = (
    rf".*trainer_state.*\.json|training_args\.bin|trainer_log\.jsonl|logging\.jsonl|metrics\.csv|.*\.wandb|{_EVENTS}"
)
_LOGGED = rf"metrics\.csv|checkpoints|{_EVENTS}"
# A search for launches may take these for recipes or documents.
_SAVED_BY_RUNS = ("config.yaml", "hparams.yaml", "training_args.yaml", "llamaboard_config.yaml", "README.md")
# The parts of a run folder, and of other tools' folders, that hold no further run or log.
_LEAVES = r"checkpoint-\d+|global_step_?\d+|iter_\d+|node_modules|__pycache__|site-packages|\.(?!cache$).*"


class Tool(Enum):
    """What wrote a run folder. The value is the module that reads it."""

    WANDB = "wandb"
    TRAINER = "output_folders"
    HYDRA = "hydra"
    LIGHTNING = "lightning"
    TENSORBOARD = "tensorboard"


# The first tool whose sign is among a folder's names wrote it.
_SIGNS = {
    Tool.WANDB: r"wandb-metadata\.json|wandb-summary\.json|run-.*\.wandb",
    Tool.TRAINER: r"trainer_state\.json|training_args\.bin|trainer_log\.jsonl|logging\.jsonl|checkpoint-\d{1,15}",
    Tool.HYDRA: r"\.hydra",
    Tool.TENSORBOARD: _EVENTS,
}


class RunFolder(NamedTuple):
    path: str
    tool: Tool
    # The folders of other tools that the same run wrote inside this one.
    parts: tuple[RunFolder, ...] = ()
    # The console logs that lie in it, which may be this run's or another job's.
    logs: tuple[str, ...] = ()


class Runs(NamedTuple):
    folders: list[RunFolder]
    # Those that lie in no run folder.
    logs: list[str]


def is_record_name(path: str) -> bool:
    """Whether it is a structured file that tells of a run by itself."""
    return bool(re.fullmatch(_RECORD_NAMES, os.path.basename(path).lower()))


def runs_under(folder: str, launches: Sequence[str], files: Files, is_asked: bool) -> Runs | None:
    """The runs to read, or None where the user means the scripts and recipes that were found, `launches`.

    Old runs must never fail a check of a repository, so they are read only when asked for, when the folder is
    one run's own, or when it holds no launch but the copies of settings that runs save.
    """
    names = files.list_folder(folder)
    is_own = _tool_of(folder, names, files) is not None and not _is_project(names, launches)
    if not is_asked and not is_own and not all(_is_saved_by_run(path, files) for path in launches):
        return None
    runs = _search(folder, names, files)
    if is_own and not is_asked:
        runs = Runs(runs.folders[:1], [])
    return runs if runs.folders or runs.logs else None


def _is_project(names: list[str], launches: Sequence[str]) -> bool:
    """Runs also leave checkpoints and events beside the code that started them."""
    has_code = any(name == ".git" or name.endswith(".py") for name in names)
    return has_code and any(os.path.basename(path) not in _SAVED_BY_RUNS for path in launches)


def _is_saved_by_run(path: str, files: Files) -> bool:
    folder = os.path.dirname(path) or os.curdir
    names = files.list_folder(folder)
    return _tool_of(folder, names, files) is not None and not _is_project(names, [path])


def _tool_of(folder: str, names: list[str], files: Files) -> Tool | None:
    own = os.path.basename(os.path.abspath(folder))
    inner = files.list_folder(os.path.join(folder, "files")) if "files" in names else []
    is_named_by_wandb = re.match(r"(?:offline-)?run-\d{8}_\d{6}-", own) and not {"files", "logs"}.isdisjoint(names)
    if is_named_by_wandb or any(re.fullmatch(_SIGNS[Tool.WANDB], name) for name in inner):
        return Tool.WANDB
    if own == ".hydra":
        return Tool.HYDRA
    # Projects also keep an hparams.yaml of their own, so it takes a second sign.
    signs = [
        re.fullmatch(r"version_\d+", own),
        "hparams.yaml" in names,
        any(re.fullmatch(_LOGGED, name) for name in names),
    ]
    if len([sign for sign in signs if sign]) >= 2:
        return Tool.LIGHTNING
    listing = "\n".join(names)
    return next((tool for tool, sign in _SIGNS.items() if re.search(rf"(?m)^(?:{sign})$", listing)), None)


def _search(folder: str, names: list[str], files: Files) -> Runs:
    tool = _tool_of(folder, names, files)
    if tool is Tool.WANDB:
        return Runs([RunFolder(folder, tool)], [])
    names = sorted(names, key=_natural_order)
    paths = (os.path.normpath(os.path.join(folder, name)) for name in names)
    logs = [path for path in paths if _is_console_log(path) and files.is_file(path)]
    inner = Runs([], [])
    for path in _subfolders(folder, names, files, tool):
        found = _search(path, files.list_folder(path), files)
        inner.folders.extend(found.folders)
        inner.logs.extend(found.logs)
    if tool is None:
        return Runs(inner.folders, [*logs, *inner.logs])
    counts = Counter(one.tool for one in inner.folders)
    parts = tuple(one for one in inner.folders if one.tool is not tool and counts[one.tool] == 1)
    own = RunFolder(folder, tool, parts, (*logs, *inner.logs))
    return Runs([own, *(one for one in inner.folders if one not in parts)], [])


def _natural_order(name: str) -> list[str]:
    """Job 99 comes before job 100."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _subfolders(folder: str, names: list[str], files: Files, tool: Tool | None) -> Iterator[str]:
    if "pyvenv.cfg" in names or "conda-meta" in names:
        return
    for name in names:
        path = os.path.normpath(os.path.join(folder, name))
        # `latest-run` links to one of the others, or is a copy of it. Trainer's reader goes into `runs/` itself.
        is_repeat = name == "latest-run" and any("run-" in other for other in names)
        is_read = name == "runs" and tool is Tool.TRAINER
        if not (is_repeat or is_read or re.fullmatch(_LEAVES, name) or os.path.islink(path)) and files.is_folder(path):
            yield path


def _is_console_log(path: str) -> bool:
    from analyzer.inputs.kinds import is_log_name

    name = os.path.basename(path).lower()
    if re.fullmatch(r"debug(?:-[\w.]+)?\.log", name) and os.path.basename(os.path.dirname(path)) == "wandb":
        return False
    is_in_log_folder = os.path.basename(os.path.dirname(path)).lower() in ("log", "logs")
    is_text_log = name.endswith(".txt") and (is_in_log_folder or bool(re.search(r"(?<![a-z])logs?(?![a-z])", name)))
    return is_log_name(name) or is_text_log or name in ("stdout", "stderr")
