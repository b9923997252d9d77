import contextlib
import io
import os
import re
import tracemalloc
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analyzer.errors import InputError
from analyzer.logs import scan
from analyzer.logs.model import Death, LogPattern, Stage
from analyzer.logs.progress import bars
from analyzer.logs.reader import search, stream
from benchmarks.make_log import MODES, STEPS_AN_ATTEMPT, TOTAL_STEPS, write_log

fuzz = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", "60")), derandomize=True, deadline=None)
PATTERNS = (
    LogPattern("record", "'learning_rate'", r"'epoch': (?P<epoch>[\d.]+)", Stage.STEP, counted=True),
    LogPattern("rate", "_rate': "),
    LogPattern("dump", "config:", following=4),
)
PARTS = (
    "{'loss': 0.5, 'learning_rate': 1e-05, 'epoch': 0.25}",
    "{'loss': nan,",
    "config:",
    "Traceback (most recent call last):",
    '  File "/x/trl-0.15.2-py3.10.egg/a.py", line 1, in f',
    "ValueError: bad,",
    "During handling of the above exception, another exception occurred:",
    "Exception ignored in: x",
    "x.sh: line 3: --a: command not found",
    "dist_world_size=8",
    "  0%|  | 0/9 [00:00<?, ?it/s]",
    " 33%|▌ | 3/9 [00:06<00:12,  2.00s/it]",
    "Map: 100%|█| 9/9 [00:01<00:00, 9.00 examples/s]",
    " 50%|█ | 1/2",
    "Epoch 1 ━━ 1/2 0:00:01 • 0:00:01 0.00it/s",
    *("[rank1]: ", "(A pid=2) ", "> ", "\x1b[A", "\x1b[0m", "**", "`", " ", "答", "│ ", "9" * 30),
)
ENDS = st.sampled_from(["\n", "\n", "\r", "\r\n", "\n\r", "\n\n"])
LINES = st.lists(st.tuples(st.lists(st.sampled_from(PARTS), max_size=3).map("".join), ENDS).map("".join), max_size=60)


@contextlib.contextmanager
def small_blocks(size):
    with (
        mock.patch.multiple(stream, CHUNK_BYTES=size, _SAMPLE_BYTES=4),
        mock.patch.multiple(search, SMALL_BYTES=0, FREQUENT=2),
        mock.patch.object(scan, "BATCH_BLOCKS", 2),
    ):
        yield


def spans(log):
    hits = [hit for found in log.hits.values() for hit in found]
    lines = [line for hit in hits for line in hit.following]
    return [item.span for item in (log, *hits, *lines, *log.bars, *log.crashes, *log.clues, *log.world_sizes)]


@fuzz
@given(LINES, st.integers(300, 900))
def test_block_boundaries_change_nothing(read, lines, size):
    text = "start\n" + "".join(lines) * 2
    with mock.patch.object(search, "SMALL_BYTES", 0):
        whole = read(text, *PATTERNS)
    with small_blocks(size):
        assert read(text, *PATTERNS) == whole


@fuzz
@given(LINES)
def test_spans_are_where_grep_would_find_them(read, lines):
    text = "start\n" + "".join(lines)
    log = read(text, *PATTERNS)
    for span in spans(log):
        assert span.text in text.split("\n")[span.line - 1].split("\r")
        assert 1 <= span.column <= span.end_column <= len(span.text) + 1
    assert log.counts["record"] == sum("'learning_rate'" in line for line in re.split("[\r\n]", text))


@fuzz
@given(st.lists(st.one_of(st.binary(max_size=4), st.sampled_from([*PARTS, "\n", "\r"]).map(str.encode)), max_size=40))
def test_any_bytes_give_a_log_or_a_clear_error(read, parts):
    data = b"".join(parts)
    try:
        log = read(data, *PATTERNS)
    except InputError as error:
        assert str(error).startswith("train.log is ")
    else:
        assert all(span.line <= data.count(b"\n") + 1 for span in spans(log))


@fuzz
@given(st.lists(st.tuples(st.integers(1, 60), st.integers(0, 40), st.booleans()), min_size=1, max_size=6))
def test_skipping_redraws_changes_no_bar(read, draw, stretches):
    text, step = "", 0
    for steps, batches, restarts in stretches:
        step = 0 if restarts else step
        text += "\n" + draw(range(step, step + steps + 1), 500, pace=9)
        text += draw(range(batches + 1), batches, pace=1, under=True) if batches else ""
        step += steps

    def found(read_in_full):
        with mock.patch.object(bars, "READ_IN_FULL", read_in_full):
            return read(text).bars

    for skipped, whole in zip(found(0), found(10**9), strict=True):
        assert skipped._replace(third_last_advance=0) == whole._replace(third_last_advance=0)
        assert skipped.third_last_advance <= whole.third_last_advance


@pytest.mark.parametrize("mode", MODES)
def test_large_log(read, mode):
    out = io.BytesIO()
    error_lines = write_log(out, 6, mode)
    data = out.getvalue()
    with mock.patch.object(stream, "CHUNK_BYTES", 2**16):
        log = read(data, *PATTERNS)
    assert [(crash.kind, crash.span.line) for crash in log.crashes] == [(Death.OUT_OF_MEMORY, n) for n in error_lines]
    assert [(bar.last, bar.total) for bar in log.bars if not bar.nested] == [(STEPS_AN_ATTEMPT, TOTAL_STEPS)] * 2
    records = [number for number, line in enumerate(data.split(b"\n"), 1) if b"'learning_rate'" in line]
    assert [hit.span.line for hit in log.all("record")] == records[:40] + records[-40:]
    assert log.counts["record"] == len(records)


def test_last_hits_of_a_needle_that_stops_halfway(read):
    with small_blocks(2000):
        log = read((PARTS[0] + "\n") * 3000 + "other text\n" * 9000, *PATTERNS)
    assert [hit.span.line for hit in log.all("record")] == [*range(1, 41), *range(2961, 3001)]


def test_a_log_of_nothing_but_one_needle_takes_little_memory(read):
    data = b"%|" * 2**20
    tracemalloc.start()
    try:
        read(data)
        assert tracemalloc.get_traced_memory()[1] < 20 * 2**20
    finally:
        tracemalloc.stop()
