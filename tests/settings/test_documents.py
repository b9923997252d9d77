import contextlib
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from analyzer.errors import InputError
from analyzer.settings.documents import (
    MalformedDocument,
    entries,
    flatten,
    read_document,
    read_json,
    read_yaml,
    repeated_keys,
)
from analyzer.source import HOLE, Source
from analyzer.values import plain

quick = settings(derandomize=True, deadline=None, max_examples=150)
keys = st.text("abé😀_", min_size=1, max_size=4)
scalars = st.none() | st.booleans() | st.integers(-(2**62), 2**62) | st.floats(-1e9, 1e9)
scalars |= st.text("a1 :#'\"\\\n{,é😀") | st.sampled_from(["1e-6", "no", "null", "010"])
trees = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=8)
mappings = st.dictionaries(keys, trees, max_size=4)
newlines = st.sampled_from(["\n", "\r\n"])


def keyed(value):
    yield from entries(value).items()
    for item in value.data if isinstance(value.data, list) else entries(value).values():
        yield from keyed(item)


def assert_at_their_keys(document, text):
    for key, value in keyed(document):
        span = value.spans[0]
        rest = text.split("\n")[span.line - 1][span.column - 1 :]
        assert rest.lstrip('"').startswith((key, "".join(key.partition("😀")[:1]) + "\\U"))


@quick
@given(mappings, st.sampled_from([None, 2, "\t"]), newlines)
def test_json_agrees_with_the_json_module(data, indent, newline):
    text = json.dumps(data, indent=indent, ensure_ascii=False).replace("\n", newline)
    document = read_json(Source("a.json", text))
    assert plain(document) == data
    assert_at_their_keys(document, text)


@quick
@given(mappings, st.sampled_from([False, True, None]), newlines)
def test_yaml_agrees_with_pyyaml(data, flow, newline):
    text = yaml.safe_dump(data, default_flow_style=flow, allow_unicode=True).replace("\n", newline)
    document = read_yaml(Source("a.yaml", text))
    assert plain(document) == yaml.safe_load(text)
    assert_at_their_keys(document, text)


@pytest.mark.parametrize(
    "scalar",
    ["1e-6", "1.0e-6", "NO", "on", "~", "010", "-010", "08", "0x1F", "0b11", "1_000", "1__0", "1:30", "+1", "1."],
)
def test_yaml_scalars_have_pyyamls_types(scalar):
    read, expected = plain(read_yaml(Source("a.yaml", f"a: {scalar}")))["a"], yaml.safe_load(f"a: {scalar}")["a"]
    assert (read, type(read)) == (expected, type(expected))


def test_merges_and_duplicates_agree_with_pyyaml():
    text = "a: &a {x: 1, y: 1}\nb: &b {x: 2, z: 2}\nc:\n  y: 0\n  <<: [*a, *b]\n  y: 3\n"
    assert plain(read_yaml(Source("a.yaml", text))) == yaml.safe_load(text)


@quick
@given(st.text("a1:-[]{},\"'&*!|>#?\\ \t\r\n\x85\u2028\x07" + HOLE), st.sampled_from(["a.json", "a.yaml"]))
def test_any_text_is_read_or_refused(text, path):
    with contextlib.suppress(InputError):
        assert read_document(Source(path, text)).spans[0].path == path


@pytest.mark.parametrize("separator", ["\u2028", "\x85", "\r"])
def test_lines_are_counted_at_newlines_only(separator):
    document = read_yaml(Source("a.yaml", f"a: 'x{separator}  y'\nb: 1\nc: 2\n", first_line=5))
    assert entries(document)["b"].spans[0][1:5] == (6, 1, 6, 5)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.yaml", "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))),
        ("a.yaml", "a: &a [*a]"),
        ("a.yaml", "[" * 100 + "]" * 100),
        ("a.json", "[" * 100 + "]" * 100),
        ("a.json", "[" * 100_000 + "]" * 100_000),
    ],
    ids=["aliases", "cycle", "deep yaml", "deep json", "deeper json"],
)
def test_limits_are_named(path, text):
    with pytest.raises(InputError, match="past the limit"):
        read_document(Source(path, text))


def test_very_deep_yaml_is_refused():
    with pytest.raises(InputError):
        read_yaml(Source("a.yaml", "[" * 100_000))


@pytest.mark.parametrize(
    ("path", "text", "line", "cause"),
    [
        ("a.yaml", "a:\n\tb: 1\n", 2, "indented with a tab"),
        ("a.yaml", "a: 1\n---\nb: 2\n", 2, "more than one document"),
        ("a.yaml", "a: 1\nb: c: d\n", 2, "mapping values are not allowed"),
        ("a.yaml", "é: 1\nb: \x1b[0m\n", 2, "characters are not allowed"),
        ("A.JSON", '{\n"a": 1\n"b": 2}', 3, "expecting ',' delimiter"),
        ("a.json", "", 1, "expecting value"),
    ],
)
def test_a_malformed_document_names_line_and_cause(path, text, line, cause):
    with pytest.raises(MalformedDocument, match=cause) as caught:
        read_document(Source(path, text))
    assert caught.value.span.line == line


def test_tags_construct_nothing():
    assert plain(read_yaml(Source("a.yaml", "---\na: !!python/object/apply:int ['1']\n...\n"))) == {"a": ["1"]}


@pytest.mark.parametrize("path", ["a.json", "a.yaml"])
@pytest.mark.parametrize("hole", [HOLE, f"{HOLE}{HOLE}", f"{HOLE}00", f"1{HOLE}", f'"x{HOLE}"'])
def test_what_the_script_fills_in_is_unknown(path, hole):
    flat = flatten(read_document(Source(path, f'{{"a": {{"b": {hole}, "c": 2}}, "d": {{}}}}')))
    assert {key: value.known for key, value in flat.items()} == {"a.b": False, "a.c": True, "d": True}


def test_a_config_past_the_limit_leaves_the_other_runs_analyzed(analyze):
    script = "accelerate launch --config_file big.yaml train.py\ntorchrun --nproc_per_node 2 train.py\n"
    report = analyze(script, files={"big.yaml": "".join(f"key{number}: 1\n" for number in range(40_000))})
    assert [run["plan"]["world_size"]["value"] for run in report["runs"]] == [None, 2]
    assert "20,000 entries" in report.finding("bad-launcher-config")["message"]
    assert report.rules("error") == []


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.yaml", "x:\n  - b: 1\n    c: 2\n    b: 3\n"), ("a.json", '{"x": [{\n"b": 1,\n"c": 2,\n"b": 3}]}')],
)
def test_a_repeated_key_keeps_its_last_value_and_both_lines(name, text):
    ((key, value),) = repeated_keys(read_document(Source(name, text)))
    assert (key, value.data, [span.line for span in value.spans]) == ("b", 3, [4, 2])


def test_a_key_that_replaces_a_merged_one_is_not_repeated():
    assert list(repeated_keys(read_document(Source("a.yaml", "a: &a {b: 1}\nc:\n  <<: *a\n  b: 2\n")))) == []
