"""Slips that change or stop a launch. Real bash shows what each does, and what its fix gives."""

import pytest

from analyzer.findings import Severity

TRAIN = "python train.py"
MEANT = [["train.py", "--steps", "4"]]
GIT = {".git/HEAD": "", "README.md": "A project.\n"}


@pytest.fixture
def found(run):
    def found(text, files=None):
        script = run(text, files)
        findings = [*script.findings, *(one.finding for command in script.commands for one in command.defects)]
        return [(one.rule.name, one.locations[0].span.line) for one in findings if one.severity > Severity.NOTE]

    return found


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        (f"n=4\n{TRAIN} --steps $(($N + $N - 4))\n", "variable-never-set"),
        (f"N=2\nN = 4\n{TRAIN} --steps $N\n", "failed-assignment"),
        (f"export N= 4\n{TRAIN} --steps $N\n", "failed-assignment"),
        (f"N=2\n$N=4\n{TRAIN} --steps $N\n", "failed-assignment"),
        (f"$ {TRAIN} --steps 4\n", "wrong-launch-command"),
        ("pyhton train.py --steps 4\n", "wrong-launch-command"),
        ("PYTHON train.py --steps 4\n", "wrong-launch-command"),
        ("bash train.py --steps 4\n", "wrong-launch-command"),
        (f"N=4\n{TRAIN} --steps ${{$N}}\n", "variable-not-expanded"),
        (f"{TRAIN} --steps $(N:-4)\n", "variable-not-expanded"),
        (f"{TRAIN} --steps {{N:-4}}\n", "variable-not-expanded"),
        (f"{TRAIN} --steps ${{N-:4}}\n", "variable-not-expanded"),
        (f"set -- 1 2 3 5 6 7 8 9 0 4\n{TRAIN} --steps $10\n", "variable-not-expanded"),
        (f"A=(--steps 4)\n{TRAIN} $A[@]\n", "variable-not-expanded"),
        (f"N=4\nfor n in {{4..$N}}; do {TRAIN} --steps $n; done\n", "variable-not-expanded"),
        (f"STEP_COUNT=4\n{TRAIN} --steps STEP_COUNT\n", "variable-not-expanded"),
        (f"M=1\nN=4\nif [ $M=2 ]; then N=5; fi\n{TRAIN} --steps $N\n", "malformed-test"),
        (f"M=1\nN=4\nif [[ $M==2 ]]; then N=5; fi\n{TRAIN} --steps $N\n", "malformed-test"),
        (f"{TRAIN} --steps 4 \\\necho done\n", "stray-argument"),
        (f"{TRAIN} \\ --steps 4\n", "stray-argument"),
        ("python\n  train.py --steps 4\n", "command-cut-short"),
    ],
)
def test_the_fix_makes_bash_pass_what_was_meant(found, write, command, bash, text, rule):
    assert [name for name, _ in found(text)] == [rule]
    assert bash(text) != MEANT
    folder = write({"project/train.sh": text}) / "project"
    command("--fix", "train.sh", folder=folder)
    assert bash((folder / "train.sh").read_text()) == MEANT


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        (f"export CUDA_VISIBLE_DEVICES=0 {TRAIN} --steps 4\n", "failed-assignment"),
        (f"CUDA_VISIBLE_DEVICES=0, 1 {TRAIN} --steps 4\n", "failed-assignment"),
        (f"PATH=./out\n{TRAIN} --steps 4\n", "failed-assignment"),
        (f"nohup CUDA_VISIBLE_DEVICES=0 {TRAIN} --steps 4\n", "wrong-launch-command"),
        (f'{TRAIN} "name=${{model.name}}"\n', "variable-not-expanded"),
        (f'set -u\necho "$title"\n{TRAIN} --steps 4\n', "variable-never-set"),
    ],
)
def test_bash_never_starts_the_program(found, bash, text, rule):
    assert bash(text) == []
    assert [name for name, _ in found(text)] == [rule]


@pytest.mark.parametrize(
    "text",
    [
        f"PATH=/opt/python/bin:$PATH\n{TRAIN} --steps 4",
        f"EXTRA= {TRAIN} --steps 4",
        f"WANDB_MODE=$WANDB_MODE {TRAIN} --steps 4",
        f"name=A\nexport $name=1\n{TRAIN} --steps 4",
        "N = 4\npython prepare.py",
        'pythn() { python "$@"; }\npythn train.py --steps 4',
        f"{TRAIN} 'a=${{model.name}}' b=['${{model.name}}'] c=\\${{model.name}}",
        f"N=$(awk '{{print $10}}' counts)\n{TRAIN} --steps $N",
        f"python submit.py --gpus 8 \\\n{TRAIN} --steps 4",
        f"CUDA_VISIBLE_DEVICES=0 \\\nOMP_NUM_THREADS=1 \\\n{TRAIN} --steps 4",
        f'if [ "$DEBUG" = 1 ]; then N=1; else N=4; fi\n{TRAIN} --steps $N',
        f"{TRAIN} --language python --steps 4 --launcher accelerate --num_epochs 1",
        "fairseq-train data --languages java python --steps 4",
        "uv run --python python3 torchrun train.py --steps 4",
        "conda run -n python3 python train.py --steps 4",
        f"{TRAIN} --steps 4 --overrides \\\nMODEL.WEIGHTS=a \\\nSOLVER.LR=1",
        f"{TRAIN} --steps 4 --lang \\\npython",
        "python -m torch.distributed.run --nproc_per_node 8 --no_python \\\nbash inner.sh",
        f"N=3\nfor n in $(eval echo {{1..$N}}); do {TRAIN} --steps $n; done",
        f'{TRAIN} --format "{{loss:-.2f}}"',
        f"#!/bin/zsh\nSEEDS=(1 2)\nfor seed in $SEEDS; do {TRAIN} --seed $seed; done",
        f"for SWITCH in A B; do export $SWITCH=1; done\n{TRAIN} --steps 4",
        f"{TRAIN} --steps 4\nexit\n{TRAIN} --steps 4\n  --seed 1",
    ],
)
def test_what_only_looks_like_a_slip(found, text):
    assert found(text, GIT) == []


@pytest.mark.parametrize(
    "frame",
    [
        "MODE=a\nif [ $MODE = b ]; then\n{}\nfi\n",
        "MODE=a\ncase $MODE in b)\n{}\nesac\n",
        'MODE=a\nstage_two() {{\n{}\n}}\n"$@"\n',
    ],
)
def test_a_launch_that_the_evaluation_does_not_reach(found, frame):
    assert found(frame.format(f"{TRAIN} --lr $rate")) == [("variable-never-set", 3)]
    assert found(frame.format(f"{TRAIN} --lr 1\n  --steps 4")) == [("command-cut-short", 3)]
    assert found(frame.format(f"{TRAIN} --lr 1 \\\n  --steps 4")) == []


@pytest.mark.parametrize(
    "start", ["msrun pretrain.py", "fairseq-train data", "th main.lua --learning_rate 1", "./lab-cli train"]
)
def test_a_launch_by_a_program_that_is_not_known(found, start):
    assert found(f"{start} --seed $seed") == [("variable-never-set", 1)]
    assert found(f"{start} --seed 1\n  --steps 4") == [("command-cut-short", 1)]


def test_a_launcher_that_the_branches_choose(found):
    choice = 'if grep -q a b; then START="srun torchrun -m lab.train"; else START="torchrun -m lab.train"; fi\n'
    assert found(choice + "$START --seed $seed") == [("variable-never-set", 2)]


@pytest.mark.parametrize(
    ("before", "files", "is_reported"),
    [
        ('echo "TEACHER: $TEACHER"\n', {}, True),
        ("", {}, True),
        ('eval "$(conda shell.bash hook)"\n', {}, True),
        ("# TEACHER=small\n", {}, True),
        ("# Uncomment one:\n# TEACHER=small\n", {}, False),
        ("# export TEACHER=small\n", {}, False),
        ("", {"README.md": "Set `TEACHER` first.\n"}, False),
        ("", {"README.md": "TEACHER=a \\\nSEED=1 \\\nbash train.sh\n"}, False),
        ("", {"other/README.md": "Set `TEACHER` first.\n"}, True),
        ("", {"all.sh": "export TEACHER=a\nbash train.sh\n"}, False),
        ("", {"all.sh": "TEACHER=a\nsource train.sh\n"}, False),
        ("", {"all.sh": "TEACHER=a\nbash train.sh\n"}, True),
        ("", {"all.sh": "export TEACHER=a\nbash pretrain.sh\n"}, True),
        ("", {"job.yaml": "command: train.sh\nenv:\n- name: TEACHER\n"}, False),
    ],
)
def test_the_repository_says_whether_the_environment_holds_a_variable(found, before, files, is_reported):
    rules = [name for name, _ in found(f"{before}{TRAIN} --teacher $TEACHER\n", GIT | files)]
    assert rules == (["variable-never-set"] if is_reported else [])


@pytest.mark.parametrize(
    "options", ["--master_addr $CHIEF", "--nnodes $NNODES --node_rank $RANK", "--log_dir $PROJECT_ROOT/logs"]
)
def test_a_platform_may_set_a_variable_that_no_file_names(found, options):
    assert found(f"torchrun {options} train.py\n", GIT) == []


@pytest.mark.parametrize(
    ("text", "is_reported"),
    [
        (f'LORA="--rank 8 --alpha 16"\n{TRAIN} --steps 4', True),
        (f'if [ -n "$1" ]; then RATE="--lr 1"; fi\n{TRAIN} --steps 4', True),
        (f'RESUME="--resume true"\n{TRAIN} --steps 4', False),
        (f'A="--rank 8 --alpha 16"\nB="--rank 4 --alpha 8"\n{TRAIN} $A', False),
        (f'LORA="--rank 8 --alpha 16"\n{TRAIN} --steps 4 # $LORA', False),
    ],
)
def test_flags_that_are_kept_in_a_variable_and_never_passed(found, text, is_reported):
    assert found(text) == ([("variable-never-passed", 1)] if is_reported else [])


def test_a_loop_over_the_first_item_of_an_array(found, bash):
    text = f"SEEDS=(1 2)\nfor seed in $SEEDS; do {TRAIN} --seed $seed; done\n"
    assert len(bash(text)) == 1
    assert found(text) == [("variable-not-expanded", 2)]


def test_the_first_item_of_an_array_that_is_also_used_whole_is_not_rewritten(write, command):
    text = f'GPUS=(0 1)\n{TRAIN} --first $GPUS --all "${{GPUS[@]}}"\n'
    folder = write({"train.sh": text})
    command("--fix", "train.sh", folder=folder)
    assert (folder / "train.sh").read_text() == text


def test_one_argument_with_two_defaults(found):
    text = f"VIDEOS=$1\nFRAMES=${{1:-64}}\n{TRAIN} --data $VIDEOS --frames $FRAMES\n"
    assert found(text) == [("wrong-script-argument", 2)]


@pytest.mark.parametrize(
    ("target", "folder"), [('"$SLURM_SUBMIT_DIR"', ""), ("${PBS_O_WORKDIR}/src", "src"), ("$PWD/../..", "../..")]
)
def test_cd_by_way_of_the_starting_folder(run, target, folder):
    assert run(f"cd {target}\n{TRAIN}\n").commands[-1].workspace.cwd == folder


def test_a_variable_that_a_substitution_sets_for_itself(found, bash):
    text = f'set -u\nSTEPS="$(\n  first=4\n  echo "$first"\n)"\n{TRAIN} --steps $STEPS\n'
    assert bash(text) == MEANT
    assert found(text) == []


@pytest.mark.parametrize(
    "text",
    [
        f"{TRAIN} --workers $(($(nproc) / 2))\n",
        f"# You need to specify teacher_model.\n{TRAIN} --teacher_model $TEACHER_MODEL\n",
    ],
)
def test_a_command_in_a_sum_and_a_variable_that_a_comment_asks_for(found, text):
    assert found(text, GIT) == []


def test_far_scripts_say_nothing_of_a_variable_that_a_cluster_may_set(found):
    others = {f"other/{name}.sh": "CHIEF_ADDR=localhost\n" for name in "ab"}
    assert found("torchrun --master_addr $CHIEF_ADDR train.py\n", GIT | others) == []


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        (f"{TRAIN} --steps ${{STEPS：-4}}\n", "variable-not-expanded"),
        (f'bash -c "\nSTEPS=4\n{TRAIN} --steps $STEPS\n"\n', "variable-not-expanded"),
        (f"STEPS=${{1:4}}\n{TRAIN} --steps $STEPS\n", "variable-never-set"),
        (f"STEPS=4\nread -r -d '' ARGS <<EOF\n--steps $steps\nEOF\n{TRAIN} $ARGS\n", "variable-never-set"),
    ],
)
def test_the_fix_of_an_expansion_makes_bash_pass_its_value(found, write, command, bash, text, rule):
    test_the_fix_makes_bash_pass_what_was_meant(found, write, command, bash, text, rule)


@pytest.mark.parametrize(
    ("words", "passed", "is_slip"),
    [
        ("--data_path DATA_DIR/a.json", "DATA_DIR/a.json", True),
        ("--data_path {DATA_DIR}/a.json", "{DATA_DIR}/a.json", True),
        ("--data_path \\$DATA_DIR/a.json", "$DATA_DIR/a.json", True),
        ("--read_variable DATA_DIR", "DATA_DIR", False),
        ("--name \\${RUN.name}", "${RUN.name}", False),
    ],
)
def test_a_name_that_reaches_the_program_as_it_is_written(found, bash, words, passed, is_slip):
    text = f"export DATA_DIR=data\n{TRAIN} {words}\n"
    assert bash(text)[0][-1] == passed
    assert found(text) == [("variable-not-expanded", 2)] * is_slip


def test_an_export_through_a_variable_that_holds_a_name(found, bash):
    text = f"TARGET=STEPS\nexport $TARGET=4\n{TRAIN} --steps ${{STEPS:-1}}\n"
    assert bash(text) == MEANT
    assert found(text) == []


def test_python_that_is_given_to_bash_is_one_mistake(found):
    assert found("bash train.py --lr 1\n", {"train.py": "def main(x):\n    pass\n"}) == [("wrong-launch-command", 1)]


@pytest.mark.parametrize(
    ("start", "is_slip"),
    [
        ("python torch.distributed.launch", True),
        ("python -m torch.distributed.lanuch", True),
        ("python -m torchrun", True),
        ("python -m torch.distributed.run", False),
        ("python -m paddle.distributed.launch", False),
        ("python -m torch_xla.distributed.launch", False),
    ],
)
def test_a_launchers_module_that_python_does_not_find(found, start, is_slip):
    assert found(f"{start} --nproc_per_node 2 train.py --lr 1\n") == [("wrong-launch-command", 1)] * is_slip


@pytest.mark.parametrize(
    "text",
    [
        f'#WORKERS="--num_nodes 1"\n{TRAIN} $WORKERS\n',
        f"{TRAIN} --shard $((INDEX % 2))\n",
        f"# MASTER_PORT=9120\n{TRAIN} --port $MASTER_PORT\n",
        f'{TRAIN} --port "1${{SLURM_JOB_ID:0-4}}" --out $ALL_SITESCRATCH\n',
        f"read LOW HIGH < /proc/sys/net/ipv4/ip_local_port_range\n{TRAIN} --port $LOW\n",
        f"export OPENAI_API_KEY=$openai_api_key\n{TRAIN}\n",
        f'VALID_DATA_PATH=a\nsource "$DATA_CONFIG"\n{TRAIN} --data $TRAIN_DATA_PATH\n',
    ],
)
def test_a_variable_that_may_stay_empty_or_come_from_elsewhere(found, text):
    assert found(text, GIT) == []
