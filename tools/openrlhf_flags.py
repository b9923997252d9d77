"""Writes analyzer/frameworks/openrlhf/flags.json from the tags of a clone of OpenRLHF, which it parses and never runs.

Usage: python tools/openrlhf_flags.py CLONE
"""

from __future__ import annotations

import ast
import json
import re
import subprocess
import sys
from pathlib import Path

from analyzer.releases import release

OLDEST = "0.4.6"
PROGRAMS = ("sft", "dpo", "rm", "kto", "kd", "prm", "ppo", "ppo_ray")
ROLES = ("actor", "critic")
TABLE = Path(__file__).parent.parent / "analyzer/frameworks/openrlhf/flags.json"


def git(clone: str, *words: str) -> str:
    return subprocess.run(["git", "-C", clone, *words], capture_output=True, text=True, check=False).stdout


def kinds(source: str) -> dict[str, str]:
    """Each flag of a program, with the kind of value that it takes."""
    found: dict[str, str] = {}
    for call in ast.walk(ast.parse(source)):
        if isinstance(call, ast.Call) and getattr(call.func, "attr", "") == "add_argument":
            options = {keyword.arg: ast.unparse(keyword.value) for keyword in call.keywords}
            kind = options["type"] if options.get("type") in ("int", "float") else "text"
            kind = "switch" if "store_" in options.get("action", "") else "list" if "nargs" in options else kind
            for name in call.args:
                # PPO declares its optimizer's flags in a loop over the two models that it trains.
                found |= {re.sub(r"\{\w+\}", role, ast.unparse(name)).partition("--")[2][:-1]: kind for role in ROLES}
    return found


def histories(clone: str, program: str, releases: list[str]) -> dict[str, list[tuple[str, str | None]]]:
    changes: dict[str, list[tuple[str, str | None]]] = {}
    for version in releases:
        present: dict[str, str] = {}
        # A post-release counts as its release.
        for tag in git(clone, "tag", "--list", f"v{version}", f"v{version}.post*").split():
            present |= kinds(git(clone, "show", f"{tag}:openrlhf/cli/train_{program}.py"))
        for name in {*present, *changes}:
            history = changes.setdefault(name, [])
            if not history or history[-1][1] != present.get(name):
                history.append(("0" if version == OLDEST else version, present.get(name)))
    return changes


def main(clone: str) -> None:
    tags = re.findall(r"^v(\d+\.\d+\.\d+)$", git(clone, "tag"), re.MULTILINE)
    releases = sorted((tag for tag in tags if release(tag) >= release(OLDEST)), key=release)
    blocks = []
    for program in PROGRAMS:
        rows = (f'"{name}": {json.dumps(row)}' for name, row in sorted(histories(clone, program, releases).items()))
        blocks.append(f'"{program}": {{\n' + ",\n".join(rows) + "\n}")
    TABLE.write_text("{\n" + ",\n".join(blocks) + "\n}\n")


if __name__ == "__main__":
    main(sys.argv[1])
