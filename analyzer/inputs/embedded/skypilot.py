"""A SkyPilot task: its `run` script, with the variables that SkyPilot sets on each node."""

from __future__ import annotations

import re
from collections.abc import Iterator

from analyzer.inputs.embedded.model import Embedded
from analyzer.inputs.embedded.text import after, whole
from analyzer.inputs.embedded.yaml_nodes import Node, read_documents
from analyzer.shell.model import Word
from analyzer.source import HOLE, Excerpt, Source
from analyzer.values import Origin, Value

_MAX_LISTED_NODES = 1024


def extract(source: Source) -> Iterator[Embedded]:
    """A pipeline is several tasks in one file."""
    for task in read_documents(source):
        if task["run"].text:
            gpus = _gpus(task["resources"])
            yield Embedded(_script(task), environment=_environment(task, gpus), gpus=gpus)


def _script(task: Node) -> Source:
    """`setup` runs in a shell of its own, so only the releases that it installs carry over."""
    setup, run = task["setup"].excerpt(), task["run"].excerpt()
    installs = re.finditer(r"(?m)^[ \t]*(?:uv |python3? -m )?pip3? install (?:\\\n|[^\n;&|])*$", setup.text)
    lines = [setup.part(*match.span()) for match in installs]
    return Excerpt(run.path, [*(part for line in lines for part in (line, after("\n\n", line))), whole(run)])


def _gpus(resources: Node) -> Value | None:
    """Known only if every choice of machine has the same number."""
    choices = [*resources["any_of"].items(), *resources["ordered"].items()] or [resources]
    counts = [count for one in choices for count in _counts(one["accelerators"] or resources["accelerators"])]
    if not counts or any(count is None or count != counts[0] for count in counts):
        return None
    place = choices[0]["accelerators"] or resources["accelerators"]
    return Value(counts[0], Origin.DECLARED, (place.span,), unit="GPUs")


def _counts(accelerators: Node) -> list[int | None]:
    """It may be `A100:8`, `A100`, `{A100: 8}`, or a list or set of choices."""
    names = [f"{name}:{count.text}" if count else name for name, count in accelerators.entries().items()]
    names = names or [item.text for item in accelerators.items()] or [accelerators.text]
    matches = (re.fullmatch(r"(?!tpu)[\w+-]+(?::([1-9]\d{0,3}))?", name) for name in names)
    return [int(match[1] or 1) if match else None for match in matches]


def _environment(task: Node, gpus: Value | None) -> dict[str, Word]:
    given = task["envs"].entries() | task["secrets"].entries()
    # An empty value is one that `sky launch --env` must give.
    environment = {name: node.word(name) if node.text else _unknown(name, node) for name, node in given.items()}
    for name in ("NODE_RANK", "NODE_IPS", "NUM_NODES", "NUM_GPUS_PER_NODE", "TASK_ID"):
        environment[f"SKYPILOT_{name}"] = _unknown(f"SKYPILOT_{name}", task["run"])
    if gpus is not None:
        environment["SKYPILOT_NUM_GPUS_PER_NODE"] = Word(str(gpus), gpus.spans[0])
    nodes = task["num_nodes"].count("nodes") if task["num_nodes"] else Value(1, spans=(task["run"].span,))
    if nodes is not None and 0 < nodes.data <= _MAX_LISTED_NODES:
        environment["SKYPILOT_NUM_NODES"] = Word(str(nodes), nodes.spans[0])
        # Older tasks count the nodes by these lines.
        addresses = "\n".join(f"address-of-node-{rank}" for rank in range(nodes.data))
        environment["SKYPILOT_NODE_IPS"] = Word(addresses, nodes.spans[0])
    return environment


def _unknown(name: str, place: Node) -> Word:
    return Word(HOLE, place.span, needs=(name,))
