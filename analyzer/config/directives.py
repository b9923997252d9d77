"""Comments such as `# analyze: dataset-size=8031 with=trl==0.15.2 ignore[RULE]`."""

from __future__ import annotations

import re
import shlex
from typing import NamedTuple

from analyzer.config.model import Facts, Ignore
from analyzer.config.options import (
    KEYS,
    read_count,
    read_environment,
    read_framework,
    read_ignore,
    read_versions,
    unknown_key,
)
from analyzer.errors import InputError, nearest_names
from analyzer.source import Source, Span
from analyzer.values import parse_number

MAX_DIRECTIVE_CHARACTERS = 4096
_DIRECTIVE = r"(?<![^ \t\n])#[ \t]*analyze:[ \t]*([^\r\n]*)"
_IGNORE = r"(?<!\S)ignore\[([^\[\]]*)\]"
_FUNCTION = r"(?m)^[ \t]*(?:function[ \t]+([\w:.-]+)|([\w:.-]+)[ \t]*\(\))"


class Directive(NamedTuple):
    span: Span
    facts: Facts
    # The lines of the command that it stands above or beside.
    lines: range
    # Whether only comments come before it.
    is_at_top: bool
    # Whether that command goes elsewhere, to a function or a file, so that the launch below it is another one.
    is_call: bool


def read_directives(source: Source) -> list[Directive]:
    """Raises InputError, with the file and line, for a faulty one."""
    matches = [match for match in re.finditer(_DIRECTIVE, source.text) if not _is_prose(match[1])]
    if not matches:
        return []
    commands = _command_lines(source)
    callable_names = {"source", ".", *(first or second for first, second in re.findall(_FUNCTION, source.text))}
    first_command = next((indexes.start for indexes in commands if indexes), len(source.lines))
    directives = []
    for match in matches:
        span = source.span(*match.span())
        before = span.text[: span.column - 1]
        if before.count('"') % 2 or before.count("'") % 2 or before.lstrip().startswith("#"):
            # Part of a string, or of a line that is commented out.
            continue
        try:
            facts = _read(source, match)
        except InputError as error:
            raise InputError(f"{span.path}:{span.line}: {error}") from None
        index = source.line_index(match.start())
        indexes = commands[index]
        words = source.lines[indexes.start].split() if indexes else []
        lines = (
            range(source.line_number(indexes[0]), source.line_number(indexes[-1]) + 1)
            if indexes
            else range(span.line + 1, span.line + 1)
        )
        is_call = bool(words) and words[0] in callable_names and not "".join(words[1:]).startswith("()")
        directives.append(Directive(span, facts, lines, index < first_command, is_call))
    return directives


def _is_prose(text: str) -> bool:
    """As in `# analyze: compare the two runs`."""
    first = "".join(text.split()[:1]).lower()
    return "=" not in first and "[" not in first and not nearest_names(first, KEYS, 0.8)


def _command_lines(source: Source) -> list[range]:
    """For each line, the indexes of the lines of the command that it belongs to or stands above."""
    commands: list[range] = []
    start = None
    for number, line in enumerate(source.lines):
        text = line.strip()
        if start is None and text and not text.startswith("#"):
            start = number
        if start is not None and not text.endswith("\\"):
            commands += [range(start, number + 1)] * (number + 1 - len(commands))
            start = None
    end = len(source.lines)
    return commands + [range(end if start is None else start, end)] * (len(source.lines) - len(commands))


def _read(source: Source, match: re.Match[str]) -> Facts:
    if len(match[1]) > MAX_DIRECTIVE_CHARACTERS:
        raise InputError(f"The directive is longer than {MAX_DIRECTIVE_CHARACTERS} characters, the limit.")
    text = re.split(r"\s(?:#|--\s)", match[1])[0]
    ignores: list[Ignore] = []
    for names in re.finditer(_IGNORE, text):
        start = match.start(1) + names.start(1)
        found = list(re.finditer(r"[^\s,]+", names[1]))
        if not found:
            raise InputError("ignore needs a rule's name, as in ignore[RULE].")
        ignores += (read_ignore(name[0], source.span(start + name.start(), start + name.end())) for name in found)
    try:
        words = shlex.split(re.sub(_IGNORE, "", text))
    except ValueError:
        raise InputError("A quote in the directive is never closed.") from None
    facts = Facts(ignore=tuple(ignores))
    for word in words:
        facts = _read_word(word).over(facts)
    return facts


def _read_word(word: str) -> Facts:
    key, _, text = word.partition("=")
    if word == "clean-env":
        return Facts(clean_env=True)
    if key.partition("[")[0] in ("ignore", "clean-env"):
        raise InputError(f"{word} should be {'ignore[RULE]' if key.startswith('ignore') else 'clean-env alone'}.")
    if key not in KEYS:
        raise unknown_key(key.partition("[")[0], KEYS)
    if not text:
        raise InputError(f"{key} needs a value, as in {key}=VALUE, with no blank around the sign.")
    if key == "with":
        return Facts(versions=read_versions([text]))
    if key == "env":
        return Facts(environment=read_environment([text]))
    if key == "framework":
        return Facts(framework=read_framework(text))
    count = read_count(key, text if (number := parse_number(text)) is None else number)
    if key == "gpus":
        return Facts(gpus=count)
    return Facts(dataset_size=count) if key == "dataset-size" else Facts(dataset_tokens=count)
