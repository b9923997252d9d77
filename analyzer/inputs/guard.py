"""Keeps one bad file from stopping the others."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from analyzer.errors import InputError, reason_of


class Guard:
    """`with guard(path):` turns what goes wrong with a file into a sentence."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self.faults: list[str] = []

    @contextmanager
    def __call__(self, path: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problems.append(str(error))
        except OSError as error:
            self.problems.append(f"{path} cannot be read: {reason_of(error)}.")
        except Exception as error:
            self.faults.append(f"{path}: {describe_fault(error)}")


def describe_fault(error: Exception) -> str:
    """Leaves out the exception's message, which may quote a credential."""
    if os.environ.get("ANALYZE_TRACEBACK"):
        raise error
    return f"internal error ({type(error).__name__}). Please report it, with the output of ANALYZE_TRACEBACK=1."
