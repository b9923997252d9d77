"""A first line that gives the script to the wrong interpreter, or to none."""

from __future__ import annotations

import re
from collections.abc import Iterator

from analyzer.findings import Edit, Example, Finding, Fix, Location, Rule, Severity
from analyzer.shell.checks.outline import Outline
from analyzer.shell.text import Stretch

_BODY = "\nARGS=(--learning_rate 1e-5)\npython train.py ${ARGS[@]}\n"
WRONG_INTERPRETER = Rule(
    "wrong-interpreter-line",
    Severity.WARNING,
    "The script's first line does not start bash",
    "`sbatch` and `./train.sh` run a script with the program that its `#!` line names, and sbatch refuses a script"
    " without that line. On Debian and Ubuntu `/bin/sh` is dash, which has no arrays."
    " `bash train.sh` ignores the line.",
    fires=Example("#!/bin/sh" + _BODY),
    quiet=Example("#!/bin/bash" + _BODY),
)
_BASH = "#!/bin/bash"


def wrong_interpreter(outline: Outline) -> Iterator[Finding]:
    code = outline.code
    first = Stretch(code, 0, len(code.text.partition("\n")[0].rstrip()))
    replace = Fix(f"write {_BASH}", (Edit(first.span, _BASH),), is_safe=True)
    is_job = bool(re.match(r"(?:[ \t\r]*(?:#.*)?\n)*?#SBATCH\s", code.text))
    locations, fixes = [Location(first.span)], [replace]
    # A job with no such line at all is more likely a snippet, or is meant for `bash job.sh`.
    misplaced = re.search(r"(?m)^[ #!]*[#!][ #!]*/(?:usr/)?bin/(?:env )?bash", code.text.partition("#SBATCH")[0])
    if is_job and misplaced and not first.text.startswith("#!"):
        message = "sbatch refuses a script whose very first line does not start with `#!`"
        if misplaced.start():
            fixes = [Fix(f"add {_BASH}", (Edit(first.part(0, 0).span, f"{_BASH}\n"),), is_safe=True)]
    elif re.fullmatch(r"#! *(?:\S*/|/usr/bin/env +)python[\d.]*", first.text):
        message = "the first line gives this shell script to Python"
    elif re.match(r"#! *(?:(?:usr/)?bin/|/bin/env/|/usr/bash|/bash|/user/|/usr/env|/bin/bas\b)", first.text):
        message = f"`{first.text[2:].split()[0]}` is not the path of a program, so the script cannot be executed"
    elif re.fullmatch(r"#! *(?:/bin/|/usr/bin/env +)sh", first.text) and not is_job and (array := _array(outline)):
        message = "the first line asks for sh, which on Debian and Ubuntu stops at this script's arrays"
        locations.append(Location(array.span, "needs bash"))
    else:
        return
    yield WRONG_INTERPRETER.finding(message, locations, [f"make the first line {_BASH}"], fixes=fixes)


def _array(outline: Outline) -> Stretch | None:
    arrays = (one for one in outline.assignments if one.value.text.startswith("(") and one.name in outline.reaching)
    return next((one.at.part(0, len(one.name) + len("=(")) for one in arrays), None)
