"""Evaluates a launch's entry script."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import TypeVar

from analyzer.launch.model import Launch
from analyzer.python.interpreter.machine import Invocation, Machine
from analyzer.python.interpreter.paths import OutOfSteps, PathEnded
from analyzer.python.libraries import FunctionModel
from analyzer.python.limits import MAX_STEPS
from analyzer.python.sources import Code, entry_source, parse

# Each level of the program's nesting takes several of ours.
_PYTHON_DEPTH = 3_000
Result = TypeVar("Result")


def run_launch(launch: Launch, models: Mapping[str, FunctionModel] | None = None) -> Machine | None:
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
    invocation = Invocation(
        launch.program,
        arguments,
        launch.command.environment,
        launch.layout,
        launch.workspace,
        module=launch.program.text if launch.is_module else "",
        injected=launch.injected,
        options=launch.options.given,
    )
    return run(invocation, parse(source, launch.workspace.files), models)


def run(invocation: Invocation, code: Code, models: Mapping[str, FunctionModel] | None = None) -> Machine:
    """`models` are added for this evaluation, by exact name."""
    m = Machine(invocation, code)
    m.libraries.added.update(models or {})
    depth = sys.getrecursionlimit()
    sys.setrecursionlimit(max(depth, _PYTHON_DEPTH))
    try:
        m.reach(m.end, lambda: m.execute(code.tree.body))
    except PathEnded:
        pass
    except OutOfSteps:
        m.note_gap(f"{code.source.path} was followed only in part: the limit is {MAX_STEPS:,} steps")
    except RecursionError:
        m.note_gap(f"{code.source.path} was followed only in part: it is nested too deeply")
    finally:
        sys.setrecursionlimit(depth)
    return m


def after_the_end(m: Machine, action: Callable[[], Result]) -> Result | None:
    """Evaluates a little more for a question about the program, with no effect on its events and stops."""
    kept = (m.events, m.stops, m.requirements, m.gaps)
    m.events, m.stops, m.requirements, m.gaps = [], [], [], {}
    m.step_limit = m.steps + m.heap.work // 20 + MAX_STEPS // 3
    try:
        return action()
    except (PathEnded, OutOfSteps, RecursionError):
        return None
    finally:
        m.events, m.stops, m.requirements, m.gaps = kept
