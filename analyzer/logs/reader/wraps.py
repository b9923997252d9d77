"""Text copied from a terminal, which cuts each line at its width, also in the middle of a word or a number."""

from __future__ import annotations

from itertools import accumulate, pairwise

from analyzer.logs.reader.cleaning import clean, compiled

# The widths at which terminals, editors and mail wrap.
WRAP_WIDTHS = range(50, 201)
MAX_UNWRAPPED_BYTES = 256 * 2**10
_USUAL_WIDTHS = (80, 100, 120, 132, 160, 200)
# At a usual width one cut line shows a terminal's work. At any other, it takes this many to rule out chance.
_ENOUGH_CUTS = 3
# Text that is wrapped between words leaves lines up to about this much short of the width.
_WORD_LENGTH = 12
# A record, a ruler or a bar, which may fill the width and still be whole.
_WHOLE = r"\{.*\}|(\W)\1+|.*\d(?:it/s|s/it| examples/s)(?:, [^\]]*)?\]"
# A break next to one of these is taken to lie between words, since they are seldom part of a longer word.
_SMALL_WORDS = frozenset(("of", "the", "and", "by", "with", "must", "from", "that"))
_OPENING = (
    r" *(?:\{['\"]|\d+%\||File \"|Traceback \(|\[(?:rank|default|INFO|WARN|ERROR|\d{4}-)|\(\w* ?pid=|\*{5} |step:\d)"
    r"|\d{4}-\d\d-\d\d[ T]|(?:INFO|WARNING|ERROR)\b|(?:[a-z]+\.)*[A-Z]\w+(?:Error|Exception): "
)


def unwrapped(data: bytes) -> tuple[bytes, list[int]]:
    """The text with its cut lines joined, and the offsets in it at which a line end was taken out."""
    if len(data) > MAX_UNWRAPPED_BYTES:
        return data, []
    lines = data.decode(errors="surrogateescape").replace("\r\n", "\n").split("\n")
    width = max(map(len, lines))
    if width not in WRAP_WIDTHS or not (cuts := _cuts(lines, width)):
        return data, []
    # Most terminals drop a blank at the end of what they copy.
    texts = (line.ljust(width) if index in cuts else f"{line}\n" for index, line in enumerate(lines))
    parts = [text.encode(errors="surrogateescape") for text in texts]
    return b"".join(parts), [end for index, end in enumerate(accumulate(map(len, parts))) if index in cuts]


def _cuts(lines: list[str], width: int) -> set[int]:
    """The indexes of the lines that go on in the next one. None, unless the whole text seems cut at this width."""
    near = [
        index
        for index, (line, after) in enumerate(pairwise(lines))
        if len(line) > width - _WORD_LENGTH and _may_go_on(line, after)
    ]
    slack = 0 if any(len(lines[index]) == width and lines[index].endswith(" ") for index in near) else 1
    cuts = {index for index in near if len(lines[index]) >= width - slack}
    return cuts if _is_terminals_work(lines, width, cuts, near) else set()


def _is_terminals_work(lines: list[str], width: int, cuts: set[int], near: list[int]) -> bool:
    """`near` are the lines that end close to the width, and `cuts` those of them that reach it."""
    # These are sets, since the same line from many ranks is no further evidence.
    full = {
        lines[index] for index in cuts if len(lines[index]) == width and not _parts_words(*lines[index : index + 2])
    }
    # Unfinished lines that stop short of the width point to wrapping between words, and not to a terminal.
    short = {lines[index] for index in near if index not in cuts and _is_unfinished(lines[index], lines[index + 1])}
    telling = {lines[index] for index in cuts if _is_unfinished(lines[index], lines[index + 1])} & full
    is_number_cut = any(_cuts_number(lines[index], lines[index + 1]) for index in cuts)
    enough = 1 if width in _USUAL_WIDTHS or is_number_cut else _ENOUGH_CUTS
    return len(telling) >= max(enough, 2 * len(short))


def _may_go_on(line: str, after: str) -> bool:
    if not after or "\r" in line or compiled(_WHOLE).fullmatch(line) or compiled(_OPENING).match(after):
        return False
    return line[:8] != after[:8] and not clean(after).writer


def _is_unfinished(line: str, after: str) -> bool:
    is_open = any(line.count(opening) > line.count(closing) for opening, closing in ("()", "[]", "{}"))
    is_open |= line.count('"') % 2 == 1 or line.endswith((" ", "=")) or "%|" in line
    return is_open or after[0].islower() or after.startswith(("= ", " = ")) or _cuts_number(line, after)


def _parts_words(line: str, after: str) -> bool:
    left, right = line.rpartition(" ")[2], after.partition(" ")[0]
    return bool(left and right and _SMALL_WORDS & {left, right})


def _cuts_number(line: str, after: str) -> bool:
    return bool(compiled(r"\d[,.]?$").search(line) and compiled(r"[,.]?\d[\d,.]*").fullmatch(after))
