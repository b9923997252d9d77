"""What the project's own parser and checks refuse, and what they silently pass over."""

import pytest

HEAD = """\
import argparse, os, sys
parser = argparse.ArgumentParser()
parser.add_argument("--batch", type=int, default=8)
parser.add_argument("--mode", default="full")
parser.add_argument("--bf16", type=bool)
parser.add_argument("--max_steps", type=int)
"""
PARSES = HEAD + "args = parser.parse_args()\nworld = int(os.environ['WORLD_SIZE'])\n"
LAUNCH = "torchrun --nproc_per_node 3 train.py "


def test_an_assert_with_its_numbers_and_the_nearest_values(analyze):
    files = {"train.py": PARSES + "assert args.batch % world == 0"}
    finding = analyze(LAUNCH + "--batch 40", files=files).finding("own-check-fails")
    assert finding["severity"] == "error" and "batch 40 % 3" in finding["message"]
    assert any("39" in line for line in finding["help"])
    assert not analyze(LAUNCH + "--batch 39", files=files).rules("error")


@pytest.mark.parametrize(
    "code",
    [
        "if args.mode not in ('full', 'lora'):\n    raise ValueError(args.mode)",
        "if args.mode == 'lorra':\n    sys.exit('no such mode')",
        "if args.mode.endswith('rra'):\n    parser.error('no such mode')",
        "def check(mode):\n    assert mode != 'lorra'\ntry:\n    check(args.mode)\nexcept KeyError:\n    pass",
    ],
)
def test_what_is_surely_reached(analyze, code):
    finding = analyze(LAUNCH + "--mode lorra", files={"train.py": PARSES + code}).finding("own-check-fails")
    assert (finding["severity"], finding["locations"][0]["path"]) == ("error", "train.sh")


@pytest.mark.parametrize(
    "code",
    [
        "if os.path.exists('old'):\n    assert args.mode == 'full'",
        "try:\n    assert args.mode == 'full'\nexcept AssertionError:\n    pass",
        "if os.path.exists('done'):\n    sys.exit(0)\nassert args.mode == 'full'",
        "for row in rows():\n    assert args.mode == 'full'",
        "import elsewhere\nelsewhere.mend(args)\nassert args.mode == 'full'",
        "assert os.environ.get('TOKEN') or args.mode == 'full'",
        "def never():\n    assert args.mode == 'full'",
        "if args.mode == 'lorra':\n    sys.exit(0)",
    ],
)
def test_what_may_not_be_reached(analyze, code):
    assert "own-check-fails" not in analyze(LAUNCH + "--mode lorra", files={"train.py": PARSES + code}).rules()


def test_a_key_that_the_config_lacks(analyze):
    files = {"train.py": PARSES + "import yaml\nyaml.safe_load(open(args.mode))['seed']", "a.yaml": "lr: 1"}
    finding = analyze(LAUNCH + "--mode a.yaml", files=files).finding("own-check-fails")
    assert finding["severity"] == "warning" and "seed" in finding["message"]


@pytest.mark.parametrize(("more", "errors"), [("", ["missing-setting"]), ('"$@"', [])])
def test_a_required_flag_may_come_from_the_caller(analyze, more, errors):
    files = {"train.py": HEAD + "parser.add_argument('--data', required=True)\nparser.parse_args()"}
    assert analyze(LAUNCH + more, files=files).rules("error") == errors


@pytest.mark.parametrize(
    ("code", "flags", "warnings"),
    [
        ("args = parser.parse_args()", "--bf16 False", ["false-read-as-true"]),
        ("args = parser.parse_args()", "--max_steps 5", ["flag-not-used"]),
        ("args = parser.parse_args()\ndef later(): return args.max_steps", "--max_steps 5", []),
        ("args = parser.parse_args()\nimport lightning\nlightning.f(**vars(args))", "--max_steps 5", []),
        ("args, _ = parser.parse_known_args()", "--width 5", ["flag-not-used"]),
        ("args, rest = parser.parse_known_args()\nfor word in rest: print(word)", "--width 5", []),
        ("import plugin\nplugin.extend(parser)\nparser.parse_args()", "--width 5", []),
    ],
)
def test_flags_that_do_not_do_what_they_say(analyze, code, flags, warnings):
    report = analyze(LAUNCH + flags, files={"train.py": HEAD + code})
    assert (report.rules("error"), report.rules("warning")) == ([], warnings)


def test_a_script_that_does_not_parse_is_said_to_be_unchecked(write, command):
    folder = write({"train.sh": LAUNCH + "--batch 4", "train.py": "print 'old'"})
    assert "train.py:1 could not be parsed" in " ".join(command("train.sh", folder=folder).out.split())


def test_a_trainer_that_extends_trainer_and_has_no_sampler_counts_prompts(analyze):
    files = {
        "own.py": "import transformers\nclass JanusTrainer(transformers.Trainer): pass",
        "train.py": "from trl import GRPOConfig, TrlParser\nfrom own import JanusTrainer\n"
        "(config,) = TrlParser(GRPOConfig).parse_args_and_config()\nJanusTrainer(args=config).train()",
    }
    flags = "--per_device_train_batch_size 1 --gradient_accumulation_steps 2 --num_generations 8"
    assert analyze(LAUNCH + flags, files=files).plan("prompts_per_step", "samples_per_step") == [6, 48]


def test_a_default_that_the_script_refuses_points_at_the_launch(analyze):
    files = {"train.py": PARSES + "assert args.max_steps is not None"}
    places = analyze(LAUNCH, files=files).finding("own-check-fails")["locations"]
    assert [place["path"] for place in places[:2]] == ["train.sh", "train.py"]
    assert not analyze(LAUNCH + '"$@"', files=files).rules("error")


def test_a_survey_checks_the_flags_and_says_that_it_left_the_loop(write, command):
    loop = "for batch in loader:\n    loss(batch).backward()\n"
    scripts = {f"run{number}.sh": LAUNCH + "--batch 4" for number in range(101)}
    folder = write({**scripts, "bad.sh": LAUNCH + "--batchh 4", "train.py": PARSES + loop})
    result = command("--format", "json", ".", folder=folder)
    assert "--batchh is not a setting of train.py" in result.out and "when fewer files are given" in result.out


@pytest.mark.parametrize(
    "code",
    [
        "if args.mode != 'full':\n    assert False and 'no such mode'",
        "def pick(mode):\n    if mode == 'full':\n        return 1\n    raise ValueError()\npick(args.mode)",
        "make = {'full': 1}.get(args.mode)\nif make is None:\n    raise ValueError('no such mode')",
    ],
)
def test_the_setting_is_blamed_where_the_check_does_not_name_it(analyze, code):
    finding = analyze(LAUNCH + "--mode lora", files={"train.py": PARSES + code}).finding("own-check-fails")
    assert finding["locations"][0]["path"] == "train.sh"


def test_a_parser_that_may_not_be_reached_warns_if_the_command_is_plainly_its_own(analyze):
    files = {"train.py": HEAD + "try:\n    import apex\nexcept ImportError:\n    exit(0)\nparser.parse_args()"}
    finding = analyze(LAUNCH + "--batch 3 --mode a --bf16 1 --max_steps 2 --old", files=files).finding(
        "unknown-setting"
    )
    assert finding["severity"] == "warning"
    assert "unknown-setting" not in analyze(LAUNCH + "--batch 3 --old", files=files).rules("warning")


YACS = """\
import sys
from yacs.config import CfgNode
config = CfgNode({})
config.TRAIN = CfgNode({})
config.TRAIN.EPOCHS = 1
config.merge_from_file(sys.argv[1])
config.merge_from_list(sys.argv[2:])
"""


@pytest.mark.parametrize(("key", "override", "path"), [("EPOCHS", "STEPS", "train.sh"), ("STEPS", "EPOCHS", "a.yaml")])
def test_yacs_refuses_a_key_that_the_defaults_lack(analyze, key, override, path):
    files, launch = {"a.yaml": f"TRAIN:\n  {key}: 2\n"}, f"{LAUNCH} a.yaml TRAIN.{override} 3"
    finding = analyze(launch, files=files | {"train.py": YACS.format("", "")}).finding("own-check-fails")
    assert "TRAIN.STEPS" in finding["message"] and finding["locations"][0]["path"] == path
    lenient = files | {"train.py": YACS.format("", "new_allowed=True")}
    assert "own-check-fails" not in analyze(launch, files=lenient).rules("warning")


@pytest.mark.parametrize(
    ("use", "is_refused"),
    [("print(action.dest)", True), ("action.type = str", False), ("import library; library.relax(action)", False)],
)
def test_only_a_change_to_the_parsers_actions_puts_their_types_in_doubt(analyze, use, is_refused):
    files = {"train.py": f"{HEAD}for action in parser._actions:\n    {use}\nparser.parse_args()"}
    assert ("invalid-value" in analyze(LAUNCH + "--batch many", files=files).rules("error")) == is_refused


def test_a_flag_whose_number_of_values_is_changed_later(analyze):
    files = {"train.py": f"{HEAD}parser._option_string_actions['--batch'].nargs = '+'\nparser.parse_args()"}
    assert not analyze(LAUNCH + "--batch 1 2", files=files).rules("error")


def test_the_aliases_and_metadata_of_a_field_that_hfarg_makes(analyze):
    code = """\
from dataclasses import dataclass
from transformers.hf_argparser import HfArg, HfArgumentParser
@dataclass
class Data:
    files: str = HfArg(default="", aliases=["--data"], metadata=dict(nargs="*"))
data, = HfArgumentParser(Data).parse_args_into_dataclasses()
assert data.files == ["a", "b"]
"""
    assert not analyze(LAUNCH + "--data a b", files={"train.py": code}).rules("error")
    assert "own-check-fails" in analyze(LAUNCH + "--data a c", files={"train.py": code}).rules("error")


def test_a_default_is_no_fault_where_the_script_passes_on_its_arguments(analyze):
    files = {"train.py": PARSES + "assert args.batch % world == 0"}
    assert "own-check-fails" in analyze(LAUNCH, files=files).rules("error")
    assert "own-check-fails" not in analyze(LAUNCH + '"$@"', files=files).rules("error")
