"""Evaluates a launch's entry script."""

from __future__ import annotations

import sys
from collections.abc import Mapping

from analyzer.launch.model import Launch
from analyzer.python.interpreter.machine import Invocation, Machine
from analyzer.python.interpreter.paths import OutOfSteps, PathEnded
from analyzer.python.libraries import FunctionModel
from analyzer.python.limits import MAX_STEPS
from analyzer.python.sources import Code, entry_source, parse

# Each level of the program's nesting takes several of ours.
_PYTHON_DEPTH = 3_000


def run_launch(launch: Launch, models: Mapping[str, FunctionModel] | None = None) -> Machine | None:
    """None if the entry file is not at hand. Raises Unparsable."""
    source = entry_source(launch.program, launch.is_module, launch.workspace)
    if source is None:
        return None
    module = launch.program.text if launch.is_module else ""
    environment = launch.command.environment
    # torchrun's own parser takes a `--` before the script's arguments for itself.
    is_marked = launch.launcher == "torchrun" and [word.text for word in launch.arguments[:1]] == ["--"]
    arguments = launch.arguments[1:] if is_marked else launch.arguments
    invocation = Invocation(
        launch.program, arguments, environment, launch.layout, launch.workspace, module, launch.injected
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
