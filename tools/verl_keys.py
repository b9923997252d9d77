"""Regenerates the tables of verl's keys and defaults from its wheels, whose code is read and never imported.

    pip download --no-deps -d WHEELS verl==0.9.1    # one wheel for each release
    python tools/verl_keys.py WHEELS analyzer/frameworks/verl/tables

A table lists each key under its parent, with the changes that it went through: `[release, default]` where it
appears or gets another default, and `[release]` where it is removed. `fields` are the further keys that the
dataclass of the actor or the rollout takes with a `+`.
"""

import ast
import json
import re
import sys
import tempfile
import zipfile
from pathlib import Path

from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from analyzer.releases import release, spell

# Each table's primary config and choices of groups.
TABLES = {
    "ppo": ("ppo_trainer", []),
    "ppo_megatron": ("ppo_megatron_trainer", []),
    "fsdp_sft": ("sft_trainer", []),
    "sft": ("sft_trainer_engine", []),
    "sft_megatron": ("sft_trainer_engine", ["engine=megatron", "optim=megatron"]),
}
TYPED_NODES = ("actor_rollout_ref.actor", "actor_rollout_ref.rollout")


def flatten(config: dict, prefix: str = "") -> dict[str, object]:
    flat = {}
    for name, value in config.items():
        flat |= flatten(value, f"{prefix}{name}.") if isinstance(value, dict) and value else {f"{prefix}{name}": value}
    return flat


def plain_reference(key: str, value: object, keys: dict[str, object]) -> object:
    """One spelling for `${a.b}`, `${.b}` and `${oc.select:a.b,1}`, so that a new spelling is no new default."""
    match = re.fullmatch(r"\$\{(?:oc\.select:)?(\.?)([\w.]+)(?:, ?[\w.]*)?\}", str(value))
    target = match and (f"{key.rpartition('.')[0]}.{match[2]}" if match[1] else match[2])
    return f"${{{target}}}" if target in keys else value


def defaults(root: Path, name: str, choices: list[str]) -> dict[str, object]:
    folder = root / "verl/trainer/config"
    if not (folder / f"{name}.yaml").exists():
        return {}
    with initialize_config_dir(str(folder), version_base=None):
        flat = flatten(OmegaConf.to_container(compose(name, choices)))
    return {key: plain_reference(key, value, flat) for key, value in flat.items()}


def fields(root: Path, config: dict[str, object]) -> dict[str, object]:
    sources = (ast.parse(path.read_text()) for path in root.glob("verl/workers/config/*.py"))
    classes = {node.name: node for source in sources for node in source.body if isinstance(node, ast.ClassDef)}

    def names(name: str) -> list[str]:
        if name not in classes:
            return []
        own = [item.target.id for item in classes[name].body if isinstance(item, ast.AnnAssign)]
        return own + [field for base in classes[name].bases for field in names(ast.unparse(base))]

    targets = {node: str(config.get(f"{node}._target_")).rpartition(".")[2] for node in TYPED_NODES}
    found = (f"{node}.{name}" for node, target in targets.items() for name in names(target))
    return {key: None for key in found if key not in config}


def changes(by_release: dict[str, dict[str, object]]) -> str:
    """As JSON, with a line for each parent."""
    parents: dict[str, dict[str, list]] = {}
    for key in sorted(set().union(*by_release.values())):
        parent, _, name = key.rpartition(".")
        history, last = parents.setdefault(parent, {}).setdefault(name, []), []
        for version, config in by_release.items():
            if (state := [config[key]] if key in config else []) != last:
                history.append([version, *(last := state)])
    lines = (f"{json.dumps(parent)}:{json.dumps(names, separators=(',', ':'))}" for parent, names in parents.items())
    return "{\n" + ",\n".join(lines) + "\n}"


def main(wheels: Path, tables: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        roots = {}
        for wheel in sorted(wheels.glob("verl-*.whl"), key=lambda path: release(path.name.split("-")[1])):
            version = spell(release(wheel.name.split("-")[1]))
            roots[version] = Path(scratch, version)
            zipfile.ZipFile(wheel).extractall(roots[version])
        for table, (name, choices) in TABLES.items():
            configs = {version: config for version, root in roots.items() if (config := defaults(root, name, choices))}
            extra = {version: fields(roots[version], config) for version, config in configs.items()}
            parts = (
                f'"releases":{json.dumps(list(configs))}',
                f'"keys":{changes(configs)}',
                f'"fields":{changes(extra)}',
            )
            (tables / f"{table}.json").write_text("{" + ",\n".join(parts) + "}\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
