"""Searching a folder for scripts and recipes."""

from __future__ import annotations

import os

from analyzer.files import Files

SCRIPT_ENDINGS = (".sh", ".bash", ".slurm", ".sbatch", ".pbs")
RECIPE_ENDINGS = (".yaml", ".yml")


def discover(folder: str, files: Files) -> list[str]:
    found = []
    for name in files.list_folder(folder):
        path = os.path.normpath(os.path.join(folder, name))
        if files.is_folder(path):
            if not name.startswith(".") and not os.path.islink(path):
                found += discover(path, files)
        elif name.lower().endswith(SCRIPT_ENDINGS + RECIPE_ENDINGS) and files.is_file(path):
            found.append(path)
    return found
