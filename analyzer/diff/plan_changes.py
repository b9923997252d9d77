"""How the plans of two runs differ."""

from __future__ import annotations

from analyzer.diagnosis.model import Starts
from analyzer.findings import listed
from analyzer.planning.plan import QUANTITIES
from analyzer.result.model import PlanChange
from analyzer.result.run import Figure, RunResult

UNKNOWN = "unknown"
# What is shown of a run that has no counterpart.
HEADLINES = ("world_size", "samples_per_step", "prompts_per_step", "total_steps", "starts")
# The first of each pair is left out where it merely repeats the second.
_REPEATS = {
    "data_parallel_size": "world_size",
    "prompts_per_step": "samples_per_step",
    "steps_per_epoch": "total_steps",
}


def figure_of(run: RunResult, name: str) -> Figure:
    """A log outranks the plan."""
    return run.observed[name] if run.observed[name].range else run.plan[name]


def describe_run(run: RunResult) -> dict[str, str]:
    """All that is compared, by name."""
    figures = {name: figure_of(run, name) for name in QUANTITIES}
    numbers = {name: str(figure) if figure.range else UNKNOWN for name, figure in figures.items()}
    checkpoints = figures["steps_per_checkpoint"]
    if run.starts is Starts.YES and not run.logs and not checkpoints.range and not checkpoints.needs:
        # No missing input would settle it, so the run does not save by steps.
        numbers["steps_per_checkpoint"] = "none"
    last_step = run.observed["last_step"]
    return {
        "framework": run.title,
        "data": listed((UNKNOWN if path == "?" else path for path in run.data), most=3) or UNKNOWN,
        **numbers,
        "starts": run.starts.value,
        "outcome": run.outcome.value if run.outcome else UNKNOWN,
        "last_step": str(last_step) if last_step.range else UNKNOWN,
    }


def summary_of(run: RunResult, is_new: bool) -> tuple[PlanChange, ...]:
    """The main figures of a run that is new or removed."""
    texts = describe_run(run)
    names = [name for name in HEADLINES if name not in _REPEATS or texts[name] != texts[_REPEATS[name]]]
    return tuple(
        PlanChange(name, _label(run, name), "" if is_new else texts[name], texts[name] if is_new else "")
        for name in names
        if texts[name] != UNKNOWN or name == "starts"
    )


def plan_changes(old: RunResult, new: RunResult) -> tuple[PlanChange, ...]:
    before, after = describe_run(old), describe_run(new)
    # Two logs that do not name their data may well have had different data.
    have_same_data = before["data"] == after["data"] and not (old.logs or new.logs)
    can_scale = have_same_data and Starts.NO not in (old.starts, new.starts)
    changes = {}
    for name in after:
        if _differs(name, old, before[name], new, after[name]):
            changes[name] = PlanChange(name, _label(new, name), before[name], after[name])
        elif can_scale and before[name] == after[name] == UNKNOWN and (ratio := _ratio(old, new, name)):
            changes[name] = PlanChange(name, _label(new, name), UNKNOWN, UNKNOWN, ratio)
    repeated = {name for name, other in _REPEATS.items() if _say_the_same(changes.get(name), changes.get(other))}
    return tuple(change for name, change in changes.items() if name not in repeated)


def _differs(name: str, old: RunResult, before: str, new: RunResult, after: str) -> bool:
    if before == after or {before, after} == {UNKNOWN, "none"}:
        return False
    if UNKNOWN not in (before, after):
        # A log seldom shows which of a framework's trainers wrote it.
        return name != "framework" or bool(old.logs) == bool(new.logs)
    if "no" in (before, after):
        return True
    # A figure that a script has lost is news. That a log omits it, or a failing launch never gets to it, is not.
    uninformed = old if before == UNKNOWN else new
    return not (old.logs or new.logs) and old.input is new.input and uninformed.starts is not Starts.NO


def _say_the_same(one: PlanChange | None, other: PlanChange | None) -> bool:
    return one is not None and other is not None and other._replace(name=one.name, label=one.label) == one


def _label(run: RunResult, name: str) -> str:
    return run.plan[name].label if name in QUANTITIES else name.replace("_", " ")


def _ratio(old: RunResult, new: RunResult, name: str) -> float | None:
    """From both runs' steps for the same made-up rows. None unless both grow with the rows, and by the same factor."""
    if name not in old.steps_at_probes or name not in new.steps_at_probes:
        return None
    few_before, many_before = old.steps_at_probes[name]
    few_after, many_after = new.steps_at_probes[name]
    if not (few_before and few_after and many_before and many_after) or few_before == many_before:
        return None
    ratio = float(many_after / many_before)
    is_steady = abs(few_after / few_before / ratio - 1) < 0.01
    return float(f"{ratio:.3g}") if is_steady and abs(ratio - 1) > 0.005 else None
