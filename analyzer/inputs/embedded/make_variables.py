"""make's variables, and their expansion."""

from __future__ import annotations

import re
from collections.abc import Mapping, MutableMapping
from typing import NamedTuple

from analyzer.errors import InputError
from analyzer.inputs.embedded.text import after, before, made_up, whole
from analyzer.source import HOLE, Excerpt, Part, Source

MAX_DEPTH = 32
MAX_EXPANDED_CHARACTERS = 4_000_000
_OPENING = re.compile(r"\$(?:[({]|[^\s({])")


class Variable(NamedTuple):
    value: Source
    # Whether it is expanded where it is used, as with `=`, or was expanded where it is set, as with `:=`.
    is_recursive: bool


class Variables:
    """`environment` is what make inherits. A variable that is set nowhere is left to the shell, as unknown."""

    def __init__(self, path: str, environment: Mapping[str, str]) -> None:
        self._path = path
        self._environment = environment
        self._expanded = 0
        self.defined: MutableMapping[str, Variable] = {}

    def is_set(self, name: str) -> bool:
        return name in self.defined or name in self._environment

    def assign(self, name: str, operator: str, value: Source) -> None:
        old = self.defined.get(name)
        if operator == "?=" and self.is_set(name):
            return
        if operator == "!=":
            new = Variable(Excerpt(self._path, self._shell_output(whole(value), 0)), is_recursive=False)
        elif operator == "+=" and old:
            added = whole(value if old.is_recursive else self.expand(value))
            new = old._replace(value=Excerpt(self._path, [whole(old.value), before(" ", added), added]))
            self._spend(len(new.value.text))
        else:
            is_recursive = ":" not in operator
            new = Variable(value if is_recursive else self.expand(value), is_recursive)
        self.defined[name] = new

    def expand(self, source: Source, depth: int = 0) -> Source:
        parts: list[Part] = []
        done = 0
        while opening := _OPENING.search(source.text, done):
            parts.append(source.part(done, opening.start()))
            if opening[0][1] in "({":
                done = _closing(source.text, opening.end(), opening[0][1])
                inside = source.part(opening.end(), max(opening.end(), done - 1))
            else:
                done = opening.end()
                inside = source.part(done - 1, done)
            parts += self._reference(inside, source.part(opening.start(), done), depth)
        if not parts:
            return source
        expanded = Excerpt(self._path, [*parts, source.part(done, len(source.text))])
        self._spend(len(expanded.text) + 100 * len(parts))
        return expanded

    def _reference(self, inside: Part, reference: Part, depth: int) -> list[Part]:
        name = inside.text
        if reference.text == "$$":
            return [made_up("$", reference)]
        if depth > MAX_DEPTH:
            return [made_up(HOLE, reference)]
        if variable := self.defined.get(name):
            self._spend(len(variable.value.text))
            return [whole(self.expand(variable.value, depth + 1) if variable.is_recursive else variable.value)]
        if name.startswith("shell "):
            return self._shell_output(inside.source.part(inside.start + len("shell "), inside.end), depth)
        if choice := re.fullmatch(r"or \$[({](\w+)[)}], *([^,]*)", name):
            is_set = self.is_set(choice[1])
            start, end = (choice.start(1) - 2, choice.end(1) + 1) if is_set else choice.span(2)
            chosen = Excerpt(self._path, [inside.source.part(inside.start + start, inside.start + end)])
            return [whole(self.expand(chosen, depth + 1))]
        if re.fullmatch(r"[A-Za-z_]\w*", name):
            return [made_up(self._environment.get(name, f"${{{name}}}"), reference)]
        # make's other functions and its automatic variables.
        return [made_up(HOLE, reference)]

    def _shell_output(self, command: Part, depth: int) -> list[Part]:
        expanded = self.expand(Excerpt(self._path, [command]), depth + 1)
        return [before("$( ", command), whole(expanded), after(")", command)]

    def _spend(self, characters: int) -> None:
        self._expanded += characters
        if self._expanded > MAX_EXPANDED_CHARACTERS:
            limit = f"{MAX_EXPANDED_CHARACTERS:,} characters"
            raise InputError(f"The variables of {self._path} expand to more than {limit}, the limit.")


def _closing(text: str, start: int, bracket: str) -> int:
    """The index after the bracket that closes a reference."""
    depth = 1
    for match in re.compile(r"[()]" if bracket == "(" else r"[{}]").finditer(text, start):
        depth += 1 if match[0] == bracket else -1
        if depth == 0:
            return match.end()
    return len(text)
