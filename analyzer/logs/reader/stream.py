"""A log's bytes: decompressed, in UTF-8, and cut at line ends."""

from __future__ import annotations

import io
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from typing import BinaryIO, cast

from analyzer.errors import InputError, reason_of

COMPRESSED_ENDINGS = (".gz", ".xz", ".bz2", ".zst")
CHUNK_BYTES = 2**20
MAX_DECOMPRESSED_BYTES = 2 * 2**30
# Logs shrink some ten to fifty times. One that shrank far more is read only up to MAX_REPETITIVE_BYTES.
MAX_COMPRESSION_RATIO = 200
MAX_REPETITIVE_BYTES = 128 * 2**20
_SAMPLE_BYTES = 8192
_ARCHIVE_HEAD_BYTES = 64


def decompressed(stream: BinaryIO) -> BinaryIO:
    """The content of a gzip, xz, bzip2 or Zstandard stream. Any other stream is returned as it is."""
    from xopen import xopen

    # With threads, xopen would start other programs.
    return xopen(stream, "rb", threads=0)


class LogStream:
    """Reads forwards only, so standard input will do."""

    def __init__(self, path: str, stream: BinaryIO, progress: Callable[[int], None] | None) -> None:
        self._path = path
        self._stored = _StoredBytes(path, stream, progress)
        self._buffer = io.BufferedReader(self._stored)
        # No archive starts with plain ASCII, and the decompressors take longer to load than a usual log to read.
        is_plain = self._buffer.peek()[:_ARCHIVE_HEAD_BYTES].isascii()
        self._content = self._buffer if is_plain else cast(io.BufferedIOBase, decompressed(self._buffer))
        self._unpacked_bytes = 0
        # Why the log's end was not reached, if it was not.
        self.cut_short = ""

    def chunks(self) -> Iterator[bytes]:
        """The text in pieces that end where a line or a redraw does, unless a line is longer than a piece."""
        rest = b""
        for data, is_last in self._utf8():
            end = data.rfind(b"\n") + 1 or data.rstrip(b"\r").rfind(b"\r") + 1
            if not end and not is_last and len(rest) < CHUNK_BYTES:
                rest += data
                continue
            if not end or is_last:
                end = len(data)
            if rest or data:
                yield rest + memoryview(data)[:end]
            rest = data[end:]

    def _utf8(self) -> Iterator[tuple[bytes, bool]]:
        """Each piece of the text, and whether it is the last."""
        from webencodings import UTF8, IncrementalDecoder

        size = _SAMPLE_BYTES + CHUNK_BYTES
        data = _gathered(self._read, size)
        if self.cut_short and not data:
            raise InputError(f"{self._path} is a damaged archive.")
        is_last = len(data) < size
        decoder = IncrementalDecoder(UTF8)
        text = decoder.decode(data, is_last)
        if _is_binary(text[:_SAMPLE_BYTES]):
            raise InputError(f"{self._path} is not text: it is a binary file, or UTF-16 without a byte order mark.")
        # Most logs are UTF-8 already, and decoding gigabytes only to encode them again would be slow.
        is_utf8 = decoder.encoding is UTF8
        yield data.removeprefix(BOM_UTF8) if is_utf8 else text.encode(), is_last
        while not is_last:
            data = _gathered(self._read, CHUNK_BYTES)
            is_last = len(data) < CHUNK_BYTES
            yield data if is_utf8 else decoder.decode(data, is_last).encode(), is_last

    def _read(self, size: int) -> bytes:
        if self._content is self._buffer:
            return self._buffer.read(size)
        if self.cut_short:
            return b""
        try:
            # A read that meets damage returns nothing, so small reads lose the least.
            data = self._content.read1(min(size, _SAMPLE_BYTES))
        except InputError:
            raise
        except Exception:
            # Each format's decompressor has exceptions of its own, with no common base.
            self.cut_short = "the archive is cut off or damaged"
            return b""
        self._unpacked_bytes += len(data)
        if self._unpacked_bytes > MAX_DECOMPRESSED_BYTES:
            self.cut_short = f"it unpacks to more than {MAX_DECOMPRESSED_BYTES // 2**30} GiB, the limit for an archive"
        elif self._unpacked_bytes > max(MAX_REPETITIVE_BYTES, MAX_COMPRESSION_RATIO * self._stored.consumed):
            self.cut_short = f"it unpacks to more than {MAX_COMPRESSION_RATIO} times its size, the limit for an archive"
        return data


class _StoredBytes(io.RawIOBase):
    """Counts the bytes as they are stored. It has no name, so the content and not the extension tells the format."""

    def __init__(self, path: str, stream: BinaryIO, progress: Callable[[int], None] | None) -> None:
        self._path = path
        self._stream = stream
        self._progress = progress
        self.consumed = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        try:
            data = _gathered(self._stream.read, len(buffer))
        except OSError as error:
            raise InputError(f"{self._path} cannot be read: {reason_of(error)}.") from error
        buffer[: len(data)] = data
        self.consumed += len(data)
        if self._progress:
            self._progress(self.consumed)
        return len(data)


def _gathered(read: Callable[[int], bytes], size: int) -> bytes:
    """`size` bytes, or fewer at the end. A pipe or an archive may give them a few at a time."""
    parts = []
    while size and (part := read(size)):
        parts.append(part)
        size -= len(part)
    return b"".join(parts)


def _is_binary(sample: str) -> bool:
    """A run of NULs counts once, since a shared file system leaves such holes in real logs."""
    text, controls = re.subn(r"\0+|[\1-\6\x0e-\x1a\x1c-\x1f]", "", sample)
    return controls > min(len(text) // 10, 4 + len(text) // 30)
