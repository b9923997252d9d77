"""Running other code: a function, a sourced file, a string, or a child shell."""

from __future__ import annotations

import re
from typing import Any

from analyzer.shell.limits import MAX_CALL_DEPTH
from analyzer.shell.model import is_document
from analyzer.shell.runtime.machine import Shell
from analyzer.shell.runtime.state import ARGUMENTS, FAILURE, PRESUMED, SUCCESS, UNKNOWN, State, Status, Variable, array
from analyzer.shell.syntax.nodes import Node, Simple
from analyzer.shell.syntax.parser import parse
from analyzer.shell.text import Code, Field, Text, joined
from analyzer.source import HOLE


def call_function(shell: Shell, node: Simple, fields: list[Field], body: Node) -> Status:
    hidden = shell.state.hidden
    shell.state.hidden = {ARGUMENTS: shell.state.variables[ARGUMENTS]}
    shell.state.variables[ARGUMENTS] = _arguments(shell, node, fields[1:])
    _enter(shell, node, body, function=fields[0].text, file=body.at.site.source.path, loops=())
    shell.restore(shell.state.hidden)
    shell.state.hidden = hidden
    return shell.state.status


def run_source(shell: Shell, node: Simple, fields: list[Field]) -> Status:
    if len(fields) < 2:
        return FAILURE
    code = shell.read(fields[1].text.rstrip("\r"))
    if code is None or code.text == HOLE:
        shell.unsourced.append((fields[1].word(), len(shell.commands)))
        shell.state.clean = False
        return PRESUMED
    outer = shell.state.variables[ARGUMENTS]
    if len(fields) > 2:
        shell.state.variables[ARGUMENTS] = _arguments(shell, node, fields[2:])
    failures = shell.state.failures
    shell.sourced += [] if code in shell.sourced else [code]
    _enter(shell, node, _parsed(shell, code), file=code.source.path, runner=None)
    if code.source.path in shell.refused_files and "errexit" not in shell.state.options:
        # A syntax error ends only the sourced file.
        shell.state.failures = failures
    if len(fields) > 2:
        shell.state.variables[ARGUMENTS] = outer
    return shell.state.status


def run_eval(shell: Shell, node: Simple, fields: list[Field]) -> Status:
    if len(fields) < 2:
        return SUCCESS
    code = Code(command_line(fields[1:]))
    shell.has_unread_eval |= HOLE in code.text
    if not code.text.strip(HOLE + " "):
        shell.state.clean &= HOLE not in code.text
        return PRESUMED
    _enter(shell, node, _parsed(shell, code), returns=shell.context.returns, runner=shell.context.runner or node.at)
    return shell.state.status


def run_child(shell: Shell, node: Simple, code: Code, name: str, fields: list[Field], is_file: bool) -> Status:
    """A shell of its own, which inherits only what is exported."""
    outer = shell.state
    state = shell.snapshot()
    state.variables = {key: value if "x" in value.flags else Variable() for key, value in outer.variables.items()}
    for special in ("IFS", "OPTIND"):
        state.variables.pop(special, None)
    state.variables[ARGUMENTS] = _arguments(shell, node, fields)
    state.hidden, state.options = {}, frozenset()
    runner = None if is_file else shell.context.runner or node.at
    caller = shell.context.caller or (node.words[0].span if is_file and is_document(node.at.span.path) else None)

    def body() -> None:
        _enter(shell, node, _parsed(shell, code), script=name, file=name, function="", runner=runner, caller=caller)

    outer.output = shell.subshell(body, node.at.site, state).output
    return outer.status


def command_line(fields: list[Field]) -> Text:
    return joined([field.pieces for field in fields], fields[0].written.site.saying(" "))


def _parsed(shell: Shell, code: Code) -> Node:
    shell.steps += 0 if code.parsed else 2 + len(code.text) // 100
    return parse(code, shell.own_commands)


def _arguments(shell: Shell, node: Simple, fields: list[Field]) -> Variable:
    """Arguments that were not given are still not given after `"$@"` has passed them on."""
    passes_on = bool(re.search(r"\$\{?[@*]", node.words[-1].text))
    outer = shell.state.variables[ARGUMENTS]
    return array([field.pieces for field in fields], passes_on and outer.vague, passes_on and outer.absent)


def _enter(shell: Shell, node: Simple, body: Node, **changes: Any) -> None:
    calls = shell.context.calls + 1
    if calls > MAX_CALL_DEPTH:
        shell.note_limit(f"{MAX_CALL_DEPTH} nested calls", node.at.span)
    if calls > MAX_CALL_DEPTH or shell.out_of_steps(node.at):
        shell.forget(body.at)
        shell.state.status = UNKNOWN
        return
    shell.steps += 2
    returns: list[State] = []
    branches = shell.state.branches
    with shell.within(**{"calls": calls, "returns": returns, **changes}):
        shell.run(body)
    if returns:
        shell.join(returns, node.at.site)
        shell.state.branches = branches
