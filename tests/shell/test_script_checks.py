"""Mistakes in a script as a whole. What each does to the launch is confirmed in real bash where that can show it."""

import pytest

from analyzer.findings import Severity

LAUNCH = "torchrun train.py --output_dir out"


@pytest.fixture
def found(run):
    """The script's warnings and errors, as (rule, line)."""

    def found(text, files=None, **options):
        script = run(text, files, **options)
        findings = [*script.findings, *(failure.finding for failure in script.failures)]
        return [(one.rule.name, one.locations[0].span.line) for one in findings if one.severity > Severity.NOTE]

    return found


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (f'A=1\n{LAUNCH} --name "x\n', 2, "quote is never closed"),
        (f"if true; then\n  {LAUNCH}\n", 1, "`if` has no `fi`"),
        (f"for a in 1; do\n  if true; then\n  {LAUNCH}\ndone\n", 2, "`if` has no `fi`"),
        (f"if true; then\nfi\n{LAUNCH}\n", 2, "no command stands before"),
        (f"{LAUNCH} --sizes (1,2)\n", 1, "`(` cannot stand here"),
        (f'echo a" b\nfor i in 1; do echo "c" d"\ndone\n{LAUNCH}\n', 1, "no partner"),
        (f"N=$(nproc\n{LAUNCH}\n", 1, "`(` is never closed"),
        (f'A="one\nB="two"\nC="three"\n{LAUNCH}\n', 1, "no partner"),
    ],
)
def test_syntax_that_bash_refuses_is_an_error(run, text, line, cause):
    script = run(text)
    (failure,) = script.failures
    assert (failure.finding.locations[0].span.line, script.findings) == (line, ())
    assert cause in failure.finding.message


@pytest.mark.parametrize(
    "text",
    [
        f"{LAUNCH}\nexit\nthese are notes (not code\n",
        f"#!/bin/zsh\nfor seed (1 2) {LAUNCH}\n",
        f"{{% if fast %}}\n{LAUNCH} --x {{{{ a(1) }}}}\n{{% endif %}}\n",
        f"DATA=<your data> (such as a folder)\n{LAUNCH}\n",
        f"if ((1)) then {LAUNCH}; fi\nfor a in 1; {{ echo; }}\n",
        f"if true; then\r\n  {LAUNCH}\r\nfi\r\n",
    ],
)
def test_other_syntax_is_no_error(run, text):
    assert not run(text).failures


def test_a_syntax_error_stops_only_the_launches_after_it(analyze):
    report = analyze(f"{LAUNCH} --per_device_train_batch_size 1\nfi\n{LAUNCH}2 --per_device_train_batch_size 1\n")
    assert [run["starts"] == "no" for run in report["runs"]] == [False, True]
    assert report.rules("error") == ["bash-syntax-error"]


@pytest.mark.parametrize("before", ["for i in {1..99999999}; do N=$i; done", "source ./cluster.sh"])
def test_a_script_read_in_part_is_not_said_to_start(analyze, trainer_entry, before):
    launch = f"{LAUNCH} --per_device_train_batch_size ${{BATCH:-1}}"
    assert [analyze(text).run["starts"] for text in (launch, f"{before}\n{launch}")] == ["yes", "unknown"]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("python train.py --lr $rate", 1),
        ("LEARNING_RATE=1\npython train.py --lr $LEARNIG_RATE", 2),
        ("rate=1\npython train.py --lr $RATE", 2),
        ("OUT=runs/$tag\npython train.py --out $OUT", 1),
        ("RATE = 1\npython train.py --lr $RATE", 2),
        ("RATE= 1\npython train.py --lr $RATE", 2),
        ("RATE=1 python train.py --lr $RATE", 1),
        ("ARGS=--lr 1\npython train.py $ARGS", 2),
        ("STAGE_PATH=$1\npython train.py --model $BASE_PATH", 2),
        ("OUT=runs/$NAME\nNAME=a\npython train.py --out $OUT", 1),
        ("python train.py --port ${PORT:29500}", 1),
    ],
)
def test_a_variable_that_nothing_sets(found, bash, text, line):
    assert found(text) == [("variable-never-set", line)]
    assert all(word.startswith(("--", "train", "runs/")) for word in bash(text)[0])


@pytest.mark.parametrize(
    ("text", "files"),
    [
        ("python train.py --lr $RATE", {}),
        ("python train.py --lr ${rate:-1} --name $rate", {}),
        ("echo $rate\npython train.py", {}),
        ("python prepare.py --rate $rate", {}),
        ("master_addr=$MASTER_ADDR\npython train.py --addr $master_addr", {}),
        ("if [ -n $1 ]; then rate=1; fi\npython train.py --lr $rate", {}),
        ("read -r rate\nfor seed in 1; do python train.py --lr $rate --seed $seed; done", {}),
        ("python train.py 'out=${name}' \\${other}", {}),
        ("source missing.sh\npython train.py --lr $rate", {}),
        ("source common.sh\npython train.py --lr $rate", {"common.sh": "rate=1\n"}),
        ("# Usage: rate=1 bash train.sh\npython train.py --lr $rate", {}),
        ("python train.py --lr $rate", {"sweep.sh": "rate=1 bash train.sh\n"}),
        ("python train.py --lr $rate", {"README.md": "First run `export rate=1`.\n"}),
        ("SHA=abcdef\npython train.py --name ${SHA:2} ${SLURM_JOB_ID: -4}", {}),
    ],
)
def test_a_variable_that_may_be_set(found, text, files):
    assert found(text, files) == []


def test_a_variable_that_the_scripts_beside_it_set(found):
    text, beside = "python train.py --model $MODEL", {"other.sh": "MODEL=m\npython train.py --model $MODEL\n"}
    assert found(text, beside) == [("variable-never-set", 1)]
    assert found(text, {"README.md": "Set MODEL to a path.\n"}) == []


def test_a_given_variable_and_an_excerpt_are_left_alone(found):
    text = "python train.py --lr $rate"
    assert found(text, environment={"rate": "1"}) == found(text, is_excerpt=True) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"OUT=$0\nRATE=$1\n{LAUNCH} $OUT $RATE", [("wrong-script-argument", 1)]),
        (f"SCRIPT=$0\nRATE=$1\n{LAUNCH} $SCRIPT $RATE", []),
        (f"STAGE=$1\nRATE=$2\nOUT=$1\n{LAUNCH} $STAGE $RATE $OUT", [("wrong-script-argument", 3)]),
        (f"MODEL=$1\nNAME=$1\nRATE=$2\n{LAUNCH} $MODEL $NAME $RATE", []),
        (f"MODEL=$1\nRATE=$2\nshift 2\nOUT=$1\n{LAUNCH} $MODEL $RATE $OUT", []),
        (f'seed=$1\necho "$seed"\n{LAUNCH} --seed 3', [("script-argument-ignored", 3)]),
        (f"export seed=$1\n{LAUNCH} --seed 3", []),
        (f"A=4\nB=$( $A - 1 )\n{LAUNCH} --steps $B", [("bad-arithmetic", 2)]),
        (f"B=$($PYTHON -V)\nC=$(expr 4 - 1)\n{LAUNCH} $B $C", []),
        (f"N=1_000\nB=$((N / 2))\n{LAUNCH} --steps $B", [("bad-arithmetic", 2)]),
        (f"B=$((8 * 0.5))\n{LAUNCH} --steps $B", [("bad-arithmetic", 1)]),
        (f"B=$((8 * 0.5))\n{LAUNCH}", []),
        (f'set -x -e\nV=$(grep a "$1")\nif [ -n "$V" ]; then N=1; fi\n{LAUNCH}', [("script-stops-early", 2)]),
        (f'set -e\nV=$(grep a "$1" | cut -c2)\nif [ -n "$V" ]; then N=1; fi\n{LAUNCH}', []),
        (f'set -e\nV=$(grep a "$1")\nif [ -z "$V" ]; then exit 1; fi\n{LAUNCH}', []),
        (f"ARGS=(--seed 1)\n{LAUNCH} $ARGS", [("variable-not-expanded", 2)]),
        (f"NODES=(a b)\n{LAUNCH} --head $NODES", []),
        (f"RUN_NAME=a\n{LAUNCH} --name RUN_NAME", [("variable-not-expanded", 2)]),
        (f"export NAME=a\n{LAUNCH} --name '$NAME'", []),
        (f"srun bash -c {LAUNCH}", [("lost-quote", 1)]),
        (f'echo start" now\necho "middle" "$A x" "\n{LAUNCH}', [("lost-quote", 1)]),
        (f'TEXT="one\ntwo "$A\n{LAUNCH}', []),
        (f"\n#!/bin/bash\n#SBATCH --nodes=1\n{LAUNCH}", [("wrong-interpreter-line", 1)]),
        (f"#!/usr/bin/env python\n{LAUNCH}", [("wrong-interpreter-line", 1)]),
        (f"#!/bin/sh\nA=(1 2)\n{LAUNCH} ${{A[0]}}", [("wrong-interpreter-line", 1)]),
        (f"#!/bin/sh\nA=1\n{LAUNCH} $A", []),
    ],
)
def test_slips_that_change_the_launch(found, text, expected):
    assert found(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "A=5\nB=$( $A - 1 )\npython train.py --steps $B\n",
        "B=$((4_000 / 1000))\npython train.py --steps $B\n",
        "STEPS = 4\npython train.py --steps $STEPS\n",
        "steps=4\npython train.py --steps $STEPS\n",
        "python train.py --steps ${STEPS:4}\n",
        "ARGS=--steps 4\npython train.py $ARGS\n",
        "ARGS=(--steps 4)\npython train.py $ARGS\n",
        "STEPS=4\npython train.py --steps $(STEPS)\n",
        "STEPS=4\npython train.py --steps {STEPS}\n",
        "STEPS=4\npython train.py --steps '$STEPS'\n",
        "bash -c python train.py --steps 4\n",
        "python train.py \\ # the length\n  --steps 4\n",
        "python train.py \\\n  # --seed 1 \\\n\n  --steps 4\n",
        "python train.py\\\n--steps 4\n",
        "python train.py \\ \r\n  --steps 4\r\n",
        "python train.py –steps\xa04\n",
    ],
)
def test_the_safe_fix_makes_bash_pass_what_was_meant(write, command, bash, text):
    meant = [["train.py", "--steps", "4"]]
    assert bash(text) != meant
    folder = write({"project/train.sh": text}) / "project"
    command("--fix", "train.sh", folder=folder)
    assert bash((folder / "train.sh").read_bytes().decode()) == meant


@pytest.mark.parametrize(
    ("opening", "last", "expected"),
    [("EOF", " \\", [("lost-quote", 3)]), ("EOF", "", []), ("EOF", " \\\\", []), ("'EOF'", " \\", [])],
)
def test_a_backslash_hides_the_end_of_a_here_document(run, found, opening, last, expected):
    text = f"read -r -d '' ARGS <<{opening}\n--lr 1 \\\n--bf16{last}\nEOF\n{LAUNCH} $ARGS\n"
    assert found(text) == expected
    assert any(command.is_launcher for command in run(text).commands) == (not expected)


@pytest.mark.parametrize(
    ("setting", "name", "is_reported"),
    [
        ("export OUTPUT_FOLDER=out", "OUTPUT", True),
        ("export DATA_DIR=data", "TRAIN_DATA_DIR", True),
        ("export DATA_DIR=data; ls $DATA_DIR", "TRAIN_DATA_DIR", False),
        ("export WANDB_PROJECT=pears", "PROJECT", False),
        ("export OUTPUT_FOLDER=$OUTPUT/a", "OUTPUT", False),
    ],
)
def test_a_variable_that_was_renamed_only_where_it_is_set(found, setting, name, is_reported):
    assert found(f"{setting}\n{LAUNCH} --path ${name}\n") == ([("variable-never-set", 2)] if is_reported else [])


@pytest.mark.parametrize(("name", "is_reported"), [("TEACHER_TEMP", True), ("DATA_DIR", False), ("EXTRA_ARGS", False)])
def test_one_unset_variable_among_many_that_the_script_sets(found, name, is_reported):
    own = "".join(f"V{letter}=1\n" for letter in "ABCDEFGHIJKLMNOP")
    flags = " ".join(f"--{letter.lower()} $V{letter}" for letter in "ABCDEFGHIJKLMNOP")
    assert found(f"{own}{LAUNCH} {flags} --z ${name}\n") == ([("variable-never-set", 17)] if is_reported else [])


@pytest.mark.parametrize(("other", "is_reported"), [("VERSION=v1\n", True), ("", False)])
def test_a_variable_that_other_scripts_set_or_leave_to_the_environment(found, other, is_reported):
    launch = f"{LAUNCH} --version $VERSION\n"
    files = {".git/HEAD": "", **{f"{folder}/x.sh": other + launch for folder in "abcd"}}
    assert found(launch, files) == ([("variable-never-set", 1)] if is_reported else [])


@pytest.mark.parametrize(("use", "expected"), [("", [("script-argument-ignored", 2)]), ("$PY_ARGS", [])])
def test_further_arguments_that_are_never_passed_on(found, use, expected):
    assert found(f"NAME=$1\nPY_ARGS=${{@:2}}\n{LAUNCH} --name $NAME {use}\n") == expected


def test_a_training_script_loses_its_arguments_as_python_does(analyze):
    report = analyze("steps/train_lstm.sh --num-epochs 20 \\ \n  --initial-rate 0.02 data/train\n")
    assert report.rules("error") == ["command-cut-short"]


@pytest.mark.parametrize("start", ["\npython train.py", "train.py", "--seed 1"])
def test_quotes_inside_a_command_that_is_kept_in_a_variable_are_not_lost(found, start):
    assert found(f'A=a\nCMD="{start} \\\n  --x="$A" \\\n  --y="$A" \\\n  --z 1"\n{LAUNCH} $CMD\n') == []
