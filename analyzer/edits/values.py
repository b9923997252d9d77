"""The ways in which a value can be changed where it is written: in a variable, a flag, a config key or Python."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Container, Iterator

from analyzer.findings import Edit
from analyzer.source import Span
from analyzer.values import Value, parse_number

# What stands before the value in `--flag 4`, `--flag=4`, `-N4`, `key=4` and `key: 4`.
_NAME = r"""(?:--?[A-Za-z][\w.-]*(?:=|\s+)|-[A-Za-z](?=\d)|["']?[+~]*[A-Za-z_][\w.@/-]*["']?\s*(?:=|:\s)\s*)?"""
# Text that means the same with and without quotes around it.
_PLAIN = r"[\w.,:/+@-]+"
_NUMBER = r"(?<![\w.$])\d+(?:\.\d*)?(?:[eE][-+]?\d+)?(?![\w.])"


def rewrites(value: Value, new: object, shared: Container[Span] = ()) -> Iterator[Edit]:
    """Edits that should each give `value` the new data, best first: in its variable, then where it is used.

    `shared` are assignments that must stay. So must those in a sourced file, whose other readers are not known.
    """
    if not value.spans:
        return
    use, *assignments = value.spans
    for assignment in reversed(assignments):
        if assignment not in shared and assignment.path == use.path and not _computes(use):
            yield from _in_assignment(assignment, str(value), new)
    yield from _at_use(use, new)


def rewrites_of_terms(value: Value, new: int, shared: Container[Span] = ()) -> Iterator[Edit]:
    """Guesses for a value that is worked out, as from `GPUS=8` by `$((GPUS - 1))`. Each needs to be tried."""
    old = parse_number(str(value))
    for span in reversed(value.spans[1:]) if old else ():
        match = re.fullmatch(r"""\w+=["']?(?:\$\{\w+:?[-=]["']?)?(\d+)["'}]*""", written(span))
        if old and match and span not in shared and span.path == value.spans[0].path:
            term = int(match[1])
            for guess in dict.fromkeys((term + new - old, term * new / old)):
                if guess > 0 and guess == int(guess):
                    yield Edit(part(span, *match.span(1)), str(int(guess)))


def resized_device_list(devices: str, count: int) -> str:
    """`0,1` or `localhost:0,1` with `count` devices. Empty if the text is no such list."""
    match = re.fullmatch(r"(localhost:|)(\d{1,4}(?:,\d{1,4})*)", devices)
    if not match:
        return ""
    ids = match[2].split(",")
    unused = (str(number) for number in range(count + len(ids)) if str(number) not in ids)
    return match[1] + ",".join(sorted([*ids, *unused][:count], key=int) if count > len(ids) else ids[:count])


def written(span: Span) -> str:
    """The text of a span's first line."""
    return span.text[span.column - 1 : span.end_column - 1 if span.end_line == span.line else None]


def part(span: Span, start: int, end: int) -> Span:
    return span._replace(column=span.column + start, end_line=span.line, end_column=span.column + end)


def _computes(use: Span) -> bool:
    return "$(" in written(use) or "`" in written(use)


def _in_assignment(assignment: Span, old: str, new: object) -> Iterator[Edit]:
    """`N=4`, `N="4"`, `N=${N:-4}`, and an `#SBATCH` option that a variable of Slurm's repeats."""
    match = re.fullmatch(
        rf"""{_NAME}["']?(?:\$\{{\w+:?[-=]["']?)?(?:gpu:(?:\w+:)?)?([^\s"'$`{{}}]+)["'}}]*""", written(assignment)
    )
    if match and match[1] == old and assignment.line == assignment.end_line:
        text = spelt(new, assignment.path)
        if re.fullmatch(_PLAIN, text):
            yield Edit(part(assignment, *match.span(1)), text)


def _at_use(use: Span, new: object) -> Iterator[Edit]:
    text = written(use)
    if use.line != use.end_line or not text:
        return
    if re.fullmatch(r"--?[A-Za-z][\w.-]*", text) and not re.fullmatch(r"-[A-Za-z]\d+", text):
        # A switch is turned off by leaving it out, unless it is on by default.
        if new is False:
            yield Edit(use, "")
        yield Edit(part(use, len(text), len(text)), f" {spelt(new, use.path)}")
        return
    name = re.match(_NAME, text)
    start = name.end() if name else 0
    if isinstance(new, int | float) and (
        number := re.fullmatch(rf"""["']?(?:gpu:(?:\w+:)?)?({_NUMBER})["']?""", text[start:])
    ):
        yield Edit(part(use, start + number.start(1), start + number.end(1)), spelt(new, use.path))
    elif isinstance(new, str) and re.fullmatch(_PLAIN, new) and re.fullmatch(r"""(["'])[^"']*\1""", text[start:]):
        # The value keeps its quotes.
        yield Edit(part(use, start + 1, len(text) - 1), new)
    else:
        # In `"key=$N"` the closing quote belongs to the whole word.
        is_quoted_whole = start and text[0] in "\"'" and text.count(text[0], 0, start) == 1
        yield Edit(part(use, start, len(text) - 1 if is_quoted_whole else len(text)), spelt(new, use.path))


def spelt(data: object, path: str) -> str:
    """As the file's language writes it."""
    ending = path.rpartition(".")[2].lower()
    if ending == "py":
        return repr(data)
    if isinstance(data, float):
        # YAML takes `1e-05` for a text.
        return re.sub(r"^(-?\d+)e", r"\1.0e", repr(data)) if ending in ("yaml", "yml") else repr(data)
    if not isinstance(data, str) or ending in ("json", "toml"):
        return json.dumps(data)
    if ending in ("yaml", "yml"):
        is_plain = re.fullmatch(r"[A-Za-z][\w./-]*", data) and data.lower() not in ("no", "yes", "on", "off")
        return data if is_plain else json.dumps(data)
    return shlex.quote(data)


def end_of(span: Span) -> Span:
    """The empty place right after a span."""
    text = span.text if span.line == span.end_line else ""
    return span._replace(line=span.end_line, column=span.end_column, text=text)
