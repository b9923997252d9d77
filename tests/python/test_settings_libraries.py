"""Each library gives `batch` the value 6, as its own documentation says that it would."""

import pytest

from tests.programs import evaluated, variable

FILES = {
    "c.yaml": "size: 6\nnet:\n  size: 6\n",
    "c.txt": "# a comment\nsize = 6\nfast = True\nsizes = [2, 6]\n",
    "c.json": '{\n  // a comment\n  "url": "http://x", /* another */\n  "size": 6,\n}',
    "old/c.yaml": "defaults:\n  - net: small\n",
    "old/net/small.yaml": "size: 3\nscale: 1\n",
    "c.ini": "[train]\nsize = 6\n",
    "base.gin": "SIZE = 6\n",
    "c.gin": "import x\ninclude 'base.gin'\ntrain.size = %SIZE  # a comment\nNet:\n  size = 6\n",
    "conf/c.yaml": "defaults:\n  - schema\n  - data: small\n  - _self_\nlr: 1\n",
}
KEEP = "    global batch\n    batch = size\n"
DATACLASSES = """
from dataclasses import dataclass, field
@dataclass
class Data:
    size: int = 1
@dataclass
class Options:
    data: Data = field(default_factory=Data)
    size: int = 6
"""
CLICK = f"""
import click
@click.group()
@click.option("--debug", is_flag=True)
def cli(debug): pass
@cli.command()
def test(): raise SystemExit(1)
@cli.command()
@click.option("--size", default=1)
def run_training(size):
{KEEP}
cli()
"""
TYPER = f"""
import typer
app = typer.Typer()
@app.command()
def test(): pass
@app.command()
def fit(size: int = 1):
{KEEP}
app()
"""
SACRED = """
from sacred import Experiment
ex = Experiment("x")
@ex.config
def config():
    half = 1
    size = half * 2
@ex.named_config
def large():
    half = 3
@ex.automain
def main(_config):
    global batch
    batch = _config["size"]
"""
GIN = f"""
import gin, sys
@gin.configurable
def train(size=1):
{KEEP}
@gin.configurable
class Net:
    def __init__(self, size=1):
        self.size = size
gin.parse_config_files_and_bindings([sys.argv[1]], sys.argv[2:])
"""
CHOICES = """
import draccus
from dataclasses import dataclass, field
@dataclass
class Policy(draccus.ChoiceRegistry):
    size: int = 1
@Policy.register_subclass("act")
@dataclass
class Act(Policy):
    size: int = 6
@dataclass
class Options:
    policy: Policy = field(default_factory=Policy)
batch = draccus.parse(Options).policy.size
"""
PYDANTIC = """
from pydantic import BaseModel, Field, field_validator
class Data(BaseModel):
    size: int = Field(default=6)
    @field_validator("size")
    def doubled(cls, size):
        return size * 2
class Options(BaseModel):
    data: Data
"""
STORE = f"""{DATACLASSES}
import hydra
from hydra.core.config_store import ConfigStore
store = ConfigStore.instance()
store.store(name="schema", node=Options)
store.store(group="data", name="small", node=Data)
store.store(group="data", name="large", node=Data(6))
@dataclass
class Listed:
    defaults: list = field(default_factory=lambda: [{{"data": "small"}}])
store.store(name="listed", node=Listed)
@hydra.main(config_path="conf", config_name="c")
def main(c):
    global batch
    batch = c.data.size if c.data.size > 1 else c.size
main()
"""
LIGHTNING = """
import argparse, pytorch_lightning as pl
parser = pl.Trainer.add_argparse_args(argparse.ArgumentParser())
args, plain = parser.parse_args(), parser.parse_args([])
[name] = [key for key in vars(plain) if getattr(args, key) != getattr(plain, key)]
batch = getattr(args, name)
"""


def parser(package, action):
    return (
        f"import {package}\np = {package}.ArgumentParser()\np.add_argument('--config', {action})\n"
        "p.add_argument('--size', type=int, default=1)\np.add_argument('--fast', action='store_true')\n"
        "p.add_argument('--sizes', type=int, nargs='+')\np.add_argument('--slow', type=bool)\n"
        "p.add_argument('--net.size', type=int)\nargs = p.parse_args()\n"
    )


ARG_PARSE = parser("configargparse", "is_config_file=True")
YAML_PARSE = parser("yamlargparse", "action=yamlargparse.ActionConfigFile")
INI = "import configparser\nc = configparser.ConfigParser()\nc.read('c.ini')\n"
TYRO = f"{DATACLASSES}import tyro\n"


@pytest.mark.parametrize(
    ("code", "arguments"),
    [
        (CLICK, "--debug run-training --size 6"),
        (TYPER, "fit --size 6"),
        (SACRED, "with large"),
        (SACRED, "with half=3"),
        (SACRED, "with large size=6 half=9"),
        (GIN + "train()", "c.gin"),
        (GIN + "train()", "base.gin train.size=6"),
        (GIN + "batch = Net().size", "c.gin"),
        (GIN + "train(6)", "base.gin train.size=2"),
        (CHOICES, "--policy.type act"),
        (CHOICES, "--policy.size=6"),
        (PYDANTIC + "batch = Options(data={}).data.size", ""),
        (PYDANTIC + "batch = Options.model_validate({'data': {'size': '3'}}).data.size", ""),
        (f"{DATACLASSES}import dacite\nbatch = dacite.from_dict(Options, dict(data=dict(size=6))).data.size", ""),
        ("from tap import Tap\nclass A(Tap):\n    size: int = 1\nbatch = A().parse_args().size", "--size=6"),
        (TYRO + "batch = tyro.extras.overridable_config_cli(dict(a=('', Data(6)))).size", "a"),
        (TYRO + "batch = tyro.extras.subcommand_cli_from_dict(dict(a=Data)).size", "a --size 6"),
        (
            f"{DATACLASSES}import simple_parsing\np = simple_parsing.ArgumentParser()\n"
            "p.add_arguments(Data, dest='data')\nbatch = p.parse_args().data.size",
            "--size 6",
        ),
        (STORE, ""),
        (STORE, "data=large size=2"),
        (STORE, "--config-name listed data=large"),
        (LIGHTNING, "--accumulate_grad_batches 6"),
        (ARG_PARSE + "batch = args.fast and args.size", "--config c.txt"),
        (ARG_PARSE + "batch = args.sizes[1]", "--config c.txt"),
        (YAML_PARSE + "batch = args.slow or 6", "--slow False"),
        (YAML_PARSE + "batch = args.size", "--size 2 --config c.yaml"),
        (YAML_PARSE + "batch = args.net.size * args.size", "--config c.yaml --size 1"),
        (INI + "batch = c.getint('train', 'size')", ""),
        (INI + "batch = int(c['train']['size'])", ""),
        (
            "import json, types\nhook = lambda d: types.SimpleNamespace(**d)\n"
            "batch = json.loads(json.dumps({'a': {'b': 6}}), object_hook=hook).a.b",
            "",
        ),
        (f"from fastcore.script import call_parse\n@call_parse()\ndef main(size: int = 1):\n{KEEP}", "--size 6"),
        (
            "import hydra\n@hydra.main(config_path='old/c.yaml')\n"
            "def main(c):\n    global batch\n    batch = c.size * c.scale\nmain()",
            "scale=2",
        ),
        (
            f"{DATACLASSES}from omegaconf import OmegaConf as O\n@dataclass\nclass Top:\n    inner: Options\n"
            "batch = O.merge(O.structured(Top), dict(inner=dict(data=dict(size=2)))).inner.size",
            "",
        ),
        ("import json5\nbatch = json5.load(open('c.json'))['size']", ""),
        ("import ruamel_yaml as yaml\nbatch = yaml.load(open('c.yaml'), Loader=yaml.Loader)['size']", ""),
        ("from ruamel import yaml\nimport pathlib\nbatch = yaml.YAML().load(pathlib.Path('c.yaml'))['size']", ""),
        ("from prefigure.prefigure import get_all_args\nbatch = get_all_args().batch_size", "--batch-size 6"),
    ],
)
def test_the_setting_reaches_the_program(tmp_path, code, arguments):
    assert batch_of(tmp_path, code, arguments).data == 6


@pytest.mark.parametrize(
    ("code", "arguments"),
    [
        (GIN + "train()", "absent.gin"),
        (GIN + "train()", "c.gin late/train.size=2"),
        (SACRED, "with other.json"),
        (ARG_PARSE + "batch = args.size", "--config absent.txt"),
        (YAML_PARSE + "batch = args.size", "--config absent.yaml"),
        (STORE, "data=elsewhere"),
        (STORE.replace("store.store", "print").replace("c.data.size if", "c.data.other if"), ""),
    ],
)
def test_what_is_not_at_hand_is_unknown(tmp_path, code, arguments):
    assert not batch_of(tmp_path, code, arguments).known


def batch_of(folder, code, arguments):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    m = evaluated(code, *arguments.split(), folder=str(folder))
    assert not m.stops
    found = variable(m, "batch")
    return found if hasattr(found, "known") else found.scalar()
