"""Lightning's devices and nodes against those of Slurm or torchrun.

From `validate_settings` in lightning/fabric/plugins/environments/{slurm,torchelastic}.py, 2.1 to 2.6.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from analyzer.findings import Failure, Finding, Location, locate
from analyzer.launch.cluster import NODES_DIFFER
from analyzer.launch.model import Job, Launch
from analyzer.planning.errors import SETTINGS_CONFLICT, failure
from analyzer.planning.plan import Plan
from analyzer.values import Value, counted


def _slurm_job(launch: Launch) -> Job | None:
    """The job, if Lightning takes its ranks from it."""
    job, name = launch.job, launch.command.environment.get("SLURM_JOB_NAME")
    if job is None or launch.launcher != "python" or (name and name.text in ("bash", "interactive")):
        return None
    has_tasks = job.under_srun or not job.asked.isdisjoint(("ntasks", "ntasks_per_node"))
    return job if has_tasks else None


def _starts_ranks(plan: Plan) -> bool:
    """One device with the default strategy is not distributed, and nothing is checked."""
    strategy = (plan.settings.text("trainer.strategy") or "auto").lower()
    if any(key.startswith("trainer.plugins") and plan.settings.is_set(key) for key in plan.settings.given):
        return False
    if re.search("spawn|fork|notebook|single", strategy):
        return False
    return (plan["world_size"].number or 1) > 1 or bool(re.search("ddp|fsdp|deepspeed", strategy))


def check_cluster(plan: Plan, launch: Launch) -> Iterator[Failure]:
    devices, nodes, job = plan["devices"], plan["nodes"], _slurm_job(launch)
    if not _starts_ranks(plan):
        return
    if launch.launcher == "torchrun" and _differ(started := launch.layout.world_size, wanted := devices * nodes):
        message = f"Lightning is set to {wanted.formula()}, and torchrun starts {counted(started, 'processes')}"
        yield _conflict(message, [devices, nodes, started], "does not match the world size", "make the two agree")
    if job is None:
        return
    tasks = job.tasks_per_node
    if "ntasks_per_node" in job.asked and _differ(tasks, devices):
        message = f"Lightning needs a Slurm task for each of its {devices.with_unit()}, and a node has {tasks}"
        advice = f"use --ntasks-per-node={devices}: under Slurm, Lightning starts no processes itself"
        yield _conflict(message, [tasks, devices], "You set `devices=", advice)
    elif "ntasks" in job.asked and "ntasks_per_node" not in job.asked and (job.tasks.number or 1) > 1:
        message = "Lightning reads Slurm's --ntasks-per-node, and refuses --ntasks without it"
        found = _conflict(message, [job.tasks], "this variable is not supported", f"add --ntasks-per-node={devices}")
        # Some releases of Slurm work the variable out.
        yield found._replace(certain=False)
    if "nodes" in job.asked and _differ(job.nodes, nodes):
        message = f"the job has {job.nodes.with_unit()}, and Lightning is set to {nodes}"
        yield _conflict(message, [nodes, job.nodes], "You set `num_nodes=", f"use --trainer.num_nodes {job.nodes}")


def _differ(first: Value, second: Value) -> bool:
    return first.known and second.known and first.number != second.number


def _conflict(message: str, values: list[Value], sign: str, advice: str) -> Failure:
    return failure(SETTINGS_CONFLICT, message, values, [sign], help=[advice], subject=sign, suggest=False)


def missing_tasks(plan: Plan, launch: Launch) -> Iterator[Finding]:
    """Launches that pass the checks, and then wait for ranks that nobody starts."""
    job, world = _slurm_job(launch), plan["world_size"]
    if job is None or not _starts_ranks(plan) or plan.failures or (world.number or 1) < 2:
        return
    if not job.under_srun and not job.script_is_copied:
        cause, advice = "without srun only one starts", "put srun before the command"
    elif job.tasks.number is not None and job.tasks.number < (world.number or 0):
        cause, advice = f"srun starts {job.tasks}", f"ask for --ntasks-per-node={plan['devices']}"
    else:
        return
    yield NODES_DIFFER.finding(
        f"under Slurm, Lightning expects a task for each of its {world.with_unit()}, and {cause}",
        [Location(launch.command.span), *locate(world), *locate(job.tasks)],
        [advice],
    )
