"""Which framework a launch, a recipe or a log belongs to."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from analyzer.engine.own_code import own_findings
from analyzer.frameworks.registry import BY_NAME, COMMANDS, REGISTRY, load
from analyzer.frameworks.unrecognised import LONE_LOG, UNRECOGNISED
from analyzer.launch.model import Launch, Layout
from analyzer.logs.model import Log
from analyzer.planning.framework import Framework, Match
from analyzer.planning.setup import Doubt, Setup
from analyzer.python.program import Program
from analyzer.settings.store import Settings
from analyzer.values import Value

_WORKER_MODULES = ("ray", "submitit", "accelerate.notebook_launcher", "torch_xla.distributed.xla_multiprocessing")


class Recognition(NamedTuple):
    framework: Framework
    match: Match
    # Those that a log could still speak for.
    candidates: Sequence[Framework]


def _surest(frameworks: Iterable[Framework], ask: Callable[[Framework], Match]) -> Recognition:
    """Stops at a certain match, so that the frameworks after it need not be imported."""
    asked: list[Framework] = []
    best = Recognition(UNRECOGNISED, Match.NO, asked)
    for framework in frameworks:
        asked.append(framework)
        if (match := ask(framework)) > best.match:
            best = Recognition(framework, match, asked)
        if match is Match.CERTAIN:
            break
    return best


def all_frameworks() -> list[Framework]:
    return [load(declaration) for declaration in REGISTRY]


def recognise_launch(launch: Launch, entry: Program | None) -> Recognition:
    if launch.is_unseen:
        return Recognition(LONE_LOG, Match.NO, ())
    lost = (word for defect in launch.command.defects for word in defect.lost)
    words = (launch.launcher, *(word.text for word in (launch.program, *launch.arguments, *lost)))
    names = (*entry.imports, *entry.parsed_classes, *(call.name for call in entry.calls)) if entry else ()
    signature = " ".join((*words, *names)).lower()
    hinted = (
        load(declaration).for_program(entry)
        for declaration in REGISTRY
        if launch.launcher in declaration.commands
        # What a framework's own command does is for that framework alone to say.
        or (launch.launcher not in COMMANDS and any(hint in signature for hint in declaration.hints.split()))
    )
    best = _surest(hinted, lambda framework: framework.recognise(launch, entry))
    return best._replace(candidates=[best.framework]) if best.match is Match.CERTAIN else best


def recognise_recipe(recipe: Mapping[str, Value]) -> Recognition:
    driven = (load(declaration) for declaration in REGISTRY if declaration.recipe_keys)
    return _surest(driven, lambda framework: framework.recognise_recipe(recipe))


def choose(name: str, ask: Callable[[Framework], Match]) -> Recognition:
    """The framework that the user named. Where several of its programs share the name, `ask` picks among them."""
    found = _surest((load(declaration) for declaration in REGISTRY if declaration.name == name), ask)
    framework = found.framework if found.match else load(BY_NAME[name])
    return Recognition(framework, Match.CERTAIN, [framework])


def log_candidates(recognition: Recognition) -> Sequence[Framework]:
    return recognition.candidates if recognition.match else all_frameworks()


def read_setup(
    recognition: Recognition, launch: Launch, entry: Program | None, logs: Sequence[Log] = ()
) -> tuple[Framework, Setup]:
    """The framework, which the logs may name better than the launch does, and the launch as it reads it."""
    # A defect's stray word has its own finding, and is not to be found again as an unknown argument.
    stray = {word.span for defect in launch.command.defects for word in defect.stray if not word.text.strip()}
    launch = launch._replace(arguments=tuple(word for word in launch.arguments if word.span not in stray))
    framework = _reconsider(recognition, logs) if logs else recognition.framework
    setup = framework.read(_with_own_workers(launch, entry), entry)
    if launch.is_unseen:
        settings = _with_gaps(setup.settings, ("the launch script",))
        return framework, replace(setup, settings=settings, layout=launch.layout, failures=(), findings=())
    if not recognition.match or not _extends(framework, recognition.framework):
        # Only the log says what this is, so the settings come from somewhere other than the command.
        setup = replace(setup, settings=_with_gaps(setup.settings, setup.settings.gaps or ("the entry script",)))
    setup = replace(setup, findings=(*setup.findings, *own_findings(setup)))
    if launch.is_excerpt:
        setup = replace(setup, doubt=Doubt("an excerpt may leave out the setting that explains it"))
    return framework, setup


def _with_own_workers(launch: Launch, entry: Program | None) -> Launch:
    """A driver under Ray, or a program that spawns, starts its own workers: it is not known to train in one process."""
    is_driver = any("ray" in wrapper.name.split() for wrapper in launch.command.wrappers)
    spawns = entry and (not entry.imports.isdisjoint(_WORKER_MODULES) or {"spawn", "nprocs"} <= entry.names)
    if launch.layout.distributed is not False or launch.launcher != "python" or not (is_driver or spawns):
        return launch
    layout = Layout.unknown("the number of workers that the program starts")
    return launch._replace(layout=layout._replace(visible_gpus=launch.layout.visible_gpus))


def _with_gaps(settings: Settings, gaps: tuple[str, ...]) -> Settings:
    copy = settings.changed({})
    copy.gaps = gaps
    return copy


def _extends(framework: Framework, other: Framework) -> bool:
    return isinstance(framework, type(other))


def _reconsider(recognition: Recognition, logs: Sequence[Log]) -> Framework:
    """A log speaks where the launch does not, and a certain one outranks a guess from flags or a file's name."""
    from_log = _surest(log_candidates(recognition), lambda framework: max(map(framework.recognise_log, logs)))
    is_refinement = _extends(from_log.framework, recognition.framework) and recognition.match is Match.POSSIBLE
    is_surer = from_log.match > recognition.match and not _extends(recognition.framework, from_log.framework)
    return from_log.framework if is_refinement or is_surer else recognition.framework
