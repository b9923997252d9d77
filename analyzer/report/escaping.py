"""Users' text for Markdown, such that it cannot become markup, a link, a mention or a workflow command.

A backslash stops markup, but GitHub still finds mentions, references and addresses in the result. It leaves only
code alone, so every word that is more than letters, digits and a sentence's punctuation is set as code.
"""

from __future__ import annotations

import re

from analyzer.report.common import inert

_WORD = r"(?:[^\W_]+(?:['’/-][^\W_]+)*|\d+(?:[.,]\d+)+%?|\d+%|[=×÷−≈→…]|×[\d.]+)"
_AROUND = r"(\(*)(.*?)(\)*[.,;:?]?)"


def code(text: str) -> str:
    """A bar would end a table's cell even here."""
    inner = inert(text).replace("`", "'").replace("|", "¦").strip()
    return f"`{inner}`" if inner else ""


def prose(text: str) -> str:
    """What stands in backticks stays code."""
    words = re.findall(r"\(*`[^`]+`\)*[.,;:?]?(?!\S)|\S+", inert(text))
    # At a line's start, `1.` begins a list.
    return re.sub(r"^(\d+)([.)])(?!\S)", r"\1\\\2", " ".join(map(_word, words)))


def _word(word: str) -> str:
    match = re.fullmatch(_AROUND, word) if len(word) < 200 else None
    opening, core, closing = match.groups() if match else ("", word, "")
    if re.fullmatch(_WORD, core) and not re.search(r"(?i)gh-\d", core):
        return word
    if core in ("+", "-"):
        return f"{opening}\\{core}{closing}"
    # Brackets that belong to the word, as in `floor(x)`, stay with it.
    if core.count("(") > core.count(")") and closing.startswith(")"):
        core, closing = core + ")", closing[1:]
    is_quoted = len(core) > 2 and core[0] == core[-1] == "`"
    return f"{opening}{code(core[1:-1] if is_quoted else core)}{closing}" if core else code(word)
