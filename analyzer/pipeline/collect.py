"""Findings as they are reported: each cause once, masked, and with a fingerprint."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Callable, Iterable

from analyzer.findings import Finding, Location, Severity
from analyzer.result.model import Reported

MOST_LOCATIONS = 12


def collect(found: Iterable[tuple[Finding, int | None]], mask: Callable[[str], str]) -> list[Reported]:
    """The passes of a loop repeat a finding at one place. The worst of them is kept."""
    kept: dict[tuple[object, ...], tuple[Finding, int | None]] = {}
    for finding, run in found:
        if finding.locations:
            first = finding.locations[0].span
            key = (finding.rule.name, finding.subject, first.path, first.line)
            if key not in kept or finding.severity > kept[key][0].severity:
                kept[key] = finding, run
    seen: Counter[str] = Counter()
    reported = []
    for finding, run in _joined(kept.values()):
        finding = _masked(finding._replace(locations=_distinct(finding.locations)), mask)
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
        idle = [index for index, location in enumerate(kept) if index and location.label in ("", "set here")]
        del kept[idle[-1] if idle else MOST_LOCATIONS - 2]
    return tuple(kept)


def _masked(finding: Finding, mask: Callable[[str], str]) -> Finding:
    locations = (Location(span._replace(text=mask(span.text)), mask(label)) for span, label in finding.locations)
    return finding._replace(
        message=mask(finding.message), help=tuple(map(mask, dict.fromkeys(finding.help))), locations=tuple(locations)
    )


def _digest(finding: Finding) -> str:
    """From the first line's text and not its number, so that edits to other lines leave it alone."""
    traits = finding.rule.name, finding.subject, finding.locations[0].span.path, list(line_words(finding))
    return f"{zlib.crc32(repr(traits).encode()):08x}"


def line_words(finding: Finding) -> tuple[str, ...]:
    return tuple(finding.locations[0].span.text.rstrip().removesuffix("\\").split())
