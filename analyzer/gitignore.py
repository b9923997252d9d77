"""What a repository's ignore files leave out."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from analyzer.files import Files

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# Each with the absolute folder that its patterns start from, outermost first.
Rules = tuple[tuple[str, "GitIgnoreSpec"], ...]


def rules_in(folder: str, files: Files) -> Rules:
    """The rules that stand in this folder, which is given as an absolute path."""
    return files.cached(("ignore rules", folder), lambda: _read_rules(folder, files))


def _read_rules(folder: str, files: Files) -> Rules:
    text = "\n".join(files.text_of(os.path.join(folder, name)) for name in (".git/info/exclude", ".gitignore"))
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


def is_ignored(path: str, rules: Rules) -> bool:
    """The nearest file that has a say decides. A folder's path ends in a slash."""
    verdicts = (patterns.check_file(path[len(folder) + 1 :]).include for folder, patterns in reversed(rules))
    return next((verdict for verdict in verdicts if verdict is not None), False)
