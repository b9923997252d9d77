"""The flags that give a launch another layout."""

from __future__ import annotations

from analyzer.launch.model import Launch
from analyzer.values import counted


def layout_flags(launch: Launch, nodes: int, gpus_per_node: int) -> str:
    """What the launcher, and the `#SBATCH` lines if there are any, need for this layout."""
    advice = _launcher_flags(launch, nodes, gpus_per_node)
    if launch.job is None:
        return advice
    tasks = gpus_per_node if launch.launcher == "python" and launch.job.under_srun else 1
    directives = f"#SBATCH --nodes={nodes} --ntasks-per-node={tasks} --gpus-per-node={gpus_per_node}"
    return directives if tasks > 1 else f"{advice}; {directives}"


def _launcher_flags(launch: Launch, nodes: int, gpus_per_node: int) -> str:
    options, total = launch.options, nodes * gpus_per_node
    # The count of nodes is left out where it is 1 and stays 1.
    one_node = nodes == 1 and launch.layout.nodes.data == 1
    if launch.launcher == "accelerate" or "distributed_type" in options:
        switch = "--multi_gpu " if total > 1 and options.text("distributed_type") == "NO" else ""
        return f"{switch}--num_processes {total}" + ("" if one_node else f" --num_machines {nodes}")
    if launch.launcher == "deepspeed":
        hostfile = f", with a hostfile of {counted(nodes, 'hosts')}" if nodes > 1 else ""
        replaced = "".join(f", in place of --{key}" for key in ("include", "exclude") if key in options)
        return ("" if one_node else f"--num_nodes {nodes} ") + f"--num_gpus {gpus_per_node}{hostfile}{replaced}"
    if launch.launcher == "mpirun":
        return f"-np {total} --map-by ppr:{gpus_per_node}:node"
    if launch.takes_variables:
        return ("" if one_node else f"NNODES={nodes} ") + f"NPROC_PER_NODE={gpus_per_node}"
    flags = ("" if one_node else f"--nnodes {nodes} ") + f"--nproc_per_node {gpus_per_node}"
    return f"torchrun {flags}, in place of python" if launch.launcher == "python" else flags
