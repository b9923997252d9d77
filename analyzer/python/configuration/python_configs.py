"""Config files that are Python: MMEngine's and MMCV's `Config`, and Detectron2's `LazyConfig`.

From mmengine/config/config.py 0.10, mmcv/utils/config.py 1.x and detectron2/config/lazy.py 0.6.
"""

from __future__ import annotations

import ast
import os
import re
from typing import TYPE_CHECKING, Any

from analyzer.python.configuration.commands import words_of
from analyzer.python.configuration.documents import load, plain_yaml, read_beside
from analyzer.python.configuration.hydra import instantiate
from analyzer.python.configuration.nodes import Node
from analyzer.python.configuration.omegaconf import Config
from analyzer.python.configuration.options import key_values
from analyzer.python.interpreter.modules import Module
from analyzer.python.libraries import Models
from analyzer.python.libraries.collections import as_mapping
from analyzer.python.libraries.system import FileText, read_file
from analyzer.python.runtime.containers import Dict, Sequence
from analyzer.python.runtime.functions import Function, Scope
from analyzer.python.runtime.merging import Maybe
from analyzer.python.runtime.objects import Call, Native, Thing, Unknown, is_none, text_of
from analyzer.python.sources import Code, Unparsable, last_name, parse
from analyzer.python.terms import NONE, as_setting, constant
from analyzer.settings.flags import Arity, read_flags
from analyzer.source import Source
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
_BASE, _DELETE = "_base_", "_delete_"
_BASE_REFERENCE = re.compile(r"\{\{(\s*_base_\.[\w.]+\s*)\}\}")
_DEEPEST = 10


class ConfigDict(Node):
    also_is = ("ConfigDict", "Config")

    def attribute(self, m: Machine, name: str) -> Thing:
        if name == "_cfg_dict":
            return self
        is_text = name in ("pretty_text", "text", "filename") and name not in self.entries
        return m.unknown() if is_text else super().attribute(m, name)

    def merge_in(self, m: Machine, other: Dict) -> None:
        """A section with `_delete_=True` replaces the one that it would be merged into."""
        for key, content in list(other.entries.items()):
            if isinstance(content, Dict) and _DELETE in content.entries:
                if m.truth(m.read(content.entries, _DELETE)).data:
                    self.put(m, key, self.blank())
                content.remove(m, _DELETE)
        super().merge_in(m, other)

    def do_update(self, m: Machine, call: Call) -> Thing:
        for given in (*call.args, Dict(call.keywords, m.unknown() if call.is_open else None)):
            self.merge_in(m, as_mapping(m, given))
        return NONE

    do_merge = do_update

    def do_merge_from_dict(self, m: Machine, call: Call) -> Thing:
        options = as_mapping(m, call.get(0, "options"))
        if options.opened_by is not None:
            m.forget([self], options.opened_by)
        for key, content in options.pairs(m).items():
            self.assign(m, str(key), content)
        return NONE

    def do_dump(self, m: Machine, call: Call) -> Thing:
        return m.unknown()


def _as_nodes(m: Machine, thing: Thing, key: str, kind: type[Node], depth: int = _DEEPEST) -> Thing:
    """A copy whose dicts are nodes, and whose numbers are settings under their dotted keys."""
    if isinstance(thing, Value):
        return as_setting(thing, key) if thing.number is not None else thing
    if isinstance(thing, Unknown) and thing.is_imported and key.rpartition(".")[2] == "type":
        # A library's class stands for its name, which is never equal to a registry's short one.
        return constant(thing.name)
    if isinstance(thing, Sequence) and depth:
        known, is_open = thing.content
        return Sequence((_as_nodes(m, one, key, kind, depth - 1) for one in known), thing.type_name, is_open)
    if not isinstance(thing, Dict) or not depth:
        return thing
    m.spend()
    entries: dict[Any, Any] = {
        name: one
        if isinstance(one, Maybe)
        else _as_nodes(m, m.resolved(one), f"{key}.{name}".lstrip("."), kind, depth - 1)
        for name, one in thing.entries.items()
    }
    return kind(entries, thing.opened_by)


def _is_setting(name: object, content: object) -> bool:
    return not str(name).startswith("__") and name != _BASE and not isinstance(content, Function | Module)


class ConfigFile:
    """One file. What it imports from other config files becomes nodes, whose keys it may assign as attributes."""

    def __init__(self, m: Machine, code: Code, kind: type[Node], depth: int) -> None:
        self.m, self.kind, self.depth = m, kind, depth
        self.folder = os.path.dirname(code.source.path)
        module = Module("config", os.path.splitext(code.source.path)[0], code.source.path)
        module.is_loaded = True
        self.variables = module.attributes
        self.scope = module.scope = Scope(module, code, self.variables.entries)
        self.base = kind()
        # Why it may have any further variable.
        self.opened_by: Value | None = None

    def evaluate(self) -> Node:
        m = self.m
        for statement in self.scope.code.tree.body:
            m.inside(self.scope, lambda: self._execute(statement))  # noqa: B023
        own = {name: one for name, one in self.variables.entries.items() if _is_setting(name, one)}
        nodes = _as_nodes(m, Dict(own), "", self.kind)
        assert isinstance(nodes, Node)
        if self.opened_by is not None:
            m.store(nodes.state, "open", self.opened_by)
        if _BASE not in self.variables.entries:
            return nodes
        self.base.merge_in(m, nodes)
        return self.base

    def _execute(self, statement: ast.stmt) -> None:
        m = self.m
        if (
            isinstance(statement, ast.With)
            and last_name(getattr(statement.items[0].context_expr, "func", None)) == "read_base"
        ):
            for inner in statement.body:
                self._import(inner) if isinstance(inner, ast.ImportFrom) else m.execute([inner])
        elif isinstance(statement, ast.ImportFrom) and statement.level:
            self._import(statement)
        elif isinstance(statement, ast.Assign) and last_name(statement.targets[0]) == _BASE:
            self._inherit(m.evaluate(statement.value))
        else:
            m.execute([statement])

    def _other(self, path: str | None) -> Node:
        if path is None or "::" in path:
            return self.kind(opened_by=Value.unknown(path or "the config's base"))
        return read_config_file(
            self.m, constant(os.path.normpath(os.path.join(self.folder, path))), self.kind, self.depth - 1
        )

    def _inherit(self, named: Thing) -> None:
        """Two bases never have the same key, so one that is not at hand takes nothing from another."""
        m = self.m
        for one in m.elements(named) or [] if isinstance(named, Sequence) else [named]:
            other = self._other(text_of(one))
            for name, content in other.entries.items():
                m.store(self.base.entries, name, content)
            if other.opened_by is not None:
                m.store(self.base.state, "open", other.opened_by)
        m.store(self.variables.entries, _BASE, self.base)

    def _import(self, node: ast.ImportFrom) -> None:
        m, dotted = self.m, node.module or ""
        if node.level:
            other = self._other(os.path.join(*[os.pardir] * (node.level - 1), *dotted.split(".")) + ".py")
        else:
            module = m.imports.find(dotted)
            other = self._other(
                os.path.relpath(module.path, self.folder or os.curdir) if module and module.path else None
            )
        for alias in node.names:
            if alias.name != "*":
                m.store(self.variables.entries, alias.asname or alias.name, m.or_unknown(other.get(m, alias.name)))
                continue
            self.opened_by = self.opened_by if other.opened_by is None else other.opened_by
            for name, content in other.entries.items():
                m.store(self.variables.entries, name, content)


def read_config_file(m: Machine, path: Value, kind: type[Node], depth: int = _DEEPEST) -> Node:
    """One that cannot be read may hold anything. Only the first file is looked for from the working folder."""
    text = read_file(m, path) if depth == _DEEPEST else read_beside(m, path)
    missing = kind(opened_by=Value.unknown(*text.needs or [str(path)]))
    if not isinstance(text, FileText) or not depth:
        return missing
    source = text.source
    if not source.path.endswith(".py"):
        loaded = load(m, text, plain_yaml, kind)
        return loaded if isinstance(loaded, Node) and _BASE not in loaded.entries else missing
    # `{{_base_.size}}` stands for the base's value. Blanks keep the columns as they are.
    plain = _BASE_REFERENCE.sub(r"  \1  ", source.text)
    try:
        code = parse(source if plain == source.text else Source(source.path, plain), m.invocation.workspace.files)
    except Unparsable:
        return missing
    return ConfigFile(m, code, kind, depth).evaluate()


def _config_names(*names: str) -> list[str]:
    return [f"{package}.*.{name}" for package in ("mmengine", "mmcv") for name in names]


@MODELS.function(*_config_names("Config.fromfile"))
def _from_file(m: Machine, call: Call) -> Thing:
    return read_config_file(m, call.value(0, "filename"), ConfigDict)


@MODELS.function(*_config_names("Config", "ConfigDict"))
def _config(m: Machine, call: Call) -> Thing:
    made, given = ConfigDict(), [one for one in (call.get(0, "cfg_dict"),) if not is_none(one)]
    made.do_update(m, Call(tuple(given), {} if given else call.keywords, call.is_open))
    return made


@MODELS.function("xtuner.tools.train.main")
def _train_with_xtuner(m: Machine, call: Call) -> Thing | None:
    """From xtuner/tools/train.py, 0.1. Under `--deepspeed` it keeps the config's batch and accumulation."""
    flags = read_flags(words_of(m, NONE), {"cfg_options": Arity.MANY}, others=Arity.OPTIONAL)
    if not flags.positionals or flags.opaque:
        return None
    config = read_config_file(m, flags.positionals[0].value(key="config"), ConfigDict)
    for flag in flags.flags:
        if flag.key == "cfg_options":
            m.call_method(config, "merge_from_dict", key_values(m, flag.words))
        elif flag.key == "launcher":
            config.put(m, "launcher", flag.value())
    if config.has(m, "framework") is True:
        return None
    return m.call_method(m.call(m.imports.external("mmengine.Runner.from_cfg"), Call((config,))), "train")


@MODELS.function("detectron2.*.LazyConfig.load")
def _load_lazy(m: Machine, call: Call) -> Thing | None:
    return read_config_file(m, call.value(0, "filename"), Config) if len(call.things) == 1 else None


@MODELS.function("detectron2.model_zoo.get_config", "detrex.*.get_config")
def _from_model_zoo(m: Machine, call: Call) -> Thing:
    """Only a checkout of the library has these files."""
    return read_config_file(m, m.compute("text", constant("configs/"), call.get(0)), Config)


@MODELS.function("detectron2.*.LazyConfig.apply_overrides")
def _apply_overrides(m: Machine, call: Call) -> Thing | None:
    config = call.get(0, "cfg")
    if not isinstance(config, Config):
        return None
    config.do_merge_with_dotlist(m, Call((call.get(1, "overrides"),)))
    return config


@MODELS.function("detectron2.*.LazyCall")
def _lazy_call(m: Machine, call: Call) -> Thing:
    def describe(m: Machine, given: Call) -> Thing:
        made = Config(opened_by=m.unknown() if given.is_open else None)
        made.merge_in(m, Dict({**given.keywords, "_target_": call.get(0, "target")}))
        return made

    return Native(describe)


MODELS.function("detectron2.*.instantiate")(instantiate)
