"""Python that is given without a launch script is taken to be run as `python FILE`."""

from __future__ import annotations

import ast
import re
import shlex
import warnings
from collections.abc import Sequence

from analyzer.inputs.embedded.model import Embedded, Form
from analyzer.inputs.embedded.text import made_up
from analyzer.source import Excerpt, Part, Source

# A tree takes up to 300 times the memory of its text.
_MAX_PARSED_CHARACTERS = 500_000
# Where the run is reported: the first of these that the file has.
_TRAINING_LINES = (
    r"\w*(?:TrainingArguments|(?:SFT|DPO|GRPO|KTO|RLOO|ORPO|CPO|PPO|Reward)Config)\(",
    r"\w*Trainer\(",
    r"\w+\.backward\(",
    r"if __name__",
)


def parsed(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text) if len(text) <= _MAX_PARSED_CHARACTERS else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def launch_of(python: Source, set_up: Sequence[Part] = (), name: str = "") -> Embedded:
    """`name` is for Python that is no file of its own. `set_up` is shell text that comes first."""
    written = {name: python} if name else {}
    name = name or python.path
    command = made_up(f"python {shlex.quote('./' + name if name.startswith('-') else name)}\n", _training_line(python))
    script = Excerpt(python.path, [*set_up, command])
    return Embedded(script, Form.PYTHON, written=written, python=python)


def _training_line(python: Source) -> Part:
    """The last one, since a notebook's earlier cells may hold an earlier run."""
    for pattern in _TRAINING_LINES:
        if found := [*re.finditer(rf"(?m)^(?![ \t]*(?:class|def) )[^#\n]{{0,200}}?\b({pattern})", python.text)]:
            return python.part(*found[-1].span(1))
    return python.part(0, len(python.lines[0]))
