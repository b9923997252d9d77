"""What an entry script's source says. `analyzer.python` reads it, with `ast`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from analyzer.settings.flags import Arity
from analyzer.source import Span
from analyzer.values import Value


class OwnFlag(NamedTuple):
    """A flag that the script defines, with `add_argument` or as a dataclass's field."""

    arity: Arity
    # With the place where it is written; unknown if it is computed or absent.
    default: Value
    # The attribute that holds it, where `dest=` or another spelling makes that differ from the flag's name.
    dest: str
    # What it stores when given with no value: false for `store_false` and for a dataclass's `--no_x`.
    bare: object = True


class FromFlag(NamedTuple):
    """An argument such as `args.batch_size`, which takes one of the script's own flags as it is."""

    dest: str
    span: Span


class Call(NamedTuple):
    """A call such as `GRPOConfig(...)`."""

    # The last part of the name under which it is defined, whatever it was imported as.
    name: str
    span: Span
    # A literal, also through names that are assigned once, is a known Value. What is computed is an unknown one.
    keywords: Mapping[str, Value | FromFlag]
    # Whether `**` may pass more.
    is_open: bool


class OwnClass(NamedTuple):
    name: str
    # Every ancestor, through the project's own classes, by the last part of its name.
    bases: frozenset[str]
    # Its own and those of its ancestors in the project.
    methods: frozenset[str]
    span: Span


class EntryScript(NamedTuple):
    """The entry file, and the project's own modules that it imports as far as they are at hand."""

    path: str
    # Dotted, with every prefix: `from trl import GRPOConfig` gives `trl` and `trl.GRPOConfig`.
    imports: frozenset[str]
    # The identifiers, attributes and keywords that the entry file itself uses, outside its imports.
    names: frozenset[str]
    # The entry file's calls of names that start with a capital, and of `initialize`.
    calls: tuple[Call, ...]
    # The project's classes that the entry file uses.
    classes: tuple[OwnClass, ...]
    # `HfArgumentParser`, `TrlParser`, `ArgumentParser`, a subclass's own name, or "" if it makes no parser.
    parser: str
    # The library's dataclasses that the parser is given, directly or as ancestors of the script's own.
    parsed_classes: frozenset[str]
    # By flag name, with underscores.
    own_flags: Mapping[str, OwnFlag]
    # Whether `own_flags` and `parsed_classes` are all that the parser accepts, and it refuses anything else.
    is_closed: bool
    # Attributes that the script assigns on its arguments or its config, as in `training_args.max_steps = n`, each
    # as an unknown Value at that line.
    overwritten: Mapping[str, Value]
    # Where it assigns settings whose names it works out, as in `setattr(args, key, value)`: any may be changed.
    overwrites_any: Span | None = None
