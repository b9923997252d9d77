"""`torch.distributed`, `torch.multiprocessing` and the GPU count. The evaluation follows rank 0."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

from analyzer.launch.model import Layout
from analyzer.python.libraries import Models
from analyzer.python.libraries.system import Environment
from analyzer.python.runtime.containers import Sequence
from analyzer.python.runtime.events import Called, Event, GivenUp
from analyzer.python.runtime.functions import Function
from analyzer.python.runtime.heap import Slots
from analyzer.python.runtime.iterators import Range
from analyzer.python.runtime.objects import Call, Object, Thing, Unknown, integer_of, is_none, name_of, scalar, text_of
from analyzer.python.terms import FALSE, NONE, TRUE, constant, term
from analyzer.values import Origin, Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
ONE_NODE = Value(1, Origin.DEFAULT)
_PROBABLY = Value(True, Origin.ASSUMED)
_MAY_JOIN = re.compile(r"(?i)(init|setup)\w*_(dist|ddp|process|parallel)|(dist|ddp)\w*_(init|setup)")


_JOIN_OR_NEED_A_GROUP = frozenset(
    ("TrainingArguments", "HfArgumentParser", "DistributedDataParallel", "FullyShardedDataParallel", "fully_shard")
)
_DATA_DIMENSION = re.compile(r"(?i)dp|data|shard|replica")


class Joined(NamedTuple):
    """The process joins a group, in which the ranks train one model together."""

    layout: Layout


class Grouped(NamedTuple):
    """The processes are divided into groups that each hold one copy of the model."""

    replicas: Value


class Spawned(NamedTuple):
    """The program starts its own processes."""

    layout: Layout


class Scheduled(NamedTuple):
    """The program runs in each task of a Slurm job. These are its processes, as a library's trainer sees them."""

    layout: Layout


def _group(m: Machine) -> Slots:
    state = Slots({"joined": FALSE})
    # It is as old as the program, so that every branch undoes its own change.
    state.born = -id(state)
    return state


def _join_tasks(m: Machine) -> None:
    """The tasks of `srun` or `mpirun` are one run if the program gives them the variables that a launcher would."""
    tasks, exported = m.invocation.tasks, m.state(Environment).assigned
    if tasks is None or m.conditions or m.layout.distributed is not None:
        return
    has_variables = all(isinstance(exported.get(name), Value) for name in ("WORLD_SIZE", "RANK"))
    if has_variables and exported["WORLD_SIZE"].data == str(tasks.world_size.data):
        start_processes(m, tasks)
        # The libraries' trainers need this one too.
        if isinstance(exported.get("LOCAL_RANK"), Value):
            m.record(Scheduled(tasks))


def join(m: Machine) -> None:
    _join_tasks(m)
    m.store(m.state(_group), "joined", TRUE)
    m.record(Joined(m.layout))


def start_processes(m: Machine, layout: Layout) -> None:
    m.layout = layout
    m.record(Spawned(layout))


def own_layout(m: Machine, processes: Value, nodes: Value = ONE_NODE) -> Layout:
    """So many processes on each node. The counts stay the settings that they are, unlike those of a launcher."""
    if processes.known and (processes.integer or 0) < 1:
        processes = Value.unknown(f"a number of processes above 0 in place of {processes}", spans=processes.spans)
    world = processes if nodes.data == 1 else m.compute("×", nodes, processes)
    return Layout(world, nodes, processes, m.layout.visible_gpus, distributed=True)


@MODELS.function("torch.*.init_process_group")
def _init_process_group(m: Machine, call: Call) -> Thing:
    _join_tasks(m)
    size = call.value(3, "world_size")
    is_given = not is_none(size) and size.data != -1
    # A script may serve for Slurm too, in a branch that a launch with no such variables does not take.
    is_elsewhere = bool(m.conditions) and any(need.startswith("$SLURM") for need in size.needs)
    is_other = not size.known or size.data != m.layout.world_size.data
    if is_given and is_other and not is_elsewhere and not m.invocation.layout.distributed:
        # The group may reach over nodes on which the same command is started by hand.
        start_processes(m, m.layout._replace(world_size=size, nodes=Value.unknown(), distributed=True))
    join(m)
    return NONE


@MODELS.function("deepspeed.init_distributed", "horovod.*.init", "bmtrain.init_distributed")
def _init_distributed(m: Machine, call: Call) -> Thing:
    join(m)
    return NONE


@MODELS.function("torch.distributed.is_initialized", "deepspeed.comm.is_initialized")
def _is_initialized(m: Machine, call: Call) -> Thing:
    joined: Value = m.state(_group)["joined"]
    if joined.data is False and m.layout.distributed is not False and may_have_joined(m.events):
        return m.unknown()
    return joined


def may_have_joined(events: Iterable[Event]) -> bool:
    """Whether code that was not followed may have made the process group."""
    for what in (event.what for event in events):
        name = what.callee.last_name if isinstance(what, Called) else what.function if isinstance(what, GivenUp) else ""
        if _MAY_JOIN.search(name) or name in _JOIN_OR_NEED_A_GROUP:
            return True
    return False


@MODELS.function("torch.*.get_world_size", "deepspeed.comm.get_world_size")
def _world_size(m: Machine, call: Call) -> Thing | None:
    group = call.get(0, "group")
    if isinstance(group, Mesh):
        return group.do_size(m, Call())
    return m.layout.world_size if is_none(group) or name_of(group).endswith("group.WORLD") else None


class Mesh(Object):
    """A `DeviceMesh`, or one of its process groups. Dimensions without a name go by their number."""

    def __init__(self, sizes: dict[str | int, Value]) -> None:
        self.sizes = sizes

    def item(self, m: Machine, key: Thing) -> Thing:
        names = [scalar(one).data for one in (key.content.known if isinstance(key, Sequence) else [key])]
        if not names or not all(name in self.sizes for name in names):
            return m.or_unknown(None)
        return Mesh({name: self.sizes[name] for name in names})

    def do_get_group(self, m: Machine, call: Call) -> Thing:
        dimension = call.get(0, "mesh_dim")
        number = integer_of(dimension)
        if number is not None and 0 <= number < len(self.sizes):
            dimension = constant(list(self.sizes)[number])
        return self if is_none(dimension) else self.item(m, dimension)

    def do_size(self, m: Machine, call: Call) -> Thing:
        part = self.do_get_group(m, call)
        return _product(m, part.sizes.values()) if isinstance(part, Mesh) else part

    def do_get_local_rank(self, m: Machine, call: Call) -> Thing:
        return constant(0)


def _product(m: Machine, sizes: Iterable[Value]) -> Value:
    first, *others = list(sizes) or [constant(1)]
    return reduce(lambda total, size: m.compute("×", total, size), others, first)


@MODELS.function("torch.*.init_device_mesh")
def _init_device_mesh(m: Machine, call: Call) -> Thing | None:
    join(m)
    sizes, given = m.elements(call.get(1, "mesh_shape")), call.get(None, "mesh_dim_names")
    names = [text_of(one) or "" for one in m.elements(given) or ()]
    if not sizes or not (is_none(given) or (len(names) == len(sizes) and all(names))):
        return None
    mesh = Mesh({names[number] if names else number: scalar(size) for number, size in enumerate(sizes)})
    splitting = [mesh.sizes[name] for name in names if not _DATA_DIMENSION.search(name)]
    if any(size.data != 1 for size in splitting) and not m.conditions:
        # Whether these processes read the same samples is up to the program.
        m.record(Grouped(Value.unknown("the model-parallel size")))
    return mesh


@MODELS.function("fairscale.*.initialize_model_parallel")
def _initialize_model_parallel(m: Machine, call: Call) -> Thing | None:
    if len(call.things) != 1 or call.is_open:
        return None
    world = m.layout.world_size
    m.record(Grouped(m.compute("//", world, m.compute("min", call.things[0], world))))
    return NONE


@MODELS.function("fairscale.*.get_data_parallel_world_size")
def _data_parallel_size(m: Machine, call: Call) -> Thing | None:
    return next((event.what.replicas for event in reversed(m.events) if isinstance(event.what, Grouped)), None)


MODELS.function("torch.*.get_rank", "deepspeed.comm.get_rank", "horovod.*.rank")(lambda m, call: constant(0))
MODELS.function("bmtrain.rank", "mpi4py.MPI.COMM_WORLD.Get_rank")(lambda m, call: constant(0))
MODELS.function("horovod.*.size", "bmtrain.world_size", "mpi4py.MPI.COMM_WORLD.Get_size")(
    lambda m, call: m.layout.world_size
)
MODELS.constant("mpi4py.MPI.COMM_WORLD.size")(lambda m: m.layout.world_size)
MODELS.function("torch.distributed.is_available")(lambda m, call: TRUE)
MODELS.function("torch.cuda.device_count")(lambda m, call: m.layout.visible_gpus)
MODELS.function("torch.cuda.is_available")(lambda m, call: FALSE if m.layout.visible_gpus.data == 0 else _PROBABLY)


@MODELS.function("torch.device")
def _device(m: Machine, call: Call) -> Thing:
    device, name = m.call_unknown(Unknown("torch.device", is_library=True), call), call.text(0, "type")
    if name is not None:
        device.set_attribute(m, "type", term(name.partition(":")[0], "part", call.value(0, "type")))
    return device


@MODELS.function("torch.multiprocessing.spawn", "torch.multiprocessing.start_processes")
def _spawn(m: Machine, call: Call) -> Thing:
    arguments = call.get(1, "args")
    given = [] if is_none(arguments) else m.elements(arguments)
    start_processes(m, own_layout(m, call.value(2, "nprocs", Value(1, Origin.DEFAULT))))
    m.call(call.get(0, "fn"), Call((constant(0), *(given or ())), is_open=given is None))
    return NONE


@MODELS.function("torch.multiprocessing.Process", "multiprocessing.Process")
def _process(m: Machine, call: Call) -> Thing | None:
    """A loop over a range that starts one process for each rank."""
    target, arguments, loops = call.get(1, "target"), m.elements(call.get(3, "args", Sequence())), m.loops
    is_for_each_rank = len(loops) == 1 and isinstance(loops[0].iterable, Range) and arguments is not None
    if not is_for_each_rank or not isinstance(target, Function) or "init_process_group" not in target.scope.code.names:
        return None
    start_processes(m, own_layout(m, loops[0].trips))
    m.loops = ()
    try:
        m.call(target, Call(tuple(constant(0) if one is loops[0].index else one for one in arguments or ())))
    finally:
        m.loops = loops
    return Unknown(is_library=True)


@MODELS.function("accelerate.notebook_launcher")
def _notebook_launcher(m: Machine, call: Call) -> Thing:
    arguments, processes = call.get(1, "args"), call.value(2, "num_processes")
    given = [] if is_none(arguments) else m.elements(arguments)
    start_processes(m, own_layout(m, Value.unknown("num_processes") if is_none(processes) else processes))
    m.call(call.get(0, "function"), Call(tuple(given or ()), is_open=given is None))
    return NONE
