"""Mistakes in a command's layout that lose its arguments or pass it stray ones."""

from __future__ import annotations

import re
from collections.abc import Iterator

from analyzer.findings import Example, Finding, Location, Rule, Severity, listed
from analyzer.shell.expand import expand_words
from analyzer.shell.machine import Shell
from analyzer.shell.model import Slip, Word
from analyzer.shell.orphans import ARGUMENT, BROKEN_BACKSLASH
from analyzer.shell.programs import is_launcher, program_name
from analyzer.shell.syntax import Simple
from analyzer.shell.text import Field, Stretch
from analyzer.source import HOLE, Span

_INTACT = Example("python train.py \\\n  --learning_rate 2e-5 \\\n  --num_train_epochs 1\n")

COMMAND_CUT = Rule(
    "command-cut-short",
    Severity.ERROR,
    "A command ends before its last arguments",
    "A command goes on to the next line only if a backslash is the line's very last character. A blank or a comment after"
    " the backslash, a commented-out or empty line, or a missing backslash ends it. The program then runs without the"
    " later arguments, and bash tries to run them as a command once it has finished.",
    fires=Example("python train.py \\\n  # --learning_rate 2e-5 \\\n  --num_train_epochs 1\n"),
    quiet=_INTACT,
)

STRAY_ARGUMENT = Rule(
    "stray-argument",
    Severity.ERROR,
    "The layout changes what a program receives",
    "A backslash before a blank makes that blank an argument. A backslash with no blank on either side joins two"
    " arguments into one. A comment inside a quoted list of arguments is passed on like any other word.",
    fires=Example("python train.py \\\n  --learning_rate 2e-5\\\n--num_train_epochs 1\n"),
    quiet=_INTACT,
)

WINDOWS_LINE_ENDS = Rule(
    "windows-line-ends",
    Severity.ERROR,
    "The script has Windows line ends",
    "Bash takes the carriage return of a CRLF line end for an ordinary character. It ends up in values and arguments,"
    " and a backslash before it does not continue the line.",
    fires=Example(_INTACT.script.replace("\n", "\r\n")),
    quiet=_INTACT,
)

PASTED_CHARACTER = Rule(
    "pasted-character",
    Severity.ERROR,
    "An argument holds a typographic character",
    "Web pages and word processors turn blanks into no-break spaces, `--` into a dash and straight quotes into curly"
    " ones. Bash gives these no meaning, so flags are not recognised and quotes stay in the value.",
    fires=Example("python train.py \\\n  –learning_rate 2e-5\n"),
    quiet=_INTACT,
)

_DELETE_BLANK = "delete all that follows the backslash on this line; a comment can stand above the command"


def attach_slips(shell: Shell, node: Simple, fields: list[Field], since: int) -> None:
    """Gives a statement's slips to the last Python or launcher command that it has run."""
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
            slips = _find_slips(node, fields, lost, program, {word.text for word in command.words})
            known = {slip.finding.locations[0].span for slip in command.slips}
            new = [slip for slip in slips if slip.finding.locations[0].span not in known]
            shell.commands[index] = command._replace(slips=(*command.slips, *new))
            return


def _lost_words(shell: Shell, orphan: Simple) -> list[Word]:
    state, count = shell.state, len(shell.commands)
    shell.state = shell.snapshot()
    try:
        end = _broken_backslash(orphan.at)
        words = [word for word in (*orphan.assignments, *orphan.words) if not end or word.start < end.start]
        return [field.word() for field in expand_words(shell, words)]
    finally:
        shell.state = state
        del shell.commands[count:]


def _broken_backslash(at: Stretch) -> Stretch | None:
    """The backslash on a statement's last line that was meant to continue it, with all that follows."""
    start = at.code.text.rfind("\n", at.start, at.end) + 1 or at.start
    match = BROKEN_BACKSLASH.search(at.code.text, start, at.end)
    return Stretch(at.code, match.start(), at.end) if match else None


def _find_slips(
    node: Simple, fields: list[Field], lost: list[list[Word]], program: str, received: set[str]
) -> list[Slip]:
    missing = tuple(word for words in lost for word in words)
    backslash = _broken_backslash(node.at)
    stray = tuple(field.word() for field in fields if backslash and field.written.start >= backslash.start)
    stray = tuple(word for word in stray if word.text in received)
    words = [field.word() for field in fields if field.text in received]
    if returns := [word for word in words if word.text.endswith("\r") and word.span.text.endswith("\r")]:
        return [Slip(_windows_finding(returns[0], missing, program), missing, stray)]
    slips = []
    if missing:
        slips.append(Slip(_cut_finding(node, missing, stray, program), missing, stray))
    elif stray and backslash:
        message = f"the blank after this backslash makes bash pass {program} {_stray_names(stray)}"
        finding = STRAY_ARGUMENT.finding(
            message, [Location(backslash.span)], ["delete the backslash and all that follows it"]
        )
        slips.append(Slip(finding, (), stray))
    damaged = [
        field
        for field in fields
        if field.text in received and not (backslash and field.written.start >= backslash.start)
    ]
    kinds: dict[str, Slip] = {}
    for slip in _damaged_words(damaged, program):
        first = kinds.setdefault(slip.finding.subject, slip)
        if first is not slip:
            kinds[slip.finding.subject] = first._replace(stray=first.stray + slip.stray)
    return [*slips, *kinds.values()]


def _names(words: tuple[Word, ...]) -> list[str]:
    texts = [word.text.replace(HOLE, "…").strip() for word in words]
    names = [text.partition("=")[0] for text in texts if ARGUMENT.match(text) or re.match(r"\w+=", text)]
    return list(dict.fromkeys([name for name in names if name != "--"] or texts))


def _stray_names(stray: tuple[Word, ...]) -> str:
    return "a blank as an argument" if len(stray) == 1 and not stray[0].text.strip() else "the comment as arguments"


def _cause(previous: Stretch, following: Stretch) -> tuple[Span, str, str]:
    """Where a command ends too early, why, and the remedy."""
    code = previous.code
    if backslash := _broken_backslash(previous):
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
    statements = [node.at, *(orphan.at for orphan in node.lost[:5])]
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


def _damaged_words(fields: list[Field], program: str) -> Iterator[Slip]:
    for field in fields:
        text, written = field.text.replace(HOLE, "…"), field.written.text
        is_quoted = bool(re.search("[\"']", written))
        rule, severity = PASTED_CHARACTER, Severity.ERROR
        if (
            (joint := re.search(r"\\\n(?=--[A-Za-z]|[+\w]+\.[\w.]+=)", written))
            and not is_quoted
            and "=\\" not in written
        ):
            rule, subject = STRAY_ARGUMENT, "joined"
            message = f"this backslash joins two arguments, so {program} gets `{text}` as one"
            remedy = "put a blank before the backslash"
            span = field.written.part(0, joint.start() + 1).span
            yield Slip(rule.finding(message, [Location(span)], [remedy], subject=subject), (), (field.word(),))
            continue
        word = field.word()
        if (
            not field.alone
            and text.startswith("#")
            and word.span.text[: word.span.column - 1][-1:] in " \t"
            and "@" not in written
        ):
            rule, subject = STRAY_ARGUMENT, "comment"
            message = f"`#` starts no comment inside quotes, so {program} gets this as arguments"
            remedy = "move the comment out of the quotes, or keep the arguments in an array, where comments are allowed"
        elif not field.alone and text in ("\\", " ") and word.span.text.rstrip().endswith("\\"):
            rule, subject = STRAY_ARGUMENT, "backslash"
            message = f"this backslash does not continue the line, so {program} gets a stray argument"
            remedy = "delete the backslash: a quoted text or an array goes on to the next line without one"
        elif re.search(r"^\xa0|\xa0$|\xa0--|^--[\w-]+\xa0", text) and not is_quoted and "\xa0" in word.span.text:
            subject = "space"
            message = (
                f"a no-break space does not separate words, so {program} gets `{text.replace(chr(0xA0), '<NBSP>')}`"
            )
            remedy = "type the blanks of this command again"
        elif re.match(r"(?:[–—]-?|-[–—])[A-Za-z][\w.-]*(?:=|$)", text) and not is_quoted:
            subject = "dash"
            message = f"`{text}` starts with a typographic dash, so {program} does not take it for a flag"
            remedy = f"write `--{text.lstrip('–—-')}`"
        elif re.match(r"(?:[\w.+-]+=)?[“”‘’]", written) and not is_quoted:
            subject, severity = "quotes", Severity.WARNING
            message = f"curly quotes quote nothing, so {program} gets them as part of the value"
            remedy = "write straight quotes"
        else:
            continue
        yield Slip(rule.finding(message, [Location(word.span)], [remedy], severity, subject), (), (word,))
