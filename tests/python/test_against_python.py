"""Whatever the evaluator says it knows of a generated program, Python must agree with."""

import random

import pytest

from analyzer.python.runtime.containers import NotKnown, to_python
from tests.programs import Programs, evaluated, variable


def known_results(text):
    m, results = evaluated(text), {}
    for name in Programs.RESULTS:
        try:
            results[name] = to_python(variable(m, name))
        except NotKnown:
            continue
    return m, results


def real_results(text, seed):
    random.seed(seed)
    scope = {}
    exec(text, scope)
    return scope


@pytest.mark.parametrize("unknowns", [False, True])
def test_what_is_known_is_right(unknowns):
    known = 0
    for seed in range(80):
        text = Programs(seed, unknowns).text()
        m, results = known_results(text)
        known += len(results)
        assert not m.stops, text
        for attempt in range(12 if unknowns else 1):
            real = real_results(text, attempt)
            assert results == {name: real[name] for name in results}, f"seed {seed}\n{text}"
    assert known > 80 * len(Programs.RESULTS) * (0.25 if unknowns else 0.5)
