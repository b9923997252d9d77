"""OmegaConf's plain dot list: `key=value` words on top of a YAML file, with no `+` and no check of the keys."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from analyzer.settings.documents import MalformedDocument, flatten, read_yaml
from analyzer.settings.hydra.apply import assign
from analyzer.settings.hydra.store import ConfigSettings
from analyzer.settings.hydra.syntax import check_depth, typed
from analyzer.shell.model import Word
from analyzer.source import HOLE, Source
from analyzer.values import Value


def read_dot_list(
    words: Sequence[Word], document: Value | None, environment: Mapping[str, Word], gaps: tuple[str, ...] = ()
) -> ConfigSettings:
    """The file's entries and the words are all `given`. A word without `=` sets a null, and `~key` deletes one."""
    settings = ConfigSettings(Value({}) if document is None else document, environment, gaps)
    settings.put_all(flatten(settings.tree))
    for word in words:
        key, _, text = word.text.partition("=")
        if key and HOLE not in key:
            key = re.sub(r"\[(\w+)\]", r".\1", key)
            check_depth(key.count("."), key)
            assign(settings, key.removeprefix("~"), None if key.startswith("~") else _read_value(word, text))
    return settings


def _read_value(word: Word, text: str) -> Value:
    """Each value is a YAML document of its own."""
    try:
        return _placed(read_yaml(Source(word.span.path, text)), word)
    except MalformedDocument:
        return word.value(HOLE)


def _placed(value: Value, word: Word) -> Value:
    data = value.data
    if not value.known:
        return word.value(HOLE)
    if isinstance(data, list):
        data = [_placed(item, word) for item in data]
    elif isinstance(data, dict):
        data = {name: _placed(item, word) for name, item in data.items()}
    elif isinstance(data, str) and value.spans[0].text[value.spans[0].column - 1 :].startswith(data):
        # Without quotes, OmegaConf reads `1e-6` as a number.
        data = number if isinstance(number := typed(data), float) else data
    return word.value("").but(data=data)
