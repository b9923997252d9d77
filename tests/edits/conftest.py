import subprocess

import pytest


@pytest.fixture(scope="session")
def arguments_in_bash():
    """What real bash passes to torchrun, for each launch of a script that the test wrote."""

    def run(folder, name="train.sh"):
        stub = f'torchrun() {{ printf "%s\\0" "$@"; printf "\\1"; }}; . ./{name}'
        done = subprocess.run(["bash", "-c", stub], cwd=folder, capture_output=True, text=True, check=False)
        return [launch.split("\0")[:-1] for launch in done.stdout.split("\1")[:-1]]

    return run
