"""What a reader found to be true of a file in a public repository, and whether `analyze` agrees."""

import enum
import json
import posixpath
import tempfile
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from repositories import Clone, Json, MeasureError, Report, analyze


class Mark(enum.Enum):
    CAUGHT = "caught"
    MISSED = "missed"
    RIGHT = "right"
    UNKNOWN = "unknown"
    WRONG = "wrong"


@dataclass(frozen=True)
class Grade:
    mark: Mark
    reason: str = ""


@dataclass(frozen=True)
class Label:
    name: str
    repo: str
    kind: str
    path: str
    arguments: list[str]

    def check_out(self, clone: Clone, commit: str, folder: Path) -> None:
        clone.unpack(commit, folder)
        # Without this, a slip in the list would count as a miss, or as a fault that the fix removed.
        if not (folder / self.path).is_file():
            raise MeasureError(f"{self.name}: {self.repo} has no {self.path} at {commit}")


@dataclass(frozen=True)
class Fix(Label):
    """A fault that stands at `lines` of the file in the commit `parent`, and that the commit `fix` mends."""

    parent: str
    fix: str
    lines: list[int]

    marks = (Mark.CAUGHT, Mark.MISSED)
    mark_without_report = Mark.MISSED

    def grade(self, clone: Clone, program: Path) -> Grade:
        """A fault is caught if an error or a warning points at it, and the fix makes that finding go away."""
        before, after = (self.alarms(clone, commit, program) for commit in (self.parent, self.fix))
        removed = Counter(map(wording, before)) - Counter(map(wording, after))
        at_fault = [finding for finding in before if any_at(finding["locations"], self.path, self.lines)]
        for finding in at_fault:
            if wording(finding) in removed:
                return Grade(Mark.CAUGHT, wording(finding))
        if at_fault:
            return Grade(Mark.MISSED, f"the fix leaves {wording(at_fault[0])}")
        return Grade(Mark.MISSED, f"no error or warning at {self.path}:{self.lines[0]}")

    def alarms(self, clone: Clone, commit: str, program: Path) -> list[Json]:
        with tempfile.TemporaryDirectory() as folder:
            self.check_out(clone, commit, Path(folder))
            report = analyze(program, self.arguments, Path(folder))
        return [finding for finding in report.findings if finding["severity"] in ("error", "warning")]


@dataclass(frozen=True)
class Launch(Label):
    """A training command that starts at `line` of the file, and the quantities that it has."""

    commit: str
    line: int
    expected: dict[str, float]

    marks = (Mark.RIGHT, Mark.UNKNOWN, Mark.WRONG)
    mark_without_report = Mark.UNKNOWN

    def grade(self, clone: Clone, program: Path) -> Grade:
        """One wrong value makes the launch wrong, whatever else is right or unknown."""
        with tempfile.TemporaryDirectory() as folder:
            self.check_out(clone, self.commit, Path(folder))
            lines = command_lines(Path(folder, self.path), self.line)
            runs = self.runs_at(lines, analyze(program, self.arguments, Path(folder)))
        if not runs:
            return Grade(Mark.UNKNOWN, f"no run at {self.path}:{self.line}")
        found = [(name, run["plan"].get(name, {}).get("value")) for run in runs for name in self.expected]
        for name, value in found:
            if value not in (None, self.expected[name]):
                return Grade(Mark.WRONG, f"{name} is {value}, not {self.expected[name]}")
        for name, value in found:
            if value is None:
                return Grade(Mark.UNKNOWN, f"{name} is not known")
        return Grade(Mark.RIGHT)

    def runs_at(self, lines: range, report: Report) -> list[Json]:
        """A command that calls another script has its run there, so the places of the run's settings count too."""
        runs = [run for run in report.runs if any_at([run, *places_of_settings(run)], self.path, lines)]
        # A script's only run is its launch wherever it is placed. A README's may be another of its commands.
        if not runs and len(report.runs) == 1 and self.kind != "readme":
            return report.runs
        return runs


def wording(finding: Json) -> str:
    return f"{finding['rule']}: {finding['message']}"


def places_of_settings(run: Json) -> list[Json]:
    return [place for quantity in run["plan"].values() for place in quantity.get("locations", [])]


def any_at(places: list[Json], path: str, lines: Collection[int]) -> bool:
    return any(
        place["line"] <= line <= (place.get("end_line") or place["line"])
        for place in places
        if place["line"] and posixpath.normpath(place["path"]) == posixpath.normpath(path)
        for line in lines
    )


def command_lines(file: Path, first: int) -> range:
    """The line, and those that backslashes join to it."""
    last = first
    for text in file.read_bytes().split(b"\n")[first - 1 :]:
        if not text.rstrip().endswith(b"\\"):
            break
        last += 1
    return range(first, last + 1)


def read_labels(path: Path) -> list[Fix | Launch]:
    labels = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), start=1):
        try:
            if line.strip():
                labels.append(label_from(json.loads(line)))
        except KeyError as error:
            raise MeasureError(f"{path}:{number}: the key {error} is missing") from error
        except (ValueError, TypeError, IndexError) as error:
            raise MeasureError(f"{path}:{number}: not a label: {error}") from error
    if not labels:
        raise MeasureError(f"{path} holds no labels")
    return labels


def label_from(record: Json) -> Fix | Launch:
    common = {key: record[key] for key in ("name", "repo", "kind")}
    if "fix" in record:
        if not record["lines"]:
            raise ValueError("`lines` is empty")
        return Fix(
            **common,
            path=record["path"],
            arguments=record.get("args", [record["path"]]),
            parent=record["parent"],
            fix=record["fix"],
            lines=record["lines"],
        )
    if not record["expect"]["plan"]:
        raise ValueError("`expect.plan` is empty")
    return Launch(
        **common,
        path=record["args"][0],
        arguments=record["args"],
        commit=record["commit"],
        line=record["line"],
        expected=record["expect"]["plan"],
    )
