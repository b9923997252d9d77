"""A cell's saved outputs as the lines that the same run would print in a terminal."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from analyzer.inputs.embedded.notebook.bars import NOTEBOOK_BAR, as_tqdm
from analyzer.inputs.embedded.notebook.cells import Cell, Output
from analyzer.inputs.embedded.text import as_lines, made_up
from analyzer.source import Part, Source

_TRAIN_OUTPUT = r"TrainOutput\(global_step=(?P<step>\d+),.{0,200}?metrics=(?P<metrics>\{[^{}]*\})"
_BAR_AT_ZERO = r" 0(?:\.00)?/\S+ \[00:00<\?|\| 0/\? |\b0it \[00:00"
# What the cells before a run may say about it. Their bars and errors are their own.
_SET_UP_LINES = r"Unsloth|We will change the batch size|Successfully installed|Transformers: \d|Num GPUs"


def log_of(cell: Cell, earlier: Sequence[Cell]) -> Source | None:
    """None if the cell was saved without outputs."""
    lines = list(_own_lines(cell.outputs))
    if not any(line.text.strip() for line in lines):
        return None
    streams = (output.text for one in earlier for output in one.outputs if output.kind == "stream")
    set_up = [line for text in streams for line in _lines(text) if re.search(_SET_UP_LINES, line.text[:300])]
    return as_lines(cell.code.path, [*(line for line in set_up if "%|" not in line.text), *lines])


def _own_lines(outputs: Sequence[Output]) -> Iterator[Part]:
    """A bar is redrawn in place, so it shows its last state wherever it stands. It goes after what was printed."""
    bar = _furthest_html_bar(outputs)
    has_records = any("{'loss'" in output.text.text for output in outputs if output.kind == "stream")
    for output in outputs:
        if output.kind == "stream":
            yield from _lines(output.text)
        elif output.kind == "widget":
            yield from _widget_lines(output.text, has_records and bar is None)
    if bar:
        yield bar
    for output in outputs:
        if output.kind == "text" and (result := re.search(_TRAIN_OUTPUT, output.text.text, re.DOTALL)):
            yield made_up(" ".join(result["metrics"].split()), output.text.part(result.start(), result.end("step")))
        elif output.kind == "error" and (lines := list(_lines(output.text))):
            yield made_up("Traceback (most recent call last):", lines[0])
            yield made_up('  File "<cell>", line 1, in <module>', lines[0])
            yield from lines


def _lines(text: Source) -> Iterator[Part]:
    for index, line in enumerate(text.lines):
        if line or index + 1 < len(text.lines):
            yield text.part(text.offset(index), text.offset(index, len(line)))


def _widget_lines(text: Source, has_records: bool) -> Iterator[Part]:
    """A widget's text is saved when it is made, so it always says 0. Only the total of Trainer's own is of use."""
    if not re.search(_BAR_AT_ZERO, text.text):
        yield from _lines(text)
    elif has_records and (bar := re.match(r" *0%\|[^|]*\| (0/(\d+))", text.text)):
        yield made_up(f"Total optimization steps = {bar[2]}", text.part(*bar.span(1)))


def _furthest_html_bar(outputs: Sequence[Output]) -> Part | None:
    """Colab may also keep a stale copy."""
    found = ((one.text, re.search(NOTEBOOK_BAR, one.text.text)) for one in outputs if one.kind == "html")
    bars = [(text, match) for text, match in found if match and "<progress" in text.text]
    if not bars:
        return None
    last_total = bars[-1][1]["total"]
    text, bar = max((one for one in bars if one[1]["total"] == last_total), key=lambda one: int(one[1]["step"]))
    return made_up(as_tqdm(bar), text.part(*bar.span()))
