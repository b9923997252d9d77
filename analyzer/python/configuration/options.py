"""One declaration of argparse, and what it makes of its words."""

from __future__ import annotations

from collections.abc import Sequence as Listed
from dataclasses import dataclass
from typing import TYPE_CHECKING

from analyzer.python.configuration.commands import as_given
from analyzer.python.runtime.containers import Dict, Sequence, to_document
from analyzer.python.runtime.objects import Call, Native, Object, Thing, is_none, name_of, scalar, text_of
from analyzer.python.terms import FALSE, NONE, TRUE, constant
from analyzer.settings.schema import Kind, Setting
from analyzer.shell.model import Word
from analyzer.source import HOLE, Span
from analyzer.values import Value, parse_number

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

SUPPRESS = "==SUPPRESS=="
SWITCHES = ("store_true", "store_false", "store_const", "append_const", "count", "help", "version", "optional_bool")
KNOWN_ACTIONS = (*SWITCHES, "store", "append", "extend", "key_values")
_TRUTHS = dict.fromkeys(("yes", "true", "t", "y", "1"), True) | dict.fromkeys(("no", "false", "f", "n", "0"), False)


def _truth_of_text(m: Machine, call: Call) -> Thing:
    truth = _TRUTHS.get((call.text(0) or "").lower())
    return m.unknown() if truth is None else constant(truth)


# The type of a dataclass's bool.
TRUTH = Native(_truth_of_text)


@dataclass(eq=False)
class Option(Object):
    dest: str
    # Empty for a positional argument.
    spellings: tuple[str, ...]
    span: Span
    # One of KNOWN_ACTIONS, or empty for the project's own.
    action: str = "store"
    # None for one word, which is then not put in a list.
    nargs: int | str | None = None
    converter: Thing = NONE
    default: Thing = NONE
    const: Thing = NONE
    choices: Thing = NONE
    is_required: bool = False
    # The mutually exclusive group that it is in.
    group: object = None

    def attribute(self, m: Machine, name: str) -> Thing:
        known: dict[str, Thing] = {
            "dest": constant(self.dest),
            "option_strings": Sequence(map(constant, self.spellings)),
        }
        return known.get(name, self.member(name))

    @property
    def kind(self) -> Kind:
        kinds = {"int": Kind.INT, "float": Kind.FLOAT, "str": Kind.TEXT, "bool": Kind.TEXT}
        if self.converter is TRUTH:
            return Kind.BOOL
        return Kind.TEXT if is_none(self.converter) else kinds.get(name_of(self.converter), Kind.ANY)

    def setting(self, m: Machine) -> Setting:
        choices = [scalar(one) for one in m.elements(self.choices) or ()] if not isinstance(self.choices, Value) else []
        is_comparable = self.kind in (Kind.TEXT, Kind.INT) and name_of(self.converter) != "bool"
        listed = [str(one.data) for one in choices if one.data is not None] if all(one.known for one in choices) else []
        nargs = 0 if self.action in SWITCHES else 1 if self.nargs is None else self.nargs
        return Setting(
            self.dest,
            self.kind,
            nargs,
            tuple(listed) if is_comparable else (),
            None if self.is_required else to_document(self.default, 2),
            self.is_required,
            self.spellings,
            is_positional=not self.spellings,
            const=self.action != "store_false" if is_none(self.const) else scalar(self.const).data,
        )

    def convert(self, m: Machine, text: Value) -> Thing:
        if not text.known:
            return text
        try:
            # The checker reports what these two refuse.
            if self.kind in (Kind.INT, Kind.FLOAT) and len(text.data) < 70:
                return text.but(data=int(text.data) if self.kind is Kind.INT else float(text.data))
        except ValueError:
            return Value.unknown(f"a valid {self.dest}", spans=text.spans, key=text.key)
        return text if is_none(self.converter) else m.call(self.converter, Call((text,)))

    def take(self, m: Machine, words: Listed[Word], written: Value, spelling: str, before: Thing) -> Thing:
        """The setting's value after these words."""
        if self.action not in KNOWN_ACTIONS:
            return Value.unknown(f"what the action of {spelling} does", spans=written.spans, key=self.dest)
        if self.action == "key_values":
            return key_values(m, words)
        is_list = self.nargs not in (None, "?")
        texts = [word.value(key=self.dest) for word in words] if is_list else [written.but(key=self.dest)]
        if self.action in SWITCHES or (not words and not is_list):
            taken = self._bare(m, spelling, before)
        else:
            items = [as_given(self.convert(m, text), text, self.dest) for text in texts]
            taken = Sequence(items, is_open=not all(word.known for word in words)) if is_list else items[0]
        if self.action in ("append", "append_const", "extend"):
            earlier = [] if is_none(before) else m.elements(before)
            more = m.elements(taken) if self.action == "extend" else [taken]
            taken = Sequence([*(earlier or ()), *(more or ())], is_open=earlier is None or more is None)
        return as_given(taken, written, self.dest)

    def _bare(self, m: Machine, spelling: str, before: Thing) -> Thing:
        if self.action == "count":
            return m.compute("+", constant(0) if is_none(before) else before, constant(1))
        if self.action == "optional_bool":
            return FALSE if spelling.startswith("--no-") else TRUE
        if text_of(self.const) is not None and self.action not in SWITCHES:
            return self.convert(m, scalar(self.const))
        return {"store_true": TRUE, "store_false": FALSE}.get(self.action, self.const)


def key_values(m: Machine, words: Listed[Word]) -> Dict:
    """What MMEngine's DictAction makes of words such as `train_dataloader.batch_size=4`."""
    made = Dict()
    for word in words:
        key, _, text = word.text.partition("=")
        value = word.value(text, key)
        if HOLE in key:
            made.forget(m, Value.unknown(*word.needs))
        elif "," in text or text.startswith(("[", "(")):
            made.put(m, key, Sequence((), is_open=True))
        else:
            named = {"true": True, "false": False}.get(text.lower(), None if text == "None" else text)
            number = parse_number(text)
            made.put(m, key, value.but(data=named if number is None else number) if value.known else value)
    return made


def declare(m: Machine, call: Call, absent: Thing) -> Option | None:
    """What `add_argument` is given. None if it cannot be told which flag this is, or how many words it takes."""
    names, nargs = [text_of(thing) or "" for thing in call.args], call.value(None, "nargs")
    spellings = tuple(name for name in names if name.startswith("-"))
    dest = text_of(call.get(None, "dest", constant(_implied_dest(names))))
    if not all(names) or not dest or call.is_open or not _is_count_of_words(nargs):
        return None
    option = Option(dest, spellings, m.here, nargs=nargs.data, converter=call.get(None, "type"))
    option.const, option.choices = call.get(None, "const"), call.get(None, "choices")
    option.is_required = m.truth(call.get(None, "required")).data is True
    _set_action(option, call.get(None, "action", constant("store")))
    implied = {"store_true": FALSE, "store_false": TRUE}.get(option.action, NONE) if is_none(absent) else absent
    option.default = call.get(None, "default", implied)
    return option


def _implied_dest(names: list[str]) -> str:
    first = next((name for name in names if name.startswith("--")), names[0] if names else "")
    return first.lstrip("-").replace("-", "_") if first.startswith("-") else first


def _is_count_of_words(nargs: Value) -> bool:
    is_number = isinstance(nargs.data, int) and 0 <= nargs.data < 1000
    return nargs.known and (is_number or nargs.data in (None, "?", "*", "+", "..."))


def _set_action(option: Option, given: Thing) -> None:
    if text_of(given) in KNOWN_ACTIONS:
        option.action = text_of(given) or ""
    elif getattr(given, "name", "").rpartition(".")[2] == "DictAction":
        option.action = "key_values"
    elif name_of(given).endswith("BooleanOptionalAction"):
        option.action = "optional_bool"
        option.spellings += tuple(f"--no-{one[2:]}" for one in option.spellings if one.startswith("--"))
    else:
        # The project's own action may set its own number of words, type and choices.
        option.action, option.choices, option.converter = "", NONE, Value.unknown()
        option.nargs = "*" if option.nargs is None and option.spellings else option.nargs
