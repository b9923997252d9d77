"""Syntax that bash itself refuses."""

from __future__ import annotations

import re

from analyzer.findings import Example, Failure, Location, Rule, Severity
from analyzer.shell.runtime.machine import Shell
from analyzer.shell.syntax.nodes import Refused
from analyzer.shell.text import Stretch

SYNTAX_ERROR = Rule(
    "bash-syntax-error",
    Severity.ERROR,
    "Bash refuses the script",
    "A quote, a bracket or a block is not closed, or a word stands where bash allows none. Bash runs the commands"
    " before that one and then stops. `bash -n SCRIPT` confirms it without running anything.",
    fires=Example('NAME="first try\npython train.py --run_name $NAME\n'),
    quiet=Example('NAME="first try"\npython train.py --run_name "$NAME"\n'),
)

_OTHER_INTERPRETER = r"#!.*\b(?:zsh|t?csh|fish|m?ksh|python[\d.]*|perl|expect|xonsh|pwsh|bats)\b"
# Jinja, Mako and the like fill these in before bash sees the text.
_TEMPLATE_MARKS = r"\{%|<%|\{\{[^{}\n]*[( ][^{}\n]*\}\}"
_PLACEHOLDER = r"<[^<>\n]*>"


def is_bash(text: str) -> bool:
    """Whether the text is meant for bash as it stands, and is neither a template nor for another interpreter."""
    return not re.match(_OTHER_INTERPRETER, text) and not re.search(_TEMPLATE_MARKS, text)


def report_syntax_error(shell: Shell, node: Refused) -> None:
    code, fault = node.at.code, node.fault
    span = node.at.span
    line_before = code.text[: fault.start].rpartition("\n")[0].rpartition("\n")[2]
    lines = line_before + span.text if line_before.rstrip().endswith("\\") else span.text
    if shell.is_excerpt or not is_bash(code.text) or re.search(_PLACEHOLDER, lines):
        return
    cause, locations = fault.cause, [Location(span)]
    if lone := _lone_quote(node):
        cause = "this quote has no partner, so the later ones pair up wrongly"
        locations = [Location(lone.span, "opens a text"), Location(span, "bash gives up here")]
    finding = SYNTAX_ERROR.finding(
        f"bash stops with a syntax error: {cause}", locations, [f"`bash -n {span.path}` checks the syntax"]
    )
    shell.stop(Failure(finding, ("syntax error", "unexpected EOF")))
    # This says more than the note on what could not be read.
    shell.refused_files.add(span.path)
    shell.notes.pop(span.path, None)


def _lone_quote(node: Refused) -> Stretch | None:
    """The first quote that is closed, lines later, by what looks like the opening of another text."""
    code, fault = node.at.code, node.fault
    pieces = re.compile(r"""\\.|(?<!\S)#[^\n]*|'[^']*'|"(?:[^"\\]|\\.)*\"""", re.S)
    for piece in pieces.finditer(code.text, fault.command_start):
        if piece.start() >= fault.start:
            break
        is_multiline_text = piece[0][0] in "\"'" and "\n" in piece[0]
        if is_multiline_text and re.match(r"[ =(]\S[\w$/.{-]", code.text[piece.end() - 2 : piece.end() + 1]):
            return Stretch(code, piece.start(), piece.start() + 1)
    return None
