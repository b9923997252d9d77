"""What a run's structured files add to its setup and to what its logs show."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from analyzer.engine.recognise import Recognition
from analyzer.frameworks.registry import BY_NAME, load
from analyzer.launch.model import Layout
from analyzer.logs.model import Crash, Death, Log
from analyzer.logs.records import RunRecord
from analyzer.planning.framework import Framework
from analyzer.planning.observed import BATCHES_DONE, Authority, Observed
from analyzer.planning.setup import Doubt, Setup
from analyzer.source import Span
from analyzer.values import Value

# Trainer saves its arguments after it has filled in and changed many of them. These it leaves as they were given.
_COMPARED = frozenset(
    (
        "per_device_train_batch_size",
        "gradient_accumulation_steps",
        "num_train_epochs",
        "max_steps",
        "learning_rate",
        "num_generations",
        "num_iterations",
    )
)
# A run's files may name several frameworks that are built on one another. Those that count differently lead.
_SPECIFICITY = {"trl-rloo": 3, "trl-grpo": 2, "hf-trainer": 0}
# The most steps by which saved metrics are taken to lag behind the bar.
_LOGGING_GAP = 100
# The exit code that W&B records for a Ctrl-C.
_INTERRUPTED = 255
_UNSEEN_CODE = Doubt("only the settings were saved, and not the code that read them", covers_failures=True)


def recognise_saved(recognition: Recognition, records: Sequence[RunRecord]) -> Recognition:
    """Where the launch does not say what the framework is, the files that it saved do."""
    names = [record.framework for record in records if record.framework]
    if recognition.match or not names:
        return recognition
    return recognition._replace(framework=load(BY_NAME[max(names, key=lambda name: _SPECIFICITY.get(name, 1))]))


def with_saved_settings(framework: Framework, setup: Setup, records: Sequence[RunRecord]) -> Setup:
    """A run without a script is planned from the settings that it saved."""
    if not setup.launch.is_unseen:
        return setup
    settings = setup.settings.changed({key: value for one in reversed(records) for key, value in _set(one).items()})
    if any(one.has_all_settings and one.framework == framework.name for one in records):
        settings.gaps = ()
    copies = next((one.quantities["visible_gpus"] for one in records if "visible_gpus" in one.quantities), None)
    layout = setup.layout if copies is None else Layout.single(copies)
    return replace(setup, settings=settings, layout=layout, doubt=setup.doubt or _UNSEEN_CODE)


def _set(record: RunRecord) -> Mapping[str, Value]:
    """A saved dataclass has a null for each argument that was not given. In verl's config a null is a choice."""
    keeps_nulls = record.framework.startswith("verl")
    return {key: value for key, value in record.settings.items() if keeps_nulls or value.data is not None}


def observe_saved(record: RunRecord, setup: Setup) -> Observed:
    step = record.quantities.get("last_step", Value.unknown())
    crashes = [Crash(Death.NAN_LOSS, span.text, span, 0) for span in filter(None, [record.nan_loss])]
    return Observed(
        log=Log(record.path, Span(record.path, 1, 1, 1, 1)),
        authority=Authority.SAVED,
        quantities=record.quantities,
        settings={key: value for key, value in _set(record).items() if _is_telling(key, record, setup)},
        clues=record.clues,
        trained=step.spans[0] if step.number else record.finished,
        finished=record.finished,
        crashes=crashes,
        nan_gradient=record.nan_gradient,
        checkpoint=record.checkpoint,
        seconds_per_step=record.seconds_per_step,
    )


def _is_telling(key: str, record: RunRecord, setup: Setup) -> bool:
    """Whether a saved setting may be compared with the script's, or fill in for one that could not be read."""
    if key not in setup.settings and setup.settings.gaps:
        return True
    # verl saves its config just as Hydra composed it.
    return key in _COMPARED or (record.framework.startswith("verl") and key in setup.settings)


def with_inferences(observed: Observed, setup: Setup, records: Sequence[RunRecord]) -> Observed:
    """Adds what rests on an assumption, or on weak evidence, where nothing better is known."""
    if (code := next((one.exit_code for one in records if one.exit_code is not None), None)) is not None:
        observed = _with_exit_code(observed, code)
    if not setup.launch.is_unseen:
        return observed
    inferred = {name: value for one in reversed(records) for name, value in one.inferred.items()}
    if "world_size" in observed.quantities:
        inferred.pop("samples_per_step", None)
    quantities = {**inferred, **observed.quantities}
    if "world_size" not in observed.quantities:
        if (processes := _processes(quantities, setup)) is not None:
            quantities["world_size"] = processes
        elif observed.log.highest_rank.known:
            quantities.pop("world_size", None)
    step = quantities.get("last_step", Value.unknown())
    batches = observed.facts.get(BATCHES_DONE, Value.unknown())
    if step.integer and batches.integer and 0 < batches.integer - step.integer < min(step.integer, _LOGGING_GAP):
        # Under gradient accumulation the bar would have counted at least twice as many batches.
        quantities["last_step"] = batches
    return replace(
        observed, quantities=quantities, trained=observed.trained or (step.spans[0] if step.number else None)
    )


def with_printed_step(observed: Observed, logs: Sequence[Log]) -> Observed:
    """A loop prints its counter more often than it saves it, so lines that use the saved name may show a later step."""
    saved = observed["last_step"]
    if saved.integer is None or not saved.spans:
        return observed
    name = saved.spans[0].text.partition(":")[0].rpartition("/")[2]
    printed = [hit.number("step") for log in logs for hit in log.all(f"counter.{name}")]
    steps = [value.data for value in printed]
    if not steps or steps != sorted(steps) or not steps[0] <= saved.integer < steps[-1]:
        return observed
    return replace(observed, quantities={**observed.quantities, "last_step": printed[-1]})


def _with_exit_code(observed: Observed, code: Value) -> Observed:
    """W&B also records 0 where the program caught a Ctrl-C or closed the run itself, so a log's word outranks it."""
    if any(crash.kind is not Death.NAN_LOSS for crash in observed.crashes):
        return observed
    if code.data:
        kind = Death.KILLED if code.data == _INTERRUPTED else Death.EXCEPTION
        crash = Crash(kind, f"the program ended with exit code {code}", code.spans[0], 0)
        return replace(observed, crashes=(*observed.crashes, crash))
    is_short = observed["total_steps"].known or (observed.bar is not None and observed.bar.last != observed.bar.total)
    return observed if is_short else replace(observed, finished=observed.finished or code.spans[0])


def _processes(quantities: Mapping[str, Value], setup: Setup) -> Value | None:
    """Trainer's effective batch size, over what one process takes."""
    batch = quantities.get("samples_per_step", Value.unknown())
    keys = ("per_device_train_batch_size", "gradient_accumulation_steps")
    size, accumulation = (setup.settings.given.get(key, Value.unknown()) for key in keys)
    count = (batch / size / accumulation).integer
    return batch.but(data=count) if count else None
