import pytest

from analyzer.launch.slurm import read_header
from analyzer.source import Source

JOB = "#!/bin/bash\n#SBATCH --nodes=2\n#SBATCH --ntasks-per-node=1\n"
C10D = "--nproc_per_node 4 --rdzv_backend c10d --rdzv_endpoint $HEAD:1 t.py"


def variables(text):
    return {name: word.text for name, word in read_header(Source("job.sh", text)).variables.items()}


@pytest.mark.parametrize("line", ["--nodes=3", "--nodes 3  # three", "-N 3", "-N3", "--exclusive --nodes='3'\r"])
def test_spellings_of_a_directive(line):
    assert variables(f"#!/bin/bash\n\n# A job\n#SBATCH {line}\n")["SLURM_NNODES"] == "3"


@pytest.mark.parametrize(
    "line", ["##SBATCH -N 3", "# SBATCH -N 3", "cd x\n#SBATCH -N 3", "#SBATCH -N 2-4", "#SBATCH -N {{nodes}}"]
)
def test_lines_that_decide_no_count(line):
    assert "SLURM_NNODES" not in variables(line)


def test_gres_sets_only_the_gpus_on_the_node():
    assert variables("#SBATCH --gres=gpu:a100:4") == {"SLURM_GPUS_ON_NODE": "4"}


def test_a_late_directive_is_reported_unless_it_is_another_script_s():
    (finding,) = read_header(Source("job.sh", "set -e\n#SBATCH -N 2\n")).findings
    assert [place.span.line for place in finding.locations] == [2, 1]
    assert not read_header(Source("job.sh", "cat > job <<EOF\n#SBATCH -N 2\nEOF\n")).findings


@pytest.mark.parametrize(
    ("limit", "seconds"),
    [("30", 1800), ("1:30", 90), ("2:00:00", 7200), ("1-2", 93600), ("1-0:30", 88200), ("0", None)],
)
def test_time_limit(launch, limit, seconds):
    assert launch(f"#SBATCH --time={limit}\npython t.py").job.time_limit.data == seconds


@pytest.mark.parametrize(
    ("directives", "options", "spread"),
    [
        ("-N 2", "", (2, 2, 1)),
        ("-N 2 --ntasks-per-node 4", "", (2, 8, 4)),
        ("-N 2 -n 8", "", (2, 8, 4)),
        ("-N 2 -n 2 --ntasks-per-node 4", "", (2, 2, 1)),
        ("-N 2 --ntasks-per-node 4", "--ntasks-per-node=1", (2, 2, 1)),
        ("-N 2 --ntasks-per-node 4", "-N1 -n1", (1, 1, 1)),
        ("-n 8", "", (None, 8, None)),
    ],
)
def test_tasks(launch, directives, options, spread):
    job = launch(f"#SBATCH {directives}\nsrun {options} python t.py").job
    assert (job.nodes.data, job.tasks.data, job.tasks_per_node.data) == spread


@pytest.mark.parametrize(
    ("script", "says"),
    [
        (JOB + "srun torchrun --nnodes 2 --node_rank $SLURM_NODEID t.py", "$SLURM_NODEID is expanded once"),
        (JOB + 'srun bash -c "torchrun --nnodes 2 --node_rank $SLURM_PROCID t.py"', "$SLURM_PROCID is expanded once"),
        (JOB + "export R=$SLURM_NODEID\nsrun bash -c 'torchrun --nnodes 2 --node_rank $R t.py'", "expanded once"),
        (JOB + "srun torchrun --nnodes 2 t.py", "every node takes rank 0"),
        (JOB + f"srun --ntasks-per-node 4 torchrun --nnodes 2 {C10D}", "16 processes where 4 are meant"),
        (JOB + f"srun torchrun {C10D}", "each node trains alone"),
        (JOB + "srun deepspeed --num_gpus 4 t.py", "each node trains alone"),
        (JOB + f"srun torchrun --nnodes 4 {C10D}", "waits for nodes that never start"),
        (JOB + f"torchrun --nnodes 2 {C10D}", "without srun only the job's first node"),
        (JOB + f"torchrun {C10D}", "only the first one trains"),
        ("torchrun --nnodes 2 --node_rank 2 t.py", "this node never joins"),
        ("for h in a b; do ssh $h torchrun --nnodes 2 --node_rank 0 t.py & done", "two nodes are started with"),
        ("#SBATCH -c 8\nsrun torchrun --nnodes $SLURM_NNODES --node_rank $SLURM_NODEID t.py", "expanded once"),
        ("torchrun --standalone --nnodes 2 t.py", "--standalone keeps each node to itself"),
    ],
)
def test_layouts_that_hang_or_waste_a_job(launch, problems, script, says):
    (problem,) = problems(launch(script))
    assert says in problem


@pytest.mark.parametrize(
    "script",
    [
        JOB + f"srun torchrun --nnodes $SLURM_NNODES --node_rank $SLURM_NODEID {C10D}",
        JOB + "srun bash -c 'torchrun --nnodes 2 --node_rank $SLURM_NODEID t.py'",
        JOB + 'CMD="torchrun --nnodes 2 --node_rank \\$SLURM_PROCID t.py"\nsrun bash -c "$CMD"',
        JOB + "for i in 0 1; do srun -N1 -n1 torchrun --nnodes 2 --node_rank $i t.py & done; wait",
        JOB + "ssh $OTHER torchrun --nnodes 2 --node_rank 1 t.py &\ntorchrun --nnodes 2 --node_rank 0 t.py",
        JOB + "srun -N1 -n1 torchrun --nnodes 2 --node_rank 1 t.py &\nsrun -N1 -n1 torchrun --nnodes 2 t.py",
        JOB + "srun bash -c 'R=$((SLURM_NODEID + 0)); S=${R:-0}; torchrun --nnodes 2 --node_rank=$S t.py'",
        JOB + "srun bash -c 'torchrun --nnodes 2 --node_rank $(echo $SLURM_NODEID) t.py'",
        JOB + "srun bash -c 'torchrun --nnodes 2 --node_rank ${SLURM_NODEID:-0} t.py'",
        JOB + "srun bash -c 'torchrun --nnodes 2 --node_rank $(expr $SLURM_NODEID / 1) t.py'",
        JOB + "srun bash -c 'A=\"--node_rank $SLURM_NODEID\"; eval torchrun --nnodes 2 $A t.py'",
        JOB + "srun bash -c 'PET_NODE_RANK=$SLURM_NODEID torchrun --nnodes 2 t.py'",
        JOB + "srun bash -c 'torchrun --nnodes 2 --node_rank $(hostname | cut -c5) t.py'",
        JOB + "deepspeed --hostfile hosts t.py",
        JOB + f"srun -N1 -n1 serve &\nsrun -N1 -n1 torchrun {C10D}",
        "#SBATCH --gres=gpu:4\ntorchrun --nnodes 2 --node_rank $1 t.py",
        "#SBATCH -N1 --ntasks-per-node=4 --gpus-per-task=1\nsrun -n1 torchrun --nproc_per_node 4 t.py",
        "torchrun --nnodes 2 --node_rank $RANK t.py",
    ],
)
def test_healthy_jobs(launch, problems, script):
    assert problems(launch(script)) == []


@pytest.mark.parametrize(
    ("option", "word", "is_empty"),
    [
        ("--gres=gpu:4", "$SLURM_GPUS_PER_NODE", True),
        ("--gres=gpu:4", "${SLURM_GPUS_PER_NODE:-4}", False),
        ("--gpus-per-node=4", "$SLURM_GPUS_PER_NODE", False),
    ],
)
def test_gres_does_not_set_the_gpus_per_node_variable(launch, option, word, is_empty):
    found = launch(f"#SBATCH {option}\ntorchrun --nproc_per_node {word} t.py")
    assert [failure.certain for failure in found.failures] == [False] * is_empty


def test_nodes_that_are_asked_for_by_name_are_not_one_node(analyze):
    script = (
        "#!/bin/bash\n#SBATCH -w gpu-[1-4]\nsrun torchrun --nnodes 4 --nproc_per_node 8 --rdzv_backend c10d train.py\n"
    )
    assert "node-count-mismatch" not in analyze(script).rules()
