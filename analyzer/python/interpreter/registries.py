"""Finds the files that add an entry to a registry, so that not every module of a project has to be evaluated."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from analyzer.files import Files
from analyzer.python.limits import MAX_SEARCHED_FILES

_MOST_FILES = 4


def registering_files(files: Files, homes: Iterable[str], key: str) -> list[str]:
    """Those in the packages of `homes` that have `register("key")`, or `@register` above a class of that name."""
    if not re.fullmatch(r"[\w./-]{2,80}", key):
        return []
    name = re.escape(key)
    pattern = rf"""(?i:regist).{{0,80}}(?:\(\s*(?:name=)?["']{name}["']|\n(?:\s*@.*\n){{0,4}}(?:class|def) {name}\b)"""
    texts: dict[str, str] = {}
    for folder in dict.fromkeys(_top_package(files, home) for home in homes):
        texts |= files.cached(("python registering", folder), lambda: _texts(files, folder))  # noqa: B023
    found = [path for path, text in texts.items() if key in text and re.search(pattern, text)]
    return found if len(found) <= _MOST_FILES else []


def _top_package(files: Files, path: str) -> str:
    """The outermost package that holds a file, or else its folder."""
    folder = top = os.path.dirname(os.path.normpath(path))
    # A package's own folders may lack an `__init__.py`.
    while folder not in ("", os.sep) and not folder.endswith(os.pardir):
        top = folder if files.is_file(os.path.join(folder, "__init__.py")) else top
        folder = os.path.dirname(folder)
    return top or os.curdir


def _texts(files: Files, top: str) -> dict[str, str]:
    """The Python files below a folder that speak of registering, by path."""
    folders, paths = [top], []
    for folder in folders:
        for name in files.list_folder(folder):
            path = os.path.normpath(os.path.join(folder, name))
            if name.endswith(".py"):
                paths.append(path)
            elif name.isidentifier() and not name.startswith(("test", "__")) and files.is_folder(path):
                folders.append(path)
            if len(paths) + len(folders) > MAX_SEARCHED_FILES:
                return {}
    return {path: text for path in paths if "egist" in (text := files.text_of(path)) or "REGIST" in text}
