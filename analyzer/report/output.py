"""Sends a report to standard output or to a file."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable

from analyzer.errors import InputError, reason_of
from analyzer.writing import write_file

# How our Markdown report begins. A search for documented launches reads the one that an earlier call wrote.
MARKDOWN_TITLE = "### analyze: "


def print_report(report: bytes) -> None:
    if sys.stdout is None:
        raise InputError("The report cannot be written: standard output is closed.")
    try:
        sys.stdout.buffer.write(report)
        sys.stdout.buffer.flush()
    except OSError as error:
        # What is left in the buffer must not fail again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        # A reader that has had enough, as `head` has, is no fault.
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"The report cannot be written: {reason_of(error)}.") from error


def save_report(report: bytes, path: str, given: Iterable[str], used: Iterable[str]) -> None:
    """Refuses to write over a file that was `given` to the analysis, or that it `used`."""
    if os.path.isfile(path) and (_is_among(path, given) or (_is_among(path, used) and not _is_report(path))):
        raise InputError(f"--output {path} would overwrite one of the files being analyzed.")
    write_file(path, report)


def _is_among(path: str, others: Iterable[str]) -> bool:
    return any(os.path.exists(other) and os.path.samefile(path, other) for other in others)


def _is_report(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(len(MARKDOWN_TITLE)) == MARKDOWN_TITLE.encode()
    except OSError:
        return False
