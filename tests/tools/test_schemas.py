"""The generator, on releases that the tests make up."""

import argparse
import json
import subprocess
import tarfile
import zipfile

import pytest

from analyzer.releases import FUTURE
from analyzer.settings.tables import Table as LoadedTable
from tools.schemas import sources
from tools.schemas.__main__ import PACKAGE, refreshed
from tools.schemas.catalogue import TABLES, Table
from tools.schemas.history import as_text, changes, read_snapshots
from tools.schemas.parsers import argparse_flags, dataclass_flags
from tools.schemas.python_source import Source
from tools.schemas.sources import NEVER, Upstream

PARSER = """
parser.add_argument("-b", "--batch-size", type=int, default=4)
parser.add_argument("--optimizer", choices=["adam", "sgd"], required=True)
for role in ("actor", "critic"):
    parser.add_argument(f"--{role}.betas", type=float, nargs=2)
parser.add_argument("--quiet", action="store_true")
"""
DATACLASS = '''
class Strategy(str, Enum):
    NO = "no"
    STEPS = "steps"

class Base:
    """Args: none."""
    seed: int = 1

class Arguments(Base):
    strategy: Union[Strategy, str] = field(default="no")
    tf32: Optional[bool] = None
    bf16: bool = False
    names: list[str] | None = None
    rank: int = field(init=False)
'''


def test_flags_are_those_of_the_real_parser():
    parser = argparse.ArgumentParser(add_help=False)
    exec(PARSER, {"parser": parser})
    found = argparse_flags(Source({"a.py": PARSER}).trees.values())
    assert {
        name: (entry["spellings"], entry.get("nargs", 1), entry.get("choices"), entry.get("required", False))
        for name, entry in found.items()
    } == {
        one.dest: (one.option_strings, 1 if one.nargs is None else one.nargs, one.choices, one.required)
        for one in parser._actions
    }


def test_fields_as_hf_argument_parser_reads_them():
    source = Source({"a.py": DATACLASS})
    assert dataclass_flags(source, source.fields("Arguments")) == {
        "seed": {"kind": "int", "default": 1},
        "strategy": {"choices": ["no", "steps"], "default": "no"},
        "tf32": {"kind": "bool", "default": None},
        "bf16": {"kind": "bool", "nargs": "?", "default": False},
        "names": {"kind": "text", "nargs": "+", "default": None},
    }


RELEASES = {
    "1.0.0": 'p.add_argument("--old"); p.add_argument("--steps", type=int)',
    "1.1.2": 'p.add_argument("--steps", type=float)',
    "2.0.0": 'p.add_argument("--new"); p.add_argument("--steps", type=float)',
}


def table_of(**source):
    upstream = Upstream("lib", "1.0", r"lib/cli\.py", **source)
    return Table("", upstream, lambda files: {"cli": argparse_flags(Source(files).trees.values())})


@pytest.fixture(params=["wheels", "sdists", "tags"])
def table(request, tmp_path, monkeypatch):
    if request.param == "sdists":
        (tmp_path / "sdists").mkdir()
        for version, text in RELEASES.items():
            (tmp_path / "cli.py").write_text(f"raise SystemExit('never run')\n{text}")
            with tarfile.open(tmp_path / "sdists" / f"lib-{version}.tar.gz", "w:gz") as sdist:
                sdist.add(tmp_path / "cli.py", f"lib-{version}/lib/cli.py")
        monkeypatch.setattr(sources, "_sdists", lambda _: dict.fromkeys(RELEASES))
        return table_of(has_only_sdists=True)
    if request.param == "wheels":
        (tmp_path / "wheels").mkdir()
        for version, text in RELEASES.items():
            with zipfile.ZipFile(tmp_path / "wheels" / f"lib-{version}-py3-none-any.whl", "w") as wheel:
                wheel.writestr("lib/cli.py", f"raise SystemExit('never run')\n{text}")
        monkeypatch.setattr(sources, "_published", lambda _: list(reversed(RELEASES)))
        return table_of()
    clone = tmp_path / "clones" / "lib"
    (clone / "src" / "lib").mkdir(parents=True)
    git = ["git", "-C", clone, "-c", "user.name=a", "-c", "user.email=a@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    for version, text in RELEASES.items():
        (clone / "src" / "lib" / "cli.py").write_text(text)
        for words in (["add", "."], ["commit", "-qm", version], ["tag", f"v{version}"]):
            subprocess.run([*git, *words], check=True)
    return table_of(wheels_since=NEVER, repository="a/lib")


def test_a_new_release_is_reported_and_dated(table, tmp_path):
    old = refreshed(table, {}, tmp_path, (1, 1, 0))
    new = refreshed(table, old, tmp_path, FUTURE)
    assert list(changes(old, new)) == ["2.0: new release", "2.0: cli: new was added"]
    assert list(changes(new, refreshed(table, {}, tmp_path, FUTURE))) == []
    loaded = LoadedTable(json.loads(as_text(new, table)), {}).declarations("cli")
    assert [(one.name, one.kind.value, one.added, one.removed) for one in loaded] == [
        ("new", "any", "2.0", ""),
        ("old", "any", "", "1.1"),
        ("steps", "int", "", "1.1"),
        ("steps", "float", "1.1", ""),
    ]


@pytest.mark.parametrize("name", TABLES)
def test_a_table_is_as_the_generator_writes_it(name):
    path = PACKAGE / TABLES[name].path
    assert as_text(read_snapshots(path), TABLES[name]) == path.read_text()
