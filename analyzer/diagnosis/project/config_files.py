"""The checks of a config file: its syntax here, and its keys and values against the project around it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from analyzer.diagnosis.project.choices import refused_values
from analyzer.diagnosis.project.config import Config
from analyzer.diagnosis.project.config_keys import unknown_keys
from analyzer.diagnosis.project.config_paths import broken_paths
from analyzer.diagnosis.project.config_values import bad_values
from analyzer.diagnosis.project.references import dangling_references
from analyzer.diagnosis.project.siblings import MAX_LENGTH
from analyzer.diagnosis.project.vocabulary import Vocabulary
from analyzer.diagnosis.shadowed import SETTING_REPEATED
from analyzer.errors import InputError
from analyzer.files import Workspace
from analyzer.findings import Edit, Finding, Fix, Location, Severity
from analyzer.launch.checks.arguments import Argument, named_values, respelling
from analyzer.launch.model import Launch, Layout
from analyzer.planning.configs import MALFORMED_CONFIG, repeated_key_failures
from analyzer.python.program import Program
from analyzer.settings.documents import MalformedDocument, entries, read_document, repeated_keys
from analyzer.settings.rules import SETTING_HAS_NO_EFFECT
from analyzer.settings.store import Settings
from analyzer.shell.model import Command, Word
from analyzer.source import HOLE, Source
from analyzer.values import Value

# Jinja's blocks make a template of the whole file. The other is HOCON, a language of its own.
_OTHER_LANGUAGE = r"(?m)^[^#\n]*\{%|^ *\w+ \{$"
# Jinja, envsubst and the like fill these in before the text is parsed.
_BLANK_TO_FILL = r"^(?!.*!ref )[^#]*(?:\{\{|<[A-Za-z_ ]+>)"
_ABOUT_COMMA = "','|':'|property name|trailing comma"
_DEEPSPEED_KEYS = ("zero_optimization", "train_micro_batch_size_per_gpu")


def config_findings(
    source: Source,
    workspace: Workspace,
    launch: Launch | None = None,
    program: Program | None = None,
) -> Iterator[Finding]:
    """`workspace` is that of the launch which names the config, or else the config's own."""
    if len(source.text) > MAX_LENGTH:
        return
    try:
        document = read_document(source, workspace.files)
    except MalformedDocument as error:
        yield from unparsable(source, error)
        return
    except InputError:
        return
    yield from _repeats(document, source, workspace)
    # GPT-NeoX's configs have DeepSpeed's keys among their own, which are many or have dashes.
    top = entries(document)
    if any(key in top for key in _DEEPSPEED_KEYS) and sum("-" in key for key in top) < 3 and len(top) < 35:
        yield from _deepspeed_keys(document, launch or _no_launch(source, workspace))
        yield from _misspelt_precision(document)
        return
    leaves = list(_texts(document))
    yield from _glued_values(leaves, source)
    yield from _lost_dashes(leaves, source)
    yield from _lost_braces(leaves, document)
    yield from broken_paths(source, document, leaves, workspace)
    config = Config(source, document, Vocabulary.around(workspace))
    yield from dangling_references(config, leaves)
    if config.vocabulary.words:
        yield from unknown_keys(config)
        yield from _value_findings(config, workspace, launch, program)


def _value_findings(
    config: Config, workspace: Workspace, launch: Launch | None, program: Program | None
) -> list[Finding]:
    """A value that the command overrides never reaches the program."""
    overridden = {one.name.replace("-", "_") for one in named_values(launch.arguments)} if launch else set()
    dotted = [one for one in _texts(config.document, is_dotted=True) if one.name not in overridden]
    refused = list(refused_values(dotted, workspace, program))
    judged = {one.locations[0].span for one in refused}
    others = [one._replace(name=one.name.rpartition(".")[2]) for one in dotted if one.spans[0] not in judged]
    return [*refused, *bad_values(config, others)]


def unparsable(source: Source, error: MalformedDocument) -> Iterator[Finding]:
    if _may_be_meant(source, error):
        return
    is_own_file = error.span.path.endswith((".json", ".yaml", ".yml", ".toml"))
    name = os.path.basename(error.span.path) if is_own_file else "the config that is written here"
    key = re.match(r"""\s*["']?([\w.-]+)["']? *:""", error.span.text)
    message = f"{name} is not valid {error.language}{f' near {key[1]}' if key else ''}: {error.cause}"
    is_deepspeeds = error.language == "JSON" and any(key in source.text for key in _DEEPSPEED_KEYS)
    help = ["DeepSpeed reads this from 0.8 on; older releases and Python's json do not"] if is_deepspeeds else []
    places = [Location(error.span), *_line_before(source, error)]
    yield MALFORMED_CONFIG.finding(message, places, help, Severity.WARNING, source.path)


def _may_be_meant(source: Source, error: MalformedDocument) -> bool:
    """A template is not valid yet. A program may read JSON leniently, and then a comment is written on purpose."""
    if HOLE in source.text or re.search(_OTHER_LANGUAGE, source.text) or "more than one" in error.cause:
        return True
    index = error.span.line - source.first_line
    if any(re.search(_BLANK_TO_FILL, line) for line in source.lines[max(0, index - 1) : index + 1]):
        return True
    if error.language == "TOML":
        return "$" in error.span.text
    is_lenient = re.search(r"(?m)(?:^|\s)(?://|#|/\*)|\$", source.text) or not re.search(_ABOUT_COMMA, error.cause)
    return error.language == "JSON" and bool(is_lenient)


def _line_before(source: Source, error: MalformedDocument) -> Iterator[Location]:
    """A parser notices a lost or an extra comma only at the next entry."""
    earlier = range(min(error.span.line - source.first_line, len(source.lines)) - 1, -1, -1)
    index = next((index for index in earlier if source.lines[index].strip()[:1] not in ("", "#")), None)
    if index is not None and re.search(_ABOUT_COMMA, error.cause):
        yield Location(source.line_span(index), "the mistake may be here")


def _texts(value: Value, key: str = "", is_dotted: bool = False) -> Iterator[Argument]:
    if isinstance(value.data, str) and value.spans:
        yield Argument(key, value.data, value.spans[:1])
    for name, inner in entries(value).items():
        yield from _texts(inner, f"{key}.{name}" if key and is_dotted else name, is_dotted)
    for item in value.data if isinstance(value.data, list) else ():
        yield from _texts(item, key, is_dotted)


def _repeats(document: Value, source: Source, workspace: Workspace) -> Iterator[Finding]:
    if any(repeated_keys(document)) and _is_omegaconfs(source, workspace):
        yield from (
            one.finding._replace(severity=Severity.WARNING) for one in repeated_key_failures(document, "OmegaConf")
        )
        return
    for key, value in repeated_keys(document):
        kept, lost = (re.sub(r"\s#.*|[\s,\"']", "", span.text) for span in value.spans[:2])
        if (kept != lost or isinstance(value.data, dict)) and not re.search("(?i)comment|^_|^//", key):
            yield SETTING_REPEATED.finding(
                f"{key} is written twice, so its first value is lost, unless the loader refuses the file",
                [Location(value.spans[1], "ignored"), Location(value.spans[0], "used")],
                ["remove the one that is not meant"],
                subject=key,
            )


def _is_omegaconfs(source: Source, workspace: Workspace) -> bool:
    """Whether it is written for OmegaConf or Hydra, or the project loads YAML in no other way."""
    vocabulary = Vocabulary.around(workspace)
    if not source.path.endswith((".yaml", ".yml")) or not (vocabulary.has("omegaconf") or vocabulary.has("hydra")):
        return False
    has_its_syntax = re.search(r"(?m)^[^#\n]*(?:\$\{[a-z.]|\?\?\?)|^# *@package", source.text)
    return bool(has_its_syntax) or not vocabulary.repository.mentioning("import yaml", (".py",))


def _no_launch(source: Source, workspace: Workspace) -> Launch:
    """Stands in for the launch of a config that is given alone."""
    word = Word("", source.line_span(0))
    return Launch(Command((word,), word.span, word.span, workspace), "", word, False, (), Layout.unknown(), Settings())


def _deepspeed_keys(document: Value, launch: Launch) -> Iterator[Finding]:
    from analyzer.frameworks.deepspeed.keys import check_deepspeed_keys

    verdict = check_deepspeed_keys(document, launch)
    # The program may take keys of its own out of the file before DeepSpeed sees it.
    typos = (refusal.failure.finding for refusal in verdict.refusals if not refusal.is_foreign)
    return (finding._replace(severity=Severity.WARNING) for finding in (*typos, *verdict.findings))


def _misspelt_precision(document: Value) -> Iterator[Finding]:
    """`bf16` and `fp16` are too short for the usual test of a near miss."""
    for key, value in entries(document).items():
        if re.fullmatch(r"(?i)[bfp]{1,3}[-_]?16", key) and key not in ("bf16", "fp16"):
            message = f"{key} is not a setting of DeepSpeed, which ignores it"
            yield SETTING_HAS_NO_EFFECT.finding(
                message, [Location(value.spans[0])], ["write bf16 or fp16"], subject=key
            )


def _glued_values(leaves: list[Argument], source: Source) -> Iterator[Finding]:
    """Entries such as `width:4` below a key, which YAML reads as that key's text."""
    for name, text, (span,) in leaves:
        is_below_key = re.fullmatch(rf"\s*{re.escape(name)}:\s*(?:#.*)?", span.text)
        words = text.split()
        # One word such as `llama3:8b` or `ubuntu:22.04` is a name with its tag.
        value = r"[^/:].*" if len(words) > 1 else r"-?\d+|0\.\d+|[\d.]{1,30}e-\d+|(?i:true|false)"
        if is_below_key and words and all(re.fullmatch(rf"[A-Za-z_]\w*:(?:{value})", word) for word in words):
            start = source.offset(span.line + 1 - source.first_line) if span.path == source.path else 0
            found = list(re.compile(r"(?m)^ +\w+:(?=\S)").finditer(source.text, start))[: len(words)]
            if found:
                edits = tuple(Edit(source.span(one.end(), one.end()), " ") for one in found)
                yield MALFORMED_CONFIG.finding(
                    f"no blank follows the colon, so YAML reads {name} as one text, and not as a mapping",
                    [Location(source.span(one.end() - len(one[0].lstrip()), one.end())) for one in found],
                    ["put a blank after the colon"],
                    Severity.WARNING,
                    name,
                    [Fix("put a blank after the colon", edits, is_safe=len(words) > 1)],
                )


def _lost_dashes(leaves: list[Argument], source: Source) -> Iterator[Finding]:
    """Paths on lines of their own below a key, which YAML joins into one text."""
    for name, text, (span,) in leaves:
        paths, below = text.split(" "), span.line + 1 - source.first_line
        lines = [line.partition(" #")[0].strip() for line in source.lines[below : below + len(paths)]]
        is_block = re.search(r": +[|>]", span.text)
        if len(paths) > 1 and lines == paths and all("/" in path for path in paths) and not is_block:
            message = f"the lines below {name} have no dashes, so YAML joins them into one text, and not into a list"
            yield MALFORMED_CONFIG.finding(message, [Location(span)], ["start each with `- `"], Severity.WARNING, name)


def _lost_braces(leaves: list[Argument], document: Value) -> Iterator[Finding]:
    for name, text, spans in leaves:
        match = re.fullmatch(r"\$\(?((\w+)(?:\.\w+)+)\)?", text)
        if match and entries(entries(document).get(match[2], Value(None))):
            meant = f"${{{match[1]}}}"
            message = f"without braces `{text}` refers to nothing, so {name} is that text"
            fixes = respelling(spans, text, meant, is_safe=True)
            yield MALFORMED_CONFIG.finding(
                message, [Location(spans[0])], [f"write {meant}"], Severity.WARNING, name, fixes
            )
