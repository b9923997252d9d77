"""What a reader is meant to fill in, or an author has left out, is unknown and no mistake."""

from __future__ import annotations

import re

from analyzer.inputs.embedded.text import substituted
from analyzer.source import HOLE, Source

_PLACEHOLDERS = (
    # <your path>, but no redirect or here-document.
    r"\$?(?<!<)<(?![\s(<&])[^<>\n]{0,100}[^\s<>]>",
    # [OPTIONS] and [--resume FILE], but no test or list.
    r"(?<=\s)\[(?:[^\W\d]|-)[^\[\]\n,'\"]{0,100}\]",
    r"(?<==)\[(?:[A-Z][A-Z_]+|\w+(?: \w+)+)\]",
    # {MODEL} and {{ model }}, but no ${MODEL} or program of awk's.
    r"\$?\{\{[^{}\n]{1,100}\}\}",
    r"(?<![$\\])\{(?!print)[^\W\d][\w /|-]{0,60}\}",
    r"(?<![$\\])\{(?!print)[^\W\d]+ [^{}\n\"':$]{1,100}\}",
    r"""(?<=["'])(?i:your) [^"'\n]{1,100}(?=["'])""",
    # A variable that is left blank, as in `export WANDB_PROJECT=""`.
    r"""(?<=[A-Z]=)(?<!DEVICES=)(?:""|'')(?=[ \t]*[#\n])""",
    # Words where a count belongs, as in `--nproc_per_node number_of_gpus`.
    r"(?:(?<=--nproc.per.node[ =])|(?<=--num.processes[ =])|(?<=--num.gpus[ =]))[a-z]+(?:_[a-z]+)+(?![^\s\\])",
    # A choice such as `--size {7b,13b}`, and a name in capitals such as `--nproc_per_node NUM_GPUS`.
    r"(?P<flag>(?<![^\s\"'])--?\w[\w.-]{0,60}[ =])"
    r"(?:\{[\w.,| -]{1,100}\}|[A-Z]+(?:_[A-Z]+)+|[NX]|N?GPUS?|NUM)(?![^\s\\])",
    # A choice inside a file's name, as in config_{small,large}.yaml.
    r"(?<![$\\])\{[\w.-]{1,40}(?:,[\w.-]{1,40}){1,9}\}(?=[\w.-]{0,60}\.(?:ya?ml|json)\b)",
    r"(?<![\w${/.-])(?i:/?path[/_-]to[/_-]|/?your[/_-])[\w/.-]{0,200}?(?=\.py\b|[^\w/.=-]|$)",
    r"(?<![\w${-])(?:[xX]{2,}|[yY]{3,}|\*{3,})(?![\w=-])",
    # Dots on a line of their own, or in a comment among a command's continued lines.
    r"(?P<line>(?m:^[ \t]*(?:\.{3,}|…+)[ \t]*$)|(?<=\\\n)[ \t]*#(?![ \t]*-)[^\n]{0,100}?(?:\.{3}|…)[^\n]*)",
    r"(?<![^\s=])(?:\.{3,}|…+)(?![^\s\\])",
)


def with_placeholders_unknown(source: Source) -> Source:
    def replace(match: re.Match[str]) -> str:
        text = match.string
        if match["line"] and re.compile(r"\n[ \t]*(?:--?\w|[\w.+]+\.\w+=)").match(text, match.end()):
            # It stands for lines in the middle of a command.
            return f"{HOLE} \\"
        return (match["flag"] or "") + HOLE

    return substituted(source, "|".join(_PLACEHOLDERS), replace)
