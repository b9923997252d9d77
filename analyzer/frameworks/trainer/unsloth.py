"""Unsloth, which rewrites Trainer's banner and TRL's configs when it is imported.

From unsloth/models/rl.py and llama.py, 2025.2 to 2026.10.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from analyzer.logs.model import Log, LogPattern, Stage
from analyzer.planning.setup import Doubt
from analyzer.settings.store import Settings
from analyzer.values import Origin, Value

DOUBT = Doubt("Unsloth changes the trainer, and may count in its own way")
_BATCH, _ACCUMULATION = "per_device_train_batch_size", "gradient_accumulation_steps"
_START = LogPattern("trainer.unsloth.start", "Unsloth - 2x faster free finetuning", stage=Stage.START)
_SETTINGS = LogPattern(
    "trainer.unsloth.settings",
    "Batch size per device = ",
    rf"= (?P<{_BATCH}>\d+) \| Gradient [Aa]ccumulation steps = (?P<{_ACCUMULATION}>\d+)",
)
_GPUS = LogPattern("trainer.unsloth.gpus", "Data Parallel GPUs = ", r"GPUs = (?P<gpus>\d+)")
PATTERNS = (
    _START,
    _SETTINGS,
    LogPattern("trainer.unsloth.total", "| Total steps = ", r"Total steps = (?P<total_steps>\d[\d,]*)"),
    LogPattern(
        "trainer.unsloth.batch",
        "Total batch size ",
        r"Total batch size (?:\([\dx ]+\) )?= (?P<samples_per_step>\d[\d,]*)(?: \| Total steps|$)",
    ),
    _GPUS,
)


def banner(log: Log) -> Value | None:
    hit = log.last(_START.name)
    return Value(True, Origin.OBSERVED, (hit.span,)) if hit else None


def data_parallel_gpus(log: Log) -> Value:
    hit = log.last(_GPUS.name)
    return hit.number("gpus") if hit else Value.unknown()


def logged_settings(log: Log) -> dict[str, Value]:
    hit = log.last(_SETTINGS.name)
    return {key: hit.number(key) for key in (_BATCH, _ACCUMULATION)} if hit else {}


def as_logged(rewritten: Mapping[str, Value], settings: Settings, log: Log) -> dict[str, Value]:
    """The banner shows the batch that Unsloth settled on, which outranks the one that it was expected to."""
    is_expected = _BATCH in rewritten or (_BATCH in settings and settings.get(_BATCH).origin is Origin.DERIVED)
    logged = logged_settings(log).get(_BATCH)
    return {**rewritten, _BATCH: logged} if is_expected and logged is not None else dict(rewritten)


def rewritten_settings(settings: Settings, group: Value | None, gpus: Value) -> Iterator[tuple[str, Value]]:
    """Those of a TRL config that Unsloth may replace. Whether it does depends on its release and on import order."""
    for key in (_BATCH, _ACCUMULATION):
        if key not in settings:
            yield key, Value.unknown(f"Unsloth's default for {key}", key=key)
    batch = settings.number(_BATCH)
    if group is None or not batch.integer or not group.integer or batch.integer % group.integer == 0:
        return
    # Older releases test the batch per device, and newer ones the effective batch size.
    if ((batch * settings.number(_ACCUMULATION) * gpus).integer or 0) % group.integer:
        yield _BATCH, group.but(key=_BATCH, origin=Origin.DERIVED)
    else:
        need = "the batch that Unsloth settles on (it may raise it to num_generations)"
        yield _BATCH, Value.unknown(need, spans=batch.spans, key=_BATCH)
