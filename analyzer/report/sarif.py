"""SARIF 2.1.0, as GitHub's code scanning takes it."""

from __future__ import annotations

import json
import re
from urllib.parse import quote

from analyzer import __version__
from analyzer.diagnosis.wording import shortened
from analyzer.findings import Rule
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
    }


def _location(span: Span, label: str) -> Json:
    region = {
        "startLine": span.line,
        "startColumn": span.column,
        "endLine": span.end_line,
        "endColumn": span.end_column,
    }
    uri = quote(repository_path(span.path), errors="surrogateescape")
    place: Json = {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}
    return place | {"message": _message(label)} if label else place


def _message(text: str) -> Json:
    return {"text": _plain(text)}


def _plain(text: str) -> str:
    """Brackets make a link in a message."""
    return re.sub(r"[\\\[\]]", r"\\\g<0>", printable(text))
