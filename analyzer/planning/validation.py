"""A framework's table of refused settings, checked against its releases or against the project's own copy of it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from analyzer.files import Workspace
from analyzer.findings import Failure
from analyzer.own_copy import find_installed
from analyzer.planning.eras import Era
from analyzer.releases import Range
from analyzer.settings.conditions import Condition, check_conditions, read_condition
from analyzer.settings.store import Settings


@cache
def _conditions(folder: str, package: str) -> list[Condition]:
    curated = json.loads((Path(__file__).parents[1] / "frameworks" / folder / "curated.json").read_bytes())
    return [read_condition(entry, package) for entry in curated["conditions"]]


def read_copy(workspace: Workspace, paths: Iterable[str]) -> tuple[str, ...]:
    """The texts of those files that the project has. Empty if it holds no copy of the framework."""
    texts = []
    for path in paths:
        if found := workspace.find(path) or find_installed(workspace, path):
            texts.append(workspace.files.text_of(found))
    return tuple(texts)


def refusals(
    folder: str, package: str, settings: Settings, era: Era, copy: Sequence[str] = (), scope: str = ""
) -> list[Failure]:
    """The conditions of `frameworks/FOLDER/curated.json` that the settings meet.

    A fork keeps its version number while it drops checks, so a copy makes a check only if it has upstream's message.
    """
    # A view of its own keeps the many settings that are asked about out of the plan's list of defaults.
    view = settings.with_defaults(settings.defaults)
    # The first test names a setting that the launch gives. Asking for every default would split the era for nothing.
    conditions = [one for one in _conditions(folder, package) if one.tests[0].key in settings]
    if not copy:
        return check_conditions(conditions, view, era, scope)
    met = check_conditions((one._replace(releases=Range()) for one in conditions), view, era, scope)
    return [one for one in met if any(signature in text for signature in one.signatures for text in copy)]
