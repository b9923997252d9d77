"""Regenerates the table of Trainer's and TRL's flags from their wheels, which are read and never imported.

    pip download --no-deps -d WHEELS transformers==4.57.1    # one wheel for each minor release of both packages
    python tools/trainer_flags.py WHEELS > analyzer/frameworks/trainer/flags.json

For each config class and flag, the table lists the releases at which its kind changes. A null kind is a removal.
"""

import ast
import json
import re
import sys
import zipfile
from pathlib import Path

CLASSES = {
    "transformers": ["TrainingArguments", "Seq2SeqTrainingArguments"],
    "trl": ["SFTConfig", "DPOConfig", "GRPOConfig", "ModelConfig", "ScriptArguments", "DatasetMixtureConfig"],
}
MODULES = re.compile(r"transformers/training_args(_seq2seq)?\.py|trl/trainer/\w*config\.py|trl/scripts/utils\.py")


def field_options(statement: ast.AnnAssign) -> dict[str, str]:
    if isinstance(statement.value, ast.Call):
        return {keyword.arg or "": ast.unparse(keyword.value) for keyword in statement.value.keywords}
    return {"default": ast.unparse(statement.value)} if statement.value else {}


def kind_of(statement: ast.AnnAssign) -> str:
    """How HfArgumentParser reads the field."""
    names = set(re.findall(r"\w+", ast.unparse(statement.annotation))) - {"Optional", "Union", "None"}
    is_optional = bool(re.search(r"Optional|None", ast.unparse(statement.annotation)))
    # A field may ask for an optional value in its metadata.
    is_optional &= "'nargs': '?'" not in field_options(statement).get("metadata", "")
    if names == {"bool"}:
        default = field_options(statement).get("default")
        return "truth" if is_optional and default == "None" else "bool-on" if default == "True" else "bool"
    if names in ({"int"}, {"float"}):
        return names.pop()
    return "list" if names & {"list", "List"} else "text"


def fields(classes: dict[str, ast.ClassDef], name: str) -> dict[str, str]:
    """A class's own fields, and those of its private bases."""
    found: dict[str, str] = {}
    for base in map(ast.unparse, classes[name].bases):
        if base in classes and base not in CLASSES["transformers"]:
            found |= fields(classes, base)
    for statement in classes[name].body:
        if isinstance(statement, ast.AnnAssign) and field_options(statement).get("init") != "False":
            found[ast.unparse(statement.target)] = kind_of(statement)
    return {key: kind for key, kind in found.items() if not key.startswith("_")}


def read_wheel(wheel: Path, names: list[str]) -> dict[str, dict[str, str]]:
    with zipfile.ZipFile(wheel) as archive:
        trees = [ast.parse(archive.read(path)) for path in archive.namelist() if MODULES.fullmatch(path)]
    classes = {node.name: node for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)}
    return {name: fields(classes, name) for name in names if name in classes}


def minor(wheel: Path) -> tuple[int, ...]:
    return tuple(map(int, wheel.name.split("-")[1].split(".")[:2]))


def main(folder: Path) -> None:
    table: dict[str, dict[str, list[list[str | None]]]] = {}
    for package, names in CLASSES.items():
        for index, wheel in enumerate(sorted(folder.glob(f"{package}-*.whl"), key=minor)):
            since = ".".join(map(str, minor(wheel))) if index else "0"
            for name, kinds in read_wheel(wheel, names).items():
                flags = table.setdefault(name, {})
                for key in sorted({*flags, *kinds}):
                    history = flags.setdefault(key, [])
                    if not history or history[-1][1] != kinds.get(key):
                        history.append([since, kinds.get(key)])
    classes = (
        f'"{name}": {{\n'
        + ",\n".join(f'"{key}": {json.dumps(history)}' for key, history in sorted(flags.items()))
        + "\n}"
        for name, flags in table.items()
    )
    print("{\n" + ",\n".join(classes) + "\n}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
