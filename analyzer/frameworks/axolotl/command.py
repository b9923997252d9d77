"""axolotl's command line and config. From cli/main.py, cli/config.py and cli/utils/train.py, 0.5.2 to 0.21."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

from analyzer.findings import Failure, locate
from analyzer.frameworks.axolotl import COMMAND
from analyzer.launch import accelerate, torchrun
from analyzer.launch.copies import plain_layout
from analyzer.launch.model import Launch, Layout
from analyzer.planning.configs import read_config
from analyzer.planning.errors import lacking_setting
from analyzer.planning.warnings import SETTING_HAS_NO_EFFECT
from analyzer.settings.documents import flatten
from analyzer.settings.flags import Arity, Flag, is_flag, read_flags
from analyzer.settings.store import Settings
from analyzer.shell.model import Word
from analyzer.source import HOLE
from analyzer.values import Value

MODULE = "axolotl.cli.train"
ACCUMULATION = "gradient_accumulation_steps"
_ARITIES = {"accelerate": Arity.SWITCH, "no_accelerate": Arity.SWITCH}
# The flags that `axolotl train` hands on to accelerate.
_FOR_ACCELERATE = ("num_processes", "main_process_port")


def read_command(launch: Launch) -> tuple[Launch, Settings]:
    """The launch with the processes that it starts, and the config under its flags."""
    is_cli = launch.launcher == COMMAND or launch.recipe is not None
    words = launch.arguments[1:] if launch.launcher == COMMAND else launch.arguments
    cut = next((index for index, word in enumerate(words) if word.text == "--"), len(words))
    path = _config_word(words[:cut])
    own = [word for word in words[:cut] if word is not path]
    flags = read_flags(own, _ARITIES, abbreviations=False, others=Arity.OPTIONAL).flags
    named = next((flag.value() for flag in flags if flag.key == "config"), Value.unknown("the config file"))
    config = read_config(named if path is None else path.value(key="config"), launch.workspace)
    settings = Settings({} if config.document is None else _entries(config.document), config.gaps)
    strays = [flag for flag in flags if is_cli and "_" in flag.spelling]
    for flag in flags:
        if flag not in strays:
            settings.put(*_assignment(flag))
    launch = launch.failing(*config.failures)
    if not is_cli:
        return launch, settings
    if "sweep" in settings:
        settings = Settings(gaps=("the values of the sweep",))
    return _start(launch, settings, strays, [*_handed_on(flags, strays), *words[cut + 1 :]]), settings


def _entries(document: Value) -> dict[str, Value]:
    """An empty value is unset. Only for the accumulation does that differ from leaving the key out."""
    given = {key: _unless_template(value) for key, value in flatten(document).items()}
    kept = {ACCUMULATION} if given.get("batch_size", Value(None)).data is not None else set()
    return {key: value for key, value in given.items() if value.data is not None or not value.known or key in kept}


def _assignment(flag: Flag) -> tuple[str, Value]:
    if flag.key.startswith("no_") and not flag.words:
        return flag.key[3:], flag.value().but(data=False)
    return flag.key.replace("__", "."), flag.value()


def _handed_on(flags: Sequence[Flag], strays: Sequence[Flag]) -> list[Word]:
    return [word for flag in flags if flag.key in _FOR_ACCELERATE and flag not in strays for word in _spelt(flag)]


def _unless_template(value: Value) -> Value:
    """A config that holds `${NAME}` is a template that another program completes. So may one be that holds `auto`.

    Where axolotl takes `auto` itself, the hardware decides what it stands for.
    """
    is_open = isinstance(value.data, str) and re.fullmatch(r"\$\{\w+\}|auto", value.data)
    return Value.unknown(f"the value of {value}", spans=value.spans) if is_open else value


def _config_word(words: Sequence[Word]) -> Word | None:
    if words and not is_flag(words[0]):
        return words[0]
    free = (word for before, word in pairwise(words) if before.text not in ("--cloud", "--sweep") and not is_flag(word))
    return next((word for word in free if word.text.endswith((".yml", ".yaml"))), None)


def _spelt(flag: Flag) -> list[Word]:
    return [flag.word] if "=" in flag.word.text else [flag.word, *flag.words]


def _start(launch: Launch, settings: Settings, strays: Sequence[Flag], options: list[Word]) -> Launch:
    """click knows only the dashed flags, and leaves the `strays` to the launcher."""
    kind = str(settings.get("launcher")) if "launcher" in settings else "accelerate"
    if "accelerate" in settings and not settings.switch("accelerate"):
        kind = "python"
    if "cloud" in settings or settings.switch("use_ray") or kind not in ("accelerate", "torchrun", "python"):
        return launch._replace(layout=Layout.unknown("the number of processes"))
    known = {"accelerate": accelerate.FLAGS, "torchrun": torchrun.FLAGS}.get(kind, {})
    for flag in strays:
        help = [f"write {flag.spelling.replace('_', '-')}"]
        if flag.key in known:
            options += _spelt(flag)
        if kind == "python" or (flag.key in known and flag.key == ACCUMULATION):
            message = f"`axolotl train` knows its flags only with dashes, so {flag.spelling} does not change the config"
            launch = launch.noting(SETTING_HAS_NO_EFFECT.finding(message, locate(flag.value()), help, subject=flag.key))
        elif flag.key not in known and HOLE not in flag.key:
            launch = launch.failing(_refusal(flag, kind, help))
    if kind == "python":
        return launch._replace(layout=plain_layout(launch))
    words = [*options, *(Word(text, launch.program.span) for text in ("-m", MODULE))]
    started = accelerate.read(launch, words) if kind == "accelerate" else torchrun.read(launch, words)
    return started._replace(program=launch.program, is_module=False, arguments=launch.arguments)


def _refusal(flag: Flag, launcher: str, help: list[str]) -> Failure:
    why = f"is refused: `axolotl train` knows its flags only with dashes, and hands the others to {launcher}"
    signatures = ("unrecognized arguments", "No such option")
    return lacking_setting(flag.spelling, flag.value(), why, signatures, absence=None, certain=True, help=help)
