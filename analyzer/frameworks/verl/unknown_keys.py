"""The overrides that a release's config refuses, where that config is not at hand."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from analyzer.errors import nearest_names
from analyzer.findings import Absence, Failure, Finding
from analyzer.frameworks.verl.keys import History, Table, state
from analyzer.frameworks.verl.names import ACTOR, ROLLOUT, VERL
from analyzer.planning.eras import Era
from analyzer.planning.errors import lacking_setting
from analyzer.planning.warnings import SETTING_HAS_NO_EFFECT
from analyzer.releases import release
from analyzer.settings.hydra import faults, trees
from analyzer.settings.hydra.overrides import ADD, DELETE, FORCE, Override

# Patterns for removed keys, and what took their place. Nothing did where that is empty.
_SUCCESSORS = {
    r".*fsdp_config\.grad_offload": "",
    r"trainer\.remove_previous_ckpt_in_save": "trainer.max_actor_ckpt_to_keep",
    r"trainer\.val_generations_to_log_to_wandb": "trainer.log_val_generations",
    r"(.*checkpoint)\.contents": r"\1.save_contents",
    r"(.*multi_turn)\.max_turns": r"\1.max_assistant_turns",
    r"ray_init\.(.*)": r"ray_kwargs.ray_init.\1",
    r"(.*engine_kwargs\..*)": r"+\1",
    r"critic\.model\.fsdp_config\.(.*)": r"critic.fsdp.\1",
    r"optim\.warmup_steps_ratio": "optim.lr_warmup_steps_ratio",
    r"trainer\.use_legacy_worker_impl": "",
}
_NEAR = 0.85


def _successor(key: str) -> str | None:
    matches = ((re.fullmatch(pattern, key), successor) for pattern, successor in _SUCCESSORS.items())
    return next((match.expand(successor) for match, successor in matches if match), None)


def removal_help(key: str) -> list[str]:
    successor = _successor(key)
    if successor:
        return [f"write {successor} instead"]
    return [] if successor is None else ["delete it: a `+` would only add a key that nothing reads"]


class _Refusal(NamedTuple):
    override: Override
    history: History
    # The releases that refuse it.
    releases: frozenset[str]


class Refusals:
    """`own` are the keys that a config of the user's adds."""

    def __init__(self, table: Table, overrides: Sequence[Override], own: frozenset[str]) -> None:
        self._table = table
        self._refusals: list[_Refusal] = []
        # Those that set a key which no release has, each with the keys that it resembles.
        self.strangers: list[tuple[Override, list[str]]] = []
        self._additions: list[Override] = []
        touched = set(own)
        for override in overrides:
            key = override.key
            names = key.split(".")
            is_touched = any(".".join(names[: length + 1]) in touched for length in range(len(names)))
            if not is_touched and override.prefix != DELETE and names[0].partition("/")[0] != "hydra":
                self._classify(override)
            touched.add(key)
        self._boundaries = [
            later
            for earlier, later in pairwise(table.releases)
            if any((earlier in one.releases) != (later in one.releases) for one in self._refusals)
        ]

    def _classify(self, override: Override) -> None:
        key, value = override.key, override.value
        parent, _, index = key.rpartition(".")
        if override.package is not None or value is None or (index.isdecimal() and parent in self._table.keys):
            return
        if override.prefix:
            self._additions.append(override)
        if override.prefix == FORCE or (override.prefix == ADD and isinstance(value.data, dict | list)):
            return
        history = self._table.history(key)
        if not override.prefix and len(history) == 1 and history[0][0] == self._table.releases[0]:
            return
        if not history and not override.prefix:
            self.strangers.append((override, self._resembling(key)))
        elif refusing := [one for one in self._table.releases if self._refuses(override, state(history, one), one)]:
            self._refusals.append(_Refusal(override, history, frozenset(refusing)))

    def _refuses(self, override: Override, default: list[object], version: str) -> bool:
        if not override.prefix:
            return not default
        # A `+` may replace a null, also one that a reference leads to.
        while default and (reference := re.fullmatch(r"\$\{(.*)\}", str(default[0]))):
            default = state(self._table.keys.get(reference[1], []), version)
        return bool(default) and default[0] not in (None, trees.MANDATORY)

    def _resembling(self, key: str) -> list[str]:
        """Keys with one part spelt otherwise or left out."""
        names = key.split(".")
        near = []
        for other in self._table.relatives(key):
            others = other.split(".")
            differing = [pair for pair in zip(names, others, strict=False) if pair[0] != pair[1]]
            if len(others) == len(names):
                is_near = len(differing) == 1 and bool(nearest_names(differing[0][0], [differing[0][1]], _NEAR))
            else:
                is_near = len(names) > 1 and others[1:] == names
            if is_near:
                near.append(other)
        return nearest_names(key, near, 0)[:2]

    def failures(self, era: Era, is_known: bool) -> list[Failure]:
        """`is_known` says that the release is known, and with it every key."""
        for boundary in reversed(self._boundaries):
            if era.since(VERL, boundary):
                break
        version = self._table.release_of(era)
        found = [self._refused(one, version, is_known) for one in self._refusals if version in one.releases]
        found += (_stranger(override, near, version, is_known) for override, near in self.strangers if near or is_known)
        return [*found, *self._unexpected_fields(version)] if is_known else found

    def _refused(self, refusal: _Refusal, version: str, is_known: bool) -> Failure:
        override, releases = refusal.override, self._table.releases
        place = releases.index(version)
        accepting = [index for index, other in enumerate(releases) if other not in refusal.releases]
        before = [index for index in accepting if index < place]
        if override.prefix:
            where = f"from {releases[before[-1] + 1]} on, verl's config" if before else "verl's config"
            # Where no release takes it, no version is needed to be sure.
            absence = Absence.REMOVED if accepting else None
            return faults.already_there(override, where)._replace(certain=is_known or not accepting, absence=absence)
        if before:
            why, absence = f"was removed in verl {releases[before[-1] + 1]}", Absence.REMOVED
            help = removal_help(override.key)
        else:
            why, absence = f"is new in verl {releases[accepting[0]]}", Absence.TOO_NEW
            help = ["upgrade verl, or leave it out"]
        return _lacking(override, why, absence, is_known, help)

    def _unexpected_fields(self, version: str) -> Iterator[Failure]:
        """From 0.6 the actor's and the rollout's keys are a dataclass's arguments (workers/config/)."""
        for override in self._additions if release(version) >= release("0.6") else ():
            node = next((node for node in (ACTOR, ROLLOUT) if override.key.startswith(f"{node}.")), None)
            name = override.key.removeprefix(f"{node}.").partition(".")[0]
            field = f"{node}.{name}"
            histories = self._table.history(field), self._table.fields.get(field, [])
            if node and not any(state(history, version) for history in histories):
                why = f"is no field of {node} in verl {version}, so even a `+` cannot add it"
                failure = _lacking(override, why, Absence.REMOVED, True, removal_help(override.key))
                yield failure._replace(signatures=(f"unexpected keyword argument '{name}'",))

    def idle_additions(self, era: Era) -> Iterator[Finding]:
        """Keys that a `+` gets past Hydra, and that stock code does not read."""
        version = self._table.release_of(era)
        for override in self._additions:
            key = override.key
            history = self._table.history(key)
            if state(history, version) or "kwargs" in key or "override" in key:
                continue
            if history and release(history[0][0]) < release(version) and (help := removal_help(key)):
                message = f"verl {version} no longer reads {key}: the `+` only hides that it was removed"
            elif not history and (near := [other for other in self._resembling(key) if _is_slip(key, other)]):
                message, help = f"the `+` adds {key}, which verl does not read", [f"did you mean {near[0]}?"]
            else:
                continue
            yield SETTING_HAS_NO_EFFECT.finding(message, faults.at(override.word), help, subject=key)


def _is_slip(key: str, other: str) -> bool:
    """Forks add keys such as `clip_ratio_2` on purpose, and seldom one that is a letter or two short or wrong."""
    return not key.startswith(other) and abs(len(key) - len(other)) <= 1 and bool(nearest_names(key, [other], 0.94))


def _stranger(override: Override, near: Sequence[str], version: str, is_known: bool) -> Failure:
    why = f"is no key of verl {version}" if is_known else "is a key of no verl release"
    help = [f"did you mean {' or '.join(near)}?" if near else "a `+` would add it, which helps only if a fork reads it"]
    return _lacking(override, why, None, is_known, help)


def _lacking(override: Override, why: str, absence: Absence | None, certain: bool, help: Sequence[str]) -> Failure:
    key = override.key
    value, signatures = override.word.value(key=key), (f"Could not override '{key}'",)
    return lacking_setting(key, value, why, signatures, absence=absence, certain=certain, help=help)
