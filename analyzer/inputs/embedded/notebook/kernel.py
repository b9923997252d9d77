"""What a notebook's Python hands to its shell commands: the values of expressions, and the configs that it saves."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from analyzer.files import Workspace
from analyzer.inputs.embedded.notebook.magics import CellCode, ShellLine
from analyzer.inputs.embedded.python_file import parsed
from analyzer.inputs.embedded.text import Replacement, as_lines, made_up, placed_at, substituted
from analyzer.source import HOLE, Part, Source
from analyzer.values import plain

if TYPE_CHECKING:
    from analyzer.inputs.embedded.notebook.probes import Moment

_REFERENCE = r"\{\{|\}\}|\$\$|\$?\{(?P<expression>[^{}\n]+)\}|\$(?P<name>[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*)"
_SAVES_FILE = r"dump\(|\.write\(|\.write_text\("
PROBE = "__shell__"


class Kernel:
    """Evaluates the cells once, with a call of PROBE before each shell line, and only if a launch needs that."""

    def __init__(self, path: str, codes: Sequence[CellCode], workspace: Workspace) -> None:
        self._path = path
        self._codes = codes
        self._workspace = workspace
        self._numbers = {id(line): number for number, line in enumerate(one for code in codes for one in code.shell)}
        self._text = "\n".join(line.text for code in codes for line in code.python)

    def filled(self, line: ShellLine) -> Source:
        """The command with `{expression}` and `$name` replaced, as IPython does before the shell sees it."""

        def fill(match: re.Match[str]) -> Replacement:
            if not (match["expression"] or match["name"]):
                return match[0][0]
            if (expression := self._expression(match)) is None:
                return None if match[0].startswith("$") else HOLE
            moment = self._moments.get(self._numbers[id(line)])
            value = moment.values[self._expressions(line).index(expression)] if moment else None
            if value is None or not value.known:
                return HOLE
            return [placed_at(str(plain(value)), value.spans[0])] if value.spans else str(plain(value))

        return substituted(line.command, _REFERENCE, fill) if line.is_expanded else line.command

    def files_at(self, line: ShellLine) -> Mapping[str, Source]:
        """The files that Python has saved by then, by base name."""
        moment = self._moments.get(self._numbers[id(line)]) if re.search(_SAVES_FILE, self._text) else None
        return moment.files if moment else {}

    @cached_property
    def _assigned(self) -> set[str]:
        return set(re.findall(r"(?m)(?:^[ \t]*|\bfor |, )(\w+) *(?::[^=\n]{1,60})?(?:=(?!=)|,| in )", self._text))

    def _expression(self, match: re.Match[str]) -> str | None:
        """None if it is not Python. `$name` is the shell's own variable unless the notebook has one of that name."""
        text = (match["expression"] or match["name"] or "").strip()
        if not text or (match[0].startswith("$") and text.partition(".")[0] not in self._assigned):
            return None
        return text if "#" not in text and parsed(f"f(({text}), 0)") else None

    def _expressions(self, line: ShellLine) -> list[str]:
        matches = re.finditer(_REFERENCE, line.command.text) if line.is_expanded else ()
        return list(dict.fromkeys(filter(None, map(self._expression, matches))))

    @cached_property
    def _moments(self) -> Mapping[int, Moment]:
        from analyzer.inputs.embedded.notebook.probes import evaluate_probes

        program = as_lines(self._path, (line for code in self._codes for line in self._probed(code)))
        return evaluate_probes(program, PROBE, self._workspace)

    def _probed(self, code: CellCode) -> list[Part]:
        lines = list(code.python)
        for line in reversed(code.shell):
            own = lines[line.line_index]
            indent = own.text[: len(own.text) - len(own.text.lstrip())]
            arguments = "".join(f", ({expression})" for expression in self._expressions(line))
            lines.insert(line.line_index, made_up(f"{indent}{PROBE}({self._numbers[id(line)]}{arguments})", own))
        return lines
