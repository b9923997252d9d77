"""The rows of the datasets that an axolotl config lists. From utils/data/{shared,sft,rl}.py, 0.5.2 to 0.21."""

from __future__ import annotations

from analyzer.planning.splits import sliced
from analyzer.settings.documents import entries
from analyzer.settings.store import Settings
from analyzer.values import Value


def listed_datasets(settings: Settings) -> list[dict[str, Value]]:
    listed = settings.get("datasets").data
    return [entries(item) for item in listed] if isinstance(listed, list) else []


def dataset_paths(settings: Settings) -> list[Value]:
    paths: list[Value] = []
    for entry in listed_datasets(settings):
        files = entry.get("data_files", entry.get("path", Value.unknown()))
        paths += files.data if isinstance(files.data, list) else [files]
    return paths


def loaded_rows(settings: Settings, rows: Value) -> Value:
    """The rows before long ones are dropped and some are held out."""
    datasets = listed_datasets(settings)
    if any(str(entry.get("type")) == "completion" for entry in datasets):
        return Value.unknown("the pieces into which `type: completion` cuts the texts")
    if "dataset_shard_num" in settings or any(entry.get("shards", Value(None)).data for entry in datasets):
        return Value.unknown("the rows of the chosen shard")
    splits = [entry["split"] for entry in datasets if "[" in str(entry.get("split"))]
    if splits and len(datasets) > 1:
        return Value.unknown("the rows of each dataset's slice")
    return sliced(rows, splits[0]) if splits else rows
