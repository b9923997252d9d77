"""A config file with `key=value` overrides, or flags alone. From `read_args` in hparams/parser.py, 0.8.3 to 0.9.5."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from analyzer.findings import Absence, Failure, Finding, locate
from analyzer.frameworks.llama_factory.keys import PACKAGE, stock_schema
from analyzer.frameworks.llama_factory.launcher import is_enabled, uses_megatron
from analyzer.frameworks.trainer.arguments import Arguments, read_arguments
from analyzer.frameworks.trainer.parsing import check_arguments
from analyzer.launch.model import Launch
from analyzer.planning.configs import read_config, repeated_key_failures
from analyzer.planning.eras import Era
from analyzer.planning.errors import INVALID_VALUE, failure, lacking_setting
from analyzer.planning.project_settings import project_settings
from analyzer.planning.warnings import SETTING_HAS_NO_EFFECT
from analyzer.settings.checker.command import read_command
from analyzer.settings.flags import is_flag
from analyzer.settings.hydra.dotlist import read_dot_list
from analyzer.shell.model import Word
from analyzer.source import HOLE
from analyzer.values import Value

_UNUSED = "not used by the HfArgumentParser"


def config_word(words: Sequence[Word]) -> Word | None:
    is_named = words and not is_flag(words[0]) and words[0].text.endswith((".yaml", ".yml", ".json", HOLE))
    return words[0] if is_named else None


class CommandLine:
    """`is_stock` is false for an entry script that may parse settings of its own."""

    def __init__(self, launch: Launch, words: Sequence[Word], is_stock: bool) -> None:
        self._config = config_word(words)
        self._is_stock = is_stock
        self._overrides: Sequence[Word] = ()
        self._refusals: list[Failure] = []
        self._repeated: list[Failure] = []
        self.findings: list[Finding] = []
        is_lenient = is_enabled(launch, "ALLOW_EXTRA_ARGS") is not False
        stock = stock_schema()
        recipe = self._read_file(launch, self._config, words[1:], is_lenient) if self._config else None
        written = recipe.recipe if recipe else [flag.key for flag in read_command(words, stock).flags]
        self.project = project_settings(stock, written, launch.workspace, "src/llamafactory/hparams")
        schema = self.project.schema.but(is_whole=is_stock)
        arguments = recipe or read_arguments(launch, words, None, schema, ())
        self.settings, self.unreadable = arguments.settings, arguments.failures
        if not words:
            self.settings.gaps = ("the command's arguments",)
        # Megatron's adapter and KTransformers bring training arguments of their own.
        is_lenient |= uses_megatron(launch) or "use_kt" in self.settings
        parsing = check_arguments(launch, arguments, None, schema).allowing_forks()
        self.parsing = None if is_lenient else self.project.weigh(parsing)

    def _read_file(self, launch: Launch, path: Word, rest: Sequence[Word], is_lenient: bool) -> Arguments:
        config = read_config(path.value(key="config"), launch.workspace)
        # A word that is not known may be no file at all, and the flags after it the real settings.
        if path.text == HOLE and any(map(is_flag, rest)):
            arguments = read_arguments(launch, rest, None, stock_schema(), ())
            arguments.settings.gaps = config.gaps
            return Arguments(arguments.settings)
        self._repeated = repeated_key_failures(config.document, "OmegaConf")
        self._overrides = [word for word in rest if "=" in word.text and not is_flag(word)]
        if flags := [word for word in rest if is_flag(word)]:
            self._refuse_flag(flags[0], rest, is_lenient)
        elif any("local-rank" in word.text for word in launch.injected) or launch.launcher == "deepspeed":
            self._refuse_rank(launch, path)
        settings = read_dot_list(self._overrides, config.document, launch.command.environment, config.gaps)
        recipe = {key.partition(".")[0]: value for key, value in settings.given.items()}
        return Arguments(settings, recipe=recipe, failures=config.failures, is_recipe_strict=True)

    def _refuse_flag(self, flag: Word, words: Sequence[Word], is_lenient: bool) -> None:
        name, equals, text = flag.text.partition("=")
        following = words[words.index(flag) + 1 :][:1]
        if not equals:
            text = following[0].text if following and not is_flag(following[0]) else "true"
        help = [f"write {name.lstrip('-').replace('-', '_')}={text.replace(HOLE, 'VALUE')}"]
        why = "comes after a config file, where only key=value overrides a setting"
        if is_lenient:
            self.findings.append(SETTING_HAS_NO_EFFECT.finding(f"{name} {why}", locate(flag.value()), help))
            return
        signatures = (f"'{name}'", ".yaml'", ".yml'", "arguments are required")
        found = lacking_setting(name, flag.value(), why, signatures, absence=None, certain=self._is_stock, help=help)
        self._refusals.append(found)

    def _refuse_rank(self, launch: Launch, path: Word) -> None:
        if "no_local_rank" not in launch.options:
            why = "is not read, since the launcher puts --local_rank before it and a config file must come first"
            help = ["start it with torchrun or llamafactory-cli"]
            signatures = (_UNUSED, "arguments are required")
            self._refusals.append(
                lacking_setting(path.text, path.value(), why, signatures, absence=None, certain=False, help=help)
            )

    def failures(self, era: Era) -> Iterator[Failure]:
        """What is refused beyond the settings that `parsing` knows."""
        yield from self._refusals
        if self._overrides and era.before(PACKAGE, "0.9.3"):
            word = self._overrides[0]
            yield lacking_setting(
                f"the override {word.text.partition('=')[0]}",
                word.value(key="overrides"),
                "needs llamafactory 0.9.3 or newer",
                (".yaml'", ".yml'", "arguments are required"),
                absence=Absence.TOO_NEW,
                certain=self._is_stock,
                help=["move it into the config file"],
            )
        if self._config is not None:
            yield from self._file_failures(self._config, era)

    def _file_failures(self, path: Word, era: Era) -> Iterator[Failure]:
        if path.text.endswith(".json"):
            if era.within(PACKAGE, "0.9.5", "0.9.6"):
                message = "llamafactory 0.9.5 cannot read a JSON config"
                signatures = ["object has no attribute 'read'"]
                help = ["rename it to end in .yaml: JSON is valid YAML"]
                yield failure(INVALID_VALUE, message, [path.value(key="config")], signatures, help=help, suggest=False)
            return
        # Earlier releases load the file with PyYAML, which keeps the last value.
        if self._repeated and era.since(PACKAGE, "0.9.4"):
            yield from self._repeated
        rate = self.settings.given.get("learning_rate")
        match = re.fullmatch(r"(\d+)([eE]-\d+)", rate.data) if rate is not None and isinstance(rate.data, str) else None
        if rate is not None and match and era.before(PACKAGE, "0.9.4"):
            yield _text_rate(rate, f"{match[1]}.0{match[2]}")


def _text_rate(rate: Value, mended: str) -> Failure:
    message = f"YAML reads learning_rate {rate} as text, since it has no decimal point: write {mended}"
    return failure(INVALID_VALUE, message, [rate], ["instances of 'float' and 'str'"], suggest=False)
