from hypothesis import given, settings
from hypothesis import strategies as st

from analyzer.source import Excerpt, Source

FILE = Source("Makefile", "N = 16\nrun:\n\ttrain --gpus $(N) --fast\n")


def marked(span):
    return span.text[span.column - 1 : span.end_column - 1]


def test_a_value_that_was_filled_in_is_placed_where_it_is_written():
    excerpt = Excerpt("Makefile", [FILE.part(13, 26), FILE.part(4, 6), FILE.part(30, 37)])
    assert excerpt.text == "train --gpus 16 --fast"
    places = [excerpt.span(*ends) for ends in ((6, 12), (13, 15), (16, 22), (6, 15))]
    assert [(span.line, marked(span)) for span in places] == [(3, "--gpus"), (1, "16"), (3, "--fast"), (3, "--gpus ")]


def test_a_replacement_stands_for_all_that_it_replaces():
    excerpt = Excerpt("Makefile", [FILE.part(26, 30, "${NODES}")])
    assert marked(excerpt.span(2, 4)) == "$(N)"


@settings(derandomize=True, deadline=None)
@given(st.text("ab \n", min_size=1), st.data())
def test_each_character_of_an_excerpt_is_found_in_the_file(text, data):
    source = Source("file", text)
    ends = st.integers(0, len(text))
    excerpt = Excerpt("file", [source.part(*sorted(pair)) for pair in data.draw(st.lists(st.tuples(ends, ends)))])
    for index, character in enumerate(excerpt.text):
        span = excerpt.span(index, index + 1)
        assert (span.text + "\n")[span.column - 1] == character
