"""Syntax that bash itself refuses."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

from analyzer.findings import Example, Failure, Location, Rule, Severity
from analyzer.shell.limits import LimitError
from analyzer.shell.runtime.machine import Shell
from analyzer.shell.syntax.lexer import QUOTATION, UnclosedError, tokens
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
    elif re.match(r"\s*(?:for|case) +\w+\s*$", line_before):
        start = code.text.rfind(line_before, 0, fault.start)
        locations.append(Location(code.span(start, start + len(line_before)), "this is not finished"))
    if (opening := lone or node.at).text in ("'", '"'):
        locations += _end_of_continued_lines(opening)
    finding = SYNTAX_ERROR.finding(
        f"bash stops with a syntax error: {cause}", locations, [f"`bash -n {span.path}` checks the syntax"]
    )
    shell.stop(Failure(finding, ("syntax error", "unexpected EOF")))
    # This says more than the note on what could not be read.
    shell.refused_files.add(span.path)
    shell.notes.pop(span.path, None)


def _end_of_continued_lines(quote: Stretch) -> list[Location]:
    """A quote that opens a command of several lines most likely lacks its partner on the last of them."""
    lines = re.compile(r"(?:.*\\\r?\n)+[ \t]*(.*\S)").match(quote.code.text, quote.start)
    return [Location(quote.code.span(*lines.span(1)), "the continued lines end here")] if lines else []


def _lone_quote(node: Refused) -> Stretch | None:
    """The first quote that is closed, lines later, by what looks like the opening of another text."""
    code, fault = node.at.code, node.fault
    for quoted in _quotations(code.text[: fault.start]):
        start, end = quoted.span()
        # Before the command that bash refuses, the quote must also look like the end of a text.
        is_suspect = start >= fault.command_start or code.text[start - 1].isalnum()
        if (
            is_suspect
            and quoted[0][0] != "\\"
            and "\n" in quoted[0]
            and re.match(r"[ =(]\S[\w$/.{-]", code.text[end - 2 : end + 1])
        ):
            return Stretch(code, start, start + 1)
    return None


def _quotations(text: str) -> Iterator[re.Match[str]]:
    """The quoted texts in words, which leaves out comments and here-documents."""
    position = 0
    with suppress(UnclosedError, LimitError):
        for token in tokens(text):
            yield from QUOTATION.finditer(text, token.start, token.end)
            position = token.end
    yield from QUOTATION.finditer(text, position)
