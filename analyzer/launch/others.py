"""The processes of the rarer launchers. Their options are not checked."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from analyzer.launch.devices import count_devices
from analyzer.launch.model import Launch, Layout
from analyzer.launch.options import positive
from analyzer.settings.flags import Arity, read_flags
from analyzer.settings.store import Settings
from analyzer.shell.model import Word
from analyzer.values import Origin, Value

_ONE = Value(1, Origin.DEFAULT)
_ALIASES = {"n": "nproc", "H": "host", "hosts": "host", "num_proc": "np", "selected_gpus": "gpus", "devices": "gpus"}


def lay_out(launch: Launch, name: str, words: Sequence[Word]) -> Layout:
    """`words` are those between the launcher's name and the program's."""
    flags = read_flags(words, {}, aliases=_ALIASES, abbreviations=False, others=Arity.ONE)
    layout = _READERS[name](launch, flags.settings()) if name in _READERS and not flags.opaque else None
    return layout or Layout.unknown(f"the processes that {name} starts")


def _composer(launch: Launch, options: Settings) -> Layout:
    """`_parse_args` in composer/cli/launcher.py."""
    environment, visible = launch.command.environment, launch.layout.visible_gpus

    def count(key: str, variable: str, default: Value) -> Value:
        if key in options:
            return positive(options.get(key))
        return positive(environment[variable].value()) if variable in environment else default

    per_node = count("nproc", "LOCAL_WORLD_SIZE", visible)
    # A node's rank without the number of processes shows that the cluster provides that number.
    alone = Value.unknown("WORLD_SIZE") if "node_rank" in options else per_node
    total = count("world_size", "WORLD_SIZE", alone)
    if total is per_node:
        return Layout.of(_ONE, per_node, visible)
    return Layout.total(total, positive(total / per_node), visible)


def _colossalai(launch: Launch, options: Settings) -> Layout | None:
    """`launch_multi_processes` in colossalai/cli/launcher/run.py."""
    if "nproc_per_node" not in options or options.given.keys() & {"include", "exclude", "num_nodes"}:
        return None
    if "hostfile" in options:
        nodes = Value.unknown("the hosts in --hostfile")
    else:
        nodes = _listed(options.get("host")) if "host" in options else _ONE
    return Layout.of(nodes, positive(options.get("nproc_per_node")), launch.layout.visible_gpus)


def _horovod(launch: Launch, options: Settings) -> Layout | None:
    if "np" not in options:
        return None
    nodes = _listed(options.get("host")) if "host" in options else Value.unknown("--hostfile")
    is_local = not options.given.keys() & {"host", "hostfile", "host_discovery_script"}
    return Layout.total(positive(options.get("np")), _ONE if is_local else nodes, launch.layout.visible_gpus, None)


def _paddle(launch: Launch, options: Settings) -> Layout | None:
    """It starts a process for each GPU of `--gpus`, or else for each that it sees."""
    if options.given.keys() & {"server_num", "servers", "workers", "run_mode", "xpus"}:
        return None
    visible = count_devices(options.get("gpus")) if "gpus" in options else launch.layout.visible_gpus
    per_node = positive(options.get("nproc_per_node")) if "nproc_per_node" in options else visible
    if "ips" in options:
        return Layout.of(_listed(options.get("ips")), per_node, visible)
    return Layout.of(positive(options.get("nnodes")) if "nnodes" in options else _ONE, per_node, visible)


def _listed(hosts: Value) -> Value:
    return Value(len(str(hosts).split(",")), hosts.origin, hosts.spans) if hosts.known else hosts


_READERS: dict[str, Callable[[Launch, Settings], Layout | None]] = {
    "composer": _composer,
    "colossalai": _colossalai,
    "horovodrun": _horovod,
    "fleetrun": _paddle,
}
