"""Whether a setting takes the value that it is given."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from analyzer.findings import listed
from analyzer.settings.placeholders import may_be_placeholder
from analyzer.settings.schema import Kind, Setting
from analyzer.settings.typos import suggestions
from analyzer.shell.model import Word
from analyzer.values import Value, parse_number

TRUTHS = ("yes", "true", "t", "y", "1", "no", "false", "f", "n", "0")
_WANTED = {Kind.INT: "a whole number", Kind.FLOAT: "a number", Kind.BOOL: "true or false"}


class Objection(NamedTuple):
    # Follows the setting's name, as in "needs a value".
    why: str
    signatures: tuple[str, ...]
    help: str = ""
    # The text at fault, and what its author plainly meant by it.
    wrong: str = ""
    meant: str = ""
    is_choice: bool = False


def objection_to_words(setting: Setting, spelling: str, words: Sequence[Word]) -> Objection | None:
    if setting.nargs == 0 and words:
        return Objection("takes no value", ("ignored explicit argument",), "give the switch alone, or leave it out")
    least = setting.nargs if isinstance(setting.nargs, int) else 1 if setting.nargs == "+" else 0
    if len(words) < least and all(word.known for word in words):
        # argparse names all of a flag's spellings, so any of them may stand before the colon.
        names = dict.fromkeys((spelling, spelling.replace("_", "-"), *setting.spellings))
        help = f"write {spelling} true" if setting.kind is Kind.BOOL else "is a variable empty?"
        why = "needs a value" if least == 1 else f"needs {least} values"
        return Objection(why, tuple(f"{name}: expected" for name in names), help)
    return next(filter(None, (_objection_to_text(setting, word.text) for word in words if word.known)), None)


def objection_to_value(setting: Setting, value: Value) -> Objection | None:
    """For a config whose loader converts what it can, as pydantic does. A null and a collection always pass."""
    data = value.data
    if not value.known or data is None or isinstance(data, list | dict):
        return None
    if setting.kind is Kind.BOOL and str(data).lower() in ("on", "off"):
        return None
    if setting.kind in (Kind.INT, Kind.FLOAT) and not isinstance(data, str):
        is_fraction = setting.kind is Kind.INT and data != int(data)
        return _mistyped(setting, str(data)) if is_fraction else None
    objection = _objection_to_text(setting, str(value))
    if objection and data is False and "no" in setting.choices:
        help = 'YAML reads a bare no as false: write "no", with the quotes'
        return objection._replace(signatures=("False is not a valid",), help=help, wrong=": no", meant=': "no"')
    return objection


def _objection_to_text(setting: Setting, text: str) -> Objection | None:
    if may_be_placeholder(text):
        return None
    if not _has_kind(setting.kind, text):
        return _mistyped(setting, text)
    if not setting.choices or _is_among(setting, text):
        return None
    meant = suggestions(text, setting.choices)[:1]
    why = f"takes {listed(setting.choices, 'or')}, not `{text}`"
    signatures = (f"invalid choice: {text!r}", f"invalid choice: {text} ", f"{text} is not a valid")
    return Objection(why, signatures, f"did you mean {meant[0]}?" if meant else "", is_choice=True)


def _has_kind(kind: Kind, text: str) -> bool:
    if kind is Kind.BOOL:
        return text.lower() in TRUTHS
    try:
        {Kind.INT: int, Kind.FLOAT: float}.get(kind, str)(text)
    except ValueError:
        return False
    return True


def _is_among(setting: Setting, text: str) -> bool:
    if setting.kind in (Kind.INT, Kind.FLOAT):
        return parse_number(text) in map(parse_number, setting.choices)
    return text in setting.choices


def _mistyped(setting: Setting, text: str) -> Objection:
    number = parse_number(text)
    meant = str(int(number)) if setting.kind is Kind.INT and number is not None and number == int(number) else ""
    signature = f"invalid {setting.kind.value} value: {text!r}"
    signatures = (f"Truthy value expected: got {text}",) if setting.kind is Kind.BOOL else (signature,)
    why = f"takes {_WANTED[setting.kind]}, not `{text}`"
    return Objection(why, signatures, f"write {meant}" if meant else "", text, meant)
