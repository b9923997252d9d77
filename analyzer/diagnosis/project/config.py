"""One config, among the project's other configs and its code."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice, takewhile
from typing import NamedTuple

from analyzer.diagnosis.project.siblings import Entry, Siblings
from analyzer.diagnosis.project.signatures import Signatures
from analyzer.diagnosis.project.vocabulary import Vocabulary
from analyzer.files import stem_of
from analyzer.settings.documents import entries
from analyzer.source import Source
from analyzer.values import Value

_MAX_SECTIONS = 80
_MAX_PEERS = 30
_UNUSED_IN_TRAINING = r"(?:^|/)(?:tests?/|test_[^/]*$)|_test\.py$|deprecated"
_INHERITS = (
    r"""(?mi)^["']?_*(?:defaults?|bases?|inherits?|includes?|extends?|imports?|parent)(?:_configs?|_from)?_*["']?"""
    r" *[:=](.*(?:\n[ \t]*(?:[-#].*)?(?=\r?\n))*)"
)
_CONFIG_NAME = r"([\w.+-]+)\.(?:ya?ml|toml|json)\b"


class Section(NamedTuple):
    # The keys that lead to it. Empty for the top of the file.
    trail: tuple[str, ...]
    value: Value

    @property
    def name(self) -> str:
        return self.trail[-1] if self.trail else ""

    @property
    def entries(self) -> Mapping[str, Value]:
        return entries(self.value)


class Config:
    def __init__(self, source: Source, document: Value, vocabulary: Vocabulary) -> None:
        self.source = source
        self.document = document
        self.vocabulary = vocabulary
        self.repository = vocabulary.repository
        self.path = self.repository.relative(source.path)
        self.siblings = Siblings.of(self.repository, source.path)

    @cached_property
    def sections(self) -> list[Section]:
        found = [Section((), self.document)]
        for section in found:
            inner = (Section((*section.trail, key), one) for key, one in section.entries.items() if entries(one))
            found += islice(inner, _MAX_SECTIONS - len(found))
        return found

    def peers(self, section: Section) -> list[dict[str, Entry]]:
        """The same section in the other configs that are like this one, the most alike first."""
        others = self.siblings.sections.get(section.trail, {})
        alike = (others[path] for path in self.alike if path in others)
        peers = (one for one in alike if 2 * len(one.keys() & section.entries.keys()) >= len(section.entries))
        return list(islice(peers, _MAX_PEERS))

    @cached_property
    def alike(self) -> list[str]:
        """The configs that have half of this one's keys, by the share of the keys of either that both have."""
        keys = self.siblings.keys_by_path
        own = keys.get(self.path, frozenset())
        alike = (path for path in keys if own and path != self.path and 2 * len(own & keys[path]) >= len(own))
        return sorted(alike, key=lambda path: -len(own & keys[path]) / len(own | keys[path]))

    @cached_property
    def layers(self) -> set[str]:
        """The other configs with which this one may be merged: too many rather than too few."""
        siblings = self.siblings
        found = {self.path, *self.users, *filter(self._is_default, siblings.by_path)}
        # A Hydra config may be put together from any file in the folders below it.
        primaries = (entry.path for entry in siblings.named("defaults") if not entry.trail and not entry.value)
        found.update(path for path in primaries if path.count("/") < self.path.count("/") and self.is_below(path))
        return self._with_included(found) - {self.path}

    @cached_property
    def bases(self) -> set[str]:
        """The configs from which this one may inherit."""
        return self._with_included({self.path}) - {self.path}

    def _with_included(self, paths: set[str]) -> set[str]:
        found, pending = set(paths), list(paths)
        while pending:
            names = self.included_by(pending.pop())
            new = {path for name in names for path in self.siblings.by_stem.get(name, ())} - found
            found |= new
            pending += new
        return found

    @property
    def has_absent_base(self) -> bool:
        """Whether it inherits from a config that is not at hand, such as an installed package's."""
        lines = re.sub("#.*", "", "\n".join(re.findall(_INHERITS, self.source.text))).splitlines()
        # An item ends with the config's name, which Hydra's `@package` may follow.
        items = (re.sub(r"@[\w.]+$", "", line.rstrip("]\"', ")) for line in lines if "hydra/" not in line)
        names = filter(None, (re.sub(r"\.ya?ml$", "", re.split(r"[^\w.+-]", item)[-1]) for item in items))
        return any(name not in ("_self_", "null") and name not in self.siblings.by_stem for name in names)

    @cached_property
    def is_loaded_strictly(self) -> bool:
        """Whether it goes into the project's classes in a way that refuses a key which is no field."""
        return Signatures.of(self.repository).loads_strictly([key.replace("-", "_") for key in entries(self.document)])

    def is_below(self, other: str) -> bool:
        """Whether the config lies in that file's folder, or in one below it."""
        return self.nearness(other) == other.count("/")

    @cached_property
    def users(self) -> list[str]:
        """The configs that may bring this one in."""
        stem = stem_of(self.path)
        naming = self.repository.mentioning(stem, self.siblings.endings)
        return [path for path in naming if path != self.path and stem in self.included_by(path)]

    def included_by(self, path: str) -> set[str]:
        """The names, without their endings, of the configs that a file may bring in."""

        def names() -> set[str]:
            text = re.sub("#.*", "", self.repository.text(path))
            listed = re.findall(r"[\w.+-]+", " ".join(re.findall(_INHERITS, text)))
            return {*listed, *re.findall(rf"(?<![\w.+-]){_CONFIG_NAME}", text)}

        return self.repository.files.cached(("included configs", self.repository.root, path), names)

    def _is_default(self, path: str) -> bool:
        """Whether the code may load that config first, and merge this one into it."""
        name, keys = os.path.basename(path), self.siblings.keys_by_path
        is_named_so = bool(re.search("default|base|common|shared", name))
        own = keys.get(self.path, frozenset())
        shared = len(own & keys[path])
        has_all_and_more = 0.7 * len(own) <= shared <= 0.9 * len(keys[path])
        if is_named_so == has_all_and_more or (is_named_so and not self.is_below(path)):
            return has_all_and_more
        loaders = [one for one in self.repository.mentioning(name, (".py",)) if one in self.code]
        if is_named_so:
            return bool(loaders)
        return any(self.has_line(one, name, r"merge|load|open\(|DEFAULT|BASE|(?:default|base)_") for one in loaders)

    def refers_to(self, section: Section, key: str) -> bool:
        """Whether some config refers to the key, or this one gives it an anchor."""
        name = re.escape(key)
        # `size: ${size}` in a section refers to the key at the top.
        repeating = rf"(?m)^ +{name}: *\$\{{{name}\}}" if section.trail else "(?!)"
        texts = map(self.repository.text, self.repository.mentioning(key, self.siblings.endings))
        return bool(re.search(rf"{name}: *&", section.entries[key].spans[0].text)) or any(
            re.search(rf"\$\{{[^{{}}]*(?<!\w){name}(?!\w)", re.sub(repeating, "", text)) for text in texts
        )

    def nearness(self, path: str) -> int:
        """The number of folders in which both that file and the config lie."""
        pairs = zip(path.split("/")[:-1], self.path.split("/")[:-1], strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

    @cached_property
    def code(self) -> dict[str, frozenset[str]]:
        """The words of each Python file other than tests."""
        words = self.vocabulary.words_by_file
        key = ("code without tests", self.repository.root)
        return self.repository.files.cached(
            key, lambda: {one: words[one] for one in words if not re.search(_UNUSED_IN_TRAINING, one)}
        )

    def files_with(self, word: str) -> list[str]:
        return [path for path, words in self.code.items() if word in words]

    def has_line(self, path: str, word: str, pattern: str) -> bool:
        """Whether a line with the word matches. A pattern that starts with no fixed word is slow on a whole file."""
        return any(re.search(pattern, line) for line in _lines_with(self.repository.text(path), word))


def _lines_with(text: str, word: str) -> Iterator[str]:
    end = 0
    while (start := text.find(word, end)) >= 0:
        end = text.find("\n", start)
        end = len(text) if end < 0 else end
        yield text[text.rfind("\n", 0, start) + 1 : end][:500]
