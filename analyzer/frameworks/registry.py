"""The frameworks' declarations, and the lists that other layers take from them. A framework's code loads on demand."""

from __future__ import annotations

from functools import cache
from importlib import import_module

from analyzer.planning.declaration import Declaration
from analyzer.planning.framework import Framework
from analyzer.releases import package_name

# Of equally sure matches the first wins, so a framework stands before those that it is built on.
_FOLDERS = (
    "openchatkit",
    "dpo_reference",
    "openrlhf",
    "slime",
    "torchtitan",
    "verl",
    "swift",
    "lightning",
    "megatron",
    "llama_factory",
    "axolotl",
    "torchtune",
    "trl",
    "trainer",
    "own_loop",
    "deepspeed",
)
REGISTRY: tuple[Declaration, ...] = tuple(
    declaration for folder in _FOLDERS for declaration in import_module(f"{__package__}.{folder}").DECLARATIONS
)
# Where several declarations share a name, the last is the plain one.
BY_NAME = {declaration.name: declaration for declaration in REGISTRY}
COMMANDS = frozenset(command for one in REGISTRY for command in one.commands)
# Such as `swift sft`.
TRAINING_COMMANDS = tuple(
    dict.fromkeys(f"{command} {word}" for one in REGISTRY for command in one.commands for word in one.subcommands)
)
PACKAGE_NAMES = tuple(dict.fromkeys(package.name for one in REGISTRY for package in one.packages))
VERSION_FILES = {
    package_name(package.name): package.version_files
    for one in REGISTRY
    for package in one.packages
    if package.version_files
}
RECIPE_KEYS = tuple(dict.fromkeys(key for one in REGISTRY for key in one.recipe_keys))
LOG_LINES = tuple(dict.fromkeys(line for one in REGISTRY for line in one.log_lines))


@cache
def load(declaration: Declaration) -> Framework:
    module, _, name = declaration.target.partition(":")
    framework: Framework = getattr(import_module(f"{__package__}.{module}"), name)(declaration)
    return framework
