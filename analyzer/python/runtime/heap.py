"""Every change to a variable or an object goes into one log, so that a branch can be undone or joined with another."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from itertools import count
from typing import Any, NamedTuple

# The content of a slot that is not set.
ABSENT: Any = object()
_CLOCK = count()


class Slots(dict[Hashable, Any]):
    """The variables of a scope, or the changeable parts of an object. Once in use, only Heap.store writes to it."""

    __slots__ = ("born",)

    def __init__(self, *content: Any) -> None:
        super().__init__(*content)
        self.born = next(_CLOCK)


class Variables(Slots):
    """Those of a function's call."""

    __slots__ = ()


class Snapshot(NamedTuple):
    position: int
    time: int


class Change(NamedTuple):
    slots: Slots
    key: Hashable
    before: Any


class Heap:
    def __init__(self) -> None:
        self._log: list[Change] = []
        self._latest = -1
        # The entries of the log that have been searched, which count towards the limit on steps.
        self.work = 0

    def store(self, slots: Slots, key: Hashable, content: Any) -> None:
        # No snapshot knows of what was made after the latest one.
        if slots.born < self._latest:
            self._log.append(Change(slots, key, slots.get(key, ABSENT)))
        if content is ABSENT:
            slots.pop(key, None)
        else:
            slots[key] = content

    def snapshot(self) -> Snapshot:
        self._latest = next(_CLOCK)
        return Snapshot(len(self._log), self._latest)

    def history(self, since: Snapshot, until: Snapshot | None = None) -> list[Change]:
        """Every write to the slots that there were at a snapshot."""
        entries = self._log[since.position : until.position if until else None]
        self.work += len(entries)
        return [change for change in entries if change.slots.born < since.time]

    def changes(self, since: Snapshot) -> list[Change]:
        """The slots that differ from a snapshot, with what they held then."""
        first: dict[tuple[int, Hashable], Change] = {}
        for change in self.history(since):
            first.setdefault((id(change.slots), change.key), change)
        return [change for change in first.values() if change.slots.get(change.key, ABSENT) is not change.before]

    def restore(self, snapshot: Snapshot) -> None:
        """The log only grows, so later snapshots stay valid."""
        for slots, key, before in self.changes(snapshot):
            self.store(slots, key, before)

    def join(self, changes: list[Change], merge: Callable[[Any, Any], Any]) -> None:
        """Makes each slot stand for both what it held and what it holds."""
        for slots, key, before in changes:
            self.store(slots, key, merge(before, slots.get(key, ABSENT)))
