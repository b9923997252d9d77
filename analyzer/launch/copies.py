"""A plain Python program, and the copies of it that `srun`, `mpirun` or the user start."""

from __future__ import annotations

from collections.abc import Sequence

from analyzer.launch.model import Launch, Layout
from analyzer.launch.options import positive
from analyzer.settings.flags import Arity, read_flags
from analyzer.settings.store import Settings
from analyzer.shell.model import Command, Word, Wrapper
from analyzer.source import HOLE
from analyzer.values import Origin, Value

_MPI_ALIASES = {
    **dict.fromkeys(("n", "c"), "np"),
    **dict.fromkeys(("N", "ppn", "perhost"), "npernode"),
    **dict.fromkeys(("H", "hosts"), "host"),
    **dict.fromkeys(("f", "machinefile"), "hostfile"),
}


def find_mpirun(command: Command) -> Wrapper | None:
    return next((wrapper for wrapper in command.wrappers if wrapper.name.startswith(("mpirun", "mpiexec"))), None)


def plain_layout(launch: Launch) -> Layout:
    """The layout of a program that no launcher multiplies."""
    visible, job, environment = launch.layout.visible_gpus, launch.job, launch.command.environment
    if mpirun := find_mpirun(launch.command):
        return _mpi_layout(mpirun.options, visible)
    if any(wrapper.name == HOLE for wrapper in launch.command.wrappers):
        return _undecided(visible, "the command that stands before the program")
    if any(wrapper.name == "ray job submit" for wrapper in launch.command.wrappers):
        return _undecided(visible, "the workers that the program asks Ray for")
    if "WORLD_SIZE" in environment and environment.keys() & {"RANK", "LOCAL_RANK"}:
        world_size = positive(environment["WORLD_SIZE"].value())
        nodes = Value(1, Origin.DEFAULT) if world_size.data == 1 else Value.unknown("the nodes of the other ranks")
        if "LOCAL_RANK" in environment:
            return Layout.total(world_size, nodes, visible)
        return Layout.single(visible) if world_size.data == 1 else _undecided(visible, "how the ranks are started")
    if job is not None and job.under_srun and job.tasks.data != 1:
        return _undecided(visible, "whether the program joins srun's tasks into one run")
    return Layout.single(visible)


def _undecided(visible: Value, need: str) -> Layout:
    return Layout.unknown(need)._replace(visible_gpus=visible)


def _mpi_layout(words: Sequence[Word], visible: Value) -> Layout:
    flags = read_flags(words, {}, aliases=_MPI_ALIASES, abbreviations=False, others=Arity.ONE)
    options = flags.settings()
    unknown = Value.unknown(*(need for word in flags.opaque for need in word.needs), "mpirun -np")
    hosts = options.get("host")
    parts = [part.partition(":") for part in str(hosts).split(",")] if isinstance(hosts.data, str) else []
    nodes = Value(len({part[0] for part in parts}), hosts.origin, hosts.spans) if parts else unknown
    per_node = _mpi_per_node(options)
    if "np" in options:
        total = positive(options.get("np"))
        if total.data == 1:
            return Layout.of(Value(1, Origin.DEFAULT), total, visible, distributed=False)
        return Layout.total(total, nodes, visible, distributed=None)
    if flags.opaque:
        return Layout.total(unknown, unknown, visible, distributed=None)
    if per_node is not None:
        return Layout.of(nodes, per_node, visible, distributed=None)
    slots = [part[2] for part in parts]
    counted = slots and all(count.isdecimal() and len(count) < 7 for count in slots)
    total = Value(sum(map(int, slots)), hosts.origin, hosts.spans) if counted else unknown
    return Layout.total(total, nodes, visible, distributed=None)


def _mpi_per_node(options: Settings) -> Value | None:
    if "npernode" in options:
        return positive(options.get("npernode"))
    mapping = options.get("map_by")
    kind, _, rest = str(mapping).partition(":")
    count, _, unit = rest.partition(":")
    return positive(mapping.but(data=count)) if kind == "ppr" and unit.startswith("node") else None
