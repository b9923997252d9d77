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
    at_command, in_pattern = True, False
    header, named = "", False
    documents: list[Token] = []
    while (start := match_end(_GAP, text, position)) < len(text):
        if text.startswith("((", start) and (at_command or header == "for") and _is_arithmetic(text, start, depth):
            position = bracket_end(text, start, depth)
            yield Token("name" if header else "word", start, position)
            at_command, header = True, ""
        elif operator := _OPERATOR.match(text, start):
            symbol, position = operator[0].lstrip("\r"), operator.end()
            yield Token("keyword" if in_pattern and symbol in "()" else "operator", start, position, symbol)
            at_command = True
            in_pattern = symbol in (";;", ";&", ";;&") or (in_pattern and symbol != ")")
            if symbol != "\n":
                header = ""
            while symbol == "\n" and documents:
                position = _skip_document(text, position, documents.pop(0))
        elif (redirect := _REDIRECT.match(text, start)) and not PLACEHOLDER.match(text, start):
            position = word_end(text, redirect.end(), depth)
            is_document = redirect[2] in ("<<", "<<-")
            token = Token(
                "redirect", start, position, redirect[1] + redirect[2], redirect.end(), [] if is_document else None
            )
            if is_document:
                documents.append(token)
            yield token
        else:
            element = _ELEMENT_START.match(text, start) if at_command else None
            position = max(word_end(text, element.end() if element else start, depth), start + 1)
            word = text[start:position].rstrip("\r")
            if header and not named:
                yield Token("name", start, position)
                named = True
                at_command = header != "case"
            elif header and word == "in":
                yield Token("keyword", start, position, word)
                at_command = in_pattern = header == "case"
                header = ""
            elif at_command and word in _KEYWORDS and (not in_pattern or word == "esac"):
                yield Token("keyword", start, position, word)
                header, named, in_pattern = word if word in _HEADERS else "", False, False
                at_command = not header
            elif not (at_command and word == "time" and _TIMED_BLOCK.match(text, position)):
                is_test = at_command and word == "[["
                if is_test:
                    position = _test_end(text, position, depth)
                yield Token("word", start, position)
                at_command, header = is_test, ""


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
    character, following = text[start], text[start + 1 : start + 2]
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
    if character == "$":
        if following == "'" and not quoted:
            return match_end(_SINGLE_C, text, start)
        if following in ("{", "[") or (text.startswith("((", start + 1) and _is_arithmetic(text, start + 1, depth)):
            return bracket_end(text, start + 1, depth + 1)
        if following == "(":
            return commands_end(text, start + 2, depth + 1)
        if following == "$":
            return start + 2
    return start + 1


def bracket_end(text: str, start: int, depth: int = 0) -> int:
    """The end of the partner of the bracket at `start`."""
    check_nesting(depth)
    opener = text[start]
    closer = {"(": ")", "[": "]", "{": "}"}[opener]
    level, position = 1, start + 1
    while special := _IN_BRACKETS.search(text, position):
        # Bash does not pair the braces inside `${...}`.
        level += (special[0] == opener != "{") - (special[0] == closer)
        if not level:
            return special.end()
        position = construct_end(text, special.start(), depth)
    raise UnclosedError(start, start + 1)


def commands_end(text: str, start: int, depth: int) -> int:
    """The end of the `)` that closes the commands from `start` on."""
    level = 1
    for token in tokens(text, start, depth):
        if token.kind == "operator":
            level += (token.symbol == "(") - (token.symbol == ")")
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
    delimiter = re.sub(r"""["'\\]""", "", text[redirect.target : redirect.end])
    indent = r"\t*" if redirect.symbol.endswith("-") else ""
    last = re.compile(rf"^{indent}{re.escape(delimiter)}(?:\n|\Z|(?=\)))", re.M).search(text, start)
    if redirect.body is not None:
        redirect.body.extend((start, last.start() if last else len(text)))
    return last.end() if last else len(text)
