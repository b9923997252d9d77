"""The Python that a bug report quotes, completed to a script that trains."""

from __future__ import annotations

import re
from collections.abc import Sequence

from analyzer.inputs.embedded.prefilter import has_training_code
from analyzer.inputs.embedded.python_file import parsed
from analyzer.inputs.embedded.text import after, as_lines, before, line_part, substituted, whole
from analyzer.inputs.paste.split import Lines
from analyzer.source import Excerpt, Source

# The `=` tells a call from the dump of a config in a log.
_CONFIG_CALL = r"= ?(?:\w+\.)?(?P<name>(?:GRPO|SFT|DPO|KTO|RLOO|Reward)Config|(?:Seq2Seq)?TrainingArguments)\("
_TRL_NAMES = r"\b(?:GRPO|SFT|DPO|KTO|RLOO|Reward)(?:Config|Trainer)\b"
_TRANSFORMERS_NAMES = r"\b(?:Seq2Seq)?(?:TrainingArguments|Trainer)\b"
_BRACKET = re.compile(r"""#.*|"[^"\n]*"|'[^'\n]*'|[()]""")


def quoted_script(report: Source, blocks: Sequence[Lines]) -> Source | None:
    """The blocks of Python if they are valid and build a trainer, else the one call that builds its config."""
    valid = [one for block in blocks if parsed((one := _dedented(report, block)).text)]
    joined = Excerpt(report.path, map(whole, valid))
    is_enough = has_training_code(joined.text) and _holds_settings(joined.text, report.text)
    code = joined if is_enough else _config_call(report)
    if code is None:
        return None
    code = Excerpt(report.path, [whole(code), after(_missing_training(code.text), whole(code))])
    return Excerpt(report.path, [before(_missing_imports(code.text, report.text), whole(code)), whole(code)])


def _holds_settings(code: str, report: str) -> bool:
    return bool(re.search(_CONFIG_CALL, code)) or not re.search(_CONFIG_CALL, report)


def _dedented(report: Source, block: Lines) -> Source:
    margin = min((len(line) - len(line.lstrip()) for line in block.values() if line.strip()), default=0)
    lines = (line_part(report, index, margin) for index, line in block.items() if line.strip())
    return as_lines(report.path, lines)


def _config_call(report: Source) -> Source | None:
    if not (opening := re.search(_CONFIG_CALL, report.text)):
        return None
    depth = 0
    for bracket in _BRACKET.finditer(report.text, opening.end("name")):
        depth += {"(": 1, ")": -1}.get(bracket[0], 0)
        if depth == 0:
            call = report.part(opening.start("name"), bracket.end())
            code: Source = Excerpt(report.path, [before("args = ", call), call, after("\n", call)])
            # Quote marks of Markdown, and dots for the settings that were left out.
            code = substituted(code, r"(?m)^[ >]*>|(?<![^\s,(])(?:\.{3,}|…+),?", lambda _: "")
            return code if parsed(code.text) else None
    return None


def _missing_training(code: str) -> str:
    if re.search(r"(?i)trainer\w*\.(?:train|fit)\(|\)\.train\(|\.backward\(", code):
        return ""
    if trainer := re.search(r"(?m)^(\w+) ?= ?[\w.]*Trainer\(", code):
        return f"{trainer[1]}.train()\n"
    if config := re.search(rf"(?m)^(\w+) ?{_CONFIG_CALL}", code):
        trainer_class = re.sub("Config|TrainingArguments", "Trainer", config["name"])
        return f"{trainer_class}(model=model, args={config[1]}, train_dataset=dataset).train()\n"
    return ""


def _missing_imports(code: str, report: str) -> str:
    """Unsloth changes what TRL does, and its banner shows that it was imported."""
    lines = ["import unsloth\n"] if re.search(r"Unsloth[: ].*(?:2x faster|We )|FastLanguageModel", report) else []
    for package, pattern in (("trl", _TRL_NAMES), ("transformers", _TRANSFORMERS_NAMES)):
        lines += (f"from {package} import {name}\n" for name in dict.fromkeys(re.findall(pattern, code)))
    return "".join(lines)
