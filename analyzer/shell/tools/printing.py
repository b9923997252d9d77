"""`echo` and `printf`. What they pass on unchanged keeps its place."""

from __future__ import annotations

import re

from analyzer.shell.limits import check_length
from analyzer.shell.runtime.machine import Shell
from analyzer.shell.runtime.state import FAILURE, SUCCESS, Status
from analyzer.shell.syntax.escapes import unescape
from analyzer.shell.text import Field, Piece, Text, cut, joined, string
from analyzer.source import HOLE

_DIRECTIVE = r"%([-+ #0]*)(\d{0,9})(\.\d{0,9})?l?(\(.*?\)T|.)"


def echo(shell: Shell, fields: list[Field]) -> Status:
    if shell.state.output is None:
        return SUCCESS
    site, rest, letters = fields[0].written.site, fields[1:], ""
    while rest and re.fullmatch("-[neE]+", rest[0].text):
        letters += rest.pop(0).text
    text = joined([field.pieces for field in rest], site.saying(" "))
    shell.print((*(_unescaped(text) if "e" in letters else text), site.saying("" if "n" in letters else "\n")))
    return SUCCESS


def _unescaped(text: Text) -> Text:
    # An escape may lie across two pieces, as it does in "a\nb".
    return (text[0].saying(unescape(string(text)), text),) if "\\" in string(text) else text


def printf(shell: Shell, fields: list[Field]) -> Status:
    site, rest, name = fields[0].written.site, fields[1:], ""
    if len(rest) > 1 and rest[0].text == "-v":
        name, rest = rest[1].text, rest[2:]
    if rest and rest[0].text == "--":
        rest = rest[1:]
    if not rest:
        return FAILURE
    if name:
        shell.assign(
            name,
            formatted(shell, rest[0].pieces, [field.pieces for field in rest[1:]]) or (site,),
            fields[2].written.span,
        )
    elif shell.state.output is not None:
        shell.print(formatted(shell, rest[0].pieces, [field.pieces for field in rest[1:]]))
    return SUCCESS


def formatted(shell: Shell, template: Text, values: list[Text]) -> Text:
    layout = string(template)
    pending = values[::-1]
    pieces: list[Piece] = []
    length = 0
    while True:
        position, count, done = 0, len(pending), len(pieces)
        for directive in re.finditer(_DIRECTIVE, layout):
            pieces += _unescaped(cut(template, position, directive.start()))
            position = directive.end()
            if directive[4] == "%":
                pieces.append(template[0].saying("%"))
            else:
                pieces += _convert(directive, pending.pop() if pending else (template[0].saying(""),))
                check_length(length := length + len(pieces[-1].text))
        pieces += _unescaped(cut(template, position, len(layout)))
        shell.steps += (len(pieces) - done) // 8
        check_length(length := length + len(layout))
        if not pending or len(pending) == count:
            return tuple(pieces)


def _convert(directive: re.Match[str], value: Text) -> Text:
    flags, width, precision, kind = directive.groups("")
    text = string(value)
    check_length(max(int(width or 0), int(precision[1:] or 0)))
    if directive[0] in ("%s", "%b"):
        return value if kind == "s" else _unescaped(value)
    if kind == "q":
        return (
            tuple(piece.saying(re.sub(rf"[^\w@%+=:./{HOLE}-]", r"\\\g<0>", piece.text)) for piece in value)
            if text
            else (value[0].saying("''"),)
        )
    result = value[0].saying("", value)
    try:
        if HOLE in text or kind not in "sdiuxXofeEgG":
            raise ValueError(text)
        is_octal = re.fullmatch(r"-?0\d+", text)
        data = text if kind == "s" else float(text or 0) if kind in "feEgG" else int(text or "0", 8 if is_octal else 0)
        return (result.saying(f"%{flags}{width}{precision}{kind}" % data),)
    except ValueError:
        return (result.unknown(),)
