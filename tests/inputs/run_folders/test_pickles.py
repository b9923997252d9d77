import enum
import pickle
import types

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analyzer.inputs.run_folders.pickles import plain_data

fuzz = settings(max_examples=100, derandomize=True, deadline=None)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8)
trees = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=5), inner), max_leaves=12
)


class Strategy(str, enum.Enum):
    STEPS = "steps"


class Arguments:
    def __init__(self, **values):
        vars(self).update(values)


@fuzz
@given(trees, st.sampled_from([2, 4, 5]))
def test_plain_data_is_what_was_pickled(tree, protocol):
    assert plain_data(pickle.dumps(tree, protocol)) == tree


@pytest.mark.parametrize("protocol", [2, 4])
def test_objects_give_their_attributes_and_enums_their_values(protocol):
    saved = Arguments(save_strategy=Strategy.STEPS, state=Arguments(num_processes=8), other=types.SimpleNamespace)
    found = plain_data(pickle.dumps(saved, protocol))
    assert (found["save_strategy"], found["state"]) == ("steps", {"num_processes": 8})


def test_nothing_is_called(tmp_path):
    class Writes:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    assert plain_data(pickle.dumps({"seed": 7, "hook": Writes()}))["seed"] == 7
    assert not (tmp_path / "made").exists()


def test_a_pickle_that_is_cut_anywhere_is_refused():
    whole = pickle.dumps(Arguments(a=[1, 2], b={"c": Strategy.STEPS}), 2)
    for length in range(len(whole)):
        with pytest.raises(ValueError, match=r"\w"):
            plain_data(whole[:length])
