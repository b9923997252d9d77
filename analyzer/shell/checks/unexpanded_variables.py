"""Variables that the script sets for a launch, and whose values never get there."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from analyzer.errors import nearest_names
from analyzer.findings import Edit, Example, Finding, Fix, Location, Rule, Severity
from analyzer.shell.checks.outline import Assignment, Outline, Slip
from analyzer.shell.checks.syntax_errors import is_bash
from analyzer.shell.expansion.variables import is_set_outside
from analyzer.shell.text import Stretch

_LAUNCH = "ARGS=(--learning_rate 1e-5 --seed 1)\npython train.py {}\n"
NOT_EXPANDED = Rule(
    "variable-not-expanded",
    Severity.WARNING,
    "A launch names a variable, but does not get its value",
    "`$ARGS` is only the first item of an array, `$(NAME)` runs a command of that name, and without a dollar sign or"
    " inside single quotes a name stays as it is written. A comma in an array is a part of the item before it.",
    fires=Example(_LAUNCH.format("$ARGS")),
    quiet=Example(_LAUNCH.format('"${ARGS[@]}"')),
)


class _Misspelling(NamedTuple):
    pattern: str
    # The replacement for the pattern.
    meant: str
    message: str


# A quick test that spares most scripts the patterns below.
_MAY_BE_MISSPELT = r"\$(?:\{[$ ]|\{\w+[.：-]|\d\d|\w+\[|\(\w+:-)|(?<!\$)\{\$?\w+:-|\.\.\$"
_ESCAPED_VARIABLE = r"(?:--[\w-]+=)?\\(\$\{?[A-Z]\w+\}?(?![\w.:]*[.}]))"
_REFUSED = "bash refuses `{}` as a bad substitution, and skips the command"
_MISSPELLINGS = (
    _Misspelling(r"\$\{(?:\$| +)(\w+) *\}", r"${\1}", _REFUSED),
    _Misspelling(r"\$\{[A-Za-z_]\w*\.[\w.:,/-]+\}", r"\\\g<0>", _REFUSED),
    _Misspelling(r"\$\{(\w+)：([^{}]*)\}", r"${\1:\2}", _REFUSED),
    _Misspelling(
        r"\$([1-9]\d)\b", r"${\1}", "`{}` is an argument with a digit after it, since only $1 to $9 need no braces"
    ),
    _Misspelling(
        r"\$(\w+\[[@*]\])", r"${\1}", "without braces `{}` is the array's first item, followed by the brackets"
    ),
    _Misspelling(
        r"\$\((\w+:-[^()\s]*)\)", r"${\1}", "with parentheses bash runs `{}` as a command, so the value is empty"
    ),
    _Misspelling(
        r"(?<![$\w\\{])\{\$?(\w+:-(?!\.\d)[^{}\s]*)\}", r"${\1}", "without a dollar sign in front, `{}` is no default"
    ),
    _Misspelling(
        r"\$\{(\w+)-:", r"${\1:-", "`{}` has its colon and hyphen swapped, so the default starts with a colon"
    ),
    _Misspelling(r"\{(\d+)\.\.(\$\w+|\$\{\w+\})\}", r"$(seq \1 \2)", "bash expands no variable in the range `{}`"),
)


def unexpanded_variables(outline: Outline) -> Iterator[Finding]:
    variables = {one.name: one for one in outline.assignments if not one.is_prefix}
    yield from _first_items(outline)
    for code in outline.reaching_code:
        for match, at in outline.find(r"\$\(([A-Za-z_]\w*)\)", code):
            # A lower-case name may well be a program's too, as in `date=$(date)`.
            if (one := variables.get(match[1])) and one.at.end < at.start and match[1].isupper():
                yield _finding(
                    f"bash runs {one.name} as a command here, so the value is empty", at, one, f"${{{one.name}}}"
                )
        yield from _without_dollar_sign(outline, code, variables)
        for match, at in outline.find(r"(?<=\$\(echo )\"?([A-Z]\w+)\"?(?= *\|)", code):
            if one := next(
                (one for one in outline.assignments if one.name == match[1] and one.at.end < at.start), None
            ):
                message = f"without a dollar sign echo prints the name {one.name}, and not its value"
                yield _finding(message, at, one, f'"${one.name}"')
    yield from _in_single_quotes(outline, variables)
    yield from _left_to_the_wrong_shell(outline)
    yield from _lone_items_in_braces(outline)
    yield from _hyphens_in_names(outline)
    yield from _commas_in_arrays(outline)
    yield from _added_to_another_name(outline)


def _without_dollar_sign(outline: Outline, code: Stretch, variables: dict[str, Assignment]) -> Iterator[Finding]:
    for match, at in outline.find(r"(?<![\w$\\{%])\{([A-Za-z_]\w*)\}|(?<=[ =])([A-Za-z]\w+)(?=[\s/]|$)", code):
        one = variables.get(match[1] or match[2])
        if one is None or one.at.end >= at.start or one.name in one.value.text:
            continue
        if one.name in outline.names_used:
            is_meant = one.name.isupper() and "_" in one.name and _is_path_value(outline.text[code.start : at.start])
        else:
            # A plain word may well be a value, unless its variable holds a flag.
            is_meant = bool(match[1]) or "_" in one.name or one.value.text.lstrip("\"'").startswith("--")
        if is_meant:
            message = f"without a dollar sign the launch gets the text `{at.text}`, and not the variable's value"
            yield _finding(message, at, one, f"${at.text}", is_safe=one.name.isupper())


def _is_path_value(before: str) -> bool:
    """Whether this text ends in a setting that takes a file or a folder, and so not a variable's name."""
    return bool(re.search(r"""(?:path|dir|files?|config|checkpoint|data|load|save|model)[ =]"?$""", before[-40:]))


def _left_to_the_wrong_shell(outline: Outline) -> Iterator[Finding]:
    """In `bash -c "..."` this shell expands `$NAME`, before the other one sets it.

    In a command that no other shell reads, nothing expands `\\$NAME`.
    """
    passed = " ".join(word.text for launch in outline.launches if not launch.wrappers for word in launch.words)
    for node in outline.launch_nodes:
        for option, word in pairwise(node.words):
            if re.fullmatch(r"-\w*c", option.text) and word.text.startswith('"'):
                yield from _expanded_too_early(outline, word)
            elif (escaped := re.match(_ESCAPED_VARIABLE, word.text)) and escaped[1] in passed:
                at = word.part(escaped.start(1) - 1, escaped.end(1))
                message = f"after a backslash {escaped[1]} is not expanded, so the launch gets that text"
                yield Slip(at, message, "delete the backslash", subject=escaped[1]).finding(NOT_EXPANDED)


def _expanded_too_early(outline: Outline, code: Stretch) -> Iterator[Finding]:
    for setting, place in outline.find(r"(?m)(?:^|;|&&)[ \t]*(?:export +)?(\w+)=(?!.*\$\{?\1\b)", code):
        name = setting[1]
        if name in outline.names_set or is_set_outside(name):
            continue
        for _, at in islice(outline.find(rf"(?<!\\)\$\{{?{name}\b", Stretch(code.code, place.end, code.end)), 1):
            message = f"${name} is expanded before the shell that sets it starts, so it is empty in the launch"
            yield Slip(at, message, f"write \\{at.text}", f"\\{at.text}", name).finding(NOT_EXPANDED)


def misspelt_expansions(outline: Outline) -> Iterator[Finding]:
    if not re.search(_MAY_BE_MISSPELT, outline.text) or not is_bash(outline.code.text):
        return
    for pattern, replacement, message in _MISSPELLINGS:
        for code in (*outline.reaching_code, *outline.exported_code):
            # `eval` expands its words a second time, as in `eval echo {1..$N}`.
            for _, at in () if "eval " in code.text else outline.expanded(pattern, code):
                if not _is_in_single_quotes(outline.text[code.start : at.start]):
                    meant = re.sub(pattern, replacement, at.text)
                    yield Slip(at, message.format(at.text), f"write {meant}", meant, at.text).finding(NOT_EXPANDED)


def _is_in_single_quotes(before: str) -> bool:
    return bool(re.fullmatch(r"""(?s)(?:[^'"\\]|\\.|"(?:[^"\\]|\\.)*"|'[^']*')*'[^']*""", before))


def _hyphens_in_names(outline: Outline) -> Iterator[Finding]:
    """`${batch-size}` is `$batch` with the default `size`, where `${batch_size}` was meant."""
    variables = {one.name: one for one in outline.assignments}
    for code in outline.reaching_code:
        for match, at in outline.find(r"\$\{((\w+)-[\w-]+)\}", code):
            if (one := variables.get(match[1].replace("-", "_"))) and match[2] not in variables:
                message = f"a hyphen starts a default, so the launch gets `{match[1].partition('-')[2]}` here"
                yield _finding(message, at, one, f"${{{one.name}}}")


def _commas_in_arrays(outline: Outline) -> Iterator[Finding]:
    """`(a, b)` as in Python, where bash parts the items by blanks alone."""
    for one in outline.assignments:
        items = one.value.text[1:-1].split() if one.value.text.startswith("(") else []
        has_commas = len(items) > 1 and all(re.fullmatch(r"[^,#-][^,]*,", item) for item in items[:-1])
        if has_commas and _is_taken_apart(one.name, outline):
            commas = [at.span for _, at in outline.find(r",(?=\s|\)$)", one.value)]
            fix = Fix("delete the commas", tuple(Edit(span, "") for span in commas), is_safe=True)
            first = re.sub("[\"']", "", items[0])
            message = f"a comma does not part an array's items, so the launch gets `{first}` from {one.name}"
            yield NOT_EXPANDED.finding(message, [Location(commas[0])], [fix.description], subject=one.name, fixes=[fix])


def _is_taken_apart(name: str, outline: Outline) -> bool:
    """Whether a launch gets the items one at a time. Joined, they may be meant as one list."""
    loops = re.findall(rf'\bfor +(\w+) +in +"?\$\{{{name}\[', outline.text)
    is_indexed = name in outline.reaching and re.search(rf"\$\{{{name}\[[^@*]", outline.text)
    return bool(is_indexed) or not outline.reaching.isdisjoint(loops)


def _added_to_another_name(outline: Outline) -> Iterator[Finding]:
    """`OTPS+=" --epochs 3"` among the lines that build `OPTS`."""
    added = [one for one in outline.assignments if one.at.text.startswith(f"{one.name}+=")]
    built = {one.name for one in added if one.name in outline.reaching}
    for one in added if built else ():
        is_lost = len(re.findall(rf"\b{one.name}\b", outline.text)) == 1
        if is_lost and (meant := nearest_names(one.name, built, cutoff=0.7)):
            span = one.at.part(0, len(one.name)).span
            fix = Fix(f"write {meant[0]}", (Edit(span, meant[0]),), is_safe=False)
            message = f"this is added to {one.name}, which is never used, and the launch takes {meant[0]}"
            yield NOT_EXPANDED.finding(message, [Location(span)], [fix.description], subject=one.name, fixes=[fix])


def _lone_items_in_braces(outline: Outline) -> Iterator[Finding]:
    """Braces expand only around a comma or a range."""
    whole = Stretch(outline.code, 0, len(outline.text))
    for match, _ in (
        outline.find(r"\bfor +(\w+) +in +(\{(\d(?:\w|-|\.(?!\.))*)\})", whole) if "in {" in outline.text else ()
    ):
        if match[1] in outline.reaching:
            span, advice = outline.code.span(*match.span(2)), f"write {match[3]}"
            message = f"braces around one item stay as they are, so the launch gets `{match[2]}` for ${match[1]}"
            fix = Fix(advice, (Edit(span, match[3]),), is_safe=True)
            yield NOT_EXPANDED.finding(message, [Location(span)], [advice], subject=match[1], fixes=[fix])


def _first_items(outline: Outline) -> Iterator[Finding]:
    lists = {
        one.name: one
        for one in outline.assignments
        if one.value.text.startswith("(") and re.match(r"\(\s*[^\s$`#]+\s+[^\s)#]", one.value.text)
    }
    scalars = {one.name for one in outline.assignments if not one.value.text.startswith("(")}
    # In zsh, an array's name stands for all its items.
    for code in outline.reaching_code if lists and is_bash(outline.code.text) else ():
        for match, at in outline.find(r'(?<!\\)("?)\$(?:(\w+)|\{(\w+)\})\1(?!\S)', code):
            one = lists.get(match[2] or match[3])
            # A cluster's first node is its head.
            if one and one.name not in scalars and not re.search(r"(?i)node|host|\bips?\b|_ips?\b", one.name):
                # Beside `${GPUS[@]}`, a plain `$GPUS` may be meant as the first of them.
                is_safe = "--" in one.value.text or "=" in one.value.text or f"{{{one.name}[" not in outline.text
                is_word = outline.text[at.start - 1].isspace() and (code in outline.launch_statements or at == code)
                whole = f'"${{{one.name}[@]}}"' if is_word or match[1] else f"${{{one.name}[*]}}"
                yield _finding(
                    f"{one.name} is an array, so the launch gets only its first item", at, one, whole, is_safe
                )


def _in_single_quotes(outline: Outline, variables: dict[str, Assignment]) -> Iterator[Finding]:
    """An exported variable may be left for the program to expand."""
    passed = {word.text for launch in outline.launches if not launch.wrappers for word in launch.words}
    for code in outline.reaching_code:
        for match, at in outline.find(r"(?<=[ =])'([^'\n\"]*\$\{?([A-Za-z_]\w*)[^'\n\"]*)'", code):
            one = variables.get(match[2])
            if one and not one.is_exported and any(text.endswith(match[1]) for text in passed):
                message = f"inside single quotes ${one.name} is not expanded, so the launch gets `{match[1]}`"
                yield _finding(message, at, one, f'"{match[1]}"')


def _finding(message: str, at: Stretch, variable: Assignment, meant: str, is_safe: bool = True) -> Finding:
    fix = Fix(f"write {meant}", (Edit(at.span, meant),), is_safe)
    places = [Location(at.span), Location(variable.at.part(0, len(variable.name)).span, "set here")]
    return NOT_EXPANDED.finding(message, places, [fix.description], subject=variable.name, fixes=[fix])
