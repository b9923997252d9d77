"""Variables that reach a launch although nothing sets them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from analyzer.errors import nearest_names
from analyzer.findings import Edit, Example, Finding, Fix, Location, Rule, Severity
from analyzer.shell.checks.environment import OF_THE_SITE, Sign, is_mentioned, is_supplied, not_inherited
from analyzer.shell.checks.outline import Assignment, Outline, names_read
from analyzer.shell.expansion.variables import is_set_outside
from analyzer.shell.runtime.machine import Shell
from analyzer.shell.text import Stretch

VARIABLE_NEVER_SET = Rule(
    "variable-never-set",
    Severity.WARNING,
    "A launch reads a variable that nothing sets",
    "Bash expands it to nothing, so a flag loses its value or a path loses a part. Any variable may come from the"
    " environment, so this is reported only on a sign that it does not: a similar one is set and never used, its"
    " assignment is commented out, comes too late or has no effect, its name is in lower case, other scripts that read"
    " it set it, or nothing in the repository sets or mentions it. `--env NAME=VALUE` says that it does.",
    fires=Example("LEARNING_RATE=1e-5\npython train.py --learning_rate $LEARNIG_RATE\n"),
    quiet=Example("LEARNING_RATE=1e-5\npython train.py --learning_rate $LEARNING_RATE\n"),
)

MAX_NAMES = 20
MAX_ASSIGNED_NAMES = 500
# A script that reads this many variables which it never sets is written to be given them.
_MANY_INPUTS = 4
_MORE_USES = 3
_USUAL_IN_ENVIRONMENT = (
    r"(?i:(?:https?|ftp|all|no)_proxy|\w*api_key)|(?:CONDA|AZUREML|AMLT|SM|AWS)_\w+|\w*_(?:KEY|TOKEN)|CUDA_VISIBLE_DEVICES"
    r"|PYTHONPATH|LD_\w+|TMPDIR|SCRATCH|WORK"
)
_OF_A_LIBRARY = r"(?:HF|WANDB|CUDA|NCCL|RAY|TORCH|PYTORCH|OMP|VLLM)_"
# A name or a command is whole without such a part.
_OPTIONAL_PART = (
    r"(?i:(?:pre|suf|post)fix$|^(?:extra|additional|other)_)"
    r"|(?:^|_)(?:ARGS?|OPTS?|OPTIONS?|FLAGS?|PARAMS|OVERRIDES|CMD)(?:_|$)"
)
# Words that many unrelated names share.
_COMMON_WORDS = frozenset(str.split("path dir file name size num per args root base train model data node gpu gpus"))
# These set variables whose names are not written out.
_SETS_ANY_NAME = (
    r"""\beval\b(?!.{0,500}(?:conda|mamba|pyenv|spack|ssh-agent))[^\n]{0,500}(?:=|\$\()"""
    r"""|\b(?:export|declare|typeset) +(?:-\w+ +)?["']?[$`]|printf -v +"?\$"""
)
_USE = r"\$(?!\d)(\w+)|\$\{(?!\d)(\w+)(?:\}|(?=[/%#[]))"


def unset_variables(shell: Shell, outline: Outline) -> Iterator[Finding]:
    uses = _unset_uses(shell, outline)
    if not uses:
        return
    texts = [outline.text, *(code.text for code in shell.sourced)]
    is_all_read = not shell.missing_settings and not any(re.search(_SETS_ANY_NAME, text) for text in texts)
    unsupplied = [name for name in uses if not is_supplied(name, shell.workspace(), outline.code.text)]
    inputs = [name for name in unsupplied if not re.search(OF_THE_SITE, name)]
    is_given_inputs = len(inputs) >= max(_MANY_INPUTS, len(outline.reaching) // 10)
    for name, (use, *others) in uses.items():
        sign = _failed_assignment(outline, name, use)
        if name in unsupplied:
            sign = (
                sign
                or (_later_assignment(outline, name) if is_all_read else None)
                or _twin(outline, name, uses[name], is_all_read)
            )
        if name in unsupplied and is_all_read and _is_needed(outline, name, use):
            sign = sign or _renamed(outline, name, use)
            sign = sign or (None if is_given_inputs else not_inherited(shell, outline, name))
        if sign:
            yield VARIABLE_NEVER_SET.finding(
                f"${name} is not set, so {_effect(outline, name, use)}{sign.remark}",
                [Location(use.span, "not set"), *sign.locations, *(Location(at.span) for at in others[:_MORE_USES])],
                [sign.advice],
                subject=name,
                fixes=sign.fixes,
            )


def _effect(outline: Outline, name: str, use: Stretch) -> str:
    if outline.has_option("u", "nounset", use.start):
        return "`set -u` stops the script here"
    return "it is empty in the launch" if name in outline.reaching else "it is empty here"


def _is_needed(outline: Outline, name: str, use: Stretch) -> bool:
    """A switch that is only tested, and a list of further arguments, may be meant to stay empty."""
    # In a sum, a variable that is not set counts as 0.
    if outline.text.startswith("[", use.end) or not use.text.startswith("$"):
        return False
    is_passed_on = any(one.is_exported and one.copied == name for one in outline.assignments)
    is_read = (name in outline.reaching or is_passed_on) and not re.search(_OPTIONAL_PART, name)
    return is_read or outline.has_option("u", "nounset", use.start)


def defaults_without_hyphen(shell: Shell, outline: Outline) -> Iterator[Finding]:
    """`${PORT:29500}`, which cuts a variable that the script has not set, where `${PORT:-29500}` was meant."""
    for code in outline.reaching_code:
        for match, at in outline.find(r"""\$\{([A-Za-z_]\w*|[1-9]): *(["']?[\w/.][^:{}$]*)\}""", code):
            name, default = match.groups()
            is_set = any(one.name == name and one.at.end <= at.start for one in outline.assignments)
            is_input = name.isdecimal() or is_set_outside(name) or name in outline.names_set
            # A script cuts its arguments while it loops over its options.
            is_taken_whole = name.isdecimal() and any(
                one.value == at and not one.statement.is_conditional and not one.statement.is_in_function
                for one in outline.assignments
            )
            is_offset = (
                default in outline.names_set
                or default.startswith("0-")
                or (is_input and not is_taken_whole and bool(re.fullmatch(r"[1-9]\d?", default)))
            )
            if not is_set and not is_offset and name not in shell.given and not re.search(r"[ +]", default):
                fix = Fix(f"write ${{{name}:-{default}}}", (Edit(at.span, f"${{{name}:-{default}}}"),), is_safe=True)
                yield VARIABLE_NEVER_SET.finding(
                    f"{at.text} lacks the hyphen of a default, so it is empty when ${name} is not set",
                    [Location(at.span)],
                    [fix.description],
                    subject=name,
                    fixes=[fix],
                )


def _unset_uses(shell: Shell, outline: Outline) -> dict[str, list[Stretch]]:
    """The uses of each variable that a launch depends on, and that is neither set, given nor tested."""
    set_late = _set_too_late(outline)
    known = (outline.names_set - set_late.keys() - _set_in_vain(outline)) | shell.given
    if known.issuperset(names_read(outline.text)):
        return {}
    # The outline does not enter `$( )`, where a variable may be set and read too.
    known |= set(re.findall(r"(?m)^[ \t]+(?:local )?(\w+)=", outline.text)) - {one.name for one in outline.assignments}
    uses: dict[str, dict[Stretch, None]] = {}
    for code in (*outline.reaching_code, *_code_before_launch(outline)):
        for name, at in _reads(outline, code):
            if name in known or is_set_outside(name) or re.fullmatch(_USUAL_IN_ENVIRONMENT, name):
                continue
            if name not in set_late or at.start < set_late[name].at.start:
                uses.setdefault(name, {})[at] = None
    texts = [outline.text, *(code.text for code in shell.sourced)]
    return {name: [*places] for name, places in list(uses.items())[:MAX_NAMES] if not _is_handled(name, texts)}


def _reads(outline: Outline, code: Stretch) -> Iterator[tuple[str, Stretch]]:
    for match, at in outline.expanded(_USE, code):
        yield match[2] or match[3], at
    for _, total in outline.expanded(r"\$\(\((?:[-+*/%()\w {}]|\$(?!\())+\)\)", code) if "$((" in code.text else ():
        yield from ((at.text, at) for _, at in outline.find(r"(?<![\w${])[A-Za-z_]\w*", total))


def _code_before_launch(outline: Outline) -> list[Stretch]:
    """What a launch depends on besides its words: tests, exports and `cd`, and under `set -u` every plain statement."""
    end = max((at.start for at in outline.launch_statements), default=0)
    plain = (one for one in outline.statements if one.node.at.start < end and not one.is_in_function)
    stops = outline.has_option("u", "nounset", end)
    return outline.deciding_code + [
        one.node.at for one in plain if one.head in ("export", "cd") or (stops and not one.is_conditional)
    ]


def _set_in_vain(outline: Outline) -> set[str]:
    """The names that stand only in `export NAME = value`, which exports the name and gives it no value."""
    exports = (one.node.words for one in outline.statements if one.head == "export")
    spaced = {words[1].text for words in exports if len(words) > 2 and words[2].text == "="}
    return spaced - {one.name for one in outline.assignments}


def _set_too_late(outline: Outline) -> dict[str, Assignment]:
    """The first assignment of each variable that a plain statement before it reads, outside any loop or function."""
    first: dict[str, Assignment] = {}
    for one in outline.assignments:
        first.setdefault(one.name, one)
    late = {}
    for name in [name for name in first if name in outline.reaching][:MAX_ASSIGNED_NAMES]:
        one = first[name]
        before = outline.text[: one.statement.node.at.start]
        if (
            one.is_prefix
            or name in names_read(one.value.text)
            or "+=" in one.at.text[: len(name) + 2]
            or name not in before
        ):
            continue
        readers = [
            other for other in outline.statements if other.node.at.end < one.at.start and name in other.node.at.text
        ]
        is_plain = not any(
            other.is_conditional or other.is_in_function or other.head in ("read", "export") for other in readers
        )
        if readers and is_plain and not re.search(rf"\bfor +{name}\b", before):
            late[name] = one
    return late


def _is_handled(name: str, texts: list[str]) -> bool:
    """Whether the script expects that the variable may be unset, or sets it in a file or a text that it runs."""
    tested = rf"""\$\{{{name}:?[-+?=]|(?<![\w-])-[nzv] +"?\$?\{{?{name}\b"""
    compared = rf"""\[ +(?:! +)?"?[xX]?\$\{{?{name}\}}?"? +(?:\]|!?==? +(?:""|''|"?[xX]"?) )"""
    nested = rf"""(?:["';(]|\$\(|&&) *{name}=(?!"?\$\{{?{name}\b)|\b(?:for|read|export)\b[-\w ]* {name}\b(?! +=)"""
    in_sourced = any(is_mentioned(name, text) for text in texts[1:])
    return in_sourced or bool(re.search(f"{tested}|{compared}|{nested}", texts[0]))


def _failed_assignment(outline: Outline, name: str, use: Stretch) -> Sign | None:
    whole = Stretch(outline.code, 0, use.start)
    for match, at in outline.find(rf"(?m)^([ \t]*(?:export +)?)(?:(\${name}=)|{name} +=[ \t]*)", whole):
        at = at.part(len(match[1]))
        cause = "a dollar sign" if match[2] else "a blank before `=`"
        fix = Fix(f"write {name}=", (Edit(at.span, f"{name}="),), is_safe=True)
        place = Location(at.span, "assigns nothing")
        return Sign(f": with {cause}, the line above is no assignment", f"write `{name}=VALUE`", (place,), (fix,))
    for assignment in outline.assignments:
        is_passed_on = name in names_read(assignment.value.text)
        if assignment.name == name and assignment.is_prefix and assignment.at.start < use.start and not is_passed_on:
            # A placeholder such as `[your address]` is not meant to work as it stands.
            is_placeholder = outline.text[assignment.value.start : use.start].lstrip(' "').startswith(("<", "["))
            return None if is_placeholder else _prefix_sign(assignment, use)
    return None


def _later_assignment(outline: Outline, name: str) -> Sign | None:
    later = next((one for one in outline.assignments if one.name == name and not one.is_prefix), None)
    if later is None:
        return None
    remark = f": it gets its value only on line {later.at.span.line}"
    return Sign(remark, "move the assignment above this line", (Location(later.at.span, "too late"),))


def _prefix_sign(assignment: Assignment, use: Stretch) -> Sign:
    node, name = assignment.statement.node, assignment.name
    place = Location(assignment.at.span, "holds only inside that command")
    if node.at.start <= use.start < node.at.end:
        remark = ": bash expands a command's words before it applies the assignments in front of it"
        return Sign(remark, f"put `export {name}=...` on a line of its own", (place,))
    remark = ": its assignment ends at the first blank, and bash runs the next word as a command"
    if not assignment.value.text and len(node.words) == 1:
        blank = Stretch(node.at.code, assignment.at.end, node.words[0].start)
        fix = Fix("remove the blank after `=`", (Edit(blank.span, ""),), is_safe=True)
        return Sign(remark, fix.description, (place,), (fix,))
    value = Stretch(node.at.code, assignment.value.start, node.words[-1].end)
    is_plain = value.text.startswith("-") and not re.search(r"""["'\n]""", value.text)
    fixes = (Fix("quote the value", (Edit(value.span, f'"{value.text}"'),), is_safe=True),) if is_plain else ()
    return Sign(remark, "put quotes around the whole value, or end the assignment's line", (place,), fixes)


def _twin(outline: Outline, name: str, uses: list[Stretch], is_all_read: bool) -> Sign | None:
    """A variable that differs only in case, or a similar one that is never used."""
    earlier = {
        one.name: one
        for one in outline.assignments
        if one.at.end <= uses[0].start and one.name != name and name not in names_read(one.value.text)
    }
    unused = {other.lower(): other for other in earlier if other not in outline.names_used}
    same = [other for other in earlier if other.lower() == name.lower()]
    # A file that was not read may set a related name, but hardly a typo of one.
    similar = [unused[other] for other in nearest_names(name.lower(), unused, cutoff=0.8 if is_all_read else 0.9)]
    if not (twins := same or similar):
        return None
    twin = twins[0]
    edits = tuple(Edit(use.span, use.text.replace(name, twin)) for use in uses)
    fix = Fix(f"write ${twin}", edits, is_safe=len(same) == 1)
    remark = f", while {twin} is set" + ("" if twin in outline.names_used else " and never used")
    return Sign(remark, f"did you mean ${twin}?", (Location(earlier[twin].at.span, "set here"),), (fix,))


def _renamed(outline: Outline, name: str, use: Stretch) -> Sign | None:
    """A variable of a related name that the script sets and never reads, as after a rename."""
    read = set(names_read(outline.text))
    words = set(name.lower().split("_"))
    for one in outline.assignments[:MAX_ASSIGNED_NAMES]:
        is_argument = re.fullmatch(r'"?\$\{?[1-9]\d?\}?"?', one.value.text) and one.name not in outline.names_used
        if (one.name in read and not is_argument) or one.is_prefix or one.at.end > use.start:
            continue
        if re.match(f"{_OF_A_LIBRARY}|{_USUAL_IN_ENVIRONMENT}", one.name) or name in names_read(one.value.text):
            continue
        shorter, longer = sorted((name, one.name), key=len)
        if (
            shorter in (longer.partition("_")[2], longer.rpartition("_")[0])
            or (is_argument and "_" in name and one.name.rpartition("_")[2] == name.rpartition("_")[2])
            or (not one.is_exported and (words - _COMMON_WORDS).intersection(one.name.lower().split("_")))
        ):
            remark = f", while {one.name} is set and never used"
            return Sign(remark, f"did you mean ${one.name}?", (Location(one.at.span, "never used"),))
    return None
