"""Measures how many real launch faults `analyze` catches, and how many real launches it gets right.

python tools/recall.py candidates CLONES [OWNER/NAME...] > candidates.jsonl
python tools/recall.py score CLONES LIST.jsonl

CLONES holds a clone of each repository, bare or not, in a folder named owner+name. Nothing in them is run.

`candidates` prints the small commits that edit a launch script or a recipe, with their diffs. Read those without
running `analyze`, and write a line for each fault that could be known from the repository's own files:

  {"name": ..., "repo": "owner/name", "kind": ..., "parent": COMMIT, "fix": COMMIT, "path": ..., "lines": [12]}

`lines` are those of the fault in `parent`. An optional `args` replaces `path` as the arguments of `analyze`.
Keep the diffs to yourself: they are other people's code, and some hold credentials.

`score` also takes launches. The first of `args` is the file, `line` is where the command starts, and `kind` is
"script" or "readme":

  {"name": ..., "repo": "owner/name", "kind": "script", "commit": COMMIT, "args": ["train.sh", "--gpus", "8"],
   "line": 3, "expect": {"plan": {"world_size": 8, "samples_per_step": 128}}}
"""

import argparse
import dataclasses
import json
import sys
from collections import Counter
from pathlib import Path

from fixing_commits import candidates
from labels import Fix, Grade, Launch, Mark, read_labels
from repositories import INSTALLED_ANALYZE, Clone, MeasureError, NoReport


def print_candidates(options: argparse.Namespace) -> None:
    names = options.names or sorted(folder.name.replace("+", "/") for folder in options.clones.glob("*+*"))
    if not names:
        raise MeasureError(f"{options.clones} holds no folder named owner+name")
    for clone in [Clone.find(options.clones, name) for name in names]:
        for candidate in candidates(clone, options.max_files, options.max_lines):
            print(json.dumps(dataclasses.asdict(candidate)))


def print_score(options: argparse.Namespace) -> None:
    labels = read_labels(options.list)
    # A score over a part of the list would mislead, so every clone must be there before the work starts.
    clones = {label.repo: Clone.find(options.clones, label.repo) for label in labels}
    marks_by_kind: dict[str, Counter[Mark]] = {}
    for label in labels:
        result = grade(label, clones[label.repo], options.analyze.absolute())
        marks_by_kind.setdefault(label.kind, Counter())[result.mark] += 1
        if options.each:
            print(": ".join(filter(None, (label.name, result.mark.value, result.reason))), flush=True)
    columns = [mark for mark in Mark if any(mark in label.marks for label in labels)]
    print(f"| kind | labelled | {' | '.join(mark.value for mark in columns)} |")
    print(f"| --- |{' --: |' * (len(columns) + 1)}")
    for kind, marks in (*sorted(marks_by_kind.items()), ("all", sum(marks_by_kind.values(), Counter()))):
        print(f"| {kind} | {marks.total()} | {' | '.join(str(marks[mark]) for mark in columns)} |")


def grade(label: Fix | Launch, clone: Clone, program: Path) -> Grade:
    try:
        return label.grade(clone, program)
    except NoReport as error:
        print(f"warning: {label.name}: {error}", file=sys.stderr)
        return Grade(label.mark_without_report, str(error))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)

    mine = commands.add_parser("candidates", help="list the commits that may fix a launch")
    mine.add_argument("clones", type=Path)
    mine.add_argument("names", nargs="*", metavar="OWNER/NAME", help="default: every clone")
    mine.add_argument("--max-files", type=int, default=12, help="in a commit (default: %(default)s)")
    mine.add_argument("--max-lines", type=int, default=10, help="added or removed in a file (default: %(default)s)")
    mine.set_defaults(action=print_candidates)

    score = commands.add_parser("score", help="score `analyze` on a list of fixes or launches")
    score.add_argument("clones", type=Path)
    score.add_argument("list", type=Path)
    score.add_argument("--analyze", type=Path, default=INSTALLED_ANALYZE, help="default: the one beside this Python")
    score.add_argument("--each", action="store_true", help="also print each label's grade, and why")
    score.set_defaults(action=print_score)
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    try:
        options.action(options)
    except (MeasureError, OSError, UnicodeDecodeError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
