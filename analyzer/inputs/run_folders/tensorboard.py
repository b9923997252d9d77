"""TensorBoard's event files: a length, a checksum, an Event message and another checksum, over and over."""

from __future__ import annotations

import json
import os
import struct
from collections import deque
from collections.abc import Iterator
from itertools import islice

from analyzer.errors import InputError
from analyzer.inputs.run_folders.history import History
from analyzer.inputs.run_folders.protobuf import Message
from analyzer.inputs.run_folders.reading import Reading, RunFile
from analyzer.inputs.run_folders.recognition import settings_record
from analyzer.logs.records import RunRecord

EVENTS = "events.out.tfevents."
# The settings are among the first events and the progress among the last, so those between are not decoded.
_FIRST_EVENTS, _LAST_EVENTS = 20, 2000
# Larger events are images, histograms and graphs.
_MAX_EVENT_BYTES = 32 * 2**10
# Evaluating after training opens a new file, and each rank of some programs opens an empty one.
_MOST_FILES_TRIED = 8
_HEADER = struct.Struct("<QI")
_CHECKSUM_BYTES = 4
# The numbers of fields in event.proto, summary.proto and tensor.proto.
_STEP, _SUMMARY = 2, 5
_VALUES = 1
_TAG, _SCALAR, _TENSOR = 1, 2, 8
_STRINGS = 8


def read_folder(folder: str, names: list[str], reading: Reading) -> list[RunRecord]:
    """The newest event file that shows training. Their names start with the time."""
    files = sorted((name for name in names if name.startswith(EVENTS)), reverse=True)
    newest: list[RunRecord] = []
    for name in files[:_MOST_FILES_TRIED]:
        records = reading.read(os.path.join(folder, name), read_events)
        if any("last_step" in {**record.quantities, **record.inferred} for record in records):
            return records
        newest = newest or records
    return newest


def read_events(file: RunFile) -> RunRecord:
    events = _events(file)
    chosen = [*islice(events, _FIRST_EVENTS), *deque(events, _LAST_EVENTS)]
    record, history = RunRecord(file.path), History(file)
    has_trained = False
    try:
        for event in map(Message, chosen):
            for value in event.message(_SUMMARY).messages(_VALUES):
                tag = value.raw(_TAG).decode(errors="replace")
                if tag == "args/text_summary":
                    record = settings_record(
                        file, file.settings(dict(json.loads(value.message(_TENSOR).raw(_STRINGS))))
                    )
                elif _SCALAR in value and (tag.startswith("train") or tag.lower().startswith("loss")):
                    has_trained |= "loss" in tag.lower()
                    history.add({tag: struct.unpack("<f", value.raw(_SCALAR))[0]}, "step", event.integer(_STEP))
    except (ValueError, TypeError, RecursionError, struct.error) as error:
        raise InputError(f"{file.path} is damaged.") from error
    if not has_trained:
        return record
    record = history.record(record)
    # Only Trainer's step is known to count optimizer updates.
    return record if record.framework else record._replace(quantities={}, inferred=record.quantities)


def _events(file: RunFile) -> Iterator[bytes]:
    left = size = file.files.size(file.path)
    with file.open() as stream:
        while left:
            header = stream.read(_HEADER.size)
            length = _HEADER.unpack(header)[0] if len(header) == _HEADER.size else size
            if _HEADER.size + length + _CHECKSUM_BYTES > left:
                if left == size:
                    raise InputError(f"{file.path} is no TensorBoard event file, or is damaged.")
                file.damage = "its last event is cut off"
                return
            left -= _HEADER.size + length + _CHECKSUM_BYTES
            if length <= _MAX_EVENT_BYTES:
                yield stream.read(length + _CHECKSUM_BYTES)[:length]
            else:
                stream.seek(length + _CHECKSUM_BYTES, os.SEEK_CUR)
