"""`read`, `mapfile` and `getopts`."""

from __future__ import annotations

import re
from typing import NamedTuple

from analyzer.shell.limits import check_count
from analyzer.shell.runtime.machine import Shell
from analyzer.shell.runtime.state import ARGUMENTS, FAILURE, SUCCESS, UNKNOWN, Status, Variable, array
from analyzer.shell.text import Code, Field, Piece, Stretch, Text, blend, cut, given, string
from analyzer.shell.tools.options import split_options
from analyzer.source import HOLE

# Holds OPTIND and how far `getopts` has got in a group of letters such as `-fb16`. No script can spell this name.
_PROGRESS = "getopts progress"


def read(shell: Shell, fields: list[Field]) -> Status:
    options, operands = split_options(fields, "adinNptu")
    written = fields[0].written
    source = None if set(options) & set("nNu") else shell.state.input
    if source is None:
        source = (written.site.unknown("the input"),)
    line, is_ended = _take_line(shell, source, options.get("d", "\n")[:1] or "\0", "r" in options, written.site)
    if "a" in options:
        values = _split_line(line, shell.separators(), None)
        shell.state.variables[options["a"]] = array(values, HOLE in line.text)._replace(assignment=written.span)
    else:
        names = [field.text for field in operands] or ["REPLY"]
        _assign_each(shell, names, _split_line(line, shell.separators() if operands else "", len(names)), written)
    if HOLE in line.text and (not is_ended or line.text.strip() == HOLE):
        return Status(None, needs=blend(line.pieces).needs)
    return SUCCESS if is_ended else FAILURE


def _take_line(shell: Shell, source: Text, delimiter: str, is_raw: bool, site: Piece) -> tuple[Code, bool]:
    """The input's first line, and whether the delimiter ended it. The rest becomes the shell's input."""
    text = string(source)
    shell.steps += len(source) // 20 + len(text) // 5000
    ending = re.search(("" if is_raw else r"(?<!\\)") + re.escape(delimiter), text)
    end = ending.start() if ending else len(text)
    line = Code(cut(source, 0, end) or (site,))
    shell.state.input = None if HOLE in line.text and not ending else cut(source, end + 1, len(text))
    if not is_raw and "\\" in line.text:
        runs = re.finditer(r"\\\n|\\?(.[^\\]*)", line.text, re.S)
        line = Code(tuple(piece for run in runs if run[1] for piece in line.cut(*run.span(1))) or (site,))
    return line, bool(ending)


def _assign_each(shell: Shell, names: list[str], values: list[Text], written: Stretch) -> None:
    """An unknown part may hold separators, so the variables after it are unknown too."""
    filler = written.site
    for index, name in enumerate(names):
        value = values[index] if index < len(values) and not filler.text else (filler,)
        shell.assign(name, value, written.span)
        if HOLE in string(value):
            filler = written.site.saying("", value).unknown()


def _split_line(line: Code, separators: str, most: int | None) -> list[Text]:
    blanks = "".join(set(separators) & set(" \t\n"))
    others = "".join(set(separators) - set(blanks))
    blank = f"[{blanks}]" if blanks else "(?!)"
    gap = re.compile(f"{blank}*[{re.escape(others)}]{blank}*|{blank}+" if others else f"{blank}+")
    end = len(line.text.rstrip(blanks))
    position = len(line.text) - len(line.text.lstrip(blanks))
    values: list[Text] = []
    while position < end:
        found = gap.search(line.text, position, end)
        if not found or (len(values) + 1 == most and found.end() < end):
            return [*values, line.cut(position, end)]
        values.append(line.cut(position, found.start()))
        check_count(len(values))
        position = found.end()
    return values


def mapfile(shell: Shell, fields: list[Field]) -> Status:
    options, operands = split_options(fields, "dnOsuCc")
    written = fields[0].written
    source = shell.state.input if set(options) <= {"t"} else None
    code = Code((written.site.unknown("the input"),) if source is None else source or (written.site,))
    check_count(code.text.count("\n"))
    lines = [code.cut(*line.span(1 if "t" in options else 0)) for line in re.finditer(r"(?!\Z)(.*)\n?", code.text)]
    shell.steps += len(lines) // 8
    name = operands[0].text if operands else "MAPFILE"
    if name.isidentifier():
        shell.state.variables[name] = array(lines, HOLE in code.text)._replace(assignment=written.span)
    shell.state.input = ()
    return SUCCESS


def getopts(shell: Shell, fields: list[Field]) -> Status:
    if len(fields) < 3:
        return FAILURE
    letters, name, site = fields[1].text, fields[2].text, fields[0].written.site
    given_arguments = shell.state.variables[ARGUMENTS]
    arguments = [field.pieces for field in fields[3:]] or given_arguments.values()
    index_text = string(shell.value("OPTIND") or given("1"))
    index = int(index_text) if re.fullmatch("[1-9][0-9]{0,8}", index_text) else 0
    word = string(arguments[index - 1]) if 0 < index <= len(arguments) else ""
    if not index or word.startswith((HOLE, "-" + HOLE)):
        for target in (name, "OPTARG", "OPTIND"):
            shell.assign(target, (site.unknown("the arguments"),), None)
        return UNKNOWN
    if word == "--" or len(word) < 2 or word[0] != "-":
        shell.assign("OPTIND", given(str(index + 1 if word == "--" else index)), None)
        shell.assign(name, given("?"), None)
        return FAILURE._replace(assumed=given_arguments.absent)
    recorded, _, column_text = string(shell.value(_PROGRESS) or ()).partition(" ")
    column = int(column_text) if recorded == index_text and int(column_text) < len(word) else 1
    option = _next_option(letters, arguments, index, column)
    shell.assign(name, given(option.letter), None)
    shell.assign("OPTIND", given(str(option.next_index)), None)
    shell.state.variables[_PROGRESS] = Variable({0: given(f"{option.next_index} {option.next_column}")})
    shell.state.variables["OPTARG"] = Variable({} if option.value is None else {0: option.value})
    return SUCCESS


class _Option(NamedTuple):
    letter: str
    value: Text | None
    # The argument, counted from 1, and the letter in it at which `getopts` goes on.
    next_index: int
    next_column: int = 1


def _next_option(letters: str, arguments: list[Text], index: int, column: int) -> _Option:
    word = string(arguments[index - 1])
    letter, is_last = word[column], column + 1 == len(word)
    following = (index + 1, 1) if is_last else (index, column + 1)
    # With a leading colon, `getopts` hands a wrong letter to the script and prints no error.
    is_silent = letters.startswith(":")
    if letter == ":" or letter not in letters:
        return _Option("?", given(letter) if is_silent else None, *following)
    if letter + ":" not in letters:
        return _Option(letter, None, *following)
    if not is_last:
        return _Option(letter, cut(arguments[index - 1], column + 1, len(word)), index + 1)
    if index < len(arguments):
        return _Option(letter, arguments[index], index + 2)
    return _Option(":", given(letter), index + 1) if is_silent else _Option("?", None, index + 1)
