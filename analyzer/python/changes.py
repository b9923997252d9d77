"""The settings that a script assigns itself, whatever its command line says."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator, Sequence

from analyzer.python.literals import computed
from analyzer.python.modules import Block, Function, last_name, text_of
from analyzer.python.names import Definition, Project
from analyzer.source import Span
from analyzer.values import Value

_USUAL_HOLDER = re.compile(r"(?i)(?<!kw)(?:args|arguments)$|^(?:config|cfg|conf|opts?|hparams)$")
_MAKES_HOLDER = re.compile(r"^parse_|(?:Arguments|Args|_args)$|(?:SFT|DPO|GRPO|PPO|KTO|ORPO|CPO|RLOO|Reward)Config$")
# TrainingArguments' own setters, each of which also resets the settings that it is not given.
_SETTERS = ("set_training", "set_evaluate", "set_save", "set_logging", "set_lr_scheduler", "set_dataloader")


class Changes:
    def __init__(self, project: Project, blocks: Sequence[Block], parsed: Sequence[Definition]) -> None:
        """`parsed` are the project's classes whose instances hold settings."""
        self.settings: dict[str, Value] = {}
        # Where settings are assigned under names that the source does not spell out.
        self.unnamed: Span | None = None
        holders = {name for block in blocks for name in _holders(block)}
        for block in blocks:
            self.read(block, holders)
            for function, parameters in _functions_given(project, block, holders):
                self.read(function.module.block(function.node), parameters)
        for module, node in parsed:
            self.read(module.block(node), {"self"})

    def read(self, block: Block, holders: Collection[str] = ()) -> None:
        span = block.module.span
        # Copies of Trainer's loop assign the batch size under this switch, which makes it unknown by itself.
        searches = (branch for branch in block.all(ast.If) if last_name(branch.test) == "auto_find_batch_size")
        searching = {node for branch in searches for statement in branch.body for node in ast.walk(statement)}
        for attribute in block.all(ast.Attribute):
            if (
                isinstance(attribute.ctx, ast.Store)
                and _is_holder(attribute.value, holders)
                and attribute not in searching
            ):
                self._note(attribute.attr, span(attribute))
        for item in block.all(ast.Subscript):
            if isinstance(item.ctx, ast.Store) and _is_holder(_owner_of_dict(item.value), holders):
                self._note(text_of(item.slice), span(item))
        for call in block.all(ast.Call):
            name, receiver = last_name(call.func), getattr(call.func, "value", None)
            subject = call.args[0] if call.args else None
            if name in ("setattr", "__setattr__") and len(call.args) == 3 and _is_holder(subject, holders):
                # A `config` that no parser or config class made is the model's, into which scripts copy their flags.
                if text_of(call.args[1]) or last_name(call.args[0]) != "config" or "config" in holders:
                    self._note(text_of(call.args[1]), span(call))
            elif name == "replace" and _is_holder(subject, holders):
                for given in call.keywords:
                    self._note(given.arg, span(given))
            elif _is_holder(_owner_of_dict(receiver) if name == "update" else receiver, holders) and (
                name == "update" or name in _SETTERS
            ):
                self._note(None, span(call))

    def _note(self, key: str | None, span: Span) -> None:
        if key:
            self.settings.setdefault(key, computed(span, key))
        else:
            self.unnamed = self.unnamed or span


def _is_holder(node: ast.AST | None, holders: Collection[str]) -> bool:
    if isinstance(node, ast.Attribute):
        # `trainer.args` holds settings, and `model.config` does not.
        return node.attr.endswith("args") and not node.attr.endswith("kwargs")
    return isinstance(node, ast.Name) and (node.id in holders or bool(_USUAL_HOLDER.search(node.id)))


def _owner_of_dict(node: ast.AST | None) -> ast.AST | None:
    """`x` for `vars(x)` and `x.__dict__`."""
    if isinstance(node, ast.Call) and last_name(node.func) == "vars" and node.args:
        return node.args[0]
    return node.value if isinstance(node, ast.Attribute) and node.attr == "__dict__" else None


def _holders(block: Block) -> Iterator[str]:
    """The variables that take what a parser or a config class gives."""
    for statement in block.all(ast.Assign):
        value = statement.value.value if isinstance(statement.value, ast.Subscript) else statement.value
        if isinstance(value, ast.Call) and _MAKES_HOLDER.search(last_name(value.func)):
            for target in statement.targets:
                yield from map(last_name, target.elts if isinstance(target, ast.Tuple) else [target])


def _functions_given(project: Project, block: Block, holders: set[str]) -> Iterator[tuple[Definition, set[str]]]:
    """The project's functions that are handed settings, with the parameters that take them."""
    for call in block.all(ast.Call):
        places = [index for index, given in enumerate(call.args) if _is_holder(given, holders)]
        names = {given.arg for given in call.keywords if given.arg and _is_holder(given.value, holders)}
        target = project.resolve(block.module, call.func) if places or names else None
        if isinstance(target, Definition) and isinstance(target.node, Function):
            parameters = target.node.args.args
            yield target, names | {parameters[index].arg for index in places if index < len(parameters)}
