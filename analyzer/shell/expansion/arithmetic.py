"""Bash's arithmetic: 64-bit integers with the operators of C. None stands for a number that is not known."""

from __future__ import annotations

import operator
from collections.abc import Callable

from analyzer.shell.expansion.fatal_errors import note_bad_number
from analyzer.shell.expansion.variables import lookup, resolve
from analyzer.shell.lazy import lazy_pattern
from analyzer.shell.limits import LimitError, check_nesting
from analyzer.shell.runtime.machine import Shell
from analyzer.shell.text import Piece, Text, place, string
from analyzer.source import HOLE

_TOKEN = lazy_pattern(rf"[\w#@{HOLE}]+|\*\*|\+\+|--|&&|\|\||<<=?|>>=?|[-+*/%&^|<>=!]=|[^ \t\n]")
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %", "**")
_BINDING = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols.split()}
_ASSIGNING = frozenset(["=", "+=", "-=", "*=", "/=", "%=", "&=", "^=", "|=", "<<=", ">>="])
_BITS = 64
# Numbers as Python writes them, and bash does not.
_NO_INTEGER = lazy_pattern(r"(?<![\w.#/-])\d+(?:(?:_\d+)+|\.\d+|e-?\d+)(?![\w./])")


class _InvalidError(Exception):
    """Bash would print an error."""


def quotient(left: int, right: int) -> int:
    """Division that rounds towards zero."""
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise _InvalidError
    if abs(base) > 1 and (exponent > _BITS or abs(base) ** exponent > 2**_BITS):
        raise LimitError(f"{_BITS} bits in a number")
    return int(base**exponent)


OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "|": operator.or_,
    "^": operator.xor,
    "&": operator.and_,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "<<": lambda left, right: left << right % _BITS,
    ">>": lambda left, right: left >> right % _BITS,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": quotient,
    "%": lambda left, right: left - right * quotient(left, right),
    "**": _power,
}


def calculate(shell: Shell, expression: Text, site: Piece) -> tuple[int | None, Piece]:
    """The number, and its text with the lineage of all that it was worked out from."""
    inputs = list(expression)
    try:
        number = _Sum(shell, string(expression), site, inputs, 0).whole()
    except (_InvalidError, ZeroDivisionError):
        number = None
        if unreadable := next(filter(None, (_NO_INTEGER.search(piece.text) for piece in inputs)), None):
            note_bad_number(shell, unreadable[0], site)
    return number, _spelt(number, site, inputs)


def _spelt(number: int | None, site: Piece, inputs: list[Piece]) -> Piece:
    piece = site.saying(str(number), inputs)
    return piece.unknown() if number is None else piece


def _apply(symbol: str, left: int | None, right: int | None) -> int | None:
    return None if left is None or right is None else _wrapped(OPERATIONS[symbol](left, right))


def _wrapped(number: int) -> int:
    half = 1 << _BITS - 1
    return (number + half) % (2 * half) - half


def _literal(token: str) -> int:
    base, mark, digits = token.rpartition("#")
    if "_" in token:
        raise _InvalidError
    try:
        return _wrapped(
            int(digits, int(base) if mark else 16 if token[:2] in ("0x", "0X") else 8 if token[0] == "0" else 10)
        )
    except ValueError:
        raise _InvalidError from None


class _Sum:
    """Evaluates while it reads. The side of `&&`, `||` or `?:` that is not taken is read with `live` off."""

    def __init__(self, shell: Shell, text: str, site: Piece, inputs: list[Piece], depth: int) -> None:
        self.shell, self.site, self.inputs, self.depth = shell, site, inputs, depth
        self.pending = ["", *reversed(_TOKEN.findall(text))]
        self.live: bool | None = True
        shell.steps += 1 + len(self.pending) // 10
        if depth and shell.steps > shell.allowance:
            raise _InvalidError

    def accept(self, *symbols: str) -> str:
        return self.pending.pop() if self.pending[-1] in symbols else ""

    def expect(self, symbol: str) -> None:
        if not self.accept(symbol):
            raise _InvalidError

    def whole(self) -> int | None:
        number = self.sequence() if self.pending[-1] else 0
        if self.pending[-1]:
            raise _InvalidError
        return number

    def sequence(self) -> int | None:
        number = self.choice()
        while self.accept(","):
            number = self.choice()
        return number

    def provided(self, condition: bool | None, read: Callable[[], int | None]) -> int | None:
        outer = self.live
        self.live = False if condition is False else outer and condition
        self.depth += 1
        check_nesting(self.depth)
        number = read()
        self.depth -= 1
        self.live = outer
        return number

    def choice(self) -> int | None:
        number = self.binary(0)
        if not self.accept("?"):
            return number
        first = self.provided(None if number is None else bool(number), self.sequence)
        self.expect(":")
        second = self.provided(None if number is None else not number, self.choice)
        return None if number is None and first != second else first if number else second

    def binary(self, weakest: int) -> int | None:
        left = self.unary()
        while True:
            if self.pending[-1] in ("++", "--"):
                self.pending += self.pending.pop()
            if (level := _BINDING.get(self.pending[-1], -1)) < weakest:
                return left
            left = self.operation(left, self.pending.pop(), level)

    def operation(self, left: int | None, symbol: str, level: int) -> int | None:
        def right_side() -> int | None:
            return self.binary(level if symbol == "**" else level + 1)

        if symbol not in ("&&", "||"):
            right = self.provided(True, right_side)
            return None if self.live is False else _apply(symbol, left, right)
        decisive = symbol == "||"
        right = self.provided(None if left is None else bool(left) != decisive, right_side)
        if any(side is not None and bool(side) == decisive for side in (left, right)):
            return int(decisive)
        return None if left is None or right is None else 0 if decisive else 1

    def unary(self) -> int | None:
        if not self.pending[-1]:
            raise _InvalidError
        token = self.pending.pop()
        if token == "(":
            number = self.provided(True, self.sequence)
            self.expect(")")
            return number
        if token in ("++", "--") and self.pending[-1].isidentifier():
            name, key = self.target(self.pending.pop())
            return self.store(name, key, _apply(token[0], self.load(name, key), 1))
        if token in ("+", "-", "!", "~", "++", "--"):
            number = self.provided(True, self.unary)
            return None if number is None else {"-": -number, "!": int(not number), "~": ~number}.get(token, number)
        if HOLE in token:
            return None
        return self.variable(token) if token.isidentifier() else _literal(token)

    def target(self, name: str) -> tuple[str, int | str | None]:
        name = resolve(self.shell, name)
        if not self.accept("["):
            return name, 0
        key: int | str | None
        if (variable := self.shell.state.variables.get(name)) and "A" in variable.flags:
            key = ""
            while self.pending[-1] not in ("]", ""):
                key += self.pending.pop()
            key = None if HOLE in key else key
        else:
            key = self.provided(True, self.sequence)
        self.expect("]")
        return name, key

    def variable(self, token: str) -> int | None:
        name, key = self.target(token)
        if symbol := self.accept(*_ASSIGNING):
            old = 0 if symbol == "=" else self.load(name, key)
            number = self.provided(True, self.choice)
            return self.store(name, key, number if symbol == "=" else _apply(symbol[:-1], old, number))
        number = self.load(name, key)
        if symbol := self.accept("++", "--"):
            self.store(name, key, _apply(symbol[0], number, 1))
        return number

    def load(self, name: str, key: int | str | None) -> int | None:
        if key is None or self.live is False:
            return None
        value = lookup(self.shell, name, self.site, key)[0] or ()
        self.inputs += value
        check_nesting(self.depth)
        return _Sum(self.shell, string(value), self.site, self.inputs, self.depth + 1).whole()

    def store(self, name: str, key: int | str | None, number: int | None) -> int | None:
        if self.live is not False and key is not None:
            piece = _spelt(number if self.live else None, self.site, self.inputs)
            self.shell.assign(name, (piece,), place([self.site]), key)
        return number
