"""Code to statements, with tree-sitter-bash.

tree-sitter is given an outline with one cell for each token, in which every word is `x`. It thus decides how the
statements nest, and recovers from errors, but never meets the quotes, continuations and here-documents that it reads
unlike bash.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from itertools import pairwise

import tree_sitter

from analyzer.shell.limits import MAX_SCRIPT_LENGTH, MAX_UNREADABLE, LimitError, check_nesting
from analyzer.shell.syntax import nodes
from analyzer.shell.syntax.continuations import link_lost_lines
from analyzer.shell.syntax.grammar import find_syntax_fault
from analyzer.shell.syntax.lexer import CLOSERS, Token, UnclosedError, tokens
from analyzer.shell.syntax.nodes import ASSIGNMENT, Block, Node, Redirect, Simple, Unreadable
from analyzer.shell.text import Code, Stretch

_Tree = tree_sitter.Node
_CELL = len("function ")
_AFTER_SEMICOLON = CLOSERS | {"do", "then", "elif", "else"}
_BLOCKS = frozenset(["compound_statement", "do_group", "ERROR"])


def parse(code: Code, own_commands: Collection[str] = ()) -> Block:
    """A line that starts with one of the frameworks' `own_commands` is never taken for a lost argument."""
    if "statements" not in code.parsed:
        code.parsed["statements"] = _Reader(code, own_commands).read()
    block: Block = code.parsed["statements"]
    return block


@cache
def _parser() -> tree_sitter.Parser:
    """Loads the grammar's extension module alone: its package imports `importlib.resources`, which is slow."""
    package = find_spec("tree_sitter_bash")
    binding = package and PathFinder.find_spec("tree_sitter_bash._binding", package.submodule_search_locations)
    if not binding:
        raise ModuleNotFoundError("tree_sitter_bash")
    return tree_sitter.Parser(tree_sitter.Language(module_from_spec(binding).language()))


def _scan(text: str) -> list[Token]:
    """All tokens. The rest of a line in which something is left open is one "unreadable" token."""
    if len(text) > MAX_SCRIPT_LENGTH:
        end = text.rfind("\n", 0, MAX_SCRIPT_LENGTH) + 1
        return [
            *_scan(text[:end]),
            Token("unreadable", end, len(text), f"{MAX_SCRIPT_LENGTH:,} characters in a script"),
        ]
    found: list[Token] = []
    position = 0
    for attempt in range(MAX_UNREADABLE + 1):
        try:
            for token in tokens(text, position):
                found.append(token)
                position = token.end
            break
        except (UnclosedError, LimitError) as error:
            # The fault lies after any here-document that has been passed over.
            position = max([position, *(text.find("\n", token.body[1]) for token in found[-20:] if token.body)])
            start = len(text) - len(text[position:].lstrip())
            end = text.find("\n", start)
            position = len(text) if end < 0 or attempt == MAX_UNREADABLE else end
            found.append(Token("unreadable", start, position, str(error)))
    return found


def _outline(found: list[Token]) -> bytes:
    cells: list[str] = []
    # How a line end is shown. tree-sitter sometimes reads on past one, but never past a semicolon.
    line_end, after_block = "\n", False
    for token in found:
        kind, symbol = token.kind, token.symbol
        if kind in ("keyword", "operator"):
            # It also stumbles over `!` before a block, and over `;&` before `esac`. The tokens still hold both.
            shown = {"\n": line_end, "!": "", ";&": ";;", ";;&": ";;"}.get(symbol, symbol)
            if symbol in _AFTER_SEMICOLON and (after_block or line_end != "\n"):
                shown = ";" + symbol
            after_block = symbol in CLOSERS or (symbol == ")" and kind == "operator")
            line_end = ";" if symbol in CLOSERS else "\n" if shown else line_end
        elif kind == "redirect" and after_block:
            shown, line_end = "", ";"
        else:
            shown, line_end, after_block = "x", "" if kind == "name" else ";", False
        cells.append(shown.ljust(_CELL))
    return "".join(cells).encode() + b"\n"


class _Reader:
    def __init__(self, code: Code, own_commands: Collection[str]) -> None:
        self.code = code
        self.own_commands = own_commands
        self.tokens = _scan(code.text)
        self.negated = {after.start for mark, after in pairwise(self.tokens) if mark.symbol == "!"}

    def read(self) -> Block:
        if not self.tokens:
            return Block(Stretch(self.code, 0, 0), [])
        root = _parser().parse(_outline(self.tokens)).root_node
        block = self.block(root, [root] if root.is_error else root.children, 0)
        if self.code.is_file and (fault := find_syntax_fault(self.code.text, self.tokens)):
            index = sum(statement.at.end <= fault.command_start for statement in block.statements)
            block.statements.insert(index, nodes.Refused(Stretch(self.code, fault.start, fault.end), fault))
        return block

    def cells(self, tree: _Tree) -> slice:
        """The tokens that a node covers, and at least one."""
        first = min(tree.start_byte // _CELL, len(self.tokens) - 1)
        return slice(first, min(max((tree.end_byte - 1) // _CELL, first) + 1, len(self.tokens)))

    def stretch(self, tree: _Tree) -> Stretch:
        cells = self.cells(tree)
        return Stretch(self.code, self.tokens[cells.start].start, self.tokens[cells.stop - 1].end)

    def block(self, parent: _Tree, children: Sequence[_Tree], depth: int) -> Block:
        statements: list[Node] = []
        for child in children:
            if child.is_missing:
                statements.append(Unreadable(self.stretch(parent.children[0])))
            elif child.is_named:
                statements.append(self.statement(child, depth + 1))
            elif child.type == "&" and statements:
                statements[-1] = nodes.Subshell(statements[-1].at, statements[-1], background=True)
        link_lost_lines(statements, self.own_commands)
        return Block(self.stretch(parent), statements)

    def statement(self, tree: _Tree, depth: int) -> Node:
        at = self.stretch(tree)
        if tree.type != "list" and at.start in self.negated:
            self.negated.remove(at.start)
            return nodes.Negated(at, self.statement(tree, depth))
        if tree.type in ("command", "command_name", "word"):
            return self.simple(tree, at)
        try:
            check_nesting(depth)
        except LimitError as error:
            return Unreadable(at, str(error))
        node = self.compound(tree, at, depth)
        if tree.type in ("list", "pipeline", "function_definition"):
            return node
        redirects = []
        index = self.cells(tree).stop
        while index < len(self.tokens) and self.tokens[index].kind == "redirect":
            redirects.append(self.redirect(self.tokens[index]))
            index += 1
        return nodes.Redirected(at, node, redirects) if redirects else node

    def compound(self, tree: _Tree, at: Stretch, depth: int) -> Node:
        kind, children = tree.type, tree.children
        if kind in _BLOCKS:
            block = self.block(tree, children, depth)
            return self.recovered(tree, block) if kind == "ERROR" else block
        if kind == "subshell":
            return nodes.Subshell(at, self.block(tree, children, depth))
        if kind in ("list", "pipeline"):
            links = [(operator, self.statement(child, depth + 1)) for operator, child in _flatten(tree)]
            return nodes.Chain(at, links) if kind == "list" else nodes.Pipeline(at, [node for _, node in links])
        if kind == "if_statement":
            arms = [child for child in children if child.type in ("elif_clause", "else_clause")]
            return nodes.If(at, [self.clause(arm, depth) for arm in (tree, *arms)])
        if kind == "case_statement" and (subject := tree.child_by_field_name("value")):
            items = [self.case_item(child, depth) for child in children if child.type == "case_item"]
            return nodes.Case(at, self.stretch(subject), items)
        body = tree.child_by_field_name("body")
        return self.loop_or_function(tree, at, body, depth) if body else Unreadable(at)

    def loop_or_function(self, tree: _Tree, at: Stretch, body: _Tree, depth: int) -> Node:
        if tree.type == "while_statement":
            condition = self.block(tree, tree.children[:-1], depth)
            return nodes.While(at, condition, self.block(body, body.children, depth), tree.children[0].type == "until")
        if tree.type == "for_statement" and (head := tree.child_by_field_name("variable")):
            between = self.tokens[self.cells(head).stop : self.cells(body).start]
            has_list = any(token.symbol == "in" for token in between)
            words = [self.stretch(word) for word in tree.children_by_field_name("value")] if has_list else None
            return nodes.For(at, self.stretch(head), words, self.block(body, body.children, depth))
        if tree.type == "function_definition" and (name := tree.child_by_field_name("name")):
            return nodes.Function(at, self.stretch(name).text, self.statement(body, depth + 1))
        return Unreadable(at)

    def recovered(self, tree: _Tree, block: Block) -> Block:
        """What can be read of a broken stretch. Past an open `if` or `case`, no statement is sure to run."""
        unmatched = [child for child in tree.children if not child.is_named and child.type != ";"]
        unreadable = Unreadable(self.stretch(unmatched[0] if unmatched else tree))
        opened = next((self.stretch(one).start for one in unmatched if one.type in ("if", "case")), block.at.end)
        statements = [
            nodes.If(node.at, [(unreadable, node)]) if node.at.start > opened else node for node in block.statements
        ]
        return Block(block.at, [unreadable, *statements])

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
        terminator = self.tokens[self.cells(tree).stop - 1].symbol
        return patterns, self.block(tree, children[middle:], depth), terminator

    def simple(self, tree: _Tree, at: Stretch) -> Node:
        node = Simple(at, [], [], [], [], [])
        for token in self.tokens[self.cells(tree)]:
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
