"""Trainer under DeepSpeed: a value in DeepSpeed's config must be `auto` or equal Trainer's.

From transformers/integrations/deepspeed.py (4.30 to 5.27) and accelerate's DeepSpeedPlugin (0.23 to 1.16).
"""

from __future__ import annotations

from collections.abc import Iterator

from analyzer.findings import Example, Failure, Rule, Severity, listed
from analyzer.frameworks.checks import SETTINGS_CONFLICT, TRAIN, failure
from analyzer.frameworks.configs import read_config
from analyzer.frameworks.deepspeed import ACCUMULATION, BATCH, MICRO_BATCH, check_identity
from analyzer.frameworks.eras import Era
from analyzer.frameworks.plan import Plan
from analyzer.launch.model import Launch
from analyzer.settings.documents import flatten
from analyzer.settings.store import Settings, as_number
from analyzer.values import Origin, Value

_LAUNCH = f"{TRAIN} --gradient_accumulation_steps 4 --deepspeed ds.json"
_CONFIG = '{{"train_micro_batch_size_per_gpu": "auto", "gradient_accumulation_steps": {}}}'
DEEPSPEED_DISAGREES = Rule(
    "deepspeed-config-disagrees",
    Severity.ERROR,
    "DeepSpeed's config and the trainer's settings differ",
    'Neither wins. Trainer compares each value in the config that is not "auto" with its own, defaults included, and '
    "stops after the model has loaded. A number in quotes never matches.",
    fires=Example(_LAUNCH, files={"ds.json": _CONFIG.format(1)}),
    quiet=Example(_LAUNCH, files={"ds.json": _CONFIG.format('"auto"')}),
)
# DeepSpeed's settings stand among the trainer's under this prefix.
PREFIX = "deepspeed."
_TWINS = {
    ACCUMULATION: "gradient_accumulation_steps",
    "gradient_clipping": "max_grad_norm",
    "optimizer.params.lr": "learning_rate",
    "optimizer.params.eps": "adam_epsilon",
    "optimizer.params.weight_decay": "weight_decay",
    "scheduler.params.warmup_max_lr": "learning_rate",
}


def read_deepspeed(launch: Launch, settings: Settings) -> Iterator[Failure]:
    """Puts the config's values into the settings. The script's own `--deepspeed` outranks the launcher's."""
    path = settings.given.get("deepspeed")
    if path is None or (path.known and not path.data):
        section = "deepspeed_config."
        path = launch.options.given.get(section + "deepspeed_config_file")
        if path is None:
            for key in (ACCUMULATION, "gradient_clipping"):
                if section + key in launch.options:
                    value = launch.options.get(section + key)
                    settings.put(PREFIX + key, as_number(value) if as_number(value).known else value)
            return
    config = read_config(path, launch.workspace)
    document = path if isinstance(path.data, dict) else config.document
    if document is not None:
        settings.put_all(flatten(document, PREFIX))
        settings.put(PREFIX + "file", path.but(data=True))
    yield from config.failures


def check_deepspeed(plan: Plan, era: Era, micro_batch_key: str) -> None:
    settings = plan.settings
    processes = plan["world_size"]
    micro = settings.number(micro_batch_key, "a device")
    passes = settings.number(ACCUMULATION, "accumulation")
    batch = (processes * micro * passes).of("")
    ours = {key: settings.number(twin) for key, twin in _TWINS.items() if PREFIX + key in settings}
    ours |= {MICRO_BATCH: micro, BATCH: batch, "scheduler.params.total_num_steps": plan["total_steps"]}
    ours["scheduler.params.warmup_num_steps"] = plan["warmup_steps"]
    pairs = [(settings.given[PREFIX + key], value) for key, value in ours.items() if PREFIX + key in settings]
    pairs = [
        (theirs, value)
        for theirs, value in pairs
        if theirs.data != "auto" and (theirs.data is not None or not theirs.known)
    ]
    differing = [
        pair for pair in pairs if plan.can_check(DEEPSPEED_DISAGREES, *pair) and pair[0].data != pair[1].number
    ]
    differing += (*_precisions(settings), *_betas(settings))
    if differing:
        plan.failures.append(_disagreement(differing))
    elif PREFIX + "file" in settings and PREFIX + ACCUMULATION not in settings and PREFIX + BATCH in settings:
        _check_absent_accumulation(plan, batch, micro, passes)
    if settings.switch("save_only_model") and settings.switch("load_best_model_at_end"):
        both = settings.get("save_only_model"), settings.get("load_best_model_at_end")
        message = "under DeepSpeed, save_only_model leaves no checkpoint that load_best_model_at_end can load"
        if era.since("transformers", "4.38"):
            plan.failures.append(failure(SETTINGS_CONFLICT, message, both, ["can't be used with `save_only_model`"]))


def _precisions(settings: Settings) -> Iterator[tuple[Value, Value]]:
    for name in ("fp16", "bf16"):
        theirs = settings.given.get(f"{PREFIX}{name}.enabled")
        if theirs is not None and isinstance(theirs.data, bool):
            switches = settings.switch(name), settings.switch(f"{name}_full_eval")
            if None not in switches and theirs.data != any(switches):
                yield theirs, settings.get(name).but(data=any(switches))


def _betas(settings: Settings) -> Iterator[tuple[Value, Value]]:
    theirs = settings.given.get(PREFIX + "optimizer.params.betas")
    if theirs is not None and isinstance(theirs.data, list):
        for beta, key in zip(theirs.data, ("adam_beta1", "adam_beta2"), strict=False):
            ours = settings.number(key)
            if beta.known and ours.known and beta.number != ours.number:
                yield beta.but(key=theirs.key), ours


def _disagreement(pairs: list[tuple[Value, Value]]) -> Failure:
    def clause(theirs: Value, ours: Value) -> str:
        key = theirs.key.removeprefix(PREFIX)
        shown = f'the text "{theirs}"' if isinstance(theirs.data, str) else theirs
        source = f"{ours.formula()} = " if ours.operands else "" if ours.key == key else f"{ours.key} "
        default = ", its default" if ours.origin is Origin.DEFAULT else ""
        return f"{key} is {shown} for DeepSpeed and {source}{ours} for the trainer{default}"

    return failure(
        DEEPSPEED_DISAGREES,
        "; ".join(clause(*pair) for pair in pairs),
        [value for pair in pairs for value in pair],
        ["DeepSpeed config values that mismatch"],
        help=[f'write "auto" for {listed(theirs.key.removeprefix(PREFIX) for theirs, _ in pairs)} in the config'],
        subject="deepspeed",
    )


def _check_absent_accumulation(plan: Plan, batch: Value, micro: Value, passes: Value) -> None:
    """accelerate inserts an accumulation of 1, after Trainer has counted its own into the batch."""
    if PREFIX + MICRO_BATCH not in plan.settings or passes.number in (None, 1):
        return
    before = len(plan.failures)
    check_identity(plan, batch, micro, Value(1, Origin.DERIVED, unit="accumulation"), plan["world_size"])
    help = [f'the config has no {ACCUMULATION}, so DeepSpeed takes 1: add it as "auto"']
    plan.failures[before:] = [
        found._replace(finding=found.finding.extended(help=help)) for found in plan.failures[before:]
    ]
