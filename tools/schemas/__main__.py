"""Brings the tables of settings up to upstream's newest releases, and prints what changed.

Usage: python -m tools.schemas [TABLE...]
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

from analyzer.releases import FUTURE, Release, release
from tools.schemas.catalogue import TABLES, Table
from tools.schemas.history import Snapshot, Snapshots, as_text, changes, read_snapshots, tidied
from tools.schemas.sources import read_release, releases

PACKAGE = Path(__file__).parent.parent.parent / "analyzer"


def refreshed(table: Table, known: Snapshots, cache: Path, newest: Release) -> Snapshots:
    """Reads only the versions that `known` lacks. A release that is no longer served keeps its reading."""
    snapshots = dict(known)
    for at, version in releases(table.upstream, cache).items():
        if at <= newest and (at not in known or known[at].version != version):
            groups = tidied(table.read(read_release(table.upstream, version, cache)), table)
            if not groups:
                raise SystemExit(f"No setting was found in {table.upstream.package} {version}. Have its files moved?")
            snapshots[at] = Snapshot(version, groups)
    return dict(sorted(snapshots.items()))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.schemas", description=__doc__.partition("\n")[0])
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(TABLES)}; by default all")
    parser.add_argument("--check", action="store_true", help="write nothing, and exit with 1 if a table is behind")
    parser.add_argument("--all", action="store_true", help="read every release again, as after a change to a reader")
    parser.add_argument("--up-to", action="append", default=[], metavar="PACKAGE==VERSION", help="read no newer one")
    parser.add_argument("--cache", type=Path, help="keep downloads and clones here; a clone there is used as it is")
    options = parser.parse_args()
    if unknown := [name for name in options.tables if name not in TABLES]:
        parser.error(f"there is no table named {unknown[0]}")
    try:
        limits = {pin.partition("==")[0]: release(pin.partition("==")[2]) for pin in options.up_to}
    except ValueError:
        parser.error("--up-to takes PACKAGE==VERSION")
    is_behind = False
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.tables or TABLES:
            table = TABLES[name]
            path, newest = PACKAGE / table.path, limits.get(table.upstream.package, FUTURE)
            old = read_snapshots(path)
            new = refreshed(table, {} if options.all else old, options.cache or Path(scratch), newest)
            lines = list(changes(old, new))
            print("\n".join(f"{name} {line}" for line in lines) or f"{name}: no change", flush=True)
            is_behind = is_behind or bool(lines)
            if not options.check:
                path.write_text(as_text(new, table), encoding="utf-8")
    return 1 if options.check and is_behind else 0


if __name__ == "__main__":
    raise SystemExit(main())
