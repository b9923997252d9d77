"""Mistakes in a command's layout that lose its arguments or pass it stray ones."""

from __future__ import annotations

import re

from analyzer.findings import Example, Finding, Location, Rule, Severity, listed
from analyzer.shell.checks.stray_arguments import INTACT, STRAY_ARGUMENT, damaged_words
from analyzer.shell.expansion.expand import expand_words
from analyzer.shell.model import Defect, Word
from analyzer.shell.programs import is_launcher, program_name
from analyzer.shell.runtime.machine import Shell
from analyzer.shell.syntax.continuations import ARGUMENT, broken_backslash
from analyzer.shell.syntax.nodes import Simple
from analyzer.shell.text import Field
from analyzer.source import HOLE, Span

COMMAND_CUT = Rule(
    "command-cut-short",
    Severity.ERROR,
    "A command ends before its last arguments",
    "A command goes on to the next line only if a backslash is the line's very last character. A blank or a comment"
    " after the backslash, a commented-out or empty line, or a missing backslash ends it. The program then runs without"
    " the later arguments, and bash tries to run them as a command once it has finished.",
    fires=Example("python train.py \\\n  # --learning_rate 2e-5 \\\n  --num_train_epochs 1\n"),
    quiet=INTACT,
)

WINDOWS_LINE_ENDS = Rule(
    "windows-line-ends",
    Severity.ERROR,
    "The script has Windows line ends",
    "Bash takes the carriage return of a CRLF line end for an ordinary character. It ends up in values and arguments,"
    " and a backslash before it does not continue the line.",
    fires=Example(INTACT.script.replace("\n", "\r\n")),
    quiet=INTACT,
)

_DELETE_BLANK = "delete all that follows the backslash on this line; a comment can stand above the command"


def attach_slips(shell: Shell, node: Simple, fields: list[Field], since: int) -> None:
    """Gives a statement's defects to the last Python or launcher command that it has run."""
    lost = [_lost_words(shell, orphan) for orphan in node.lost]
    wraps_lost_launch = any(is_launcher(word.text) for words in lost for word in words)
    for index in reversed(range(since, len(shell.commands))):
        command = shell.commands[index]
        name = command.words[0].text
        if (
            is_launcher(name)
            or wraps_lost_launch
            or (HOLE in name and any(field.text.endswith(".py") for field in fields))
        ):
            program = "the program" if HOLE in name else program_name(name)
            texts = {word.text for word in command.words}
            defects = _find_defects(shell, node, [field for field in fields if field.text in texts], lost, program)
            known = {defect.finding.locations[0].span for defect in command.defects}
            new = [defect for defect in defects if defect.finding.locations[0].span not in known]
            shell.commands[index] = command._replace(defects=(*command.defects, *new))
            return


def _lost_words(shell: Shell, orphan: Simple) -> list[Word]:
    state, count = shell.state, len(shell.commands)
    shell.state = shell.snapshot()
    try:
        end = broken_backslash(orphan)
        words = [word for word in (*orphan.assignments, *orphan.words) if not end or word.start < end.start]
        return [field.word() for field in expand_words(shell, words)]
    finally:
        shell.state = state
        del shell.commands[count:]


def _find_defects(
    shell: Shell, node: Simple, received: list[Field], lost: list[list[Word]], program: str
) -> list[Defect]:
    # A word that is wholly unknown may well be empty.
    missing = tuple(word for words in lost for word in words if word.text.strip(HOLE + "\r"))
    backslash = broken_backslash(node)
    stray = tuple(field.word() for field in received if backslash and field.written.start >= backslash.start)
    words = [field.word() for field in received]
    if returns := [word for word in words if word.text.endswith("\r") and word.span.text.endswith("\r")]:
        finding = shell.windows_files.setdefault(returns[0].span.path, _windows_finding(returns[0], missing, program))
        return [Defect(finding, missing, stray)]
    defects = []
    if missing:
        defects.append(Defect(_cut_finding(node, missing, stray, program), missing, stray))
    elif stray and backslash:
        message = f"the blank after this backslash makes bash pass {program} {_stray_names(stray)}"
        finding = STRAY_ARGUMENT.finding(
            message, [Location(backslash.span)], ["delete the backslash and all that follows it"]
        )
        defects.append(Defect(finding, (), stray))
    damaged = [field for field in received if not backslash or field.written.start < backslash.start]
    return [*defects, *damaged_words(damaged, program)]


def _names(words: tuple[Word, ...]) -> list[str]:
    texts = [word.text.replace(HOLE, "…").strip() for word in words]
    names = [text.partition("=")[0] for text in texts if ARGUMENT.match(text) or re.match(r"\w+=", text)]
    return list(dict.fromkeys([name for name in names if name != "--"] or texts))


def _stray_names(stray: tuple[Word, ...]) -> str:
    return "a blank as an argument" if len(stray) == 1 and not stray[0].text.strip() else "the comment as arguments"


def _cause(node: Simple, orphan: Simple) -> tuple[Span, str, str]:
    """Where a command ends too early, why, and the remedy."""
    previous, following, code = node.at, orphan.at, node.at.code
    if backslash := broken_backslash(node):
        return (
            backslash.span,
            f"a {'comment' if '#' in backslash.text else 'blank'} after this backslash",
            _DELETE_BLANK,
        )
    gap = re.compile(r"((?:[ \t]*\\\n)*)[ \t]*(#[^\n]*)?").match(code.text, previous.end, following.start)
    if gap and gap[1] and gap[2]:
        remedy = "delete the line or move it above the command; a comment cannot stand among continued lines"
        return code.span(*gap.span(2)), "this comment", remedy
    if gap and gap[1]:
        return code.span(gap.end(1) - 2, gap.end(1) - 1), "the empty line after this one", "delete the empty line"
    if gap and gap[2]:
        return (
            code.span(*gap.span(2)),
            "this comment",
            "move the comment above the command, and end the line with ` \\`",
        )
    start = max(previous.start, code.text.rfind("\n", 0, previous.end) + 1)
    line = code.text[start : previous.end]
    return code.span(previous.end - len(line.lstrip()), previous.end), "a missing backslash", "end this line with ` \\`"


def _cut_finding(node: Simple, missing: tuple[Word, ...], stray: tuple[Word, ...], program: str) -> Finding:
    statements = [node, *node.lost[:5]]
    (span, cause, remedy), *others = map(_cause, statements, statements[1:])
    names = _names(missing)
    message = f"{cause} ends the command, so {program} never gets {listed(names)}"
    if stray:
        message += f", and gets {_stray_names(stray)}"
    locations = [
        Location(span, "the command ends here"),
        Location(next(iter(node.lost[0].assignments or node.lost[0].words)).span, "bash reads this as a new command"),
        *(Location(other, "it would end here too") for other, _, _ in others),
    ]
    return COMMAND_CUT.finding(message, locations, [remedy], subject=names[0])


def _windows_finding(word: Word, missing: tuple[Word, ...], program: str) -> Finding:
    effect = f"never gets {listed(_names(missing))}" if missing else "gets a carriage return in its arguments"
    locations = [Location(word.span, "this line ends in a carriage return")]
    locations += [Location(first.span, "bash reads this as a new command") for first in missing[:1]]
    return WINDOWS_LINE_ENDS.finding(
        f"the script has Windows line ends (CRLF), so {program} {effect}",
        locations,
        [f"save it with Unix line ends (LF), for example with `sed -i 's/\\r$//' {word.span.path}`"],
    )
