"""Run folders through the command. The binary files are those of real runs, or are built from their formats."""

import json
import os
import random
import shutil
import struct
import time
import zlib
from pathlib import Path

import pytest

CASES = Path(__file__).parents[3] / "fixtures" / "cases"
RUN = "wandb/run-20250101_000000-abc"
CONFIG = {
    "per_device_train_batch_size": 4,
    "gradient_accumulation_steps": 2,
    "num_train_epochs": 1,
    "logging_steps": 10,
}
LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n"


def state(step, total, **closing):
    history = [{"step": step, "loss": 1.0}, *([{"step": step, **closing}] if closing else [])]
    return json.dumps({"global_step": step, "log_history": history, "max_steps": total})


def wandb_config(settings):
    return "".join(f"{key}:\n  value: {value}\n" for key, value in settings.items())


def summary_of(run):
    return run["outcome"], *(run["observed"].get(name, {}).get("value") for name in ("last_step", "total_steps"))


@pytest.fixture
def trainer_output(tmp_path):
    return shutil.copytree(CASES / "folder-trainer-output" / "out" / "sft", tmp_path / "out")


def test_each_fact_names_its_file(analyze, trainer_output):
    observed = analyze(None, "out").run["observed"]
    paths = {name: observed[name]["locations"][0]["path"] for name in ("world_size", "total_steps")}
    assert paths == {"world_size": "out/training_args.bin", "total_steps": "out/trainer_state.json"}


@pytest.mark.parametrize("content", [LFS, "", "PK\3\4 cut", '{"global_step": 6'])
@pytest.mark.parametrize("name", ["training_args.bin", "trainer_state.json"])
def test_a_damaged_file_is_named_and_the_rest_is_read(analyze, trainer_output, name, content):
    report = analyze(None, "out", files={f"out/{name}": content})
    assert f"out/{name}" in report.finding("record-unreadable")["message"]
    assert (summary_of(report.run), report.plan("samples_per_step")) == (("finished", 64, 64), 32)


def test_damage_anywhere_is_no_fault_of_ours(command, trainer_output):
    chance = random.Random(0)
    paths = [path for path in trainer_output.rglob("*") if path.suffix in (".bin", ".json", ".0") and path.is_file()]
    for path in sorted(paths) * 3:
        whole = path.read_bytes()
        at = chance.randrange(len(whole))
        path.write_bytes(whole[:at] + chance.choice([b"", chance.randbytes(3) + whole[at + 3 :]]))
        assert command("out", folder=trainer_output.parent).status in (0, 1), (path, at)
        path.write_bytes(whole)


def test_a_folder_with_nothing_readable_is_bad_input(write, command):
    result = command("out", folder=write({"out/trainer_state.json": LFS}))
    assert (result.status, "Git LFS" in result.err) == (2, True)


def test_only_the_newest_whole_checkpoint_counts(analyze):
    files = {f"out/checkpoint-{step}/trainer_state.json": state(step, 500) for step in (90, 200)}
    files |= {"out/checkpoint-90/trainer_state.json": "damaged", "out/checkpoint-300/model.safetensors": ""}
    report = analyze(None, "out", files=files)
    assert (summary_of(report.run), report.run["job"]["checkpoint"]) == (("incomplete", 300, 500), 200)
    assert report.rules() == []


def test_a_final_state_gives_way_to_a_later_attempt(analyze, write):
    files = {
        "out/trainer_state.json": state(100, 100, train_runtime=9.0),
        "out/trainer_log.jsonl": '{"current_steps": 20, "total_steps": 100, "loss": 1.0, "epoch": 0.2}\n',
    }
    os.utime(write(files) / "out/trainer_state.json", (time.time() - 86400,) * 2)
    assert summary_of(analyze(None, "out").run) == ("incomplete", 20, 100)


def test_a_run_that_stopped_early_says_so(write, command):
    folder = write({"out/trainer_state.json": state(60, 100, train_runtime=9.0)})
    assert "stopped early, without an error, at step 60 of 100" in command("out", folder=folder).out


def test_a_nested_run_is_left_out_unless_runs_are_asked_for(analyze):
    files = {"out/trainer_state.json": state(160, 160), "out/other/trainer_state.json": state(191, 191)}
    assert [summary_of(run)[1] for run in analyze(None, "out", files=files)["runs"]] == [160]
    assert [summary_of(run)[1] for run in analyze(None, "--runs", "out")["runs"]] == [160, 191]


def test_a_log_in_an_output_folder_joins_it_only_if_it_is_that_runs(analyze):
    oom = "torch.OutOfMemoryError: CUDA out of memory.\n"
    files = {
        "out/checkpoint-50/trainer_state.json": state(50, 100),
        "out/slurm-1.out": f" 15%|#| 15/100 [00:15<01:25, 1.00s/it]\n{oom}",
        "out/slurm-2.out": " 70%|#| 70/100 [01:10<00:30, 1.00s/it]\n",
    }
    runs = analyze(None, "out", files=files)["runs"]
    assert [summary_of(run) for run in runs] == [("incomplete", 70, 100), ("crashed", 15, 100)]


def test_a_repository_is_checked_for_its_scripts_and_not_its_old_runs(analyze):
    files = {
        "run.sh": "torchrun --nproc_per_node 2 train.py --per_device_train_batch_size 4",
        "train.py": "",
        "checkpoint-5/trainer_state.json": state(5, 9),
        "old.log": "torch.OutOfMemoryError: CUDA out of memory.\n",
    }
    assert [(run["path"], run["outcome"]) for run in analyze(None, ".", files=files)["runs"]] == [("run.sh", None)]
    assert "out-of-memory" in analyze(None, "--runs", ".").rules()


@pytest.mark.parametrize(("gpus", "processes"), [(1, 1), (8, None)])
def test_wandbs_gpu_count_is_the_hosts_and_its_step_is_no_training_step(write, command, gpus, processes):
    metadata = {"email": "ada@example.org", "host": "ada-box", "gpu_count": gpus}
    files = {
        f"{RUN}/files/config.yaml": wandb_config(CONFIG | {"logging_dir": "runs/Jan01_ada-box", "_wandb": metadata}),
        f"{RUN}/files/wandb-metadata.json": json.dumps(metadata),
        f"{RUN}/files/wandb-summary.json": '{"_step": 3, "train/global_step": 40}',
    }
    folder = write(files)
    run = json.loads(command("wandb", "--format", "json", folder=folder).out)["runs"][0]
    assert (run["plan"]["world_size"]["value"], run["observed"]["last_step"]["value"]) == (processes, 40)
    assert "ada" not in command("wandb", "--show-settings", folder=folder).out.replace("metadata", "")


def test_the_closing_rates_give_the_batch_and_the_total(analyze):
    # 3,190 rows in 100 steps of 32 and 50 seconds.
    rates = {"train_runtime": 50.0, "train_samples_per_second": 63.8, "train_steps_per_second": 2.0}
    summary = json.dumps({"train/global_step": 100, "train/epoch": 1.0, **rates})
    files = {f"{RUN}/files/config.yaml": wandb_config(CONFIG), f"{RUN}/files/wandb-summary.json": summary}
    report = analyze(None, RUN, files=files)
    assert (report.plan("world_size", "samples_per_step"), summary_of(report.run)) == ([4, 32], ("finished", 100, 100))


def test_a_killed_wandb_run_has_its_config_in_the_debug_log_and_a_stale_bar(analyze):
    records = "".join(f"{{'loss': 1.0, 'learning_rate': 1e-05, 'epoch': {index / 50}}}\n" for index in range(1, 31))
    files = {
        f"{RUN}/logs/debug.log": f"INFO [wandb_run.py:1] config_cb None None {CONFIG | {'limit': float('inf')}}\n",
        f"{RUN}/files/output.log": f"  1%|#| 5/500 [00:05<08:15, 1.00s/it]\n{records}",
    }
    assert summary_of(analyze(None, RUN, files=files).run) == ("incomplete", 300, 500)


@pytest.mark.parametrize(
    ("code", "printed", "outcome"),
    [(0, "done", "finished"), (1, "done", "crashed"), (0, "Detected KeyboardInterrupt, attempting", "crashed")],
)
def test_wandbs_exit_code(analyze, code, printed, outcome):
    files = {
        f"{RUN}/logs/debug.log": f"INFO got exitcode: {code}\n",
        f"{RUN}/files/output.log": f"epoch 1\n{printed}\n",
    }
    assert analyze(None, RUN, files=files).run["outcome"] == outcome


def field(number, data):
    def varint(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)

    return varint(number << 3 | 2) + varint(len(data)) + data


def journal(*records):
    """LevelDB's log format: frames that never cross a block of 32 KiB."""
    data = b":W&B\xe1\xbe\0"
    for record in records:
        is_first = True
        while record:
            room = -len(data) % 32768 or 32768
            if room <= 7:
                data += bytes(room)
                continue
            part, record = record[: room - 7], record[room - 7 :]
            kind = bytes([{(True, False): 1, (True, True): 2, (False, True): 3}.get((is_first, bool(record)), 4)])
            data += struct.pack("<IH", zlib.crc32(kind + part), len(part)) + kind + part
            is_first = False
    return data


@pytest.mark.parametrize("cut", [0, 3])
def test_an_offline_wandb_run(analyze, cut):
    def items(values):
        return b"".join(
            field(1, field(1, key.encode()) + field(16, json.dumps(value).encode())) for key, value in values.items()
        )

    data = journal(
        field(5, items(CONFIG | {"notes": "x" * 70_000})),
        field(2, items({"train/global_step": 52, "_step": 5})),
        field(13, field(3, b"KeyError: 'text'\n")),
        field(13, field(3, b"\n")),
    )
    report = analyze(None, "wandb", files={"wandb/offline-run-20250101_000000-a/run-a.wandb": data[: len(data) - cut]})
    assert (summary_of(report.run), report.plan("grad_accumulation_steps")) == (("crashed", 52, None), 2)
    assert report.rules() == ["run-crashed", *["record-unreadable"] * bool(cut)]


def test_swifts_files(analyze):
    closing = {"train_runtime": 9.0, "epoch": 1.0, "global_step/max_steps": "438/438"}
    files = {
        "out/args.json": json.dumps(
            CONFIG | {"swift_version": "3.5.0", "global_world_size": 2, "dataloader_drop_last": False}
        ),
        "out/logging.jsonl": json.dumps(closing) + "\n",
        "out/trainer_state.json": state(400, 438),
    }
    report = analyze(None, "out", files=files)
    assert (report.run["framework"], report.plan("samples_per_step")) == ("ms-swift", 16)
    assert summary_of(report.run) == ("finished", 438, 438)


def test_llama_factorys_prediction_is_no_training(analyze):
    files = {"out/trainer_log.jsonl": '{"current_steps": 50, "total_steps": 50, "percentage": 100.0}\n'}
    assert summary_of(analyze(None, "out", files=files).run) == ("incomplete", None, None)


def test_lightnings_metrics_count_from_zero_and_may_be_cut(analyze):
    files = {"lightning_logs/version_0/metrics.csv": "\ufeffloss,step,epoch\r\n1.0,49,0\r\n0.9,99,1\r\n0.8,1"}
    report = analyze(None, "lightning_logs", files=files)
    assert (report.observed("last_step"), report.rules("note")) == (100, ["record-unreadable"])


def test_hydras_folder(analyze):
    config = (
        "data:\n  train_batch_size: 32\n  micro_batch_size_per_gpu: 4\n  length: ${x}\ntrainer:\n  total_epochs: 6\n"
    )
    files = {"job/.hydra/config.yaml": config, "job/sft.log": "[Rank 0] Saved model to /c/global_step_372/model.pt\n"}
    report = analyze(None, "job", files=files)
    assert (report.run["framework"], report.plan("samples_per_step"), report.observed("last_step")) == (
        "verl-sft",
        32,
        372,
    )


def test_a_nan_gradient_in_a_saved_history(analyze):
    history = [{"step": step, "loss": 0.0, "grad_norm": 1.0 if step < 3 else float("nan")} for step in range(1, 9)]
    files = {"trainer_state.json": json.dumps({"global_step": 8, "log_history": history, "max_steps": 9})}
    assert analyze(None, "trainer_state.json", files=files).rules() == ["nan-loss"]


def test_a_projects_own_hparams_make_no_run_folder(analyze):
    files = {"exp/hparams.yaml": "lr: 1\n", "exp/run.sh": "torchrun train.py --per_device_train_batch_size 4"}
    assert [run["path"] for run in analyze(None, "exp", files=files)["runs"]] == ["exp/run.sh"]
