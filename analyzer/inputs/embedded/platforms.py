"""The commands of a job on MosaicML's platform, Beaker or dstack."""

from __future__ import annotations

import re
from collections.abc import Iterator

from analyzer.inputs.embedded.kubernetes import container_script
from analyzer.inputs.embedded.model import Embedded
from analyzer.inputs.embedded.text import after, before, whole
from analyzer.inputs.embedded.yaml_nodes import Node, read_documents
from analyzer.shell.model import Word
from analyzer.source import HOLE, Excerpt, Source


def extract(source: Source) -> Iterator[Embedded]:
    for document in read_documents(source):
        for task in document["tasks"].items() or [document]:
            if script := _script(task):
                yield Embedded(script, environment=_environment(task, script))


def _script(task: Node) -> Source | None:
    """MosaicML has one text, dstack a list of lines, and Beaker a container's words."""
    lines = [whole(line.excerpt()) for line in task["commands"].items() or [task["command"]] if line.text]
    if lines:
        parts = [part for line in lines for part in (line, after("\n", line))]
        if task["working_dir"].text:
            folder = whole(task["working_dir"].excerpt())
            parts = [before("cd ", folder), folder, after("\n", folder), *parts]
        return Excerpt(task.span.path, parts)
    words = [item.excerpt() for item in (*task["command"].items(), *task["arguments"].items())]
    return container_script(words) if words else None


def _environment(task: Node, script: Source) -> dict[str, Word]:
    """The platform, the job's settings and the image all set variables, so each that the script reads is unknown."""
    names = set(re.findall(r"\$\{?([A-Z][A-Z\d_]*)", script.text)) - {"PWD"}
    return {name: Word(HOLE, task.span, needs=(name,)) for name in sorted(names)}
