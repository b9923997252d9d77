"""A closed pipe and Ctrl-C end quietly."""

import os
import signal
import subprocess
import sys

from tests.repository import BROKEN

COMMAND = (sys.executable, "-m", "analyzer")


def test_a_closed_pipe_keeps_the_status(write):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "a.sh"], cwd=write({"a.sh": BROKEN}), stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_ctrl_c(tmp_path):
    os.mkfifo(pipe := tmp_path / "train.log")
    process = subprocess.Popen(
        [*COMMAND, pipe], stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    # This returns once the command has begun to read.
    with pipe.open("wb"):
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1].strip(), process.returncode) == (b"", 130)
