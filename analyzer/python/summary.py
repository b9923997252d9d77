"""An evaluation, summed up as a Program."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import TypeVar

from analyzer.findings import Failure
from analyzer.launch.model import Launch
from analyzer.own_copy import find_installed
from analyzer.python import stops, unused
from analyzer.python.configuration.commands import Parsed
from analyzer.python.configuration.trainers import ConfigMade, TrainerMade, TrainingStarted
from analyzer.python.evaluation import after_the_end, does_other_work, run_launch
from analyzer.python.interpreter.machine import Machine
from analyzer.python.limits import MAX_STEPS_OF_ANALYSIS
from analyzer.python.program import Call, Check, OwnClass, Program
from analyzer.python.runtime import objects
from analyzer.python.runtime.classes import Class
from analyzer.python.runtime.containers import ANY_KEY, to_document
from analyzer.python.runtime.events import Called, Event
from analyzer.python.runtime.functions import Function
from analyzer.python.runtime.merging import Maybe, is_same, options
from analyzer.python.runtime.objects import name_of
from analyzer.python.sources import Code, Unparsable, last_name
from analyzer.python.terms import NOT_FOLLOWED
from analyzer.python.training.models.distributed import Scheduled
from analyzer.python.training.models.optimizers import Backward
from analyzer.python.training.reading import read_training
from analyzer.settings.schema import Schema
from analyzer.source import Span
from analyzer.values import Value

What = TypeVar("What")
_LEARNING_RATE = re.compile(r"(?:^|\.)(?:lr|learning_rate)$")


def summarise(launch: Launch, is_survey: bool) -> Program | None:
    spent: list[int] = launch.workspace.files.cached("python steps", lambda: [0])
    is_survey = is_survey or spent[0] > MAX_STEPS_OF_ANALYSIS
    try:
        m = run_launch(launch, is_survey=is_survey)
    except Unparsable:
        return None
    if m is None:
        return None
    spent[0] += m.steps
    codes, parses = _entry_code(m), [parsed for _, parsed in _events(m, Parsed)]
    classes = _trainer_classes(m, codes)
    configs = _configs(m)
    overwritten, overwrites_any = _overwritten(m, configs)
    main = _main_parse(parses)
    refused, checks = _refusals(m, launch, parses)
    return Program(
        path=m.imports.main.path or "",
        imports=frozenset(m.imports.names.union(*(code.imported for code in codes))),
        names=frozenset().union(*(code.names for code in codes)),
        calls=(*_config_calls(m, configs, codes), *_library_calls(m, codes)),
        classes=tuple(map(_own_class, dict.fromkeys([*classes, *_config_classes(configs)]))),
        parser=main.parser if main else "",
        schema=_schema(m, main) if main else None,
        parsed_classes=frozenset().union(*(parsed.library_classes for parsed in parses)),
        settings={key: value for key, value in m.settings.items() if isinstance(key, str)},
        overwritten=dict(_assigned_by_methods(classes)) | overwritten,
        overwrites_any=overwrites_any,
        failures=tuple(refused),
        findings=() if refused else tuple(unused.findings(m, parses)),
        checks=tuple(checks),
        gaps=dict(m.gaps),
        may_train=_may_train(m),
        hydra_app=next((one.app for one in parses if one.app), None),
        training=None if is_survey and m.is_cut_short else read_training(m),
        layout=next((one.layout for _, one in reversed(_events(m, Scheduled))), None),
    )


def _main_parse(parses: list[Parsed]) -> Parsed | None:
    """A small parser often picks out the config's path before the real one runs."""
    declaring = [parsed for parsed in reversed(parses) if parsed.parser != "hydra"]
    return max(declaring, key=lambda one: (bool(one.library_classes), len(one.schema.declarations)), default=None)


def _refusals(m: Machine, launch: Launch, parses: list[Parsed]) -> tuple[list[Failure], list[Check]]:
    """A parser's refusal ends the program before any of its checks."""
    # Of parsers that may each be the one that runs, another may take what one refuses.
    has_rival = sum(one.leftovers is None for one in parses) > 1
    judges = (one for one in parses if one.is_sure or not (has_rival or _has_failed_check(m)))
    refused = next((failures for parsed in judges if (failures := parsed.verdict.failures())), [])
    if _may_be_another_file(launch):
        return [failure._replace(certain=False) for failure in refused], []
    checks = [] if refused else list(stops.checks(m))
    if launch.is_module and _is_installed_copy(m, launch):
        checks = [one._replace(failure=one.failure and one.failure._replace(certain=False)) for one in checks]
        refused = [failure._replace(certain=False) for failure in refused]
    return refused, checks


def _has_failed_check(m: Machine) -> bool:
    return any(check.failure for check in stops.checks(m))


def _is_installed_copy(m: Machine, launch: Launch) -> bool:
    """Whether the entry file is that of a copy in a subfolder, which the user is only assumed to have installed."""
    workspace, path = launch.workspace, launch.program_file
    is_on_path = workspace.find(path) or workspace.find(f"src/{path}")
    return not is_on_path and m.imports.main.path == find_installed(workspace, path)


def _events(m: Machine, kind: type[What]) -> list[tuple[Event, What]]:
    return [(event, event.what) for event in m.events if isinstance(event.what, kind)]


def _may_be_another_file(launch: Launch) -> bool:
    """Whether the folder from which the script is run decides between entry files of the same path."""
    workspace = launch.workspace
    path = os.path.join(workspace.cwd, launch.program_file)
    places = {os.path.abspath(os.path.join(folder, path)) for folder in (os.curdir, *workspace.folders())}
    return sum(map(workspace.files.is_file, places)) > 1


def _schema(m: Machine, parsed: Parsed) -> Schema:
    """A parser refuses nothing that the program has kept from it."""
    seen = {flag.word for flag in parsed.flags.flags}
    given = (word for word in m.invocation.arguments if word.text.startswith("--") and word.text != "--config")
    return parsed.schema if seen.issuperset(given) else parsed.schema.but(is_whole=False)


def _may_train(m: Machine) -> bool:
    """It calls `backward`, or its settings have a learning rate and it is not followed far enough to tell."""
    if _events(m, Backward) or any(called.callee.last_name == "backward" for _, called in _events(m, Called)):
        return True
    if m.is_cut_short and ".backward(" in m.imports.main.scope.code.source.text:
        return True
    is_named_otherwise = does_other_work(m.imports.main.path or "")
    return not is_named_otherwise and any(_LEARNING_RATE.search(str(key)) for key in m.settings)


def _entry_code(m: Machine) -> list[Code]:
    """The entry file, and the files on the way to where it parses its arguments or starts a trainer."""
    events = (event for event in m.events if isinstance(event.what, Parsed | TrainingStarted))
    paths = {span.path for event in events for span in (*event.callers, event.span)}
    return [module.scope.code for module in m.imports.loaded if module is m.imports.main or module.path in paths]


def _configs(m: Machine) -> list[tuple[Event, ConfigMade]]:
    """The configs that may be the one with which the run trains."""
    made = _events(m, ConfigMade)
    users: list[TrainerMade | TrainingStarted] = [
        *(one for _, one in _events(m, TrainerMade)),
        *(one for _, one in _events(m, TrainingStarted)),
    ]
    given = options(users[-1].config) if users else ()
    return [(event, one) for event, one in made if one.instance in given] or made


def _detached(value: Value) -> Value:
    """The symbols in an unknown value would keep the whole evaluation in memory."""
    if isinstance(value.data, dict):
        return value.but(data={key: _detached(one) for key, one in value.data.items()})
    if isinstance(value.data, list):
        return value.but(data=[_detached(one) for one in value.data])
    return value if value.known else value.but(operation="", operands=())


def _call(name: str, span: Span, call: objects.Call) -> Call:
    keywords = {key: _detached(to_document(thing)) for key, thing in call.keywords.items()}
    placed = {
        key: value if value.spans or value.operands else value.but(spans=(span,)) for key, value in keywords.items()
    }
    return Call(name, span, placed, call.is_open)


def _config_calls(m: Machine, configs: list[tuple[Event, ConfigMade]], codes: list[Code]) -> Iterator[Call]:
    for event, config in configs:
        if not config.is_parsed:
            yield _call(config.name, event.span, config.given)
    # A config that the entry file makes where the evaluation did not get still says which framework this is.
    for node in codes[0].config_calls if not configs else ():
        yield Call(last_name(node.func), codes[0].span(node), {}, is_open=True)


def _library_calls(m: Machine, codes: list[Code]) -> Iterator[Call]:
    paths = {code.source.path for code in codes}
    for event, called in _events(m, Called):
        name = called.callee.last_name
        is_library_class = called.callee.is_imported and (name == "initialize" or name.endswith(("Config", "Trainer")))
        may_place_model = "device_map" in called.call.keywords or (name == "from_pretrained" and called.call.is_open)
        if may_place_model or (is_library_class and event.span.path in paths):
            yield _call(name, event.span, called.call)


def _overwritten(m: Machine, configs: list[tuple[Event, ConfigMade]]) -> tuple[dict[str, Value], Span | None]:
    """What code that is not at hand may do to a config is left out: libraries read a config and seldom change it."""
    changed: dict[str, Value] = {}
    anywhere = None
    started = {id(one.config): one.attributes for _, one in _events(m, TrainingStarted)}
    for _, config in configs:
        attributes = config.instance.attributes
        places = attributes.places or {}
        anywhere = anywhere or places.get(ANY_KEY)
        for name, content in started.get(id(config.instance), attributes.entries).items():
            if name in places and not is_same(content, config.given.keywords.get(str(name))):
                value = Value.unknown() if isinstance(content, Maybe) else to_document(content)  # type: ignore[arg-type]
                changed[str(name)] = _assigned(value, str(name), places[name])
    return changed, anywhere


def _assigned(value: Value, key: str, span: Span) -> Value:
    if value.known and value.operation != NOT_FOLLOWED:
        return (
            value
            if value.operands
            else value.but(spans=(*(one for one in value.spans if not one.shares_line(span)), span))
        )
    return Value.unknown(f"the value that {span.path}:{span.line} works out", spans=(span,), key=key)


def _trainer_classes(m: Machine, codes: list[Code]) -> list[Class]:
    made = _events(m, TrainerMade)
    if made:
        return list(dict.fromkeys(one.cls for _, one in made if one.cls))
    modules = [module for module in m.imports.loaded if module.scope.code in codes]
    named = (
        module.look_up(m, name)
        for module in modules
        for name in sorted(module.scope.code.names)
        if "Trainer" in name and name in module.attributes.entries
    )
    things = [] if m.has_known_loop else after_the_end(m, lambda: list(named)) or []
    return list(dict.fromkeys(one for thing in things for one in options(thing) if isinstance(one, Class)))


def _config_classes(configs: list[tuple[Event, ConfigMade]]) -> list[Class]:
    return [config.instance.cls for _, config in configs if config.instance.cls.span]


def _methods(cls: Class) -> Iterator[Function]:
    return (one for owner in cls.own_lineage for one in owner.attributes.entries.values() if isinstance(one, Function))


def _own_class(cls: Class) -> OwnClass:
    bases = (one.name if isinstance(one, Class) else name_of(one).rpartition(".")[2] for one in cls.lineage[1:])
    assert cls.span
    methods = frozenset(method.name for method in _methods(cls))
    stands_alone = all(
        one.span if isinstance(one, Class) else name_of(one) in ("object", "abc.ABC") for one in cls.lineage
    )
    return OwnClass(cls.name, frozenset(bases), methods, cls.span, stands_alone)


def _assigned_by_methods(classes: list[Class]) -> Iterator[tuple[str, Value]]:
    """The library calls a trainer's methods, so what they assign on `self.args` is not evaluated."""
    for method in (method for cls in classes for method in _methods(cls) if method.name != "__init__"):
        code = method.scope.code
        for node in code.assignments_to_args(method.node):
            yield node.attr, _assigned(Value.unknown(), node.attr, code.span(node))
