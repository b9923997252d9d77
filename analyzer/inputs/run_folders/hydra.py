"""The folder that Hydra makes for a job: its composed config in `.hydra/`, and the messages that it logged."""

from __future__ import annotations

import os

from analyzer.inputs.run_folders.reading import Reading, RunFile
from analyzer.inputs.run_folders.recognition import settings_record
from analyzer.logs.records import RunRecord
from analyzer.settings.documents import entries

SETTINGS_FOLDER = ".hydra"


def read_folder(folder: str, names: list[str], reading: Reading) -> list[RunRecord]:
    """config.yaml has the overrides applied already."""
    inner = os.path.join(folder, SETTINGS_FOLDER) if SETTINGS_FOLDER in names else folder
    return reading.read(os.path.join(inner, "config.yaml"), _read_config)


def _read_config(file: RunFile) -> RunRecord:
    return settings_record(file, file.yaml_settings(entries(file.yaml())))
