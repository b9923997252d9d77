import bz2
import gzip
import io
import lzma
import os
import random

import pytest
from xopen import xopen

from analyzer.errors import InputError
from analyzer.logs.model import LogPattern
from analyzer.logs.reader import stream
from analyzer.logs.scan import scan

STEP = LogPattern("step", "step ", r"step (?P<step>\d+) ")
TEXT = "".join(f"step {step} {step**7:x}\n" for step in range(1, 5001)).encode()


def last_step(log):
    return int(log.last("step").groups["step"])


@pytest.mark.parametrize("data", [b"", b"\n \r\n\t\n", b"\xef\xbb\xbf", gzip.compress(b"", mtime=0)])
def test_empty(read, data):
    with pytest.raises(InputError, match=r"train\.log is empty"):
        read(data)


@pytest.mark.parametrize(
    "data",
    [
        random.Random(0).randbytes(4000),
        bytes(100_000),
        b"\0\1\2",
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\1\0",
        "step 1 of 2\n".encode("utf-16-le"),
        gzip.compress(random.Random(0).randbytes(4000)),
    ],
    ids=range(6),
)
def test_not_text(read, data):
    with pytest.raises(InputError, match="binary file, or UTF-16 without a byte order mark"):
        read(data)


def test_stray_bytes_and_a_hole(read):
    log = read(b"caf\xe9 \xff\n" + bytes(3000) + b"step 1 done\n", STEP)
    assert (log.last("step").text, log.last("step").span.line) == ("step 1 done", 2)


def test_gzip_of_several_members(read):
    log = read(gzip.compress(TEXT) + gzip.compress(b"step 5001 \xe2\x9c\x93\n"), STEP)
    assert (last_step(log), log.last("step").span.line, log.cut_short) == (5001, 5001, "")


def test_truncated_gzip_gives_what_was_read(read):
    archive = gzip.compress(TEXT)
    log = read(archive[: len(archive) // 2], STEP)
    assert 2000 < last_step(log) < 3000
    assert "cut off" in log.cut_short


def test_damaged_gzip(read):
    with pytest.raises(InputError, match="damaged archive"):
        read(b"\x1f\x8b" + b"nonsense" * 9)


def test_decompressed_size_is_limited(read, monkeypatch):
    monkeypatch.setattr(stream, "MAX_DECOMPRESSED_BYTES", 20_000)
    log = read(gzip.compress(TEXT), STEP)
    assert last_step(log) < 5000
    assert "limit" in log.cut_short


def test_pipe():
    reading, writing = os.pipe()
    os.write(writing, gzip.compress(TEXT[:9000]))
    os.close(writing)
    with open(reading, "rb", buffering=0) as pipe:
        assert scan("-", pipe, [STEP]).first("step").text == "step 1 1"


def test_progress_counts_stored_bytes():
    archive, seen = gzip.compress(TEXT), []
    scan("train.log.gz", io.BytesIO(archive), [], seen.append)
    assert seen == sorted(seen)
    assert seen[-1] == len(archive)


def test_an_archive_that_shrank_too_far_is_cut_early(read, monkeypatch):
    monkeypatch.setattr(stream, "MAX_REPETITIVE_BYTES", 20_000)
    assert not read(gzip.compress(TEXT), STEP).cut_short
    assert "200 times its size" in read(gzip.compress(b"again\n" * 10**7), STEP).cut_short


def zstandard(data):
    stored = io.BytesIO()
    with xopen(stored, "wb", format="zst", threads=0) as archive:
        archive.write(data)
    return stored.getvalue()


@pytest.mark.parametrize("compress", [bytes, gzip.compress, lzma.compress, bz2.compress, zstandard])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_every_archive_and_encoding_gives_the_same_text(compress, encoding, monkeypatch):
    # An odd size cuts characters in two.
    monkeypatch.setattr(stream, "CHUNK_BYTES", 4099)
    text = TEXT.decode().replace("step", "步 🍐")
    log = stream.LogStream("train.log", io.BytesIO(compress(f"\ufeff{text}".encode(encoding))), None)
    assert (b"".join(log.chunks()).decode(), log.cut_short) == (text, "")


@pytest.mark.parametrize("compress", [lzma.compress, bz2.compress, zstandard])
def test_any_archive_that_is_cut_off_says_so(read, compress):
    assert "cut off" in read(compress(TEXT * 12)[:-4], STEP).cut_short
