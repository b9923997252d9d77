"""The rows of one file, as the `datasets` library would load it."""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import BinaryIO

from analyzer.data.errors import Damaged, NotCounted
from analyzer.data.json_rows import count_json
from analyzer.data.streams import MAX_ROW_BYTES, count_lines, whole_lines
from analyzer.files import Files
from analyzer.logs.reader.stream import COMPRESSED_ENDINGS, decompressed

CHUNK_BYTES = 2**20
_LFS_POINTER = b"version https://git-lfs"
_BOM = b"\xef\xbb\xbf"


def format_of(path: str) -> str:
    """The extension in lower case, or for a compressed file the one before it."""
    name, ending = os.path.splitext(path.lower())
    return os.path.splitext(name)[1] if ending in COMPRESSED_ENDINGS else ending


def count_file(files: Files, path: str, progress: Callable[[str, int, int], None] | None) -> int:
    """Raises Damaged, NotCounted, or InputError if the file cannot be opened."""
    count = _COUNTERS.get(format_of(path))
    if count is None and not path.lower().endswith(".parquet"):
        raise NotCounted
    size = files.size(path)
    with files.open(path) as stream:
        try:
            if stream.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise Damaged("it is a Git LFS pointer, and `git lfs pull` fetches the data")
            if not size:
                raise Damaged("it is empty")
            stream.seek(0)
            if count is None:
                return _count_parquet(stream)
            return count(_chunks(stream, path, lambda: progress and progress(path, stream.tell(), size)))
        except OSError as error:
            raise Damaged("it cannot be read") from error


def _chunks(stream: BinaryIO, path: str, report: Callable[[], object]) -> Iterator[bytes]:
    content = decompressed(stream) if path.lower().endswith(COMPRESSED_ENDINGS) else stream

    def read() -> bytes:
        try:
            return content.read(CHUNK_BYTES)
        except Exception as error:
            # Each format's decompressor has exceptions of its own, with no common base.
            raise Damaged(
                "it cannot be read" if content is stream else "the archive is cut short or damaged"
            ) from error

    chunk = read().removeprefix(_BOM)
    if b"\0" in chunk[:64]:
        raise Damaged("it is not UTF-8 text")
    while chunk:
        report()
        yield chunk
        chunk = read()


def _count_parquet(stream: BinaryIO) -> int:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise NotCounted("pyarrow installed") from error
    try:
        return int(pyarrow.parquet.read_metadata(stream).num_rows)
    except (pyarrow.ArrowException, OSError) as error:
        raise Damaged("it is cut short or is not a Parquet file") from error


def count_table(chunks: Iterable[bytes], delimiter: str) -> int:
    """Blank lines and the header are no rows."""
    # Latin-1 keeps every byte, and only the ASCII ones matter.
    blocks = (io.StringIO(block.decode("latin-1"), newline="") for block in whole_lines(chunks))
    # Two blank lines are added, so the last row is empty unless an open quote has swallowed them.
    rows = csv.reader(chain(chain.from_iterable(blocks), ("\n", "\n")), delimiter=delimiter)
    limit = csv.field_size_limit(MAX_ROW_BYTES)
    count, row = 0, [""]
    try:
        for row in rows:
            if len(row) > 1 or (row and not row[0].isspace()):
                count += 1
    except csv.Error as error:
        raise Damaged(f"line {rows.line_num} is not valid CSV") from error
    finally:
        csv.field_size_limit(limit)
    if row:
        raise Damaged("a quote in it is never closed")
    return max(count - 1, 0)


_COUNTERS: dict[str, Callable[[Iterator[bytes]], int]] = {
    ".json": count_json,
    **dict.fromkeys((".jsonl", ".ndjson"), lambda chunks: count_json(chunks, is_lines=True)),
    ".csv": lambda chunks: count_table(chunks, ","),
    ".tsv": lambda chunks: count_table(chunks, "\t"),
    ".txt": count_lines,
}
FORMATS = frozenset((*_COUNTERS, ".parquet"))
