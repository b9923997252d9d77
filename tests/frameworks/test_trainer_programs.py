"""What a Trainer's entry script decides. Expected values are sums on paper."""

import pytest

from analyzer.engine.recognise import recognise_recipe
from analyzer.values import Value

PROGRAM = """
import transformers
model = transformers.AutoModel.from_pretrained("m", device_map={})
args = transformers.TrainingArguments("o", per_device_train_batch_size=4)
transformers.Trainer(model, args).train()
"""


@pytest.mark.parametrize(("device_map", "batch"), [("'auto'", 4), ("None", 8), ("{'': 0}", None), ("input()", None)])
def test_a_model_that_is_spread_over_the_gpus_is_not_copied(analyze, device_map, batch):
    report = analyze("python train.py", "--gpus", "2", files={"train.py": PROGRAM.format(device_map)})
    assert report.plan("samples_per_step") == batch


@pytest.mark.parametrize(("size", "batch"), [(4, 8), (16, None)])
def test_a_flag_that_may_replace_the_batch_in_deepspeeds_config(analyze, size, batch):
    command = f"deepspeed --num_gpus 2 train.py --batch-size {size} --deepspeed_config ds.json"
    report = analyze(command, files={"ds.json": '{"train_micro_batch_size_per_gpu": 4}'})
    assert report.plan("samples_per_step") == batch


@pytest.mark.parametrize(
    ("package", "config", "trainer"),
    [
        ("trl", "GKDConfig", "GKDTrainer"),
        ("sentence_transformers", "SentenceTransformerTrainingArguments", "SentenceTransformerTrainer"),
    ],
)
@pytest.mark.parametrize(
    "making", ["Config(per_device_train_batch_size=4)", "HfArgumentParser(Config).parse_args_into_dataclasses()[0]"]
)
def test_a_librarys_subclass_of_trainer(analyze, package, config, trainer, making):
    imports = f"from transformers import HfArgumentParser\nfrom {package} import {config} as Config, {trainer}\n"
    command = "torchrun --nproc_per_node 2 train.py --per_device_train_batch_size 4 --its_own 1"
    report = analyze(command, files={"train.py": f"{imports}{trainer}(args={making}).train()"})
    assert (report.plan("samples_per_step"), report.rules("error")) == (8, [])


@pytest.mark.parametrize(("package", "errors"), [("transformers", ["settings-conflict"]), ("paddlenlp.trainer", [])])
def test_another_packages_training_arguments(analyze, package, errors):
    program = f"from {package} import Trainer, TrainingArguments\nTrainer(args=parse(TrainingArguments)).train()"
    command = "python train.py --per_device_train_batch_size 4 --do_eval --load_best_model_at_end"
    assert analyze(command, files={"train.py": program}).rules("error") == errors


@pytest.mark.parametrize(("flags", "batch"), [("", 16), ("--batch_size 3", 18), ("--gradient_accumulation_steps 2", 4)])
def test_the_batch_of_ms_swift_2(analyze, flags, batch):
    command = f"NPROC_PER_NODE=2 swift sft --model_type qwen-7b --sft_type lora --dataset d {flags}"
    assert analyze(command).plan("samples_per_step") == batch


FACTORY = "stage: sft\ndo_train: true\nfinetuning_type: lora\ntemplate: qwen\ndataset: d\nmodel_name_or_path: m\n"


@pytest.mark.parametrize(
    ("more", "code", "errors"),
    [
        ("", "", ["unknown-setting"]),
        ("", "class Extra:\n    warmup_step: int = 0\n", []),
        ("chooser: loss\nchooser_file: c\n", "", []),
    ],
)
def test_a_near_miss_that_the_project_may_have_added(analyze, more, code, errors):
    files = {"c.yaml": f"{FACTORY}output_dir: o\nwarmup_step: 100\n{more}", "extras.py": code}
    assert analyze("llamafactory-cli train c.yaml", files=files).rules("error") == errors


@pytest.mark.parametrize(("own_keys", "runs"), [(0, 1), (4, 0)])
def test_a_config_whose_keys_ms_swift_mostly_lacks(own_keys, runs):
    keys = ["model", "dataset", "gradient_accumulation_steps", *(f"own_{index}" for index in range(own_keys))]
    assert int(recognise_recipe(dict.fromkeys(keys, Value("1"))).framework.name == "ms-swift") == runs


@pytest.mark.parametrize(("name", "errors"), [("'c'", []), ("input()", []), ("'other'", ["override-refused"])])
def test_a_node_that_is_stored_under_the_primary_configs_name(analyze, name, errors):
    program = (
        "import hydra\nfrom hydra.core.config_store import ConfigStore\n"
        f"ConfigStore.instance().store(name={name}, node=dict(size=1))\n"
        "@hydra.main(config_path='.', config_name='c')\ndef main(c): pass\nmain()"
    )
    files = {"train.py": program, "c.yaml": "lr: 1\n"}
    assert analyze("torchrun train.py size=2", files=files).rules("error") == errors


@pytest.mark.parametrize(("cut", "batch"), [("--per_device_train_batch_size 2", None), ("--seed 2", 32)])
def test_the_batch_of_a_command_that_a_blank_cuts_short(analyze, cut, batch):
    start = "torchrun --nproc_per_node 2 t.py --output_dir o --max_steps 9 --do_train --gradient_accumulation_steps 2"
    assert analyze(f"{start} \\ \n  {cut}").plan("samples_per_step") == batch


def test_a_projects_copy_of_trainer(analyze):
    program = (
        "from transformers import HfArgumentParser, TrainingArguments\n"
        "class Trainer:\n    def train(self): pass\n    def _inner_training_loop(self): pass\n"
        "HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()\nTrainer().train()"
    )
    report = analyze("torchrun --nproc_per_node 2 train.py --max_steps 9", files={"train.py": program})
    assert report.plan("samples_per_step") == 16


CHANGING = """
import os, dataclasses, torch
from transformers import AutoModel, HfArgumentParser, Trainer, TrainingArguments
@dataclasses.dataclass
class Own:
    seq_parallel_size: int = 1
{first}
own, args = HfArgumentParser((Own, TrainingArguments)).parse_args_into_dataclasses()
model = AutoModel.from_pretrained("m")
class Mine(Trainer):
    def get_train_dataloader(self):
        return self.accelerator.prepare(torch.utils.data.DataLoader(self.train_dataset, batch_size={size}))
{then}
Mine(torch.compile(model), args).train()
"""


@pytest.mark.parametrize(
    ("changes", "flags", "batch"),
    [
        ({}, "", 32),
        ({"first": "os.environ['CUDA_VISIBLE_DEVICES'] = '0,1'"}, "", 8),
        ({"then": "model.is_parallelizable = model.model_parallel = True"}, "", 4),
        ({"then": "args._n_gpu = 1"}, "", 4),
        ({"then": "model.parallelize()"}, "", None),
        ({"size": "self.args.per_device_train_batch_size"}, "", 32),
        ({"size": "1"}, "", None),
        ({}, "--seq_parallel_size 4", None),
    ],
)
def test_what_the_script_changes_of_the_batch(analyze, changes, flags, batch):
    program = CHANGING.format(**{"first": "", "then": "", "size": "self._train_batch_size"} | changes)
    launcher = "torchrun --nproc_per_node 8" if flags else "python"
    command = f"{launcher} train.py --per_device_train_batch_size 4 {flags}"
    assert analyze(command, "--gpus", "8", files={"train.py": program}).plan("samples_per_step") == batch


@pytest.mark.parametrize(("name", "batch"), [("a.json", 6), ("absent.json", None)])
def test_a_recipe_that_a_flag_of_the_scripts_own_names(analyze, name, batch):
    program = (
        "import argparse\nfrom transformers import HfArgumentParser, Trainer, TrainingArguments\n"
        "parser = argparse.ArgumentParser()\nparser.add_argument('--train_args_file')\n"
        "[args] = HfArgumentParser(TrainingArguments).parse_json_file(parser.parse_args().train_args_file)\n"
        "Trainer(args=args).train()"
    )
    files = {"train.py": program, "a.json": '{"per_device_train_batch_size": 3}'}
    report = analyze(f"torchrun --nproc_per_node 2 train.py --train_args_file {name}", files=files)
    assert report.plan("samples_per_step") == batch


READING = """
import argparse, copy, dataclasses, sys, yaml
from transformers import HfArgumentParser, Trainer, TrainingArguments
own = argparse.ArgumentParser()
own.add_argument("--config")
given, rest = own.parse_known_args()
section = yaml.safe_load(open(given.config))["training"]
parser = HfArgumentParser(TrainingArguments)
"""
PARSE = "[args] = parser.parse_args_into_dataclasses(rest)\n"


@pytest.mark.parametrize(
    "code",
    [
        "[args] = parser.parse_dict(section)",
        f"for key, value in section.items(): rest += [f'--{{key}}', str(value)]\n{PARSE}",
        f"parser.set_defaults(**section)\n{PARSE}",
        f"{PARSE}args = dataclasses.replace(args, **section)",
        f"{PARSE}args = copy.deepcopy(args)\nargs.per_device_train_batch_size = section['per_device_train_batch_size']",
    ],
)
@pytest.mark.parametrize(("name", "batch"), [("a.yaml", 6), ("absent.yaml", None)])
def test_settings_that_the_script_brings_in_its_own_way(analyze, code, name, batch):
    files = {"train.py": f"{READING}{code}\nTrainer(args=args).train()"}
    files["a.yaml"] = "training:\n  per_device_train_batch_size: 3\n"
    report = analyze(f"torchrun --nproc_per_node 2 train.py --config {name} --max_steps 9", files=files)
    assert (report.plan("samples_per_step"), report.rules("error")) == (batch, [])


def test_a_flag_that_the_script_repeats(analyze):
    code = f"rest += ['--per_device_train_batch_size', '3']\n{PARSE}Trainer(args=args).train()"
    files = {"train.py": READING.replace("section =", "# ") + code}
    report = analyze("torchrun --nproc_per_node 2 train.py --per_device_train_batch_size 5", files=files)
    assert report.plan("samples_per_step") == 6


@pytest.mark.parametrize(
    "program",
    [
        "import transformers\nfrom mine import RewardConfig\ndef unused(): RewardConfig()",
        "import transformers\nfrom mine import loss\ntransformers.TrainingArguments('o')\nloss.backward()",
    ],
)
def test_a_config_that_no_trainer_is_given(analyze, program):
    assert analyze("torchrun train.py", files={"train.py": program}).run["framework"] is None
