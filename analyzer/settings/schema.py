"""The settings that a program takes, from a table of upstream's releases or from the project's own parser."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from itertools import islice, takewhile
from typing import NamedTuple

from analyzer.releases import FIRST, FUTURE, Range, release
from analyzer.values import Value


class Kind(Enum):
    """The type of a setting's value, or of each item where it takes several."""

    # Not known, so nothing is checked: neither the value nor the keys below it.
    ANY = "any"
    TEXT = "text"
    INT = "int"
    FLOAT = "float"
    # `true`, `no`, `1` and the like. argparse's `type=bool` takes any text, and is TEXT.
    BOOL = "bool"


class Separator(Enum):
    """What stands between the words of a flag that has no spellings of its own."""

    UNDERSCORE = "_"
    DASH = "-"
    EITHER = "either"


class Setting(NamedTuple):
    """One declaration of a setting. A name has several where it changed between releases, or has opposite flags."""

    # The key that holds its value, like argparse's `dest`. Nested keys are dotted.
    name: str
    kind: Kind = Kind.ANY
    # The words that it takes, as argparse has it: 0 for a switch, a count, `?`, `*`, `+`, or `...` for all the rest.
    nargs: int | str = 1
    # As they are typed. Empty where any value will do.
    choices: tuple[str, ...] = ()
    # With the place where it is written, if that is in the project. None where there is no default.
    default: Value | None = None
    is_required: bool = False
    # Its flags, with their dashes. Empty where the flag is made from the name.
    spellings: tuple[str, ...] = ()
    is_positional: bool = False
    # What the flag stores when it is given no value.
    const: object = True
    # The package whose releases `added` and `removed` are. Empty for the project's own settings.
    package: str = ""
    added: str = ""
    removed: str = ""
    # The setting that takes the same value since this one was removed.
    successor: str = ""
    # What to do after its removal, where a new name is not enough.
    advice: str = ""

    @property
    def releases(self) -> Range:
        return Range(release(self.added) if self.added else FIRST, release(self.removed) if self.removed else FUTURE)


def lifetime(declarations: Sequence[Setting]) -> Range:
    """From the first release that has any of them to the last."""
    spans = [setting.releases for setting in declarations]
    return Range(min(span.low for span in spans), max(span.high for span in spans))


def is_in_every_release(declarations: Sequence[Setting]) -> bool:
    """Whether the declarations, oldest first, follow each other without a gap from the first release to the last."""
    reached: dict[str, str] = {}
    for setting in declarations:
        if setting.added == reached.get(setting.package, ""):
            if not setting.removed:
                return True
            reached[setting.package] = setting.removed
    return False


@dataclass(frozen=True, eq=False)
class Schema:
    # Reads after "is not a setting of": `ms-swift`, `train.py`.
    title: str
    # Oldest first. Where two declarations of a name hold at once, the later wins, as a subclass's field does.
    declarations: tuple[Setting, ...]
    # False where the program may take more than is listed. Then only near misses are reported, and none is certain.
    is_whole: bool = True
    # True where the program passes over what it does not know, as `parse_known_args` does.
    ignores_unknown: bool = False
    # Whether the beginning of a flag stands for the flag, as argparse's `allow_abbrev` has it.
    abbreviations: bool = True
    separator: Separator = Separator.UNDERSCORE

    def but(self, **changes: object) -> Schema:
        return replace(self, **changes)  # type: ignore[arg-type]

    def extended(self, declarations: Iterable[Setting]) -> Schema:
        return self.but(declarations=(*self.declarations, *declarations))

    def overridden(self, declarations: Iterable[Setting]) -> Schema:
        """With these in place of all that it has under the same names, as when the project's own code is at hand."""
        own = tuple(declarations)
        names = {setting.name for setting in own}
        return self.but(declarations=(*(one for one in self.declarations if one.name not in names), *own))

    def __contains__(self, name: str) -> bool:
        return name in self.settings

    @cached_property
    def settings(self) -> Mapping[str, list[Setting]]:
        by_name: dict[str, list[Setting]] = {}
        for setting in self.declarations:
            by_name.setdefault(setting.name, []).append(setting)
        return by_name

    @cached_property
    def flags(self) -> Mapping[str, list[Setting]]:
        by_spelling: dict[str, list[Setting]] = {}
        for setting in self.declarations:
            for spelling in self.spellings(setting):
                by_spelling.setdefault(spelling, []).append(setting)
        return by_spelling

    @cached_property
    def sections(self) -> frozenset[str]:
        """The keys that hold other keys."""
        parents = {name.rpartition(".")[0] for name in self.settings} - {""}
        return frozenset(parent.rsplit(".", cut)[0] for parent in parents for cut in range(parent.count(".") + 1))

    def within(self, key: str) -> list[Setting]:
        """A key's declarations and, for a section, those of the keys in it: it exists wherever one of them does."""
        inner = [one for one in self.declarations if one.name.startswith(f"{key}.")] if key in self.sections else []
        return [*inner, *self.settings.get(key, ())]

    def spellings(self, setting: Setting) -> tuple[str, ...]:
        if setting.spellings or setting.is_positional:
            return setting.spellings
        plain, dashed = f"--{setting.name}", f"--{setting.name.replace('_', '-')}"
        if self.separator is Separator.EITHER and plain != dashed:
            return plain, dashed
        return (dashed,) if self.separator is Separator.DASH else (plain,)

    def completions(self, spelling: str) -> list[str]:
        """The longer flags that this one abbreviates."""
        if not self.abbreviations and spelling.startswith("--"):
            return []
        later = islice(self._sorted_flags, bisect_right(self._sorted_flags, spelling), None)
        longer = set(takewhile(lambda flag: flag.startswith(spelling), later))
        return [flag for flag in self.flags if flag in longer] if len(longer) > 1 else [*longer]

    @cached_property
    def _sorted_flags(self) -> list[str]:
        return sorted(self.flags)

    def matching(self, spelling: str) -> list[Setting]:
        """The declarations, in any release, of the one setting that a flag names or abbreviates."""
        if spelling in self.flags:
            return self.flags[spelling]
        found = [setting for flag in self.completions(spelling) for setting in self.flags[flag]]
        found = [setting for setting in found if not setting.removed] or found
        return found if len({setting.name for setting in found}) == 1 else []
