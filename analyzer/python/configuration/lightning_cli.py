"""LightningCLI builds the model, the data module and the Trainer from flags and config files.

From lightning/pytorch/cli.py, 1.9 to 2.6. A setting's key leaves out `init_args`, as the command line may.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, NamedTuple

from analyzer.python.configuration.annotations import read_annotation
from analyzer.python.configuration.commands import Parsed, as_default, hidden_by, record_parse, words_of
from analyzer.python.configuration.documents import load, read_argument, yaml_with_exponents
from analyzer.python.configuration.hydra import locate
from analyzer.python.configuration.omegaconf import Config, to_container
from analyzer.python.libraries import Models
from analyzer.python.libraries.system import read_file
from analyzer.python.runtime.classes import Class, Instance, namespace
from analyzer.python.runtime.containers import Dict, Sequence
from analyzer.python.runtime.functions import Function
from analyzer.python.runtime.objects import Call, Object, Thing, Unknown, is_none, scalar, text_of
from analyzer.python.terms import NONE, constant
from analyzer.settings.checker.keys import check_keys
from analyzer.settings.checker.verdict import Verdict
from analyzer.settings.flags import Arity, Flag, read_flags
from analyzer.settings.schema import Schema, Setting
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
_SUBCOMMANDS = ("fit", "validate", "test", "predict")
# A subclass that overrides one of these builds the run in its own way.
_BUILDING = ("init_parser", "setup_parser", "parse_arguments", "instantiate_classes", "_run_subcommand")


class Link(NamedTuple):
    sources: list[str]
    target: str
    compute: Thing
    is_on_instantiate: bool


class Arguments(Object):
    """The parser that a subclass adds to, and the tree of the settings so far."""

    def __init__(self) -> None:
        self.tree = Config()
        self.links: list[Link] = []
        # Whether each key of the model and the data module must be a parameter of the one class that it has had.
        self.is_plain = True

    def attribute(self, m: Machine, name: str) -> Thing:
        self.is_plain = self.is_plain and name in ("link_arguments", "set_defaults", "add_optimizer_args")
        return super().attribute(m, name)

    def escape(self, m: Machine, callee: Unknown) -> None:
        self.is_plain = False

    def set(self, m: Machine, key: str, content: Thing) -> None:
        is_unchecked = "dict_kwargs" in key
        parts = [part for part in key.split(".") if part and part not in ("init_args", "dict_kwargs")]
        key = ".".join(parts[1:] if parts[:1] == ["fit"] else parts)
        is_replaced = key.endswith("class_path") and self.tree.select(m, key) is not None
        self.is_plain = self.is_plain and not is_replaced and not is_unchecked
        if isinstance(content, Dict):
            if content.opened_by is not None:
                self.blur(m, key, content.opened_by)
            for name, inner in content.pairs(m).items():
                self.set(m, f"{key}.{name}", inner)
        elif key:
            self.tree.assign(m, key, content.but(key=key) if isinstance(content, Value) else content)

    def blur(self, m: Machine, key: str, reason: Value) -> None:
        """Something that is not known may set anything under this key."""
        if key:
            self.tree.assign(m, key, Config())
        m.forget([m.or_unknown(self.tree.select(m, key)) if key else self.tree], reason)

    def take_file(self, m: Machine, key: str, path: Value) -> None:
        loaded = to_container(m, Call((load(m, read_file(m, path), yaml_with_exponents, Config),)))
        self.set(m, key, loaded if isinstance(loaded, Dict) else Dict(opened_by=Value.unknown(*m.needs_of(loaded))))

    def take_flag(self, m: Machine, flag: Flag) -> None:
        value = flag.value()
        is_section = flag.key in ("model", "data", "trainer")
        if flag.key == "config":
            self.take_file(m, "", value)
        elif is_section and (not value.known or str(value).endswith((".yaml", ".yml", ".json"))):
            self.take_file(m, flag.key, value)
        else:
            content = read_argument(m, value)
            self.set(m, f"{flag.key}.class_path" if is_section and text_of(content) else flag.key, content)

    def do_set_defaults(self, m: Machine, call: Call) -> Thing:
        for given in (*call.args, Dict(call.keywords)):
            self.set(m, "", m.as_dict(given) or Dict(opened_by=m.unknown()))
        return NONE

    def do_add_argument(self, m: Machine, call: Call) -> Thing:
        key = (text_of(call.args[-1]) or "").lstrip("-").replace("-", "_") if call.args else ""
        self.set(m, key, as_default(call.get(None, "default"), key, m.here))
        return NONE

    def do_link_arguments(self, m: Machine, call: Call) -> Thing:
        source = call.get(0, "source")
        sources = [text_of(one) or "" for one in ([source] if text_of(source) else m.elements(source) or [NONE])]
        is_later = call.text(3, "apply_on") == "instantiate"
        self.links.append(Link(sources, call.text(1, "target") or "", call.get(2, "compute_fn"), is_later))
        return NONE


def _own_class(m: Machine, name: str) -> Thing:
    """A class path, or the bare name of a class that the program imports."""
    if "." in name:
        return m.or_unknown(locate(m, Call((constant(name),))))
    m.imports.load_all()
    entries = (module.attributes.entries.get(name) for module in m.imports.loaded)
    found = {id(one): one for one in entries if isinstance(one, Class)}
    return found.popitem()[1] if len(found) == 1 else Unknown(reason=f"the class {name}")


class Parameter(NamedTuple):
    default: Thing | None = None
    # Its type, if that is a dataclass of the project's.
    dataclass: Thing = NONE


class Signature(NamedTuple):
    parameters: dict[str, Parameter]
    # Whether the class takes nothing else.
    is_whole: bool


def _signature(m: Machine, cls: Thing) -> Signature:
    """jsonargparse follows `**kwargs` into the constructors of a class's ancestors."""
    found: dict[str, Parameter] = {}
    for owner in cls.own_lineage if isinstance(cls, Class) else ():
        function = owner.attributes.entries.get("__init__")
        if isinstance(function, Function):
            for one in function.parameters[1:]:
                kind = read_annotation(m, function.scope, one.annotation).cls
                nested = kind if kind and kind.all_fields else NONE
                found.setdefault(one.arg, Parameter(function.defaults.get(one.arg), nested))
            if function.node.args.kwarg is None:
                return Signature(found, is_whole=owner is cls and not function.is_wrapped)
    return Signature(found, is_whole=False)


def _build(m: Machine, section: Thing, cls: Thing = NONE) -> Thing:
    """The instance that a section describes. `cls` is its class unless it names another."""
    if isinstance(section, Sequence):
        return Sequence((_build(m, one) for one in section.content.known), is_open=section.content.is_open)
    if not isinstance(section, Dict):
        return section
    given = section.pairs(m)
    if isinstance(inner := given.pop("init_args", None), Dict):
        given |= inner.pairs(m)
    if (path := given.pop("class_path", None)) is not None:
        cls = _own_class(m, text) if (text := text_of(path)) else Unknown(reason=next(iter(m.needs_of(path)), ""))
    parameters = _signature(m, cls).parameters
    keywords = {str(name): _build(m, one, parameters.get(name, Parameter()).dataclass) for name, one in given.items()}
    if is_none(cls):
        return Dict(keywords, section.opened_by)
    return m.call(cls, Call((), keywords, section.opened_by is not None))


def _check_section(name: str, section: Dict, title: str, parameters: list[str]) -> Verdict:
    """A flag may be the beginning of a parameter's name, and a `+` after one appends to a list."""
    given = {
        f"{name}.{key}": value
        for key, value in section.entries.items()
        if isinstance(value, Value) and value.spans and key not in ("class_path", "help")
        if not any(one.startswith(str(key).removesuffix("+")) for one in parameters)
    }
    schema = Schema(title, tuple(Setting(f"{name}.{one}") for one in parameters))
    return check_keys(given, schema, check_values=False)


class Run:
    """What LightningCLI's constructor does. It keeps its results as attributes of `cli`."""

    def __init__(self, m: Machine, cli: Instance, call: Call) -> None:
        self.m, self.cli, self.call = m, cli, call
        self.arguments = Arguments()
        self.classes = {"model": call.get(0, "model_class"), "data": call.get(1, "datamodule_class")}
        self.classes["trainer"] = call.get(None, "trainer_class", m.imports.external("lightning.pytorch.Trainer"))

    def hook(self, name: str, *args: Thing) -> None:
        self.cli.special(self.m, name, *args)

    def parse(self) -> str | None:
        """Returns the subcommand."""
        m, arguments = self.m, self.arguments
        self._take_defaults()
        flags = read_flags(words_of(m, self.call.get(None, "args")), {}, aliases={"c": "config"}, others=Arity.ONE)
        if (hidden := hidden_by(flags)) is not None:
            arguments.blur(m, "", hidden)
        for flag in flags.flags:
            arguments.take_flag(m, flag)
        verdict = Verdict().joined(*(self._complete(name) for name in ("model", "data")))
        self._apply_links(arguments.tree, is_on_instantiate=False)
        title = os.path.basename(m.imports.main.path or "")
        record_parse(m, Parsed("LightningCLI", Schema(title, (), is_whole=False), verdict, flags))
        return next((word.text for word in flags.positionals if word.text in _SUBCOMMANDS), None)

    def _take_defaults(self) -> None:
        m, arguments = self.m, self.arguments
        if not is_none(defaults := self.call.get(None, "trainer_defaults")):
            arguments.set(m, "trainer", m.as_dict(defaults) or Dict(opened_by=m.unknown()))
        self.hook("add_arguments_to_parser", arguments)
        arguments.is_plain = arguments.is_plain and self.cli.cls.find(m, "add_core_arguments_to_parser") is None
        options = m.as_dict(self.call.get(None, "parser_kwargs")) or Dict()
        for part in (options, m.as_dict(options.get(m, "fit")) or Dict()):
            for path in m.elements(m.or_unknown(part.get(m, "default_config_files", Sequence()))) or ():
                arguments.take_file(m, "", scalar(path))

    def _complete(self, name: str) -> Verdict:
        """Checks a section's keys, and gives it the defaults of its class, so that links can read them."""
        m, tree = self.m, self.arguments.tree
        path = text_of(tree.select(m, f"{name}.class_path"))
        cls = _own_class(m, path) if path else self.classes[name]
        signature, section = _signature(m, cls), tree.get(m, name)
        verdict = Verdict()
        if signature.is_whole and self.arguments.is_plain and isinstance(section, Dict) and section.is_exact:
            verdict = _check_section(name, section, getattr(cls, "name", name), list(signature.parameters))
        for parameter, (default, _) in signature.parameters.items():
            key = f"{name}.{parameter}"
            if isinstance(default, Value) and tree.select(m, key) is None:
                self.arguments.set(m, key, as_default(default, key, m.here))
        return verdict

    def _apply_links(self, root: Dict, is_on_instantiate: bool) -> None:
        m = self.m
        for link in self.arguments.links:
            if link.is_on_instantiate == is_on_instantiate:
                found = tuple(self._look_up(root, source) for source in link.sources)
                linked = found[0] if is_none(link.compute) else m.call(link.compute, Call(found))
                target = link.target.replace(".init_args.", ".")
                self.arguments.tree.assign(m, target, linked)

    def _look_up(self, root: Dict, dotted: str) -> Thing:
        m = self.m
        thing: Thing = root
        for name in dotted.replace(".init_args.", ".").split("."):
            thing = m.or_unknown(thing.get(m, name)) if isinstance(thing, Dict) else m.attribute(thing, name)
        return thing

    def _section(self, name: str) -> Thing:
        m = self.m
        section = m.or_unknown(self.arguments.tree.get(m, name, Dict()))
        for value in section.pairs(m).values() if isinstance(section, Dict) else ():
            if isinstance(value, Value):
                m.note_setting(value)
        is_absent = isinstance(section, Dict) and section.has(m, "class_path") is False and is_none(self.classes[name])
        return NONE if is_absent else _build(m, section, self.classes[name])

    def instantiate(self) -> None:
        m, put = self.m, self.cli.attributes.put
        self._apply_links(Dict(opened_by=m.unknown()), is_on_instantiate=True)
        put(m, "datamodule", data := self._section("data"))
        self._apply_links(Dict({"data": data}, m.unknown()), is_on_instantiate=True)
        put(m, "model", self._section("model"))
        put(m, "trainer", self._section("trainer"))

    def start(self) -> None:
        m, put, tree = self.m, self.cli.attributes.put, self.arguments.tree
        subcommand = self.parse()
        put(m, "subcommand", constant(subcommand))
        put(m, "config", Config({subcommand: tree}) if subcommand else tree)
        self.hook("before_instantiate_classes")
        self.instantiate()
        self.hook("after_instantiate_classes")
        if subcommand == "fit":
            self.hook("before_fit")
            trainer, model, data = (m.attribute(self.cli, name) for name in ("trainer", "model", "datamodule"))
            m.call(m.attribute(trainer, "fit"), Call((model,), {"datamodule": data}))


@MODELS.function("lightning.*.LightningCLI", "pytorch_lightning.*.LightningCLI")
def _lightning_cli(m: Machine, call: Call) -> Thing | None:
    subclassed = [one for one in m.subclass_instances[-1:] if one.cls.foreign_bases]
    cli = subclassed[0] if subclassed else namespace(Dict(opened_by=m.unknown()))
    if call.is_open or any(cli.cls.find(m, name) is not None for name in _BUILDING):
        return None
    # What is built from here on is no part of the subclass.
    outer, m.subclass_instances = m.subclass_instances, []
    try:
        Run(m, cli, call).start()
    finally:
        m.subclass_instances = outer
    return Unknown("lightning.LightningCLI()", is_library=True) if subclassed else cli
