"""`if`, `case`, `&&` and `||`, also where the condition is not known."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial

from analyzer.shell.expansion.expand import expand_pattern, expand_text
from analyzer.shell.expansion.patterns import glob_matches
from analyzer.shell.expansion.variables import find
from analyzer.shell.interpreter.conditions import combine
from analyzer.shell.programs import may_train
from analyzer.shell.runtime.machine import Shell
from analyzer.shell.runtime.state import FAILURE, SUCCESS, State, Status, Variable
from analyzer.shell.syntax.nodes import Case, Chain, If, Node
from analyzer.shell.text import Stretch, blend, tested

# A condition, and what runs if it is the first to hold.
Arm = tuple[Callable[[], Status], Callable[[], object]]


def run_if(shell: Shell, node: If) -> None:
    def test(condition: Node | None) -> Status:
        return SUCCESS if condition is None else shell.test(condition)

    _choose(shell, node.at, [(partial(test, condition), partial(shell.run, body)) for condition, body in node.clauses])


def run_case(shell: Shell, node: Case) -> None:
    subject = expand_text(shell, node.subject)

    def test(patterns: list[Stretch]) -> Status:
        status = FAILURE
        for pattern in patterns:
            glob, text = expand_pattern(shell, pattern)
            status = combine(status, Status.of(glob_matches(shell, glob, tested(subject)), subject, text), True)
            if status.truth:
                break
        return status

    def arms(start: int) -> list[Arm]:
        return [(partial(test, item[0]), partial(enter, index)) for index, item in enumerate(node.items[start:], start)]

    def enter(start: int) -> None:
        for index, (_, body, terminator) in enumerate(node.items[start:], start):
            shell.run(body)
            if terminator == ";;&" and shell.state.alive and not shell.out_of_steps(node.at):
                _choose(shell, node.at, arms(index + 1))
            if terminator != ";&":
                break

    _choose(shell, node.at, arms(0))


def run_chain(shell: Shell, node: Chain) -> None:
    links = node.links
    shell.test(links[0][1])
    for index, (operator, command) in enumerate(links[1:], 1):
        if not shell.state.alive:
            break
        if index + 2 == len(links) and links[-1][0] != operator and shell.state.status.code is None:
            _run_either(shell, node, index)
            break
        with shell.within(testing=shell.context.testing or index + 1 < len(links)):
            _run_link(shell, node.at, operator, command)


def _run_link(shell: Shell, at: Stretch, operator: str, command: Node) -> None:
    before = shell.state.status
    wanted = before if operator == "&&" else before.negated()

    def enter() -> None:
        shell.run(command)
        if before.assumed:
            shell.state.status = shell.state.status._replace(assumed=True)

    passed = before._replace(code=int(operator == "&&")) if wanted.truth is not False else before
    _choose(shell, at, [(lambda: wanted, enter)], passed)


def _run_either(shell: Shell, node: Chain, index: int) -> None:
    """`unknown && a || b`, in which `a` and `b` are two branches of one condition."""
    (_, first), (other, second) = node.links[index:]
    wanted = shell.state.status

    def enter() -> None:
        shell.test(first)
        if shell.state.alive:
            _run_link(shell, node.at, other, second)

    _choose(shell, node.at, [(lambda: wanted, enter), (lambda: SUCCESS, partial(shell.run, second))])


def _choose(shell: Shell, at: Stretch, arms: Sequence[Arm], otherwise: Status = SUCCESS) -> None:
    """Runs the first arm that holds.

    If the script exits only because a variable was assumed to be unset, the test was a guard against just that. The
    arms then run again without the assumption.
    """
    exits, count = shell.context.exits, len(shell.commands)
    exit_count = len(exits)
    before = shell.snapshot()
    assumed = _walk(shell, at, arms, otherwise, doubting=False)
    if assumed and not shell.state.alive and len(exits) > exit_count:
        # After a launch, `exit 0` is an ordinary end.
        if _launched(shell, count if exits[-1].status.code else 0) or shell.out_of_steps(at):
            return
        del exits[exit_count:], shell.commands[count:]
        shell.state = before
        _assume_guard_passes(shell, at)
        _walk(shell, at, arms, otherwise, doubting=True)


def _assume_guard_passes(shell: Shell, guard: Stretch) -> None:
    """A guard passes, so the variables that it tests are not empty after all."""
    head = re.split(r"\b(?:then|in|echo)\b", guard.text, maxsplit=1)[0]
    for name in re.findall(r"\$\{?([A-Za-z_]\w*)", head):
        variable = find(shell, name, guard.site)
        value = variable.items.get(0)
        if value and not variable.is_array and not tested(value) and Status.of(None, value).assumed:
            hole = value[0].unknown(*blend(value).needs or [name])
            shell.state.variables[name] = Variable({0: (hole,)}, variable.assignment, variable.flags)


def _walk(shell: Shell, at: Stretch, arms: Sequence[Arm], otherwise: Status, doubting: bool) -> bool:
    """Returns whether an assumption decided the way."""
    outer, count = shell.state.branches, len(shell.commands)
    ends: list[State] = []
    needs: tuple[str, ...] = ()
    assumed = False
    number = taken = 0
    for test, body in (*arms, (lambda: SUCCESS, lambda: setattr(shell.state, "status", otherwise))):
        status = test()
        if not shell.state.alive:
            break
        truth = None if doubting and status.assumed else status.truth
        assumed |= status.assumed and truth is not None
        if truth is False:
            continue
        rest = None if truth else shell.snapshot()
        if rest and not number:
            number = shell.conditions = shell.conditions + 1
        if number:
            shell.state.branches = (*outer, (number, taken))
            needs += status.needs
            taken += 1
        with shell.within(assumed=shell.context.assumed or assumed):
            body()
        if not rest:
            break
        if shell.state.alive:
            ends.append(shell.state)
        shell.state = rest
    if number:
        ends += [shell.state] if shell.state.alive else []
        shell.state = ends[0] if ends else shell.state
        shell.join(ends[1:], at.site, *dict.fromkeys(needs))
        # If one branch launches and exits, the rest of the script is the other branch, and excludes that launch.
        if len(ends) != 1 or not _launched(shell, count, but=shell.state.branches):
            shell.state.branches = outer
    return assumed


def _launched(shell: Shell, since: int, but: tuple[tuple[int, int], ...] | None = None) -> bool:
    commands = (command for command in shell.commands[since:] if but is None or command.branches[: len(but)] != but)
    return any(may_train(command) for command in commands)
