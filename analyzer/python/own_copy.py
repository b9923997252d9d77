"""The settings that a project's own copy of a framework declares. A fork adds some, and keeps the version number."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from analyzer.errors import InputError
from analyzer.files import Files, Workspace
from analyzer.repository import Repository

_DEEPEST = 4


def declared_fields(workspace: Workspace, package: str) -> set[str]:
    """The dataclass fields in the modules under a package's folder whose paths speak of arguments."""
    folder = workspace.find_folder(package)
    if folder is None:
        return set()
    fields: set[str] = set()
    for path in _modules(workspace.files, folder, _DEEPEST):
        if re.search("argument|args", path[len(folder) :]):
            try:
                fields.update(re.findall(r"(?m)^    (\w+): \S", workspace.files.read(path).text))
            except InputError:
                continue
    return fields


def declared_anywhere(workspace: Workspace, names: Iterable[str]) -> set[str]:
    """Those that some Python file of the project has as a dataclass's field or a flag, as one that extends it would."""
    repository, found = Repository.around(workspace), set()
    for name in names:
        written = re.escape(name)
        declaration = re.compile(rf"""(?m)^    {written}: [^=\n]+=|add_argument\(\s*["']--{written}["']""")
        if any(declaration.search(repository.text(path)) for path in repository.mentioning(name, (".py",))):
            found.add(name)
    return found


def _modules(files: Files, folder: str, depth: int) -> Iterator[str]:
    for name in files.list_folder(folder):
        path = os.path.join(folder, name)
        if name.endswith(".py") and files.is_file(path):
            yield path
        elif depth and name.isidentifier() and not os.path.islink(path):
            yield from _modules(files, path, depth - 1)
