import re
from contextlib import suppress
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analyzer.config.directives import read_directives
from analyzer.errors import InputError
from analyzer.source import Source
from tests.repository import GRPO, RECIPE, TRAIN

ROWS = "# analyze: dataset-size=800"
IGNORE = "# analyze: ignore[batch-not-divisible]"
OLD_TRL = ("--with", "trl==0.15.2")


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (f"{ROWS}\n{TRAIN}\n{TRAIN}", [100, None]),
        (f"{TRAIN}\n{ROWS}\n# A remark.\n\nA=1 \\\n  {TRAIN}\n{TRAIN}", [None, 100, None]),
        (f"#!/bin/bash\n{ROWS}\nset -e\n{TRAIN}\n{TRAIN}", [100, 100]),
        (f"{ROWS}\nset -e\n{TRAIN}\n# analyze: dataset-size=80\n{TRAIN}", [100, 10]),
        (f"{TRAIN}\n{ROWS}\nfor seed in 1 2; do\n  {TRAIN} --seed $seed\ndone\n{TRAIN}", [None, 100, 100, None]),
        (f"set -e\ngo() {{\n  {TRAIN}\n}}\n{ROWS}\ngo", [100]),
        (f"set -e\ngo() {{\n  {TRAIN}\n}}\n{ROWS}\ngo\n{TRAIN}", [None, None]),
        (f"{TRAIN}  {ROWS}  # the small set\n{TRAIN}", [100, None]),
        (f"echo 'see {ROWS} in the docs'\n# {TRAIN} {ROWS}\n{TRAIN}", [None]),
        (f"# analyze: compare the two runs\n{TRAIN}", [None]),
    ],
)
def test_which_launches_a_directive_reaches(analyze, script, expected):
    # Identical commands would be one run.
    folders = (f"out{index}" for index in count())
    runs = analyze(re.sub(r"\bout\b", lambda _: next(folders), script))["runs"]
    assert [run["plan"]["total_steps"]["value"] for run in runs] == expected


def test_variables_and_gpus_hold_for_the_whole_script(analyze):
    launch = "torchrun --nproc_per_node gpu t.py --per_device_train_batch_size $B"
    script = f"B=$((BASE * 2))\n# analyze: env=BASE=3 gpus=4\n{launch}"
    assert analyze(script).plan("world_size", "micro_batch_size") == [4, 6]


def test_a_directive_in_a_sourced_file(analyze):
    inner = "# analyze: dataset-size=800 env=N=2\n" + TRAIN.replace("node 2", "node $N")
    assert analyze("source inner.sh", files={"inner.sh": inner}).plan("total_steps") == 100


def test_a_directive_in_a_recipe(analyze):
    recipe = "# analyze: with=trl==0.15.2 dataset-size=90\n" + RECIPE.format(3)
    report = analyze("torchrun --nproc_per_node 3 grpo.py --config r.yaml", files={"r.yaml": recipe})
    # One prompt a step, for three epochs.
    assert report.plan("total_steps") == 270


def test_framework_makes_a_run_of_its_command_alone(analyze):
    report = analyze("python prepare.py\n# analyze: framework=trl-sft\npython run.py\npython upload.py")
    assert [(run["line"], run["framework"]) for run in report["runs"]] == [(3, "trl-sft")]


def test_an_ignore_holds_for_its_command_alone(analyze):
    report = analyze(f"{IGNORE} -- a fork\n{GRPO} 2\n{GRPO} 5", *OLD_TRL)
    assert report.finding("batch-not-divisible")["locations"][0]["line"] == 3
    assert "unused-ignore" not in report.rules()


def test_an_idle_ignore_is_a_note_on_its_name(analyze):
    place = analyze(f"{IGNORE}\n{GRPO} 3", *OLD_TRL).finding("unused-ignore")["locations"][0]
    assert IGNORE[place["column"] - 1 : place["end_column"] - 1] == "batch-not-divisible"


def test_an_ignore_is_not_idle_if_its_check_could_not_run(analyze):
    assert "unused-ignore" not in analyze(f"{IGNORE}\n{GRPO} $GROUP", *OLD_TRL).rules()


def test_an_ignore_is_not_idle_because_the_command_line_repeats_it(analyze):
    assert analyze(f"{IGNORE}\n{GRPO} 2", *OLD_TRL, "--ignore", "batch-not-divisible").rules() == []


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("datset-size=8", "Did you mean dataset-size"),
        ("dataset-size 8", "needs a value"),
        ("dataset-size=many", "whole number"),
        ("ignore[batch-not-divisble]", "Did you mean batch-not-divisible"),
        ("ignore=batch-not-divisible", "ignore[RULE]"),
        ("ignore[]", "a rule's name"),
        ("env='A=1", "never closed"),
        ("gpus=4", "train.sh:1 gives it another value"),
    ],
)
def test_a_faulty_directive_names_its_line(write, command, text, says):
    result = command("train.sh", folder=write({"train.sh": f"# analyze: gpus=2\n# analyze: {text}\n{TRAIN}"}))
    assert result.status == 2
    assert result.err.startswith("analyze: train.sh:2: ")
    assert says in result.err


_PIECES = [
    "# analyze: ",
    "gpus=",
    "env=",
    "with=",
    "8",
    "ignore[",
    "]",
    "'",
    " ",
    "\n",
    "\r\n",
    "\\\n",
    "#",
    "f() ",
    "=",
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(_PIECES), max_size=12).map("".join))
def test_any_text_gives_directives_in_place_or_an_input_error(text):
    with suppress(InputError):
        for directive in read_directives(Source("a.sh", text)):
            assert directive.span.text[directive.span.column - 1 :].startswith("# analyze:")
