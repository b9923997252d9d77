"""Leaves out the findings that are ignored, and notes the ignores that silence nothing."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from analyzer.config.model import Facts, Ignore
from analyzer.config.resolve import FactResolver
from analyzer.diagnosis.model import Run, Starts
from analyzer.findings import Example, Finding, Location, Rule, Severity
from analyzer.planning.errors import GRPO, TRAIN

UNUSED_IGNORE = Rule(
    "unused-ignore",
    Severity.NOTE,
    "An ignore no longer silences anything",
    "An ignore that outlives its finding hides the next one of its kind. It is noted only where the rule had its "
    "chance: not if the check was skipped, needs a log that was not given, or comes after a failure. An ignore in the "
    "settings file is noted only when every script and recipe that it covers was analyzed.",
    fires=Example(f"# analyze: ignore[batch-not-divisible]\n{GRPO} --num_generations 3", "--with trl==0.15.2"),
    quiet=Example(f"# analyze: ignore[batch-not-divisible]\n{GRPO} --num_generations 2", "--with trl==0.15.2"),
)
STRAY_DIRECTIVE = Rule(
    "stray-directive",
    Severity.NOTE,
    "A directive's facts reach no launch",
    "A directive speaks of the launch under it, or of all launches if it stands at the top of the script. After the "
    "last of several launches, or above a call of a function, it cannot be told which one is meant.",
    fires=Example(f"{TRAIN}\n{TRAIN} --seed 2\n# analyze: dataset-size=3000"),
    quiet=Example(f"{TRAIN}\n# analyze: dataset-size=3000\n{TRAIN} --seed 2"),
)


class IdleNote(NamedTuple):
    """A note on a directive that has no effect. It is dropped if the ignore turns out to be needed elsewhere."""

    finding: Finding
    ignore: Ignore | None = None


class Ignores:
    def __init__(self, resolver: FactResolver) -> None:
        self._resolver = resolver
        # Those that silenced something, or might have if more had been known.
        self.needed: set[Ignore] = set()
        self.silenced: list[Finding] = []

    def sift(self, findings: Iterable[Finding], facts: Facts) -> list[Finding]:
        kept: list[Finding] = []
        for finding in findings:
            beside = [one for span, _ in finding.locations[:1] for one in self._resolver.ignores_at(span)]
            silencing = [one for one in (*facts.ignore, *beside) if one.rule == finding.rule.name]
            self.needed.update(silencing)
            (self.silenced if silencing else kept).append(finding)
        return kept

    def sift_run(self, run: Run, facts: Facts) -> Run:
        self.needed.update(one for one in facts.ignore if one.span and not _had_its_chance(one.rule, run))
        return run._replace(findings=self.sift(run.findings, facts))

    def idle_directives(self) -> Iterator[IdleNote]:
        for one in self._resolver.stranded:
            advice = ["put the directive right above the launch"]
            yield from self._note(STRAY_DIRECTIVE.finding("these facts reach no launch", [Location(one.span)], advice))
        written = (one for directive in self._resolver.own_directives for one in directive.facts.ignore)
        yield from self._unused(filter(self._is_idle, dict.fromkeys(written)))

    def idle_in_configs(self, seen: Collection[str]) -> Iterator[IdleNote]:
        """`seen` holds the absolute paths of the scripts and recipes that were analyzed."""
        return self._unused(self._idle_in_configs(seen))

    def _unused(self, ignores: Iterable[Ignore]) -> Iterator[IdleNote]:
        for ignore in ignores:
            if ignore.span:
                message = f"no {ignore.rule} is found here any more"
                note = UNUSED_IGNORE.finding(message, [Location(ignore.span)], ["remove it"], subject=ignore.rule)
                yield from self._note(note, ignore)

    def _note(self, note: Finding, ignore: Ignore | None = None) -> Iterator[IdleNote]:
        for kept in self.sift([note], self._resolver.of_path(note.locations[0].span.path)):
            yield IdleNote(kept, ignore)

    def _is_idle(self, ignore: Ignore) -> bool:
        return ignore not in self.needed and ignore.rule not in (UNUSED_IGNORE.name, STRAY_DIRECTIVE.name)

    def _idle_in_configs(self, seen: Collection[str]) -> Iterator[Ignore]:
        configs = self._resolver.configs
        for config in configs.loaded:
            for section in config.sections:
                idle = [*filter(self._is_idle, section.facts.ignore)]
                if idle and any(config.covers(section, path) for path in seen):
                    from analyzer.inputs.discovery import discover

                    found = discover(config.folder, configs.files, configs)
                    if all(os.path.abspath(path) in seen for path in found if config.covers(section, path)):
                        yield from idle


def _had_its_chance(name: str, run: Run) -> bool:
    from analyzer.diagnosis.catalogue import find_rule

    example = find_rule(name).fires
    needs_rows = "--dataset-size" in example.args and not run.plan["train_rows"].known
    if needs_rows or (example.log and not run.logs) or any(one.check == name for one in run.skipped):
        return False
    return run.starts is not Starts.NO and not run.prediction.setup.settings.gaps
