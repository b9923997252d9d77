"""Where bash's words, quotes and expansions end."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from analyzer.shell.lazy import lazy_pattern
from analyzer.shell.limits import check_nesting

# A template's `<DIR>` or `{{name}}`. Bash would take the first for two redirects, but nobody runs it unfilled.
PLACEHOLDER = lazy_pattern(
    r"""<[^\W\d][^<>\n;|&$"'`\\]{0,200}(?<! )(?<! \d)>|\{\{ ?[\w.]+(?: ?\|[^{}\n]{1,80})? ?\}\}"""
)
# An escaped character, or a text in quotes.
QUOTATION = lazy_pattern(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*\"""", re.S)
CLOSERS = frozenset(["fi", "done", "esac", "}"])
_HEADERS = frozenset(["for", "select", "case", "function"])
_KEYWORDS = CLOSERS | _HEADERS | {"if", "then", "elif", "else", "while", "until", "do", "{", "!"}
_GAP = lazy_pattern(r"(?:[ \t]+|\\\n|\\\Z)*(?:#[^\n]*)?")
_OPERATOR = lazy_pattern(r"\r?\n|;;&|;;|;&|&&|\|\||\|&|&(?!>)|[;|()]")
_REDIRECT = lazy_pattern(r"(\d{0,4})(<<<|<<-|<<|&>>|&>|>>|>&|<&|>\||<>|[<>](?!\())(?:[ \t]|\\\n)*")
_PLAIN = lazy_pattern(r"[^ \t\n;&|()<>\\'\"`${]*")
_ARRAY_START = lazy_pattern(r"\w+\+?=")
_ELEMENT_START = lazy_pattern(r"\w+\[[\w $+*-]+\]\+?=")
_TIMED_BLOCK = lazy_pattern(r"[ \t]+(?:[({]|(?:for|while|if)\b)")
_SINGLE_C = lazy_pattern(r"\$'(?:[^'\\]|\\.)*'", re.S)
_BACKTICKS = lazy_pattern(r"`(?:[^`\\]|\\.)*`", re.S)
_IN_QUOTES = lazy_pattern(r'["\\`$]')
_IN_BRACKETS = lazy_pattern(r"[][(){}\\'\"`$]")
_IN_TEST = lazy_pattern(r"(?<=[\s)])\]\](?![^\s;&|)<>])|[\\'\"`$]")


class UnclosedError(Exception):
    """The quote or the bracket between these offsets has no partner."""

    def __init__(self, start: int, end: int) -> None:
        super().__init__()
        self.start, self.end = start, end


class Token(NamedTuple):
    # "word", "name" (the word after `for`, `case` or `function`), "redirect", "keyword" or "operator".
    kind: str
    start: int
    end: int
    # A keyword, an operator, or a redirect's operator with its descriptor.
    symbol: str = ""
    # Where a redirect's target starts.
    target: int = 0
    # The start and end of a here-document, filled in when the end of the line is reached.
    body: list[int] | None = None


def tokens(text: str, position: int = 0, depth: int = 0) -> Iterator[Token]:
    """The tokens from `position` on. The brackets around a `case` pattern count as keywords."""
    check_nesting(depth)
    lexer = _Lexer(text, position, depth)
    while (start := match_end(_GAP, text, lexer.position)) < len(text):
        if token := lexer.sum(start) or lexer.operator(start) or lexer.redirect(start) or lexer.word(start):
            yield token
            if token.symbol == "\n":
                lexer.skip_documents()


class _Lexer:
    """Each method reads one kind of token at `start` and moves past it, or gives None."""

    def __init__(self, text: str, position: int, depth: int) -> None:
        self.text, self.position, self.depth = text, position, depth
        # Bash finds keywords only where a command may start, and none but `esac` in a `case` pattern.
        self.at_command, self.in_pattern = True, False
        # The `for`, `case` or `function` whose head is being read, and whether the name after it has been.
        self.header, self.has_name = "", False
        # The here-documents that begin after this line.
        self.documents: list[Token] = []

    def sum(self, start: int) -> Token | None:
        may_start = self.at_command or self.header == "for"
        if not (self.text.startswith("((", start) and may_start and _is_arithmetic(self.text, start, self.depth)):
            return None
        self.position = bracket_end(self.text, start, self.depth)
        kind = "name" if self.header else "word"
        self.at_command, self.header = True, ""
        return Token(kind, start, self.position)

    def operator(self, start: int) -> Token | None:
        if not (match := _OPERATOR.match(self.text, start)):
            return None
        symbol, self.position = match[0].lstrip("\r"), match.end()
        kind = "keyword" if self.in_pattern and symbol in "()" else "operator"
        self.at_command = True
        self.in_pattern = symbol in (";;", ";&", ";;&") or (self.in_pattern and symbol != ")")
        if symbol != "\n":
            self.header = ""
        return Token(kind, start, self.position, symbol)

    def redirect(self, start: int) -> Token | None:
        match = _REDIRECT.match(self.text, start)
        if not match or PLACEHOLDER.match(self.text, start):
            return None
        self.position = word_end(self.text, match.end(), self.depth)
        is_document = match[2] in ("<<", "<<-")
        token = Token("redirect", start, self.position, match[1] + match[2], match.end(), [] if is_document else None)
        if is_document:
            self.documents.append(token)
        return token

    def word(self, start: int) -> Token | None:
        """A word, a name or a keyword. None for the `time` before a block, which changes nothing."""
        text = self.text
        element = _ELEMENT_START.match(text, start) if self.at_command else None
        end = self.position = max(word_end(text, element.end() if element else start, self.depth), start + 1)
        word = text[start:end].rstrip("\r")
        if self.header and not self.has_name:
            self.has_name, self.at_command = True, self.header != "case"
            return Token("name", start, end)
        if self.header and word == "in":
            self.at_command = self.in_pattern = self.header == "case"
            self.header = ""
            return Token("keyword", start, end, word)
        if self.at_command and word in _KEYWORDS and (not self.in_pattern or word == "esac"):
            self.header, self.has_name, self.in_pattern = word if word in _HEADERS else "", False, False
            self.at_command = not self.header
            return Token("keyword", start, end, word)
        if self.at_command and word == "time" and _TIMED_BLOCK.match(text, end):
            return None
        is_test = self.at_command and word == "[["
        if is_test:
            self.position = _test_end(text, end, self.depth)
        self.at_command, self.header = is_test, ""
        return Token("word", start, self.position)

    def skip_documents(self) -> None:
        while self.documents:
            self.position = _skip_document(self.text, self.position, self.documents.pop(0))


def match_end(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    if not match:
        raise UnclosedError(position, position + 1)
    return match.end()


def word_end(text: str, start: int, depth: int = 0) -> int:
    position = start
    while (position := match_end(_PLAIN, text, position)) < len(text):
        character = text[position]
        if character in " \t\n;&|)":
            break
        if character in "<{" and (placeholder := PLACEHOLDER.match(text, position)):
            position = placeholder.end()
        elif character in "<>":
            if not text.startswith("(", position + 1):
                break
            position = commands_end(text, position + 2, depth + 1)
        elif character == "(":
            if _ARRAY_START.fullmatch(text, start, position):
                position = commands_end(text, position + 1, depth + 1)
            elif position > start and text[position - 1] in "?*+@!" and text[start:position] != "!":
                position = bracket_end(text, position, depth + 1)
            else:
                break
        elif character == "\\" and position + 1 == len(text):
            break
        else:
            position = construct_end(text, position, depth)
    return position


def construct_end(text: str, start: int, depth: int = 0, quoted: bool = False) -> int:
    """The end of the escape, the quotation or the bracketed expansion at `start`, or else of that one character."""
    character = text[start]
    if character == "\\":
        return min(start + 2, len(text))
    if character == "'":
        if (end := text.find("'", start + 1)) < 0:
            raise UnclosedError(start, start + 1)
        return end + 1
    if character == "`":
        return match_end(_BACKTICKS, text, start)
    if character == '"':
        position = start + 1
        while special := _IN_QUOTES.search(text, position):
            if special[0] == '"':
                return special.end()
            position = construct_end(text, special.start(), depth, quoted=True)
        raise UnclosedError(start, start + 1)
    return _expansion_end(text, start, depth, quoted) if character == "$" else start + 1


def _expansion_end(text: str, start: int, depth: int, quoted: bool) -> int:
    following = text[start + 1 : start + 2]
    if following == "'" and not quoted:
        return match_end(_SINGLE_C, text, start)
    if following in ("{", "[") or (text.startswith("((", start + 1) and _is_arithmetic(text, start + 1, depth)):
        return bracket_end(text, start + 1, depth + 1)
    if following == "(":
        return commands_end(text, start + 2, depth + 1)
    return start + 2 if following == "$" else start + 1


def bracket_end(text: str, start: int, depth: int = 0) -> int:
    """The end of the partner of the bracket at `start`."""
    check_nesting(depth)
    opener = text[start]
    closer = {"(": ")", "[": "]", "{": "}"}[opener]
    level, position = 1, start + 1
    while special := _IN_BRACKETS.search(text, position):
        # Bash does not pair the braces inside `${...}`.
        if special[0] == closer:
            level -= 1
        elif special[0] == opener != "{":
            level += 1
        if not level:
            return special.end()
        position = construct_end(text, special.start(), depth)
    raise UnclosedError(start, start + 1)


def commands_end(text: str, start: int, depth: int) -> int:
    """The end of the `)` that closes the commands from `start` on."""
    level = 1
    for token in tokens(text, start, depth):
        if token.kind == "operator":
            level += {"(": 1, ")": -1}.get(token.symbol, 0)
            if not level:
                return token.end
    raise UnclosedError(start - 1, start)


def _is_arithmetic(text: str, start: int, depth: int) -> bool:
    """Whether the `((` at `start` ends in `))`. Quotes are not heeded, so that nested sums are scanned once."""
    level = 0
    for count, bracket in enumerate(re.compile("[()]").finditer(text, start + 1)):
        level += 1 if bracket[0] == "(" else -1
        check_nesting(depth + level)
        if not level or count > 1000:
            return text.startswith(")", bracket.end())
    return False


def _test_end(text: str, start: int, depth: int) -> int:
    position = start
    while special := _IN_TEST.search(text, position):
        if special[0] == "]]":
            return special.end()
        position = construct_end(text, special.start(), depth)
    raise UnclosedError(start - len("[["), start)


def _skip_document(text: str, start: int, redirect: Token) -> int:
    written = text[redirect.target : redirect.end]
    delimiter = re.sub(r"""["'\\]""", "", written)
    indent = r"\t*" if redirect.symbol.endswith("-") else ""
    # Unless the delimiter is quoted, a backslash joins a line of text to the next, which then ends nothing.
    unjoined = r"(?<![^\\\n\t]\\\n)" if written == delimiter else ""
    last = re.compile(rf"^{unjoined}{indent}{re.escape(delimiter)}(?:\n|\Z|(?=\)))", re.M).search(text, start)
    if redirect.body is not None:
        redirect.body.extend((start, last.start() if last else len(text)))
    return last.end() if last else len(text)
