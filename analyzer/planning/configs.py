"""Config files that a setting names."""

from __future__ import annotations

from typing import NamedTuple

from analyzer.errors import InputError
from analyzer.files import Workspace
from analyzer.findings import Example, Failure, Location, Rule, Severity, locate
from analyzer.planning.errors import TRAIN
from analyzer.source import HOLE
from analyzer.values import Value

MALFORMED_CONFIG = Rule(
    "malformed-config",
    Severity.ERROR,
    "A config file that the launch reads is not valid YAML or JSON",
    "The program stops when it loads the file. What the file would have set is unknown until it is mended.",
    fires=Example(f"{TRAIN} --deepspeed ds.json", files={"ds.json": '{"train_batch_size": "auto",}'}),
    quiet=Example(f"{TRAIN} --deepspeed ds.json", files={"ds.json": '{"train_batch_size": "auto"}'}),
)
_SIGNATURES = ("yaml.scanner", "yaml.parser", "yaml.composer", "JSONDecodeError", "HjsonDecodeError")


class Config(NamedTuple):
    # A mapping; None if the file could not be read, and then `gaps` say what is needed.
    document: Value | None
    gaps: tuple[str, ...] = ()
    failures: tuple[Failure, ...] = ()


def read_config(path: Value, workspace: Workspace) -> Config:
    from analyzer.settings.documents import MalformedDocument, read_document

    unread = Config(None, (str(path),) if path.known else path.needs or (path.key,))
    source = None
    try:
        source = workspace.read(str(path)) if path.known else None
        document = read_document(source, workspace.files) if source else None
    except MalformedDocument as error:
        if source and HOLE in source.text:
            # What the script fills in may be what makes it valid.
            return unread
        message = f"{error.span.path} is not valid {error.language}: {error.cause}"
        finding = MALFORMED_CONFIG.finding(
            message, [Location(error.span), *locate(path, "read here")], subject=str(path)
        )
        return unread._replace(failures=(Failure(finding, _SIGNATURES),))
    except InputError as error:
        finding = MALFORMED_CONFIG.finding(str(error).removesuffix("."), locate(path), subject=str(path))
        return unread._replace(failures=(Failure(finding, _SIGNATURES, certain=False),))
    return Config(document) if document is not None and isinstance(document.data, dict) else unread


def repeated_key_failures(document: Value | None, loader: str) -> list[Failure]:
    """For a loader that refuses a key written twice, as OmegaConf's and DeepSpeed's do."""
    from analyzer.settings.documents import repeated_keys

    failures = []
    for key, value in () if document is None else repeated_keys(document):
        places = [Location(value.spans[0]), Location(value.spans[1], "first written here")]
        message = f"{key} is written twice, which {loader} refuses"
        finding = MALFORMED_CONFIG.finding(message, places, ["keep one of them"], subject=key)
        failures.append(Failure(finding, (f"found duplicate key {key}", "Duplicate keys in DeepSpeed config")))
    return failures
