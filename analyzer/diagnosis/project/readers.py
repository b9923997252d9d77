"""Ties a config to the Python files that read it, and finds the reads that they surely make of it."""

from __future__ import annotations

import ast
import os
import re
from functools import cached_property
from typing import NamedTuple

from analyzer.diagnosis.project.config import Config, Section
from analyzer.diagnosis.project.reads import Condition, Conditions, Function, Names, Read, functions_in
from analyzer.files import stem_of
from analyzer.values import Value

_LEAST_KEYS = 3
_COMMON_WORDS = {"train", "config", "model", "data", "with", "for", "and"}
_FIRST_PROCESS = r"[\w.]*rank(?:\(\))? == 0|[\w.]*is_(?:main|master)\w*(?:\(\))?"
_MAX_CALL_DEPTH = 4
_CONFIG_VARIABLE = r"(?i)cfg|conf|args|opts?$|param|^hps?$|^h$|setting"


class _Claim(NamedTuple):
    """How much speaks for a file as the config's reader, the weightiest first."""

    is_named: bool
    nearness: int
    # The words that its name shares with the config's path.
    shared_words: int


class Readers:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._files: dict[str, ReadingFile] = {}

    @cached_property
    def _keys(self) -> dict[str, frozenset[str]]:
        """Those of the config's keys that each file has."""
        keys = {key for section in self._config.sections for key in section.entries}
        return {path: found for path, words in self._config.code.items() if len(found := words & keys) >= _LEAST_KEYS}

    @cached_property
    def named(self) -> list[str]:
        """The programs that the config's comments name, and those that name it to Hydra."""
        config = self._config
        words = re.findall(r"\b\w+(?=\.py\b)|\b(?=\w*_)\w+(?= +--)", " ".join(re.findall("#.*", config.source.text)))
        stem = stem_of(config.path)
        naming = rf"""config_name ?= ?["']{re.escape(stem)}(?:\.yaml)?["']"""
        is_unique = len(config.siblings.by_stem.get(stem, ())) == 1
        paths = [
            path
            for path in self._keys
            if stem_of(path) in words
            or (
                "hydra" in config.code[path]
                and config.has_line(path, stem, naming)
                and (is_unique or config.is_below(path))
            )
        ]
        nearest = max(map(config.nearness, paths), default=0)
        return [path for path in paths if config.nearness(path) == nearest]

    @cached_property
    def _claims(self) -> dict[str, _Claim]:
        config = self._config
        words = _words(stem_of(config.path))
        return {
            path: _Claim(path in self.named, config.nearness(path), len(words & _words(stem_of(path))))
            for path in self._keys
        }

    @cached_property
    def ranked(self) -> list[str]:
        """The files that have some of the config's keys, the likeliest reader first."""
        return sorted(self._keys, key=lambda path: (self._claims[path], len(self._keys[path])), reverse=True)

    @cached_property
    def main(self) -> str:
        """The likeliest of the files that have at least half as many of the config's keys as any has."""
        most = max(map(len, self._keys.values()), default=0)
        return next((path for path in self.ranked if 2 * len(self._keys[path]) >= most), "")

    def is_meant(self, path: str, key: str) -> bool:
        """Whether the config is for this file, rather than for an alternative to it that does without the key."""
        own, claim = self._keys[path], self._claims[path]
        for other, keys in self._keys.items():
            if key not in self._config.code[other]:
                has_as_much = (
                    self._claims[other] == claim and len(keys) >= len(own) and len(own & keys) >= 0.7 * len(own)
                )
                if has_as_much or (self._claims[other] > claim and len(own & keys) >= 0.5 * len(own)):
                    return False
        return True

    def belongs_to_others(self, read: Read) -> bool:
        """Whether the code with the read is for other configs: named after one of them, or in a folder with them."""
        config, path = self._config, self._config.repository.relative(read.function.code.source.path)
        depth = config.nearness(path)
        folder = "/".join(path.split("/")[: depth + 1])
        if depth and any(entry.path.startswith(f"{folder}/") for entry in config.siblings.named(read.key)):
            return True
        # Another program lies nearer to the config, or is more nearly named after it.
        is_program = "__main__" in read.function.code.source.text
        if (
            (is_program or depth)
            and path in self._claims
            and self.main
            and self._claims[self.main] > self._claims[path]
        ):
            return True
        words = _words(f"{stem_of(path)} {read.function.name}") - _words(config.path) - _COMMON_WORDS
        beside = (other for other in config.siblings.by_path if os.path.dirname(other) == os.path.dirname(config.path))
        return any(words & _words(stem_of(other)) for other in (*config.alike, *beside))

    def sole_reader(self, key: str) -> str | None:
        """Comments and declarations do not count."""
        reading = rf"""\w\.{re.escape(key)}\b|["']{re.escape(key)}["']"""
        paths = (path for path in self._config.files_with(key) if self._config.has_line(path, key, reading))
        first, second = next(paths, None), next(paths, None)
        return None if second else first

    def file(self, path: str) -> ReadingFile:
        if path not in self._files:
            self._files[path] = ReadingFile(self._config, path)
        return self._files[path]


class Holder(NamedTuple):
    """What keys are read from. `self.cfg` is another thing in each class."""

    owner: str
    names: Names


class ReadingFile:
    """A Python file, taken to be run with the config."""

    def __init__(self, config: Config, path: str) -> None:
        self._config = config
        self._functions = functions_in(config.repository, path)
        self.by_holder: dict[Holder, list[Read]] = {}
        for function in self._functions:
            for read in function.reads:
                self.by_holder.setdefault(Holder(function.owner, read.holder), []).append(read)
        self._sections: dict[Holder, Section | None] = {}

    def section(self, holder: Holder) -> Section | None:
        """The part of the config that a variable holds, going by the keys that are read from it and by its name."""
        if holder not in self._sections:
            self._sections[holder] = self._find_section(holder)
        return self._sections[holder]

    def _find_section(self, holder: Holder) -> Section | None:
        sections, (*start, name) = self._config.sections, holder.names
        if start and (outer := self.section(Holder(holder.owner, tuple(start)))):
            return next((one for one in sections if one.trail == (*outer.trail, name)), None)
        is_named_as_config = any(re.search(_CONFIG_VARIABLE, one) for one in holder.names)
        if not is_named_as_config and all(one.name != name for one in sections):
            return None
        reads = self.by_holder.get(holder, ())
        keys = {read.key for read in reads}
        needed = {read.key for read in reads if read.is_strict and not read.conditions}
        best = max(sections, key=lambda one: (len(keys & one.entries.keys()), one.name == name))
        had = len(keys & best.entries.keys())
        return best if had >= 2 and had >= len(needed - best.entries.keys()) else None

    def is_sure(self, read: Read) -> bool:
        """Whether the config's own values lead to it."""
        return read.is_strict and self._meets_all(read.function, read.conditions) and self._is_called(read.function)

    def _is_called(self, function: Function, depth: int = _MAX_CALL_DEPTH) -> bool:
        """Another file is taken to call what this one does not, if it has the name."""
        name = function.owner if function.name == "__init__" else function.name
        callers = [other for other in self._functions if other is not function and name in other.calls]
        if not name or not callers:
            return name in ("", "main") or len(self._config.files_with(name)) > 1
        return depth > 0 and any(
            any(self._meets_all(caller, conditions) for conditions in caller.calls[name])
            and self._is_called(caller, depth - 1)
            for caller in callers
        )

    def _meets_all(self, function: Function, conditions: Conditions) -> bool:
        return all(self._meets(function, condition) for condition in conditions)

    def _meets(self, function: Function, condition: Condition) -> bool | None:
        """None if the config alone does not settle it."""
        test, holds = condition
        if test is not None and re.fullmatch(_FIRST_PROCESS, ast.unparse(test)):
            return holds
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            return self._meets(function, Condition(test.operand, not holds))
        outcome: bool | None
        if isinstance(test, ast.BoolOp):
            # One true part settles an `or`, and one false part an `and`.
            deciding = isinstance(test.op, ast.Or)
            parts = [self._meets(function, Condition(part)) for part in test.values]
            outcome = deciding if deciding in parts else None if None in parts else not deciding
        elif isinstance(test, ast.Compare):
            outcome = _compare(self._value(function, test.left), test)
        else:
            value = self._value(function, test) if test else None
            outcome = None if value is None else bool(value.data)
        return None if outcome is None else outcome == holds

    def _value(self, function: Function, node: ast.expr) -> Value | None:
        names = function.names(node)
        section = self.section(Holder(function.owner, names[:-1])) if len(names) > 1 else None
        value = section.entries.get(names[-1]) if section else None
        is_plain = value is not None and value.known and not re.search(r"\$\{|\?\?\?|: +!|None", value.spans[0].text)
        return value if is_plain else None


def _compare(value: Value | None, test: ast.Compare) -> bool | None:
    """For `x == "a"`, `x is not None`, `x in ("a", "b")` and the like."""
    operator, right = test.ops[0], test.comparators[0]
    is_membership = isinstance(operator, ast.In | ast.NotIn)
    nodes = getattr(right, "elts", [test]) if is_membership else [right]
    constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
    is_order = isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE)
    if value is None or is_order or len(test.ops) > 1 or len(constants) < len(nodes):
        return None
    return (value.data in constants) == isinstance(operator, ast.Eq | ast.Is | ast.In)


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]{3,}\d?", name.lower()))
