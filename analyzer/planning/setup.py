"""A launch as its framework reads it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from analyzer.findings import Failure, Finding
from analyzer.launch.model import Launch, Layout
from analyzer.python.program import Program
from analyzer.settings.store import Settings
from analyzer.values import Value

AnySetup = TypeVar("AnySetup", bound="Setup")


class Doubt(NamedTuple):
    """Why the framework's sums may not hold for a run. A log that disagrees is then a warning, and not an error."""

    reason: str
    # The setting that raises the doubt, if one does.
    setting: Value = Value.unknown()
    # Whether the start-up checks are in doubt too, so that a predicted failure is a warning.
    covers_failures: bool = False


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Setup:
    """A framework that needs more than these fields subclasses it."""

    # With the processes that the framework's own command starts, if it starts any.
    launch: Launch
    program: Program | None
    settings: Settings
    layout: Layout
    # What reading the settings showed, whatever the era.
    failures: tuple[Failure, ...] = ()
    findings: tuple[Finding, ...] = ()
    doubt: Doubt | None = None
    # The training data's files, folders or hub names, whose rows add up to the dataset's size.
    data_paths: Sequence[Value] = ()
    # What `--set` accepts, beside the settings that are given or that the plan asks for.
    setting_names: Collection[str] = ()
    # The settings that suggestions trade against each other, where the framework has them.
    micro_batch_key: str = ""
    accumulation_key: str = ""
    # The settings that stand for `nodes` and `gpus_per_node`, where no launcher decides the layout.
    layout_keys: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls: type[AnySetup], setup: Setup) -> AnySetup:
        """The setup as the subclass that its framework's `read` returned."""
        assert isinstance(setup, cls)
        return setup
