"""Whether a file that is missing was meant to be in the repository, and which file was meant."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple

from analyzer.files import SCRIPT_ENDINGS, Workspace, stem_of
from analyzer.repository import Repository
from analyzer.settings.typos import slips
from analyzer.shell.model import is_document
from analyzer.source import HOLE

MAX_NAMESAKES = 200
_MANY_SCRIPTS = 10
# Any Python project has these, so they do not show that its programs lie in that folder.
_NO_PROGRAMS = ("__init__", "setup", "conftest", "noxfile")
# A script may be meant to be run in a checkout of the framework that has such a program.
_FRAMEWORKS_PROGRAM = r"(?:run_\w+|pretrain_\w+|train_(?:bash|mem|net|text_to\w+|dreambooth\w*)|[a-z]{1,3}[pt]o)\.py"
_SHIPPED_ENDINGS = (".py", ".yaml", ".yml", ".json", ".toml", ".gin")
# No download and no clone gets such a name.
_OWN_FOLDER = r"src|tools|examples?|recipes?|train(?:ing)?|\w*(?:scripts?|configs?|conf|cfgs?)"
_FETCHED_FOLDER = r"data(?:sets?)?|models?|checkpoints?|ckpts?|weights|pretrained\w*|outputs?"
_SCRIPTS_FOLDER = r"(?i)script|(?<![a-z])(?:sh|shell|bash|slurm|jobs?|runs?)(?![a-z])"
_RESPELT = "a file there is spelt with other capitals or punctuation"
# The files that may say how to run a script.
INSTRUCTIONS = (*SCRIPT_ENDINGS, ".md", ".rst", "Makefile", "Dockerfile")
# Many projects have a file of such a name, so to find one elsewhere says little.
COMMON_NAME = (
    r"(?:train|main|run|config|default|base|test|eval|data|finetune|sft|args|env|path|cmd|setup|__init__)\.\w+"
)


class Evidence(NamedTuple):
    """That a missing file belongs in the repository."""

    # Reads after the missing path, as in "but the file is elsewhere".
    reason: str
    # The paths that may be meant, as the script would have to write them. The best comes first.
    likely: tuple[str, ...] = ()
    # Whether the first of them is the same file beyond doubt.
    is_sure: bool = False


class PathSearch:
    """Looks for what the paths of one command were meant to name."""

    def __init__(self, workspace: Workspace, other_paths: Sequence[str] = ()) -> None:
        """`other_paths` are the command's relative paths. Those that are found show where it is started."""
        self.workspace = workspace
        self.repository = Repository.around(workspace)
        self.other_paths = other_paths
        self._script = self.repository.relative(workspace.script)
        # A document's reader, or whoever got a script without its repository, may start it anywhere.
        self._is_committed_script = self.repository.is_git and not is_document(workspace.script)

    @cached_property
    def bases(self) -> list[str]:
        """The folders of the repository that the command may be started in."""
        folders = filter(self.workspace.files.is_folder, self.workspace.candidates("."))
        inside = [path for path in map(self.repository.relative, folders) if not path.startswith("..")]
        return list(dict.fromkeys(inside))

    def evidence(self, path: str, is_code: bool) -> Evidence | None:
        """For a path that names no file. Unless it is code or a config, only nearly the same path counts."""
        workspace = self.workspace
        key = ("evidence", workspace.script, workspace.cwd, tuple(self.other_paths), path, is_code)
        return workspace.files.cached(key, lambda: self._search(path, is_code))

    def _search(self, path: str, is_code: bool) -> Evidence | None:
        if HOLE in path:
            return self._on_cluster(path) if is_code else None
        bases = ["."] if os.path.isabs(path) else self._likely_bases()
        wanted = {base: self.repository.relative(self.repository.absolute(os.path.join(base, path))) for base in bases}
        wanted = {base: target for base, target in wanted.items() if not target.startswith("..")}
        if not wanted:
            return self._on_cluster(path) if is_code and os.path.isabs(path) else None
        if self._works_from_another_folder(path) or self._works_as_a_submodule(path):
            return None
        finders = (self._moved, self._misspelt, self._absent) if is_code else (self._moved,)
        for find in finders:
            for base, target in wanted.items():
                if found := find(base, target, is_code):
                    if any(self._is_left_out(one, found, is_code) for one in wanted.values()):
                        return None
                    return found._replace(likely=tuple(self._as_written(one, base, path) for one in found.likely))
        return None

    def _is_left_out(self, target: str, found: Evidence, is_code: bool) -> bool:
        """Whether a checkout is meant to lack it. An ignore pattern that also covers files like it says nothing."""
        may_lack = self.repository.may_lack
        is_ignored = may_lack(target)
        if not is_ignored or not is_code:
            return is_ignored
        alike = [*found.likely[:1], self._script] if found.is_sure else []
        # A folder that is ignored as a whole may hold configs that are generated.
        if target.endswith(".py") or not may_lack(os.path.join(os.path.dirname(target), "any-file")):
            alike += self._siblings(target)[:MAX_NAMESAKES]
        return not any(map(may_lack, alike))

    def misspelt_folder(self, path: str) -> Evidence | None:
        """A folder is often made by the job, or is a name on the Hub, so only a typo of one that is there counts."""
        parent, name = os.path.split(path.rstrip("/"))
        folder = self.workspace.find_folder(parent)
        names = self.workspace.files.list_folder(folder) if folder else []
        near = [one for one in names if one.lower() == name.lower() or one in slips(name)]
        if not folder or not near or self.repository.may_lack(self.repository.relative(os.path.join(folder, name))):
            return None
        return Evidence("a folder there is spelt almost so", tuple(os.path.join(parent, one) for one in near[:3]))

    def _as_written(self, target: str, base: str, path: str) -> str:
        if os.path.isabs(path):
            return target
        relative = os.path.relpath(self.repository.absolute(target), self.repository.absolute(base))
        return f"./{relative}" if path.startswith("./") and not relative.startswith("..") else relative

    def _fit(self, base: str) -> int:
        """How many of the command's paths lead to a file from this folder."""
        return sum(self._leads_to_file(base, path) for path in self.other_paths)

    def _has_program(self, base: str) -> bool:
        return any(path.endswith(".py") and self._leads_to_file(base, path) for path in self.other_paths)

    def _likely_bases(self) -> list[str]:
        fits = {base: self._fit(base) for base in self.bases}
        return [base for base, fit in fits.items() if fit == max(fits.values())]

    def _works_from_another_folder(self, path: str) -> bool:
        """Scripts are often meant to be started, or copied, somewhere else than they lie."""
        if os.path.isabs(path) or os.path.isabs(self.workspace.cwd):
            return False
        best_fit = max(map(self._fit, self.bases), default=0)
        # From such a folder this path is found too, and so are as many others as from here.
        starts = {start for other in (path, *self.other_paths) for start in self._starts_for(other)}
        fitting = (start for start in starts if self._leads_to_file(start, path) and self._fit(start) > best_fit)
        return any(
            self._may_start_in(start, path) for start in fitting if not best_fit or start.startswith(self._project)
        )

    def _works_as_a_submodule(self, path: str) -> bool:
        """Whether its first folder is the checkout itself: a clone gets that name, or many scripts put it first."""
        top, _, rest = os.path.normpath(path).partition("/")
        if not self._leads_to_file(".", rest) or self._has_folder(top):
            return False
        texts = map(self.repository.text, self.repository.mentioning(f"/{top}", INSTRUCTIONS))
        is_clone = any(re.search(rf"git clone .*/{re.escape(top)}(?:\.git)?\s", text) for text in texts)
        return is_clone or len(self.repository.mentioning(f" {top}/", INSTRUCTIONS)) >= _MANY_SCRIPTS

    def _may_start_in(self, start: str, path: str) -> bool:
        """Any file is found from some folder, so something more must speak for that folder."""
        if not self._is_committed_script:
            return self._fit(start) > 1 or "/" not in os.path.normpath(path) or not self._has_nearer(start, path)
        if start.endswith("_/"):
            return False
        # A test of an example is copied beside that example's program.
        is_copied = re.match(r"tests?/", self._script) and self._siblings(f"{start}any.sh")
        if self._fit(start) > 1 or is_copied:
            return True
        return start.startswith(self._project) and not self._has_nearer(start, path) and self._is_entered(start)

    def _has_nearer(self, start: str, path: str) -> bool:
        """Whether a file of that name lies nearer to the script than the one that is found from this folder."""
        nearness = _shared_folders(self._script, os.path.normpath(os.path.join(start, path)))
        namesakes = self.repository.named(os.path.basename(path))[:MAX_NAMESAKES]
        return not start.endswith("_/") and any(_shared_folders(self._script, one) > nearness for one in namesakes)

    @cached_property
    def _project(self) -> str:
        """The nearest folder around the script that has programs or the command's files, with its slash, or empty."""
        for base in self.bases:
            has_programs = not re.search(_SCRIPTS_FOLDER, base) and self._has_others(f"{base}/any.py")
            if base != "." and (has_programs or self._fit(base)):
                return f"{base}/"
        return ""

    @cached_property
    def _shares_through_links(self) -> bool:
        """Kaldi's recipes and their kin link to each other's files, and an archive or a checkout may lack links."""
        is_recipe = re.search(r"(?:^|/)(?:egs\w*|local)/", self._script)
        return bool(is_recipe or re.search(r"parse_options\.sh|\./path\.sh", self.repository.text(self._script)))

    def _is_entered(self, folder: str) -> bool:
        """Whether a document or a script changes to a folder of that name, other than to a new clone."""
        name = os.path.basename(folder.rstrip("/"))
        entering = re.compile(rf"(?:\bcd|pushd|WORKDIR|chdir|working.dir\w*)\W+(?:\S*/)?{re.escape(name)}/?(?![\w/.-])")
        cloning = re.compile(rf"git clone .*/{re.escape(name)}(?:\.git)?\s+(?:&& )?cd \S+")
        texts = map(self.repository.text, self.repository.mentioning(name, INSTRUCTIONS))
        return any(entering.search(cloning.sub("", text)) for text in texts)

    def _starts_for(self, path: str) -> list[str]:
        """The folders from which a path leads to a file. A made-up folder stands for each `..`."""
        whole = os.path.normpath(path)
        tail = re.sub(r"^(?:\.\./)+", "", whole)
        below = "_/" * whole.removesuffix(tail).count("/")
        return [found.removesuffix(tail) + below for found in self.repository.ending_in(tail)[:MAX_NAMESAKES]]

    def _leads_to_file(self, start: str, path: str) -> bool:
        return self.workspace.files.is_file(self.repository.absolute(os.path.join(start, path)))

    def _on_cluster(self, path: str) -> Evidence | None:
        """For a path outside the repository whose last folders are here too, with a file that is named almost so."""
        parts = path.split("/")
        for start in range(1, len(parts) - 1):
            tail = "/".join(parts[start:])
            if HOLE in tail or ".." in parts[start:] or not self._siblings(tail) or self.repository.may_lack(tail):
                continue
            if self._leads_to_file(".", tail):
                return None
            # Many projects have a `configs`, so one folder in common says little.
            is_own = tail.count("/") > 1
            twins = self._respelt_names(tail)
            found = Evidence(_RESPELT, tuple(twins)) if twins else None
            if found := found or (self._misspelt(".", tail, True) or self._absent(".", tail, True) if is_own else None):
                return found._replace(likely=tuple("/".join([*parts[:start], one]) for one in found.likely))
        return None

    def _respellings(self, target: str) -> list[str]:
        """The files that differ from this one only in letter case, or in the punctuation of the name."""
        in_any_case = [
            other for other in self.repository.named(os.path.basename(target)) if other.lower() == target.lower()
        ]
        return [other for other in in_any_case if other != target] or self._respelt_names(target)

    def _respelt_names(self, target: str) -> list[str]:
        return [other for other in self._siblings(target) if other != target and _letters(other) == _letters(target)]

    def _moved(self, base: str, target: str, is_code: bool) -> Evidence | None:
        name = os.path.basename(target)
        script = self._script
        written = os.path.relpath(target, base)
        others = self.repository.named(name)[:MAX_NAMESAKES]
        is_only_one = len(others) == 1
        if twins := self._respellings(target):
            return Evidence(_RESPELT, tuple(twins), len(twins) == 1)
        if self._shares_through_links and not written.startswith(".."):
            return None
        top = written.partition("/")[0]
        has_top_folder = self._has_folder(base, top)
        is_common = bool(re.fullmatch(COMMON_NAME, name))
        if is_common and len(others) > 1 and not has_top_folder and is_document(script):
            # A page that was copied from another project names that project's `tools/train.py`.
            return None
        is_own_program = is_only_one and not is_common and name.endswith((".py", *SCRIPT_ENDINGS))
        if not is_code:
            least = 0.9
        elif has_top_folder:
            least = 0.6 if is_common else 0
        elif is_own_program and self._is_committed_script and re.fullmatch(_OWN_FOLDER, top):
            least = 0
        elif "/" in written:
            # Where the command's program is found, it is started in this repository and not in another.
            least = 0.5 if self._has_program(base) and not is_common and is_only_one else 0.85
        else:
            others = self._nearest(others) if is_common and self.repository.is_git else others
            least = 1 if is_common and (len(others) > 1 or not self.repository.is_git) else 0
        similar = [
            other
            for other in others
            if _likeness(written, path := os.path.relpath(other, base)) >= least
            or (is_code and (_is_top_folder_renamed(written, path) or _is_moved_down(written, path)))
            or (len(others) == 1 and name.endswith((".yaml", ".yml")) and _is_inner_folder_renamed(written, path))
        ]
        similar.sort(key=lambda other: -_likeness(target, other) - _likeness(script, other) / 2)
        if not similar:
            return None
        return Evidence(
            "a file of that name is in another folder", tuple(similar[:3]), is_only_one and is_code and not is_common
        )

    def _nearest(self, namesakes: list[str]) -> list[str]:
        """Those under the folder that holds the script's own, if that is one project of many in the repository."""
        project = os.path.dirname(os.path.dirname(self._script))
        return [path for path in namesakes if "/" in project and path.startswith(f"{project}/")] or namesakes

    def _siblings(self, target: str) -> list[str]:
        folder, extension = os.path.dirname(target), os.path.splitext(target)[1]
        files, whole = self.workspace.files, self.repository.absolute(folder)

        def listing() -> list[str]:
            return [os.path.join(folder, name) for name in files.list_folder(whole) if name.endswith(extension)]

        return files.cached(("siblings", self.repository.root, folder, extension), listing) if extension else []

    def _misspelt(self, base: str, target: str, is_code: bool) -> Evidence | None:
        scores = {other: _likeness(stem_of(target), stem_of(other)) for other in self._siblings(target)}
        near = sorted((other for other, score in scores.items() if score >= 0.8), key=lambda other: -scores[other])
        stem, ending = os.path.splitext(target)
        endings = (one for one in _SHIPPED_ENDINGS if _likeness(one, ending) >= 0.8)
        near = [stem + one for one in endings if self._leads_to_file(".", stem + one)] or near
        return Evidence("its folder has a file with a similar name", tuple(near[:3])) if near else None

    def _has_others(self, target: str) -> bool:
        return any(stem_of(other) not in _NO_PROGRAMS for other in self._siblings(target))

    def _has_folder(self, *parts: str) -> bool:
        return self.workspace.files.is_folder(self.repository.absolute(os.path.join(*parts)))

    def _absent(self, base: str, target: str, is_code: bool) -> Evidence | None:
        """No file is like it, but the folders on its way or the command's other paths show that it belongs here."""
        *folders, name = os.path.relpath(target, base).split("/")
        if self._shares_through_links and self.repository.named(name):
            return None
        # A tutorial has its reader write the program, and users are often meant to write a `config.yaml` of their own.
        is_shipped = self._is_committed_script and (name.endswith(".py") or not re.fullmatch(COMMON_NAME, name))
        is_package = (
            name.endswith(".py") and bool(folders) and self._leads_to_file(os.path.dirname(target), "__init__.py")
        )
        if (is_package or self._has_others(target)) and (folders or (is_shipped and name.endswith(_SHIPPED_ENDINGS))):
            return Evidence("its folder is there, with other files of that kind")
        # Many repositories have an `examples` or a `src`, so one folder in common is not enough.
        is_partly_there = len(folders) > 2 and self._has_folder(base, *folders[:2])
        if is_partly_there and not self._has_folder(base, *folders) and name.endswith((".py", ".sh")):
            start = os.path.normpath(os.path.join(base, *folders[:2]))
            return Evidence(f"{start} is there, but not the rest of its path")
        if not self._is_committed_script or not (folders or is_shipped) or not name.endswith(_SHIPPED_ENDINGS):
            return None
        # Any other first folder may be a download, or another project's clone.
        has_own_start = self._has_folder(base, *folders[:1]) or bool(re.fullmatch(_OWN_FOLDER, folders[0]))
        is_fetched = folders and re.fullmatch(_FETCHED_FOLDER, folders[0]) and not self._has_folder(base, *folders)
        if has_own_start and not is_fetched and self._has_program(base):
            return Evidence("the program that reads it is there")
        # A repository of only scripts and configs takes its programs from elsewhere.
        if has_own_start and self._fit(base) and name.endswith(".py") and self.repository.with_ending((".py",)):
            return Evidence("the command's other files are there")
        is_own_program = name.endswith(".py") and not re.fullmatch(f"{COMMON_NAME}|{_FRAMEWORKS_PROGRAM}", name)
        if has_own_start and folders and is_own_program and self._has_training_program:
            return Evidence("the repository has training programs of its own")
        return None

    @cached_property
    def _has_training_program(self) -> bool:
        return any(re.search(r"(?:train|finetune)\w*\.py$", path) for path in self.repository.with_ending((".py",)))


def _shared_folders(first: str, second: str) -> int:
    return len(os.path.commonpath([f"/{first}", f"/{second}"]).rstrip("/").split("/"))


def _is_moved_down(written: str, other: str) -> bool:
    return "/" in written and other.endswith(f"/{written}")


def _is_top_folder_renamed(written: str, other: str) -> bool:
    """As after a package got a new name: all the rest of a path of some length is the same."""
    (old, _, rest), (new, _, others) = written.partition("/"), other.partition("/")
    is_telling = _likeness(old, new) >= 0.4 or not re.fullmatch(COMMON_NAME, os.path.basename(rest))
    return "/" in rest and rest == others and is_telling


def _is_inner_folder_renamed(written: str, other: str) -> bool:
    """Two long paths that start alike, and differ in one folder only."""
    old, new = written.split("/"), other.split("/")
    differing = [pair for pair in zip(old, new, strict=False) if pair[0] != pair[1]]
    return len(old) == len(new) > 3 and old[0] == new[0] and len(differing) == 1


def _letters(path: str) -> str:
    return re.sub(r"[-_.]", "", path.lower())


def _likeness(first: str, second: str) -> float:
    return SequenceMatcher(None, first, second).ratio()
