"""The launches of a notebook: each cell that trains in Python, and each that runs a launch in a shell."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from analyzer.files import Workspace
from analyzer.inputs.embedded.model import Embedded
from analyzer.inputs.embedded.notebook.cells import Cell, Notebook, read_notebook
from analyzer.inputs.embedded.notebook.kernel import Kernel
from analyzer.inputs.embedded.notebook.magics import CellCode, read_cell
from analyzer.inputs.embedded.notebook.outputs import log_of
from analyzer.inputs.embedded.notebook.training import TrainingFinder
from analyzer.inputs.embedded.placeholders import with_placeholders_unknown
from analyzer.inputs.embedded.prefilter import has_launch
from analyzer.inputs.embedded.python_file import launch_of
from analyzer.inputs.embedded.text import (
    after,
    as_lines,
    in_subshell,
    made_up,
    under_their_names,
    whole,
    with_folders_at_hand,
)
from analyzer.source import Excerpt, Part, Source
from analyzer.values import Origin, Value

_COUNTS_PROCESSES = r"nproc|num_processes|num_gpus|multi_gpu|CUDA_VISIBLE_DEVICES|NPROC|config_file"


def extract(source: Source, workspace: Workspace, is_searched: bool) -> Iterator[Embedded]:
    """A search reads no outputs, since they are the log of an old run."""
    notebook = read_notebook(source)
    if is_searched:
        notebook = notebook._replace(cells=[cell._replace(outputs=[]) for cell in notebook.cells])
    return _Walk(source.path, notebook, workspace).launches()


class _Walk:
    def __init__(self, path: str, notebook: Notebook, workspace: Workspace) -> None:
        self._path = path
        self._notebook = notebook
        self._workspace = workspace
        self._codes = [read_cell(cell.code) for cell in notebook.cells]
        self._kernel = Kernel(path, self._codes, workspace)
        commands = (line.command.text for code in self._codes for line in code.shell)
        self._has_shell_launch = any(has_launch(text) or text.startswith(("{", "$")) for text in commands)
        # What the cells so far leave to later ones.
        self._python: list[Part] = []
        self._set_up: list[Part] = []
        self._files: dict[str, Source] = {}
        self._earlier: list[Cell] = []

    def launches(self) -> Iterator[Embedded]:
        finder = TrainingFinder()
        for cell, code in zip(self._notebook.cells, self._codes, strict=True):
            self._files |= {os.path.basename(name): text for name, text in code.written.items()}
            found = list(self._shell_launch(cell, code))
            lines = list(code.python)
            if training := list(finder.statements(code.tree)) if code.tree else []:
                found.append(self._python_launch(cell, code))
            # A later run is read without this one.
            for statement in training:
                first, end = statement.lineno - 1, statement.end_lineno or statement.lineno
                lines[first:end] = [made_up("pass", lines[first]), *(after("", one) for one in lines[first + 1 : end])]
            self._python += lines
            self._earlier += [] if found else [cell]
            yield from found

    def _python_launch(self, cell: Cell, code: CellCode) -> Embedded:
        python = as_lines(self._path, [*self._python, *code.python])
        set_up = [part for part in self._set_up if not part.text.startswith("cd ")]
        launch = launch_of(python, set_up, os.path.basename(self._path))
        written = {**under_their_names(python.text, self._files), **launch.written}
        return launch._replace(written=written, gpus=self._gpus(), log=log_of(cell, self._earlier))

    def _shell_launch(self, cell: Cell, code: CellCode) -> Iterator[Embedded]:
        parts, launches = list(self._set_up), False
        for line in code.shell:
            is_install = bool(re.search(r"pip3? install ", line.command.text))
            is_launch = has_launch(line.command.text) and "-m pip" not in line.command.text
            if not (is_launch or is_install or line.lasts or line.command.text.startswith(("{", "$"))):
                continue
            # Set-up is filled in only for a launch, since most notebooks have none and need no evaluation.
            command = self._kernel.filled(line) if self._has_shell_launch else line.command
            is_launch = is_launch or (not is_install and has_launch(command.text))
            own = [whole(command)] if line.lasts else in_subshell(whole(command))
            parts += own
            if is_launch:
                launches = True
                self._files |= self._kernel.files_at(line)
            elif is_install or line.lasts:
                self._set_up += own
        if launches:
            yield self._script(parts)._replace(log=log_of(cell, self._earlier))

    def _script(self, parts: Sequence[Part]) -> Embedded:
        written = under_their_names("".join(part.text for part in parts), self._files)
        # The notebook's own files are known by name alone, so the folder must stay where it is.
        kept = [part for part in parts if not (written and part.text.startswith("cd "))]
        script = with_folders_at_hand(with_placeholders_unknown(Excerpt(self._path, kept)), self._workspace)
        gpus = None if re.search(_COUNTS_PROCESSES, script.text) else self._gpus()
        return Embedded(script, gpus=gpus, written=written)

    def _gpus(self) -> Value | None:
        place = self._notebook.colab_gpu
        return None if place is None else Value(1, Origin.ASSUMED, (place,), unit="GPUs")
