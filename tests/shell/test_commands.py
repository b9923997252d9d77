"""What a Command records: places, environment, wrappers, files and outputs."""

import pytest


def spelt(span):
    return span.line, span.text[span.column - 1 : span.end_column - 1]


def texts(words):
    return " ".join(word.text for word in words)


@pytest.mark.parametrize(
    "launch",
    ["python $ARGS", "python $(echo ${ARGS})", "eval python $ARGS", 'C="python $(echo $ARGS)"; srun bash -c "$C"'],
)
def test_a_word_of_a_bundle_keeps_its_place(launch, run):
    (command,) = run(f'N=8\nARGS="\n  --é 1\n  --gpus $N"\n{launch}').commands
    flag, value = command.words[3:]
    assert (spelt(flag.span), spelt(value.span)) == ((4, "--gpus"), (4, "$N"))
    assert [spelt(span) for span in value.trail] == [(1, "N=8")]
    assert {"N", "ARGS"} <= value.variables
    assert command.span.line == command.statement.line == 5


def test_an_array_item_keeps_its_place(run):
    (command,) = run('A=(\n  --gpus 8\n)\npython "${A[@]}"').commands
    assert [spelt(word.span) for word in command.words[1:]] == [(2, "--gpus"), (2, "8")]


def test_a_value_stands_where_it_is_used(run):
    (command,) = run('N=4\nM=$((N * 2))\nT="a b"\npython key=$M "$T"').commands
    _, override, title = command.words
    assert [spelt(span) for span in (override.span, *override.trail)] == [
        (4, "key=$M"),
        (2, "M=$((N * 2))"),
        (1, "N=4"),
    ]
    assert [spelt(span) for span in (title.span, *title.trail)] == [(4, '"$T"'), (3, "a b")]


def test_a_value_is_followed_through_a_loop_and_a_function(run):
    (command,) = run("f() { python $1; }\nfor n in 4; do\n  f $n\ndone").commands
    assert [spelt(span) for span in command.words[1].trail] == [(3, "$n"), (2, "4")]


def test_the_environment_is_what_is_exported(run):
    first, second = run("export A=1 E=5\nB=2\nC=3 env -u E D=4 python a\npython b").commands
    assert {name: spelt(word.span) for name, word in first.environment.items()} == {
        "A": (1, "A=1"),
        "C": (3, "C=3"),
        "D": (3, "D=4"),
    }
    assert (set(first.unexported), set(second.environment)) == ({"B"}, {"A", "E"})


@pytest.mark.parametrize(
    ("prefix", "wrappers"),
    [
        ("srun -N 2 --ntasks 2 --label $MORE", [("srun", "-N 2 --ntasks 2 --label \ue000")]),
        ("mpirun -np 8 --mca a b --allow-run-as-root", [("mpirun", "-np 8 --mca a b --allow-run-as-root")]),
        ("ssh -p 22 node1 nohup", [("ssh", "-p 22 node1"), ("nohup", "")]),
        ("timeout -k 5 1h taskset -c 0-3", [("timeout", "-k 5 1h"), ("taskset", "-c 0-3")]),
        ("conda run -n train --no-capture-output", [("conda run", "-n train --no-capture-output")]),
        ("apptainer exec --nv -B /a image.sif", [("apptainer exec", "--nv -B /a image.sif")]),
        ("ray job submit --address a --no-wait --", [("ray job submit", "--address a --no-wait")]),
        ("docker run --gpus all --rm -it -v a:b image", [("docker run", "--gpus all --rm -it -v a:b image")]),
        ("screen -dmS deepspeed nsys profile -o out", [("screen", "-dmS deepspeed"), ("nsys profile", "-o out")]),
        ("$PREFIX", [("\ue000", "")]),
    ],
)
def test_wrappers_are_peeled_off(prefix, wrappers, run):
    (command,) = run(f"{prefix} python a.py -n 1").commands
    assert texts(command.words) == "python a.py -n 1"
    assert [(wrapper.name, texts(wrapper.options)) for wrapper in command.wrappers] == wrappers


def test_a_container_gets_only_the_variables_that_it_is_handed(run):
    (command,) = run("export A=1 B=2\ndocker run -e B --env C=3 image python a.py").commands
    assert {name: word.text for name, word in command.environment.items()} == {"B": "2", "C": "3"}


def test_a_blank_to_fill_in_may_start_a_quoted_path(launches):
    assert launches('A="<your_path>/a.json"; B="<image>/a"\npython $A $B') == ["?/a.json <image>/a"]


def test_every_program_is_listed_but_no_builtin(run):
    commands = run("pip install trl\ncd x\necho a | tr a b\nX=$(python a.py)\nray start").commands
    assert [command.words[0].text for command in commands] == ["pip", "python", "ray"]


def test_a_child_script_gets_only_what_is_exported(launches):
    files = {"inner.sh": 'python $1 $A "$B"\nA=3\nexit'}
    assert launches("export A=1; B=2\nbash inner.sh x\n./inner.sh y\npython $A", files) == ["x 1 ", "y 1 ", "1"]


@pytest.mark.parametrize(
    "root",
    [
        '$(dirname "$0")/..',
        '$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)',
        '$(dirname $(dirname $(realpath "$0")))',
        "$(git rev-parse --show-toplevel)",
        "${0%/*}/..",
    ],
)
def test_files_are_found_from_the_script(root, run):
    files = {"repo/.git": "", "repo/jobs/train.sh": "", "repo/conf/a.yaml": "a: 1"}
    script = f"python {root}/conf/a.yaml\ncd {root}/conf\npython a.yaml"
    commands = run(script, files, "repo/jobs/train.sh").commands
    assert [command.workspace.find(command.words[1].text) for command in commands] == ["repo/conf/a.yaml"] * 2


def test_a_here_document_becomes_a_file_at_its_lines(run):
    before, after = run("python a\nN=2\ncat > c.yaml <<EOF\na: 1\nb: $N\nEOF\npython b").commands
    config = after.workspace.read("./c.yaml")
    assert (config.path, config.line_span(0).line, config.text) == ("train.sh", 4, "a: 1\nb: 2\n")
    assert before.workspace.read("c.yaml") is None


def test_outputs_name_the_logs(run):
    script = "python a >a.log 2>&1\npython b |& tee -a b.log\n{ python c; } 2>c.log\nexec > >(tee d.log)\npython d"
    assert [command.outputs for command in run(script).commands] == [("a.log",), ("b.log",), ("c.log",), ("d.log",)]


def test_commands_before_a_wait_share_a_batch(run):
    a, b, c, d = run("python a &\npython b\nwait\npython c\npython d").commands
    assert a.batch == b.batch != c.batch != d.batch
    assert (a.background, b.background) == (True, False)


def test_unused_variables(run):
    script = run("STEPS=5\nLR=1\nLATER=2\nexport HF_TOKEN=abc123\nMAX_TOKENS=9\nf() { echo $LATER; }\npython $LR")
    assert set(script.unused) == {"STEPS", "MAX_TOKENS"}


def test_a_command_knows_that_it_passes_on_arguments_that_were_not_given(run):
    text = 'python a\npython b "$@"\nA=("$@")\nB="x ${A[*]}"\npython c $B\neval "python d $*"\npython e'
    assert [one.takes_more_arguments for one in run(text).commands] == [False, True, True, True, False]
    assert not any(one.takes_more_arguments for one in run(text, arguments=[]).commands)
