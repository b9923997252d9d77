"""A training loop that a library runs on the project's loader."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from analyzer.python.runtime.objects import Thing
from analyzer.python.training.counting import Shape
from analyzer.python.training.record import Interval, Library, Message
from analyzer.values import Value


class Fitted(NamedTuple):
    """The event of starting one, as `trainer.fit(...)` does."""

    library: Library
    # What gives the training batches.
    loader: Thing
    # The loop, for a loader of so many batches.
    shape: Callable[[Value], Shape]
    checkpoints: Sequence[Interval] = ()
    # Why a forward pass on one device may hold only a part of a batch.
    split_by: str = ""
    # The lines in which the library shows its progress.
    messages: Sequence[Message] = ()


def with_totals(message: Message, resolve: Callable[[Value], Value]) -> Message:
    counters = (one if one.total is None else one._replace(total=resolve(one.total)) for one in message.counters)
    return message._replace(counters=tuple(counters))
