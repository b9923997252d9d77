"""Searching a folder for scripts and recipes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from analyzer.config.lookup import Configs, is_root
from analyzer.errors import InputError
from analyzer.files import Files
from analyzer.inputs.kinds import RECIPE_ENDINGS, SCRIPT_ENDINGS

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# Every framework's recipes have one of these at the top level, and other YAML seldom has.
_RECIPE_KEY = (
    r"""\n["']?(?:\w*batch_size|model_name_or_path|base_model|num_train_epochs|gradient_accumulation_steps"""
    r"""|learning_rate|trainer|train_type|tuner_type)["']?[ \t]*:"""
)
# Each with the absolute folder that its patterns start from, outermost first.
_Rules = tuple[tuple[str, "GitIgnoreSpec"], ...]


def discover(folder: str, files: Files, configs: Configs) -> Iterator[str]:
    """Leaves out hidden folders, environments, links to folders, and what git ignores or the settings exclude."""
    pending = [(folder, _inherited_rules(folder, files))]
    while pending:
        folder, rules = pending.pop()
        names = files.list_folder(folder)
        if "pyvenv.cfg" in names or "conda-meta" in names:
            continue
        whole = os.path.abspath(folder)
        rules = (*(() if ".git" in names else rules), *_own_rules(whole, files))
        inner = []
        for name in names:
            path = os.path.normpath(os.path.join(folder, name))
            is_folder = files.is_folder(path)
            if is_folder and (name.startswith(".") or name == "node_modules" or os.path.islink(path)):
                continue
            if not is_folder and not name.lower().endswith(SCRIPT_ENDINGS + RECIPE_ENDINGS):
                continue
            if _is_ignored(os.path.join(whole, name) + "/" * is_folder, rules) or configs.excludes(path, is_folder):
                continue
            if is_folder:
                inner.append((path, rules))
            elif may_launch(path, files):
                yield path
        pending += reversed(inner)


def may_launch(path: str, files: Files) -> bool:
    """Whether it is a script, or looks like a recipe. Nothing is parsed, since most YAML files are no recipes."""
    if path.lower().endswith(SCRIPT_ENDINGS):
        return files.is_file(path)
    return path.lower().endswith(RECIPE_ENDINGS) and bool(re.search(_RECIPE_KEY, "\n" + text_of(path, files)))


def text_of(path: str, files: Files) -> str:
    """Nothing, if it is no readable text."""
    try:
        return files.read(path).text if files.is_file(path) else ""
    except InputError:
        return ""


def _inherited_rules(folder: str, files: Files) -> _Rules:
    """From the folders above, within the repository. Rules that hide the folder itself yield to the user's wish."""
    chain = [os.path.abspath(folder)]
    while not is_root(chain[0], files):
        chain.insert(0, os.path.dirname(chain[0]))
    if os.path.dirname(chain[0]) == chain[0]:
        return ()
    rules = tuple(rule for parent in chain[:-1] for rule in _own_rules(parent, files))
    return () if _is_ignored(chain[-1] + "/", rules) else rules


def _own_rules(folder: str, files: Files) -> _Rules:
    text = "\n".join(text_of(os.path.join(folder, name), files) for name in (".git/info/exclude", ".gitignore"))
    lines = [line for line in text.splitlines() if line and not line.startswith("#")]
    if not lines:
        return ()
    from pathspec import GitIgnoreSpec

    patterns = GitIgnoreSpec([])
    for line in lines:
        # Git too passes over a pattern that is not valid.
        with suppress(ValueError, re.error):
            patterns += GitIgnoreSpec.from_lines([line])
    return ((folder, patterns),)


def _is_ignored(path: str, rules: _Rules) -> bool:
    """The nearest file that has a say decides."""
    verdicts = (patterns.check_file(path[len(folder) + 1 :]).include for folder, patterns in reversed(rules))
    return next((verdict for verdict in verdicts if verdict is not None), False)
