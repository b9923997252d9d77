"""Edited files as a patch that `git apply` takes."""

from __future__ import annotations

import difflib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

from analyzer.edits.draft import EditedFile

# `git apply` needs at least one line of context.
_CONTEXT_LINES = (3, 1)


def folder_to_apply_in(paths: Iterable[str]) -> str:
    """The working folder, or the nearest one above it that holds every file: `git apply` refuses a path with `..`."""
    return os.path.relpath(os.path.commonpath([os.path.abspath(path) for path in (os.curdir, *paths)]))


def patch_of(file: EditedFile, folder: str, is_secret: Callable[[str], bool]) -> bytes | None:
    """None if the patch would have to quote a credential. A masked line would not apply."""
    for context in _CONTEXT_LINES:
        lines = [*_diff(file._replace(path=os.path.relpath(file.path, folder)), context)]
        if not is_secret("".join(line.decode(errors="replace")[1:] for line in lines[2:])):
            return b"".join(lines)
    return None


def _diff(file: EditedFile, context: int) -> Iterator[bytes]:
    old, new = (_name(f"{side}/{file.path.replace(os.sep, '/')}") for side in "ab")
    for line in difflib.diff_bytes(difflib.unified_diff, _lines(file.before), _lines(file.after), old, new, n=context):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _lines(data: bytes) -> Sequence[bytes]:
    """Split at line feeds alone, as git does."""
    *whole, last = data.split(b"\n")
    return [line + b"\n" for line in whole] + ([last] if last else [])


def _name(path: str) -> bytes:
    needs_quotes = any(char in path for char in ' "\\\t\n')
    return os.fsencode(json.dumps(path, ensure_ascii=False) if needs_quotes else path)
