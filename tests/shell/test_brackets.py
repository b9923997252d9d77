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
