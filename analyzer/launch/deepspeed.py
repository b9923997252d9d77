"""The deepspeed launcher: a pool of hosts, narrowed by filters and counts."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterator, Sequence
from functools import reduce

from analyzer.findings import Failure, listed, locate
from analyzer.launch.cluster import Rendezvous, check_cluster
from analyzer.launch.configs import needs_of, read_hostfile
from analyzer.launch.devices import GPU_LIST_IGNORED, VARIABLE, check_enough, count_devices, device_ids
from analyzer.launch.model import Launch, Layout
from analyzer.launch.options import OPTION_IGNORED, launcher_error, positive, read_syntax, split_command
from analyzer.settings.store import Settings
from analyzer.shell.model import Word
from analyzer.values import Origin, Value, counted

_SYNTAX = read_syntax("deepspeed", "deepspeed", "deepspeed", ("hostfile",))._replace(dashes=False)
_NO_HOSTFILE = "no hostfile at /job/hostfile"
_CONFLICT = "Cannot specify num_nodes/gpus with include/exclude"
# Longer sums are printed as their total.
MAX_HOSTS_IN_SUM = 8


def read(launch: Launch, words: Sequence[Word], on_node: Value) -> Launch:
    """`on_node` are the GPUs of a node, whatever CUDA_VISIBLE_DEVICES says."""
    launch, flags = split_command(launch, words, _SYNTAX)
    for key in ("num_nodes", "num_gpus", "include", "exclude"):
        # deepspeed takes -1 and an empty value to mean that the flag was not given.
        if key in flags and flags.text(key) in ("-1", ""):
            del flags.given[key]
    if "no_local_rank" not in flags and not flags.gaps:
        launch = launch._replace(injected=(Word("--local_rank=0", launch.command.span),))
    launch = lay_out(launch._replace(options=flags.with_defaults({"master_port": 29500})), flags, on_node)
    launch = launch.failing(*_missing_companions(flags))
    if "hostfile" in flags or launch.layout.nodes.data != 1:
        return launch
    launch = check_enough(launch, "--num_gpus {}")
    return check_cluster(launch, Rendezvous("--hostfile and --num_nodes", "--node_rank", None))


def _missing_companions(flags: Settings) -> Iterator[Failure]:
    """The options that deepspeed takes only together with another."""
    needed = (("no_ssh", "node_rank", "--node_rank is not set"), ("elastic_training", "master_addr", "Master Addr is"))
    for key, companion, signature in needed:
        if key in flags and companion not in flags and not flags.gaps:
            yield launcher_error(f"--{key} needs --{companion}", [flags.get(key)], f"add --{companion}", signature)


def lay_out(launch: Launch, flags: Settings, on_node: Value) -> Launch:
    """The launch with the layout that deepspeed's options give it."""
    filters = _given(flags, "include", "exclude")
    launch = launch.failing(*_conflicts(filters, _given(flags, "num_nodes", "num_gpus")))
    hosts: dict[str, Value] | None = None
    needs = flags.gaps
    if "hostfile" in flags:
        hosts, failures = read_hostfile(launch, flags.get("hostfile"))
        launch, needs = launch.failing(*failures), (*needs, *needs_of(flags.get("hostfile")))
    elif not needs:
        launch, slots = _local_slots(launch.assuming(_NO_HOSTFILE), flags, on_node, bool(filters))
        hosts = {"localhost": positive(slots)}
    if filters:
        launch, hosts = _filtered(launch, filters[0], hosts, named="hostfile" in flags)
        needs = (*filters[0].needs, *needs) or (f"--{filters[0].key}",)
    nodes = _count(flags, "num_nodes")
    if hosts is None or (flags.gaps and not filters) or (nodes is not None and not nodes.known):
        return _on_unknown_hosts(launch, flags, hosts, Value.unknown(*needs or ("--hostfile",)))
    return _on_hosts(launch, flags, hosts)


def _given(flags: Settings, *keys: str) -> list[Value]:
    return [flags.get(key) for key in keys if key in flags]


def _count(flags: Settings, key: str) -> Value | None:
    return positive(flags.get(key)) if key in flags else None


def _conflicts(filters: list[Value], counts: list[Value]) -> Iterator[Failure]:
    """deepspeed takes --include or --exclude only alone."""
    given = [value for value in (*filters, *counts) if value.known]
    if filters and filters[0].known and len(given) > 1:
        message = f"deepspeed does not take {listed(f'--{value.key}' for value in given)} together"
        advice = f"keep only --{filters[0].key}, which decides the nodes and the GPUs"
        yield launcher_error(message, given, advice, _CONFLICT, "mutually exclusive")


def _on_unknown_hosts(launch: Launch, flags: Settings, hosts: dict[str, Value] | None, unknown: Value) -> Launch:
    """Where it is not known which hosts are used, only the counts that are given hold."""
    nodes, per_node = _count(flags, "num_nodes"), _count(flags, "num_gpus")
    if per_node is None:
        per_node = unknown if hosts is None or len(hosts) > 1 or flags.gaps else next(iter(hosts.values()))
    return launch._replace(layout=Layout.of(unknown if nodes is None else nodes, per_node, launch.layout.visible_gpus))


def _on_hosts(launch: Launch, flags: Settings, hosts: dict[str, Value]) -> Launch:
    """The first --num_nodes of the hosts are used, or else all of them."""
    nodes, slots_of = _count(flags, "num_nodes"), list(hosts.items())
    if nodes is not None and nodes.data > len(slots_of) and "hostfile" not in flags:
        launch = launch.failing(_no_other_nodes(nodes))
        slots_of = slots_of[:1]
    elif nodes is not None and nodes.data <= len(slots_of):
        slots_of = slots_of[: nodes.data]
    else:
        sources = (*_given(flags, "include", "exclude"), flags.get("hostfile"))
        spans = tuple(span for value in sources for span in value.spans)
        nodes = Value(len(slots_of), Origin.DECLARED if spans else Origin.DEFAULT, spans if len(hosts) > 1 else ())
    return launch._replace(layout=_sum_slots(slots_of, nodes, _count(flags, "num_gpus"), launch.layout.visible_gpus))


def _sum_slots(slots_of: list[tuple[str, Value]], nodes: Value, per_node: Value | None, visible: Value) -> Layout:
    if per_node is not None or len({str(slots) for _, slots in slots_of}) == 1:
        return Layout.of(nodes, slots_of[0][1] if per_node is None else per_node, visible)
    terms = [slots.of(f"on {host}") for host, slots in slots_of]
    if len(terms) > MAX_HOSTS_IN_SUM and all(term.known for term in terms):
        terms = [Value(sum(term.data for term in terms), Origin.DECLARED, nodes.spans)]
    return Layout.total(reduce(operator.add, terms[:MAX_HOSTS_IN_SUM]), nodes, visible)


def _no_other_nodes(nodes: Value) -> Failure:
    """Not certain, since asking for other nodes is itself a sign that the cluster has a default hostfile."""
    return launcher_error(
        f"--num_nodes is {nodes}, but no hostfile names the other nodes",
        [nodes],
        "add --hostfile with a line `HOST slots=N` for each node, unless the cluster provides /job/hostfile",
        "no extra nodes available via hostfile",
    )._replace(certain=False)


def _local_slots(launch: Launch, flags: Settings, on_node: Value, filtered: bool) -> tuple[Launch, Value]:
    """Without a hostfile, CUDA_VISIBLE_DEVICES becomes a filter, or is discarded if other options choose the GPUs."""
    word = launch.command.environment.get(VARIABLE)
    if word is None or not word.text:
        return launch, launch.layout.visible_gpus if word is None else on_node
    devices, nodes = word.value(), flags.number("num_nodes")
    if filtered or "num_gpus" in flags or (nodes.integer or 0) > 1:
        launch = launch._replace(layout=launch.layout._replace(visible_gpus=on_node))
        return _discarding(launch, flags, devices), on_node
    if nodes.data == 1 and devices.known:
        message = f"deepspeed turns {VARIABLE} into --include, which it does not take beside --num_nodes"
        launch = launch.failing(launcher_error(message, [nodes, devices], "remove --num_nodes 1", _CONFLICT))
    return launch, launch.layout.visible_gpus


def _discarding(launch: Launch, flags: Settings, devices: Value) -> Launch:
    wanted = device_ids(devices)
    option = flags.get("include" if "include" in flags else "num_gpus")
    if "include" in flags:
        used = device_ids(option.but(data=str(option).partition(":")[2]))
    else:
        count = flags.number("num_gpus").integer
        used = None if count is None or count > 1024 else [str(index) for index in range(count)]
    if not wanted or not used or set(used) <= set(wanted):
        return launch
    return launch.noting(
        GPU_LIST_IGNORED.finding(
            f"deepspeed discards {VARIABLE}={devices} beside --{option.key}, and runs on "
            f"{'GPU' if len(used) == 1 else 'GPUs'} {listed(used)}",
            [*locate(option, "chooses the GPUs"), *locate(devices, "discarded")],
            [f"choose the GPUs in one place: --include localhost:{','.join(wanted)}"],
            subject=VARIABLE,
        )
    )


def _filtered(
    launch: Launch, spec: Value, hosts: dict[str, Value] | None, named: bool
) -> tuple[Launch, dict[str, Value] | None]:
    """The hosts that are left by --include or --exclude; None if they are not known."""
    if not spec.known:
        return launch, None
    chosen: dict[str, Value | None] = {}
    for part in str(spec).split("@"):
        host, colon, slots = part.partition(":")
        if colon and not re.fullmatch(r"\d{1,4}(,\d{1,4})*", slots):
            return launch.failing(*_unreadable_slots(spec, slots)), None
        ids = sorted(set(slots.split(","))) if colon else []
        if hosts is not None and (failure := _check_part(spec, host, ids, hosts, named)):
            launch, hosts = launch.failing(failure), None
        chosen[host] = count_devices(spec.but(data=",".join(ids), key="")) if colon else None
    if spec.key == "exclude":
        return launch, None if hosts is None else _without(hosts, chosen)
    return _included(launch, spec, hosts, chosen)


def _included(
    launch: Launch, spec: Value, hosts: dict[str, Value] | None, chosen: dict[str, Value | None]
) -> tuple[Launch, dict[str, Value] | None]:
    """`chosen` holds the number of slots that --include names on each host, or None where it names only the host."""
    if bare := [host for host, slots_given in chosen.items() if slots_given is None]:
        is_dropped = _drops_bare_hosts(launch)
        if is_dropped is False:
            return launch, hosts and {host: hosts[host] if count is None else count for host, count in chosen.items()}
        message = (
            f"from 0.15.2 to 0.19.6, DeepSpeed leaves out a host that --include names without slots: {listed(bare)}"
        )
        advice = f"write its slots, as in {bare[0]}:0,1,2,3"
        launch = launch.noting(OPTION_IGNORED.finding(message, locate(spec), [advice], subject="include"))
        if is_dropped is None:
            return launch, None
    return launch, {host: count for host, count in chosen.items() if count is not None} or None


def _unreadable_slots(spec: Value, slots: str) -> Iterator[Failure]:
    if re.search(r"^,|,,|,$|\d-\d|^$", slots):
        message = f"deepspeed cannot read `{slots}` in --{spec.key} as a list of GPUs"
        yield launcher_error(
            message, [spec], "write each GPU's number, as in localhost:0,1,2,3", "invalid literal for int"
        )


def _drops_bare_hosts(launch: Launch) -> bool | None:
    has_fault, has_cure = (launch.has_since("deepspeed", release) for release in ("0.15.2", "0.19.7"))
    if has_fault is False or has_cure:
        return False
    return True if has_fault and has_cure is False else None


def _without(hosts: dict[str, Value], excluded: dict[str, Value | None]) -> dict[str, Value] | None:
    left = {host: slots for host, slots in hosts.items() if host not in excluded}
    left |= {host: hosts[host] - count.of("excluded") for host, count in excluded.items() if count is not None}
    return {host: slots for host, slots in left.items() if slots.data != 0} or None


def _check_part(spec: Value, host: str, ids: list[str], hosts: dict[str, Value], named: bool) -> Failure | None:
    if host not in hosts:
        where = "the hostfile does not list" if named else "is not known without a hostfile"
        advice = (
            f"name one of {listed(hosts, 'or')}"
            if named
            else "write localhost or add --hostfile, unless the cluster provides /job/hostfile"
        )
        failure = launcher_error(f"--{spec.key} names {host}, which {where}", [spec], advice, "not found in hostfile")
        return failure._replace(certain=named)
    slots = hosts[host]
    beyond = [index for index in ids if slots.integer is not None and int(index) >= slots.integer]
    # --gpus may count the GPUs that are used, and not all that the machine has.
    if not beyond or not named:
        return None
    message = f"--{spec.key} names slot {beyond[0]} of {host}, which has {counted(slots, 'slots')}"
    return launcher_error(message, [spec, slots], f"slots are numbered from 0 to {slots - 1}", "No slot")
