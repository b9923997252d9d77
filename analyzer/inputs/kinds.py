"""Tells scripts, logs and recipes apart."""

from __future__ import annotations

import io
import os
import re
from enum import Enum

from analyzer.source import Source

HEAD_BYTES = 64 * 2**10
SCRIPT_ENDINGS = (".sh", ".bash", ".slurm", ".sbatch", ".pbs")
RECIPE_ENDINGS = (".yaml", ".yml")
COMPRESSED_ENDINGS = (".gz", ".xz", ".bz2", ".zst")
_LOG_ENDINGS = (".log", ".out", ".err", ".stdout", ".stderr")


class Kind(Enum):
    SCRIPT = "script"
    LOG = "log"
    RECIPE = "recipe"
    # A mixture, bare flags, or something unclear: `split_paste` takes it apart.
    TEXT = "text"


_EXTENSIONS = {
    **dict.fromkeys(SCRIPT_ENDINGS, Kind.SCRIPT),
    **dict.fromkeys((*_LOG_ENDINGS, *COMPRESSED_ENDINGS, ".jsonl"), Kind.LOG),
    **dict.fromkeys((*RECIPE_ENDINGS, ".json"), Kind.RECIPE),
}


def kind_of(path: str, head: bytes) -> Kind:
    """The extension decides, else `head`, the file's first HEAD_BYTES."""
    name = os.path.basename(path).lower()
    kind = _EXTENSIONS.get(os.path.splitext(name)[1])
    if name.endswith(".json") and ("trainer_state" in name or _is_json_log(head)):
        return Kind.LOG
    if kind:
        return kind
    if is_log_name(name) or _is_json_log(head) or _is_compressed(head):
        return Kind.LOG
    return _kind_of_text(head[:HEAD_BYTES].decode("utf-8-sig", errors="replace"), len(head) >= HEAD_BYTES)


def is_log_name(path: str) -> bool:
    """Whether the name alone says so: also a rotated or compressed log's, and one that PBS makes of a job's number."""
    name, ending = os.path.splitext(path.lower())
    name = name if ending in COMPRESSED_ENDINGS else name + ending
    return name.endswith(_LOG_ENDINGS) or bool(re.search(r"\.(?:log|out|err)[.\d_-]+$|\.[oe]\d+$", name))


def _is_compressed(head: bytes) -> bool:
    from analyzer.logs.reader.stream import decompressed

    stream = io.BytesIO(head)
    return decompressed(stream) is not stream


def _is_json_log(head: bytes) -> bool:
    """Trainer's saved state, or one record a line."""
    if not re.match(rb"(?:\xef\xbb\xbf)?\s*\{", head):
        return False
    return b'"log_history"' in head or bool(re.match(rb'[^\n]*\}\s*\n\{"', head))


def _kind_of_text(text: str, is_long: bool) -> Kind:
    from analyzer.inputs.paste.line_patterns import is_sentence
    from analyzer.inputs.paste.split import split_paste

    if re.search(r"(?m)^[> ]*(?:```|~~~\s*\w*\s*$)", text) and not text.startswith("#!"):
        return Kind.TEXT
    script, fragment, recipe, log = split_paste(source := Source("", text))
    if re.match(r"#!.*\b(?:ba|z|k|da)?sh\b", text):
        others = (line for line, kept in zip(source.lines, (script or source).lines, strict=True) if not kept)
        return Kind.TEXT if log or any(map(is_sentence, others)) else Kind.SCRIPT
    # Only a log may be larger than a text that is read whole, and one that long is no bug report.
    if log and (is_long or (not script and _words(log.text) == _words(text))):
        return Kind.LOG
    return Kind.RECIPE if recipe and not fragment and _words(recipe.text) == _words(text) else Kind.TEXT


def _words(text: str) -> int:
    return len(text.split())
