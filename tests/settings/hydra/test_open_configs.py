"""What cannot be said to be absent from a Hydra config, or to be there already."""

import pytest

PROGRAM = 'import hydra\n@hydra.main(config_path="conf", config_name="main")\ndef train(cfg):\n    cfg.lr\ntrain()\n'
FILES = {
    "train.py": PROGRAM,
    "conf/main.yaml": "defaults:\n  - data: plain\nlr: 0.1\n",
    "conf/data/plain.yaml": "a: 1\n",
}


@pytest.mark.parametrize(("header", "errors"), [("_global_", []), ("__global__", []), ("data", ["override-refused"])])
@pytest.mark.parametrize("choice", ["robots/arm", "robots/$ROBOT"])
def test_a_file_of_a_group_may_set_any_key(analyze, header, errors, choice):
    files = FILES | {"conf/data/robots/arm.yaml": f"# @package {header}\nframes: 1\n"}
    assert analyze(f"torchrun train.py data={choice} frames=2", files=files).rules("error") == errors


def test_a_plus_may_choose_from_a_group_that_is_not_at_hand(analyze):
    script = "torchrun train.py --config-dir /other/conf --config-name $TASK model.path=p +model=wrapped"
    assert analyze(script, files=FILES).rules("error") == []


def test_a_package_below_the_top_may_be_written_with_a_slash(analyze):
    files = FILES | {"conf/data/plain.yaml": "defaults:\n  - /loop@_global_/loop: a\n", "conf/loop/a.yaml": "n: 1\n"}
    assert analyze("torchrun train.py loop.n=2", files=files).rules("error") == []
    assert analyze("torchrun train.py loop.m=2", files=files).rules("error") == ["override-refused"]


@pytest.mark.parametrize(("pin", "errors"), [("1.0.6", []), ("1.3.2", ["override-refused"])])
def test_hydra_1_0_puts_a_groups_file_at_the_top(analyze, pin, errors):
    files = FILES | {"requirements.txt": f"hydra-core=={pin}\n"}
    assert analyze("torchrun train.py a=2", files=files).rules("error") == errors
