"""What makes bash itself stop."""

from __future__ import annotations

from analyzer.findings import Example, Failure, Location, Rule, Severity
from analyzer.shell.machine import Shell
from analyzer.shell.text import Piece, place

VARIABLE_NOT_SET = Rule(
    "required-variable-not-set",
    Severity.ERROR,
    "Bash stops at a variable that is not set",
    "Under `set -u`, or in `${NAME:?}`, a variable or an argument that is not set ends the script. This is only reported"
    " when the whole environment is known, as it is with `--clean-env`.",
    fires=Example("set -u\ntorchrun --nproc_per_node $GPUS train.py\n", "--clean-env"),
    quiet=Example("set -u\ntorchrun --nproc_per_node $GPUS train.py\n", "--clean-env --env GPUS=8"),
)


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
    shell.failures.append(Failure(finding, (sign,)))
