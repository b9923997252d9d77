"""The statements of a script. Each starts with the stretch of code that it covers."""

from __future__ import annotations

from typing import NamedTuple

from analyzer.shell.lazy import lazy_pattern
from analyzer.shell.syntax.grammar import SyntaxFault
from analyzer.shell.text import Stretch

ASSIGNMENT = lazy_pattern(r"([A-Za-z_][A-Za-z0-9_]*)(?:\[((?:[^][]|\[[^][]*\])*)\])?(\+?)=")


class Redirect(NamedTuple):
    # With its descriptor, as in `2>`.
    operator: str
    target: Stretch
    document: Stretch | None = None


class Simple(NamedTuple):
    at: Stretch
    assignments: list[Stretch]
    words: list[Stretch]
    redirects: list[Redirect]
    # The statements after it that were meant as its arguments.
    lost: list[Simple]
    # The command that it was meant to continue, if it is such a statement.
    owners: list[Stretch]


class Block(NamedTuple):
    at: Stretch
    statements: list[Node]


class Subshell(NamedTuple):
    at: Stretch
    body: Node
    background: bool = False


class Redirected(NamedTuple):
    at: Stretch
    body: Node
    redirects: list[Redirect]


class Negated(NamedTuple):
    at: Stretch
    body: Node


class Pipeline(NamedTuple):
    at: Stretch
    stages: list[Node]


class Chain(NamedTuple):
    """Commands joined by `&&` and `||`. The first one's operator is empty."""

    at: Stretch
    links: list[tuple[str, Node]]


class If(NamedTuple):
    at: Stretch
    # Conditions and their bodies; that of `else` is None.
    clauses: list[tuple[Node | None, Node]]


class Case(NamedTuple):
    at: Stretch
    subject: Stretch
    # Patterns, the body and its terminator.
    items: list[tuple[list[Stretch], Node, str]]


class For(NamedTuple):
    at: Stretch
    # A name, or `((start; condition; step))`.
    head: Stretch
    # None without `in`.
    words: list[Stretch] | None
    body: Node


class While(NamedTuple):
    at: Stretch
    condition: Node
    body: Node
    until: bool


class Function(NamedTuple):
    at: Stretch
    name: str
    body: Node


class Unreadable(NamedTuple):
    at: Stretch
    # The limit that it is past, if that is the cause.
    limit: str = ""


class Refused(NamedTuple):
    """Stands before the top-level command at which bash gives up with a syntax error."""

    at: Stretch
    fault: SyntaxFault


Node = (
    Simple
    | Block
    | Subshell
    | Redirected
    | Negated
    | Pipeline
    | Chain
    | If
    | Case
    | For
    | While
    | Function
    | Unreadable
    | Refused
)
