"""Two analyses to what differs between them: each run's numbers, and the findings that are new."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import pairwise

from analyzer.diagnosis.model import Starts
from analyzer.findings import Finding, listed
from analyzer.pipeline.collect import line_words
from analyzer.planning.plan import QUANTITIES
from analyzer.result.model import Analysis, Difference, Reported, Row, RunChange
from analyzer.result.run import RunResult

_UNKNOWN = "unknown"
# A run of a sweep is looked for among this many of its neighbours in the base.
_REACH = 32
# A quantity that says nothing more where it equals the other.
_TWINS = {
    "data_parallel_size": "world_size",
    "prompts_per_step": "samples_per_step",
    "steps_per_epoch": "total_steps",
}
# What is shown of a run that has no counterpart.
HEADLINES = ("world_size", "samples_per_step", "prompts_per_step", "total_steps", "starts")

# Gives a path of either side as it is called now.
_Home = Callable[[str], str]


def subtract(head: Analysis, base: Analysis, name: str, renamed: Mapping[str, str]) -> Analysis:
    """The head's analysis with only what is new."""

    def home(path: str) -> str:
        return renamed.get(whole := os.path.abspath(path), whole)

    changes = []
    # A script that cannot be analyzed any more has not lost its runs.
    is_complete = not head.problems and not head.faults
    for old, new in _paired(base.runs, head.runs, home):
        if not (run := new or (old if is_complete else None)):
            continue
        status = "changed" if old and new else "new" if new else "removed"
        if rows := _changed_rows(old, new) if old and new else _lone_rows(run, is_new=old is None):
            changes.append(RunChange(status, run.span, run.title, tuple(rows)))
    fresh, known, fixed = _sorted_findings(head, base, home)
    return head._replace(
        findings=fresh,
        credentials=head.credentials | base.credentials,
        problems=[problem for problem in head.problems if problem not in base.problems],
        difference=Difference(name, changes, known, fixed if is_complete else []),
    )


def _sorted_findings(head: Analysis, base: Analysis, home: _Home) -> tuple[list[Reported], ...]:
    """New, old and fixed. A finding is old if the base has one as bad with the same line or the same message."""

    def kind(finding: Finding) -> tuple[str, str, str]:
        return finding.rule.name, finding.subject, home(finding.locations[0].span.path)

    def raised(runs: Sequence[RunResult]) -> set[tuple[str, tuple[str, str, str]]]:
        return {(home(run.path), kind(one)) for run in runs for one in run.findings}

    # A shared file's finding is reported once, and is new if it has come to hold for one more script.
    spread = {each for _, each in raised(head.runs) - raised(base.runs)}
    fresh, fixed = dict(enumerate(head.findings)), dict(enumerate(base.findings))
    traits: tuple[Callable[[Finding], Hashable], ...] = (line_words, lambda finding: finding.message)
    for trait in traits:
        waiting: dict[Hashable, list[int]] = {}
        for index, one in fixed.items():
            waiting.setdefault((kind(one.finding), trait(one.finding)), []).append(index)
        for index, one in list(fresh.items()):
            if matches := waiting.get((kind(one.finding), trait(one.finding))):
                earlier = fixed.pop(matches.pop(0))
                if earlier.finding.severity >= one.finding.severity and kind(one.finding) not in spread:
                    del fresh[index]
    # One that has only changed its wording and its line is not fixed.
    remaining = {kind(one.finding) for one in fresh.values()}
    gone = [one for one in fixed.values() if kind(one.finding) not in remaining]
    # Nor is one that a new failure hides.
    failing = {home(run.path) for run in head.runs if run.starts is Starts.NO} if fresh else set()
    gone = [one for one in gone if one.run is None or home(base.runs[one.run].path) not in failing]
    return [*fresh.values()], [one for index, one in enumerate(head.findings) if index not in fresh], gone


def _paired(
    before: Sequence[RunResult], after: Sequence[RunResult], home: _Home
) -> Iterator[tuple[RunResult | None, RunResult | None]]:
    """Within a script, the runs whose commands are most alike belong together."""
    scripts: dict[str, tuple[list[RunResult], list[RunResult]]] = {}
    for side, runs in ((1, after), (0, before)):
        for run in runs:
            scripts.setdefault(home(run.path), ([], []))[side].append(run)
    for old, new in scripts.values():
        old_words, new_words = ([{*pairwise(run.words)} for run in runs] for runs in (old, new))
        reach = _REACH + abs(len(old) - len(new))
        distances = sorted(
            (len(words ^ old_words[earlier]), abs(index - earlier), index, earlier)
            for index, words in enumerate(new_words)
            for earlier in range(max(0, index - reach), min(len(old), index + reach + 1))
        )
        left, partners = dict(enumerate(old)), {}
        for _, _, index, earlier in distances:
            if index not in partners and earlier in left:
                partners[index] = left.pop(earlier)
        yield from ((partners.get(index), run) for index, run in enumerate(new))
        yield from ((run, None) for run in left.values())


def _lone_rows(run: RunResult, is_new: bool) -> list[Row]:
    texts = describe_run(run)
    names = [name for name in HEADLINES if texts[name] != texts.get(_TWINS.get(name, ""))]
    names = [name for name in names if texts[name] != _UNKNOWN or name == "starts"]
    return [
        Row(name, _label(run, name), "" if is_new else texts[name], texts[name] if is_new else "") for name in names
    ]


def _changed_rows(old: RunResult, new: RunResult) -> list[Row]:
    before, after = describe_run(old), describe_run(new)
    is_comparable = before["data"] == after["data"] and Starts.NO not in (old.starts, new.starts)
    scaling = ("steps_per_epoch", "total_steps") if is_comparable else ()
    rows = {}
    for name in after:
        # A launch that stops early has no numbers to compare.
        is_cut = any(
            one.starts is Starts.NO and texts[name] == _UNKNOWN for one, texts in ((old, before), (new, after))
        )
        if before[name] != after[name] and not is_cut and {before[name], after[name]} != {_UNKNOWN, "none"}:
            rows[name] = Row(name, _label(new, name), before[name], after[name])
        elif name in scaling and after[name] == before[name] == _UNKNOWN and (ratio := _ratio(old, new, name)):
            rows[name] = Row(name, _label(new, name), _UNKNOWN, _UNKNOWN, ratio)
    return [row for name, row in rows.items() if _TWINS.get(name) not in rows or rows[_TWINS[name]][2:] != row[2:]]


def describe_run(run: RunResult) -> dict[str, str]:
    """All that is compared, by name."""
    plan, data = run.plan, listed((_UNKNOWN if path == "?" else path for path in run.data), most=3)
    numbers = {name: str(plan[name]) if plan[name].range else _UNKNOWN for name in QUANTITIES}
    if run.starts is Starts.YES and not plan["steps_per_checkpoint"].range and not plan["steps_per_checkpoint"].needs:
        # Nothing would settle it: the run does not save by steps.
        numbers["steps_per_checkpoint"] = "none"
    return {"framework": run.title, "data": data or _UNKNOWN, **numbers, "starts": run.starts.value}


def _label(run: RunResult, name: str) -> str:
    return run.plan[name].label if name in QUANTITIES else name


def _ratio(old: RunResult, new: RunResult, name: str) -> float | None:
    """From both runs' steps for the same made-up rows. None unless both grow with the rows, and by the same factor."""
    few_before, many_before = old.steps_at_probes.get(name, (None, None))
    few_after, many_after = new.steps_at_probes.get(name, (None, None))
    if not (few_before and few_after and many_before and many_after) or few_before == many_before:
        return None
    ratio = float(many_after / many_before)
    is_steady = abs(few_after / few_before / ratio - 1) < 0.01
    return float(f"{ratio:.3g}") if is_steady and abs(ratio - 1) > 0.005 else None
