import shutil
import subprocess

import pytest

# Each Makefile's `train` target runs `python train.py`, whose arguments make itself is asked for.
MAKEFILES = {
    "flavours": "A = $(B)\nB = 1\nB += 2\nD ?= 3\nD ?= 4\ntrain:\n\tpython train.py $(A) ${D} $B",
    "continued": "A = --a 1 \\\n   --b 2 # no\ntrain: data\n\t@python train.py $(A) \\\n\t  --c '$(A)' $@\ndata:",
    "dollars": "train:\n\t-N=5; python train.py $$N $${N}0",
    "shells": "train:\n\tN=5\n\tpython train.py $${N:-6}",
    "one shell": ".ONESHELL:\ntrain:\n\tN=5\n\tpython train.py $${N:-6}",
    "export": "export N = 7\nM := 8\nexport M\ntrain:\n\tpython train.py $$N $$M",
    "conditionals": (
        "S = big\nifeq ($(S),small)\nN = 1\nelse ifneq ($(S), big)\nN = 2\nelse\nN = 3\nendif\n"
        "ifdef NOT_SET_ANYWHERE\nN = 4\nendif\ntrain:\nifndef S\n\tpython train.py no\nendif\n\tpython train.py $(N)"
    ),
    "of a target": "N = 1\ntrain: N = 2\nother: N = 3\ntrain: ; python train.py $(N)",
    "define": "define RUN\n@python train.py \\\n  --a 1\nendef\ntrain:\n\t$(RUN) --b",
    "functions": "N := $(shell echo 9)\ntrain:\n\tpython train.py $(N) $(or $(NOT_SET_ANYWHERE),2) $(or $(N),3)",
    "include": "N ?= 1\ninclude more.mk\ntrain:\n\tpython train.py $(N)",
}


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize("name", MAKEFILES)
def test_the_arguments_are_those_that_make_passes(analyze, tmp_path, name):
    files = {"Makefile": MAKEFILES[name] + "\n", "more.mk": "N = 2\n", "bin/python": '#!/bin/sh\nprintf "%s\\n" "$@"\n'}
    (found,) = analyze(None, "Makefile", files=files)["commands"]
    (tmp_path / "bin/python").chmod(0o755)
    environment = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin"}
    made = subprocess.run(["make", "-s", "train"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert found["argv"][1:] == made.stdout.splitlines()


def test_a_finding_points_at_the_variable_and_the_environment_outranks_a_default(analyze):
    text = "GPUS ?= 3\ntrain:\n\tCUDA_VISIBLE_DEVICES=0,1 torchrun --nproc_per_node $(GPUS) train.py\n"
    places = analyze(None, "Makefile", files={"Makefile": text}).finding("more-processes-than-gpus")["locations"]
    assert {place["line"] for place in places} == {1, 3}
    assert analyze(None, "Makefile", "--env", "GPUS=2", files={"Makefile": text}).rules("error") == []


def test_windows_line_ends(analyze):
    text = "N = 2\r\ntrain:\r\n\tpython train.py \\\r\n\t\t--seed $(N)\r\n"
    assert analyze(None, "Makefile", files={"Makefile": text})["commands"][0]["argv"][2:] == ["--seed", "2"]


def test_what_make_would_have_to_run_is_unknown(analyze):
    text = (
        "N = 2\nifeq ($(shell hostname),big)\nN = 8\nendif\nLOOP = $(LOOP)\n"
        "train:\n\ttorchrun --nproc_per_node $(N) train.py $(wildcard *.json) $(LOOP) $(ARGS)\n"
    )
    report = analyze(None, "Makefile", files={"Makefile": text})
    assert (report.plan("world_size"), report.rules("error")) == (None, [])


def test_variables_that_explode_are_refused(write, command):
    levels = "".join(f"V{level + 1} = {f'$(V{level})' * 10}\n" for level in range(12))
    result = command("Makefile", folder=write({"Makefile": f"V0 = x\n{levels}train:\n\tpython train.py $(V12)\n"}))
    assert (result.status, "the limit" in result.err) == (2, True)
