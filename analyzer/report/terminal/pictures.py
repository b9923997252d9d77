"""One step, and the whole run, as pictures that read without colour."""

from __future__ import annotations

import math
from collections.abc import Iterator

from analyzer.diagnosis.job_status import State
from analyzer.report.terminal.page import Page
from analyzer.result.run import RunResult
from analyzer.values import counted

_MOST_RANKS, _MOST_PASSES = 8, 4
_LABEL_WIDTH = 15
_PROMPT_COLOURS = ("cyan", "magenta", "green", "yellow")
_POSITIONS = {State.FINISHED: "finished", State.STALLED: "stalled", State.DEAD: "died"}


def _abridged(count: int, most: int) -> list[int | None]:
    return list(range(count)) if count <= most else [*range(most - 2), None, count - 1]


def draw_step(page: Page, run: RunResult) -> None:
    """Which prompts each GPU trains on in each micro-batch. It is drawn where a prompt has several completions."""
    plan = run.plan
    names = ("data_parallel_size", "grad_accumulation_steps", "micro_batch_size", "group_size")
    ranks, passes, size, group = (plan[name].integer for name in names)
    if not (ranks and passes and size and group) or group < 2 or (ranks * passes * size) % group:
        return
    completions = ranks * passes * size
    if completions > (plan["samples_per_step"].number or completions):
        # The step does not fill the update that the settings describe.
        return

    def prompts(rank: int | None, turn: int | None) -> tuple[str, str]:
        if rank is None or turn is None:
            return "…", "dim"
        start = (rank * passes + turn if run.deals_whole_shares else turn * ranks + rank) * size
        first, last = start // group + 1, (start + size - 1) // group + 1
        return f"p{first}" if first == last else f"p{first}-{last}", _PROMPT_COLOURS[first % len(_PROMPT_COLOURS)]

    width = max(len(prompts(ranks - 1, passes - 1)[0]), len(str(ranks))) + 2
    columns = _abridged(ranks, max(3, min(_MOST_RANKS, (page.width - _LABEL_WIDTH - 5) // width)))
    whole = "step" if plan["updates_per_step"].number in (None, 1) else "optimizer update"
    samples = "sequences" if "sequences" in plan["samples_per_step"].label else "completions"
    page.gap()
    page.paragraph(
        ["  "],
        f"One {whole} trains on {counted(completions // group, 'prompts')} (p1…) × {group} {samples}. "
        f"Each GPU takes {counted(size, samples)} per micro-batch, for example:",
    )
    page.line(
        (f"  {'GPU':>{_LABEL_WIDTH}}" + "".join(f"{'…' if rank is None else rank:>{width}}" for rank in columns), "dim")
    )
    for turn in _abridged(passes, _MOST_PASSES):
        row = (prompts(rank, turn) for rank in columns)
        label = "…" if turn is None else f"micro-batch {turn + 1}"
        page.line((f"  {label:>{_LABEL_WIDTH}}", "dim"), *((f"{text:>{width}}", style) for text, style in row))


def draw_time_line(page: Page, run: RunResult, is_axis: bool = False) -> None:
    """`is_axis` says that a curve stands right above it."""
    plan, observed = run.plan, run.observed
    total = observed["total_steps"].integer or plan["total_steps"].integer
    if not total or total < 2:
        return
    length = max(10, min(60, page.width - len(str(total)) - 12))
    line = ["─"] * length
    legend = []

    def place(step: int) -> int:
        return min(length - 1, max(0, (step * length - 1) // total))

    if (warmup := plan["warmup_steps"].integer or 0) > 0:
        line[: place(warmup) + 1] = "/" * (place(warmup) + 1)
        legend.append(f"/ warm-up to step {warmup}")
    if 0 < (interval := plan["steps_per_checkpoint"].integer or 0) <= total:
        # More checkpoints than there is room for would hide the rest.
        for step in range(interval, total + 1, interval * math.ceil(total // interval / (length // 3))):
            line[place(step)] = "|"
        legend.append(f"| checkpoint every {interval}")
    for mark, step, event in _events(run):
        line[place(step)] = mark
        legend.append(f"{mark} {event} step {step}")
    if legend and not is_axis:
        page.gap()
    if legend or is_axis:
        page.line("  step 0 ", "".join(line), f" {total}")
        fits = len("   ".join(legend)) + 9 <= page.width
        for text in ["   ".join(legend)] if fits and legend else legend:
            page.line(" " * 9, (text, "dim"))


def _events(run: RunResult) -> Iterator[tuple[str, int, str]]:
    """The mark, the step and the legend's words for each thing that a log shows."""
    ending = _POSITIONS.get(run.job.state) if run.job else None
    if run.job and run.job.resumed_at:
        yield ">", run.job.resumed_at, "resumed from"
    # A run that has stopped advancing will not meet its time limit at this pace.
    if run.pace and run.pace.last_affordable_step is not None and not ending:
        yield "X", run.pace.last_affordable_step, "time limit near"
    if (step := run.observed["last_step"].integer or 0) > 0:
        yield "●", step, f"{ending or 'currently'} at"
