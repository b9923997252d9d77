"""SARIF 2.1.0, as GitHub's code scanning takes it."""

from __future__ import annotations

import json
import re
from urllib.parse import quote

from analyzer import __version__
from analyzer.diagnosis.wording import shortened
from analyzer.findings import Fix, Rule
from analyzer.report.common import Options, printable, repository_path, worst_first
from analyzer.report.json import Json
from analyzer.report.manual import explain
from analyzer.result.model import Analysis, Reported
from analyzer.source import Span

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
# GitHub refuses a longer description.
MAX_DESCRIPTION = 1024


def render(analysis: Analysis, options: Options) -> str:
    rules = {one.finding.rule.name: one.finding.rule for one in analysis.findings}
    names = sorted(rules)
    complaints = [{"level": "error", "message": _message(text)} for text in (*analysis.problems, *analysis.faults)]
    run = {
        "tool": {
            "driver": {"name": "analyze", "version": __version__, "rules": [_rule(rules[name]) for name in names]}
        },
        "invocations": [{"executionSuccessful": not complaints, "toolExecutionNotifications": complaints}],
        "columnKind": "unicodeCodePoints",
        "results": [_result(one, names.index(one.finding.rule.name)) for one in worst_first(analysis.findings)],
    }
    return json.dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _rule(rule: Rule) -> Json:
    return {
        "id": rule.name,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": shortened(rule.explanation, MAX_DESCRIPTION)},
        "help": {"text": explain(rule.name)},
        "defaultConfiguration": {"level": rule.severity.label},
    }


def _result(reported: Reported, rule_index: int) -> Json:
    finding = reported.finding
    first, *others = finding.locations
    # A viewer shows a related location only if the message links to it.
    links = [
        f"[{_plain(label or f'{span.path}:{span.line}')}]({index})" for index, (span, label) in enumerate(others, 1)
    ]
    lines = [*map(_plain, (finding.message, *finding.help)), *([f"See {'; '.join(links)}"] if links else ())]
    return {
        "ruleId": finding.rule.name,
        "ruleIndex": rule_index,
        "level": finding.severity.label,
        "message": {"text": "\n".join(lines)},
        "locations": [_location(*first)],
        "relatedLocations": [{"id": index} | _location(*location) for index, location in enumerate(others, 1)],
        "partialFingerprints": {"analyze/v1": reported.fingerprint},
        **({"fixes": [*map(_fix, finding.fixes)]} if finding.fixes else {}),
    }


def _fix(fix: Fix) -> Json:
    replacements: dict[str, list[Json]] = {}
    for span, text in fix.edits:
        replacements.setdefault(span.path, []).append(
            {"deletedRegion": _region(span), "insertedContent": {"text": text}}
        )
    changes = [{"artifactLocation": _artifact(path), "replacements": own} for path, own in replacements.items()]
    return {"description": _message(fix.description), "artifactChanges": changes, "properties": {"safe": fix.is_safe}}


def _region(span: Span) -> Json:
    # In a notebook the columns are the cell's, and not those of the file as saved.
    columns = {} if span.cell else {"startColumn": span.column, "endColumn": span.end_column}
    return {"startLine": span.line, "endLine": span.end_line, **columns}


def _artifact(path: str) -> Json:
    return {"uri": quote(repository_path(path), errors="surrogateescape")}


def _location(span: Span, label: str) -> Json:
    place: Json = {"physicalLocation": {"artifactLocation": _artifact(span.path), "region": _region(span)}}
    return place | {"message": _message(label)} if label else place


def _message(text: str) -> Json:
    return {"text": _plain(text)}


def _plain(text: str) -> str:
    """Brackets make a link in a message."""
    return re.sub(r"[\\\[\]]", r"\\\g<0>", printable(text))
