"""What a notebook's Python hands to its shell commands: plain variables, and the configs that it saves."""

from __future__ import annotations

import ast
import json
import os
import re
from typing import NamedTuple

from analyzer.inputs.embedded.notebook.magics import CellCode, ShellLine
from analyzer.inputs.embedded.python_file import parsed
from analyzer.inputs.embedded.text import Replacement, after, before, made_up, substituted
from analyzer.source import HOLE, Excerpt, Part, Source

_REFERENCE = r"\{\{|\}\}|\$\$|\$?\{(?P<expression>[^{}\n]+)\}|\$(?P<name>[A-Za-z_][\w.]*)"
_MAX_TEXT_CHARACTERS = 100_000


class _Literal(NamedTuple):
    # A text, a number, a truth value, None, or a list of those. A text has a HOLE for each unknown part.
    data: object
    place: Part


class _Document(NamedTuple):
    """What yaml.safe_load or json.loads made of a text."""

    text: Source


class _OpenFile(NamedTuple):
    name: str


# None is unknown.
_Object = _Literal | _Document | _OpenFile | dict[str, _Literal] | None


class Kernel:
    """Follows the statements at the top level of each cell. Any name that other code may change becomes unknown."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._names: dict[str, _Object] = {}
        self._lines: list[Part] = []
        self._pending: list[ast.stmt] = []
        # By base name.
        self.files: dict[str, Source] = {}

    def enter(self, code: CellCode) -> None:
        self.run_to(len(self._lines))
        self._lines, self._pending = code.python, code.tree.body[::-1] if code.tree else []
        self.files |= {os.path.basename(name): text for name, text in code.written.items()}

    def run_to(self, line_index: int) -> None:
        while self._pending and self._pending[-1].lineno - 1 <= line_index:
            self._run(self._pending.pop())

    def filled(self, line: ShellLine) -> Source:
        """The command with `{expression}` and `$name` replaced, as IPython does before the shell sees it."""
        self.run_to(line.line_index)
        return substituted(line.command, _REFERENCE, self._fill) if line.is_expanded else line.command

    def _fill(self, match: re.Match[str]) -> Replacement:
        text = match["expression"] or match["name"]
        if not text:
            return match[0][0]
        if match[0].startswith("$") and text.partition(".")[0] not in self._names:
            # It is the shell's own variable.
            return None
        tree = parsed(text.strip())
        expression = tree.body[0].value if tree and tree.body and isinstance(tree.body[0], ast.Expr) else None
        if isinstance(expression, ast.Name) and isinstance(value := self._names.get(expression.id), _Literal):
            return [made_up(str(value.data), value.place)]
        return HOLE

    def _run(self, statement: ast.stmt) -> None:
        if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
            self._assign(statement.targets[0], self._value(statement.value), statement)
        elif isinstance(statement, ast.With):
            for item in statement.items:
                if item.optional_vars:
                    self._assign(item.optional_vars, self._value(item.context_expr), statement)
            for inner in statement.body:
                self._run(inner)
        elif not (isinstance(statement, ast.Expr) and self._saves(statement.value)):
            self._forget(statement)

    def _assign(self, target: ast.expr, value: _Object, statement: ast.stmt) -> None:
        if isinstance(target, ast.Name):
            self._names[target.id] = value
            return
        if isinstance(target, ast.Subscript) and isinstance(entries := self._value(target.value), dict):
            key = self._value(target.slice)
            if isinstance(key, _Literal) and isinstance(key.data, str):
                entries[key.data] = self._entry(value, statement, statement)
                return
        self._forget(target)

    def _forget(self, code: ast.AST) -> None:
        for node in ast.walk(code):
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                self._names[node.id] = None
            elif isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.value, ast.Name):
                may_change = isinstance(node, ast.Attribute) or not isinstance(node.ctx, ast.Load)
                if may_change and isinstance(self._names.get(node.value.id), dict | _Document):
                    self._names[node.value.id] = None

    def _saves(self, call: ast.expr) -> bool:
        """Whether it is `json.dump(data, file)`, its YAML form or `file.write(text)`. If so, the file is kept."""
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and call.args):
            return False
        if call.func.attr in ("dump", "safe_dump") and len(call.args) > 1:
            data, file = self._value(call.args[0]), self._value(call.args[1])
        elif call.func.attr == "write":
            data, file = self._value(call.args[0]), self._value(call.func.value)
        else:
            return False
        if not isinstance(file, _OpenFile):
            return False
        # What lies on the disk under that name is not what the notebook wrote.
        self.files[file.name] = self._text_of(data) or Excerpt(self._path, [made_up(HOLE, self._place(call, call))])
        return True

    def _text_of(self, data: _Object) -> Source | None:
        if isinstance(data, _Document):
            return data.text
        if isinstance(data, _Literal) and isinstance(data.data, str):
            return Excerpt(self._path, _spread(data.data, data.place))
        if not isinstance(data, dict) or not data:
            return None
        lines = [made_up(_as_json(key, entry.data), entry.place) for key, entry in data.items()]
        parts = [part for line in lines for part in (before(",\n", line), line)][1:]
        return Excerpt(self._path, [before("{\n", lines[0]), *parts, after("\n}\n", lines[-1])])

    def _value(self, node: ast.expr) -> _Object:
        if isinstance(node, ast.Name):
            return self._names.get(node.id)
        if isinstance(node, ast.JoinedStr):
            return _Literal("".join(map(self._piece, node.values))[:_MAX_TEXT_CHARACTERS], self._place(node, node))
        if isinstance(node, ast.Dict):
            keys = [key.value if isinstance(key, ast.Constant) else None for key in node.keys]
            return self._dictionary([*zip(keys, node.keys, node.values, strict=True)])
        if isinstance(node, ast.Call):
            return self._call(node)
        try:
            return _Literal(json.loads(json.dumps(ast.literal_eval(node))), self._place(node, node))
        except (ValueError, TypeError, SyntaxError, RecursionError):
            return None

    def _call(self, call: ast.Call) -> _Object:
        name = call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")
        if name == "dict" and not call.args:
            return self._dictionary([(keyword.arg, keyword, keyword.value) for keyword in call.keywords])
        first = self._value(call.args[0]) if call.args else None
        if not isinstance(first, _Literal):
            return None
        if name == "open":
            modes = [self._value(mode) for mode in (*call.args[1:2], *(k.value for k in call.keywords))]
            is_written = any(isinstance(mode, _Literal) and mode.data in ("w", "wt", "w+") for mode in modes)
            return _OpenFile(os.path.basename(str(first.data))) if is_written else None
        if name in ("safe_load", "loads") and (text := self._text_of(first)):
            return _Document(text)
        return first._replace(data=str(first.data)) if name == "str" else None

    def _dictionary(self, entries: list[tuple[object, ast.expr | ast.keyword | None, ast.expr]]) -> _Object:
        """Unknown if `**` or a computed key may set any entry."""
        if not all(isinstance(key, str) for key, _, _ in entries):
            return None
        return {str(key): self._entry(self._value(value), start or value, value) for key, start, value in entries}

    def _entry(self, value: _Object, first: ast.AST, last: ast.AST) -> _Literal:
        return _Literal(value.data if isinstance(value, _Literal) else HOLE, self._place(first, last))

    def _piece(self, node: ast.expr) -> str:
        if isinstance(node, ast.Constant):
            return str(node.value)
        is_plain = isinstance(node, ast.FormattedValue) and node.format_spec is None and node.conversion < 0
        value = self._value(node.value) if is_plain and isinstance(node, ast.FormattedValue) else None
        return str(value.data) if isinstance(value, _Literal) else HOLE

    def _place(self, first: ast.AST, last: ast.AST) -> Part:
        start_line = self._lines[getattr(first, "lineno", 1) - 1]
        end_line = self._lines[getattr(last, "end_lineno", 1) - 1]
        start = _offset(start_line, getattr(first, "col_offset", 0))
        return start_line.source.part(start, max(start, _offset(end_line, getattr(last, "end_col_offset", 0))))


def _offset(line: Part, column: int) -> int:
    """Python counts columns in bytes."""
    return min(line.end, line.start + len(line.text.encode()[:column].decode(errors="ignore")))


def _as_json(key: str, data: object) -> str:
    return f"{json.dumps(key)}: {json.dumps(data, ensure_ascii=False)}"


def _spread(text: str, place: Part) -> list[Part]:
    """Each line of a long text is placed at its own line of the literal."""
    written = place.text.split("\n")
    lines = text.split("\n")
    if len(lines) != len(written):
        return [made_up(text, place)]
    parts, start = [], place.start
    for line, original in zip(lines, written, strict=True):
        own = place.source.part(start, start + len(original))
        parts += [own if line == original else made_up(line, own), after("\n", own)]
        start += len(original) + 1
    return parts
