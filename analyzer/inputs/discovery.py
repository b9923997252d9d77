"""Searching a folder for the files that may launch training."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

from analyzer.config.lookup import Configs, is_root
from analyzer.errors import InputError
from analyzer.files import Files
from analyzer.frameworks.registry import RECIPE_KEYS
from analyzer.gitignore import Rules, is_ignored, rules_in
from analyzer.inputs.embedded import prefilter
from analyzer.inputs.kinds import Kind, kind_by_name

# Every framework's recipes have one of these at the top level, and other YAML seldom has.
_RECIPE_KEY = rf"""\n["']?(?:{"|".join(RECIPE_KEYS)})["']?[ \t]*:"""


def discover(
    folder: str, files: Files, configs: Configs, on_unreadable: Callable[[InputError], None] = lambda _: None
) -> Iterator[str]:
    """Leaves out hidden folders, environments, links to folders, and what git ignores or the settings exclude."""
    pending = [(folder, _inherited_rules(folder, files))]
    tracked = cache(partial(_tracked_despite_rules, folder))
    while pending:
        folder, rules = pending.pop()
        names = _listing(folder, files, on_unreadable)
        if "pyvenv.cfg" in names or "conda-meta" in names:
            continue
        whole = os.path.abspath(folder)
        # A nested repository starts afresh.
        rules = (*(() if ".git" in names else rules), *rules_in(whole, files))
        inner = []
        for name in names:
            path = os.path.normpath(os.path.join(folder, name))
            is_folder = files.is_folder(path)
            if not (_is_searched_folder(path) if is_folder else _searched_kind(name)):
                continue
            entry = os.path.join(whole, name + "/" if is_folder else name)
            if is_ignored(entry, rules) and os.path.realpath(entry) not in tracked():
                continue
            if configs.excludes(path, is_folder):
                continue
            if is_folder:
                inner.append((path, rules))
            elif may_launch(path, files):
                yield path
        pending += reversed(inner)


def _tracked_despite_rules(folder: str) -> set[str]:
    """Git does not ignore a file that it already tracks, whatever .gitignore says. Their folders are among these."""
    from analyzer.git import Git, GitError

    try:
        git = Git(folder)
        names = git.fields("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    except GitError:
        return set()
    paths = (Path(git.root, name) for name in names)
    return {str(one) for path in paths for one in (path, *path.parents)}


def _listing(folder: str, files: Files, on_unreadable: Callable[[InputError], None]) -> list[str]:
    names = files.list_folder(folder)
    if not names:
        try:
            files.check_folder(folder)
        except InputError as error:
            on_unreadable(error)
    return names


def _is_searched_folder(path: str) -> bool:
    name = os.path.basename(path)
    return not name.startswith(".") and name != "node_modules" and not os.path.islink(path)


def _searched_kind(path: str) -> Kind | None:
    """Python, JSON and TOML are read only through the launches that name them, and logs only when asked for."""
    # macOS leaves a binary `._train.sh` beside each file that it copies to another system.
    kind = None if os.path.basename(path).startswith("._") else kind_by_name(path)
    return None if kind in (Kind.LOG, Kind.PYTHON) or path.lower().endswith((".json", ".toml")) else kind


def may_launch(path: str, files: Files) -> bool:
    """Whether it is a script, or shows signs of a training launch. Nothing is parsed, since most files have none."""
    kind = _searched_kind(path)
    if kind is None or not files.is_file(path):
        return False
    if kind is Kind.SCRIPT:
        return True
    if kind is Kind.NOTEBOOK:
        return _notebook_may_launch(path, files)
    text = files.text_of(path)
    if kind is Kind.RECIPE and re.search(_RECIPE_KEY, "\n" + text):
        return True
    if kind is Kind.RECIPE:
        return prefilter.is_job_file(text) and prefilter.mentions_training(text)
    if kind is Kind.MAKEFILE:
        # The launcher may stand in a variable, apart from its arguments.
        return prefilter.mentions_launcher(text) and prefilter.mentions_training(text)
    return (prefilter.has_launch(text) or prefilter.configures_script(text)) and prefilter.mentions_training(text)


def _notebook_may_launch(path: str, files: Files) -> bool:
    from analyzer.inputs.embedded.notebook.cells import read_saved

    try:
        with files.open(path) as stream:
            # Most of a large notebook is pictures, which need not be searched.
            text = re.sub(r'"image/\w+": *"[^"]*"', "", read_saved(path, b"", stream).text)
    except InputError:
        return False
    return prefilter.has_training_code(text) or (prefilter.has_launch(text) and prefilter.mentions_training(text))


def _inherited_rules(folder: str, files: Files) -> Rules:
    """From the folders above, within the repository. Rules that hide the folder itself yield to the user's wish."""
    chain = [os.path.abspath(folder)]
    while not is_root(chain[0], files):
        chain.insert(0, os.path.dirname(chain[0]))
    if os.path.dirname(chain[0]) == chain[0]:
        return ()
    rules = tuple(rule for parent in chain[:-1] for rule in rules_in(parent, files))
    return () if is_ignored(chain[-1] + "/", rules) else rules
