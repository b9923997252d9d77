"""The versions of training packages that a log spells out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from analyzer.logs.model import Hit, LogPattern
from analyzer.logs.reader.cleaning import compiled
from analyzer.releases import Clue, Strength
from analyzer.source import Span

_PACKAGES = (
    "transformers",
    "trl",
    "accelerate",
    "deepspeed",
    "verl",
    "openrlhf",
    "llamafactory",
    "ms[-_]swift",
    "axolotl",
    "megatron[-_]core",
    "torchtune",
    "(?:pytorch[-_])?lightning",
    "torch",
)
_NAME = rf"(?i:(?P<package>{'|'.join(_PACKAGES)}))"
_VERSION = r"(?P<version>\d{1,4}\.\d{1,4}(?:\.\d{1,4})?(?:\.?(?:dev|post|rc|a|b)\d{0,9})?)"
_INSTALLED = rf"(?<![\w.-]){_NAME}-{_VERSION}"
_LISTED = rf"^[ |]*{_NAME}[ |\t]+{_VERSION}(?:\+\S+)?(?:[ |]*$| +/\S+$| +\S+ +(?:pypi|conda-forge)$)"

PATTERNS = (
    LogPattern("clue.egg", ".egg", rf"{_INSTALLED}[\w.+-]*\.egg"),
    LogPattern("clue.dist-info", ".dist-info", rf"{_INSTALLED}[\w.+]*\.dist-info"),
    LogPattern("clue.installed", "Successfully installed ", r"^ *Successfully installed .*"),
    LogPattern("clue.report", " version: ", rf"^[ *-]*`?{_NAME}`? version: {_VERSION}"),
    LogPattern("clue.deepspeed", "DeepSpeed info: version=", rf"{_NAME} info: version={_VERSION}"),
    # transformers writes its own version into a config that it prints. A config.json holds that of whoever saved it.
    LogPattern("clue.config", "Model config ", r"Model config \w+ \{$", following=200),
    *(
        LogPattern(f"clue.{package}{mark}", package.rpartition("]")[2].rpartition("?")[2] + mark, regex)
        for package in _PACKAGES
        for mark, regex in ((" ", _LISTED), ("==", rf"^[ +]*{_NAME}=={_VERSION}(?:\+\S+)?$"))
    ),
)


def read_clues(hits: Mapping[str, Sequence[Hit]]) -> list[Clue]:
    """The last version of each package, since a job may upgrade it and a later attempt may have another."""
    found = sorted(((hit, pattern.name) for pattern in PATTERNS for hit in hits[pattern.name]), key=_position)
    clues: dict[str, Clue] = {}
    for hit, name in found:
        for package, version, span in _versions(name, hit):
            clue = Clue.parse(f"{package}=={version}", Strength.LOG_VERSION, span)
            if clue.package not in clues or clues[clue.package].releases != clue.releases:
                clues.pop(clue.package, None)
                clues[clue.package] = clue
    return list(clues.values())


def _position(named: tuple[Hit, str]) -> int:
    return named[0].position


def _versions(name: str, hit: Hit) -> Iterator[tuple[str, str, Span]]:
    if name == "clue.installed":
        for match in compiled(_INSTALLED).finditer(hit.text):
            yield match["package"], match["version"], hit.span
    elif name == "clue.config":
        for line in hit.following:
            if line.text == "}":
                return
            if own := compiled(rf' {{1,2}}"transformers_version": "{_VERSION}').match(line.text):
                yield "transformers", own["version"], line.span
    else:
        yield hit.groups["package"], hit.groups["version"], hit.span
