"""What the launch layer hands on: which program runs, in how many processes, with which arguments."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from analyzer.files import Workspace
from analyzer.findings import Failure, Finding
from analyzer.releases import Range, release
from analyzer.settings.store import Settings
from analyzer.shell.model import Command, Word
from analyzer.values import Origin, Value

# The keys of a launcher's counts, which are no settings of the program.
LAYOUT_KEYS = ("world_size", "nodes", "gpus_per_node")


class Layout(NamedTuple):
    """The processes that a launcher starts. Settings among them have the keys of these fields."""

    world_size: Value
    nodes: Value
    gpus_per_node: Value  # processes on a node
    # From CUDA_VISIBLE_DEVICES, `#SBATCH` lines or --gpus; unknown without them.
    visible_gpus: Value
    # Whether the processes get LOCAL_RANK, as they do under torchrun even when there is one.
    distributed: bool | None

    @staticmethod
    def single(visible_gpus: Value) -> Layout:
        """One plain process."""
        return Layout.of(Value(1, Origin.DEFAULT), Value(1, Origin.DEFAULT), visible_gpus, distributed=False)

    @staticmethod
    def unknown(*needs: str) -> Layout:
        unknown = Value.unknown(*needs)
        return Layout.of(unknown, unknown, Value.unknown("--gpus"), distributed=None)

    @staticmethod
    def of(nodes: Value, gpus_per_node: Value, visible_gpus: Value, distributed: bool | None = True) -> Layout:
        nodes = nodes.but(key="nodes").of("nodes")
        if nodes.data == 1:
            per_node = gpus_per_node.but(key="gpus_per_node").of("processes")
            return Layout(per_node, nodes, per_node, visible_gpus, distributed)
        per_node = gpus_per_node.but(key="gpus_per_node").of("per node")
        return Layout((nodes * per_node).of("processes"), nodes, per_node, visible_gpus, distributed)

    @staticmethod
    def total(world_size: Value, nodes: Value, visible_gpus: Value, distributed: bool | None = True) -> Layout:
        """Processes that are counted as a whole, and may be spread unevenly over the nodes."""
        if nodes.data == 1:
            return Layout.of(nodes, world_size, visible_gpus, distributed)
        per_node = Value.unknown(*world_size.needs, *nodes.needs, key="gpus_per_node", unit="per node")
        world_size, nodes = world_size.but(key="world_size").of("processes"), nodes.but(key="nodes").of("nodes")
        return Layout(world_size, nodes, per_node, visible_gpus, distributed)


class Job(NamedTuple):
    """What the scheduler gives the command: `#SBATCH` lines, and the options of an `srun` around it."""

    nodes: Value
    tasks: Value
    tasks_per_node: Value
    # In seconds.
    time_limit: Value
    under_srun: bool
    # `#SBATCH --output` and `--error`, with their `%j` and the like still in them.
    outputs: tuple[str, ...] = ()
    # Whether other lines of the script may use the other nodes, through `srun`, `ssh` or the like.
    reaches_other_nodes: bool = False
    # Whether the script itself may run on several nodes, as in a job array or after `srun bash "$0"`.
    script_is_copied: bool = False
    # The options that are given, such as `ntasks_per_node`. Slurm passes only those on in variables.
    asked: frozenset[str] = frozenset()


class Basis(Enum):
    """What the user gave. Without a script there is no launcher and no program, only the arguments."""

    SCRIPT = "script"
    RECIPE = "recipe"
    FRAGMENT = "fragment"  # bare flags or overrides, which are seldom all of them
    LOG = "log"


def any_release(package: str) -> Range:
    return Range()


class Launch(NamedTuple):
    command: Command
    # `python`, `torchrun`, `accelerate`, `deepspeed`, `mpirun`, or a framework's own command such as `swift`.
    launcher: str
    # The entry script's path, a module's name, or the framework's own command.
    program: Word
    is_module: bool
    arguments: tuple[Word, ...]
    layout: Layout
    # The launcher's own flags and config file, merged. Nested keys are dotted: `deepspeed_config.zero_stage`.
    options: Settings
    job: Job | None = None
    # What the launcher puts before the arguments, such as `--local-rank=0`.
    injected: tuple[Word, ...] = ()
    # The other launches of the same run, where ranks or nodes are started by hand.
    peers: tuple[Launch, ...] = ()
    failures: tuple[Failure, ...] = ()
    findings: tuple[Finding, ...] = ()
    # What the layout rests on. Each reads after "assuming", as in "no default accelerate config".
    premises: tuple[str, ...] = ()
    basis: Basis = Basis.SCRIPT
    # Whether a framework's command takes torchrun's options from NNODES and the like, which advice must then name.
    takes_variables: bool = False
    # The releases that a launcher's package may have. Ask only when the answer matters, since it may read files.
    installed: Callable[[str], Range] = any_release

    @property
    def workspace(self) -> Workspace:
        return self.command.workspace

    @property
    def program_file(self) -> str:
        """The entry script's path, or the file that a module's name stands for."""
        text = self.program.text
        return f"{text.replace('.', '/')}.py" if self.is_module else text

    @property
    def has_command(self) -> bool:
        return self.basis is Basis.SCRIPT

    @property
    def recipe(self) -> Word | None:
        """The path of a recipe that was given with no command. It is the only argument."""
        return self.arguments[0] if self.basis is Basis.RECIPE else None

    @property
    def is_excerpt(self) -> bool:
        """Whether the arguments were pasted with no command, and so are seldom all of them."""
        return self.basis is Basis.FRAGMENT

    @property
    def is_unseen(self) -> bool:
        """Whether there is only a log."""
        return self.basis is Basis.LOG

    @property
    def has_settings_only(self) -> bool:
        """Whether it is a recipe or an excerpt, which a framework reads as its own command's."""
        return self.basis in (Basis.RECIPE, Basis.FRAGMENT)

    def has_since(self, package: str, version: str) -> bool | None:
        """Whether the package is this release or a later one. None if that is not known."""
        low, high = self.installed(package)
        return None if low < release(version) < high else low >= release(version)

    def failing(self, *failures: Failure) -> Launch:
        return self._replace(failures=(*self.failures, *failures))

    def noting(self, *findings: Finding) -> Launch:
        return self._replace(findings=(*self.findings, *findings))

    def assuming(self, *premises: str) -> Launch:
        return self._replace(premises=tuple(dict.fromkeys((*self.premises, *premises))))
