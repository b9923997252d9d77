"""What is assumed, and what stays unknown, where the script does not say."""

import pytest

from analyzer.shell.model import Word
from analyzer.source import Span

MAYBE = '[ "$(hostname)" = a ]'


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("python ${X:-8} $X k=$HOME/x ~/y", ["8 ? k=?/x ?/y"]),
        ('python ${1:-d} $1 "$@" $#', ["d ? 0"]),
        ('A=$1; [ -z "$A" ] && A=2; python $A', ["2"]),
        ('if [ -n "$DEBUG" ]; then python a; else python b; fi', ["b"]),
        ("python ${RANK:-0} ${SLURM_NNODES:-1} ${WORLD_SIZE:+x}", ["? ? ?"]),
        ("python $((X * 2)) ${#X} $(date)", ["? ? ?"]),
        ("M=$HOME/m-7b; python ${M##*/} ${M%-*} $(basename $M)", ["m-7b ?/m m-7b"]),
        ("python --out <YOUR DIR> --lr {{lr}} --tag '<b>' \"<path to data>\"", ["--out ? --lr ? --tag <b> ?"]),
        ('main() { python $1; }; main "$@"', ["?"]),
        # Arrays that are never set
        ('A=(a); python t.py ${A[@]} ${B[@]} "${C[@]}" b', ["t.py a b"]),
        ("python t.py --tasks ${B[@]} k=${B[@]}", ["t.py --tasks ? k=?"]),
        ("for x in ${B[@]}; do python $x; done", ["?"]),
        ("source models.sh; python t.py ${B[@]}", ["t.py ?"]),
        ('eval "$(settings)"; python t.py ${B[@]}', ["t.py ?"]),
        ("python t.py ${SLURM_X[@]}", ["t.py ?"]),
        # Guards
        ("[ $# -lt 1 ] && { echo usage; exit 1; }; python $1", ["?"]),
        ('usage() { exit 0; }; if [ -z "$A" ]; then usage; fi; python ${A:-x} ${B:?}', ["? ?"]),
        ("[ -f data.json ] || exit 1; cd nowhere || exit; python a", ["a"]),
        ("case $1 in a) N=1 ;; b) N=2 ;; *) exit 1 ;; esac; python $N", ["?"]),
        ('M=; while [ $# -gt 0 ]; do M=$1; shift; done; [ -z "$M" ] && exit 1; python "$M"', ["?"]),
        ('if [ -z "$X" ]; then python a; exit; fi; python b', ["a"]),
        ("N=1; [ $N = 1 ] && exit 1; python a", []),
        ("python a && exit 0; python b", ["a"]),
        ('set -e; read -p "first? " A; read -p "second? " B; python $B', ["?"]),
        # Branches
        (f"if {MAYBE}; then A=1 B=2; else A=1 B=3; fi; python $A $B", ["1 ?"]),
        (f'A="-a 1"; if {MAYBE}; then A="$A -b"; fi; python $A -c', ["-a 1 ? -c"]),
        (f'if {MAYBE}; then A="-n 16 -z"; else A="-n 1 -z"; fi; python $A', ["-n ? -z"]),
        (f'if {MAYBE}; then A="-n 16 --fast"; else A="-n 1"; fi; python $A', ["-n ? ?"]),
        (f'if {MAYBE}; then A=(-n 16 --fast); else A=(-n 1); fi; python "${{A[@]}}"', ["-n ? ?"]),
        (f'A=(-a 1); {MAYBE} && A+=(-b 2); A+=(-c); python "${{A[@]}}" ${{#A[@]}}', ["-a 1 ? -c ?"]),
        (f"{MAYBE} && X=true || X=false; if $X; then N=1; else N=2; fi; python $N", ["?"]),
        (f"f() {{ N=1; {MAYBE} && return; N=2; }}; f; python $N", ["?"]),
        (f"for i in 1 2; do {MAYBE} && continue; python $i; done", ["1", "2"]),
        ("if nvidia-smi | grep -q A100; then N=8; else N=4; fi; python $N", ["?"]),
        # Loops
        ("n=0; for f in $(ls); do python $f; n=$((n + 1)); done; python $n", ["?", "?"]),
        ("for f in configs/*.yaml; do python $f; done", ["configs/?.yaml"]),
        ("for ((i = 0; i < $N; i++)); do python $i; done", ["?"]),
        ("while read line; do python $line; done < jobs.txt; python end", ["?", "end"]),
        ("while true; do python a; sleep 5; done", ["a"]),
        ("n=0; until python a; do n=$((n + 1)); done; python $n", ["a", "0"]),
        ("n=0; while pgrep x; do n=$((n + 1)); done; python $n", ["?"]),
    ],
)
def test_launches(script, expected, launches):
    assert launches(script) == expected


def test_arguments_and_environment_settle_values(launches):
    assert launches('python $1 ${2:-d} $X "$3"', arguments=["a b"], environment={"X": "1"}) == ["a b d 1 "]


def test_a_clean_environment_has_no_scheduler(launches):
    assert launches("python ${RANK:-0} $X", clean_env=True) == ["0"]


def test_a_task_has_its_own_rank(run):
    span = Span("train.sh", 1, 1, 1, 2)
    scheduler = {"SLURM_NNODES": Word("2", span), "SLURM_PROCID": Word("0", span)}
    (command,) = run("srun bash -c 'python $SLURM_NNODES $SLURM_PROCID'", scheduler=scheduler).commands
    assert (command.words[1].text, command.words[1].trail) == ("2", (span,))
    assert command.words[2].needs == ("SLURM_PROCID",)


@pytest.mark.parametrize(
    "counter",
    [
        "nvidia-smi -L | wc -l",
        "nvidia-smi --list-gpus | grep -c GPU",
        "nvidia-smi --query-gpu=name --format=csv,noheader | wc -l",
        "nvidia-smi --query-gpu=count --format=csv,noheader | head -n 1",
        "python -c 'import torch; print(torch.cuda.device_count())'",
    ],
)
def test_gpus_are_counted(counter, run):
    script = f"torchrun $(($({counter}) / 2))"
    assert run(script, gpus=4).commands[-1].words[1].text == "2"
    assert run(script).commands[-1].words[1].needs == ("--gpus",)


def test_torch_counts_the_visible_gpus(launches):
    script = "export CUDA_VISIBLE_DEVICES=1,3\npython $(python -c 'import torch; print(torch.cuda.device_count())')"
    assert launches(script, gpus=8)[-1] == "2"


def test_only_defaults_are_assumed(run):
    (command,) = run('A=${A:-1}; [ -z "$B" ] && B=2; C=3; python $A $((B + 1)) $C').commands
    assert [word.assumed for word in command.words[1:]] == [True, True, False]


def test_branches_tell_alternatives_apart(run):
    script = (
        f"if {MAYBE}; then python a; else python b; fi; {MAYBE} || exit; python c; {MAYBE} && exec python d; python e"
    )
    branches = [command.branches for command in run(script).commands if command.words[0].text == "python"]
    assert branches == [((1, 0),), ((1, 1),), (), ((3, 0),), ((3, 1),)]


def test_a_missing_sourced_file_is_noted_only_where_it_matters(run):
    (note,) = run("source cluster.env\npython $GPUS", clean_env=True).findings
    assert "GPUS" in note.message
    assert not run("source cluster.env\npython a").findings
    assert not run("source venv/bin/activate\npython $GPUS").findings


def test_bash_stops_at_an_unset_variable_only_in_a_known_environment(run):
    assert run("set -u\npython $N", clean_env=True).failures[0].finding.locations[0].span.line == 2
    assert not run("set -u\npython $N").failures
    assert not run('set -u\npython ${N:-1} "$@" $1', clean_env=True).failures


@pytest.mark.parametrize(
    ("broken", "expected"),
    [("N='2", "?"), ("done", "1"), ("N=$(echo 2", "?"), ("echo (a)", "1"), ("if true; then", "1")],
)
def test_the_rest_is_analyzed_after_unreadable_syntax(broken, expected, run, launches):
    script = f"N=1\n{broken}\npython $N\n"
    assert launches(script) == [expected]
    (note,) = run(script, is_excerpt=True).findings
    assert (note.rule.name, note.locations[0].span.line) == ("unreadable-syntax", 2)


def test_an_array_that_a_sourcing_script_sets_stays_unknown(launches):
    assert launches("python t.py ${MODEL[@]} ${EXTRA[@]}", {"7b.sh": "MODEL=(--layers 32)\nsource train.sh\n"}) == [
        "t.py ?"
    ]


@pytest.mark.parametrize(
    ("words", "expected"),
    [("t.py $more -x", "t.py -x"), ("t.py $MORE", "t.py ?"), ("t.py -x $more", "t.py -x ?"), ("$more t.py", "? t.py")],
)
def test_a_lower_case_variable_that_is_never_set_adds_no_arguments(launches, words, expected):
    assert launches(f"python {words}") == [expected]


def test_a_cd_into_the_clone_itself_stays_in_it(run, tmp_path):
    assert [one.workspace.cwd for one in run(f"cd {tmp_path.name}; python a; cd other; python a").commands] == [
        "",
        "other",
    ]
