import os
import threading

from analyzer import files


def test_a_pipe_that_nobody_writes_to_is_empty(command, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_WAIT_FOR_WRITER_SECONDS", 0)
    os.mkfifo(tmp_path / "pipe")
    result = command("pipe", folder=tmp_path)
    assert (result.status, result.err) == (2, "analyze: pipe is empty.\n")


def test_a_pipe_is_read_when_its_writer_comes(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_WAIT_FOR_WRITER_SECONDS", 60)
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Timer(0.05, pipe.write_text, ["python train.py"]).start()
    assert files.DiskFiles().read(str(pipe)).text == "python train.py"
