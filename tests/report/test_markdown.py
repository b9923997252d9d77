import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analyzer.diagnosis.change_rules import NAMED_FILE_REMOVED
from analyzer.findings import Edit, Fix, Location
from analyzer.report.escaping import prose
from analyzer.report.markdown_fixes import fix_blocks
from analyzer.source import Span
from tests.rendering import outside_code, table_rows, to_html
from tests.repository import BROKEN, HALVED, TRAIN, VERL, Repository

_PIECES = [
    *"`*_~[]()<>|\\#!$&-+=.:'\" \n\r",
    *("```", "@team", "#12", "GH-12", "a", "1", "www.example.com", "https://example.com", "a@example.com", ":tada:"),
    *("<b>", "&amp;", "##[group]", "::error::", "\u202e"),
]


@settings(derandomize=True, deadline=None, max_examples=600)
@given(st.lists(st.sampled_from(_PIECES), min_size=1, max_size=10).map("".join))
def test_no_text_becomes_markup_a_link_or_a_mention(text):
    escaped = prose(text)
    assert "##[" not in escaped
    assert not escaped.startswith("::")
    for markdown, tags in ((escaped, "p"), (f"- {escaped}", "ul|li"), (f"|a|\n|-|\n| {escaped} |", "t[a-z]+")):
        left = re.sub(rf"</?(?:{tags})>", "", outside_code(markdown))
        assert not re.search(r"[<@#$&]|GH-\d|:\w+:", left), markdown


def test_plain_words_stay_plain():
    text = "the actor's step has 1.5 × 28 = 42 prompts (was 7), so set data.train_batch_size or run `git lfs pull`"
    assert prose(text) == text.replace("data.train_batch_size", "`data.train_batch_size`")


def test_without_a_base_each_run_is_a_row(write, command):
    out = command(".", "--dataset-size", 7680, "--format", "markdown", folder=write({"a.sh": VERL, "b.sh": BROKEN})).out
    assert "a.sh:2 verl 8 4096 512 105 yes" in table_rows(out)
    assert "**error** `settings-conflict` at `b.sh:7`" in out


def test_runs_that_change_alike_share_a_table(tmp_path, command):
    Repository(tmp_path, {"a.sh": VERL, "b.sh": VERL}).write({"a.sh": HALVED, "b.sh": HALVED})
    out = command("--base", "HEAD", "--format", "markdown", folder=tmp_path).out
    assert "`a.sh:2` and `b.sh:2`" in out
    assert table_rows(out).count("total steps ≈ ×2") == 1


def test_a_fix_is_counted_and_shown_as_a_diff(tmp_path, command):
    repository = Repository(tmp_path, {"a.sh": f"DS=ds.json # ```\n{TRAIN} --deepspeed $DS\n", "ds.json": "{}"})
    repository.git("mv", "ds.json", "zero2.json")
    out = command("--base", "HEAD", "--format", "markdown", folder=tmp_path).out
    assert "```diff\n@@ a.sh:1 @@\n-DS=ds.json # ```\n+DS=zero2.json # ```\n```" in out
    assert "1 finding can be fixed with <code>analyze --base HEAD --fix</code>." in to_html(out)


@pytest.mark.parametrize(
    ("span", "text", "lines"),
    [
        (Span("a.sh", 3, 5, 3, 6, "ab \\ "), "", ["-ab \\·", "+ab \\"]),
        (Span("a.sh", 3, 1, 4, 1, "# gone"), "", ["-# gone"]),
        (Span("a.sh", 3, 1, 3, 1, "b"), "# a\n", ["-b", "+# a", "+b"]),
    ],
)
def test_edits_as_a_diff(span, text, lines):
    finding = NAMED_FILE_REMOVED.finding("x", [Location(span)], fixes=[Fix("mend it", (Edit(span, text),), False)])
    assert [*fix_blocks(finding)] == [
        "**Possible fix:** mend it",
        "\n".join(["```diff", "@@ a.sh:3 @@", *lines, "```"]),
    ]
