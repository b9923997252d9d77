"""The words of a project's Python. A name that is not among them is one that the project's code cannot read."""

from __future__ import annotations

import os
import re
import string
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate

from analyzer.files import Workspace
from analyzer.repository import Repository
from analyzer.settings.tables import names_by_table
from analyzer.settings.typos import slips

MAX_CHARACTERS = 30_000_000
_WORD_BYTES = (string.ascii_letters + string.digits + "_").encode()
# Every other character parts two words, and a flag's dashes are a name's underscores.
_TO_WORDS = bytes(byte if byte in _WORD_BYTES else ord("_" if byte == ord("-") else " ") for byte in range(256))
_PREFIX_FORMS = (r"""--([^\W_]+)(?:[-_]\{|-")""", r'"([^\W_]+)_"', r"'([^\W_]+)_'", r'prefix="([^\W_]+)"')
_IMPORT = r"\n[ \t]*(?:from ([\w.]+) )?import (\([^)]*|.*)"
# A project that has this share of a framework's names holds the framework's source.
_SHARE_OF_A_COPY = 0.8
# Hydra's own, and the arguments of PyTorch's loaders and optimizers, to which a config's section is often handed.
_LIBRARY_NAMES = str.split(
    "config_path config_name config_dir multirun defaults searchpath persistent_workers prefetch_factor pin_memory"
    " drop_last num_workers shuffle betas amsgrad nesterov momentum dampening fused foreach eta_min last_epoch"
    " T_max T_0 T_mult step_size gamma milestones"
)


class Vocabulary:
    def __init__(self, repository: Repository) -> None:
        self.repository = repository

    @staticmethod
    def around(workspace: Workspace) -> Vocabulary:
        repository = Repository.around(workspace)
        return workspace.files.cached(("vocabulary", repository.root), lambda: Vocabulary(repository))

    @cached_property
    def words(self) -> frozenset[str]:
        """There are none where there is too much Python to read."""
        return frozenset().union(*self.words_by_file.values())

    @cached_property
    def words_by_file(self) -> dict[str, frozenset[str]]:
        spaced = (text.encode(errors="replace").translate(_TO_WORDS).decode() for text in self._texts())
        words = (frozenset(word.strip("_") for word in set(text.split())) for text in spaced)
        return dict(zip(self._paths, words, strict=True))

    @cached_property
    def prefixes(self) -> frozenset[str]:
        """What the code may put before another name, as in `f"--sglang-{option}"` or `"teacher_" + key`."""
        return frozenset(word for text in self._texts() for form in _PREFIX_FORMS for word in re.findall(form, text))

    @cached_property
    def _paths(self) -> Sequence[str]:
        repository = self.repository
        paths = repository.with_ending((".py",))
        sizes = accumulate(repository.files.size(repository.absolute(path)) for path in paths)
        return paths if all(size <= MAX_CHARACTERS for size in sizes) else ()

    def _texts(self) -> Iterator[str]:
        return map(self._text, self._paths)

    def _text(self, path: str) -> str:
        """A file that is too long to be kept may still hold the parser."""
        repository = self.repository
        return repository.text(path) or repository.files.text_of(repository.absolute(path))

    def has(self, name: str) -> bool:
        """Parsers make `--no-x` of `x`, and the other way round."""
        word = _word(name)
        return not self.words.isdisjoint((word, re.sub("^no_?", "", word), f"no_{word}"))

    def may_be_a_librarys(self, name: str) -> bool:
        """Whether a framework takes the name, and the project does not hold that framework's source."""
        word = _word(name)
        # A flag may be cut short.
        starts = (word, word.removeprefix("no_")) if name.startswith("--") else ()
        tables = (
            names
            for names in names_by_table()
            if word in names or word.removeprefix("no_") in names or any(one.startswith(starts) for one in names)
        )
        return word in _LIBRARY_NAMES or any(
            len(names & self.words) < _SHARE_OF_A_COPY * len(names) for names in tables
        )

    def meant_by(self, name: str, or_plural: bool = False) -> list[str]:
        """The words that differ from this one in letter case, or by one slip of the finger."""
        word = _word(name)
        near = {word.lower(), *self._capitalised.get(word.lower(), ()), *slips(word)}
        if or_plural and "_" in word:
            ends = [end.start() for end in re.finditer("_|$", word)]
            near.update(word[:end] + "s" + word[end:] for end in ends)
            near.update(word[:end].removesuffix("s") + word[end:] for end in ends)
        found = sorted(self.words & near - {word})
        return [one.replace("_", "-") for one in found] if "-" in name.lstrip("-") else found

    def names_file(self, text: str) -> bool:
        """Whether it is the name of a file, or of an entry in a table that is kept in a config."""
        repository = self.repository
        if repository.mentioning(f"{text}:", (".yaml", ".yml")):
            return True
        # A recipe is often named after its model, but a file of a Hydra group is what such a value chooses.
        is_hydras = self.has("hydra")
        return any(f"/{text}." in f"/{path}" for path in repository.paths if is_hydras or not path.endswith(".yaml"))

    def may_register(self, text: str) -> bool:
        """Whether a registry may have the name: it is a file's name, or in some spelling part of a word."""
        bare = re.sub(r"[-_.]", "", text).lower()
        return self.names_file(text) or any(bare in word.replace("_", "").lower() for word in self.words)

    def flags_of(self, entry: str) -> frozenset[str]:
        """The flags that stand in quotes in the files that the program may use."""

        def search() -> frozenset[str]:
            texts = map(self._text, self._usable_by(entry))
            return frozenset(flag for text in texts for flag in re.findall(r"""--(?<=["']--)[\w-]+""", text))

        return self.repository.files.cached(("flags of", self.repository.root, entry), search)

    def may_make_flag(self, flag: str, entry: str) -> bool:
        """Whether the program may make it of a field, a parameter or a key, or by respelling another flag."""
        word, flags = _word(flag), self.flags_of(entry)
        if not flags.isdisjoint((re.sub("^--no[-_]?", "--", flag), f"--no-{flag[2:]}")):
            return True
        if flags.isdisjoint((f"--{word}", f"--{word.replace('_', '-')}")):
            form, signs = rf"""\n +{word}: |["'.]{word}\b""", {word}
        else:
            form, signs = r"""replace\(["'][-_]["'], *["'][-_]["']\)""", {word, "argv", "HfArgumentParser"}
        paths = (path for path in self._usable_by(entry) if not signs.isdisjoint(self.words_by_file[path]))
        return any(re.search(form, self._text(path)) for path in paths)

    def _usable_by(self, entry: str) -> list[str]:
        """A program may import by name any file that is not itself a script."""
        imported = self.imported_by(entry)
        return [path for path, words in self.words_by_file.items() if path in imported or "parse_args" not in words]

    def imported_by(self, entry: str) -> frozenset[str]:
        """The entry file, and the files that any import in it leads to, directly or not."""
        repository = self.repository

        def search() -> frozenset[str]:
            pending = [repository.relative(entry)]
            found = set(pending)
            while pending:
                new = set(self._imports(pending.pop())) - found
                found |= new
                pending += new
            return frozenset(found)

        return repository.files.cached(("imported by", repository.root, entry), search)

    def _imports(self, path: str) -> Iterator[str]:
        for source, names in re.findall(_IMPORT, f"\n{self.repository.text(path)}"):
            package = source.lstrip(".").replace(".", "/")
            members = [f"{package}/{name.replace('.', '/')}".lstrip("/") for name in re.findall(r"[\w.]+", names)]
            for stem in {package, package.rpartition("/")[0], *members} - {""}:
                fitting = [one for one in self._modules.get(stem, ()) if self._may_import(path, one, stem)]
                # Of several modules of one name, Python finds the one in the importing file's own project.
                if fitting:
                    yield max(fitting, key=lambda one: (len(os.path.commonpath([one, path])), -len(one)))

    def _may_import(self, importer: str, path: str, stem: str) -> bool:
        """A module inside a package goes by its short name only within that package."""
        root = path.removesuffix(".py").removesuffix("/__init__").removesuffix(stem)
        return importer.startswith(root) or f"{root}__init__.py" not in self.words_by_file

    @cached_property
    def _modules(self) -> dict[str, list[str]]:
        """The files that each module's path, such as `models/vit`, may stand for."""
        found: dict[str, list[str]] = {}
        for path in self._paths:
            parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
            for start in range(len(parts)):
                found.setdefault("/".join(parts[start:]), []).append(path)
        return found

    def converts_dashes(self, text: str) -> bool:
        """Whether a file that has the text in the other spelling turns it into that spelling."""
        old, new = ("-", "_") if "-" in text else ("_", "-")
        texts = map(self.repository.text, self.repository.mentioning(text.replace(old, new), (".py",)))
        return any(re.search(rf"""replace\(["']{old}["'], *["']{new}?["']""", code) for code in texts)

    @cached_property
    def _capitalised(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for word in self.words:
            if not word.islower():
                found.setdefault(word.lower(), []).append(word)
        return found


def _word(name: str) -> str:
    return name.rpartition(".")[2].replace("-", "_").strip("+_")
