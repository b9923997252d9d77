"""A launcher's command line: its own flags, then the program, then the program's arguments."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from analyzer.errors import InputError
from analyzer.findings import Example, Failure, Finding, Location, Rule, Severity, listed, locate_all
from analyzer.launch.checks.arguments import respelling
from analyzer.launch.model import Launch
from analyzer.settings.flags import Arity, Flag, Flags, is_flag, read_flags
from analyzer.settings.schema import Kind
from analyzer.settings.store import Settings, as_number
from analyzer.settings.tables import load_table
from analyzer.settings.typos import suggestions
from analyzer.shell.model import Word
from analyzer.source import HOLE
from analyzer.values import Value

BAD_OPTION = Rule(
    "bad-launcher-option",
    Severity.ERROR,
    "The launcher refuses one of its own options",
    "Every word before the program's name is the launcher's. It stops at once on a flag that it does not have, a "
    "value that it cannot read, or options that exclude each other.",
    fires=Example("torchrun --num_gpus 4 train.py\n"),
    quiet=Example("torchrun --nproc_per_node 4 train.py\n"),
)
FLAG_AFTER_PROGRAM = Rule(
    "launcher-flag-after-script",
    Severity.ERROR,
    "A launcher's flag comes after the program's name",
    "Everything after the program's name goes to the program. The launcher uses its default, and the program most "
    "likely rejects the flag. It is a warning until a log shows that, since a program may define any flag.",
    fires=Example("torchrun train.py --nproc_per_node 8\n"),
    quiet=Example("torchrun --nproc_per_node 8 train.py\n"),
)
OPTION_IGNORED = Rule(
    "launcher-option-ignored",
    Severity.WARNING,
    "A launcher silently drops one of its options",
    "Of a repeated flag only the last counts, and accelerate starts one process under `distributed_type: NO` "
    "whatever `num_processes` says. Nothing complains, and the run has another layout than the script suggests.",
    fires=Example("torchrun --nproc_per_node 8 --nproc_per_node 1 train.py\n"),
    quiet=Example("torchrun --nproc_per_node 8 train.py\n"),
)

# The launchers' names for the same thing. People carry them from one to another.
_SYNONYMS = (
    ("nproc_per_node", "num_processes", "num_gpus"),
    ("nnodes", "num_machines", "num_nodes"),
    ("node_rank", "machine_rank"),
    ("master_port", "main_process_port"),
    ("master_addr", "main_process_ip"),
)


class Syntax(NamedTuple):
    title: str
    flags: Mapping[str, Arity]
    aliases: Mapping[str, str]
    # A pattern for each flag's value that is checked, and what it must be.
    values: Mapping[str, tuple[str, str]]
    # Flags that a program would hardly define.
    unmistakable: Collection[str]
    abbreviations: bool = True
    dashes: bool = True
    # Prefixes of flags that come and go with releases.
    families: tuple[str, ...] = ()
    # The launcher's package, and the releases of it that dropped and that added flags.
    package: str = ""
    removed: Mapping[str, str] = {}
    added: Mapping[str, str] = {}


def read_syntax(package: str, table: str, title: str, unmistakable: Collection[str]) -> Syntax:
    """A launcher's options, from the table that is generated from its releases."""
    schema = load_table(f"launch/schemas/{table}.json").schema(title, "launcher")
    newest = [declarations[-1] for declarations in schema.settings.values()]
    flags = {one.name: {0: Arity.SWITCH, "?": Arity.OPTIONAL}.get(one.nargs, Arity.ONE) for one in newest}
    aliases = {key: one.name for one in newest for key in map(_key_of, one.spellings) if key != one.name}
    # A value is checked only where all releases ask the same of it.
    steady = [one for one in newest if len({(old.kind, old.choices) for old in schema.settings[one.name]}) == 1]
    values = {one.name: (r"[-+]?\d+", "a whole number") for one in steady if one.kind is Kind.INT}
    for one in (one for one in steady if one.choices):
        values[one.name] = "|".join(map(re.escape, one.choices)), listed(one.choices, "or")
    removed = {one.name: one.removed for one in newest if one.removed}
    added = {name: declarations[0].added for name, declarations in schema.settings.items() if declarations[0].added}
    return Syntax(title, flags, aliases, values, unmistakable, package=package, removed=removed, added=added)


def _key_of(spelling: str) -> str:
    return spelling.lstrip("-").replace("-", "_")


def positive(value: Value) -> Value:
    """The value as a count. It is unknown unless it is a whole number above 0."""
    count = as_number(value)
    usable = not count.known or (isinstance(count.data, int) and count.data > 0)
    return count if usable else Value.unknown("a count above 0", spans=count.spans, key=count.key)


def launcher_error(
    message: str, values: Sequence[Value], advice: str, *signatures: str, rule: Rule = BAD_OPTION
) -> Failure:
    """A launcher stops because of these values, of which the first is the one to edit."""
    return Failure(
        rule.finding(message, locate_all(*values), [advice], subject=values[0].key), signatures, tuple(values)
    )


def split_command(launch: Launch, words: Sequence[Word], syntax: Syntax) -> tuple[Launch, Settings]:
    """The launch with its program and arguments, and the launcher's flags."""
    words = _with_switches_apart(words, syntax)
    cut = _find_program(words, syntax)
    own = _read(words[:cut], syntax)
    flags = own.settings()
    hidden = [*own.opaque, *(flag.word for flag in own.flags if HOLE in flag.key)]
    flags.gaps = tuple(dict.fromkeys(need for word in hidden for need in word.needs or (f"{syntax.title}'s options",)))
    program = words[cut] if cut < len(words) else Word(HOLE, launch.command.span, needs=("the program",))
    launch = launch._replace(program=program, is_module="module" in flags, arguments=tuple(words[cut + 1 :]))
    # A shell mistake that damages the command has a finding of its own, so its effects are not reported here.
    if not launch.command.defects:
        refused = [failure for flag in own.flags if (failure := _check_flag(flag, syntax))]
        refused += _absent_in_release(launch, flags, syntax)
        launch = launch.failing(*(refused[:1] or _check_program(launch, flags, syntax)))
    return launch.noting(*_repeats(flags, syntax)), flags


def _with_switches_apart(words: Sequence[Word], syntax: Syntax) -> Sequence[Word]:
    """argparse reads `-qm` as `-q -m`."""
    letters = "".join(
        name for name, key in syntax.aliases.items() if len(name) == 1 and syntax.flags[key] is Arity.SWITCH
    )
    for index, word in enumerate(words[: _find_program(words, syntax)]):
        if re.fullmatch(f"-[{letters}]{{2,}}", word.text):
            return [
                *words[:index],
                *(word._replace(text=f"-{letter}") for letter in word.text[1:]),
                *words[index + 1 :],
            ]
    return words


def _absent_in_release(launch: Launch, flags: Settings, syntax: Syntax) -> Iterator[Failure]:
    """The flags that the installed release has dropped or may have, and those that it is known not to have yet."""
    for key, value in flags.given.items():
        removed, added = syntax.removed.get(key), syntax.added.get(key)
        if removed and (is_gone := launch.has_since(syntax.package, removed)) is not False:
            message = f"{syntax.title} has no option --{key} in {removed} and later"
            advice = f"write --mixed_precision {key}" if key == "fp16" else "remove it"
            yield launcher_error(message, [value], advice, "unrecognized arguments")._replace(certain=bool(is_gone))
        elif added and launch.has_since(syntax.package, added) is False:
            message, advice = f"{syntax.title} has no option --{key} before {added}", f"upgrade {syntax.package}"
            yield launcher_error(message, [value], advice, "unrecognized arguments")._replace(certain=False)


def _read(words: Sequence[Word], syntax: Syntax) -> Flags:
    return read_flags(
        words,
        syntax.flags,
        aliases=syntax.aliases,
        abbreviations=syntax.abbreviations,
        others=Arity.ONE,
        stop_at_positional=True,
    )


def _find_program(words: Sequence[Word], syntax: Syntax) -> int:
    """The index of the program's name. An unknown word is taken for it only if no later word can be."""
    read = _read(words, syntax)
    places = {id(word): index for index, word in enumerate(words)}
    first = len(words) - len(read.positionals)
    opaque = [places[id(word)] for word in read.opaque]
    for flag in read.flags:
        foreign = not _belongs(flag, syntax)
        if foreign and (earlier := [index for index in opaque if index < places[id(flag.word)]]):
            return earlier[-1]
        # A flag that lacks its value, or takes none, has swallowed the program.
        taken = flag.words[0] if flag.words and (foreign or flag.key in syntax.values) else None
        if taken and taken.text.endswith(".py") and id(taken) in places:
            return places[id(taken)]
    is_module = any(flag.key == "module" for flag in read.flags)
    named = first < len(words) and re.fullmatch(r"[\w.]+" if is_module else r"[^=]*\.(py|sh)", words[first].text)
    return opaque[-1] if opaque and not named else first


def _belongs(flag: Flag, syntax: Syntax) -> bool:
    text = flag.word.text
    attached = text[1] != "-" and syntax.flags.get(syntax.aliases.get(text[1], "")) is Arity.ONE
    return flag.known or attached or HOLE in flag.key or flag.key.startswith(syntax.families)


def _check_flag(flag: Flag, syntax: Syntax) -> Failure | None:
    spelling, place = flag.spelling, [flag.value()]
    if not _belongs(flag, syntax):
        return _unknown_flag(flag, syntax)
    if not flag.known:
        return None
    misspelt = not spelling.startswith("--") and len(spelling) > 2
    if misspelt or ("-" in spelling[2:] and ("_" in spelling or not syntax.dashes)):
        message = f"{syntax.title} has no option {spelling}"
        failure = launcher_error(message, place, f"write --{flag.key}", "unrecognized arguments")
        fixes = tuple(respelling([flag.word.span], spelling, f"--{flag.key}", is_safe=True))
        return failure._replace(finding=failure.finding._replace(fixes=fixes))
    if syntax.flags[flag.key] is Arity.SWITCH:
        message, sign = f"{spelling} takes no value", "ignored explicit argument"
        return launcher_error(message, place, f"write {spelling} alone", sign) if flag.words else None
    if not flag.words and syntax.flags[flag.key] is Arity.OPTIONAL:
        return None
    if not flag.words:
        advice = "give it one; if a variable stands there, it is empty"
        return launcher_error(f"{spelling} has no value", place, advice, "expected one argument")
    pattern, meaning = syntax.values.get(flag.key, ("", ""))
    word = flag.words[0]
    if pattern and word.known and not re.fullmatch(pattern, word.text.strip()):
        advice = f"give {spelling} {meaning}"
        if word.text.startswith("$"):
            advice = "no shell expands this variable; under srun, put the command inside `bash -c '...'`"
        signatures = ("invalid int value", "invalid choice", "invalid literal for int", "Unsupported nproc_per_node")
        message = f"{spelling} is `{word.text}`, and {syntax.title} needs {meaning}"
        return launcher_error(message, place, advice, *signatures)
    return None


def _unknown_flag(flag: Flag, syntax: Syntax) -> Failure:
    longer = [key for key in syntax.flags if syntax.abbreviations and key.startswith(flag.key)]
    synonyms = [key for group in _SYNONYMS if flag.key in group for key in group if key in syntax.flags]
    meant = longer or synonyms or suggestions(flag.key, syntax.flags)
    advice = "remove it, or move it after the program's name if it is the program's"
    failure = launcher_error(
        f"{syntax.title} has no option {flag.spelling}",
        [flag.value()],
        f"did you mean {listed((f'--{key}' for key in meant), 'or')}?" if meant else advice,
        "unrecognized arguments",
        "ambiguous option",
    )
    # In a release with fewer flags, the abbreviation may have been unique.
    return failure._replace(certain=not longer)


def _check_program(launch: Launch, flags: Settings, syntax: Syntax) -> Iterator[Failure]:
    program = launch.program
    if program.text.lstrip().startswith("--"):
        yield launcher_error(
            f"{syntax.title} takes `{' '.join(program.text.split())}` for the program, since it is one word",
            [program.value()],
            "leave out the quotes around the options, or keep them in an array",
            "can't open file",
            "unknown option",
        )
    if flags.gaps:
        return
    if "module" in flags and "no_python" in flags:
        both = [flags.get("module"), flags.get("no_python")]
        message = f"{syntax.title} does not take --module and --no_python together"
        yield launcher_error(message, both, "keep one of them", "cannot be used together", "use both the '--no")
    if re.fullmatch(r"python[\d.]*", program.text) and "no_python" not in flags:
        message = f"{syntax.title} starts Python itself, and takes `{program.text}` for the script's name"
        yield launcher_error(
            message, [program.value()], f"remove `{program.text}`", "can't open file", "No module named"
        )
    for word in filter(is_flag, launch.arguments):
        spelling = word.text.partition("=")[0]
        key = spelling[2:].replace("-", "_")
        if key in syntax.unmistakable and key not in flags and not _program_mentions(launch, key):
            finding = FLAG_AFTER_PROGRAM.finding(
                f"{spelling} comes after the program's name, so the program gets it and {syntax.title} does not",
                [Location(word.span, "goes to the program"), Location(program.span, "the launcher's options end here")],
                [f"move {spelling} before the program's name"],
                subject=key,
            )
            yield Failure(finding, ("not used by the HfArgumentParser", "unrecognized arguments"), certain=False)
            return


def command_as_script(launch: Launch, own_commands: Collection[str]) -> Iterator[Failure]:
    """A framework's own command where the launcher wants a file. Python does not look for its script on PATH."""
    program, options = launch.program, launch.options
    if program.text not in own_commands or launch.is_module or "no_python" in options or options.gaps:
        return
    if not launch.workspace.find(program.text) and not launch.workspace.find_folder(program.text):
        finding = BAD_OPTION.finding(
            f"{launch.launcher} hands `{program.text}` to Python as a file's name, and Python does not search PATH",
            locate_all(program.value()),
            [f'write "$(command -v {program.text})", or add --no_python'],
            Severity.WARNING,
            program.text,
        )
        yield Failure(finding, ("can't open file",), certain=False)


def _program_mentions(launch: Launch, key: str) -> bool:
    try:
        source = launch.workspace.read(launch.program.text)
    except InputError:
        return False
    return source is not None and key in source.text.replace("-", "_")


def _repeats(flags: Settings, syntax: Syntax) -> Iterator[Finding]:
    for key, earlier in flags.overridden.items():
        last = flags.get(key)
        lost = [value for value in earlier if value.known and last.known and str(value) != str(last)]
        if lost and key in syntax.flags and key not in ("env", "vm"):
            yield OPTION_IGNORED.finding(
                f"--{key} is given more than once, so {last} replaces {listed(lost)}",
                [Location(lost[0].spans[0], "ignored"), *locate_all(last)],
                ["keep one of them"],
                subject=key,
            )
