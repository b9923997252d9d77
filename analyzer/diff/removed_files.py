"""Finds the places where a script still names a file that the change deletes or renames."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from analyzer.diagnosis.change_rules import NAMED_FILE_REMOVED
from analyzer.diagnosis.model import Starts, Verdict
from analyzer.diff.named_configs import CONFIG_ENDINGS, configs_named_in, is_config
from analyzer.diff.repository import Changes
from analyzer.diff.side import LaunchKey
from analyzer.files import Files, Workspace
from analyzer.findings import Finding, Location, Severity
from analyzer.launch.checks.arguments import named_values, respelling
from analyzer.launch.checks.paths import MISSING_FILE, may_make
from analyzer.pipeline.targets import Target
from analyzer.repository import Repository
from analyzer.result.model import Analysis
from analyzer.shell.limits import SOURCE_NOT_FOUND
from analyzer.shell.model import Command
from analyzer.source import HOLE, Span

# Commands that do not need the files that they name to exist.
_NEED_NO_FILE = ("rm", "touch", "mkdir", "tee", "echo", "printf", "ls", "git", "wget", "curl", "ln", "cp", "mv")
# These say of the same line only that the file is missing.
_SUPERSEDED = (MISSING_FILE, SOURCE_NOT_FOUND)
_OUTPUT_KEY = r"(?i)(?:^|[-_.])(?:o|out|output|outdir|save|log|logging|logs|results?|cache|export)(?:$|[-_.])"


class _Mention(NamedTuple):
    text: str
    # Where it is used, then the variables that it came through.
    spans: tuple[Span, ...]
    # The files that it may stand for. A module's name has several.
    paths: tuple[str, ...]
    # Whether a launch cannot start without it.
    is_needed: bool


class RemovedFiles:
    """A check for `analyze`."""

    def __init__(self, changes: Changes, old_files: Files, files: Files) -> None:
        self._removed = {path for path, blob in changes.before.items() if blob and not files.is_file(path)}
        self._renamed = changes.renamed
        self._old_files = old_files
        # Only a word that ends in one of these is worth looking up.
        self._names = {name for path in self._removed for name in path.split(os.sep)}
        self._stopped: set[LaunchKey] = set()

    def marked(self, analysis: Analysis) -> Analysis:
        """With the runs that have lost a file that they need marked as failing, and each loss reported once."""
        runs = [
            run._replace(starts=Starts.NO, verdict=Verdict.FAILS) if LaunchKey.of_run(run) in self._stopped else run
            for run in analysis.runs
        ]
        lines = {_line_of(one.finding) for one in analysis.findings if one.finding.rule is NAMED_FILE_REMOVED}
        findings = [
            one
            for one in analysis.findings
            if one.finding.rule not in _SUPERSEDED or _line_of(one.finding) not in lines
        ]
        return analysis._replace(runs=runs, findings=findings)

    def __call__(self, target: Target) -> Iterator[Finding]:
        if not self._removed:
            return
        runs = {id(one.launch.command): one.launch.command for one in target.candidates if one.is_run}
        commands = {id(command): command for command in target.script.commands} | runs
        earlier: list[Command] = []
        for key, command in commands.items():
            if key in runs:
                yield from self._check_launch(command, earlier)
                continue
            if os.path.basename(command.words[0].text) not in _NEED_NO_FILE:
                for mention in _mentions(command):
                    yield from self._check(mention, command.workspace)
            earlier.append(command)
        for word in target.script.unsourced if commands else ():
            mention = _Mention(word.text, (word.span, *word.trail), (word.text,), is_needed=False)
            yield from self._check(mention, Workspace(next(iter(commands.values())).workspace.files, target.path))

    def _check_launch(self, command: Command, earlier: Sequence[Command]) -> Iterator[Finding]:
        workspace = command.workspace
        for mention in (*_mentions(command), *_mentions_in_configs(command)):
            old_path = self._lost_path(mention, workspace)
            if old_path is None:
                continue
            # A file that git now ignores, such as a private config, is made on each machine.
            project = Repository.around(workspace)
            may_come_otherwise = may_make(earlier, mention.text) or project.may_lack(project.relative(old_path))
            is_error = mention.is_needed and HOLE not in workspace.cwd and not may_come_otherwise
            if is_error:
                self._stopped.add(LaunchKey.of_command(command))
            yield self._finding(mention, old_path, is_error)

    def _check(self, mention: _Mention, workspace: Workspace) -> Iterator[Finding]:
        if old_path := self._lost_path(mention, workspace):
            yield self._finding(mention, old_path, is_error=False)

    def _lost_path(self, mention: _Mention, now: Workspace) -> str | None:
        """The file or folder that it led to before the change, if it leads to none now."""
        paths = [path for path in mention.paths if os.path.basename(os.path.normpath(path)) in self._names]
        before = Workspace(self._old_files, now.script, now.cwd)
        old_path = next(filter(None, (_find(path, before) for path in paths)), None)
        return None if old_path is None or any(_find(path, now) for path in mention.paths) else old_path

    def _finding(self, mention: _Mention, old_path: str, is_error: bool) -> Finding:
        new_path = self._renamed.get(os.path.realpath(old_path))
        what = f"renames {old_path} to {os.path.relpath(new_path)}" if new_path else f"deletes {old_path}"
        outcome = "the launch will fail" if is_error else "a file may be missing"
        new_text = _new_text(mention, os.path.realpath(old_path), new_path) if new_path else None
        # Any other path would need quotes.
        can_edit = new_text and re.fullmatch(r"[\w./+-]+", new_text)
        first, *trail = mention.spans
        return NAMED_FILE_REMOVED.finding(
            f"{outcome}: this change {what}, which is still named here",
            [Location(first), *(Location(span, "set here") for span in trail)],
            [f"write {new_text} instead" if new_text else f"restore {old_path}, or stop naming it here"],
            Severity.ERROR if is_error else Severity.WARNING,
            subject=old_path,
            fixes=respelling(mention.spans, mention.text, new_text, is_safe=True) if new_text and can_edit else (),
        )


def _line_of(finding: Finding) -> tuple[str, int, int, int]:
    span = finding.locations[0].span
    return span.path, span.line, span.cell, span.cell_line


def _find(path: str, workspace: Workspace) -> str | None:
    if os.path.normpath(os.path.join(workspace.cwd, path)) in workspace.written:
        return path
    if found := workspace.find(path):
        return found
    # Git keeps no empty folder, so nobody else will have it.
    folder = workspace.find_folder(path)
    return folder if folder and workspace.files.list_folder(folder) else None


def _mentions(command: Command) -> Iterator[_Mention]:
    """Whatever in a command may be the path of an input."""
    texts = [word.text for word in command.words]
    for name, text, spans in named_values(command.words):
        if HOLE not in text and (paths := _paths(name, text, texts)):
            is_needed = paths == (text,) and (text.endswith(".py") or is_config(name, text))
            yield _Mention(text, spans, paths, is_needed)


def _mentions_in_configs(command: Command) -> Iterator[_Mention]:
    for config in configs_named_in(command):
        for key, value in config.entries.items():
            for item in value.data if isinstance(value.data, list) else [value]:
                if isinstance(item.data, str) and item.spans and (paths := _paths(key, item.data, ())):
                    # A config may hold paths that this run never opens, but DeepSpeed's file is opened at the start.
                    yield _Mention(item.data, item.spans, paths, is_needed="deepspeed" in key)


def _paths(key: str, text: str, words: Sequence[str]) -> tuple[str, ...]:
    """The input files that a value may stand for."""
    if not text or text.startswith("-"):
        return ()
    if text.endswith(".py"):
        return (text,)
    if key in ("m", "module"):
        stem = text.replace(".", "/")
        return tuple(f"{root}{stem}{ending}" for root in ("", "src/") for ending in (".py", "/__main__.py"))
    if key in ("config-name", "cn"):
        name = text if text.endswith(CONFIG_ENDINGS) else f"{text}.yaml"
        return tuple(os.path.join(folder, name) for folder in _hydra_folders(words))
    # A bare word, such as `train` in `swift train`, is seldom a path even if a folder has that name.
    is_path = "." in text or "/" in text or re.search(r"(?i)(?:dir|path|folder|root|file)s?$", key)
    return (text,) if is_path and not re.search(_OUTPUT_KEY, key) else ()


def _hydra_folders(words: Sequence[str]) -> list[str]:
    """Hydra's config path is relative to the entry script."""
    texts = [part for word in words for part in word.split("=", 1)]
    options = ("--config-path", "-cp", "--config-dir", "-cd")
    given = [texts[index + 1] for index, text in enumerate(texts[:-1]) if text in options]
    homes = ["", *(os.path.dirname(text) for text in texts if text.endswith(".py"))]
    return [os.path.join(home, folder) for home in homes for folder in given or ("", "conf", "config", "configs")]


def _new_text(mention: _Mention, old_path: str, new_path: str) -> str | None:
    """The new path, relative to the same folder as the old one was."""
    if mention.paths != (mention.text,):
        return None
    written = os.path.normpath(mention.text)
    if os.path.isabs(written) or not old_path.endswith(os.sep + written):
        if os.path.dirname(old_path) != os.path.dirname(new_path):
            return None
        return os.path.join(os.path.dirname(mention.text), os.path.basename(new_path))
    prefix = "./" if mention.text.startswith("./") else ""
    return prefix + os.path.relpath(new_path, old_path.removesuffix(written))
