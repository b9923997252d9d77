"""Writes settings into a draft. An edit is kept only if evaluating the launch again shows that it took effect."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import chain

from analyzer.diagnosis.model import Run
from analyzer.edits.draft import Draft
from analyzer.edits.values import end_of, rewrites, spelt
from analyzer.findings import Edit
from analyzer.launch.model import Launch
from analyzer.settings.store import Settings, as_number
from analyzer.source import Span
from analyzer.values import Origin, Value

_YAML_ENDINGS = (".yaml", ".yml")


class Editor:
    """Edits the files of one input's runs. `evaluate` gives those runs for a draft."""

    def __init__(self, draft: Draft, runs: Sequence[Run], evaluate: Callable[[Draft], Sequence[Run]]) -> None:
        self.draft = draft
        self.runs = runs
        self._evaluate = evaluate

    def reach(self, index: int, edits: Iterable[Edit], is_reached: Callable[[Run], bool]) -> bool:
        """Makes the first of the edits after which the run at `index` is as wanted, unless it is so already."""
        if is_reached(self.runs[index]):
            return True
        for edit in edits:
            if (draft := self.draft.edited([edit])) is not None:
                runs = self._evaluate(draft)
                if len(runs) == len(self.runs) and is_reached(runs[index]):
                    self.draft, self.runs = draft, runs
                    return True
        return False

    def write_setting(self, index: int, key: str, new: object, shared: Container[Span]) -> bool:
        run = self.runs[index]
        given = run.plan.settings.given
        changes = rewrites(given[key], new, shared) if key in given and is_set_by_launch(given[key]) else ()
        edits = chain(changes, additions(run.launch, run.plan.settings, key, new), _defaults(given.get(key), new))
        refusals = _refused(run)
        return self.reach(
            index, edits, lambda after: _has(after.plan.settings, key, new) and _refused(after) <= refusals
        )


def is_set_by_launch(value: Value) -> bool:
    """A default in the program or in its own config is every launch's, so a flag that overrides it is preferred."""
    return value.origin not in (Origin.DEFAULT, Origin.OBSERVED) and not _is_in_python(value)


def _is_in_python(value: Value) -> bool:
    return bool(value.spans) and value.spans[0].path.endswith(".py")


def _defaults(value: Value | None, new: object) -> Iterator[Edit]:
    if value is not None and value.origin is not Origin.OBSERVED and not is_set_by_launch(value):
        yield from rewrites(value, new)


def _refused(run: Run) -> set[str]:
    """The findings that say that a setting was written in a form that the program does not take."""
    return {one.subject for one in run.findings if one.rule.name in ("override-refused", "malformed-override")}


def _has(settings: Settings, key: str, wanted: object) -> bool:
    if key not in settings or not (value := settings.given[key]).known:
        return False
    if isinstance(wanted, bool):
        return settings.switch(key) is wanted
    if isinstance(wanted, int | float):
        return as_number(value).number == wanted
    return value.data == wanted or (wanted is None and value.data in ("null", "None"))


def additions(launch: Launch, settings: Settings, key: str, new: object) -> Iterator[Edit]:
    """Ways to add a setting that the launch leaves at its default, the likeliest first."""
    words = [word.text for word in launch.arguments]
    text = spelt(new, "")
    flags = [word.partition("=")[0] for word in words if word.startswith("--")]
    is_dashed = sum("-" in flag[2:] for flag in flags) > sum("_" in flag for flag in flags)
    as_flag = [f"--{key.replace('_', '-') if is_dashed else key} {text}"]
    as_override = [f"{key}={text}", f"+{key}={text}"]
    has_overrides = sum("=" in word and not word.startswith("-") for word in words) > len(flags)
    recipe = _in_recipe(settings, key, new)
    if not has_overrides and len(flags) <= 1:
        yield from recipe
    for form in (*as_override, *as_flag) if has_overrides else (*as_flag, *as_override):
        yield from (Edit(place, f" {form}") for place in _ends_of_command(launch))
    yield from recipe


def _ends_of_command(launch: Launch) -> Iterator[Span]:
    """After the last argument that is written out, which leaves a closing `"$@"` the last word."""
    if not launch.launcher:
        return
    words = (launch.program, *launch.arguments)
    written_out = [word.span for word in words if word.span.line >= launch.command.statement.line]
    yield from dict.fromkeys(end_of(span) for span in (*written_out[-1:], words[-1].span, launch.command.statement))


def _in_recipe(settings: Settings, key: str, new: object) -> list[Edit]:
    """A new line before the last key at the top level of a YAML file that the settings come from."""
    spans = (value.spans[0] for value in settings.given.values() if value.spans)
    tops = [span for span in spans if span.column == 1 and span.path.lower().endswith(_YAML_ENDINGS)]
    if not tops or "." in key:
        return []
    last = max(tops, key=lambda span: span.line)
    return [Edit(last._replace(end_line=last.line, end_column=1), f"{key}: {spelt(new, last.path)}\n")]
