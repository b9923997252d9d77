"""Flags that the entry script accepts, and that do not do what they say."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from analyzer.findings import Finding, Location, listed, locate
from analyzer.python.configuration.commands import Parsed
from analyzer.python.evaluation import after_the_end
from analyzer.python.interpreter.machine import Machine
from analyzer.python.rules import FALSE_READ_AS_TRUE, FLAG_NOT_USED
from analyzer.python.runtime.events import GivenUp
from analyzer.settings.flags import Flag
from analyzer.settings.typos import suggestions
from analyzer.source import HOLE

# The flags that shape a run. Scripts keep many others that no longer do anything, and nobody minds.
_SHAPES_RUN = re.compile(
    r"(?:(?:per_device_|per_gpu_|micro_|global_|total_)?(?:train_)?batch_size|grad(?:ient)?_accum\w*|accum\w*"
    r"|(?:max|num|n|total)_(?:train(?:ing)?_)?(?:steps|iters|epochs)|epochs|learning_rate|lr)"
)
_OTHER_PARSERS = re.compile(r"\bargv\b|\.parse_known_args\(|(?i:parser)\w*\.parse_args\(")


def findings(m: Machine, parses: Sequence[Parsed]) -> Iterator[Finding]:
    for parsed in parses:
        yield from _misread(parsed)
    if len(parses) != 1 or parses[0].parser == "hydra":
        yield from (finding for parsed in parses if parsed.parser == "hydra" for finding in parsed.verdict.findings)
    elif not m.is_cut_short and not m.stops:
        yield from _dropped(m, parses[0])
        yield from _never_read(m, parses[0])


def _misread(parsed: Parsed) -> Iterator[Finding]:
    for value, declaration in parsed.misread:
        message = f"--{value.key} {value} switches the option on: `type=bool` reads every text as true"
        places = [*locate(value), Location(declaration, "declared here")]
        help = [
            'give it an empty text (""), or leave it out if its default is false',
            'or declare it with action="store_true"',
        ]
        yield FALSE_READ_AS_TRUE.finding(message, places, help, subject=value.key)


def _all_text(m: Machine) -> list[str] | None:
    """That of every module that the program imports, if all could be read."""
    if m.invocation.is_survey:
        return None
    after_the_end(m, m.imports.load_all)
    is_whole = not m.imports.is_incomplete and not m.imports.has_unknown_modules
    return [module.scope.code.source.text for module in m.imports.loaded] if is_whole else None


def _dropped(m: Machine, parsed: Parsed) -> Iterator[Finding]:
    if parsed.leftovers is None or parsed.leftovers.is_used or not parsed.schema.is_whole:
        return
    flags = [
        flag for flag in parsed.flags.flags if _is_undeclared(flag, parsed) and flag.word not in m.invocation.injected
    ]
    texts = _all_text(m) if flags else None
    # Something that the evaluation did not get to may read the command line too.
    if texts is not None and sum(len(_OTHER_PARSERS.findall(text)) for text in texts) <= 1:
        yield _passed_over(flags, parsed)


def _is_undeclared(flag: Flag, parsed: Parsed) -> bool:
    return not flag.known and HOLE not in flag.spelling and not parsed.schema.completions(flag.spelling)


def _passed_over(flags: Sequence[Flag], parsed: Parsed) -> Finding:
    names = [flag.spelling for flag in flags]
    verb, pronoun = ("has", "it") if len(flags) == 1 else ("have", "them")
    cause = "fire complains only after the run" if parsed.parser == "fire" else f"`parse_known_args` drops {pronoun}"
    message = f"{listed(names)} {verb} no effect: {parsed.schema.title} does not declare {pronoun}, and {cause}"
    unused = parsed.schema.flags.keys() - {flag.spelling for flag in parsed.flags.flags}
    help = [f"for {name}, did you mean {near[0]}?" for name in names if (near := suggestions(name, sorted(unused)))]
    return FLAG_NOT_USED.finding(message, [Location(flag.word.span) for flag in flags], help[:3], subject=flags[0].key)


def _never_read(m: Machine, parsed: Parsed) -> Iterator[Finding]:
    if any(isinstance(event.what, GivenUp) for event in m.events):
        return
    held = {name for holder in parsed.holders if not holder.was_listed for name in holder.entries}
    flags = {flag.key: flag for flag in parsed.flags.flags if flag.known and flag.key in held}
    for key, flag in flags.items():
        loaded = [module.scope.code.source.text for module in m.imports.loaded]
        if _SHAPES_RUN.fullmatch(key) and not _is_mentioned(key, loaded):
            texts = _all_text(m)
            if texts is not None and not _is_mentioned(key, texts):
                yield _idle(flag, parsed)


def _is_mentioned(key: str, texts: Sequence[str]) -> bool:
    reading = re.compile(rf"""\.{key}\b|["']{key}["']""")
    return any(key in text and reading.search(text) for text in texts)


def _idle(flag: Flag, parsed: Parsed) -> Finding:
    default = parsed.schema.settings[flag.key][-1].default
    declared = [Location(span, "declared here") for span in (() if default is None else default.spans[:1])]
    message = f"{flag.spelling} has no effect: {parsed.schema.title} parses it and never reads it"
    return FLAG_NOT_USED.finding(message, [*locate(flag.value()), *declared], subject=flag.key)
