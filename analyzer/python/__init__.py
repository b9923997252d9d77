"""Reads an entry script's source. The script is never imported or run."""

from __future__ import annotations

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from analyzer.errors import InputError

if TYPE_CHECKING:
    from analyzer.files import Files, Workspace
    from analyzer.launch.model import Launch
    from analyzer.python.entry import EntryScript
    from analyzer.shell.model import Word

_READ: WeakKeyDictionary[Files, dict[tuple[str, str], EntryScript | None]] = WeakKeyDictionary()


def read_program(launch: Launch) -> EntryScript | None:
    return read_entry(launch.program, launch.is_module, launch.workspace)


def read_entry(program: Word, is_module: bool, workspace: Workspace) -> EntryScript | None:
    """What `python program` or `python -m program` would run. None if it is not at hand or is not Python."""
    if not program.known:
        return None
    try:
        source = next(filter(None, map(workspace.read, _paths(program.text, is_module))), None)
    except InputError:
        return None
    if source is None:
        return None
    # A script may write one file several times, so the path alone does not tell them apart.
    read, key = _READ.setdefault(workspace.files, {}), (source.path, source.text)
    if key not in read:
        from analyzer.python.script import describe

        read[key] = describe(source, workspace.files, program.text.count(".") if is_module else 0)
    return read[key]


def _paths(program: str, is_module: bool) -> list[str]:
    if not is_module:
        return [program]
    stem = program.replace(".", "/")
    return [f"{root}{stem}{ending}" for root in ("", "src/") for ending in ("/__main__.py", ".py")]
