"""Ray's tasks and actors, in which verl's drivers check their settings.

A task is evaluated where its result is waited for, since only there does its exception stop the program.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from analyzer.python.libraries import Models
from analyzer.python.runtime.objects import Call, Native, Object, Thing

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()


class Pending(Object):
    """What `.remote(...)` returns: a task's result or, for a class, the actor."""

    def __init__(self, result: Callable[[], Thing]) -> None:
        self.result = result

    def attribute(self, m: Machine, name: str) -> Thing:
        return Remote(lambda: m.attribute(self.result(), name))


class Remote(Object):
    """A function, a class or an actor's method that runs in another process."""

    def __init__(self, target: Callable[[], Thing]) -> None:
        self._target = target

    def do_options(self, m: Machine, call: Call) -> Thing:
        return self

    def do_remote(self, m: Machine, call: Call) -> Thing:
        return Pending(cache(lambda: m.call(self._target(), call)))


@MODELS.function("ray.remote")
def _remote(m: Machine, call: Call) -> Thing:
    if not call.args:
        return Native(_remote)
    target = call.args[0]
    # What another program's workers do would be taken for the training loop of the launch's own process.
    return Remote(lambda: target) if m.has_known_loop else target


@MODELS.function("ray.get")
def _get(m: Machine, call: Call) -> Thing | None:
    awaited = call.get(0)
    return awaited.result() if isinstance(awaited, Pending) else None


@MODELS.function("ray.*.placement_group")
def _reserve_gpus(m: Machine, call: Call) -> None:
    """The driver has made its checks by now, and the framework's sums cover the workers."""
    if m.has_known_loop:
        m.want_only(0)
