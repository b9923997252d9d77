"""What a framework's function takes and gives."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from analyzer.findings import Failure, Rule, Skipped
from analyzer.launch.model import Launch, Layout
from analyzer.planning.setup import Setup
from analyzer.settings.store import Settings
from analyzer.values import Value


class Quantity(NamedTuple):
    label: str
    unit: str


# The quantities of the JSON report. A plan may hold others, for its own sums and comparisons.
QUANTITIES = {
    "world_size": Quantity("GPUs", "GPUs"),
    "data_parallel_size": Quantity("data-parallel size", "data-parallel groups"),
    "micro_batch_size": Quantity("batch size per device", "per device"),
    "grad_accumulation_steps": Quantity("gradient accumulation", "gradient accumulation"),
    "samples_per_step": Quantity("effective batch size", "per step"),
    "prompts_per_step": Quantity("rows per step", "rows per step"),
    "updates_per_step": Quantity("optimizer updates per step", "updates"),
    "train_rows": Quantity("training rows", "rows"),
    "steps_per_epoch": Quantity("steps per epoch", "steps per epoch"),
    "total_steps": Quantity("total steps", "steps"),
    "steps_per_checkpoint": Quantity("steps per checkpoint", "steps per checkpoint"),
}
# Only a log has these.
PROGRESS = {"last_step": Quantity("last step", "steps"), "samples_seen": Quantity("samples seen", "samples")}
# Reports and rules use these where a plan has them.
OPTIONAL = {
    "warmup_steps": Quantity("warm-up steps", "warm-up steps"),
    # The samples that share a prompt.
    "group_size": Quantity("generations per prompt", "generations"),
    # The GPUs of a node that do not train, such as one that serves vLLM.
    "reserved_gpus": Quantity("GPUs kept from training", "GPUs"),
}
_ALL = QUANTITIES | PROGRESS | OPTIONAL


class Inputs(NamedTuple):
    """All that a plan is made from."""

    setup: Setup
    # The data as the user counts it, before caps, splits, filters and packing.
    rows: Value
    tokens: Value
    # The rows that the loader iterates over, where the log says. They outrank whatever `rows` would give.
    logged_rows: Value | None = None
    # The facts that the framework noted in the log.
    logged: Mapping[str, Value] = {}

    @property
    def settings(self) -> Settings:
        return self.setup.settings

    @property
    def layout(self) -> Layout:
        return self.setup.layout

    @property
    def launch(self) -> Launch:
        return self.setup.launch


class Plan:
    """A framework fills one in, in the order in which a reader should follow the sums."""

    def __init__(self, settings: Settings) -> None:
        # With the era's defaults.
        self.settings = settings
        self.quantities: dict[str, Value] = {}
        self.labels: dict[str, str] = {}
        # The quantities that the text report prints.
        self.shown: list[str] = []
        # In the order in which the framework would meet them.
        self.failures: list[Failure] = []
        self.skipped: list[Skipped] = []
        # A setting, or a default, under which rows may be dropped: a log with fewer steps is then no error.
        self.row_filter: Value | None = None
        # Whether a GPU gets its samples for a whole step in one piece, and not one forward pass at a time.
        self.deals_whole_shares = True
        # How many splits leave a remainder that the framework lets pass. No suggestion adds one.
        self.uneven_splits = 0
        # What the launch needs in this era beside its settings. It reads after "starts this launch".
        self.prerequisite = ""

    def add(self, name: str, value: Value, label: str = "", unit: str = "", *, show: bool | None = None) -> Value:
        """Records a quantity, and returns it as later sums should print it.

        `label` is the framework's own word for it, as in "sequences per step". Unless `show` says otherwise, it is
        printed if it was worked out here.
        """
        usual = _ALL.get(name, Quantity(name.replace("_", " "), value.unit))
        self.quantities[name] = whole = value.of(unit or (value.unit if value.whole else "") or usual.unit)
        self.labels[name] = label or usual.label
        if (bool(value.operands) and not value.whole if show is None else show) and name not in self.shown:
            self.shown.append(name)
        return whole

    def __getitem__(self, name: str) -> Value:
        return self.quantities[name] if name in self.quantities else Value.unknown()

    def label(self, name: str) -> str:
        return self.labels.get(name) or (_ALL[name].label if name in _ALL else name.replace("_", " "))

    def add_gpus(self, processes: Value, *, show: bool | None = None) -> Value:
        """Records `world_size`. In a framework's run each process has a GPU, so sums count GPUs."""
        return self.add("world_size", processes, unit="GPUs", show=show)

    def add_rows(self, inputs: Inputs, expected: Value) -> Value:
        """Records `train_rows`: the log's if it gives them, else what the settings leave of the data."""
        self.quantities["expected_rows"] = expected
        return self.add("train_rows", expected if inputs.logged_rows is None else inputs.logged_rows)

    def can_check(self, rule: Rule, *values: Value) -> bool:
        """Whether all the values are known. If not, the check is listed as skipped, with what it needs."""
        if unknown := [value for value in values if not value.known]:
            self.skip(rule, "an input is not known", (need for value in unknown for need in value.needs))
        return not unknown

    def skip(self, rule: Rule, reason: str, needs: Iterable[str] = ()) -> None:
        self.skipped.append(Skipped(rule.name, reason, tuple(dict.fromkeys(needs))))
