"""Mistakes in a command's layout that lose its arguments or pass it stray ones."""

from __future__ import annotations

import re
from typing import NamedTuple

from analyzer.findings import Edit, Example, Finding, Fix, Location, Rule, Severity, listed
from analyzer.shell.checks.outline import names_training
from analyzer.shell.checks.stray_arguments import INTACT, STRAY_ARGUMENT, damaged_words
from analyzer.shell.expansion.expand import expand_words
from analyzer.shell.model import Defect, Word
from analyzer.shell.programs import is_launcher, program_name
from analyzer.shell.runtime.machine import Shell
from analyzer.shell.syntax.continuations import ARGUMENT, broken_backslash, swallowed_command
from analyzer.shell.syntax.nodes import Simple
from analyzer.shell.text import Code, Field, Stretch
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


def attach_defects(shell: Shell, node: Simple, fields: list[Field], since: int) -> None:
    """Gives a statement's defects to the last Python or launcher command that it has run."""
    lost = [_lost_words(shell, line) for line in node.lost]
    wraps_lost_launch = any(is_launcher(word.text, shell.own_commands) for words in lost for word in words)
    names_python = any(field.text.endswith(".py") for field in fields)
    for index in reversed(range(since, len(shell.commands))):
        command = shell.commands[index]
        name = command.words[0].text
        if command.is_launcher or wraps_lost_launch or (HOLE in name and names_python):
            program = "the program" if HOLE in name else program_name(name)
            texts = {word.text for word in command.words}
            received = [field for field in fields if field.text in texts]
            _attach(shell, index, _find_defects(shell, node, received, lost, program))
            return
    # A program other than Python loses its arguments in the same way.
    whole = [*(field.text for field in fields), *(word.text for words in lost for word in words)]
    if names_training(" ".join(whole).split()):
        _attach(shell, -1, _find_defects(shell, node, fields, lost, _program_of(fields)))


def defects_of(shell: Shell, node: Simple) -> list[Defect]:
    """The defects of a statement that has not been evaluated, with the variables as they stand now."""
    fields = _expanded(shell, node.words)
    return _find_defects(shell, node, fields, [_lost_words(shell, line) for line in node.lost], _program_of(fields))


def _program_of(fields: list[Field]) -> str:
    names = [program_name(field.text) for field in fields]
    name = next((name for name in names if name.endswith((".py", ".sh"))), names[0] if names else HOLE)
    return "the program" if HOLE in name else name


def _attach(shell: Shell, index: int, defects: list[Defect]) -> None:
    command = shell.commands[index]
    known = {defect.finding.locations[0].span for defect in command.defects}
    new = [defect for defect in defects if defect.finding.locations[0].span not in known]
    shell.commands[index] = command._replace(defects=(*command.defects, *new))


def _lost_words(shell: Shell, line: Simple) -> list[Word]:
    end = broken_backslash(line)
    words = [word for word in (*line.assignments, *line.words) if not end or word.start < end.start]
    return [field.word() for field in _expanded(shell, words)]


def _expanded(shell: Shell, words: list[Stretch]) -> list[Field]:
    """The words' expansion, without its side effects."""
    state, count = shell.state, len(shell.commands)
    shell.state = shell.snapshot()
    try:
        return expand_words(shell, words)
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
    with_return = [field.word() for field in received if field.text.endswith("\r")]
    if returns := [word for word in with_return if word.span.text.endswith("\r")]:
        if (path := returns[0].span.path) not in shell.windows_files:
            shell.windows_files[path] = _windows_finding(returns[0], missing, program, node.at.code)
        return [Defect(shell.windows_files[path], missing, stray)]
    defects = []
    if missing:
        defects.append(Defect(_cut_finding(node, missing, stray, program), missing, stray))
    elif stray and backslash:
        message = f"the blank after this backslash makes bash pass {program} {_stray_names(stray)}"
        fix = Fix("delete the backslash", (Edit(backslash.part(0, 1).span, ""),), is_safe=True)
        finding = STRAY_ARGUMENT.finding(message, [Location(backslash.span)], [fix.description], fixes=[fix])
        defects.append(Defect(finding, (), stray))
    damaged = [field for field in received if not backslash or field.written.start < backslash.start]
    return [*defects, *damaged_words(damaged, program), *_swallowing(node, received, program)]


def _swallowing(node: Simple, received: list[Field], program: str) -> list[Defect]:
    command = swallowed_command(node)
    # A submitter takes the command that it is to run as its arguments.
    if command is None or not names_training([word.text for word in node.words if word.start < command.start]):
        return []
    start = node.at.code.text.rfind("\\\n", 0, command.start)
    backslash = node.at.code.span(start, start + 1)
    fix = Fix("delete the backslash", (Edit(backslash, ""),), is_safe=True)
    finding = STRAY_ARGUMENT.finding(
        f"this backslash joins the next command to the launch, so {program} gets `{command.text}` as an argument",
        [Location(backslash), Location(command.span, "does not run")],
        [fix.description],
        Severity.WARNING,
        fixes=[fix],
    )
    return [Defect(finding, (), tuple(field.word() for field in received if field.written.start >= command.start))]


def _names(words: tuple[Word, ...]) -> list[str]:
    texts = [word.text.replace(HOLE, "…").strip() for word in words]
    names = [text.partition("=")[0] for text in texts if ARGUMENT.match(text) or re.match(r"\w+=", text)]
    return list(dict.fromkeys([name for name in names if name != "--"] or texts))


def _stray_names(stray: tuple[Word, ...]) -> str:
    return "a blank as an argument" if len(stray) == 1 and not stray[0].text.strip() else "the comment as arguments"


class _Cut(NamedTuple):
    """Where a command ends too early."""

    span: Span
    cause: str
    remedy: str
    # These make the command go on. A comment is kept, on a line of its own above the command.
    edits: tuple[Edit, ...]
    comments: tuple[str, ...] = ()
    # Whether other lines stand between the two parts, and no backslash says that they belong together.
    is_parted: bool = False


def _find_cut(node: Simple, following: Simple) -> _Cut:
    previous, code = node.at, node.at.code
    backslash = broken_backslash(node)
    end = backslash.start if backslash else previous.start + len(previous.text.rstrip())
    # The last line end stays, since in a README's code block it has no place of its own in the file.
    between = Stretch(code, end, max(end, code.text.rfind("\n", 0, following.at.start)))
    is_spaced = code.text[end - 1 : end].isspace()
    edits = (Edit(between.span, "\\" if is_spaced else " \\"),)
    comments = tuple(comment.rstrip() for comment in re.findall(r"#[^\n]*", between.text))
    if backslash:
        cause = f"a {'comment' if '#' in backslash.text else 'blank'} after this backslash"
        return _Cut(backslash.span, cause, _DELETE_BLANK, edits, comments)
    gap = re.compile(r"((?:[ \t]*\\\n)*)[ \t]*(#[^\n]*)?").match(code.text, previous.end, following.at.start)
    if gap and gap[2]:
        among = "delete the line or move it above the command; a comment cannot stand among continued lines"
        remedy = among if gap[1] else "move the comment above the command, and end the line with ` \\`"
        return _Cut(code.span(*gap.span(2)), "this comment", remedy, edits, comments)
    if gap and gap[1]:
        span = code.span(gap.end(1) - 2, gap.end(1) - 1)
        return _Cut(span, "the empty line after this one", "delete the empty line", edits, comments)
    line = code.text[max(previous.start, code.text.rfind("\n", 0, previous.end) + 1) : previous.end]
    span = code.span(previous.end - len(line.lstrip()), previous.end)
    return _Cut(span, "a missing backslash", "end this line with ` \\`", edits, comments, "\n" in between.text)


def _mending(node: Simple, cuts: list[_Cut]) -> list[Fix]:
    """One fix for all of a command's cuts, since a single one that is left still loses arguments."""
    code, start = node.at.code, node.at.start
    line_start = code.text.rfind("\n", 0, start) + 1
    indent = code.text[line_start:start]
    comments = "".join(f"{indent}{comment}\n" for cut in cuts for comment in cut.comments)
    is_continued = code.text[:line_start].endswith("\\\n")
    is_diverted = any(statement.redirects for statement in (node, *node.lost[:-1]))
    if not code.is_file or (comments and (indent.strip() or is_continued)):
        return []
    edits = [Edit(code.span(line_start, line_start), comments)] if comments else []
    description = "let the command go on" + (", and move the comments above it" if comments else "")
    # Lines after a redirect, or after an empty line without a backslash, may have been left behind on purpose.
    is_parted = any(cut.is_parted for cut in cuts)
    return [
        Fix(description, (*edits, *(edit for cut in cuts for edit in cut.edits)), not is_diverted and not is_parted)
    ]


def _cut_finding(node: Simple, missing: tuple[Word, ...], stray: tuple[Word, ...], program: str) -> Finding:
    statements = [node, *node.lost]
    cuts = list(map(_find_cut, statements, statements[1:]))
    first, names = cuts[0], _names(missing)
    message = f"{first.cause} ends the command, so {program} never gets {listed(names)}"
    if stray:
        message += f", and gets {_stray_names(stray)}"
    locations = [
        Location(first.span, "the command ends here"),
        Location(next(iter(node.lost[0].assignments or node.lost[0].words)).span, "bash reads this as a new command"),
        *(Location(other.span, "it would end here too") for other in cuts[1:5]),
    ]
    return COMMAND_CUT.finding(message, locations, [first.remedy], subject=names[0], fixes=_mending(node, cuts))


def _windows_finding(word: Word, missing: tuple[Word, ...], program: str, code: Code) -> Finding:
    effect = f"never gets {listed(_names(missing))}" if missing else "gets a carriage return in its arguments"
    locations = [Location(word.span, "this line ends in a carriage return")]
    locations += [Location(first.span, "bash reads this as a new command") for first in missing[:1]]
    edits = tuple(Edit(code.span(*found.span()), "") for found in re.finditer(r"(?:(?<=\\)[ \t]+)?\r(?=\n)", code.text))
    return WINDOWS_LINE_ENDS.finding(
        f"the script has Windows line ends (CRLF), so {program} {effect}",
        locations,
        [f"save it with Unix line ends (LF), for example with `sed -i 's/\\r$//' {word.span.path}`"],
        fixes=[Fix("save it with Unix line ends", edits, is_safe=True)] if code.is_file else [],
    )
