"""torchrun, and the modules `torch.distributed.run` and `torch.distributed.launch`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from analyzer.findings import Failure, locate, locate_all
from analyzer.launch.cluster import NODES_DIFFER, Rendezvous, check_cluster
from analyzer.launch.devices import check_enough
from analyzer.launch.model import Launch, Layout
from analyzer.launch.options import launcher_error, positive, read_syntax, split_command
from analyzer.settings.flags import Arity
from analyzer.settings.store import Settings
from analyzer.shell.model import Word
from analyzer.values import Value

_TABLE = read_syntax(
    "torch", "torchrun", "torchrun", ("nproc_per_node", "nnodes", "rdzv_backend", "rdzv_endpoint", "rdzv_id")
)
FLAGS = {key: arity for key, arity in _TABLE.flags.items() if key != "help"}
# These are texts to argparse, and torchrun reads them itself.
_SYNTAX = _TABLE._replace(
    values={
        **_TABLE.values,
        "nnodes": (r"0*[1-9]\d*(:\d+)?", "a number of nodes, or a range such as 1:4"),
        "nproc_per_node": (r"0*[1-9]\d*|auto|[a-z]pu", "a number of processes, `gpu` or `auto`"),
        "local_ranks_filter": (r"|\d+(, *\d+)*", "a list of ranks such as 0,1"),
        **dict.fromkeys(("tee", "redirects"), (r"[0-3]|\d+:[0-3](,\d+:[0-3])*", "0 to 3, or a list such as 0:1,1:2")),
    }
)
_LEGACY_SYNTAX = _SYNTAX._replace(title="torch.distributed.launch", flags=FLAGS | {"use_env": Arity.SWITCH})
MAX_PORT = 65535
_DEFAULTS = {"nnodes": 1, "nproc_per_node": 1, "node_rank": 0, "rdzv_backend": "static", "master_port": 29500}


def read(launch: Launch, words: Sequence[Word], legacy: bool = False) -> Launch:
    """`legacy` is for `torch.distributed.launch`."""
    launch, flags = split_command(launch, words, _LEGACY_SYNTAX if legacy else _SYNTAX)
    if legacy and "use_env" not in flags and not flags.gaps:
        rank = "--local_rank=0" if launch.has_since("torch", "2.0") is False else "--local-rank=0"
        launch = launch._replace(injected=(Word(rank, launch.command.span),))
    if not launch.failures and (ambiguous := _ambiguous(words)) and launch.has_since("torch", "2.0") is not False:
        launch = launch.failing(ambiguous)
    return configure(launch, flags)


def _ambiguous(words: Sequence[Word]) -> Failure | None:
    """argparse tries every flag as an abbreviation, the program's too, and each option has two spellings."""
    for word in takewhile(lambda word: word.text != "--", words):
        name = word.text.partition("=")[0]
        is_short = name.startswith("--") and name[2:].isalpha() and name[2:] not in FLAGS
        if longer := [key for key in FLAGS if is_short and "_" in key and key.startswith(name[2:])]:
            message = f"torchrun takes {name} for an abbreviation, and cannot tell --{longer[0]} from its other options"
            advice = f"write --{longer[0]} in full, or give the program's flag a longer name"
            # Newer Pythons are more lenient.
            return launcher_error(message, [word.value(key=name)], advice, "ambiguous option")._replace(certain=False)
    return None


def configure(launch: Launch, flags: Settings) -> Launch:
    """The launch as torchrun starts it, given its options by key."""
    environment = launch.command.environment
    # A word that is not known may hold the flag, which would beat the variable.
    preset = {key: word.value() for key in FLAGS if not flags.gaps and (word := environment.get(f"PET_{key.upper()}"))}
    options = Settings(preset | flags.given, flags.gaps).with_defaults(_DEFAULTS)
    visible = launch.layout.visible_gpus
    layout = Layout.of(_nodes(options), _processes(options, visible), visible)
    fix = "NPROC_PER_NODE={}" if launch.takes_variables else "--nproc_per_node {}"
    launch = check_enough(launch._replace(layout=layout, options=options), fix)
    launch = launch.failing(*_reversed_range(options.get("nnodes")))
    standalone = "standalone" in options and options.switch("standalone")
    if standalone and (layout.nodes.integer or 0) > 1:
        return launch.noting(
            NODES_DIFFER.finding(
                f"--standalone keeps each node to itself, so each waits in vain for {layout.nodes} nodes",
                [*locate(options.get("standalone")), *locate_all(layout.nodes)],
                ["replace --standalone by --rdzv_backend c10d --rdzv_endpoint HOST:PORT"],
            )
        )
    static = not standalone and options.text("rdzv_backend") == "static"
    if static:
        launch = launch.failing(*_port_too_high(launch))
    names = ("NNODES", "NODE_RANK") if launch.takes_variables else ("--nnodes", "--node_rank")
    return check_cluster(launch, Rendezvous(*names, options.number("node_rank") if static else None))


def _reversed_range(nodes: Value) -> Iterator[Failure]:
    if (ends := re.fullmatch(r"(\d{1,9}):(\d{1,9})", str(nodes))) and int(ends[1]) > int(ends[2]):
        message = f"--nnodes asks for at least {ends[1]} nodes and at most {ends[2]}"
        yield launcher_error(message, [nodes], "write the smaller number first", "min_nodes")


def _port_too_high(launch: Launch) -> Iterator[Failure]:
    port = launch.options.number("master_port")
    if "rdzv_endpoint" in launch.options or launch.options.gaps or (port.integer or 0) <= MAX_PORT:
        return
    # Before torch 1.9, which has no torchrun, the number wrapped around.
    is_checked = launch.command.words[0].text.endswith("torchrun") or launch.has_since("torch", "1.9")
    if is_checked is not False:
        message, advice = f"the port {port} is above {MAX_PORT}, the highest that there is", "use one such as 29500"
        failure = launcher_error(message, [port], advice, "port number of the rendezvous endpoint")
        yield failure._replace(certain=bool(is_checked))


def _nodes(options: Settings) -> Value:
    nodes = options.get("nnodes")
    if elastic := re.fullmatch(r"([1-9]\d{0,8}):([1-9]\d{0,8})", str(nodes)):
        low, high = sorted(map(int, elastic.groups()))
        return Value.between(low, high, nodes.origin, nodes.spans)
    return positive(options.get("nnodes"))


def _processes(options: Settings, visible: Value) -> Value:
    asked = options.get("nproc_per_node")
    if asked.data in ("gpu", "auto") and visible.data != 0:
        return visible.but(spans=(*asked.spans, *visible.spans))
    return positive(options.get("nproc_per_node"))
