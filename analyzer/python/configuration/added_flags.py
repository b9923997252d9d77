"""Libraries that add flags to a program's argparse parser, or extend it."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from analyzer.python.configuration.argparse import Outcome, Parser, parser_in
from analyzer.python.configuration.commands import words_of
from analyzer.python.configuration.documents import load, read_argument, read_beside, yaml_with_exponents
from analyzer.python.configuration.hf_parser import guessed
from analyzer.python.configuration.nodes import Node
from analyzer.python.configuration.options import SWITCHES, TRUTH, Option
from analyzer.python.libraries import Models
from analyzer.python.libraries.system import FileText, read_file
from analyzer.python.runtime.classes import namespace
from analyzer.python.runtime.containers import Dict
from analyzer.python.runtime.objects import Call, Native, Thing, is_none, name_of, scalar, text_of
from analyzer.python.terms import FALSE, NONE, TRUE, constant
from analyzer.settings.flags import read_flags
from analyzer.settings.tables import load_table
from analyzer.shell.model import Word
from analyzer.source import HOLE
from analyzer.values import Origin, Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
# Those of Lightning 1.x that decide the run. `distributed_backend` was the name of `strategy` up to 1.4.
_TRAINER_DEFAULTS = {
    **dict.fromkeys(("gpus", "devices", "accelerator", "strategy", "distributed_backend", "max_time", "max_epochs")),
    **dict.fromkeys(("accumulate_grad_batches", "limit_train_batches")),
    **dict.fromkeys(("replace_sampler_ddp", "use_distributed_sampler"), True),
    **dict.fromkeys(("fast_dev_run", "overfit_batches"), False),
    "num_nodes": 1,
    "max_steps": -1,
}
# Programs compare two parses to find the flags that were given, so this must be known. No check rests on it.
_OTHER_DEFAULT = Value(None, Origin.ASSUMED)
_ENTRY = re.compile(r"\s*(?:--)?([\w-]+)(?:\s*[=:]\s*|\s+)([^#;]*)")


@MODELS.function("deepspeed.add_config_arguments")
def _add_deepspeed_flags(m: Machine, call: Call) -> Thing | None:
    parser = parser_in(call.get(0, "parser"))
    for name in ("deepspeed", "deepscale", "deepspeed_mpi") if parser else ():
        m.call(
            m.attribute(call.get(0), "add_argument"), Call((constant(f"--{name}"),), {"action": constant("store_true")})
        )
    for name in ("deepspeed_config", "deepscale_config") if parser else ():
        m.call_method(call.get(0), "add_argument", constant(f"--{name}"))
    return call.get(0, "parser") if parser else None


@MODELS.function("pytorch_lightning.*.Trainer.add_argparse_args", "lightning.*.Trainer.add_argparse_args")
def _add_trainer_flags(m: Machine, call: Call) -> Thing | None:
    parser = parser_in(call.get(0, "parent_parser"))
    if parser is None:
        return None
    parser.has_other_flags = True
    table = load_table("frameworks/lightning/schema.json").schema("", "trainer")
    read = Native(lambda m, given: read_argument(m, given.value(0)))
    for name in dict.fromkeys((*_TRAINER_DEFAULTS, *(key.removeprefix("trainer.") for key in table.settings))):
        if (f"--{name}",) in parser.options.entries:
            # The program has declared it, so its release of Lightning does not.
            continue
        default = constant(_TRAINER_DEFAULTS[name]) if name in _TRAINER_DEFAULTS else _OTHER_DEFAULT
        parser.add(m, Option(name, (f"--{name}",), m.here, nargs="?", converter=read, default=default, const=TRUE))
    return call.get(0, "parent_parser")


class FileParser(Parser):
    """One with flags that name config files."""

    def __init__(self, m: Machine, call: Call) -> None:
        super().__init__(m, call)
        self.has_other_flags = True
        self.file_options: list[Option] = []
        if not is_none(call.get(None, "default_config_files")):
            self.do_set_defaults(m, Call(is_open=True))


class ConfigArgParser(FileParser):
    """ConfigArgParse's. The entries of the file that a flag names count as flags before the command's own."""

    def do_add_argument(self, m: Machine, call: Call, group: object = None) -> Thing:
        option = super().do_add_argument(m, call, group)
        is_file = any(call.value(None, name, FALSE).data for name in ("is_config_file", "is_config_file_arg"))
        if is_file and isinstance(option, Option):
            self.file_options.append(option)
        return option

    do_add = do_add_argument

    def parse(self, m: Machine, words: list[Word], is_strict: bool, values: Dict) -> Outcome:  # type: ignore[override]
        first = super().parse(m, words, False, Dict()).values
        paths = [m.or_unknown(first.get(m, option.dest, NONE)) for option in self.file_options]
        entries = [word for path in paths if not is_none(path) for word in self._entries(m, path)]
        return super().parse(m, [*entries, *words], is_strict, values)

    def _entries(self, m: Machine, path: Thing) -> list[Word]:
        # The file often ends in `.txt`, which `open` takes for data.
        found = m.invocation.workspace.find(text_of(path) or "") if text_of(path) else None
        text = read_beside(m, constant(found)) if found else Value.unknown(text_of(path) or "the config file")
        if not isinstance(text, FileText):
            return [Word(HOLE, m.here, needs=text.needs)]
        switches = {one for option, _ in self.declared() if option.action in SWITCHES for one in option.spellings}
        words = []
        for index, line in enumerate(text.source.lines):
            if entry := _ENTRY.match(line):
                texts = _as_arguments(f"--{entry[1]}", entry[2].strip(), switches)
                words += [Word(one, text.source.line_span(index)) for one in texts]
        return words


def _as_arguments(flag: str, value: str, switches: set[str]) -> list[str]:
    if flag in switches:
        return [flag] if value.lower() in ("true", "yes", "1") else []
    if value.startswith("["):
        return [flag, *(item.strip(" \"'") for item in value.strip("[]").split(","))]
    return [flag + "=" + value.strip("\"'")] if value else []


MODELS.function("configargparse.ArgumentParser", "configargparse.ArgParser")(ConfigArgParser)


class YamlParser(FileParser):
    """jsonargparse's, once called yamlargparse. A flag names a YAML file, and a dotted name nests its value."""

    def do_add_argument(self, m: Machine, call: Call, group: object = None) -> Thing:
        action = call.get(None, "action")
        is_file = name_of(action).endswith("ActionConfigFile") or text_of(action) == "config"
        keywords = {name: one for name, one in call.keywords.items() if name != "action" or not is_file}
        option = super().do_add_argument(m, call._replace(keywords=keywords), group)
        if isinstance(option, Option):
            option.is_required = False
            option.converter = TRUTH if name_of(option.converter) == "bool" else option.converter
            self.file_options += [option] if is_file else []
        return option

    def parse(self, m: Machine, words: list[Word], is_strict: bool, values: Dict) -> Outcome:  # type: ignore[override]
        outcome = super().parse(m, words, is_strict, values)
        flags, tree = outcome.parsed.flags.flags, Node()
        # Defaults come first. Flags and files then apply from left to right.
        for key, thing in values.pairs(m).items():
            tree.assign(m, str(key), thing)
        for flag in (flag for flag in flags if flag.known and flag.key in values.entries):
            if any(flag.key == option.dest for option in self.file_options):
                loaded = load(m, read_file(m, flag.value()), yaml_with_exponents)
                tree.merge_in(m, m.as_dict(loaded) or Dict(opened_by=scalar(loaded)))
            else:
                tree.assign(m, flag.key, m.read(values.entries, flag.key))
        values.update(m, tree)
        m.store(values.state, "open", Value.unknown("the arguments that the parser takes from a class"))
        return outcome


MODELS.function("yamlargparse.ArgumentParser", "jsonargparse.ArgumentParser")(YamlParser)


@MODELS.function("prefigure.*.get_all_args")
def _flags_of_a_file(m: Machine, call: Call) -> Thing:
    """Its flags and their defaults are the entries of an INI file, which is not read."""
    flags = read_flags(words_of(m, NONE), {}).flags
    values = Dict({flag.key: guessed(flag) for flag in flags}, Value.unknown("the defaults that prefigure reads"))
    return namespace(values)
