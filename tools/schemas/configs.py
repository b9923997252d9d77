"""The keys of pydantic models, of DeepSpeed's top level and of verl's Hydra configs."""

from __future__ import annotations

import ast
import re
import tempfile
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from tools.schemas.python_source import Field, Group, Source, last_name, literal, members, with_default, without_none
from tools.schemas.sources import Files


def model_keys(source: Source, fields: list[Field], prefix: str = "") -> Group:
    """Dotted keys. A field whose only type is another model is a section."""
    found: Group = {}
    for field in fields:
        kinds = without_none(members(field.annotation))
        inner = source.fields(last_name(kinds[0])) if len(kinds) == 1 else []
        for name in (field.name, literal(field.options.get("alias"))):
            if not isinstance(name, str):
                continue
            if inner:
                found |= model_keys(source, inner, f"{prefix}{name}.")
            else:
                found[prefix + name] = with_default(source.typed(kinds[0]) if len(kinds) == 1 else {}, field.default)
    return found


def looked_up_keys(source: Source, mapping: str) -> Group:
    """The keys that the code looks up in a variable of this name, as texts or through constants."""
    constants = {
        ast.unparse(node.targets[0]): literal(node.value)
        for tree in source.trees.values()
        for node in tree.body
        if isinstance(node, ast.Assign)
    }
    nodes = (_looked_up(node, mapping) for node in source.nodes())
    keys = (constants.get(last_name(node), literal(node)) for node in nodes if node is not None)
    return {key: {} for key in keys if isinstance(key, str)}


def _looked_up(node: ast.AST, mapping: str) -> ast.expr | None:
    match node:
        case ast.Subscript(value=ast.Name(id=name), slice=key) if name == mapping:
            return key
        case ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr="get"), args=[key, *_]) if name == mapping:
            return key
        case ast.Call(args=[ast.Name(id=name), key, *_]) if name == mapping:
            return key
        case ast.Compare(left=key, ops=[ast.In()], comparators=[right]) if ast.unparse(right).startswith(mapping):
            return key
    return None


def hydra_keys(files: Files, folder: str, name: str, choices: list[str]) -> Group:
    """The keys and defaults that Hydra composes from the YAML files. Empty if the release lacks the config."""
    if f"{folder}/{name}.yaml" not in files:
        return {}
    with tempfile.TemporaryDirectory() as scratch:
        for path in (path for path in files if path.endswith(".yaml")):
            Path(scratch, path).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, path).write_text(files[path], encoding="utf-8")
        with initialize_config_dir(str(Path(scratch, folder)), version_base=None):
            flat = _flatten(OmegaConf.to_container(compose(name, choices)))
    return {key: {"default": _plain_reference(key, value, flat)} for key, value in flat.items()}


def _flatten(config: Any, prefix: str = "") -> dict[str, object]:
    flat = {}
    for name, value in config.items():
        flat |= _flatten(value, f"{prefix}{name}.") if isinstance(value, dict) and value else {f"{prefix}{name}": value}
    return flat


def _plain_reference(key: str, value: object, keys: dict[str, object]) -> object:
    """One spelling for `${a.b}`, `${.b}` and `${oc.select:a.b,1}`, so that a new spelling is no new default."""
    match = re.fullmatch(r"\$\{(?:oc\.select:)?(\.?)([\w.]+)(?:, ?[\w.]*)?\}", str(value))
    target = match and (f"{key.rpartition('.')[0]}.{match[2]}" if match[1] else match[2])
    return f"${{{target}}}" if target in keys else value
