"""Code to statements, with tree-sitter-bash.

tree-sitter is given a masked copy of the same length, in which each word is a run of `x`. It thus decides how the
statements nest, and never meets the quoting, the continuations and the here-documents that it reads unlike bash.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache

import tree_sitter
import tree_sitter_bash

from analyzer.shell import syntax
from analyzer.shell.limits import MAX_UNREADABLE, LimitError, check_nesting
from analyzer.shell.orphans import link_orphans
from analyzer.shell.scan import CLOSERS, Token, UnclosedError, tokens
from analyzer.shell.syntax import ASSIGNMENT, Block, Node, Redirect, Simple, Unreadable
from analyzer.shell.text import Code, Stretch

_Tree = tree_sitter.Node
_BLOCKS = frozenset(["compound_statement", "do_group", "ERROR"])


def parse(code: Code) -> Block:
    if "statements" not in code.parsed:
        code.parsed["statements"] = _Reader(code).read()
    block: Block = code.parsed["statements"]
    return block


@cache
def _parser() -> tree_sitter.Parser:
    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))


def _scan(text: str) -> list[Token]:
    """All tokens. The rest of a line in which something is left open is one "unreadable" token."""
    found: list[Token] = []
    position = 0
    for attempt in range(MAX_UNREADABLE + 1):
        try:
            for token in tokens(text, position):
                found.append(token)
                position = max(position, token.end, *(token.body or ()))
            break
        except (UnclosedError, LimitError) as error:
            start = len(text) - len(text[position:].lstrip())
            end = text.find("\n", start)
            position = len(text) if end < 0 or attempt == MAX_UNREADABLE else end
            found.append(Token("unreadable", start, position, str(error)))
    return found


def _mask(found: list[Token]) -> bytes:
    parts = []
    position = 0
    ends_command = False
    for kind, start, end, symbol, _, _ in found:
        if kind in ("keyword", "operator"):
            # tree-sitter sometimes reads on past the end of a line, but never past a semicolon.
            shown = ";" if symbol == "\n" and ends_command else "" if symbol == "!" else symbol
            ends_command = symbol in CLOSERS
        elif kind == "redirect" and parts and parts[-1].strip() in (*CLOSERS, ")", ""):
            shown, ends_command = "", True
        else:
            shown, ends_command = "x" * (end - start), kind != "name"
        parts.append(
            " " * (start - position) + shown.ljust(end - start) if shown != "\n" else "\\".ljust(end - position)
        )
        position = end
    return "".join(parts).replace("\\", "\n").encode() + b"\n"


class _Reader:
    def __init__(self, code: Code) -> None:
        self.code = code
        self.tokens = _scan(code.text)
        self.starts = [token.start for token in self.tokens]
        self.negated = {
            after.start for mark, after in zip(self.tokens, self.tokens[1:], strict=False) if mark.symbol == "!"
        }

    def read(self) -> Block:
        root = _parser().parse(_mask(self.tokens)).root_node
        return self.block(root, [root] if root.is_error else root.children, 0)

    def stretch(self, tree: _Tree) -> Stretch:
        length = len(self.code.text)
        return Stretch(self.code, min(tree.start_byte, length), min(tree.end_byte, length))

    def block(self, parent: _Tree, children: Sequence[_Tree], depth: int) -> Block:
        statements: list[Node] = []
        for child in children:
            if child.is_missing:
                statements.append(Unreadable(self.stretch(parent.children[0])))
            elif child.is_named:
                statements.append(self.statement(child, depth + 1))
            elif child.type == "&" and statements:
                statements[-1] = syntax.Subshell(statements[-1].at, statements[-1], background=True)
        link_orphans(statements)
        return Block(self.stretch(parent), statements)

    def statement(self, tree: _Tree, depth: int) -> Node:
        at = self.stretch(tree)
        if tree.type != "list" and at.start in self.negated:
            self.negated.remove(at.start)
            return syntax.Negated(at, self.statement(tree, depth))
        if tree.type in ("command", "command_name", "word"):
            return self.simple(at)
        try:
            check_nesting(depth)
        except LimitError as error:
            return Unreadable(at, str(error))
        node = self.compound(tree, at, depth)
        if tree.type in ("list", "pipeline", "function_definition"):
            return node
        redirects = []
        index = bisect_left(self.starts, at.end)
        while index < len(self.tokens) and self.tokens[index].kind == "redirect":
            redirects.append(self.redirect(self.tokens[index]))
            index += 1
        return syntax.Redirected(at, node, redirects) if redirects else node

    def compound(self, tree: _Tree, at: Stretch, depth: int) -> Node:
        kind, children = tree.type, tree.children
        if kind in _BLOCKS:
            block = self.block(tree, children, depth)
            if kind == "ERROR":
                stray = next((child for child in children if not child.is_named and child.type != ";"), tree)
                block.statements.insert(0, Unreadable(self.stretch(stray)))
            return block
        if kind == "subshell":
            return syntax.Subshell(at, self.block(tree, children, depth))
        if kind in ("list", "pipeline"):
            links = [(operator, self.statement(child, depth + 1)) for operator, child in _flatten(tree)]
            return syntax.Chain(at, links) if kind == "list" else syntax.Pipeline(at, [node for _, node in links])
        if kind == "if_statement":
            arms = [child for child in children if child.type in ("elif_clause", "else_clause")]
            return syntax.If(at, [self.clause(arm, depth) for arm in (tree, *arms)])
        if kind == "case_statement" and (subject := tree.child_by_field_name("value")):
            items = [self.case_item(child, depth) for child in children if child.type == "case_item"]
            return syntax.Case(at, self.stretch(subject), items)
        if body := tree.child_by_field_name("body"):
            if kind == "while_statement":
                condition = self.block(tree, children[:-1], depth)
                return syntax.While(at, condition, self.block(body, body.children, depth), children[0].type == "until")
            if kind == "for_statement" and (head := tree.child_by_field_name("variable")):
                words = [self.stretch(word) for word in tree.children_by_field_name("value")]
                listed = any(child.type == "in" for child in children)
                return syntax.For(
                    at, self.stretch(head), words if listed else None, self.block(body, body.children, depth)
                )
            if kind == "function_definition" and (name := tree.child_by_field_name("name")):
                return syntax.Function(at, self.stretch(name).text, self.statement(body, depth + 1))
        return Unreadable(at)

    def clause(self, tree: _Tree, depth: int) -> tuple[Node | None, Node]:
        children = [child for child in tree.children if child.type not in ("elif_clause", "else_clause")]
        middle = next((index for index, child in enumerate(children) if child.type == "then"), 0)
        return self.block(tree, children[:middle], depth) if middle else None, self.block(
            tree, children[middle:], depth
        )

    def case_item(self, tree: _Tree, depth: int) -> tuple[list[Stretch], Node, str]:
        children = tree.children
        middle = next((index for index, child in enumerate(children) if child.type == ")"), 0)
        patterns = [self.stretch(child) for child in children[:middle] if child.is_named]
        return patterns, self.block(tree, children[middle:], depth), children[-1].type

    def simple(self, at: Stretch) -> Node:
        node = Simple(at, [], [], [], [], [])
        for token in self.tokens[bisect_left(self.starts, at.start) : bisect_left(self.starts, at.end)]:
            if token.kind == "redirect":
                node.redirects.append(self.redirect(token))
            elif token.kind != "word":
                return Unreadable(at, token.symbol if token.kind == "unreadable" else "")
            elif not node.words and ASSIGNMENT.match(self.code.text, token.start, token.end):
                node.assignments.append(Stretch(self.code, token.start, token.end))
            else:
                node.words.append(Stretch(self.code, token.start, token.end))
        return node

    def redirect(self, token: Token) -> Redirect:
        document = Stretch(self.code, *token.body) if token.body else None
        return Redirect(token.symbol, Stretch(self.code, token.target, token.end), document)


def _flatten(tree: _Tree) -> list[tuple[str, _Tree]]:
    """The members of a list or a pipeline, each with the operator before it."""
    members = []
    pending, operator = [tree], ""
    while pending:
        child = pending.pop()
        if child.type == tree.type:
            pending.extend(reversed(child.children))
        elif child.is_named:
            members.append((operator, child))
        else:
            operator = child.type
    return members
