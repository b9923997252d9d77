"""A config that is given alone, held against the code that reads it and against the configs beside it."""

import json

import pytest

CONFIG = "lr: 0.1\nepochs: 2\nseed: 1\ndata:\n  root: rows\n  workers: 2\n  max_seq_len: 8\n  pack: false\n"
LOADING = "import sys, yaml\ncfg = yaml.safe_load(open(sys.argv[1]))\n"
READS = """print(cfg["lr"], cfg["epochs"], cfg["seed"], cfg["data"]["root"], cfg["data"]["workers"])
print(cfg["data"].get("max_seq_len"), cfg["data"]["pack"])
"""


@pytest.fixture
def alarms(write, command):
    def found(text, code="", others=CONFIG, name="a.yaml", files=None):
        ending = name.rpartition(".")[2]
        siblings = {f"conf/{number}.{ending}": others for number in range(4 if others else 0)}
        project = {".git/HEAD": "", "train.py": LOADING + READS + code, f"conf/{name}": text}
        result = command("--format", "json", f"conf/{name}", folder=write(project | siblings | (files or {})))
        findings = json.loads(result.out)["findings"]
        return [(one["rule"], one["locations"][0]["line"]) for one in findings if one["severity"] != "note"]

    return found


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("a.toml", "lr = 0.1\nepochs = 2\nseed = 1\n\n[data]\nroot = 'r'\nworkers = 2\npack = %s\n", 8),
        ("a.json", '{\n "lr": 1,\n "epochs": 2,\n "seed": 1,\n "data": {\n  "pack": %s,\n  "root": "r"\n }\n}', 6),
    ],
)
def test_toml_and_json(alarms, name, text, line):
    assert alarms(text % '"false"', 'if cfg["data"]["pack"]:\n    pass', others=text % "false", name=name) == [
        ("invalid-value", line)
    ]
    assert alarms(text % "true", others=text % "false", name=name) == []


@pytest.mark.parametrize(
    ("old", "new", "code", "expected"),
    [
        ("max_seq_len: 8", "seq_len_limit: 8", "", [("name-not-in-code", 7)]),
        ("max_seq_len: 8", "seq_len_limit: null", "", []),
        ("pack: false", "pack: false\n  left_over: 3", "", []),
        ("pack: false", "pack: Fasle", "", [("invalid-value", 8)]),
        ("pack: false", "pack: auto", "", []),
        ("workers: 2", "workers: bf16", "", []),
        ("workers: 2", "workers: 2x", "", [("invalid-value", 6)]),
        ("workers: 2", "workers: all", 'cfg["data"]["workers"] == "all"', []),
        ("pack: false", "pack: 'false'", 'if cfg["data"]["pack"]: ...', [("invalid-value", 8)]),
        ("pack: false", "pack: 'false'", 'if cfg["data"]["pack"] == "false": ...', []),
        ("seed: 1", "seed: 1\nsize: !ref <epoch>", "", [("unresolved-value", 4)]),
        ("seed: 1", "seed: 1\nsize: !ref <epochs>", "", []),
        ("seed: 1", "seed: ${epochs}\nlr: 0.1", "import omegaconf", [("malformed-config", 4)]),
        ("seed: 1", "seed: 1\nlr: 0.1", "", []),
        ("seed: 1", "seed: 1  # <any number>\n epochs: 1", "", [("malformed-config", 4)]),
        ("seed: 1", "seed: {{ seed }} a", "", []),
    ],
)
def test_an_edit_of_a_sound_config(alarms, old, new, code, expected):
    assert alarms(CONFIG.replace(old, new), code) == expected


@pytest.mark.parametrize(("last", "expected"), [("peft.run.name", []), ("peft.name", [("unresolved-value", 6)])])
def test_a_reference_in_a_file_of_a_group(alarms, last, expected):
    text = f"run:\n  name: a\n  lr: 1\nseed: ${{peft.run.lr}}\nlr: ${{peft.run.name}}\nepochs: ${{{last}}}\n"
    assert alarms(text, "import hydra", "name: other\n") == expected


def test_toml_that_does_not_parse(alarms):
    assert alarms("[train]\nlr = 1\nseed = 1\nlr = 2\n", others="", name="a.toml") == [("malformed-config", 4)]


@pytest.mark.parametrize(("name", "expected"), [("Oak", []), ("oak_net", [("invalid-value", 3)]), ("Alias", [])])
def test_a_name_that_is_none_of_the_projects_classes(alarms, name, expected):
    trees = ("Ash", "Elm", "Fir", "Yew", "Oak")
    code = "".join(f"class {tree}: ...\n" for tree in trees) + "Alias = Oak\n"
    files = {f"nets/{tree}.yaml": f"net:\n  type: {tree}\n" for tree in trees[:4]}
    assert alarms(f"lr: 1\nnet:\n  type: {name}\n", code, "", files=files) == expected


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('lr: 1\nname: "a\nseed: 1\nepochs: 2\n', 2),
        ("# title\ndata\n  lr: 1\n", 2),
        (" lr: 1\nseed: 1\nepochs: 2\n", 1),
        ("lr: 1\n<<<<<<< HEAD\nseed: 1\n=======\nseed: 2\n>>>>>>> main\n", 2),
        ('{\n  "lr": 1,\n\n', 2),
        ("lr: 1\nfolders:\n  rows/a\n  rows/b\n", 2),
    ],
)
def test_broken_yaml_is_reported_at_the_line_to_edit(alarms, text, line):
    assert alarms(text, others="") == [("malformed-config", line)]


@pytest.mark.parametrize(("more", "rules"), [("", ["invalid-value"]), ("data.pack=true", [])])
def test_a_value_that_the_command_overrides(analyze, more, rules):
    files = {f"{number}.yaml": CONFIG for number in range(3)}
    files |= {".git/HEAD": "", "train.py": LOADING + READS, "a.yaml": CONFIG.replace("false", "Fasle")}
    assert list(analyze(f"torchrun --nproc_per_node 2 train.py a.yaml {more}", files=files).rules("warning")) == rules
