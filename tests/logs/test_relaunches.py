"""A log that several launches have appended to. The logs are composed."""

import pytest


def crash(message):
    return f'Traceback (most recent call last):\n  File "run.py", line 9, in <module>\n    main()\n{message}\n'


def opening(clock):
    return f"INFO 03-02 {clock} [setup.py:23] Looking for the accelerator.\n"


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (opening("10:00:00"), opening("10:07:12"), "ValueError"),
        ("nohup: ignoring input\n", "nohup: ignoring input\n", "ValueError"),
        # A slower process of the same launch.
        (opening("10:00:00"), opening("10:00:04"), "KeyError"),
        # A line that the program prints again and again.
        (opening("10:00:00") + opening("10:03:00"), opening("10:07:12"), "KeyError"),
        ("Looking for the accelerator.\n", "Looking for the accelerator.\n", "KeyError"),
    ],
)
def test_only_the_last_launch_is_judged(analyze, first, second, cause):
    log = first + crash("KeyError: 'a'") + second + crash("ValueError: b")
    assert cause in analyze(None, log=log).finding("run-crashed")["message"]


def test_an_error_that_comes_back_is_shown_in_the_last_launch(analyze):
    log = "".join(opening(clock) + crash("KeyError: 'a'") for clock in ("10:00:00", "11:00:00"))
    assert analyze(None, log=log).finding("run-crashed")["locations"][0]["line"] == 10


def test_a_start_that_has_shown_nothing_leaves_the_error_standing(analyze):
    log = opening("10:00:00") + crash("KeyError: 'a'") + opening("11:00:00")
    assert analyze(None, log=log).run["outcome"] == "crashed"
