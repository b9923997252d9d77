"""The releases that a project asks for: in the script's own `pip install` lines, or in the files beside it."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial, reduce

from analyzer.errors import InputError
from analyzer.files import Files, Workspace
from analyzer.frameworks.registry import VERSION_FILES
from analyzer.releases import Clue, Range, Strength, package_name
from analyzer.shell.model import Command, Word
from analyzer.source import Source, Span

MAX_INCLUDED_FILES = 16
_REQUIREMENT = r"[A-Za-z][\w.-]*(?:\[[\w, .-]*\])? *[<>=~!][<>=~!\w.*+, ]*[\w*]"
_LOCKED = r'(?m)^name = "(?P<name>[\w.-]+)"\s+(?P<pin>version = "(?P<version>[\w.+!]+)")'
# For each kind of file, where a requirement stands on a line. The most exact kinds come first.
_FILES = (
    (r".*requirement.*\.txt", rf"^\s*({_REQUIREMENT})\s*(?:$|#|\\|--)"),
    (r"(?:uv|poetry)\.lock", ""),
    (r"(?:environment|env|conda).*\.ya?ml", rf"^\s*- *[\"']?({_REQUIREMENT})[\"']?\s*(?:$|#)"),
    (r"pyproject\.toml|setup\.py", rf"[\"']({_REQUIREMENT})[\"']"),
    (r"setup\.cfg", rf"^(?:\s+|install_requires *= *)({_REQUIREMENT})\s*(?:$|#)"),
)

# By package: what each place says. None is a place that names the package and pins nothing, as a git URL does.
_Mentions = dict[str, list[Clue | None]]


def read_pins(commands: Sequence[Command], workspace: Workspace, packages: Collection[str]) -> list[Clue]:
    """For each package, what the nearest place that names it says. Places that contradict each other say nothing."""
    wanted = frozenset(packages)
    mentions: _Mentions = {}
    for command in commands:
        # A later installation replaces an earlier one, unless either may not have run.
        for package, clues in _gather(_installed(command), wanted).items():
            mentions[package] = [*mentions.get(package, ()), *clues] if command.branches else clues
    files = workspace.files
    for folder in workspace.folders():
        mentions = files.cached(("pins", folder, wanted), partial(_read_folder, files, folder, wanted)) | mentions
    return [clue for clues in mentions.values() for clue in _agreed(clues)]


def may_pin(path: str) -> bool:
    name = os.path.basename(path).lower()
    return any(re.fullmatch(pattern, name) for pattern, _ in _FILES)


def _agreed(mentions: list[Clue | None]) -> list[Clue]:
    clues = [clue for clue in mentions if clue]
    if len(clues) < len(mentions) or reduce(Range.meet, (clue.releases for clue in clues)).is_empty:
        return []
    return list({clue.releases: clue for clue in reversed(clues)}.values())


def _gather(found: Iterable[tuple[str, Clue | None]], wanted: Collection[str]) -> _Mentions:
    mentions: _Mentions = {}
    for package, clue in found:
        if package in wanted:
            mentions.setdefault(package, []).append(clue)
    return mentions


def _pin(requirement: str, span: Span) -> Iterator[tuple[str, Clue | None]]:
    if "git+" in requirement:
        named = re.search(r"([\w.-]{1,80})(?:\[[\w, ]*\])? *@ *git\+|#egg=([\w.-]+)", requirement)
        named = named or re.search(r"git\+\w+://[^/\s]+/[^/\s]+/([\w-]+)", requirement)
        if named:
            yield package_name(named[named.lastindex or 0]), None
        return
    # Conda's `name=1.2=build` means `name==1.2.*`.
    requirement = re.sub(r"^([\w.-]+)=([\d.*]+)(?:=[\w.]+)?$", r"\1==\2", requirement)
    try:
        clue = Clue.parse(requirement, Strength.PINNED, span)
    except ValueError:
        return
    yield clue.package, clue


def _installed(command: Command) -> Iterator[tuple[str, Clue | None]]:
    words = _install_arguments(command.words)
    upgrades = any(word.text in ("-U", "--upgrade") for word in words)
    for before, word in zip((None, *words), words, strict=False):
        if before and before.text in ("-r", "--requirement", "-c", "--constraint"):
            yield from _included(command.workspace, word.text)
        elif attached := re.match(r"(?:--requirement=|-r)(.+)", word.text):
            yield from _included(command.workspace, attached[1])
        elif upgrades and re.fullmatch(r"\w[\w.-]*(?:\[.*\])?", word.text):
            yield package_name(word.text.partition("[")[0]), None
        else:
            yield from _pin(word.text, word.span)


def _install_arguments(words: Sequence[Word]) -> Sequence[Word]:
    texts = [os.path.basename(word.text) for word in words[:6]]
    if "install" in texts[1:] and texts[0].startswith(("pip", "python", "uv")):
        place = texts.index("install", 1)
        if any(re.fullmatch(r"pip[\d.]*", text) for text in texts[:place]):
            return words[place + 1 :]
    return ()


def _included(workspace: Workspace, path: str) -> Iterator[tuple[str, Clue | None]]:
    """A requirements file, and those that it names."""
    pending = [path]
    for _ in range(MAX_INCLUDED_FILES):
        if not pending:
            return
        try:
            source = workspace.read(path := pending.pop())
        except InputError:
            continue
        if source:
            yield from _listed(source, _FILES[0][1])
            names = re.findall(r"(?m)^(?:-r|--requirement)[ =]*(\S+)", source.text)
            pending += [os.path.join(os.path.dirname(path), name) for name in names]


def _read_folder(files: Files, folder: str, wanted: frozenset[str]) -> _Mentions:
    names = files.list_folder(folder)
    mentions: _Mentions = {}
    likely = [name for name in names if name.lower().endswith((".txt", ".lock", "ml", "setup.py", "setup.cfg"))]
    for file_pattern, pattern in reversed(_FILES) if likely else ():
        paths = (os.path.join(folder, name) for name in likely if re.fullmatch(file_pattern, name.lower()))
        sources = filter(None, (_read(files, path) for path in paths))
        found = (pin for source in sources for pin in (_listed(source, pattern) if pattern else _locked(source)))
        mentions |= _gather(found, wanted)
    if "setup.py" in names or "pyproject.toml" in names:
        mentions |= _gather(_own_version(files, folder, wanted), wanted)
    return mentions


def _read(files: Files, path: str) -> Source | None:
    try:
        return files.read(os.path.normpath(path)) if files.is_file(path) else None
    except InputError:
        return None


def _listed(source: Source, pattern: str) -> Iterator[tuple[str, Clue | None]]:
    for index, line in enumerate(source.lines):
        code = re.split(r"(?:^|\s)#", line)[0] if "#" in line else line
        if "git+" in code:
            yield from _pin(code, source.line_span(index))
        elif "=" in code or "<" in code or ">" in code:
            for match in re.finditer(pattern, code):
                yield from _pin(match[1], source.span(*(source.offset(index, end) for end in match.span(1))))


def _locked(source: Source) -> Iterator[tuple[str, Clue | None]]:
    for match in re.finditer(_LOCKED, source.text):
        yield from _pin(f"{match['name']}=={match['version']}", source.span(*match.span("pin")))


def _own_version(files: Files, folder: str, wanted: frozenset[str]) -> Iterator[tuple[str, Clue | None]]:
    for package in wanted & VERSION_FILES.keys():
        for name in VERSION_FILES[package]:
            # A file at the top could be any project's.
            homes = (os.path.join(folder, home, package) for home in ("", "src"))
            source = (
                _read(files, os.path.join(folder, name)) if "/" in name or any(map(files.is_folder, homes)) else None
            )
            match = source and re.search(r"""(?m)(?:\A|^(?:__version__|VERSION) = ["'])(\d+\.\d[\w.]*)""", source.text)
            if source and match:
                yield from _pin(f"{package}=={match[1]}", source.span(*match.span(1)))
                break
