"""A project's own YAML config, given alone."""

import json

import pytest

CODE = """
from dataclasses import dataclass
from omegaconf import OmegaConf

MODELS = {"sd3-5": 1, "blip2_opt": 2, "blip2_t5": 3, "albef": 4}

@dataclass
class Base:
    seed: int = 0

@dataclass
class TrainerConfig(Base):
    train_batch_size: int = 1
    steps: int = 1
    norm_type: Literal["batch", "group"] = "batch"

@dataclass
class Config:
    trainer: TrainerConfig
    tree: Tree

class Tree:
    def __init__(self, depth, use_bias=True): ...

class Open:
    def __init__(self, **more): ...

def build(cfg):
    print(cfg.lr, cfg.model, cfg.net, cfg.arch, cfg.save_embed_path, cfg.loss_weight, cfg.batch_size)
    cfg.net.pop("freeze")
"""
PROJECT = {
    ".git/HEAD": "",
    "orchard/__init__.py": "",
    "orchard/nets.py": CODE,
    **{f"conf/{name}.yml": f"model:\n  arch: {name}\n" for name in ("blip2_opt", "blip2_t5", "albef")},
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("trainer:\n  seed: 1\n  steps: 2\n  train_batch_size: 4\n", None),
        ("trainer:\n  seed: 1\n  steps: 2\n  batch_size: 4\n", ("unknown-setting", "train_batch_size")),
        ("trainer:\n  seed: 1\n  steps: 2\n  batch_size: 4\nnet: ${trainer.batch_size}\n", None),
        ("net:\n  _target_: orchard.nets.Tree\n  _partial_: true\n  depth: 2\n", None),
        ("net:\n  _target_: orchard.nets.Tree\n  use_biases: false\n", ("unknown-setting", "use_bias")),
        ("net:\n  target: orchard.nets.Tree\n  params:\n    dept: 2\n", ("unknown-setting", "depth")),
        ("net:\n  _target_: orchard.nets.Tree\n  freeze: true\n", None),
        ("net:\n  _target_: orchard.nets.Open\n  anything: 1\n", None),
        ("net:\n  _target_: installed.layers.Tree\n  anything: 1\n", None),
        ("save_embeds_path: out\n", ("name-not-in-code", "save_embed_path")),
        ("save_embeds_path: out\nnet: !ref <save_embeds_path>\n", None),
        ("tree:\n  depth: 2\n  use_bias: true\n  enabled: true\n", None),
        ("model: sd3_5\n", ("name-not-in-code", "sd3-5")),
        ("model:\n  arch: blip_opt\n", ("name-not-in-code", "blip2_opt")),
        ("model:\n  arch: resnet\n", None),
        ("loss_weight: 0.004s\n", ("invalid-value", "0.004")),
        ("loss_weight: 1e-4,\n", ("invalid-value", "1e-4")),
        ("model: 1.5b\n", None),
        ("net:\n  duration: 0.5s\n  sample_rate: 44.1k\n  max_steps: 1.5k\n", None),
        ("model:\n  llama3:8b\n", None),
        ("model: a\nsave_embed_path: $model.bin\n", None),
        ("defaults:\n  - ''\n", None),
        ("norm_type: grop\n", ("invalid-value", "group")),
        ("norm_type: group\n", None),
        ("net:\n  depth: 2\nbatch_size: ${net.dept}\n", ("unresolved-value", "net.depth")),
        ("batch_size: ${model.arch}\n", None),
        ("batch_size: ${installed.size}\n", None),
    ],
)
def test_a_config_given_alone(write, command, text, expected):
    result = command("--format", "json", "a.yaml", folder=write(PROJECT | {"a.yaml": f"lr: 0.1\n{text}"}))
    found = [(one["rule"], one["help"][0].split()[-1].rstrip("?")) for one in json.loads(result.out)["findings"]]
    assert found == ([expected] if expected else [])


def test_a_misspelt_precision_in_deepspeeds_config(analyze):
    files = {"ds.json": '{"zero_optimization": {}, "bp16": {"enabled": true}}'}
    assert (
        "bp16" in analyze("deepspeed a.py --deepspeed ds.json", files=files).finding("setting-has-no-effect")["message"]
    )


def test_a_report_can_be_written_twice(write, command):
    folder = write(
        PROJECT | {"train.py": "", "train.sh": "torchrun train.py lr=1 seed=1 steps=1 net=1 model=albef mine=1"}
    )
    assert [command("train.sh", "--output", "report.json", folder=folder).err for _ in range(2)] == ["", ""]


@pytest.mark.parametrize(
    ("written", "others", "code", "is_reported"),
    [
        ("1e-4", "0.0001", "cfg['decay']", True),
        ("1e-4", "0.0001", "float(cfg['decay'])", False),
        ("1e-4", "0.0001", "import omegaconf\ncfg.decay", False),
        ("1e-4", "2e-4", "cfg['decay']", False),
        ("None", "null", "cfg['decay']", True),
        ("None", "null", "cfg['decay'] == 'None'", False),
    ],
)
def test_a_value_that_yaml_reads_as_a_text(write, command, written, others, code, is_reported):
    files = {f"{number}.yaml": f"decay: {others}\n" for number in range(3)}
    folder = write(files | {".git/HEAD": "", "train.py": code, "a.yaml": f"lr: 0.1\ndecay: {written}\n"})
    assert ("invalid-value" in command("a.yaml", folder=folder).out) == is_reported


def test_deepspeeds_config_given_alone(write, command):
    folder = write({"ds.json": '{"zero_optimization": {"stage3_param_persitence_threshold": 1}}'})
    assert "stage3_param_persistence_threshold" in command("ds.json", folder=folder).out


def test_a_config_that_is_given_beside_another_script(write, command):
    folder = write(PROJECT | {"a.yaml": "lr: 0.1\nsave_embeds_path: out\n", "t.sh": "torchrun other.py"})
    assert "name-not-in-code" in command("t.sh", "a.yaml", folder=folder).out
