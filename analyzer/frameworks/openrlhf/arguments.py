"""Which releases accept a command's flags. tools/openrlhf_flags.py writes flags.json."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from functools import cache

from analyzer.errors import nearest_names
from analyzer.findings import Absence, Failure, Location, listed
from analyzer.frameworks.openrlhf.names import NEW_NAMES, OPENRLHF, RENAMED_IN
from analyzer.launch.model import Launch
from analyzer.planning.eras import Era
from analyzer.planning.errors import UNKNOWN_SETTING, lacking_setting
from analyzer.planning.flag_values import UNRECOGNISED, arity, refused_value, stray_word
from analyzer.python.entry import EntryScript
from analyzer.releases import release
from analyzer.settings.flags import Arity, Flag, read_flags

# (release, kind) at each change, oldest first. The kind is None from a removal on.
History = list[tuple[str, str | None]]
_SUCCESSORS = {
    "use_kl_estimator_k3": "kl_estimator k3",
    "flash_attn": "attn_implementation flash_attention_2",
    "bf16": "param_dtype bf16",
    "prompt_max_len": "max_len",
    "generate_max_len": "max_new_tokens",
}
_MOST_SHOWN = 3


@cache
def tables() -> dict[str, dict[str, History]]:
    with open(os.path.join(os.path.dirname(__file__), "flags.json"), "rb") as file:
        programs: dict[str, dict[str, History]] = json.load(file)
    return programs


def _kinds(history: History) -> set[str]:
    return {kind for _, kind in history if kind}


def _removal(history: History) -> str:
    return history[-1][0] if history[-1][1] is None else ""


class Arguments:
    def __init__(self, launch: Launch, entry: EntryScript | None, program: str) -> None:
        self.table = table = tables()[program]
        own = entry.own_flags if entry else {}
        arities = {key: arity(min(_kinds(history))) for key, history in table.items()}
        arities |= {key: Arity.MANY for key, history in table.items() if "list" in _kinds(history)}
        self.read = read_flags(launch.arguments, arities | {key: flag.arity for key, flag in own.items()})
        flags = [flag for flag in self.read.flags if flag.word.known]
        tabled = [flag for flag in flags if flag.key in table]
        self.is_dotted = 2 * sum("." in flag.key for flag in tabled) >= len(tabled)
        strangers = [flag for flag in flags if flag.key not in table]
        defects = [flag for flag in strangers if flag.key not in own and self._meant(flag)]
        # Forks keep the module's name, and add flags.
        self.foreign = [flag for flag in strangers if flag not in defects]
        is_closed = bool(entry and entry.is_closed)
        refused = [flag for flag in strangers if flag.key not in own] if is_closed else defects
        # A fork at hand may have changed a stock flag's type too.
        typed = tabled if own.keys() <= table.keys() else [flag for flag in tabled if flag.key not in own]
        self.failures = [*(self.unknown(flag, is_closed) for flag in refused), *self._refusals(typed, is_closed)]
        self._dated = [flag for flag in tabled if flag.key not in own]
        self._program = launch.program.value()
        removals = [_removal(history) for history in table.values()]
        self._retired = max(removals, key=release) if all(removals) and not entry else ""
        # The source at hand is what runs, and its flags say which releases it is like.
        present = [table[key] for key in own if key in table]
        self._since = max((history[0][0] for history in present), key=release, default="0")
        self._before = min(filter(None, map(_removal, present)), key=release, default="")

    def _meant(self, flag: Flag) -> list[str]:
        """A fork's flag often holds a stock flag's name, and a defect seldom does."""
        given = {other.key for other in self.read.flags}
        alike = [key for key in self.table if abs(len(key) - len(flag.key)) <= 2 and key not in given]
        return nearest_names(flag.key, alike, cutoff=0.9)[:1]

    def unknown(self, flag: Flag, certain: bool) -> Failure:
        help = [f"did you mean --{key}?" for key in ([flag.key] if flag.key in self.table else self._meant(flag))]
        why, signatures = "is not a flag of OpenRLHF", [f"{UNRECOGNISED} {flag.spelling}"]
        return lacking_setting(flag.spelling, flag.value(), why, signatures, absence=None, certain=certain, help=help)

    def _refusals(self, flags: list[Flag], is_closed: bool) -> Iterator[Failure]:
        found = list(stray_word(self.read))
        for flag in flags:
            kinds = _kinds(self.table[flag.key])
            if "-" in flag.spelling.lstrip("-"):
                found.append(self.unknown(flag, certain=True))
            elif len(kinds) == 1:
                found += refused_value(flag, *kinds)
        return (one._replace(certain=is_closed or not self.foreign) for one in found)

    def absences(self, era: Era) -> list[Failure]:
        """Only the newest addition and the oldest removal split the era, since further eras would all fail alike."""
        era.requires(OPENRLHF, self._since, self._before)
        if self._retired and era.since(OPENRLHF, self._retired):
            why, signatures = f"was removed in openrlhf {self._retired}", [f"No module named {self._program}"]
            name, certain = str(self._program), not self.foreign
            return [lacking_setting(name, self._program, why, signatures, absence=Absence.REMOVED, certain=certain)]
        added = {flag.key: self.table[flag.key][0][0] for flag in self._dated}
        newest = max(added.values(), key=release, default="0")
        if newest != "0" and era.before(OPENRLHF, newest):
            flags = [flag for flag in self._dated if added[flag.key] == newest]
            return [self._absence(flags, f"came with openrlhf {newest}", Absence.TOO_NEW, [])]
        removed = {flag.key: gone for flag in self._dated if (gone := self._refused_from(flag.key))}
        releases = sorted(set(removed.values()), key=release)
        if not releases or era.before(OPENRLHF, releases[0]):
            return []
        low, high = era.ranges[OPENRLHF]
        return [
            self._removed(
                [flag for flag in self._dated if removed.get(flag.key) == version], version, low >= release(version)
            )
            for version in releases
            if release(version) < high
        ]

    def _refused_from(self, key: str) -> str:
        """A flag that is gone still works while it abbreviates another."""
        ends = [_removal(history) for name, history in self.table.items() if name.startswith(key)]
        gone = _removal(self.table[key])
        return max(ends, key=release) if gone and all(ends) else gone if gone == RENAMED_IN else ""

    def _removed(self, flags: list[Flag], version: str, certain: bool) -> Failure:
        successors = NEW_NAMES if version == RENAMED_IN else _SUCCESSORS
        flags = sorted(flags, key=lambda flag: flag.key not in successors)
        help = [
            f"--{flag.key} became --{successors[flag.key]}" for flag in flags[:_MOST_SHOWN] if flag.key in successors
        ]
        change = (
            "got other names"
            if version == RENAMED_IN and len(flags) > 1
            else "was removed"
            if len(flags) == 1
            else "were removed"
        )
        found = self._absence(flags, f"{change} in openrlhf {version}", Absence.REMOVED, help)
        return found._replace(certain=found.certain and certain)

    def _absence(self, flags: list[Flag], why: str, absence: Absence, help: list[str]) -> Failure:
        message = f"{listed((flag.spelling for flag in flags), most=_MOST_SHOWN)} {why}"
        places = [Location(flag.word.span) for flag in flags[:_MOST_SHOWN]]
        finding = UNKNOWN_SETTING.finding(message, places, help, subject=flags[0].key)
        signatures = tuple(f"{UNRECOGNISED} {flag.spelling}" for flag in flags)
        return Failure(finding, signatures, (), not self.foreign, absence)
