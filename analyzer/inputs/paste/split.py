"""Splits a text such as a bug report into its script, its bare arguments, its recipe, its log and its sentences."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from analyzer.inputs.embedded.notebook.bars import NOTEBOOK_BAR
from analyzer.inputs.paste import line_patterns
from analyzer.inputs.paste.classify import RECIPE_KEY, LineKind, SectionSorter
from analyzer.inputs.paste.markdown import blanked, sections
from analyzer.source import Source, Span

# Sorting is slow, and only a log is longer: the lines after these are taken for it.
MAX_SORTED_LINES = 10_000

# A command inside a sentence: between backticks, or after a label.
_QUOTED_COMMAND = re.compile(r"`([^`]+)`|^[^`:：]{1,80}[:：] *([^`]+)$")
_QUOTED_BAR = re.compile(rf"\d{{1,3}}%\|[^|]{{0,200}}\| *\d+/\d+ \[[^\[\]]{{0,200}}\]|{NOTEBOOK_BAR}")

# Lines by their index in the whole text.
Lines = dict[int, str]


class Paste(NamedTuple):
    """Each part has the whole text's path, lines and columns; the lines of the other parts are blank in it."""

    script: Source | None
    # Flags or `key=value` overrides with no command.
    arguments: Source | None
    recipe: Source | None
    log: Source | None
    # The sentences, and the bare settings among them.
    prose: Source | None
    # Every YAML mapping, the recipe included, and every block of Python.
    mappings: Sequence[Lines] = ()
    python: Sequence[Lines] = ()


def split_paste(source: Source) -> Paste:
    sorters = [SectionSorter(section) for section in sections("\n".join(source.lines[:MAX_SORTED_LINES]))]
    arguments, prose = _taken(sorters, LineKind.ARGUMENTS), _taken(sorters, LineKind.PROSE)
    recipes = [recipe for sorter in sorters for recipe in sorter.recipes]
    recipe = max(recipes, key=lambda lines: len(RECIPE_KEY.findall("\n".join(lines.values()))), default={})
    has_log = any(LineKind.LOG in sorter.kinds for sorter in sorters)
    log = _taken(sorters, LineKind.LOG, LineKind.OUTPUT) if has_log else _quoted_bars(prose)
    script = _script(sorters, prose, has_other_parts=bool(arguments or recipe or log))
    is_only_log = has_log and len(sorters) == 1 and not (script or arguments or recipe)
    if is_only_log and not any(map(line_patterns.is_personal, prose.values())):
        # With no sign of a person, the sentences are the program's too.
        log, prose = log | prose, {}
    log |= dict(enumerate(source.lines[MAX_SORTED_LINES:], MAX_SORTED_LINES))
    return Paste(
        placed(source, script),
        placed(source, arguments),
        placed(source, recipe),
        placed(source, log),
        placed(source, prose | arguments | recipe),
        mappings=[*recipes, *(mapping for sorter in sorters for mapping in sorter.other_mappings)],
        python=[sorter.taken(LineKind.CODE) for sorter in sorters if sorter.is_python],
    )


def _script(sorters: Sequence[SectionSorter], prose: Lines, has_other_parts: bool) -> Lines:
    # Steps such as `sbatch job.sh` are left out before a whole script, whose directives must come first.
    first = next((index for index, sorter in enumerate(sorters) if sorter.has_header or sorter.launches), 0)
    script = _taken(sorters[first:] if sorters[first].has_header else sorters, LineKind.SCRIPT)
    if any(sorter.launches for sorter in sorters):
        return script
    if quoted := _quoted_launch(prose):
        return script | quoted
    return {} if has_other_parts and not any(sorter.has_header for sorter in sorters) else script


def _quoted_launch(prose: Lines) -> Lines:
    """The longest command that the prose quotes."""
    found: list[tuple[int, str]] = []
    for index, line in prose.items():
        for match in _QUOTED_COMMAND.finditer(line):
            start, end = match.span(match.lastindex or 0)
            if line_patterns.is_launch(line_patterns.sample(line[start:end])):
                found.append((index, blanked(line[:end], 0, start)))
                break
    return dict([max(found, key=lambda entry: len(entry[1].strip()))]) if found else {}


def _quoted_bars(prose: Lines) -> Lines:
    bars = ((index, line, _QUOTED_BAR.search(line)) for index, line in prose.items())
    return {index: blanked(line[: bar.end()], 0, bar.start()) for index, line, bar in bars if bar}


def _taken(sorters: Iterable[SectionSorter], *kinds: LineKind) -> Lines:
    return {index: line for sorter in sorters for index, line in sorter.taken(*kinds).items()}


def placed(source: Source, lines: Mapping[int, str]) -> Source | None:
    """A text with these lines at their places, and all others blank. None if they are blank too."""
    if not any(line.strip() for line in lines.values()):
        return None
    text = "\n".join(lines.get(index, "") for index in range(len(source.lines)))
    return _Selection(source, text)


class _Selection(Source):
    """Its spans show the user's whole line, with the marks and the sentence that were blanked out."""

    def __init__(self, original: Source, text: str) -> None:
        super().__init__(original.path, text, original.first_line)
        self._original = original

    def span(self, start: int, end: int) -> Span:
        span = super().span(start, end)
        line = self._original.lines[self.line_index(start)].rstrip("\r")
        marked = slice(span.column - 1, len(span.text))
        return span._replace(text=line) if line[marked] == span.text[marked] else span
