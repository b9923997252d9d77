"""Python files as syntax trees. Each text is parsed once, however many launches import it."""

from __future__ import annotations

import ast
import re
import warnings
from functools import cached_property

from analyzer.errors import InputError
from analyzer.files import Files, Workspace
from analyzer.python.limits import MAX_MODULE_LENGTH, MAX_TOTAL_LENGTH
from analyzer.shell.model import Word
from analyzer.source import Source, Span
from analyzer.values import Value

_TRAINING_SIGN = re.compile(
    r"backward|optimi[sz]|opt\w*\.step|(?<!pre)train(?!ing\b|ed\b)|_step\(|_epoch\(|Loader|Dataset|yield|next_*\(|torch\.save|save_state"
)
_TRAINER_CONFIG = re.compile(r"(?:Seq2Seq)?TrainingArguments|(?:SFT|DPO|GRPO|KTO|ORPO|CPO|RLOO|Reward)Config")


class Unparsable(Exception):
    """Its text says why, as in "train.py is not valid Python 3.10"."""


class Code:
    def __init__(self, source: Source, tree: ast.Module) -> None:
        self.source = source
        self.tree = tree
        self.constants: dict[ast.AST, Value] = {}
        self._spans: dict[ast.AST, Span] = {}
        self._assignments: dict[ast.AST, list[ast.Attribute]] = {}
        self._training: dict[ast.AST, bool] = {}
        self._generators: dict[ast.AST, bool] = {}

    @cached_property
    def assigned_names(self) -> frozenset[str]:
        """The attributes and keys that it seems to assign, other than those of `self`."""
        pattern = r"""(?:(?<!\bself)\.(\w{1,80})|\[["'](\w{1,80})["']\]) ?[-+*/]{0,2}=(?!=)"""
        return frozenset(attribute or key for attribute, key in re.findall(pattern, self.source.text))

    @cached_property
    def has_registry(self) -> bool:
        return re.search(r"(?i)def \w*regist(?!er_\w*(?:hook|buffer))|class \w*regist", self.source.text) is not None

    @cached_property
    def global_names(self) -> frozenset[str]:
        lists = re.findall(r"(?m)^[ \t]+global ([\w, ]+)", self.source.text)
        return frozenset(name.strip() for names in lists for name in names.split(","))

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        kinds = (ast.Name, ast.Attribute, ast.keyword, ast.Call, ast.Import, ast.ImportFrom)
        # Three times as quick as ast.walk, since it leaves out constants and contexts.
        nodes: list[ast.AST] = [self.tree]
        for node in nodes:
            if type(node) is not ast.Name:
                for content in node.__dict__.values():
                    if type(content) is list:
                        nodes += [one for one in content if isinstance(one, ast.AST)]
                    elif isinstance(content, ast.AST) and type(content) is not ast.Constant and content._fields:
                        nodes.append(content)
        return [node for node in nodes if isinstance(node, kinds)]

    @cached_property
    def names(self) -> frozenset[str]:
        """The identifiers, attributes and keywords that it uses, outside its imports."""
        return frozenset(
            (node.arg or "") if isinstance(node, ast.keyword) else last_name(node) for node in self._nodes
        ) - {""}

    @cached_property
    def imported(self) -> frozenset[str]:
        """The dotted names that it imports anywhere, with their prefixes."""
        found: set[str] = set()
        for node in self._nodes:
            if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and not node.level):
                for alias in node.names:
                    parts = f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".").split(".")
                    found.update(".".join(parts[: end + 1]) for end in range(len(parts)))
        return frozenset(found)

    @cached_property
    def config_calls(self) -> list[ast.Call]:
        calls = (node for node in self._nodes if isinstance(node, ast.Call))
        return [node for node in calls if _TRAINER_CONFIG.fullmatch(last_name(node.func))]

    def assignments_to_args(self, function: ast.AST) -> list[ast.Attribute]:
        """Those like `self.args.max_steps = n`. Copies of Trainer's loop have one for `auto_find_batch_size`."""
        if function not in self._assignments:
            found, pending = [], [function]
            while pending:
                node = pending.pop()
                if (
                    isinstance(node, ast.Attribute)
                    and isinstance(node.ctx, ast.Store)
                    and last_name(node.value) == "args"
                ):
                    found.append(node)
                elif not (isinstance(node, ast.If) and last_name(node.test) == "auto_find_batch_size"):
                    pending += ast.iter_child_nodes(node)
            self._assignments[function] = found
        return self._assignments[function]

    @cached_property
    def names_trainer(self) -> bool:
        return re.search(r"TrainingArguments|\b(?:from|import) trl\b", self.source.text) is not None

    def text_of(self, node: ast.AST) -> str:
        """The lines that a node is on."""
        return "\n".join(self.source.lines[getattr(node, "lineno", 1) - 1 : getattr(node, "end_lineno", None)])

    def may_train(self, function: ast.AST) -> bool:
        """Whether a function's text speaks of anything that the record of a training loop needs."""
        if function not in self._training:
            self._training[function] = _TRAINING_SIGN.search(self.text_of(function)) is not None
        return self._training[function]

    def is_generator(self, function: ast.AST) -> bool:
        if function not in self._generators:
            self._generators[function] = "yield" in self.text_of(function) and _yields(function)
        return self._generators[function]

    def span(self, node: ast.AST) -> Span:
        """A node's place, cut at the end of its first line."""
        if node not in self._spans:
            self._spans[node] = self._locate(node)
        return self._spans[node]

    def _locate(self, node: ast.AST) -> Span:
        lines = self.source.lines
        number = min(getattr(node, "lineno", 1), len(lines))
        line = lines[number - 1].rstrip()
        start = getattr(node, "col_offset", 0)
        end = getattr(node, "end_col_offset", None) if getattr(node, "end_lineno", 0) == number else None
        if not line.isascii():
            # Python counts columns in bytes.
            data = line.encode(errors="replace")
            start, end = (len(data[:offset].decode(errors="replace")) for offset in (start, end))
        offset = self.source.offset(number - 1)
        return self.source.span(offset + start, offset + (len(line) if end is None else min(end, len(line))))


class Snippet(Code):
    """Code that a program gives to `eval`. All of it has the place of that call."""

    def __init__(self, home: Code, place: Span) -> None:
        super().__init__(home.source, home.tree)
        self._place = place

    def span(self, node: ast.AST) -> Span:
        return self._place


def parse_expression(text: str) -> ast.expr | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def parse_import(text: str) -> ast.Import | ast.ImportFrom | None:
    """A text that is one import statement."""
    try:
        body = ast.parse(text).body if re.fullmatch(r"(?:from|import) [\w.,* ]{1,200}", text) else []
    except SyntaxError:
        return None
    return body[0] if body and isinstance(body[0], ast.Import | ast.ImportFrom) else None


def entry_source(program: Word, is_module: bool, workspace: Workspace) -> Source | None:
    """What `python program` or `python -m program` would run, if it is at hand."""
    stem = program.text.replace(".", "/")
    modules = (f"{root}{stem}{ending}" for root in ("", "src/") for ending in ("/__main__.py", ".py"))
    places = [workspace]
    if is_module and "/" in stem and workspace.cwd:
        # The project's package is installed, so Python finds it from any folder.
        places.append(Workspace(workspace.files, workspace.script))
    paths = [*modules] if is_module else [program.text]
    try:
        source = next(filter(None, (place.read(path) for place in places for path in paths)), None)
        if source is None and is_module and "/" in stem:
            from analyzer.own_copy import find_installed

            return workspace.files.read(held) if (held := find_installed(workspace, f"{stem}.py")) else None
        return source
    except InputError:
        return None


def why_unreadable(program: Word, workspace: Workspace) -> list[str]:
    """Nothing if the script parses, or is not at hand."""
    try:
        if source := entry_source(program, False, workspace):
            parse(source, workspace.files)
    except Unparsable as error:
        return [str(error)]
    return []


def parse(source: Source, files: Files) -> Code:
    """Raises Unparsable."""
    parsed: dict[tuple[object, str], Code | str] = files.cached("python", dict)
    # A script may write one file several times, and a notebook's cells have the notebook's path.
    key = (source.path if type(source) is Source and source.first_line == 1 else source, source.text)
    outcome = parsed.pop(key, None)
    if outcome is None:
        outcome = _parse(source)
        while sum(len(text) for _, text in parsed) > MAX_TOTAL_LENGTH // 2:
            del parsed[next(iter(parsed))]
    parsed[key] = outcome
    if isinstance(outcome, str):
        raise Unparsable(outcome)
    return outcome


def _parse(source: Source) -> Code | str:
    if len(source.text) > MAX_MODULE_LENGTH:
        return f"{source.path} is longer than {MAX_MODULE_LENGTH:,} characters, the limit for a Python file"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return Code(source, ast.parse(source.text))
    except SyntaxError as error:
        return f"{source.path}:{error.lineno or 1} could not be parsed as Python ({error.msg})"
    except (ValueError, RecursionError, MemoryError):
        return f"{source.path} could not be parsed as Python"


def _yields(function: ast.AST) -> bool:
    pending = list(ast.iter_child_nodes(function))
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Yield | ast.YieldFrom):
            return True
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef | ast.Call):
            pending += ast.iter_child_nodes(node)
    return False


def last_name(node: ast.AST | None) -> str:
    """`c` for `c` and for `a.b.c`, and nothing for any other expression."""
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""
