"""Writes analyzer/frameworks/swift/flags.json from the tags of a clone of modelscope/ms-swift.

    python tools/swift_flags.py CLONE > analyzer/frameworks/swift/flags.json

Each flag has the first minor release that declares it and the first that no longer does, "" standing for none. Every
argument class counts, whichever command it belongs to, so the table errs towards accepting a flag.
"""

from __future__ import annotations

import json
import re
import subprocess
import sys
from collections import defaultdict
from keyword import iskeyword

_SOURCES = ("swift/*argument*", "swift/*args*")


def _git(clone: str, *arguments: str) -> list[str]:
    return subprocess.run(["git", "-C", clone, *arguments], capture_output=True, text=True, check=True).stdout.split()


def main(clone: str) -> None:
    declared: dict[str, set[str]] = defaultdict(set)
    for tag in _git(clone, "tag", "--sort=version:refname"):
        if match := re.fullmatch(r"v(2|[3-9]\.\d+)\.[\d.]+", tag):
            fields = _git(clone, "grep", "-h", "-o", "-E", "^    [A-Za-z][A-Za-z_0-9]*:", tag, "--", *_SOURCES)
            declared[match[1]].update(field.rstrip(":") for field in fields if not iskeyword(field[:-1]))
    releases = list(declared)
    ends = ["", *releases[1:], ""]
    newer = set().union(*(declared[release] for release in releases[1:]))
    lines = []
    for name in sorted(set().union(*declared.values())):
        having = [index for index, release in enumerate(releases) if name in declared[release]]
        if having == [0] and any(other.startswith(name) for other in newer):
            # argparse takes it for the beginning of a newer flag.
            continue
        # 2.x is not modelled, so all that it adds is the flags that ended with it.
        modelled = [index for index in having if index] or having
        first = ends[modelled[0]] if modelled[0] > 1 else ""
        lines.append(f"{json.dumps(name)}: {json.dumps([first, ends[having[-1] + 1]])}")
    print("{\n" + ",\n".join(lines) + "\n}")


if __name__ == "__main__":
    main(sys.argv[1])
