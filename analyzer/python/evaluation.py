"""Evaluates a launch's entry script."""

from __future__ import annotations

import gc
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from analyzer.launch.model import Launch, Layout
from analyzer.python.interpreter.machine import Invocation, Machine
from analyzer.python.interpreter.paths import Finished, OutOfSteps, PathEnded
from analyzer.python.libraries import FunctionModel
from analyzer.python.limits import MAX_STEPS, MAX_STEPS_OF_OTHER_WORK, MAX_SURVEY_STEPS, MAX_SURVEY_STEPS_TO_TRAINER
from analyzer.python.sources import Code, entry_source, parse

# Each level of the program's nesting takes several of ours.
_PYTHON_DEPTH = 3_000
_OTHER_WORK = re.compile(
    r"eval|(?<![a-z])(?:test|gen|vis)(?![a-z])|infer|predict|generat|sampl|demo|serve|convert|export|merge|extract"
    r"|process|prepare|visuali|plot|chat|download"
)
_TRAINING = re.compile(r"train|tun(?:e|ing)|sft|dpo|ppo|grpo|fit|distill")
_TRAINING_TEXT = re.compile(
    r"(?<!pre)[tT]rain|pretrain(?!ed)|tun(?:e|ing)|optimi|backward|epoch|learning_rate|\blr\b|hydra"
)
_QUIET_WRAPPERS = ("env", "time", "nohup", "exec", "sh -c", "bash -c")
_PLAIN_WRAPPERS = ("srun", *_QUIET_WRAPPERS)
Result = TypeVar("Result")


def run_launch(
    launch: Launch, models: Mapping[str, FunctionModel] | None = None, is_survey: bool = False
) -> Machine | None:
    """None if the entry file is not at hand. Raises Unparsable."""
    source = entry_source(launch.program, launch.is_module, launch.workspace)
    if source is None:
        return None
    # A defect's stray word has its own finding, and is not to be found again as an unknown argument.
    stray = {word.span for defect in launch.command.defects for word in defect.stray if not word.text.strip()}
    arguments = tuple(word for word in launch.arguments if word.span not in stray)
    # torchrun's own parser takes a `--` before the script's arguments for itself.
    if launch.launcher == "torchrun" and [word.text for word in arguments[:1]] == ["--"]:
        arguments = arguments[1:]
    tasks = _tasks(launch)
    invocation = Invocation(
        launch.program,
        arguments,
        launch.command.environment,
        launch.layout,
        launch.workspace,
        module=launch.program.text if launch.is_module else "",
        injected=launch.injected,
        options=launch.options.given,
        is_survey=is_survey,
        starter="" if tasks is None else "mpirun" if launch.launcher == "mpirun" else "srun",
        tasks=tasks,
        has_release=launch.has_since,
        is_wrapped=launch.job is not None or any(one.name not in _QUIET_WRAPPERS for one in launch.command.wrappers),
    )
    return run(invocation, parse(source, launch.workspace.files), models)


def _tasks(launch: Launch) -> Layout | None:
    job, layout = launch.job, launch.layout
    if launch.launcher == "mpirun" and layout.distributed is None and layout.world_size.known:
        return layout._replace(distributed=True)
    if job is None or not job.under_srun or layout.distributed is not None or not job.tasks.known:
        return None
    # Any other command before the program may start processes of its own.
    is_direct = launch.launcher == "python" and all(one.name in _PLAIN_WRAPPERS for one in launch.command.wrappers)
    return Layout.total(job.tasks, job.nodes, layout.visible_gpus) if is_direct else None


def does_other_work(path: str) -> bool:
    """Such scripts often share the trainer's parser or config."""
    *folders, name = path.lower().split(os.sep)
    is_named_so = _OTHER_WORK.search(name) or not {"eval", "evaluation"}.isdisjoint(folders[-2:])
    return bool(is_named_so) and not _TRAINING.search(name)


def run(invocation: Invocation, code: Code, models: Mapping[str, FunctionModel] | None = None) -> Machine:
    """`models` are added for this evaluation, by exact name."""
    m = Machine(invocation, code)
    is_other_work = does_other_work(code.source.path)
    m.step_limit = MAX_STEPS_OF_OTHER_WORK if is_other_work else MAX_STEPS
    if invocation.is_survey:
        is_plain = invocation.layout.distributed is False
        is_wanted = not is_other_work and (not is_plain or _TRAINING_TEXT.search(code.source.path + code.source.text))
        m.want_only(0 if not is_wanted else MAX_SURVEY_STEPS_TO_TRAINER if code.names_trainer else MAX_SURVEY_STEPS)
    m.libraries.added.update(models or {})
    try:
        with deep_recursion():
            m.reach(m.end, lambda: m.execute(code.tree.body))
    except PathEnded:
        pass
    except Finished:
        m.is_cut_short = not m.has_started_trainer
        if invocation.is_survey and m.is_cut_short and not m.has_known_loop:
            m.note_gap("the entry script's later checks and its training loop are followed when fewer files are given")
    except OutOfSteps:
        m.note_gap(f"{code.source.path} was followed only in part: the limit is {MAX_STEPS:,} steps")
    except RecursionError:
        m.note_gap(f"{code.source.path} was followed only in part: it is nested too deeply")
    m.is_cut_short = m.is_cut_short or bool(m.gaps) or is_other_work
    m.last_wanted_step = None
    if is_other_work:
        m.gaps.clear()
    return m


@contextmanager
def deep_recursion() -> Iterator[None]:
    depth = sys.getrecursionlimit()
    sys.setrecursionlimit(max(depth, _PYTHON_DEPTH))
    # The collector would search all the syntax trees again and again, which takes a third of the time.
    collects = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        sys.setrecursionlimit(depth)
        if collects:
            gc.enable()


def after_the_end(m: Machine, action: Callable[[], Result]) -> Result | None:
    """Evaluates a little more for a question about the program, with no effect on its events and stops."""
    kept = (m.events, m.stops, m.requirements, m.gaps)
    m.events, m.stops, m.requirements, m.gaps = [], [], [], {}
    m.step_limit = m.work + MAX_STEPS // 3
    try:
        return action()
    except (PathEnded, OutOfSteps, RecursionError):
        return None
    finally:
        m.events, m.stops, m.requirements, m.gaps = kept
