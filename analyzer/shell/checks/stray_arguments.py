"""Arguments that reach a program in another shape than was meant."""

from __future__ import annotations

import re

from analyzer.findings import Edit, Example, Finding, Fix, Location, Rule, Severity
from analyzer.shell.model import Defect, Word
from analyzer.shell.text import Field
from analyzer.source import HOLE, Span

INTACT = Example("python train.py \\\n  --learning_rate 2e-5 \\\n  --num_train_epochs 1\n")

STRAY_ARGUMENT = Rule(
    "stray-argument",
    Severity.ERROR,
    "Whitespace or a comment changes the arguments that a program receives",
    "A backslash before a blank makes that blank an argument. A backslash with no blank on either side joins two"
    " arguments into one. One after the last argument joins the next command to them."
    " A comment inside a quoted list of arguments is passed on like any other word.",
    fires=Example("python train.py \\\n  --learning_rate 2e-5\\\n--num_train_epochs 1\n"),
    quiet=INTACT,
)

PASTED_CHARACTER = Rule(
    "pasted-character",
    Severity.ERROR,
    "An argument holds a typographic character",
    "Web pages and word processors turn blanks into no-break spaces, `--` into a dash and straight quotes into curly"
    " ones. Bash gives these no meaning, so flags are not recognised and quotes stay in the value.",
    fires=Example("python train.py \\\n  –learning_rate 2e-5\n"),
    quiet=INTACT,
)
_PLAIN_CHARACTERS = str.maketrans("\xa0“”‘’，＝", " \"\"'',=")


def damaged_words(fields: list[Field], program: str) -> list[Defect]:
    """One defect for each kind of damage, at the first word that has it."""
    defects: dict[str, Defect] = {}
    for field in fields:
        # Most words are written whole, on one line and in ASCII, and those have none of these kinds of damage.
        if field.alone and field.text.isascii() and "\\" not in field.written.text:
            continue
        word = field.word()
        is_quoted = bool(re.search("[\"']", field.written.text))
        finding = None if field.alone else _from_list(word, program)
        if not finding and not is_quoted:
            finding = (
                _joined(field, program) or _escaped_blank(field, program) or _pasted(word, field.written.text, program)
            )
        if not finding and not field.alone and not word.text.isascii():
            finding = _pasted(word, _as_listed(word), program)
        if finding:
            defect = defects.get(finding.subject) or Defect(finding)
            defects[finding.subject] = defect._replace(stray=(*defect.stray, word))
    return list(defects.values())


def _as_listed(word: Word) -> str:
    """How a word of an array or a quoted list of arguments starts, where it is written."""
    return word.span.text[word.span.column - 1 :]


def _joined(field: Field, program: str) -> Finding | None:
    joint = re.search(r"(?<![=/_.,-])\\\n(?=--[A-Za-z]|[+\w]+\.[\w.]+=)", field.written.text)
    if not joint or not field.alone:
        return None
    backslash = field.written.part(joint.start(), joint.start() + 1)
    return STRAY_ARGUMENT.finding(
        f"this backslash joins two arguments, so {program} gets `{field.text.replace(HOLE, '…')}` as one",
        [Location(field.written.part(0, joint.start() + 1).span)],
        ["put a blank before the backslash"],
        subject="joined",
        fixes=[Fix("put a blank before the backslash", (Edit(backslash.span, " \\"),), is_safe=True)],
    )


def _escaped_blank(field: Field, program: str) -> Finding | None:
    """A backslash that stayed behind when two lines were joined."""
    blank = re.search(r"\\ (?=--[A-Za-z]|[+\w]+\.[\w.]+=|\\?$)", field.written.text.replace("\\\n", "\\"))
    if not blank or not field.alone or "\n" in field.written.text[: blank.start() + 2]:
        return None
    backslash = field.written.part(blank.start(), blank.start() + 1).span
    fix = Fix("delete the backslash", (Edit(backslash, ""),), is_safe=True)
    message = f"this backslash makes the blank after it a part of an argument, so {program} gets '{field.text}'"
    return STRAY_ARGUMENT.finding(
        message.replace(HOLE, "…"), [Location(backslash)], [fix.description], Severity.WARNING, "blank", [fix]
    )


def _from_list(word: Word, program: str) -> Finding | None:
    """A comment or a backslash that was written among the arguments in a quoted text or an array."""
    before, rest = word.span.text[: word.span.column - 1], word.span.text[word.span.column - 1 :]
    if word.text.startswith("#") and re.match(r"#+(?:\s|--|$)", rest) and not before[-1:].strip():
        subject, message = "comment", f"`#` starts no comment inside quotes, so {program} gets this as arguments"
        remedy = "move the comment out of the quotes, or keep the arguments in an array, where comments are allowed"
    elif word.text in ("\\", " ") and (before + rest).rstrip().endswith("\\") and rest.strip() in ("", "\\"):
        subject, message = "backslash", f"this backslash does not continue the line, so {program} gets a stray argument"
        remedy = "delete the backslash: a quoted text or an array goes on to the next line without one"
    else:
        return None
    return STRAY_ARGUMENT.finding(message, [Location(word.span)], [remedy], subject=subject)


def _pasted(word: Word, written: str, program: str) -> Finding | None:
    text, severity = word.text.replace(HOLE, "…"), Severity.ERROR
    if re.search(r"^\xa0|\xa0$|\xa0--|^--[\w-]+\xa0", text) and "\xa0" in word.span.text:
        shown = text.replace("\xa0", "<NBSP>")
        subject, message = "space", f"a no-break space does not separate words, so {program} gets `{shown}`"
        remedy = "type the blanks of this command again"
    elif re.match(r"(?:[–—]-?|-[–—])[A-Za-z][\w.-]*(?:=|\xa0|$)", text):
        subject, message = "dash", f"`{text}` starts with a typographic dash, so {program} does not take it for a flag"
        remedy = f"write `--{text.lstrip('–—-')}`"
    elif re.match(r"(?:[\w.+-]+=)?[“”‘’]", written):
        subject, message = "quotes", f"curly quotes quote nothing, so {program} gets them as part of the value"
        remedy, severity = "write straight quotes", Severity.WARNING
    elif re.fullmatch(r"[!-~]+(?:[，＝][!-~]+)+", text):
        subject, message = "punctuation", f"`{text}` has a full-width sign, which {program} takes for a part of a word"
        remedy, severity = f"write {text.translate(_PLAIN_CHARACTERS)}", Severity.WARNING
    else:
        return None
    return PASTED_CHARACTER.finding(message, [Location(word.span)], [remedy], severity, subject, _retyping(word.span))


def _retyping(span: Span) -> list[Fix]:
    """The line with plain characters, since the rest of it was pasted from the same place."""
    plain = span.text.rstrip("\r").translate(_PLAIN_CHARACTERS)
    plain = re.sub(r"(?<!\S)(?:[–—]-?|-[–—])(?=[A-Za-z])", "--", plain)
    line = span._replace(column=1, end_line=span.line, end_column=len(span.text.rstrip("\r")) + 1)
    # A lone curly quote may be an apostrophe, and a full-width comma belongs in a Chinese sentence.
    is_safe = plain.count("'") % 2 == plain.count('"') % 2 == 0 and (plain.isascii() or "，" not in span.text)
    return [Fix("type the line with plain characters", (Edit(line, plain),), is_safe)]
