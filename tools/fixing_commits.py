"""Finds the commits that are worth reading for a fixed launch fault: small edits of launch scripts and recipes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from repositories import SCRIPT_SUFFIXES, Clone, MeasureError

RECIPE_SUFFIXES = (".yaml", ".yml", ".json")
# Files with these suffixes also serve CI, packaging and data, so a file must name a training setting to count.
TRAINING_WORDS = r"learning.rate|[-._ ]lr[ =:]|epoch|batch.size|torchrun|accelerate launch|deepspeed|train[a-z_]*\.py"


@dataclass(frozen=True)
class Candidate:
    repo: str
    parent: str
    fix: str
    subject: str
    # The launch scripts and recipes that the commit edits a little, each with its diff.
    diffs: dict[str, str]
    # A commit that also changes other files often adds a feature, and the launch was sound before it.
    other_files: int


def candidates(clone: Clone, max_files: int, max_lines: int) -> Iterator[Candidate]:
    """Newest first. The message plays no part, since many fixes are called "update"."""
    log = clone.git("log", "--no-merges", "--min-parents=1", "--no-renames", "--name-status", "--format=%x00%H %P %s")
    for entry in log.split("\0")[1:]:
        heading, *changes = filter(None, entry.split("\n"))
        fix, parent, subject = heading.split(" ", 2)
        edited = [change[2:] for change in changes if change.startswith("M\t")]
        paths = [path for path in edited if is_script_or_recipe(path)]
        if not paths or len(changes) > max_files:
            continue
        diffs = {path: diff for path in paths if (diff := small_edit(clone, parent, fix, path, max_lines))}
        if diffs:
            yield Candidate(clone.name, parent, fix, subject, diffs, len(changes) - len(paths))


def is_script_or_recipe(path: str) -> bool:
    # Hidden folders, such as .github, hold the configuration of other tools.
    return path.endswith(SCRIPT_SUFFIXES + RECIPE_SUFFIXES) and not path.startswith(".")


def small_edit(clone: Clone, parent: str, fix: str, path: str, max_lines: int) -> str | None:
    """The file's diff, if the file is about training and few of its lines change."""
    try:
        before = clone.git("cat-file", "blob", f"{parent}:{path}")
        if not re.search(TRAINING_WORDS, before):
            return None
        diff = clone.git("diff-tree", "--patch", "--unified=1", parent, fix, "--", f":(literal){path}")
    except MeasureError:
        # The clone was made with a limit on the size of files, and no recipe is that large.
        return None
    _, marker, rest = diff.partition("\n@@")
    hunks = (marker + rest).lstrip()
    changed = [line for line in hunks.split("\n") if line.startswith(("+", "-"))]
    return hunks if 0 < len(changed) <= max_lines else None
