"""The keywords that a project's classes and functions take, found by name and without evaluating anything.

Where several have one name, a keyword of any of them counts.
"""

from __future__ import annotations

import ast
import re
from functools import cached_property
from typing import NamedTuple

from analyzer.python.sources import Unparsable, last_name, parse
from analyzer.repository import Repository
from analyzer.source import Source

Definition = ast.ClassDef | ast.FunctionDef
_MAX_FILES = 8
_MAX_CLASSES = 12
_LAST_NAME = r"\b[A-Za-z]\w*(?![\w.])"
_LITERAL = r"""(?:Optional\[)?Literal\[(?:["'][^"']*["']|None|, ?)+\]\]?(?: \| None)?"""
_FIELD = r"\n    (\w+): ([^=\n#]*[^=\n#, ]) *(?=[=#\n])"
_PLAIN_BASES = ("object", "ABC", "Generic", "Protocol", "BaseModel", "NamedTuple")
_KEEPS_SIGNATURE = r"(?i)dataclass|regist|no_grad|final"


class _Index(NamedTuple):
    """Each by name."""

    files: dict[str, list[str]]
    subclasses: dict[str, set[str]]
    # The names in the annotations of the fields of that name.
    field_types: dict[str, set[str]]
    annotations: dict[str, set[str]]


class Signatures:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._known: dict[tuple[str, str], set[str] | None] = {}

    @staticmethod
    def of(repository: Repository) -> Signatures:
        return repository.files.cached(("signatures", repository.root), lambda: Signatures(repository))

    @cached_property
    def _index(self) -> _Index:
        index = _Index({}, {}, {}, {})
        for path in self._repository.with_ending((".py",)):
            text = "\n" + self._repository.text(path)
            for name, bases in re.findall(r"\nclass (\w+)(?:\(([^()]*))?", text):
                index.files.setdefault(name, []).append(path)
                for base in re.findall(_LAST_NAME, bases):
                    index.subclasses.setdefault(base, set()).add(name)
            for name in re.findall(r"\ndef (\w+)", text):
                index.files.setdefault(name, []).append(path)
            for field, annotation in re.findall(_FIELD, text) if "dataclass" in text or "BaseModel" in text else ():
                index.field_types.setdefault(field, set()).update(re.findall(_LAST_NAME, annotation))
                index.annotations.setdefault(field, set()).add(annotation)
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
        names = self._index.field_types.get(field, set()) - {"Optional", "Union", "None"}
        pending = [name for name in names if name in self._index.files]
        while pending:
            new = self._index.subclasses.get(pending.pop(), set()) - names
            names |= new
            pending += new
        return names if len(names) <= _MAX_CLASSES else set()

    def choices_of_field(self, field: str) -> set[str]:
        """The texts that it takes, if every field of this name is a `Literal` of texts. Otherwise none."""
        annotations = self._index.annotations.get(field, set())
        if not all(re.fullmatch(_LITERAL, annotation) for annotation in annotations):
            return set()
        return {text for annotation in annotations for text in re.findall(r"""["']([^"']*)["']""", annotation)}

    def _definitions(self, name: str, package: str) -> list[Definition]:
        repository = self._repository
        paths = [path for path in self._index.files.get(name, ()) if f"/{package}" in f"/{path}"]
        try:
            sources = (Source(path, repository.text(path)) for path in paths if len(paths) <= _MAX_FILES)
            trees = [parse(source, repository.files).tree for source in sources]
        except Unparsable:
            return []
        return [node for tree in trees for node in tree.body if isinstance(node, Definition) and node.name == name]

    def _keywords(self, node: Definition) -> set[str] | None:
        if not all(re.search(_KEEPS_SIGNATURE, ast.unparse(one)) for one in node.decorator_list):
            return None
        if isinstance(node, ast.FunctionDef):
            return _parameters(node)
        methods = {one.name: one for one in node.body if isinstance(one, ast.FunctionDef)}
        if "__new__" in methods or node.keywords:
            return None
        if "__init__" in methods:
            return _parameters(methods["__init__"])
        # pydantic lets a class take other names than those of its fields.
        if re.search(r"alias=|extra ?= ?.allow|mode=.before", ast.unparse(node)):
            return None
        bases = (last_name(one.value if isinstance(one, ast.Subscript) else one) for one in node.bases)
        inherited = [self.keywords_of(base) for base in bases if base not in _PLAIN_BASES]
        fields = {last_name(one.target) for one in node.body if isinstance(one, ast.AnnAssign)}
        return None if None in inherited else fields.union(*filter(None, inherited))


def _parameters(function: ast.FunctionDef) -> set[str] | None:
    arguments = function.args
    return None if arguments.kwarg else {one.arg for one in (*arguments.args, *arguments.kwonlyargs)}
