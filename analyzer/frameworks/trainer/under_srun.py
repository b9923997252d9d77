"""Trainer in a plain Python program that srun starts several times.

It joins other processes only where LOCAL_RANK is set (accelerate/state.py), and Slurm sets no such variable.
"""

from __future__ import annotations

from analyzer.findings import Example, Finding, Location, Rule, Severity, locate
from analyzer.launch.model import Launch, Layout
from analyzer.python.program import Program

_JOB = "#!/bin/bash\n#SBATCH --ntasks-per-node={}\nsrun {} train.py --output_dir out --per_device_train_batch_size 4\n"
TASKS_TRAIN_ALONE = Rule(
    "tasks-train-alone",
    Severity.WARNING,
    "srun starts copies of a program that do not train together",
    "Trainer reads torchrun's variables, and not Slurm's. Unless the entry script turns one into the other, each task "
    "trains on all the data by itself, and all of them write to the same folder.",
    fires=Example(_JOB.format(4, "python")),
    quiet=Example(_JOB.format(1, "torchrun --nproc_per_node 4")),
)
# Parts of the names with which a script may join the tasks itself.
_JOINS = ("environ", "getenv", "slurm", "dist", "submitit", "idr_torch")
_RANK_VARIABLES = frozenset({"RANK", "LOCAL_RANK", "WORLD_SIZE"})


def lone_copies(launch: Launch, entry: Program | None) -> tuple[Layout, list[Finding]]:
    """The layout is that of one copy only where the entry script shows that nothing joins them."""
    layout, command = launch.layout, launch.command
    if launch.job is None or launch.launcher != "python" or (launch.job.tasks.integer or 0) < 2:
        return layout, []
    is_told_its_rank = _RANK_VARIABLES & command.environment.keys() or any(
        name.startswith(("SLURM_PROCID", "SLURM_LOCALID")) for word in command.words for name in word.variables
    )
    names = " ".join((*entry.names, *entry.imports)).lower() if entry else ""
    if is_told_its_rank or not command.words[0].known or any(part in names for part in _JOINS):
        return layout, []
    tasks = launch.job.tasks
    unless = "" if entry else ", unless the entry script sets RANK, LOCAL_RANK and WORLD_SIZE from Slurm's variables"
    finding = TASKS_TRAIN_ALONE.finding(
        f"srun starts {tasks} copies of the program, and each trains alone{unless}",
        [Location(command.span, "runs in every task"), *locate(tasks)],
        ["ask for one task per node, and start the program with `srun torchrun`"],
    )
    return Layout.single(layout.visible_gpus) if entry else layout, [finding]
