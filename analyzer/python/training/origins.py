"""What a tensor or a dataset was made from."""

from __future__ import annotations

from collections.abc import Iterator

from analyzer.python.runtime import containers
from analyzer.python.runtime.classes import Instance
from analyzer.python.runtime.iterators import ZERO, Range
from analyzer.python.runtime.merging import Choice
from analyzer.python.runtime.objects import Slice, Unknown
from analyzer.python.terms import Symbol
from analyzer.values import Value


def _parts(thing: object) -> Iterator[object]:
    if isinstance(thing, Value):
        yield from (thing.subject,) if isinstance(thing, Symbol) else thing.operands
    elif isinstance(thing, Unknown):
        yield from (thing.owner, thing.key, *thing.alternatives, *(thing.made_with.things if thing.made_with else ()))
    elif isinstance(thing, Choice):
        yield from thing.options
    elif isinstance(thing, containers.Sequence):
        yield from thing.content.known
    elif isinstance(thing, Slice):
        yield from thing.parts
    elif isinstance(thing, Instance):
        yield from (*thing.attributes.entries.values(), *thing.state.values())
    elif isinstance(thing, Range) and thing.start is not ZERO:
        yield thing.start


def origins(thing: object, most: int) -> list[object]:
    """The thing and its sources, nearest first."""
    found, seen = [thing], {id(thing)}
    for one in found:
        for part in _parts(one):
            if len(found) < most and id(part) not in seen:
                seen.add(id(part))
                found.append(part)
    return found
