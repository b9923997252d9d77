"""Counts the rows of the local data that a setting names."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import NamedTuple

from analyzer.data.errors import Damaged, NotCounted
from analyzer.errors import InputError
from analyzer.files import Files, Workspace
from analyzer.findings import Example, Finding, Rule, Severity, locate
from analyzer.values import Origin, Value

# Takes a file's path, the bytes read of it and its size.
Progress = Callable[[str, int, int], None]

_LAUNCH = """\
torchrun --nproc_per_node 2 train.py --output_dir out --per_device_train_batch_size 1 --train_file train.json
"""
UNREADABLE_DATA = Rule(
    "unreadable-data",
    Severity.NOTE,
    "A data file is damaged, so its rows cannot be counted",
    "The rows of local data are counted to work out the number of steps. A file that is cut short, is not in the "
    "format that its name says, or is only a Git LFS pointer cannot be counted, and will probably not load either.",
    fires=Example(_LAUNCH, files={"train.json": '[{"text": "a"}, {"text": "b'}),
    quiet=Example(_LAUNCH, files={"train.json": '[{"text": "a"}, {"text": "b"}]'}),
)
_NEEDS_SIZE = ("--dataset-size",)


class Count(NamedTuple):
    rows: Value
    findings: tuple[Finding, ...] = ()


class _Outcome(NamedTuple):
    rows: int | None = None
    needs: tuple[str, ...] = _NEEDS_SIZE
    # The file that cannot be counted, and why.
    damage: tuple[str, str] | None = None


def count_rows(path: Value, workspace: Workspace, progress: Progress | None = None) -> Count:
    """The rows of a file, of a folder's train split, or of a list of those. A name on a hub gives an unknown count."""
    items = path.data if isinstance(path.data, list) else [path]
    outcomes = [_outcome(item, workspace, progress) for item in items] or [_Outcome()]
    uncounted = next((outcome for outcome in outcomes if outcome.rows is None), None)
    if uncounted is None:
        return Count(Value(sum(outcome.rows or 0 for outcome in outcomes), Origin.COUNTED, path.spans, unit="rows"))
    damages = [outcome.damage for outcome in outcomes if outcome.damage]
    return Count(Value.unknown(*uncounted.needs, unit="rows"), tuple(_note(path, *damage) for damage in damages[:1]))


def _note(setting: Value, path: str, cause: str) -> Finding:
    return UNREADABLE_DATA.finding(
        f"the rows of {path} were not counted: {cause}",
        locate(setting),
        ["replace the file, or give the number of rows with --dataset-size"],
        subject=setting.key,
    )


def _outcome(item: Value, workspace: Workspace, progress: Progress | None) -> _Outcome:
    name = item.data
    # What the script writes itself is not what lies there now.
    if not isinstance(name, str) or os.path.normpath(os.path.join(workspace.cwd, name)) in workspace.written:
        return _Outcome()
    found = workspace.find(name) or workspace.find_folder(name)
    if found is None:
        return _Outcome()
    return workspace.files.cached(("rows", found), lambda: _count(workspace.files, found, progress))


def _count(files: Files, path: str, progress: Progress | None) -> _Outcome:
    from analyzer.data.folders import saved_rows, train_files
    from analyzer.data.formats import count_file

    try:
        if files.is_folder(path) and (saved := saved_rows(files, path)) is not None:
            return _Outcome(saved)
        paths = train_files(files, path) if files.is_folder(path) else [path]
        total = 0
        for path in paths:
            total += count_file(files, path, progress)
        return _Outcome(total if paths else None)
    except NotCounted as error:
        return _Outcome(needs=(*_NEEDS_SIZE, *error.args))
    except Damaged as error:
        return _Outcome(damage=(path, str(error)))
    except InputError:
        return _Outcome(damage=(path, "it cannot be read"))
