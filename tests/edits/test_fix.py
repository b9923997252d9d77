import json
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

HEX = "0a1b2c3d4e" * 4

SEEDED = settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
LINES = (
    "torchrun --nproc_per_node 2 train.py",
    "  --output_dir out",
    "  --per_device_train_batch_size 4",
    "  --learning_rate 1e-5",
    "  --max_steps 100",
)
# How a line may be joined to the next: properly, and in the ways that cut the command.
JOINTS = (" \\\n", " \\ \n", " \\  # a remark\n", "\n", " \\\n  # --seed 1 \\\n", " \\\n\n")
CUT = " \\ \n".join(LINES) + "\n"
GRPO = "torchrun --nproc_per_node 3 grpo.py --per_device_train_batch_size {} --num_generations {}\n"
OLD_TRL = ("--with", "trl==0.15.2")


@SEEDED
@given(joints=st.lists(st.sampled_from(JOINTS), min_size=4, max_size=4), has_crlf=st.booleans())
def test_fix_makes_bash_pass_what_was_written(write, command, arguments_in_bash, joints, has_crlf):
    text = "".join(line + joint for line, joint in zip(LINES, [*joints, "\n"], strict=True))
    text = text.replace("\n", "\r\n") if has_crlf else text
    folder = write({"train.sh": text})
    path = folder / "train.sh"
    command("train.sh", folder=folder)
    command("train.sh", "--diff", folder=folder)
    assert path.read_bytes() == text.encode()

    assert command("train.sh", "--fix", folder=folder).status == 0
    assert arguments_in_bash(folder) == [" ".join(LINES).split()[1:]]
    fixed = path.read_bytes()
    assert fixed.count(b"#") == text.count("#")
    command("train.sh", "--fix", folder=folder)
    assert path.read_bytes() == fixed


@pytest.mark.parametrize("name", ["train.sh", "my runs/训练.sh"])
@pytest.mark.parametrize("text", [CUT, CUT.rstrip(), "\ufeff" + CUT, CUT.replace("\n", "\r\n")])
def test_the_patch_is_what_fix_writes(write, command, name, text):
    folder = write({name: text})
    patch = command(name, "--diff", folder=folder)
    assert patch.status == 1
    subprocess.run(["git", "apply"], input=patch.out.encode(), cwd=folder, check=True)
    patched = (folder / name).read_bytes()
    command(name, "--fix", folder=write({name: text}))
    assert (folder / name).read_bytes() == patched != text.encode()


def test_the_mode_a_link_and_bytes_that_are_not_utf8_stay(write, command):
    folder = write({"real.sh": b"# caf\xe9\n" + CUT.encode()})
    (folder / "real.sh").chmod(0o750)
    (folder / "train.sh").symlink_to("real.sh")
    assert command("train.sh", "--fix", folder=folder).status == 0
    assert (folder / "train.sh").is_symlink()
    assert (folder / "real.sh").read_bytes() == b"# caf\xe9\n" + CUT.replace("\\ \n", "\\\n").encode()
    assert (folder / "real.sh").stat().st_mode & 0o777 == 0o750


def test_a_hyperparameter_changes_only_with_unsafe_fixes(write, command):
    folder = write({"train.sh": GRPO.format(1, 8)})
    assert command("train.sh", *OLD_TRL, "--fix", folder=folder).status == 1
    assert (folder / "train.sh").read_text() == GRPO.format(1, 8)
    assert command("train.sh", *OLD_TRL, "--fix", "--unsafe-fixes", folder=folder).status == 0
    assert (folder / "train.sh").read_text() == GRPO.format(1, 3)


def test_a_variable_that_another_launch_shares_is_not_changed(write, command):
    other = "torchrun --nproc_per_node 8 grpo.py --per_device_train_batch_size 1 --num_generations $G\n"
    folder = write({"train.sh": "G=8\n" + GRPO.format(1, "$G") + other})
    command("train.sh", *OLD_TRL, "--fix", "--unsafe-fixes", folder=folder)
    assert (folder / "train.sh").read_text() == "G=8\n" + GRPO.format(1, 3) + other


def test_an_edit_that_brings_a_new_error_is_not_kept(write, command):
    text = f"{LINES[0]} --per_device_train_batch_size 4\n  --max_steps many\n"
    folder = write({"train.sh": text})
    assert command("train.sh", "--fix", folder=folder).status == 1
    assert (folder / "train.sh").read_text() == text


def test_the_reports_carry_the_edits(write, command):
    folder = write({"train.sh": GRPO.format(1, 8)})
    column = GRPO.format(1, 8).rindex("8") + 1
    report = json.loads(command("train.sh", *OLD_TRL, "--format", "json", folder=folder).out)
    fix = report["findings"][0]["fixes"][0]
    place = {"path": "train.sh", "line": 1, "column": column, "end_line": 1, "end_column": column + 1}
    assert (fix["safe"], fix["edits"]) == (False, [place | {"text": "3"}])
    sarif = json.loads(command("train.sh", *OLD_TRL, "--format", "sarif", folder=folder).out)
    replacement = sarif["runs"][0]["results"][0]["fixes"][0]["artifactChanges"][0]["replacements"][0]
    assert (replacement["deletedRegion"]["startColumn"], replacement["insertedContent"]["text"]) == (column, "3")
    assert "1 finding can be fixed with --fix --unsafe-fixes" in command("train.sh", *OLD_TRL, folder=folder).out


def test_a_patch_never_shows_a_credential(write, command):
    near = command("train.sh", "--diff", folder=write({"train.sh": f"export HF_TOKEN={HEX}\ncd .\n{CUT}"}))
    assert "+torchrun" in near.out
    on_the_line = command("train.sh", "--diff", folder=write({"train.sh": f"HF_TOKEN={HEX} {CUT}"}))
    assert "left out of the patch" in on_the_line.err
    assert HEX not in near.out + on_the_line.out + on_the_line.err


def test_a_folder_is_fixed_file_by_file(write, command):
    folder = write({"a.sh": CUT, "b/c.sh": CUT})
    result = command(".", "--fix", folder=folder)
    assert result.status == 0
    assert "a.sh and b/c.sh were edited" in result.err


def test_a_read_only_file_is_not_written_and_nor_are_the_others(write, command):
    folder = write({"a.sh": CUT, "b.sh": CUT})
    (folder / "b.sh").chmod(0o444)
    result = command("a.sh", "b.sh", "--fix", folder=folder)
    assert result.status == 2
    assert "b.sh cannot be written: it is read-only" in result.err
    assert (folder / "a.sh").read_text() == (folder / "b.sh").read_text() == CUT


def test_fewer_gpus_shorten_a_device_list(write, command):
    text = "deepspeed --include localhost:{} --module openrlhf.cli.train_sft --pretrain m --dataset d"
    text += " --train_batch_size 256 --micro_train_batch_size 4\n"
    folder = write({"train.sh": text.format("0,1,2,3,4,5")})
    command("train.sh", "--with", "openrlhf==0.8.5", "--fix", "--unsafe-fixes", folder=folder)
    assert (folder / "train.sh").read_text() == text.format("0,1,2,3")


def test_two_unquoted_variables_are_both_quoted(write, command, arguments_in_bash):
    program = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--a')\np.add_argument('--b')\n"
    script = 'A="red paper"\nB="blue paper"\ntorchrun train.py --a=$A --b=$B\n'
    folder = write({"train.sh": script, "train.py": program + "args = p.parse_args()\n"})
    command("train.sh", "--fix", folder=folder)
    assert arguments_in_bash(folder) == [["train.py", "--a=red paper", "--b=blue paper"]]


def test_an_edit_that_cannot_be_made_is_named(write, command):
    result = command("train.sh", "--fix", folder=write({"train.sh": CUT.encode("utf-16")}))
    assert "in train.sh is left to you" in result.err


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("+trainer.val_before_train=False", "++trainer.val_before_train=False"),
        ("actor_rollout_ref.rollout.engine_kwargs.vllm.seed=1", "+actor_rollout_ref.rollout.engine_kwargs.vllm.seed=1"),
    ],
)
def test_an_override_gets_the_plus_that_hydra_needs(write, command, before, after):
    launch = "python -m verl.trainer.main_ppo actor_rollout_ref.actor.use_dynamic_bsz=True"
    folder = write({"train.sh": f"{launch} {before}\n"})
    command("train.sh", "--with", "verl==0.5.0", "--fix", folder=folder)
    assert (folder / "train.sh").read_text() == f"{launch} {after}\n"


def test_a_cut_command_in_a_readme_is_mended(write, command):
    folder = write({"README.md": f"# Training\n\n```bash\n{CUT}```\n"})
    assert command("README.md", "--fix", folder=folder).status == 0
    assert (folder / "README.md").read_text() == "# Training\n\n```bash\n" + " \\\n".join(LINES) + "\n```\n"


def test_a_patch_for_a_file_above_the_working_folder_applies_there(write, command):
    folder = write({"train.sh": "torchrun train.py \\ \n  --per_device_train_batch_size 4\n", "runs/notes.txt": ""})
    patch = command("../train.sh", "--diff", folder=folder / "runs")
    assert "from .., so apply it there" in patch.err
    subprocess.run(["git", "apply"], input=patch.out.encode(), cwd=folder, check=True)
    assert (folder / "train.sh").read_text() == "torchrun train.py \\\n  --per_device_train_batch_size 4\n"


def test_a_second_fix_beside_the_old_log_changes_nothing(write, command):
    case = Path(__file__).parents[2] / "fixtures/cases/public-verl-default-tensor-parallel"
    folder = write({name: (case / name).read_text() for name in ("train.sh", "train.log")})
    texts = []
    for _ in range(2):
        command("train.sh", "train.log", "--fix", "--unsafe-fixes", folder=folder)
        texts.append((folder / "train.sh").read_text())
    assert "tensor_model_parallel_size=1" in texts[0]
    assert texts[1] == texts[0]
