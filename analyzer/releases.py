"""Package releases, and what evidence says of them."""

from __future__ import annotations

import re
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from analyzer.source import Span

Release = tuple[int, int, int]
FIRST: Release = (0, 0, 0)
FUTURE: Release = (10**9, 0, 0)
_NUMBERS = re.compile(r"v?(\d{1,9})(?:\.(\d{1,9}))?(?:\.(\d{1,9}))?")


@cache
def release(text: str) -> Release:
    """`0.3.0.post1` is (0, 3, 0). Raises ValueError for what is no version."""
    match = _NUMBERS.match(text)
    if not match:
        raise ValueError(text)
    major, minor, patch = (int(part or 0) for part in match.groups())
    return major, minor, patch


def spell(version: Release) -> str:
    return ".".join(map(str, version if version[2] else version[:2]))


def package_name(name: str) -> str:
    """The form in which names are compared: `LLaMA_Factory` and `llamafactory` are one package."""
    return re.sub(r"[-_.]", "", name.lower())


class Range(NamedTuple):
    """The releases from `low` up to, but without, `high`."""

    low: Release = FIRST
    high: Release = FUTURE

    @property
    def is_empty(self) -> bool:
        return self.low >= self.high

    def meet(self, other: Range) -> Range:
        return Range(max(self.low, other.low), min(self.high, other.high))

    def hull(self, other: Range) -> Range:
        return Range(min(self.low, other.low), max(self.high, other.high))

    @staticmethod
    def parse(specifier: str) -> Range:
        """Reads pip's `==0.15.2`, `>=4.46,<4.52` or `~=1.3`. Raises ValueError for anything else."""
        allowed = Range()
        for clause in specifier.replace(" ", "").split(","):
            match = re.fullmatch(r"(===?|~=|!=|[<>]=?)(v?\d[\w.*+!-]*)", clause)
            if not match:
                raise ValueError(specifier)
            allowed = allowed.meet(_clause(*match.groups()))
        return allowed


def _clause(comparison: str, text: str) -> Range:
    major, minor, patch = version = release(text)
    parts = len(re.findall(r"(?:^v?|\.)\d+", text))
    next_patch, next_minor, next_major = (major, minor, patch + 1), (major, minor + 1, 0), (major + 1, 0, 0)
    if comparison.startswith("=="):
        if "dev" in text and not patch:
            # A git build lies somewhere between the previous release and this one.
            return Range((major, max(minor - 1, 0), 0), next_patch)
        return Range(version, {1: next_major, 2: next_minor}.get(parts, next_patch))
    return {
        "~=": Range(version, next_minor if parts > 2 else next_major),
        ">=": Range(version),
        ">": Range(next_patch),
        "<=": Range(high=next_patch),
        "<": Range(high=version),
        "!=": Range(),
    }[comparison]


class Strength(IntEnum):
    PINNED = 1  # requirements, a lock file or a `pip install` line
    LOG_WORDING = 2
    LOG_VERSION = 3  # a version that the log spells out
    GIVEN = 4  # --with, a directive or the project's settings


class Clue(NamedTuple):
    """Evidence of which releases of a package are installed."""

    package: str  # as package_name gives it
    releases: Range
    strength: Strength
    span: Span | None = None

    @staticmethod
    def parse(requirement: str, strength: Strength, span: Span | None = None) -> Clue:
        """Reads `trl==0.15.2` or `transformers[torch]>=4.46`. Raises ValueError for anything else."""
        match = re.fullmatch(r"\s*([A-Za-z][\w.-]*)(?:\[[^\]]*\])?\s*([<>=~!].*?)\s*", requirement)
        if not match:
            raise ValueError(requirement)
        return Clue(package_name(match[1]), Range.parse(match[2]), strength, span)
