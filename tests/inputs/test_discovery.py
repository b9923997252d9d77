import json
from pathlib import Path

from analyzer.pipeline import reading
from tests.repository import RECIPE, TRAIN, Repository


def found(command, folder, path="."):
    result = command(path, "--format", "json", folder=folder)
    assert result.status == 0, result.err
    return sorted(one["path"] for one in json.loads(result.out)["inputs"])


def test_scripts_and_recipes_are_found_and_other_files_are_not(write, command):
    scripts = ["a.sh", "b.BASH", "jobs/c.slurm", "jobs/d.sbatch", "jobs/e.pbs"]
    others = {
        "grpo.yaml": RECIPE.format(2),
        "template.yaml": "model_name_or_path: {{ model }\n",
        "mkdocs.yml": "site_name: x\n",
        "empty.sh": "",
        "installer.sh": b"#!/bin/sh\nexit\n\0\1",
        "._a.sh": b"\0\5\x16\7\0\2\0\0Mac OS X",
        "env/pyvenv.cfg": "",
        **dict.fromkeys(("env/a.sh", ".hidden/a.sh", "node_modules/a.sh"), TRAIN),
    }
    folder = write(dict.fromkeys(scripts, TRAIN) | others)
    (folder / "loop").symlink_to(folder)
    assert found(command, folder) == sorted([*scripts, "grpo.yaml"])


def test_a_tracked_file_is_found_whatever_gitignore_says(tmp_path, command):
    repository = Repository(tmp_path)
    repository.write(dict.fromkeys(["a.sh", "b.sh", "out/c.sh", "out/d.sh"], TRAIN) | {".gitignore": "/*.sh\nout/\n"})
    repository.git("add", "--force", "a.sh", "out/c.sh")
    kept = repository.git("ls-files", "--cached", "--others", "--exclude-standard", "*.sh").split()
    assert found(command, tmp_path) == kept == ["a.sh", "out/c.sh"]


def test_what_is_left_out_is_what_git_ignores(tmp_path, command):
    names = ["a.sh", "tmp1.sh", "top.sh", "out/a.sh", "x/top.sh", "x/tmp2.sh", "x/tmp3.sh", "x/out/a.sh", "x/y/own.sh"]
    rules = {".gitignore": "out/\r\ntmp*.sh\n/top.sh\n!\n", "x/.gitignore": "!tmp2.sh\n", ".git/info/exclude": "own.sh"}
    repository = Repository(tmp_path)
    repository.write(dict.fromkeys(names, TRAIN) | rules)
    kept = repository.git("ls-files", "--others", "--exclude-standard", "*.sh").split()
    assert found(command, tmp_path) == kept == ["a.sh", "x/tmp2.sh", "x/top.sh"]
    assert found(command, tmp_path, "x") == kept[1:]
    assert found(command, tmp_path, "out") == [str(Path("out/a.sh"))]


def test_exclude_holds_for_a_search_and_not_for_a_file_given(write, command):
    folder = write(
        {"analyze.toml": "exclude = ['vendor/', 'b.sh']", "a.sh": TRAIN, "b.sh": TRAIN, "vendor/c.sh": TRAIN}
    )
    assert found(command, folder) == ["a.sh"]
    assert found(command, folder, "b.sh") == ["b.sh"]


def test_a_script_that_launches_nothing_is_not_judged_but_one_that_lost_its_launch_is(write, command):
    folder = write({"setup.sh": "echo 'open\n", "train.sh": f"echo 'open\n{TRAIN}\n"})
    assert {line.split(":")[0] for line in command(".", "--format", "concise", folder=folder).out.splitlines()} == {
        "train.sh"
    }


def test_a_fault_of_ours_in_one_script_does_not_stop_the_others(write, monkeypatch, capfd):
    from analyzer import cli

    def read_script(source, *others, read=reading.read_script, **named):
        return 1 // 0 if source.path == "a.sh" else read(source, *others, **named)

    monkeypatch.setattr(reading, "read_script", read_script)
    monkeypatch.delenv("ANALYZE_TRACEBACK", raising=False)
    monkeypatch.chdir(write({"a.sh": TRAIN, "b.sh": TRAIN}))
    assert cli.run([".", "--format", "json"]) == 3
    out, err = capfd.readouterr()
    assert [run["path"] for run in json.loads(out)["runs"]] == ["b.sh"]
    assert err.startswith("analyze: a.sh: internal error (ZeroDivisionError)")
