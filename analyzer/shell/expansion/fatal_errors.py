"""What makes bash itself stop."""

from __future__ import annotations

from analyzer.findings import Edit, Example, Failure, Fix, Location, Rule, Severity
from analyzer.shell.runtime.machine import Shell
from analyzer.shell.text import Piece, Stretch, place

VARIABLE_NOT_SET = Rule(
    "required-variable-not-set",
    Severity.ERROR,
    "Bash stops at a variable that is not set",
    "Under `set -u`, or in `${NAME:?}`, a variable or an argument that is not set ends the script. This is only"
    " reported when the whole environment is known, as it is with `--clean-env`.",
    fires=Example("set -u\ntorchrun --nproc_per_node $GPUS train.py\n", "--clean-env"),
    quiet=Example("set -u\ntorchrun --nproc_per_node $GPUS train.py\n", "--clean-env --env GPUS=8"),
)


STOPS_EARLY = Rule(
    "script-stops-early",
    Severity.WARNING,
    "Under `set -e`, a harmless command ends the script",
    "`set -e` ends a script at the first command whose status is not 0, and prints nothing. `((count++))` has such a"
    " status when the count was 0, and so have `read -d ''` at the end of its input and a `grep` that finds nothing.",
    fires=Example("set -e\nruns=0\n((runs++))\npython train.py --seed $runs\n"),
    quiet=Example("set -e\nruns=0\nruns=$((runs + 1))\npython train.py --seed $runs\n"),
)

BAD_ARITHMETIC = Rule(
    "bad-arithmetic",
    Severity.WARNING,
    "Bash cannot work out a sum that a launch needs",
    "A sum needs `$(( ))`, and whole numbers without `_`, a decimal point or an exponent. Otherwise bash prints an"
    " error and leaves the variable empty, or skips the command.",
    fires=Example("STEPS=$((10_000 / 4))\npython train.py --max_steps $STEPS\n"),
    quiet=Example("STEPS=$((10000 / 4))\npython train.py --max_steps $STEPS\n"),
)


def note_bad_number(shell: Shell, number: str, site: Piece) -> None:
    """For a number in a sum that bash cannot read."""
    if not site.source.path or shell.source.text.startswith(("#!/bin/zsh", "#!/usr/bin/env zsh")):
        return
    span, written = place([site]), site.source.text[site.start : site.end]
    advice, fixes = "bash counts in whole numbers only; use awk or Python for this sum", []
    if "_" in number:
        advice = f"write {number.replace('_', '')}"
        edit = Edit(span, written.replace(number, number.replace("_", "")))
        fixes = [Fix(advice, (edit,), is_safe=True)] if number in written else []
    message = f"bash cannot calculate with {number}, so it prints an error and skips this command"
    shell.bad_sums.setdefault(span, BAD_ARITHMETIC.finding(message, [Location(span)], [advice], fixes=fixes))


def stop_on_failure(shell: Shell, at: Stretch) -> None:
    """`set -e`, after a command that has failed."""
    state, context = shell.state, shell.context
    if "errexit" not in state.options or not state.alive or state.status.assumed or context.assumed or context.testing:
        return
    shell.leave(context.exits)
    if not context.in_subshell and not state.branches and at.text != "false" and at.code.text[at.end :].strip():
        finding = STOPS_EARLY.finding(
            f"this ends with status {state.status.code}, so `set -e` stops the script here without a message",
            [Location(at.span)],
            ["if the script should go on, add `|| true`"],
        )
        shell.notes[STOPS_EARLY.name] = finding


def stop_on_unset(shell: Shell, name: str, site: Piece, cause: str, sign: str) -> None:
    """Records the first stop on a path that is certainly taken. Evaluation goes on, so the launch is still planned."""
    state = shell.state
    if shell.failures or not state.clean or state.branches or shell.context.assumed or state.output is not None:
        return
    finding = VARIABLE_NOT_SET.finding(
        f"bash stops here, since ${name} is not set and {cause}",
        [Location(place([site]), "not set")],
        [f"set it before this line, or give it a default, as in ${{{name}:-VALUE}}"],
        subject=name,
    )
    shell.stop(Failure(finding, (sign,)))
