"""Finds the first place at which bash refuses a script, as `bash -n` would.

tree-sitter's errors cannot serve for this: it accepts some text that bash refuses, and refuses some that bash runs.
This check errs to one side only. Where it is unsure, it reports nothing.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from analyzer.shell.limits import LimitError, check_nesting
from analyzer.shell.syntax.lexer import Token, UnclosedError, tokens

_CLOSER_OF = {
    "if": "fi",
    "case": "esac",
    "{": "}",
    "(": ")",
    **dict.fromkeys(("for", "select", "while", "until"), "done"),
}
_CASE_ENDS = (";;", ";&", ";;&")
_LIST_ENDS = frozenset(["then", "elif", "else", "fi", "do", "done", "esac", "}", ")", *_CASE_ENDS])
# After these, bash finds keywords where the lexer sees plain words.
_UNFOLLOWED = r"\bcoproc\b|\bexpand_aliases\b|\btime +(?:-p|!|case|until|select|\[\[)"


class SyntaxFault(NamedTuple):
    """Why bash refuses a script. All numbers are offsets into its text."""

    cause: str
    start: int
    end: int
    # Bash reads and runs one top-level command at a time, so it runs all that stands before this offset.
    command_start: int


class _RefusedError(Exception):
    def __init__(self, cause: str, token: Token) -> None:
        self.cause, self.token = cause, token


def find_syntax_fault(text: str, scanned: Sequence[Token]) -> SyntaxFault | None:
    """`scanned` are the text's tokens, with an "unreadable" one where something is left open."""
    if re.search(_UNFOLLOWED, text):
        return None
    checker = _Checker(text, scanned)
    try:
        checker.script()
    except _RefusedError as error:
        fault: SyntaxFault | None = SyntaxFault(error.cause, error.token.start, error.token.end, checker.command_start)
        if checker.token.kind == "unreadable":
            fault = _left_open(text, checker.command_start)
        return None if fault and _is_in_sum(text, fault.start) else fault
    except LimitError:
        pass
    return None


def _is_in_sum(text: str, position: int) -> bool:
    """Bash reads what follows `((` only when it gets there, or in a second attempt as commands."""
    before = text[text.rfind("\n", 0, position) + 1 : position + 2]
    return before.rfind("((") > before.rfind("))")


def _left_open(text: str, command_start: int) -> SyntaxFault | None:
    try:
        for _ in tokens(text):
            pass
    except UnclosedError as error:
        opener = text[error.start : error.end]
        cause = "this quote is never closed" if opener in "\"'`" else f"this `{opener}` is never closed"
        return SyntaxFault(cause, error.start, error.end, command_start)
    except LimitError:
        pass
    return None


class _Checker:
    """Bash's grammar, with one method for each of its rules."""

    def __init__(self, text: str, scanned: Sequence[Token]) -> None:
        self.text = text
        self.tokens = [*scanned, Token("end", len(text), len(text))]
        self.index = self.command_start = 0
        # The keywords and brackets of the blocks that are open, outermost first.
        self.openers: list[Token] = []

    @property
    def token(self) -> Token:
        return self.tokens[self.index]

    def accept(self, *symbols: str) -> bool:
        is_found = self.token.kind in ("keyword", "operator") and self.token.symbol in symbols
        if is_found:
            self.index += 1
        return is_found

    def skip(self, *kinds: str) -> None:
        while self.token.kind in kinds:
            if self.token.kind == "redirect" and self.token.target == self.token.end:
                raise _RefusedError(f"`{self.token.symbol}` has no file after it", self.token)
            self.index += 1

    def skip_line_ends(self) -> None:
        while self.accept("\n"):
            pass

    def expect(self, symbol: str) -> None:
        if self.accept(symbol):
            return
        if self.token.kind == "end" or self.token.symbol in _LIST_ENDS:
            opener = self.openers[-1]
            raise _RefusedError(f"this `{opener.symbol}` has no `{symbol}`", opener)
        raise self.unexpected()

    def unexpected(self) -> _RefusedError:
        token = self.token
        if token.kind == "end" or token.symbol == "\n":
            last = next(one for one in reversed(self.tokens[: self.index]) if one.symbol != "\n")
            return _RefusedError(f"something must follow `{self.text[last.start : last.end][:40]}`", last)
        return _RefusedError(f"`{self.text[token.start : token.end][:40].strip()}` cannot stand here", token)

    def script(self) -> None:
        self.skip_line_ends()
        while self.token.kind != "end":
            if not self.index or self.tokens[self.index - 1].symbol == "\n":
                self.command_start = self.token.start
            self.chain()
            if not self.accept(";", "&", "\n") and self.token.kind != "end":
                raise self.unexpected()
            self.skip_line_ends()

    def commands(self, may_be_empty: bool = False) -> None:
        self.skip_line_ends()
        if not may_be_empty and self.token.symbol in _LIST_ENDS:
            raise _RefusedError(f"no command stands before this `{self.token.symbol}`", self.token)
        while self.token.kind != "end" and self.token.symbol not in _LIST_ENDS:
            self.chain()
            if not self.accept(";", "&", "\n"):
                return
            self.skip_line_ends()

    def chain(self) -> None:
        self.command()
        while self.accept("&&", "||", "|", "|&"):
            self.skip_line_ends()
            self.command()

    def command(self) -> None:
        while self.accept("!"):
            if self.token.kind == "end" or self.token.symbol in (";", "\n"):
                return
        first = self.index
        if self.token.kind in ("word", "redirect"):
            self.skip("word", "redirect")
            if self.index == first + 1 and self.is_empty_brackets():
                self.function_body()
        elif self.accept("function"):
            self.skip("name")
            self.function_body()
        else:
            self.block()

    def is_empty_brackets(self) -> bool:
        return [token.symbol for token in self.tokens[self.index : self.index + 2]] == ["(", ")"]

    def function_body(self) -> None:
        if self.is_empty_brackets():
            self.index += 2
        self.skip_line_ends()
        if self.text.startswith(("[[", "(("), self.token.start) and self.token.kind == "word":
            self.skip("word", "redirect")
        else:
            self.block()

    def block(self) -> None:
        opener = self.token
        if not self.accept(*_CLOSER_OF):
            raise self.unexpected()
        self.openers.append(opener)
        check_nesting(len(self.openers))
        closer = _CLOSER_OF[opener.symbol]
        if opener.symbol == "if":
            self.clauses()
        elif opener.symbol == "case":
            self.case_items()
        elif closer == "done":
            closer = self.loop(opener)
        else:
            self.commands()
        self.expect(closer)
        self.openers.pop()
        self.skip("redirect")

    def clauses(self) -> None:
        while True:
            self.commands()
            self.expect("then")
            self.commands()
            if not self.accept("elif"):
                break
        if self.accept("else"):
            self.commands()

    def loop(self, opener: Token) -> str:
        """Returns the symbol that closes it, since a `for` may have its body in braces."""
        closer = "done"
        if opener.symbol in ("while", "until"):
            self.commands()
        else:
            self.skip("name")
            self.skip_line_ends()
            if self.accept("in"):
                self.skip("word")
            self.accept(";")
            self.skip_line_ends()
            closer = "}" if self.accept("{") else "done"
        if closer == "done":
            self.expect("do")
        self.commands()
        return closer

    def case_items(self) -> None:
        self.skip("name")
        self.skip_line_ends()
        self.expect("in")
        self.skip_line_ends()
        while self.token.kind != "end" and self.token.symbol != "esac":
            self.accept("(")
            self.pattern(())
            while self.accept("|"):
                self.pattern(["esac"])
            if not self.accept(")"):
                raise self.unexpected()
            self.commands(may_be_empty=True)
            if not self.accept(*_CASE_ENDS):
                return
            self.skip_line_ends()

    def pattern(self, keywords: Collection[str]) -> None:
        if self.token.kind != "word" and self.token.symbol not in keywords:
            raise self.unexpected()
        self.index += 1
