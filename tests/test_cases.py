"""Every folder of fixtures/cases against its case.json, which fixtures/README.md describes."""

import json
import re
import shutil
from pathlib import Path

import pytest

CASES = sorted((Path(__file__).parent.parent / "fixtures" / "cases").glob("*/case.json"))
MOST = {"error": 3, "warning": 3, "note": 5}


def one_or_many(value):
    return value if isinstance(value, list) else [value]


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.parent.name)
def test_case(path, command, tmp_path):
    # A copy, so that this repository's files are not taken for the user's.
    path = shutil.copytree(path.parent, tmp_path / path.parent.name) / path.name
    case = json.loads(path.read_text(encoding="utf-8"))
    expected = case["expect"]
    result = command("--format", "json", *case["args"], folder=path.parent)
    report = json.loads(result.out)
    run, findings = report["runs"][0], report["findings"]

    for key in expected.keys() & {"framework", "verdict", "outcome"}:
        assert run[key] in one_or_many(expected[key])
    for side in ("plan", "observed"):
        wanted = expected.get(side, {})
        assert {name: run[side].get(name, {}).get("value") for name in wanted} == wanted
    for name, ends in expected.get("implied", {}).items():
        assert [run["implied"][name]["min"], run["implied"][name]["max"]] == ends

    for cite in expected.get("cites", []):
        lines = (path.parent / cite["path"]).read_bytes().decode(errors="replace").split("\n")
        chosen = [one for one in findings if one["severity"] in one_or_many(cite["severity"])]
        cited = [lines[at["line"] - 1] for one in chosen for at in one["locations"] if at["path"] == cite["path"]]
        assert any(cite["text"] in line for line in cited), cite
    wording = json.dumps(
        [[one["message"], one["help"], [at["label"] for at in one["locations"]]] for one in findings],
        ensure_ascii=False,
    )
    for text in expected.get("says", []):
        assert re.search(rf"(?<![\w.]){re.escape(text)}(?!\w|\.\d)", wording), text

    counts = {severity: sum(one["severity"] == severity for one in findings) for severity in MOST}
    severities = {each for cite in expected.get("cites", []) for each in one_or_many(cite["severity"])}
    may_have_errors = "error" in severities or expected.get("outcome") == "crashed"
    if not may_have_errors and {"fails", "mismatch"}.isdisjoint(one_or_many(expected.get("verdict"))):
        assert counts["error"] == 0
    assert counts["error"] > 0 or expected.get("verdict") != "fails"
    assert result.status == (counts["error"] > 0)
    assert all(counts[severity] <= expected.get(f"max_{severity}s", most) for severity, most in MOST.items()), counts
    assert all(1 <= len(one["locations"]) <= 12 for one in findings)


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.parent.name)
def test_text_report_fits_a_narrow_terminal(path, command):
    arguments = json.loads(path.read_text(encoding="utf-8"))["args"]
    result = command("--show-settings", *arguments, folder=path.parent)
    assert result.status in (0, 1)
    assert "\x1b" not in result.out
    assert [line for line in result.out.splitlines() if len(line) > 100 and " " in line[60:].strip()] == []
