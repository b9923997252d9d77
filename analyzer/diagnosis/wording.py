"""Phrases that several rules share."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import reduce

from analyzer.engine.prediction import Prediction, Scenario
from analyzer.engine.suggest import Suggestion, enlarges_pass
from analyzer.findings import listed
from analyzer.planning.eras import Package, describe
from analyzer.planning.plan import Plan
from analyzer.releases import Range
from analyzer.source import Span
from analyzer.values import Origin, Value

_LAYOUT_NAMES = {
    "world_size": "the process count",
    "gpus_per_node": "the processes per node",
    "nodes": "the node count",
    "visible_gpus": "the visible GPUs",
}


def setting_name(prediction: Prediction, setting: Value) -> str:
    if prediction.framework.dashed_flags and setting.key and setting.key not in _LAYOUT_NAMES:
        return "--" + setting.key.replace("_", "-")
    if setting.key.startswith("deepspeed.") and setting.spans and setting.key not in setting.spans[0].text:
        # The prefix is ours: the key stands in DeepSpeed's own config without it.
        return f"DeepSpeed's {setting.key.removeprefix('deepspeed.')}"
    is_whole_layout = setting.key == "gpus_per_node" and prediction.inputs.layout.nodes.data == 1
    return _LAYOUT_NAMES.get("world_size" if is_whole_layout else setting.key, setting.key)


def place_of(setting: Value) -> Span | None:
    """The line on which a setting's number is written: the variable's, if it came through one unchanged."""
    spans = setting.spans or next((leaf.spans for leaf in setting.leaves() if leaf.spans), ())
    for span in reversed(spans[1:]):
        if (
            span.text[span.column - 1 : span.end_column - 1]
            .rstrip("\"'}")
            .endswith((f"={setting}", f"-{setting}", f'"{setting}'))
        ):
            return span
    return spans[0] if spans else None


def name_eras(prediction: Prediction, scenarios: Sequence[Scenario]) -> str:
    """Some eras as one phrase, by what sets them apart from the rest. Empty if nothing does."""
    if forks := [
        scenario.era.fork for scenario in scenarios if scenario.era.fork and all(other.era.fork for other in scenarios)
    ]:
        return forks[0].description
    stock = [scenario for scenario in scenarios if not scenario.era.fork]
    names: list[tuple[Package, Range]] = []
    for package in prediction.framework.packages if stock else ():
        hull = reduce(Range.hull, (scenario.era.ranges[package.name] for scenario in stock))
        if hull != prediction.evidence.ranges[package.name] and not (names and _names_them(prediction, stock, names)):
            names.append((package, hull))
    return listed(describe(package, hull) for package, hull in names) if names else ""


def _names_them(prediction: Prediction, scenarios: Sequence[Scenario], names: Sequence[tuple[Package, Range]]) -> bool:
    """Whether the ranges named so far already leave out every other era."""
    others = (
        other
        for other in prediction.scenarios
        if not other.era.fork and not any(other is scenario for scenario in scenarios)
    )
    return all(any(other.era.ranges[package.name].meet(hull).is_empty for package, hull in names) for other in others)


def name_edits(prediction: Prediction, suggestion: Suggestion) -> str:
    phrases = []
    for setting, to in suggestion.edits:
        place = place_of(setting)
        where = f" ({place.path}:{place.line})" if place else " (default)"
        where = "" if setting.origin in (Origin.OBSERVED, Origin.GIVEN) else where
        phrases.append(f"{setting_name(prediction, setting)} {setting} → {to}{where}")
    return listed(phrases)


def name_effects(before: Plan, after: Plan) -> str:
    """What an edit does to a step and to the run."""
    effects = []
    names = ["samples_per_step", "total_steps"]
    if after["prompts_per_step"].number != after["samples_per_step"].number:
        names.insert(1, "prompts_per_step")
    for name in names:
        old, new = before[name], after[name]
        if new.range and name == "samples_per_step" and _is_rounded(old):
            # The old number is not the one that the user asked for, so it is no yardstick.
            effects.append(f"{after.label(name)} {new}")
        elif new.range:
            was = f" (was {old})" if old.integer or old.bounds else ""
            effects.append(f"{after.label(name)} {f'still {new}' if old.range == new.range else f'{new}{was}'}")
    ratio = (before["prompts_per_step"] / after["prompts_per_step"]).of("")
    if not after["total_steps"].range and before["prompts_per_step"].integer and ratio.number and ratio.number != 1:
        effects.append(step_change(float(ratio.number)))
    if enlarges_pass(before, after):
        effects.append(f"more memory ({after['micro_batch_size']} per device, was {before['micro_batch_size']})")
    return ", ".join(effects)


def _is_rounded(value: Value) -> bool:
    if value.operation in ("floor", "ceil") and value.operands[0].number != value.number:
        return True
    return any(map(_is_rounded, value.operands))


def step_change(ratio: float) -> str:
    """The change in a step count of which only the ratio is known."""
    if ratio >= 2:
        return f"about {round(ratio, 1):g} times as many steps"
    if ratio < 0.1:
        return f"about 1/{1 / ratio:.0f} as many steps"
    percent = round(100 * abs(ratio - 1))
    return f"about {percent}% {'more' if ratio > 1 else 'fewer'} steps" if percent else "about as many steps"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{round(seconds)} s"
    if seconds < 90 * 60:
        return f"{round(seconds / 60)} min"
    if seconds < 10 * 3600:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 3600:.0f} h" if seconds < 72 * 3600 else f"{round(seconds / 86400, 1):g} days"


def shortened(text: str, most: int = 240) -> str:
    """It never cuts inside an ASCII word, since half a credential could not be recognised and masked."""
    return text if len(text) <= most else re.sub(r"(?<![!-~])[!-~]*\Z", "", text[:most])[: most - 1].rstrip() + "…"
