"""A `version_N` folder of Lightning's loggers. hparams.yaml has the module's arguments, and none of the Trainer's."""

from __future__ import annotations

import csv
import io
import os

from analyzer.errors import InputError
from analyzer.inputs.run_folders import tensorboard
from analyzer.inputs.run_folders.history import History
from analyzer.inputs.run_folders.reading import Reading, RunFile, newest
from analyzer.logs.records import RunRecord
from analyzer.settings.documents import entries
from analyzer.values import parse_number

HYPERPARAMETERS, METRICS = "hparams.yaml", "metrics.csv"
_CHECKPOINT = r".*\bstep[=_](\d{1,15})\b.*\.ckpt"
_NAME = "lightning"


def read_folder(folder: str, names: list[str], reading: Reading) -> list[RunRecord]:
    records = [
        # LightningCLI saves the whole config.
        *reading.read(os.path.join(folder, "config.yaml"), _read_settings),
        *reading.read(os.path.join(folder, HYPERPARAMETERS), _read_settings),
        *reading.read(os.path.join(folder, METRICS), read_metrics),
    ]
    for events in tensorboard.read_folder(folder, names, reading):
        if (index := events.inferred.get("last_step")) is not None:
            # Lightning numbers its steps from 0.
            step = RunFile(events.path, reading.files).fact("step + 1", index.data + 1)
            records.append(events._replace(framework=_NAME, quantities={"last_step": step}, inferred={}))
    checkpoints = os.path.join(folder, "checkpoints")
    if found := newest(reading.files.list_folder(checkpoints), _CHECKPOINT):
        path = os.path.join(checkpoints, found[0])
        step = RunFile(path, reading.files).fact("checkpoint of step", found[1])
        records.append(RunRecord(path, _NAME, quantities={"last_step": step}, checkpoint=step))
    return records


def _read_settings(file: RunFile) -> RunRecord:
    return RunRecord(file.path, _NAME, file.yaml_settings(entries(file.yaml())))


def read_metrics(file: RunFile) -> RunRecord:
    history = History(file)
    with io.TextIOWrapper(file.open(), encoding="utf-8-sig", errors="replace", newline="") as text:
        rows = csv.DictReader(text)
        try:
            if "step" not in (rows.fieldnames or ()):
                raise InputError(f"{file.path} has no `step` column, so it is no table of Lightning's.")
            for row in rows:
                if None in row.values():
                    file.damage = f"line {rows.line_num} is cut off"
                elif (index := parse_number(row["step"])) is not None:
                    loss = row.get("train_loss") or row.get("train/loss") or row.get("loss") or None
                    history.add({"loss": loss}, "step + 1", index + 1, rows.line_num)
        except csv.Error:
            file.damage = f"line {rows.line_num} is damaged"
    return history.record(RunRecord(file.path, _NAME))
