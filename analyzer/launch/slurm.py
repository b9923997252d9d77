"""A batch script's `#SBATCH` lines, and what they and `srun` give a command."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from analyzer.findings import Example, Finding, Location, Rule, Severity, listed
from analyzer.launch.checks.directives import refused_directives
from analyzer.launch.model import Job
from analyzer.settings.flags import Arity, read_flags
from analyzer.settings.store import Settings, as_number
from analyzer.shell.model import Command, Word, Wrapper
from analyzer.source import HOLE, Source, Span
from analyzer.values import Origin, Value, ceil, smallest

DIRECTIVE_IGNORED = Rule(
    "sbatch-directive-ignored",
    Severity.WARNING,
    "A `#SBATCH` line comes after the first command",
    "sbatch stops reading directives at the first line that is neither blank nor a comment. Later ones are plain "
    "comments, so the job gets the cluster's defaults in their place.",
    fires=Example("#!/bin/bash\nset -e\n#SBATCH --gres=gpu:4\ntorchrun --nproc_per_node 4 train.py\n"),
    quiet=Example("#!/bin/bash\n#SBATCH --gres=gpu:4\nset -e\ntorchrun --nproc_per_node 4 train.py\n"),
)

_SHORT = {"N": "nodes", "n": "ntasks", "c": "cpus_per_task", "G": "gpus", "t": "time", "o": "output", "e": "error"}
_SHORT |= {"J": "job_name", "a": "array", "w": "nodelist"}
_ALIASES = _SHORT | {"tasks_per_node": "ntasks_per_node", "tasks": "ntasks"}
_OPTIONS = dict.fromkeys(
    (*_SHORT.values(), "ntasks_per_node", "ntasks_per_gpu", "gres", "gpus_per_node", "gpus_per_task"), Arity.ONE
) | {"exclusive": Arity.SWITCH}
_GPU_OPTIONS = ("gpus_per_node", "gres", "gpus_per_task", "gpus")


class Header(NamedTuple):
    # None if the script has no directive that counts.
    options: Settings | None = None
    variables: Mapping[str, Word] = {}
    findings: tuple[Finding, ...] = ()
    # The script without its comment lines.
    body: str = ""


def read_header(source: Source, command_line: Sequence[Word] = ()) -> Header:
    """`command_line` holds sbatch's own options, which outrank the script's directives."""
    if "#SBATCH" not in source.text and not command_line:
        return Header()
    lines = source.lines
    code = [index for index, line in enumerate(lines) if line.strip()[:1] not in ("", "#")]
    start = code[0] if code else len(lines)
    directives = [index for index, line in enumerate(lines) if line.startswith(("#SBATCH ", "#SBATCH\t"))]
    body = "\n".join(lines[index] for index in code)
    late = [source.line_span(index) for index in directives if index > start]
    # A script that writes or submits another holds that one's directives.
    submitting = r"""(?m)^(?![ \t]*echo +["'][^"'\n]*["']$|.*[Uu]sage).*\bsbatch\b|<<"""
    own = late and not re.search(submitting, body) and source.text.find("#!/", 3) < 0
    findings: tuple[Finding, ...] = (_ignored(late, source.line_span(start)),) if own else ()
    words = [word for index in directives if index < start for word in _directive_words(source, index)]
    findings += tuple(refused_directives(words, body))
    words += command_line
    if not words:
        return Header(findings=findings)
    options = _read_options(words)
    if any(word.text in ("hetjob", "packjob") for word in words):
        options = Settings(gaps=("the parts of the heterogeneous job",))
    return Header(options, dict(_variables(options)), findings, body)


def job_variables(sbatch: Wrapper) -> Mapping[str, Word]:
    """The variables that Slurm sets in the job that this `sbatch` submits."""
    return read_header(sbatch.job_script, sbatch.options).variables if sbatch.job_script else {}


def header_of(command: Command, script_header: Header) -> Header:
    """The header of the job that a command runs in: that of the nearest `sbatch`, else the script's own."""
    for wrapper in reversed(command.wrappers):
        if wrapper.job_script:
            return read_header(wrapper.job_script, wrapper.options)
    return script_header


def _ignored(late: Sequence[Span], first_command: Span) -> Finding:
    names = listed(span.text.removeprefix("#SBATCH").partition(" #")[0].strip() for span in late)
    return DIRECTIVE_IGNORED.finding(
        f"Slurm ignores {names}, because a command comes first",
        [Location(late[0], "read as a comment"), Location(first_command, "sbatch stops reading directives here")],
        [f"move every #SBATCH line above line {first_command.line}"],
    )


def _directive_words(source: Source, index: int) -> Iterator[Word]:
    offset = source.offset(index)
    for match in re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s#])+|#.*""").finditer(source.lines[index], len("#SBATCH")):
        if not match[0].startswith("#"):
            yield Word(re.sub("[\"']", "", match[0]), source.span(offset + match.start(), offset + match.end()))


def _read_options(words: Sequence[Word]) -> Settings:
    # getopt reads `-N2` as `-N 2`.
    spelt = [word._replace(text=re.sub(r"^(-[A-Za-z])(?=[^=])", r"\1=", word.text)) for word in words]
    flags = read_flags(spelt, _OPTIONS, aliases=_ALIASES, others=Arity.ONE)
    options = flags.settings()
    options.gaps = tuple(need for word in flags.opaque for need in word.needs or ("srun's options",))
    return options


def _variables(options: Settings) -> Iterator[tuple[str, Word]]:
    nodes, tasks = _count(options, "nodes"), _count(options, "ntasks")
    if "ntasks" not in options:
        tasks = nodes * _count(options, "ntasks_per_node")
    decided = {
        "SLURM_NNODES SLURM_JOB_NUM_NODES": nodes,
        "SLURM_NTASKS SLURM_NPROCS": tasks,
        "SLURM_GPUS_ON_NODE": _gpus_on_node(options),
        "SLURM_JOB_NAME": options.get("job_name"),
    }
    for key in ("ntasks_per_node", "cpus_per_task", "gpus", "gpus_per_node", "gpus_per_task"):
        # The GPU options are passed on as they are written, with their type.
        is_typed = key.startswith("gpus") and ":" in str(options.get(key))
        decided[f"SLURM_{key.upper()}"] = options.get(key) if is_typed else _count(options, key)
    for names, value in decided.items():
        spans = [span for leaf in value.leaves() for span in leaf.spans]
        if value.data is not None and spans:
            yield from ((name, Word(str(value), spans[0], tuple(spans[1:]))) for name in names.split())


def _count(options: Settings, key: str) -> Value:
    """Unknown if the option is absent, or holds a template's placeholder."""
    value = options.get(key)
    if match := re.fullmatch(r"([1-9]\d{0,8})-([1-9]\d{0,8})", str(value)):
        return Value.between(int(match[1]), int(match[2]), value.origin, value.spans)
    count = as_number(value.but(key=""))
    return count if count.known or count.needs else count.but(needs=(f"#SBATCH --{key.replace('_', '-')}",))


def _gpus_on_node(options: Settings) -> Value:
    unknown = Value.unknown("--gpus")
    # A whole node may come with more GPUs than were asked for.
    if "exclusive" in options:
        return unknown
    one_node = _count(options, "nodes").data == 1
    for key in _GPU_OPTIONS:
        value = options.get(key)
        if (gpus := _gpus_asked(str(value), key)) is not None:
            count = Value(gpus, value.origin, value.spans)
            if key == "gpus_per_task":
                count = count * _spread(options)[2]
            return count if count.known and (key != "gpus" or one_node) else unknown
    return unknown


def _gpus_asked(request: str, key: str) -> int | None:
    """The sum of a list of `[type:]count`. In `--gres`, only the entries that start with `gpu:` count."""
    entries = request.split(",")
    if key == "gres":
        entries = [entry.removeprefix("gpu:") for entry in entries if entry.startswith("gpu")]
    counts = [re.fullmatch(r"(?:[^:]+:)?(\d{1,6})", entry) for entry in entries]
    return sum(int(count[1]) for count in counts if count) if counts and all(counts) else None


def _spread(options: Settings) -> tuple[Value, Value, Value]:
    """The nodes, the tasks, and the tasks on the fullest node."""
    nodes, tasks, per_node = (_count(options, key) for key in ("nodes", "ntasks", "ntasks_per_node"))
    if options.gaps:
        return nodes, tasks, per_node
    one = Value(1, Origin.DEFAULT)
    if "nodes" not in options:
        if "ntasks" in options:
            nodes = one if tasks.data == 1 else ceil(tasks / per_node)
        elif "gpus" not in options or _count(options, "gpus").data == 1:
            nodes = one
    if "ntasks" in options:
        even = tasks if nodes.data == 1 else ceil(tasks / nodes)
        if "ntasks_per_node" not in options:
            per_node = even
        elif even.known and even.data != per_node.data:
            per_node = smallest(per_node, even)
    elif "ntasks_per_node" in options:
        tasks = nodes * per_node
    elif "ntasks_per_gpu" not in options and not ("gpus_per_task" in options and "gpus" in options):
        tasks, per_node = nodes, one
    return nodes, tasks, per_node


def _seconds(limit: Value) -> Value:
    match = re.fullmatch(r"(?:(\d{1,6})-)?(\d{1,9}(?::\d{1,9}){0,2})", str(limit))
    if not match:
        return Value.unknown("#SBATCH --time")
    parts = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    seconds = int(match[1] or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units, strict=False))
    # A limit of zero asks for none.
    return Value(seconds, limit.origin, limit.spans, unit="seconds") if seconds else Value.unknown("#SBATCH --time")


def find_srun(command: Command) -> Wrapper | None:
    nearest = next((wrapper for wrapper in reversed(command.wrappers) if wrapper.name in ("srun", "sbatch")), None)
    return nearest if nearest and nearest.name == "srun" else None


def _step_options(header: Header, own: Settings | None) -> Settings:
    """The job's options, with `srun`'s own over them if there is an `srun`."""
    job = header.options or Settings()
    if own is None:
        return job
    if own.gaps:
        return own
    replaced = _GPU_OPTIONS if own.given.keys() & _GPU_OPTIONS else ()
    given = {key: value for key, value in job.given.items() if key not in replaced}
    if "nodelist" in own and "nodes" not in own:
        given["nodes"] = Value.unknown("the nodes that srun is given")
    if _keeps_job_tasks(job, own):
        own = Settings({key: value for key, value in own.given.items() if key != "ntasks_per_node"})
        given.pop("ntasks_per_node", None)
    if own.given.keys() & {"nodes", "nodelist", "ntasks_per_node"} and "ntasks" in given:
        given["ntasks"] = Value.unknown("srun --ntasks")
        if "ntasks_per_node" in own:
            del given["ntasks"]
    if _count(own, "ntasks").data == 1:
        given.pop("nodes", None)
    told = header.options is None or re.search("SLURM_(NNODES|JOB_NUM_NODES)", header.body)
    if (told or "nodelist" in job) and not (given.keys() | own.given.keys()) & {"nodes", "ntasks"}:
        # The nodes are asked for outside the script, or by their names.
        given["nodes"] = Value.unknown("#SBATCH --nodes")
    return Settings(given | own.given, job.gaps)


def _keeps_job_tasks(job: Settings, own: Settings) -> bool:
    """srun inherits the job's `--ntasks`, and drops its own `--ntasks-per-node` if that many tasks do not fit in it."""
    if "ntasks_per_node" not in own or own.given.keys() & {"nodes", "nodelist", "ntasks"}:
        return False
    tasks, room = _count(job, "ntasks").integer, (_count(job, "nodes") * _count(own, "ntasks_per_node")).integer
    return tasks is not None and room is not None and tasks > room


def read_job(command: Command, header: Header) -> tuple[Job | None, Value]:
    """The job, if there is one, and the GPUs that it has on a node."""
    srun = find_srun(command)
    if header.options is None and srun is None:
        return None, Value.unknown("--gpus")
    own = None if srun is None else _read_options(srun.options)
    options = _step_options(header, own)
    nodes, tasks, per_node = _spread(options)
    outputs = (options.text(key) for key in ("output", "error"))
    job = Job(
        nodes.of("nodes"),
        tasks.of("tasks"),
        per_node.of("tasks per node"),
        _seconds(options.get("time")),
        under_srun=srun is not None,
        outputs=tuple(output for output in outputs if output and HOLE not in output),
        reaches_other_nodes=bool(re.search(r"srun|ssh|pdsh|mpirun|mpiexec|\bray\b", header.body, re.IGNORECASE)),
        script_is_copied="array" in options or bool(re.search(r"srun .*(\$\{?0|BASH_SOURCE)|export -f", header.body)),
        asked=frozenset(options.given),
    )
    # A step that asks for no GPUs of its own may use all that the job has on the node.
    asks = own is not None and own.given.keys() & _GPU_OPTIONS
    return job, _gpus_on_node(options if asks else header.options or options).of("GPUs")
