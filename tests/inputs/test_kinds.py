import gzip

import pytest

from analyzer.inputs.kinds import HEAD_BYTES, Kind, kind_of

BAR = " 1%|  | 2/200 [00:04<06:36,  2.00s/it]\n"
SCRIPT = "#!/usr/bin/env bash\n# It's a test\necho 'Num examples = 3'\npython a.py --b 1\n"


@pytest.mark.parametrize(
    ("names", "kind"),
    [
        ("a.sh A.SH a.bash a.slurm a.sbatch a.pbs a.log.sh", Kind.SCRIPT),
        ("a.log A.Log slurm-123.out a.err a.log.gz train.log.1 a.jsonl x/trainer_state.json job.o4711", Kind.LOG),
        ("a.yaml a.YML ds.json", Kind.RECIPE),
        ("a.txt - logs.d/a", Kind.TEXT),
        ("Makefile x/GNUmakefile train.mk", Kind.MAKEFILE),
    ],
)
def test_the_extension_decides(names, kind):
    assert {kind_of(name, b"hello") for name in names.split()} == {kind}


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (SCRIPT, Kind.SCRIPT),
        ("\ufeff" + SCRIPT.replace("\n", "\r\n"), Kind.SCRIPT),
        (SCRIPT + "\n" + BAR, Kind.TEXT),
        (SCRIPT + "\nWhy doesn't it start?", Kind.TEXT),
        ("The model is loaded and ready.\n\n" + BAR, Kind.LOG),
        ("\x1b[36m(TaskRunner pid=12)\x1b[0m step:1 - a:1\n", Kind.LOG),
        ("python a.py --b 1\n" + BAR * (HEAD_BYTES // len(BAR) + 1), Kind.LOG),
        ("My run shows this:\n" + BAR, Kind.TEXT),
        (f"```\n{BAR}```\n", Kind.TEXT),
        ("### model\nmodel_name_or_path: a\nstage: sft\n", Kind.RECIPE),
        ("--num_generations 7", Kind.TEXT),
        ("", Kind.TEXT),
    ],
    ids=range(12),
)
def test_else_the_content(text, kind):
    assert kind_of("-", text.encode()) is kind


@pytest.mark.parametrize("head", [b'{\n "epoch": 1.0,\n "log_history": [', b'{"loss": 1}\n{"loss": 2}\n'])
def test_json_that_is_a_log(head):
    assert kind_of("state.json", head) is kind_of("-", head) is Kind.LOG


def test_compressed_content_is_a_log():
    assert kind_of("-", gzip.compress(b"a")) is Kind.LOG
