"""The keys and defaults of each release, from the tables that `tools/verl_keys.py` writes."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import Any

from analyzer.frameworks.verl.names import VERL
from analyzer.planning.eras import Era
from analyzer.releases import FUTURE, Range, release
from analyzer.values import Origin, Value

# `[release, default]` where a key appears or gets another default, and `[release]` where it is removed.
History = list[list[Any]]
# The first release and the one past the last, which is empty if there is none.
Ends = tuple[str, str]


def _by_key(parents: Mapping[str, Mapping[str, History]]) -> dict[str, History]:
    return {
        f"{parent}.{name}" if parent else name: history
        for parent, names in parents.items()
        for name, history in names.items()
    }


def state(history: History, version: str) -> list[Any]:
    """The default in a release, as a list of one; an empty list if the release lacks the key."""
    return next((change[1:] for change in reversed(history) if release(change[0]) <= release(version)), [])


class Table:
    def __init__(self, releases: list[str], keys: dict[str, History], fields: dict[str, History]) -> None:
        self.releases = releases
        self.keys = keys
        # What the actor's and the rollout's dataclasses take with a `+`, beyond the config's keys.
        self.fields = fields
        self._mappings: dict[str, History] = {}

    def extended(self, defaults: Mapping[str, object], before: str = "") -> Table:
        """With a recipe's own keys, which it has beside every release, or beside those before one."""
        removal = [[before]] if before else []
        own: dict[str, History] = {key: [[self.releases[0], default], *removal] for key, default in defaults.items()}
        return Table(self.releases, self.keys | own, self.fields)

    @cached_property
    def _keys_by_release(self) -> list[set[str]]:
        return [{key for key, history in self.keys.items() if state(history, version)} for version in self.releases]

    @cached_property
    def _parents(self) -> frozenset[str]:
        direct = {key.rpartition(".")[0] for key in self.keys}
        return frozenset(parent.rsplit(".", cut)[0] for parent in direct for cut in range(parent.count(".") + 1))

    def history(self, key: str) -> History:
        """Of a key or of a mapping that holds keys, whose default is given as `{}`."""
        own = self.keys.get(key, [])
        if not key or key not in self._parents:
            return own
        if key not in self._mappings:
            inner = [history for other, history in self.keys.items() if other.startswith(f"{key}.")]
            self._mappings[key] = [
                [version, *(state(own, version) or [{}] * any(state(history, version) for history in inner))]
                for version in self.releases
            ]
        return self._mappings[key]

    def relatives(self, key: str) -> list[str]:
        """The keys that have the same parent or the same name."""
        parent, _, name = key.rpartition(".")
        start, end, depth = f"{parent}.", f".{name}", key.count(".")
        return [
            other
            for other in self.keys
            if other.endswith(end) or (other.startswith(start) and other.count(".") == depth)
        ]

    def release_of(self, era: Era) -> str:
        """The newest release that an era holds."""
        high = era.ranges[VERL].high
        return next((version for version in reversed(self.releases) if release(version) < high), self.releases[0])

    def is_one_release(self, releases: Range) -> bool:
        """Whether a range is one known release, and not one that may hold a later build from git."""
        inside = [version for version in self.releases if releases.low < release(version) < releases.high]
        return not inside and releases.high != FUTURE and releases.low >= release(self.releases[0])

    def likest(self, keys: frozenset[str]) -> tuple[Ends, Ends]:
        """The releases whose keys come nearest to these, and all that a config with these keys may belong to."""
        differences = [released ^ keys for released in self._keys_by_release]
        nearest = min(differences, key=len)
        # A checkout lies between two releases, so a neighbour counts if it explains any of what the nearest does not.
        places = [index for index, difference in enumerate(differences) if difference == nearest]
        first, last = places[0], places[-1]
        first -= first > 0 and not nearest <= differences[first - 1]
        last += last + 1 < len(differences) and not nearest <= differences[last + 1]
        names = [*self.releases, ""]
        return (names[places[0]], names[places[-1] + 1]), (names[first], names[last + 1])


def releases_between(first: str, beyond: str) -> Range:
    return Range(release(first), release(beyond) if beyond else FUTURE)


@cache
def load_table(name: str) -> Table:
    with open(os.path.join(os.path.dirname(__file__), "tables", f"{name}.json"), encoding="utf-8") as stream:
        table = json.load(stream)
    return Table(table["releases"], _by_key(table["keys"]), _by_key(table["fields"]))


class Defaults(Mapping[str, object]):
    """A table's defaults in an era, or in the newest release.

    A release that lacks a key gets the default of the nearest one that has it, so that only a change of the value
    splits an era.
    """

    def __init__(self, table: Table, era: Era | None = None) -> None:
        self._keys = table.keys
        self._era = era

    def __getitem__(self, key: str) -> object:
        history = self._keys[key]
        default = history[0][1]
        for version, *later in reversed(history[1:]):
            if later and (not self._era or self._era.since(VERL, version)):
                default = later[0]
                break
        return [Value(item, Origin.DEFAULT) for item in default] if isinstance(default, list) else default

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)
