"""`for`, `while` and `until`."""

from __future__ import annotations

from collections.abc import Callable

from analyzer.shell.expansion.expand import expand_number, expand_words
from analyzer.shell.limits import MAX_LOOP_PASSES
from analyzer.shell.runtime.machine import Loop, Shell
from analyzer.shell.runtime.state import ARGUMENTS, FAILURE, SUCCESS, UNKNOWN, State, Status
from analyzer.shell.syntax.nodes import For, Node, Unreadable, While
from analyzer.shell.syntax.word_parts import split_operand
from analyzer.shell.text import Stretch, blend, string


def run_for(shell: Shell, node: For) -> None:
    name = node.head.text
    if name.startswith("(("):
        _run_counting(shell, node)
        return
    if node.words is None:
        arguments = shell.state.variables[ARGUMENTS]
        items = [(value, arguments.vague) for value in arguments.values()]
    else:
        items = [(field.pieces, field.vague) for field in expand_words(shell, node.words, listing=True)]
    items.reverse()

    def advance() -> Status:
        if not items:
            return FAILURE._replace(assumed=shell.state.variables[ARGUMENTS].absent)
        value, vague = items.pop()
        shell.assign(name, value, None)
        return Status(None, needs=blend(value).needs) if vague else SUCCESS

    _repeat(shell, node.at, advance, node.body, is_list=True)


def _run_counting(shell: Shell, node: For) -> None:
    start, rest = split_operand(node.head.part(2, len(node.head.text) - 2), ";")
    condition, step = split_operand(rest, ";") if rest else (start, None)
    if step is None:
        shell.run(Unreadable(node.head))
        return
    expand_number(shell, start)

    def test() -> Status:
        if not condition.text.strip():
            return SUCCESS
        number, piece = expand_number(shell, condition)
        if number is None:
            shell.forget(step)
        return Status.of(None if number is None else bool(number), [piece])._replace(assumed=False)

    _repeat(shell, node.at, test, node.body, lambda: expand_number(shell, step))


def run_while(shell: Shell, node: While) -> None:
    def test() -> Status:
        count = len(shell.commands)
        status = shell.test(node.condition).negated() if node.until else shell.test(node.condition)
        # A program is assumed to succeed, but not to do so for ever.
        return UNKNOWN if status.truth and len(shell.commands) > count else status

    _repeat(shell, node.at, test, node.body)


def _repeat(
    shell: Shell,
    at: Stretch,
    test: Callable[[], Status],
    body: Node,
    step: Callable[[], object] = tuple,
    is_list: bool = False,
) -> None:
    """A pass whose condition is not known is the last, except in a list, and what it changes is unknown after it."""
    loop = Loop([], [])
    branches, last = shell.state.branches, SUCCESS
    with shell.within(loops=(*shell.context.loops, loop)):
        for passes in range(MAX_LOOP_PASSES + 1):
            before = None if is_list else shell.snapshot()
            status = test()
            if not shell.state.alive or status.truth is False:
                if status.assumed and not passes:
                    shell.assume(at)
                break
            if passes == MAX_LOOP_PASSES:
                shell.note_limit(f"{MAX_LOOP_PASSES:,} passes of a loop", at.span)
            if passes == MAX_LOOP_PASSES or shell.out_of_steps(at):
                shell.forget(at)
                break
            skipped = [shell.snapshot()] if status.truth is None else []
            shell.run(body)
            shell.join(loop.continues, at.site)
            loop.continues.clear()
            if shell.state.alive:
                last = shell.state.status
                step()
            shell.join(skipped, at.site, *status.needs)
            shell.state.branches = branches
            if not shell.state.alive or (before and (skipped or _is_same(before, shell.state))):
                break
            if before and loop.breaks:
                # Whether it goes on is not known, as in a loop that retries.
                shell.join([before], at.site)
                break
    shell.state.status = last
    shell.join(loop.breaks, at.site)
    shell.state.branches = branches


def _is_same(before: State, after: State) -> bool:
    """Whether a pass changed nothing, so that every later pass would repeat it."""
    if before.input is not after.input or before.variables.keys() != after.variables.keys():
        return False
    changed = (
        (old, after.variables[name]) for name, old in before.variables.items() if after.variables[name] is not old
    )
    return all(list(map(string, old.values())) == list(map(string, new.values())) for old, new in changed)
