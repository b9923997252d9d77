"""Which framework a launch, a recipe or a log belongs to."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from analyzer.frameworks.registry import COMMANDS, REGISTRY
from analyzer.frameworks.unrecognised import Unrecognised
from analyzer.launch.model import Basis, Launch
from analyzer.logs.model import Log
from analyzer.planning.framework import Framework, Match
from analyzer.python.entry import EntryScript
from analyzer.values import Value


class Recognition(NamedTuple):
    framework: type[Framework]
    match: Match
    # Those that a log could still speak for.
    candidates: Sequence[type[Framework]]


def _surest(frameworks: Iterable[type[Framework]], ask: Callable[[type[Framework]], Match]) -> Recognition:
    """Stops at a certain match, so that the frameworks after it need not be imported."""
    asked: list[type[Framework]] = []
    best = Recognition(Unrecognised, Match.NO, asked)
    for framework in frameworks:
        asked.append(framework)
        if (match := ask(framework)) > best.match:
            best = Recognition(framework, match, asked)
        if match is Match.CERTAIN:
            break
    return best


def all_frameworks() -> list[type[Framework]]:
    return [registration.load() for registration in REGISTRY]


def recognise_launch(launch: Launch, entry: EntryScript | None) -> Recognition:
    if launch.basis is Basis.LOG:
        return Recognition(Unrecognised, Match.NO, ())
    lost = (word for defect in launch.command.defects for word in defect.lost)
    words = (launch.launcher, *(word.text for word in (launch.program, *launch.arguments, *lost)))
    names = (*entry.imports, *entry.parsed_classes, *(call.name for call in entry.calls)) if entry else ()
    signature = " ".join((*words, *names)).lower()
    hinted = (
        registration.load()
        for registration in REGISTRY
        if launch.launcher in registration.commands
        # What a framework's own command does is for that framework alone to say.
        or (launch.launcher not in COMMANDS and any(hint in signature for hint in registration.hints.split()))
    )
    best = _surest(hinted, lambda framework: framework.recognise(launch, entry))
    return best._replace(candidates=[best.framework]) if best.match is Match.CERTAIN else best


def recognise_recipe(recipe: Mapping[str, Value]) -> Recognition:
    return _surest(all_frameworks(), lambda framework: framework.recognise_recipe(recipe))


def log_candidates(recognition: Recognition) -> Sequence[type[Framework]]:
    return recognition.candidates if recognition.match else all_frameworks()


def reconsider(recognition: Recognition, logs: Sequence[Log]) -> type[Framework]:
    """A log speaks where the launch does not, and a certain one outranks a guess from flags or a file's name."""
    from_log = _surest(log_candidates(recognition), lambda framework: max(map(framework.recognise_log, logs)))
    is_refinement = issubclass(from_log.framework, recognition.framework) and recognition.match is Match.POSSIBLE
    is_surer = from_log.match > recognition.match and not issubclass(recognition.framework, from_log.framework)
    return from_log.framework if is_refinement or is_surer else recognition.framework
