"""The columns of local data, for a trainer that treats rows by what they hold."""

from __future__ import annotations

import json

from analyzer.data.folders import train_files
from analyzer.errors import InputError
from analyzer.files import Workspace
from analyzer.values import Value

_LONGEST_ROW_BYTES = 2**20


def first_columns(path: Value, workspace: Workspace) -> frozenset[str]:
    """The keys of the first row of a JSON file, or of a folder's train split. Empty if that row is not at hand."""
    if not isinstance(path.data, str):
        return frozenset()
    folder = workspace.find_folder(path.data)
    try:
        found = next(iter(train_files(workspace.files, folder)), None) if folder else workspace.find(path.data)
        if found is None:
            return frozenset()
        with workspace.files.open(found) as stream:
            start = stream.read(_LONGEST_ROW_BYTES).decode("utf-8-sig", errors="replace")
        row, _ = json.JSONDecoder().raw_decode(start.lstrip("[ \t\r\n"))
    except (InputError, OSError, ValueError, RecursionError):
        return frozenset()
    return frozenset(row) if isinstance(row, dict) else frozenset()
