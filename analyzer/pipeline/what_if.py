"""`--set`: writes the changes into a draft of the files and evaluates that, so that it equals editing them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from analyzer.config.model import Progress, Request
from analyzer.diagnosis.model import Run
from analyzer.diagnosis.what_if import accepted_keys, changed_prediction, describe_kept, what_if, with_logged_rows
from analyzer.edits.draft import Draft
from analyzer.edits.editor import Editor
from analyzer.edits.layout import Move, Size
from analyzer.edits.suggested import assignments_of
from analyzer.engine.changes import nodes_and_gpus, spread_over_nodes, variables
from analyzer.engine.keep_batch import keep_batch
from analyzer.engine.suggest import keeps_batch
from analyzer.errors import InputError, did_you_mean
from analyzer.findings import Severity, listed
from analyzer.launch.model import LAYOUT_KEYS
from analyzer.pipeline.analysis import Analyzer
from analyzer.result.model import Analysis
from analyzer.shell.model import Command
from analyzer.source import Span
from analyzer.values import Origin, Value, counted


class Changed(NamedTuple):
    analysis: Analysis
    draft: Draft
    # A sentence for each change that has no place in the files. The analysis has it all the same.
    unwritten: Sequence[str]


def analyze_with_changes(request: Request, draft: Draft, progress: Progress) -> Changed:
    analyzer = Analyzer(request, draft, progress)
    runs = list(analyzer.judge())
    _check_keys(request.facts.changes, runs)
    by_input: dict[str, list[int]] = {}
    for index, run in enumerate(runs):
        by_input.setdefault(run.launch.workspace.script, []).append(index)
    unwritten: list[str] = []
    changers: list[_Changer] = []
    for path, indexes in by_input.items():
        changer = _Changer(request, path, draft, [runs[index] for index in indexes], analyzer.launches.get(path, ()))
        for index, run in zip(indexes, changer.change(), strict=True):
            runs[index] = run
        draft = changer.editor.draft
        unwritten += changer.unwritten_sentences()
        changers.append(changer)
    for changer in changers:
        changer.check_unspoilt(draft)
    return Changed(analyzer.conclude(analyzer.share(runs)), draft, [*dict.fromkeys(unwritten)])


def _check_keys(changes: Mapping[str, Value], runs: Sequence[Run]) -> None:
    accepted = set().union(*(accepted_keys(run.prediction) for run in runs))
    for key in changes.keys() - accepted:
        whose = f"{runs[0].prediction.framework.title} has no such setting" if runs else "no training launch was found"
        endings = {name for name in accepted if name.endswith(f".{key}")}
        nearest = did_you_mean(key, endings, cutoff=0) if endings else did_you_mean(key, accepted)
        raise InputError(f"--set {key}: {whose}.{nearest}")


def _errors(runs: Sequence[Run]) -> set[tuple[str, str]]:
    return {(one.rule.name, one.subject) for run in runs for one in run.findings if one.severity is Severity.ERROR}


def _unwritten_sentence(unwritten: Mapping[str, Value], path: str) -> str:
    first, *others = (f"{key}={value}" for key, value in unwritten.items())
    sentence = f"{first} is not written, since {path} and its configs have no place where it takes effect."
    return f"{sentence} Nor {'is' if len(others) == 1 else 'are'} {listed(others)}." if others else sentence


class _Changer:
    """Changes the runs of one script or recipe."""

    def __init__(
        self, request: Request, path: str, draft: Draft, runs: Sequence[Run], launches: Sequence[Command]
    ) -> None:
        self._request = request
        self._path = path
        self._before = runs
        self._launches = launches
        self._gpus = request.facts.gpus
        self._changes = [
            {key: value for key, value in request.facts.changes.items() if key in accepted_keys(run.prediction)}
            for run in runs
        ]
        self._unwritten: list[dict[str, Value]] = [{} for _ in runs]
        self._kept: list[list[str]] = [[] for _ in runs]
        # An earlier input's edits may have reached a file that this one shares.
        self.editor = Editor(draft, self._evaluate(draft) or runs, self._evaluate)

    def _evaluate(self, draft: Draft) -> Sequence[Run]:
        """The runs without their logs, in the same order. None at all if they cannot be told from the files alone."""
        if any(run.launch.is_unseen for run in self._before):
            return ()
        facts = self._request.facts._replace(gpus=self._gpus)
        runs = Analyzer(self._request._replace(paths=[self._path], found=(), facts=facts), draft).judge()
        if len(runs) == 1:
            # A script with the logs of several jobs is one launch.
            runs = [runs[0]] * len(self._before)
        names = [[run.prediction.framework.name for run in side] for side in (runs, self._before)]
        return runs if names[0] == names[1] else ()

    def change(self) -> list[Run]:
        changed = {run.launch.command.span for run, own in zip(self._before, self._changes, strict=True) if own}
        shared = assignments_of(one for one in self._launches if one.span not in changed)
        for index, changes in enumerate(self._changes):
            if layout := {key: value for key, value in changes.items() if key in LAYOUT_KEYS}:
                self._move(index, layout, shared)
            for key in (key for key in changes if key not in layout):
                self._write(index, key, changes[key], shared)
        if self._request.facts.keeps_batch:
            # The passes of a loop are one text, which can hold only one answer.
            firsts = {run.launch.command.span: index for index, run in reversed([*enumerate(self._before)])}
            for span, index in reversed(firsts.items()):
                if self._changes[index]:
                    self._keep_batch(index, assignments_of(one for one in self._launches if one.span != span))
        return [
            what_if(before, edited, changes, unwritten, kept) if changes else before
            for before, edited, changes, unwritten, kept in zip(
                self._before, self.editor.runs, self._changes, self._unwritten, self._kept, strict=True
            )
        ]

    def check_unspoilt(self, final: Draft) -> None:
        """A later input's edits may have reached a config that this one reads."""
        if final is not self.editor.draft and _errors(self._evaluate(final)) - _errors(self.editor.runs):
            raise InputError(
                f"--set: {self._path} shares a config with another launch, which needs other values in it."
                " Give each a config of its own, or change one launch at a time."
            )

    def _write(self, index: int, key: str, value: Value, shared: set[Span]) -> None:
        if not self.editor.write_setting(index, key, value.data, shared):
            self._unwritten[index][key] = value

    def _move(self, index: int, changes: Mapping[str, Value], shared: set[Span]) -> None:
        before = self._before[index]
        nodes, per_node = nodes_and_gpus(before.prediction.inputs)
        spread = spread_over_nodes(nodes, per_node, changes)
        counts = spread.get("nodes", nodes).integer, spread.get("gpus_per_node", per_node).integer
        if counts[0] and counts[1]:
            size = Size(counts[0], counts[1], before.plan["reserved_gpus"].integer or 0)
            if self._write_size(index, size, shared):
                return
        self._unwritten[index] |= changes

    def _write_size(self, index: int, size: Size, shared: set[Span]) -> bool:
        before = self._before[index]
        keys, visible = before.prediction.setup.layout_keys, before.launch.layout.visible_gpus
        gpus = size.per_node + size.spare
        is_machine_given = visible.origin is Origin.GIVEN
        # A count that is written into the files holds on the present machine as well as on a smaller one.
        fits = not is_machine_given or gpus <= (visible.integer or 0)
        if fits and Move(self.editor, index, size, shared).write(keys):
            return True
        if not is_machine_given:
            return False
        # The machine that --gpus describes is the one that is being left.
        self._gpus = gpus
        self.editor.runs = self._evaluate(self.editor.draft) or self.editor.runs
        return Move(self.editor, index, size, shared).write(keys)

    def _keep_batch(self, index: int, shared: set[Span]) -> None:
        before = with_logged_rows(self._before[index]).plan
        if not before["samples_per_step"].known:
            needs = listed(before["samples_per_step"].needs) or "a known framework or training loop"
            raise InputError(f"--keep-batch: the present effective batch size of {self._path} needs {needs}.")
        prediction = changed_prediction(self._before[index], self.editor.runs[index], self._unwritten[index])
        swept = self._swept_settings(index)
        kept = keep_batch(prediction, before, fixed={*self._changes[index], *swept})
        if swept and not (kept and (kept.edits or keeps_batch(before, kept.plan))):
            self._kept[index].append(f"the batch is left as it is, since the loop varies {listed(swept)}")
        else:
            self._kept[index].append(describe_kept(before, prediction, kept))
        # Sizes for other GPUs would spoil a launch that stays on its present ones.
        stays = self._unwritten[index].keys() & set(LAYOUT_KEYS) and self.editor.runs[index].plan["world_size"].known
        for setting, new in kept.edits if kept else ():
            value = Value(new, Origin.GIVEN, key=setting.key)
            if stays:
                self._unwritten[index][setting.key] = value
            else:
                self._write(index, setting.key, value, shared)

    def _swept_settings(self, index: int) -> list[str]:
        """The terms of the batch that differ between the passes of the run's loop. They are its purpose."""
        span = self._before[index].launch.command.span
        plans = [run.plan for run in self._before if run.launch.command.span == span]
        keys = variables(self._before[index].plan["samples_per_step"], self._before[index].plan["micro_batch_size"])
        return [key for key in keys if len({plan.settings.number(key).number for plan in plans}) > 1]

    def unwritten_sentences(self) -> list[str]:
        sentences = [_unwritten_sentence(unwritten, self._path) for unwritten in self._unwritten if unwritten]
        if self._gpus != self._request.facts.gpus:
            sentences.append(
                f"{self._path} now needs a machine with exactly {counted(self._gpus or 0, 'GPUs')} visible."
            )
        return sentences
