"""`#SBATCH` lines that sbatch refuses."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from analyzer.errors import nearest_names
from analyzer.findings import Example, Finding, Location, Rule, Severity
from analyzer.launch.checks.arguments import respelling
from analyzer.shell.model import Word

_JOB = "#!/bin/bash\n#SBATCH {}\ntorchrun --nproc_per_node 4 train.py\n"
BAD_DIRECTIVE = Rule(
    "bad-sbatch-directive",
    Severity.WARNING,
    "sbatch refuses a `#SBATCH` line",
    "The option is misspelt, or its count is a shell variable, which sbatch does not expand. Clusters add options of"
    " their own, so only near misses of the options that ask for resources are reported.",
    fires=Example(_JOB.format("--gpu-per-node=4")),
    quiet=Example(_JOB.format("--gpus-per-node=4")),
)

_COUNTS = str.split(
    "nodes ntasks ntasks-per-node tasks-per-node ntasks-per-gpu ntasks-per-core ntasks-per-socket cpus-per-task"
    " cpus-per-gpu gpus gpus-per-node gpus-per-task gpus-per-socket"
)
_OTHERS = str.split(
    "account array constraint dependency error exclude exclusive gres gres-flags job-name mail-type mail-user mem"
    " mem-per-cpu mem-per-gpu nodefile nodelist output partition requeue time time-min tres-per-task"
)


def refused_directives(words: Sequence[Word], body: str) -> Iterator[Finding]:
    """`body` is the rest of the script."""
    options = [*_COUNTS, *_OTHERS]
    for word in (word for word in words if word.text.startswith("--")):
        name, _, value = word.text[2:].partition("=")
        variable = re.fullmatch(r"\$\{?(\w+)\}?", value)
        # A variable that the script does not set may be filled in by whatever submits it.
        if name in _COUNTS and variable and re.search(rf"(?m)^(?:export )?{variable[1]}=", body):
            message = f"sbatch does not expand {value} in a #SBATCH line, and refuses it as a number"
            advice = f"write the number, or give it on the command line: sbatch --{name}=N"
            yield BAD_DIRECTIVE.finding(message, [Location(word.span)], [advice], subject=name)
        # sbatch takes the start of an option's name for that option.
        elif not any(option.startswith(name) for option in options):
            for meant in nearest_names(name.replace("_", "-"), options, cutoff=0.9)[:1]:
                fixes = respelling([word.span], f"--{name}", f"--{meant}", is_safe=True)
                message, advice = f"sbatch has no option --{name}", f"did you mean --{meant}?"
                yield BAD_DIRECTIVE.finding(message, [Location(word.span)], [advice], subject=name, fixes=fixes)
