"""What the formats share."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from analyzer.findings import Severity, listed
from analyzer.result.model import Analysis, Reported
from analyzer.source import HOLE
from analyzer.values import counted

# Control characters, and those that reorder or hide text.
_UNSAFE = "[\x00-\x08\x0a-\x1f\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]"


class Options(NamedTuple):
    show_plan: bool = False
    show_settings: bool = False
    width: int = 100
    colour: bool = False
    # Findings without plans.
    quiet: bool = False


def printable(text: str) -> str:
    """A user's text with nothing in it that a terminal would obey. Each character stays one character."""
    text = text.replace(HOLE, "…").replace("\t", " ")
    return text if text.isprintable() else re.sub(_UNSAFE, _picture, text)


def inert(text: str) -> str:
    """For a line of a CI job's log, in which GitHub obeys `##[` wherever it stands."""
    return printable(text).replace("##[", "## [")


def repository_path(path: str) -> str:
    """GitHub's paths start at the checkout, wherever the command runs."""
    return os.path.relpath(path, os.environ.get("GITHUB_WORKSPACE") or os.curdir).replace(os.sep, "/")


def _picture(match: re.Match[str]) -> str:
    code = ord(match[0])
    return chr(0x2400 + code) if code < 0x20 else "\ufffd"


def worst_first(findings: Sequence[Reported]) -> list[Reported]:
    return sorted(findings, key=lambda one: -one.finding.severity)


def tally(findings: Sequence[Reported], adjective: str = "") -> str:
    """`1 error and 2 notes`, or nothing."""
    counts = {severity: sum(one.finding.severity is severity for one in findings) for severity in reversed(Severity)}
    return listed(counted(count, f"{adjective}{severity.label}s") for severity, count in counts.items() if count)


def fixable(findings: Sequence[Reported]) -> str:
    """A sentence on how many findings --fix and --unsafe-fixes would mend, or nothing."""
    fixes = [one.finding.fixes for one in findings if one.finding.fixes]
    safe = sum(any(fix.is_safe for fix in own) for own in fixes)
    ways = {"--fix": safe, "--fix --unsafe-fixes, which applies the first suggestion that works": len(fixes) - safe}
    phrases = [f"{counted(count, 'findings')} can be fixed with {way}" for way, count in ways.items() if count]
    return f"{'; '.join(phrases)}. --diff shows the edits first." if phrases else ""


def summary(analysis: Analysis) -> str:
    return (
        f"{counted(len(analysis.runs), 'runs')} in {counted(len(analysis.inputs), 'files')}: "
        f"{tally(analysis.findings) or 'nothing found'}."
    )
