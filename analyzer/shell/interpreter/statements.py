"""Runs a statement of any kind."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from analyzer.findings import Location
from analyzer.shell.checks.syntax_errors import report_syntax_error
from analyzer.shell.expansion.fatal_errors import stop_on_failure
from analyzer.shell.interpreter.branching import run_case, run_chain, run_if
from analyzer.shell.interpreter.loops import run_for, run_while
from analyzer.shell.interpreter.simple import run_simple
from analyzer.shell.limits import (
    LIMIT_STEPS,
    MAX_NESTING,
    MAX_TOTAL_STEPS,
    UNREADABLE_SYNTAX,
    LimitError,
    check_nesting,
)
from analyzer.shell.runtime.machine import Shell
from analyzer.shell.runtime.state import SUCCESS, UNKNOWN
from analyzer.shell.syntax import nodes
from analyzer.shell.syntax.lexer import UnclosedError
from analyzer.shell.syntax.nodes import Node, Unreadable
from analyzer.shell.tools.redirects import add_outputs, redirected
from analyzer.source import HOLE


def run(shell: Shell, node: Node) -> None:
    if not shell.state.alive:
        return
    if shell.steps > MAX_TOTAL_STEPS:
        shell.note_limit(f"{MAX_TOTAL_STEPS:,} evaluation steps in all", node.at.span)
        shell.state.alive = False
        return
    levels = 0 if isinstance(node, nodes.Block) else 1
    shell.steps += 1
    shell.depth += levels
    try:
        check_nesting(shell.depth)
        _RUNNERS[type(node)](shell, node)
        if shell.state.status.code and isinstance(node, nodes.Simple | nodes.Pipeline | nodes.Subshell):
            stop_on_failure(shell, node.at)
    except (LimitError, UnclosedError) as error:
        shell.steps += LIMIT_STEPS
        _skip(shell, Unreadable(node.at, str(error)))
    except RecursionError:
        _skip(shell, Unreadable(node.at, f"{MAX_NESTING} levels of nesting"))
    finally:
        shell.depth -= levels


def _skip(shell: Shell, node: Unreadable) -> None:
    shell.forget(node.at)
    shell.state.status = UNKNOWN
    span = node.at.span
    shell.note_unread(span)
    if node.limit:
        shell.note_limit(node.limit, span)
    elif HOLE not in node.at.code.text and span.path not in shell.refused_files:
        finding = UNREADABLE_SYNTAX.finding(
            "this cannot be read as bash, so what it sets or runs counts as unknown",
            [Location(span)],
            [f"look for a quote, a bracket or a block that is not closed; `bash -n {span.path}` checks the syntax"],
        )
        # Later faults in a file mostly follow from the first.
        shell.notes.setdefault(span.path, finding)


def _run_block(shell: Shell, node: nodes.Block) -> None:
    if not node.statements:
        shell.state.status = SUCCESS
    for statement in node.statements:
        run(shell, statement)


def _run_subshell(shell: Shell, node: nodes.Subshell) -> None:
    background = node.background or shell.context.background
    inner = shell.subshell(partial(run, shell, node.body), node.at.site, background=background)
    shell.state.output, shell.state.input = inner.output, inner.input
    if node.background:
        shell.state.status = SUCCESS


def _run_pipeline(shell: Shell, node: nodes.Pipeline) -> None:
    outer, count = shell.state, len(shell.commands)
    flowing = outer.input
    for stage in node.stages:
        state = shell.snapshot()
        state.input = flowing
        if stage is not node.stages[-1]:
            state.output = ()
        with_tee = len(shell.tees)
        flowing = shell.subshell(partial(run, shell, stage), node.at.site, state).output
        add_outputs(shell, count, shell.tees[with_tee:])
    outer.output = flowing


def _run_negated(shell: Shell, node: nodes.Negated) -> None:
    shell.state.status = shell.test(node.body).negated()


def _run_redirected(shell: Shell, node: nodes.Redirected) -> None:
    with redirected(shell, node.redirects):
        run(shell, node.body)


def _define(shell: Shell, node: nodes.Function) -> None:
    shell.state.functions = {**shell.state.functions, node.name: node.body}
    shell.state.status = SUCCESS


_RUNNERS: dict[type, Callable[[Shell, Any], None]] = {
    nodes.Simple: run_simple,
    nodes.Block: _run_block,
    nodes.Subshell: _run_subshell,
    nodes.Redirected: _run_redirected,
    nodes.Negated: _run_negated,
    nodes.Pipeline: _run_pipeline,
    nodes.Chain: run_chain,
    nodes.If: run_if,
    nodes.Case: run_case,
    nodes.For: run_for,
    nodes.While: run_while,
    nodes.Function: _define,
    Unreadable: _skip,
    nodes.Refused: report_syntax_error,
}
