"""Tells scripts, logs, recipes and the files that hold a launch apart."""

from __future__ import annotations

import io
import os
import re
from enum import Enum

from analyzer.files import SCRIPT_ENDINGS
from analyzer.inputs.run_folders.find import is_record_name
from analyzer.logs.reader.stream import COMPRESSED_ENDINGS as COMPRESSED_ENDINGS
from analyzer.logs.reader.stream import decompressed
from analyzer.shell.model import MARKDOWN_ENDINGS
from analyzer.source import Source

HEAD_BYTES = 64 * 2**10
RECIPE_ENDINGS = (".yaml", ".yml")
_LOG_ENDINGS = (".log", ".out", ".err", ".stdout", ".stderr")


class Kind(Enum):
    SCRIPT = "script"
    LOG = "log"
    RECIPE = "recipe"
    PYTHON = "python"
    NOTEBOOK = "notebook"
    # Markdown that documents a project, as opposed to a bug report.
    DOCUMENT = "document"
    # A SkyPilot task or a Kubernetes manifest.
    JOB = "job"
    MAKEFILE = "makefile"
    # A mixture, bare flags, or something unclear: `split_paste` takes it apart.
    TEXT = "text"


_EXTENSIONS = {
    **dict.fromkeys(SCRIPT_ENDINGS, Kind.SCRIPT),
    **dict.fromkeys((*_LOG_ENDINGS, *COMPRESSED_ENDINGS, ".jsonl"), Kind.LOG),
    **dict.fromkeys((*RECIPE_ENDINGS, ".json", ".toml"), Kind.RECIPE),
    **dict.fromkeys(MARKDOWN_ENDINGS, Kind.DOCUMENT),
    ".py": Kind.PYTHON,
    ".ipynb": Kind.NOTEBOOK,
    ".mk": Kind.MAKEFILE,
}
_REPORT_HEADINGS = (
    r"(?im)^(?:#+ |\*\*)\W*(?:reproduction|(?:steps )?to reproduce|system info|expected behaviou?r|describe the bug"
    r"|bug description|current behaviou?r|reminder|问题描述|期望行为|复现)"
)


def kind_by_name(path: str) -> Kind | None:
    name = os.path.basename(path).lower()
    if is_record_name(name):
        return Kind.LOG
    if name in ("makefile", "gnumakefile"):
        return Kind.MAKEFILE
    return _EXTENSIONS.get(os.path.splitext(name)[1]) or (Kind.LOG if is_log_name(name) else None)


def kind_of(path: str, head: bytes) -> Kind:
    """The name decides, else `head`, the file's first HEAD_BYTES. `refined` then looks at the whole text."""
    kind, name = kind_by_name(path), os.path.basename(path).lower()
    if kind and (kind is Kind.LOG or not name.endswith(".json")):
        return kind
    if kind is None and _is_compressed(head):
        return Kind.LOG
    from webencodings import decode

    text = decode(head[:HEAD_BYTES], "utf-8")[0]
    if re.match(r'\s*\{\s*"(?:cells|nbformat|metadata)"', text) and re.search('"(?:cell_type|nbformat)"', text):
        return Kind.NOTEBOOK
    if _is_json_log(text):
        return Kind.LOG
    return kind or _kind_of_text(text, len(head) >= HEAD_BYTES)


def refined(kind: Kind, source: Source) -> Kind:
    """YAML may be a job file, and Markdown a bug report."""
    if kind is Kind.DOCUMENT:
        return kind if _is_document(source) else Kind.TEXT
    if kind is Kind.RECIPE or (kind is Kind.TEXT and "```" not in source.text):
        from analyzer.inputs.embedded.prefilter import is_job_file

        if is_job_file(source.text):
            return Kind.JOB
    return kind


def is_log_name(path: str) -> bool:
    """Whether the name alone says so: also a rotated or compressed log's, and one that PBS makes of a job's number."""
    name, ending = os.path.splitext(path.lower())
    name = name if ending in COMPRESSED_ENDINGS else name + ending
    return name.endswith(_LOG_ENDINGS) or bool(re.search(r"\.(?:log|out|err)[.\d_-]+$|\.[oe]\d+$", name))


def _is_document(source: Source) -> bool:
    """A document has headings of its own, and its author seldom speaks of a run of theirs."""
    folders, name = os.path.split(os.path.normpath(source.path).lower())
    if "readme" in name or {"doc", "docs", "tutorials"} & set(folders.split(os.sep)):
        return True
    prose = "".join(source.text.split("```")[::2])
    if re.search(_REPORT_HEADINGS, prose) or re.search("issue|bug|report|question", name):
        return False
    headings = len(re.findall(r"(?m)^#{1,4} \S|^(?:===+|---+)\s*$", prose))
    return headings > 2 * len(re.findall(r"(?<!\S)(?:I(?:'[a-z]+)?|[Mm]y) |我(?!们)", prose)) and "```" in source.text


def _is_compressed(head: bytes) -> bool:
    stream = io.BytesIO(head)
    return decompressed(stream) is not stream


def _is_json_log(text: str) -> bool:
    """Trainer's saved state, or one record a line."""
    if not re.match(r"\s*\{", text):
        return False
    return '"log_history"' in text or bool(re.match(r'[^\n]*\}\s*\n\{"', text))


def _kind_of_text(text: str, is_long: bool) -> Kind:
    from analyzer.inputs.paste.line_patterns import is_sentence
    from analyzer.inputs.paste.split import split_paste

    if re.search(r"(?m)^[> ]*(?:```|~~~\s*\w*\s*$)", text) and not text.startswith("#!"):
        return Kind.TEXT
    if re.match(r"#!.*\bpython", text):
        return Kind.PYTHON
    paste = split_paste(source := Source("", text))
    if re.match(r"#!.*\b(?:ba|z|k|da)?sh\b", text):
        pairs = zip(source.lines, (paste.script or source).lines, strict=True)
        has_sentences = any(is_sentence(line) for line, in_script in pairs if not in_script)
        return Kind.TEXT if paste.log or has_sentences else Kind.SCRIPT
    # Only a log may be larger than a text that is read whole, and one that long is no bug report.
    if paste.log and (is_long or (not paste.script and _is_all_of(paste.log, text))):
        return Kind.LOG
    return Kind.RECIPE if paste.recipe and _is_all_of(paste.recipe, text) else Kind.TEXT


def _is_all_of(part: Source, text: str) -> bool:
    return len(part.text.split()) == len(text.split())
