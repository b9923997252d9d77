"""Names that the project's code has no case for, in functions that the evaluation of the launch does not get to."""

import pytest

# The library calls the worker, so no evaluation leads there.
ENTRY = """\
import argparse, cluster
from work import worker
parser = argparse.ArgumentParser()
parser.add_argument("--arch")
parser.add_argument("--task", default="text")
cluster.submit(worker, parser.parse_args().arch)
"""
REGISTRY = """\
TABLE = {}
def register(cls):
    TABLE[cls.__name__] = cls
    return cls
"""


def run(analyze, code, arch, **files):
    files = {"train.py": ENTRY, "work.py": code} | {f"{name}.py": text for name, text in files.items()}
    return analyze(f"torchrun --nproc_per_node 2 train.py --arch {arch}", files=files)


def worker(*lines, head=""):
    return head + "def worker(args):\n" + "".join(f"    {line}\n" for line in lines)


CHAIN = ("if args.arch == 'small':", "    net = 1", "elif args.arch.startswith('large'):", "    net = 2")
REFUSING = {
    "raise": (worker(*CHAIN, "else:", "    raise NotImplementedError"), "NotImplementedError"),
    "assert False": (worker(*CHAIN, "else:", "    assert False"), "AssertionError"),
    "no else": (worker(*CHAIN, "return net"), "UnboundLocalError"),
    "after returns": (worker("if args.arch == 'small':", "    return 1", "", "raise OSError"), "OSError"),
    "default entry": (
        worker(
            "if args.arch in T:", "    n = T[args.arch]", "else:", "    n = T['a']", head="T = dict(small=1, a=2)\n"
        ),
        "default",
    ),
    "assert in": (worker("name = args.arch.lower()", "assert name in ('small', 'large')"), "AssertionError"),
    "table": (worker("return NETS[args.arch]", head="NETS = dict(small=1, large=2)\n"), "KeyError"),
    "local table": (worker("nets = {'small': 1}", "for _ in args.data:", "    nets[args.arch]"), "KeyError"),
    "get": (worker("net = NETS.get(args.arch)", "assert net is not None", head="NETS = {'small': 1}\n"), "Assertion"),
    "helper": (worker("pick(args['arch'])", head="def pick(name):\n    return {'small': 1}[name]\n"), "KeyError"),
    "enum": (worker("Net(args.arch)", head="import enum\nclass Net(enum.Enum):\n    A = 'small'\n"), "ValueError"),
    "eval": (worker("eval(args.arch)()", head="def small(): pass\n"), "NameError"),
    "package": (worker("getattr(nets, args.arch)()", head="import nets\n"), "AttributeError"),
    "registry": (worker("TABLE[args.arch]()", head="from registry import TABLE\n"), "KeyError"),
}
NETS = "from registry import register\n@register\nclass small: pass\n"


@pytest.mark.parametrize(("code", "exception"), REFUSING.values(), ids=REFUSING)
def test_a_name_without_a_case(analyze, code, exception):
    finding = run(analyze, code, "medium", nets=NETS, registry=REGISTRY).finding("invalid-value")
    assert finding["severity"] == "warning" and exception in finding["message"]
    assert [place["path"] for place in finding["locations"]] == ["train.sh", "work.py"]
    assert "invalid-value" not in run(analyze, code, "small", nets=NETS, registry=REGISTRY).rules("warning")


@pytest.mark.parametrize(
    "code",
    [
        worker("if args.arch.startswith('med'):", "    return 1", "raise ValueError"),
        worker("net = 0", *CHAIN, "return net"),
        worker(*CHAIN, "else:", "    net = 3"),
        worker("try:", "    return {'small': 1}[args.arch]", "except KeyError:", "    return 0"),
        worker("if os.path.exists(args.arch):", "    return 1", "assert args.arch == 'small'", head="import os\n"),
        worker("if args.task == 'image':", "    assert args.arch == 'small'"),
        worker("if args.own:", "    {'small': 1}[args.arch]", "else:", "    timm.create_model(args.arch)"),
        worker("assert args.arch == 'small'", head="import timm\ndef other(args):\n    timm.create_model(args.arch)\n"),
        worker("assert args.arch == 'small'", head="def other(args):\n    if 'med' in args.arch:\n        pass\n"),
        worker("if args.arch != 'small':", "    if broken():", "        raise OSError(args.arch)"),
        worker("if args.arch == 'small':", "    return 1", "clean_up()", "raise SystemExit(1)"),
        worker("nets = {'small': 1}", "nets.update(library.nets())", "nets[args.arch]"),
        worker("names = ['small']", "names += library.names()", "assert args.arch in names"),
        worker("assert args.arch == Net.A", head="class Net:\n    A = 1\nclass Config:\n    arch: Net = Net.A\n"),
        worker(
            "found = re.match('m.+', args.arch)",
            "if found:\n        return 1",
            "if args.arch == 'small':\n        return 2",
            "raise ValueError",
            head="import re\n",
        ),
        worker("if args.penalty:", "    assert args.arch == 'small'"),
        worker("[{'small': 1}[one] for one in args.arch]"),
        worker("assert args.arch == 'small'", head="def tidy(args):\n    args.arch = ALIASES[args.arch]\n"),
        worker("if not args.enabled:", "    return 0", "assert args.arch == 'small'"),
        worker(
            "if len(args.arch) > 5:",
            "    if deep():\n            return 1\n        else:\n            return 2",
            "if args.arch == 'small':\n        return 3",
            "raise ValueError",
        ),
        worker("assert args.layer.arch == 'small'"),
        worker("getattr(nets, args.arch)", head="import nets\n"),
    ],
)
def test_a_name_that_may_be_taken(analyze, code):
    assert "invalid-value" not in run(analyze, code, "medium", nets="from timm.models import *\n").rules("warning")


def test_a_file_that_the_program_does_not_import_says_nothing(analyze):
    result = run(analyze, worker("pass"), "medium", evaluate=worker("assert args.arch == 'small'"))
    assert "invalid-value" not in result.rules("warning")


FLAGS = ("data-path", "seq-length", "hidden-size", "num-layers", "warm-up", "lora-target-modules")
UNREACHED = {
    "train.py": "import backend\nfrom options import extend\nbackend.start(extend)\n",
    "options.py": "def extend(parser):\n    parser.add_argument('--norm', choices=['layer', 'rms'])\n"
    + "".join(f"    parser.add_argument('--{flag}')\n" for flag in FLAGS),
    "evaluate.py": "parser.add_argument('--beam-width')\nparser.parse_args()\n",
}
START = "torchrun --nproc_per_node 2 train.py " + " ".join(f"--{flag} 1" for flag in FLAGS[:-1])


def test_the_choices_of_a_parser_that_is_not_reached(analyze):
    finding = analyze(f"{START} --norm group", files=UNREACHED).finding("invalid-value")
    assert finding["message"] == "--norm takes layer or rms, not `group`"
    assert not analyze(f"{START} --norm rms", files=UNREACHED).rules("warning")


@pytest.mark.parametrize("flag", ["--beam-width", "--lora_target_modules"])
def test_a_flag_of_another_script_or_in_another_spelling(analyze, flag):
    assert flag in analyze(f"{START} {flag} 1", files=UNREACHED).finding("name-not-in-code")["message"]


def test_a_typo_is_told_from_the_flags_of_a_library(analyze):
    files = UNREACHED | {"train.py": "from backend.arguments import parse_args\nfrom options import extend\n"}
    finding = analyze(f"{START} --fused-swiglu --lora-target-models q", files=files).finding("name-not-in-code")
    assert "--fused-swiglu" not in finding["message"] and "--lora-target-modules" in finding["help"][0]
