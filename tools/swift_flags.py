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

_SOURCES = ("swift/*argument*", "swift/*args*")


def _git(clone: str, *arguments: str) -> list[str]:
    return subprocess.run(["git", "-C", clone, *arguments], capture_output=True, text=True, check=True).stdout.split()


def main(clone: str) -> None:
    declared: dict[str, set[str]] = defaultdict(set)
    for tag in _git(clone, "tag", "--sort=version:refname"):
        if match := re.fullmatch(r"v([3-9]\.\d+)\.\d+", tag):
            fields = _git(clone, "grep", "-h", "-o", "-E", "^    [A-Za-z][A-Za-z_0-9]*:", tag, "--", *_SOURCES)
            declared[match[1]].update(field.rstrip(":") for field in fields)
    releases = list(declared)
    ends = ["", *releases[1:], ""]
    lines = []
    for name in sorted(set().union(*declared.values())):
        having = [index for index, release in enumerate(releases) if name in declared[release]]
        lines.append(f"{json.dumps(name)}: {json.dumps([ends[having[0]], ends[having[-1] + 1]])}")
    print("{\n" + ",\n".join(lines) + "\n}")


if __name__ == "__main__":
    main(sys.argv[1])
