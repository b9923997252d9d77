"""Misshapen and repeated arguments of a program whose parser is not at hand."""

import pytest

LAUNCH = "torchrun train.py \\\n  --output_dir out \\\n  --epochs 3 \\\n  {} \\\n  --seed 1\n"
PROJECT = {".git/HEAD": "", "other.sh": "python other.py --max_length 8\n"}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("--rate = 0.1", "--rate=0.1"),
        ("--rate= 0.1", "--rate=0.1"),
        ("optim.rate =0.1", "optim.rate=0.1"),
        ("optim.rate==0.1", "optim.rate=0.1"),
        ("--rate 0.1,", "--rate 0.1"),
        ("-- max_length 8", "--max_length 8"),
        ("max_length 8", "--max_length 8"),
        ("--data ./rows--max_length 8", "--data ./rows --max_length 8"),
        ("data.sizes=[1, 2]", "data.sizes=[1,2]"),
        ("data.sizes=[1, 2, 3]", "data.sizes=[1,2,3]"),
        ("--betas 0.1,0.2 --rate 0.1,", "--betas 0.1,0.2 --rate 0.1"),
        ('"--rate 0.1"', "--rate 0.1"),
    ],
)
def test_a_misshapen_argument_is_mended(write, command, written, meant):
    folder = write({**PROJECT, "train.sh": LAUNCH.format(written)})
    command("--fix", "train.sh", folder=folder)
    assert (folder / "train.sh").read_text() == LAUNCH.format(meant)


@pytest.mark.parametrize("written", ["--sizes 512,", 'job "--rate 0.1 --steps 2"'])
def test_what_a_program_may_want_as_it_is_written_is_not_rewritten(write, command, written):
    folder = write({**PROJECT, "train.sh": LAUNCH.format(written)})
    assert "mistyped-flag" in command("--fix", "train.sh", folder=folder).out
    assert (folder / "train.sh").read_text() == LAUNCH.format(written)


@pytest.mark.parametrize(
    "written",
    [
        *("--gpus 0,", '--extra "--rate 0.1"', "--model models--org--small", "--options max_length 8"),
        *("--name= --bf16", '--template "=== Answer"', "--separator = --bf16", "--filter meta.language==en"),
        "--options \\\n  width 4 \\\n  max_length 8",
    ],
)
def test_an_unusual_argument_is_left_alone(analyze, written):
    assert analyze(LAUNCH.format(written), files=PROJECT).rules("warning") == []


@pytest.mark.parametrize(
    ("written", "is_slip"),
    [
        ("--output_dir other", True),
        ("--seed $1", True),
        ("--seed $SEED", True),
        ("optim.name=a optim.name=b", True),
        ("--tag a --tag b", False),
        ("--seed 1", False),
        ("--set a=1 \\\n  --bf16 \\\n  --set b=2", False),
    ],
)
def test_a_repeat_where_no_framework_reads_the_launch(analyze, written, is_slip):
    report = analyze("SEED=1\n" + LAUNCH.format(written))
    assert report.rules("warning") == (["setting-repeated"] if is_slip else [])


@pytest.mark.parametrize(("options", "is_slip"), [("", True), (', action="append"', False)])
def test_the_projects_code_says_whether_a_flag_collects_its_values(analyze, options, is_slip):
    files = {".git/HEAD": "", "options.py": f'def add(parser):\n    parser.add_argument("--tag"{options})\n'}
    report = analyze(LAUNCH.format("--tag a --tag b"), files=files)
    assert ("setting-repeated" in report.rules("warning")) == is_slip
    assert "setting-repeated" not in report.rules("note")


def test_a_repeat_under_a_parser_of_the_projects_own(analyze):
    program = (
        "import argparse, torch\n"
        "parser = argparse.ArgumentParser()\n"
        "for name in ('--output_dir', '--epochs', '--seed'):\n"
        "    parser.add_argument(name)\n"
        "args = parser.parse_args()\n"
        "optimizer = torch.optim.SGD([], lr=1)\n"
        "for batch in torch.utils.data.DataLoader(range(8), batch_size=2):\n"
        "    batch.backward()\n"
        "    optimizer.step()\n"
    )
    report = analyze(LAUNCH.format("--seed 2"), files={"train.py": program})
    assert report.finding("setting-repeated")["severity"] == "warning"


@pytest.mark.parametrize(("where", "rules"), [("before", []), ("after", ["mistyped-flag"])])
def test_an_option_that_a_branch_adds_before_the_program_is_the_wrappers(analyze, where, rules):
    branch = 'if [ "$NODES" = 2 ]; then\n  CMD="$CMD -hostfile hosts"\nfi\n'
    program = 'CMD="$CMD python train.py --output_dir out --epochs 3"\n'
    middle = branch + program if where == "before" else program + branch
    report = analyze(f'NODES=1\nCMD="mpirun -n 2"\n{middle}$CMD\n', files=PROJECT | {"train.py": "import library\n"})
    assert report.rules("warning") == rules


@pytest.mark.parametrize("frame", ['ARGS=(\n{}\n)\n{} "${{ARGS[@]}}"\n', 'ARGS="\n{}\n"\n{} $ARGS\n'])
@pytest.mark.parametrize(("written", "is_slip"), [("--data “a.json”", True), ("–epochs 3", True), ("--name é", False)])
def test_a_pasted_character_in_a_list_of_arguments(analyze, frame, written, is_slip):
    report = analyze(frame.format(written, "torchrun train.py --output_dir out"))
    assert ("pasted-character" in report.rules()) == is_slip


@pytest.mark.parametrize(("value", "rules"), [("q_proj, v_proj", ["mistyped-flag"]), ("q_proj,v_proj", [])])
def test_a_blank_in_a_list_of_names(analyze, value, rules):
    assert analyze(LAUNCH.format(f"--lora_target {value}")).rules("warning") == rules


def test_an_empty_value_before_a_file_is_not_joined_to_it(write, command):
    folder = write({**PROJECT, "train.sh": LAUNCH.format("--suffix= data.txt")})
    command("--fix", "train.sh", folder=folder)
    assert (folder / "train.sh").read_text() == LAUNCH.format("--suffix= data.txt")


@pytest.mark.parametrize(("value", "rules"), [("q_proj，v_proj", ["pasted-character"]), ("你好，世界", [])])
def test_a_full_width_comma_between_names(analyze, value, rules):
    assert analyze(LAUNCH.format(f"--names {value}")).rules("warning") == rules
