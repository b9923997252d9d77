import json
import re
from pathlib import Path

import pytest

from analyzer.logs.model import LogPattern, Stage

STEP = LogPattern("step", "'loss'", stage=Stage.STEP)
CASES = Path(__file__).parents[2] / "fixtures" / "cases"
FORMS = {
    "raw": lambda text: text,
    "no escapes": lambda text: text.replace("\x1b[A", ""),
    "only the escape byte lost": lambda text: text.replace("\x1b", ""),
    "pasted": lambda text: re.sub(r"[\r\n]+", "\n", text.replace("\x1b[A", "")),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "returns lost": lambda text: text.replace("\r", ""),
    "time stamps": lambda text: re.sub(r"(?m)^", "2025-03-01T10:00:00Z ", text),
}


def outer(log):
    return [(bar.label, bar.first, bar.last, bar.total) for bar in log.bars if not bar.nested]


@pytest.mark.parametrize(
    ("line", "label", "last", "total", "unit", "elapsed", "pace"),
    [
        ("0%| | 2/2007 [01:19<22:19:48, 40.09s/it]", "", 2, 2007, "it", 79, 40.09),
        ("2/2007 [01:19<22:19:48, 40.09s/it]", "", 2, 2007, "it", 79, 40.09),
        ("█▌ | 2/2007 [01:19<22:19:48, 40.09s/it]", "", 2, 2007, "it", 79, 40.09),
        ("  0%|      | 2/2007\n[01:19<22:19:48, 40.09s/it]", "", 2, 2007, "it", 79, 40.09),
        ("  0%|      | 2/2007 [01:19<22:1", "", 2, 2007, "it", 79, None),
        ("**0%| | 2/2007 [01:19<22:19:48, 40.09s/it]**", "", 2, 2007, "it", 79, 40.09),
        ("I see `2/2007 [01:19<22:19:48, 40.09s/it]` here", "", 2, 2007, "it", 79, 40.09),
        ("My log: 0%| | 2/2007 [01:19<22:19:48, 40.09s/it]", "My log", 2, 2007, "it", 79, 40.09),
        (" 50%|#####     | 5/10 [1:00:01<1:00:00,  4.00it/s, loss=0.5]", "", 5, 10, "it", 3601, 0.25),
        (" 50%|\x1b[32m█████\x1b[0m| 5/10 [00:01<00:01,  4.00it/s]UserWarning: x", "", 5, 10, "it", 1, 0.25),
        ("4it [02:31, 37.75s/it]", "", 4, None, "it", 151, 37.75),
        ("Epoch 1: |     | 41/? [00:02<00:00, 20.00it/s, v_num=0]", "Epoch 1", 41, None, "it", 2, 0.05),
        ("Map (num_proc=8): 100%|██| 9/9 [00:04<00:00, 2.00 examples/s]", "Map (num_proc=8)", 9, 9, "examples", 4, 0.5),
        ("Generating split: 7 examples [00:14, 2.00s/ examples]", "Generating split", 7, None, "examples", 14, 2),
        ("2|410|Loss: 0.71:   1%| | 4/406 [00:08<13:24,  2.00s/it]", "2|410|Loss: 0.71", 4, 406, "it", 8, 2),
        ("(Runner pid=1) Progress:   3%| | 3/105 [00:06<03:24,  2.00s/it]", "Progress", 3, 105, "it", 6, 2),
        ("Epoch 1/2  ━━━━╸━━━ 60/100 0:00:15 • 0:00:10 4.00it/s v_num: 0", "Epoch 1/2", 60, 100, "it", 15, 0.25),
    ],
)
def test_one_redraw(read, line, label, last, total, unit, elapsed, pace):
    (bar,) = read(line).bars
    assert (bar.label, bar.last, bar.total, bar.unit) == (label, last, total, unit)
    assert (bar.elapsed_seconds, bar.seconds_per_unit) == (elapsed, pace)
    assert bar.span.text[bar.span.column - 1 : bar.span.end_column - 1].startswith(str(last))


@pytest.mark.parametrize(
    "line",
    ["so 3/4 of it/s fine", "model.bin:  5%|▌ | 1.2G/4.9G [00:10<00:30, 120MB/s]", "  0%|  | 2/20", "12/25 [it/s]"],
)
def test_what_is_no_bar(read, line):
    assert not read(line).bars


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("batches", [7, 40])
@pytest.mark.parametrize("evaluated", [None, 7])
def test_evaluation_between_steps(read, draw, form, batches, evaluated):
    text = draw(range(11), 40, pace=9) + draw(range(batches + 1), batches, pace=1, under=True) + "\n"
    text += draw(range(11, 21), 40, pace=9, since=batches)
    if evaluated and batches != 40:
        text += draw(range(evaluated - 2), batches, pace=1, under=True)
    assert outer(read(form(text))) == [("", 0, 20, 40)]


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_log_ends_in_the_first_evaluation(read, draw, form):
    text = draw(range(11), 40, pace=9) + draw(range(4), 7, pace=1, under=True)
    assert outer(read(form(text))) == [("", 0, 10, 40)]


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_evaluation_on_start(read, draw, form):
    text = draw([0], 40) + draw(range(8), 7, pace=1, under=True) + "\n" + draw(range(1, 5), 40, since=7)
    assert outer(read(form(text))) == [("", 0, 4, 40)]


def test_evaluation_after_training(read, draw):
    text = draw(range(41), 40) + "{'loss': 1.0}\n" + draw(range(8), 7)
    assert outer(read(text, STEP)) == [("", 0, 40, 40)]


def test_training_after_an_unlabelled_bar(read, draw):
    text = draw(range(8), 7) + "\n" + draw(range(5), 40) + "{'loss': 1.0}\n"
    assert outer(read(text, STEP)) == [("", 0, 7, 7), ("", 0, 4, 40)]


@pytest.mark.parametrize("total", [40, 80])
@pytest.mark.parametrize("between", ["", "\n", "\nKilled\n"])
def test_appended_attempt(read, draw, total, between):
    text = draw(range(21), 40) + between + draw([0, 16, 17, 18], total, pace=1)
    assert outer(read(text)) == [("", 0, 20, 40), ("", 0, 18, total)]


def test_attempt_that_died_before_its_first_step(read, draw):
    log = read(draw([0], 40) + "ValueError: bad\n" + draw(range(3), 40))
    assert log.bars[-1].start > log.crashes[0].position


def test_ranks_that_draw_the_same_bar(read, draw):
    assert outer(read(draw([0, 0, 1, 0, 1, 2, 1, 2, 3, 4, 3, 4, 3], 40))) == [("", 0, 4, 40)]


def test_changing_label_and_a_bar_an_epoch(read, draw):
    text = "".join(
        draw([0], 3) + "".join(draw([step], 3, f"{epoch}|{step}|Loss: 0.{step}") for step in (1, 2, 3)) + "\n"
        for epoch in range(1, 201)
    )
    bars = outer(read(text))
    assert (bars[0], bars[-1]) == (("1|3|Loss: 0.3", 0, 3, 3), ("200|3|Loss: 0.3", 0, 3, 3))
    assert len(bars) < 50


def test_redraw_after_a_crash_is_no_progress(read, draw):
    log = read(draw(range(4), 9) + "ValueError: bad\n" + draw([3], 9, since=1))
    assert log.bars[0].advanced < log.crashes[0].position < log.bars[0].end


@pytest.mark.parametrize("form", ["raw", "no escapes"])
def test_flood_of_evaluation_bars(read, draw, form):
    evaluation = draw(range(13), 12, pace=1, under=True) + "\n"
    text = draw([0], 9000) + "".join(draw([step], 9000, pace=20) + evaluation for step in range(1, 5001))
    log = read(FORMS[form](text))
    assert outer(log) == [("", 0, 5000, 9000)]
    assert len(log.bars) < 50


def trainer_runs():
    for case in sorted(CASES.glob("real-*/case.json")):
        observed = json.loads(case.read_text())["expect"].get("observed", {})
        if "last_step" in observed:
            yield pytest.param(next(case.parent.glob("*.log")), observed, id=case.parent.name)


@pytest.mark.parametrize(("path", "observed"), list(trainer_runs()))
def test_real_runs(read, path, observed):
    for name, form in FORMS.items():
        *_, (_, _, last, total) = (bar for bar in outer(read(form(path.read_bytes().decode()))) if not bar[0])
        assert (last, total) == (observed["last_step"], observed["total_steps"]), name
