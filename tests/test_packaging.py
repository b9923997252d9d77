"""A built wheel, unpacked outside the checkout, does the main job."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
pytestmark = pytest.mark.xdist_group("wheel")


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("unpacked")
    for name in ("analyzer", "grammars"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    # With no option, `build` makes the wheel from the source distribution, so that is tested too.
    subprocess.run([sys.executable, "-m", "build", source], check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(target)
    return target


def files_in(folder):
    return {
        path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts
    }


def test_the_wheel_holds_every_module_table_and_grammar(unpacked):
    grammars = {"grammars" / path for path in files_in(ROOT / "grammars")}
    assert files_in(unpacked / "analyzer") == files_in(ROOT / "analyzer") | grammars


def test_the_wheel_explains_a_run(unpacked):
    case = ROOT / "fixtures" / "cases" / "core-grpo-2007"
    arguments = [case / "train.sh", case / "train.log", "--dataset-size", "8031", "--format", "json"]
    # The working folder comes first on the path, so the wheel's copy is the one that runs.
    done = subprocess.run([sys.executable, "-m", "analyzer", *arguments], cwd=unpacked, capture_output=True, check=True)
    assert json.loads(done.stdout)["runs"][0]["verdict"] == "consistent"
