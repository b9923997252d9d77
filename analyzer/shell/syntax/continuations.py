"""Finds the statements that were meant as further arguments of the command before them."""

from __future__ import annotations

import re

from analyzer.shell.lazy import lazy_pattern
from analyzer.shell.programs import is_launcher
from analyzer.shell.syntax.nodes import Chain, Negated, Node, Pipeline, Simple, Subshell
from analyzer.shell.text import Stretch

# A flag, or an override that bash cannot take for an assignment.
ARGUMENT = lazy_pattern(
    r"""["'\xa0]*(?:[-–—]{1,2}[A-Za-z]|--$|[+~]+[A-Za-z_][\w./]*(?:=|\.)|[A-Za-z_]\w*(?:[./][\w@-]+)+=)"""
)
# A backslash that escapes a blank or a carriage return, where the end of the line was meant.
_BROKEN_BACKSLASH = lazy_pattern(r"(?<!\\)\\(?:[ \t\xa0]+(?:#[^\n]*|\r)?|\r|#[ \t][^\n]*)$", re.M)
_LOOK_AHEAD = 20_000
_CONTINUED = lazy_pattern(r"[ \t]*\\\n")
_VALUE = lazy_pattern(r"""["']?(?:[$\d]|\S+\.(?:py|ya?ml|jsonl?)\b)""")


def link_lost_lines(statements: list[Node]) -> None:
    owner: Simple | None = None
    for statement in statements:
        first = _edge(statement, 0)
        if owner and first and _continues(owner, first):
            owner.lost.append(first)
            first.owners.append(owner.at)
            if first is statement:
                continue
        last = None if isinstance(statement, Subshell) else _edge(statement, -1)
        owner = last if last and last.words and not last.owners and last.words[0].text != "\r" else None


def _edge(node: Node, index: int) -> Simple | None:
    """The simple command with which a statement starts or ends."""
    if isinstance(node, Chain):
        return _edge(node.links[index][1], index)
    if isinstance(node, Pipeline):
        return _edge(node.stages[index], index)
    if isinstance(node, Negated) or (isinstance(node, Subshell) and node.background):
        return _edge(node.body, index)
    return node if isinstance(node, Simple) else None


def _continues(owner: Simple, node: Simple) -> bool:
    text = node.at.code.text
    last = owner.lost[-1] if owner.lost else owner
    previous = last.at
    gap = text[previous.end : node.at.start]
    first = next(iter(node.assignments or node.words), None)
    if first is None or "\n" not in gap or gap.lstrip().startswith(";"):
        return False
    if ARGUMENT.match(first.text):
        return True
    if node.words and is_launcher(node.words[0].text) and not re.fullmatch(r"\w\S*\.py", node.words[0].text):
        return False
    indented = _indent(node.at) > _indent(owner.at)
    adjacent = not re.search(r"\n[ \t]*\n", gap)
    meant_to_go_on = bool(_CONTINUED.match(gap) or broken_backslash(last))
    if not node.assignments:
        return indented and adjacent and meant_to_go_on and bool(_VALUE.match(first.text))
    # `key=value` is a good assignment too, so only the layout tells that it is an override.
    if not first.text[0].islower() or (node.words and not ARGUMENT.match(node.words[0].text)):
        return False
    among_overrides = any(re.match(r"[\w.+]+=", word.text) for word in owner.words)
    is_continued = previous is not owner.at or "\n" in previous.text
    aligned = is_continued and _indent(node.at) == _indent(previous.part(len(previous.text) - 1))
    looks_lost = (indented and meant_to_go_on and (adjacent or among_overrides)) or (
        among_overrides and adjacent and aligned and (indented or meant_to_go_on)
    )
    return bool(node.words) or (looks_lost and not _is_read(first))


def _is_read(assignment: Stretch) -> bool:
    """Whether the script goes on to use the variable, or sets it as only a script would."""
    name, _, value = assignment.text.partition("=")
    later = assignment.code.text[assignment.end : assignment.end + _LOOK_AHEAD]
    return value.startswith(("$?", "$!", "(")) or f"${name}" in later or f"${{{name}" in later


def broken_backslash(node: Simple) -> Stretch | None:
    """The backslash on a statement's last line that was meant to continue it, with all that follows."""
    code, start, end = node.at
    line_end = code.text.find("\n", end)
    start = code.text.rfind("\n", start, end) + 1 or start
    match = _BROKEN_BACKSLASH.search(code.text, start, len(code.text) if line_end < 0 else line_end)
    if not match or match.start() >= end:
        return None
    word = next((word for word in node.words if word.start <= match.start() < word.end), None)
    before = code.text[word.start : match.start()] if word else ""
    return None if before.count('"') % 2 or before.count("'") % 2 else Stretch(code, *match.span())


def _indent(at: Stretch) -> int:
    line = at.code.text[at.code.text.rfind("\n", 0, at.start) + 1 : at.start].expandtabs(4)
    return len(line) - len(line.lstrip())
