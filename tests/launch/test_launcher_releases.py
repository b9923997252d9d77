"""Where a launcher's release decides. Expected values are from the launchers' source."""

import pytest

TRAIN = "train.py --output_dir out --per_device_train_batch_size 2"
HOSTS = {"hosts": "a slots=4\nb slots=4\n"}
ZERO = {
    "c.yaml": "distributed_type: DEEPSPEED\nnum_processes: 2\ndeepspeed_config:\n  gradient_accumulation_steps: 2\n"
}


@pytest.mark.parametrize(("release", "processes"), [("==0.14.0", 6), ("==0.18.2", 2), ("==0.19.9", 6), (">=0.9", None)])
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


@pytest.mark.parametrize(("release", "rules"), [("2.11.0", ["launches-share-a-port"]), ("2.12.0", [])])
def test_torchrun_takes_a_free_port_from_2_12(analyze, release, rules):
    script = "torchrun a.py &\ntorchrun b.py &\nwait\n"
    assert analyze(script, "--with", f"torch=={release}").rules("warning") == rules


@pytest.mark.parametrize(("pin", "severity"), [("==1.9.0", []), ("==1.16.0", ["error"]), (">=1", ["warning"])])
def test_a_flag_that_accelerate_has_dropped(analyze, pin, severity):
    report = analyze("accelerate launch --ipex t.py", files={"requirements.txt": f"accelerate{pin}\n"})
    assert [one["severity"] for one in report["findings"]] == severity


FSDP = "distributed_type: FSDP\nnum_processes: 2\n"
JOB = "#!/bin/bash\n#SBATCH --nodes=2\n#SBATCH {}\n"


@pytest.mark.parametrize(
    ("script", "config", "cause"),
    [
        ("torchrun --nnodes 4:2 t.py", "", "at least 4 nodes and at most 2"),
        ("torchrun --master_port 70000 t.py", "", "above 65535"),
        ("torchrun --tee yes t.py", "", "0 to 3"),
        ("torchrun --no_python -m t", "", "together"),
        ("N=0\naccelerate launch --num_processes $((N * 8)) t.py", "", "no process starts"),
        ("accelerate launch --use_parallelism_config t.py", "", "only together with --use_fsdp"),
        ("accelerate launch --config_file c.yaml t.py", f"{FSDP}gpu_ids: 0\n", "needs a text"),
        ("accelerate launch --config_file c.yaml t.py", f"{FSDP}mixed_precision: bfloat16\n", "no mixed_precision"),
        (
            "accelerate launch --config_file c.yaml t.py",
            f"{FSDP}fsdp_config:\n  fsdp_sync_module_states: false\n  fsdp_cpu_ram_efficient_loading: true\n",
            "needs fsdp_sync_module_states",
        ),
        ("deepspeed --include localhost:0-3 t.py", "", "as a list of GPUs"),
        ("deepspeed --no_ssh t.py", "", "needs --node_rank"),
        (JOB.format("--gpus-per-node=a100:4") + "torchrun --nproc_per_node $SLURM_GPUS_PER_NODE t.py", "", "a100:4"),
        (JOB.format("--ntasks=16") + "srun --ntasks-per-node=1 torchrun --nnodes 2 t.py", "", "8 times on each"),
        (JOB.format("--ntask-per-node=1") + "torchrun t.py", "", "no option --ntask-per-node"),
        (JOB.format("--gpus=$N") + "N=4\ntorchrun t.py", "", "does not expand $N"),
    ],
)
def test_what_the_launchers_refuse(analyze, script, config, cause):
    assert any(cause in one["message"] for one in analyze(script, files={"c.yaml": config})["findings"])


@pytest.mark.parametrize(
    "script",
    [
        "accelerate launch -qm pkg.train",
        "torchrun -m pkg.train -- --run=x",
        "#SBATCH --gres=gpu:a100:2,gpu:v100:2,tmp:10G\ntorchrun --nproc_per_node 4 t.py",
    ],
)
def test_what_the_launchers_accept(analyze, script):
    assert analyze(script).rules() == []
