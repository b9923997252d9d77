"""A table's file, to and from what each of its releases declares."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from analyzer.releases import Release, release, spell
from analyzer.settings.schema import Schema, Separator, Setting
from tools.schemas.catalogue import Groups, Table
from tools.schemas.python_source import Entry

_DATES = ("added", "removed")


class Snapshot(NamedTuple):
    # The version that was read for the release.
    version: str
    groups: Groups


Snapshots = dict[Release, Snapshot]


def read_snapshots(path: Path) -> Snapshots:
    if not path.exists():
        return {}
    table = json.loads(path.read_bytes())
    snapshots = {release(name): Snapshot(version, {}) for name, version in table["releases"].items()}
    for group, settings in table["groups"].items():
        for name, entries in settings.items():
            for entry in entries:
                low, high = Setting(name, added=entry.get("added", ""), removed=entry.get("removed", "")).releases
                undated = {key: value for key, value in entry.items() if key not in _DATES}
                for snapshot in (snapshot for at, snapshot in snapshots.items() if low <= at < high):
                    snapshot.groups.setdefault(group, {})[name] = undated
    return snapshots


def tidied(groups: Groups, table: Table) -> Groups:
    """Without empty groups, and without what the loader fills in by itself."""
    schema = Schema("", (), separator=Separator(table.separator))

    def tidy(name: str, entry: Entry) -> Entry:
        is_usual = set(entry.get("spellings", ())) == set(schema.spellings(Setting(name)))
        usual = {"nargs": 1, "choices": [], **({"spellings": entry["spellings"]} if is_usual else {})}
        return {key: entry[key] for key in sorted(entry) if key not in usual or entry[key] != usual[key]}

    return {group: {name: tidy(name, one) for name, one in names.items()} for group, names in groups.items() if names}


def as_text(snapshots: Snapshots, table: Table) -> str:
    """JSON with a line for each setting, so that a diff reads well."""
    head = {
        "package": table.upstream.package,
        "separator": table.separator,
        "releases": {spell(at): snapshot.version for at, snapshot in snapshots.items()},
    }
    blocks = []
    for group in sorted({group for snapshot in snapshots.values() for group in snapshot.groups}):
        names = sorted({name for snapshot in snapshots.values() for name in snapshot.groups.get(group, ())})
        lines = (f"{_compact(name)}:{_compact(_declarations(snapshots, group, name))}" for name in names)
        blocks.append(f"{_compact(group)}:{{\n" + ",\n".join(lines) + "\n}")
    head_lines = "".join(f"{_compact(key)}:{_compact(value)},\n" for key, value in head.items())
    return f'{{\n{head_lines}"groups":{{\n' + ",\n".join(blocks) + "\n}\n}\n"


def _compact(data: object) -> str:
    return json.dumps(data, separators=(",", ":"))


def _declarations(snapshots: Snapshots, group: str, name: str) -> list[Entry]:
    """A new entry starts wherever the setting changes. What the oldest release has carries no `added`."""
    entries: list[Entry] = []
    previous = None
    for at, snapshot in snapshots.items():
        entry = snapshot.groups.get(group, {}).get(name)
        if entry == previous:
            continue
        if previous is not None:
            entries[-1]["removed"] = spell(at)
        if entry is not None:
            entries.append(dict(entry) if at == min(snapshots) else entry | {"added": spell(at)})
        previous = entry
    return entries


def changes(old: Snapshots, new: Snapshots) -> Iterator[str]:
    """A release that was read before is compared with that reading, and a new one with the release before it."""
    previous: Groups | None = None
    for at, snapshot in new.items():
        before = old[at].groups if at in old else previous
        previous = snapshot.groups
        if at not in old:
            yield f"{spell(at)}: new release"
        if before is not None:
            yield from (f"{spell(at)}: {line}" for line in _differences(before, snapshot.groups))


def _differences(before: Groups, after: Groups) -> Iterator[str]:
    for group in sorted({*before, *after}):
        old, new = before.get(group, {}), after.get(group, {})
        for name in sorted({*old, *new}):
            if name not in old or name not in new:
                yield f"{group}: {name} was {'added' if name in new else 'removed'}"
                continue
            for key in sorted({*old[name], *new[name]}):
                was, now = (_compact(entry[key]) if key in entry else "unset" for entry in (old[name], new[name]))
                if was != now:
                    yield f"{group}: {name}: {key} was {was}, and is {now}"
