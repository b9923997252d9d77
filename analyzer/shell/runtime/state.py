"""What a shell holds at one point of a script, and how the ends of two branches become one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from analyzer.findings import Failure
from analyzer.shell.model import Word
from analyzer.shell.syntax.nodes import Node
from analyzer.shell.text import Code, Lineage, Piece, Text, blend, cut, string
from analyzer.source import HOLE, Source, Span

# The positional parameters are kept as an array of this name, from index 0.
ARGUMENTS = "@"


class Status(NamedTuple):
    """An exit status. `code` is None when it is not known."""

    code: int | None
    # Whether it rests on something taken to be unset, or on a program taken to succeed.
    assumed: bool = False
    needs: tuple[str, ...] = ()

    @staticmethod
    def of(truth: bool | None, *texts: Sequence[Piece]) -> Status:
        """The outcome of a test of these texts."""
        lineage = blend([piece for text in texts for piece in text])
        code = None if truth is None else 0 if truth else 1
        return Status(code, lineage.assumed or lineage.unset, lineage.needs)

    @property
    def truth(self) -> bool | None:
        return None if self.code is None else self.code == 0

    def negated(self) -> Status:
        return self if self.code is None else self._replace(code=0 if self.code else 1)


SUCCESS, FAILURE, UNKNOWN, PRESUMED = Status(0), Status(1), Status(None), Status(0, assumed=True)


class Variable(NamedTuple):
    # A plain variable has the one key 0, and one that is unset has none.
    items: Mapping[int | str, Text] = {}
    assignment: Span | None = None
    # The letters that `declare` gives it, such as `x` for exported and `a` or `A` for an array.
    flags: str = ""
    # Whether an unknown item may really be any number of items.
    vague: bool = False
    # Whether it is the list of arguments, and that was not given.
    absent: bool = False

    @property
    def is_array(self) -> bool:
        return "a" in self.flags or "A" in self.flags

    def subscripts(self) -> list[int | str]:
        return list(self.items) if "A" in self.flags else sorted(self.items, key=int)

    def values(self) -> list[Text]:
        return [self.items[key] for key in self.subscripts()]

    def flagged(self, added: str, removed: str = "") -> Variable:
        return self._replace(flags="".join(sorted(set(self.flags + added) - set(removed))))


def array(values: Sequence[Text], vague: bool = False, absent: bool = False) -> Variable:
    return Variable(dict(enumerate(values)), None, "a", vague, absent)


def exported(word: Word, source: Source) -> Variable:
    """A variable that a scheduler puts into the environment of this script."""
    lineage = Lineage(word.trail, word.needs, word.assumed, word.variables)
    return Variable({0: (Piece(word.text, source, 0, 0, lineage),)}, word.span, "x")


class State:
    """Only `variables` is changed in place, so a copy is cheap."""

    def __init__(self, variables: dict[str, Variable], clean: bool) -> None:
        self.variables = variables
        # Whether a variable that is not listed is known to be unset.
        self.clean = clean
        # What the current function's locals hide, to be put back when it returns.
        self.hidden: Mapping[str, Variable | None] = {}
        self.functions: Mapping[str, Node] = {}
        self.cwd = self.previous_cwd = ""
        self.folders: tuple[str, ...] = ()
        self.written: Mapping[str, Code] = {}
        self.status = SUCCESS
        # What is left of the standard input, or None if that is not known.
        self.input: Text | None = None
        # What has been printed, or None if nothing collects it.
        self.output: Text | None = None
        self.logs: tuple[str, ...] = ()
        self.branches: tuple[tuple[int, int], ...] = ()
        self.options: frozenset[str] = frozenset()
        # What has stopped bash on this path. Evaluation goes on, so that the launch is still planned.
        self.failures: tuple[Failure, ...] = ()
        # False once `exit`, `return`, `break` or `continue` has left the statements that follow.
        self.alive = True

    def copy(self) -> State:
        other = State.__new__(State)
        other.__dict__.update(self.__dict__)
        other.variables = dict(self.variables)
        return other


def merge(first: State, second: State, hole: Piece) -> State:
    """The state after either of two paths. What differs between them is unknown, and `hole` stands for it."""
    state = first.copy()
    for name in dict.fromkeys([*first.variables, *second.variables]):
        one, other = first.variables.get(name), second.variables.get(name)
        if one is not other:
            state.variables[name] = _merge_variables(one or Variable(), other or Variable(), _needing(hole, name))
    state.clean = first.clean and second.clean
    state.hidden = {**second.hidden, **first.hidden}
    if first.functions is not second.functions:
        state.functions = {**second.functions, **first.functions}
    if first.written is not second.written:
        state.written = {
            path: code if second.written.get(path, code).text == code.text else Code((hole,))
            for path, code in {**second.written, **first.written}.items()
        }
    if first.cwd != second.cwd:
        state.cwd = HOLE
    if first.status.code != second.status.code:
        state.status = Status(None, needs=hole.lineage.needs)
    if first.input is not second.input:
        state.input = None
    if first.output is not None and second.output is not None:
        state.output = _merge_texts(first.output, second.output, hole)
    state.failures = first.failures if second.failures else ()
    state.branches = tuple(branch for branch in first.branches if branch in second.branches)
    return state


def _needing(hole: Piece, name: str) -> Piece:
    return hole if hole.lineage.needs else hole.unknown(name)


def _merge_variables(first: Variable, second: Variable, hole: Piece) -> Variable:
    merged = first.flagged(second.flags)._replace(
        assignment=first.assignment or second.assignment, vague=first.vague or second.vague
    )
    if "A" not in merged.flags and any(isinstance(key, str) for key in (*first.items, *second.items)):
        merged = merged.flagged("A", "a")
    if "a" in merged.flags and "A" not in merged.flags and len(first.items) != len(second.items):
        values, others = first.values(), second.values()
        ones, twos = [string(value) for value in values], [string(value) for value in others]
        head = _common(ones, twos)
        tail = _common(ones[head:][::-1], twos[head:][::-1])
        holes = [(hole,)] * _holes_for(ones[:head], [*ones[head : len(ones) - tail], *twos[head : len(twos) - tail]])
        return merged._replace(
            items=dict(enumerate([*values[:head], *holes, *values[len(values) - tail :]])), vague=True
        )
    items = {
        key: _merge_texts(first.items[key], second.items[key], hole)
        if key in first.items and key in second.items
        else (hole,)
        for key in (*first.items, *second.items)
    }
    return merged._replace(items=items)


def _common(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (one, other) in pairs if one != other), min(len(first), len(second)))


def _merge_texts(first: Text, second: Text, hole: Piece) -> Text:
    """Keeps the words with which both texts start and end. What lies between is unknown."""
    one, other = string(first), string(second)
    if one == other:
        return first if HOLE not in one or blend(first).unset == blend(second).unset else (hole.saying(one),)
    head = _common_words(one, other)
    tail = _common_words(one[head:][::-1], other[head:][::-1])
    blank = hole.saying(" ")
    before = (*cut(first, 0, head), blank) if one[:head].strip() else ()
    after = (blank, *cut(first, len(one) - tail, len(one))) if one[len(one) - tail :].strip() else ()
    differing = [*one[head : len(one) - tail].split(), *other[head : len(other) - tail].split()]
    return (*before, *(hole, blank) * (_holes_for(one[:head].split(), differing) - 1), hole, *after)


def _holes_for(before: Sequence[str], differing: Sequence[str]) -> int:
    """One hole after a flag reads as just its value, so a second stands for the further flags that differ."""
    follows_flag = bool(before) and before[-1].startswith("-")
    return 2 if follows_flag and any(word.startswith("--") for word in differing) else 1


def _common_words(one: str, other: str) -> int:
    """The length of the whole words with which both texts start."""
    length = _common(one, other)
    if not one[length : length + 1].strip() and not other[length : length + 1].strip():
        return length
    return max(0, *(one.rfind(blank, 0, length) for blank in " \t\n"))
