"""Paths, modules, JSON and flags, checked against the repository."""

import json

import pytest

from analyzer.frameworks.registry import COMMANDS

RUN = "torchrun --nproc_per_node 2"
TRAIN = f"{RUN} src/train.py --output_dir out --per_device_train_batch_size 2"
PROJECT = {
    ".git/HEAD": "",
    "src/train.py": "",
    "configs/zero2.json": '{"train_batch_size": "auto", "zero_optimization": {}}',
    "configs/eval/Prompts.json": "[]",
    "orchard/__init__.py": "",
    "orchard/rewards.py": "def ripeness(): ...\n",
}


@pytest.fixture
def missing(analyze):
    def missing(script, files=None):
        findings = analyze(script, files=PROJECT | (files or {}))["findings"]
        return [one for one in findings if one["rule"] == "file-not-in-repository"]

    return missing


@pytest.mark.parametrize(
    ("script", "likely"),
    [
        (f"{RUN} src/trian.py", "src/train.py"),
        (f"{RUN} src/entry/train.py", "src/train.py"),
        (f"{RUN} src/distill.py", "add the file"),
        (f"{TRAIN} --deepspeed configs/ds/zero2.json", "configs/zero2.json"),
        (f"{TRAIN} --deepspeed zero2.json", "configs/zero2.json"),
        (f"{TRAIN} --deepspeed ../configs/zero2.json", None),
        (f"{TRAIN} --deepspeed /scratch/lab/configs/Zero-2.json", "/scratch/lab/configs/zero2.json"),
        (f"{TRAIN} --eval_file configs/eval/prompts.json", "configs/eval/Prompts.json"),
        (f"{RUN} train.py", "src/train.py"),
        (f"cd /scratch/me/project\n{TRAIN} --deepspeed configs/zero3.json", "configs/zero2.json"),
        (f"cd $ROOT\n{TRAIN} --deepspeed configs/zero3.json", "configs/zero2.json"),
        (f"{TRAIN} --deepspeed /configs/zero2.json", "configs/zero2.json"),
        (f"{TRAIN} --deepspeed ds_stage2.json", "add the file"),
        (f"{TRAIN} --config /mnt/project/configs/eval/Prompt.json", "/mnt/project/configs/eval/Prompts.json"),
        (f"{TRAIN} --config $ROOT/configs/eval/Prompt.json", "…/configs/eval/Prompts.json"),
        (f"{TRAIN} --reward orchard/reward.py:ripeness", "orchard/rewards.py"),
        (f"{TRAIN} --prompts configs/eavl", "configs/eval"),
        (f"{TRAIN} --prompts configs/evals", None),
        (f"{RUN} -m orchard/rewards.py", "orchard.rewards"),
        (f"{RUN} orchard.rewards", "-m orchard.rewards"),
        (f"python orchard/prepare.py\n{TRAIN}", "add the file"),
        (f"{RUN} -m orchard.reward", "orchard.rewards"),
        (f"{TRAIN} --reward_func orchard.rewards.ripenes", "orchard.rewards.ripeness"),
        (f"{TRAIN} --reward_func orchards.rewards.ripeness", "orchard.rewards.ripeness"),
    ],
)
def test_a_path_that_leads_nowhere(missing, script, likely):
    found = missing(script)
    assert [likely in one["help"][0] for one in found] == ([True] if likely else [])
    assert all(one["severity"] == "warning" for one in found)


@pytest.mark.parametrize(
    ("script", "files"),
    [
        (f"{RUN} train.py", {"README.md": "cd src\nbash ../train.sh\n"}),
        (f"{RUN} train.py", {"eval/train.py": ""}),
        (f"{RUN} distill.py", {"setup.py": ""}),
        (f". shared/parse_options.sh\n{RUN} steps/fit.py", {"lib/shared/parse_options.sh": "", "lib/steps/fit.py": ""}),
        (f"{TRAIN} --loader_cls orchard.extra.Loader", {"src/train.py": "from orchard.extra import Loader\n"}),
        (f"[ -f configs/env.sh ] && source configs/env.sh\n{TRAIN}", {"configs/other.sh": ""}),
        (f"{TRAIN} --deepspeed /configs/zero2.json", {"Dockerfile": "COPY configs /configs\n"}),
        (f"{TRAIN} --config $MEGATRON/configs/zero3.json", {}),
        (f"cd /opt/other\n{RUN} pretrain.py --deepspeed configs/zero3.json", {}),
        (f"HERE=$PWD\ncd work\npython $HERE/orchard/rewards.py\n{TRAIN}", {}),
        (f"{RUN} other_project/main.py", {}),
        (f"{TRAIN} --train_file configs/corpus.json --output_config configs/saved.json", {}),
        (f"{TRAIN} --deepspeed configs/local.json", {".gitignore": "local.json\n"}),
        (f"{RUN} vendor/src/train.py", {".gitmodules": "[submodule]\n\tpath = vendor\n", "vendor/README": ""}),
        (f"echo '{{}}' > configs/made.json\n{TRAIN} --deepspeed configs/made.json", {}),
        (f"wget -O configs/got.json $URL\n{TRAIN} --deepspeed configs/got.json", {}),
        (f"{TRAIN} --deepspeed configs/own.json", {"README.md": "cp configs/zero2.json configs/own.json\n"}),
        (f"{TRAIN} --deepspeed configs/your_config.json", {}),
        (f"cd $ELSEWHERE\n{RUN} src/distill.py", {}),
        (f"docker run image {RUN} src/distill.py", {}),
        (f"{RUN} -m installed.train --reward_func orchard.rewards.ripeness", {}),
        (f"{TRAIN} --reward_func orchard.lazy", {"orchard/__init__.py": "def __getattr__(name): ...\n"}),
    ],
)
def test_a_path_that_need_not_be_in_the_repository(missing, script, files):
    assert missing(script, files) == []


@pytest.mark.parametrize(("name", "is_missing"), [("grpo_7b", False), ("grpo_8b", True), ("stored_7b", False)])
def test_a_config_name_that_hydra_will_not_find(missing, name, is_missing):
    files = {"src/train.py": "import hydra\nNAME = 'stored_7b'\n", "conf/grpo_7b.yaml": "", "conf/stored_3b.yaml": ""}
    assert bool(missing(f"{RUN} src/train.py --config-name {name}", files)) == is_missing


def test_a_script_alone_has_no_missing_files(analyze):
    assert analyze(f"{TRAIN} --deepspeed configs/zero2.json").rules("warning") == []


def test_an_inner_script_that_has_moved(missing):
    (finding,) = missing("sbatch jobs/train_7b.slurm", {"jobs/7b/train_7b.slurm": ""})
    assert "jobs/7b/train_7b.slurm" in finding["help"][0]


def test_a_path_with_one_target_is_fixed_where_it_is_set(write, command):
    folder = write(PROJECT | {"train.sh": f"DS=configs/ds/zero2.json\n{TRAIN} --deepspeed $DS\n"})
    command("--fix", "train.sh", folder=folder)
    assert (folder / "train.sh").read_text() == f"DS=configs/zero2.json\n{TRAIN} --deepspeed $DS\n"


def test_a_log_makes_a_missing_file_an_error(analyze):
    log = "Traceback (most recent call last):\n  File \"a.py\", line 1\nFileNotFoundError: [Errno 2] No such file or directory: 'configs/z.yaml'\n"  # noqa: E501
    report = analyze(f"{TRAIN} --config configs/z.yaml", log=log, files=PROJECT | {"configs/a.yaml": ""})
    assert report.rules("error") == ["file-not-in-repository"]


@pytest.mark.parametrize("path", ["/scratch/lab/configs/ds.json", "$ROOT/configs/ds.json"])
def test_a_failure_in_a_file_found_by_its_tail_is_a_warning(analyze, path):
    files = PROJECT | {"configs/ds.json": json.dumps({"train_micro_batch_size_per_gpu": 8, "zero_optimization": {}})}
    assert analyze(f"{TRAIN} --deepspeed configs/ds.json", files=files).rules("error") == ["deepspeed-config-disagrees"]
    report = analyze(f"{TRAIN} --deepspeed {path}", files=files)
    assert (report.rules("error"), report.rules("warning")) == ([], ["deepspeed-config-disagrees"])
    assert "configs/ds.json" in report.finding("file-assumed")["message"]


def test_two_files_of_one_name_are_named(write, command):
    configs = {
        "ds.json": '{"train_micro_batch_size_per_gpu": 8, "zero_optimization": {}}',
        "exp/ds.json": '{"train_batch_size": "auto", "zero_optimization": {}}',
    }
    folder = write(PROJECT | configs | {"exp/train.sh": f"{TRAIN} --deepspeed ds.json"})
    result = command("exp/train.sh", folder=folder)
    assert (result.status, "exp/ds.json" in result.out) == (0, True)


def test_a_path_in_a_recipe(write, command):
    recipe = "model_name_or_path: m\nstage: sft\ndo_train: true\ndataset: d\ntemplate: t\n"
    recipe += "finetuning_type: lora\noutput_dir: out\ndeepspeed: configs/ds/zero2.json\n"
    result = command("--format", "concise", "sft.yaml", folder=write(PROJECT | {"sft.yaml": recipe}))
    assert "sft.yaml:8" in next(line for line in result.out.splitlines() if "file-not-in-repository" in line)


@pytest.mark.parametrize(
    ("script", "is_malformed"),
    [
        ("""ray job submit --runtime-env-json='{"a": "1" "b": "2"}' -- python train.py""", True),
        ("""ray job submit --runtime-env-json="{\\"a\\": \\"$A\\" \\"b\\": $B}" -- python train.py""", True),
        ("""ray job submit --runtime-env-json="{\\"a\\": \\"$A\\", \\"b\\": $B $MORE}" -- python train.py""", False),
        ("""torchrun train.py --kwargs {"reentrant":false}""", True),
        ("""torchrun train.py --kwargs '{"a": 1 "b": 2}'""", True),
        ("""torchrun train.py --kwargs '{"a": True}' model={"a":1}""", False),
        ("""cat > m.json <<EOF\n{"a": 1\n"b": 2}\nEOF\ntorchrun train.py --config m.json""", True),
        ("""cat > m.json <<EOF\n{"a": $A,\n"b": 2}\nEOF\ntorchrun train.py --config m.json""", False),
    ],
)
def test_json(launch, problems, script, is_malformed):
    assert any(problem.startswith("malformed-json") for problem in problems(launch(script))) == is_malformed


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("-seed 7", "--seed 7"),
        ("---seed 7", "--seed 7"),
        ('--run_name"a"', '--run_name "a"'),
        ("--learning_rate1e-4", "--learning_rate 1e-4"),
        ("--seed 7--bf16", "--seed 7 --bf16"),
    ],
)
def test_a_mistyped_flag_is_one_finding_and_is_fixed(analyze, command, tmp_path, written, meant):
    report = analyze(f"{TRAIN} {written}\n", files=PROJECT)
    assert report.rules("error") + report.rules("warning") == ["mistyped-flag"]
    command("--fix", "train.sh", folder=tmp_path)
    assert (tmp_path / "train.sh").read_text() == f"{TRAIN} {meant}\n"


def test_a_program_may_have_flags_with_one_dash(analyze):
    files = PROJECT | {"src/options.py": "parser.add_argument('-seed')\n"}
    assert "mistyped-flag" not in analyze(f"{TRAIN} -seed 7", files=files).rules()


@pytest.mark.parametrize(
    ("script", "severity"),
    [
        (f"{TRAIN} --seed 1 \\\n  --seed 2", "warning"),
        (f'ARGS=(\n  --seed 1\n  --bf16\n  --seed 2\n)\n{TRAIN} "${{ARGS[@]}}"', "warning"),
        (f'ARGS=(\n  --seed 1\n)\n{TRAIN} "${{ARGS[@]}}" --seed 2', "note"),
        (f'ARGS=(--seed 1)\nARGS+=(--seed 2)\n{TRAIN} "${{ARGS[@]}}"', "note"),
        (f'ARGS="--seed 1"\n{TRAIN} $ARGS --seed 2', "note"),
    ],
)
def test_a_repeat_is_a_warning_only_within_one_list(analyze, script, severity):
    assert analyze(script).finding("setting-repeated")["severity"] == severity


@pytest.mark.parametrize("command", sorted(COMMANDS))
def test_a_frameworks_own_command_can_lose_arguments(analyze, command):
    report = analyze(f"{command} sft --seed 1 \\ \n  --learning_rate 1e-5\n")
    assert f"{command} never gets --learning_rate" in report.finding("command-cut-short")["message"]


def test_a_config_given_alone_is_judged_by_the_scripts_that_name_it(write, command):
    scripts = {"train.sh": f"{TRAIN} --deepspeed configs/ds.json", "other.sh": f"# configs/ds.json\n{TRAIN}"}
    folder = write(
        PROJECT | scripts | {"configs/ds.json": '{"train_micro_batch_size_per_gpu": 8, "zero_optimization": {}}'}
    )
    report = json.loads(command("--format", "json", "configs/ds.json", folder=folder).out)
    assert (len(report["runs"]), report["findings"][0]["rule"]) == (1, "deepspeed-config-disagrees")
    assert command("configs/zero2.json", folder=folder).status == 2


@pytest.mark.parametrize(("first_key", "status"), [("defaults: [base]", 1), ("name: other", 2)])
def test_a_key_written_twice_in_a_hydra_config_given_alone(write, command, first_key, status):
    folder = write({"run.yaml": f"{first_key}\nsteps: 1\nsteps: 2\n"})
    assert command("run.yaml", folder=folder).status == status


@pytest.mark.parametrize(("default", "count"), [("None", 0), ("trian", 1)])
def test_a_replaceable_default_is_missing_only_beside_a_near_miss(missing, default, count):
    options = 'while getopts "c:" opt; do case $opt in c) NAME=$OPTARG;; esac; done'
    assert len(missing(f"NAME={default}\n{options}\n{RUN} src/$NAME.py")) == count


@pytest.mark.parametrize(
    ("script", "likely"),
    [
        (f"{TRAIN} --deepspeed ./scripts/zero1.json", "./deepspeed_scripts/zero1.json"),
        (f"{RUN} other.main --deepspeed ./scripts/zero1.json", None),
        (f"{TRAIN} --dataset_config runs/release/sft/pears.yaml", "runs/public/sft/pears.yaml"),
        (f"cd /path/to/repo\n{TRAIN} --dataset_config runs/release/sft/pears.yaml", "runs/public/sft/pears.yaml"),
        (f"cd /path/to/repo\n{RUN} other.py --dataset_config runs/release/sft/pears.yaml", None),
    ],
)
def test_a_folder_that_was_renamed(missing, script, likely):
    found = missing(script, {"deepspeed_scripts/zero1.json": "{}", "runs/public/sft/pears.yaml": "a: 1\n"})
    assert [one["help"][0] for one in found] == ([f"did you mean {likely}?"] if likely else [])


@pytest.mark.parametrize(("comma", "lines"), [(",", [3]), ("", [])])
def test_lightning_reads_its_deepspeed_config_as_strict_json(analyze, comma, lines):
    script = f'cat > ds.json <<EOF\n{{\n"a": 1{comma}\n}}\nEOF\nexport PL_DEEPSPEED_CONFIG_PATH=ds.json\n{TRAIN}\n'
    found = [one for one in analyze(script)["findings"] if one["rule"] == "malformed-json"]
    assert [one["locations"][0]["line"] for one in found] == lines


@pytest.mark.parametrize("launcher", ["deepspeed --num_gpus 2", RUN, "accelerate launch --num_processes 2"])
@pytest.mark.parametrize(
    ("program", "is_reported"),
    [("llamafactory-cli", True), ("--no_python llamafactory-cli", False), ("$(which llamafactory-cli)", False)],
)
def test_a_launcher_does_not_look_for_its_script_on_path(analyze, launcher, program, is_reported):
    report = analyze(f"{launcher} {program} train sft.yaml\n")
    assert ("bad-launcher-option" in report.rules("warning")) == is_reported


@pytest.mark.parametrize(
    ("name", "program", "is_reported"),
    [("guide.md", "distill.py", False), ("guide.md", "src/distill.py", True), ("train.sh", "distill.py", True)],
)
def test_a_tutorial_may_have_its_reader_write_the_program(write, command, name, program, is_reported):
    launch = f"{RUN} {program} --learning_rate 1\n"
    text = f"```bash\n{launch}```\n" if name.endswith(".md") else launch
    folder = write(PROJECT | {"evaluate.py": "", name: text})
    assert ("file-not-in-repository" in command(name, folder=folder).out) == is_reported


@pytest.mark.parametrize(
    ("script", "program", "is_missing"),
    [
        ("examples/extras/lora/sft.sh", "../../../src/train.py", False),
        ("examples/extras/lora/sft.sh", "../../src/train.py", False),
        ("cases/fsdp/slurm/sft.sh", "./train.py", True),
    ],
)
def test_a_program_that_is_found_only_from_another_folder(write, command, script, program, is_missing):
    folder = write(PROJECT | {script: f"{RUN} {program}\n", "cases/fsdp/src/train.py": ""})
    assert ("file-not-in-repository" in command(script, folder=folder).out) == is_missing


@pytest.mark.parametrize(("config", "is_missing"), [("configs/large.yaml", False), ("configs/larg.yaml", True)])
def test_a_path_in_a_branch_that_is_not_taken(missing, config, is_missing):
    script = f"SIZE=7b\nif [ $SIZE = 7b ]; then\n  C=configs/small.yaml\nelse\n  C={config}\nfi\n{TRAIN} --config $C\n"
    assert bool(missing(script, {"configs/small.yaml": "", "configs/large.yaml": ""})) == is_missing


@pytest.mark.parametrize(
    ("script", "likely"),
    [
        (f"{RUN} src/train.py --config-path $PWD/orchard/conf --config-name grpo", "conf"),
        (f"{RUN} src/train.py --config-path ../conf --config-name grpo", None),
        (f"{RUN} src/train.py --config-path base_dir/conf --config-name grpo", None),
        (f"cd $ROOT/examples/llm/sft\n{RUN} entry/sft.py", "examples/llm"),
        (f"cd $ROOT/examples/llm\n{RUN} entry/sft.py", None),
        (f"{RUN} upstream/llm/entry/sft_mem.py", "examples/llm/entry/sft_mem.py"),
        (f"{RUN} project/examples/llm/entry/sft_mem.py", None),
    ],
)
def test_a_folder_that_is_not_there(missing, script, likely):
    files = {"conf/grpo.yaml": "", "examples/llm/entry/sft.py": "", "examples/llm/entry/sft_mem.py": ""}
    found = missing(script, files | {"README.md": "git clone https://example.org/lab/project.git\n"})
    assert [one["help"][0] for one in found] == ([f"did you mean {likely}?"] if likely else [])


@pytest.mark.parametrize(("test", "rules"), [("-f conf/local.yaml", []), ('"$MODE" = b', ["file-not-in-repository"])])
def test_a_branch_may_take_a_file_only_if_it_is_there(analyze, test, rules):
    choice = f"MODE=a\nif [ {test} ]; then CONFIG=conf/local.yaml; else CONFIG=conf/base.yaml; fi\n"
    files = {".git/HEAD": "", "train.py": "import library\n", "conf/base.yaml": "a: 1\n"}
    assert analyze(choice + "python train.py --lr 1 --config $CONFIG\n", files=files).rules("warning") == rules
