"""submitit's executors, which run a function once in each task of a Slurm job. From submitit/{auto,slurm,helpers}."""

from __future__ import annotations

from typing import TYPE_CHECKING

from analyzer.launch.model import Layout
from analyzer.python.libraries import Models
from analyzer.python.libraries.system import Environment, NumberText
from analyzer.python.runtime.heap import Slots
from analyzer.python.runtime.objects import Call, Object, Thing, Unknown, is_none, scalar, text_of
from analyzer.python.terms import NONE, constant
from analyzer.python.training.models.distributed import Scheduled, own_layout, start_processes
from analyzer.values import Origin, Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
# A parameter with `slurm_` before its name outranks the general one.
_NODES = ("slurm_nodes", "nodes")
_TASKS_PER_NODE = ("slurm_ntasks_per_node", "ntasks_per_node", "tasks_per_node")
# These pass options to sbatch or srun as they are, and so may change the counts.
_RAW_OPTIONS = ("additional_parameters", "srun_args")
_COUNTS = ("nodes", "ntasks", "ntasks-per-node", "ntasks_per_node")


def _may_set_counts(m: Machine, options: Thing) -> bool:
    if mapping := m.as_dict(options):
        return mapping.opened_by is not None or any(name in mapping.entries for name in _COUNTS)
    return m.truth(options).data not in (False, None) or not m.truth(options).known


class Executor(Object):
    type_name = "submitit.Executor"

    def __init__(self) -> None:
        self.state = Slots(dict.fromkeys((*_NODES, *_TASKS_PER_NODE), NONE))

    def do_update_parameters(self, m: Machine, call: Call) -> Thing:
        raw = (thing for name, thing in call.keywords.items() if name.endswith(_RAW_OPTIONS))
        is_hidden = any(_may_set_counts(m, options) for options in raw)
        for name in (*_NODES, *_TASKS_PER_NODE):
            if is_hidden or (call.is_open and name not in call.keywords):
                m.store(self.state, name, Value.unknown("the parameters of submitit's executor"))
            elif name in call.keywords:
                m.store(self.state, name, scalar(call.keywords[name]))
        return NONE

    def _count(self, m: Machine, names: tuple[str, ...]) -> Value:
        given = (scalar(m.read(self.state, name)) for name in names)
        count = next((one for one in given if not is_none(one)), Value(1, Origin.DEFAULT))
        return count if not count.known or (count.integer or 0) > 0 else Value.unknown(names[-1])

    def do_submit(self, m: Machine, call: Call) -> Thing:
        layout = own_layout(m, self._count(m, _TASKS_PER_NODE), self._count(m, _NODES))
        # The GPUs of the machine that submits the job are not the job's.
        start_processes(m, layout._replace(visible_gpus=Value.unknown("the GPUs on each node of the job")))
        m.record(Scheduled(Layout.unknown("whether the program joins submitit's tasks into one run")))
        _export(m, {"SLURM_NTASKS": layout.world_size, "SLURM_PROCID": constant(0), "SLURM_LOCALID": constant(0)})
        m.call(call.get(0), call.rest())
        return Unknown(is_library=True)


def _export(m: Machine, numbers: dict[str, Value]) -> None:
    for name, number in numbers.items():
        m.state(Environment).set_item(m, constant(name), NumberText(number))


@MODELS.function("submitit.*.AutoExecutor", "submitit.*.SlurmExecutor")
def _executor(m: Machine, call: Call) -> Thing | None:
    cluster = call.get(1, "cluster")
    return Executor() if is_none(cluster) or text_of(cluster) == "slurm" else None


class Task(Object):
    """`JobEnvironment` and `TorchDistributedEnvironment`, in the task of rank 0."""

    def attribute(self, m: Machine, name: str) -> Thing:
        known = {
            **dict.fromkeys(("num_tasks", "world_size"), m.layout.world_size),
            **dict.fromkeys(("global_rank", "local_rank", "rank", "node"), constant(0)),
            "num_nodes": m.layout.nodes,
            "local_world_size": m.layout.gpus_per_node,
        }
        return known[name] if name in known else super().attribute(m, name)

    def do_export(self, m: Machine, call: Call) -> Thing:
        sizes = {"WORLD_SIZE": m.layout.world_size, "LOCAL_WORLD_SIZE": m.layout.gpus_per_node}
        _export(m, {**sizes, "RANK": constant(0), "LOCAL_RANK": constant(0)})
        return self


@MODELS.function("submitit.*.JobEnvironment", "submitit.*.TorchDistributedEnvironment")
def _task(m: Machine, call: Call) -> Thing | None:
    return Task() if any(isinstance(event.what, Scheduled) for event in m.events) else None
