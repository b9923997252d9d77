"""A cell as IPython reads it: Python, shell commands, and magics that set up either."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from analyzer.inputs.embedded.python_file import parsed
from analyzer.inputs.embedded.text import after, as_lines, before, line_part, made_up
from analyzer.source import Excerpt, Part, Source

_CELL_MAGIC = r"\s*%%(?P<name>\w+)(?P<arguments>[^\n]*)\n?"
_RUNS_PYTHON = ("time", "capture", "timeit", "prun", "wandb")
# IPython also runs `pip` and `cd` without their percent sign.
_LINE_MAGIC = r"(?P<indent>[ \t]*)(?P<target>[\w, ]+= *(?=!))?(?:(?P<mark>!+|%)(?![=\s%]*$|=)|(?=(?:pip|cd|ls) [^=]))"
_ENVIRON = (
    r"""os\.environ\[["'](?P<name>\w+)["']\] *= *"""
    r"""(?:["'](?P<literal>[^"'{$]*)["']\s*(?:#.*)?$|(?P<expression>[^#{}'\n]+))"""
)


class ShellLine(NamedTuple):
    command: Source
    # The index of the line that stands in its place in the cell's Python.
    line_index: int
    # Whether IPython fills in `{name}` and `$name` first, as it does not under %%bash.
    is_expanded: bool = True
    # Whether it changes the notebook's own process, as %cd and %env do, and not a shell that ends with the line.
    lasts: bool = False


class CellCode(NamedTuple):
    # With `pass` for each magic. Empty if it is not valid Python, since such a cell does not run either.
    python: list[Part]
    tree: ast.Module | None
    shell: list[ShellLine]
    # The file that %%writefile makes, by its name.
    written: dict[str, Source]


def read_cell(code: Source) -> CellCode:
    magic = re.match(_CELL_MAGIC, code.text)
    if magic and magic["name"] not in _RUNS_PYTHON:
        return _cell_magic(code, magic)
    first = code.line_index(magic.end()) if magic and magic[0].endswith("\n") else len(code.lines) if magic else 0
    # IPython drops the indentation of a cell's first line from every line.
    top = next((line for line in code.lines[first:] if line.strip()), "")
    margin = top[: len(top) - len(top.lstrip())]
    indexes = range(first, len(code.lines))
    lines = [line_part(code, index, len(margin) if code.lines[index].startswith(margin) else 0) for index in indexes]
    shell: list[ShellLine] = []
    if (tree := _parsed(lines)) is None:
        lines, shell = _without_magics(lines)
        tree = _parsed(lines)
    if tree is None:
        return CellCode([], None, [], {})
    return CellCode(lines, tree, sorted([*_exports(tree, lines), *shell], key=lambda one: one.line_index), {})


def _parsed(lines: list[Part]) -> ast.Module | None:
    # Python would count a lone carriage return as a line.
    return parsed("\n".join(line.text.replace("\r", " ") for line in lines))


def _cell_magic(code: Source, magic: re.Match[str]) -> CellCode:
    body = Excerpt(code.path, [code.part(magic.end(), len(code.text))])
    name, arguments = magic["name"], magic["arguments"].split()
    if name in ("bash", "sh", "shell") or (name == "script" and arguments[:1] in (["bash"], ["sh"])):
        # Colab's %%shell fills in variables, and the others leave the text to the shell.
        line = ShellLine(body, 0, is_expanded=name == "shell")
        return CellCode([made_up("pass", line_part(code, 0))], None, [line], {})
    is_written_whole = name in ("writefile", "file") and len(arguments) == 1
    return CellCode([], None, [], {arguments[0].strip("\"'"): body} if is_written_whole else {})


def _without_magics(lines: list[Part]) -> tuple[list[Part], list[ShellLine]]:
    python: list[Part] = []
    shell: list[ShellLine] = []
    while len(python) < len(lines):
        line = lines[index := len(python)]
        magic = re.match(_LINE_MAGIC, line.text)
        if magic is None or (magic["mark"] == "%" and not line.text[magic.end()].isalpha()):
            python.append(line)
            continue
        end = index + 1
        while end < len(lines) and lines[end - 1].text.endswith("\\"):
            end += 1
        rest = line.source.part(line.start + magic.end(), line.end)
        if magic["mark"] == "%" and rest.text.startswith("time "):
            python.append(made_up(magic["indent"] + rest.text.removeprefix("time ").lstrip(), line))
            continue
        python.append(made_up(magic["indent"] + (f"{magic['target']}input()" if magic["target"] else "pass"), line))
        python += [after("", later) for later in lines[index + 1 : end]]
        command = as_lines(line.source.path, [rest, *lines[index + 1 : end]])
        shell += [ShellLine(command, index)] if magic["mark"] in ("!", "!!") else _line_magic(command, index)
    return python, shell


def _line_magic(command: Source, index: int) -> list[ShellLine]:
    name = "".join(command.text.split()[:1])
    if name in ("pip", "cd"):
        return [ShellLine(command, index, lasts=name == "cd")]
    if name == "run":
        rest = command.part(len(name), len(command.text))
        return [ShellLine(Excerpt(command.path, [made_up("python", command.part(0, len(name))), rest]), index)]
    variable = re.match(r"(?:set_)?env +(\w+)(?: *= *| +)([^\n']*)$", command.text)
    if variable is None:
        return []
    return [_export(command.part(*variable.span(1)), command.part(*variable.span(2)), index)]


def _exports(tree: ast.Module, lines: list[Part]) -> list[ShellLine]:
    """`os.environ["NAME"] = VALUE` reaches the shell commands below it."""
    exports = []
    for statement in tree.body:
        line = lines[statement.lineno - 1]
        if line.is_verbatim and (match := re.match(_ENVIRON, line.text)):
            code = Excerpt(line.source.path, [line])
            if match["literal"] is None:
                value = made_up(f"{{{match['expression']}}}", code.part(*match.span("expression")))
            else:
                value = code.part(*match.span("literal"))
            exports.append(_export(code.part(*match.span("name")), value, statement.lineno - 1))
    return exports


def _export(name: Part, value: Part, index: int) -> ShellLine:
    parts = [before("export ", name), name, before("='", value), value, after("'\n", value)]
    return ShellLine(Excerpt(name.source.path, parts), index, lasts=True)
