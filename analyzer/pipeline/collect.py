"""Findings as they are reported: each cause once, and with a fingerprint."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Iterable

from analyzer.findings import SOURCE_OF, Finding, Location, Severity
from analyzer.pipeline.secrets import Masker
from analyzer.result.model import Reported

MOST_LOCATIONS = 12


def collect(found: Iterable[tuple[Finding, int | None]]) -> list[Reported]:
    """The passes of a loop repeat a finding at one place. The worst of them is kept."""
    kept: dict[tuple[object, ...], tuple[Finding, int | None]] = {}
    for finding, run in found:
        if finding.locations:
            first = finding.locations[0].span
            key = (finding.rule.name, finding.subject, first.path, first.line, first.cell, first.cell_line)
            if key not in kept or finding.severity > kept[key][0].severity:
                kept[key] = finding, run
    seen: Counter[str] = Counter()
    reported = []
    for finding, run in _joined(kept.values()):
        finding = finding._replace(locations=_distinct(finding.locations), help=tuple(dict.fromkeys(finding.help)))
        digest = _digest(finding)
        seen[digest] += 1
        reported.append(Reported(finding, run, f"{digest}-{seen[digest]}"))
    return reported


def _joined(found: Iterable[tuple[Finding, int | None]]) -> Iterable[tuple[Finding, int | None]]:
    """The launches of one file often share a warning or a note, word for word. It is said once, with each line."""
    kept: dict[object, tuple[Finding, int | None]] = {}
    for index, (finding, run) in enumerate(found):
        words = finding.rule.name, finding.severity, finding.message, finding.locations[0].span.path
        key = index if finding.severity is Severity.ERROR else words
        kept[key] = (kept[key][0].extended(finding.locations[:1]), kept[key][1]) if key in kept else (finding, run)
    return kept.values()


def _distinct(locations: Iterable[Location]) -> tuple[Location, ...]:
    """One for each place. Past the limit, those that only trace a variable go first."""
    kept: list[Location] = []
    for location in locations:
        index = next((index for index, known in enumerate(kept) if known.span.overlaps(location.span)), None)
        if index is None:
            kept.append(location)
        elif not kept[index].label:
            kept[index] = kept[index]._replace(label=location.label)
    while len(kept) > MOST_LOCATIONS:
        idle = [index for index, location in enumerate(kept) if index and _only_traces(location)]
        del kept[idle[-1] if idle else MOST_LOCATIONS - 2]
    return tuple(kept)


def _only_traces(location: Location) -> bool:
    return location.label in ("", "set here") or location.label.startswith(SOURCE_OF)


def _digest(finding: Finding) -> str:
    """From the first line's text and not its number, so that edits to other lines leave it alone."""
    # A checksum of a short password would give it away.
    words = Masker()(" ".join(line_words(finding))).split()
    traits = finding.rule.name, finding.subject, finding.locations[0].span.path, words
    return f"{zlib.crc32(repr(traits).encode()):08x}"


def line_words(finding: Finding) -> tuple[str, ...]:
    return tuple(finding.locations[0].span.text.rstrip().removesuffix("\\").split())
