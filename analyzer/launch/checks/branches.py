"""The arguments that a launch gets only on another way through its script."""

from __future__ import annotations

import re
from collections.abc import Iterator

from analyzer.files import SCRIPT_ENDINGS
from analyzer.launch.checks.arguments import Argument
from analyzer.shell.checks.outline import Assignment, Outline
from analyzer.shell.model import Command, Word
from analyzer.shell.text import Code

_CODE_OR_CONFIG = r"[^=]+/[^=]+\.(?:py|sh|ya?ml|toml)|[^=]*(?:conf|deepspeed|zero|\bds)[^=]*\.json"
_PLAIN_WORD = r"""(?<![^\s"'(=])[\w./+-][\w./+=,-]*(?![^\s"')])"""


def words_in_branches(command: Command) -> list[Word]:
    """The plain words of the values that branches assign to the command's variables, other than those that it has."""
    key = ("words in branches", command.statement.path, command.statement.line)
    passed = {word.text for word in command.words}
    return [word for word in command.workspace.files.cached(key, lambda: [*_words(command)]) if word.text not in passed]


def _words(command: Command) -> Iterator[Word]:
    files, path = command.workspace.files, command.statement.path
    text = files.text_of(path) if path.endswith(SCRIPT_ENDINGS) else ""
    if "$" not in text or not re.search(r"\b(?:then|esac)\b", text):
        return
    outline = Outline(Code.of(files.read(path)), [command])
    # A branch may also choose among variables that are set above it.
    chosen = {one.copied for one in outline.assignments if one.statement.is_conditional}
    for assignment in _after_wrappers(outline, command):
        is_in_branch = assignment.statement.is_conditional or assignment.name in chosen
        is_plain = not re.search(r"\$\(|`", assignment.value.text) and not assignment.is_prefix
        if is_in_branch and assignment.name in outline.reaching and is_plain:
            yield from (Word(match[0], at.span) for match, at in outline.find(_PLAIN_WORD, assignment.value))


def _after_wrappers(outline: Outline, command: Command) -> list[Assignment]:
    """Where a command is put together from `mpirun` on, what is added before its program is for `mpirun`."""
    places = [wrapper.span for wrapper in command.wrappers]
    holders = {one.name for one in outline.assignments if any(map(one.at.span.overlaps, places))}
    return [
        one
        for one in outline.assignments
        if one.name not in holders or one.at.span.end_line >= command.words[0].span.line
    ]


def paths_in_branches(command: Command) -> list[Argument]:
    """Only code and configs, since the flag that a path belongs to is not known."""
    paths = (word for word in words_in_branches(command) if re.fullmatch(_CODE_OR_CONFIG, word.text))
    needed = (word for word in paths if not _is_tested_for(word, command))
    return [Argument("config" if word.text.endswith(".json") else "", word.text, (word.span,)) for word in needed]


def _is_tested_for(path: Word, command: Command) -> bool:
    """A branch may take a file only if it is there."""
    script = command.workspace.files.text_of(path.span.path)
    return bool(re.search(rf"""-[efrs] +["']?{re.escape(path.text)}""", script))
