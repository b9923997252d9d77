"""What a script leaves to whoever starts it, or to its program."""

import pytest

RECIPE = """stage=-1
stop_stage=1
if [ ${stage} -le 1 ] && [ ${stop_stage} -ge 1 ]; then python prepare.py; fi
if [ ${stage} -le 2 ] && [ ${stop_stage} -ge 2 ]; then torchrun --nproc_per_node 4 train.py; fi
"""


def test_a_recipe_whose_default_stages_do_not_train(analyze):
    assert analyze(RECIPE).plan("world_size") == 4


@pytest.mark.parametrize(("arguments", "processes"), [("--gpus 8", None), ("--gpus 1", 1), ("--seed 8", 1)])
def test_a_program_that_counts_gpus_is_not_known_to_be_one_process(analyze, arguments, processes):
    report = analyze(f"python train.py {arguments}", files={"train.py": "import library\nlibrary.main()\n"})
    assert report.plan("world_size") == processes


@pytest.mark.parametrize("choice", ["$1", "$mode"])
def test_a_script_that_picks_its_launch_by_an_argument(analyze, choice):
    launch = f'if [[ {choice} == train ]]; then torchrun --nproc_per_node="$2" train.py; fi'
    report = analyze(f"mode=$3\npython prepare.py\n{launch}")
    assert (report.rules("error"), report.plan("world_size")) == ([], None)


@pytest.mark.parametrize(("caller", "severity"), [("EPOCHS=3 bash train.sh\n", "note"), ("echo\n", "warning")])
def test_an_empty_default_is_for_the_caller_to_fill_in(analyze, caller, severity):
    program = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--epochs', type=int)\np.parse_args()\n"
    script = "EPOCHS=${EPOCHS:-''}\ntorchrun --nproc_per_node 2 train.py --epochs \"$EPOCHS\"\n"
    report = analyze(script, files={".git/HEAD": "", "train.py": program, "small.sh": caller})
    assert (report.finding("invalid-value")["severity"], report.run["starts"]) == (severity, "unknown")


@pytest.mark.parametrize(
    "before", [": ${START:=}", 'START="warm-up or trained checkpoint path"', 'START="llava 558k data root"']
)
def test_a_blank_of_a_template_is_no_error(analyze, before):
    program = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--start')\np.parse_args()\n"
    report = analyze(f"{before}\ntorchrun --nproc_per_node 2 train.py --start $START\n", files={"train.py": program})
    assert [one["message"] for one in report["findings"]] == ["fill in the placeholder START before the launch"]


@pytest.mark.parametrize("choice", ["SIZE=small", "SIZE=${1:-small}"])
@pytest.mark.parametrize(("flag", "expected"), [("--epochs 3", []), ("--epoch_count 3", [("unknown-setting", 3)])])
def test_the_flags_of_a_launch_in_a_branch_that_is_not_taken(analyze, choice, flag, expected):
    program = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--epochs')\np.parse_args().epochs\n"
    script = (
        f'{choice}\nif [ "$SIZE" = large ]; then\n  torchrun --nproc_per_node 8 train.py {flag}\n'
        "else\n  torchrun --nproc_per_node 2 train.py --epochs 1\nfi\n"
    )
    report = analyze(script, files={"train.py": program})
    assert [(one["rule"], one["locations"][0]["line"]) for one in report["findings"]] == expected
    assert (report.rules("error"), report.plan("world_size")) == ([], 2)


def test_a_jinja_template_is_no_error(analyze):
    report = analyze('LAUNCH="torchrun --nproc_per_node={{ gpus }}"\n$LAUNCH train.py\n')
    assert (report.rules("error"), report.finding("invalid-value")["severity"]) == ([], "warning")


def test_a_blank_in_an_override_is_no_error(analyze):
    script = 'FILES="your train datasets"\npython -m verl.trainer.main_ppo data.train_files=[\\"${FILES}\\"]\n'
    assert "malformed-override" not in analyze(script).rules()


def test_a_blank_inside_a_launchers_option_is_no_error(analyze):
    report = analyze('DEVICES=""  # e.g. 0,1\ndeepspeed --include localhost:${DEVICES} train.py\n')
    assert (report.rules("error"), report.rules("warning")) == ([], ["invalid-value"])


@pytest.mark.parametrize(("before", "severity"), [("cd /home/me/other/src", "warning"), ("cd src", "error")])
def test_a_module_on_a_cluster_is_only_assumed_to_be_the_repositorys(analyze, before, severity):
    files = {".git/HEAD": "", "src/training/main.py": "import argparse\nargparse.ArgumentParser().parse_args()\n"}
    report = analyze(f"{before}\ntorchrun --nproc_per_node 2 -m training.main --epochs 1\n", files=files)
    assert report.finding("unknown-setting")["severity"] == severity
