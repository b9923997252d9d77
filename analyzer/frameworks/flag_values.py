"""What argparse makes of the values of the flags that a plan rests on."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from analyzer.findings import Failure
from analyzer.frameworks.checks import INVALID_VALUE, failure
from analyzer.settings.flags import Flags
from analyzer.source import HOLE

_PLACEHOLDER = r"[<{].*[>}]|^[A-Z_]{4,}$|^[?.x]+$"


def hidden_flags(flags: Flags) -> tuple[str, ...]:
    """What is needed to read the words, such as `$OPTIONS`, that may hold more flags."""
    return tuple(dict.fromkeys(need for word in flags.opaque if word.text == HOLE for need in word.needs))


def check_whole_numbers(flags: Flags, keys: Collection[str]) -> Iterator[Failure]:
    for flag in flags.flags:
        if flag.key not in keys:
            continue
        value, text = flag.value(), flag.words[0].text if flag.words else ""
        if not flag.words:
            message, sign, help = "needs a value", "expected one argument", ["is a variable empty?"]
        elif value.known and not re.fullmatch(r"\s*[+-]?\d+(_\d+)*\s*", text) and not re.search(_PLACEHOLDER, text):
            message, sign = f"takes a whole number, not `{text}`", f"invalid int value: {text!r}"
            help = [f"write {int(float(text))}"] if re.fullmatch(r"\d{1,9}(\.\d*)?e\+?\d|\d{1,15}\.0*", text) else []
        else:
            continue
        yield failure(INVALID_VALUE, f"{flag.spelling} {message}", [value], [sign], help=help)._replace(values=())
