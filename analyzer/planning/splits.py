"""The rows that the `datasets` library leaves of a dataset. From its arrow_dataset.py and arrow_reader.py."""

from __future__ import annotations

import re

from analyzer.values import Value, ceil, derived, floor, smallest


def less_held_out(rows: Value, size: Value) -> Value:
    """What `train_test_split` leaves for training. A size below 1 is a share, which is rounded up."""
    if size.number is None:
        return rows - size
    if size.number <= 0:
        return rows
    if size.number < 1:
        return rows - ceil(size.of("held out") * rows)
    return rows - (size.of("held out") if size.integer else floor(size))


def sliced(rows: Value, split: Value) -> Value:
    """The rows of `train[:500]` or `train[:10%]`. Other slices are not worked out."""
    if split.known and "[" not in str(split):
        return rows
    match = re.fullmatch(r"\w+\[0?:(\d{1,12})(%?)\]", str(split))
    if not match:
        return Value.unknown(f"the rows of the split {split}")
    end = split.but(data=int(match[1]), key="")
    if not match[2]:
        return smallest(rows, end)
    share = rows * end / 100
    return derived(None if share.number is None else round(share.number), "round", share)
