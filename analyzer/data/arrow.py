"""The rows of an Arrow stream, from the headers of its batches. No column is read, and pyarrow is not needed."""

from __future__ import annotations

import struct
from typing import BinaryIO

MAX_HEADER_BYTES = 16 * 2**20
_CONTINUATION = -1
_RECORD_BATCH = 3
# The indexes of fields in Arrow's Message and RecordBatch tables.
_HEADER_TYPE, _HEADER, _BODY_LENGTH = 1, 2, 3
_LENGTH = 0


def count_arrow(stream: BinaryIO, size: int) -> int | None:
    """None if the stream is cut short or is something else."""
    rows = 0
    try:
        while stream.tell() < size:
            marker, length = struct.unpack("<ii", stream.read(8))
            if marker != _CONTINUATION or not 0 <= length <= MAX_HEADER_BYTES:
                return None
            if not length:
                return rows
            header = stream.read(length)
            message = _number(header, 0, "<I")
            if _field(header, message, _HEADER_TYPE, "<B") == _RECORD_BATCH:
                position = _field_offset(header, message, _HEADER)
                rows += _field(header, position + _number(header, position, "<I"), _LENGTH, "<Q")
            stream.seek(min(stream.tell() + _field(header, message, _BODY_LENGTH, "<Q"), size))
    except struct.error:
        return None
    return None


def _number(header: bytes, position: int, layout: str) -> int:
    return int(struct.unpack_from(layout, header, position)[0])


def _field_offset(header: bytes, table: int, index: int) -> int:
    """Where a FlatBuffers table keeps a field; 0 if the field is at its default."""
    slots = table - _number(header, table, "<i")
    slot = 4 + 2 * index
    offset = _number(header, slots + slot, "<H") if slot < _number(header, slots, "<H") else 0
    return table + offset if offset else 0


def _field(header: bytes, table: int, index: int, layout: str) -> int:
    position = _field_offset(header, table, index)
    return _number(header, position, layout) if position else 0
