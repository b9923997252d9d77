"""The checker's messages and edits."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from analyzer.findings import Absence, Edit, Failure, Finding, Fix, Location, listed, locate
from analyzer.settings.checker.values import Objection
from analyzer.settings.rules import INVALID_VALUE, MISSING_SETTING, SETTING_HAS_NO_EFFECT, UNKNOWN_SETTING
from analyzer.settings.schema import Schema, Setting
from analyzer.source import Span
from analyzer.values import Value

_MOST_NAMED = 3


class Given(NamedTuple):
    """A setting as the launch gives it."""

    key: str
    # As it is typed: a flag with its dashes, or a key.
    spelling: str
    # Its first span starts where the name is written.
    value: Value
    # Where it comes from, if the user did not write it, as in "which this launcher adds".
    origin: str = ""

    @property
    def is_flag(self) -> bool:
        return self.spelling.startswith("-")


def unknown(given: Given, schema: Schema, meant: Sequence[str], is_typo: bool) -> Failure:
    fixes = rename(given, meant[0]) if is_typo and len(meant) == 1 and schema.is_whole else ()
    help = [f"did you mean {meant[0]}?"] if meant else []
    return _lacking(given, f"is not a setting of {schema.title}", schema, None, help, fixes)


def ignored(given: Given, schema: Schema, meant: Sequence[str]) -> Finding:
    message = f"{given.spelling} is not a setting of {schema.title}, which ignores it"
    fixes = rename(given, meant[0]) if len(meant) == 1 else ()
    help = [f"did you mean {meant[0]}?"]
    return SETTING_HAS_NO_EFFECT.finding(message, locate(given.value)[:1], help, subject=given.key, fixes=fixes)


def ambiguous(given: Given, schema: Schema, flags: Sequence[str]) -> Failure:
    return _lacking(given, f"is ambiguous: it may be {listed(flags, 'or', most=4)}", schema, None, ["write it in full"])


def too_new(given: Given, schema: Schema, setting: Setting) -> Failure:
    return _lacking(given, f"needs {setting.package} {setting.added} or newer", schema, Absence.TOO_NEW)


def removed(given: Given, schema: Schema, setting: Setting) -> Failure:
    why = f"was removed in {setting.package} {setting.removed}"
    if not setting.successor:
        return _lacking(given, why, schema, Absence.REMOVED, filter(None, [setting.advice]))
    successor = setting.successor
    if given.is_flag:
        successor = schema.spellings(schema.settings.get(successor, [Setting(successor)])[-1])[0]
    help = filter(None, [f"{given.spelling} is now {successor}", setting.advice])
    return _lacking(given, why, schema, Absence.REMOVED, help, () if setting.advice else rename(given, successor))


def together(failures: Sequence[Failure]) -> Failure:
    """One failure for settings whose messages differ only in the name. Those with help come first."""
    findings = sorted((failure.finding for failure in failures), key=lambda finding: not finding.help)
    names = listed((finding.message.partition(" ")[0] for finding in findings), most=_MOST_NAMED + 1)
    why = re.sub(r"^needs", "need", re.sub(r"^was", "were", findings[0].message.partition(" ")[2]))
    edits = tuple(edit for finding in findings for fix in finding.fixes[:1] for edit in fix.edits)
    finding = findings[0]._replace(
        message=f"{names} {why}",
        locations=tuple(place for finding in findings[:_MOST_NAMED] for place in finding.locations),
        help=tuple(line for finding in findings[:_MOST_NAMED] for line in finding.help),
        fixes=(Fix("write the new names", edits, is_safe=True),) if all(one.fixes for one in findings) else (),
    )
    signatures = tuple(signature for failure in failures for signature in failure.signatures)
    return failures[0]._replace(finding=finding, signatures=signatures)


def invalid(given: Given, schema: Schema, objection: Objection, when: str = "") -> Failure:
    """`when` names the releases, as in "from trl 0.20", unless all refuse the value."""
    message = f"{given.spelling} {objection.why}" + (f" ({when})" if when else "")
    fixes = replacement(given.value.spans, objection.wrong, objection.meant, from_end=True) if objection.meant else ()
    help = filter(None, [objection.help])
    finding = INVALID_VALUE.finding(message, locate(given.value), help, subject=given.key, fixes=fixes)
    # A script that brings choices of its own, such as a schedule, declares the setting again.
    return Failure(finding, objection.signatures, certain=schema.is_whole or not objection.is_choice)


def missing(names: Sequence[str], schema: Schema, places: Iterable[Location], certain: bool) -> Failure:
    message = f"{listed(names)} {'is' if len(names) == 1 else 'are'} required by {schema.title}, and not given"
    finding = MISSING_SETTING.finding(message, places, subject=" ".join(name.lstrip("-") for name in names))
    signatures = ("the following arguments are required", *(f"Missing mandatory value: {name}" for name in names))
    return Failure(finding, signatures, certain=certain)


def refusal_signatures(spelling: str) -> tuple[str, ...]:
    """argparse prints the words that it refuses as they are. Most others print a list of them, as Python does."""
    quoted = (f"'{spelling}'", f"'{spelling}=", f"'--{spelling}'")
    return *quoted, f"unrecognized arguments: {spelling}", f"ambiguous option: {spelling} could"


def _lacking(
    given: Given,
    why: str,
    schema: Schema,
    absence: Absence | None,
    help: Iterable[str] = (),
    fixes: Iterable[Fix] = (),
) -> Failure:
    message = f"{given.spelling}, {given.origin}, {why}" if given.origin else f"{given.spelling} {why}"
    finding = UNKNOWN_SETTING.finding(message, locate(given.value)[:1], help, subject=given.key, fixes=fixes)
    return Failure(finding, refusal_signatures(given.spelling), (), schema.is_whole, absence)


def rename(given: Given, name: str) -> tuple[Fix, ...]:
    """A nested key's line holds only its last part, so it can be renamed only within its section."""
    spans = given.value.spans[:1]
    (section, _, old), (new_section, _, new) = given.spelling.rpartition("."), name.rpartition(".")
    whole = replacement(spans, given.spelling, name)
    return whole or (replacement(spans, old, new) if section == new_section else ())


def replacement(spans: Sequence[Span], old: str, new: str, from_end: bool = False) -> tuple[Fix, ...]:
    """An edit of the first span that holds the text. There is none where variables put the text together."""
    for span in spans:
        start, end = span.column - 1, span.end_column - 1 if span.end_line == span.line else len(span.text)
        index = span.text.rfind(old, start, end) if from_end else span.text.find(old, start, end)
        if index >= 0:
            place = span._replace(column=index + 1, end_line=span.line, end_column=index + 1 + len(old))
            return (Fix(f"write {new.lstrip(': ')} for {old.lstrip(': ')}", (Edit(place, new),), is_safe=True),)
    return ()
