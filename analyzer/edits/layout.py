"""Moves a launch to another number of nodes and GPUs: its `#SBATCH` lines, its device list and its launcher."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from analyzer.diagnosis.model import Run
from analyzer.edits.editor import Editor
from analyzer.edits.values import end_of, part, resized_device_list, rewrites, rewrites_of_terms, written
from analyzer.errors import InputError
from analyzer.findings import Edit, Severity
from analyzer.launch.slurm import read_header
from analyzer.settings.store import Settings, as_number
from analyzer.source import Span
from analyzer.values import Value

_DEVICE_VARIABLES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ASCEND_RT_VISIBLE_DEVICES")
_LAUNCHER_WORD = r"(?:^|[./-])(?:torchrun|deepspeed|launch|run|runner)$"


class Size(NamedTuple):
    nodes: int
    # The GPUs of a node that train, and those that do not, such as one that serves vLLM.
    per_node: int
    spare: int = 0

    @property
    def world(self) -> int:
        return self.nodes * self.per_node


class _Spelling(NamedTuple):
    """How a launcher is told the layout. `meeting` are the options by which the nodes find each other."""

    nodes: str
    processes: str
    meeting: Mapping[str, str] = {}


_SPELLINGS = {
    "torchrun": _Spelling("nnodes", "nproc_per_node", {"node_rank": "$NODE_RANK", "master_addr": "$MASTER_ADDR"}),
    "accelerate": _Spelling(
        "num_machines", "num_processes", {"machine_rank": "$NODE_RANK", "main_process_ip": "$MASTER_ADDR"}
    ),
    "deepspeed": _Spelling("num_nodes", "num_gpus", {"hostfile": "$HOSTFILE"}),
}


class Move:
    """One run's move. `shared` are the assignments that other launches use."""

    def __init__(self, editor: Editor, index: int, size: Size, shared: Container[Span]) -> None:
        self._editor = editor
        self._index = index
        self._size = size
        self._shared = shared
        self._before = editor.runs[index]

    @property
    def _run(self) -> Run:
        return self._editor.runs[self._index]

    def write(self, layout_keys: Mapping[str, str]) -> bool:
        """`layout_keys` name the framework's own settings for nodes and GPUs. Either all is written, or nothing."""
        editor, size = self._editor, self._size
        draft, runs = editor.draft, editor.runs
        self._write_job()
        for name in _device_lists(self._run):
            self._write_devices(name)
        if layout_keys:
            for name, count in (("nodes", size.nodes), ("gpus_per_node", size.per_node)):
                if self._run.plan.settings.number(layout_keys[name]).number != count:
                    editor.write_setting(self._index, layout_keys[name], count, self._shared)
            is_written = all(
                self._run.plan.settings.number(layout_keys[name]).number == count
                for name, count in (("nodes", size.nodes), ("gpus_per_node", size.per_node))
            )
        else:
            self._write_launcher()
            is_written = self._run.plan["world_size"].number == size.world
        is_written = is_written and _launch_errors(self._run) <= _launch_errors(self._before)
        if not is_written:
            editor.draft, editor.runs = draft, runs
        return is_written

    def _set(self, get: Callable[[Run], Value], count: int, otherwise: Iterable[Edit] = ()) -> None:
        value = get(self._run)
        is_one_node = self._size.nodes == self._run.prediction.inputs.layout.nodes.data == 1
        terms = rewrites_of_terms(value, count, self._shared) if is_one_node else ()
        edits = chain(terms, rewrites(value, count, self._shared), otherwise)
        self._editor.reach(self._index, edits, lambda run: _count(get(run)) == count)

    def _write_job(self) -> None:
        size, asked, layout = self._size, _job_options(self._run), self._before.plan
        gpus = size.per_node + size.spare
        wanted = {"nodes": size.nodes, "gres": gpus, "gpus_per_node": gpus, "gpus": gpus * size.nodes}
        # A job has one task for each node around a launcher, or else one for each process.
        has_task_per_process = self._before.launch.launcher not in _SPELLINGS and (
            (_count(asked.get("ntasks_per_node")) or 1) > 1
            or _count(asked.get("ntasks")) == layout["world_size"].number
        )
        tasks_per_node = size.per_node if has_task_per_process else 1
        wanted |= {"ntasks_per_node": tasks_per_node, "ntasks": tasks_per_node * size.nodes}
        if not has_task_per_process:
            wanted["gpus_per_task"] = gpus
        for key, count in wanted.items():
            if key in asked and _count(asked.get(key)) is not None:
                self._set_job_option(key, count)
        if asked.given and "nodes" not in asked and self._run.prediction.inputs.layout.nodes.data != size.nodes:
            first = next(iter(asked.given.values())).spans[0]
            line = Edit(first._replace(column=1, end_line=first.line, end_column=1), f"#SBATCH --nodes={size.nodes}\n")
            self._set_job_option("nodes", size.nodes, [line])

    def _set_job_option(self, key: str, count: int, otherwise: Iterable[Edit] = ()) -> None:
        self._set(lambda run: _job_options(run).get(key), count, otherwise)

    def _write_devices(self, name: str) -> None:
        value = _device_lists(self._run)[name]
        if new := resized_device_list(str(value), self._size.per_node + self._size.spare):
            edits = rewrites(value, new, self._shared)
            self._editor.reach(self._index, edits, lambda run: str(_device_lists(run).get(name)) == new)

    def _write_launcher(self) -> None:
        size, launch = self._size, self._run.launch
        spelling = _SPELLINGS.get(launch.launcher, _SPELLINGS["torchrun"])
        if launch.launcher == "deepspeed" and self._run.plan["world_size"].number != size.world:
            # deepspeed takes either a choice of devices or their number.
            self._remove_option("include")
            self._remove_option("exclude")
        if size.nodes > 1 and self._before.prediction.inputs.layout.nodes.data == 1:
            self._let_nodes_meet(spelling)
        if spelling.nodes in launch.options:
            self._set(lambda run: run.launch.options.get(spelling.nodes), size.nodes)
        self._set(lambda run: run.prediction.inputs.layout.nodes, size.nodes, self._option(spelling.nodes, size.nodes))
        if launch.launcher == "accelerate":
            option = self._option(spelling.processes, size.world)
            self._set(lambda run: run.launch.options.get(spelling.processes), size.world, option)
        else:
            option = self._option(spelling.processes, size.per_node)
            self._set(lambda run: run.prediction.inputs.layout.gpus_per_node, size.per_node, option)

    def _let_nodes_meet(self, spelling: _Spelling) -> None:
        options = self._run.launch.options
        self._remove_option("standalone")
        if self._run.launch.launcher in _SPELLINGS and "rdzv_endpoint" not in options:
            for key, variable in reversed([*spelling.meeting.items()]):
                self._leave_to_each_node(key, variable)

    def _remove_option(self, key: str) -> None:
        options = self._run.launch.options
        if key in options and options.get(key).spans:
            span = options.get(key).spans[0]
            is_followed = span.text[span.end_column - 1 : span.end_column] == " "
            removal = Edit(span._replace(end_column=span.end_column + 1) if is_followed else span, "")
            self._editor.reach(self._index, [removal], lambda run: key not in run.launch.options)

    def _leave_to_each_node(self, key: str, variable: str) -> None:
        value = self._run.launch.options.given.get(key)
        if value is None or value.known:
            edits = self._own_flag(value, key, f'"{variable}"')
            self._editor.reach(self._index, edits, lambda run: not run.launch.options.get(key).known)

    def _own_flag(self, value: Value | None, key: str, text: str) -> Iterator[Edit]:
        """A config file cannot differ between the nodes, so only a flag will do."""
        if value is not None and value.spans and (flag := re.match(r"--[\w-]+[ =]", written(value.spans[0]))):
            yield Edit(part(value.spans[0], flag.end(), len(written(value.spans[0]))), text)
        yield from self._option(key, text)

    def _option(self, key: str, value: object) -> Iterator[Edit]:
        """Adds a launcher's option, or the variable through which a framework's own command takes it."""
        launch = self._run.launch
        heads = (word for word in launch.command.words[:4] if re.search(_LAUNCHER_WORD, word.text))
        if head := next(heads, None):
            yield Edit(end_of(head.span), f" --{key} {value}")
        elif launch.launcher not in ("", "python", "mpirun"):
            yield Edit(part(launch.command.statement, 0, 0), f"{key.upper()}={value} ")


def _launch_errors(run: Run) -> set[str]:
    """The rules that say that the processes do not come up. No change to the batch mends those."""
    errors = {finding.rule.name for finding in run.findings if finding.severity is Severity.ERROR}
    return errors & {"bad-launcher-option", "rank-never-started"}


def _count(value: Value) -> int | None:
    """Also of Slurm's `gpu:a100:8`."""
    typed = re.fullmatch(r"(?:[A-Za-z]\w*:)+(\d{1,6})", str(value))
    return int(typed[1]) if typed else as_number(value).integer


def _job_options(run: Run) -> Settings:
    workspace = run.launch.workspace
    try:
        header = read_header(workspace.files.read(workspace.script)) if run.launch.job else None
    except InputError:
        return Settings()
    return (header and header.options) or Settings()


def _device_lists(run: Run) -> dict[str, Value]:
    environment, options = run.launch.command.environment, run.launch.options.given
    lists = {name: environment[name].value() for name in _DEVICE_VARIABLES if name in environment}
    return lists | {key: options[key] for key in ("gpu_ids", "include") if key in options}
