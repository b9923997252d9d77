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


def test_the_other_processes_end_when_the_first_is_killed():
    program = (
        "import os, time\n"
        "from analyzer.pipeline.parallel import in_processes\n"
        "os.sched_getaffinity = lambda _: {0, 1}\n"
        "def work(_): print('working', flush=True); time.sleep(120)\n"
        "list(in_processes(work, ['a.sh'] * 200, print))\n"
    )
    process = subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE)
    assert process.stdout.readline().startswith(b"working")
    process.terminate()
    # The pipe closes only when every process that holds it has ended.
    process.communicate(timeout=60)
    assert process.returncode == -signal.SIGTERM
