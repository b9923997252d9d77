"""The YAML and JSON configs that a command names, directly or through another config."""

from __future__ import annotations

import re
from typing import NamedTuple

from analyzer.errors import InputError
from analyzer.launch.checks.arguments import named_values
from analyzer.settings.documents import flatten, read_document
from analyzer.shell.model import Command
from analyzer.values import Value

CONFIG_ENDINGS = (".yaml", ".yml", ".json")
MAX_CONFIGS = 16
# JSON is also a format for data and results, so it counts as a config only under such a key, or under none.
_JSON_CONFIG_KEY = r"(?i)conf|cfg|deepspeed|zero|param|args|^$"


class NamedConfig(NamedTuple):
    # The flag or key that names it, without dashes. It is empty for a positional argument.
    key: str
    path: str
    # By dotted key.
    entries: dict[str, Value]


def is_config(key: str, path: str) -> bool:
    if path.lower().endswith(".json"):
        return bool(re.search(_JSON_CONFIG_KEY, key))
    return path.lower().endswith(CONFIG_ENDINGS)


def configs_named_in(command: Command) -> list[NamedConfig]:
    """One that is missing or malformed is left out: the analysis reports that."""
    found: dict[str, NamedConfig] = {}
    pending = [(one.name, one.text) for one in named_values(command.words) if is_config(one.name, one.text)]
    while pending and len(found) < MAX_CONFIGS:
        key, text = pending.pop(0)
        try:
            source = command.workspace.read(text)
            if source is None or source.path in found:
                continue
            entries = flatten(read_document(source))
        except InputError:
            continue
        found[source.path] = NamedConfig(key, source.path, entries)
        pending += ((key, str(value)) for key, value in entries.items() if is_config(key, str(value)))
    return [*found.values()]
