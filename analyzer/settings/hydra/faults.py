"""Hydra's and OmegaConf's refusals, in words that say what to change."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator

from analyzer.findings import Example, Failure, Finding, Fix, Location, Rule, Severity, listed
from analyzer.settings.checker.wording import Given, rename, replacement
from analyzer.settings.hydra.overrides import Override
from analyzer.settings.placeholders import PLACEHOLDER
from analyzer.settings.rules import SETTING_HAS_NO_EFFECT
from analyzer.settings.typos import near_misses, suggestions
from analyzer.shell.model import Word
from analyzer.source import HOLE, Span
from analyzer.values import Value

_LAUNCH = "torchrun --nproc_per_node=8 -m verl.trainer.fsdp_sft_trainer"
_RELEASE = "--with verl==0.5.0"


def example(overrides: str, **files: str) -> Example:
    return Example(f"{_LAUNCH} {overrides}\n", _RELEASE, files={f"conf/{name}.yaml": files[name] for name in files})


MALFORMED_OVERRIDE = Rule(
    "malformed-override",
    Severity.ERROR,
    "Hydra cannot parse a word of the command",
    "Each word after a Hydra program is one `key=value`. A value without quotes may hold only ASCII letters, digits, "
    "blanks and `/ : - + . _ $ % * @ ? |`. Anything else needs quotes that reach Hydra, so a second pair inside those "
    "that bash removes. Bash does not expand `~` after a dotted key.",
    fires=example("model.partial_pretrain=runs/step=1000"),
    quiet=example("\"model.partial_pretrain='runs/step=1000'\""),
)
OVERRIDE_REFUSED = Rule(
    "override-refused",
    Severity.ERROR,
    "An override does not fit the config",
    "`key=value` needs a key that the config has, `+key=value` one that it lacks or holds as null, and `~key` one "
    "that has a value. Keys come and go between releases. The `+` that Hydra suggests for a misspelt or removed key "
    "only adds a setting that nothing reads.",
    fires=example("+trainer.total_epochs=2"),
    quiet=example("trainer.total_epochs=2"),
)
BROKEN_CONFIG = Rule(
    "broken-hydra-config",
    Severity.ERROR,
    "Hydra cannot put the config together",
    "A defaults list or an override names a file that is not there, a group gets no choice or two, or the configs "
    "include each other in a circle.",
    fires=example("--config-dir conf --config-name a", a="defaults: [b]\n", b="defaults: [a]\n"),
    quiet=example("--config-dir conf --config-name a", a="defaults: [sft_trainer, _self_]\n"),
)
UNRESOLVED_VALUE = Rule(
    "unresolved-value",
    Severity.ERROR,
    "A setting has no value when the program reads it",
    "It is `???`, which the command must replace, or a `${...}` that names no setting or leads back to itself. "
    "Inside single quotes bash leaves `${HOME}` to Hydra, which looks for a setting of that name.",
    fires=example("'trainer.project_name=${trainer.project_name}'"),
    quiet=example("'trainer.project_name=${trainer.experiment_name}'"),
)
SWEEP = Rule(
    "sweep-of-runs",
    Severity.NOTE,
    "One command starts several runs",
    "With `--multirun`, Hydra runs every combination of the values that are listed with commas or `range`. The plan "
    "and the checks are those of the first.",
    fires=example("--multirun optim.lr=1e-5,1e-4"),
    quiet=example("optim.lr=1e-5"),
)

_PARSE_SIGNATURES = (
    "LexerNoViableAltException",
    "mismatched input",
    "extraneous input",
    "no viable alternative at input",
    "missing EQUAL",
    "Error parsing override",
)
_CHARACTERS = {"\r": "a carriage return", "\n": "a line break", "\xa0": "a no-break space", " ": "a blank"}


def at(word: Word, label: str = "") -> list[Location]:
    """A word's place, and those of the variables that it was made from."""
    return [Location(word.span, label), *(Location(span, "set here") for span in word.trail)]


def shown(word: Word) -> str:
    return word.text.replace(HOLE, "…")


def unparsable(word: Word, index: int, previous: Word | None) -> Failure:
    text = word.text
    key, equals, value = shown(word).partition("=")
    character = text[index : index + 1]
    name = _CHARACTERS.get(character, f"`{character}`")
    if not text.strip():
        message = f"Hydra gets {name if text else 'an empty word'} where it expects `key=value`"
        help = "remove what follows the backslash" if text else "drop the quotes round a variable that may be empty"
    elif not equals and (not character or (previous and _is_unfinished(previous))):
        message = f"Hydra gets `{key}` as a word of its own, where it expects `key=value`"
        help = "join it to its key, or quote it"
        if previous and _is_unfinished(previous):
            help = f"remove the blank after `{shown(previous)}`"
    elif not character:
        message = f"the value of `{key}` ends before its bracket is closed"
        help = "bash splits a list at its blanks: write it without them, or put the whole word in double quotes"
    elif index <= len(key):
        message, help = f"Hydra does not allow {name} in the key of `{shown(word).strip()}`", "remove it"
    else:
        message, help = f"Hydra does not allow {name} in the value of `{key}`", _quoting(key, value, character)
    places = [Location(_column(word, index), "Hydra stops here"), *at(word)[1:]]
    # A placeholder such as <your_path> is filled in before anyone runs the script.
    is_placeholder = bool(re.match(PLACEHOLDER, text[index:]))
    return Failure(
        MALFORMED_OVERRIDE.finding(message, places, [help], subject=key), _PARSE_SIGNATURES, certain=not is_placeholder
    )


def _is_unfinished(word: Word) -> bool:
    return word.text.endswith(("=", ",", "["))


def _quoting(key: str, value: str, character: str) -> str:
    if value.startswith("~"):
        return f"bash leaves `~` alone after this key: write {key}=$HOME{value[1:]}"
    if character in "\r\xa0“”‘’":
        return "save the script with Unix line ends, plain blanks and straight quotes"
    if character == "=" and re.search(r"\s[+~]*[\w.]+=", value):
        return "several overrides arrive as one word: drop the quotes round them, or keep them in an array"
    if character == "=" and (joined := re.search(r"[A-Za-z_]+(\.\w+)+=", value)):
        return f"if `{joined[0]}` starts another override, put a blank before it; else {quoting_help(key, value)}"
    return quoting_help(key, value)


def quoting_help(key: str, value: str) -> str:
    inner = re.sub(r"""(['"`])""", r"\\\1", value)
    if items := re.fullmatch(r"\[([^][{}\\]+)\]", inner):
        # Quotes round the brackets would make a text of the list.
        quoted = ",".join(f"'{item.strip()}'" for item in items[1].split(","))
        return f'give each item quotes that reach Hydra: "{key}=[{quoted}]"'
    return f"give it quotes that reach Hydra: \"{key}='{inner}'\""


def _column(word: Word, index: int) -> Span:
    """The span of one character. It is the whole word's if quotes or variables stand before that character."""
    span = word.span
    written = span.text[span.column - 1 : span.end_column - 1] if span.line == span.end_line else ""
    start = written.find(word.text[: index + 1])
    if start < 0 or index >= len(word.text):
        return span
    return span._replace(column=span.column + start + index, end_column=span.column + start + index + 1)


def malformed(word: Word, message: str, help: str, *signatures: str, certain: bool = True) -> Failure:
    finding = MALFORMED_OVERRIDE.finding(message, at(word), [help], subject=shown(word).partition("=")[0])
    return Failure(finding, signatures, certain=certain)


def refused(override: Override, message: str, help: Iterable[str], *signatures: str) -> Failure:
    return Failure(OVERRIDE_REFUSED.finding(message, at(override.word), help, subject=override.key), signatures)


def no_such_key(override: Override, key: str, keys: Collection[str], where: str = "the config") -> Failure:
    """`key` is the override's own, or one inside its dict."""
    parent, _, name = key.rpartition(".")
    siblings = {other.rpartition(".")[2]: other for other in keys if other.rpartition(".")[0] == parent}
    typos = near_misses(key, keys)
    near = typos[:2] or [siblings[match] for match in suggestions(name, siblings)[:2]]
    near = near or sorted(other for other in keys if other.endswith(f".{name}"))[:3]
    help = [f"did you mean {listed((f'`{other}`' for other in near), 'or')}?"] if near else []
    help.append(f"`+{override.key}` would add it, which helps only if the program reads such a key")
    signatures = f"Could not override '{override.key}'", f"Key '{name}' is not in struct"
    failure = refused(override, f"{where} has no `{key}`, so Hydra refuses to set it", help, *signatures)
    fixes = rename(_given(override), typos[0]) if len(typos) == 1 and key == override.key else ()
    if not near:
        # Only a mapping of keyword arguments is known to be read, whatever its keys.
        fixes = tuple(one._replace(is_safe=takes_any_keys(key)) for one in with_prefix(override, "+"))
    return failure._replace(finding=failure.finding._replace(fixes=fixes))


def with_prefix(override: Override, prefix: str) -> tuple[Fix, ...]:
    return replacement([override.word.span], f"{override.prefix}{override.key}=", f"{prefix}{override.key}=")


def misspelt_addition(override: Override, keys: Collection[str]) -> Iterator[Finding]:
    """A `+` gets a misspelt key past Hydra."""
    key = override.key
    if takes_any_keys(key):
        return
    if meant := near_misses(key, keys):
        message = f"the `+` adds {key} as a new key, and leaves {meant[0]} as it is"
        fixes = replacement([override.word.span], override.prefix + key, f"++{meant[0]}") if len(meant) == 1 else ()
        help = [f"did you mean {meant[0]}?"]
        yield SETTING_HAS_NO_EFFECT.finding(message, at(override.word), help, subject=key, fixes=fixes)


def takes_any_keys(key: str) -> bool:
    """Whether the key lies in a mapping that the program hands on as keyword arguments."""
    return "kwargs" in key or "override" in key


def _given(override: Override) -> Given:
    return Given(override.key, override.key, override.word.value(key=override.key))


def already_there(override: Override, where: str = "the config") -> Failure:
    key = override.key
    message = f"{where} already has `{key}`, so Hydra refuses to add it with `+`"
    help = f"write `++{key}`, which sets it whether or not it is there"
    failure = refused(override, message, [help], f"An item is already at '{key}'")
    return failure._replace(finding=failure.finding._replace(fixes=with_prefix(override, "++")))


def broken_config(span: Span, message: str, help: str, *signatures: str) -> Failure:
    return Failure(
        BROKEN_CONFIG.finding(message, [Location(span)], [help] if help else [], subject=span.path), signatures
    )


def unresolved(key: str, value: Value, message: str, help: str, *signatures: str) -> Failure:
    return Failure(UNRESOLVED_VALUE.finding(message, map(Location, value.spans), [help], subject=key), signatures)


def mandatory(key: str, program: Span, sample: str = "VALUE") -> Failure:
    """For a setting that is still `???` when the program reads it."""
    message = f"`{key}` has no default, and the command does not set it"
    finding = UNRESOLVED_VALUE.finding(message, [Location(program)], [f"add {key}={sample}"], subject=key)
    return Failure(finding, (f"Missing mandatory value: {key}", "Got missing keys in config"))
