"""Trainer under DeepSpeed: a value in DeepSpeed's config must be `auto` or equal Trainer's.

From transformers/integrations/deepspeed.py (4.30 to 5.27) and accelerate's DeepSpeedPlugin (0.23 to 1.16).
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from analyzer.findings import Example, Failure, Rule, Severity, listed
from analyzer.frameworks.deepspeed.framework import ACCUMULATION, BATCH, MICRO_BATCH, check_identity
from analyzer.frameworks.deepspeed.keys import check_deepspeed_keys, removed_keys
from analyzer.frameworks.trainer.crashes import DEEPSPEED_MISMATCH
from analyzer.frameworks.trainer.schedule import resumes_from
from analyzer.launch.accelerate_checks import SET_BY_DEEPSPEED_FILE
from analyzer.launch.model import Launch
from analyzer.logs.model import Crash
from analyzer.planning.configs import read_config
from analyzer.planning.eras import Era
from analyzer.planning.errors import MISSING_SETTING, SETTINGS_CONFLICT, TRAIN, failure, require_divisible
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.plan import Plan
from analyzer.settings.checker.verdict import Refusal, Verdict
from analyzer.settings.documents import entries, flatten
from analyzer.settings.flags import read_flags
from analyzer.settings.store import Settings, as_number
from analyzer.values import Origin, Value, at_least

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
_SIGNATURES = (DEEPSPEED_MISMATCH,)
# DeepSpeed's settings stand among the trainer's under this prefix.
PREFIX = "deepspeed."
_WARMUP = "scheduler.params.warmup_num_steps"
_TWINS = {
    ACCUMULATION: "gradient_accumulation_steps",
    "gradient_clipping": "max_grad_norm",
    "optimizer.params.lr": "learning_rate",
    "optimizer.params.eps": "adam_epsilon",
    "optimizer.params.weight_decay": "weight_decay",
    "scheduler.params.warmup_max_lr": "learning_rate",
}


def read_deepspeed(launch: Launch, settings: Settings) -> Verdict:
    """Puts the config's values into the settings, and checks its keys.

    The script's own `--deepspeed` outranks the launcher's.
    """
    path = settings.given.get("deepspeed")
    is_launchers = path is None or (path.known and not path.data)
    if path is None or is_launchers:
        section = "deepspeed_config."
        path = launch.options.given.get(section + "deepspeed_config_file")
        if path is None:
            for key in (ACCUMULATION, "gradient_clipping"):
                if section + key in launch.options:
                    value = launch.options.get(section + key)
                    settings.put(PREFIX + key, as_number(value) if as_number(value).known else value)
            return Verdict()
    config = read_config(path, launch.workspace)
    document = path if isinstance(path.data, dict) else config.document
    if document is not None:
        settings.put_all(flatten(document, PREFIX))
        settings.put(PREFIX + "file", path.but(data=True))
        if is_launchers and PREFIX + ACCUMULATION not in settings:
            # accelerate fills in 1 before Trainer compares.
            settings.put(PREFIX + ACCUMULATION, path.but(data=1))
        refused = [*_check_has_zero(document, path), *(() if is_launchers else _check_second_config(launch, path))]
        return check_deepspeed_keys(document, launch).joined(
            Verdict.of((*map(Refusal, refused), *removed_keys(document, launch)))
        )
    return Verdict.of(map(Refusal, config.failures))


def _check_has_zero(document: Value, path: Value) -> Iterator[Failure]:
    if "zero_optimization" not in entries(document):
        yield failure(
            MISSING_SETTING,
            "accelerate refuses a DeepSpeed config that has no zero_optimization",
            [path],
            ["Please specify the ZeRO optimization config"],
            help=['to train without ZeRO, add "zero_optimization": {"stage": 0}'],
            # Before transformers 4.30, Trainer started DeepSpeed without accelerate.
            certain=False,
            suggest=False,
        )


def _check_second_config(launch: Launch, path: Value) -> Iterator[Failure]:
    """accelerate refuses some keys of its own config beside a DeepSpeed file, which the trainer's flag is too."""
    options = launch.options
    if options.text("distributed_type") != "DEEPSPEED" or "deepspeed_config.deepspeed_config_file" in options:
        return
    keys = [*(f"deepspeed_config.{name}" for name in SET_BY_DEEPSPEED_FILE.split()), "mixed_precision"]
    values = [options.given[key] for key in keys if key in options and options.given[key].spans]
    # The same settings are let pass where they are given as the launcher's flags.
    if in_file := [one for one in values if one.spans[0].path != launch.command.span.path and one.data is not None]:
        names = listed(one.key.rpartition(".")[2] for one in in_file)
        yield failure(
            SETTINGS_CONFLICT,
            f"accelerate refuses {names} in its own config, since the trainer is given a DeepSpeed config too",
            [*in_file, path],
            ["the following accelerate config variables will be ignored"],
            help=["configure DeepSpeed in one place: remove the trainer's deepspeed setting, or these keys"],
            subject="two DeepSpeed configs",
            suggest=False,
        )


def observe_processes(notes: LogNotes, settings: Settings) -> None:
    """Trainer's refusal of a fixed batch prints its own product, which gives the process count."""
    share = settings.number("per_device_train_batch_size") * settings.number(ACCUMULATION)
    for crash in notes.crashes:
        match = re.search(r"train_batch_size \(calculated\)=(\d{1,9})", crash.message)
        if match and share.integer and int(match[1]) % share.integer == 0:
            notes.put("world_size", Value(int(match[1]) // share.integer, Origin.OBSERVED, (crash.span,)))


def logged_disagreement(crash: Crash, launch: Launch) -> Iterator[Failure]:
    """Trainer's refusal lists the keys, also where the entry script hides the trainer's side."""
    pairs = re.findall(r"- ds ([\w.]+)=(\S+) vs hf [^=]{1,80}=(\S+)", crash.message)
    path = read_flags(launch.arguments, {}).settings().given.get("deepspeed")
    document = read_config(path, launch.workspace).document if pairs and path is not None else None
    config = {} if document is None else flatten(document)
    if named := [pair for pair in pairs if pair[0] in config]:
        yield failure(
            DEEPSPEED_DISAGREES,
            "; ".join(f"{key} is {theirs} for DeepSpeed and {ours} for the trainer" for key, theirs, ours in named),
            [config[key] for key, _, _ in named],
            _SIGNATURES,
            help=[f'write "auto" for {listed(key for key, _, _ in named)} in the config'],
            suggest=False,
        )


def check_deepspeed(plan: Plan, era: Era, micro_batch_key: str) -> None:
    settings = plan.settings
    processes = plan["world_size"]
    micro = settings.number(micro_batch_key, "per device")
    passes = settings.number(ACCUMULATION, "gradient accumulation")
    batch = (processes * micro * passes).of("")
    ours = {key: settings.number(twin) for key, twin in _TWINS.items() if PREFIX + key in settings}
    ours |= {MICRO_BATCH: micro, BATCH: batch, "scheduler.params.total_num_steps": plan["total_steps"]}
    warmup = plan["warmup_steps"]
    if settings.given.get(PREFIX + _WARMUP, Value("auto")).data in (0, 1) and era.since("transformers", "5.18"):
        warmup = at_least(warmup, 1)
    ours[_WARMUP] = warmup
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
    elif not processes.known and (fixed := settings.given.get(PREFIX + BATCH, Value("auto"))).integer:
        # No count of processes can make up such a batch.
        share = (micro * passes).of("per GPU")
        require_divisible(plan, fixed.of("for DeepSpeed"), share, _SIGNATURES, subject="deepspeed")
    elif PREFIX + "file" in settings and PREFIX + ACCUMULATION not in settings and PREFIX + BATCH in settings:
        _check_absent_accumulation(plan, era, batch, micro, passes)
    _check_checkpoints(plan, era)


def _check_checkpoints(plan: Plan, era: Era) -> None:
    settings = plan.settings
    if settings.switch("save_only_model") and settings.switch("load_best_model_at_end"):
        both = settings.get("save_only_model"), settings.get("load_best_model_at_end")
        message = "under DeepSpeed, save_only_model leaves no checkpoint that load_best_model_at_end can load"
        if era.since("transformers", "4.38"):
            plan.failures.append(failure(SETTINGS_CONFLICT, message, both, ["can't be used with `save_only_model`"]))
    if (resume := resumes_from(settings)) is not None and resume.known and settings.switch("save_only_model"):
        message = "under DeepSpeed, a checkpoint that save_only_model wrote cannot be resumed from"
        help = ["remove save_only_model, or load the weights as the model of a new run"]
        both = settings.get("save_only_model"), resume
        # The checkpoint may be from a run that saved everything.
        signatures = ["find a valid checkpoint"]
        found = failure(
            SETTINGS_CONFLICT, message, both, signatures, help=help, subject="resume", certain=False, suggest=False
        )
        plan.failures.append(found)


def _precisions(settings: Settings) -> Iterator[tuple[Value, Value]]:
    for name, other in (("fp16", "bf16"), ("bf16", "fp16")):
        theirs = settings.given.get(f"{PREFIX}{name}.enabled")
        if theirs is not None and isinstance(theirs.data, bool):
            switches = settings.switch(name), settings.switch(f"{name}_full_eval")
            if None not in switches and theirs.data != any(switches):
                ours = settings.get(name).but(data=any(switches))
                # The flag that chose the other precision is the line to compare with.
                yield theirs, ours if ours.spans or other not in settings else ours.but(spans=settings.get(other).spans)


def _betas(settings: Settings) -> Iterator[tuple[Value, Value]]:
    theirs = settings.given.get(PREFIX + "optimizer.params.betas")
    if theirs is not None and isinstance(theirs.data, list):
        for beta, key in zip(theirs.data, ("adam_beta1", "adam_beta2"), strict=False):
            ours = settings.number(key)
            if beta.known and ours.known and beta.number != ours.number:
                yield beta.but(key=theirs.key, spans=theirs.spans), ours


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
        _SIGNATURES,
        help=[f'write "auto" for {listed(theirs.key.removeprefix(PREFIX) for theirs, _ in pairs)} in the config'],
        subject="deepspeed",
    )


def _check_absent_accumulation(plan: Plan, era: Era, batch: Value, micro: Value, passes: Value) -> None:
    """accelerate inserts an accumulation of 1, after Trainer has counted its own into the batch."""
    if PREFIX + MICRO_BATCH not in plan.settings or passes.number in (None, 1):
        return
    if era.before("transformers", "4.30"):
        # Trainer started DeepSpeed itself, which works the accumulation out from the other two.
        return
    before = len(plan.failures)
    check_identity(plan, batch, micro, Value(1, Origin.DERIVED, unit="gradient accumulation"), plan["world_size"])
    help = [f'the config has no {ACCUMULATION}, so DeepSpeed takes 1: add it as "auto"']
    plan.failures[before:] = [
        found._replace(finding=found.finding.extended(help=help)) for found in plan.failures[before:]
    ]
