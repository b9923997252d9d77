"""A project's own copy of a framework: where it is, and which settings it declares."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from analyzer.files import Workspace
from analyzer.repository import FIELD_INDENT, Repository

_PROJECT_FILES = ("setup.py", "pyproject.toml", "requirements.txt")
_FIELD = rf"(?m)^{FIELD_INDENT}(\w+): \S"


def find_installed(workspace: Workspace, path: str) -> str | None:
    """A package's file, such as `verl/trainer/main_ppo.py`, in a copy that the project installs from a subfolder.

    It is the copy nearest to the script. A repository may hold several projects, and one does not use another's.
    """
    repository, files = Repository.around(workspace), workspace.files
    held = [repository.absolute(one) for one in repository.ending_in(path)]
    held = [one for one in held if not files.is_file(f"{one.removesuffix(path)}__init__.py")]
    for folder in map(os.path.abspath, workspace.folders()):
        if below := [one for one in held if one.startswith(os.path.join(folder, ""))]:
            return os.path.relpath(below[0]) if len(below) == 1 else None
        if any(files.is_file(os.path.join(folder, name)) for name in _PROJECT_FILES):
            break
    return None


def declared_fields(workspace: Workspace, package: str) -> set[str]:
    """The dataclass fields in the modules under a package's folder whose paths speak of arguments."""
    folder = workspace.find_folder(package)
    if folder is None:
        return set()
    repository = Repository.around(workspace)
    top = f"{repository.relative(folder)}/"
    modules = (path for path in repository.with_ending((".py",)) if path.startswith(top))
    texts = (repository.text(path) for path in modules if re.search("argument|args", path.removeprefix(top)))
    return {name for text in texts for name in re.findall(_FIELD, text)}


def declared_anywhere(workspace: Workspace, names: Iterable[str]) -> set[str]:
    """Those that the project has as a dataclass's field or a flag, in its Python or in a patch for a library."""
    repository, found = Repository.around(workspace), set()
    for name in names:
        # Parsers make `--no-x` of `x`.
        for spelling in {form for one in (name, name.removeprefix("no_")) for form in (one, one.replace("_", "-"))}:
            written = re.escape(spelling)
            declaration = re.compile(rf"""(?m)^\+?{FIELD_INDENT}{written}: .*[^,\n]$|["']--{written}["']""")
            paths = repository.mentioning(spelling, (".py", ".patch"))
            if any(declaration.search(repository.text(path)) for path in paths):
                found.add(name)
    return found
