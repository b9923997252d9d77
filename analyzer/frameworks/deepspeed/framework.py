"""A training loop of the user's own under a DeepSpeed config, and the batch identity that DeepSpeed asserts.

From deepspeed/runtime/config.py (`_set_batch_related_parameters`, `_batch_assertion`), 0.9 to 0.19.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from analyzer.findings import Example, Rule, Severity
from analyzer.frameworks.deepspeed.keys import check_deepspeed_keys, removed_keys
from analyzer.launch.model import Launch
from analyzer.logs.model import Log
from analyzer.planning.configs import read_config, repeated_key_failures
from analyzer.planning.eras import Era
from analyzer.planning.errors import MISSING_SETTING, failure, require_positive, spelt_out
from analyzer.planning.framework import Framework, Match
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Setup
from analyzer.python.program import Program
from analyzer.settings.checker.verdict import Verdict
from analyzer.settings.documents import flatten
from analyzer.settings.flags import read_flags
from analyzer.settings.store import Settings, as_number
from analyzer.values import Origin, Value, at_least

_LOOP = "deepspeed --num_gpus 2 train.py --deepspeed --deepspeed_config ds.json"
_CONFIG = '{{"train_batch_size": {}, "train_micro_batch_size_per_gpu": 4, "gradient_accumulation_steps": 2}}'
DEEPSPEED_BATCH = Rule(
    "deepspeed-batch-identity",
    Severity.ERROR,
    "DeepSpeed's batch size is not the micro batch size × gradient accumulation × GPUs",
    "DeepSpeed asserts this product after the model has loaded. A config with fixed numbers fits only the GPU count "
    "for which it was written.",
    fires=Example(_LOOP, files={"ds.json": _CONFIG.format(32)}),
    quiet=Example(_LOOP, files={"ds.json": _CONFIG.format(16)}),
)
IDENTITY_SIGNATURES = ("Check batch related parameters", "has to be greater than 0")
BATCH, MICRO_BATCH, ACCUMULATION = "train_batch_size", "train_micro_batch_size_per_gpu", "gradient_accumulation_steps"
_IDENTITY = r"world_size (\d{1,9}) != (\d{1,9}) \* (\d{1,9}) \* (\d{1,9})"
# Under these the data-parallel size is not the process count.
_SPLITS_MODEL = r"parallel|pipeline|autotp|(^|_)(tp|pp|sp|mp)(_|$)|^mpu$|^PipelineModule$"


def check_identity(plan: Plan, batch: Value, micro: Value, passes: Value, groups: Value, certain: bool = True) -> None:
    product = (micro * passes * groups).of("")
    if plan.can_check(DEEPSPEED_BATCH, batch, product) and batch.number != product.number:
        message = f"DeepSpeed's {BATCH} is {batch}, but the run makes {spelt_out(product)}"
        found = failure(DEEPSPEED_BATCH, message, (batch, product), IDENTITY_SIGNATURES, subject=BATCH, certain=certain)
        plan.failures.append(found)


def logged_identity(log: Log) -> list[Value]:
    """The batch, micro batch, accumulation and data-parallel size in a failed assertion; nothing without one."""
    for crash in log.crashes:
        if match := re.search(_IDENTITY, crash.message):
            return [Value(int(number), Origin.OBSERVED, (crash.span,)) for number in match.groups()]
    return []


def _check_complete(plan: Plan, has_size: bool) -> None:
    given = plan.settings.given
    if autos := [
        given[key] for key in (BATCH, MICRO_BATCH, ACCUMULATION) if key in given and given[key].data == "auto"
    ]:
        message = f'only Trainer and accelerate fill in "auto", so DeepSpeed has no number for {autos[0].key}'
        signatures = ["'str' and 'int'", "non-int of type 'str'"]
        plan.failures.append(
            failure(MISSING_SETTING, message, autos, signatures, help=["write the numbers"], suggest=False)
        )
    elif not has_size:
        message = f"DeepSpeed's config needs {BATCH} or {MICRO_BATCH}"
        plan.failures.append(failure(MISSING_SETTING, message, [], ["needs to be provided"], subject=BATCH))


def _config_path(launch: Launch) -> Value | None:
    flags = read_flags(launch.arguments, {}).settings().given
    named = (flags.get(key) for key in ("deepspeed_config", "deepspeed", "ds_config", "deepspeed_config_file"))
    paths = (*named, launch.options.given.get("deepspeed_config.deepspeed_config_file"))
    return next((path for path in paths if path is not None and (isinstance(path.data, str) or not path.known)), None)


def _other_number(launch: Launch, sizes: Sequence[Value]) -> str:
    """A flag of the script's own for the batch or the accumulation, if its number is not the config's."""
    batch, micro, passes = (size.number for size in sizes)
    for key, value in read_flags(launch.arguments, {}).settings().given.items():
        expected = (passes or 1,) if "accum" in key else (batch, micro) if re.search("batch_size|^bs$", key) else ()
        if expected and not re.search("eval|val|test", key) and as_number(value).number not in expected:
            return key
    return ""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _DeepSpeedSetup(Setup):
    splits_model: bool
    # False for a script with a batch flag of its own, which it may write into the config before DeepSpeed sees it.
    is_config_final: bool
    # Whether DeepSpeed reads the file itself, so that nothing fills in what the file lacks.
    reads_file: bool


class DeepSpeed(Framework):
    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        is_inference = re.match("eval|infer|generat", launch.program.text.rpartition("/")[2])
        return Match.NO if is_inference or _config_path(launch) is None else Match.POSSIBLE

    def recognise_log(self, log: Log) -> Match:
        return Match.POSSIBLE if logged_identity(log) else Match.NO

    def read(self, launch: Launch, program: Program | None) -> Setup:
        path = _config_path(launch)
        # A file that is not valid JSON is no failure here: DeepSpeed reads Hjson, which allows more.
        config = read_config(Value.unknown("a DeepSpeed config") if path is None else path, launch.workspace)
        settings = Settings({} if config.document is None else flatten(config.document), config.gaps)
        flags = read_flags(launch.arguments, {}).settings().given
        names = (*flags, *settings.given, *(program.names if program else ()))
        starts = [call.keywords for call in program.calls if call.name == "initialize"] if program else []
        passes_path = all("args" in given and given.keys().isdisjoint(("config", "config_params")) for given in starts)
        reads_file = bool(starts) and passes_path and launch.launcher != "accelerate" and config.document is not None
        keys = Verdict()
        if (document := config.document) is not None:
            keys = check_deepspeed_keys(document, launch).joined(Verdict.of(removed_keys(document, launch)))
        # A script that loads the file itself may take keys out before DeepSpeed sees them.
        failures = keys.failures() if reads_file else keys.uncertain().failures()
        if reads_file:
            failures += repeated_key_failures(config.document, "DeepSpeed")
        return _DeepSpeedSetup(
            launch=launch,
            program=program,
            settings=settings,
            layout=launch.layout,
            failures=tuple(failures),
            findings=keys.findings,
            setting_names=(BATCH, MICRO_BATCH, ACCUMULATION),
            micro_batch_key=MICRO_BATCH,
            accumulation_key=ACCUMULATION,
            splits_model=any(re.search(_SPLITS_MODEL, name) for name in names if "data_parallel" not in name),
            is_config_final=not any("batch" in flag or "accumulation" in flag for flag in flags),
            reads_file=reads_file,
        )

    def read_log(self, notes: LogNotes, setup: Setup) -> None:
        if numbers := logged_identity(notes.log):
            notes.settings |= zip((BATCH, MICRO_BATCH, ACCUMULATION), numbers[:3], strict=True)
            notes.put("world_size", numbers[3])

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        setup, settings = _DeepSpeedSetup.of(inputs.setup), inputs.settings.with_defaults({})
        plan = Plan(settings)
        processes = plan.add_gpus(inputs.layout.world_size)
        groups = Value.unknown("the model-parallel size") if setup.splits_model else processes
        groups = plan.add("data_parallel_size", groups)
        units = {BATCH: "samples", MICRO_BATCH: "per device", ACCUMULATION: "gradient accumulation"}
        batch, micro, passes = (require_positive(plan, settings.number(key, unit)) for key, unit in units.items())
        if not setup.reads_file and (other := _other_number(inputs.launch, (batch, micro, passes))):
            batch = micro = passes = Value.unknown(f"whether the script writes --{other} into DeepSpeed's config")
        has_batch, has_micro, has_passes = (settings.is_set(key) is not False for key in units)
        if setup.reads_file and setup.is_config_final:
            _check_complete(plan, has_batch or has_micro)
        if not has_passes:
            passes = at_least(batch // micro // groups, 1) if has_batch and has_micro else Value(1, Origin.DEFAULT)
        passes = plan.add("grad_accumulation_steps", passes)
        if not has_micro and has_batch:
            micro = at_least(batch // groups // passes, 1)
        micro = plan.add("micro_batch_size", micro)
        samples = plan.add("samples_per_step", batch if has_batch else groups * micro * passes, show=True)
        plan.add("prompts_per_step", samples)
        plan.add("updates_per_step", Value(1, Origin.DEFAULT))
        if has_batch:
            check_identity(plan, batch, micro, passes, groups, setup.is_config_final)
        return plan
