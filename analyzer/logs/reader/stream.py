"""A log's bytes, decompressed and cut at line ends."""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from typing import BinaryIO

from analyzer.errors import InputError, reason_of

CHUNK_BYTES = 2**20
MAX_DECOMPRESSED_BYTES = 2 * 2**30
# Logs shrink some ten to fifty times. One that shrank far more is read up to the smaller size.
MAX_COMPRESSION_RATIO = 200
MAX_REPETITIVE_BYTES = 128 * 2**20
_GZIP_MAGIC = b"\x1f\x8b"
_SAMPLE_BYTES = 8192


class LogStream:
    """Reads forwards only, so standard input will do."""

    def __init__(self, path: str, stream: BinaryIO, progress: Callable[[int], None] | None) -> None:
        self._path = path
        self._stream = stream
        self._progress = progress
        self._consumed = 0
        self._peeked = b""
        # Why the log's end was not reached, if it was not.
        self.cut_short = ""

    def read(self, size: int) -> bytes:
        """The stored bytes, which may be compressed."""
        if data := self._peeked[:size]:
            self._peeked = self._peeked[size:]
            return data
        try:
            data = self._stream.read(size)
        except OSError as error:
            raise InputError(f"{self._path} cannot be read: {reason_of(error)}.") from error
        self._consumed += len(data)
        if self._progress:
            self._progress(self._consumed)
        return data

    def chunks(self) -> Iterator[bytes]:
        """The text in pieces that end where a line or a redraw does, unless a line is longer than a piece."""
        self._peeked = _gathered(self.read, _SAMPLE_BYTES)
        read = self._decompressing() if self._peeked.startswith(_GZIP_MAGIC) else self.read
        rest = _gathered(read, _SAMPLE_BYTES)
        if self.cut_short and not rest:
            raise InputError(f"{self._path} is a damaged gzip archive.")
        if _is_binary(rest):
            raise InputError(f"{self._path} is not UTF-8 text: it is a binary file, or was saved as UTF-16.")
        rest = rest.removeprefix(BOM_UTF8)
        while data := _gathered(read, CHUNK_BYTES):
            end = data.rfind(b"\n") + 1 or data.rstrip(b"\r").rfind(b"\r") + 1
            if not end and len(rest) < CHUNK_BYTES:
                rest += data
                continue
            # A short read is the last, and a small log is one piece.
            if not end or len(data) < CHUNK_BYTES:
                end = len(data)
            yield rest + memoryview(data)[:end]
            rest = data[end:]
        if rest:
            yield rest

    def _decompressing(self) -> Callable[[int], bytes]:
        import gzip
        import zlib

        archive = gzip.GzipFile(fileobj=self, mode="rb")  # type: ignore[call-overload]

        def read(size: int) -> bytes:
            if self.cut_short:
                return b""
            try:
                data: bytes = archive.read1(size)
            except (EOFError, gzip.BadGzipFile, zlib.error):
                self.cut_short = "the gzip archive is cut off or damaged"
                return b""
            if archive.tell() > MAX_DECOMPRESSED_BYTES:
                self.cut_short = f"it unpacks to more than {MAX_DECOMPRESSED_BYTES // 2**30} GiB, the limit for gzip"
            elif archive.tell() > max(MAX_REPETITIVE_BYTES, MAX_COMPRESSION_RATIO * self._consumed):
                self.cut_short = f"it unpacks to more than {MAX_COMPRESSION_RATIO} times its size, the limit for gzip"
            return data

        return read


def _gathered(read: Callable[[int], bytes], size: int) -> bytes:
    """`size` bytes, or fewer at the end. A pipe or an archive may give them a few at a time."""
    parts = []
    while size and (part := read(size)):
        parts.append(part)
        size -= len(part)
    return b"".join(parts)


def _is_binary(sample: bytes) -> bool:
    """A run of NULs counts once, since a shared file system leaves such holes in real logs."""
    text, controls = re.subn(rb"\0+|[\1-\6\x0e-\x1a\x1c-\x1f]", b"", sample)
    return sample.startswith((b"\xff\xfe", b"\xfe\xff")) or controls > min(len(text) // 10, 4 + len(text) // 30)
