import pytest

from analyzer.settings.store import Settings
from analyzer.values import Origin, Value


def holding(data):
    return Settings({"key": Value(data)})


def test_a_change_leaves_the_original_alone():
    original = holding(1)
    changed = original.changed({"key": Value(2)})
    assert (original.get("key").data, original.overridden) == (1, {})
    assert (changed.get("key").data, changed.get("key").key, changed.overridden["key"][0].data) == (2, "key", 1)


def test_a_default_is_worked_out_only_when_needed():
    view = holding(1).with_defaults({"key": lambda: 1 / 0, "other": lambda: 8})
    assert (view.get("key").data, view.get("other").data, view.get("other").origin) == (1, 8, Origin.DEFAULT)
    assert (list(view.defaulted), "other" in view, view.is_set("absent")) == (["other"], False, False)


def test_with_a_gap_nothing_is_at_its_default():
    view = Settings(gaps=("a.yaml",)).with_defaults({"key": 8})
    assert view.number("key").needs == ("a.yaml",)
    assert view.switch("key") is view.text("key") is view.is_set("key") is None


@pytest.mark.parametrize(("data", "number"), [("8", 8), ("1e-6", 1e-6), (0.5, 0.5), ("1_000", 1000), ("-1", -1)])
def test_numbers(data, number):
    assert holding(data).number("key", "steps").with_unit() == Value(number, unit="steps").with_unit()


@pytest.mark.parametrize("data", ["auto", "", "nan", "inf", "9" * 5000, 2**63, None, True, [Value(1)]], ids=range(9))
def test_what_is_no_number(data):
    number = holding(data).number("key")
    assert (number.known, number.needs) == (False, ("key",))


@pytest.mark.parametrize(("data", "truth"), [("True", True), (" NO ", False), (1, True), (None, False), ("x", None)])
def test_switches(data, truth):
    assert holding(data).switch("key") is truth
