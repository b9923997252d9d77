import csv
import gzip
import io
import json
import lzma
import sys

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analyzer.context import Context
from analyzer.data import formats, streams
from analyzer.data.errors import Damaged
from analyzer.data.json_rows import count_json
from analyzer.data.rows import count_rows
from analyzer.files import DiskFiles, Workspace
from analyzer.source import Span
from analyzer.values import Origin, Value

SPAN = Span("train.sh", 3, 1, 3, 9)
ROW = b'{"text": "a"}\n'
quick = settings(derandomize=True, deadline=None, max_examples=150)


@pytest.fixture
def count(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workspace = Workspace(Context(DiskFiles()), "train.sh")

    def count(path, files, progress=None):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content)
        return count_rows(Value(path, spans=(SPAN,), key="train_file"), workspace, progress)

    return count


def parquet(rows):
    sink = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"n": range(rows)}), sink, row_group_size=4)
    return sink.getvalue()


def arrow(rows):
    sink, table = io.BytesIO(), pyarrow.table({"n": range(rows)})
    with pyarrow.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=4)
    return sink.getvalue()


def cut(data, size):
    return iter([data[start : start + size] for start in range(0, len(data), size)])


@pytest.mark.parametrize(
    ("name", "content", "rows"),
    [
        ("a.jsonl", ROW * 3, 3),
        ("a.jsonl", ROW, 1),
        ("a.jsonl", ROW + ROW.strip() + ROW + b'{"a": "}{"}', 4),
        ("a.csv", b'a\n""\n  \nx\n', 2),
        ("a.jsonl", b'{"messages": [1]}\n', 1),
        ("A.JSONL", b'\xef\xbb\xbf{"a": 1}\r\n\r\n  {"a": 2}', 2),
        ("a.json", ROW * 4, 4),
        ("a.json", b'[\n {"a": "],{"},\n {"a": [1, 2]}\n]\n', 2),
        ("a.json", b"[ ]", 0),
        ("a.json", b'{\n"a": 1\n}\n{\n"a": 2\n}', 2),
        ("a.jsonl.gz", gzip.compress(ROW * 5, mtime=0), 5),
        ("a.jsonl.xz", lzma.compress(ROW * 5), 5),
        ("a.csv", b'a,b\r\n1,"x\r\ny"\r\n\r\n2,5" nail', 2),
        ("a.csv", b'a\n"' + b"x" * 200_000 + b'"\n', 1),
        ("a.tsv", b'a\tb\n1\t"x\ny"\n', 1),
        ("a.txt", b"one\n\nthree", 3),
        ("a.parquet", parquet(11), 11),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_counts_a_file(count, name, content, rows):
    found = count(name, {name: content})
    assert (found.rows.data, found.findings) == (rows, ())
    assert (found.rows.origin, found.rows.unit, found.rows.spans) == (Origin.COUNTED, "rows", (SPAN,))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl", ROW * 2 + b'{"text": "b', "line 3 is not a whole JSON object"),
        ("a.json", b'[{"a": 1}, {"a": "b', "it is cut short"),
        ("a.json", b'[{"a": 1}, {"a": 2}', "it is cut short"),
        ("a.json", b'[{"a": 1}, {"a": 2},]', "it is not valid JSON after row 2"),
        ("a.json", b"[" * 100_000, "it is not valid JSON after row 0"),
        ("a.json", b"<html>Not found</html>", "it is not JSON"),
        ("a.json", b"", "it is empty"),
        ("a.csv", "a,b\n1,2\n".encode("utf-16"), "it is not UTF-8 text"),
        ("a.csv", b'a,b\n1,"x\n2,y\n', "a quote in it is never closed"),
        ("a.jsonl.gz", gzip.compress(ROW * 50, mtime=0)[:-9], "the archive is cut short or damaged"),
        ("a.parquet", parquet(9)[:-20], "it is cut short or is not a Parquet file"),
        ("a.parquet", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "it is a Git LFS pointer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_gets_a_note(count, name, content, cause):
    found = count(name, {name: content})
    [note] = found.findings
    assert (found.rows.known, found.rows.needs) == (False, ("--dataset-size",))
    assert f"{name} were not counted: {cause}" in note.message
    assert note.locations[0].span == SPAN


@pytest.mark.parametrize(
    ("path", "files"),
    [
        ("org/name", {}),
        ("a.bin", {"a.bin": b"\0"}),
        ("a.json", {"a.json": b'{\n"data": [{"a": 1}, {"a": 2}]}'}),
        ("a.jsonl", {"a.jsonl": b"[1]\n[2]\n"}),
        ("d", {"d/test.jsonl": ROW}),
        ("d", {"d/train.jsonl": ROW, "d/d.py": b""}),
        ("d", {"d/train.jsonl": ROW, "d/train.csv": b"a\n1\n"}),
        ("d", {"d/train.jsonl": ROW, "d/README.md": b"---\nconfigs:\n- config_name: small\n---\n"}),
    ],
)
def test_what_only_the_script_can_load_is_unknown_and_gets_no_note(count, path, files):
    found = count(path, files)
    assert (found.rows.known, found.rows.needs, found.findings) == (False, ("--dataset-size",), ())


@pytest.mark.parametrize(
    ("files", "rows"),
    [
        ({"train.jsonl": 2, "test.jsonl": 3}, 2),
        ({"my_train_1.jsonl": 2, "training.jsonl": 3, "dev.jsonl": 7, "extra.jsonl": 20}, 5),
        ({"train/a.jsonl": 2, "train/b.jsonl": 3, "test/a.jsonl": 7, "train.jsonl": 20}, 5),
        ({"data/train-00000-of-00002.jsonl": 2, "data/train-00001-of-00002.jsonl": 3, "train.jsonl": 20}, 5),
        ({"a.jsonl": 2, "constraint.jsonl": 3, ".hidden.jsonl": 7}, 5),
    ],
)
def test_picks_a_folders_train_split(count, files, rows):
    contents = {f"d/{name}": ROW * size for name, size in files.items()}
    assert count("d", {**contents, "d/README.md": b"# Data\n"}).rows.data == rows


SAVED = {
    "d/dataset_dict.json": b'{"splits": ["train"]}',
    "d/train/state.json": b'{"_data_files": [{"filename": "0.arrow"}, {"filename": "1.arrow"}]}',
    "d/train/dataset_info.json": b'{"splits": {"train": {"num_examples": 999}}}',
    "d/train/0.arrow": arrow(10),
}


def test_a_saved_dataset_is_counted_as_it_is_now(count):
    assert count("d", {**SAVED, "d/train/1.arrow": arrow(3)}).rows.data == 13


@pytest.mark.parametrize(
    ("files", "cause"), [({}, "1.arrow is missing"), ({"d/train/1.arrow": arrow(9)[:-30]}, "1.arrow is cut short")]
)
def test_a_saved_dataset_with_a_bad_shard(count, files, cause):
    assert cause in count("d", SAVED | files).findings[0].message


def test_a_list_of_files_is_summed(count):
    files = {"a.jsonl": ROW * 2, "b.jsonl": ROW * 3}
    assert count([Value("a.jsonl"), Value("b.jsonl")], files).rows.data == 5
    assert not count([Value("a.jsonl"), Value("absent.jsonl")], files).rows.known


def test_parquet_without_pyarrow(count, monkeypatch):
    content = parquet(3)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert count("a.parquet", {"a.parquet": content}).rows.needs == ("--dataset-size", "pyarrow installed")


def test_reports_progress_and_reads_a_file_once(count, monkeypatch):
    monkeypatch.setattr(formats, "CHUNK_BYTES", 70)
    calls = []
    for _ in range(2):
        count("a.jsonl", {"a.jsonl": ROW * 10}, lambda *call: calls.append(call))
    assert calls == [("a.jsonl", 70, 140), ("a.jsonl", 140, 140)]


def test_a_row_past_the_limit_names_it(monkeypatch):
    monkeypatch.setattr(streams, "MAX_ROW_BYTES", 10)
    with pytest.raises(Damaged, match="the limit"):
        list(streams.whole_lines(cut(b"x" * 50, 4)))


scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text('a"\\]},\né😀', max_size=8)
items = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text("k"), inner), max_leaves=6)


@quick
@given(st.lists(items), st.sampled_from([None, 2]), st.booleans(), st.integers(1, 80))
def test_an_array_has_its_length_wherever_the_chunks_end(rows, indent, is_ascii, size):
    assert count_json(cut(json.dumps(rows, indent=indent, ensure_ascii=is_ascii).encode(), size)) == len(rows)


@quick
@given(st.lists(items), st.integers(1, 80), st.data())
def test_an_array_cut_anywhere_is_damaged(rows, size, data):
    text = json.dumps(rows).encode()
    with pytest.raises(Damaged):
        count_json(cut(text[: data.draw(st.integers(0, len(text) - 1))], size))


@quick
@given(st.lists(items, min_size=2), st.sampled_from(["\n", "\r\n", "\n\n"]), st.integers(1, 80))
def test_json_lines_wherever_the_chunks_end(rows, newline, size):
    assert count_json(cut(newline.join(json.dumps({"a": row}) for row in rows).encode(), size)) == len(rows)


@quick
@given(st.text("a\r\n"), st.integers(1, 5))
def test_text_has_the_lines_that_python_reads(text, size):
    assert streams.count_lines(cut(text.encode(), size)) == len(io.StringIO(text, newline=None).readlines())


@quick
@given(st.lists(st.tuples(st.text('a",\r\n'), st.text("bé"))), st.integers(1, 9))
def test_csv_has_the_rows_that_were_written(rows, size):
    text = io.StringIO(newline="")
    csv.writer(text).writerows([("a", "b"), *rows])
    assert formats.count_table(cut(text.getvalue().encode(), size), ",") == len(rows)
