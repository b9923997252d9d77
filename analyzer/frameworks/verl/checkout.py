"""The program's own file, where the project holds it: a checkout of verl, a fork, or a recipe."""

from __future__ import annotations

import os
import re

from analyzer.launch.model import Launch
from analyzer.settings.hydra.arguments import Arguments
from analyzer.settings.hydra.config import HydraApp
from analyzer.source import HOLE

# Projects keep their copy of verl's repository in a folder of this name, and install it from there.
_HOMES = ("", "verl")


def locate_program(launch: Launch, program: HydraApp, is_stock: bool) -> HydraApp:
    """With the folder and the config that the file names. Without the file, the folder stays unknown."""
    path = launch.program.text.replace(".", "/") + ".py" if launch.is_module else launch.program.text
    path = path.rpartition(HOLE)[2].lstrip("/") if HOLE in path else path
    workspace = launch.workspace
    found = next(filter(None, (workspace.find(os.path.join(home, path)) for home in _HOMES)), None)
    if found is None:
        return program
    program = program._replace(folder=os.path.dirname(found))
    if is_stock:
        return program
    decorator = re.search(r"(?m)^@hydra\.main\(([^)]*)\)", workspace.files.read(found).text)
    named = dict(re.findall(r"""(config_path|config_name) *= *["']([^"']+)["']""", decorator[1] if decorator else ""))
    # The folder may hold a copy of verl's config beside the one that the program really loads.
    if len(named) < 2:
        return program._replace(folder=None)
    return program._replace(config_path=named["config_path"], config_name=named["config_name"].removesuffix(".yaml"))


def has_own_config_path(launch: Launch) -> bool:
    """Whether `--config-path` leads away from verl's own configs."""
    given = Arguments(launch.arguments).option("config_path")
    return given is not None and not re.fullmatch(r"(\./|.*trainer/)?config/?", given.text)


def source_lacks(launch: Launch, folder: str | None, path: str, text: str) -> bool:
    """Whether a file of the checkout, by its path from the program's folder, is at hand and lacks a text."""
    files, path = launch.workspace.files, os.path.normpath(os.path.join(folder or "", path))
    return folder is not None and files.is_file(path) and text not in files.read(path).text
