"""A config's values that are not what was meant."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from analyzer.diagnosis.project.choices import unlisted_value
from analyzer.diagnosis.project.config import Config
from analyzer.diagnosis.project.names import FREE_TEXT, absent_value, misspelt_values
from analyzer.diagnosis.project.signatures import Signatures
from analyzer.errors import nearest_names
from analyzer.findings import Finding, Location, Severity
from analyzer.launch.checks.arguments import Argument, respelling
from analyzer.settings.placeholders import may_be_placeholder
from analyzer.settings.rules import INVALID_VALUE
from analyzer.source import Span

_NUMBER = r"-?\d+(?:\.\d+)?(?:[eE]-?\d+)?"
_NAMES_NUMBER = r"(?i)(?<![a-z])(?:weight|lr|rate|ratio|decay|eps|prob|dropout)"
_LEAST_CHOICES = 3
_LEAST_CLASSES = 4
_NAMES_CLASS = r"(?i)(?:^|_)(?:type|name|class|cls|arch|architecture|model|backbone)$"
_TYPES = {"true or false": "(?i)true|false", "a number": rf"{_NUMBER}|[\d_]+"}
# What many loaders take for a number, a truth value or none, and numbers with a unit.
_SPECIAL_TEXT = r"(?i)none|null|true|false|auto|\.?inf|[\d.]+(?:e\d+|[kmbgthsd]|[kmg]i?b|ep|ba|tok|min|ms)"
# Loaders that turn such a text into what was meant.
_CONVERT_NONE = str.split("yacs literal_eval")
_CONVERT_EXPONENTS = _CONVERT_NONE + str.split(
    "omegaconf hydra ruamel pydantic draccus pyrallis jsonargparse LightningCLI hyperpyyaml add_implicit_resolver"
    " TrlParser"
)


def bad_values(config: Config, texts: Sequence[Argument]) -> list[Finding]:
    """Each value gets the first finding that there is for it."""
    checks = (
        _damaged_numbers,
        _texts_by_mistake,
        _unlisted_values,
        _unknown_choices,
        _unknown_classes,
        _wrong_types,
        _quoted_switches,
    )
    found = [*misspelt_values(texts, config.vocabulary), *(one for check in checks for one in check(config, texts))]
    return list({one.locations[0].span: one for one in reversed(found)}.values())


def _damaged_numbers(config: Config, texts: Sequence[Argument]) -> Iterator[Finding]:
    """A number or a truth value with one character too many, which makes it a text."""
    for name, text, spans in texts:
        match = re.fullmatch(rf"({_NUMBER}|[Tt]rue|[Ff]alse)[,;]|(-?\d+\.\d+|\d+e-\d+)(?![kKMBG])[A-Za-z]", text)
        if not match or not _is_bare(text, spans[0]) or re.search(FREE_TEXT, name):
            continue
        # `1.5h` has a unit, and `0,` may be a list of one GPU.
        others = {entry.value for entry in config.siblings.named(name)} - {text}
        is_number = re.search(_NAMES_NUMBER, name) or (match[1] and others)
        if is_number and all(re.fullmatch(rf"(?:{_NUMBER}|(?i:true|false|null)|\$.*|),?", one) for one in others):
            meant = match[1] or match[2]
            if not re.search("gpu|device", name):
                yield INVALID_VALUE.finding(
                    f"{name} is the text `{text}`, since a stray `{text[-1]}` follows its value",
                    [Location(spans[0])],
                    [f"write {meant}"],
                    Severity.WARNING,
                    name,
                    respelling(spans, text, meant, is_safe=not text[-1].isalpha()),
                )


def _texts_by_mistake(config: Config, texts: Sequence[Argument]) -> Iterator[Finding]:
    """`None` and `1e-4`, which YAML reads as texts, where the other configs write that key's value as YAML wants it."""
    vocabulary, repository = config.vocabulary, config.repository
    for name, text, spans in texts:
        exponent = re.fullmatch(r"(\d+)(e-\d+)", text)
        # W&B keeps each setting of a finished run under `value`.
        if not (exponent or text == "None") or name == "value" or not _is_bare(text, spans[0]):
            continue
        values = [entry.value for entry in config.siblings.named(name)]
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
            yield _read_as_text(Argument(name, text, spans), meant)


def _read_as_text(argument: Argument, meant: str) -> Finding:
    name, text, spans = argument
    message = f"YAML reads `{text}` as a text, so {name} is {'not null' if meant == 'null' else 'no number'}"
    fixes = respelling(spans, text, meant, is_safe=True)
    return INVALID_VALUE.finding(message, [Location(spans[0])], [f"write {meant}"], Severity.WARNING, name, fixes)


def _unlisted_values(config: Config, texts: Sequence[Argument]) -> Iterator[Finding]:
    """For a key whose field is a `Literal`, an enum or a number."""
    vocabulary, signatures = config.vocabulary, Signatures.of(config.repository)
    sections = {value.spans[0]: one for one in config.sections for value in one.entries.values() if value.spans}
    for argument in (one for one in texts if re.fullmatch(r"[\w-]+", one.text)):
        name, text, (span,) = argument
        types = signatures.types_of_field(name, sections[span].entries) if span in sections else set()
        # Where the keys beside it do not point to a class, a short name such as `mode` may well be another's.
        if not types and "_" in name and not vocabulary.may_be_a_librarys(name):
            types = signatures.types_of_field(name)
        choices = [signatures.choices_of(one) for one in types]
        # Only a loader that checks types is sure not to turn the text into None.
        is_none = text == "None" and _is_bare(text, span) and (config.is_loaded_strictly or vocabulary.has("dacite"))
        if types and is_none and types <= {"int", "float"}:
            yield _read_as_text(argument, "null")
        elif types and all(choices):
            taken = {one.lower() for each in signatures.types_of_field(name) for one in signatures.choices_of(each)}
            if text.lower() not in taken and (is_none or not vocabulary.repository.quotes(text)):
                yield unlisted_value(argument, sorted(set().union(*choices)), name)


def _unknown_choices(config: Config, texts: Sequence[Argument]) -> Iterator[Finding]:
    """The code has the values that other configs give this key, and lacks this one, which is much like one of them."""
    vocabulary = config.vocabulary
    for argument in texts:
        name, text, _ = argument
        if not re.fullmatch(r"[A-Za-z][\w-]{3,60}", text) or re.search(FREE_TEXT, name) or vocabulary.has(text):
            continue
        values = [entry.value for entry in config.siblings.named(name)]
        others = {value for value in values if value != text and re.fullmatch(r"[A-Za-z][\w-]*", value)}
        if len(others) < _LEAST_CHOICES or not all(map(vocabulary.has, others)) or values.count(text) > 2:
            continue
        near = [one for one in nearest_names(text, others, cutoff=0.8) if vocabulary.repository.quotes(one)]
        if near and near[0].lower() != text.lower() and not vocabulary.names_file(text):
            yield absent_value(argument, near[0])


def _unknown_classes(config: Config, texts: Sequence[Argument]) -> Iterator[Finding]:
    """The other configs all name a class or function of the project here, as a registry wants."""

    def is_defined(name: str) -> bool:
        return any(config.has_line(path, name, rf"^(?:class|def) {name}\b") for path in config.files_with(name))

    spans = {one.spans[0] for one in texts}
    for section in config.sections:
        for key, value in section.entries.items():
            text = str(value.data)
            if spans.isdisjoint(value.spans) or not text.isidentifier() or not re.search(_NAMES_CLASS, key):
                continue
            entries = [one for one in config.siblings.named(key) if one.section == section.name]
            others = {one.value for one in entries if one.value.isidentifier()} - {text}
            is_rare = sum(one.value == text for one in entries) <= 1 + len(entries) / 20
            if len(others) < _LEAST_CLASSES or not is_rare or re.fullmatch(_SPECIAL_TEXT, text) or is_defined(text):
                continue
            is_named = any(
                config.has_line(path, text, rf"""["']{text}["']|^\s*{text}\b| as {text}\b|import .*\b{text}\b""")
                for path in config.files_with(text)
            )
            if not is_named and all(map(is_defined, others)) and not config.vocabulary.meant_by(text.lower()):
                message = f"the project defines no `{text}`, unlike the {len(others)} other values of {key}"
                help = [f"did you mean {one}?" for one in nearest_names(text, others)[:1]]
                yield INVALID_VALUE.finding(message, [Location(value.spans[0])], help, Severity.WARNING, key)


def _wrong_types(config: Config, texts: Sequence[Argument]) -> Iterator[Finding]:
    """A mistyped number or truth value, where all other configs have one.

    Any other word may be for a library, as in `precision: bf16` beside `precision: 16`.
    """
    for name, text, (span,) in texts:
        if re.search(FREE_TEXT, name) or not re.fullmatch(r"[\d.]*[A-Za-z]\w*", text):
            continue
        if text[0].isalpha() and text != name and not nearest_names(text.lower(), ("true", "false"), cutoff=0.7):
            continue
        others = (one for one in config.siblings.named(name) if one.path != config.path and one.value[:1] != "$")
        values = ["" if one.is_quoted else one.value for one in others]
        kind = next((kind for kind, form in _TYPES.items() if all(re.fullmatch(form, one) for one in values)), "")
        is_meant = re.fullmatch(_SPECIAL_TEXT, text) or may_be_placeholder(text) or re.search(r": +[!*]", span.text)
        is_odd = kind and len(values) >= _LEAST_CHOICES and not is_meant
        if is_odd and _is_bare(text, span) and (text == name or not config.repository.quotes(text)):
            message = f"{name} is the text `{text}`, while every other config that has it gives {kind}"
            yield INVALID_VALUE.finding(message, [Location(span)], [f"write {kind}"], Severity.WARNING, name)


def _quoted_switches(config: Config, texts: Sequence[Argument]) -> Iterator[Finding]:
    """`"false"` in quotes is a text, and every text but the empty one is true."""
    for name, text, spans in texts:
        if text.lower() != "false" or not name.isidentifier() or config.vocabulary.has("yacs"):
            continue
        paths = config.files_with(name)
        tests = rf"""\b(?:if|and|or) (?:not )?[\w.\[\]"']*(?:\.{name}|\[["']{name}["']\])(?: and | or |:)"""
        converts = r"""(?i)["'](?:true|false)["']|bool"""
        is_tested = any(config.has_line(path, name, tests) for path in paths)
        if is_tested and not any(config.has_line(path, name, converts) for path in paths):
            fixes = [one for mark in "\"'" for one in respelling(spans, f"{mark}{text}{mark}", "false", is_safe=False)]
            message = f"{name} is the text `{text}` in quotes, which the code's `if` takes for true"
            yield INVALID_VALUE.finding(
                message, [Location(spans[0])], ["drop the quotes"], Severity.WARNING, name, fixes
            )


def _is_bare(text: str, span: Span) -> bool:
    """Whether it is written in YAML, after its key and without quotes."""
    return bool(re.search(rf":\s+{re.escape(text)}(?:\s|$)", span.text))
