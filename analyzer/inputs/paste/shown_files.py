"""The configs that a bug report shows, matched with the names that its command uses."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from analyzer.errors import InputError
from analyzer.inputs.embedded.text import as_lines, file_names, line_part
from analyzer.inputs.paste.classify import RECIPE_KEY
from analyzer.inputs.paste.split import Lines, Paste
from analyzer.settings.documents import entries, read_yaml
from analyzer.source import Excerpt, Source

_MAX_BLOCKS = 50
# How many filled lines above a block may give its name.
_LABEL_LINES = 2


class Role(Enum):
    """What a file is for. Each value matches the text before such a file's name in a command or a config."""

    ACCELERATE = r"--config[_-]file"
    DEEPSPEED = r"(?i:deepspeed(?:[_-]config(?:_file)?)?|ds_config\w*)[\"']?"
    RECIPE = r"(?:--config|\btrain|\.py|\.train)"
    OTHER = r"(?!)"


class ShownFile(NamedTuple):
    text: Source
    role: Role
    # The base names that the lines just above it mention.
    labels: frozenset[str]
    # Whether dots stand for some of its lines.
    is_shortened: bool


def shown_files(report: Source, paste: Paste) -> list[ShownFile]:
    blocks = [*(_mapping(report, lines) for lines in paste.mappings[:_MAX_BLOCKS]), *_json_objects(report)]
    return [block for block in blocks if block]


def by_name(command: str, shown: list[ShownFile]) -> dict[str, ShownFile]:
    """A block is the file whose name stands above it, or the only block that suits the only file of its role."""
    matched: dict[str, ShownFile] = {}
    pending = [command]
    while pending:
        text = pending.pop()
        for name in file_names(text)[:_MAX_BLOCKS]:
            if not name.endswith((".py", ".sh")) and name not in matched and (block := _match(name, text, shown)):
                matched[name] = block
                pending.append(block.text.text)
    return {os.path.normpath(name): block for name, block in matched.items()}


def _match(name: str, text: str, shown: list[ShownFile]) -> ShownFile | None:
    role = next((role for role in Role if name in _names_of(role, text)), None)
    if role is Role.ACCELERATE and "accelerate" not in text:
        role = Role.RECIPE
    suited = [block for block in shown if role in (None, block.role) or Role.OTHER is block.role]
    labelled = [block for block in suited if os.path.basename(name) in block.labels]
    if len(labelled) == 1:
        return labelled[0]
    same_role = [block for block in shown if block.role is role]
    return same_role[0] if role and len(same_role) == 1 and len(_names_of(role, text)) == 1 else None


def _names_of(role: Role, text: str) -> set[str]:
    return set(re.findall(rf"{role.value}[\s\\=:\"']+([\w./~+-]+\.(?:ya?ml|json))\b", text))


def _mapping(report: Source, lines: Lines) -> ShownFile | None:
    filled = {index: line for index, line in lines.items() if line.strip() not in ("", "...", "…")}
    keys = [index for index, line in filled.items() if not line.lstrip().startswith("#")]
    if not keys:
        return None
    margin = len(lines[keys[0]]) - len(lines[keys[0]].lstrip())
    # Markdown's marks have been blanked out of `lines`, at both ends.
    parts = (line_part(report, index, margin) for index in keys)
    trimmed = (
        report.part(part.start, part.start + len(lines[index][margin:]))
        for index, part in zip(keys, parts, strict=True)
    )
    is_shortened = any(line.strip() in ("...", "…") for line in lines.values())
    return _shown(report, as_lines(report.path, trimmed), keys[0], is_shortened)


def _json_objects(report: Source) -> Iterator[ShownFile | None]:
    done = 0
    for opening in [*re.finditer(r'(?m)^[ \t`]*(\{)\s*"', report.text)][:_MAX_BLOCKS]:
        start = opening.start(1)
        if start >= done:
            try:
                done = json.JSONDecoder(parse_int=str).raw_decode(report.text, start)[1]
            except (ValueError, RecursionError):
                continue
            yield _shown(report, Excerpt(report.path, [report.part(start, done)]), report.line_index(start), False)


def _shown(report: Source, text: Source, first_index: int, is_shortened: bool) -> ShownFile | None:
    """None if it is not valid, since pasting is the likelier cause."""
    try:
        keys = json.loads(text.text, parse_int=str) if text.text.startswith("{") else entries(read_yaml(text))
    except InputError:
        return None
    if "distributed_type" in keys:
        role = Role.ACCELERATE
    elif {"zero_optimization", "train_micro_batch_size_per_gpu"} & set(keys):
        role = Role.DEEPSPEED
    else:
        role = Role.RECIPE if any(RECIPE_KEY.match(f"{key}:") for key in keys) else Role.OTHER
    above = [
        line for line in report.lines[max(0, first_index - 8) : first_index] if line.strip(" `\r") and "```" not in line
    ]
    # The command itself names every file, and labels none.
    prose = " ".join(line for line in above[-_LABEL_LINES:] if " --" not in line)
    labels = frozenset(map(os.path.basename, file_names(prose)))
    return ShownFile(text, role, labels, is_shortened) if len(keys) > 1 else None
