import argparse

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from analyzer.settings.flags import Arity, read_flags
from analyzer.shell.model import Word
from analyzer.source import HOLE, Source
from analyzer.values import plain

KNOWN = {"seed": Arity.ONE, "save": Arity.ONE, "save_steps": Arity.ONE, "bf16": Arity.OPTIONAL}
KNOWN |= {"report_to": Arity.MANY, "quiet": Arity.SWITCH}
OPTIONS = {
    Arity.ONE: {},
    Arity.OPTIONAL: {"nargs": "?", "const": True},
    Arity.MANY: {"nargs": "+"},
    Arity.SWITCH: {"action": "store_true"},
}


class Refused(Exception):
    pass


class Parser(argparse.ArgumentParser):
    def error(self, message):
        raise Refused(message)


def words(*texts):
    source, found, start = Source("a.sh", " ".join(texts)), [], 0
    for text in texts:
        found.append(Word(text, source.span(start, start + len(text))))
        start += len(text) + 1
    return found


flags = st.sampled_from([*(f"--{key}" for key in KNOWN), "--se", "--save_", "--rep", "--b", "--q", "--other"])
values = st.sampled_from(["1", "a", "-1", "-.5", "-1e3", "-", "", " ", "a b", "--x y", "--seed=y z", "a=b"])
arguments = st.tuples(flags, values) | st.tuples(flags | values) | st.tuples(st.tuples(flags, values).map("=".join))


@settings(derandomize=True, deadline=None, max_examples=600)
@given(st.lists(arguments, max_size=4), st.booleans())
def test_agrees_with_argparse(groups, abbreviations):
    argv = [text for group in groups for text in group]
    parser = Parser(allow_abbrev=abbreviations, add_help=False, argument_default=argparse.SUPPRESS)
    for key, arity in KNOWN.items():
        parser.add_argument(f"--{key}", **OPTIONS[arity])
    try:
        namespace, leftovers = parser.parse_known_args(argv)
    except Refused:
        assume(False)
    # Releases of Python differ on an empty value for a switch.
    assume(not any(text.startswith("--q") and "=" in text for text in argv))
    read = read_flags(words(*argv), KNOWN, abbreviations=abbreviations, others=Arity.SWITCH)
    # To argparse an unknown `--key=a b` is a value; we keep it a flag, since the script may define it.
    assume(all(flag.known or " " not in flag.word.text for flag in read.flags))
    lone = {
        key: found[0] if isinstance(found, list) and len(found) == 1 else found
        for key, found in vars(namespace).items()
    }
    assert {flag.key: plain(flag.value()) for flag in read.flags if flag.known} == lone
    unused = [*read.positionals, *(flag.word for flag in read.flags if not flag.known)]
    assert sorted(word.text for word in unused) == sorted(leftovers)


def test_the_last_duplicate_wins_and_dashes_match():
    merged = read_flags(words("--save_steps", "1", "--save-steps=2"), KNOWN).settings()
    assert (merged.get("save_steps").data, merged.overridden["save_steps"][0].data) == ("2", "1")


def test_an_ambiguous_prefix_is_not_known():
    assert [(flag.key, flag.known) for flag in read_flags(words("--sa", "1"), KNOWN).flags] == [("sa", False)]


def test_a_value_spans_its_flag():
    [flag] = read_flags(words("--report_to", "a", "b"), KNOWN).flags
    assert flag.value().spans[0][1:5] == (1, 1, 1, 16)


@pytest.mark.parametrize("separator", [(), ("--",)])
def test_a_launcher_stops_at_the_program(separator):
    argv = words("-s", "1", *separator, "a.py", "--quiet")
    read = read_flags(argv, KNOWN, aliases={"s": "seed"}, stop_at_positional=True)
    assert ([flag.key for flag in read.flags], [word.text for word in read.positionals]) == (
        ["seed"],
        ["a.py", "--quiet"],
    )


def test_unknown_words():
    read = read_flags(words("--seed", HOLE, HOLE, "--quiet"), KNOWN)
    assert (read.flags[0].value().known, len(read.opaque), read.flags[1].key) == (False, 1, "quiet")
