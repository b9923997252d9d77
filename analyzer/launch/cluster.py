"""Whether the launchers that a job starts can meet. When they cannot, most wait until a time-out."""

from __future__ import annotations

import re
from typing import NamedTuple

from analyzer.findings import Example, Finding, Location, Rule, Severity, locate
from analyzer.launch.model import Job, Launch
from analyzer.launch.options import launcher_error
from analyzer.launch.slurm import find_srun
from analyzer.shell.model import Command, Wrapper
from analyzer.source import HOLE
from analyzer.values import Origin, Value, counted

_JOB = "#!/bin/bash\n#SBATCH --nodes=2\n#SBATCH --ntasks-per-node={}\n"
_MEETS = "torchrun --nnodes 2 --nproc_per_node 4 --rdzv_backend c10d --rdzv_endpoint $HEAD:29500 train.py\n"
_HEALTHY = Example(_JOB.format(1) + "srun " + _MEETS)

SAME_RANK = Rule(
    "every-node-has-the-same-rank",
    Severity.WARNING,
    "Every node of a job is given the same rank",
    "The batch script runs once, on the first node, and expands `$SLURM_NODEID` there. srun hands the same words to "
    "every node, so all of them claim rank 0 and wait for the others until the rendezvous times out.",
    fires=Example(_JOB.format(1) + "srun torchrun --nnodes 2 --node_rank $SLURM_NODEID --master_addr $HEAD train.py\n"),
    quiet=_HEALTHY,
)
LAUNCHER_PER_TASK = Rule(
    "several-launchers-on-a-node",
    Severity.WARNING,
    "srun starts a launcher several times on each node",
    "torchrun, accelerate and deepspeed start a process for each GPU themselves. With a Slurm task for each GPU, "
    "every task starts a whole set, and the sets fight over the port and the GPUs.",
    fires=Example(_JOB.format(4) + "srun " + _MEETS),
    quiet=_HEALTHY,
)
NODES_DIFFER = Rule(
    "node-count-mismatch",
    Severity.WARNING,
    "A launcher is started on more or fewer nodes than it expects",
    "A launcher that expects more nodes than it is started on waits for them. One that expects fewer leaves nodes "
    "idle, or training alone. A batch script runs only on its first node unless srun starts the command.",
    fires=Example(_JOB.format(1) + _MEETS),
    quiet=_HEALTHY,
)

_TASK_VARIABLES = frozenset(("SLURM_NODEID", "SLURM_PROCID", "SLURM_LOCALID"))
_REMOTE_WRAPPERS = ("ssh", "mpirun", "mpiexec", HOLE)


class Rendezvous(NamedTuple):
    """How a launcher that is started once on each node finds the others."""

    nodes_flag: str
    rank_flag: str
    # None where the ranks are handed out on arrival, or might be.
    rank: Value | None


def check_cluster(launch: Launch, rendezvous: Rendezvous) -> Launch:
    job, rank, nodes = launch.job, rendezvous.rank, launch.layout.nodes
    if rank is not None and rank.integer is not None and nodes.integer is not None and rank.integer >= nodes.integer:
        beyond = NODES_DIFFER.finding(
            f"{rendezvous.rank_flag} is {rank} in a run of {counted(nodes, 'nodes')}, so this node never joins",
            [*locate(rank), *locate(nodes)],
            [f"ranks count from 0 and stay below {rendezvous.nodes_flag}"],
        )
        return launch.noting(beyond)
    if job is None or any(wrapper.name in _REMOTE_WRAPPERS for wrapper in launch.command.wrappers):
        return launch
    launch = _check_gpu_variable(launch, job)
    if job.under_srun:
        finding = (
            _several_per_node(launch, job)
            or _miscounted(launch, job, rendezvous)
            or _same_rank(launch, job, rendezvous)
        )
    else:
        finding = _without_srun(launch, job, rendezvous)
    return launch.noting(finding) if finding else launch


def _check_gpu_variable(launch: Launch, job: Job) -> Launch:
    """Not certain, since sbatch's own command line or the site may set it."""
    processes = launch.layout.gpus_per_node
    if "SLURM_GPUS_PER_NODE" not in processes.needs or job.asked & {"gres", "gpus_per_node"} != {"gres"}:
        return launch
    # `${SLURM_GPUS_PER_NODE:-8}` has a number to fall back on.
    if not any(re.search(r"\$\{?SLURM_GPUS_PER_NODE(?![\w:-])", at.span.text) for at in locate(processes)):
        return launch
    message = "Slurm sets SLURM_GPUS_PER_NODE for --gpus-per-node and not for --gres, so it is empty here"
    found = launcher_error(
        message, [processes], "use $SLURM_GPUS_ON_NODE", "expected one argument", "Unsupported nproc_per_node"
    )
    return launch.failing(found._replace(certain=False))


def _place(launch: Launch, value: Value, label: str) -> list[Location]:
    return locate(value, label) or [Location(launch.command.span, label)]


def _has_independent_tasks(launch: Launch) -> bool:
    """Whether each task is given work of its own."""
    return launch.layout.nodes.data == 1 and any(word.variables & _TASK_VARIABLES for word in launch.command.words)


def _several_per_node(launch: Launch, job: Job) -> Finding | None:
    tasks, layout = job.tasks_per_node.integer, launch.layout
    # Each task may stand for a node of its own.
    if (
        tasks is None
        or tasks < 2
        or not layout.nodes.known
        or _has_independent_tasks(launch)
        or layout.nodes.data == job.tasks.data
    ):
        return None
    each = layout.gpus_per_node
    total = f", which makes {each * tasks} processes where {each} are meant" if (each.integer or 0) > 1 else ""
    remedy = f"--ntasks={job.nodes}" if "ntasks" in job.asked and job.nodes.known else "--ntasks-per-node=1"
    return LAUNCHER_PER_TASK.finding(
        f"srun starts the launcher {tasks} times on each node{total}",
        [*locate(job.tasks_per_node, f"{tasks} tasks per node"), Location(launch.command.span, "runs in every task")],
        [f"ask for one task per node, with {remedy}: the launcher starts the processes"],
    )


def _miscounted(launch: Launch, job: Job, rendezvous: Rendezvous) -> Finding | None:
    nodes, tasks = launch.layout.nodes, job.tasks.integer
    if (
        nodes.range is None
        or tasks is None
        or nodes.range[0] <= tasks <= nodes.range[1]
        or _has_independent_tasks(launch)
    ):
        return None
    if tasks > nodes.range[1]:
        outcome = "each node trains alone" if nodes.data == 1 else "the other nodes never join"
    elif _may_start_elsewhere(launch, job) or not locate(job.tasks):
        return None
    else:
        outcome = "it waits for nodes that never start"
    places = [_place(launch, nodes, f"expects {counted(nodes, 'nodes')}"), locate(job.tasks, counted(tasks, "tasks"))]
    advice = f"give the launcher {rendezvous.nodes_flag} {tasks}, or the job {counted(nodes, 'nodes')}"
    if tasks < (job.nodes.integer or 0) or tasks == 1:
        advice = f"start one task on each of {nodes} nodes, with --nodes={nodes} --ntasks-per-node=1"
    return NODES_DIFFER.finding(
        f"srun starts the launcher on {counted(tasks, 'nodes')} and it expects {nodes}, so {outcome}",
        [*places[0], *places[1]],
        [advice],
    )


def _may_start_elsewhere(launch: Launch, job: Job) -> bool:
    """Whether other commands may start the other nodes."""
    return job.script_is_copied or launch.command.background


def _same_rank(launch: Launch, job: Job, rendezvous: Rendezvous) -> Finding | None:
    rank, srun, nodes = rendezvous.rank, find_srun(launch.command), launch.layout.nodes
    if rank is None or srun is None or nodes.data == 1 or job.tasks.data == 1 or launch.failures:
        return None
    early = sorted(_TASK_VARIABLES.intersection(rank.needs))
    if srun.runs_shell and not rank.known and (not early or _expands_in_task(launch.command, srun)):
        return None
    if not early and not (job.tasks.known and nodes.known):
        return None
    flag = rendezvous.rank_flag
    if early:
        cause = f"${early[0]} is expanded once, before srun starts, so every node gets {flag} 0"
    elif rank.origin is Origin.DEFAULT:
        cause = f"there is no {flag}, so every node takes rank 0"
    else:
        cause = f"every node gets the same {flag}" + (f" {rank}" if rank.known else "")
    return SAME_RANK.finding(
        f"{cause} and the nodes never meet",
        [*_place(launch, rank, "the same on every node"), *locate(job.tasks)],
        [f"let each task expand its own rank: srun bash -c '... {flag} $SLURM_NODEID ...', in single quotes"],
    )


def _expands_in_task(command: Command, srun: Wrapper) -> bool:
    """Whether the command uses a variable that srun sets for each task, and not the batch shell's of that name."""
    assigned = (word for name, word in command.environment.items() if name not in _TASK_VARIABLES)
    return any(srun.span in word.trail for word in (*command.words, *assigned))


def _without_srun(launch: Launch, job: Job, rendezvous: Rendezvous) -> Finding | None:
    nodes, allocated = launch.layout.nodes, job.nodes.integer
    if nodes.range is None or _may_start_elsewhere(launch, job):
        return None
    # A job of one node that is told its rank from outside is submitted once for each node.
    submitted_apart = allocated == 1 and rendezvous.rank is not None and rendezvous.rank.origin is not Origin.DEFAULT
    if nodes.range[0] > 1 and not submitted_apart:
        message = f"the launcher waits for {nodes} nodes, but without srun only the job's first node starts it"
        advice = "put srun before the command, with one task per node"
    elif nodes.data == 1 and allocated is not None and allocated > 1 and not job.reaches_other_nodes:
        message = f"the job holds {allocated} nodes, but without srun only the first one trains"
        advice = f"put srun before the command and give it {rendezvous.nodes_flag} {allocated}, or ask for one node"
    else:
        return None
    places = [Location(launch.command.span, "runs on one node"), *locate(nodes), *locate(job.nodes)]
    return NODES_DIFFER.finding(message, places, [advice])
