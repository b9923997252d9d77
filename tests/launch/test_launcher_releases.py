"""Where a launcher's release decides. Expected values are from the launchers' source."""

import pytest

TRAIN = "train.py --output_dir out --per_device_train_batch_size 2"
HOSTS = {"hosts": "a slots=4\nb slots=4\n"}
ZERO = {
    "c.yaml": "distributed_type: DEEPSPEED\nnum_processes: 2\ndeepspeed_config:\n  gradient_accumulation_steps: 2\n"
}


@pytest.mark.parametrize(("release", "processes"), [("==0.14.0", 6), ("==0.18.2", 2), (">=0.9", None)])
def test_a_host_without_slots(analyze, release, processes):
    script = f"deepspeed --hostfile hosts --include a@b:0,1 {TRAIN}"
    assert analyze(script, files=HOSTS | {"requirements.txt": f"deepspeed{release}\n"}).plan("world_size") == processes


@pytest.mark.parametrize(("release", "errors"), [("1.4.0", ["deepspeed-config-disagrees"]), ("1.5.0", [])])
def test_a_nested_key_against_its_flag(analyze, release, errors):
    four = "--gradient_accumulation_steps 4"
    script = f"accelerate launch --config_file c.yaml {four} {TRAIN} {four}"
    assert analyze(script, "--with", f"accelerate=={release}", files=ZERO).rules("error") == errors


@pytest.mark.parametrize(("release", "warnings"), [("1.13.1", []), ("2.0.1", ["unknown-setting"])])
def test_the_rank_flag_has_a_dash_from_torch_2(analyze, release, warnings):
    script = f"python -m torch.distributed.launch {TRAIN}"
    report = analyze(script, "--with", f"torch=={release}", "--with", "transformers==4.33.1")
    assert report.rules("warning") == warnings


@pytest.mark.parametrize(
    ("words", "is_ambiguous"),
    [("--nproc 2 t.py", True), ("t.py --log x", True), ("--nnode 1 t.py --logging_steps 1 --role x", False)],
)
def test_torchrun_tries_every_flag_as_an_abbreviation(analyze, words, is_ambiguous):
    assert analyze(f"torchrun {words}").rules() == ["bad-launcher-option"] * is_ambiguous


def test_a_conda_pin_gives_torchs_release(analyze):
    files = {"environment.yml": "dependencies:\n  - pytorch=1.9.0=py3.7_0\n  - transformers=4.33.1\n"}
    assert analyze(f"python -m torch.distributed.launch {TRAIN}", files=files).rules() == []
