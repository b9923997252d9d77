import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from analyzer.inputs.embedded.yaml_nodes import read_documents
from analyzer.source import Source

TRAIN = "train.py --output_dir out --per_device_train_batch_size 3"


@pytest.fixture
def job(analyze):
    def analyze_job(document, *options):
        text = document if isinstance(document, str) else yaml.safe_dump(document)
        return analyze(None, "job.yaml", *options, files={"job.yaml": text})

    return analyze_job


def container(command, gpus=4, **more):
    return {"name": "pytorch", "command": command, "resources": {"limits": {"nvidia.com/gpu": gpus}}, **more}


def manifest(kind, spec):
    return {"apiVersion": "v1", "kind": kind, "spec": spec}


def pod(*containers):
    return {"template": {"spec": {"containers": list(containers)}}}


def pytorch_job(command, workers, **spec):
    roles = {"Master": {"replicas": 1, **pod(container(command))}, "Worker": {"replicas": workers}}
    return manifest("PyTorchJob", {"pytorchReplicaSpecs": roles, **spec})


@pytest.mark.parametrize(
    ("accelerators", "gpus"),
    [("A100:8", 8), ("L4", 1), ({"H100": 2}, 2), (["A100:4", "H100:4"], 4), ({"A100:4": None, "L4:8": None}, None)],
)
def test_skypilot_gives_its_nodes_and_gpus(job, accelerators, gpus):
    run = (
        'nodes=$(echo "$SKYPILOT_NODE_IPS" | wc -l)\n'
        f"torchrun --nnodes $nodes --nproc_per_node $SKYPILOT_NUM_GPUS_PER_NODE --node_rank $SKYPILOT_NODE_RANK {TRAIN}"
    )
    report = job({"resources": {"accelerators": accelerators}, "num_nodes": 3, "run": run})
    assert report.plan("world_size") == (gpus and 3 * gpus)


def test_skypilots_variables_yield_to_the_option_and_an_empty_one_is_unknown(job):
    task = {"envs": {"N": 2, "STEPS": None}, "run": f"torchrun --nproc_per_node $N {TRAIN} --max_steps $STEPS"}
    assert job(task).plan("world_size", "total_steps") == [2, None]
    assert job(task, "--env", "N=5", "--env", "STEPS=7").plan("world_size", "total_steps") == [5, 7]


def test_skypilots_setup_pins_releases(job):
    task = {"setup": "cd x\npip install transformers==4.55.0", "run": f"python {TRAIN} --evaluation_strategy no"}
    assert "4.55" in str(job(task)["runs"][0])


@pytest.mark.parametrize("kind", ["Job", "CronJob", "Pod", "JobSet"])
def test_a_container_is_found_in_each_kind(job, kind):
    spec = pod(container(["torchrun", "--nproc_per_node=gpu"], args=TRAIN.split()))
    specs = {
        "Job": spec,
        "CronJob": {"jobTemplate": {"spec": spec}},
        "Pod": spec["template"]["spec"],
        "JobSet": {"replicatedJobs": [{"template": {"spec": spec}}]},
    }
    text = yaml.safe_dump_all([manifest("Service", {}), manifest(kind, specs[kind])])
    assert job(text).plan("samples_per_step") == 12


def test_kubernetes_fills_in_its_own_references_and_no_shell_reads_the_rest(job):
    arguments = ["--a=$(A)", "$$(A)", "it's two words", "*", "$(FROM_A_SECRET)", ""]
    command = container(["python", "train.py"], args=arguments, env=[{"name": "A", "value": "1 2"}])
    (found,) = job(manifest("Job", pod(command)))["commands"]
    assert found["argv"][2:] == ["--a=1 2", "$(A)", "it's two words", "*", None, ""]


def test_a_shells_script_is_reported_on_its_own_lines(job):
    text = """\
apiVersion: batch/v1
kind: Job
spec:
  template:
    spec:
      containers:
        - command: [bash, -lc]
          resources: {limits: {nvidia.com/gpu: "2"}}
          args:
            - >
              torchrun
              --nproc_per_node 8
              train.py
"""
    places = job(text).finding("more-processes-than-gpus")["locations"]
    assert [(place["line"], place["column"]) for place in places] == [(12, 15), (8, 32)]


@pytest.mark.parametrize(
    ("options", "spec", "processes"),
    [
        ("", {}, 12),
        ("", {"nprocPerNode": "2"}, 6),
        ("--nnodes $WORLD_SIZE --nproc_per_node 4 --node_rank $RANK", {}, 12),
    ],
)
def test_a_pytorch_job_counts_its_pods(job, options, spec, processes):
    report = job(pytorch_job(["sh", "-c", f"torchrun {options} {TRAIN}"], workers=2, **spec))
    assert (len(report["runs"]), report.plan("world_size"), report.rules("error")) == (1, processes, [])


def test_an_elastic_job_has_no_one_size(job):
    spec = pytorch_job(["torchrun", *TRAIN.split()], workers=2, elasticPolicy={"minReplicas": 1, "maxReplicas": 3})
    assert job(spec).plan("world_size") is None


@pytest.mark.parametrize(
    ("trainer", "processes"), [({"numNodes": 2}, 16), ({"numNodes": 2, "numProcPerNode": 3}, 6), ({}, None)]
)
def test_a_train_job_leaves_to_its_runtime_what_it_does_not_say(job, trainer, processes):
    trainer = {
        "command": ["torchrun", *TRAIN.split()],
        "resourcesPerNode": {"limits": {"nvidia.com/gpu": 8}},
        **trainer,
    }
    assert job(manifest("TrainJob", {"trainer": trainer})).plan("world_size") == processes


def test_a_search_says_that_a_job_file_is_broken_but_passes_over_a_template(write, command):
    text = "apiVersion: batch/v1\nkind: Job\nspec:\n  command: torchrun train.py\n    x: {}\n"
    folder = write({"broken.yaml": text, "chart.yaml": text.format("{{ .Values.x }}")})
    result = command(".", "--format", "concise", folder=folder)
    assert [line.split(":")[0] for line in result.out.splitlines() if "launches-not-read" in line] == ["broken.yaml"]
    assert (result.status, command("broken.yaml", folder=folder).status) == (0, 2)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["run", "--a=1", "'b c'", '"d"', "\\", "\n", " ", "#", "é"])), st.sampled_from("|>'\""))
def test_each_word_of_a_text_is_found_in_the_file_in_every_style(pieces, style):
    text = "go " + "".join(pieces)
    source = Source("a.yaml", yaml.safe_dump({"run": text}, default_style=style, allow_unicode=True, width=20))
    excerpt = read_documents(source)[0]["run"].excerpt()
    assert excerpt.text == text
    for start in (index for index in range(len(text)) if text.startswith("--a", index)):
        span = excerpt.span(start, start + 3)
        assert span.text[span.column - 1 : span.end_column - 1] == "--a"
