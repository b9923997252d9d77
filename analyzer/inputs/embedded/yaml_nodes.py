"""A job file's YAML, whose texts keep their places down to the character."""

from __future__ import annotations

import re
from collections.abc import Iterator

import yaml

from analyzer.errors import InputError
from analyzer.settings.documents import MAX_DEPTH, MAX_ENTRIES, MalformedDocument
from analyzer.shell.model import Word
from analyzer.source import HOLE, Excerpt, Part, Source, Span
from analyzer.values import Origin, Value

# What may stand between two words of a text in the file: indentation, quotes and escapes.
_GAP = re.compile(r"""(?:[\s"']|\\[nt]?)*""")
_LONGEST_GAP = 400


class Node:
    """An entry, which may be absent: then so is all below it."""

    def __init__(self, source: Source, node: yaml.Node | None, key: yaml.Node | None = None) -> None:
        self._source = source
        self._node = node
        self._key = key or node

    def __bool__(self) -> bool:
        return self._node is not None and not self._node.tag.endswith(":null")

    def __getitem__(self, key: str) -> Node:
        return self.entries().get(key, Node(self._source, None))

    def entries(self, depth: int = 0) -> dict[str, Node]:
        if not isinstance(self._node, yaml.MappingNode):
            return {}
        own = {key.value: Node(self._source, value, key) for key, value in self._node.value if _is_text(key)}
        bases = own.pop("<<", None)
        # An anchor may merge itself.
        for base in (bases.items() or [bases]) if bases and depth < 3 else ():
            own = base.entries(depth + 1) | own
        return own

    def items(self) -> list[Node]:
        is_list = isinstance(self._node, yaml.SequenceNode)
        return [Node(self._source, item) for item in self._node.value] if self._node and is_list else []

    @property
    def text(self) -> str:
        return str(self._node.value) if self and self._node and _is_text(self._node) else ""

    @property
    def span(self) -> Span:
        """From its key to the end of its value, within the key's line."""
        if self._node is None or self._key is None:
            return self._source.line_span(0)
        start = self._key.start_mark.index
        index = self._source.line_index(start)
        line_end = self._source.offset(index, len(self._source.lines[index].rstrip()))
        return self._source.span(start, max(start, min(self._node.end_mark.index, line_end)))

    def count(self, unit: str) -> Value | None:
        """The whole number that it holds, if it holds one."""
        is_count = re.fullmatch(r"\d{1,6}", self.text)
        return Value(int(self.text), Origin.DECLARED, (self.span,), unit=unit) if is_count else None

    def word(self, name: str) -> Word:
        """As the value of a variable, which is unknown if it is absent or left to a template."""
        if not self or re.search(r"\{\{|\$[({]|^<.*>$", self.text):
            return Word(HOLE, self.span, needs=(name,))
        return Word(self.text, self.span)

    def excerpt(self) -> Source:
        """Its text, with each word at its place in the file."""
        if not isinstance(self._node, yaml.ScalarNode):
            return Excerpt(self._source.path, ())
        start = self._node.start_mark.index
        properties = re.compile(r"(?:[&!]\S*\s+)*(?:[|>].*)?").match(self._source.text, start)
        return Excerpt(self._source.path, _aligned(self.text, self._source, properties.end() if properties else start))


def _is_text(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode)


def _aligned(text: str, source: Source, cursor: int) -> Iterator[Part]:
    """YAML folds lines and undoes escapes, so each word is looked for just past the one before."""
    for token in re.findall(r"\w+|\s+|.", text):
        found = -1 if token.isspace() else source.text.find(token, cursor, cursor + len(token) + _LONGEST_GAP)
        if found >= 0 and _GAP.fullmatch(source.text, cursor, found):
            cursor = found + len(token)
            yield source.part(found, cursor)
        else:
            yield Part(token, source, cursor, cursor)


def read_documents(source: Source) -> list[Node]:
    """Raises InputError if the file is not valid YAML, or is past a limit."""
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        depth = 0
        for count, event in enumerate(yaml.parse(source.text, Loader=loader)):
            if isinstance(event, yaml.CollectionStartEvent | yaml.CollectionEndEvent):
                depth += 1 if isinstance(event, yaml.CollectionStartEvent) else -1
            if depth > MAX_DEPTH or count > 3 * MAX_ENTRIES:
                raise InputError(f"{source.path} is past the limit of {MAX_DEPTH} levels or {MAX_ENTRIES:,} entries.")
        return [Node(source, root) for root in yaml.compose_all(source.text, Loader=loader)]
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        span = source.line_span(source.line_index(mark.index if mark else 0))
        raise MalformedDocument(span, "YAML", str(getattr(error, "problem", None) or "it cannot be read")) from error
