"""Trainer's log: the banner, the bar, the metric records, and a trainer_state.json that was pasted or piped."""

from __future__ import annotations

import re
from collections.abc import Sequence

from analyzer.frameworks.trainer import progress, unsloth
from analyzer.frameworks.trainer.records import RECORD, SUMMARY, last_records, summary_total
from analyzer.launch.model import Layout
from analyzer.logs.model import Bar, Death, Log, LogPattern, Stage
from analyzer.planning.log_notes import LogNotes
from analyzer.values import Origin, Value, parse_number

# The facts that the plan takes from a log: streamed data, texts joined into blocks, and Unsloth's banner.
STREAMED, GROUPED, UNSLOTH = "streamed", "grouped", "unsloth"
_NUMBER = r" = \**(?P<{}>\d[\d,]*)"
# For data that has no length, the banner gives the largest integer as the epochs.
_ENDLESS_DIGITS = 19
# A bar that is faster than this goes through rows, and not through optimizer steps.
_SHORTEST_STEP_SECONDS = 0.002
# Those of the settings that decide the steps. Printed TrainingArguments have one on each line.
_DUMPED = (
    "per_device_train_batch_size",
    "gradient_accumulation_steps",
    "num_train_epochs",
    "max_steps",
    "num_generations",
    "num_iterations",
)


def _banner(name: str, needle: str, group: str = "number") -> LogPattern:
    return LogPattern(f"trainer.{name}", needle, needle + r"[^=]{0,50}?" + _NUMBER.format(group))


def _state(key: str) -> LogPattern:
    return LogPattern(f"trainer.state.{key}", f'"{key}":', rf'"{key}": ?(?P<number>\d+)')


PATTERNS = (
    LogPattern("trainer.start", "Running training", r"\* Running training \*|Running training$", Stage.START),
    _banner("examples", "Num examples"),
    _banner("epochs", "Num Epochs"),
    _banner("per_device_train_batch_size", "Instantaneous batch size per"),
    _banner("batch", "Total train batch size", "samples_per_step"),
    _banner("gradient_accumulation_steps", "Gradient Accumulation steps"),
    _banner("total", "Total optimization steps", "total_steps"),
    _banner("epoch_steps", "Num update steps per epoch", "steps_per_epoch")._replace(implies=("transformers>=5.3",)),
    LogPattern(
        RECORD,
        "'learning_rate': ",
        r"'(?:loss|learning_rate)': (?=.*'(?:epoch|learning_rate)': )(?!.*'output_dir')",
        Stage.STEP,
    ),
    LogPattern(SUMMARY, "'train_runtime': ", stage=Stage.FINISH),
    LogPattern("trainer.completed", "Training completed. Do not forget", stage=Stage.FINISH),
    LogPattern("trainer.resumed", " global step ", r"(?:Continuing training from|and) global step (?P<number>\d+)"),
    LogPattern("trainer.saved", "Saving model checkpoint to", progress.CHECKPOINT),
    *progress.PATTERNS,
    # The examples' "Process rank" line, and the printed TrainingArguments.
    LogPattern("trainer.devices.logged", ", n_gpu: ", r"Process rank: .*, n_gpu: (?P<number>[1-9]\d{0,2})"),
    LogPattern("trainer.devices.dumped", "_n_gpu=", r"(?<!\S)_n_gpu=(?P<number>[1-9]\d{0,2}),\s*$"),
    LogPattern("trainer.deepspeed.command", "] cmd = ", r" -m deepspeed\.launcher\.launch "),
    LogPattern("trainer.ratio", "warmup_ratio is deprecated", implies=("transformers>=5.0,<5.15",)),
    LogPattern("trainer.labels", "No label_names provided for model class", implies=("transformers>=4.49,<4.55",)),
    LogPattern("trainer.state", '"log_history":'),
    LogPattern("trainer.evaluated", "'eval_runtime': ", r"'eval_runtime': '?(?P<seconds>\d[\d.]*)"),
    LogPattern("trainer.evaluation.start", "***** Running ", r"Running (?:Evaluation|Prediction) \*"),
    *unsloth.PATTERNS,
    _state("global_step"),
    _state("max_steps"),
    LogPattern("trainer.dump", "_n_gpu=", r"(?<!\S)_n_gpu=\d+,\s*$"),
    *(
        LogPattern(f"trainer.dump.{key}", f"{key}=", rf"(?<!\S){key}=(?P<number>-?[\d.]{{1,20}}),\s*$")
        for key in _DUMPED
    ),
)


def pick_training_bars(log: Log, bars: Sequence[Bar]) -> list[Bar]:
    """Of the unlabelled bars, those of training: evaluation and users' own loops draw them too."""
    totals = [hit.number("total_steps") for hit in log.all("trainer.total")]
    totals += (summary_total(hit) for hit in log.all(SUMMARY))
    records = [hit.position for hit in log.all(RECORD)]

    def is_attested(bar: Bar) -> bool:
        is_announced = any(ends[0] <= (bar.total or 0) <= ends[1] for total in totals if (ends := total.range))
        return is_announced or any(bar.start <= position <= bar.end for position in records)

    if labelled := _announced_labelled_bars(log, bars):
        return labelled
    bars = [bar for bar in bars if bar.total and bar.unit in ("it", "step", "steps", "")]
    if attested := [bar for bar in bars if is_attested(bar)]:
        return _with_next_attempt(attested, bars, log)
    if banner := log.last("trainer.total"):
        return [bar for bar in bars[-1:] if bar.last != bar.total and bar.start > banner.position]
    return _likeliest_bars(bars, log)


def _announced_labelled_bars(log: Log, unlabelled: Sequence[Bar]) -> list[Bar]:
    """Loops that copy Trainer's banner label their bar, as diffusers' do with `Steps`."""
    announced = {hit.number("total_steps").number for hit in log.all("trainer.total")}
    if any(bar.total in announced for bar in unlabelled):
        return []
    return [bar for bar in log.bars if bar.label and bar.may_count_steps and bar.total in announced]


def _with_next_attempt(attested: list[Bar], bars: Sequence[Bar], log: Log) -> list[Bar]:
    """After a run that was cut short, another bar is the next attempt; after a whole one, it is evaluation."""
    last = attested[-1]
    is_cut = last.last != last.total and not any(hit.position > last.start for hit in log.all(SUMMARY))
    later = [bar for bar in bars if bar.start > last.end and bar.last != bar.total]
    return [*attested, *later[-1:]] if is_cut else attested


def _likeliest_bars(bars: Sequence[Bar], log: Log) -> list[Bar]:
    """Where no banner or record speaks for a bar: the unfinished ones, or else the longest."""
    bars = [bar for bar in bars if (bar.seconds_per_unit or 1) >= _SHORTEST_STEP_SECONDS]
    bars = [bar for bar in bars if not _is_evaluation(bar, log)]
    if unfinished := [bar for bar in bars if bar.last != bar.total]:
        return unfinished
    deaths = [crash.position for crash in log.crashes if crash.kind is not Death.SHELL]
    is_preparation = not log.all(RECORD) and bars and any(position > bars[-1].end for position in deaths)
    return [] if is_preparation else sorted(bars, key=lambda bar: bar.elapsed_seconds or 0)[-1:]


def _is_evaluation(bar: Bar, log: Log) -> bool:
    """Whether it comes straight after evaluation's banner, or is whole and as long as the evaluation reported next."""
    previous = max((other.start for other in log.bars if other.start < bar.start), default=-1)
    if any(previous < hit.position < bar.start for hit in log.all("trainer.evaluation.start")):
        return True
    after = next((hit for hit in log.all("trainer.evaluated") if hit.position > bar.start), None)
    seconds = after.number("seconds").number if after and bar.last == bar.total else None
    return seconds is not None and (bar.elapsed_seconds or 0) <= seconds + 1


def grouping(log: Log) -> Value | None:
    """The bar with which the language-modelling examples join texts into blocks."""
    bar = next((bar for bar in log.bars if bar.label.startswith("Grouping texts in chunks")), None)
    return None if bar is None else Value(True, Origin.OBSERVED, (bar.span,), key="the grouping of texts")


def logged_number(log: Log, name: str) -> Value:
    hit = log.last(f"trainer.{name}")
    return hit.number("number") if hit else Value.unknown()


def dumped_settings(log: Log) -> dict[str, Value]:
    """From the printed TrainingArguments, or else from the command that deepspeed's runner prints."""
    return _echoed_flags(log) | _printed_arguments(log)


def _echoed_flags(log: Log) -> dict[str, Value]:
    hit = log.last("trainer.deepspeed.command")
    flags = re.findall(rf" --({'|'.join(_DUMPED)})[ =](\S+)", hit.text) if hit else ()
    numbers = ((key, parse_number(text)) for key, text in flags)
    return {key: Value(number, Origin.OBSERVED, (hit.span,)) for key, number in numbers if hit and number is not None}


def _printed_arguments(log: Log) -> dict[str, Value]:
    hits = {key: log.last(f"trainer.dump.{key}") for key in _DUMPED} if log.all("trainer.dump") else {}
    numbers = ((key, parse_number(hit.groups["number"]), hit.span) for key, hit in hits.items() if hit)
    return {key: Value(number, Origin.OBSERVED, (span,)) for key, number, span in numbers if number is not None}


def _observe_rows(notes: LogNotes) -> None:
    log = notes.log
    # Evaluation has a banner too, with its own `Num examples`.
    anchor = log.last("trainer.epochs") or log.last("trainer.total")
    start = log.last("trainer.start")
    counts = [hit for hit in log.all("trainer.examples") if (hit.position < anchor.position if anchor else start)]
    if counts and endless_epochs(log) is None:
        after_start = [hit for hit in counts if start and hit.position > start.position]
        notes.put("train_rows", (after_start[0] if after_start else counts[-1]).number("number"))


def observe_trainer(notes: LogNotes) -> None:
    log = notes.log
    _observe_rows(notes)
    for key in ("per_device_train_batch_size", "gradient_accumulation_steps"):
        if (value := logged_number(log, key)).known:
            notes.settings[key] = value
    notes.settings |= unsloth.logged_settings(log)
    if log.deepspeed_batches and not notes["samples_per_step"].known:
        notes.put("samples_per_step", log.deepspeed_batches[-1].number("batch"))
    notes.records = last_records(log)
    facts = {STREAMED: endless_epochs(log), GROUPED: grouping(log), UNSLOTH: unsloth.banner(log)}
    notes.facts |= {name: value for name, value in facts.items() if value is not None}
    notes.put("micro_batch_size", logged_number(log, "per_device_train_batch_size"))
    notes.put("grad_accumulation_steps", logged_number(log, "gradient_accumulation_steps"))
    if (resumed := logged_number(log, "resumed")).known:
        notes.resumed_at = resumed
    if (saved := logged_number(log, "saved")).known:
        notes.checkpoint = saved
    if log.all("trainer.state") and (step := logged_number(log, "state.global_step")).known:
        notes.put("total_steps", logged_number(log, "state.max_steps"))
        notes.put("last_step", step)
        notes.checkpoint, notes.trained = step, step.spans[0] if step.number else None


def endless_epochs(log: Log) -> Value | None:
    hit = log.last("trainer.epochs")
    is_endless = hit is not None and len(hit.groups["number"].replace(",", "")) >= _ENDLESS_DIGITS
    return Value(True, Origin.OBSERVED, (hit.span,)) if hit and is_endless else None


def observe_ranks(notes: LogNotes, layout: Layout) -> None:
    """The banner's total batch is the batch per device × gradient accumulation × the ranks."""
    devices = notes.log.last("trainer.devices.logged") or notes.log.last("trainer.devices.dumped")
    if devices and layout.distributed is False:
        notes.put("visible_gpus", devices.number("number"))
    if (
        (gpus := unsloth.data_parallel_gpus(notes.log)).known
        and not notes["world_size"].known
        and not layout.world_size.known
    ):
        notes.put("world_size", gpus)
    is_layout_known = layout.world_size.known and (layout.distributed is not False or layout.visible_gpus.known)
    is_logged = any(notes[name].known for name in ("samples_per_step", "world_size", "visible_gpus"))
    if progress.BATCH_BY_RATES in notes.facts and not is_layout_known and not is_logged:
        notes.put("samples_per_step", notes.facts[progress.BATCH_BY_RATES])
    size, accumulation = (
        notes.settings.get(key, Value.unknown())
        for key in ("per_device_train_batch_size", "gradient_accumulation_steps")
    )
    if count := (notes["samples_per_step"] / size / accumulation).integer:
        ranks = notes["samples_per_step"].but(data=count)
        if layout.distributed is False:
            notes.put("visible_gpus", ranks)
        elif not layout.world_size.known and not notes["world_size"].known:
            notes.put("world_size", ranks)
