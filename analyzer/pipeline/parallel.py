"""The results for some of the inputs, which may come from other processes, and how they are joined."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from analyzer.config.model import Ignore, Progress
from analyzer.findings import Finding
from analyzer.pipeline.ignores import IdleNote
from analyzer.result.model import CommandLine
from analyzer.result.run import RunResult

# More inputs than this are a survey, which follows no training loop and is spread over processes. Fewer share one
# budget for evaluating Python, so they must stay in one process to give the same result each time.
MAX_INPUTS_IN_DEPTH = 100
MAX_PROCESSES = 8
# Neighbouring files share modules and configs, so they go to one process.
_INPUTS_OF_A_SHARE = 12


class Share(NamedTuple):
    # The inputs that hold a launch or a script.
    paths: Sequence[str]
    commands: Sequence[CommandLine]
    runs: Sequence[RunResult]
    # Findings about a script as a whole. Those of a run are in its result.
    findings: Sequence[Finding]
    silenced: Sequence[Finding]
    problems: Sequence[str]
    faults: Sequence[str]
    credentials: Sequence[str]
    # The absolute paths of the configs that its launches name, and all the files that were used.
    named: Sequence[str]
    used: Sequence[str]
    needed_ignores: Sequence[Ignore]
    idle_notes: Sequence[IdleNote]


def joined(shares: Iterable[Share]) -> Share:
    return Share._make([*chain.from_iterable(field)] for field in zip(*shares, strict=True))


def process_count(inputs: int) -> int:
    """Only a forked process starts with the modules and caches loaded, and forking is safe on Linux alone."""
    if inputs <= MAX_INPUTS_IN_DEPTH or not hasattr(os, "sched_getaffinity"):
        return 1
    return min(len(os.sched_getaffinity(0)), MAX_PROCESSES)


def in_processes(work: Callable[[Sequence[str]], Share], paths: Sequence[str], progress: Progress) -> Iterator[Share]:
    """The shares, in the order of the paths."""
    chunks = [paths[start : start + _INPUTS_OF_A_SHARE] for start in range(0, len(paths), _INPUTS_OF_A_SHARE)]
    if (count := process_count(len(paths))) == 1:
        yield work(paths)
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    pool = ProcessPoolExecutor(count, get_context("fork"), initializer=_Worker.start, initargs=(work,))
    try:
        for index, share in enumerate(pool.map(_Worker.run, chunks)):
            progress("files", index, len(chunks))
            yield share
    finally:
        pool.shutdown(cancel_futures=True)


class _Worker:
    """The work reaches a process by inheritance, since the open files and caches behind it cannot be pickled."""

    work: Callable[[Sequence[str]], Share]

    @classmethod
    def start(cls, work: Callable[[Sequence[str]], Share]) -> None:
        import signal
        from threading import Thread

        # Ctrl-C is for the first process to answer.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        Thread(target=cls._end_with_parent, daemon=True).start()
        cls.work = work

    @staticmethod
    def _end_with_parent() -> None:
        """A first process that is killed cannot stop the others, which would wait for work for ever."""
        from multiprocessing import parent_process

        if parent := parent_process():
            parent.join()
            os._exit(1)

    @classmethod
    def run(cls, paths: Sequence[str]) -> Share:
        return cls.work(paths)
