import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from analyzer.releases import Clue, Range, Strength, package_name, release, spell

versions = st.tuples(*[st.integers(0, 3)] * 3)
clauses = st.builds("{}{}.{}.{}".format, st.sampled_from(["==", "~=", ">=", ">", "<=", "<"]), *[st.integers(0, 3)] * 3)


@settings(derandomize=True, deadline=None, max_examples=400)
@given(
    st.lists(clauses | st.sampled_from(["==1.*", "==1.2.*", "~=1.2", ">1.2", "<=1.2"]), min_size=1, max_size=2),
    versions,
)
def test_a_range_holds_what_pip_would_install(parts, version):
    specifier = ", ".join(parts)
    allowed = Range.parse(specifier)
    assert (allowed.low <= version < allowed.high) == (".".join(map(str, version)) in SpecifierSet(specifier))


@pytest.mark.parametrize(
    ("specifier", "low", "high"),
    [
        ("==0.15", (0, 15, 0), (0, 16, 0)),
        ("==0.16.0.dev0", (0, 15, 0), (0, 16, 1)),
        ("==v1.2.3+cu1", (1, 2, 3), (1, 2, 4)),
    ],
)
def test_loose_versions(specifier, low, high):
    assert Range.parse(specifier) == Range(low, high)


def test_ranges_that_do_not_meet():
    assert Range.parse("<1.0").meet(Range.parse(">=1.0")).is_empty
    assert not Range.parse("!=1.0").is_empty


@pytest.mark.parametrize("requirement", ["", "trl", "trl==", "trl==latest", "trl=0.15", "==1.0", "trl==1.0,"])
def test_what_is_no_requirement(requirement):
    with pytest.raises(ValueError):
        Clue.parse(requirement, Strength.GIVEN)


def test_a_requirement():
    clue = Clue.parse(" LLaMA_Factory[torch] >= 0.9 ", Strength.GIVEN)
    assert (clue.package, clue.releases) == (package_name("llamafactory"), Range((0, 9, 0)))


def test_spelling():
    assert [spell(release(text)) for text in ("0.3.0.post1", "v4.50.3", "5")] == ["0.3", "4.50.3", "5.0"]
