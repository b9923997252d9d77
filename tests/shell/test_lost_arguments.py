import pytest

from analyzer.findings import Severity


def defects(script):
    return [defect for command in script.commands for defect in command.defects]


@pytest.mark.parametrize(
    ("middle", "cause", "line"),
    [
        ("  --a 1 \\ \n", "a blank after this backslash", 2),
        ("  --a 1 \\  # why\n", "a comment after this backslash", 2),
        ("  --a 1 \\\n  # --x \\\n", "this comment", 3),
        ("  --a 1 # why \\\n", "this comment", 2),
        ("  --a 1 \\\n\n", "the empty line", 2),
        ("  --a 1\n", "a missing backslash", 2),
    ],
)
@pytest.mark.parametrize("rest", ["--b 2", "x.b=2", "+b=2", "b=2"])
def test_a_cut_names_its_line_and_what_is_lost(middle, cause, line, rest, run):
    script = run(f"python t.py k=v \\\n{middle}  {rest} \\\n  --c | tee log\n")
    (defect,) = defects(script)
    assert defect.finding.message.startswith(cause)
    assert f"never gets {rest[:-2]} and --c" in defect.finding.message
    assert [location.span.line for location in defect.finding.locations] == [line, middle.count("\n") + 2]
    assert [word.text for word in defect.lost] == [*rest.split(), "--c"]
    assert len(script.commands) == 1


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("python t.py \\\nk=v \\\n# j=w \\\nb=2\n", "command-cut-short"),
        ("torchrun -n 2 \\ \n  t.py --a\n", "command-cut-short"),
        ('A="--b 2"\npython t.py \\\n  # c\n  $A\n', "command-cut-short"),
        ('f() { python t.py "$@"; }\nf --a \\\n  # c\n  --b\n', "command-cut-short"),
        ('C="python t.py\n  --b"\nbash -c "$C"\n', "command-cut-short"),
        ("ray job submit \\\n  # c\n  -- python t.py\n", "command-cut-short"),
        ("python t.py \\ \n", "stray-argument"),
        ("python t.py --a 1\\\n--b\n", "stray-argument"),
        ('A="--a\n  # --b\n"\npython t.py $A\n', "stray-argument"),
        ('A="--a \\ \n --b"\npython t.py $A\n', "stray-argument"),
        ('A=(--a \\ \n --b)\npython t.py "${A[@]}"\n', "stray-argument"),
        ("python t.py \\\r\n  --a 1\r\n", "windows-line-ends"),
        ("N=1\r\npython t.py --a $N --b\r\n", "windows-line-ends"),
        ("python t.py \\\n\xa0\xa0--a 1 \\\n\xa0\xa0--b\n", "pasted-character"),
        ("python t.py –lr 1\n", "pasted-character"),
    ],
)
def test_one_error(text, rule, run):
    assert [(defect.finding.rule.name, defect.finding.severity) for defect in defects(run(text))] == [
        (rule, Severity.ERROR)
    ]


def test_curly_quotes_may_be_meant(run):
    assert [defect.finding.severity for defect in defects(run("python t.py --name “a b”"))] == [Severity.WARNING]


def test_windows_line_ends_are_one_finding_for_the_file(run):
    script = run("python a.py \\\r\n --x\r\npython b.py\r\n")
    first, second = defects(script)
    assert first.finding == second.finding


@pytest.mark.parametrize(
    "text",
    [
        "python t.py \\\n  --a 1 \\\n  # --b 2\n",
        "python t.py \\\n  --a 1 \\",
        "python t.py \\\n  --a 1 \\\n\necho done\n",
        "python t.py \\\n  --a 1 \\\n  # --b\n  $@\n",
        "python t.py \\\n  --a 1 \\\n  # --b\n  $EXTRA\n",
        "python t.py \\\n  a=1 \\\n\nseed=2\npython t.py\n",
        "if true; then python t.py a=1\n  status=$?\nfi\n",
        "for i in 1; do python t.py a=1 \\\n  b=2\n  n=3\n  echo $n\ndone\n",
        "python t.py --path a\\\nb --name my\\ run --note 'a \\ # b' --c\n",
        "python t.py --range 1–5 --text 'a\xa0b – “c”' --colour '#fff'\n",
        'A="--a \\\n --tag x#1"\npython t.py $A\n',
        "python t.py --out <DIR> \\\n  --a {{a}}\n",
        "ls \\\n  # -l\n  -a\n",
        "python t.py\nexit\n  --parked 1\n",
    ],
)
def test_silent_when_nothing_is_lost(text, run):
    assert not defects(run(text))


@pytest.mark.parametrize(
    ("line", "lost"),
    [("  ${MODEL_ARGS[@]}", ["--b", "2"]), ('  "${MODEL_ARGS[@]}" --c', ["--b", "2", "--c"]), ('  "${NEXT[@]}"', [])],
)
def test_a_missing_backslash_before_an_array_of_arguments(run, line, lost):
    script = run(f"MODEL_ARGS=(--b 2)\nNEXT=(echo done)\npython t.py \\\n  --a 1\n{line}\n")
    assert [word.text for defect in defects(script) for word in defect.lost] == lost
