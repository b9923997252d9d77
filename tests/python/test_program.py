from textwrap import dedent

import pytest

from analyzer.files import DiskFiles, Workspace
from analyzer.launch.model import Launch, Layout
from analyzer.python import read_entry, read_program
from analyzer.settings.flags import Arity
from analyzer.settings.store import Settings
from analyzer.shell.model import Command, Word
from analyzer.source import HOLE, Source, Span
from analyzer.values import plain

HEAD = """\
import argparse, sys, transformers
from dataclasses import dataclass, field
from transformers import HfArgumentParser, TrainingArguments
from trl import GRPOConfig, TrlParser
"""


def word(text):
    return Word(text, Span("train.sh", 1, 1, 1, 2))


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(code="", files=None, program="train.py", is_module=False, arguments=""):
        for name, text in {"train.py": HEAD + dedent(code), **(files or {})}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(dedent(text).encode())
        name, words = word(program), tuple(map(word, arguments.split()))
        command = Command((name,), name.span, name.span, Workspace(DiskFiles(), "train.sh"))
        return read_program(Launch(command, "python", name, is_module, words, Layout.unknown(), Settings()))

    return read


def config(entry):
    return next(call for call in entry.calls if call.name == "GRPOConfig")


@pytest.mark.parametrize("code", ["def (", "\0", "x = " + "(" * 500, "x = " + "-" * 100_000 + "1"], ids=range(4))
def test_what_does_not_parse(read, code):
    assert read(code) is None


@pytest.mark.parametrize("program", ["absent.py", f"{HOLE}.py", "."])
def test_what_is_not_at_hand(read, program):
    assert read(program=program) is None


def test_nothing_is_run_or_printed(read, tmp_path, recwarn):
    assert "open" in read("open('ran', 'w'); pattern = '\\d'; 1if 1else 2").names
    assert not (tmp_path / "ran").exists() and not recwarn


def test_a_written_file_is_read():
    workspace = Workspace(DiskFiles(), "a.sh", written={"made.py": Source("a.sh", "\nGRPOConfig(seed=1)", 10)})
    entry = read_entry(word("made.py"), False, workspace)
    assert config(entry).span[:2] == ("a.sh", 11)


def test_imports_names_and_aliases(read):
    entry = read(files={"train.py": "from trl.trainer import GRPOConfig as C\nimport a.b\nC(seed=x.y)"})
    assert entry.imports == {"trl", "trl.trainer", "trl.trainer.GRPOConfig", "a", "a.b"}
    assert entry.names == {"C", "seed", "x", "y"}
    assert [call.name for call in entry.calls] == ["GRPOConfig"]


def test_places_count_code_points_and_follow_names(read):
    text = "\ufeffN = 4\r\nfrom trl import GRPOConfig\r\nGRPOConfig(\r\n  run_name='é😀', seed=7, max_steps=N)\r\n"
    keywords = config(read(files={"train.py": text})).keywords
    assert [keywords[name].spans[0][1:5] for name in ("seed", "max_steps")] == [(4, 23, 4, 24), (1, 1, 1, 6)]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("GRPOConfig(x=-1)", -1),
        ("GRPOConfig(x=int(1e3))", 1000),
        ("A = 128\nB: int = 4\nGRPOConfig(x=A // (B * 2) + 2**3)", 24),
        ("GRPOConfig(x={'a': [1, None], 'b': dict(c=True)})", {"a": [1, None], "b": {"c": True}}),
        ("n = 1\ndef other(n): n += 1\ndef main(): GRPOConfig(x=n)\nmain()", 1),
        ("n = 1\ndef f():\n  global n\n  n *= 2\nf()\nGRPOConfig(x=n)", 2),
        ("for n in (1, 2): pass\nGRPOConfig(x=n)", 2),
        ("n = {'a': 1}\nn['a'] = 2\nGRPOConfig(x=n['a'])", 2),
        ("more = dict(x=3)\nGRPOConfig(**more)", 3),
        ("from sizes import N\nGRPOConfig(x=N)", 6),
    ],
)
def test_literals(read, code, expected):
    call = config(read(code, {"sizes.py": "N = 6"}))
    assert (plain(call.keywords["x"]), call.is_open) == (expected, False)


@pytest.mark.parametrize(
    "before",
    [
        "",
        "n = len(rows)",
        "n = 1\nif rows: n = 2",
        "n = 1\nfor row in rows: n += 1",
        "n = 1 // 0",
        "n = 9**9**9",
        "n = 'a' * 10**12",
        "n = m\nm = n",
        "a0 = 3\n" + "".join(f"a{i + 1} = a{i} * a{i}\n" for i in range(60)) + "n = a60",
    ],
    ids=range(9),
)
def test_what_is_computed_is_unknown(read, before):
    value = config(read(before + "\nGRPOConfig(x=n)")).keywords["x"]
    assert not value.known


def test_a_parameter_hides_a_constant_and_stars_open_a_call(read):
    call = config(read("n = 1\ndef main(n=2, **more): GRPOConfig(x=n, **more)\nmain(**given)"))
    assert (call.keywords["x"].known, call.is_open) == (False, True)


def test_argparse(read):
    entry = read("""
        parser = argparse.ArgumentParser(description="x")
        parser.add_argument("-b", "--batch-size", type=int, default=4)
        group = parser.add_argument_group("more")
        group.add_argument("--accum", dest="steps", default=1)
        group.add_argument("--no-eval", dest="evaluate", action="store_false")
        group.add_argument("--files", nargs="+")
        group.add_argument("--epochs", default=1)
        parser.set_defaults(steps=8)
        args = parser.parse_args()
        args.epochs *= 2
        GRPOConfig(a=args.batch_size, b=args.steps * 2, c=args.epochs, d=model.steps)
    """)
    assert (entry.parser, entry.is_closed) == ("ArgumentParser", True)
    assert {key: (flag.arity, flag.default.data, flag.dest) for key, flag in entry.own_flags.items()} == {
        "b": (Arity.ONE, 4, "batch_size"),
        "batch_size": (Arity.ONE, 4, "batch_size"),
        "accum": (Arity.ONE, 8, "steps"),
        "no_eval": (Arity.SWITCH, True, "evaluate"),
        "files": (Arity.MANY, None, "files"),
        "epochs": (Arity.ONE, 1, "epochs"),
    }
    assert entry.own_flags["no_eval"].bare is False
    assert {key: given.data for key, given in config(entry).keywords.items()} == {"a": 4, "b": 16, "c": 2, "d": None}


def test_dataclasses(read):
    entry = read("""
        @dataclass
        class Base(transformers.TrainingArguments):
            seed: int = 1
            hidden: int = field(init=False)
        @dataclass
        class Mine(Base):
            seed: int = field(default=2, metadata={"help": HELP, "aliases": ["--rng"]})
            lora: bool = True
            tf: Optional[bool] = None
            names: "list[str]" = field(default_factory=lambda: ["a"])
            KIND: ClassVar[str] = "x"
            plain = 3
        HfArgumentParser((Mine, GRPOConfig)).parse_args_into_dataclasses()
    """)
    assert (entry.parsed_classes, entry.is_closed) == ({"TrainingArguments", "GRPOConfig"}, True)
    assert {key: (flag.arity, plain(flag.default)) for key, flag in entry.own_flags.items()} == {
        "seed": (Arity.ONE, 2),
        "rng": (Arity.ONE, 2),
        "lora": (Arity.OPTIONAL, True),
        "no_lora": (Arity.SWITCH, True),
        "tf": (Arity.OPTIONAL, None),
        "names": (Arity.MANY, ["a"]),
    }


def test_a_class_that_takes_its_bases_name(read):
    entry = read(
        "@dataclass\nclass GRPOConfig(GRPOConfig):\n  x: int = 1\nTrlParser(GRPOConfig).parse_args_and_config()"
    )
    assert (entry.parsed_classes, set(entry.own_flags), entry.is_closed) == ({"GRPOConfig"}, {"x"}, True)


@pytest.mark.parametrize(
    "code",
    [
        "p = HfArgumentParser(TrainingArguments)\np.parse_known_args()",
        "p = HfArgumentParser(TrainingArguments)\np.parse_args_into_dataclasses(return_remaining_strings=True)",
        "p = TrlParser(GRPOConfig)\np.parse_args_and_config(fail_with_unknown_args=False)",
        "p = HfArgumentParser(TrainingArguments)\np.parse_args(['--seed', '1'])",
        "p = HfArgumentParser(TrainingArguments)\nextend(p)\np.parse_args()",
        "p = HfArgumentParser(TrainingArguments)\nextend(p.add_argument_group())\np.parse_args()",
        "p = HfArgumentParser(TrainingArguments)\nsys.argv.pop()\np.parse_args()",
        "p = HfArgumentParser(TrainingArguments)\nfor n in NAMES: p.add_argument(f'--{n}')\np.parse_args()",
        "p = argparse.ArgumentParser(parents=[other])\np.parse_args()",
        "from elsewhere import Data\nHfArgumentParser((Data, TrainingArguments)).parse_args()",
        "from elsewhere import Base\n@dataclass\nclass A(Base): pass\nHfArgumentParser(A).parse_args()",
        "class A(B): pass\nclass B(A): pass\nHfArgumentParser(A).parse_args()",
        "HfArgumentParser(classes()).parse_args()",
    ],
)
def test_parsers_that_may_accept_more(read, code):
    entry = read(code, arguments="--more")
    assert entry.parser and not entry.is_closed


def test_a_copy_of_the_library_may_have_more_flags(read):
    assert not read("TrlParser(GRPOConfig).parse_args_and_config()", {"trl/__init__.py": ""}).is_closed


def test_overwritten_settings(read):
    code = """
        from tools import tune; from transformers import Trainer
        @dataclass
        class Mine(TrainingArguments):
            def __post_init__(self): self.a = 1
        (mine,) = HfArgumentParser(Mine).parse_args_into_dataclasses()
        mine.b = 2
        Trainer(args=mine).args.c = rows
        setattr(mine, "d", 1)
        tune(model, mine)
        model.config.max_length = tokenizer.size = 3
    """
    entry = read(code, {"tools.py": "def tune(model, given):\n  given.e = model.f = 1"})
    assert {key: value.spans[-1].line for key, value in entry.overwritten.items()} == {
        "a": 9,
        "b": 11,
        "c": 12,
        "d": 13,
        "e": 2,
    }
    assert [entry.overwritten[key].data for key in "abcde"] == [1, 2, None, 1, 1] and entry.overwrites_any is None


@pytest.mark.parametrize("code", ["setattr(args, key, 1)", "vars(args).update(more)", "args.set_training(1e-4)"])
def test_settings_overwritten_under_any_name(read, code):
    assert read(f"args = TrainingArguments()\n{code}").overwrites_any.text == code


PROJECT = {
    "src/app/__init__.py": "",
    "src/app/fast.py": "from app.train import train\nif __name__ == '__main__':\n  train(fast=True)",
    "src/app/configs.py": "import trl, dataclasses as d\n@d.dataclass\nclass Config(trl.GRPOConfig):\n  extra: int",
    "src/app/trainers/__init__.py": "from .mine import *\nfrom . import *",
    "src/app/trainers/mine.py": """
        from transformers import Trainer
        class Base(Trainer):
            def _get_train_sampler(self): pass
        class MyTrainer(Base):
            def compute_loss(self): pass
    """,
    "src/app/train.py": """
        from trl import TrlParser
        from .configs import Config
        from app.trainers import MyTrainer
        def unused(): ArgumentParser().parse_known_args()
        def parse(): return TrlParser([Config]).parse_args_and_config()
        def train(fast): MyTrainer(args=parse())
        if __name__ == "__main__":
            ArgumentParser().parse_known_args()
    """,
}


@pytest.mark.parametrize(("program", "is_module"), [("src/app/fast.py", False), ("app.fast", True)])
def test_an_entry_file_that_delegates(read, program, is_module):
    entry = read(files=PROJECT, program=program, is_module=is_module)
    assert (entry.path, entry.parser, entry.is_closed) == ("src/app/fast.py", "TrlParser", True)
    assert (entry.parsed_classes, set(entry.own_flags)) == ({"GRPOConfig"}, {"extra"})
    trainer = next(own for own in entry.classes if own.name == "MyTrainer")
    assert (trainer.bases, trainer.methods) == ({"Base", "Trainer"}, {"_get_train_sampler", "compute_loss"})
    assert trainer.span.path == "src/app/trainers/mine.py" and "transformers.Trainer" in entry.imports


def test_a_parser_in_another_module(read):
    options = """
        import argparse
        def get_args():
            parser = argparse.ArgumentParser()
            parser.add_argument("--n")
            return parser.parse_args()
    """
    entry = read(
        "from options import get_args\nargs = get_args()\nGRPOConfig(x=args.n)",
        {"options.py": options},
        arguments="--n 5",
    )
    assert config(entry).keywords["x"].data == "5"


def test_a_frameworks_checkout_is_not_followed(read):
    entry = read("from diffusers.a import Runner\nRunner()", {"diffusers/a.py": "import ray\nclass Runner: pass"})
    assert entry.classes == () and "ray" not in entry.imports


def test_a_huge_file_counts_as_not_at_hand(read):
    assert read("x = 1\n" * 100_000) is None
