"""The settings and versions in which two runs differ."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from analyzer.diff.plan_changes import figure_of
from analyzer.diff.run_settings import Entry, environment_of, launcher_settings_of, settings_of
from analyzer.diff.side import ComparedRun
from analyzer.findings import Severity
from analyzer.pipeline.secrets import Masker, is_credential
from analyzer.releases import Range
from analyzer.result.model import PlanChange, SettingChange, SettingValue
from analyzer.result.run import Input, RunResult
from analyzer.source import Span
from analyzer.values import Origin, parse_number

# The names, output paths and addresses that differ in every run. Each matches the end of a dotted key.
_PER_RUN = re.compile(
    r"(?:^|[._])(?:"
    r"(?:output|out|save|saving|log|logs|logging|work|run|exp|experiment|results?|tensorboard|tb|cache|job|project"
    r"|default_(?:local|root|hdfs)|(?:rollout|validation)_data)[._]?(?:dir|path|folder|root|file|name|id)"
    r"|(?:wandb|swanlab|mlflow|comet|neptune)[._](?:\w+_)?(?:name|id|project|entity|org|group|tags|notes|dir)"
    r"|hub_model_id|master_(?:addr|port)|main_process_(?:ip|port)|rdzv_(?:id|endpoint)|(?:local|node|machine)_rank"
    r"|dist_url|timestamp|hostname"
    r")$|^(?:name|output|out|exp|experiment|project|rank|port)$"
)
# A script leaves these to the framework, which then logs what it made of them.
_RESOLVED_AT_START = ("auto", "null")


class SettingChanges(NamedTuple):
    changes: tuple[SettingChange, ...]
    # How many were compared, and the names of those that only one side shows.
    compared: int
    one_sided: Sequence[str]


def setting_changes(old: ComparedRun, new: ComparedRun, plan: Sequence[PlanChange]) -> SettingChanges:
    before, after = _all_entries(old, new)
    plan_spans = _plan_spans(old.result, new.result, plan)
    # Each name with its entry on whichever side has one.
    entries = {name: before.get(name) or after[name] for name in _compared_names(old, new, before, after)}
    changes, one_sided = [], []
    for name, entry in entries.items():
        first, second = before.get(name), after.get(name)
        if first and second:
            if not _are_equal(first, second):
                changes.append(_change(name, first, second, plan_spans))
        elif _is_surely_unset(entry, *((new, old) if first else (old, new))):
            changes.append(_change(name, first, second, plan_spans))
        else:
            one_sided.append(name)
    # A log's dump has a hundred settings that nobody chose, so a script's come first.
    one_sided.sort(key=lambda name: entries[name].origin is Origin.OBSERVED)
    changes += _version_changes(old.result, new.result)
    changes.sort(key=lambda change: (not change.changes_plan, None in (change.before, change.after)))
    stated = [name for name in one_sided if entries[name].origin is not Origin.DEFAULT]
    return SettingChanges(tuple(changes), len(entries) - len(one_sided), stated)


def _compared_names(old: ComparedRun, new: ComparedRun, before: dict[str, Entry], after: dict[str, Entry]) -> list[str]:
    names = [name for name in {**after, **before} if not _is_left_out(name, before.get(name), after.get(name))]
    if old.result.input is new.result.input:
        return names
    # Only a script names its configs.
    return [name for name in names if not (before.get(name) or after[name]).names_read_config]


def _change(name: str, first: Entry | None, second: Entry | None, plan_spans: set[Span]) -> SettingChange:
    spans = [span for entry in (first, second) if entry for span in entry.spans[:1]]
    changes_plan = any(span.overlaps(other) for span in spans for other in plan_spans)
    return SettingChange(name, _shown(name, first), _shown(name, second), changes_plan)


def _all_entries(old: ComparedRun, new: ComparedRun) -> tuple[dict[str, Entry], dict[str, Entry]]:
    before, after = settings_of(old), settings_of(new)
    if old.result.input is new.result.input is Input.SCRIPT:
        taken = {*before, *after}
        for entries, run in ((before, old), (after, new)):
            for name, entry in launcher_settings_of(run).items():
                entries[f"launcher.{name}" if name in taken else name] = entry
            entries |= environment_of(run)
    return before, after


def _is_left_out(name: str, before: Entry | None, after: Entry | None) -> bool:
    entries = [entry for entry in (before, after) if entry]
    are_read_configs = before and after and before.names_read_config and after.names_read_config
    if are_read_configs or _PER_RUN.search(name.lower().removeprefix("$")):
        return True
    return any(is_credential(name.removeprefix("$"), entry.text) for entry in entries)


def _is_surely_unset(entry: Entry | None, lacking: ComparedRun, having: ComparedRun) -> bool:
    """Whether a setting that one run states is really absent from the other, and not merely out of sight."""
    if entry is None or entry.origin in (Origin.DEFAULT, Origin.OBSERVED) or lacking.result.input is Input.LOG:
        return False
    keys = {config.key for config in having.configs if any(span.path == config.path for span in entry.spans[:1])}
    if not keys:
        return True
    has_new_gap = not set(lacking.result.gaps) <= set(having.result.gaps)
    return not has_new_gap and keys.isdisjoint(lacking.unread_configs())


def _are_equal(first: Entry, second: Entry) -> bool:
    if Origin.OBSERVED not in (first.origin, second.origin):
        return _canonical(first.text) == _canonical(second.text)
    if first.origin is not second.origin:
        planned = second if first.origin is Origin.OBSERVED else first
        if _canonical(planned.text) in _RESOLVED_AT_START:
            return True
    return _as_logged(first.text) == _as_logged(second.text)


def _canonical(text: str) -> object:
    """`1e-5` equals `0.00001`, and `True` equals `true`."""
    if (number := parse_number(text)) is not None:
        return number
    word = text.lower()
    return {"none": "null", "true": "true", "false": "false", "null": "null"}.get(word, text.removeprefix("./"))


def _as_logged(text: str) -> list[object]:
    """Python prints `steps` as `IntervalStrategy.STEPS`, and `wandb` as `['wandb']`."""
    text = re.sub(r"<?\b[A-Z]\w*[a-z]\w*\.([A-Z][A-Z0-9_]+)\b(?:: [^>]*>)?", r"\1", text)
    words = re.findall(r"""[^\s,'"\[\]()]+""", text.lower())
    return [_canonical({"no": "false", "yes": "true"}.get(word, word).rstrip("/")) for word in words] or ["null"]


def _shown(name: str, entry: Entry | None) -> SettingValue | None:
    if entry is None:
        return None
    if entry.is_private:
        return SettingValue("(hidden)")
    # With its name in front, a credential within the value is masked as it is in any other report.
    text = Masker()(f"{name}={entry.text}")[len(name) + 1 :]
    return SettingValue(text, is_default=entry.origin is Origin.DEFAULT)


def _plan_spans(old: RunResult, new: RunResult, plan: Sequence[PlanChange]) -> set[Span]:
    """Where the terms of the changed figures are written, and the settings that stop a launch."""
    spans: set[Span] = set()
    for run in (old, new):
        for change in plan:
            spans.update(run.plan[change.name].spans, figure_of(run, change.name).spans)
            if change.name == "starts":
                errors = (finding for finding in run.findings if finding.severity is Severity.ERROR)
                spans.update(location.span for finding in errors for location in finding.locations)
    return spans


def _version_changes(old: RunResult, new: RunResult) -> Iterator[SettingChange]:
    """A range, as a log's wording or a loose pin gives it, differs from a release only if it rules that out."""
    for package in (name for name in old.stated_versions if name in new.stated_versions):
        before, after = old.stated_versions[package], new.stated_versions[package]
        are_both_pins = not old.logs and not new.logs
        if before != after and (are_both_pins or _exclude_each_other(before, after)):
            first, second = (SettingValue(releases.removeprefix("==")) for releases in (before, after))
            yield SettingChange(package, first, second, changes_plan=False)


def _exclude_each_other(first: str, second: str) -> bool:
    try:
        return Range.parse(first).meet(Range.parse(second)).is_empty
    except ValueError:
        return True
