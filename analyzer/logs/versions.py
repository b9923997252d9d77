"""The versions of training packages that a log spells out."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile

from analyzer.logs.model import Hit, LogPattern
from analyzer.logs.reader.cleaning import compiled
from analyzer.releases import Clue, Strength
from analyzer.source import Span

# The libraries under every framework.
_LIBRARIES = ("torch", "accelerate", "deepspeed", "peft")
_VERSION = r"(?P<version>\d{1,4}\.\d{1,4}(?:\.\d{1,4})?(?:\.?(?:dev|post|rc|a|b)\d{0,9})?)"
_INSTALL, _CONFIG = "clue.installed", "clue.config"


class VersionReader:
    def __init__(self, packages: Sequence[str]) -> None:
        names = list(dict.fromkeys((*packages, *_LIBRARIES)))
        # Lightning is also installed as pytorch-lightning.
        spellings = (re.sub("[-_]", "[-_]", name).replace("lightning", "(?:pytorch[-_])?lightning") for name in names)
        name = rf"(?i:(?P<package>{'|'.join(spellings)}))"
        self._installed = installed = rf"(?<![\w.-]){name}-{_VERSION}"
        listed = rf"^[ |]*{name}[ |\t]+{_VERSION}(?:\+\S+)?(?:[ |]*$| +/\S+$| +\S+ +(?:pypi|conda-forge)$)"
        frozen = rf"^[ +]*{name}=={_VERSION}(?:\+\S+)?$"
        self.patterns = (
            LogPattern("clue.egg", ".egg", rf"{installed}[\w.+-]*\.egg"),
            LogPattern("clue.dist-info", ".dist-info", rf"{installed}[\w.+]*\.dist-info"),
            LogPattern(_INSTALL, "Successfully installed ", r"^ *Successfully installed .*"),
            LogPattern("clue.report", " version: ", rf"^[ *-]*`?{name}`? version: {_VERSION}"),
            LogPattern("clue.deepspeed", "DeepSpeed info: version=", rf"{name} info: version={_VERSION}"),
            # transformers puts its own version into a config that it prints. A config.json has that of its author.
            LogPattern(_CONFIG, "Model config ", r"Model config \w+ \{$", following=200),
            *(
                LogPattern(f"clue.{package}{mark}", re.split("[-_]", package)[-1] + mark, regex)
                for package in names
                for mark, regex in ((" ", listed), ("==", frozen))
            ),
        )

    def clues(self, hits: Mapping[str, Sequence[Hit]]) -> list[Clue]:
        """The last version of each package, since a job may upgrade it and a later attempt may have another."""
        found = [(hit, pattern.name) for pattern in self.patterns for hit in hits[pattern.name]]
        clues: dict[str, Clue] = {}
        for hit, name in sorted(found, key=lambda pair: pair[0].position):
            for package, version, span in self._versions(name, hit):
                clue = Clue.parse(f"{package}=={version}", Strength.LOG_VERSION, span)
                if clue.package not in clues or clues[clue.package].releases != clue.releases:
                    clues.pop(clue.package, None)
                    clues[clue.package] = clue
        return list(clues.values())

    def _versions(self, name: str, hit: Hit) -> Iterator[tuple[str, str, Span]]:
        if name == _INSTALL:
            for match in compiled(self._installed).finditer(hit.text):
                yield match["package"], match["version"], hit.span
        elif name == _CONFIG:
            for line in takewhile(lambda line: line.text != "}", hit.following):
                if own := compiled(rf' {{1,2}}"transformers_version": "{_VERSION}').match(line.text):
                    yield "transformers", own["version"], line.span
        else:
            yield hit.groups["package"], hit.groups["version"], hit.span
