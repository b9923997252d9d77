"""Finds the program that loads a config which no script names, and evaluates it with that config."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from analyzer.diagnosis.project.config import Config
from analyzer.files import SCRIPT_ENDINGS, Workspace, stem_of
from analyzer.findings import Finding, Location, Severity
from analyzer.launch.model import Launch, Layout
from analyzer.python import read_program
from analyzer.python.evaluation import does_other_work
from analyzer.python.program import Program
from analyzer.settings.placeholders import may_be_placeholder
from analyzer.settings.store import Settings
from analyzer.shell.model import Command, Word
from analyzer.source import HOLE, Span

# The configs whose commands are borrowed, the most alike first.
_MAX_LENDERS = 5
# Stands for the config's path in a command, and for its name in one of Hydra's.
_PATH, _NAME = "\0path", "\0name"
_TRAINING_PROGRAM = r"(?:train|finetun|(?:^|/)main)[^/]*$"
_CONFIG_FLAG = (
    r"""add_argument\([^()]*?["']"""
    r"""(--(?:config|cfg|opt|yaml|conf)(?:[-_](?:file|path))?|config(?:_file|_path)?)["']"""
)


class _Loader(NamedTuple):
    entry: str
    arguments: tuple[str, ...]
    # Whether it is a command that the project gives for this very config, as opposed to one that is worked out.
    is_stated: bool = False


def loading_faults(config: Config) -> Iterator[Finding]:
    """What stops the program with this config, and not with the config that is most like it.

    That comparison leaves out what is the fault of the guessed command, or of the evaluation.
    """
    loader = next(_loaders(config), None)
    # A config that others build on need not be whole.
    if loader is None or does_other_work(loader.entry) or (config.users and not loader.is_stated):
        return
    start = config.document.spans[0]
    program = _evaluate(config, loader, config.path, start)
    if program and program.schema and program.failures:
        # The flags that the parser insists on get values that are not known.
        given = {word.partition("=")[0] for word in loader.arguments}
        needed = (program.schema.spellings(one) for one in program.schema.declarations if one.is_required)
        flags = (spellings[0] for spellings in needed if spellings and given.isdisjoint(spellings))
        more = (word for flag in flags if flag.startswith("-") for word in (flag, HOLE))
        loader = loader._replace(arguments=(*loader.arguments, *more))
        program = _evaluate(config, loader, config.path, start)
    faults = [one for one in _faults(program) if _is_configs(one, config, start)]
    faults = [one for one in faults if not _is_left_to_command(one, config, loader)]
    folder = os.path.dirname(config.path)
    others = (path for path in config.alike if _PATH in " ".join(loader.arguments) or os.path.dirname(path) == folder)
    if faults and (other := next(others, None)):
        control = _evaluate(config, loader, other, start)
        shared = {one.subject for one in _faults(control)}
        faults = [one for one in faults if not shared or (loader.is_stated and one.subject not in shared)]
    elif not loader.is_stated:
        return
    for finding in faults:
        premise = f"assuming that {loader.entry} loads this config"
        places = tuple(one for one in finding.locations if one.span != start)
        if not any(one.span.path == start.path for one in places):
            places = (Location(start), *places)
        yield finding._replace(severity=Severity.WARNING, locations=places, help=(*finding.help, premise))


def _loaders(config: Config) -> Iterator[_Loader]:
    """The surest comes first."""
    yield from _commands(config, config.path)
    repository = config.repository
    for other in config.alike[:_MAX_LENDERS]:
        yield from _commands(config, other)
    programs = (path for path in repository.mentioning("__main__", (".py",)) if re.search(_TRAINING_PROGRAM, path))
    found = [loader for path in programs for loader in _by_source(config, path)]
    # With several, the config may be for any of them.
    yield from found if len(found) == 1 else ()


def _commands(config: Config, named: str) -> Iterator[_Loader]:
    """Those that pass the config `named`: in its own comments, a script, a page or a docstring."""
    repository, name = config.repository, os.path.basename(named)
    for path in dict.fromkeys([named, *repository.mentioning(name, (*SCRIPT_ENDINGS, ".md", ".rst", ".py"))]):
        workspace = Workspace(repository.files, repository.absolute(path))
        lines = re.sub(r"\\[ \t\r]*\n[# \t]*", " ", repository.text(path)).split("\n")
        for line in (line for line in lines if name in line and len(line) < 5000):
            found = re.search(r"(?<!\S)([\w./-]+\.py) ([^|&;#`>]*)", line)
            entry = workspace.find(found[1]) if found else None
            if found and entry and not does_other_work(found[1]):
                arguments = tuple(_argument(word, named) for word in found[2].split())
                if any(_PATH in word for word in arguments):
                    yield _Loader(repository.relative(entry), arguments, is_stated=named == config.path)


def _argument(word: str, named: str) -> str:
    key, equals, value = word.replace('"', "").replace("'", "").rpartition("=")
    tail = re.sub(r".*\$[{(]?\w+[})]?", "", value).lstrip("./")
    if os.path.basename(value) == os.path.basename(named) and f"/{named}".endswith(f"/{tail}"):
        return key + equals + _PATH
    return key + equals + (HOLE if re.search(r"[$<{\[]", value) else value)


def _by_source(config: Config, entry: str) -> Iterator[_Loader]:
    """The way to give it the config is in its `@hydra.main` or its parser."""
    text = config.repository.text(entry)
    if does_other_work(entry):
        return
    if hydra := re.search(r"""hydra\.main\([^@]{0,200}?config_path ?= ?["']([^"']*)["']""", text):
        group = os.path.relpath(os.path.dirname(config.path) or ".", os.path.join(os.path.dirname(entry), hydra[1]))
        if group == ".":
            yield _Loader(entry, ("--config-name", _NAME))
        elif not group.startswith(".."):
            yield _Loader(entry, (f"{group}={_NAME}",))
    elif flag := re.search(_CONFIG_FLAG, text):
        yield _Loader(entry, (flag[1], _PATH) if flag[1].startswith("-") else (_PATH,))


def _evaluate(config: Config, loader: _Loader, path: str, place: Span) -> Program | None:
    """The command's words are put at `place`, since they stand in no file as they are."""
    repository = config.repository
    entry, file = (os.path.relpath(repository.absolute(one)) for one in (loader.entry, path))
    name = stem_of(path)
    program = Word(entry, place)
    words = tuple(Word(one.replace(_PATH, file).replace(_NAME, name), place) for one in loader.arguments)
    command = Command((program, *words), place, place, Workspace(repository.files, entry))
    return read_program(Launch(command, "python", program, False, words, Layout.unknown(), Settings()))


def _faults(program: Program | None) -> list[Finding]:
    failures = (*program.failures, *(check.failure for check in program.checks)) if program else ()
    return [failure.finding for failure in failures if failure]


def _is_configs(finding: Finding, config: Config, start: Span) -> bool:
    """Whether it is about an entry of the config, or about a key that the config lacks."""
    spans = [one.span for one in finding.locations if one.span.path.endswith(os.path.basename(config.path))]
    is_about_key = re.search("KeyError|AttributeError", finding.message)
    return any(span != start or is_about_key for span in spans)


def _is_left_to_command(finding: Finding, config: Config, loader: _Loader) -> bool:
    """Whether it is about an entry that is left open, or that the project's scripts override."""
    lines = (one.span.text for one in finding.locations if one.span.path == config.source.path)
    repository = config.repository
    for key, value in (found for line in lines for found in re.findall(r"""([\w-]+)["']? *[:=] *([^\s#,]+)""", line)):
        if value in ("null", "None", "~", "-1") or may_be_placeholder(value):
            return True
        if not loader.is_stated and repository.mentioning(f"{key}=", (*SCRIPT_ENDINGS, ".md")):
            return True
    return False
