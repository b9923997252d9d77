"""The rules that rest on the project's own code."""

from __future__ import annotations

from analyzer.findings import Example, Rule, Severity

_PARSER = "import argparse\nparser = argparse.ArgumentParser()\n"
_DIVIDES = {
    "train.py": _PARSER + 'parser.add_argument("--batch_size", type=int)\nargs = parser.parse_args()\n'
    'import os\nassert args.batch_size % int(os.environ["WORLD_SIZE"]) == 0\n'
}
_BOOL = {"train.py": _PARSER + 'parser.add_argument("--bf16", type=bool)\nprint(parser.parse_args().bf16)\n'}
_IDLE = {
    "train.py": _PARSER + 'parser.add_argument("--epochs", type=int)\nparser.add_argument("--max_steps", type=int)\n'
    "args = parser.parse_args()\nprint(args.epochs)\n"
}

# The label of a launch that stops on a setting which it does not give.
LEAVES_DEFAULTS = "started here, without that setting"

OWN_CHECK_FAILS = Rule(
    "own-check-fails",
    Severity.ERROR,
    "The project's own code stops with these settings",
    "An `assert`, a `raise` or an exit in the entry script, or in a module that it uses, is surely reached with these "
    "arguments and this number of processes. An exception that Python raises by itself, such as the KeyError for a key "
    "that the config lacks, is a warning.",
    fires=Example("torchrun --nproc_per_node 3 train.py --batch_size 64", files=_DIVIDES),
    quiet=Example("torchrun --nproc_per_node 4 train.py --batch_size 64", files=_DIVIDES),
)
FALSE_READ_AS_TRUE = Rule(
    "false-read-as-true",
    Severity.WARNING,
    "A flag with `type=bool` is given `False`",
    "argparse calls `bool` on the text, and every text but the empty one is true. The option is switched on.",
    fires=Example("torchrun --nproc_per_node 2 train.py --bf16 False", files=_BOOL),
    quiet=Example("torchrun --nproc_per_node 2 train.py --bf16 True", files=_BOOL),
)
FLAG_NOT_USED = Rule(
    "flag-not-used",
    Severity.WARNING,
    "The entry script accepts a flag and does nothing with it",
    "`parse_known_args` passes over a flag that the parser lacks, and nothing looks at what is left over. Or a flag "
    "for the batch, the length of the run or the learning rate is parsed, and none of the script's modules reads it.",
    fires=Example("torchrun --nproc_per_node 2 train.py --epochs 2 --max_steps 100", files=_IDLE),
    quiet=Example("torchrun --nproc_per_node 2 train.py --epochs 2", files=_IDLE),
)
