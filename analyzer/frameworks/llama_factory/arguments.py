"""A config file with `key=value` overrides, or flags alone. From `read_args` in hparams/parser.py, 0.8.3 to 0.9.5."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from analyzer.errors import nearest_names
from analyzer.findings import Absence, Failure, Finding, locate
from analyzer.frameworks.llama_factory.keys import PACKAGE, declared_keys, key_table
from analyzer.frameworks.llama_factory.launcher import is_enabled, uses_megatron
from analyzer.frameworks.trainer.arguments import Arguments, read_arguments
from analyzer.frameworks.trainer.parsing import Parsing
from analyzer.launch.model import Launch
from analyzer.planning.configs import read_config
from analyzer.planning.eras import Era
from analyzer.planning.errors import INVALID_VALUE, failure, lacking_setting
from analyzer.planning.warnings import SETTING_HAS_NO_EFFECT
from analyzer.settings.flags import is_flag
from analyzer.settings.hydra.dotlist import read_dot_list
from analyzer.shell.model import Word
from analyzer.source import HOLE
from analyzer.values import Value

_UNUSED = "not used by the HfArgumentParser"
# A name that is longer or shorter than a known one by more letters than this has another word in it.
_MOST_SLIPPED = 2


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
        self.findings: list[Finding] = []
        is_lenient = is_enabled(launch, "ALLOW_EXTRA_ARGS") is not False
        table = key_table()
        if self._config is None:
            arguments = read_arguments(launch, words, None, table, ())
            written = {flag.key: (flag.spelling, flag.value()) for flag in arguments.flags}
        else:
            arguments = self._read_file(launch, self._config, words[1:], is_lenient)
            written = {key: (key, value) for key, value in arguments.recipe.items()}
        self.settings, self.unreadable = arguments.settings, arguments.failures
        if not words:
            self.settings.gaps = ("the command's arguments",)
        # Megatron's adapter and KTransformers bring training arguments of their own.
        is_lenient |= uses_megatron(launch) or "use_kt" in self.settings
        # Settings that no release has: a defect, or a fork's.
        self.foreign = {
            key: named
            for key, named in written.items()
            if key.removeprefix("no_") not in table.histories and key not in table.histories and HOLE not in key
        }
        # A copy in the project says for itself what it accepts, whatever its version number.
        self._declared = declared_keys(launch.workspace)
        self.is_forked = any(key in self._declared for key in self.foreign)
        unchecked = self._declared | self.foreign.keys()
        known = arguments._replace(
            flags=[flag for flag in arguments.flags if flag.key not in unchecked],
            recipe={key: value for key, value in arguments.recipe.items() if key not in unchecked},
        )
        self.parsing = None if is_lenient else Parsing(launch, known, None, table, is_stock)

    def _read_file(self, launch: Launch, path: Word, rest: Sequence[Word], is_lenient: bool) -> Arguments:
        config = read_config(path.value(key="config"), launch.workspace)
        # A word that is not known may be no file at all, and the flags after it the real settings.
        if path.text == HOLE and any(map(is_flag, rest)):
            arguments = read_arguments(launch, rest, None, key_table(), ())
            arguments.settings.gaps = config.gaps
            return Arguments(arguments.settings)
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
        why = "stands after a config file, where only key=value overrides a setting"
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
        for key, (name, value) in self.foreign.items() if self.parsing and self._is_stock else ():
            if key in self._declared:
                continue
            nearest = nearest_names(key, key_table().histories.keys(), cutoff=0.85)[:1]
            help = [f"did you mean {one}?" for one in nearest] or ["only a fork or a newer release accepts it"]
            # Forks add settings, and keep the version number. A near miss is a defect all the same.
            is_slip = any(abs(len(key) - len(one)) <= _MOST_SLIPPED for one in nearest)
            is_sure = is_slip and era.allowed[PACKAGE].high <= (0, 9, 6)
            why = "is not a setting of LLaMA-Factory"
            signatures = (f"'{name}'", f"'{name}=")
            yield lacking_setting(name, value, why, signatures, absence=None, certain=is_sure, help=help)

    def _file_failures(self, path: Word, era: Era) -> Iterator[Failure]:
        if path.text.endswith(".json"):
            if era.within(PACKAGE, "0.9.5", "0.9.6"):
                message = "llamafactory 0.9.5 cannot read a JSON config"
                signatures = ["object has no attribute 'read'"]
                help = ["rename it to end in .yaml: JSON is valid YAML"]
                yield failure(INVALID_VALUE, message, [path.value(key="config")], signatures, help=help, suggest=False)
            return
        rate = self.settings.given.get("learning_rate")
        match = re.fullmatch(r"(\d+)([eE]-\d+)", rate.data) if rate is not None and isinstance(rate.data, str) else None
        if rate is not None and match and era.before(PACKAGE, "0.9.4"):
            yield _text_rate(rate, f"{match[1]}.0{match[2]}")


def _text_rate(rate: Value, mended: str) -> Failure:
    message = f"YAML reads learning_rate {rate} as text, since it has no decimal point: write {mended}"
    return failure(INVALID_VALUE, message, [rate], ["instances of 'float' and 'str'"], suggest=False)
