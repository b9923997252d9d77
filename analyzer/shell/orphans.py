"""Finds the statements that were meant as further arguments of the command before them."""

from __future__ import annotations

import re

from analyzer.shell.programs import is_launcher
from analyzer.shell.syntax import Chain, Negated, Node, Pipeline, Simple, Subshell
from analyzer.shell.text import Stretch

# A flag, or an override that bash cannot take for an assignment.
ARGUMENT = re.compile(
    r"""["'\xa0]*(?:[-–—]{1,2}[A-Za-z]|--$|[+~]+[A-Za-z_][\w./]*(?:=|\.)|[A-Za-z_]\w*(?:[./][\w@-]+)+=)"""
)
# A backslash that escapes a blank or a carriage return, where the end of the line was meant.
BROKEN_BACKSLASH = re.compile(r"(?<!\\)\\(?:[ \t\xa0]+(?:#[^\n]*|\r)?|\r|#[ \t][^\n]*)$", re.M)
_CONTINUED = re.compile(r"[ \t]*\\\n")
_VALUE = re.compile(r"""["']?(?:[$\d]|\S+\.(?:py|ya?ml|jsonl?)\b)""")


def link_orphans(statements: list[Node]) -> None:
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
    previous = (owner.lost[-1] if owner.lost else owner).at
    gap = text[previous.end : node.at.start]
    first = next(iter(node.assignments or node.words), None)
    if first is None or "\n" not in gap or gap.lstrip().startswith(";"):
        return False
    if ARGUMENT.match(first.text):
        return True
    if node.words and is_launcher(node.words[0].text):
        return False
    indented = _indent(node.at) > _indent(owner.at)
    adjacent = not re.search(r"\n[ \t]*\n", gap)
    meant_to_go_on = bool(_CONTINUED.match(gap) or BROKEN_BACKSLASH.search(previous.text.rpartition("\n")[2]))
    if not node.assignments:
        return indented and adjacent and meant_to_go_on and bool(_VALUE.match(first.text))
    # `key=value` is a good assignment too, so only the layout tells that it is an override.
    if not first.text[0].islower() or (node.words and not ARGUMENT.match(node.words[0].text)):
        return False
    among_overrides = any(re.match(r"[\w.+]+=", word.text) for word in owner.words)
    return bool(node.words) or (
        indented and (meant_to_go_on or adjacent) and (among_overrides or (meant_to_go_on and adjacent))
    )


def _indent(at: Stretch) -> int:
    line = at.code.text[at.code.text.rfind("\n", 0, at.start) + 1 : at.start].expandtabs(4)
    return len(line) - len(line.lstrip())
