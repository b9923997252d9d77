import re

from hypothesis import given, settings
from hypothesis import strategies as st

from analyzer.report.escaping import prose
from tests.rendering import outside_code, table_rows
from tests.repository import BROKEN, HALVED, VERL, Repository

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
