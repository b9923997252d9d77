"""Finds the places where a script still names a file that the change deletes or renames."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from analyzer.diagnosis.change_rules import NAMED_FILE_REMOVED
from analyzer.diagnosis.model import Starts, Verdict
from analyzer.diff.named_configs import CONFIG_ENDINGS, configs_named_in, is_config, keyed_words
from analyzer.diff.repository import Changes
from analyzer.diff.side import LaunchKey
from analyzer.files import Files, Workspace
from analyzer.findings import Edit, Finding, Fix, Location, Severity
from analyzer.pipeline.targets import Target
from analyzer.result.model import Analysis
from analyzer.shell.model import Command
from analyzer.source import HOLE, Span

# Commands that do not need the files that they name to exist.
_NEED_NO_FILE = ("rm", "touch", "mkdir", "tee", "echo", "printf", "ls", "git", "wget", "curl", "ln", "cp", "mv")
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
        """With the runs that have lost a file that they need marked as failing."""
        runs = [
            run._replace(starts=Starts.NO, verdict=Verdict.FAILS) if LaunchKey.of_run(run) in self._stopped else run
            for run in analysis.runs
        ]
        return analysis._replace(runs=runs)

    def __call__(self, target: Target) -> Iterator[Finding]:
        if not self._removed:
            return
        runs = {id(one.launch.command): one.launch.command for one in target.candidates if one.is_run}
        commands = {id(command): command for command in target.script.commands} | runs
        # What the commands so far have named, and so may have made.
        earlier: set[str] = set()
        for key, command in commands.items():
            if key in runs or os.path.basename(command.words[0].text) not in _NEED_NO_FILE:
                is_sure = key in runs and HOLE not in command.workspace.cwd
                for mention in _mentions(command, follows_configs=key in runs):
                    may_be_made = os.path.basename(mention.text) in earlier
                    for finding in self._check(mention, command.workspace, is_sure and not may_be_made):
                        if finding.severity is Severity.ERROR:
                            self._stopped.add(LaunchKey.of_command(command))
                        yield finding
            if key not in runs:
                texts = (*(word.text for word in command.words), *command.outputs)
                earlier.update(os.path.basename(text.rpartition("=")[2]) for text in texts)

    def _check(self, mention: _Mention, now: Workspace, is_sure: bool) -> Iterator[Finding]:
        paths = [path for path in mention.paths if os.path.basename(os.path.normpath(path)) in self._names]
        before = Workspace(self._old_files, now.script, now.cwd)
        old_path = next(filter(None, (before.find(path) or before.find_folder(path) for path in paths)), None)
        if old_path is None or not _exists(old_path, Workspace(self._old_files, now.script)):
            return
        if any(_exists(path, now) for path in mention.paths):
            return
        is_error = is_sure and mention.is_needed
        new_path = self._renamed.get(os.path.realpath(old_path))
        what = f"renames {old_path} to {os.path.relpath(new_path)}" if new_path else f"deletes {old_path}"
        outcome = "the launch will fail" if is_error else "a file may be missing at the start"
        new_text = _new_text(mention, os.path.realpath(old_path), new_path) if new_path else None
        first, *trail = mention.spans
        yield NAMED_FILE_REMOVED.finding(
            f"{outcome}: this change {what}, which is still named here",
            [Location(first), *(Location(span, "set here") for span in trail)],
            [f"write {new_text} instead" if new_text else f"restore {old_path}, or stop naming it here"],
            Severity.ERROR if is_error else Severity.WARNING,
            subject=old_path,
            fixes=_fixes(mention, new_text) if new_text else (),
        )


def _exists(path: str, workspace: Workspace) -> bool:
    is_written = os.path.normpath(os.path.join(workspace.cwd, path)) in workspace.written
    # Git keeps no empty folder, so nobody else will have it.
    folder = workspace.find_folder(path)
    return is_written or bool(workspace.find(path)) or bool(folder and workspace.files.list_folder(folder))


def _mentions(command: Command, follows_configs: bool) -> Iterator[_Mention]:
    """Whatever may be the path of an input, in the command and in the configs that it names."""
    texts = [word.text for word in command.words]
    for word, (key, text) in zip(command.words, keyed_words(texts), strict=True):
        if word.known and (paths := _paths(key, text, texts)):
            is_needed = paths == (text,) and (text.endswith(".py") or is_config(key, text))
            yield _Mention(text, (word.span, *word.trail), paths, is_needed)
    for config in configs_named_in(texts, command.workspace) if follows_configs else ():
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


def _fixes(mention: _Mention, new_text: str) -> Iterator[Fix]:
    """Only where the old path is written out in one piece, and the new one needs no quotes."""
    for span in mention.spans if re.fullmatch(r"[\w./+-]+", new_text) else ():
        start = span.text.find(mention.text, span.column - 1, span.end_column - 1)
        if start >= 0 and span.line == span.end_line:
            place = span._replace(column=start + 1, end_column=start + 1 + len(mention.text))
            yield Fix(f"write {new_text} for {mention.text}", (Edit(place, new_text),), is_safe=True)
            return
