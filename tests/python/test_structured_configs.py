"""What OmegaConf refuses of a config that is made from dataclasses, and of a `???`."""

import pytest

PROGRAM = """\
from dataclasses import dataclass, field
from typing import Dict
from omegaconf import OmegaConf

@dataclass
class Data:
    size: int = 4
    extra: Dict[str, int] = field(default_factory=dict)

@dataclass
class Config:
    data: Data = field(default_factory=Data)
    steps: int = 8

    def __post_init__(self):
        assert self.steps % self.data.size == 0, "steps must be a multiple of the size"

given = OmegaConf.from_cli()
recipe = OmegaConf.load(given.config)
del given.config
defaults = OmegaConf.structured(Config)
config = OmegaConf.to_object(OmegaConf.merge(defaults, recipe, given))
"""
HYDRA = "import hydra\n@hydra.main(config_path='.', config_name='c')\ndef main(c):\n    print({})\nmain()\n"


def stops(analyze, words, program=PROGRAM, recipe="steps: 16\n"):
    report = analyze(f"torchrun train.py {words}\n", files={"train.py": program, "c.yaml": recipe})
    return [one for one in report["findings"] if one["rule"] == "own-check-fails"]


@pytest.mark.parametrize("words", ["", "data.size=2", "data.extra.anything=1"])
def test_fields_and_the_keys_of_a_dict_are_taken(analyze, words):
    assert stops(analyze, f"config=c.yaml {words}") == []


@pytest.mark.parametrize(
    ("words", "recipe", "message", "path"),
    [
        ("size=2", "steps: 16\n", "Key 'size' not in 'Config'", "train.sh"),
        ("data.width=2", "steps: 16\n", "Key 'width' not in 'Data'", "train.sh"),
        ("", "data:\n  width: 2\n", "Key 'width' not in 'Data'", "c.yaml"),
        ("data.size=3", "steps: 16\n", "steps must be a multiple", "c.yaml"),
    ],
)
def test_a_new_key_and_a_failing_post_init_stop_the_launch(analyze, words, recipe, message, path):
    (found,) = stops(analyze, f"config=c.yaml {words}", recipe=recipe)
    assert message in found["message"]
    assert found["locations"][0]["path"] == path


def test_a_config_that_is_opened_takes_new_keys(analyze):
    program = PROGRAM.replace("config = Omega", "OmegaConf.set_struct(defaults, False)\nconfig = Omega")
    assert stops(analyze, "config=c.yaml size=2", program) == []


@pytest.mark.parametrize(
    ("read", "words", "is_missing"),
    [
        ("c.data.root", "", True),
        ("c['data']['root']", "", True),
        ("c.data.root", "data.root=rows", False),
        ("c.data.root", '"$@"', False),
        ("c.data.get('root', 'rows')", "", False),
    ],
)
def test_a_mandatory_value_must_be_given_where_it_is_read(analyze, read, words, is_missing):
    found = stops(analyze, words, HYDRA.format(read), "data:\n  root: ???\n")
    assert ["Missing mandatory value: data.root" in one["message"] for one in found] == [True] * is_missing
