"""Job files of the platforms that only hold a command."""

import pytest

LAUNCH = "torchrun --nproc_per_node 2 train.py"


@pytest.mark.parametrize(
    ("job", "is_missing"),
    [
        (f"type: task\ncommands:\n  - {LAUNCH}\n", True),
        (f"type: task\nworking_dir: src\ncommands:\n  - {LAUNCH}\n", False),
        (f"code: src\ncompute: azureml:gpus\ncommand: {LAUNCH}\n", False),
    ],
)
def test_a_job_may_start_in_a_folder_of_its_own(write, command, job, is_missing):
    folder = write({".git/HEAD": "", "job.yaml": job, "src/train.py": ""})
    assert ("file-not-in-repository" in command("job.yaml", folder=folder).out) == is_missing
