"""A run folder, or a structured file that is given by itself, to its records."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import BinaryIO, NamedTuple

from analyzer.errors import InputError
from analyzer.files import Files
from analyzer.inputs.run_folders import lightning, tensorboard, trainer, trainer_wrappers, wandb, wandb_journal
from analyzer.inputs.run_folders.find import RunFolder, Tool
from analyzer.inputs.run_folders.reading import Reader, Reading, RunFile
from analyzer.logs.records import RunRecord

_BLANK_BYTES = 5


class Console(NamedTuple):
    """Printed output that a tool has kept of its own run."""

    path: str
    open: Callable[[], BinaryIO]


def read_folder(folder: RunFolder, reading: Reading) -> list[RunRecord]:
    module = import_module(f"{__package__}.{folder.tool.value}")
    records: list[RunRecord] = module.read_folder(folder.path, reading.files.list_folder(folder.path), reading)
    return [*records, *(record for part in folder.parts for record in read_folder(part, reading))]


def consoles_of(folder: RunFolder, files: Files) -> Iterator[Console]:
    for part in folder.parts:
        yield from consoles_of(part, files)
    if folder.tool is not Tool.WANDB:
        return
    names = files.list_folder(folder.path)
    path = os.path.join(wandb.files_folder(folder.path, names), wandb.CONSOLE)
    # Old clients write a few blank lines where nothing was printed.
    if files.size(path) > _BLANK_BYTES:
        yield Console(path, RunFile(path, files).open)
    elif journal := wandb.journal_of(folder.path, names, files):
        yield from console_in(journal, files)


def console_in(path: str, files: Files) -> Iterator[Console]:
    """The output that a structured file holds, if it is of a kind that does."""
    try:
        printed = wandb_journal.console_of(RunFile(path, files)) if path.endswith(".wandb") else b""
    except InputError:
        # Reading its record says so.
        return
    if printed.strip():
        yield Console(path, lambda: io.BytesIO(printed))


def reader_of(path: str) -> Reader:
    """For a file that `is_record_name`, or whose text shows that it is Trainer's state."""
    name = os.path.basename(path).lower()
    if name.startswith(tensorboard.EVENTS):
        return tensorboard.read_events
    if name.endswith(".wandb"):
        return wandb_journal.read_journal
    readers = {
        trainer.ARGUMENTS: trainer.read_arguments,
        trainer_wrappers.LLAMA_FACTORY_LOG: trainer_wrappers.read_llama_factory_log,
        trainer_wrappers.SWIFT_LOG: trainer_wrappers.read_swift_log,
        lightning.METRICS: lightning.read_metrics,
    }
    return readers.get(name, trainer.read_state)
