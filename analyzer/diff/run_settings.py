"""All that is known of a run's settings, as texts by name: resolved by its framework, written, or logged."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from analyzer.diff.named_configs import NamedConfig, is_config
from analyzer.diff.side import ComparedRun
from analyzer.result.run import Input, Setting
from analyzer.settings.flags import is_flag
from analyzer.shell.model import Word
from analyzer.source import HOLE, Span
from analyzer.values import Origin, show

_NUMBERS_OR_SWITCH = r"(?i)-?\d{1,9}(?:\.\d{1,9})?(?:e-?\d\d?)?(?:,\d{1,3})*|true|false|on|off|yes|no|"
_OVERRIDE = r"[+~]*([A-Za-z_][\w.@/-]*)="


class Entry(NamedTuple):
    text: str
    spans: tuple[Span, ...] = ()
    origin: Origin = Origin.DECLARED
    # Whether it only names a config whose own entries are compared.
    names_read_config: bool = False
    # Whether the text is compared but never shown.
    is_private: bool = False


def settings_of(run: ComparedRun) -> dict[str, Entry]:
    result = run.result
    written = dict(_written(run))
    entries = _entries(result.settings, written)
    # Flags that no framework has read. Words without a name may be a framework's own, as in `swift sft`.
    for name, entry in written.items():
        if name.startswith("argument ") and result.framework:
            continue
        if name not in result.settings and not _is_among(entry, entries):
            entries[name] = entry
    read = {config.key.replace("-", "_") for config in run.configs}
    naming = {
        name: entry._replace(names_read_config=True)
        for name, entry in entries.items()
        if (name in read or (name.startswith("argument ") and "" in read)) and is_config("", entry.text)
    }
    # A framework may note under a second key that it has read the file.
    spans = {entry.spans[0] for entry in naming.values() if entry.spans}
    entries = {name: entry for name, entry in entries.items() if spans.isdisjoint(entry.spans[:1])} | naming
    for config in run.configs:
        entries = dict(_unread_entries(config, run)) | entries
    return entries | _entries(result.logged_settings, {})


def launcher_settings_of(run: ComparedRun) -> dict[str, Entry]:
    """Only a script has them."""
    result = run.result
    entries = _entries(result.launcher_options, {})
    read = {config.key for config in run.configs}
    for name in read & entries.keys():
        entries[name] = entries[name]._replace(names_read_config=True)
    program = next((_text([word]) for word in run.words if word.text == result.program), result.program)
    return {"launcher": Entry(result.launcher), "entry script": Entry(program), **entries}


def environment_of(run: ComparedRun) -> dict[str, Entry]:
    """The exported variables, less those that only make up the command. Any text in them may be a credential."""
    expanded = {name for word in run.words for name in word.variables}
    return {
        f"${name}": Entry(_text([word]), (word.span,), is_private=not re.fullmatch(_NUMBERS_OR_SWITCH, word.text))
        for name, word in run.environment.items()
        if name not in expanded and word.text != HOLE
    }


def _entries(settings: Mapping[str, Setting], written: Mapping[str, Entry]) -> dict[str, Entry]:
    entries = {}
    for name, setting in settings.items():
        if setting.is_known:
            # A null by default stands for a default that we do not know.
            if setting.value is not None or setting.origin is not Origin.DEFAULT:
                entries[name] = Entry(_exact(setting.value), setting.spans, setting.origin)
        elif name in written:
            # `$MODELS/qwen-7b` is not known, but a change to it must be seen.
            entries[name] = written[name]
        elif setting.spans:
            entries[name] = Entry(_with_variables(HOLE, setting.needs), setting.spans)
    return entries


def _exact(data: object) -> str:
    """`show` rounds to six digits, which would hide a change."""
    return repr(data) if isinstance(data, float) and not data.is_integer() else show(data)


def _written(run: ComparedRun) -> Iterator[tuple[str, Entry]]:
    """The program's flags, Hydra-style overrides and other arguments, without knowing its parser."""
    texts = [word.text for word in run.words]
    if run.result.input is Input.LOG or run.result.program not in texts:
        return
    positionals = 0
    for first, *values in _grouped(run.words[texts.index(run.result.program) + 1 :]):
        spans = tuple(word.span for word in (first, *values))
        if is_flag(first) or re.match(_OVERRIDE, first.text):
            name, equals, attached = first.text.partition("=")
            values = [first._replace(text=attached), *values] if equals else values
            yield name.lstrip("-+").replace("-", "_"), Entry(_text(values) if values else "true", spans)
        else:
            positionals += 1
            yield f"argument {positionals}", Entry(_text([first]), spans)


def _grouped(words: Sequence[Word]) -> list[list[Word]]:
    """A flag with its values, or any other word by itself."""
    groups: list[list[Word]] = []
    for word in words:
        takes_values = bool(groups) and is_flag(groups[-1][0]) and "=" not in groups[-1][0].text
        is_override = bool(re.match(_OVERRIDE, word.text))
        if takes_values and not is_flag(word) and not (is_override and _ends_at_override(groups[-1])):
            groups[-1].append(word)
        else:
            groups.append([word])
    return groups


def _ends_at_override(group: Sequence[Word]) -> bool:
    """A flag's first value may look like an override, unless the flag is known to introduce overrides."""
    return len(group) > 1 or group[0].text in ("--opts", "--options", "--cfg-options", "--set", "-m", "--multirun")


def _text(words: Sequence[Word]) -> str:
    return " ".join(_with_variables(word.text, word.needs) for word in words)


def _with_variables(text: str, needs: Sequence[str]) -> str:
    """Puts each unknown part's variable in its place, where it is clear which one that is."""
    if len(needs) == text.count(HOLE):
        for need in needs:
            is_variable = re.fullmatch(r"\$?\w+", need)
            text = text.replace(HOLE, f"${{{need.removeprefix('$')}}}" if is_variable else f"<{need}>", 1)
    return text.replace(HOLE, "…")


def _is_among(entry: Entry, entries: Mapping[str, Entry]) -> bool:
    """Whether the framework has read this flag under another name."""
    return any(other.spans and other.spans[0].overlaps(entry.spans[0]) for other in entries.values())


def _unread_entries(config: NamedConfig, run: ComparedRun) -> Iterator[tuple[str, Entry]]:
    """Those that are not among the settings already, such as DeepSpeed's, under the key that names the file."""
    read = {
        name
        for settings in (run.result.settings, run.result.launcher_options)
        for name, setting in settings.items()
        if any(span.path == config.path for one in (setting, *setting.overrides) for span in one.spans)
    }
    prefix = f"{config.key}." if config.key else ""
    for key, value in config.entries.items():
        if read.isdisjoint((key, key.partition(".")[0], key.replace("-", "_"))):
            yield prefix + key, Entry(_exact(value.data) if value.known else "…", value.spans)
