"""What a loop's one symbolic pass records."""

from analyzer.python.runtime.events import Assigned, Drawn, Left
from analyzer.python.terms import Role, Symbol, all_of, constant, recompute, symbols
from tests.programs import calls, evaluated

START = "import torch, itertools\nloader, optimizer = torch.load('x'), torch.optim.Adam()\n"


def events(m, kind):
    return [event for event in m.events if isinstance(event.what, kind)]


def holds_at(event, number):
    return recompute(all_of(event.conditions), lambda part: constant(number) if isinstance(part, Symbol) else None).data


def test_a_step_has_its_loops_and_its_guard():
    m = evaluated(
        START + "for epoch in range(1, 6):\n for i, x in enumerate(loader):\n"
        "  if (i + 1) % 4 != 0:\n   continue\n  optimizer.step()"
    )
    (step,) = calls(m, "step")
    epochs, batches = step.loops
    assert (epochs.trips.data, batches.trips.role) == (5, Role.LENGTH)
    assert [symbol.subject for symbol in symbols(step.conditions[0])] == [batches]
    assert [i for i in range(9) if holds_at(step, i)] == [3, 7]


def test_a_counter_is_carried_and_its_limit_leaves_the_loop():
    m = evaluated(START + "n = 0\nwhile True:\n optimizer.step()\n n += 1\n if n >= 60:\n  break")
    (step,), (left,), (assigned,) = calls(m, "step"), events(m, Left), events(m, Assigned)
    (counter,) = step.loops[0].carried
    assert (counter.initial.data, assigned.what.variable, left.what.loops) == (0, counter.variable, step.loops)
    assert [holds_at(left, n) for n in (58, 59)] == [False, True]


def test_a_generator_lends_its_loops_to_its_consumer():
    forever = "def forever(source):\n while True:\n  yield from source\n"
    m = evaluated(START + forever + "for x in forever(loader):\n optimizer.step()")
    (step,) = calls(m, "step")
    assert [loop.trips.data for loop in step.loops] == [float("inf"), None]
    m = evaluated(START + forever + "stream = forever(loader)\nfor n in range(80):\n next(stream)")
    (drawn,) = events(m, Drawn)
    assert (drawn.loops[0].trips.data, drawn.what.loops[1].iterable.name) == (80, "torch.load()")
