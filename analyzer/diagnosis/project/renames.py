"""The name that a config's key may have been given since it was written."""

from __future__ import annotations

import re
from collections.abc import Collection

from analyzer.errors import nearest_names

# Too many names share these for that to mean anything.
_EMPTY_WORDS = frozenset(str.split("use num enable is do n max min per for of to the with path dir type name"))


def successors(key: str, names: Collection[str], cutoff: float = 0.5) -> list[str]:
    """The names that the key may have become: with words added or dropped, or with some of several words changed."""
    words = _words(key)

    def is_alike(name: str) -> bool:
        other = _words(name)
        least_shared = 1 if words <= other or other <= words else 2
        shared = words & other
        return len(shared - _EMPTY_WORDS) >= least_shared and 2 * len(shared) >= max(len(words), len(other))

    others = [name for name in names if name.replace("-", "_") != key.replace("-", "_")]
    return nearest_names(key, filter(is_alike, others), cutoff) or nearest_names(key, others, cutoff=0.87)


def _words(name: str) -> set[str]:
    return {word.removesuffix("s") for word in re.split("[-_]", name.lower())}
