"""The flags that argparse, HfArgumentParser and Megatron's ArgumentGroupFactory make of a release's source."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping

from tools.schemas.python_source import (
    COMPUTED,
    Entry,
    Field,
    Group,
    Source,
    items,
    keywords,
    last_name,
    literal,
    members,
    with_default,
    without_none,
)

# `check_env` and `env` are torchrun's actions, which also read a variable.
_SWITCHES = ("store_true", "store_false", "store_const", "count", "help", "version", "check_env")
_TAKING_VALUES = ("store", "append", "extend", "env")


def argparse_flags(trees: Iterable[ast.AST]) -> Group:
    """Each flag under its first long spelling, with underscores. Positional arguments are left out."""
    found: Group = {}
    for tree in trees:
        for call, variables in _add_argument_calls(tree, {}):
            spellings = [text for text in (_text(node, variables) for node in call.args) if text.startswith("-")]
            if spellings:
                found |= _named(spellings, _argparse_entry(keywords(call)))
    return found


def _add_argument_calls(node: ast.AST, variables: Mapping[str, str]) -> Iterator[tuple[ast.Call, Mapping[str, str]]]:
    """A loop over texts that are written out is unrolled."""
    if isinstance(node, ast.Call) and last_name(node.func) == "add_argument":
        yield node, variables
        return
    passes = [variables]
    if isinstance(node, ast.For) and isinstance(values := literal(node.iter), tuple | list):
        passes = [{**variables, ast.unparse(node.target): str(value)} for value in values]
    for bound in passes:
        for child in ast.iter_child_nodes(node):
            yield from _add_argument_calls(child, bound)


def _text(node: ast.AST, variables: Mapping[str, str]) -> str:
    if isinstance(node, ast.JoinedStr):
        return "".join(_text(part, variables) for part in node.values)
    if isinstance(node, ast.FormattedValue):
        return variables[ast.unparse(node.value)]
    return text if isinstance(text := literal(node), str) else ""


def _named(spellings: list[str], entry: Entry) -> Group:
    first = next((one for one in spellings if one.startswith("--")), spellings[0])
    return {first.lstrip("-").replace("-", "_"): entry | {"spellings": list(dict.fromkeys(spellings))}}


def _argparse_entry(options: Mapping[str, ast.expr]) -> Entry:
    action = last_name(options["action"]).strip("'") if "action" in options else "store"
    if action in _SWITCHES:
        return {"nargs": 0}
    entry: Entry = {}
    if "type" in options and last_name(options["type"]) in ("int", "float"):
        entry["kind"] = last_name(options["type"])
    if "nargs" in options:
        entry["nargs"] = "*" if literal(options["nargs"]) is COMPUTED else literal(options["nargs"])
    elif action not in _TAKING_VALUES:
        entry["nargs"] = "?"
    # Any other type may change the text before it is compared with the choices.
    is_compared_as_typed = "type" not in options or last_name(options["type"]) in ("int", "float", "str")
    if is_compared_as_typed and isinstance(choices := literal(options.get("choices")), list | tuple):
        entry["choices"] = [str(choice) for choice in choices if choice is not None]
    if literal(options.get("required")) is True:
        entry["required"] = True
    return with_default(entry, literal(options.get("default")))


def dataclass_flags(source: Source, fields: Iterable[Field]) -> Group:
    """As `_parse_dataclass_field` in transformers/hf_argparser.py reads them."""
    return {field.name: with_default(_dataclass_entry(source, field), field.default) for field in fields}


def _dataclass_entry(source: Source, field: Field) -> Entry:
    alternatives = members(field.annotation)
    kind = _parsed_alternative(alternatives)
    entry = source.typed(kind)
    if entry.get("kind") == "bool" and (len(alternatives) == 1 or field.default is not None):
        entry["nargs"] = "?"
    elif last_name(kind).lower() == "list":
        entry = (source.typed(items(kind)[0]) if isinstance(kind, ast.Subscript) else {}) | {"nargs": "+"}
    metadata = keywords(field.options.get("metadata"))
    if "nargs" in metadata:
        entry["nargs"] = literal(metadata["nargs"])
    if isinstance(choices := literal(metadata.get("choices")), list):
        entry["choices"] = [str(choice) for choice in choices]
    if (aliases := literal(metadata.get("aliases"))) is not COMPUTED:
        own = [f"--{field.name}", f"--{field.name.replace('_', '-')}"]
        entry["spellings"] = list(dict.fromkeys([*own, *([aliases] if isinstance(aliases, str) else aliases)]))
    return entry


def _parsed_alternative(alternatives: list[ast.expr]) -> ast.expr:
    """Of a union, the parser takes the second type unless that is None, or `str` in a union without None."""
    names = [ast.unparse(one) for one in alternatives]
    if len(names) == 1 or names[1] == ("None" if "None" in names else "str"):
        return alternatives[0]
    is_mixed_truth = "bool" in names and len(without_none(alternatives)) > 1
    return ast.Name("object") if is_mixed_truth else alternatives[1]


def factory_flags(source: Source) -> Group:
    """As ArgumentGroupFactory in megatron/training/argument_utils.py makes them of the dataclasses that it is given."""
    found: Group = {}
    functions = (node for node in source.nodes() if isinstance(node, ast.FunctionDef))
    for function in functions:
        body = list(ast.walk(function))
        lists = {ast.unparse(node.targets[0]): node.value for node in body if isinstance(node, ast.Assign)}
        for call in body:
            if isinstance(call, ast.Call) and last_name(call.func) == "ArgumentGroupFactory":
                options = keywords(call)
                exclude = options.get("exclude", ast.List([]))
                excluded = literal(lists.get(ast.unparse(exclude), exclude))
                prefix = f"{literal(options['prefix'])}_" if "prefix" in options else ""
                for field in source.fields(last_name(call.args[0])):
                    if excluded is COMPUTED or field.name not in excluded:
                        found |= _factory_flag(source, field, prefix + field.name)
    return found


def _factory_flag(source: Source, field: Field, name: str) -> Group:
    kind, dashed = without_none(members(field.annotation))[0], name.replace("_", "-")
    spellings, entry = [f"--{dashed}"], {}
    if last_name(kind) == "bool":
        entry = {"nargs": 0}
        spellings = spellings if field.default is False else [f"--no-{dashed}", f"--disable-{dashed}"]
    elif last_name(kind).lower() in ("list", "tuple"):
        entry = {"nargs": "+"}
    elif last_name(kind) in ("int", "float", "Literal"):
        entry = with_default(source.typed(kind), field.default)
    if given := keywords(keywords(field.options.get("metadata")).get("argparse_meta")):
        entry = {key: value for key, value in entry.items() if key == "nargs"} | _argparse_entry(given)
        spellings = literal(given["arg_names"]) if "arg_names" in given else spellings
    return _named(spellings, entry)
