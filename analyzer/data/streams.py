"""Lines in a stream of chunks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from analyzer.data.errors import Damaged

MAX_ROW_BYTES = 64 * 2**20


def too_long() -> Damaged:
    return Damaged(f"a row is larger than {MAX_ROW_BYTES // 2**20} MiB, the limit, or never ends")


def whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes, cut only after a line's end."""
    held: list[bytes] = []
    for chunk in chunks:
        if end := chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r") + 1:
            yield b"".join((*held, chunk[:end]))
            held = []
        held.append(chunk[end:])
        if sum(map(len, held)) > MAX_ROW_BYTES:
            raise too_long()
    yield b"".join(held)


def count_lines(chunks: Iterable[bytes]) -> int:
    """Blank lines are rows too, and a lone carriage return ends one."""
    count, last = 0, b"\n"
    for chunk in chunks:
        count += chunk.count(b"\n")
        if last == b"\r" and chunk.startswith(b"\n"):
            # The two halves of one CRLF.
            count -= 1
        if b"\r" in chunk:
            count += chunk.count(b"\r") - chunk.count(b"\r\n")
        last = chunk[-1:]
    return count if last in b"\r\n" else count + 1
