"""Launches that belong together: repeats, the ranks of one run, and runs that want the same port."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Sequence

from analyzer.findings import Example, Failure, Finding, Location, Rule, Severity, locate
from analyzer.launch.cluster import NODES_DIFFER, SAME_RANK
from analyzer.launch.devices import VARIABLE
from analyzer.launch.model import Launch, Layout
from analyzer.launch.options import positive
from analyzer.settings.flags import Arity, Flags, read_flags
from analyzer.shell.interpreter.wrappers import CONTAINER_ENGINES
from analyzer.shell.model import Command, Word
from analyzer.source import HOLE
from analyzer.values import Origin, Value

_TWO_RUNS = (
    "CUDA_VISIBLE_DEVICES=0,1 torchrun --nproc_per_node 2 train.py --seed 1 &\n"
    "CUDA_VISIBLE_DEVICES=2,3 torchrun --nproc_per_node 2 {}train.py --seed 2 &\nwait\n"
)
PORT_IN_USE = Rule(
    "launches-share-a-port",
    Severity.WARNING,
    "Two launches run at once on the same port",
    "A launcher listens on port 29500 unless it is told otherwise. A second one on the same machine stops with "
    "`Address already in use`, or joins the first one's run. From torch 2.12, torchrun on one node finds a free port.",
    fires=Example(_TWO_RUNS.format("")),
    quiet=Example(_TWO_RUNS.format("--master_port 29501 ")),
)

_RANK_FLAGS = frozenset(("rank", "node_rank", "machine_rank", "local_rank", "global_rank"))
_RANK_VARIABLES = frozenset(("RANK", "NODE_RANK", "LOCAL_RANK", "MACHINE_RANK", "GROUP_RANK", "PET_NODE_RANK"))
# These differ from rank to rank too, but make no run of launches that lack a rank.
_PLACE_FLAGS = frozenset(("cuda_id", "gpu", "gpu_id", "device", "master_addr", "main_process_ip", "rdzv_endpoint"))
_PLACE_VARIABLES = frozenset((VARIABLE, "MASTER_ADDR"))
_ELSEWHERE = ("ssh", "srun", "sbatch", "ray", "mpirun", "mpiexec", *CONTAINER_ENGINES, HOLE)


def join(launches: Sequence[Launch]) -> list[Launch]:
    """One launch for each run, in the order of their first commands."""
    if len(launches) < 2:
        return list(launches)
    groups: dict[Hashable, list[int]] = {}
    # A command under ssh inherits nothing, so its variables cannot be compared with those of one that runs here.
    remote = any(wrapper.name == "ssh" for launch in launches for wrapper in launch.command.wrappers)
    for index, launch in enumerate(launches):
        groups.setdefault(_run_key(launch, remote) or index, []).append(index)
    runs: dict[int, Launch] = {}
    for indices in groups.values():
        members = [launches[index] for index in indices]
        if len(members) > 1 and _are_one_run(members):
            runs[indices[0]] = _with_peers(members)
        else:
            runs.update(zip(indices, members, strict=True))
    return [runs[index] for index in sorted(runs)]


def _texts(words: Sequence[Word]) -> Hashable:
    return tuple((word.text, word.needs) for word in words)


def _surroundings(command: Command, left_out: frozenset[str] = frozenset()) -> Hashable:
    environment = frozenset((name, word.text) for name, word in command.environment.items() if name not in left_out)
    written = frozenset((path, source.text) for path, source in command.workspace.written.items())
    defects = tuple(defect.finding.locations for defect in command.defects)
    return environment, command.workspace.cwd, written, defects


def without_repeats(commands: Sequence[Command]) -> list[Command]:
    """A command that is run again unchanged counts once, with the output files of all its repeats."""
    first: dict[Hashable, Command] = {}
    for command in commands:
        wrappers = tuple((wrapper.name, _texts(wrapper.options)) for wrapper in command.wrappers)
        key = (_texts(command.words), wrappers, _surroundings(command))
        kept = first.setdefault(key, command)
        if new := [output for output in command.outputs if output not in kept.outputs]:
            first[key] = kept._replace(outputs=(*kept.outputs, *new))
    return list(first.values())


def _program_flags(launch: Launch) -> Flags:
    return read_flags(launch.arguments, {}, others=Arity.ONE)


def _shared_arguments(launch: Launch) -> Hashable:
    """The program's arguments without those that tell ranks apart."""
    read = _program_flags(launch)
    kept = [flag for flag in read.flags if flag.key not in _RANK_FLAGS | _PLACE_FLAGS]
    return tuple((flag.key, _texts(flag.words)) for flag in kept), _texts(read.positionals), _texts(read.opaque)


def _flag_values(launch: Launch, keys: Collection[str]) -> dict[str, Value]:
    return {flag.key: flag.value() for flag in _program_flags(launch).flags if flag.key in keys}


def _ranks(launch: Launch) -> dict[str, str]:
    environment = launch.command.environment
    flags = _flag_values(launch, _RANK_FLAGS) | launch.options.given
    ranks = {name: environment[name].text for name in _RANK_VARIABLES & environment.keys()}
    return ranks | {key: str(flags[key]) for key in _RANK_FLAGS & flags.keys()}


def _spans_nodes(launch: Launch) -> bool:
    return launch.launcher in ("torchrun", "accelerate", "deepspeed") and launch.layout.nodes.data != 1


def _run_key(launch: Launch, remote: bool) -> Hashable:
    """What the ranks of one run have in common. None for a launch that shows no sign of being one."""
    command = launch.command
    if not _spans_nodes(launch) and not _ranks(launch):
        return None
    if meeting := _shared_address(launch):
        return meeting
    apart = _RANK_FLAGS | _PLACE_FLAGS
    options = frozenset((key, str(value)) for key, value in launch.options.given.items() if key not in apart)
    surroundings = None if remote else _surroundings(command, _RANK_VARIABLES | _PLACE_VARIABLES)
    return launch.launcher, launch.program.text, _shared_arguments(launch), options, surroundings


def _shared_address(launch: Launch) -> Hashable:
    """Processes that meet at one address are one run, even if their other flags differ or a rank is repeated."""
    flags = _program_flags(launch).settings()
    if launch.launcher != "python" or not {"dist_url", "rank"} <= flags.given.keys():
        return None
    if "multiprocessing_distributed" in flags or flags.number("world_size").data == 1:
        return None
    return launch.program.text, str(flags.get("dist_url")), launch.command.batch


def _are_one_run(members: Sequence[Launch]) -> bool:
    first = members[0]
    if _spans_nodes(first) or _exclude_each_other(first.command, members[-1].command):
        return True
    ranks = [_ranks(member) for member in members]
    distinct = len({frozenset(rank.items()) for rank in ranks})
    if distinct > 1 and _shared_address(first):
        return True
    if distinct < len(members):
        return False
    if any("NODE" in name.upper() for name in ranks[0]) and first.launcher != "torchrun":
        return True
    # `--rank` is also the size of a LoRA adapter, which is never 0.
    counts_ranks = _world_size(first) is not None or any("0" in rank.values() for rank in ranks)
    return counts_ranks and not first.options.given and all(member.command.background for member in members[:-1])


def _exclude_each_other(left: Command, right: Command) -> bool:
    taken = dict(left.branches)
    return any(taken.get(condition, branch) != branch for condition, branch in right.branches)


def _world_size(launch: Launch) -> Value | None:
    word = launch.command.environment.get("WORLD_SIZE")
    return _flag_values(launch, ["world_size"]).get("world_size", word.value() if word else None)


def _with_peers(members: Sequence[Launch]) -> Launch:
    first, *others = members
    run = first._replace(peers=tuple(others))
    if _spans_nodes(first):
        # Each was judged as if it were started alone.
        together = any(member.command.background for member in members)
        kept = (finding for finding in run.findings if not together or finding.rule is not NODES_DIFFER)
        return run._replace(findings=(*kept, *_repeated_rank(members)))
    if first.launcher != "python" or _exclude_each_other(first.command, others[-1].command):
        return run
    stated = _world_size(first)
    started = Value(len(members), Origin.DECLARED, (first.command.span,))
    world_size = started if stated is None else positive(stated)
    here = world_size.data == len(members) and not any(map(_runs_elsewhere, members))
    nodes = Value(1, Origin.DEFAULT) if here else Value.unknown("the nodes of the other ranks")
    distributed = "LOCAL_RANK" in first.command.environment or None
    return run._replace(layout=Layout.total(world_size, nodes, first.layout.visible_gpus, distributed))


def _repeated_rank(members: Sequence[Launch]) -> Iterator[Finding]:
    """For nodes that are started side by side, each with its rank written out."""
    started: dict[int, Launch] = {}
    for member in members:
        options = member.options
        rank = options.number("machine_rank" if member.launcher == "accelerate" else "node_rank")
        if rank.integer is None or not rank.spans or options.text("rdzv_backend") != "static":
            return
        other = started.setdefault(rank.integer, member)
        at_once = other.command.background and other.command.batch == member.command.batch
        if other is not member and at_once and not _exclude_each_other(other.command, member.command):
            places = [*locate(rank), Location(other.command.span, f"has rank {rank} too")]
            advice = "give each node its own rank, counting from 0"
            yield SAME_RANK.finding(
                f"two nodes are started with --{rank.key} {rank}, so they never meet", places, [advice]
            )
            return


def _runs_elsewhere(launch: Launch) -> bool:
    return any(wrapper.name.startswith(_ELSEWHERE) for wrapper in launch.command.wrappers)


def _port(launch: Launch) -> Value | None:
    """The port on which the launcher listens on this machine, if that is known."""
    options = launch.options
    if not launch.layout.distributed or launch.layout.nodes.data != 1 or _runs_elsewhere(launch):
        return None
    if "standalone" in options or "rdzv_endpoint" in options or options.text("rdzv_backend") not in (None, "static"):
        return None
    port = options.number("main_process_port" if launch.launcher == "accelerate" else "master_port")
    return port if port.integer and not _finds_free_port(launch, port) else None


def _finds_free_port(launch: Launch, port: Value) -> bool | None:
    """From torch 2.12, torchrun on one node takes a free port unless it is given one."""
    return launch.launcher == "torchrun" and port.origin is Origin.DEFAULT and launch.has_since("torch", "2.12")


def check_ports(runs: list[Launch]) -> list[Launch]:
    # Looking up a port may read the pinned releases, which a lone run has no need of.
    if len(runs) < 2:
        return runs
    holders: dict[tuple[int, object], Launch] = {}
    for index, run in enumerate(runs):
        port = _port(run)
        if port is None:
            continue
        key = (run.command.batch, port.data)
        if key in holders and not _exclude_each_other(holders[key].command, run.command):
            runs[index] = _sharing_port(run, port, holders[key])
        elif run.command.background:
            holders[key] = run
    return runs


def _sharing_port(run: Launch, port: Value, holder: Launch) -> Launch:
    moves_on = run.launcher == "accelerate"
    flag = "--main_process_port" if moves_on else "--master_port"
    places = locate(port) or [Location(run.command.span, f"port {port} by default")]
    if not holder.command.span.shares_line(run.command.span):
        places.append(Location(holder.command.span, "still running"))
    remark = ", which only newer releases of accelerate avoid by taking the next port" if moves_on else ""
    if _finds_free_port(run, port) is None:
        remark = ", unless torch is 2.12 or later, which takes a free port"
    finding = PORT_IN_USE.finding(
        f"this launch wants port {port} while an earlier one still holds it{remark}",
        places,
        [f"give each launch its own {flag}"],
        Severity.NOTE if moves_on else None,
    )
    if moves_on:
        return run.noting(finding)
    return run.failing(Failure(finding, ("ddress already in use", "EADDRINUSE"), certain=False))
