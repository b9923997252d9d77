"""What a loop prints, draws and saves, and which of its counts each of those goes by."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from analyzer.python.interpreter.machine import Machine
from analyzer.python.libraries.formatting import format_percent
from analyzer.python.runtime import containers
from analyzer.python.runtime.events import Event
from analyzer.python.runtime.objects import is_none, scalar, text_of
from analyzer.python.terms import Role, constant, symbols
from analyzer.python.training.counting import Clock
from analyzer.python.training.loop_nests import Nest, is_within
from analyzer.python.training.models import bars
from analyzer.python.training.record import Counter, Interval, Message, ProgressBar
from analyzer.python.training.shapes import moduli
from analyzer.python.training.simulation import Moment, Rehearsal, evaluate, holds, key_of
from analyzer.python.training.updates import method_call
from analyzer.values import Value

_PRINTS = ("print", "info", "warning", "write", "log", "print0")
_SAVES = ("save", "save_state", "save_pretrained", "save_checkpoint", "save_model", "save_file")
_BEFORE_TOTAL = re.compile(r"\s*(/|of)\s*")
_ENDING = re.compile(r"(?i)training|finish|complete|done")
_SHORTEST_NEEDLE = 4
_MOST_MESSAGES = 6
_MOST_GAPS = 3
_ANYTHING = ".{0,80}?"


def _parts(text: Value) -> Iterator[str | Value]:
    """The fixed texts of a message, and the values between them."""
    is_joined = text.operation == "+" and isinstance(text.data, str)
    if text.operation in ("text", "format") or is_joined:
        for operand in text.operands:
            yield from _parts(operand)
        if not text.operands:
            yield Value.unknown()
    elif isinstance(text.data, str) and not text.key and not text.operands:
        yield text.data
    else:
        yield text


def _fixed_text(text: Value) -> str:
    return "".join(part if isinstance(part, str) else "\0" for part in _parts(text))


def _up_to_last_count(regex: str) -> str:
    """What follows is left out of the pattern, as each gap in it multiplies the time that a search can take."""
    end = regex.find(_ANYTHING, regex.rfind("(?P<"))
    return (regex if end < 0 else regex[:end]).removeprefix(_ANYTHING)


def _pattern(text: str) -> str:
    return r"\s*".join(map(re.escape, re.split(r"\s+", text)))


class Outputs:
    def __init__(self, m: Machine, nest: Nest, rehearsal: Rehearsal, resolve: Callable[[Value], Value]) -> None:
        self._m = m
        self._nest = nest
        self._rehearsal = rehearsal
        self._resolve = resolve

    def _moments(self, event: Event) -> list[Moment]:
        if self._nest.is_in_step_loop(event):
            return self._rehearsal.after_updates
        return self._rehearsal.after_epochs if event.loops == self._nest.loops[:-1] else []

    def _counter(self, value: Value, event: Event) -> Counter | None:
        moments = self._moments(event)
        numbers = [evaluate(value, moment.numbers) for moment in moments] if self._nest.counts(value) else []
        if len(set(map(id, moments))) < 2 or not numbers or any(type(number) is not int for number in numbers):
            return None
        for clock in Clock:
            offsets = {number - moment.done[clock] for number, moment in zip(numbers, moments, strict=True)}
            if len(offsets) == 1 and len(set(numbers)) > 1:
                return Counter(clock, offsets.pop())
        return None

    def _is_early(self, event: Event) -> bool:
        """Whether it comes before the epoch's or the iteration's update."""
        first = self._nest.first_update
        return next(one for one in self._nest.events if one is event or one is first) is not first

    def _message(self, text: Value, event: Event) -> Message:
        parts: list[str | Value] = []
        for part in _parts(text):
            if isinstance(part, str) and parts and isinstance(parts[-1], str):
                parts[-1] += part
            elif not isinstance(part, str) or part:
                parts.append(part)
        counters: list[Counter] = []
        regex, position = "", 0
        while position < len(parts):
            part, following = parts[position], parts[position + 1 : position + 3]
            position += 1
            if isinstance(part, str):
                regex += _pattern(part)
            elif counter := self._counter(part, event):
                regex += rf"\s*(?P<count{len(counters)}>\d[\d,]{{0,18}}(?<!,))(?!\d)"
                match following:
                    case [str(between), Value() as total] if _BEFORE_TOTAL.fullmatch(between):
                        if not self._nest.counts(total):
                            regex += rf"{_pattern(between)}\s*(?P<total{len(counters)}>\d[\d,]{{0,18}}(?<!,))(?!\d)"
                            counter, position = counter._replace(total=self._resolve(total)), position + 2
                counters.append(counter)
            elif not regex.endswith(_ANYTHING):
                regex += _ANYTHING
        pieces = (piece.strip() for part in parts if isinstance(part, str) for piece in re.split(r"[\t\r\n]", part))
        return Message(regex, max(pieces, key=len, default=""), tuple(counters), not self._is_early(event))

    def _printed(self, event: Event) -> Value | None:
        called = method_call(event, *_PRINTS)
        if called is None or not called.call.args:
            return None
        first, *rest = called.call.args
        if called.callee.last_name != "print" and rest and (template := text_of(first)) is not None:
            filled, given = [Value.unknown()], containers.Sequence(rest, "tuple")
            self._m.succeeds("Exception", lambda: filled.append(format_percent(self._m, template, given)))
            return filled[-1]
        texts = [part for thing in called.call.args for part in (constant(" "), scalar(thing))][1:]
        return Value.unknown().but(operation="text", operands=tuple(texts))

    def messages(self, events: Sequence[Event]) -> tuple[Message, ...]:
        """Those with a count, unless a line of another loop, such as evaluation's, could be taken for one."""
        texts = [(event, text) for event in events if event.loops and (text := self._printed(event)) is not None]
        inner = [_fixed_text(text) for event, text in texts if not is_within(self._nest.loops, event.loops)]
        found: dict[str, Message] = {}
        for event, text in (pair for pair in texts if is_within(self._nest.loops, pair[0].loops)):
            message = self._message(text, event)
            is_distinct = not any(all(piece in other for piece in _fixed_text(text).split("\0")) for other in inner)
            if message.counters and len(message.needle) >= _SHORTEST_NEEDLE and is_distinct:
                regex = _up_to_last_count(message.regex)
                if regex.count(_ANYTHING) <= _MOST_GAPS:
                    found.setdefault(regex, message._replace(regex=regex))
        return tuple(found.values())[:_MOST_MESSAGES]

    def last_words(self, events: Sequence[Event]) -> Message | None:
        end = next(index for index, event in enumerate(events) if event is self._nest.events[-1])
        earlier = [_fixed_text(text) for event in events[: end + 1] if (text := self._printed(event)) is not None]
        for event in events[end + 1 :]:
            text = None if event.loops else self._printed(event)
            words = max(re.split(r"[\0\t\r\n]", _fixed_text(text)), key=len).strip() if text is not None else ""
            if (
                _ENDING.search(words)
                and len(words) >= 2 * _SHORTEST_NEEDLE
                and not any(words in one for one in earlier)
                # This comes last, since a long program's conditions take long to walk.
                and not any(one.role is Role.EXCEPTION for test in event.conditions for one in symbols(test))
            ):
                return Message(re.escape(words), words, ())
        return None

    def _label(self, text: Value, event: Event) -> Message:
        is_inside = any(one is event for one in self._nest.events)
        message = self._message(text, event if is_inside else self._nest.first_update)
        *start, rest = message.regex.split(_ANYTHING, _MOST_GAPS)
        if _ANYTHING not in rest:
            return message
        kept = _ANYTHING.join(start)
        return message._replace(regex=f"{kept}.*", counters=message.counters[: kept.count("?P<count")])

    def bars(self, events: Sequence[Event]) -> Iterator[ProgressBar]:
        labels: dict[bars.ProgressBar, list[Message]] = {}
        for event in events:
            if isinstance(event.what, bars.Labelled):
                labels.setdefault(event.what.bar, []).append(self._label(event.what.label, event))
        counters = {
            event.what.bar: self._counter(event.what.position, event)
            for event in self._nest.events
            if isinstance(event.what, bars.Advanced)
        }
        for bar, counter in counters.items():
            if counter is not None and bar in labels:
                total = None if is_none(bar.total) else self._resolve(bar.total)
                yield ProgressBar(tuple(labels[bar]), counter._replace(total=total), _has_twin(bar, labels))

    def checkpoints(self, period: Value) -> Iterator[Interval]:
        for event in self._nest.events:
            called = method_call(event, *_SAVES)
            is_weights = called and (called.callee.last_name != "save" or called.callee.name.startswith("torch"))
            if is_weights and self._moments(event) and (interval := self._interval(event, period)):
                yield interval._replace(every=self._resolve(interval.every))

    def _interval(self, event: Event, period: Value) -> Interval | None:
        """The save is made whenever one remainder is 0, and at no other time."""
        remainders = [one for condition in event.conditions for one in moduli(self._nest, condition)]
        remainders = list({id(one): one for one in remainders if key_of(one.operands[1]) != key_of(period)}.values())
        numbers = self._moments(event)[-2].numbers | {key_of(one): 0 for one in remainders}
        if not holds(event.conditions, numbers, self._nest):
            return None
        needed = [one for one in remainders if not holds(event.conditions, numbers | {key_of(one): 1}, self._nest)]
        if not needed and not self._nest.is_in_step_loop(event):
            return Interval(Clock.EPOCHS, constant(1))
        counter = self._counter(needed[0].operands[0], event) if len(needed) == 1 else None
        if counter is None or counter.clock not in (Clock.UPDATES, Clock.ITERATIONS, Clock.EPOCHS):
            return None
        return Interval(counter.clock, needed[0].operands[1])


def _has_twin(bar: bars.ProgressBar, labels: Mapping[bars.ProgressBar, Sequence[Message]]) -> bool:
    own = {label.regex for label in labels[bar]}
    others = {label.regex for other in labels if other is not bar for label in labels[other]}
    return bool(own & others) or any(regex.startswith(_ANYTHING) for regex in own | others)
