"""Command substitutions that do not give what was meant."""

from __future__ import annotations

import re
from collections.abc import Iterator

from analyzer.findings import Edit, Finding, Fix, Location
from analyzer.shell.checks.outline import Outline
from analyzer.shell.expansion.fatal_errors import BAD_ARITHMETIC, STOPS_EARLY

_TERM = r"(?:\$\{\w+\}|\$?\w+)"
# A minus or a slash without blanks is more likely part of a program's path or of an option.
_SUM_AS_COMMAND = rf"\$\((?!\() *({_TERM})(?:(?: *[*+] *| +[-/%] +){_TERM})+ *\)"
_SEARCH = r'"?\$\((?:[^|]*\| *)*e?grep\b[^|]*(\|.*)?\)"?'


def sums_run_as_commands(outline: Outline) -> Iterator[Finding]:
    for code in outline.reaching_code:
        for match, at in outline.find(_SUM_AS_COMMAND, code):
            first = match[1]
            if first.startswith("$") or first.isdecimal() or first in outline.names_set:
                fix = Fix("write `$(( ))`", (Edit(at.span, f"$({at.text[1:]})"),), is_safe=True)
                stops = outline.has_option("e", "errexit", at.start)
                effect = "`set -e` ends the script" if stops else "its value is empty"
                yield BAD_ARITHMETIC.finding(
                    f"with single parentheses bash runs this sum as a command, which fails, so {effect}",
                    [Location(at.span)],
                    [f"write {fix.edits[0].text}"],
                    fixes=[fix],
                )


def searches_that_end_the_script(outline: Outline) -> Iterator[Finding]:
    """`X=$(grep ...)` under `set -e`, where the script goes on to handle an empty X."""
    for assignment in outline.assignments if "grep" in outline.text else ():
        search, statement = re.fullmatch(_SEARCH, assignment.value.text), assignment.statement
        start, end = assignment.at.start, assignment.at.end
        if not search or statement.head or statement.is_conditional or statement.is_in_function or "||" in search[0]:
            continue
        # Only the last command of a pipeline gives the status, unless `pipefail` is on.
        is_status_lost = bool(search[1]) and "pipefail" not in outline.text[:start]
        is_before_launch = any(at.start > end for at in outline.launch_statements)
        if is_status_lost or not is_before_launch or not outline.has_option("e", "errexit", start):
            continue
        test = re.compile(rf'\[ +-[nz] +"?\$\{{?{assignment.name}\b').search(outline.text, end)
        handling = re.split(r"\bfi\b", outline.text[test.end() :], maxsplit=1)[0] if test else ""
        if test and not re.search(r"\bexit\b", handling):
            value = assignment.value
            closing = value.part(value.text.rindex(")"), value.text.rindex(")"))
            yield STOPS_EARLY.finding(
                "when grep finds nothing its status is 1, so `set -e` stops the script here without a message",
                [Location(value.span), Location(outline.code.span(*test.span()), "meant to handle that case")],
                ["add `|| true` after the grep"],
                subject=assignment.name,
                fixes=[Fix("add `|| true`", (Edit(closing.span, " || true"),), is_safe=True)],
            )
