"""Tests and braces that bash does not read as they were meant."""

import subprocess

import pytest

LAUNCH = "torchrun --nproc_per_node 2 train.py"


@pytest.mark.parametrize(
    "test", ["[ $N -ge 1 ]", "[ $N -ge 1", "[ $N -ge 1]", "[$N -ge 1 ]", "[ $N -ge 1 && $N -le 3 ]", "[[ $N -ge 1 ]]"]
)
def test_a_test_is_reported_where_bash_fails_on_it(analyze, test):
    is_broken = bool(subprocess.run(["bash", "-c", f"N=2; {test}"], capture_output=True).stderr)
    assert ("malformed-test" in analyze(f"N=2\nif {test}; then\n  {LAUNCH}\nfi\n").rules()) == is_broken


def test_a_test_that_decides_nothing_about_the_launch_is_left_alone(analyze):
    assert "malformed-test" not in analyze(f"if [ -d logs; then\n  echo found\nfi\n{LAUNCH}\n").rules()


@pytest.mark.parametrize(
    ("script", "is_reported"),
    [
        ("for n in {10}; do\n  LAUNCH --epochs $n\ndone\n", True),
        ("for n in {10,}; do\n  LAUNCH --epochs $n\ndone\n", False),
        ("for n in {1..3}; do\n  LAUNCH --epochs $n\ndone\n", False),
        ("GPUS=0,1\nN=$(echo GPUS | awk -F , '{print NF}')\nLAUNCH --shards $N\n", True),
        ("GPUS=0,1\nN=$(echo $GPUS | awk -F , '{print NF}')\nLAUNCH --shards $N\n", False),
    ],
)
def test_what_is_not_expanded(analyze, script, is_reported):
    assert ("variable-not-expanded" in analyze(script.replace("LAUNCH", LAUNCH)).rules()) == is_reported


@pytest.mark.parametrize("test", ["[ $N > 1 ]", "[ $N -gt 1 ]", "(( N > 1 ))", "[ $N \\> 1 ]"])
def test_a_comparison_that_bash_takes_for_a_redirect(analyze, tmp_path, test):
    subprocess.run(["bash", "-c", f"N=1; {test}"], cwd=tmp_path)
    wrote_a_file = (tmp_path / "1").exists()
    assert ("malformed-test" in analyze(f"N=1\nif {test}; then\n  {LAUNCH}\nfi\n").rules()) == wrote_a_file


@pytest.mark.parametrize(
    ("script", "is_reported"),
    [
        ('NAMES=("adamw", "sgd")\nfor name in "${NAMES[@]}"; do\n  LAUNCH --optim $name\ndone\n', True),
        ("RATES=(1e-4, 1e-5)\nLAUNCH --lr ${RATES[0]}\n", True),
        ('NAMES=("adamw" "sgd")\nfor name in "${NAMES[@]}"; do\n  LAUNCH --optim $name\ndone\n', False),
        ('SIZES=(1, 2)\nLAUNCH --sizes "[${SIZES[*]}]"\n', False),
        ('GPUS=("0,1" "2,3")\nLAUNCH --devices ${GPUS[0]}\n', False),
        ('OPTS+=" --seed 1"\nOTPS+=" --epochs 3"\nLAUNCH $OPTS\n', True),
        ('OPTS+=" --seed 1"\nOPTS2+=" --epochs 3"\nLAUNCH $OPTS\npython test.py $OPTS2\n', False),
    ],
)
def test_a_value_that_reaches_the_launch_with_a_comma_or_not_at_all(analyze, script, is_reported):
    assert ("variable-not-expanded" in analyze(script.replace("LAUNCH", LAUNCH)).rules()) == is_reported


@pytest.mark.parametrize("test", ['[ $RUN == *"seed"* ]', '[[ $RUN == *"seed"* ]]', "[ N == 0 ]", "[ $N == 0 ]"])
def test_a_test_that_is_false_although_it_reads_as_true(analyze, tmp_path, test):
    settings = "RUN=from_seed_1; N=0"
    is_false = subprocess.run(["bash", "-c", f"{settings}; {test}"], cwd=tmp_path).returncode != 0
    script = f"{settings}\nif {test}; then\n  export DEVICE=cpu\nfi\n{LAUNCH}\n"
    assert ("malformed-test" in analyze(script).rules()) == is_false


@pytest.mark.parametrize(
    ("script", "rules"),
    [
        ("batch_size=4\nLAUNCH --batch-size ${batch-size}\n", ["variable-not-expanded"]),
        ("batch=4\nbatch_size=2\nLAUNCH --batch-size ${batch-size}\n", []),
        ('DOWNPOUR="--seed 1"\nLAUNCH DOWNPOUR\n', ["variable-not-expanded"]),
        ("LORA=1\nLAUNCH --method LORA\n", []),
        ("export CONFIG = a.yaml\nLAUNCH --config=$CONFIG\n", ["variable-never-set"]),
        ("export CONFIG\nLAUNCH --config=$CONFIG\n", []),
    ],
)
def test_a_name_that_bash_reads_otherwise(analyze, script, rules):
    assert analyze(script.replace("LAUNCH", LAUNCH)).rules("warning") == rules
