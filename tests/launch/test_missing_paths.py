"""Which working folders are believed, and which commands of a script have their paths checked."""

import json

import pytest

RUN = "torchrun --nproc_per_node 2"


@pytest.fixture
def missing(write, command):
    """The paths that are reported for the first of the files."""

    def missing(files, name="project"):
        folder = write({f"{name}/{path}": text for path, text in (files | {".git/HEAD": ""}).items()}) / name
        report = json.loads(command("--format", "json", next(iter(files)), folder=folder).out)
        return [one["message"].split()[0] for one in report["findings"] if one["rule"] == "file-not-in-repository"]

    return missing


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"examples/llm/7b.sh": f"{RUN} train.py", "src/train.py": ""}, ["train.py"]),
        ({"examples/llm/7b.sh": f"{RUN} train.py", "src/train.py": "", "README.md": "cd src\n"}, []),
        ({"seg/run.sh": f"{RUN} train.py", "seg/fit.py": "", "det/train.py": "", "README.md": "cd det"}, ["train.py"]),
        ({"scripts/run.sh": f"{RUN} fit.py --config a.yaml", "src/fit.py": "", "src/a.yaml": ""}, []),
        ({"lora/run.sh": f"{RUN} ../fit.py", "lora/fit.py": ""}, ["../fit.py"]),
        ({"tests/llm/run.sh": f"{RUN} fit.py", "examples/llm/fit.py": "", "examples/llm/run.sh": ""}, []),
    ],
)
def test_another_working_folder_needs_evidence(missing, files, expected):
    assert missing(files) == expected


@pytest.mark.parametrize(("name", "expected"), [("orchard", ["fit.py"]), ("meadow", [])])
def test_a_folder_on_a_cluster_that_has_the_name_of_the_repository(missing, name, expected):
    assert missing({"run.sh": f"cd /scratch/me/orchard\n{RUN} fit.py", "src/fit.py": ""}, name) == expected


@pytest.mark.parametrize(("ignored", "expected"), [("*.json", ["conf/zero3.json"]), ("conf/", []), ("zero3.*", [])])
def test_an_ignore_pattern_that_covers_the_files_beside_it_says_nothing(missing, ignored, expected):
    files = {"run.sh": f"{RUN} fit.py --deepspeed conf/zero3.json", "fit.py": "", "conf/other.json": "{}"}
    assert missing(files | {".gitignore": ignored}) == expected


@pytest.mark.parametrize(
    ("before", "readme", "expected"),
    [
        ("cp src/fit.py $OUT", "", ["src/fit.py"]),
        ("cp -r src backup", "", ["src/fit.py"]),
        ("cp patches/fit.py src", "", []),
        ("", "Generate the weights with src/fit.py", ["src/fit.py"]),
        ("", "Download the program to src/fit.py", []),
    ],
)
def test_to_copy_or_run_a_file_does_not_make_it(missing, before, readme, expected):
    assert missing({"run.sh": f"{before}\n{RUN} src/fit.py", "src/other.py": "", "README.md": readme}) == expected


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("python main.py --cfg conf/large.yaml", ["conf/large.yaml"]),
        ("python plot.py --cfg conf/large.yaml", []),
        (f"python plot.py --cfg conf/large.yaml\n{RUN} main.py", ["conf/large.yaml"]),
        (f"python plot.py --to-yaml conf/large.yaml\n{RUN} main.py", []),
        ("fairseq-train data --config conf/large.yaml", ["conf/large.yaml"]),
        ("oumi train -c conf/large.yaml", ["conf/large.yaml"]),
        ("mv train conf/large.yaml", []),
        ("run.pl --gpu 1 exp/log python main.py --lr 1 --config conf/large.yaml", ["conf/large.yaml"]),
        ("$QUEUE --gpu 1 exp/log vocoder-train --config conf/large.yaml", ["conf/large.yaml"]),
        ('submit --gpus 8 -- /bin/bash -c "jobs/7b.sh 8"', ["jobs/7b.sh"]),
        ("ray job submit --runtime-env conf/ray.yaml -- python main.py --lr 1", ["conf/ray.yaml"]),
        (f'[ -z "$NAME" ] && exit 1\n{RUN} main.py --config conf/large.yaml', ["conf/large.yaml"]),
        (f'if [ "$ROLE" = head ]; then\n  {RUN} main.py --config conf/large.yaml\nfi', ["conf/large.yaml"]),
        (f"{RUN} scripts/fit.py --config conf/small.yaml", ["scripts/fit.py"]),
        ("./cli direct -- train --config conf/large.yaml", ["conf/large.yaml"]),
        (f"export DS_CONFIG=conf/large.yaml\n{RUN} main.py", ["conf/large.yaml"]),
        (f"export RESULTS=conf/large.yaml\n{RUN} main.py", []),
        (f"M=a\nif [ $M = a ]; then\n{RUN} main.py\nelse\n{RUN} dpo.py --lr $LR\nfi", ["dpo.py"]),
        (f"M=a\nif [ $M = a ]; then\n{RUN} main.py\nelse\ncd /opt/trl\n{RUN} dpo.py\nfi", []),
        (f"{RUN} -m verl.main --config-path $PWD/conf --config-name huge", ["huge"]),
        (f"{RUN} -m verl.main --config-path $PWD/conf --config-name small", []),
        (f"{RUN} -m verl.main --config-dir $PWD/conf --config-name ppo_trainer", []),
        (f"{RUN} Megatron-LM/fit.py --config conf/small.yaml", []),
        (f"{RUN} main.py --bert_config models/bert/config.json", []),
    ],
)
def test_the_commands_that_are_checked(missing, script, expected):
    files = {"main.py": "", "plot.py": "", "conf/small.yaml": "", "jobs/13b.sh": "", "models/bert.py": ""}
    assert missing({"run.sh": script} | files) == expected


@pytest.mark.parametrize(
    ("module", "files", "is_missing"),
    [
        ("src.fit", {"src/train.py": ""}, True),
        ("trl.fit", {"trl/example.py": ""}, False),
        ("meadow.cli.fit", {"orchard/cli/fit.py": ""}, True),
        ("meadow.cli.fit", {"orchard/cli/fit.py": "", "requirements.txt": "meadow>=1\n"}, False),
        ("orchard.fit", {"lib/orchard/__init__.py": "", "lib/setup.py": ""}, True),
        ("orchard.fit", {"patches/orchard/__init__.py": ""}, False),
    ],
)
def test_a_module(missing, module, files, is_missing):
    assert missing({"run.sh": f"{RUN} -m {module}"} | files) == [module] * is_missing


@pytest.mark.parametrize(
    ("package", "is_missing"),
    [
        ("from .trees import *", True),
        ("from .fruit import *", False),
        ("from torch.nn import *", False),
        ("# Pear has moved\nclass Lazy:\n    def __getattr__(self, name): ...", True),
    ],
)
def test_a_name_that_a_package_does_not_export(missing, package, is_missing):
    files = {
        "orchard/__init__.py": package,
        "orchard/trees.py": "class Oak: ...",
        "orchard/fruit.py": "class Pear: ...",
    }
    assert bool(missing({"run.sh": f"{RUN} fit.py --model_class orchard.Pear", "fit.py": ""} | files)) == is_missing


@pytest.mark.parametrize(
    "job",
    [
        f"compute:\n  gpus: 8\ncommand: |-\n  cd project\n  {RUN} --nnodes $NUM_NODES src/fit.py\n",
        f"type: task\ncommands:\n  - pip install .\n  - {RUN} src/fit.py\n",
        f"tasks:\n  - name: fit\n    command: [/bin/sh, -c]\n    arguments: ['{RUN}\n      src/fit.py']\n",
    ],
)
def test_a_job_of_mosaicml_dstack_or_beaker(missing, job):
    assert missing({"job.yaml": job, "src/train.py": ""}) == ["src/fit.py"]


def test_a_module_in_a_variable_that_is_run_as_a_file_shows_where_the_option_belongs(analyze):
    script = 'COMMAND="orchard.fit --epochs 3"\n\ntorchrun --nproc_per_node 2 $COMMAND\n'
    finding = analyze(script, files={"orchard/fit.py": ""}).finding("file-not-in-repository")
    assert [place["line"] for place in finding["locations"]] == [1, 3]


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("python tool.py -o c/run.yaml", []),
        ("python make_config.py c/run.yaml", []),
        ("install -m644 c/base.yaml c/run.yaml", []),
        ("echo", ["c/run.yaml"]),
    ],
)
def test_a_config_that_an_earlier_command_makes(missing, before, expected):
    files = dict.fromkeys(["c/base.yaml", "train.py", "tool.py", "make_config.py"], "")
    assert missing({"run.sh": f"{before}\n{RUN} train.py --config c/run.yaml"} | files) == expected


@pytest.mark.parametrize("name", ["base.yml", "base.yamll"])
def test_a_config_with_a_misspelt_ending(missing, name):
    assert missing({"run.sh": f"{RUN} ../fit.py --config c/{name}", "c/base.yaml": ""}) == [f"c/{name}"]


@pytest.mark.parametrize(
    ("program", "config", "expected"),
    [
        ("$ROOT", "$ROOT", ["conf/large.yaml"]),
        ("/scratch/me/code", "/scratch/me/code", ["conf/large.yaml"]),
        ("$ROOT", "$SHARED", []),
        ("/scratch/me/code", "/scratch/shared", []),
    ],
)
def test_a_config_under_the_same_root_as_the_program(missing, program, config, expected):
    script = f"{RUN} {program}/src/train.py --config {config}/conf/large.yaml"
    assert missing({"run.sh": script, "src/train.py": "", "conf/small.yaml": ""}) == expected


@pytest.mark.parametrize(("program", "is_reported"), [("orchard/fit/train_all.py", True), ("src/train_all.py", False)])
def test_a_folder_on_a_cluster_that_has_the_programs_package(missing, program, is_reported):
    files = {"run.sh": f"cd $WORK\n{RUN} {program}", "orchard/fit/train_one.py": "", "src/other.py": ""}
    assert missing(files) == [program] * is_reported


@pytest.mark.parametrize(
    ("program", "own", "is_reported"),
    [
        ("src/fit_all.py", "orchard/train.py", True),
        ("src/fit_all.py", "orchard/plot.py", False),
        ("src/train_bash.py", "orchard/train.py", False),
        ("fastchat/fit_all.py", "orchard/train.py", False),
    ],
)
def test_a_program_whose_whole_folder_is_gone(missing, program, own, is_reported):
    assert missing({"run.sh": f"{RUN} {program}", own: ""}) == [program] * is_reported


def test_a_config_that_hydra_finds_beside_a_librarys_program(missing):
    script = "python -m verl.trainer.main_ppo --config-path=config --config-name=ppo_megatron_trainer.yaml"
    assert missing({"run.sh": script, "cluster.yaml": ""}) == []


@pytest.mark.parametrize(("name", "is_reported"), [("pt.json", False), ("pts.json", True)])
def test_a_path_on_a_cluster_that_ends_as_a_file_of_the_repository(missing, name, is_reported):
    path = f"/home/me/old/settings/prompt/{name}"
    files = {"settings/prompt/pt.json": "{}", "settings/prompt/ppt.json": "{}"}
    assert missing({"run.sh": f"{RUN} train.py --prompt-config {path}", "train.py": ""} | files) == [path] * is_reported
