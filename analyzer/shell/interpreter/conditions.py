"""`[ ]`, `test` and `[[ ]]`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from analyzer.shell.expansion.arithmetic import OPERATIONS, calculate
from analyzer.shell.expansion.expand import expand_pattern, expand_text
from analyzer.shell.expansion.patterns import PatternError, equal, glob_matches, matcher
from analyzer.shell.expansion.variables import lookup
from analyzer.shell.lazy import lazy_pattern
from analyzer.shell.limits import check_nesting
from analyzer.shell.runtime.machine import Shell
from analyzer.shell.runtime.state import FAILURE, UNKNOWN, Status, array
from analyzer.shell.syntax.lexer import bracket_end, word_end
from analyzer.shell.text import Field, Stretch, Text, string, tested
from analyzer.source import HOLE

_NUMERIC = {"-eq": "==", "-ne": "!=", "-lt": "<", "-le": "<=", "-gt": ">", "-ge": ">="}
_BINARY = frozenset([*_NUMERIC, "=", "==", "!=", "=~", "<", ">", "-nt", "-ot", "-ef"])
_UNARY = lazy_pattern(r"-[a-hknoprstuvwxzGLNORS]")
_ERROR = Status(2)


class _InvalidError(Exception):
    """Bash would print an error."""


def combine(first: Status, second: Status, decisive: bool) -> Status:
    """`first || second` if `decisive` is True, and `first && second` if it is False."""
    if second.truth is decisive:
        return second
    if first.code is None or second.code is None:
        return Status(None, needs=first.needs + second.needs)
    return second._replace(assumed=first.assumed or second.assumed)


class _Test:
    """Evaluates while it reads. Operands are asked for by index, so that those not reached are never expanded."""

    def __init__(
        self, shell: Shell, symbols: list[str], operand: Callable[[int], Text], words: Sequence[Stretch] = ()
    ) -> None:
        self.shell, self.symbols, self.operand = shell, symbols, operand
        # Only `[[ ]]` has its words as they are written.
        self.words = words
        self.joiners = ("||", "&&") if words else ("-o", "-a")
        self.position = 0

    def whole(self) -> Status:
        status = self.joined(0, True, 0) if self.symbols else FAILURE
        if self.position < len(self.symbols):
            raise _InvalidError
        return status

    def accept(self, symbol: str) -> bool:
        found = self.symbols[self.position : self.position + 1] == [symbol]
        if found:
            self.position += 1
        return found

    def joined(self, level: int, live: bool, depth: int) -> Status:
        if level == len(self.joiners):
            return self.term(live, depth)
        decisive = level == 0
        status = self.joined(level + 1, live, depth)
        while self.accept(self.joiners[level]):
            following = self.joined(level + 1, live and status.truth is not decisive, depth)
            status = status if status.truth is decisive else combine(status, following, decisive)
        return status

    def term(self, live: bool, depth: int) -> Status:
        check_nesting(depth)
        start = self.position
        ahead = self.symbols[start : start + 3]
        if not ahead:
            raise _InvalidError
        if len(ahead) == 3 and ahead[1] in _BINARY:
            self.position += 3
            return self.binary(start, ahead[1]) if live else UNKNOWN
        if len(ahead) > 1 and self.accept("!"):
            return self.term(live, depth + 1).negated()
        if len(ahead) > 1 and self.accept("("):
            status = self.joined(0, live, depth + 1)
            if not self.accept(")"):
                raise _InvalidError
            return status
        is_unary = len(ahead) > 1 and bool(_UNARY.fullmatch(ahead[0]))
        self.position += 2 if is_unary else 1
        return self.unary(ahead[0] if is_unary else "-n", self.operand(self.position - 1)) if live else UNKNOWN

    def unary(self, operator: str, value: Text) -> Status:
        text = tested(value)
        if operator in ("-n", "-z"):
            status = Status.of(None if text and not text.strip(HOLE) else bool(text), value)
            return status if operator == "-n" else status.negated()
        if operator == "-v" and text.isidentifier():
            found, absent = lookup(self.shell, text, value[0])
            if found and string(found) == HOLE and not absent and text not in self.shell.state.variables:
                return Status.of(None, found)
            return Status(int(found is None or absent), absent)
        if not text:
            return Status.of(False, value)
        # The machine that trains has other files than this one, so only a file that is here is known.
        path, workspace = string(value), self.shell.workspace()
        is_file = operator in ("-e", "-f", "-r", "-s") and (
            workspace.find(path) or self.shell.resolve(path) in workspace.written
        )
        is_folder = operator in ("-e", "-d") and workspace.find_folder(path)
        self.shell.steps += 5
        return (
            Status(0, assumed=True)
            if is_file or is_folder
            else Status(None, needs=(f"whether {path} exists".replace(HOLE, "…"),))
        )

    def binary(self, start: int, operator: str) -> Status:
        left = self.operand(start)
        if self.words and operator == "=~":
            return self.search(left, self.words[start + 2])
        if self.words and operator in ("=", "==", "!="):
            glob, right = expand_pattern(self.shell, self.words[start + 2])
            status = Status.of(glob_matches(self.shell, glob, tested(left)), left, right)
        else:
            right = self.operand(start + 2)
            if operator in _NUMERIC:
                return self.compare(left, _NUMERIC[operator], right)
            one, other = tested(left), tested(right)
            ordered = None if HOLE in one + other else {"<": one < other, ">": one > other}.get(operator)
            status = Status.of(equal(one, other) if operator in ("=", "==", "!=") else ordered, left, right)
        return status.negated() if operator == "!=" else status

    def compare(self, left: Text, symbol: str, right: Text) -> Status:
        if self.words:
            (one, first), (other, second) = (calculate(self.shell, side, side[0]) for side in (left, right))
            return Status.of(
                None if one is None or other is None else bool(OPERATIONS[symbol](one, other)), [first, second]
            )
        sides = string(left), string(right)
        if any(HOLE in side for side in sides):
            return Status.of(None, left, right)
        if not all(re.fullmatch(r"\s*[-+]?[0-9]{1,19}[ \t]*", side) for side in sides):
            raise _InvalidError
        return Status.of(bool(OPERATIONS[symbol](int(sides[0]), int(sides[1]))), left, right)

    def search(self, left: Text, word: Stretch) -> Status:
        pattern, right = expand_pattern(self.shell, word, re.escape)
        text, site = tested(left), word.site.saying("", left, right)
        self.shell.state.variables["BASH_REMATCH"] = array([(site.unknown(),)], vague=True)
        if HOLE in text + pattern:
            return Status.of(None, left, right)
        try:
            match = matcher(self.shell, pattern, "search", len(text), posix=True)(text)
        except PatternError:
            return UNKNOWN
        groups = (match[0], *match.groups("")) if match else ()
        self.shell.state.variables["BASH_REMATCH"] = array([(site.saying(group),) for group in groups])
        return Status.of(bool(match), left, right)


def run_test(shell: Shell, fields: list[Field]) -> Status:
    """`test` or `[`, with its name."""
    operands = fields[1:-1] if fields[0].text == "[" else fields[1:]
    if fields[0].text == "[" and fields[-1].text != "]":
        return UNKNOWN if HOLE in fields[-1].text else _ERROR
    try:
        return _Test(shell, [field.text for field in operands], lambda index: operands[index].pieces).whole()
    except _InvalidError:
        return UNKNOWN if any(HOLE in field.text for field in operands) else _ERROR


def run_conditional(shell: Shell, at: Stretch) -> Status:
    """`[[ ... ]]`."""
    key = "conditional", at.start
    words = at.code.parsed[key] = at.code.parsed.get(key) or _conditional_words(at.part(2, len(at.text) - 2))
    try:
        return _Test(
            shell, [word.text for word in words], lambda index: expand_text(shell, words[index]), words
        ).whole()
    except _InvalidError:
        return UNKNOWN


def _conditional_words(inside: Stretch) -> list[Stretch]:
    code, position, end = inside
    words: list[Stretch] = []
    token = re.compile(r"(?:\s|\\\n)*(&&|\|\||[()<>]|\S)")
    while match := token.search(code.text, position, end):
        start, position = match.span(1)
        if words and words[-1].text == "=~":
            # Brackets and bars are part of a regular expression.
            position = start
            while (position := word_end(code.text, position)) < end and code.text[position] in "(|<>":
                position = bracket_end(code.text, position) if code.text[position] == "(" else position + 1
            position = max(position, match.end())
        elif match[1] not in ("&&", "||", "(", ")", "<", ">"):
            position = max(word_end(code.text, start), position)
        words.append(Stretch(code, start, min(position, end)))
    return words
