"""Backslash escapes, as `$'...'`, `printf`, `echo -e` and `tr` read them."""

from __future__ import annotations

import re

_ESCAPE = r"\\(?:x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{1,4})|(0[0-7]{0,3}|[0-7]{1,3})|(.))"
_LETTERS = dict(zip("abeEfnrtv\\'\"", "\a\b\x1b\x1b\f\n\r\t\v\\'\"", strict=True))


def unescape(text: str) -> str:
    return re.sub(_ESCAPE, _character, text, flags=re.S) if "\\" in text else text


def _character(escape: re.Match[str]) -> str:
    if escape[4]:
        return _LETTERS.get(escape[4], escape[0])
    number = int(escape[3], 8) if escape[3] else int(escape[1] or escape[2], 16)
    return "" if 0xD800 <= number < 0xE000 else chr(number)
