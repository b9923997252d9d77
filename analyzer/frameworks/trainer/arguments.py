"""A Trainer launch's settings, merged in HfArgumentParser's and TrlParser's order."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from analyzer.findings import Failure
from analyzer.launch.model import Launch
from analyzer.planning.configs import read_config
from analyzer.planning.flag_values import own_settings
from analyzer.python.program import Call, Program
from analyzer.settings.checker.command import declarations_of, read_command
from analyzer.settings.flags import Arity, Flag, Flags, is_flag, read_flags
from analyzer.settings.schema import Schema, Setting
from analyzer.settings.store import Settings
from analyzer.shell.model import Word
from analyzer.values import Origin, Value

_BATCH_KEYS = ("per_device_train_batch_size", "gradient_accumulation_steps")
_RECIPE_ENDINGS = (".yaml", ".yml", ".json")


class Arguments(NamedTuple):
    settings: Settings
    # What the library's parser is given; nothing where the entry script builds its config itself.
    flags: Flags = Flags((), (), ())
    recipe: dict[str, Value] = {}  # noqa: RUF012
    failures: Sequence[Failure] = ()
    # Whether every release refuses a key of the recipe that it lacks, as it does a flag.
    is_recipe_strict: bool = False
    # What the entry script passes to one of the library's own config classes.
    keywords: dict[str, Value] = {}  # noqa: RUF012


def recipe_path(words: Sequence[Word]) -> Value | None:
    """TrlParser's `--config FILE`, or the lone file that Trainer's example scripts take."""
    if words and not is_flag(words[0]) and words[0].text.lower().endswith(_RECIPE_ENDINGS):
        return words[0].value(key="config")
    if not any(word.text.startswith("--config") for word in words):
        return None
    flags = read_flags(words, {"config": Arity.ONE}, abbreviations=False).flags
    named = (flag for flag in flags if flag.key == "config" and flag.words)
    return next(
        (one.value() for one in named if not one.words[0].known or one.words[0].text.lower().endswith(_RECIPE_ENDINGS)),
        None,
    )


def read_recipe(launch: Launch, path: Value) -> tuple[dict[str, Value], tuple[str, ...], Sequence[Failure]]:
    config = read_config(path, launch.workspace)
    return ({} if config.document is None else config.document.data), config.gaps, config.failures


def read_arguments(
    launch: Launch, words: Sequence[Word], entry: Program | None, schema: Schema, configs: Collection[str]
) -> Arguments:
    """`configs` name the classes that hold the settings, such as GRPOConfig."""
    own = entry.own_flags if entry else {}
    parser = schema.overridden([Setting("config"), *own_settings(entry, schema)])
    flags = read_command(words, parser)
    calls = [call for call in entry.calls if call.name in configs] if entry else []
    if entry and calls and not entry.parsed_classes.isdisjoint(configs):
        has_flags = any(flag.key in schema and flag.key not in own for flag in flags.flags)
        if not has_flags and recipe_path(words) is None:
            # The parser is given a dict, or a file that the script finds in its own way.
            return Arguments(_overwritten(_from_calls(calls, entry), entry, schema))
    if entry and entry.parsed_classes.isdisjoint(configs):
        if calls:
            settings = _from_calls(calls, entry)
            keywords = dict(settings.given) if _is_stock_class(calls[0].name, entry) else {}
            return Arguments(_overwritten(settings, entry, schema), keywords=keywords)
        if entry.parser:
            # The config is built out of sight, from flags that are the script's own.
            settings = flags.settings()
            settings.gaps = (f"the training arguments that {entry.path} builds",)
            return Arguments(settings)
    settings = Settings({key: flag.default for key, flag in own.items() if key in schema and flag.default.spans})
    recipe: dict[str, Value] = {}
    failures: Sequence[Failure] = ()
    positionals = flags.positionals
    if (path := recipe_path(words)) is not None:
        recipe, settings.gaps, failures = read_recipe(launch, path)
        settings.put_all(recipe)
        positionals = tuple(word for word in positionals if word is not words[0])
    for flag in flags.flags:
        settings.put(*_assignment(flag, parser, schema))
    if len(calls) == 1 and not calls[0].is_open:
        # The script reads the words in its own way: it may take a section of the file, or add flags.
        positionals = ()
        built = {key: one for key, one in calls[0].keywords.items() if key in schema}
        settings.put_all({key: one for key, one in built.items() if key not in settings.given or key in _BATCH_KEYS})
    return Arguments(_overwritten(settings, entry, schema), flags._replace(positionals=positionals), recipe, failures)


def _is_stock_class(name: str, entry: Program) -> bool:
    """Unsloth replaces the libraries' classes by its own, which take more."""
    is_imported = any(f"{package}.{name}" in entry.imports for package in ("transformers", "trl"))
    return is_imported and "unsloth" not in entry.imports and all(own.name != name for own in entry.classes)


def _assignment(flag: Flag, parser: Schema, schema: Schema) -> tuple[str, Value]:
    """The setting that a flag sets, and its value."""
    if any(setting.const is False for setting in declarations_of(flag, parser)):
        return flag.key, flag.value().but(data=False)
    if flag.key.startswith("no_") and flag.key not in schema and flag.key[3:] in schema:
        # The entry script has declared the field again, as true by default.
        return flag.key[3:], flag.value().but(data=False)
    return flag.key, flag.value()


def _from_calls(calls: Sequence[Call], entry: Program) -> Settings:
    if len(calls) > 1:
        return Settings(gaps=(f"which {calls[0].name} of {entry.path} is used",))
    gaps = (f"the arguments that {entry.path} passes with **",) if calls[0].is_open else ()
    return Settings(calls[0].keywords, gaps)


def _overwritten(settings: Settings, entry: Program | None, schema: Schema) -> Settings:
    if entry is None:
        return settings
    if entry.overwrites_any:
        needs = f"what {entry.path} sets"
        unknown = {
            key: Value.unknown(needs, spans=(entry.overwrites_any, *value.spans))
            for key, value in settings.given.items()
        }
        return Settings(unknown, (needs,))
    settings.put_all({key: value for key, value in entry.overwritten.items() if key in schema})
    return settings


def nested(settings: Settings, key: str, launch: Launch) -> dict[str, Value] | None:
    """A setting that holds a mapping, JSON text or a JSON file's path. None if that is not at hand."""
    value = settings.get(key)
    if not value.known:
        return None
    if not isinstance(value.data, str):
        return value.data if isinstance(value.data, dict) else {}
    if not value.data.lstrip().startswith("{"):
        document = read_config(value, launch.workspace).document
        return None if document is None else document.data
    import json

    try:
        return {name: Value(data, Origin.DECLARED, value.spans) for name, data in json.loads(value.data).items()}
    except (ValueError, RecursionError):
        return None
