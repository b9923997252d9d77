"""The files that LLaMA-Factory and ms-swift add to Trainer's output folder."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from analyzer.errors import InputError
from analyzer.inputs.run_folders.history import History
from analyzer.inputs.run_folders.reading import MAX_JSON_BYTES, RunFile, count_of, line_of_key, number_of
from analyzer.inputs.run_folders.recognition import settings_record
from analyzer.inputs.run_folders.trainer import version_clue
from analyzer.logs.records import RunRecord
from analyzer.settings.documents import entries

LLAMA_FACTORY_LOG, SWIFT_LOG = "trainer_log.jsonl", "logging.jsonl"
_SWIFT_PROGRESS = ("global_step/max_steps", "iteration")


def read_llama_factory_log(file: RunFile) -> RunRecord:
    history = History(file)
    last: dict[str, Any] = {}
    last_line = 1
    for line, entry in _json_lines(file):
        # Prediction writes the same file, with batches for steps and no epoch.
        if entry.get("epoch") is not None and count_of(entry.get("current_steps")) is not None:
            history.add(entry, "current_steps", entry["current_steps"], line)
            last, last_line = entry, line
    if not last:
        return RunRecord(file.path)
    step, total = int(last["current_steps"]), count_of(last.get("total_steps"))
    left = _seconds(last.get("remaining_time"))
    # The closing entry has no metric. Before transformers 4.52 it may be a step short of the total in each epoch.
    has_metrics = any(data is not None for key, data in last.items() if "loss" in key or key == "reward")
    is_at_end = total is not None and total - step <= (number_of(last["epoch"]) or 0)
    record = RunRecord(
        file.path,
        "llama-factory",
        quantities=file.counts(total_steps=("total_steps", total, last_line)),
        finished=file.span("closing entry at step", step, last_line) if is_at_end and not has_metrics else None,
        seconds_per_step=left / (total - step) if left and total and total > step else None,
    )
    return history.record(record)


def read_llama_factory_recipe(file: RunFile) -> RunRecord:
    """training_args.yaml, which the web UI saves."""
    return RunRecord(file.path, "llama-factory", file.yaml_settings(entries(file.yaml())))


def read_swift_log(file: RunFile) -> RunRecord:
    history = History(file)
    record = RunRecord(file.path)
    for line, entry in _json_lines(file):
        progress = next((str(entry[key]) for key in _SWIFT_PROGRESS if key in entry), "")
        if match := re.fullmatch(r"(\d{1,15})/(\d{1,15})", progress):
            step, total = int(match[1]), int(match[2])
            history.add(entry, "global_step", step, line)
            left = _seconds(entry.get("remaining_time"))
            record = record._replace(
                framework="ms-swift",
                quantities=file.counts(total_steps=("max_steps", total, line)),
                seconds_per_step=left / (total - step) if left and total > step else None,
            )
        elif "last_model_checkpoint" in entry:
            rows = file.counts(train_rows=("training rows", _swift_rows(entry), line))
            record = record._replace(framework="ms-swift", quantities={**record.quantities, **rows})
        else:
            history.add(entry, "global_step", entry.get("global_step"), line)
    return history.record(record)


def _swift_rows(summary: dict[str, Any]) -> object:
    if size := re.search(r"size=(\d{1,15})", str(summary.get("train_dataset"))):
        return int(size[1])
    times = summary.get("train_time")
    return times.get("n_train_samples") if isinstance(times, dict) else None


def read_swift_arguments(file: RunFile) -> RunRecord:
    """args.json. Other programs use that name too, and theirs gives its settings alone."""
    arguments, text = file.json()
    # This one repeats all the others as text.
    arguments.pop("training_args", None)
    record = settings_record(file, file.settings(arguments, lambda key: line_of_key(text, key)))
    if not {"swift_version", "global_world_size"} & arguments.keys():
        return record
    processes = "global_world_size", arguments.get("global_world_size"), line_of_key(text, "global_world_size")
    return record._replace(
        framework="ms-swift",
        quantities=file.counts(world_size=processes),
        clues=version_clue(file, "ms-swift", arguments.get("swift_version"), line_of_key(text, "swift_version")),
    )


def _json_lines(file: RunFile) -> Iterator[tuple[int, dict[str, Any]]]:
    is_any_read = False
    with file.open() as stream:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_JSON_BYTES), b""), 1):
            try:
                entry = json.loads(line) if line.strip() else None
            except (ValueError, RecursionError):
                file.damage = f"line {number} is cut off or damaged"
                continue
            if isinstance(entry, dict):
                is_any_read = True
                yield number, entry
    if not is_any_read:
        raise InputError(f"{file.path} holds no line of JSON.")


def _seconds(duration: object) -> float | None:
    """Reads `1 day, 2:03:04` and `1d 2h 3m 4s`."""
    text = str(duration)[:100]
    if match := re.fullmatch(r"(?:(\d+) days?, )?(\d+):(\d\d):(\d\d)", text):
        text = f"{match[1] or 0}d {match[2]}h {match[3]}m {match[4]}s"
    units = {"d": 86400, "h": 3600, "m": 60, "s": 1}
    return sum(int(count) * units[unit] for count, unit in re.findall(r"(\d{1,9})([dhms])", text)) or None
