"""Past a limit a note names it and the rest is analyzed; and no text at all crashes or hangs the evaluator."""

import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 300))
LONG = "x=" + "a" * 5000

PAST_A_LIMIT = {
    "endless loop": ("i=0; while true; do i=$((i + 1)); done", "passes"),
    "nested loops": ("for a in {1..999}; do for b in {1..999}; do for c in {1..999}; do :; done; done; done", "steps"),
    "recursion": ("f() { f; }; f", "calls"),
    "branching recursion": ("f() { f | f & f; }; f", "steps"),
    "sourcing itself": ("source self.sh", "calls"),
    "running itself": ("bash child.sh", "calls"),
    "eval of itself": ("x='eval $x'; eval $x", "calls"),
    "doubling value": ("x=ab; for i in {1..99}; do x=$x$x; done", "characters"),
    "doubling array": ('x=(a); for i in {1..99}; do x+=("${x[@]}"); done', "words"),
    "doubling file": ("echo a > f; for i in {1..99}; do cat f >> f; done", "characters"),
    "growing replacement": (LONG + "; y=${x//a/$x}", "characters"),
    "range": ("echo {1..999999999}", "words"),
    "long launch": ("python train.py --seeds {1..3000}", "words in a launch"),
    "product of braces": ("echo " + "{a,b}" * 40, "words|characters"),
    "seq": ("x=$(seq 999999999)", "words"),
    "padding": ("x=$(printf %999999999d 1)", "characters"),
    "power": ("x=$((9**9**9))", "bits"),
    "sum of itself": ("x=x+x; y=$((x))", "nesting"),
    "deep blocks": ("{ " * 500 + ":; " + "} " * 500, "nesting"),
    "deep substitutions": ("x=" + "$(echo " * 500 + ")" * 500, "nesting"),
    "deep sum": ("x=$((" + "(" * 500 + "1" + ")" * 500 + "))", "nesting"),
    "regular expression": (LONG + "!; [[ $x =~ ^(a|aa)+$ ]]", "pattern"),
    "repeats": ("[[ a =~ ((a{999}){999}){999} ]]", "pattern"),
    "sed": (LONG + "; y=$(echo $x! | sed -E 's/^(a|aa)+$/b/')", "pattern"),
    "glob": (LONG + "; y=${x##*a*a*a*a*a*[bc]}", "pattern"),
}


@pytest.mark.parametrize(("text", "limit"), PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)
def test_a_note_names_the_limit(text, limit, run):
    script = run(f"{text}\ng() {{ python $1; }}\ng end\n", {"self.sh": "source self.sh", "child.sh": "bash child.sh"})
    assert any(name in note.message for note in script.findings for name in limit.split("|"))
    assert {note.rule.name for note in script.findings} == {"limit-reached"}
    assert [word.text for word in script.commands[-1].words] == ["python", "end"]


def test_a_script_is_read_up_to_its_limit(run):
    script = run("python a\n" + "# padding\n" * 25_000 + "python b\n")
    assert [command.words[1].text for command in script.commands] == ["a"]
    assert "characters in a script" in script.findings[0].message


def test_what_a_cut_loop_sets_is_unknown(launches):
    assert launches("for i in {1..5000}; do n=$i; done; python $n") == ["?"]


def test_a_fifo_or_a_device_is_never_read(launches, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert launches("source pipe; source /dev/zero; python $(cat pipe)") == ["?"]


FRAGMENTS = [
    *"\n\n\n;|&(){}[]<>\"'`\\#=$*?!~,:/%-+@\r\t\0\xa0\ue000é²019ab",
    *" " * 12,
    *[
        "$(",
        "$((",
        "))",
        "${",
        "${x",
        "${a[",
        "${#",
        "${!",
        "$x",
        "$@",
        "$1",
        "[[",
        "]]",
        "((",
        "&&",
        "||",
        ";;",
        "<<E",
        "<<-E",
        "<<<",
        "<(",
        ">&",
        "=~",
        "==",
        ":-",
        "..",
        "x=",
        "a=(",
        "a[",
        "+=",
        "--",
        "-n",
        "-d",
    ],
    *(
        f"{word} "
        for word in [
            "if",
            "then",
            "else",
            "elif",
            "fi",
            "for",
            "in",
            "do",
            "done",
            "while",
            "until",
            "case",
            "esac",
            "function",
            "f()",
            "f",
            "python",
            "eval",
            "local",
            "declare",
            "-A",
            "-a",
            "-i",
            "export",
            "unset",
            "set",
            "shift",
            "read",
            "mapfile",
            "getopts",
            "printf",
            "echo",
            "let",
            "exit",
            "return",
            "break",
            "cd",
            "source",
            "test",
            "exec",
            "srun",
            "env",
            "ssh",
            "sed",
            "awk",
            "tr",
            "cut",
            "bc",
            "seq",
            "expr",
            "wc",
            "grep",
            "head",
            "cat",
            "tee",
            "dirname",
            "basename",
            "sort",
            "cp",
            "realpath",
        ]
    ),
    "bash -c ",
    "\nE\n",
    "\\\n",
]


@settings(max_examples=EXAMPLES, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(FRAGMENTS), min_size=3, max_size=60).map("".join), st.booleans())
def test_any_text_gives_places_inside_the_script(run, text, clean_env):
    script = run(text, clean_env=clean_env)
    findings = [*script.findings, *(defect.finding for command in script.commands for defect in command.defects)]
    spans = [span for command in script.commands for word in command.words for span in (word.span, *word.trail)]
    for span in spans + [location.span for finding in findings for location in finding.locations]:
        assert span.path == "train.sh"
        assert 1 <= span.line <= span.end_line <= text.count("\n") + 1


def test_arguments_are_unknown_after_a_loop_that_shifts_them_is_cut_off(analyze):
    script = 'set -- {1..1500}\nwhile [ $# -gt 0 ]; do shift; done\npython train.py "$@"'
    assert analyze(script)["commands"][0]["argv"] == ["python", "train.py", None]
