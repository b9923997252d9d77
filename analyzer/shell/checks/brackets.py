"""Tests in square brackets that bash cannot work out."""

from __future__ import annotations

import re
from collections.abc import Iterator

from analyzer.findings import Edit, Example, Finding, Fix, Location, Rule, Severity
from analyzer.shell.checks.outline import MENTIONS_LAUNCH, REDIRECT_IN_TEST, Outline
from analyzer.shell.text import Stretch

_GUARDED = "STAGE=2\nif {}; then\n  torchrun --nproc_per_node 2 train.py\nfi\n"
MALFORMED_TEST = Rule(
    "malformed-test",
    Severity.WARNING,
    "A test that decides about a launch does not test what it says",
    "`[` is a command, so it needs a blank after it and a `]` of its own as its last word. Otherwise bash prints an"
    " error, takes the test for false and goes on. Inside `[ ]`, `>` writes a file and compares nothing.",
    fires=Example(_GUARDED.format("[ $STAGE -ge 2]")),
    quiet=Example(_GUARDED.format("[ $STAGE -ge 2 ]")),
)


def malformed_tests(outline: Outline) -> Iterator[Finding]:
    for statement in outline.statements:
        words, guarded = statement.node.words, statement.guarded
        if guarded is None or not re.match(r"\[(?!\[)", statement.head) or not _decides_launch(guarded, outline):
            continue
        last = words[-1].text.rstrip("\r")
        if found := next(outline.find(REDIRECT_IN_TEST, statement.node.at), None):
            yield _redirect(*found)
            continue
        if statement.head != "[":
            cause, edit = "no blank follows its `[`", Edit(words[0].part(1, 1).span, " ")
        elif last.endswith("]") and last != "]" and "[" not in last:
            cause, edit = "no blank stands before its `]`", Edit(words[-1].part(len(last) - 1, len(last) - 1).span, " ")
        elif last != "]":
            cause, edit = "it has no closing `]`", None
        else:
            continue
        advice = "write the blank" if edit else "close each test with ` ]`, also before `&&` and `||`"
        fixes = [Fix(advice, (edit,), is_safe=True)] if edit else []
        message = f"this test fails with an error and counts as false: {cause}"
        yield MALFORMED_TEST.finding(message, [Location(statement.node.at.span)], [advice], fixes=fixes)


def _redirect(match: re.Match[str], at: Stretch) -> Finding:
    span, meant = at.code.span(*match.span(1)), "-gt" if match[1] == ">" else "-lt"
    outcome = "writes to" if match[1] == ">" else "reads"
    message = f"inside `[ ]`, `{match[1]}` {outcome} a file named {match[2]}, and compares nothing"
    fix = Fix(f"write {meant}", (Edit(span, meant),), is_safe=True)
    return MALFORMED_TEST.finding(message, [Location(span)], [fix.description], fixes=[fix])


def _decides_launch(guarded: Stretch, outline: Outline) -> bool:
    inside = (one.name for one in outline.assignments if guarded.start <= one.at.start < guarded.end)
    return bool(re.search(MENTIONS_LAUNCH, guarded.text)) or not outline.reaching.isdisjoint(inside)
