"""The keys and defaults of each of verl's configs, in each release."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property

from analyzer.frameworks.verl import VERL
from analyzer.planning.eras import Era
from analyzer.releases import FUTURE, Range, release, spell
from analyzer.settings import tables
from analyzer.settings.schema import Schema, Setting, lifetime
from analyzer.values import Origin, Value

PATH = "frameworks/verl/schema.json"
# The first release and the one past the last, which is empty if there is none.
Ends = tuple[str, str]


def held_in(declarations: Sequence[Setting], version: str) -> bool:
    return any(setting.releases.low <= release(version) < setting.releases.high for setting in declarations)


class Table:
    """One config. `releases` are those that have it."""

    def __init__(self, releases: list[str], schema: Schema, fields: Schema) -> None:
        self.releases = releases
        self.schema = schema
        # What the actor's and the rollout's dataclasses take with a `+`, beyond the config's keys.
        self.fields = fields

    def extended(self, defaults: Mapping[str, object], before: str = "") -> Table:
        """With a recipe's own keys, which it has beside every release, or beside those before one."""
        own = (
            Setting(key, default=Value(default, Origin.DEFAULT), package=VERL, removed=before)
            for key, default in defaults.items()
        )
        return Table(self.releases, self.schema.overridden(own), self.fields)

    def has(self, key: str) -> bool:
        """Whether any release has this key or section."""
        return key in self.schema or key in self.schema.sections

    @cached_property
    def _keys_by_release(self) -> list[set[str]]:
        dated = [(setting.name, *setting.releases) for setting in self.schema.declarations]
        return [{key for key, low, high in dated if low <= at < high} for at in map(release, self.releases)]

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
        matching = [index for index, difference in enumerate(differences) if difference == nearest]
        first, last = matching[0], matching[-1]
        # A checkout lies between two releases, so a neighbour counts if it explains any of what the nearest does not.
        if first > 0 and not nearest <= differences[first - 1]:
            first -= 1
        if last + 1 < len(differences) and not nearest <= differences[last + 1]:
            last += 1
        names = [*self.releases, ""]
        return (names[matching[0]], names[matching[-1] + 1]), (names[first], names[last + 1])


def releases_between(first: str, beyond: str) -> Range:
    return Range(release(first), release(beyond) if beyond else FUTURE)


@cache
def load_table(name: str) -> Table:
    """That a whole config came or went is its program's to report, so its keys do not carry those dates."""
    table = tables.load_table(PATH)
    declarations = table.declarations(name)
    life = lifetime(declarations)
    first, end = spell(life.low), spell(life.high)
    keys = tuple(
        one._replace(added="" if one.added == first else one.added, removed="" if one.removed == end else one.removed)
        if one.added == first or one.removed == end
        else one
        for one in declarations
    )
    fields = table.schema(VERL, *(group for group in table.groups if group == f"{name} fields"))
    releases = [version for version in table.releases if life.low <= release(version) < life.high]
    return Table(releases, Schema(VERL, keys), fields)


class Defaults(Mapping[str, object]):
    """A table's defaults in an era, or in the newest release.

    A release that lacks a key gets the default of the nearest one that has it, so that only a change of the value
    splits an era.
    """

    def __init__(self, table: Table, era: Era | None = None) -> None:
        self._keys = table.schema.settings
        self._era = era

    def __getitem__(self, key: str) -> object:
        oldest, *later = self._keys[key]
        setting = next((one for one in reversed(later) if not self._era or self._era.since(VERL, one.added)), oldest)
        return None if setting.default is None else setting.default.data

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)
