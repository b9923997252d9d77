import pytest

from analyzer.files import DiskFiles, Workspace
from analyzer.pipeline.pins import read_pins
from analyzer.releases import Range, Strength
from analyzer.shell.model import Command, Word
from analyzer.source import Span

PINNED = {"trl": Range((0, 15, 2), (0, 15, 3))}


@pytest.fixture
def clues(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".git").mkdir()

    def clues(files, *lines):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        workspace, span = Workspace(DiskFiles(), "scripts/train.sh"), Span("scripts/train.sh", 1, 1, 1, 2)
        commands = [Command(tuple(Word(text, span) for text in line.split()), span, span, workspace) for line in lines]
        return read_pins(commands, workspace, {"trl", "verl", "msswift"})

    return clues


def ranges(clues):
    return {clue.package: clue.releases for clue in clues}


@pytest.mark.parametrize(
    "line",
    [
        "pip install -q torch==2.5.1 trl==0.15.2",
        "uv pip install trl[vllm]==0.15.2",
        "/env/bin/python3 -m pip install --no-deps TRL==0.15.2",
        "pip3 install -r deps/all.txt",
        "pip install --requirement=deps/all.txt",
    ],
)
def test_the_script_outranks_the_files(clues, line):
    files = {"requirements.txt": "trl==0.9.6", "deps/all.txt": "-r base.txt", "deps/base.txt": "trl==0.15.2"}
    assert ranges(clues(files, "pip install trl==0.8.0", line)) == PINNED


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements.txt", "\ufeff# trl==0.9.6\r\ntrl == 0.15.2  # why\r\n"),
        ("requirements-train.txt", "\ntrl==0.15.2 \\\n  --hash=sha256:0"),
        ("uv.lock", 'name = "trl"\nversion = "0.15.2"\n'),
        ("poetry.lock", 'name = "trl"\r\nversion = "0.15.2"\r\n'),
        ("environment.yml", "dependencies:\n  - trl=0.15.2=pyhd8_0\n"),
        ("environment.yaml", "  - pip:\n    - trl==0.15.2\n"),
        ("pyproject.toml", '[project]\ndependencies = ["torch>=2", "trl==0.15.2"]\n'),
        ("setup.py", "deps = [  # 'trl==0.9.6',\n    'trl[vllm]==0.15.2',\n]"),
        ("setup.cfg", "install_requires =\n    trl==0.15.2\n"),
    ],
)
def test_a_file_above_the_script(clues, name, text):
    [clue] = clues({name: text})
    assert (clue.releases, clue.strength, clue.span.path, clue.span.line) == (PINNED["trl"], Strength.PINNED, name, 2)
    assert "0.15.2" in clue.span.text[clue.span.column - 1 : clue.span.end_column - 1]


def test_the_nearest_file_wins(clues):
    assert ranges(clues({"requirements.txt": "trl==0.9.6", "scripts/requirements.txt": "trl==0.15.2"})) == PINNED


@pytest.mark.parametrize(
    ("files", "lines"),
    [
        ({}, ["echo pip install trl==0.15.2", "pip uninstall trl==0.15.2", "pip install trl==\ue000"]),
        ({"requirements.txt": "trl\n# trl==0.15.2\ntrl-extras==1.0\ntrl==0.9.6; python_version<'3.9'"}, []),
        ({"requirements.txt": "trl==0.15.2", "requirements-old.txt": "trl<0.10"}, []),
        ({"setup.py": '"trl @ git+https://example.org/hf/trl.git@v0.15.2"'}, []),
        ({"requirements.txt": "trl==0.15.2"}, ["pip install git+https://example.org/hf/trl.git"]),
        ({"requirements.txt": "trl==0.15.2"}, ["pip install -U trl"]),
        ({"requirements.txt": "-r requirements.txt\n\0"}, ["pip install -r requirements.txt"]),
        ({"loop.txt": "-r loop.txt"}, ["pip install -r loop.txt"]),
        ({"setup.py": "", "VERSION": "3.1.0"}, []),
    ],
)
def test_what_pins_nothing(clues, files, lines):
    assert clues(files, *lines) == []


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"verl/version/version": "0.4.1\n"}, {"verl": Range((0, 4, 1), (0, 4, 2))}),
        ({"swift/version.py": "# x\n__version__ = '3.5.0.dev0'\n"}, {"msswift": Range((3, 4, 0), (3, 5, 1))}),
        ({"VERSION": "0.15.2", "trl/__init__.py": ""}, PINNED),
    ],
)
def test_a_checkout_of_the_package_itself(clues, files, expected):
    assert ranges(clues({"setup.py": "", **files})) == expected
