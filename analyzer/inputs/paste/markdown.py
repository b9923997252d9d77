"""Takes the Markdown out of a pasted text. Marks turn into blanks, so that every column stays where it was."""

from __future__ import annotations

import re
from typing import NamedTuple

# `> "$file"` is a redirect.
_QUOTE = re.compile(r' {0,3}(?:>(?: |$))+(?!"?\$\S+$)')
# Backticks inside a quoted text, as in a chat template, are no fence.
_FENCE = re.compile(
    r"(?:(?<![`'\"])(?<!\\n)`{3,}|(?<!`)`{3,}$|^\s*~{3,}(?=\w*\s*$)|</?pre\b[^<>]*>)(?:[ ]?([\w+-]+)\s*$)?"
)
_TAG = re.compile(r"<summary>[^<]*(?:</summary>)?|</?(?:details|summary|code|b|p|br ?/?)(?: open)?>")
_TICKS_AROUND = re.compile(r"^(\s*)(`|\*\*(?!\*))([^`]*)\2\s*$")
_LONE_TICK = re.compile(r"^\s*`(?=[^`]*$)|`\s*$")


class Section(NamedTuple):
    """The lines of a fenced block, or those between two such blocks."""

    # Counted from 0.
    start: int
    lines: list[str]
    # The block's language in lower case, which may be empty; None outside a block.
    language: str | None


def blanked(line: str, start: int, end: int) -> str:
    """The line with blanks for a part of it. None are left at its end, where they could follow a backslash."""
    if not line[end:].strip():
        return line[:start].rstrip()
    return line[:start] + " " * (end - start) + line[end:]


def sections(text: str) -> list[Section]:
    found = [Section(0, [], None)]
    is_quoted = is_continued = False
    # A backtick at a line's end is the shell's own, unless some line starts with one.
    is_ticked = bool(re.search(r"(?m)^[> ]*`(?!`)", text))
    for index, line in enumerate(text.removeprefix("\ufeff").split("\n")):
        line, is_fenced = line.rstrip("\r"), found[-1].language is not None
        # After a backslash, `> file` is a redirect; `> --flag` is the prompt that bash shows there.
        if is_continued and not is_quoted:
            quote = re.match(r">(?= +(?:-|[\w.+]+=|\S+\.py\b))", line)
        else:
            quote = _QUOTE.match(line) if is_quoted or not is_fenced else None
            is_quoted = is_quoted if is_fenced else bool(quote)
        line = blanked(line, *quote.span()) if quote else line
        line, fences = _without_fences(line, is_fenced)
        if fences and not is_fenced:
            found.append(Section(index, [], (fences[0][1] or "").lower()))
        found[-1].lines.append(_without_inline_marks(line, found[-1].language is not None, is_ticked))
        if fences and (is_fenced or len(fences) > 1):
            found.append(Section(index + 1, [], None))
        is_continued = line.endswith("\\")
    return found


def _without_fences(line: str, is_fenced: bool) -> tuple[str, list[re.Match[str]]]:
    """Only the code is kept of a line that also holds a fence."""
    fences = list(_FENCE.finditer(line))[:2]
    # Python underlines an expression in a traceback with tildes.
    if not fences or ("~" in fences[0][0] and line.startswith("    ")):
        return line, []
    if is_fenced:
        return line[: fences[0].start()].rstrip(), fences
    code = line[: fences[1].start()].rstrip() if len(fences) > 1 else line
    return blanked(code, 0, fences[0].end()), fences


def _without_inline_marks(line: str, is_fenced: bool, is_ticked: bool) -> str:
    if "<" in line:
        marked, line = line, _TAG.sub(lambda tag: " " * len(tag[0]), line)
        line = line if line == marked else line.rstrip()
    if is_fenced:
        return line
    if around := _TICKS_AROUND.match(line):
        return blanked(line[: around.end(3)].rstrip(), *around.span(2))
    if is_ticked and line.count("`") % 2 and (tick := _LONE_TICK.search(line)):
        return blanked(line, *tick.span())
    return line
