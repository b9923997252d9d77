"""A defect in the shell, joined with the failures and the log lines that it causes: one cause is one finding."""

from __future__ import annotations

from collections.abc import Sequence

from analyzer.diagnosis.startup import Judged
from analyzer.engine.prediction import Prediction
from analyzer.findings import Failure, Finding, Location, Severity
from analyzer.launch.checks.flag_typos import MISTYPED_FLAG
from analyzer.logs.model import Crash, Death
from analyzer.python.rules import OWN_CHECK_FAILS
from analyzer.settings.rules import INVALID_VALUE
from analyzer.shell.checks.syntax_errors import SYNTAX_ERROR
from analyzer.shell.model import Defect
from analyzer.source import Span
from analyzer.values import Origin, Value

# By name, so that a launch without Hydra need not load its rules.
_REFUSALS = ("unknown-setting", "invalid-value", "malformed-override")
# How argparse, HfArgumentParser and Hydra refuse a word that is no argument.
_PARSER_ERRORS = (
    "not used by the",
    "unrecognized arguments",
    "LexerNoViableAlt",
    "Error parsing override",
    "error: argument",
)


class DefectEffects:
    def __init__(self, prediction: Prediction, judged: Sequence[Judged]) -> None:
        self.findings: list[Finding] = []
        self.explained: list[Crash] = []
        self.stops_launch = False
        # The failures that no defect causes.
        self.others = _without_echoes(judged)
        for defect in prediction.setup.launch.command.defects:
            self.findings.append(self._joined(prediction, defect))

    def _joined(self, prediction: Prediction, defect: Defect) -> Finding:
        finding = defect.finding
        lost = _lost_names(defect)
        caused = [pair for pair in self.others if pair[1].severity > Severity.NOTE and _lacks(pair[0], lost)]
        lead = "without them" if caused else "so"
        if finding.locations[0].span.text.endswith("\r"):
            caused += (pair for pair in self.others if "\r" in pair[1].message)
        self.others = [pair for pair in self.others if not any(pair is one for one in caused)]
        refusals = [other for _, other in self.others if _refuses_stray(other, defect)]
        self.others = [pair for pair in self.others if pair[1] not in refusals]
        # Where the parser is known to refuse the stray word, the defect is an error.
        finding = finding._replace(severity=max(one.severity for one in (finding, *refusals)))
        for _, consequence in caused[:1]:
            verb = "stops" if consequence.severity is Severity.ERROR else "may stop"
            finding = finding.extended(help=[f"{lead} the launch {verb}: {consequence.message}"])
        self.stops_launch |= any(consequence.severity is Severity.ERROR for _, consequence in caused)
        self.stops_launch |= bool(defect.stray) and finding.severity is Severity.ERROR and not prediction.trained
        return self._with_crashes(prediction, defect, finding, caused)

    def _with_crashes(self, prediction: Prediction, defect: Defect, finding: Finding, caused: list[Judged]) -> Finding:
        """Adds the lines of the log that show the defect, which make it an error."""
        lost = _lost_names(defect)
        for crash in prediction.observed.crashes if prediction.observed else ():
            is_shown = any(prediction.crash_showing(failure) is crash for failure, _ in caused)
            if is_shown or _is_caused(crash, defect, lost, prediction.trained):
                self.explained.append(crash)
                self.stops_launch |= crash.kind is not Death.SHELL
                label = "bash ran the rest as a command" if crash.kind is Death.SHELL else "the run stopped here"
                finding = finding.extended([Location(crash.span, label)])._replace(severity=Severity.ERROR)
        return finding


def _refuses_stray(finding: Finding, defect: Defect) -> bool:
    """Whether it is only the parser's complaint about a word that the defect has damaged, or about the next one."""
    if finding.rule.name not in _REFUSALS or "; " in finding.message:
        return False
    is_left_over = finding.message.endswith("belongs to no flag")
    return any(
        at.span.overlaps(word.span)
        or (at.span.shares_line(word.span) and (is_left_over or f"`{word.text}`" in finding.message))
        for at in finding.locations
        for word in defect.stray
    )


def _without_echoes(judged: Sequence[Judged]) -> list[Judged]:
    """Drops what only follows from a mistyped flag or from a syntax error, and what an error says more surely."""
    if stops := [pair for pair in judged if pair[1].rule is SYNTAX_ERROR]:
        return stops
    typos = {
        finding.locations[0].span: (failure, finding) for failure, finding in judged if finding.rule is MISTYPED_FLAG
    }
    kept = []
    for failure, finding in judged:
        place = next((span for span in typos for at in finding.locations[:1] if at.span.overlaps(span)), None)
        if place is None:
            kept.append((failure, finding))
        elif finding.severity > typos[place][1].severity:
            # The parser is known to refuse the word, so the typo is an error.
            typos[place] = failure, typos[place][1]._replace(severity=finding.severity)
    stops_at = [finding.locations[0].span for _, finding in kept if finding.rule is OWN_CHECK_FAILS]
    return [*typos.values(), *(pair for pair in kept if not _is_foreseen(pair[1], stops_at))]


def _is_foreseen(finding: Finding, stops_at: Sequence[Span]) -> bool:
    """Whether it only warns of a value at which the project's own code is known to stop."""
    is_doubt = finding.rule is INVALID_VALUE and finding.severity is Severity.WARNING
    return is_doubt and any(at.span.overlaps(span) for at in finding.locations[:1] for span in stops_at)


def _lost_names(defect: Defect) -> set[str]:
    names = (word.text.partition("=")[0] for word in defect.lost if word.text.startswith("-") or "=" in word.text)
    return {name.lstrip("-+~").replace("-", "_") for name in names} - {""}


def _lacks(failure: Failure, lost: set[str]) -> bool:
    absent = {leaf.key for value in failure.values for leaf in value.leaves() if _is_absent(leaf)}
    return bool(lost & absent) or (not failure.finding.locations and bool(lost & set(failure.finding.subject.split())))


def _is_absent(setting: Value) -> bool:
    """A default may have a line too, in the program's own config."""
    return not setting.spans or setting.origin is Origin.DEFAULT


def _is_caused(crash: Crash, defect: Defect, lost: set[str], trained: bool) -> bool:
    names_lost = any(name in crash.message.replace("-", "_") for name in lost)
    if crash.kind is Death.SHELL:
        return names_lost or bool(defect.stray)
    if crash.kind is not Death.EXCEPTION or trained:
        return False
    is_rejected = any(error in crash.message for error in _PARSER_ERRORS)
    is_missed = any(word in crash.message.lower() for word in ("required", "missing", "must"))
    return (names_lost and is_missed) or (bool(defect.stray) and is_rejected)
