"""What a launch's entry script does, as far as evaluating it shows."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from analyzer.findings import Failure, Finding
from analyzer.launch.model import Layout
from analyzer.python.training.record import Training
from analyzer.settings.flags import Arity
from analyzer.settings.schema import Schema
from analyzer.source import Span
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.settings.hydra.config import HydraApp


class OwnFlag(NamedTuple):
    """A flag that the script defines, with `add_argument` or as a dataclass's field."""

    arity: Arity
    # With the place where it is written; unknown if it is computed or absent.
    default: Value
    # The attribute that holds it, where `dest=` or another spelling makes that differ from the flag's name.
    dest: str
    # What it stores when given with no value: false for `store_false` and for a dataclass's `--no_x`.
    bare: object = True


class Call(NamedTuple):
    """A call of a library's class, such as `GRPOConfig(...)`, or of `deepspeed.initialize`."""

    # The last part of the name under which it is defined, whatever it was imported as.
    name: str
    span: Span
    keywords: Mapping[str, Value]
    # Whether `**` may pass more.
    is_open: bool


class OwnClass(NamedTuple):
    name: str
    # Every ancestor, through the project's own classes, by the last part of its name.
    bases: frozenset[str]
    # Its own and those of its ancestors in the project.
    methods: frozenset[str]
    span: Span
    # Whether none of its ancestors comes from a library.
    stands_alone: bool


class Check(NamedTuple):
    """A place where the project's own code stops the run for some settings, and which every run gets to."""

    # It stops where all of these are true. The last is the check's own condition.
    conditions: tuple[Value, ...]
    span: Span
    # How it stops with the launch's own settings. None if it lets them pass.
    failure: Failure | None = None


class Program(NamedTuple):
    path: str
    # Dotted, with every prefix: `from trl import GRPOConfig` gives `trl` and `trl.GRPOConfig`.
    imports: frozenset[str] = frozenset()
    # The identifiers in the entry file, and in the files to which it leaves the parsing or the training.
    names: frozenset[str] = frozenset()
    calls: tuple[Call, ...] = ()
    # The project's own trainers and configs that it uses.
    classes: tuple[OwnClass, ...] = ()
    # `ArgumentParser`, `HfArgumentParser`, `TrlParser`, `tyro` and so on, or "" if it declares no flags.
    parser: str = ""
    # The project's own declarations. It is whole if they and `parsed_classes` are all that the parser accepts.
    schema: Schema | None = None
    # The libraries' dataclasses that the parser is given, directly or as ancestors of the script's own.
    parsed_classes: frozenset[str] = frozenset()
    # By key, as the parser or the config gives them.
    settings: Mapping[str, Value] = MappingProxyType({})
    # What it assigns on a trainer's config after that is made, as in `training_args.max_steps = n`.
    overwritten: Mapping[str, Value] = MappingProxyType({})
    # Where it assigns such settings under names that are not known: any may be changed.
    overwrites_any: Span | None = None
    # What its parser refuses, and the settings that it takes and does not use.
    failures: tuple[Failure, ...] = ()
    findings: tuple[Finding, ...] = ()
    checks: tuple[Check, ...] = ()
    # Why some of it was not followed, with the place.
    gaps: Mapping[str, Span] = MappingProxyType({})
    may_train: bool = False
    # Its own training loop, or the Lightning Trainer that it builds.
    training: Training | None = None
    # Its processes, where it joins the tasks of `srun` by itself or submits a job.
    layout: Layout | None = None
    # What it tells `@hydra.main`.
    hydra_app: HydraApp | None = None

    @property
    def is_closed(self) -> bool:
        """Whether it refuses every flag but those of `schema` and `parsed_classes`."""
        return self.schema is not None and self.schema.is_whole and not self.schema.ignores_unknown

    @property
    def own_flags(self) -> Mapping[str, OwnFlag]:
        """By flag name, with underscores."""
        flags: dict[str, OwnFlag] = {}
        for setting in self.schema.declarations if self.schema else ():
            arities: dict[int | str, Arity] = {0: Arity.SWITCH, 1: Arity.ONE, "?": Arity.OPTIONAL}
            default = Value.unknown(setting.name) if setting.default is None else setting.default
            flag = OwnFlag(
                arities.get(setting.nargs, Arity.MANY), default.but(key=setting.name), setting.name, setting.const
            )
            flags |= {spelling.lstrip("-").replace("-", "_"): flag for spelling in setting.spellings}
        return flags
