"""A notebook's JSON as code cells, each line of which knows its line in the file as saved."""

from __future__ import annotations

import json
import json.scanner
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple

import webencodings

from analyzer.errors import InputError
from analyzer.source import Source, Span

# Pictures in the outputs make real notebooks tens of megabytes large.
MAX_NOTEBOOK_BYTES = 128 * 2**20


class _SavedText(str):
    line: int


class CellText(Source):
    """A cell's code, or one of its outputs."""

    def __init__(self, path: str, cell: int, saved: object) -> None:
        pieces = [one for one in (saved if isinstance(saved, list) else [saved]) if isinstance(one, _SavedText)]
        # JSON can spell half of a surrogate pair, which no report could print.
        super().__init__(path, "".join(pieces).encode(errors="replace").decode())
        self._cell = cell
        self._saved_lines: list[int] = []
        is_at_line_start = True
        for piece in filter(None, pieces):
            self._saved_lines += [piece.line] * (piece.count("\n", 0, -1) + (1 if is_at_line_start else 0))
            is_at_line_start = piece.endswith("\n")

    def span(self, start: int, end: int) -> Span:
        own = super().span(start, end)
        saved = self._saved_lines or [1]
        line, end_line = (saved[min(number, len(saved)) - 1] for number in (own.line, own.end_line))
        # Several lines of a cell may be saved as one, and then the span must end with the first of them.
        end_column = len(own.text) + 1 if line == end_line and own.line != own.end_line else own.end_column
        return own._replace(line=line, end_line=end_line, end_column=end_column, cell=self._cell, cell_line=own.line)


class Output(NamedTuple):
    # `stream`, `error`, `html`, `widget` or `text`.
    kind: str
    text: CellText


class Cell(NamedTuple):
    code: CellText
    outputs: list[Output]


class Notebook(NamedTuple):
    cells: list[Cell]
    # Where it says that it runs on Colab with a GPU. Colab's machines have exactly one.
    colab_gpu: Span | None


def read_saved(path: str, head: bytes, rest: BinaryIO) -> Source:
    data = head + rest.read(MAX_NOTEBOOK_BYTES + 1 - len(head))
    if len(data) > MAX_NOTEBOOK_BYTES:
        raise InputError(f"{path} is larger than {MAX_NOTEBOOK_BYTES // 2**20} MiB, the limit for a notebook.")
    return Source(path, webencodings.decode(data, "utf-8")[0])


def read_notebook(source: Source) -> Notebook:
    """Raises InputError if it is no notebook of format 4."""
    document = _parse(source)
    if not isinstance(document, dict) or not isinstance(document.get("cells"), list):
        raise InputError(f"{source.path} is no notebook of format 4: it has no list of cells.")
    cells = [
        Cell(CellText(source.path, number, cell.get("source")), list(_outputs(source.path, number, cell)))
        for number, cell in enumerate(document["cells"], 1)
        if isinstance(cell, dict) and cell.get("cell_type") == "code"
    ]
    metadata = _mapping(document.get("metadata"))
    accelerator, colab_gpu = metadata.get("accelerator"), None
    if accelerator == "GPU" and "colab" in metadata and "kaggle" not in metadata:
        line = source.lines[accelerator.line - 1]
        text = line if len(line) < 200 else '"accelerator": "GPU"'
        colab_gpu = Span(source.path, accelerator.line, text.find('"') + 1, accelerator.line, len(text) + 1, text)
    return Notebook(cells, colab_gpu)


def _parse(source: Source) -> object:
    decoder: Any = json.JSONDecoder(strict=False, parse_int=float)
    scan_string: Callable[[str, int, bool], tuple[str, int]] = decoder.parse_string
    line, counted = 1, 0

    def parse_string(text: str, start: int, strict: bool) -> tuple[str, int]:
        nonlocal line, counted
        content, end = scan_string(text, start, strict)
        line, counted = line + text.count("\n", counted, start), start
        saved = _SavedText(content)
        saved.line = line
        return saved, end

    # Only the scanner that is written in Python calls a decoder's own parse_string.
    decoder.parse_string = parse_string
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    try:
        return decoder.decode(source.text)
    except json.JSONDecodeError as error:
        raise InputError(f"{source.path}:{error.lineno} is not valid JSON: {error.msg.lower()}.") from error
    except RecursionError as error:
        raise InputError(f"{source.path} is nested too deeply to be a notebook.") from error


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _outputs(path: str, number: int, cell: dict[str, Any]) -> Iterator[Output]:
    saved = cell.get("outputs")
    for output in map(_mapping, saved if isinstance(saved, list) else ()):
        data = _mapping(output.get("data"))
        if output.get("output_type") == "stream":
            yield Output("stream", CellText(path, number, output.get("text")))
        elif output.get("output_type") == "error":
            entries = output.get("traceback")
            # The last entry is the exception's own line. The frames before it are in IPython's format.
            last = entries[-1] if isinstance(entries, list) and entries else output.get("ename")
            yield Output("error", CellText(path, number, last))
        elif "application/vnd.jupyter.widget-view+json" in data:
            yield Output("widget", CellText(path, number, data.get("text/plain")))
        elif "text/html" in data:
            yield Output("html", CellText(path, number, data["text/html"]))
        else:
            yield Output("text", CellText(path, number, data.get("text/plain")))
