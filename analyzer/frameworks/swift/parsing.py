"""The flags that ms-swift refuses as `remaining_argv`. tools/swift_flags.py writes flags.json."""

from __future__ import annotations

import json
import os
from functools import cache

from analyzer.errors import nearest_names
from analyzer.findings import Absence, Failure
from analyzer.frameworks.swift.command import Command
from analyzer.frameworks.trainer.flag_table import flag_table
from analyzer.launch.model import Basis
from analyzer.planning.eras import Era, Package
from analyzer.planning.errors import lacking_setting
from analyzer.python.own_copy import declared_fields
from analyzer.releases import FUTURE, Range, release
from analyzer.values import Value

SWIFT = "ms-swift"
PACKAGE = Package(SWIFT, "3.0", "4.6")
_CONFIG_FLAG = ("3.10", "4.1")
_SUCCESSORS = {"train_type": "--tuner_type", "config": "a path straight after the subcommand"}


@cache
def _histories() -> dict[str, tuple[str, str]]:
    with open(os.path.join(os.path.dirname(__file__), "flags.json"), "rb") as file:
        own: dict[str, tuple[str, str]] = json.load(file)
    return own | dict.fromkeys(flag_table("Seq2SeqTrainingArguments").arities, ("", "")) | {"config": _CONFIG_FLAG}


def setting_names() -> set[str]:
    return set(_histories())


class Parsing:
    def __init__(self, command: Command) -> None:
        settings = command.settings
        written = {key: (key, value) for key, value in command.recipe.items()}
        written |= {flag.key: (flag.spelling, flag.value()) for flag in command.flags.flags if flag.word.known}
        if "ignore_args_error" in settings or "use_ray" in settings:
            written = {}
        histories = _histories()
        if any(not _is_accepted(key) or histories.get(key, ("", ""))[1] for key in written):
            own = declared_fields(command.launch.workspace, "swift")
            written = {key: written[key] for key in written if key not in own}
        self._refusals = [_unknown(key, *written[key]) for key in written if not _is_accepted(key)]
        dated = [(key, *histories[key]) for key in written if key in histories]
        # 2.x has no `--model`, and its defaults and sums are not modelled.
        self.is_of_version_2 = "model" not in settings and any(gone == PACKAGE.oldest for _, _, gone in dated)
        self._added = [(added, _dated(key, *written[key], added, Absence.TOO_NEW)) for key, added, _ in dated if added]
        self._removed = [(gone, _dated(key, *written[key], gone, Absence.REMOVED)) for key, _, gone in dated if gone]
        path, since = command.path, _CONFIG_FLAG[1]
        is_leading = "config" not in settings and command.launch.basis is Basis.SCRIPT
        if path is not None and is_leading and not str(path).endswith(".json"):
            self._added.append((since, _dated("", "a YAML file without --config", path, since, Absence.TOO_NEW)))

    def failures(self, era: Era) -> list[Failure]:
        """Only the releases that bound those with all the flags split the era, since the others all fail alike."""
        for boundaries, nearest in ((self._removed, min), (self._added, max)):
            if boundaries:
                era.since(SWIFT, nearest((boundary for boundary, _ in boundaries), key=release))
        low, high = era.ranges[SWIFT]
        failures = [
            *self._refusals,
            *(found for boundary, found in self._removed if low >= release(boundary)),
            *(found for boundary, found in self._added if high <= release(boundary)),
        ]
        if self.is_of_version_2 and era.allowed[SWIFT] == Range(release(PACKAGE.oldest)):
            return [found._replace(certain=False) for found in failures]
        return [found._replace(certain=found.certain or high != FUTURE) for found in failures]


def _dated(key: str, name: str, value: Value, boundary: str, absence: Absence) -> Failure:
    is_removed = absence is Absence.REMOVED
    why = f"was removed in {SWIFT} {boundary}" if is_removed else f"needs {SWIFT} {boundary} or newer"
    help = [f"{name} is now {_SUCCESSORS[key]}"] if is_removed and key in _SUCCESSORS else []
    # A name that only 2.x had may have come back in a release that is newer than the table.
    is_sure = boundary != PACKAGE.oldest
    return lacking_setting(name, value, why, _signs(name), absence=absence, certain=is_sure, help=help)


def _is_accepted(key: str) -> bool:
    """argparse also takes the beginning of a name."""
    names = _histories()
    return key in names or key.removeprefix("no_") in names or any(name.startswith(key) for name in names)


def _unknown(key: str, name: str, value: Value) -> Failure:
    """Without a near miss it may be a flag of a release that is newer than the table."""
    nearest = nearest_names(key, _histories(), cutoff=0.85)[:1]
    help = [f"did you mean {name[: len(name) - len(name.lstrip('-'))]}{one}?" for one in nearest]
    why = f"is not a setting of {SWIFT}"
    return lacking_setting(name, value, why, _signs(name), absence=None, certain=bool(nearest), help=help)


def _signs(name: str) -> tuple[str, ...]:
    return f"'--{name.lstrip('-')}'", f"'{name}="
