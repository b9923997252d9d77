"""The rows of the datasets that a config names. From data/{parser,loader,data_utils}.py, 0.8.3 to 0.9.5."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import reduce
from operator import add
from typing import NamedTuple

from analyzer.errors import nearest_names
from analyzer.files import Workspace
from analyzer.findings import Failure, Finding
from analyzer.planning.configs import read_config
from analyzer.planning.errors import INVALID_VALUE, failure
from analyzer.planning.framework import Reading
from analyzer.planning.splits import less_held_out
from analyzer.planning.warnings import rows_capped
from analyzer.settings.documents import entries
from analyzer.settings.store import Settings, as_number
from analyzer.values import Origin, Value, smallest

_INDEX = "dataset_info.json"
_REMOTE_KEYS = ("hf_hub_url", "ms_hub_url", "om_hub_url", "script_url", "cloud_file_name")
# Invalid rows are dropped after the cap, so a count just under it still shows the cap at work.
_KEPT_AT_LEAST = 0.98
# People write a cap this large to mean none.
_NOMINAL_CAP = 1_000_000


class Dataset(NamedTuple):
    name: str
    # Unknown unless it is a local file or folder.
    path: Value
    # The entry's `num_samples`, to which the rows are cut or repeated.
    size: Value | None = None


class Datasets:
    """Those that `dataset` names, as dataset_info.json describes them where it is at hand."""

    def __init__(self, settings: Settings, workspace: Workspace) -> None:
        self.each: list[Dataset] = []
        self.failures: list[Failure] = []
        named, folder = settings.get("dataset"), settings.with_defaults({"dataset_dir": "data"}).get("dataset_dir")
        if not named.known or named.data is None:
            return
        names = list(map(str, named.data)) if isinstance(named.data, list) else str(named).split(",")
        index_path = folder.but(data=os.path.join(str(folder), _INDEX)) if folder.known else folder
        config = read_config(index_path, workspace)
        self.failures += (found._replace(certain=False) for found in config.failures)
        index = {} if config.document is None else entries(config.document)
        for name in map(str.strip, names):
            entry = entries(index[name]) if name in index else {}
            is_local = "file_name" in entry and entry.keys().isdisjoint(_REMOTE_KEYS)
            path = named.but(data=os.path.join(str(folder), str(entry["file_name"]))) if is_local else Value.unknown()
            size = entry.get("num_samples")
            self.each.append(
                Dataset(name, path, None if size is None or size.data is None else as_number(size, "rows"))
            )
            if index and name not in index and settings.is_set("tokenized_path") is False:
                help = [f"did you mean {one}?" for one in nearest_names(name, index.keys(), cutoff=0.8)[:1]]
                # The entry may be added where the job runs.
                found = failure(
                    INVALID_VALUE,
                    f"the dataset {name} has no entry in {index_path}",
                    [named],
                    [f"Undefined dataset {name}"],
                    help=help or ["add one that gives its file_name"],
                    certain=False,
                    suggest=False,
                )
                self.failures.append(found)

    def paths(self) -> list[Value]:
        return [one.path for one in self.each if one.size is None]

    def sizes(self, rows: Value) -> list[Value] | None:
        """Each dataset's rows before the cap. None where only their sum is known."""
        unsized = len(self.paths())
        counts = [rows] if unsized == 1 else [leaf for leaf in rows.leaves() if leaf.origin is Origin.COUNTED]
        is_sum_of_all = unsized < len(self.each) and rows.origin is Origin.GIVEN
        if not self.each or (unsized and (len(counts) != unsized or is_sum_of_all)):
            return None
        remaining = iter(counts)
        return [next(remaining).of("rows") if one.size is None else one.size for one in self.each]

    def training_rows(self, settings: Settings, rows: Value) -> Value:
        if settings.is_set("tokenized_path"):
            return Value.unknown("the rows saved under tokenized_path, which a log gives")
        if len(self.each) > 1 and settings.text("mix_strategy") != "concat":
            return Value.unknown("the rows after interleaving, which a log gives")
        cap = settings.number("max_samples", "max_samples") if settings.is_set("max_samples") is not False else None
        sizes = self.sizes(rows) if self.each else [rows.of("rows")]
        if sizes is not None:
            kept = reduce(add, (size if cap is None or _fits(size, cap) else smallest(size, cap) for size in sizes))
        elif len(self.paths()) == len(self.each) and (cap is None or _fits(rows, cap) or not rows.known):
            kept = rows.of("rows")
        else:
            return Value.unknown("the rows of each dataset, or a log")
        return less_held_out(kept, settings.number("val_size"))

    def capped(self, reading: Reading, is_packed: bool) -> Iterator[Finding]:
        settings, rows = reading.plan.settings, reading.inputs.rows
        cap = settings.number("max_samples")
        sized = zip(self.each, self.sizes(rows) or (), strict=False)
        if known := [(size.number, one.name, size) for one, size in sized if size.number is not None]:
            _, name, size = max(known, key=lambda found: found[0])
            if len(known) == len(self.each) or not _fits(size, cap):
                yield from rows_capped(cap, size, name)
                return
        trained = reading.plan["train_rows"] if reading.implied_rows is None else reading.implied_rows
        if not _is_cap_idle(settings, rows, trained, is_packed):
            is_one = len(self.each) < 2
            data, size = ("the data", rows) if is_one else ("each dataset", Value.unknown())
            is_reached = not is_packed and bool(trained.range) and reading.observed is not None
            yield from rows_capped(cap, size, data, is_reached)


def _is_cap_idle(settings: Settings, rows: Value, trained: Value, is_packed: bool) -> bool:
    """Whether the rows in the data, or those that were trained on, show that max_samples drops none."""
    cap, held_out = settings.number("max_samples"), settings.number("val_size")
    is_nominal = not rows.known and not trained.range and (cap.number or 0) >= _NOMINAL_CAP
    if is_nominal or _fits(rows, cap):
        return True
    at_cap, uncapped = less_held_out(cap, held_out).number, less_held_out(rows, held_out)
    is_below = bool(trained.range and at_cap and trained.range[1] < at_cap * _KEPT_AT_LEAST)
    is_whole = uncapped.known and trained.number == uncapped.number
    return not is_packed and (is_below or is_whole)


def _fits(rows: Value, cap: Value) -> bool:
    return rows.number is not None and cap.number is not None and rows.number <= cap.number
