import textwrap

import pytest

from analyzer.logs.model import LogPattern

TOTAL = LogPattern("total", "Total optimization steps", r"Total optimization steps = (?P<steps>[\d,]+)")
ERROR = (
    "ValueError: The global train batch size (3 x 1) must be evenly divisible by the number of generations per prompt"
    " (8). Given the current train batch size, the valid values for the number of generations are: [3]."
)
FRAME = '  File "/opt/conda/envs/train/lib/python3.11/site-packages/trl/trainer/grpo_trainer.py", line 346, in __init__'


def as_in_a_terminal(lines, width, end="\n"):
    rows = (line[start : start + width] for line in lines for start in range(0, len(line), width))
    return "".join(row.rstrip() + end for row in rows)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("width", [80, 100, 120])
def test_a_message_is_made_whole(read, width, end):
    lines = ["Traceback (most recent call last):", FRAME, "    raise ValueError(", ERROR]
    text = as_in_a_terminal((f"[rank0]: {line}" for line in lines), width, end)
    (crash,) = read(text).crashes
    assert (crash.message, crash.frames[0]) == (ERROR, FRAME.strip())
    assert text.split(end)[crash.span.line - 1] == crash.span.text == f"[rank0]: {ERROR}"[:width].rstrip()


@pytest.mark.parametrize("shift", range(48, 82, 3))
def test_a_phrase_or_a_number_is_made_whole(read, shift):
    text = as_in_a_terminal([FRAME, "x" * shift + " Total optimization steps = 20,070"], 80)
    hit = read(text, TOTAL).first("total")
    assert hit.number("steps").data == 20070
    assert text.split("\n")[hit.span.line - 1][hit.span.column - 1] == "T"


@pytest.mark.parametrize("width", [80, 100, 120])
def test_words_wrapped_at_blanks_stay_apart(read, width):
    assert [crash.message for crash in read(textwrap.fill(ERROR, width)).crashes] == [ERROR]


def test_whole_lines_that_happen_to_fill_a_terminal_stay_apart(read):
    lines = ["=" * 80, "steps", "Total optimization steps = 20".rjust(80), "07 ranks are idle"]
    assert read("\n".join(lines), TOTAL).first("total").number("steps").data == 20


@pytest.mark.parametrize("width", [80, 93])
def test_one_cut_number_is_enough(read, width):
    text = as_in_a_terminal(["Total optimization steps = 2007".rjust(width + 2)], width)
    assert read(text, TOTAL).first("total").number("steps").data == 2007


def test_a_line_that_fills_the_width_with_whole_words_is_not_glued(read):
    error = "ValueError: `val_check_interval` (1000) must be less than or equal to the number of the batches (100)."
    assert [crash.message for crash in read(textwrap.fill(error, 80)).crashes] == [error]


def test_a_wrapped_frame_keeps_its_source_line(read):
    (crash,) = read('  File "a.py", line 86, in\nconnect\n    assert ranks == 8\nAssertionError\n').crashes
    assert crash.frames == ('File "a.py", line 86, in connect', "assert ranks == 8")
