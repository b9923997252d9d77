"""What the readers share: opening a run's files, noting the damaged ones, and giving each fact its place."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, BinaryIO

from analyzer.errors import InputError, reason_of
from analyzer.files import Files
from analyzer.logs.records import RunRecord, Unread
from analyzer.source import Span
from analyzer.values import MAX_NUMBER, Origin, Value, show

MAX_JSON_BYTES = 64 * 2**20
MAX_SETTINGS = 5000
_MAX_DEPTH = 12
_MAX_SHOWN = 200
_LFS_POINTER = b"version https://git-lfs"

Reader = Callable[["RunFile"], RunRecord]


class RunFile:
    """One file that is being read."""

    def __init__(self, path: str, files: Files) -> None:
        self.path = path
        self.files = files
        # Why only a part could be read, as in "its last record is cut off".
        self.damage = ""

    def open(self) -> BinaryIO:
        with self.files.open(self.path) as stream:
            head = stream.read(len(_LFS_POINTER))
        if head == _LFS_POINTER:
            raise InputError(f"{self.path} is a Git LFS pointer, not the file itself: run `git lfs pull`.")
        if not head:
            raise InputError(f"{self.path} is empty.")
        return self.files.open(self.path)

    def text(self) -> str:
        if self.files.size(self.path) > MAX_JSON_BYTES:
            raise InputError(f"{self.path} is larger than {MAX_JSON_BYTES // 2**20} MiB, the limit for a run's record.")
        with self.open() as stream:
            data = stream.read()
        return data.decode(json.detect_encoding(data), errors="replace")

    def json(self, hook: Callable[[dict[str, Any]], Any] | None = None) -> tuple[dict[str, Any], str]:
        """The file's object, and its text."""
        text = self.text()
        try:
            document = json.loads(text, object_hook=hook)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self.path} is not valid JSON: it is damaged, or still being written.") from error
        if not isinstance(document, dict):
            raise InputError(f"{self.path} holds no JSON object.")
        return document, text

    def yaml(self) -> Value:
        from analyzer.settings.documents import read_document

        self.open().close()
        return read_document(self.files.read(self.path))

    def span(self, key: str, data: object, line: int = 1) -> Span:
        """A fact's place. Its text is the fact alone, since the file's line may be binary or hold personal details."""
        text = f"{key}: {show(data)}"[:_MAX_SHOWN]
        return Span(self.path, line, 1, line, len(text) + 1, text)

    def fact(self, key: str, data: object, line: int = 1) -> Value:
        return Value(data, Origin.OBSERVED, (self.span(key, data, line),))

    def counts(self, **found: tuple[str, object, int]) -> dict[str, Value]:
        """Quantities, each from its key in the file, its value and its line. What is no count is left out."""
        return {
            name: self.fact(key, count, line)
            for name, (key, data, line) in found.items()
            if (count := count_of(data)) is not None and (count or name == "last_step")
        }

    def settings(self, tree: Mapping[Any, Any], line: int | Callable[[str], int] = 1) -> dict[str, Value]:
        """`line` is that of them all, or gives each dotted key's."""
        entries = zip(_flattened(tree), range(MAX_SETTINGS), strict=False)
        return {
            key: self.fact(key, data, line if isinstance(line, int) else line(key)).but(key=key)
            for (key, data), _ in entries
        }

    def yaml_settings(self, entries: Mapping[str, Value]) -> dict[str, Value]:
        from analyzer.settings.documents import flatten
        from analyzer.values import plain

        flat = flatten(Value(dict(entries)))
        return self.settings({key: plain(value) for key, value in flat.items()}, lambda key: flat[key].spans[0].line)


class Reading:
    """Reads the files of one run, and goes on past those that it cannot read."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.unread: list[Unread] = []

    def read(self, path: str, reader: Reader) -> list[RunRecord]:
        """The file's record, or none if the file is absent or unreadable."""
        if not self.files.is_file(path):
            return []
        file, span = RunFile(path, self.files), Span(path, 1, 1, 1, 1)
        try:
            record = reader(file)
        except (InputError, OSError) as error:
            self.note(path, error)
            return []
        if file.damage:
            self.unread.append(Unread(span, f"{path} was read only in part: {file.damage}.", is_partly_read=True))
        return [record]

    def note(self, path: str, error: InputError | OSError) -> None:
        reason = f"{path} cannot be read: {reason_of(error)}." if isinstance(error, OSError) else str(error)
        self.unread.append(Unread(Span(path, 1, 1, 1, 1), reason))


def _flattened(tree: Mapping[Any, Any], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, object]]:
    for name, data in tree.items():
        key = f"{prefix}{name}"
        if isinstance(data, dict):
            if depth < _MAX_DEPTH:
                yield from _flattened(data, f"{key}.", depth + 1)
        elif isinstance(data, list | tuple):
            yield key, show([item for item in data[:_MAX_SHOWN] if isinstance(item, str | int | float)])
        elif isinstance(data, str):
            # Hydra saves its config with the interpolations unresolved.
            if "${" not in data and data != "???":
                yield key, data
        elif data is None or isinstance(data, bool) or number_of(data) is not None:
            yield key, data


def number_of(data: object) -> float | None:
    """The number, unless it is a truth value, NaN, infinite or absurdly large."""
    is_number = isinstance(data, int | float) and not isinstance(data, bool)
    return data if is_number and isinstance(data, int | float) and abs(data) < MAX_NUMBER else None


def count_of(data: object) -> int | None:
    number = number_of(data)
    return int(number) if number is not None and number >= 0 and number == int(number) else None


def is_nan(data: object) -> bool:
    return math.isnan(data) if isinstance(data, float) else data in ("nan", "NaN")


def line_of_key(text: str, key: str) -> int:
    """The line of a JSON key's last mention, since Trainer writes its history before most of its own keys."""
    return text.count("\n", 0, max(text.rfind(f'"{key.rpartition(".")[2]}"'), 0)) + 1


def newest(names: list[str], pattern: str) -> tuple[str, int] | None:
    """Of the names that match, the one whose first group is the largest number, with that number."""
    found = [(name, int(match[1])) for name in names if (match := re.fullmatch(pattern, name))]
    return max(found, key=lambda one: one[1], default=None)
