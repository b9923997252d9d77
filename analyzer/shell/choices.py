"""The variables and arguments by which a script chooses what it runs. Taken as unknown, they open every branch."""

from __future__ import annotations

import re

_TESTED = r"""(?:\[ +(?:! +)?(?:-[zn] +)?|\bcase +|\bif +)"?\$\{?([A-Za-z_]\w*)"""


def tested_variables(text: str) -> set[str]:
    return set(re.findall(_TESTED, text)) - set(re.findall(r"\bfor +(\w+)", text))


def tested_inputs(text: str) -> set[str]:
    """Those that it takes from its options or never sets, and a range of stages as in Kaldi's recipes."""
    assigned = set(re.findall(r"\b(\w+)=", text))
    from_options = set(re.findall(r"""\b(\w+)="?\$\{?(?:2\b|OPTARG|\1:?-)""", text))
    stages = re.findall(r'(?i)\$\{?(\w{0,20}stage)\}?"? +-[lg]e +\d', text) if "stage" in text.lower() else ()
    return (tested_variables(text) - (assigned - from_options)).union(stages)


def count_arguments(text: str) -> int:
    return max(map(int, re.findall(r"\$\{?([1-9])", text)), default=0)
