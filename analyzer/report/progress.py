"""A progress bar for long work. It appears only on a terminal, and only once the work has proved slow."""

from __future__ import annotations

import sys
import time
from typing import TYPE_CHECKING

from analyzer.report.common import printable

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE_SECONDS = 0.4


class ProgressBar:
    def __init__(self) -> None:
        self._due = time.monotonic() + _PATIENCE_SECONDS if sys.stderr and sys.stderr.isatty() else float("inf")
        self._bar: Progress | None = None

    def __enter__(self) -> ProgressBar:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def __call__(self, label: str, done: int, total: int) -> None:
        if time.monotonic() < self._due:
            return
        self._bar = self._bar or _start()
        self._bar.update(self._bar.task_ids[0], description=printable(label), completed=done, total=total or None)


def _start() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True)
    bar.add_task("")
    bar.start()
    return bar
