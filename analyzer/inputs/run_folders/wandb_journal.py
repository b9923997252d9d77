"""`run-ID.wandb`, which is all that an offline run keeps: protobuf records in the frames of LevelDB's log format."""

from __future__ import annotations

import json
import struct
import zlib
from collections import deque
from collections.abc import Iterator
from typing import Any

from analyzer.errors import InputError
from analyzer.inputs.run_folders.history import History
from analyzer.inputs.run_folders.protobuf import Message
from analyzer.inputs.run_folders.reading import RunFile
from analyzer.inputs.run_folders.recognition import settings_record
from analyzer.inputs.run_folders.wandb import add_metrics, framework_of
from analyzer.logs.records import RunRecord

_MAGIC = b":W&B"
_FILE_HEADER_BYTES = 7
_BLOCK_BYTES = 32 * 2**10
# A frame's checksum, length and kind. A record that does not fit its block is split over several frames.
_FRAME = struct.Struct("<IHB")
_WHOLE, _LAST_PART = 1, 4
_MAX_RECORD_BYTES = 4 * 2**20
_LAST_ENTRIES = 200
_CONSOLE_PIECES = 20_000
# The numbers of fields in wandb_internal.proto: of Record, then of the messages in it.
_HISTORY, _OUTPUT, _CONFIG, _RAW_OUTPUT, _RUN, _EXIT = 2, 4, 5, 13, 17, 18
_RUN_CONFIG, _ITEMS, _EXIT_CODE, _LINE = 4, 1, 1, 3
_KEY, _NESTED_KEY, _JSON = 1, 2, 16


def read_journal(file: RunFile) -> RunRecord:
    config: dict[str, Any] = {}
    entries: deque[bytes] = deque(maxlen=_LAST_ENTRIES)
    exit_code = None
    for record in _records(file):
        if _HISTORY in record:
            entries.append(record.raw(_HISTORY))
        elif _CONFIG in record or _RUN in record:
            config |= _items(record.raw(_CONFIG) or _decoded(record.raw(_RUN)).raw(_RUN_CONFIG))
        elif _EXIT in record:
            exit_code = file.fact("exit code", _decoded(record.raw(_EXIT)).integer(_EXIT_CODE) % 256)
    settings = file.settings({key: data for key, data in config.items() if not key.startswith("_wandb")})
    found = settings_record(file, settings)
    history = History(file)
    for metrics in map(_items, entries):
        add_metrics(history, metrics)
        found = found._replace(framework=found.framework or framework_of(metrics))
    return history.record(found._replace(exit_code=exit_code))


def console_of(file: RunFile) -> bytes:
    """The end of what the program printed."""
    outputs = (record.raw(_RAW_OUTPUT) or record.raw(_OUTPUT) for record in _records(file))
    return b"".join(_decoded(output).raw(_LINE) for output in deque(filter(None, outputs), _CONSOLE_PIECES))


def _decoded(data: bytes) -> Message:
    try:
        return Message(data)
    except ValueError:
        return Message(b"")


def _items(data: bytes) -> dict[str, Any]:
    try:
        items = Message(data).messages(_ITEMS)
        return {
            ".".join(item.texts(_KEY) or item.texts(_NESTED_KEY)): json.loads(item.raw(_JSON) or b"null")
            for item in items
        }
    except (ValueError, RecursionError):
        return {}


def _records(file: RunFile) -> Iterator[Message]:
    pending = b""
    for kind, data in _frames(file):
        pending = pending + data if len(pending) < _MAX_RECORD_BYTES else pending
        if kind in (_WHOLE, _LAST_PART):
            yield _decoded(pending)
            pending = b""


def _frames(file: RunFile) -> Iterator[tuple[int, bytes]]:
    with file.open() as stream:
        block, offset = stream.read(_BLOCK_BYTES), _FILE_HEADER_BYTES
        if not block.startswith(_MAGIC):
            raise InputError(f"{file.path} is no W&B run file, or is damaged.")
        while block:
            # A block's end is filled with zeros where no further frame fits.
            while offset + _FRAME.size <= len(block) and block[offset + _FRAME.size - 1]:
                checksum, length, kind = _FRAME.unpack_from(block, offset)
                offset += _FRAME.size + length
                data = block[offset - length : offset]
                if zlib.crc32(bytes([kind]) + data) != checksum:
                    file.damage = "a record is cut off or damaged"
                    return
                yield kind, data
            block, offset = stream.read(_BLOCK_BYTES), 0
