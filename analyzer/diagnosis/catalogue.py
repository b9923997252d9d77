"""Every rule, collected from the modules that raise them."""

from __future__ import annotations

import sys

import analyzer
from analyzer.errors import InputError, did_you_mean
from analyzer.findings import Rule


def all_rules() -> dict[str, Rule]:
    """By name, in order. This imports the whole package."""
    import importlib
    import pkgutil

    for module in pkgutil.walk_packages(analyzer.__path__, "analyzer."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    return dict(sorted(_loaded_rules().items()))


def _loaded_rules() -> dict[str, Rule]:
    modules = [module for name, module in sys.modules.items() if name.startswith("analyzer.")]
    return {value.name: value for module in modules for value in vars(module).values() if isinstance(value, Rule)}


def find_rule(name: str) -> Rule:
    """Raises InputError, with the nearest names, if there is none."""
    rules = _loaded_rules()
    if name.lower() not in rules:
        rules = all_rules()
    if name.lower() not in rules:
        raise InputError(f"There is no rule named {name}.{did_you_mean(name.lower(), set(rules))}")
    return rules[name.lower()]
