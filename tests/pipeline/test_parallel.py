import os

import pytest

from analyzer.pipeline import parallel

GRPO = "torchrun --nproc_per_node {} grpo.py --per_device_train_batch_size 1 --num_generations 4\n"
RECIPE = "model_name_or_path: m\nstage: sft\nfinetuning_type: lora\ndataset: d\nper_device_train_batch_size: 2\n"


@pytest.fixture
def project(write):
    files = {f"runs/{index:02}.sh": GRPO.format(index % 8 + 1) for index in range(110)}
    files |= {f"recipes/{index:02}.yaml": RECIPE for index in range(110)}
    return write(
        files
        | {
            "a.sh": "llamafactory-cli train recipes/07.yaml\n",
            "b.sh": "# analyze: ignore[invalid-value]\n" + GRPO.format(4),
            "z.sh": "deepspeed --num_gpus 2 train.py --deepspeed ds.json --per_device_train_batch_size 4\n",
            "ds.json": '{"train_batch_size": "auto"}',
            "analyze.toml": 'gpus = 8\nignore = ["gpu-list-ignored"]\n'
            '[files."runs/5*"]\nignore = ["batch-not-divisible"]\n',
        }
    )


@pytest.fixture
def cores(monkeypatch):
    return lambda count: monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(count)), raising=False)


@pytest.mark.parametrize("form", ["json", "text"])
def test_several_processes_give_what_one_gives(project, command, cores, form):
    cores(1)
    alone = command(".", "--format", form, folder=project)
    cores(3)
    assert parallel.process_count(110) == 3
    assert command(".", "--format", form, folder=project) == alone
    assert "batch-not-divisible" in alone.out


def test_a_file_that_another_process_read_is_not_overwritten(project, command, cores):
    cores(3)
    assert command(".", "--output", "ds.json", folder=project).status == 2
