"""Tests in square brackets that bash cannot work out."""

from __future__ import annotations

import re
from collections.abc import Iterator

from analyzer.findings import Edit, Example, Finding, Fix, Location, Rule, Severity
from analyzer.shell.checks.outline import MENTIONS_LAUNCH, Outline, Statement
from analyzer.shell.text import Stretch

_GUARDED = "STAGE=2\nif {}; then\n  torchrun --nproc_per_node 2 train.py\nfi\n"
MALFORMED_TEST = Rule(
    "malformed-test",
    Severity.WARNING,
    "A test that decides about a launch does not test what it says",
    "`[` is a command, so it needs a blank after it and a `]` of its own as its last word. Otherwise bash prints an"
    " error, takes the test for false and goes on. Inside `[ ]`, `>` writes a file, `*` is no pattern,"
    " and a name without a dollar sign is only a word.",
    fires=Example(_GUARDED.format("[ $STAGE -ge 2]")),
    quiet=Example(_GUARDED.format("[ $STAGE -ge 2 ]")),
)


def malformed_tests(outline: Outline) -> Iterator[Finding]:
    for statement in outline.statements:
        guarded = statement.guarded
        if guarded is None or not statement.head.startswith("[") or not _decides_launch(guarded, outline):
            continue
        at, finding = statement.node.at, None
        if not statement.head.startswith("[["):
            finding = _unclosed(statement) or _redirect(at, outline) or _pattern(at, outline)
        if finding := finding or _bare_name(at, outline) or _glued_comparison(at, outline):
            yield finding


def _unclosed(statement: Statement) -> Finding | None:
    words = statement.node.words
    last = words[-1].text.rstrip("\r")
    if statement.head != "[":
        cause, edit = "no blank follows its `[`", Edit(words[0].part(1, 1).span, " ")
    elif last.endswith("]") and last != "]" and "[" not in last:
        cause, edit = "no blank stands before its `]`", Edit(words[-1].part(len(last) - 1, len(last) - 1).span, " ")
    elif last != "]":
        cause, edit = "it has no closing `]`", None
    else:
        return None
    advice = "write the blank" if edit else "close each test with ` ]`, also before `&&` and `||`"
    fixes = [Fix(advice, (edit,), is_safe=True)] if edit else []
    message = f"this test fails with an error and counts as false: {cause}"
    return MALFORMED_TEST.finding(message, [Location(statement.node.at.span)], [advice], fixes=fixes)


def _redirect(test: Stretch, outline: Outline) -> Finding | None:
    for match, _ in outline.find(r"""\[ +"?\$[\w{}#]+"? +([<>]) +(\d+) +\]""", test):
        span, meant = test.code.span(*match.span(1)), "-gt" if match[1] == ">" else "-lt"
        outcome = "writes to" if match[1] == ">" else "reads"
        message = f"inside `[ ]`, `{match[1]}` {outcome} a file named {match[2]}, and compares nothing"
        fix = Fix(f"write {meant}", (Edit(span, meant),), is_safe=True)
        return MALFORMED_TEST.finding(message, [Location(span)], [fix.description], fixes=[fix])
    return None


def _pattern(test: Stretch, outline: Outline) -> Finding | None:
    for _, at in outline.find(r"(?<== )(?:\*\S+|[^\s\\]+\*)(?= \])", test):
        message = f"`[ ]` compares texts, and does not match `{at.text}` as a pattern"
        return MALFORMED_TEST.finding(message, [Location(at.span)], ["write the test in `[[ ]]`"])
    return None


def _bare_name(test: Stretch, outline: Outline) -> Finding | None:
    for match, _ in outline.find(r"\[ +([A-Za-z_]\w*) +(==?|!=|-[a-z]{2}) +[^\s$]+ +\]", test):
        # In `[[ ]]`, `-eq` and its kin take a bare name for the variable.
        if match[1] in outline.names_set and not (test.text.startswith("[[") and match[2].startswith("-")):
            span = test.code.span(*match.span(1))
            message = f"without a dollar sign this tests the word `{match[1]}`, and not the variable"
            fix = Fix(f'write "${match[1]}"', (Edit(span, f'"${match[1]}"'),), is_safe=True)
            return MALFORMED_TEST.finding(message, [Location(span)], [fix.description], fixes=[fix])
    return None


def _glued_comparison(test: Stretch, outline: Outline) -> Finding | None:
    for match, _ in outline.find(r"""\[ +("?\$(?:\w+|\{\w+\})"?)(==?|!=)([^\s=]+) +\]""", test):
        span, meant = test.code.span(match.start(1), match.end(3)), " ".join(match.groups())
        fix = Fix(f"write {meant}", (Edit(span, meant),), is_safe=True)
        message = f"without blanks around `{match[2]}` this is one word, so the test is always true"
        return MALFORMED_TEST.finding(message, [Location(span)], [fix.description], fixes=[fix])
    return None


def _decides_launch(guarded: Stretch, outline: Outline) -> bool:
    """Whether the `if` holds a launch, or sets one of its arguments or a variable that it inherits."""
    inside = (one for one in outline.assignments if guarded.start <= one.at.start < guarded.end)
    is_set = any(one.name in outline.reaching or (one.is_exported and outline.launch_nodes) for one in inside)
    return is_set or bool(re.search(MENTIONS_LAUNCH, guarded.text))
