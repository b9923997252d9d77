"""A Weights & Biases run folder. Its metadata names people and hosts, so only a few numbers are read there."""

from __future__ import annotations

import ast
import os
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from analyzer.files import Files
from analyzer.inputs.run_folders.history import History
from analyzer.inputs.run_folders.reading import Reading, RunFile, count_of, line_of_key
from analyzer.inputs.run_folders.recognition import settings_record
from analyzer.inputs.run_folders.trainer import version_clue
from analyzer.logs.records import RunRecord
from analyzer.settings.documents import entries
from analyzer.values import Value, parse_number

METADATA, CONSOLE = "wandb-metadata.json", "output.log"
# `_step` is not among them, since it counts the calls of `wandb.log`.
_STEP_KEYS = ("train/global_step", "training/global_step", "global_step", "iter")
_LIMITS = {"iter": "max_iters"}
# The only words of the command line that are read. Others may hold credentials.
_SIZE_FLAGS = r"--(per_device_train_batch_size|gradient_accumulation_steps|num_train_epochs|max_steps|num_generations)"
_LIGHTNING_STEP = "trainer/global_step"
_MAX_LINE_BYTES = 2**20
_MAX_DEBUG_LINES = 2000
_TAIL_BYTES = 256 * 2**10


def files_folder(folder: str, names: list[str]) -> str:
    """People also share `files/` by itself."""
    return os.path.join(folder, "files") if "files" in names else folder


def read_folder(folder: str, names: list[str], reading: Reading) -> list[RunRecord]:
    files = files_folder(folder, names)
    config = reading.read(os.path.join(files, "config.yaml"), _read_config)
    # A run that was killed, or is still going, has not written its config or its summary.
    if not any(record.settings for record in config):
        config = reading.read(os.path.join(folder, "logs", "debug.log"), _read_debug_log)
    known = config[0] if config else RunRecord("")
    progress = reading.read(os.path.join(files, "wandb-summary.json"), lambda file: _read_summary(file, known))
    if not (progress and known.settings) and (journal := journal_of(folder, names, reading.files)):
        from analyzer.inputs.run_folders.wandb_journal import read_journal

        progress += reading.read(journal, read_journal)
    if not any(record.settings for record in (*config, *progress)):
        # A damaged file is named once, when its GPU count is read.
        config += Reading(reading.files).read(os.path.join(files, METADATA), _read_command)
    debug_logs = (os.path.join(folder, "logs", name) for name in ("debug.log", "debug-internal.log"))
    exits = [one for path in debug_logs if reading.files.size(path) for one in reading.read(path, _read_exit)]
    return [
        *config,
        *progress,
        *(one for one in exits if one.exit_code is not None),
        *reading.read(os.path.join(files, "requirements.txt"), _read_requirements),
        *reading.read(os.path.join(files, METADATA), _read_metadata),
    ]


def journal_of(folder: str, names: list[str], files: Files) -> str | None:
    """It stays empty until the client has filled a block."""
    paths = (os.path.join(folder, name) for name in names if name.endswith(".wandb"))
    return next(filter(files.size, paths), None)


def add_metrics(history: History, metrics: Mapping[str, Any]) -> None:
    if (index := count_of(metrics.get(_LIGHTNING_STEP))) is not None:
        # Lightning numbers its steps from 0.
        history.add(metrics, f"{_LIGHTNING_STEP} + 1", index + 1)
    else:
        key = next((key for key in _STEP_KEYS if key in metrics), "")
        history.add(metrics, key, metrics.get(key))


def framework_of(metrics: Mapping[str, Any]) -> str:
    return "lightning" if _LIGHTNING_STEP in metrics else ""


def _read_config(file: RunFile) -> RunRecord:
    """Each key maps to `{value: ...}`."""
    wrapped = {key: entries(entry) for key, entry in entries(file.yaml()).items() if key != "_wandb"}
    values = {key: entry["value"] for key, entry in wrapped.items() if "value" in entry}
    # Client 0.15 wrote Python's None as text.
    values = {key: value.but(data=None) if value.data == "None" else value for key, value in values.items()}
    return settings_record(file, file.yaml_settings(values))


def _read_debug_log(file: RunFile) -> RunRecord:
    """The config is there as Python's dicts: the one given to `wandb.init`, and each update."""
    settings: dict[str, Value] = {}
    with file.open() as stream:
        lines = zip(range(1, _MAX_DEBUG_LINES), iter(lambda: stream.readline(_MAX_LINE_BYTES), b""), strict=False)
        for number, line in lines:
            if match := re.search(rb"(?:^config: |config_cb None None )(\{.*\})", line):
                config = _literal_entries(match[1].decode(errors="replace"))
                config.pop("_wandb", None)
                settings |= file.settings(config, number)
    return settings_record(file, settings)


def _read_exit(file: RunFile) -> RunRecord:
    with file.open() as stream:
        stream.seek(max(file.files.size(file.path) - _TAIL_BYTES, 0))
        codes = re.findall(rb"(?:got exitcode|handling exit code): (\d{1,3})\b", stream.read())
    return RunRecord(file.path, exit_code=file.fact("exit code", int(codes[-1])) if codes else None)


def _literal_entries(text: str) -> dict[Any, Any]:
    try:
        node = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    found = _literal(node)
    return found if isinstance(found, dict) else {}


def _literal(node: ast.expr) -> object:
    """An entry that is no literal, such as `inf`, is left out without costing the others."""
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return {key.value: _literal(value) for key, value in pairs if isinstance(key, ast.Constant)}
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return Ellipsis


def _read_summary(file: RunFile, config: RunRecord) -> RunRecord:
    summary, _ = file.json()
    history = History(file)
    add_metrics(history, summary)
    record = history.record(RunRecord(file.path, framework_of(summary), config.settings))._replace(settings={})
    return record._replace(inferred={**_configured_total(summary, config), **record.inferred})


def _configured_total(summary: Mapping[str, Any], config: RunRecord) -> dict[str, Value]:
    """A hand-written loop's limit, where the config names it after the counter that the loop logs."""
    counter = next((key for key in _STEP_KEYS if key in summary), "")
    limit = config.settings.get(_LIMITS.get(counter, ""), Value.unknown())
    step = count_of(summary.get(counter))
    return {"total_steps": limit} if limit.integer and step is not None and step <= limit.integer else {}


def _read_requirements(file: RunFile) -> RunRecord:
    pins = [(number, *line.strip().partition("==")[::2]) for number, line in enumerate(file.text().splitlines(), 1)]
    # Of a package that is installed twice, the list does not say which copy was imported.
    versions = Counter(package for package, _ in {pin[1:] for pin in pins})
    clues = (version_clue(file, package, version, line) for line, package, version in pins if versions[package] == 1)
    return RunRecord(file.path, clues=[clue for found in clues for clue in found])


def _read_command(file: RunFile) -> RunRecord:
    """A run that died before it saved its config still has its command line's sizes."""
    metadata, text = file.json()
    words = metadata.get("args")
    command = " ".join(map(str, words)) if isinstance(words, list) else ""
    flags = re.findall(rf"(?<!\S){_SIZE_FLAGS}[ =](\S+)", command)
    sizes = {key: number for key, word in flags if (number := parse_number(word)) is not None}
    return settings_record(file, file.settings(sizes, line_of_key(text, "args")))


def _read_metadata(file: RunFile) -> RunRecord:
    """`gpu_count` is the host's and not the run's, so it tells the process count only where it is 1."""
    metadata, text = file.json()
    slurm = metadata.get("slurm")
    nodes = slurm.get("job_num_nodes", "1") if isinstance(slurm, dict) else "1"
    if metadata.get("gpu_count") != 1 or str(nodes) != "1":
        return RunRecord(file.path)
    return RunRecord(file.path, inferred=file.counts(world_size=("gpu_count", 1, line_of_key(text, "gpu_count"))))
