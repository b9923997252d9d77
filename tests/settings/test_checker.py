import argparse

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analyzer.findings import Absence
from analyzer.planning.eras import explore
from analyzer.releases import Range, release
from analyzer.settings.checker.command import check_command, read_command
from analyzer.settings.checker.keys import check_keys
from analyzer.settings.documents import read_yaml
from analyzer.settings.schema import Kind, Schema, Setting
from analyzer.settings.typos import near_misses
from analyzer.shell.model import Word
from analyzer.source import HOLE, Source

OWN = Schema(
    "train.py",
    (
        Setting("batch_size", Kind.INT, spellings=("-b", "--batch-size")),
        Setting("save", Kind.TEXT, is_required=True),
        Setting("save_steps", Kind.FLOAT),
        Setting("optimizer", Kind.TEXT, choices=("adam", "sgd")),
        Setting("betas", Kind.FLOAT, nargs=2),
        Setting("tags", nargs="+"),
        Setting("resume", nargs="?"),
        Setting("quiet", nargs=0),
        Setting("data", is_positional=True),
    ),
)
DATED = Schema(
    "lib",
    (
        Setting("train_type", package="lib", removed="4.0", successor="tuner_type"),
        Setting("tuner_type", package="lib", added="4.0"),
        Setting("use_liger", package="lib", removed="3.0"),
        Setting("use_liger_kernel", package="lib", added="2.0"),
        Setting("warmup", Kind.INT, package="lib", removed="5.0"),
        Setting("warmup", Kind.FLOAT, package="lib", added="5.0"),
    ),
)


class Parser(argparse.ArgumentParser):
    def error(self, message):
        raise ValueError(message)


def words(line):
    source, found, start = Source("a.sh", line), [], 0
    for text in line.split():
        found.append(Word(text, source.span(start, start + len(text))))
        start += len(text) + 1
    return found


def check(line, schema=OWN):
    return check_command(read_command(words(line), schema), schema, at=Source("a.sh", "x").line_span(0))


def messages(verdict):
    return [failure.finding.message for failure in verdict.failures()]


def by_era(line):
    eras = explore({"lib": Range(release("1.0"))}, (), check(line, DATED).failures)
    return {era.ranges["lib"].low[0]: [one.finding.message for one in found] for era, found in eras}


PIECES = "-b|-b4|-bx|--batch-size 4|--batch-size=1e3|--batch_size 4|--batch 2|--sav x|--save_s 1.5|--save_steps x"
PIECES += "|--optimizer adam|--opt adamw|--betas 1|--betas 1 2|--tags|--tags a b|--resume|--resume r|--quiet"
PIECES += "|--quiet=1|--quiet true|--other|--save y"


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.sampled_from(["", "d", "d --save x"]), st.lists(st.sampled_from(PIECES.split("|")), max_size=3))
def test_it_refuses_what_argparse_refuses(start, pieces):
    parser = Parser()
    parser.add_argument("-b", "--batch-size", type=int)
    parser.add_argument("--save", required=True)
    parser.add_argument("--save_steps", type=float)
    parser.add_argument("--optimizer", choices=["adam", "sgd"])
    parser.add_argument("--betas", type=float, nargs=2)
    parser.add_argument("--tags", nargs="+")
    parser.add_argument("--resume", nargs="?")
    parser.add_argument("--quiet", action="store_true")
    parser.add_argument("data")
    line = " ".join([start, *pieces]).strip()
    try:
        parser.parse_args(line.split())
    except ValueError:
        assert messages(check(line))
    else:
        assert messages(check(line)) == []


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("d --save x --batch_size 4", "--batch_size is not a setting of train.py"),
        ("d --save x --sa 4", "--sa is ambiguous: it may be --save or --save_steps"),
        ("d --save x -b 1e3", "-b takes a whole number, not `1e3`"),
        ("d --save x --optimizer lion", "--optimizer takes adam or sgd, not `lion`"),
        ("d --save x --quiet true", "the argument `true` belongs to no flag"),
        ("", "--save and data are required by train.py, and not given"),
    ],
)
def test_wording(line, message):
    assert messages(check(line)) == [message]


def test_an_unknown_word_may_hold_what_is_missing():
    assert messages(check(HOLE)) == []


def test_a_list_that_is_not_whole_reports_only_near_misses():
    (failure,) = check("d --save x --optimzer adam --mm_optimizer a", OWN.but(is_whole=False)).failures()
    assert (failure.certain, failure.finding.help) == (False, ("did you mean --optimizer?",))


def test_a_parser_that_ignores_unknown_flags_still_starts():
    verdict = check("d --save x --optimzer adam --other 1", OWN.but(ignores_unknown=True))
    assert verdict.failures() == []
    assert [one.rule.name for one in verdict.findings] == ["setting-has-no-effect"]


def test_a_removed_flag_splits_the_releases_and_carries_its_new_name():
    assert by_era("--train_type lora") == {4: ["--train_type was removed in lib 4.0"], 1: []}
    (refusal,) = check("--train_type lora", DATED).refusals
    ((edit,),) = [fix.edits for fix in refusal.failure.finding.fixes if fix.is_safe]
    assert (edit.span.column, edit.span.end_column, edit.text) == (1, 13, "--tuner_type")
    assert refusal.failure.absence is Absence.REMOVED


def test_a_removed_flag_works_while_it_abbreviates_another():
    assert by_era("--use_liger true") == {1: []}


def test_a_type_that_changed():
    assert by_era("--warmup 0.1") == {5: [], 1: ["--warmup takes a whole number, not `0.1` (before lib 5.0)"]}


def test_nested_keys():
    schema = Schema("app", (Setting("zero.stage", Kind.INT), Setting("zero.overlap_comm"), Setting("params")))
    document = read_yaml(Source("a.yaml", "zero:\n  stage: 1.5\n  overlap_com: true\nparams:\n  anything: 1\n"))
    mistyped, misspelt = check_keys(document.data, schema).failures()
    assert mistyped.finding.message == "zero.stage takes a whole number, not `1.5`"
    ((edit,),) = [fix.edits for fix in misspelt.finding.fixes]
    assert (edit.span.line, edit.span.column, edit.text) == (3, 3, "overlap_comm")


@pytest.mark.parametrize("name", ["learning_rte", "learning-rate", "Learning_Rate", "learningrate", "laerning_rate"])
def test_typos(name):
    assert near_misses(name, ["learning_rate", "max_steps"]) == ["learning_rate"]


@pytest.mark.parametrize("name", ["mm_learning_rate", "adam_beta3", "min_steps", "val_steps", "learning_rates"])
def test_names_that_are_meant(name):
    assert near_misses(name, ["learning_rate", "adam_beta2", "max_steps", "eval_steps"]) == []


def test_an_override_among_flags_is_told_its_flag():
    (failure,) = check("d --save x batch_size=2").failures()
    assert failure.finding.help == ("write --batch-size 2",)
