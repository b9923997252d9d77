import json
from pathlib import Path

import pytest

from analyzer.diagnosis.catalogue import all_rules
from analyzer.report.manual import example_arguments, example_files, rules_page

RULES = all_rules()
# The tests of comparisons make a repository for the others.
WITHOUT_GIT = [name for name, rule in RULES.items() if "--base" not in rule.fires.args]


@pytest.fixture
def findings_on(write, command):
    def run_example(example):
        result = command("--format", "json", *example_arguments(example), folder=write(example_files(example)))
        assert result.status in (0, 1), result.err
        return json.loads(result.out)["findings"]

    return run_example


@pytest.mark.parametrize("name", WITHOUT_GIT)
def test_rule_fires_on_its_example(name, findings_on):
    assert name in [finding["rule"] for finding in findings_on(RULES[name].fires)]


@pytest.mark.parametrize("name", WITHOUT_GIT)
def test_rule_is_quiet_on_its_example(name, findings_on):
    findings = findings_on(RULES[name].quiet)
    assert [one["rule"] for one in findings if one["rule"] == name or one["severity"] == "error"] == []


@pytest.mark.parametrize("name", RULES)
def test_explain_prints_the_rules_own_text(name, command):
    assert " ".join(RULES[name].explanation.split()) in " ".join(command("--explain", name).out.split())


def test_the_manual_is_up_to_date():
    assert (Path(__file__).parents[2] / "docs" / "rules.md").read_text(encoding="utf-8") == rules_page()


@pytest.mark.parametrize("name", RULES)
def test_a_summary_is_one_line_without_a_full_stop(name):
    assert "\n" not in RULES[name].summary
    assert not RULES[name].summary.endswith(".")
