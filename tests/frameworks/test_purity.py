"""A plan depends on its arguments alone: not on earlier calls, and not on a log that was read in between."""

import json
import random
from dataclasses import FrozenInstanceError
from pathlib import Path

import pytest

from analyzer.engine.prediction import Prediction
from analyzer.frameworks.registry import REGISTRY, load
from analyzer.planning.eras import Era
from analyzer.planning.framework import Framework
from analyzer.planning.plan import Inputs
from analyzer.releases import Range
from analyzer.values import Value

CASES = sorted((Path(__file__).parents[2] / "fixtures" / "cases").glob("*/case.json"))


def answer(framework, inputs, era):
    plan = framework.plan(inputs, era.copy())
    quantities = {name: (str(value), value.formula()) for name, value in plan.quantities.items()}
    return quantities, [(one.finding, one.certain) for one in plan.failures], plan.skipped, plan.shown


def newest(framework):
    return Era({package.name: Range() for package in framework.packages})


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.parent.name)
def test_plans_repeat_in_any_order_and_across_a_log(path, command, monkeypatch):
    asked = []
    observe, construct = Framework.observe, Prediction.__init__

    def ask(framework, inputs, era):
        asked.append((framework, inputs, era, answer(framework, inputs, era)))

    def plan_then_observe(framework, attempt, setup):
        ask(framework, Inputs(setup, Value(4096), Value.unknown()), newest(framework))
        return observe(framework, attempt, setup)

    def construct_then_plan(prediction, *arguments):
        construct(prediction, *arguments)
        for scenario in prediction.scenarios:
            ask(prediction.framework, prediction.inputs, scenario.era)

    monkeypatch.setattr(Framework, "observe", plan_then_observe)
    monkeypatch.setattr(Prediction, "__init__", construct_then_plan)
    result = command("--format", "json", *json.loads(path.read_text(encoding="utf-8"))["args"], folder=path.parent)

    assert len(asked) >= len(json.loads(result.out)["runs"])
    for framework, inputs, era, first in random.Random(0).sample(asked * 2, 2 * len(asked)):
        assert answer(framework, inputs, era) == first
        with pytest.raises(FrozenInstanceError):
            inputs.setup.doubt = None


@pytest.mark.parametrize("declaration", REGISTRY, ids=lambda declaration: declaration.title)
def test_a_framework_holds_only_its_declaration(declaration):
    assert vars(load(declaration)).keys() == {"declaration", "name", "title", "packages"}
