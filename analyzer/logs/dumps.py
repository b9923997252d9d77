"""Every setting that a log prints, for comparing two runs. A plan takes only the few that it needs."""

from __future__ import annotations

import re
from collections.abc import Iterator

from analyzer.logs.model import Hit, Line, Log, LogPattern, in_order
from analyzer.values import Origin, Value, parse_number

_BLOCK = LogPattern("dump.block", "_n_gpu=", r"^_n_gpu=\d+,$", following=400)
_MEGATRON = LogPattern("dump.megatron", "--- arguments ---", following=1200)
_ONE_LINE = tuple(LogPattern(f"dump.{name}", f"{name}(", rf"{name}\((?=\w+=)") for name in ("Namespace", "Arguments"))
_COMMAND = LogPattern("dump.command", "] cmd = ", r" -m deepspeed\.launcher\.launch .*?(?:\.py|--module \S+)(?= )")
PATTERNS = (_COMMAND, *_ONE_LINE, _BLOCK, _MEGATRON)

# A value is quoted, bracketed, an enum's member such as `<Strategy.STEPS: 'steps'>`, or a plain word.
_ARGUMENT = r"""(\w+)=('[^']*'|"[^"]*"|\[[^\]]*\]|\{[^}]*\}|<[^>]*>|\w+\([^()]*\)|[^,()]*)"""
_CONSTANTS = {"True": True, "False": False, "None": None}
# These differ from rank to rank, or name the host.
_NO_SETTINGS = r"_.*|(?:local_)?rank|logging_dir|device"


def dumped_settings(log: Log) -> dict[str, Value]:
    """A later dump outranks an earlier one."""
    dumps = sorted(
        ((hit, one) for one in PATTERNS for hit in in_order(log.hits, [one])), key=lambda pair: pair[0].position
    )
    return {
        key: Value(_typed(text), Origin.OBSERVED, (line.span,), key)
        for hit, pattern in dumps
        for key, text, line in _entries(hit, pattern)
        if not re.fullmatch(_NO_SETTINGS, key)
    }


def _entries(hit: Hit, pattern: LogPattern) -> Iterator[tuple[str, str, Line]]:
    own = Line(hit.text, hit.span)
    if pattern is _COMMAND:
        flags = re.findall(r" --([\w-]+)(?:[ =]([^-\s]\S*|-\d\S*))?", re.split(pattern.regex, hit.text)[-1])
        yield from ((flag.replace("-", "_"), text or "True", own) for flag, text in flags)
    elif pattern in _ONE_LINE:
        yield from ((key, text, own) for key, text in re.findall(_ARGUMENT, hit.text.partition(pattern.needle)[2]))
    else:
        for line in hit.following:
            if line.text == ")" or "end of arguments" in line.text:
                return
            if match := re.fullmatch(r"(\w+)=(.*),|  (\w+) \.{2,} (.*)", line.text):
                yield match[1] or match[3], match[2] or match[4] or "", line


def _typed(text: str) -> object:
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    # Python prints an enum's member in several ways, depending on its version.
    if member := re.fullmatch(r"<?[A-Z]\w+\.([A-Z_\d]+)(?:: .*>)?", text):
        return member[1].lower()
    return text.strip("'\"") if (number := parse_number(text)) is None else number
