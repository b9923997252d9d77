"""Tells credentials by their form, by their name, or by what a script does with them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise

from analyzer.shell.model import Command
from analyzer.source import HOLE

_SHORTEST = 6
_NAME = r"(?<![\w.-])(?P<name>[\w.-]{1,120})"
_VALUE = r"""(?:"(?P<double>[^"\n]*)"|'(?P<single>[^'\n]*)'|["']?(?P<bare>[^\s"'\\]+))"""
# `NAME=value`, `name: value`, `NAME="${NAME:-value}"`, `--name value` and `'--name', 'value'`. It consumes only the
# name, since a value may hold further names.
_NAMED = rf"""{_NAME}(?=(?P<joint>\\?["']?[ \t]*(?::-|:=|[=:])[ \t]*\\?|["',]*[ \t]+){_VALUE})"""
# In each, the last group that matched is the credential.
_FORMS = (
    r"\b((?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[abprs]-|wandb_v1_|AIza)(?=[\w-]{0,200}?[A-Za-z0-9]{16})[\w-]{16,})",
    r"\b((?:AKIA|ASIA)[A-Z0-9]{16})\b",
    r"\b(eyJ[\w-]{8,}\.eyJ[\w.-]{8,})",
    r"""(?i:\b(?:bearer|authorization: *(?:basic|token))[ \t]+["']?(?![$-])([\w.~+/=-]{8,}))""",
    # A URL's password, or a token in place of its user. The host starts after the last `@`.
    r"""://(?:[^\s/:@]{0,200}:(?!\$)([^\s/]{1,500})|(?!git@|\$)([^\s/:]{8,500}))@""",
    r"""://[^\s/:@]{1,200}:(?!\d+[/?]|\$)([^\s@]{1,200})@""",
    r"""(?i:\b(?:hooks?\.[\w.-]{1,80}|[\w.-]{0,80}webhook\.[\w.-]{1,80}|webhooks?|hook|robot|bot(?=\d)))[/:]?"""
    r"""(?<=[/t])((?=[\w@:/-]{0,200}\d)[\w@:/-]{16,})""",
)
# No report needs a URL's query, where signatures and keys stand under any name.
_QUERY = r"""\b[a-z][a-z0-9+]{1,10}://[^\s"'?]{1,2000}\?([^\s"']+)"""
_LOGIN = r"""(?i)\b(?:wandb|swanlab|huggingface-cli|hf|modelscope|docker|comet)\b[^\n;&|]{0,20}?\blogin\b([^\n;&|]*)"""
# Text without any of these holds no credential that a pattern would find, and the patterns are slow to compile.
_HINTS = (
    *("token", "key", "secret", "pass", "pwd", "wandb", "login", "auth", "bearer", "credential", "cookie", "hook"),
    *("://", "_pat", "_sas", "_dsn", "akia", "asia", "aiza", "eyj", "hf_", "glpat-", "sk-", "xox"),
    *("ghp_", "gho_", "ghu_", "ghs_", "ghr_"),
)

_SURE_ENDINGS = ("password", "passwd", "passphrase", "secret", "apikey", "accesskey", "credential", "webhook", "cookie")
_SURE_LAST_WORDS = frozenset({"pass", "pwd", "pat", "sas", "dsn", "auth"})
_KEY_OWNERS = frozenset(
    "api access secret private license storage account subscription auth master encryption signing ssh service app "  # noqa: SIM905
    "wandb swanlab openai comet anthropic azure aws".split()
)
# Beside these words, a token is a piece of text, and not a credential.
_TEXT_TOKEN_WORDS = frozenset(
    "eos bos pad unk sep cls per mask stop max min num special start end image video audio vision placeholder "  # noqa: SIM905
    "initializer instance class think new loss level len length budget count type drop keep mean sum".split()
)
# After a credential's name, these words say that the value only points to it.
_POINTER_WORDS = frozenset({"path", "file", "dir", "name", "env", "var"})


def is_credential(name: str, value: str) -> bool:
    """Whether a variable, flag or key of this name, with this value, is one."""
    words = [word.removesuffix("s") if word[-2:] != "ss" and word != "sas" else word for word in _words(name)]
    if not words or words[-1] in _POINTER_WORDS or _is_plainly_public(value):
        return False
    is_number = bool(re.fullmatch(r"[\d_.,e+-]+[kKmMbB]?", value))
    if any(word.endswith(_SURE_ENDINGS) for word in words):
        return not is_number or len(value) >= _SHORTEST
    if is_number or len(value) < _SHORTEST:
        return False
    if any(word.endswith("token") for word in words):
        return _TEXT_TOKEN_WORDS.isdisjoint(words) and not re.match(r"[<\[]", value)
    if words == ["use", "wandb"] or any(word == "key" and owner in _KEY_OWNERS for owner, word in pairwise(words)):
        return True
    if name.isupper() and len(words) > 1 and words[-1] in _SURE_LAST_WORDS:
        return True
    # A dataset's column, as in `--input_key messages`, is plain words.
    return any(word.endswith("key") for word in words) and is_opaque(value)


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def _is_plainly_public(value: str) -> bool:
    """A switch, a reference to a variable or a file, another flag, or a template's blank."""
    return (
        value.lower() in ("", "true", "false", "none", "null", "auto")
        or value.startswith(("$", "`", "(", "--", "./", "~/", HOLE))
        or bool(re.fullmatch(r"<[^<>]*>|[A-Z]+(?:_[A-Z]+)+|(?:/[\w.-]+)+\.[a-z]{2,5}|\*+", value))
    )


def is_opaque(value: str) -> bool:
    """Whether it has a long run of mixed letters and digits, as generated keys have and names do not."""
    return any(not run.isalpha() and not run.isdigit() for run in re.findall(r"[A-Za-z0-9]{12,}", value))


def find_credentials(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each. They may overlap."""
    lower = text.lower()
    if not any(hint in lower for hint in _HINTS):
        return
    for match in re.finditer(_NAMED, text):
        is_assigned = bool(re.search("[=:]", match["joint"]))
        if is_assigned or match["name"].startswith("--"):
            group = match.lastgroup or ""
            value = match[group].rstrip(",;})") if group == "bare" else match[group]
            if is_credential(match["name"], value):
                yield match.start(group), match.start(group) + len(value)
    for pattern in ("|".join(_FORMS), _QUERY):
        yield from (match.span(match.lastindex or 0) for match in re.finditer(pattern, text))
    for login in re.finditer(_LOGIN, text) if "login" in lower else ():
        # Whatever its options, a login's long plain word is the key.
        for word in re.finditer(r"""(?<![^\s"'=])(?![$-])[\w+=-]{12,}(?![^\s"',\]])""", login[1]):
            yield login.start(1) + word.start(), login.start(1) + word.end()


def credentials_of(commands: Iterable[Command]) -> set[str]:
    """Those that a script's commands are given. They must be masked also where they stand without their names."""
    found: set[str] = set()
    variables: set[tuple[str, str]] = set()
    for command in commands:
        line = " ".join(word.text for word in command.words)
        found.update(line[start:end] for start, end in find_credentials(line))
        for scope in (command.environment, command.unexported):
            variables.update((name, word.text.strip()) for name, word in scope.items())
    for name, value in variables:
        line = f"{name}={value}"
        found.update(line[start:end] for start, end in find_credentials(line))
    # A number may well stand for something else too.
    return {secret for secret in found if len(secret) >= _SHORTEST and not secret.isdigit() and HOLE not in secret}


class Masker:
    """`known` are credentials that may stand anywhere, without a name or a form that gives them away."""

    def __init__(self, known: Collection[str] = ()) -> None:
        self._done: dict[str, str] = {}
        self._known = None
        if known:
            from ahocorasick_rs import AhoCorasick

            self._known = AhoCorasick(map(_searchable, known))

    def __call__(self, text: str) -> str:
        if text not in self._done:
            self._done[text] = starred(text, (*find_credentials(text), *self._find_known(text)))
        return self._done[text]

    def _find_known(self, text: str) -> Iterator[tuple[int, int]]:
        if self._known:
            for _, start, end in self._known.find_matches_as_indexes(_searchable(text), overlapping=True):
                yield start, end


def _searchable(text: str) -> str:
    """An undecodable byte of a command line is a lone surrogate, which the search refuses."""
    return text.encode(errors="replace").decode()


def starred(text: str, stretches: Iterable[tuple[int, int]]) -> str:
    pieces, done = [], 0
    for start, end in sorted(stretches):
        if end > done:
            pieces += [text[done:start], "*" * (end - max(start, done))]
            done = end
    return "".join(pieces) + text[done:]
