"""What the checker found, and in which releases each refusal holds."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Protocol

from analyzer.findings import Failure, Finding
from analyzer.releases import FIRST, FUTURE, Range, spell


class Releases(Protocol):
    """An era: asking `since` splits it where the answer is open."""

    ranges: dict[str, Range]

    def since(self, package: str, version: str) -> bool: ...


class Refusal(NamedTuple):
    failure: Failure
    # It holds where every one of these packages is in its range. Empty for a refusal of every release.
    releases: Mapping[str, Range] = {}
    # Whether it is of a name that no release has and that is no typo, such as a fork's.
    is_foreign: bool = False


class Verdict(NamedTuple):
    refusals: tuple[Refusal, ...] = ()
    # Misspelt settings that the program passes over.
    findings: tuple[Finding, ...] = ()

    @staticmethod
    def of(found: Iterable[Refusal | Finding]) -> Verdict:
        items = list(found)
        refusals = sorted((one for one in items if isinstance(one, Refusal)), key=_widest_first)
        return Verdict(tuple(refusals), tuple(one for one in items if isinstance(one, Finding)))

    def joined(self, *others: Verdict) -> Verdict:
        verdicts = (self, *others)
        refusals = sorted((one for verdict in verdicts for one in verdict.refusals), key=_widest_first)
        return Verdict(tuple(refusals), tuple(one for verdict in verdicts for one in verdict.findings))

    def changed(self, change: Callable[[Failure], Failure]) -> Verdict:
        return self._replace(refusals=tuple(one._replace(failure=change(one.failure)) for one in self.refusals))

    def where(self, keeps: Callable[[Refusal], object]) -> Verdict:
        """Some of the refusals, and none of the findings."""
        return Verdict(tuple(filter(keeps, self.refusals)))

    def uncertain(self) -> Verdict:
        return self.changed(lambda failure: failure._replace(certain=False))

    def allowing_forks(self) -> Verdict:
        """For a program that may be a fork, or newer than its table, and so have names that the table lacks."""
        refusals = (
            one._replace(failure=_maybe_a_forks(one.failure)) if one.is_foreign else one for one in self.refusals
        )
        return self._replace(refusals=tuple(refusals))

    def only_in(self, package: str, releases: Range) -> Verdict:
        """For a parser that makes these checks in some releases only."""
        narrowed = (
            one._replace(releases={**one.releases, package: releases.meet(one.releases.get(package, Range()))})
            for one in self.refusals
        )
        return Verdict.of([*(one for one in narrowed if not one.releases[package].is_empty), *self.findings])

    def failures(self, era: Releases | None = None) -> list[Failure]:
        """What stops the launch in an era. With none, what stops it in every release.

        A package's releases are split only up to its first refusal, since further eras would all fail alike. A
        removal that then holds in only a part of the era is reported as uncertain.
        """
        found: list[Failure] = []
        settled: set[str] = set()
        for failure, releases, _ in self.refusals:
            if not releases:
                found.append(failure)
            elif era is None or not releases.keys() <= era.ranges.keys():
                continue
            elif not releases.keys() <= settled:
                if all(is_within(era, package, span) for package, span in releases.items()):
                    settled.update(releases)
                    found.append(failure)
            elif all(era.ranges[package].meet(span) == era.ranges[package] for package, span in releases.items()):
                found.append(failure)
            elif all(span.low < era.ranges[package].high <= span.high for package, span in releases.items()):
                found.append(failure._replace(certain=False))
        return found


def _maybe_a_forks(failure: Failure) -> Failure:
    help = failure.finding.help or ("only a fork or a newer release accepts it",)
    return failure._replace(finding=failure.finding._replace(help=help), certain=False)


def is_within(era: Releases, package: str, span: Range) -> bool:
    is_below_end = span.high == FUTURE or not era.since(package, spell(span.high))
    return is_below_end and (span.low == FIRST or era.since(package, spell(span.low)))


def _widest_first(refusal: Refusal) -> tuple[int, ...]:
    """Refusals of every release, then the newest addition, then the oldest removal."""
    if not refusal.releases:
        return (0,)
    low, high = max(refusal.releases.values())
    return (1, *(-part for part in high)) if low == FIRST else (2, *low)
