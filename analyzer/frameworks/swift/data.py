"""The rows that `--dataset` gives. From `DatasetSyntax.parse` and `post_process` in the dataset loader, 3.0 to 4.6."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import reduce
from operator import add

from analyzer.files import Workspace
from analyzer.findings import Finding, Location, locate
from analyzer.frameworks.swift import SWIFT
from analyzer.frameworks.trainer.schedule import strategy
from analyzer.planning.eras import Era
from analyzer.planning.framework import Reading
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.warnings import SURPRISING_COUNT
from analyzer.settings.store import Settings
from analyzer.values import Origin, Value, at_least, floor, smallest

SPLIT = "split_dataset_ratio"


def default_split(era: Era) -> float:
    return 0 if era.since(SWIFT, "3.6") else 0.01


def _datasets(settings: Settings) -> list[Value]:
    named = settings.get("dataset")
    return named.data if isinstance(named.data, list) else [named] if "dataset" in settings else []


def _sample(dataset: Value) -> Value | None:
    """The `#500` that ends a name. It takes that many rows, and repeats them if there are fewer."""
    match = re.search(r"#(\d{1,15})$", str(dataset))
    return dataset.but(data=int(match[1]), key="").of("rows") if match else None


def countable_paths(settings: Settings, workspace: Workspace) -> list[Value]:
    """Those without a `#N`, whose rows the plan needs, and the others that are at hand, which may have fewer."""
    paths = []
    for dataset in _datasets(settings):
        if _sample(dataset) is None:
            paths.append(dataset)
        elif workspace.find(name := str(dataset).rpartition("#")[0]):
            paths.append(dataset.but(data=name))
    return paths


def split_ratio(settings: Settings) -> Value:
    """The share that is held back for validation."""
    is_off = "val_dataset" in settings or ("streaming" in settings and settings.switch("streaming"))
    return Value(0, Origin.DERIVED) if is_off or strategy(settings, "eval").data == "no" else settings.number(SPLIT)


def evaluates(settings: Settings) -> bool:
    has_data = "val_dataset" in settings or bool(split_ratio(settings).number)
    return has_data and strategy(settings, "eval").data not in ("no", None)


def expected_rows(plan: Plan, inputs: Inputs) -> Value:
    settings, rows = plan.settings, inputs.rows.of("rows")
    if "packing" in settings and settings.switch("packing") is not False:
        return Value.unknown("the number of packed blocks")
    if "interleave_prob" in settings:
        return Value.unknown("the number of interleaved rows, which a log gives")
    if settings.text("rlhf_type") != "grpo" and settings.text("truncation_strategy") in (None, "delete"):
        plan.row_filter = settings.get("max_length")
    datasets = _datasets(settings)
    samples = list(map(_sample, datasets))
    counts = _counts(datasets, inputs.rows)
    if inputs.logged_rows is not None and any(count is None for count in counts) and split_ratio(settings).number != 0:
        # The split is a share of each dataset's distinct rows, so a `#N` alone cannot be held against the log's count.
        return Value.unknown("the rows of each dataset")
    parts = []
    for sample, count in zip(samples, counts, strict=True):
        if sample is not None:
            parts.append(_less_validation(settings, sample, sample if count is None else smallest(count, sample)))
        elif count is not None:
            parts.append(_less_validation(settings, count, count))
    if parts and len(parts) == len(datasets) and "cached_dataset" not in settings:
        return reduce(add, parts)
    if any(sample is not None for sample in samples):
        return Value.unknown("the rows of each dataset that has no #N")
    return _less_validation(settings, rows, rows)


def _counts(datasets: list[Value], rows: Value) -> list[Value | None]:
    """Each dataset's own rows, where they are known."""
    if len(datasets) == 1:
        return [rows.of("rows") if rows.known else None]
    counted = [leaf.of("rows") for leaf in rows.leaves() if leaf.origin is Origin.COUNTED]
    if len(counted) == len(datasets):
        return list(counted)
    is_whole = [_sample(dataset) is None for dataset in datasets]
    if len(counted) != is_whole.count(True):
        return [None] * len(datasets)
    remaining = iter(counted)
    return [next(remaining) if whole else None for whole in is_whole]


def _less_validation(settings: Settings, taken: Value, distinct: Value) -> Value:
    ratio = split_ratio(settings)
    if ratio.number == 0:
        return taken
    return taken - at_least(floor(distinct * ratio.of("for validation")), 1)


def repeat_notes(reading: Reading) -> Iterator[Finding]:
    datasets, rows = _datasets(reading.plan.settings), reading.inputs.rows
    sample = _sample(datasets[0]) if len(datasets) == 1 else None
    if sample is not None and rows.number and rows.number < (sample.number or 0):
        yield SURPRISING_COUNT.finding(
            f"#{sample} asks for more rows than the data's {rows}, so an epoch repeats them",
            locate(sample),
            subject="repeats",
        )


def split_notes(reading: Reading) -> Iterator[Finding]:
    plan = reading.plan
    ratio = split_ratio(plan.settings)
    if ratio.number and ratio.origin is Origin.DEFAULT and plan["expected_rows"].known:
        yield SURPRISING_COUNT.finding(
            f"before {SWIFT} 3.6, 1% of the data goes to validation, which leaves {plan['expected_rows']} rows",
            locate(plan.settings.get("dataset"))[:1] or [Location(reading.setup.launch.program.span)],
            [f"--{SPLIT} 0 trains on all of it"],
            subject=SPLIT,
        )
