import pytest

from analyzer.planning.eras import explore
from analyzer.releases import Range, release
from analyzer.settings.conditions import check_conditions, read_condition
from analyzer.settings.store import Settings
from analyzer.values import Value


def refusals(when, given, scope="", **more):
    """The messages in each era, by the major release with which it starts."""
    condition = read_condition({"when": when, "message": "a is {0}", "upstream": ["no"], **more}, "lib")
    settings = Settings({key: data if isinstance(data, Value) else Value(data) for key, data in given.items()})
    eras = explore({"lib": Range(release("1"))}, (), lambda era: check_conditions([condition], settings, era, scope))
    return {era.ranges["lib"].low[0]: [one.finding.message for one in found] for era, found in eras}


@pytest.mark.parametrize(
    ("test", "meets", "passes"),
    [
        (["a", "on"], "true", "False"),
        (["a", "off"], 0, 0.5),
        (["a", "set"], False, None),
        (["a", "in", ["epoch", "no"]], "no", "steps"),
        (["a", "in", [3]], "3", "2"),
        (["a", "in", [True]], "True", "False"),
        (["a", "not in", ["steps", None]], "epoch", None),
        (["a", ">", 1], "2", "1"),
        (["a", "<", "b"], 3, 4),
    ],
)
def test_relations(test, meets, passes):
    assert refusals([test], {"a": meets, "b": 4}) == {1: [f"a is {Value(meets)}"]}
    assert refusals([test], {"a": passes, "b": 4}) == {1: []}
    assert refusals([test], {"a": Value.unknown("A"), "b": 4}) == {1: []}


def test_only_a_condition_that_is_met_splits_the_releases():
    when = [["a", "on"], ["b", "unset"]]
    assert refusals(when, {"a": 1}, since="2", before="4") == {4: [], 2: ["a is 1"], 1: []}
    assert refusals(when, {"a": 1, "b": 1}, since="2", before="4") == {1: []}


def test_a_condition_of_another_program_does_not_apply():
    assert refusals([["a", "on"]], {"a": 1}, "sft", scopes=["dpo"]) == {1: []}
    assert refusals([["a", "on"]], {"a": 1}, "dpo", scopes=["dpo"]) == {1: ["a is 1"]}
