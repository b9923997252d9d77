"""The flags of Trainer's and TRL's config classes in each release. tools/trainer_flags.py writes flags.json."""

from __future__ import annotations

import json
import os
from functools import cache
from typing import NamedTuple

from analyzer.settings.flags import Arity

TRAINING_ARGUMENTS = "TrainingArguments"
_ARITIES = {"bool": Arity.OPTIONAL, "bool-on": Arity.OPTIONAL, "truth": Arity.OPTIONAL, "list": Arity.MANY}


class History(NamedTuple):
    """One flag in one package."""

    package: str
    # (release, kind) at each change, oldest first. The kind is None from a removal on.
    changes: list[tuple[str, str | None]]

    @property
    def added(self) -> str:
        return "" if self.changes[0][0] == "0" else self.changes[0][0]

    @property
    def removed(self) -> str:
        return self.changes[-1][0] if self.changes[-1][1] is None else ""

    @property
    def kinds(self) -> set[str]:
        return {kind for _, kind in self.changes if kind}

    def since(self, kind: str) -> str:
        """The release from which it has this kind, if it has."""
        return next((release for release, each in self.changes if each == kind), "")


class FlagTable(NamedTuple):
    # A TRL config may declare a flag of TrainingArguments again. The first history says where it exists.
    histories: dict[str, list[History]]
    arities: dict[str, Arity]

    def kinds(self, key: str) -> set[str]:
        return {kind for history in self.histories.get(key, ()) for kind in history.kinds}


@cache
def _classes() -> dict[str, dict[str, list[tuple[str, str | None]]]]:
    with open(os.path.join(os.path.dirname(__file__), "flags.json"), "rb") as file:
        classes: dict[str, dict[str, list[tuple[str, str | None]]]] = json.load(file)
    return classes


def tabled_classes() -> list[str]:
    return list(_classes())


@cache
def flag_table(*class_names: str) -> FlagTable:
    histories: dict[str, list[History]] = {}
    for name in dict.fromkeys((TRAINING_ARGUMENTS, *class_names)):
        package = "transformers" if name.endswith(TRAINING_ARGUMENTS) else "trl"
        for key, changes in _classes()[name].items():
            histories.setdefault(key, []).append(History(package, changes))
    arities = {}
    for key, each in histories.items():
        kinds = [kind for history in each for _, kind in history.changes if kind]
        arities[key] = next((_ARITIES[kind] for kind in kinds if kind in _ARITIES), Arity.ONE)
        if "bool-on" in kinds:
            arities.setdefault(f"no_{key}", Arity.SWITCH)
    return FlagTable(histories, arities)
