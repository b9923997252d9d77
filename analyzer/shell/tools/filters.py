"""The usual forms of `tr`, `wc`, `cut`, `grep`, `sed` and the like, on known text."""

from __future__ import annotations

import re
import string as characters
from collections.abc import Callable
from decimal import Decimal
from itertools import groupby

from analyzer.shell.expansion.patterns import basic_to_extended, matcher
from analyzer.shell.limits import check_count, check_length
from analyzer.shell.programs import program_name
from analyzer.shell.runtime.machine import Shell
from analyzer.shell.syntax.escapes import unescape
from analyzer.shell.text import Field, blend, string
from analyzer.shell.tools.gpus import GPU_DETAILS
from analyzer.shell.tools.options import split_options
from analyzer.source import HOLE

_CLASSES = {
    "lower": characters.ascii_lowercase,
    "upper": characters.ascii_uppercase,
    "digit": characters.digits,
    "alpha": characters.ascii_uppercase + characters.ascii_lowercase,
    "space": characters.whitespace,
    "blank": " \t",
}


class UnsupportedError(Exception):
    """The input is not known, or this form of the command is not evaluated. Its output is then unknown."""


class Call:
    """One use of a text command. `inputs` gathers all that its output is made from."""

    def __init__(self, shell: Shell, fields: list[Field]) -> None:
        self.shell, self.fields = shell, fields
        self.name = program_name(fields[0].text)
        self.inputs = [piece for field in fields for piece in field.pieces]
        self.options: dict[str, str] = {}
        self.code = 0

    def parse(self, allowed: str = "", valued: str = "") -> list[str]:
        """The operands. Raises UnsupportedError on an option that is not among the allowed letters."""
        self.options, operands = split_options(self.fields, valued, anywhere=True)
        if not set(self.options) <= set(allowed):
            self.inputs += self.shell.state.input or ()
            raise UnsupportedError
        return [field.text for field in operands]

    def read(self, paths: list[str], by_line: bool = False) -> str:
        """The input. With `by_line`, holes that are known to stay within their line are let through."""
        file = self.shell.read(paths[0]) if len(paths) == 1 else None
        text = file.pieces if file else None if paths else self.shell.state.input
        if text is None:
            raise UnsupportedError
        self.inputs += text
        content = string(text)
        if HOLE in content and not (by_line and blend(text).needs == (GPU_DETAILS,)):
            raise UnsupportedError
        check_length(len(content))
        self.shell.steps += len(content) // 200
        return content

    def lines(self, paths: list[str], by_line: bool = False) -> list[str]:
        text = self.read(paths, by_line)
        return text.removesuffix("\n").split("\n") if text else []


def _text(lines: list[str]) -> str:
    return "".join(line + "\n" for line in lines)


def _wc(call: Call) -> str:
    paths = call.parse("lwcm")
    (kind,) = call.options
    text = call.read(paths, by_line=kind == "l")
    count = {"l": text.count("\n"), "w": len(text.split()), "c": len(text.encode(errors="replace")), "m": len(text)}[
        kind
    ]
    return " ".join([str(count), *paths]) + "\n"


def _character_set(text: str) -> str:
    def spell(match: re.Match[str]) -> str:
        if match[1] and match[1] not in _CLASSES:
            raise UnsupportedError
        return _CLASSES[match[1]] if match[1] else "".join(map(chr, range(ord(match[2]), ord(match[3]) + 1)))

    if not text.isascii():
        raise UnsupportedError
    return re.sub(r"\[:(\w+):\]|([ -~])-([ -~])", spell, unescape(text))


def _tr(call: Call) -> str:
    first, *others = map(_character_set, call.parse("dsc"))
    text, second = call.read([]), "".join(others)
    if "c" in call.options:
        first = "".join(set(text) - set(first))
    if "d" in call.options:
        text = text.translate(dict.fromkeys(map(ord, first)))
    elif second:
        text = text.translate(str.maketrans(first, second.ljust(len(first), second[-1])[: len(first)]))
    if "s" in call.options:
        text = "".join(key if key in (second or first) else "".join(run) for key, run in groupby(text))
    return text


def _cut(call: Call) -> str:
    lines = call.lines(call.parse("dfc", "dfc"))
    delimiter = call.options.get("d", "\t") if "f" in call.options else ""
    ranges = []
    for item in (call.options.get("f") or call.options.get("c", "")).split(","):
        first, dash, last = item.partition("-")
        ranges.append(range(int(first or 1), int(last or 2**62 if dash else first) + 1))

    def kept(line: str) -> str:
        if delimiter not in line:
            return line
        parts = enumerate(line.split(delimiter) if delimiter else line, 1)
        return delimiter.join(part for number, part in parts if any(number in chosen for chosen in ranges[:64]))

    return _text([kept(line) for line in lines])


def _head_or_tail(call: Call) -> str:
    short = [field for field in call.fields if re.fullmatch(r"-\d+", field.text)]
    if short and not any(field.text == "-n" for field in call.fields):
        call.fields = [field for field in call.fields if field is not short[0]]
    lines = re.findall(r".*\n|.+", call.read(call.parse("n", "n"), by_line=True))
    count = call.options.get("n", short[0].text[1:] if short else "10")
    if call.name == "head":
        return "".join(lines[: int(count)])
    return "".join(lines[max(int(count) - 1 if count[:1] == "+" else len(lines) - abs(int(count)), 0) :])


def _seq(call: Call) -> str:
    call.fields = [
        field._replace(text=" " + field.text) if re.match(r"-\d", field.text) else field for field in call.fields
    ]
    operands = call.parse("sw", "s")
    if not 1 <= len(operands) <= 3 or not all(re.fullmatch(r" ?-?\d{1,18}(?:\.\d{1,9})?", text) for text in operands):
        raise UnsupportedError
    numbers = [Decimal(text) for text in operands]
    first, step, last = (
        numbers[0] if len(numbers) > 1 else Decimal(1),
        numbers[1] if len(numbers) > 2 else 1,
        numbers[-1],
    )
    count = int((last - first) / step) + 1 if (last - first) * step >= 0 else 0
    check_count(count)
    width = max(len(text.strip()) for text in operands) if "w" in call.options else 0
    items = [f"{first + index * step:f}".zfill(width) for index in range(count)]
    check_length(count * len(call.options.get("s", "")))
    return call.options.get("s", "\n").join(items) + "\n" if items else ""


def _grep(call: Call) -> str:
    operands = call.parse("cqoviEFPwxe", "e")
    options = call.options
    pattern, *paths = [options["e"], *operands] if "e" in options else operands
    lines = call.lines(paths, by_line=pattern in ("GPU", "^GPU", "UUID", ".", "^") and "o" not in options)
    if "F" in options:
        pattern = re.escape(pattern)
    elif not set(options) & set("EP") and call.name != "egrep":
        pattern = basic_to_extended(pattern)
    pattern = f"^(?:{pattern})$" if "x" in options else rf"\b(?:{pattern})\b" if "w" in options else pattern
    search = matcher(call.shell, f"(?i){pattern}" if "i" in options else pattern, "search", 0, posix=True)
    found = [line for line in lines if bool(search(line)) != ("v" in options)]
    call.code = 0 if found else 1
    if "c" in options:
        found = [str(len(found))]
    elif "o" in options:
        lines, found = found, []
        for line in lines:
            position = 0
            while position < len(line) and (match := search(line, position)):
                found += [match[0]] if match[0] else []
                position = max(match.end(), position + 1)
    return "" if "q" in options else _text(found)


def _sed(call: Call) -> str:
    if sum(field.text == "-e" for field in call.fields) > 1:
        raise UnsupportedError
    operands = call.parse("Erne", "e")
    script, *paths = [call.options["e"], *operands] if "e" in call.options else operands
    lines = call.lines(paths)
    if "n" in call.options:
        if not re.fullmatch(r"[1-9]\d*p", script):
            raise UnsupportedError
        return _text(lines[int(script[:-1]) - 1 :][:1])
    while script:
        edit = re.match(r"\s*s([^\w\\])((?:\\.|(?!\1)[^\\])*)\1((?:\\.|(?!\1)[^\\])*)\1(g?)\s*(?:;|$)", script)
        if not edit:
            raise UnsupportedError
        lines = _substitute(call, edit, lines)
        script = script[edit.end() :]
    return _text(lines)


def _substitute(call: Call, edit: re.Match[str], lines: list[str]) -> list[str]:
    pattern = edit[2] if set(call.options) & set("Er") else basic_to_extended(edit[2])
    if re.search(r"\\[LUlu]", edit[3]):
        raise UnsupportedError
    length = 0

    def replacement(match: re.Match[str]) -> str:
        nonlocal length

        def spell(token: re.Match[str]) -> str:
            group = 0 if token[0] == "&" else int(token[1]) if token[1].isdecimal() else None
            if group is not None and group > len(match.groups()):
                raise UnsupportedError
            return {"n": "\n", "t": "\t"}.get(token[1], token[1]) if group is None else match[group] or ""

        check_length(length + len(edit[3]) * len(match[0]))
        text = re.sub(r"&|\\(.)", spell, edit[3])
        length += len(text)
        return text

    substitute = matcher(call.shell, pattern, "sub", 0, posix=True)
    return [substitute(replacement, line, 0 if edit[4] else 1) for line in lines]


def _sort(call: Call) -> str:
    lines = call.lines(call.parse("nru"))
    lines = list(dict.fromkeys(lines)) if "u" in call.options else lines
    return _text(sorted(lines, key=float if "n" in call.options else str, reverse="r" in call.options))


def _paste(call: Call) -> str:
    lines = call.lines([path for path in call.parse("sd", "d") if path != "-"])
    delimiter = unescape(call.options.get("d", "\t"))
    if "s" not in call.options or len(delimiter) != 1:
        raise UnsupportedError
    return delimiter.join(lines) + "\n"


def _xargs(call: Call) -> str:
    if call.parse() not in ([], ["echo"]) or re.search(r"""["'\\]""", text := call.read([])):
        raise UnsupportedError
    return " ".join(text.split()) + "\n"


FILTERS: dict[str, Callable[[Call], str]] = {
    "wc": _wc,
    "tr": _tr,
    "cut": _cut,
    "head": _head_or_tail,
    "tail": _head_or_tail,
    "seq": _seq,
    "grep": _grep,
    "egrep": _grep,
    "sed": _sed,
    "sort": _sort,
    "uniq": lambda call: _text([line for line, _ in groupby(call.lines(call.parse(), by_line=False))]),
    "rev": lambda call: _text([line[::-1] for line in call.lines(call.parse())]),
    "paste": _paste,
    "xargs": _xargs,
}
