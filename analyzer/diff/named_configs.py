"""The YAML and JSON configs that a command names, directly or through another config."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from analyzer.errors import InputError
from analyzer.files import Workspace
from analyzer.settings.documents import flatten, read_document
from analyzer.values import Value

CONFIG_ENDINGS = (".yaml", ".yml", ".json")
MAX_CONFIGS = 16
# JSON is also a format for data and results, so it counts as a config only under such a key, or under none.
_JSON_CONFIG_KEY = r"(?i)conf|cfg|deepspeed|param|args|^$"


class NamedConfig(NamedTuple):
    # The flag or key that names it, without dashes. It is empty for a positional argument.
    key: str
    path: str
    # By dotted key.
    entries: dict[str, Value]


def keyed_words(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each word as a key and a value: `a=b`, `--a=b` and the `b` of `--a b` all give `a` and `b`."""
    for previous, word in zip(("", *words), words, strict=False):
        key, _, text = word.rpartition("=")
        if not key and previous.startswith("-") and "=" not in previous:
            key = previous
        yield key.lstrip("-+"), text


def is_config(key: str, path: str) -> bool:
    if path.lower().endswith(".json"):
        return bool(re.search(_JSON_CONFIG_KEY, key))
    return path.lower().endswith(CONFIG_ENDINGS)


def configs_named_in(words: Sequence[str], workspace: Workspace) -> list[NamedConfig]:
    """One that is missing or malformed is left out: the analysis reports that."""
    found: dict[str, NamedConfig] = {}
    pending = [(key, text) for key, text in keyed_words(words) if is_config(key, text)]
    while pending and len(found) < MAX_CONFIGS:
        key, text = pending.pop(0)
        try:
            source = workspace.read(text)
            if source is None or source.path in found:
                continue
            entries = flatten(read_document(source))
        except InputError:
            continue
        found[source.path] = NamedConfig(key, source.path, entries)
        pending += ((key, str(value)) for key, value in entries.items() if is_config(key, str(value)))
    return [*found.values()]
