"""Schemas from the tables that `python -m tools.schemas` writes, and the hand-written facts beside them.

A table holds one package's settings in named groups, such as a dataclass or a program. Each setting has a list of
declarations, with a new one for every release that changed it. docs/schemas.md describes both files.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from analyzer.settings.conditions import Condition, read_condition
from analyzer.settings.schema import Kind, Schema, Separator, Setting
from analyzer.values import Origin, Value

_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__))
_KINDS = {kind.value: kind for kind in Kind}


class Table:
    def __init__(self, generated: Mapping[str, Any], curated: Mapping[str, Any]) -> None:
        self.package: str = generated["package"]
        # Oldest first.
        self.releases: list[str] = list(generated["releases"])
        self._separator = Separator(generated["separator"])
        self._groups: Mapping[str, Mapping[str, list[dict[str, Any]]]] = generated["groups"]
        # A list where the programs differ, of which each takes the name that it has.
        self.successors: Mapping[str, str | list[str]] = curated.get("successors", {})
        self.advice: Mapping[str, str] = curated.get("advice", {})
        self.conditions: list[Condition] = [read_condition(one, self.package) for one in curated.get("conditions", ())]
        self._built: dict[str, tuple[Setting, ...]] = {}

    @property
    def groups(self) -> list[str]:
        return list(self._groups)

    def declarations(self, group: str) -> tuple[Setting, ...]:
        if group not in self._built:
            self._built[group] = tuple(self._read(self._groups[group]))
        return self._built[group]

    def schema(self, title: str, *groups: str) -> Schema:
        declarations = tuple(setting for group in groups for setting in self.declarations(group))
        return Schema(title, declarations, separator=self._separator)

    def _read(self, settings: Mapping[str, list[dict[str, Any]]]) -> Iterator[Setting]:
        for name, entries in settings.items():
            successor = self.successors.get(name, "")
            if isinstance(successor, list):
                successor = next((other for other in successor if other in settings), "")
            for entry in entries:
                yield Setting(
                    name,
                    kind=_KINDS[entry.get("kind", "any")],
                    nargs=entry.get("nargs", 1),
                    choices=tuple(dict.fromkeys(entry["choices"])) if "choices" in entry else (),
                    default=_default(entry["default"]) if "default" in entry else None,
                    is_required=entry.get("required", False),
                    spellings=tuple(entry.get("spellings", ())),
                    package=self.package,
                    added=entry.get("added", ""),
                    removed=entry.get("removed", ""),
                    successor=successor,
                    advice=self.advice.get(name, ""),
                )


@cache
def load_table(path: str) -> Table:
    """`path` is below the analyzer's own package, as in `frameworks/trl/schema.json`."""
    curated = path.replace("schema.json", "curated.json")
    has_curated = curated != path and os.path.exists(os.path.join(_PACKAGE_FOLDER, curated))
    return Table(_load(path), _load(curated) if has_curated else {})


@cache
def names_by_table() -> list[frozenset[str]]:
    """For each framework, the last parts of the names that any of its releases takes."""
    from glob import glob

    paths = sorted(glob("frameworks/*/schema.json", root_dir=_PACKAGE_FOLDER))
    groups = (_load(path)["groups"].values() for path in paths)
    return [frozenset(name.rpartition(".")[2] for group in each for name in group) for each in groups]


def _load(path: str) -> Any:
    with open(os.path.join(_PACKAGE_FOLDER, path), "rb") as file:
        return json.load(file)


def _default(data: object) -> Value:
    return Value([_default(item) for item in data] if isinstance(data, list) else data, Origin.DEFAULT)
