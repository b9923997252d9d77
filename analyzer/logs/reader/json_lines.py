"""Console output that a container runtime or a cloud service has stored as one JSON object for each line."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import chain

# The key that holds the printed text: Docker's, CloudWatch's, Google Cloud's, journald's and Kaggle's.
_TEXT_KEYS = ("log", "message", "textPayload", "MESSAGE", "data")
_SAMPLED_LINES = 3


def console_text(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The same chunks with each object replaced by its text, if the log starts with such objects."""
    first = next(chunks, b"")
    opening = [line for line in first.lstrip().split(b"\n", _SAMPLED_LINES)[:_SAMPLED_LINES] if line.strip(b"]\r ")]
    is_wrapped = bool(opening) and all(_text_of(line) is not None for line in opening)
    whole = chain([first], chunks)
    return map(_unwrapped, whole) if is_wrapped else whole


def _unwrapped(chunk: bytes) -> bytes:
    return b"\n".join(line if (text := _text_of(line)) is None else text for line in chunk.split(b"\n"))


def _text_of(line: bytes) -> bytes | None:
    # Kaggle's objects are the items of one array.
    line = line.strip(b"[],\r ")
    if not line.startswith(b"{"):
        return None
    try:
        entry = json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    text = next((entry[key] for key in _TEXT_KEYS if isinstance(entry.get(key), str)), None)
    # A carriage return also ends a line for the scanner but is not counted, so findings keep the file's line numbers.
    return None if text is None else text.removesuffix("\n").replace("\n", "\r").encode(errors="replace")
