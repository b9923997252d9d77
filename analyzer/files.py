"""The one interface through which files are read."""

from __future__ import annotations

import os
import re
import stat
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from itertools import product
from typing import BinaryIO, TypeVar

import webencodings

from analyzer.errors import InputError, reason_of
from analyzer.source import HOLE, Source

MAX_TEXT_BYTES = 4 * 2**20
MAX_WAIT_FOR_WRITER_SECONDS = 2
MAX_TAIL = 12
SCRIPT_ENDINGS = (".sh", ".bash", ".slurm", ".sbatch", ".pbs")
# Data is never guessed at: a sample in the repository would stand in for the real set.
_CODE_OR_CONFIG = r"\.(?:py|ya?ml|toml)$|(?:config|deepspeed|zero|\bds|fsdp)[^/]*(?:/[^/]*)?\.json$"
Result = TypeVar("Result")


class Files(ABC):
    """A tree of files: the disk, or a git revision. Paths are absolute or relative to the working folder."""

    @abstractmethod
    def is_file(self, path: str) -> bool:
        """Whether this is a regular file. A FIFO or a device is not, since reading one may never end."""

    @abstractmethod
    def is_folder(self, path: str) -> bool: ...

    @abstractmethod
    def list_folder(self, path: str) -> list[str]:
        """The names in a folder, sorted; none if it cannot be listed."""

    @abstractmethod
    def size(self, path: str) -> int: ...

    @abstractmethod
    def open(self, path: str) -> BinaryIO:
        """Raises InputError if the file cannot be read."""

    def read(self, path: str) -> Source:
        """A script or a config, whole. Raises InputError if it is unreadable, too large or not text."""
        with self.open(path) as stream:
            return decode(path, stream.read(MAX_TEXT_BYTES + 1))

    def text_of(self, path: str) -> str:
        """Empty if it is no readable text."""
        try:
            return self.read(path).text if self.is_file(path) else ""
        except InputError:
            return ""

    def check_folder(self, path: str) -> None:  # noqa: B027
        """Raises InputError if the folder cannot be listed."""

    def idle_seconds(self, path: str) -> float | None:
        """The time since the file was last written. None where that is not known, as in a git revision."""
        return None

    def cached(self, key: Hashable, work: Callable[[], Result]) -> Result:
        """What `work` makes of these files. A bare tree works it out each time; a Context keeps it for one analysis."""
        return work()

    def standard_input(self) -> BinaryIO:
        raise InputError("Standard input cannot be read here.")


class Overlay(Files):
    """Another tree's files and folders, opened in a way of its own."""

    def __init__(self, tree: Files) -> None:
        self._tree = tree

    def is_file(self, path: str) -> bool:
        return self._tree.is_file(path)

    def is_folder(self, path: str) -> bool:
        return self._tree.is_folder(path)

    def list_folder(self, path: str) -> list[str]:
        return self._tree.list_folder(path)

    def check_folder(self, path: str) -> None:
        self._tree.check_folder(path)

    def size(self, path: str) -> int:
        return self._tree.size(path)

    def idle_seconds(self, path: str) -> float | None:
        return self._tree.idle_seconds(path)


def decode(path: str, data: bytes) -> Source:
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"{path} is larger than {MAX_TEXT_BYTES // 2**20} MiB, the limit for a script or a config.")
    text, _ = webencodings.decode(data, "utf-8")
    if "\0" in text:
        raise InputError(f"{path} is not text: it is a binary file, or UTF-16 without a byte order mark.")
    return Source(path, text)


class DiskFiles(Files):
    """The disk. With `confined_to`, whatever lies outside that folder, also through a link, does not exist."""

    def __init__(self, confined_to: str | None = None) -> None:
        self._root = os.path.realpath(confined_to) if confined_to is not None else None

    def _allows(self, path: str) -> bool:
        if "\0" in path:
            return False
        return self._root is None or os.path.commonpath([self._root, os.path.realpath(path)]) == self._root

    def is_file(self, path: str) -> bool:
        return self._allows(path) and os.path.isfile(path)

    def is_folder(self, path: str) -> bool:
        return self._allows(path) and os.path.isdir(path)

    def list_folder(self, path: str) -> list[str]:
        try:
            return sorted(os.listdir(path)) if self._allows(path) else []
        except OSError:
            return []

    def check_folder(self, path: str) -> None:
        try:
            os.scandir(path).close()
        except OSError as error:
            raise InputError(f"{path} cannot be read: {reason_of(error)}.") from error

    def size(self, path: str) -> int:
        return os.path.getsize(path) if self.is_file(path) else 0

    def idle_seconds(self, path: str) -> float | None:
        return time.time() - os.path.getmtime(path) if self.is_file(path) else None

    def open(self, path: str) -> BinaryIO:
        if not self._allows(path):
            raise InputError(f"{path} lies outside the checkout.")
        try:
            return open(path, "rb", opener=_open_pipe if stat.S_ISFIFO(os.stat(path).st_mode) else None)
        except OSError as error:
            raise InputError(f"{path} cannot be read: {reason_of(error)}.") from error


def _open_pipe(path: str, flags: int) -> int:
    """A plain `open` waits for ever for a writer. This way, a pipe that gets none reads as empty."""
    from select import select

    descriptor = os.open(path, flags | os.O_NONBLOCK)
    select([descriptor], [], [], MAX_WAIT_FOR_WRITER_SECONDS)
    os.set_blocking(descriptor, True)
    return descriptor


class Workspace:
    """Finds the files that a script names.

    `cwd` is where the script has moved to: "" at the start, relative or absolute after a `cd`, and with a HOLE
    when that is not known. `written` holds the files that the script itself has made so far, by normalised path.
    """

    def __init__(self, files: Files, script: str, cwd: str = "", written: Mapping[str, Source] | None = None) -> None:
        self.files = files
        self.script = script
        self.cwd = cwd
        self.written = written or {}

    def read(self, path: str) -> Source | None:
        """The file's text, or None if it is not at hand. Raises InputError if it is there but unreadable."""
        if made := self.written.get(os.path.normpath(os.path.join(self.cwd, path))):
            return made
        found = self.find(path)
        return self.files.read(found) if found else None

    def find(self, path: str) -> str | None:
        return next(iter(self.matches(path)), None) or self.guess(path)

    def matches(self, path: str) -> list[str]:
        """The files that a path names, depending on the folder that the script is started in."""
        key = ("matches", os.path.dirname(self.script), self.cwd, path)
        return self.files.cached(key, lambda: list(dict.fromkeys(filter(self.files.is_file, self.candidates(path)))))

    def guess(self, path: str) -> str | None:
        """The repository's own script or config, where a path on another machine ends as the repository's does."""
        whole = os.path.normpath(os.path.join(self.cwd, path))
        is_elsewhere = whole.startswith(("/", HOLE))
        if not is_elsewhere or not (whole.endswith(SCRIPT_ENDINGS) or re.search(_CODE_OR_CONFIG, whole)):
            return None
        key = ("guess", os.path.dirname(self.script), self.cwd, path)
        return self.files.cached(key, lambda: self._find_by_tail(whole, path))

    def _find_by_tail(self, whole: str, path: str) -> str | None:
        if os.path.isabs(whole) and self.files.is_folder(os.path.dirname(whole)):
            return None
        parts, folders = whole.split("/")[-MAX_TAIL:], self.folders()
        for start, folder in product(range(1, len(parts)), folders):
            tail, before = "/".join(parts[start:]), parts[start - 1]
            # A bare name says little, unless what stands before it is this folder's name or a variable.
            is_in_folder = tail == path or is_clone_of(before, folder)
            is_telling = "/" in tail or is_in_folder or (before == HOLE and tail.endswith(".py"))
            if is_telling and HOLE not in tail and self.files.is_file(found := os.path.join(folder, tail)):
                return _shortest(found)
        return None

    def find_folder(self, path: str) -> str | None:
        return next(filter(self.files.is_folder, self.candidates(path)), None)

    def folders(self) -> list[str]:
        """The script's folder and its parents up to the repository's root, or else up to the working folder."""
        return self.files.cached(("folders", self.script), self._folders)

    def _folders(self) -> list[str]:
        folder = os.path.dirname(os.path.abspath(self.script))
        chain = [folder]
        while not self._is_repository(folder):
            if (parent := os.path.dirname(folder)) == folder:
                here = os.getcwd()
                chain = chain[: chain.index(here) + 1 if here in chain else 1]
                break
            chain.append(folder := parent)
        return chain if os.path.isabs(self.script) else [os.path.relpath(folder) for folder in chain]

    def _is_repository(self, folder: str) -> bool:
        marker = os.path.join(folder, ".git")
        return self.files.is_folder(marker) or self.files.is_file(marker)

    def candidates(self, path: str) -> Iterator[str]:
        """Where the path leads from the working folder, from the script's folder and from each one above that."""
        if not path or HOLE in path:
            return
        if "/../" in path:
            # `$(pwd)/../X` is looked for as `../X` is, since the script may be started in any of its folders.
            path = path.removeprefix(f"{os.getcwd()}/")
        if os.path.isabs(path):
            yield _shortest(path)
            return
        # After a `cd` to somewhere unknown, the repository is still the likeliest place.
        moved = path if HOLE in self.cwd else os.path.join(self.cwd, path)
        yield _shortest(moved)
        for folder in self.folders():
            yield _shortest(os.path.join(folder, moved))


def is_clone_of(name: str, folder: str) -> bool:
    """Whether the folder is a copy of the repository `name`. It may be called `NAME-main` or `OWNER+NAME` too."""
    own = os.path.basename(os.path.abspath(folder))
    return bool(name) and bool(re.search(rf"(?i)(?:^|\+){re.escape(name)}(?:$|[-.])", own))


def stem_of(path: str) -> str:
    """The file's name without its ending."""
    return os.path.splitext(os.path.basename(path))[0]


def _shortest(path: str) -> str:
    """Paths under the working folder are reported relative to it."""
    relative = os.path.relpath(path)
    return os.path.normpath(path) if relative.startswith(os.pardir) else relative
