"""Finds the statements that were meant as further arguments of the command before them."""

from __future__ import annotations

import re
from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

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
_COMMANDS = str.split("python python3 torchrun accelerate deepspeed bash sh cd echo exit export mkdir rm sleep wait")
# After these stands a command, the name of a program or a language, or a list of overrides.
_TAKES_WORDS = r"--|--no.python|--[\w-]*(?:opts|options|cmd|command|launcher|lang|language|backend|strategy)"
_LOOK_AHEAD = 20_000
_CONTINUED = lazy_pattern(r"[ \t]*\\\n")
_VALUE = lazy_pattern(r"""["']?(?:[$\d]|\S+\.(?:py|ya?ml|jsonl?)\b)""")
# A variable that holds arguments, to go by its name.
_ARGUMENT_LIST = lazy_pattern(r'(?i)"?\$\{?(?:\w+_)?(?:args|opts|options|flags)(?:\[@\])?\}?"?')


def link_lost_lines(statements: list[Node], own_commands: Collection[str]) -> None:
    owner: Simple | None = None
    for statement in statements:
        first = _edge(statement, 0)
        if owner and first and _continues(owner, first, own_commands):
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


class _Placement(NamedTuple):
    """How a line stands to the command before it."""

    is_indented: bool
    # No blank line lies between them.
    is_adjacent: bool
    # The line before it ends in a backslash, which may be a broken one.
    follows_backslash: bool


def _continues(owner: Simple, node: Simple, own_commands: Collection[str]) -> bool:
    """Whether `node` was meant as further arguments of `owner`."""
    last = owner.lost[-1] if owner.lost else owner
    gap = node.at.code.text[last.at.end : node.at.start]
    first = next(iter(node.assignments or node.words), None)
    if first is None or "\n" not in gap or gap.lstrip().startswith(";"):
        return False
    if ARGUMENT.match(first.text):
        return True
    program = node.words[0].text if node.words else ""
    if _is_lost_program(owner, node, own_commands):
        return True
    if is_launcher(program, own_commands) and not re.fullmatch(r"\w\S*\.py", program):
        return False
    placement = _Placement(
        is_indented=_indent(node.at) > _indent(owner.at),
        is_adjacent=not re.search(r"\n[ \t]*\n", gap),
        follows_backslash=bool(_CONTINUED.match(gap) or broken_backslash(last)),
    )
    if node.assignments:
        return _is_lost_override(owner, last.at, node, placement)
    if placement.is_indented and placement.is_adjacent and _is_next_argument_list(last.at, node):
        return True
    return all(placement) and bool(_VALUE.match(first.text))


def _is_lost_program(owner: Simple, node: Simple, own_commands: Collection[str]) -> bool:
    """A Python file on the line after a launcher that has been given only options."""
    if owner.lost or node.assignments or not node.words[0].text.strip("\"'").endswith(".py"):
        return False
    texts = [word.text for word in owner.words]
    has_program = any(
        ".py" in text or (text == "-m" and ".distributed." not in after) for text, after in pairwise([*texts, ""])
    )
    return is_launcher(texts[0], own_commands) and not has_program and "-c" not in texts


def _is_next_argument_list(previous: Stretch, node: Simple) -> bool:
    """Whether it holds nothing but lists such as `${MODEL_ARGS[@]}`, in the column of the continued lines above."""
    is_aligned = "\n" in previous.text and _indent(node.at) == _indent(previous.part(len(previous.text) - 1))
    return is_aligned and all(_ARGUMENT_LIST.fullmatch(word.text) or ARGUMENT.match(word.text) for word in node.words)


def _is_lost_override(owner: Simple, previous: Stretch, node: Simple, placement: _Placement) -> bool:
    """`key=value` is a good assignment too, so only the layout tells that it is an override."""
    first = node.assignments[0]
    if not first.text[0].islower():
        return False
    if node.words:
        return bool(ARGUMENT.match(node.words[0].text))
    is_indented, is_adjacent, follows_backslash = placement
    is_among_overrides = any(re.match(r"[\w.+]+=", word.text) for word in owner.words)
    is_continued = previous is not owner.at or "\n" in previous.text
    is_aligned = is_continued and _indent(node.at) == _indent(previous.part(len(previous.text) - 1))
    is_cut_off = is_indented and follows_backslash and (is_adjacent or is_among_overrides)
    is_next_in_column = is_among_overrides and is_adjacent and is_aligned and (is_indented or follows_backslash)
    return (is_cut_off or is_next_in_column) and not _is_read(first)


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


def swallowed_command(node: Simple) -> Stretch | None:
    """The first word of the next command, where a backslash ends the last line of a program's arguments."""
    has_program = has_arguments = False
    for previous, word in pairwise(node.words):
        has_arguments |= has_program
        has_program |= previous.text.endswith(".py") or previous.text == "-m"
        name, equals, _ = word.text.partition("=")
        is_assignment = bool(equals) and name.isupper() and name.isidentifier()
        starts_line = "\n" in node.at.code.text[previous.end : word.start]
        if has_arguments and starts_line and (is_assignment or word.text in _COMMANDS):
            is_argument = re.fullmatch(_TAKES_WORDS, previous.text) or (is_assignment and "=" in previous.text)
            return word if not is_argument and _indent(word) <= _indent(node.at) else None
    return None


def _indent(at: Stretch) -> int:
    line = at.code.text[at.code.text.rfind("\n", 0, at.start) + 1 : at.start].expandtabs(4)
    return len(line) - len(line.lstrip())
