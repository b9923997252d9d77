"""Puts together what an entry script says."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from analyzer.files import Files
from analyzer.python.changes import Changes
from analyzer.python.entry import Call, EntryScript, FromFlag, OwnClass
from analyzer.python.literals import assignment, evaluate, items
from analyzer.python.modules import Block, Function, Module, last_name
from analyzer.python.names import Definition, Project
from analyzer.python.parsers import Parser, parser_calls
from analyzer.source import Source, Span
from analyzer.values import Value

MAX_DELEGATIONS = 3
# Code that makes no more calls than this, and builds no trainer, leaves the work to the functions that it calls.
MAX_DELEGATE_CALLS = 12


def describe(source: Source, files: Files, packages: int) -> EntryScript | None:
    module = Module.parse(source, is_main=True)
    if module is None:
        return None
    try:
        return _describe(Project(files, module, packages), module)
    except RecursionError:
        return None


def _describe(project: Project, module: Module) -> EntryScript:
    blocks = _entry_blocks(project, module)
    parser = Parser(project, blocks)
    used = _used_classes(project, blocks)
    classes = [_own_class(project, definition) for definition in used]
    holders = [used for used, own in zip(used, classes, strict=True) if any(map(_is_config, own.bases))]
    changes = Changes(project, blocks, [*parser.own_classes, *holders])
    for definition, own in zip(used, classes, strict=True):
        if any(base.endswith("Trainer") for base in own.bases):
            changes.read(definition.module.block(definition.node))
    dests = {flag.dest for flag in parser.flags.values()} - changes.settings.keys()
    return EntryScript(
        path=module.source.path,
        imports=frozenset(name for loaded in project.modules for name in loaded.imports),
        names=frozenset(name for block in blocks for name in _names(block)),
        calls=tuple(call for block in blocks for call in _calls(project, block, set() if changes.unnamed else dests)),
        classes=tuple(classes),
        parser=parser.name,
        parsed_classes=frozenset(parser.classes),
        own_flags=parser.flags,
        is_closed=parser.is_closed,
        overwritten=parser.other_defaults | changes.settings,
        overwrites_any=changes.unnamed,
    )


def _is_config(name: str) -> bool:
    return name.endswith(("TrainingArguments", "SFTConfig", "DPOConfig", "GRPOConfig"))


def _entry_blocks(project: Project, module: Module) -> list[Block]:
    """The entry file, and the code in other modules to which it leaves the training or the parsing."""
    blocks = newest = module.blocks
    for _ in range(MAX_DELEGATIONS):
        delegates, has_parser = _only_delegates(newest), bool(parser_calls(project, blocks))
        if has_parser and not delegates:
            break
        reached: list[Block] = []
        for function in _functions_used(project, newest, every=delegates):
            code = _reachable(function)
            if delegates or parser_calls(project, code):
                reached += code
        known = set(blocks)
        newest = [block for block in dict.fromkeys(reached) if block not in known]
        blocks = [*blocks, *newest]
    return blocks


def _only_delegates(blocks: Sequence[Block]) -> bool:
    names = [last_name(call.func) for block in blocks for call in block.all(ast.Call)]
    trains = any(name.endswith("Trainer") or _is_config(name) for name in names)
    return not trains and len(names) - names.count("add_argument") <= MAX_DELEGATE_CALLS


def _functions_used(project: Project, blocks: Sequence[Block], every: bool) -> Iterator[Definition]:
    """Functions of other modules: every one, or those whose names suggest that they read the command line."""
    for module, node in _references(blocks):
        name = last_name(node)
        if every or any(part in name for part in ("arg", "pars", "opt", "config")):
            target = project.resolve(module, node)
            if isinstance(target, Definition) and isinstance(target.node, Function) and target.module is not module:
                yield target


def _references(blocks: Sequence[Block]) -> Iterator[tuple[Module, ast.expr]]:
    for block in blocks:
        for node in (*block.all(ast.Name), *block.all(ast.Attribute)):
            yield block.module, node


def _reachable(function: Definition) -> list[Block]:
    """A module's top-level code, a function in it, and the definitions that those name."""
    module = function.module
    top = [statement for statement in module.statements if not isinstance(statement, Function | ast.ClassDef)]
    pending, reached = [function.node, *top], set()
    while pending:
        if (block := module.block(pending.pop())) not in reached:
            reached.add(block)
            bindings = (binding for name in block.all(ast.Name) for binding in module.bindings(name))
            pending += [binding for binding in bindings if isinstance(binding, Function | ast.ClassDef)]
    return [block for block in module.blocks if block in reached]


def _names(block: Block) -> Iterator[str]:
    yield from (last_name(node) for _, node in _references([block]))
    yield from (given.arg for given in block.all(ast.keyword) if given.arg)


def _used_classes(project: Project, blocks: Sequence[Block]) -> list[Definition]:
    named = [(module, node) for module, node in _references(blocks) if _looks_like_class(last_name(node))]
    # Trainers first, since only so many modules are read.
    named.sort(key=lambda reference: "Trainer" not in last_name(reference[1]))
    targets = dict.fromkeys(project.resolve(module, node) for module, node in named)
    return [target for target in targets if isinstance(target, Definition) and isinstance(target.node, ast.ClassDef)]


def _looks_like_class(name: str) -> bool:
    return name.lstrip("_")[:1].isupper() and not ("_" in name and name.isupper())


def _own_class(project: Project, definition: Definition) -> OwnClass:
    assert isinstance(definition.node, ast.ClassDef)
    lineage = list(project.lineage(definition))
    bodies = (getattr(target.node, "body", []) for target, _ in lineage if isinstance(target, Definition))
    return OwnClass(
        name=definition.node.name,
        bases=frozenset(name for _, name in lineage[1:] if name),
        methods=frozenset(member.name for body in bodies for member in body if isinstance(member, Function)),
        span=definition.module.span(definition.node),
    )


def _calls(project: Project, block: Block, dests: set[str]) -> Iterator[Call]:
    module = block.module
    for call in block.all(ast.Call):
        if not ((written := last_name(call.func))[:1].isupper() or written == "initialize"):
            continue
        keywords: dict[str, Value | FromFlag] = {}
        is_open = any(isinstance(given, ast.Starred) for given in call.args)
        for given in call.keywords:
            home, entries = module, None
            if given.arg:
                entries = {given.arg: (given.value, module.span(given))}
            else:
                home, node, _ = assignment(project, module, given.value) or (module, given.value, None)
                entries = items(home, node)
            is_open |= entries is None
            for key, (node, span) in (entries or {}).items():
                keywords[key] = _from_flag(project, home, node, span, dests) or evaluate(project, home, node, span, key)
        yield Call(project.name(module, call.func), module.span(call.func), keywords, is_open)


def _from_flag(project: Project, module: Module, node: ast.expr, span: Span, dests: set[str]) -> FromFlag | None:
    if isinstance(node, ast.Name) and (found := assignment(project, module, node)):
        module, node, _ = found
    if isinstance(node, ast.Attribute) and node.attr in dests and isinstance(holder := node.value, ast.Name):
        target = project.resolve(module, holder)
        made = target.assigned if isinstance(target, Definition) else None
        if holder.id.endswith("args") or (isinstance(made, ast.Call) and last_name(made.func).startswith("parse_")):
            return FromFlag(node.attr, span)
    return None
