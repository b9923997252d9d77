"""The command line, the environment, paths and files. Nothing is ever written."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from analyzer.errors import InputError
from analyzer.python.libraries import Models
from analyzer.python.libraries.pure import pure
from analyzer.python.limits import MAX_TEXT_LENGTH, MAX_UNROLLED
from analyzer.python.runtime.containers import Dict, Sequence
from analyzer.python.runtime.heap import Slots
from analyzer.python.runtime.objects import Call, Object, Thing, Unknown, Visit, integer_of, scalar, text_of
from analyzer.python.terms import NONE, TRUE, apply, constant, term
from analyzer.shell.model import Word
from analyzer.source import HOLE, Source
from analyzer.values import Origin, Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
_RANKS = ("RANK", "LOCAL_RANK", "GROUP_RANK")
# These tell one of several tasks which it is, so a lone process does as if they were unset.
_OF_A_TASK = re.compile(r"SLURM_(?:PROCID|LOCALID|NTASKS)$|OMPI|PMI|MV2")
# By the tool that starts the tasks. Each implementation of MPI sets one of its names, and they all agree.
_TASK_COUNTS = {"srun": ("SLURM_NTASKS", "SLURM_NPROCS"), "mpirun": ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")}
_TASK_RANKS = {
    "srun": ("SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID"),
    "mpirun": ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "PMI_RANK", "MPI_LOCALRANKID"),
}
# A scheduler, a launcher or a container may set these where the script does not.
_SET_ELSEWHERE = re.compile(
    r"SLURM|OMPI|PMI|MV2|PBS|LSB|CUDA|NCCL|MASTER|ACCELERATE|TORCHELASTIC|SM_|HOME$|USER$|PATH$"
)
_COMMON_PREFIX = re.compile(r"(?:LOCAL|WORLD|GROUP|ROLE|NODE|TORCH|OMP|NVIDIA|CONDA|KUBERNETES|LD|LC|SSH|XDG|HF)?_")


class Argument(Value):
    """An item of `sys.argv`."""

    __slots__ = ("word",)

    def __init__(self, word: Word) -> None:
        value = word.value()
        super().__init__(value.data, value.origin, value.spans)
        self.known, self.needs, self.word = value.known, value.needs, word
        if not word.known and (start := word.text.partition(HOLE)[0]):
            self.operation, self.operands = "text", (constant(start), value)


@MODELS.constant("sys.argv")
def argv(m: Machine) -> Thing:
    system = m.imports.external("sys")
    assigned = system.assigned if isinstance(system, Unknown) else Slots()
    return m.read(assigned, "argv") if "argv" in assigned else m.state(_command_line)


def _command_line(m: Machine) -> Sequence:
    made = Sequence(map(Argument, (m.invocation.program, *m.invocation.injected, *m.invocation.arguments)))
    made.state.born = -id(made)
    return made


@MODELS.function("sys.exit", "exit", "quit", "os._exit")
def _exit(m: Machine, call: Call) -> Thing:
    m.exit(call.get(0))
    return NONE


@MODELS.function("sys.path.insert", "sys.path.append")
def _add_to_path(m: Machine, call: Call) -> Thing:
    text = scalar(call.args[-1]).data if call.args else None
    if isinstance(text, str) and (folder := m.invocation.workspace.find_folder(text or os.curdir)):
        m.imports.add_root(folder, integer_of(call.get(0)) if len(call.args) == 2 else None)
    return NONE


class OtherName(Value):
    """The name of a variable that the launch does not set: one of a scheduler, a launcher or the system."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__(None, Origin.DERIVED)
        self.known, self.needs = False, ("the job's environment",)
        self.operation, self.operands = "text", (Value.unknown(*self.needs),)

    @staticmethod
    def may_start_with(prefix: str) -> bool:
        """A project's own prefix, such as `MYAPP_`, is taken to be unset like any variable of its own."""
        return not prefix.endswith("_") or bool(_SET_ELSEWHERE.match(prefix) or _COMMON_PREFIX.match(prefix))


class EnvironmentItems(Object):
    def iterate(self, m: Machine, visit: Visit) -> None:
        environment = m.state(Environment)
        names = map(str, dict.fromkeys((*m.invocation.environment, *environment.assigned)))
        pairs = [(constant(name), m.or_unknown(environment.find(m, name, is_setting=False))) for name in names]
        m.unroll([Sequence(pair, "tuple") for pair in pairs], visit)
        m.repeat(self, m.unknown(), lambda index: visit(Sequence((OtherName(), m.unknown()), "tuple")))


def _is_no_task_of(m: Machine, variable: str) -> bool:
    """Whether the processes are started by something other than the tool that sets this variable."""
    layout, invocation = m.layout, m.invocation
    if invocation.starter:
        return variable.startswith("SLURM") != (invocation.starter == "srun")
    if layout.distributed is False:
        return layout.world_size.integer == 1
    return invocation.layout.distributed is True and not invocation.is_wrapped


class Environment(Object):
    """A variable that the launch does not set is taken to be unset, as the shell takes `${X:-8}`."""

    type_name = "os.environ"

    def __init__(self, m: Machine) -> None:
        self.assigned = Slots()
        self.assigned.born = -id(self)

    def find(self, m: Machine, name: str, is_setting: bool = True) -> Thing | None:
        if name in self.assigned:
            return m.read(self.assigned, name, m.unknown)
        layout, words = m.layout, m.invocation.environment
        starter, tasks = m.invocation.starter, m.invocation.tasks
        sizes = {"WORLD_SIZE": layout.world_size, "LOCAL_WORLD_SIZE": layout.gpus_per_node}
        if name in (*sizes, *_RANKS) and layout.distributed is None and not starter:
            return Value.unknown(*layout.world_size.needs)
        if name in (*sizes, *_RANKS) and m.invocation.layout.distributed:
            return constant("0") if name in _RANKS else NumberText(sizes[name])
        if tasks and name in _TASK_COUNTS[starter]:
            return NumberText(tasks.world_size)
        if tasks and name in _TASK_RANKS[starter]:
            return constant("0")
        if name in words:
            return m.note_setting(words[name].value(key=name)) if is_setting else words[name].value()
        if name.startswith("SLURM_JOB") and starter == "srun":
            return apply("text", Value.unknown(f"${name}"))
        if _OF_A_TASK.match(name) and _is_no_task_of(m, name):
            return None
        return Value.unknown(f"${name}") if _SET_ELSEWHERE.match(name) else None

    def item(self, m: Machine, key: Thing) -> Thing:
        name = text_of(key)
        found = None if name is None else self.find(m, name)
        if found is None or not scalar(found).known:
            m.risks += 1
        return Value.unknown(f"${name}") if found is None else found

    def set_item(self, m: Machine, key: Thing, content: Thing) -> None:
        if (name := text_of(key)) is not None:
            m.store(self.assigned, name, content)
        if name == "CUDA_VISIBLE_DEVICES":
            m.layout = m.layout._replace(visible_gpus=_listed_gpus(m, scalar(content)))

    def contains(self, m: Machine, item: Thing) -> Value:
        name = text_of(item)
        found = m.unknown() if name is None else self.find(m, name)
        if found is None:
            return Value(False, Origin.ASSUMED)
        return TRUE if scalar(found).known or scalar(found).operation == "text" or scalar(found).spans else m.unknown()

    def do_get(self, m: Machine, call: Call) -> Thing:
        name, default = call.text(0, "key"), call.get(1, "default")
        found = m.unknown() if name is None else self.find(m, name)
        if found is None and isinstance(default, Value):
            is_setting = default.data is not None and not default.operands and name not in ("WORLD_SIZE", *_RANKS)
            return default.but(origin=Origin.ASSUMED, key=name if is_setting else default.key)
        return default if found is None else found

    def do_items(self, m: Machine, call: Call) -> Thing:
        return EnvironmentItems()

    def do_setdefault(self, m: Machine, call: Call) -> Thing:
        content = self.do_get(m, call)
        self.set_item(m, call.get(0), content)
        return content

    def do_update(self, m: Machine, call: Call) -> Thing:
        given = m.as_dict(call.get(0)) or Dict(call.keywords)
        for name, content in given.pairs(m).items():
            m.store(self.assigned, name, content)
        return NONE


def _listed_gpus(m: Machine, listed: Value) -> Value:
    """The GPUs that are left when the program itself sets `CUDA_VISIBLE_DEVICES`."""
    if m.conditions or not re.fullmatch(r"[\d, ]+", text_of(listed) or ""):
        return Value.unknown(f"the GPUs that {m.here.path}:{m.here.line} makes visible")
    return term(len(re.findall(r"\d+", listed.data)), "len", listed)


class NumberText(Value):
    """The text of a number, such as `$WORLD_SIZE`. `int()` gives the number back."""

    __slots__ = ()

    def __init__(self, number: Value) -> None:
        super().__init__(str(number.data) if number.known else None, Origin.DERIVED)
        self.known, self.needs, self.operation, self.operands = number.known, number.needs, "text", (number,)


MODELS.constant("os.environ")(lambda m: m.state(Environment))
MODELS.function("os.getenv")(lambda m, call: m.state(Environment).do_get(m, call))
MODELS.constant("os.sep", "os.path.sep")(lambda m: constant("/"))
MODELS.constant("os.name")(lambda m: constant("posix"))
MODELS.constant("sys.platform")(lambda m: constant("linux"))
MODELS.constant("sys.maxsize")(lambda m: constant(2**63 - 1))
# Paths are found from the folder that the launch is in.
MODELS.function("os.getcwd")(lambda m, call: constant(os.curdir))
MODELS.function("pathlib.Path.cwd")(lambda m, call: Path(constant(os.curdir)))


@MODELS.function("os.path.relpath")
def _relative(m: Machine, call: Call) -> Thing | None:
    path, start = call.value(0), call.value(1, "start", constant(os.curdir))
    if not isinstance(path.data, str) or not isinstance(start.data, str) or not path.data:
        return None
    # The launch's own folder may not be ours, and the absolute path leads to the same file.
    return path if start.data == os.curdir else term(os.path.relpath(path.data, start.data or None), "relpath", path)


MODELS.functions |= {
    f"os.path.{name}": pure(getattr(os.path, name), name)
    for name in ("join", "dirname", "basename", "splitext", "split", "normpath", "isabs")
}


@MODELS.function("os.path.abspath", "os.path.realpath")
def _absolute(m: Machine, call: Call) -> Thing | None:
    value, workspace = call.value(0), m.invocation.workspace
    if not isinstance(value.data, str):
        return None
    found = value.data if os.path.isabs(value.data) else workspace.find(value.data) or workspace.find_folder(value.data)
    return term(os.path.abspath(found), "abspath", value) if found else None


@MODELS.function("os.path.expanduser", "os.path.expandvars", "os.fspath")
def _expanded(m: Machine, call: Call) -> Thing | None:
    value = call.value(0)
    return value if isinstance(value.data, str) and not re.search("^~|[$]", value.data) else None


def _exists(m: Machine, value: Value, files: bool = True, folders: bool = True) -> Value:
    """What is not at hand may still be there when the job runs."""
    path, workspace = text_of(value), m.invocation.workspace
    if path is not None and ((files and workspace.find(path)) or (folders and workspace.find_folder(path))):
        return TRUE
    # A path that is worked out from `__file__` is in the repository.
    is_other_kind = path and os.path.isabs(path) and (workspace.matches(path) or workspace.find_folder(path))
    if path == "" or is_other_kind:
        return term(False, "exists", value)
    return term(None, "exists", value, m.unknown(), known=False)


MODELS.function("os.path.exists")(lambda m, call: _exists(m, call.value(0)))
MODELS.function("os.path.isfile")(lambda m, call: _exists(m, call.value(0), folders=False))
MODELS.function("os.path.isdir")(lambda m, call: _exists(m, call.value(0), files=False))


class FileText(Value):
    """What `read()` returns. Loaders of configs and `exec` use its source, for the places in it."""

    __slots__ = ("path", "source")

    def __init__(self, source: Source, path: Value) -> None:
        is_short = len(source.text) <= MAX_TEXT_LENGTH and HOLE not in source.text
        super().__init__(source.text if is_short else None, Origin.DERIVED)
        self.known, self.source, self.path = is_short, source, path


def read_file(m: Machine, path: Value) -> Value:
    """A FileText, or an unknown value that names the file."""
    name = text_of(path)
    try:
        source = m.invocation.workspace.read(name) if name and not name.endswith((".jsonl", ".csv", ".txt")) else None
    except InputError:
        source = None
    if source is None:
        m.risks += 1
        return Value.unknown(*([name] if name else path.needs))
    m.spend(len(source.text) // 1000)
    return FileText(source, path)


class File(Object):
    type_name = "io.TextIOWrapper"

    def __init__(self, path: Value, mode: str | None) -> None:
        self.path = path
        self.mode = mode

    def do_read(self, m: Machine, call: Call) -> Thing:
        is_whole = self.mode is not None and not set(self.mode) & set("wax+") and not call.args
        return read_file(m, self.path) if is_whole else m.unknown()

    def elements(self, m: Machine) -> list[Thing] | None:
        """The lines of a config, from which some programs cut the comments."""
        is_config = (text_of(self.path) or "").endswith((".json", ".jsonc", ".yaml", ".yml"))
        text = text_of(self.do_read(m, Call())) if is_config and not m.loops else None
        is_data = text is None or "}\n{" in text or text.count("\n") > MAX_UNROLLED // 2
        return None if text is None or is_data else [term(line, "part", self.path) for line in text.splitlines(True)]

    def do_readlines(self, m: Machine, call: Call) -> Thing:
        lines = self.elements(m)
        return m.call_unknown(self.member("readlines"), call) if lines is None else Sequence(lines)


@MODELS.function("open", "io.open", "codecs.open")
def _open(m: Machine, call: Call) -> Thing:
    path = call.value(0, "file")
    m.risks += 0 if _exists(m, path).data else 1
    return File(path, text_of(call.get(1, "mode", constant("r"))))


class Path(Object):
    type_name = "pathlib.Path"
    also_is = ("PathLike", "PurePath")

    def __init__(self, text: Value) -> None:
        self.text = text

    def scalar(self) -> Value:
        return self.text

    def attribute(self, m: Machine, name: str) -> Thing:
        from pathlib import PurePosixPath

        if name not in ("parent", "parents", "name", "stem", "suffix") or not isinstance(self.text.data, str):
            return super().attribute(m, name)
        found = getattr(PurePosixPath(self.text.data), name)
        if name == "parents":
            return Sequence((Path(term(str(one), name, self.text)) for one in list(found)[:20]), "tuple")
        return Path(term(str(found), name, self.text)) if name == "parent" else term(found, name, self.text)

    def do_joinpath(self, m: Machine, call: Call) -> Thing:
        return _path(m, call.after(self))

    do___truediv__ = do_joinpath

    def do___rtruediv__(self, m: Machine, call: Call) -> Thing:
        return _path(m, Call((call.get(0), self)))

    def do_resolve(self, m: Machine, call: Call) -> Thing:
        return Path(scalar(m.or_unknown(_absolute(m, Call((self.text,))))))

    do_absolute = do_resolve

    def do_expanduser(self, m: Machine, call: Call) -> Thing:
        return Path(scalar(m.or_unknown(_expanded(m, Call((self.text,))))))

    def do_with_suffix(self, m: Machine, call: Call) -> Thing:
        text, suffix = text_of(self.text), call.text(0, "suffix")
        if text is None or suffix is None:
            return Path(m.unknown())
        return Path(term(os.path.splitext(text)[0] + suffix, "path", self.text))

    def do_is_dir(self, m: Machine, call: Call) -> Thing:
        return _exists(m, self.text, files=False)

    def do_iterdir(self, m: Machine, call: Call) -> Thing:
        names = m.elements(m.call(m.imports.external("os.listdir"), Call((self.text,))))
        return Sequence((_path(m, Call((self, name))) for name in names or ()), is_open=names is None)

    def do_as_posix(self, m: Machine, call: Call) -> Thing:
        return self.text

    def do_exists(self, m: Machine, call: Call) -> Thing:
        return _exists(m, self.text)

    def do_is_file(self, m: Machine, call: Call) -> Thing:
        return _exists(m, self.text, folders=False)

    def do_open(self, m: Machine, call: Call) -> Thing:
        return _open(m, call.after(self))

    def do_read_text(self, m: Machine, call: Call) -> Thing:
        return read_file(m, self.text)


@MODELS.function("pathlib.Path", "pathlib.PurePath", "pathlib.PosixPath")
def _path(m: Machine, call: Call) -> Thing:
    from pathlib import PurePosixPath

    parts = [scalar(part) for part in call.args]
    if not all(isinstance(part.data, str) for part in parts):
        return Path(apply("text", m.unknown(), *parts))
    text = str(PurePosixPath(*(part.data for part in parts)))
    return Path(parts[0] if len(parts) == 1 and parts[0].data == text else term(text, "path", *parts))
