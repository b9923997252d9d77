"""Keys, values and references that the project's loader refuses or passes over."""

import json

import pytest

CLASSES = """\
from dataclasses import dataclass
from enum import Enum

class Saving(str, Enum):
    WHOLE = "whole_layer"
    HALF = "one_in_two"

@dataclass
class Sharding:
    wrap: bool = False

@dataclass
class Run:
    lr: float = 0.1
    rounds: int = 1
    cutoff: Optional[float] = None
    saving: Optional[Saving] = None
    sharding: Sharding = None
"""
STRICT = CLASSES + "\nschema = OmegaConf.structured(Run)\n"
TOP = "lr: 0.1\nrounds: 2\n"
HYDRA = 'import hydra\n@hydra.main(config_path="conf", config_name="main")\ndef main(cfg): pass\n'
NAMES = ["lr", "warm_rounds", *(f"knob_{letter}" for letter in "abcdefghij")]
FLAT = "".join(f"{name}: 1\n" for name in NAMES)


@pytest.fixture
def warned(write, command):
    def run(text, files, path="conf/run.yaml"):
        folder = write({".git/HEAD": "", path: text, **files})
        findings = json.loads(command("--format", "json", path, folder=folder).out)["findings"]
        return [one["message"] for one in findings if one["severity"] != "note"]

    return run


def check(messages, expected):
    assert [expected in one for one in messages] == ([True] if expected else []), messages


@pytest.mark.parametrize(
    ("text", "code", "expected"),
    [
        ("saving: by_block\n", CLASSES, "not `by_block`"),
        ("saving: whole_layer\n", CLASSES, ""),
        ("saving: HALF\n", STRICT, ""),
        ("saving: by_block\n", CLASSES.replace("    HALF", "    def _missing_(cls, value): ...\n    HALF"), ""),
        ("cutoff: None\n", STRICT, "cutoff is not null"),
        ("cutoff: None\n", CLASSES, ""),
        ("cutoff: null\n", STRICT, ""),
        ("sharding:\n  offload: false\n", STRICT, "offload is not a setting of Sharding"),
        ("sharding:\n  offload: false\n", CLASSES, ""),
        ("sharding:\n  offload: false\n", STRICT + "print(cfg.sharding.offload)\n", ""),
    ],
)
def test_a_config_against_its_dataclass(warned, text, code, expected):
    check(warned(TOP + text, {"settings.py": code}), expected)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("parse_yaml_file(path)", "window is a field of none"),
        ("parse_yaml_file(path, allow_extra_keys=True)", ""),
        ("parse_args_into_dataclasses()", ""),
    ],
)
def test_a_leftover_key_where_the_loader_refuses_it(warned, call, expected):
    fields = "".join(f"    {name}: int = 1\n" for name in NAMES)
    code = f"@dataclass\nclass Own:\n{fields}    # window: int = 1\n\nHfArgumentParser(Own).{call}\n"
    peers = {f"conf/{name}.yaml": FLAT for name in "abcd"}
    check(warned(FLAT + "window: 4\n", {"code.py": code, **peers}), expected)


@pytest.mark.parametrize(("parameters", "expected"), [("depth, width", "tower_width is not"), ("depth, **rest", "")])
def test_a_section_that_the_code_unpacks(warned, parameters, expected):
    code = f"def build({parameters}): ...\ntower_width = 1\nbuild(**cfg['tower'])\n"
    check(warned(TOP + "tower:\n  depth: 2\n  tower_width: 8\n", {"code.py": code}), expected)


@pytest.mark.parametrize(("more", "expected"), [("", "reads enabled"), ("print(chat.enabled)\n", "")])
def test_a_near_miss_of_an_inherited_key(warned, more, expected):
    files = {
        "conf/base.yaml": "chat:\n  enable: false\n  turns: 1\n",
        "code.py": f"# Off unless enabled.\nchat = cfg.chat\nprint(chat.enable, chat.turns)\n{more}",
    }
    check(warned("defaults:\n  - base\nchat:\n  enabled: true\n  turns: 2\n", files), expected)


@pytest.mark.parametrize(
    ("reference", "root", "expected"),
    [
        ("trainer.limit", "", "is put under tune"),
        ("tune.trainer.limit", "", ""),
        ("trainer.limit", "trainer:\n  limit: 1\n", ""),
    ],
)
def test_a_reference_that_leaves_out_the_files_group(warned, reference, root, expected):
    text = f"lr: 1\nrate: ${{tune.lr}}\ntrainer:\n  limit: 2\nstop: ${{{reference}}}\n"
    files = {"main.py": HYDRA, "conf/main.yaml": f"defaults:\n  - tune: small\n{root}"}
    check(warned(text, files, "conf/tune/small.yaml"), expected)


@pytest.mark.parametrize(("reference", "expected"), [("folder", "`${folder}`"), ("trainer.folder", "")])
def test_a_reference_that_leaves_out_the_section(warned, reference, expected):
    text = "trainer:\n  folder: a\n  tag: b\n  run: c\n  out: ${%s}-${trainer.tag}-${trainer.run}\n"
    check(warned(text % reference, {"main.py": HYDRA}), expected)


@pytest.mark.parametrize(
    ("path", "item", "expected"),
    [
        ("conf/debug/quick.yaml", "base", "own folder"),
        ("conf/debug/quick.yaml", "/base", ""),
        ("conf/data/robots/quick.yaml", "robots/arm", ""),
    ],
)
def test_defaults_are_relative_to_the_group(warned, path, item, expected):
    files = {"main.py": HYDRA, "conf/base.yaml": TOP, "conf/data/robots/arm.yaml": TOP}
    check(warned(f"defaults:\n  - {item}\n", files, path), expected)


def test_a_config_that_inherits_from_itself(warned):
    check(warned("inherit:\n  - run.yaml\n" + TOP, {}), "inherits from itself")
