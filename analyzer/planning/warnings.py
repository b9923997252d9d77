"""Notes and warnings that many frameworks share."""

from __future__ import annotations

from collections.abc import Iterator

from analyzer.findings import Example, Finding, Location, Rule, Severity, locate, locate_all
from analyzer.planning.errors import GRPO, TRAIN
from analyzer.planning.framework import Reading
from analyzer.settings.rules import SETTING_HAS_NO_EFFECT as SETTING_HAS_NO_EFFECT
from analyzer.values import Value, counted, show

BATCH_COUNTS_COMPLETIONS = Rule(
    "batch-counts-completions",
    Severity.NOTE,
    "Prompts and completions are counted differently",
    "Group methods such as GRPO sample several completions of each prompt. Some batch sizes count prompts and some "
    "count completions, so the usual formula, rows ÷ batch, is off by the group size. The note says which is which.",
    fires=Example(f"{GRPO} --num_generations 3", "--dataset-size 900"),
    quiet=Example(TRAIN, "--dataset-size 900"),
)
SURPRISING_COUNT = Rule(
    "surprising-count",
    Severity.NOTE,
    "A count is right, but a factor in it is easy to miss",
    "A default, a bar that counts something other than steps, or a factor such as DataParallel's makes the count "
    "differ from what most people would work out. The note names the factor.",
    fires=Example("CUDA_VISIBLE_DEVICES=0,1 python train.py --output_dir out --per_device_train_batch_size 4"),
    quiet=Example(TRAIN),
)
ROWS_ARE_PACKED = Rule(
    "rows-are-packed",
    Severity.NOTE,
    "The log's examples are not the dataset's rows",
    "Packing joins rows into blocks of a fixed length, and the log counts the blocks. For streamed data it prints the "
    "batch times the steps. No data is lost, and the rows alone cannot give the step count.",
    fires=Example("torchrun sft.py --output_dir out --per_device_train_batch_size 4 --packing", "--dataset-size 900"),
    quiet=Example("torchrun sft.py --output_dir out --per_device_train_batch_size 4", "--dataset-size 900"),
)
_CAPPED = "llamafactory-cli train --do_train --dataset mine --output_dir out --max_samples 1000"
ROWS_CAPPED = Rule(
    "rows-capped",
    Severity.WARNING,
    "A cap on the rows leaves data out of training",
    "Example configs cap the rows so that a demonstration ends soon. Copied to real data, the cap silently drops "
    "every row past it. It is a warning where the data is known to have more rows than the cap, or the log trains on "
    "just the cap. Where the rows are not known it is a note.",
    fires=Example(_CAPPED, "--dataset-size 20000"),
    quiet=Example(_CAPPED, "--dataset-size 800"),
)
WARMUP_OUTLASTS_RUN = Rule(
    "warmup-outlasts-run",
    Severity.ERROR,
    "The warm-up is at least as long as the run",
    "The learning rate never reaches its peak. Most trainers say nothing, which makes this a warning; Megatron-LM "
    "stops on an assertion that has no message.",
    fires=Example(f"{TRAIN} --max_steps 100 --warmup_steps 1000"),
    quiet=Example(f"{TRAIN} --max_steps 100 --warmup_steps 10"),
)
NO_CHECKPOINT = Rule(
    "no-checkpoint",
    Severity.WARNING,
    "The run leaves nothing to resume from",
    "It saves no checkpoint, even at its end, or saves only the weights although it is meant to be resumed. Saving "
    "that is turned off on purpose is a note, unless the run is known to be long.",
    fires=Example(f"{TRAIN} --save_only_model --resume_from_checkpoint out/checkpoint-500"),
    quiet=Example(f"{TRAIN} --save_only_model"),
)
RUN_ENDS_SHORT = Rule(
    "run-ends-short",
    Severity.WARNING,
    "The run stops before its steps or epochs are done",
    "The framework announces one length and stops at another: it drops a last partial batch each epoch, or a second "
    "limit comes first. A learning-rate schedule then ends early, and a final checkpoint may be skipped.",
    fires=Example(f"{TRAIN} --gradient_accumulation_steps 8", "--dataset-size 120 --with transformers==4.49.0"),
    quiet=Example(f"{TRAIN} --gradient_accumulation_steps 8", "--dataset-size 128 --with transformers==4.49.0"),
)


def known_total(reading: Reading) -> Value:
    """The plan's total steps, or else the log's."""
    total = reading.plan["total_steps"]
    return total if total.known or reading.observed is None else reading.observed["total_steps"]


def logged_total(reading: Reading, label: str = "") -> list[Location]:
    return locate(reading.observed["total_steps"], label) if reading.observed else []


def rows_capped(cap: Value, rows: Value, data: str = "the data", is_reached: bool = False) -> Iterator[Finding]:
    """`rows` are those of `data` before the cap, if known. `is_reached` says that a log shows the cap at work."""
    if cap.number is None or (rows.range and rows.range[1] <= cap.number):
        return
    help = [f"remove {cap.key} to train on every row"]
    if rows.number is None:
        message = f"{cap.key} keeps only the first {cap} rows of {data}, however many there are"
    else:
        message = f"{cap.key} keeps only {cap} of the {rows} rows of {data}"
    # The cap was written on purpose, so it is a warning only where the numbers show the loss.
    severity = Severity.WARNING if rows.known or is_reached else Severity.NOTE
    yield ROWS_CAPPED.finding(message, locate(cap, "the other rows are dropped"), help, severity, cap.key)


def warmup_outlasts_run(reading: Reading) -> Iterator[Finding]:
    """For frameworks that train on regardless. It reads the plan's `warmup_steps`."""
    warmup, total = reading.plan["warmup_steps"], known_total(reading)
    if warmup.number and total.number and warmup.number >= total.number > 1:
        share = show(round(100 * total.number / warmup.number))
        ending = "the whole run is warm-up" if share == "100" else f"the learning rate stops at {share}% of its peak"
        yield WARMUP_OUTLASTS_RUN.finding(
            f"the warm-up takes {warmup} steps and the run has {total}, so {ending}",
            [*locate(warmup), *(logged_total(reading) or locate_all(total))],
            [f"for comparison, a warm-up of 10% would be {counted(max(1, round(total.number / 10)), 'steps')}"],
            Severity.WARNING,
        )
