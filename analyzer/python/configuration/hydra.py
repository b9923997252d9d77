"""Hydra: `@hydra.main` composes the project's config, and `instantiate` builds what a `_target_` names."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from analyzer.errors import InputError
from analyzer.python.configuration.commands import Parsed, record_parse, words_of
from analyzer.python.configuration.documents import with_exponents
from analyzer.python.configuration.nodes import open_throughout
from analyzer.python.configuration.omegaconf import Config, as_config
from analyzer.python.interpreter.paths import Finished
from analyzer.python.libraries import Models
from analyzer.python.runtime.containers import Dict, Sequence, from_document
from analyzer.python.runtime.functions import Function, Partial
from analyzer.python.runtime.objects import Call, Native, Object, Thing, is_none, text_of
from analyzer.python.terms import NONE
from analyzer.settings.checker.verdict import Refusal, Verdict
from analyzer.settings.documents import flatten
from analyzer.settings.hydra import config as composing
from analyzer.settings.hydra.arguments import only_reports
from analyzer.settings.hydra.faults import OVERRIDE_REFUSED
from analyzer.settings.schema import Schema
from analyzer.shell.model import Command, Word
from analyzer.source import HOLE
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
# Composing takes about as long as so many statements.
_STEPS_TO_COMPOSE = 200


class Store(Object):
    """The ConfigStore."""

    def __init__(self, m: Machine) -> None:
        # By the dotted key of their group, and their name.
        self.nodes: dict[tuple[str, str], Thing] = {}

    def do_store(self, m: Machine, call: Call) -> Thing:
        group = call.value(2, "group")
        if group.known and is_none(call.get(3, "package")):
            self.nodes[str(group.data or "").replace("/", "."), call.text(0, "name") or ""] = call.get(1, "node")
        return NONE


MODELS.function("hydra.*.ConfigStore.instance")(lambda m, call: m.state(Store))


@MODELS.function("hydra.main")
def _main(m: Machine, options: Call) -> Thing:
    def decorate(m: Machine, call: Call) -> Thing:
        function = call.get(0)
        home = function.scope.code.source.path if isinstance(function, Function) else m.here.path
        return Native(
            lambda m, given: m.call(
                function, given if given.args else Call((_compose(m, options, home, words_of(m, NONE)),))
            )
        )

    return Native(decorate)


class Initialisation(Object):
    """What `hydra.initialize` was last given, and the file that called it."""

    def __init__(self, m: Machine) -> None:
        self.config_path = Value.unknown("the folder of the configs")
        self.home = m.here.path


@MODELS.function("hydra.initialize", "hydra.initialize_config_dir")
def _initialise(m: Machine, call: Call) -> Thing:
    state = m.state(Initialisation)
    state.config_path, state.home = call.value(0, "config_path", call.value(None, "config_dir")), m.here.path
    return state


@MODELS.function("hydra.compose")
def _compose_in_code(m: Machine, call: Call) -> Thing:
    state, overrides = m.state(Initialisation), call.get(1, "overrides")
    words = [] if is_none(overrides) else words_of(m, overrides)
    return _compose(m, Call((state.config_path, call.get(0, "config_name"))), state.home, words)


def _compose(m: Machine, options: Call, home: str, words: list[Word]) -> Thing:
    invocation = m.invocation
    if only_reports(words):
        m.exit(NONE)
    path, name = options.value(0, "config_path"), options.value(1, "config_name")
    folder = os.path.dirname(home) or os.curdir
    primary = str(name.data or "").removesuffix(".yaml") if name.known else "?"
    where = str(path.data or os.curdir)
    # Hydra 0.11 takes the primary config's own path.
    if is_old := where.endswith(".yaml"):
        where, primary = os.path.dirname(where), os.path.basename(where).removesuffix(".yaml")
    program = composing.HydraApp(folder if path.known else None, where, primary, resolves_all=False)
    if invocation.is_survey and m.has_known_loop:
        # Its framework composes the config.
        record_parse(m, Parsed("hydra", Schema(os.path.basename(home), (), is_whole=False), Verdict(), app=program))
        raise Finished
    m.spend(_STEPS_TO_COMPOSE)
    span = invocation.program.span
    try:
        config = composing.read_hydra(
            words, Command((), span, span, invocation.workspace, invocation.environment), program
        )
    except InputError as error:
        m.note_gap(str(error).rstrip("."))
        return m.or_unknown(None)
    settings, made = config.settings, _as_object(m, config)
    if is_old:
        _lift_groups(m, made, config)
    for word in (word for word in words if word.text.startswith(HOLE)):
        key, equals, _ = word.text.partition("=")
        _hide(m, made, Value.unknown(*word.needs), settings.given, key.rpartition(HOLE)[2] if equals else "")
    # A `${...}` that leads nowhere does no harm until it is read.
    refusals = [Refusal(one) for one in config.failures if one.certain]
    if is_old or not m.state(Store).nodes.keys().isdisjoint((("", config.name), ("", ""))):
        # What is stored under the primary config's name adds keys to the file's, and so do the old groups.
        refusals = [one for one in refusals if one.failure.finding.rule is not OVERRIDE_REFUSED]
    schema = Schema(os.path.basename(home), (), is_whole=not settings.open_parts)
    record_parse(m, Parsed("hydra", schema, Verdict.of([*refusals, *config.findings]), app=program))
    return made


def _as_object(m: Machine, config: composing.Config) -> Config:
    settings, stored = config.settings, m.state(Store).nodes
    made = as_config(m, from_document(with_exponents(settings.tree), "", Config, (m.invocation.program.span,)))
    made.remove(m, "hydra")
    m.settings.update(flat := flatten(settings.tree))
    m.spend(len(flat) // 4)
    # The files that are not at hand may be configs that the program has stored. They lie under what the files set.
    beneath, open_parts = Config(), list(settings.open_parts)
    for (group, name), node in stored.items():
        is_chosen = name == str(config.choices.get(group.replace(".", "/"))) or name in config.absent
        is_used = is_chosen and group in open_parts
        if is_used or (group, name) == ("", config.name):
            _put_under(m, beneath, group, node)
        if is_used:
            open_parts.remove(group)
    # One that is stored under a name that is not known may be the primary config.
    open_parts += [*_choose_stored(m, beneath, made), *([""] if ("", "") in stored else [])]
    reason = Value.unknown(*settings.gaps or ["a config that is not at hand"])
    if beneath.entries:
        m.forget([m.or_unknown(beneath.select(m, part)) if part else beneath for part in open_parts], reason)
        beneath.merge_in(m, made)
        made = beneath
    for part in open_parts:
        if part and made.select(m, part) is None:
            made.assign(m, part, Config())
        open_throughout(m, made.select(m, part) if part else made, reason)
    return made


def _lift_groups(m: Machine, made: Config, config: composing.Config) -> None:
    """Hydra 0.11 merges a group's file at the top, under the command's overrides."""
    for group in config.choices:
        if isinstance(part := made.entries.get(group), Config):
            made.remove(m, group)
            made.merge_in(m, part)
    for override in config.overrides:
        if override.value is not None:
            made.assign(m, override.key, from_document(with_exponents(override.value), override.key, Config))


def _put_under(m: Machine, config: Config, key: str, node: Thing) -> None:
    if key:
        config.assign(m, key, as_config(m, node))
    else:
        config.merge_in(m, as_config(m, node))


def _choose_stored(m: Machine, config: Config, given: Config) -> list[str]:
    """Applies the `defaults` list of a stored config. Returns the groups whose choice is not stored."""
    listed, missing = config.entries.get("defaults"), []
    for item in listed.content.known if isinstance(listed, Sequence) else ():
        for group, default in Dict.pairs(item, m).items() if isinstance(item, Dict) else ():
            key = str(group).strip("/").replace("/", ".")
            if (chosen := text_of(given.entries.get(key))) is not None:
                given.remove(m, key)
            node = m.state(Store).nodes.get((key, chosen or text_of(default) or ""))
            config.remove(m, key)
            _put_under(m, config, key, Dict() if node is None else node)
            missing += [key] if node is None and " " not in key else []
    return missing


def _hide(m: Machine, node: Dict, reason: Value, given: dict[str, Value], ending: str) -> None:
    """An unknown word may override any key that ends as the word's does, and that the command does not give."""
    m.store(node.state, "open", reason)
    for name, content in list(node.entries.items()):
        if isinstance(content, Dict):
            _hide(m, content, reason, given, ending)
        elif isinstance(content, Value) and content.key not in given and content.key.endswith(ending):
            m.store(node.entries, name, reason.but(key=content.key))


@MODELS.function("hydra.*.get_class", "hydra.*.get_method", "hydra.*.get_object")
def locate(m: Machine, call: Call) -> Thing | None:
    module, _, name = (call.text(0, "path") or "").rpartition(".")
    if not all(part.isidentifier() for part in (*module.split("."), name)):
        return None
    return m.attribute(m.imports.module(module), name)


@MODELS.function("hydra.*.instantiate", "hydra.*.call")
def instantiate(m: Machine, call: Call) -> Thing | None:
    node = call.get(0, "config")
    m.spend()
    if isinstance(node, Sequence) and not node.content.is_open:
        return Sequence(m.or_unknown(instantiate(m, Call((one,)))) for one in node.content.known)
    if not isinstance(node, Dict):
        return node if isinstance(node, Value) else None
    given = {**node.pairs(m), **call.keywords}
    options = {name: given.pop(name) for name in list(given) if str(name).startswith("_") and str(name).endswith("_")}
    if m.truth(options.get("_recursive_", node)).data is not False:
        given = {name: _built(m, one) if name not in call.keywords else one for name, one in given.items()}
    if "_target_" not in options:
        return Config(given, node.opened_by)
    target = options["_target_"]
    callee = m.or_unknown(locate(m, Call((target,)))) if text_of(target) else target
    args = call.args[1:] or tuple(m.elements(options.get("_args_", Sequence())) or ())
    arguments = Call(args, given, call.is_open or node.opened_by is not None)
    return Partial(callee, arguments) if m.truth(options.get("_partial_", NONE)).data else m.call(callee, arguments)


def _built(m: Machine, thing: Thing) -> Thing:
    return m.or_unknown(instantiate(m, Call((thing,)))) if isinstance(thing, Dict | Sequence) else thing
