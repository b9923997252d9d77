"""Brace expansion: `a{b,c}` and `{1..8}`."""

from __future__ import annotations

import re
from itertools import pairwise

from analyzer.shell.limits import check_count, check_length, check_nesting
from analyzer.shell.syntax.word_parts import Literal, Part

_RANGE = r"(?:([-+]?\d{1,18})\.\.([-+]?\d{1,18})|([A-Za-z])\.\.([A-Za-z]))(?:\.\.([-+]?\d{1,18}))?"


def expand_braces(parts: list[Part]) -> list[list[Part]]:
    atoms: list[Part] = []
    for part in parts:
        if isinstance(part, Literal) and not part.quoted:
            runs = re.finditer(r"[{,}]|[^{,}]+", part.piece.text)
            atoms += [Literal(part.piece.cut(*run.span()), False) for run in runs]
        else:
            atoms.append(part)
    return _expand(atoms, 0)


def _bare(part: Part) -> str:
    return part.piece.text if isinstance(part, Literal) and not part.quoted else ""


def _expand(atoms: list[Part], depth: int) -> list[list[Part]]:
    check_nesting(depth)
    words: list[list[Part]] = [[]]
    position = 0
    for marks in _groups(atoms):
        if marks[0] < position:
            continue
        if len(marks) > 2:
            members = (atoms[start + 1 : end] for start, end in pairwise(marks))
            choices = []
            for member in members:
                choices += _expand(member, depth + 1)
                check_count(len(choices))
        elif not (choices := _sequence(atoms[marks[0] + 1]) if marks[1] == marks[0] + 2 else []):
            continue
        check_count(len(words) * len(choices))
        words = [[*word, *atoms[position : marks[0]], *choice] for word in words for choice in choices]
        check_length(len(words) * (len(words[0]) + len(atoms) - marks[-1]))
        position = marks[-1] + 1
    return [word + atoms[position:] for word in words]


def _groups(atoms: list[Part]) -> list[list[int]]:
    """For each pair of braces, from left to right, the indexes of the braces and of the commas between them."""
    opened: list[list[int]] = []
    groups = []
    for index, atom in enumerate(atoms):
        if (text := _bare(atom)) == "{":
            opened.append([index])
        elif opened and text in (",", "}"):
            opened[-1].append(index)
            if text == "}":
                groups.append(opened.pop())
    return sorted(groups)


def _sequence(atom: Part) -> list[list[Part]]:
    match = re.fullmatch(_RANGE, _bare(atom))
    if not match or not isinstance(atom, Literal):
        return []
    first, last = (int(match[1]), int(match[2])) if match[1] else (ord(match[3]), ord(match[4]))
    step = abs(int(match[5] or 1)) or 1
    numbers = range(first, last + 1, step) if first <= last else range(first, last - 1, -step)
    check_count(len(numbers))
    padded = match[1] and any(re.match(r"-?0\d", end) for end in (match[1], match[2]))
    width = max(len(match[1]), len(match[2])) if padded else 0
    return [[Literal(atom.piece.saying(f"{n:0{width}}" if match[1] else chr(n)), False)] for n in numbers]
