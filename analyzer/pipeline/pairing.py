"""Which files are one job's, and which script each job belongs to.

The ranks and streams of one job are read together. Two jobs never are, since their steps and errors would add up to a
run that never happened.
"""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from analyzer.inputs.kinds import COMPRESSED_ENDINGS
from analyzer.inputs.load import LogFile
from analyzer.inputs.run_folders.find import RunFolder, is_record_name
from analyzer.launch.model import Launch
from analyzer.pipeline.targets import Target
from analyzer.source import HOLE

# What a job's number, a rank or a date adds to a log's name.
_SUFFIX = r"(?:[._-](?:rank|node|gpu)?[._-]?\d+)*"
# A name with more unknown parts matches almost any other.
_MOST_PARTS = 6
# In Slurm's file names, these stand for a node, a task or a step within one job.
_WITHIN_JOB = "Nnts"
# Each is a pattern, and what is left of it in the path that all the files of one job share.
_RANKS_AND_STREAMS = (
    # PBS's `job.o123` and `job.e123`.
    (r"\.[oe](\d+)$", r".\1"),
    (r"\.(?:log|txt)$", ""),
    # submitit's `JOB_TASK_log.out`.
    (r"(?<=\d)_\d+_log(?=\.(?:out|err)$)", ""),
    # torchrun's `attempt_0/LOCAL_RANK/stdout.log`.
    (r"(attempt_\d+)/\d+/", r"\1/"),
    (r"(?:^|[._-]|(?<=/))(?:std)?(?:out(?:put)?|err(?:or)?)s?(?![a-z])", ""),
    (r"[._-]?(?<![a-z])(?<!lora.)(?:(?:local|global|node)[_-]?)?(?:rank|node|worker|gpu)[._-]?\d+", ""),
    (r"(?:^|(?<=/))[._-]+", ""),
)


class JobFiles(NamedTuple):
    """The files that seem, by their names, to be one job's."""

    # The run folder, or the first file.
    name: str
    logs: Sequence[LogFile] = ()
    folder: RunFolder | None = None


def pair(
    logs: Sequence[LogFile], folders: Sequence[RunFolder], targets: Sequence[Target]
) -> tuple[dict[int, list[JobFiles]], list[JobFiles]]:
    """The jobs of each target, by its `id`, and the jobs that belong to none."""
    owners = [owner_of(log.path, targets) for log in logs]
    jobs: dict[int, list[JobFiles]] = {}
    for folder in folders:
        jobs.setdefault(id(owner_of(folder.path, targets)), []).append(JobFiles(folder.path, folder=folder))
    for target in (*targets, None):
        own = [log for log, owner in zip(logs, owners, strict=True) if owner is target]
        jobs.setdefault(id(target), []).extend(group_logs(own, target))
    orphans = jobs.pop(id(None))
    return jobs, orphans


def group_logs(logs: Sequence[LogFile], target: Target | None) -> list[JobFiles]:
    """Logs are one job's if their paths differ only in a rank or a stream, or if one launch writes them all."""
    groups: list[list[LogFile]] = []
    by_key: dict[Hashable, list[LogFile]] = {}
    for log in logs:
        keys = [_shared_path(log.path), *(_launch_keys(log.path, target) if target else ())]
        group = next((by_key[key] for key in keys if key in by_key), None)
        if group is None:
            groups.append(group := [])
        group.append(log)
        by_key |= {key: group for key in keys if key not in by_key}
    return [JobFiles(group[0].path, group) for group in groups]


def _shared_path(path: str) -> str:
    if is_record_name(path):
        return f"{os.path.dirname(os.path.normpath(path))}\0{_record_kind(path)}"
    folder, name = os.path.split(_unpacked(os.path.normpath(path)).lower())
    # `out/` and `err/` may hold a job's two streams. Higher up, such names say nothing.
    parent, own = os.path.split(folder)
    is_rank_folder = re.fullmatch(r"attempt_\d+", os.path.basename(parent))
    tail = os.path.join(os.path.basename(parent) if is_rank_folder else "", own, name)
    for pattern, kept in _RANKS_AND_STREAMS:
        tail = re.sub(pattern, kept, tail)
    return f"{parent}/{tail}"


def _record_kind(path: str) -> str:
    """The files that Trainer saves side by side are one run's. Any two others are two runs'."""
    name = os.path.basename(path)
    return "" if name in ("trainer_state.json", "training_args.bin", "trainer_log.jsonl", "logging.jsonl") else name


def _launch_keys(log_path: str, target: Target) -> Iterator[Hashable]:
    """For each launch that writes a log of this name: the launch, the folder and what the name says of the job."""
    for index, candidate in enumerate(target.candidates):
        for job in _named_jobs(candidate.launch, log_path):
            yield index, os.path.dirname(os.path.normpath(log_path)), job


def owner_of(path: str, targets: Sequence[Target]) -> Target | None:
    """One script takes every log. Of several, the one that names the log takes it, else the one with its stem."""
    if len(targets) == 1:
        return targets[0]
    pasted_with = [target for target in targets if target.path == path]
    naming = [target for target in targets if any(names_log(one.launch, path) for one in target.candidates)]
    for group in (pasted_with, naming):
        if len(group) == 1:
            return group[0]
    stem, folder = _stem(path), os.path.dirname(path)
    kin = [target for target in naming or targets if re.fullmatch(re.escape(_stem(target.path)) + _SUFFIX, stem)]
    return max(kin, key=lambda one: (len(_stem(one.path)), os.path.dirname(one.path) == folder), default=None)


def names_log(launch: Launch, path: str) -> bool:
    """Whether the launch writes this log or output folder. The name alone decides, since people move them about."""
    name = os.path.basename(os.path.normpath(path))
    values = (word.text.rpartition("=")[2].rstrip("/") for word in launch.arguments)
    return any(True for _ in _named_jobs(launch, path)) or any(os.path.basename(value) == name for value in values)


def _named_jobs(launch: Launch, log_path: str) -> Iterator[tuple[str, ...]]:
    """For each of the launch's outputs that fits the log's name, the parts that differ from job to job."""
    name = _unpacked(os.path.basename(log_path))
    outputs = [output for one in (launch, *launch.peers) for output in one.command.outputs]
    for output in (*outputs, *(launch.job.outputs if launch.job else ())):
        pieces = re.split(rf"(%\d*[A-Za-z]|{HOLE})", os.path.basename(output))
        texts, blanks = pieces[::2], pieces[1::2]
        if len(texts) > _MOST_PARTS or not any(texts):
            continue
        # A job's number is digits, so it does not run into a node's name beside it.
        fillers = [r"(\d+)" if blank[-1] in "jAa" else "(.*)" for blank in blanks]
        pattern = "".join(re.escape(text) + filler for text, filler in zip(texts, [*fillers, ""], strict=True))
        if match := re.fullmatch(pattern, name):
            yield tuple(
                part for part, blank in zip(match.groups(), blanks, strict=True) if blank[-1] not in _WITHIN_JOB
            )


def _unpacked(path: str) -> str:
    stem, ending = os.path.splitext(path)
    return stem if ending.lower() in COMPRESSED_ENDINGS else path


def _stem(path: str) -> str:
    return os.path.splitext(_unpacked(os.path.basename(path)))[0]
