"""The commands that a project installs, as in pyproject.toml's `[project.scripts]`."""

from __future__ import annotations

import os
import re

from analyzer.files import Workspace

_DECLARING_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


def module_of_command(name: str, workspace: Workspace) -> str | None:
    """The module that does under `python -m` what the command does. None if there is none at hand."""
    files = workspace.files
    declaration = rf"""(?m)(?:^\s*|["']|\bscripts\.){re.escape(name)}["']? *= *["']?([\w.]+):(\w+)"""
    for folder in workspace.folders():
        for text in (files.text_of(os.path.join(folder, file)) for file in _DECLARING_FILES):
            if found := re.search(declaration, text):
                module, function = found.groups()
                paths = (os.path.join(folder, root, f"{module.replace('.', '/')}.py") for root in ("", "src"))
                calls_it = rf"""if __name__ == ["']__main__["']:\s+(?:sys\.exit\()?{function}\(\)"""
                return module if any(re.search(calls_it, files.text_of(path)) for path in paths) else None
    return None
