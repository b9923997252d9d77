"""A simple command: its assignments, its words, and what its name stands for."""

from __future__ import annotations

import re
from contextlib import nullcontext
from itertools import pairwise

from analyzer.shell.checks.environment import is_supplied
from analyzer.shell.expansion.expand import expand_number, expand_words
from analyzer.shell.interpreter.assignments import DECLARERS, assign, declare
from analyzer.shell.interpreter.builtins import BUILTINS
from analyzer.shell.interpreter.calls import call_function, run_eval, run_source
from analyzer.shell.interpreter.conditions import run_conditional
from analyzer.shell.interpreter.external import run_program
from analyzer.shell.lazy import lazy_pattern
from analyzer.shell.limits import MAX_LAUNCH_WORDS, LimitError
from analyzer.shell.programs import is_launcher
from analyzer.shell.runtime.machine import Shell
from analyzer.shell.runtime.state import PRESUMED, SUCCESS, Status, Variable
from analyzer.shell.syntax.continuations import swallowed_command
from analyzer.shell.syntax.nodes import ASSIGNMENT, Simple
from analyzer.shell.text import Field
from analyzer.shell.tools.redirects import redirected
from analyzer.source import HOLE

# A quick test for signs of a cut command or of pasted characters, before the slower check for them.
_SUSPECT = lazy_pattern(r"\\[ \t\r#]|\S\\\n\S|[\xa0\r–—“”‘’]")
_NOT_INHERITED = lazy_pattern(r'("?)\$\{([A-Za-z_]\w*)\[@\]\}\1|\$\{?([a-z][a-z_\d]*)\}?')


def run_simple(shell: Shell, node: Simple) -> None:
    if node.owners and node.words:
        shell.state.status = PRESUMED
        return
    head = node.words[0].text if node.words else ""
    if not (head.startswith("((") or re.match(r"\[\[\s", head) or head in DECLARERS or not head):
        _run_command(shell, node, head)
        return
    reads = shell.argument_reads
    with redirected(shell, node.redirects) if node.redirects else nullcontext():
        shell.state.status = _run_unsplit(shell, node, head)
    if shell.argument_reads > reads:
        assignments = (ASSIGNMENT.match(word.text) for word in (*node.assignments, *node.words))
        shell.argument_holders.update(match[1] for match in assignments if match)


def _run_command(shell: Shell, node: Simple, head: str) -> None:
    """A function, a builtin or a program, whose words are expanded and split."""
    reads, count = shell.argument_reads, len(shell.commands)
    shell.reached.add(node.at)
    fields, empty_arrays = _without_unset_arrays(shell, expand_words(shell, node.words))
    if len(fields) > MAX_LAUNCH_WORDS and any(is_launcher(field.text, shell.own_commands) for field in fields):
        raise LimitError(f"{MAX_LAUNCH_WORDS:,} words in a launch command")
    lasting = head == "exec" and len(fields) == 1
    with (
        shell.within(takes_more_arguments=True) if shell.argument_reads > reads or empty_arrays else nullcontext(),
        shell.within(empty_arrays=empty_arrays) if empty_arrays else nullcontext(),
        redirected(shell, node.redirects, lasting) if node.redirects else nullcontext(),
    ):
        _run_fields(shell, node, fields)
    if len(shell.commands) > count and _may_have_defects(node, fields):
        from analyzer.shell.checks.lost_arguments import attach_defects

        attach_defects(shell, node, fields, count)


def _without_unset_arrays(shell: Shell, fields: list[Field]) -> tuple[list[Field], tuple[str, ...]]:
    """The words without each `${NAME[@]}` or `$lower_case` that the script never sets, and those names.

    Bash cannot export an array, and the environment's names are in capitals, so such a word is assumed to be empty.
    It stays unknown up to the program, right after a flag, whose value it may be, and where a script that sources
    this one sets it.
    """
    kept, names = fields[:1], []
    for previous, field in pairwise(fields):
        written = _NOT_INHERITED.fullmatch(field.written.text) if field.text == HOLE else None
        # A plain variable may be the program or a launcher's options, unless a Python file stands before it.
        name = written and (written[2] or (any(one.text.endswith(".py") for one in kept) and written[3]))
        is_unset = name and name not in shell.state.variables and field.pieces[0].lineage.unset
        follows_flag = previous.written.text.startswith("-") and "=" not in previous.text
        if (
            name
            and is_unset
            and not follows_flag
            and shell.has_seen_all_assignments
            and not is_supplied(name, shell.workspace(), shell.source.text)
        ):
            names.append(name)
        else:
            kept.append(field)
    return kept, tuple(names)


def _may_have_defects(node: Simple, fields: list[Field]) -> bool:
    return bool(node.lost or _SUSPECT.search(node.at.text) or any(map(_is_suspect, fields)) or swallowed_command(node))


def _is_suspect(field: Field) -> bool:
    return field.text in ("\\", " ") or field.text.startswith("#") or not field.text.isascii() or "\r" in field.text


def _run_unsplit(shell: Shell, node: Simple, head: str) -> Status:
    """The commands whose words are not expanded in the usual way."""
    if head.startswith("(("):
        number, piece = expand_number(shell, node.words[0].part(2, len(head) - 2), node.at.site)
        return Status.of(None if number is None else bool(number), [piece])
    if head.startswith("[["):
        return run_conditional(shell, node.words[0])
    if head:
        return declare(shell, head, node.words[1:])
    for word in node.assignments:
        assign(shell, word)
    substitutes = any(re.search(r"\$\((?!\()|`", word.text) for word in node.assignments)
    return shell.state.status if substitutes else SUCCESS


def _run_fields(shell: Shell, node: Simple, fields: list[Field]) -> None:
    outer: dict[str, Variable | None] = {}
    for word in node.assignments:
        name = re.split(r"\W", word.text, maxsplit=1)[0]
        outer.setdefault(name, shell.state.variables.get(name))
        assign(shell, word)
        if fields and name in shell.state.variables:
            shell.state.variables[name] = shell.state.variables[name].flagged("x")
    if not fields:
        shell.state.status = SUCCESS
        return
    try:
        status = _dispatch(shell, node, fields)
        shell.state.status = status
    finally:
        shell.restore(outer)


def _dispatch(shell: Shell, node: Simple, fields: list[Field]) -> Status:
    if body := shell.state.functions.get(fields[0].text):
        return call_function(shell, node, fields, body)
    while fields[0].text in ("command", "builtin") and len(fields) > 1 and not fields[1].text.startswith("-"):
        fields = fields[1:]
    name = fields[0].text.rstrip("\r")
    if name == "eval":
        return run_eval(shell, node, fields)
    if name in ("source", "."):
        return run_source(shell, node, fields)
    if name in BUILTINS:
        return BUILTINS[name](shell, fields)
    if name == "time" and len(fields) > 1 and fields[1].text in ("eval", *shell.state.functions):
        return _dispatch(shell, node, fields[1:])
    status = run_program(shell, node, fields)
    if name == "exec" and len(fields) > 1:
        shell.state.status = status
        shell.leave(shell.context.exits)
    return status
