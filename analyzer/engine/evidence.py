"""Works out which releases of each package the clues leave possible."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from analyzer.planning.eras import Package
from analyzer.releases import Clue, Range, package_name, release


class Evidence(NamedTuple):
    ranges: dict[str, Range]
    # The strongest clue for each package that has one.
    clues: dict[str, Clue]
    # Whether a release is older or newer than any whose source was read.
    is_unchecked: bool


def weigh(packages: Sequence[Package], clues: Iterable[Clue]) -> Evidence:
    """A clue that contradicts a stronger one is dropped."""
    strongest_first = sorted(clues, key=lambda clue: -clue.strength)
    ranges: dict[str, Range] = {}
    used: dict[str, Clue] = {}
    is_unchecked = False
    for package in packages:
        allowed = Range()
        for clue in strongest_first:
            if clue.package == package_name(package.name) and not allowed.meet(clue.releases).is_empty:
                allowed = allowed.meet(clue.releases)
                used.setdefault(package.name, clue)
        oldest = release(package.oldest)
        # `==0.14.*` points at an unusual release, and `<0.17` does not.
        floor = oldest if allowed.low >= oldest else release(package.usual or package.oldest)
        modelled = [allowed.meet(Range(low)) for low in (floor, oldest)]
        ranges[package.name] = next((span for span in modelled if not span.is_empty), allowed)
        is_unchecked |= allowed.high <= oldest or allowed.low >= package.unchecked
    return Evidence(ranges, used, is_unchecked)
