import math
import operator
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analyzer.source import Span
from analyzer.values import Origin, Value, at_least, ceil, counted, floor, largest, parse_number, show

quick = settings(derandomize=True, deadline=None, max_examples=200)
OPERATIONS = [operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv]
sums = st.recursive(st.integers(1, 9), lambda inner: st.tuples(st.sampled_from(OPERATIONS), inner, inner), max_leaves=6)


def work_out(tree, make):
    return make(tree) if isinstance(tree, int) else tree[0](work_out(tree[1], make), work_out(tree[2], make))


@quick
@given(sums)
def test_a_sum_is_exact_and_its_formula_gives_the_same(tree):
    value = work_out(tree, Value)
    try:
        expected = work_out(tree, Fraction)
    except ZeroDivisionError:
        assert not value.known
        return
    spelt = (value.formula() or str(value)).translate(str.maketrans("×÷−", "*/-"))
    assert value.number == pytest.approx(expected)
    exact = "".join(f"Fraction({mark})" if mark.isdigit() else mark for mark in spelt)
    assert eval(exact, {"Fraction": Fraction, "floor": lambda number: Fraction(math.floor(number))}) == value.number


@quick
@given(st.sampled_from(OPERATIONS), *[st.lists(st.integers(-9, 9), min_size=3, max_size=3).map(sorted)] * 2)
def test_bounds_hold_every_result(operation, left, right):
    result = operation(*(Value.between(low, high, Origin.OBSERVED) for low, _, high in (left, right)))
    exact = operation(Value(left[1]), Value(right[1]))
    assert result.range is None or result.range[0] <= exact.number <= result.range[1]


def test_bounds_are_tight():
    assert ceil(Value.between(8028, 8031, Origin.OBSERVED) / 4).bounds == (2007, 2008)


def test_unknown_spreads_with_what_it_needs():
    value = floor(Value.unknown("N") * 2 + Value.unknown("M", "N"))
    assert (value.known, value.needs, str(value)) == (False, ("N", "M"), "?")
    with pytest.raises(TypeError):
        bool(value)


def test_a_formula_has_units_and_no_idle_factors():
    batch = (Value(7, unit="processes") * Value(1, Origin.DEFAULT) * Value(1, unit="passes")).of("completions")
    assert batch.formula() == "7 processes × 1 pass"
    assert largest(batch / 2, 1).formula() == "max(7 completions ÷ 2, 1)"
    assert (at_least(Value(3), 1).formula(), at_least(Value(0), 1).formula()) == ("", "max(0, 1)")


def test_leaves_run_left_to_right():
    first, second = Value(2, spans=(Span("a", 1, 1, 1, 2),)), Value(3, key="b")
    assert list(floor(first / second).leaves()) == [first, second]


@pytest.mark.parametrize(
    ("text", "number"), [("8", 8), (" 1e3", 1000.0), ("nan", None), ("inf", None), ("9" * 30, None), ("", None)]
)
def test_parse_number(text, number):
    assert repr(parse_number(text)) == repr(number)


@pytest.mark.parametrize(
    ("data", "text"), [(True, "true"), (None, "null"), (3.0, "3"), (1e-6, "1e-06"), (Fraction(1, 4), "0.25")]
)
def test_show(data, text):
    assert show(data) == text


@pytest.mark.parametrize(
    ("unit", "one"), [("processes", "process"), ("micro batches", "micro batch"), ("rows a step", "row a step")]
)
def test_one_is_singular(unit, one):
    assert (counted(1, unit), counted(2, unit)) == (f"1 {one}", f"2 {unit}")


def test_a_count_over_a_default_of_1_is_not_shown_as_rounded():
    rows = Value(2000, unit="rows")
    assert ceil(rows / Value(1, Origin.DEFAULT)).formula() == "2000 rows"
    assert ceil(rows / Value(1, unit="a batch")).formula() == "ceil(2000 rows ÷ 1 a batch)"
