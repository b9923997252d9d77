"""Eras: the ranges of releases in which a launch behaves the same.

No table lists them. A framework asks `era.since("trl", "0.17")` wherever behaviour changed, and each question whose
answer the evidence leaves open splits the era in two. So a launch has only as many eras as its settings can tell
apart, and each is as wide as it can be.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from analyzer.releases import FUTURE, Range, Release, release, spell

Result = TypeVar("Result")


class Package(NamedTuple):
    name: str
    # The releases whose source was read.
    oldest: str
    newest: str
    # Releases before this one count only when evidence points at them.
    usual: str = ""
    # The files in which a checkout of it states its version.
    version_files: tuple[str, ...] = ()

    @property
    def unchecked(self) -> Release:
        """The first release that is too new to have been read. Patch releases are taken to change nothing."""
        major, minor, _ = release(self.newest)
        return major, minor + 1, 0


class Fork(NamedTuple):
    """Code that descends from a framework and counts in its own way."""

    name: str
    # Reads after the framework's title, as in "a fork that counts prompts".
    description: str
    # True where the entry script or the log shows that this is not the stock code, which is then left out.
    sure: bool = False
    # True where nothing points at it. It is tried only for a log of training that the stock code cannot have made.
    is_fallback: bool = False


class _NoSuchEra(Exception):
    pass


class Era:
    def __init__(self, ranges: Mapping[str, Range], fork: Fork | None = None, lenient: bool = True) -> None:
        self.ranges = dict(ranges)
        # What the evidence allows, before any question has split it.
        self.allowed: Mapping[str, Range] = ranges
        self.fork = fork
        self._lenient = lenient
        self._older: list[Era] = []

    def copy(self) -> Era:
        return self._part(self.ranges, lenient=True)

    def _part(self, ranges: Mapping[str, Range], lenient: bool) -> Era:
        part = Era(ranges, self.fork, lenient)
        part.allowed = self.allowed
        return part

    def since(self, package: str, version: str) -> bool:
        """Whether the package is this release or a later one. Ask only when the answer matters."""
        boundary = release(version)
        low, high = self.ranges[package]
        if low < boundary < high:
            self._older.append(self._part({**self.ranges, package: Range(low, boundary)}, self._lenient))
            self.ranges[package] = Range(boundary, high)
        return boundary < high

    def before(self, package: str, version: str) -> bool:
        return not self.since(package, version)

    def within(self, package: str, since: str, before: str) -> bool:
        return self.before(package, before) and self.since(package, since)

    def requires(self, package: str, since: str = "0", before: str = "") -> None:
        """Says which releases of a package can be installed beside those chosen so far."""
        allowed = self.ranges[package].meet(Range(release(since), release(before) if before else FUTURE))
        if not allowed.is_empty:
            self.ranges[package] = allowed
        elif not self._lenient:
            raise _NoSuchEra


def explore(
    ranges: Mapping[str, Range], forks: Sequence[Fork], work: Callable[[Era], Result]
) -> list[tuple[Era, Result]]:
    """Calls `work` once for each era that it tells apart. Stock code comes first, newest first, then the forks."""
    results: list[tuple[Era, Result]] = []
    for fork in forks if any(fork.sure for fork in forks) else (None, *forks):
        # People do install releases that exclude each other, and the evidence says so.
        found = _explore(Era(ranges, fork, lenient=False), work) or _explore(Era(ranges, fork), work)
        results += sorted(found, key=lambda pair: [span.high for span in pair[0].ranges.values()], reverse=True)
    return results


def _explore(first: Era, work: Callable[[Era], Result]) -> list[tuple[Era, Result]]:
    results = []
    pending = [first]
    while pending:
        era = pending.pop()
        try:
            results.append((era, work(era)))
        except _NoSuchEra:
            pass
        finally:
            pending += era._older
    return results


def specifier(package: Package, releases: Range) -> str:
    """A range as pip writes it, or nothing if it holds every release that is modelled."""
    low, high = _ends(package, releases)
    if releases.high == (*releases.low[:2], releases.low[2] + 1):
        return "==" + ".".join(map(str, releases.low))
    return ",".join(filter(None, (low and f">={spell(low)}", high and f"<{spell(high)}")))


def describe(package: Package, releases: Range) -> str:
    """`trl 0.15 to 0.16`, `transformers 4.50 or older`, or nothing if the range holds every modelled release."""
    low, high = _ends(package, releases)
    exact = specifier(package, releases)
    if exact.startswith("=="):
        return f"{package.name} {exact[2:]}"
    last = _last_before(high) if high else ""
    if low and high:
        first = spell(low)
        return f"{package.name} {first}" if first == last else f"{package.name} {first} to {last}"
    return f"{package.name} {spell(low)} or newer" if low else f"{package.name} {last} or older" if high else ""


def _ends(package: Package, releases: Range) -> tuple[Release | None, Release | None]:
    is_open_below = releases.low == release(package.usual or package.oldest)
    return None if is_open_below else releases.low, None if releases.high == FUTURE else releases.high


def _last_before(version: Release) -> str:
    major, minor, patch = version
    if patch:
        return f"{major}.{minor}.{patch - 1}"
    return f"{major}.{minor - 1}" if minor else f"{major - 1}.x"
