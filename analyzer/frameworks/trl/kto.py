"""TRL's KTOTrainer: Trainer's steps, over labelled completions. From kto_trainer.py, 0.14 to 1.21."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields

from analyzer.data.columns import first_columns
from analyzer.findings import Finding, locate
from analyzer.frameworks.trainer.records import RECORD
from analyzer.frameworks.trainer.setup import TrainerSetup
from analyzer.frameworks.trl.common import TrlTrainer
from analyzer.launch.model import Launch
from analyzer.logs.model import Log
from analyzer.planning.eras import Era
from analyzer.planning.framework import Match, Reading
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Doubt
from analyzer.planning.warnings import SURPRISING_COUNT
from analyzer.python.program import Program
from analyzer.values import Origin, Value

_MAY_BE_PAIRS = Doubt("if the data holds chosen and rejected pairs, KTO splits each into two rows")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _KtoSetup(TrainerSetup):
    # Whether the data is seen to hold pairs.
    has_pairs: bool


class Kto(TrlTrainer):
    method = "kto"
    configs = ("KTOConfig",)
    learning_rate = 1e-6
    own_settings = frozenset({"desirable_weight", "undesirable_weight"})

    def recognise_log(self, log: Log) -> Match:
        """Its records hold DPO's metrics, and GRPO's `kl`."""
        record = log.last(RECORD)
        has_metrics = record is not None and "'kl'" in record.text and "'logps/" in record.text
        return Match.LIKELY if has_metrics else super().recognise_log(log)

    def read_command(self, launch: Launch, program: Program | None) -> TrainerSetup:
        setup = super().read_command(launch, program)
        columns = first_columns(setup.data_paths[0], launch.workspace) if setup.data_paths else frozenset()
        known = {field.name: getattr(setup, field.name) for field in fields(setup)}
        known["doubt"] = setup.doubt or (None if columns else _MAY_BE_PAIRS)
        return _KtoSetup(**known, has_pairs={"chosen", "rejected"} <= columns)

    def expected_rows(self, plan: Plan, inputs: Inputs, era: Era) -> Value:
        rows = super().expected_rows(plan, inputs, era)
        if _KtoSetup.of(inputs.setup).has_pairs:
            return rows.of("pairs") * Value(2, Origin.DERIVED, unit="rows per pair")
        return rows

    def warnings(self, reading: Reading) -> Iterator[Finding]:
        yield from super().warnings(reading)
        if _KtoSetup.of(reading.setup).has_pairs:
            yield SURPRISING_COUNT.finding(
                "KTO splits each chosen and rejected pair into two rows, so an epoch takes twice as many steps",
                locate(reading.setup.data_paths[0], "holds pairs"),
                subject="pairs",
            )
