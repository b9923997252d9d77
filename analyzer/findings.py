"""Rules, and what they find."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from enum import Enum, IntEnum
from typing import NamedTuple

from analyzer.source import Span
from analyzer.values import Value

# Starts the label of a variable that a value came through.
SOURCE_OF = "source of the"


class Severity(IntEnum):
    NOTE = 1  # correct but surprising
    WARNING = 2  # may fail, or silently wastes the run
    ERROR = 3  # holds for the stock code and the facts given, in every era left

    @property
    def label(self) -> str:
        return self.name.lower()


class Example(NamedTuple):
    """A launch for a rule's documentation, which the tests run as `analyze train.sh [train.log] ARGS`."""

    script: str
    args: str = ""
    log: str = ""
    files: Mapping[str, str] = {}


class Location(NamedTuple):
    span: Span
    label: str = ""


class Edit(NamedTuple):
    """New text for a place in a file. An empty span inserts, and an empty text deletes."""

    span: Span
    text: str


class Fix(NamedTuple):
    """Edits that together remove a finding."""

    # An imperative, as in "remove the blank after the backslash".
    description: str
    edits: tuple[Edit, ...]
    # Safe edits make the launch do what its author plainly wrote. A change to a hyperparameter never is.
    is_safe: bool


class Suggested(NamedTuple):
    """New values for some settings, with which the launch starts. They become a Fix once all launches are known."""

    description: str
    changes: tuple[tuple[Value, int], ...]


class Rule(NamedTuple):
    """A kind of finding, with its documentation. It is a module-level constant beside the check that raises it."""

    name: str
    # The worst that it gets; a finding that is less sure is less severe.
    severity: Severity
    summary: str
    explanation: str
    fires: Example
    quiet: Example
    # Whether its findings say that something was not checked. They are shown even where other notes are not.
    marks_unchecked: bool = False

    def finding(
        self,
        message: str,
        locations: Iterable[Location],
        help: Iterable[str] = (),
        severity: Severity | None = None,
        subject: str = "",
        fixes: Iterable[Fix] = (),
    ) -> Finding:
        return Finding(self, severity or self.severity, message, tuple(locations), tuple(help), subject, tuple(fixes))


class Finding(NamedTuple):
    rule: Rule
    severity: Severity
    message: str
    # The first is the line to look at or edit.
    locations: tuple[Location, ...]
    help: tuple[str, ...] = ()
    # Tells apart the findings of one rule in one run, as a setting's name does. It holds no number or line.
    subject: str = ""
    # Alternatives, best first.
    fixes: tuple[Fix, ...] = ()
    suggested: tuple[Suggested, ...] = ()

    def extended(self, locations: Iterable[Location] = (), help: Iterable[str] = ()) -> Finding:
        return self._replace(locations=(*self.locations, *locations), help=(*self.help, *help))


class Absence(Enum):
    """Why a release lacks a setting."""

    TOO_NEW = "too new"
    REMOVED = "removed"


class Failure(NamedTuple):
    """A prediction that the launch stops. How severe it is depends on the other eras and on the log."""

    finding: Finding
    # Parts of the message with which it stops; any one of them in a log's error shows this failure.
    signatures: tuple[str, ...] = ()
    # The values at fault. Suggestions vary the settings that they were worked out from.
    values: tuple[Value, ...] = ()
    # False where it rests on a further assumption, such as that the entry script defines no flag of this name.
    certain: bool = True
    absence: Absence | None = None
    # Reads after "assuming", as in "no default accelerate config".
    premises: tuple[str, ...] = ()


class Skipped(NamedTuple):
    """A check that could not run."""

    check: str
    reason: str
    needs: tuple[str, ...] = ()


def locate(value: Value, label: str = "") -> list[Location]:
    """The lines of the settings and variables that a value came from. `label` goes on the first of them."""
    locations: list[Location] = []
    for leaf in value.leaves():
        for index, span in enumerate(leaf.spans):
            if not any(span.overlaps(known.span) for known in locations):
                own_label = _trail_label(leaf) if index else leaf.with_unit() if leaf.unit else ""
                locations.append(Location(span, own_label if locations or not label else label))
    return locations


def _trail_label(leaf: Value) -> str:
    return f"{SOURCE_OF} {leaf.with_unit()}" if leaf.unit and leaf.known else "set here"


def locate_all(*values: Value) -> list[Location]:
    return [location for value in values for location in locate(value)]


def listed(items: Iterable[object], conjunction: str = "and", most: int = 8) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    texts = [str(item) for item in items]
    if len(texts) > most:
        texts[most - 1 :] = [f"{len(texts) - most + 1} more"]
    return f"{', '.join(texts[:-1])} {conjunction} {texts[-1]}" if len(texts) > 1 else "".join(texts)
