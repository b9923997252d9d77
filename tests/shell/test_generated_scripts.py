"""Scripts from a seeded generator, against real bash and against bashlex's word boundaries."""

import os
import random
import re
import shutil
import subprocess

import bashlex
import pytest

from analyzer.shell.syntax.nodes import Refused
from analyzer.shell.syntax.parser import parse
from analyzer.shell.text import Code
from analyzer.source import Source

SEEDS = int(os.environ.get("FUZZ_EXAMPLES", 150))

PRELUDE = """\
A=alpha B='two words' C= P=/data/run-1/model.v2.bin N=3 M=12 L=0,1,2,5
ARR=(one "t w o" '' 4)
declare -A MAP=([small]=1 [large]="8 9")
set -- first "se cond" 3
"""

# Each `<name>` is replaced by one of that name's forms. The first forms of each name hold no `<name>` of their own.
FORMS = {
    "var": ["A", "B", "C", "P", "L", "U"],
    "int": ["N", "M"],
    "digit": ["1", "2", "3", "7"],
    "plain": ["x", "--lr", "1e-5", "a.b=c", "out/run", "7", "a,b", "é", "k:v", "50%", "a#b", "+k=v", "done", "in"],
    "glob": ["*/", "/*", ".*", "*.", "a", "?", "[a-m]", "o*", ",", "[0-9]", "*", "\\/", '"a"', "[!a]"],
    "sum": [
        *("N", "M", "$N", "<digit>", "${#ARR[@]}", "$#", "010", "0x1f", "2#11", "<sum> + <sum>", "<sum> * <sum>"),
        *("<sum> - <sum>", "(<sum>) / <digit>", "(<sum>) % <digit>", "<sum> > <sum> ? <sum> : <sum>", "!(<sum>)"),
        *("-(<sum>)", "<sum> && <sum>", "<sum> || <sum>", "<sum> == <sum>", "(<digit> ** 2)", "(<sum> & 6 | 1)"),
    ],
    "expansion": [
        *("$<var>", "${<var>}", "$1", "$2", "$@", "$*", "$#", "${ARR[@]}", "${ARR[*]}", "${ARR[1]}", "${ARR[-1]}"),
        *(
            "${#<var>}",
            "${<var>^^}",
            "${<var>^}",
            "${!ARR[@]}",
            "${MAP[large]}",
            "${ARR[@]:1:2}",
            "${ARR[@]:<digit>}",
            "${ARR[@]: -2}",
            "${@:2}",
        ),
        *("${<var>#<glob>}", "${<var>##<glob>}", "${<var>%<glob>}", "${<var>%%<glob>}", "${P//[a-m]/_}", "${L/,/ }"),
        *("${P/#\\/d/x}", "${P/%n}", "${<var>:<digit>}", "${P:<digit>:<digit>}", "${P: -<digit>}", "${ARR[@]/o/0}"),
        *("${<var>:-<inner>}", "${<var>-<inner>}", "${<var>:+<inner>}", "${<var>+<inner>}", "$((<sum>))"),
        *("$(echo <word> <word>)", "$(<filter>)", "`echo <plain>`", "$(printf '%s-%03d' <plain> <digit>)"),
    ],
    "inner": ["<plain>", "a b", "$<var>", '"$<var>"', '"p q"', "", "<expansion>"],
    "filter": [
        *("seq <digit>", "seq -s, 0 <digit>", "seq 1 2 <digit>", "basename /a/b.c .c", "expr <digit> \\* <digit>"),
        *('dirname "$P"', "echo $L | tr , '\\n' | wc -l", 'echo "$<var>" | tr a-z A-Z', 'echo "$<var>" | wc -w'),
        *('echo "$<var>" | cut -d, -f<digit>', "echo $L | awk -F, '{print NF}'", "echo $L | awk -F, '{print $2}'"),
        *('echo "$<var>" | sed "s/[a-e]/_/g"', "seq 9 | tail -n <digit> | head -2", 'echo "$<var>" | grep -o "[0-9]"'),
        *('echo "$<var>" | rev', "seq <digit> | paste -sd,", "awk 'BEGIN {print <digit> / <digit>}'"),
    ],
    "piece": ["<plain>", "'s $A q'", '""', "\\$", "$'a\\tb'", "<expansion>", '"<expansion>"', '"a <expansion> b"'],
    "word": ["<plain>", "<piece>", "<piece>", "<piece><piece>", "x{1..3}", "{a,b}<piece>", "k=<piece>"],
    "gap": [" ", " ", "  ", " \\\n  ", "\t", " `# note` "],
    "launch": ["python<gap><word>", "python<gap><word><gap><word><gap><word>", "V=<piece> python <word> 2>/dev/null"],
    "test": [
        *("true", "false", '[ -n "$<var>" ]', '[ -z "$<var>" ]', '[ "$<var>" = alpha ]', "[ $<int> -gt <digit> ]"),
        *("[[ $<var> == <glob>* ]]", "[[ -z $<var> || $<int> -le <digit> ]]", "[[ $<var> =~ ^(a|/d).*[an]$ ]]"),
        *("(( <sum> ))", '[ ! "$<var>" -o $N = 3 ]', "[ $<var> = x ]", "! [[ -v <var> ]]", "<test> && <test>"),
    ],
    "statement": [
        *("<launch>", "<launch>", "<launch>", "<var>=<piece>", "<var>+=<piece>", "<int>=$(((<sum>) % 50))"),
        *(
            "ARR+=(<word> <word>)",
            "ARR[<digit>]=<piece>",
            "unset <var>",
            "unset ARR[1]",
            "export <var>=<piece>",
            "shift",
            ": $((N++))",
        ),
        *("set -- <word> <word>", "IFS=, read -r A B <<< <piece>", 'read -ra ARR <<< "<expansion> z"', "<launch> # c"),
        *(
            "read -r -d '' C <<EOF\n a $<var>\n$((<sum>)) \\$\nEOF",
            "eval 'python $<var>' <plain>",
            "<test> && <launch>",
        ),
        *("<test> || <launch>", "bash -c 'python \"$<var>\" $1' _ <word>", "if <test>; then\n<block>\nfi"),
        *("if <test>\nthen <block>\nelif <test>; then\n<block>\nelse\n<block>\nfi", "(\n<block>\n)"),
        *("for C in <word> <word>; do\n<test> && continue\n<block>\ndone", "{ <block>\n} 2>&1"),
        *(
            "for ((i = 0; i < 2; i++))\ndo <block>\n<test> && break\ndone",
            "echo a b | while read A B; do <block>\ndone",
        ),
        *("case $<var> in\n<glob>|a*) <block>\n;;\n(t*) <block>\n;&\n*)\n<block>\nesac", "<launch> | cat | cat"),
        "f() {\nlocal <var>=<piece>\n<test> && return\n<launch>\n}\nf <word> <word>",
    ],
    "block": ["<launch>", "<statement>", "<statement>\n<statement>"],
}


def generate(name, rng, depth=0):
    forms = FORMS[name]
    text = rng.choice(forms if depth < 7 else forms[:2])
    for inner in FORMS:
        while f"<{inner}>" in text:
            text = text.replace(f"<{inner}>", generate(inner, rng, depth + 1), 1)
    return text


@pytest.mark.parametrize("seed", range(SEEDS))
def test_python_gets_what_bash_passes(seed, bash, ours):
    rng = random.Random(seed)
    script = PRELUDE + "".join(generate("statement", rng) + "\n" for _ in range(6)) + 'python "$A" "$B" "$C" $N\n'
    assert ours(script) == bash(script), script


def damage(script, rng):
    """The script with one keyword, quote, bracket or operator lost, or put where it does not belong."""
    marks = list(re.finditer(r"""\b(?:if|then|elif|else|fi|for|do|done|case|in|esac)\b|;;|&&|[(){}"'`;|\n]""", script))
    mark, other = rng.choice(marks), rng.choice(marks)
    return script[: mark.start()] + rng.choice(["", "", f" {other[0]} "]) + script[mark.end() :]


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_a_syntax_error_is_reported_only_where_bash_finds_one():
    refused = reported = 0
    for seed in range(SEEDS * 2):
        rng = random.Random(seed)
        script = damage("".join(generate("statement", rng) + "\n" for _ in range(3)) + "python 'x'\n", rng)
        check = subprocess.run(["bash", "-n"], input=script.encode(), capture_output=True, check=False)
        # After an error inside `[[ ]]`, bash's status is 0.
        is_refused = check.returncode != 0 or b"syntax error" in check.stderr or b"unexpected" in check.stderr
        is_reported = any(isinstance(node, Refused) for node in parse(Code.of(Source("train.sh", script))).statements)
        assert is_refused or not is_reported, script
        refused += is_refused
        reported += is_reported
    assert reported > 0.9 * refused > SEEDS / 2


def test_word_boundaries_are_those_of_bashlex():
    compared = 0
    for seed in range(SEEDS):
        text = generate("launch", random.Random(seed))
        try:
            (command,) = bashlex.parse(text)
        except Exception:  # bashlex raises many kinds on what it cannot parse
            continue
        (statement,) = parse(Code.of(Source("train.sh", text))).statements
        words = [(word.start, word.end) for word in (*statement.assignments, *statement.words)]
        assert words == [part.pos for part in command.parts if part.kind != "redirect"], text
        compared += 1
    assert compared > SEEDS / 2
