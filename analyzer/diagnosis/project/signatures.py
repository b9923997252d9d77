"""The keywords that a project's classes and functions take, found by name and without evaluating anything.

Where several have one name, a keyword of any of them counts.
"""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from analyzer.python.sources import Unparsable, last_name, parse
from analyzer.repository import Repository
from analyzer.source import Source

Definition = ast.ClassDef | ast.FunctionDef
_MAX_FILES = 8
_MAX_CLASSES = 12
_LEAST_SHARED = 4
_LAST_NAME = r"\b[A-Za-z]\w*(?![\w.])"
_LITERAL = r"""Literal\[(?:["'][^"']*["']|None|, ?)+\]"""
_OPTIONAL = r"^Optional\[(.*)\]$|^(.*) \| None$"
# Ways to load a config into classes that refuse a key which is no field.
_STRICT_LOADERS = str.split(
    """.structured( extra="forbid" extra='forbid' pydantic_config tyro.cli( draccus. pyrallis."""
    " HfArgumentParser cls(**config)"
)
_LENIENT = r"allow_extra_keys=True|def parse_(?:json|yaml)_file"
# An annotation goes on over the more deeply indented lines below it, as in `Annotated[...]`.
_FIELD = r"\n    (\w+): ((?:\w+\[\n +)?[^=\n#]*[^=\n#, ])(?:,(?=\n        )| *(?=[=#\n]))"
# Libraries' bases of a class whose keywords are its annotated fields.
_RECORD_BASES = ("BaseModel", "BaseSettings", "BaseConfig", "TypedDict")
_PLAIN_BASES = ("object", "ABC", "Generic", "Protocol", "NamedTuple", "BaseModel")
_WRAPPERS = {"Optional", "Union", "None", "Annotated", "NotRequired"}
_KEEPS_SIGNATURE = r"(?i)dataclass|regist|no_grad|final"


class _Index(NamedTuple):
    """Each by name."""

    files: dict[str, list[str]]
    subclasses: dict[str, set[str]]
    # The names in the annotations of the fields of that name.
    field_types: dict[str, set[str]]
    # The annotations of the fields of that name, each with its class.
    annotations: dict[str, set[tuple[str, str]]]
    # The classes that declare a field of that name.
    owners: dict[str, set[str]]

    def add_class(self, name: str, bases: str, path: str, body: str) -> None:
        self.files.setdefault(name, []).append(path)
        for base in re.findall(_LAST_NAME, bases):
            self.subclasses.setdefault(base, set()).add(name)
        for field, annotation in re.findall(_FIELD, body.partition("\ndef ")[0] + "\n"):
            self.field_types.setdefault(field, set()).update(re.findall(_LAST_NAME, annotation))
            self.annotations.setdefault(field, set()).add((name, annotation))
            self.owners.setdefault(field, set()).add(name)


class Signatures:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._known: dict[tuple[str, str], set[str] | None] = {}

    @staticmethod
    def of(repository: Repository) -> Signatures:
        return repository.files.cached(("signatures", repository.root), lambda: Signatures(repository))

    @cached_property
    def _index(self) -> _Index:
        index = _Index({}, {}, {}, {}, {})
        for path in self._repository.with_ending((".py",)):
            text = "\n" + self._repository.text(path)
            has_records = any(sign in text for sign in ("dataclass", *_RECORD_BASES))
            for block in text.split("\nclass ")[1:]:
                if header := re.match(r"(\w+)(?:\(([^()]*))?", block):
                    index.add_class(header[1], header[2] or "", path, block if has_records else "")
            for name in re.findall(r"\ndef (\w+)", text):
                index.files.setdefault(name, []).append(path)
        return index

    def keywords_of(self, name: str, package: str = "") -> set[str] | None:
        """None if it is not found in that package, or may take any keyword."""
        if (name, package) not in self._known:
            # A class that is named as its base gets this.
            self._known[name, package] = None
            each = [self._keywords(node) for node in self._definitions(name, package)]
            if each and None not in each:
                self._known[name, package] = {keyword for keywords in each for keyword in keywords or ()}
        return self._known[name, package]

    def is_record(self, name: str) -> bool:
        """Whether the class is made of its fields, as a config's is, and has no constructor of its own."""
        members = (one for node in self._definitions(name, "") for one in node.body)
        return not any(isinstance(one, ast.FunctionDef) and one.name == "__init__" for one in members)

    def classes_of_field(self, field: str) -> set[str]:
        """What a dataclass's field of this name may hold: the types in its annotation, and their subclasses."""
        names = self._with_subclasses(self._index.field_types.get(field, set()) - _WRAPPERS)
        return names if len(names) <= _MAX_CLASSES else set()

    def classes_declaring(self, field: str) -> set[str]:
        return self._index.owners.get(field, set())

    def classes_fitting(self, keys: Collection[str]) -> set[str]:
        """The classes that have the most of these keys as fields, their own or inherited."""
        counts = Counter(name for key in keys for name in self._with_subclasses(self.classes_declaring(key)))
        most = max(counts.values(), default=0)
        names = {name for name, count in counts.items() if count == most}
        # Of a class and one that it holds in a field, the outer one gets the section.
        fields = (field for field, owners in self._index.owners.items() if len(names) > 1 and names & owners)
        names -= {held for field in fields for held in self._index.field_types[field] - self._index.owners[field]}
        return names if len(names) <= _MAX_CLASSES else set()

    def _with_subclasses(self, classes: set[str]) -> set[str]:
        names = set(classes)
        pending = [name for name in names if name in self._index.files]
        while pending:
            new = self._index.subclasses.get(pending.pop(), set()) - names
            names |= new
            pending += new
        return names

    def types_of_field(self, field: str, beside: Collection[str] = ()) -> set[str]:
        """Its annotations without `Optional`. With `beside`, only in the classes that have most of those fields too."""
        counts = Counter(name for key in beside for name in self.classes_declaring(key))
        least = min(_LEAST_SHARED, max(2, len(beside) // 2)) if beside else 0
        annotations = self._index.annotations.get(field, ())
        return {re.sub(_OPTIONAL, r"\1\2", annotation) for name, annotation in annotations if counts[name] >= least}

    def choices_of(self, annotation: str) -> set[str]:
        """The texts that a `Literal` or an enum takes. Empty for any other type."""
        if re.fullmatch(_LITERAL, annotation):
            return set(re.findall(r"""["']([^"']*)["']""", annotation))
        found = set()
        for node in self._definitions(annotation, ""):
            is_enum = any(last_name(base).endswith("Enum") for base in getattr(node, "bases", ()))
            if not is_enum or "_missing_" in ast.unparse(node):
                return set()
            # Some loaders go by a member's name, and others by its value.
            for member in (one for one in node.body if isinstance(one, ast.Assign)):
                name, value = last_name(member.targets[0]), getattr(member.value, "value", None)
                found |= {value, name.lower()} if isinstance(value, str) else {name}
        return found

    def loads_strictly(self, keys: Collection[str]) -> bool:
        """Whether a class with many of these fields, or its base, stands beside a loader that refuses other keys."""
        counts = Counter(name for key in keys for name in self.classes_declaring(key))
        names = {name for name, count in counts.items() if count >= max(2, max(counts.values()) / 2)}
        names |= {base for base, heirs in self._index.subclasses.items() if heirs & names and base in self._index.files}
        loaders = [text for text in self._strict_loaders if names and re.search(rf"\b(?:{'|'.join(names)})\b", text)]
        return bool(loaders) and not any(re.search(_LENIENT, text) for text in loaders)

    @cached_property
    def _strict_loaders(self) -> list[str]:
        paths = {path for sign in _STRICT_LOADERS for path in self._repository.mentioning(sign, (".py",))}
        return list(filter(_reads_file, (self._repository.text(path) for path in paths if "test" not in path)))

    def is_pydantics(self, name: str) -> bool:
        return name in self._with_subclasses(self._index.subclasses.get("BaseModel", set()))

    def _definitions(self, name: str, package: str) -> list[Definition]:
        repository = self._repository
        paths = [path for path in self._index.files.get(name, ()) if f"/{package}" in f"/{path}"]
        try:
            sources = (Source(path, repository.text(path)) for path in paths if len(paths) <= _MAX_FILES)
            trees = [parse(source, repository.files).tree for source in sources]
        except Unparsable:
            return []
        return [node for tree in trees for node in tree.body if isinstance(node, Definition) and node.name == name]

    def _is_librarys_record(self, base: str, node: ast.ClassDef) -> bool:
        """A project may give a base of its own the same name."""
        return base in _RECORD_BASES and (base == node.name or base not in self._index.files)

    def _keywords(self, node: Definition) -> set[str] | None:
        if not all(re.search(_KEEPS_SIGNATURE, ast.unparse(one)) for one in node.decorator_list):
            return None
        if isinstance(node, ast.FunctionDef):
            return _parameters(node)
        methods = {one.name: one for one in node.body if isinstance(one, ast.FunctionDef)}
        if "__new__" in methods or any(one.arg != "total" for one in node.keywords):
            return None
        if "__init__" in methods:
            return _parameters(methods["__init__"])
        # pydantic lets a class take other names than those of its fields.
        if re.search(r"alias=|extra ?= ?.allow|mode=.before", ast.unparse(node)):
            return None
        bases = (last_name(one.value if isinstance(one, ast.Subscript) else one) for one in node.bases)
        inherited = [
            self.keywords_of(base)
            for base in bases
            if base not in _PLAIN_BASES and not self._is_librarys_record(base, node)
        ]
        fields = {last_name(one.target) for one in node.body if isinstance(one, ast.AnnAssign)}
        return None if None in inherited else fields.union(*filter(None, inherited))


def _reads_file(loader: str) -> bool:
    """Most users of HfArgumentParser give it flags alone."""
    return "HfArgumentParser" not in loader or bool(re.search(r"\.parse_(?:json_file|yaml_file|dict)\(", loader))


def _parameters(function: ast.FunctionDef) -> set[str] | None:
    arguments = function.args
    return None if arguments.kwarg else {one.arg for one in (*arguments.args, *arguments.kwonlyargs)}
