"""A config's values that are not what was meant."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from analyzer.diagnosis.project.names import FREE_TEXT, absent_value
from analyzer.diagnosis.project.siblings import Siblings
from analyzer.diagnosis.project.signatures import Signatures
from analyzer.diagnosis.project.vocabulary import Vocabulary
from analyzer.errors import nearest_names
from analyzer.findings import Finding, Location, Severity, listed
from analyzer.launch.checks.arguments import Argument, respelling
from analyzer.repository import Repository
from analyzer.settings.hydra.faults import UNRESOLVED_VALUE
from analyzer.settings.rules import INVALID_VALUE

_NUMBER = r"-?\d+(?:\.\d+)?(?:[eE]-?\d+)?"
_LEAST_CHOICES = 3
# Loaders that turn such a text into what was meant.
_CONVERT_NONE = str.split("yacs literal_eval")
_CONVERT_EXPONENTS = _CONVERT_NONE + str.split(
    "omegaconf hydra ruamel pydantic draccus pyrallis jsonargparse LightningCLI hyperpyyaml add_implicit_resolver"
)


def damaged_numbers(texts: Sequence[Argument], repository: Repository) -> Iterator[Finding]:
    """A number or a truth value with one character too many, which makes it a text."""
    for name, text, spans in texts:
        match = re.fullmatch(rf"({_NUMBER}|[Tt]rue|[Ff]alse)[,;]|(-?\d+\.\d+|\d+e-\d+)[A-Za-z]", text)
        if not match or not re.search(rf":\s+{re.escape(text)}(?:\s|$)", spans[0].text) or re.search(FREE_TEXT, name):
            continue
        # `1.5h` and `0.5b` have a unit, and `0,` may be a list of one GPU.
        others = {entry.value for entry in Siblings.of(repository).named(name)} - {text}
        is_number = re.search(r"(?i)weight|\blr|_lr|rate|ratio|decay|eps|prob|dropout", name) or (match[1] and others)
        if is_number and all(re.fullmatch(rf"(?:{_NUMBER}|(?i:true|false|null)|\$.*|),?", one) for one in others):
            meant = match[1] or match[2]
            if not re.search("gpu|device", name):
                yield INVALID_VALUE.finding(
                    f"{name} is the text `{text}`, since a stray `{text[-1]}` follows its value",
                    [Location(spans[0])],
                    [f"write {meant}"],
                    Severity.WARNING,
                    name,
                    respelling(spans, text, meant, is_safe=True),
                )


def texts_by_mistake(texts: Sequence[Argument], vocabulary: Vocabulary) -> Iterator[Finding]:
    """`None` and `1e-4`, which YAML reads as texts, where the other configs write that key's value as YAML wants it."""
    repository = vocabulary.repository
    for name, text, spans in texts:
        exponent = re.fullmatch(r"(\d+)(e-\d+)", text)
        # W&B keeps each setting of a finished run under `value`.
        if not (exponent or text == "None") or name == "value" or not re.search(rf":\s+{text}(?:\s|$)", spans[0].text):
            continue
        values = [entry.value for entry in Siblings.of(repository).named(name)]
        if exponent:
            meant, right, wrong = f"{exponent[1]}.0{exponent[2]}", r"\d*\.\d+(?:e-\d+)?", r"\d+e-\d+"
            loaders, converts = _CONVERT_EXPONENTS, rf"float\(.*{re.escape(name)}"
        else:
            meant, right, wrong = "null", "null|~", "None"
            loaders, converts = _CONVERT_NONE, r"""["'][Nn]one["']"""
        rights, wrongs = (sum(bool(re.fullmatch(form, value)) for value in values) for form in (right, wrong))
        if rights < _LEAST_CHOICES * max(wrongs, 1) or any(map(vocabulary.has, loaders)):
            continue
        code = [repository.text(path) for path in repository.mentioning(name, (".py",))]
        if code and not any(re.search(converts, one) for one in code):
            message = f"YAML reads `{text}` as a text, so {name} is {'no number' if exponent else 'not null'}"
            fixes = respelling(spans, text, meant, is_safe=True)
            yield INVALID_VALUE.finding(
                message, [Location(spans[0])], [f"write {meant}"], Severity.WARNING, name, fixes
            )


def unlisted_values(texts: Sequence[Argument], vocabulary: Vocabulary) -> Iterator[Finding]:
    """For a key whose field is a `Literal`. A short name such as `mode` may well be some other class's."""
    for name, text, spans in texts:
        is_plain = "_" in name and re.fullmatch(r"[\w-]+", text) and vocabulary.words
        choices = Signatures.of(vocabulary.repository).choices_of_field(name) if is_plain else set()
        is_unlisted = choices and text.lower() not in map(str.lower, choices)
        if is_unlisted and not vocabulary.is_quoted(text) and not vocabulary.may_be_a_librarys(name):
            message = f"{name} takes {listed(sorted(choices), 'or')}, not `{text}`"
            help = [f"did you mean {one}?" for one in nearest_names(text, choices)[:1]]
            yield INVALID_VALUE.finding(message, [Location(spans[0])], help, Severity.WARNING, name)


def unknown_choices(texts: Sequence[Argument], vocabulary: Vocabulary) -> Iterator[Finding]:
    """The code has the values that other configs give this key, and lacks this one, which is much like one of them."""
    for argument in texts:
        name, text, _ = argument
        if not re.fullmatch(r"[A-Za-z][\w-]{3,60}", text) or re.search(FREE_TEXT, name) or vocabulary.has(text):
            continue
        values = [entry.value for entry in Siblings.of(vocabulary.repository).named(name)]
        others = {value for value in values if value != text and re.fullmatch(r"[A-Za-z][\w-]*", value)}
        if len(others) < _LEAST_CHOICES or not all(map(vocabulary.has, others)) or values.count(text) > 2:
            continue
        near = [one for one in nearest_names(text, others, cutoff=0.8) if vocabulary.is_quoted(one)]
        if near and near[0].lower() != text.lower() and not vocabulary.names_file(text):
            yield absent_value(argument, near[0])


def dangling_references(texts: Sequence[Argument], vocabulary: Vocabulary) -> Iterator[Finding]:
    """`${a.b}`, where no config, script or code of the project has such a key, whichever of them are put together."""
    references = {
        path: spans for _, text, spans in texts for path in re.findall(r"\$\{([a-z_]\w*(?:\.[A-Za-z_]\w*)*)\}", text)
    }
    siblings = Siblings.of(vocabulary.repository)
    if not references or not siblings.is_whole or not (vocabulary.has("omegaconf") or vocabulary.has("hydra")):
        return
    for path, spans in references.items():
        section, key = f".{path}".split(".")[-2:]
        if path.startswith("hydra") or _may_exist(section, key, vocabulary):
            continue
        beside = [other for other, found in siblings.by_key.items() if any(one.section == section for one in found)]
        # A section of which no config at hand has a key belongs to a package that is installed.
        if beside:
            near = [path.removesuffix(key) + one for one in nearest_names(key, beside)]
            yield UNRESOLVED_VALUE.finding(
                f"`${{{path}}}` refers to a key that none of the project's configs has",
                [Location(spans[0])],
                [f"did you mean {near[0]}?"] if near else [],
                Severity.WARNING,
                path,
            )


def _may_exist(section: str, key: str, vocabulary: Vocabulary) -> bool:
    repository, siblings = vocabulary.repository, Siblings.of(vocabulary.repository)
    # The top of a file, or a section with an anchor, may be put anywhere.
    if any(not section or entry.section in (section, "") for entry in siblings.named(key)):
        return True
    if any(entry.value[:1] in ("$", "*", "{") for entry in siblings.named(section)):
        return True
    if siblings.named(key) and any("<<" in repository.text(entry.path) for entry in siblings.named(section)):
        return True
    dotted = f"{section}.{key}" if section else key
    setting = re.compile(rf"""(?m)(?<![\w{{]){dotted}["'\]]* ?[=:]|^    {key}: |["']{dotted}["']|\[["']{key}["']\] =""")
    paths = repository.mentioning(key, (".py", ".sh", ".md", ".slurm", ".yaml"))
    texts = (repository.text(path) for path in paths if "." in dotted or not path.endswith(".yaml"))
    is_set = any(setting.search(re.sub(r"(?m)^ +\w+: .*", "", text) if "${" in text else text) for text in texts)
    return is_set or vocabulary.may_be_a_librarys(key)
