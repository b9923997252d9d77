"""Splits a text such as a bug report into its script, its bare arguments, its recipe and its log."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from analyzer.inputs.paste import line_patterns
from analyzer.inputs.paste.classify import RECIPE_KEY, Part, Sorter
from analyzer.inputs.paste.markdown import blanked, sections
from analyzer.source import Source

# Sorting is slow, and only a log is longer: the lines after these are taken for it.
MAX_SORTED_LINES = 10_000

# The `=` tells it from the dump of one in a log.
_CONFIG_CALL = r"= ?(?:\w+\.)?((?:GRPO|SFT|DPO)Config|(?:Seq2Seq)?TrainingArguments)\("
# A command inside a sentence: between backticks, or after a label.
_MENTION = re.compile(r"`([^`]+)`|^[^`:：]{1,80}[:：] *([^`]+)$")


class Paste(NamedTuple):
    """Each part has the whole text's path, lines and columns; the lines of the other parts are blank in it."""

    script: Source | None
    # Flags or `key=value` overrides with no command, or Python that builds a trainer's config.
    fragment: Source | None
    recipe: Source | None
    log: Source | None


def split_paste(source: Source) -> Paste:
    sorters = [Sorter(section) for section in sections("\n".join(source.lines[:MAX_SORTED_LINES]))]
    scripts = _scripts(sorters)
    fragment = _merged(sorter.taken(Part.FRAGMENT) for sorter in sorters)
    if not any(sorter.launches for sorter in sorters):
        fragment = _config_call(source) or fragment
    recipes = (recipe for sorter in sorters for recipe in sorter.recipes)
    recipe = max(recipes, key=lambda lines: len(RECIPE_KEY.findall("\n".join(lines.values()))), default={})
    has_log = any(Part.LOG in sorter.parts for sorter in sorters)
    log = _merged(sorter.taken(Part.LOG, Part.OUTPUT) for sorter in sorters if has_log)
    if not any(sorter.launches for sorter in sorters):
        if mentioned := _mentioned_launch(sorters):
            scripts = scripts | mentioned
        elif (fragment or recipe or log) and not any(sorter.has_header for sorter in sorters):
            scripts = {}
    if log and len(sorters) == 1 and not (scripts or fragment or recipe):
        prose = sorters[0].taken(Part.PROSE)
        # With no sign of a person, the sentences are the program's too.
        log |= {} if any(map(line_patterns.is_personal, prose.values())) else prose
    log |= dict(enumerate(source.lines[MAX_SORTED_LINES:], MAX_SORTED_LINES))
    return Paste(*(_placed(source, lines) for lines in (scripts, fragment, recipe, log)))


def _scripts(sorters: list[Sorter]) -> dict[int, str]:
    """Steps such as `sbatch job.sh` are left out before a whole script, whose directives must come first."""
    first = next((index for index, sorter in enumerate(sorters) if sorter.has_header or sorter.launches), 0)
    kept = sorters[first:] if sorters[first].has_header else sorters
    return _merged(sorter.taken(Part.SCRIPT) for sorter in kept)


def _mentioned_launch(sorters: list[Sorter]) -> dict[int, str]:
    """The longest command that the prose quotes."""
    found: list[tuple[int, str]] = []
    for index, line in _merged(sorter.taken(Part.PROSE) for sorter in sorters).items():
        for match in _MENTION.finditer(line):
            start, end = match.span(match.lastindex or 0)
            if line_patterns.is_launch(line_patterns.telling(line[start:end])):
                found.append((index, blanked(line[:end], 0, start)))
                break
    return dict([max(found, key=lambda entry: len(entry[1].strip()))]) if found else {}


def _config_call(source: Source) -> dict[int, str]:
    """The lines of a call such as `GRPOConfig(...)`, bracketed so that Python takes them at any indentation."""
    if not (opening := re.search(_CONFIG_CALL, source.text)):
        return {}
    depth = 0
    for bracket in re.compile(r"""#.*|"[^"\n]*"|'[^'\n]*'|[()]""").finditer(source.text, opening.end(1)):
        depth += {"(": 1, ")": -1}.get(bracket[0], 0)
        if depth == 0:
            span = source.span(opening.start(1), bracket.end())
            text = "(".ljust(span.column - 1) + source.text[opening.start(1) : bracket.end()] + ")"
            return dict(enumerate(text.split("\n"), span.line - source.first_line))
    return {}


def _merged(parts: Iterable[dict[int, str]]) -> dict[int, str]:
    return {index: line for part in parts for index, line in part.items()}


def _placed(source: Source, lines: Mapping[int, str]) -> Source | None:
    if not any(line.strip() for line in lines.values()):
        return None
    text = "\n".join(lines.get(index, "") for index in range(len(source.lines)))
    return Source(source.path, text, source.first_line)
