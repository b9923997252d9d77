import json

import jsonschema
import pytest

from analyzer.diagnosis.catalogue import all_rules
from tests.repository import BROKEN, GRPO, ROOT, tool_file


@pytest.fixture
def sarif(command, monkeypatch):
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)
    schema = json.loads(tool_file("sarif-2.1.0.json").read_bytes())

    def run(folder, *argv):
        report = json.loads(command(*argv, "--format", "sarif", folder=folder).out)
        jsonschema.validators.validator_for(schema)(schema).validate(report)
        return report["runs"][0]

    return run


def test_a_result_has_its_rule_its_place_and_linked_relations(write, sarif):
    run = sarif(write({"my runs/a.sh": BROKEN}), ".")
    result = run["results"][0]
    rule = run["tool"]["driver"]["rules"][result["ruleIndex"]]
    assert (result["level"], rule["id"]) == ("error", result["ruleId"])
    assert all_rules()[rule["id"]].explanation in " ".join(rule["help"]["text"].split())
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20runs/a.sh"},
        "region": {"startLine": 7, "startColumn": 5, "endLine": 7, "endColumn": 52},
    }
    assert result["relatedLocations"]
    assert all(f"]({location['id']})" in result["message"]["text"] for location in result["relatedLocations"])


def test_a_report_with_a_log(sarif):
    assert sarif(ROOT / "fixtures/cases/core-grpo-2007", "train.sh", "train.log")["results"]


def test_a_clean_report_and_one_with_a_missing_file(write, sarif):
    folder = write({"a.sh": f"{GRPO} 3", "b.sh": f"{GRPO} 3"})
    assert sarif(folder, "a.sh", "--quiet")["results"] == []
    (invocation,) = sarif(folder, "b.sh", "missing.sh")["invocations"]
    assert not invocation["executionSuccessful"]
    assert "missing.sh" in invocation["toolExecutionNotifications"][0]["message"]["text"]
