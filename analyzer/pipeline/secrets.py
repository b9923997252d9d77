"""Credentials in scripts and logs, masked before they reach a report."""

from __future__ import annotations

import re
from collections.abc import Iterable

_SHORTEST = 6
# A template's `TO_BE_FILLED` stands for other settings too, where it must stay legible.
_BLANK = r"[A-Z]+(?:_[A-Z]+)+"
_NAME = (
    r"(?<![a-z0-9])(?:(?<!eos_)(?<!bos_)(?<!pad_)(?<!unk_)(?<!sep_)(?<!per_)(?<!per-)(?<!mask_)(?<!stop_)token"
    r"|(?:api|access|secret|private|license|wandb|swanlab|openai|comet)[_-]?key(?:_id)?|secret|passw(?:or)?d|use_wandb)"
)
_VALUE = r"""(?![$`(-]|\d+\b(?![\w-])|(?:true|false|none|null)\b)([^\s"'\\,;]{6,})"""
# Each has one group, the credential.
_PATTERNS = (
    r"\b((?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[abprs]-|wandb_v1_)(?=[\w-]{0,200}?[A-Za-z0-9]{16})[\w-]{16,})",
    r"\b((?:AKIA|ASIA)[A-Z0-9]{16})\b",
    r"://[^\s/:@]{0,200}:([^\s/@$]{1,500})@",
    rf"""(?i:{_NAME}["']?[ \t]*(?::-|:=|[=:])[ \t]*["']?(?:\$\{{\w+:?[-=]["']?)?{_VALUE})""",
    rf"""(?i:--[\w.-]{{0,60}}?{_NAME}["',]*[ \t]+["']?{_VALUE})""",
    r"""(?i:\b(?:bearer|wandb login(?: --\w+)*|swanlab login -k)[ \t]+["']?(?![$-])([\w.~+/=-]{12,}))""",
)
_HINTS = (
    *("token", "key", "secret", "passw", "wandb_v1_", "use_wandb", "login", "bearer", "://", "akia", "asia"),
    *("hf_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "sk-", "xox"),
)


class Masker:
    """Masks keep the text's length, so that columns still hold."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        real = {secret for secret in known if len(secret) >= _SHORTEST and not re.fullmatch(_BLANK, secret)}
        self._known = sorted(real, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._known:
            text = text.replace(secret, "*" * len(secret))
        return re.sub("|".join(_PATTERNS), _starred, text) if _may_hold_secret(text) else text


def _may_hold_secret(text: str) -> bool:
    """Most lines hold none, and the full pattern takes milliseconds to compile."""
    lower = text.lower()
    return any(hint in lower for hint in _HINTS)


def _starred(match: re.Match[str]) -> str:
    start, end = match.span(match.lastindex or 0)
    return match.string[match.start() : start] + "*" * (end - start) + match.string[end : match.end()]


def secrets_among(words: Iterable[str]) -> list[str]:
    """The credentials in a command, which must be masked also where they stand alone."""
    line = " ".join(words)
    found = re.finditer("|".join(_PATTERNS), line) if _may_hold_secret(line) else ()
    return [match[match.lastindex or 0] for match in found]
