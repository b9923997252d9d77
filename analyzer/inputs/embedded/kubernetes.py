"""The containers of a Kubernetes Job or Pod, and of Kubeflow's PyTorchJob and TrainJob."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence

from analyzer.inputs.embedded.model import Embedded
from analyzer.inputs.embedded.text import Replacement, after, before, substituted, whole
from analyzer.inputs.embedded.yaml_nodes import Node, read_documents
from analyzer.shell.model import Word
from analyzer.source import HOLE, Excerpt, Part, Source
from analyzer.values import Value

# Kubernetes fills in $(NAME) and reduces $$ to $. Braces are a template's.
_REFERENCE = r"\$\$|\$\((?P<name>[A-Za-z_][\w.-]*)\)|\{\{[^{}\n]*\}\}"


def extract(source: Source) -> Iterator[Embedded]:
    for document in read_documents(source):
        for manifest in document["items"].items() or [document]:
            spec, kind = manifest["spec"], manifest["kind"].text
            if kind == "PyTorchJob":
                yield from _pytorch_job(spec)
            elif kind == "TrainJob":
                yield from _container(spec["trainer"], spec["trainer"]["resourcesPerNode"], _train_job_variables(spec))
            else:
                for container in (one for pod in _pods(kind, spec) for one in pod["containers"].items()):
                    yield from _container(container, container["resources"], {})


def _pods(kind: str, spec: Node) -> list[Node]:
    jobs = {
        "Job": [spec, *spec["tasks"].items()[:1]],  # Volcano's Job has a task for each role
        "CronJob": [spec["jobTemplate"]["spec"]],
        "JobSet": [job["template"]["spec"] for job in spec["replicatedJobs"].items()],
    }
    return [spec] if kind == "Pod" else [job["template"]["spec"] for job in jobs.get(kind, ())]


def _pytorch_job(spec: Node) -> Iterator[Embedded]:
    """All pods join one run, for which the master's container stands."""
    roles = spec["pytorchReplicaSpecs"]
    containers = (roles["Master"] or roles["Worker"])["template"]["spec"]["containers"].items()
    for container in [one for one in containers if one["name"].text == "pytorch"] or containers[:1]:
        yield from _container(container, container["resources"], _pytorch_job_variables(spec))


def _pytorch_job_variables(spec: Node) -> dict[str, Word]:
    """As pkg/controller.v1/pytorch/envvar.go of the training operator sets them, since 1.7."""
    roles, elastic = spec["pytorchReplicaSpecs"], spec["elasticPolicy"]
    replicas = [role["replicas"] for role in roles.entries().values()]
    counts = [node.count("pods") if node else Value(1) for node in replicas]
    spans = [node.span for node in reversed(replicas) if node] or [roles.span]
    pods = sum(count.data for count in counts if count is not None) if None not in counts else None

    def counted(name: str, factor: int = 1) -> Word:
        if pods is None:
            return Word(HOLE, spans[0], needs=(name,))
        return Word(str(pods * factor), spans[0], tuple(spans[1:]))

    processes = spec["nprocPerNode"] or elastic["nProcPerNode"]
    variables = {"PET_NNODES": counted("PET_NNODES")}
    variables["PET_NPROC_PER_NODE"] = processes.word("nprocPerNode") if processes else Word("auto", roles.span)
    if roles["Master"]:
        per_pod = spec["nprocPerNode"].count("processes")
        variables["WORLD_SIZE"] = counted("WORLD_SIZE", 1 if per_pod is None else per_pod.data)
        variables |= _set_but_unknown(roles, "RANK", "MASTER_ADDR", "MASTER_PORT")
        variables |= _set_but_unknown(roles, "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT")
    if elastic:
        variables |= _set_but_unknown(elastic, "PET_RDZV_ENDPOINT")
        variables["PET_RDZV_BACKEND"] = Word(elastic["rdzvBackend"].text or "c10d", elastic.span)
    if elastic["minReplicas"] and elastic["maxReplicas"]:
        fewest, most = elastic["minReplicas"], elastic["maxReplicas"]
        variables["PET_NNODES"] = Word(f"{fewest.text}:{most.text}", fewest.span, (most.span,))
    return variables


def _train_job_variables(spec: Node) -> dict[str, Word]:
    """As the torch plugin of Kubeflow Trainer sets them. What the job leaves out comes from its runtime."""
    trainer = spec["trainer"]
    variables = _set_but_unknown(trainer, "PET_NNODES", "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT")
    if trainer["numNodes"]:
        variables["PET_NNODES"] = trainer["numNodes"].word("numNodes")
    processes = trainer["numProcPerNode"]
    default = Word("auto", trainer.span, assumed=True)
    return variables | {"PET_NPROC_PER_NODE": processes.word("numProcPerNode") if processes else default}


def _set_but_unknown(place: Node, *names: str) -> dict[str, Word]:
    return {name: Word(HOLE, place.span, needs=(name,)) for name in names}


def _container(container: Node, resources: Node, platform: Mapping[str, Word]) -> Iterator[Embedded]:
    declared = {entry["name"].text: entry for entry in container["env"].items()}
    environment = {name: _variable(name, entry) for name, entry in declared.items()} | dict(platform)

    def fill(match: re.Match[str]) -> Replacement:
        name = match["name"]
        if not name:
            return "$" if match[0] == "$$" else HOLE
        if name not in environment:
            # It may come from `envFrom`. In lower case, it is a command for the shell.
            return HOLE if name.isupper() else None
        is_declared = name not in platform and environment[name].known
        return [whole(declared[name]["value"].excerpt())] if is_declared else environment[name].text

    items = [*container["command"].items(), *container["args"].items()]
    words = [substituted(item.excerpt(), _REFERENCE, fill) for item in items]
    if words:
        yield Embedded(container_script(words), environment=environment, gpus=_gpus(resources))


def _variable(name: str, entry: Node) -> Word:
    return entry["value"].word(name) if entry["value"] else Word(HOLE, entry.span, needs=(name,))


def _gpus(resources: Node) -> Value | None:
    amounts = resources["requests"].entries() | resources["limits"].entries()
    return next((amount.count("GPUs") for name, amount in amounts.items() if name.endswith("/gpu")), None)


def container_script(words: Sequence[Source]) -> Source:
    """No shell reads a container's command, unless the command is itself `bash -c SCRIPT`."""
    texts = [word.text for word in words]
    is_shell = os.path.basename(texts[0]) in ("sh", "bash")
    if is_shell and len(texts) > 2 and all(re.fullmatch(r"-[-a-z]*|pipefail", text) for text in texts[1:-1]):
        return words[-1]
    return Excerpt(words[0].path, (part for word in words for part in _quoted(word)))


def _quoted(word: Source) -> list[Part]:
    # ${NAME} would reach the program as it is, so it is meant for envsubst. An inner shell's script is left alone.
    if not re.search(r"\s", word.text):
        word = substituted(word, r"\$\{\w+\}|\$[A-Z_]+", lambda _: HOLE)
    if re.fullmatch(rf"[\w@%+=:,./{HOLE}-]+", word.text):
        return [whole(word), after(" ", whole(word))]
    escaped = whole(substituted(word, "'", lambda _: "'\\''"))
    return [before("'", escaped), escaped, after("' ", escaped)]
