"""Which log belongs to which script."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from analyzer.launch.model import Launch
from analyzer.pipeline.targets import Target
from analyzer.source import HOLE

# What a job's number, a rank or a date adds to a log's name.
_SUFFIX = r"(?:[._-](?:rank|node|gpu)?[._-]?\d+)*"
# A name with more unknown parts matches almost any other.
_MOST_PARTS = 6


def owner_of(log_path: str, targets: Sequence[Target]) -> Target | None:
    """One script takes every log. Of several, the one that names the log takes it, else the one with its stem."""
    if len(targets) == 1:
        return targets[0]
    choices = (
        [target for target in targets if target.path == log_path],
        [target for target in targets if any(names_log(one.launch, log_path) for one in target.candidates)],
    )
    stem = _stem(log_path)
    for group in choices:
        if len(group) == 1:
            return group[0]
    pool = choices[1] or targets
    kin = [target for target in pool if re.fullmatch(re.escape(_stem(target.path)) + _SUFFIX, stem)]
    folder = os.path.dirname(log_path)
    return max(kin, key=lambda one: (len(_stem(one.path)), os.path.dirname(one.path) == folder), default=None)


def names_log(launch: Launch, log_path: str) -> bool:
    """By the file's name alone, since logs are moved about."""
    name = os.path.basename(log_path).removesuffix(".gz")
    outputs = [output for one in (launch, *launch.peers) for output in one.command.outputs]
    for output in (*outputs, *(launch.job.outputs if launch.job else ())):
        parts = re.split(rf"%\d*[A-Za-z]|{HOLE}", os.path.basename(output))
        if len(parts) <= _MOST_PARTS and any(parts) and re.fullmatch(".*".join(map(re.escape, parts)), name):
            return True
    return False


def run_name(log_path: str) -> str:
    """The same for the logs of one run's ranks, and for its output and error streams."""
    folder, stem = os.path.dirname(log_path), _stem(log_path)
    return os.path.join(folder, re.sub(r"(?i)(rank|node|worker|gpu)[._-]?\d+", r"\1", stem))


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path).removesuffix(".gz"))[0]
