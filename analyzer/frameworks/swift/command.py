"""ms-swift's command line, its config file, and the torchrun that it starts. From swift/cli/main.py, 3.0 to 4.6."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from analyzer.findings import Failure, Finding, Location, locate
from analyzer.frameworks.swift import COMMANDS, METHODS
from analyzer.frameworks.trainer.arguments import read_recipe, recipe_path
from analyzer.launch import torchrun
from analyzer.launch.model import Launch, Layout
from analyzer.planning.flag_values import hidden_flags
from analyzer.planning.warnings import SETTING_HAS_NO_EFFECT
from analyzer.settings.flags import Arity, is_flag, read_flags
from analyzer.settings.store import Settings
from analyzer.shell.model import Word
from analyzer.shell.programs import program_name
from analyzer.values import Origin, Value, parse_number

PROCESSES = "NPROC_PER_NODE"
_VARIABLES = (PROCESSES, "NNODES", "NODE_RANK", "MASTER_ADDR", "MASTER_PORT")
_ENTRY = r"(?:^|[/.])swift[/.]cli[/.](_megatron[/.])?(sft|pt|rlhf)(?:\.py)?$"
WHOLE_NUMBERS = frozenset(
    "per_device_train_batch_size per_device_eval_batch_size gradient_accumulation_steps max_steps max_epochs "  # noqa: SIM905
    "num_generations num_iterations steps_per_generation generation_batch_size sequence_parallel_size "
    "micro_batch_size global_batch_size train_iters lr_warmup_iters lr_decay_iters tensor_model_parallel_size "
    "pipeline_model_parallel_size context_parallel_size expert_model_parallel_size".split()
)
# argparse also takes the beginning of a name. `sequence_parallel` is no such beginning, but a flag of its own.
_PLANNED = dict.fromkeys((*WHOLE_NUMBERS, "num_train_epochs", "split_dataset_ratio", "sequence_parallel"), Arity.ONE)


class Route(NamedTuple):
    is_megatron: bool
    method: str
    words: tuple[Word, ...]


class Command(NamedTuple):
    launch: Launch
    settings: Settings
    words: tuple[Word, ...]
    # The config file, and its entries less its variables.
    path: Value | None
    recipe: Mapping[str, Value]
    failures: tuple[Failure, ...]


def route(launch: Launch) -> Route | None:
    """None for a command that does not train."""
    words = launch.arguments
    if launch.has_settings_only:
        return Route(False, "sft", words)
    # Under another launcher, as in `torchrun $(which swift) sft`, the command is the program.
    command = launch.launcher if launch.launcher in COMMANDS or launch.is_module else program_name(launch.program.text)
    if command in COMMANDS:
        is_training = bool(words) and words[0].text in METHODS and not {"-h", "--help"} & {w.text for w in words}
        return Route(command == "megatron", words[0].text, words[1:]) if is_training else None
    match = re.search(_ENTRY, launch.program.text)
    return Route(bool(match[1]), match[2], words) if match else None


def is_recipe(recipe: Mapping[str, Value]) -> bool:
    """The configs of `swift infer` and `swift sample` name a model and data too. Ray's has a section for each role."""
    is_named = all(key in recipe and not isinstance(recipe[key].data, dict) for key in ("model", "dataset"))
    is_for_ray = "train" in recipe or "colocate_groups" in recipe
    return (
        is_named
        and not is_for_ray
        and not recipe.keys().isdisjoint(("train_type", "tuner_type", "rlhf_type", *WHOLE_NUMBERS))
    )


def read_command(launch: Launch) -> Command:
    found = route(launch)
    words = found.words if found else ()
    flags = read_flags(words, _PLANNED | _lone_values(words))
    settings = Settings(gaps=hidden_flags(flags) if found else (f"the settings that {launch.program.text} makes",))
    failures: list[Failure] = []
    recipe: dict[str, Value] = {}
    if (path := recipe_path(words)) is not None:
        entries, gaps, unread = read_recipe(launch, path)
        recipe, settings.gaps = dict(entries), (*settings.gaps, *gaps)
        failures += unread
    variables = recipe.pop("ENV", Value(None)).data
    given = [(flag.key, flag.value()) for flag in flags.flags]
    # `--config` appends the file's entries to the command, and a leading path is replaced by them.
    is_appended = any(key == "config" for key, _ in given)
    for key, value in (*given, *recipe.items()) if is_appended else (*recipe.items(), *given):
        settings.put(key, value)
    if is_appended:
        launch = launch.noting(*_beaten_flags(dict(given), recipe))
    if launch.launcher in COMMANDS or launch.has_settings_only:
        launch = _started(launch, settings, variables if isinstance(variables, dict) else {})
    elif launch.launcher == "python" and launch.layout.world_size.data == 1:
        launch = launch.noting(*_bypassed_count(launch))
    return Command(launch, settings, words, path, recipe, tuple(failures))


def _beaten_flags(given: Mapping[str, Value], recipe: Mapping[str, Value]) -> Iterator[Finding]:
    for key, value in given.items():
        winner = recipe.get(key, Value.unknown())
        is_same = any(read(str(value).lower()) == read(str(winner).lower()) is not None for read in (str, parse_number))
        if value.known and winner.known and not is_same:
            yield SETTING_HAS_NO_EFFECT.finding(
                f"the --config file's entries come after the flags, so {key} is {winner} and not {value}",
                [*locate(value, "has no effect"), *locate(winner, "wins")],
                ["change it in the file, or take it out of there"],
                subject=key,
            )


def _lone_values(words: tuple[Word, ...]) -> dict[str, Arity]:
    """A flag with a known value takes no unknown word after it, which more likely holds further flags."""
    triples = zip(words, words[1:], words[2:], strict=False)
    lone = (
        flag
        for flag, value, more in triples
        if is_flag(flag) and value.known and len(more.text) == 1 and not more.known
    )
    return {flag.text.lstrip("-"): Arity.ONE for flag in lone if not flag.text.endswith("dataset")}


def _started(launch: Launch, settings: Settings, preset: Mapping[str, Value]) -> Launch:
    environment, visible = launch.command.environment, launch.layout.visible_gpus
    variables = dict(preset) | {name: environment[name].value() for name in _VARIABLES if name in environment}
    if "use_ray" in settings and settings.switch("use_ray") is not False:
        settings.gaps += ("the settings of Ray's worker groups",)
        return launch._replace(layout=Layout.unknown("the processes that Ray starts"))
    if not variables.keys().isdisjoint(_VARIABLES[:2]):
        return torchrun.configure(
            launch._replace(takes_variables=True), Settings({name.lower(): value for name, value in variables.items()})
        )
    if not launch.has_command and visible.known:
        return launch._replace(layout=Layout.of(Value(1, Origin.DEFAULT), visible, visible))
    if not launch.has_command or (settings.gaps and recipe_path(launch.arguments[1:]) is not None):
        return launch._replace(layout=Layout.unknown(PROCESSES)._replace(visible_gpus=visible))
    return launch.assuming(f"that {PROCESSES} is not set outside the script").noting(*_unseen_count(launch))


def _unseen_count(launch: Launch) -> Iterator[Finding]:
    command = launch.command
    for name, word in (*command.environment.items(), *command.unexported.items()):
        if name.upper() == PROCESSES and (parse_number(word.text) or 0) > 1:
            cause = f"{name} is not exported" if name == PROCESSES else f"ms-swift reads {PROCESSES}, not {name}"
            yield SETTING_HAS_NO_EFFECT.finding(
                f"{cause}, so one process trains instead of {word.text}",
                [Location(word.span, "has no effect"), Location(command.span, "starts one process")],
                [f"write `export {PROCESSES}={word.text}`, or put that assignment on the command's own line"],
                subject=PROCESSES,
            )
            return


def _bypassed_count(launch: Launch) -> Iterator[Finding]:
    word = launch.command.environment.get(PROCESSES)
    if word and (parse_number(word.text) or 0) > 1:
        yield SETTING_HAS_NO_EFFECT.finding(
            f"only the `swift` and `megatron` commands read {PROCESSES}, so one process trains instead of {word.text}",
            [Location(word.span, "has no effect"), Location(launch.program.span, "starts one process")],
            ["start it with that command, or with torchrun"],
            subject=PROCESSES,
        )
