"""Tells credentials by their form, by their name, or by what a script does with them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from analyzer.shell.model import Command
from analyzer.source import HOLE
from analyzer.values import Value

_SHORTEST = 6
# A value is judged by its start. One word may hold many names, and reading to its end for each would be quadratic.
_JUDGED_LENGTH = 200
# What joins a name to its value: `=`, `: `, `:-`, `"] = `, `: str = ` and the dots of Megatron's list of arguments.
_ASSIGNS = r"""(?:: *(?:str|Optional\[str\]|str \| None) *=|\\?["']?\]?[ \t]*(?::-|:=|=>|[=:])| \.{3,})[ \t]*\\?"""
# Both `'--name', 'value'` and `getenv("NAME", "value")`.
_LISTS = r"""["'],[ \t]*(?=["'])"""
_VALUE = r"""(?:"(?P<double>[^"\n]*)"|\$?'(?P<single>[^'\n]*)'|["']?(?P<bare>[^\s"'\\]+))"""
_AFTER_NAME = rf"""(?:{_ASSIGNS}|(?P<listed>{_LISTS})|(?P<blank>["']?[ \t]+)){_VALUE}"""
# A list's items: in brackets, as YAML's lines, or as the further words of a flag.
_AFTER_NAME_OF_LIST = (
    rf"(?:{_ASSIGNS})[(\[](?P<bracketed>[^()\[\]]{{1,2000}})[)\]]"
    r"|:[ \t]*(?P<lines>(?:\r?\n[ \t]*- [^\n]{1,500}){1,100})"
    r"|(?P<words>(?:[ \t]+[^\s;&|<>#\\-][^\s;&|]{0,500}){2,100})"
)
_PUBLIC_DIGEST = r"(?i)revision|commit|version|hash|digest|(?<![a-z])(?:sha|rev|ref|md5|id)(?![a-z])"
_LONG_WORD = r"(?<![\w/.-])[\w-]{20,}(?![\w/.-])"


class _Form(NamedTuple):
    """The last group that matches is the credential. Patterns are slow, so one is tried only on text with a hint."""

    hints: tuple[str, ...]
    pattern: str


_PREFIXES = (
    *("hf_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "sk-", "gsk_", "nvapi-", "wandb_v1_"),
    *("xoxa-", "xoxb-", "xoxp-", "xoxr-", "xoxs-", "AIza"),
)
_FORMS = (
    _Form(_PREFIXES, rf"\b((?:{'|'.join(_PREFIXES)})(?=[\w-]{{0,200}}?[A-Za-z0-9]{{16}})[\w-]{{16,}})"),
    _Form(("AKIA", "ASIA"), r"\b((?:AKIA|ASIA)[A-Z0-9]{16})\b"),
    _Form(("eyJ",), r"(?<![\w-])(eyJ[\w-]{8,}\.eyJ[\w.-]{8,})"),
    _Form(("PRIVATE KEY-----",), r"BEGIN [A-Z ]{0,20}PRIVATE KEY-----([\w\s+/=\\]+)"),
    _Form(
        ("earer", "EARER", "uthorization", "UTHORIZATION"),
        r"""(?i)\b(?:bearer|authorization: *(?:basic|token))[ \t]+["']?(?![$-]|authenticat)([\w.~+/=-]{8,})""",
    ),
    # A URL's password, or a token in place of its user. The host starts after the last `@`.
    _Form(("://",), r"://(?:[^\s/:@]{0,200}:(?!\$)([^\s/]{1,500})|(?!git@|\$)([^\s/:]{8,500}))@"),
    _Form(("://",), r"://[^\s/:@]{1,200}:(?!\d+[/?]|\$)([^\s@]{1,200})@"),
    # No report needs a URL's query, where signatures and keys stand under any name.
    _Form(("://",), r"""://(?:(?!://)[^\s"'?]){1,2000}\?([^\s"']+)"""),
    # A webhook's address is its own key.
    _Form(
        ("://",),
        r"(?i)://(?:(?!://)\S){0,200}?\b(?:(?:web)?hooks?\.[\w.-]{1,80}/|(?:webhooks?|hook|robot)/|bot(?=\d))"
        r"((?=[\w@:/-]{0,200}\d)[\w@:/-]{16,})",
    ),
    _Form(("curl",), r"""\bcurl\b[^\n;&|]{0,200}? (?:-u|--user)[ =]?["']?[^\s:]{1,100}:(?!\$)([^\s"']+)"""),
    _Form(("sshpass", "login"), r"""\b(?:sshpass|login)\b[^\n;&|]{0,100}? -p ?["']?(?!\$)([^\s"']+)"""),
    _Form(("mysql", "mariadb"), r"""\b(?:mysql|mariadb)\w*\b[^\n;&|]{0,200}? -p["']?(?!\$)([^\s"']+)"""),
    _Form(("redis-cli",), r"""\bredis-cli\b[^\n;&|]{0,200}? -a ["']?(?!\$)([^\s"']+)"""),
    _Form(("login",), r"""\becho (?:-n )?["']?(?!\$)([^\s"'|]{6,500})["']? *\|[^\n;&|]{0,40}\blogin\b"""),
)
_LOGIN = r"""(?i)\b(?:wandb|swanlab|huggingface-cli|hf|modelscope|docker|comet)\b[^\n;&|]{0,20}?\blogin\b([^\n;&|]*)"""

_SURE_ENDINGS = ("password", "passwd", "passphrase", "secret", "apikey", "accesskey", "credential", "webhook", "cookie")
_SURE_LAST_WORDS = frozenset({"pass", "pw", "pwd", "pat", "sas", "dsn", "auth", "sk"})
# Before `key` or `token`, these words say that it opens something.
_OWNERS = frozenset(
    "api access secret private license storage account subscription auth master encryption signing ssh service app "  # noqa: SIM905
    "wandb swanlab openai comet anthropic azure aws hf hub huggingface github gh gitlab registry".split()
)
# Beside these words, a token is a piece of text, and not a credential.
_TEXT_TOKEN_WORDS = frozenset(
    "eos bos eot eod pad unk sep cls per mask stop max min num special start end image video audio vision "  # noqa: SIM905
    "placeholder initializer instance class think response new loss level len length budget count type drop keep "
    "mean sum".split()
)
# After a credential's name, these words say that the value only points to it.
_POINTER_WORDS = frozenset({"path", "file", "dir", "name", "env", "var"})
_SWITCHES = ("", "true", "false", "none", "null", "auto", "online", "offline", "disabled")
_PUBLIC = (
    r"<[^<>]*>|YOUR(?:_[A-Z]+)+|(?:/[\w.-]+)+\.[a-z]{2,5}|\*+"
    r"|(?:\w*args|self|cfg|config|os)\.[a-z_][\w.]*[(\[]?|[a-z_.]+\([a-z_]*=?"
)


class _Name(Enum):
    """What a name says of its value."""

    NOTHING = auto()
    # It is a credential only if it looks generated: `IMAGE_TOKEN`, `API_KEY_FILE`, `WANDB`, `login`.
    RELATED = auto()
    # It may also be a dataset's column, as in `--input_key messages`.
    ANY_KEY = auto()
    # It is a credential unless it is short or a number.
    TOKEN = auto()
    PASSWORD = auto()


@lru_cache(maxsize=4096)
def _kind_of(name: str) -> _Name:
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    if not words:
        return _Name.NOTHING
    if words[-1].removesuffix("s") not in _POINTER_WORDS:
        if any(word.removesuffix("s").endswith(_SURE_ENDINGS) for word in words):
            return _Name.PASSWORD
        if _names_token(words, name.isupper()):
            return _Name.TOKEN
        if words[-1].endswith(("key", "keys")) or (name.isupper() and "key" in words):
            return _Name.ANY_KEY
    endings = (*_SURE_ENDINGS, "key", "token", "wandb", "swanlab", "login")
    return _Name.RELATED if any(word.removesuffix("s").endswith(endings) for word in words) else _Name.NOTHING


def _names_token(words: list[str], is_upper_case: bool) -> bool:
    has_owner = any(owner in _OWNERS and word in ("key", "keys", "token", "tokens") for owner, word in pairwise(words))
    if has_owner or words == ["use", "wandb"]:
        return True
    if is_upper_case and len(words) > 1 and words[-1] in _SURE_LAST_WORDS:
        return True
    # `train_tokens` is a count and `token_pooling` a method, but `TOKEN_TEAM` is a variable's name for a credential.
    nouns = words if is_upper_case else words[-1:]
    return any(word.endswith("token") for word in nouns) and _TEXT_TOKEN_WORDS.isdisjoint(words)


def is_credential(name: str, value: str) -> bool:
    """Whether a variable, flag or key of this name, with this value, is one."""
    kind, value = _kind_of(name), value[:_JUDGED_LENGTH]
    if kind is _Name.NOTHING or _is_plainly_public(value):
        return False
    is_number = bool(re.fullmatch(r"[\d_.,e+*-]+[kKmMbBT]?", value))
    if kind is _Name.PASSWORD:
        return not is_number or len(value) >= _SHORTEST
    # People may choose such a password, but no service issues such a key: it is a variable's name or a blank.
    if re.fullmatch(r"[A-Z]+(?:_[A-Z]+)+", value):
        return False
    if kind is _Name.TOKEN:
        return not is_number and len(value) >= _SHORTEST and not value.startswith(("<", "["))
    if kind is _Name.ANY_KEY:
        return is_opaque(value)
    return _is_generated(value)


def _is_plainly_public(value: str) -> bool:
    """A switch, a reference to a variable or a file, another flag, a template's blank, or Python's code."""
    return (
        value.lower() in _SWITCHES
        or value.startswith(("$", "`", "(", "--", "./", "~/", HOLE))
        or bool(re.fullmatch(_PUBLIC, value))
    )


def is_opaque(value: str) -> bool:
    """Whether it has a long run of mixed letters and digits, as generated keys have and names do not."""
    return any(not run.isalpha() and not run.isdigit() for run in re.findall(r"[A-Za-z0-9]{12,}", value))


def _is_generated(word: str) -> bool:
    """Stricter than `is_opaque`, which a run's name such as `llama3instruct8b` passes."""
    if len(word) < 20 or not re.fullmatch(r"[\w-]+", word):
        return False
    return any(len(re.findall(r"\d+", run)) >= 3 for run in re.findall(r"[A-Za-z0-9]{20,}", word))


def find_credentials(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each. They may overlap."""
    if len(text) < _SHORTEST:
        return
    yield from _found_by_name(text)
    for form in _FORMS:
        for hint in form.hints:
            if hint in text:
                yield from (match.span(match.lastindex or 0) for match in re.finditer(form.pattern, text))
                break
    for login in re.finditer(_LOGIN, text) if "login" in text else ():
        # Whatever its options, a login's long plain word is the key.
        for word in re.finditer(r"""(?<![^\s"'=])(?![$-])[\w+=-]{12,}(?![^\s"',\]])""", login[1]):
            yield login.start(1) + word.start(), login.start(1) + word.end()


def _found_by_name(text: str) -> Iterator[tuple[int, int]]:
    done = 0
    for name in re.finditer(r"[\w.-]{3,120}", text):
        if name.end() > done and _kind_of(name[0]) is not _Name.NOTHING:
            for start, end in (*_value_of(name), *_items_of(name), *_generated_after(name)):
                done = max(done, end)
                yield start, end


def _value_of(name: re.Match[str]) -> Iterator[tuple[int, int]]:
    """The value right after a name, if the name makes it a credential."""
    text, pattern = name.string, re.compile(_AFTER_NAME)
    match = pattern.match(text, name.end(), name.end() + _JUDGED_LENGTH)
    if not match:
        return
    is_flag = name[0].startswith("--")
    if (match["blank"] and not is_flag) or (match["listed"] and not is_flag and not name[0].isupper()):
        return
    start, end = _span_of_value(match)
    if is_credential(name[0], text[start:end]):
        yield _span_of_value(pattern.match(text, name.end()) or match)


def _items_of(name: re.Match[str]) -> Iterator[tuple[int, int]]:
    """The items of a list right after a name, if the name makes them credentials."""
    match = re.compile(_AFTER_NAME_OF_LIST).match(name.string, name.end())
    if not match or (match["words"] and not (name[0].startswith("--") and name[0].endswith("s"))):
        return
    for item in re.compile(r"""[^\s,"']{2,}""").finditer(name.string, *match.span(match.lastgroup or 0)):
        if is_credential(name[0], item[0]):
            yield item.span()


def _span_of_value(match: re.Match[str]) -> tuple[int, int]:
    if match["bare"]:
        return match.start("bare"), match.start("bare") + len(match["bare"].rstrip(",;})"))
    return match.span(match.lastgroup or 0)


def _generated_after(name: re.Match[str]) -> Iterator[tuple[int, int]]:
    """Keys near a name in any syntax, as in `ENV API_KEY x` or `"--api_key", default="x"`, up to the next flag."""
    near = re.split(r"\s--|[;&|]|\n(?! *value:)", name.string[name.end() : name.end() + _JUDGED_LENGTH], maxsplit=1)[0]
    for word in re.finditer(_LONG_WORD, near):
        if _is_generated(word[0]) and not re.search(_PUBLIC_DIGEST, near[: word.start()]):
            whole = re.compile(r"[\w-]+").match(name.string, name.end() + word.start())
            yield (whole or word).span()


def credentials_of(commands: Iterable[Command]) -> set[str]:
    """Those that a script's commands are given. They must be masked also where they stand without their names."""
    lines: set[str] = set()
    variables: set[tuple[str, str]] = set()
    for command in commands:
        lines.add(" ".join([word.text for word in command.words]))
        for scope in (command.environment, command.unexported):
            variables.update([(name, word.text) for name, word in scope.items()])
    lines.update(f"{name}={text.strip()}" for name, text in variables if len(text) >= _SHORTEST)
    found = {line[start:end] for line in lines for start, end in find_credentials(line)}
    # A generated key gives itself away under any name.
    found.update(text for name, text in variables if _is_generated(text) and not re.search(_PUBLIC_DIGEST, name))
    return set(filter(_is_distinctive, found))


def credentials_in(settings: Mapping[str, Value]) -> set[str]:
    """Those that a recipe or a config holds, which a log may repeat without their names."""
    texts = ((key, value.data) for key, value in settings.items() if isinstance(value.data, str))
    return {text for key, text in texts if is_credential(key, text) and _is_distinctive(text)}


def _is_distinctive(secret: str) -> bool:
    """A number may well stand for something else too."""
    return len(secret) >= _SHORTEST and not secret.isdigit() and HOLE not in secret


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
