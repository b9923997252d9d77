"""Tells a misspelt name from a name that is meant."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from string import ascii_lowercase, ascii_uppercase

from analyzer.errors import nearest_names

# How alike two words must be for one to be a typo of the other: `rte` and `rate` pass, `step` and `stop` do not.
CUTOFF = 0.8
_MOST_LETTERS = 4
_SEPARATORS = re.compile(r"[-_.]+")


def near_misses(name: str, known: Collection[str]) -> list[str]:
    """The known names that differ from this one only in case, in separators, or by a typo in one word.
    A dotted key may also lack its first part.

    A name with a word more, with another number or in the plural is taken as meant: `mm_learning_rate`,
    `adam_beta3`, `dataset_configs`.
    """
    words = _words(name)
    joined = "".join(words)
    # A quick sieve, since a table may list a thousand names.
    rough = (other for other in known if abs(len(other) - len(name)) <= _MOST_LETTERS and other != name)
    start = joined[:1]
    alike = [one for one in rough if one.lstrip("-")[:1].lower() == start and _is_near(words, joined, _words(one))]
    if not alike and "." in name:
        alike = [other for other in known if other.partition(".")[2] == name]
    return nearest_names(name, alike, cutoff=0) if alike else []


def suggestions(name: str, known: Iterable[str]) -> list[str]:
    """What to offer for a name that is surely wrong: its near misses, else the names that look most like it."""
    names = [other for other in known if other != name]
    return near_misses(name, names) or nearest_names(name, names, CUTOFF)


def slips(name: str) -> set[str]:
    """What one slip of the finger inside a name may have been meant as: a letter out of place, added or lost.

    The first and the last letter of each word stay, since `val` is not `eval` and `steps` is not `step`.
    """
    inside = [index for index in range(1, len(name)) if name[index - 1 : index + 1].isalpha()]
    letters = ascii_uppercase if name.isupper() else ascii_lowercase
    found = {name[:index] + letter + name[index:] for index in inside for letter in letters}
    for index in (index for index in inside if name[index + 1 : index + 2].isalpha()):
        rest = name[:index] + name[index + 1 :]
        places = (place for place in range(max(1, index - 2), index + 3) if rest[place - 1 : place + 1].isalpha())
        found.update([rest], (rest[:place] + name[index] + rest[place:] for place in places))
    return found - {name}


def _words(name: str) -> list[str]:
    return _SEPARATORS.split(name.lower().lstrip("-"))


def _is_near(words: list[str], joined: str, others: list[str]) -> bool:
    if joined == "".join(others):
        return True
    is_plural = words[-1] == f"{others[-1]}s" and not others[-1].endswith("s")
    if is_plural or len(words) != len(others):
        return False
    differing = [(word, other) for word, other in zip(words, others, strict=True) if word != other]
    return len(differing) == 1 and _is_typo(*differing[0])


def _is_typo(word: str, meant: str) -> bool:
    # Another first letter makes another word: `val` and `eval`.
    if word[:1] != meant[:1] or re.findall(r"\d+", word) != re.findall(r"\d+", meant):
        return False
    return len(meant) > 2 and (sorted(word) == sorted(meant) or bool(nearest_names(word, [meant], CUTOFF)))
