"""Imports run in one direction, and the analyzer itself starts no program and opens no connection."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent / "analyzer"
LAYERS = [
    "base",
    "shell",
    "settings",
    "launch",
    "python",
    "logs",
    "data",
    "planning",
    "frameworks",
    "engine",
    "diagnosis",
    "edits",
    "result",
    "config",
    "inputs",
    "pipeline",
    "diff",
    "report",
    "github",
    "cli",
]
MODULES = sorted(ROOT.rglob("*.py"))


def layer_of(parts):
    name = parts[0].removesuffix(".py") if parts else "base"
    return LAYERS.index("cli" if name == "__main__" else name if name in LAYERS else "base")


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_package_is_a_layer():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(LAYERS[1:-1])


@pytest.mark.parametrize("path", MODULES, ids=lambda path: str(path.relative_to(ROOT)))
def test_imports(path):
    own = layer_of(path.relative_to(ROOT).parts)
    names = [name.split(".") for name in imports_of(path)]
    assert [name for name in names if name[0] == "analyzer" and layer_of(name[1:]) > own] == []
    outside = {name[0] for name in names}
    assert outside.isdisjoint({"torch", "transformers", "trl", "hydra", "omegaconf", "bashlex"})
    assert "subprocess" not in outside or path == ROOT / "git.py"
    if own < LAYERS.index("diff"):
        assert outside.isdisjoint({"socket", "urllib", "urllib3", "http"})
