"""Whether the ranks that a script starts can meet, in `default_init` of training/comm/comm_utils.py."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

from analyzer.findings import Example, Failure, Location, Rule, Severity, listed, locate
from analyzer.frameworks.openchatkit.arguments import DEFAULTS, read_arguments
from analyzer.launch.model import Launch
from analyzer.values import Origin, Value, counted

_RANKS = (
    "for rank in {}; do\n  python dist_clm_train.py --world-size 4 --total-steps 100 \\\n"
    "    --dist-url tcp://127.0.0.1:7033 --cuda-id $rank --rank $rank &\ndone\nwait"
)
RANK_NEVER_STARTED = Rule(
    "rank-never-started",
    Severity.ERROR,
    "The ranks that are started by hand do not make up the world size",
    "Every rank from 0 to one below the world size must be running at once. Until then the others wait, and in the "
    "end they time out. With a loopback address no other machine can supply a missing rank.",
    fires=Example(_RANKS.format("0 1 2")),
    quiet=Example(_RANKS.format("0 1 2 3")),
)
_SIGNATURES = ("Timed out", "Socket Timeout", "Wait timeout", "timed out after", "rank < size", "Invalid rank")
_MOST_NAMED = 1000


def rank_failures(launch: Launch, world: Value) -> Iterator[Failure]:
    members = (launch, *launch.peers)
    settings = [read_arguments(member).settings().with_defaults(DEFAULTS) for member in members]
    ranks = [one.number("rank") for one in settings]
    is_plain = all(member.command.branches == launch.command.branches for member in members)
    if not launch.has_command or world.integer is None or not is_plain:
        return
    if any(rank.integer is None or rank.origin is Origin.ASSUMED for rank in ranks):
        return
    yield from _unmet_ranks(launch, ranks, world, settings[0].get("dist_url"))


def _unmet_ranks(launch: Launch, ranks: list[Value], world: Value, address: Value) -> Iterator[Failure]:
    members, size = (launch, *launch.peers), world.integer or 0
    numbers = {rank.integer for rank in ranks}
    is_local = bool(re.search(r"//(127\.|localhost|\[::1\])", str(address)))
    missing = list(islice((rank for rank in range(size) if rank not in numbers), _MOST_NAMED))
    blocking = [member for member in members[:-1] if not member.command.background and not member.command.wrappers]
    if extra := [rank for rank in ranks if (rank.integer or 0) >= size]:
        message = f"--world-size {world} has ranks 0 to {size - 1}, but rank {extra[0]} is started"
        yield _failure(message, [*locate(world), *locate(extra[0])], "count every process in --world-size", launch)
    elif missing and is_local:
        yield _missing_ranks(launch, ranks, missing, world, address)
    elif blocking and len(members) == len(numbers):
        message = "this rank is not put in the background, so it waits for ranks that start only after it"
        yield _failure(message, [Location(blocking[0].program.span)], "end the command with &", launch)


def _missing_ranks(launch: Launch, ranks: list[Value], missing: list[int], world: Value, address: Value) -> Failure:
    twice = [rank for index, rank in enumerate(ranks) if rank.data in (other.data for other in ranks[:index])]
    started = counted(len({rank.integer for rank in ranks}), "ranks")
    message = (
        f"--world-size is {world}, but the script starts {started}: "
        f"they wait five minutes for rank {listed(missing)}, and time out"
    )
    locations = [*(at for rank in twice[:1] for at in locate(rank, "started twice")), *locate(world)]
    locations += locate(address, "no other machine can join")
    found = _failure(message, locations, f"start a process with --rank {listed(missing)}", launch)
    return found._replace(premises=("that no other script starts it",))


def _failure(message: str, locations: list[Location], help: str, launch: Launch) -> Failure:
    finding = RANK_NEVER_STARTED.finding(message, locations or [Location(launch.program.span)], [help], subject="rank")
    return Failure(finding, _SIGNATURES)
