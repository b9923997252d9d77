"""Edits of a text that keep every character's place in the user's file."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from analyzer.files import Workspace
from analyzer.source import HOLE, Excerpt, Part, Source, Span

# What takes a match's place: a text that stands for it, parts from elsewhere, or None to leave it.
Replacement = str | list[Part] | None

_FILE_NAME = r"[\w./~+-]+\.(?:ya?ml|json|py|sh|toml)\b"
_CHANGE_OF_FOLDER = r"(?m)(?:^|(?<=[;&(]))[ \t]*cd[ \t]+(?P<folder>[\w./~+-]+)"


def whole(source: Source) -> Part:
    return source.part(0, len(source.text))


def made_up(text: str, place: Part) -> Part:
    """A text of ours, reported at the place of the user's text that it stands for."""
    # Texts of equal length would be matched character by character.
    end = place.end - 1 if len(text) == place.end - place.start else place.end
    return Part(text, place.source, place.start, end)


def placed_at(text: str, place: Span) -> Part:
    """A text that was worked out, all of which is reported at one place."""
    return Part(text, _Place(place), 0, 0)


class _Place(Source):
    def __init__(self, place: Span) -> None:
        super().__init__(place.path, "")
        self._place = place

    def span(self, start: int, end: int) -> Span:
        return self._place


def before(text: str, part: Part) -> Part:
    """Punctuation of ours, placed at the start of a part."""
    return Part(text, part.source, part.start, part.start)


def after(text: str, part: Part) -> Part:
    return Part(text, part.source, part.end, part.end)


def line_part(source: Source, index: int, column: int = 0) -> Part:
    """A line from a column on, without its line end."""
    line = source.lines[index].rstrip("\r")
    return source.part(source.offset(index, min(column, len(line))), source.offset(index, len(line)))


def as_lines(path: str, lines: Iterable[Part]) -> Excerpt:
    return Excerpt(path, (part for line in lines for part in (line, after("\n", line))))


def in_subshell(part: Part) -> list[Part]:
    """The closing bracket gets a line of its own, past any comment or last backslash."""
    return [before("( ", part), part, after("\n\n)\n", part)]


def substituted(source: Source, pattern: str, replace: Callable[[re.Match[str]], Replacement]) -> Source:
    parts: list[Part] = []
    done = 0
    for match in re.finditer(pattern, source.text):
        if (new := replace(match)) is not None:
            parts.append(source.part(done, match.start()))
            parts += [made_up(new, source.part(*match.span()))] if isinstance(new, str) else new
            done = match.end()
    return Excerpt(source.path, [*parts, source.part(done, len(source.text))]) if parts else source


def file_names(text: str) -> list[str]:
    """The scripts and configs that a text names, in order."""
    words = (word for word in re.split(r"[^\w./~+-]+", text) if "." in word and len(word) < 500)
    return list(dict.fromkeys(match[0] for word in words if (match := re.match(_FILE_NAME, word, re.ASCII))))


def under_their_names(text: str, files: Mapping[str, Source]) -> dict[str, Source]:
    """The files that a text names, and those that these name, each under the path that is written there.

    `files` are by base name, since a notebook or a bug report does not say from which folder it runs.
    """
    found: dict[str, Source] = {}
    pending = [text]
    while pending:
        for name in map(os.path.normpath, file_names(pending.pop())):
            if name not in found and (source := files.get(os.path.basename(name))):
                found[name] = source
                pending.append(source.text)
    return found


def with_folders_at_hand(source: Source, workspace: Workspace) -> Source:
    """Instructions `cd` into a fresh clone or a hosted machine's folder. Its tail is looked for in the repository."""

    current = ""

    def replace(match: re.Match[str]) -> Replacement:
        nonlocal current
        written = match["folder"]
        if current and workspace.find_folder(onward := os.path.normpath(os.path.join(current, written))):
            current = onward
            return None
        current = folder = folder_at_hand(written, workspace)
        return None if folder == written else f" cd {folder}"

    return substituted(source, _CHANGE_OF_FOLDER, replace)


def folder_at_hand(written: str, workspace: Workspace) -> str:
    """The longest tail of a path that is a folder of the repository, or else a HOLE."""
    return next((tail for tail in _tails(written) if workspace.find_folder(tail)), HOLE)


def _tails(path: str) -> Iterator[str]:
    names = path.rstrip("/").split("/")
    if names[0]:
        yield path
    yield from ("/".join(names[start:]) for start in range(1, len(names)))
