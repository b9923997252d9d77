"""What is printed around any framework: the number of processes, DeepSpeed's batch size, and a proper end."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from analyzer.logs.model import Hit, Log, LogPattern, in_order
from analyzer.logs.reader.cleaning import compiled

_SIZE = r"(?P<world_size>[1-9]\d{0,6})\b"

_WORLD_SIZES = (
    LogPattern("launcher.deepspeed", "dist_world_size=", rf"dist_world_size={_SIZE}"),
    LogPattern("launcher.hosts", "WORLD INFO DICT: ", r"WORLD INFO DICT: \{(?P<hosts>.*\d\])\}"),
    LogPattern("launcher.one-node", "nnodes=1, num_local_procs=", rf"nnodes=1, num_local_procs={_SIZE}"),
    LogPattern("launcher.torchrun", "global_world_sizes=[", rf"global_world_sizes=\[{_SIZE}"),
    LogPattern("launcher.accelerate", " was set to a value of ", rf"--num_processes`? was set to a value of `?{_SIZE}"),
    LogPattern("launcher.state", "Num processes: ", rf"Num processes: {_SIZE}"),
    LogPattern("launcher.mpi", "Discovered MPI settings", rf"Discovered MPI settings .* world_size={_SIZE}"),
)
_DEEPSPEED_BATCH = LogPattern("launcher.batch", " train_batch_size ....", r" train_batch_size \.+ (?P<batch>\d{1,15})$")
# A script's `echo "Training completed"` is printed after a crash too, so only Python's forms count: those with the
# time taken, or behind a logger's level.
_CLOSING_LINES = tuple(
    LogPattern(
        f"launcher.closing.{word}",
        f"raining {word}",
        rf"^Training {word}\w* (?:in )?\d+(?::\d\d|\.?\d* ?(?:[hms]|min\w*|sec\w*|hours?)\b)"
        + ("" if word == "time" else rf"|\bINFO\b.{{0,80}}\bTraining {word}\w*[.!]*$"),
    )
    for word in ("time", "complete", "finished")
)
_CLEAN_EXITS = (
    LogPattern("launcher.deepspeed-exit", " exits successfully.", r"\] Process \d+ exits successfully\.$"),
    LogPattern("launcher.torchrun-exit", "worker group successfully finished"),
    LogPattern("launcher.ray-exit", "' succeeded", r"Job '[^']{1,200}' succeeded$"),
)
PATTERNS = (*_WORLD_SIZES, *_CLEAN_EXITS, *_CLOSING_LINES, _DEEPSPEED_BATCH)


def add_to(log: Log, hits: Mapping[str, Sequence[Hit]]) -> Log:
    return log._replace(
        clean_exits=in_order(hits, _CLEAN_EXITS),
        closing_lines=in_order(hits, _CLOSING_LINES),
        deepspeed_batches=hits[_DEEPSPEED_BATCH.name],
    )


def read_world_sizes(hits: Mapping[str, Sequence[Hit]]) -> list[Hit]:
    return [_counted(hit) if "hosts" in hit.groups else hit for hit in in_order(hits, _WORLD_SIZES)]


def _counted(hit: Hit) -> Hit:
    """`{'a': [0, 1], 'b': [0, 1]}` lists each host's devices."""
    devices = compiled(r"[\[ ]\d+(?=[,\]])").findall(hit.groups["hosts"])
    return hit._replace(groups={"world_size": str(len(devices))})
