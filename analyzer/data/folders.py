"""A folder's train split, as the `datasets` library picks it."""

from __future__ import annotations

import json
import os
import re
from typing import NamedTuple

from analyzer.data.arrow import count_arrow
from analyzer.data.errors import Damaged, NotCounted
from analyzer.data.formats import FORMATS, format_of
from analyzer.files import Files

MAX_ENTRIES = 20_000
MAX_DEPTH = 6
_TRAIN = "train|training"
_ANY_SPLIT = f"{_TRAIN}|validation|valid|dev|val|test|testing|eval|evaluation"
_SEPARATOR = "[-._ 0-9]"
_METADATA = ("README.md", "config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json")


class _Naming(NamedTuple):
    # With {} for the split's name.
    pattern: str
    any_split: str
    train: str


_SPLIT_NAMINGS = (
    # Shards, as push_to_hub names them.
    _Naming(r"data/(?:{})-\d{{5}}-of-\d{{5}}[^/]*\.[^/]*", r"\w+", "train"),
    # The split in a folder's name, and then in a file's.
    _Naming(rf"(?:.*/)?(?:[^/]*{_SEPARATOR})?(?:{{}})(?:{_SEPARATOR}[^/]*)?/.*", _ANY_SPLIT, _TRAIN),
    _Naming(rf"(?:.*/)?(?:[^/]*{_SEPARATOR})?(?:{{}}){_SEPARATOR}[^/]*", _ANY_SPLIT, _TRAIN),
)


def saved_rows(files: Files, folder: str) -> int | None:
    """The rows of what `save_to_disk` wrote; None for any other folder."""
    if files.is_file(os.path.join(folder, "dataset_dict.json")):
        folder = os.path.join(folder, "train")
        if not files.is_folder(folder):
            raise NotCounted
    if not files.is_file(state := os.path.join(folder, "state.json")):
        return None
    try:
        shards = json.loads(files.read(state).text)["_data_files"]
        paths = [os.path.join(folder, shard["filename"]) for shard in shards]
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise Damaged("its state.json does not list its files") from error
    if missing := [path for path in paths if not files.is_file(path)]:
        raise Damaged(f"{os.path.basename(missing[0])} is missing")
    # dataset_info.json keeps the size from before any `filter` or `select`, so the shards are asked.
    return sum(_shard_rows(files, path) for path in paths)


def _shard_rows(files: Files, path: str) -> int:
    with files.open(path) as stream:
        rows = count_arrow(stream, files.size(path))
    if rows is None:
        raise Damaged(f"{os.path.basename(path)} is cut short or is not an Arrow file")
    return rows


def train_files(files: Files, folder: str) -> list[str]:
    """Empty if there is no train split, if a loading script or the card picks the files, or if formats are mixed."""
    names = _names(files, folder)
    if any(name.endswith(".py") for name in names if "/" not in name) or _card_chooses_files(files, folder):
        return []
    names = [name for name in names if os.path.basename(name) not in _METADATA]
    names = _train_split(names)
    formats = {format_of(name) for name in names}
    return [os.path.join(folder, name) for name in names] if len(formats) == 1 and formats <= FORMATS else []


def _train_split(names: list[str]) -> list[str]:
    """The first way of naming splits that any file follows decides. With none, all the files are for training."""
    for naming in _SPLIT_NAMINGS:
        if any(re.fullmatch(naming.pattern.format(naming.any_split), name) for name in names):
            return [name for name in names if re.fullmatch(naming.pattern.format(naming.train), name)]
    return names


def _card_chooses_files(files: Files, folder: str) -> bool:
    """Whether the README's header names the data files otherwise than `push_to_hub` does for one configuration."""
    card = os.path.join(folder, "README.md")
    header = files.read(card).text.partition("\n---")[0] if files.is_file(card) else ""
    _, has_configs, configs = header.partition("\nconfigs:")
    is_plain = configs.count("config_name:") == 1 and re.search(r"split: train\s+path: data/train-\*\s", configs + "\n")
    return bool(has_configs) and not is_plain


def _names(files: Files, folder: str) -> list[str]:
    """The files below a folder, without the hidden ones. Raises NotCounted if there are too many."""
    names: list[str] = []
    pending, seen = [""], 0
    while pending:
        prefix = pending.pop()
        entries = files.list_folder(os.path.join(folder, prefix))
        seen += len(entries)
        if seen > MAX_ENTRIES or prefix.count("/") > MAX_DEPTH:
            raise NotCounted
        for name in (prefix + entry for entry in entries if not entry.startswith((".", "__"))):
            if files.is_folder(os.path.join(folder, name)):
                pending.append(name + "/")
            elif files.is_file(os.path.join(folder, name)):
                names.append(name)
    return sorted(names)
