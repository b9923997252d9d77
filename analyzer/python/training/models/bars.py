"""tqdm's progress bars."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from analyzer.python.libraries import Models
from analyzer.python.runtime.heap import Slots
from analyzer.python.runtime.iterators import ONE, ZERO, Enumeration, Range, Wrapped, count_along
from analyzer.python.runtime.objects import Call, Thing, Visit, is_none
from analyzer.python.terms import NONE, constant
from analyzer.python.training.models.data import length_of
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()


class Labelled(NamedTuple):
    """A bar is made, or gets another description."""

    bar: ProgressBar
    label: Value


class Advanced(NamedTuple):
    """A bar is about to show `position`."""

    bar: ProgressBar
    position: Value


class ProgressBar(Wrapped):
    type_name = "tqdm.tqdm"

    def __init__(self, m: Machine, source: Thing, call: Call) -> None:
        super().__init__(source)
        total = call.value(2, "total")
        has_length = not is_none(source) and not isinstance(source, Enumeration)
        self.total = length_of(m, source) if is_none(total) and has_length else total
        self.state = Slots({"n": call.value(None, "initial", ZERO)})
        label = call.value(1, "desc")
        m.record(Labelled(self, constant("") if is_none(label) else label))

    def attribute(self, m: Machine, name: str) -> Thing:
        return m.read(self.state, name) if name == "n" else super().attribute(m, name)

    def iterate(self, m: Machine, visit: Visit) -> None:
        def visit_and_advance(count: Value, thing: Thing) -> None:
            m.record(Advanced(self, count))
            visit(thing)

        count_along(m, self.source, visit_and_advance)

    def do_update(self, m: Machine, call: Call) -> Thing:
        count = m.compute("+", self.state["n"], call.get(0, "n", ONE))
        m.store(self.state, "n", count)
        m.record(Advanced(self, count))
        return NONE

    def do_set_description(self, m: Machine, call: Call) -> Thing:
        m.record(Labelled(self, call.value(0, "desc")))
        return NONE

    do_set_description_str = do_set_description


MODELS.function("tqdm.*.tqdm")(lambda m, call: ProgressBar(m, call.get(0, "iterable"), call))


@MODELS.function("tqdm.*.trange")
def _trange(m: Machine, call: Call) -> Thing | None:
    numbers = m.call(m.imports.external("range"), Call(call.args))
    return ProgressBar(m, numbers, Call((), call.keywords, call.is_open)) if isinstance(numbers, Range) else None
