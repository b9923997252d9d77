"""Variables that reach a launch although nothing sets them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from analyzer.errors import nearest_names
from analyzer.files import SCRIPT_ENDINGS
from analyzer.findings import Edit, Example, Finding, Fix, Location, Rule, Severity
from analyzer.repository import Repository
from analyzer.shell.checks.outline import Assignment, Outline, names_read
from analyzer.shell.expansion.variables import is_set_outside
from analyzer.shell.runtime.machine import Shell
from analyzer.shell.text import Stretch

VARIABLE_NEVER_SET = Rule(
    "variable-never-set",
    Severity.WARNING,
    "A launch reads a variable that nothing sets",
    "Bash expands it to nothing, so a flag loses its value or a path loses a part. Any variable may come from the"
    " environment, so this is reported only on a sign that it does not: its name is in lower case, a similar one is set"
    " and never used, other scripts that read it set it, the script sets all its other settings, or it sets this one"
    " too late or in a way that has no effect. `--env NAME=VALUE` says that it does.",
    fires=Example("LEARNING_RATE=1e-5\npython train.py --learning_rate $LEARNIG_RATE\n"),
    quiet=Example("LEARNING_RATE=1e-5\npython train.py --learning_rate $LEARNING_RATE\n"),
)

MAX_NAMES = 20
MAX_ASSIGNED_NAMES = 500
# A script that reads this many lower-case variables which it never sets is written to be given them.
_MANY_INPUTS = 4
_FEW_UNSET = 2
_MANY_OWN_SETTINGS = 15
_MOST = 0.75
# Places, a cluster's facts and optional arguments, which a user's environment may well hold.
_OF_THE_SITE = (
    r"(?:^|_)(?:DIR|PATH|ROOT|HOME|BASE|FOLDER|CACHE|DATA|IP|ADDR|HOST|PORT|NODES?|GPUS?|RANK|WORKERS?|JOB|USER|ENV|IMAGE"
    r"|POD|ARGS|OPTS|OPTIONS|FLAGS|U?ID)\d*(?:_|$)"
)
_USUAL_IN_ENVIRONMENT = (
    r"(?i:(?:https?|ftp|all|no)_proxy)|(?:MASTER|HF|WANDB|CUDA|NCCL|CONDA|AZUREML|AMLT|SM|RAY|AWS)_\w+|\w*_(?:KEY|TOKEN)"
    r"|PYTHONPATH|LD_\w+|TMPDIR|SCRATCH|WORK|NNODES|NPROC_PER_NODE"
)
# A name or a command is whole without such a part.
_OPTIONAL_PART = r"(?:pre|suf|post)fix$|^(?:extra|additional|other)_"
# These set variables whose names are not written out.
_SETS_ANY_NAME = (
    r"""\beval\b[^\n]{0,500}(?:=|\$\()|\b(?:export|declare|typeset) +(?:-\w+ +)?["']?[$`]|printf -v +"?\$"""
)
# After a backslash, in single quotes or in a quoted here-document, a name is left to the program or another shell.
_USE = r"""\\.|(?<![^\s=])'[^']*'|<<-? *["'\\][\s\S]*|\$(?:(?!\d)(\w+)|\{(?!\d)(\w+)\})"""
_CALLER_ENDINGS = (*SCRIPT_ENDINGS, ".md", ".yaml", ".yml", ".env", "Makefile", "Dockerfile")


class _Sign(NamedTuple):
    """Why the environment is not expected to supply a variable."""

    remark: str
    advice: str
    locations: tuple[Location, ...] = ()
    fixes: tuple[Fix, ...] = ()


def unset_variables(shell: Shell, outline: Outline) -> Iterator[Finding]:
    uses = _unset_uses(shell, outline)
    lower_case = [name for name in uses if not name.isupper()]
    few = max(_FEW_UNSET, len(outline.reaching) // 10) if uses else 0
    for name, use in uses.items():
        sign = _failed_assignment(outline, name, use) or _later_assignment(outline, name) or _twin(outline, name, use)
        is_optional = re.search(_OPTIONAL_PART, name)
        if sign is None and name in lower_case and len(lower_case) < _MANY_INPUTS and not is_optional:
            sign = _Sign("", _set_or_require(name))
        sign = sign or _unused_argument(outline, name) or _unread_namesake(outline, name, use)
        if sign is None and len(uses) <= few and not _is_mentioned(name, shell.source.text):
            sign = _set_by_other_scripts(shell, name) or _among_own_settings(outline, name)
        if sign and not is_supplied(shell, name):
            yield VARIABLE_NEVER_SET.finding(
                f"${name} is not set, so it is empty in the launch{sign.remark}",
                [Location(use.span, "empty"), *sign.locations],
                [sign.advice],
                subject=name,
                fixes=sign.fixes,
            )


def defaults_without_hyphen(shell: Shell, outline: Outline) -> Iterator[Finding]:
    """`${PORT:29500}`, which cuts a variable that the script has not set, where `${PORT:-29500}` was meant."""
    for code in outline.reaching_code:
        for match, at in outline.find(r"""\$\{([A-Za-z_]\w*|[1-9]): *(["']?[\w/.][^:{}$]*)\}""", code):
            name, default = match.groups()
            is_set = any(one.name == name and one.at.end <= at.start for one in outline.assignments)
            is_input = name.isdecimal() or is_set_outside(name) or name in outline.names_set
            is_offset = default in outline.names_set or (is_input and bool(re.fullmatch(r"[1-9]\d?", default)))
            if not is_set and not is_offset and name not in shell.given and not re.search(r"[ +]", default):
                fix = Fix(f"write ${{{name}:-{default}}}", (Edit(at.span, f"${{{name}:-{default}}}"),), is_safe=True)
                yield VARIABLE_NEVER_SET.finding(
                    f"{at.text} lacks the hyphen of a default, so it is empty when ${name} is not set",
                    [Location(at.span)],
                    [fix.description],
                    subject=name,
                    fixes=[fix],
                )


def _unset_uses(shell: Shell, outline: Outline) -> dict[str, Stretch]:
    """The first use of each variable that reaches a launch, and that is neither set, given nor tested."""
    set_late = _set_too_late(outline)
    names = outline.reaching - (outline.names_set - set_late.keys() - _set_in_vain(outline)) - shell.given
    uses: dict[str, Stretch] = {}
    for code in outline.reaching_code if names else ():
        for match, at in outline.find(_USE, code):
            name = match[1] or match[2]
            if name not in names or is_set_outside(name) or re.fullmatch(_USUAL_IN_ENVIRONMENT, name):
                continue
            if name not in set_late or at.start < set_late[name].at.start:
                uses.setdefault(name, at)
    if not uses:
        return {}
    texts = [outline.text, *(code.text for code in shell.sourced)]
    if shell.missing_settings or any(re.search(_SETS_ANY_NAME, text) for text in texts):
        return {}
    return {name: at for name, at in list(uses.items())[:MAX_NAMES] if not _is_handled(name, texts)}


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
    tested = rf"""\$\{{{name}:?[-+?=]|(?<![\w-])-[nzv] +"?\$?\{{?{name}\b|\[ +"?\$\{{?{name}\b"""
    nested = rf"""(?:["';(]|\$\(|&&) *{name}=(?!"?\$\{{?{name}\b)|\b(?:for|read|export)\b[-\w ]* {name}\b(?! +=)"""
    in_sourced = any(_is_mentioned(name, text) for text in texts[1:])
    return in_sourced or bool(re.search(f"{tested}|{nested}", texts[0]))


def is_supplied(shell: Shell, name: str) -> bool:
    """Whether a comment, a README or a script that calls this one shows that the environment holds the variable."""
    setting = rf"(?<![\w.-]){name}\b *[=:]"
    usage = rf"(?m)^\s*#.*(?:(?:export|env\w*|[Ss]et|[Rr]equire\w*)\b.*\b{name}\b|{setting}.*\b(?:bash|sh|sbatch)\b)"
    if re.search(usage, shell.source.text):
        return True
    repository = Repository.around(shell.workspace())
    own = repository.relative(shell.source.path)
    for path in repository.mentioning(name, _CALLER_ENDINGS):
        text = repository.text(path) if path != own else ""
        is_caller = os.path.basename(own) in text and re.search(rf"{setting}|\bfor {name}\b", text)
        is_set_up = re.search(r"(?i)\.md$|env|setup|config|common", os.path.basename(path))
        if is_caller or (is_set_up and re.search(rf"\b(?:export|ENV) +{name}\b", text)):
            return True
    return False


def _failed_assignment(outline: Outline, name: str, use: Stretch) -> _Sign | None:
    whole = Stretch(outline.code, 0, use.start)
    for match, at in outline.find(rf"(?m)^([ \t]*(?:export +)?)(?:(\${name}=)|{name} +=[ \t]*)", whole):
        at = at.part(len(match[1]))
        cause = "a dollar sign" if match[2] else "a blank before `=`"
        fix = Fix(f"write {name}=", (Edit(at.span, f"{name}="),), is_safe=True)
        place = Location(at.span, "assigns nothing")
        return _Sign(f": with {cause}, the line above is no assignment", f"write `{name}=VALUE`", (place,), (fix,))
    for assignment in outline.assignments:
        if assignment.name == name and assignment.is_prefix and assignment.at.start < use.start:
            # A placeholder such as `[your address]` is not meant to work as it stands.
            return None if assignment.value.text.startswith(("<", "[")) else _prefix_sign(assignment, use)
    return None


def _later_assignment(outline: Outline, name: str) -> _Sign | None:
    later = next((one for one in outline.assignments if one.name == name and not one.is_prefix), None)
    if later is None:
        return None
    remark = f": it gets its value only on line {later.at.span.line}"
    return _Sign(remark, "move the assignment above this line", (Location(later.at.span, "too late"),))


def _is_mentioned(name: str, text: str) -> bool:
    """Whether the name also stands without a dollar sign, as in a comment that explains it."""
    return bool(re.search(rf"(?<![\w${{]){name}\b", text))


def _set_by_other_scripts(shell: Shell, name: str) -> _Sign | None:
    """Nearly all the other files that read the variable set it themselves, so it was lost in a copy."""
    repository = Repository.around(shell.workspace())
    own = repository.relative(shell.source.path)
    texts = {path: repository.text(path) for path in repository.mentioning(name, _CALLER_ENDINGS) if path != own}
    readers = [path for path, text in texts.items() if re.search(rf"\b{name}\b", text)]
    setting = rf"(?m)^(?:export )?{name}=(?!.*\$\{{?{name}\b)"
    setters = [path for path in readers if path.endswith(SCRIPT_ENDINGS) and re.search(setting, texts[path])]
    beside = [path for path in setters if os.path.dirname(path) == os.path.dirname(own)]
    if len(setters) < _MOST * len(readers) or not (beside or len(setters) > 1):
        return None
    other = f"{os.path.basename(beside[0])} beside it" if beside else setters[0]
    return _Sign(f", while {other} sets that variable itself", "set it above this line")


def _among_own_settings(outline: Outline, name: str) -> _Sign | None:
    """A script that sets all its other settings takes only places and a cluster's facts from the environment."""
    count = len(outline.reaching & outline.names_set)
    if count < _MANY_OWN_SETTINGS or re.search(_OF_THE_SITE, name):
        return None
    return _Sign(f", while the script sets the launch's other {count} variables itself", _set_or_require(name))


def _set_or_require(name: str) -> str:
    return f"set it above this line; if the environment supplies it, write ${{{name}:?}}"


def _prefix_sign(assignment: Assignment, use: Stretch) -> _Sign:
    node, name = assignment.statement.node, assignment.name
    place = Location(assignment.at.span, "holds only inside that command")
    if node.at.start <= use.start < node.at.end:
        remark = ": bash expands a command's words before it applies the assignments in front of it"
        return _Sign(remark, f"put `export {name}=...` on a line of its own", (place,))
    remark = f": its assignment ends at the first blank, and bash runs `{node.words[0].text[:40]}` as a command"
    if not assignment.value.text and len(node.words) == 1:
        blank = Stretch(node.at.code, assignment.at.end, node.words[0].start)
        fix = Fix("remove the blank after `=`", (Edit(blank.span, ""),), is_safe=True)
        return _Sign(remark, fix.description, (place,), (fix,))
    value = Stretch(node.at.code, assignment.value.start, node.words[-1].end)
    is_plain = value.text.startswith("-") and not re.search(r"""["'\n]""", value.text)
    fixes = (Fix("quote the value", (Edit(value.span, f'"{value.text}"'),), is_safe=True),) if is_plain else ()
    return _Sign(remark, "put quotes around the whole value, or end the assignment's line", (place,), fixes)


def _twin(outline: Outline, name: str, use: Stretch) -> _Sign | None:
    """A variable that differs only in case, or a similar one that is never used."""
    earlier = {
        one.name: one
        for one in outline.assignments
        if one.at.end <= use.start and one.name != name and name not in names_read(one.value.text)
    }
    unused = {other.lower(): other for other in earlier if other not in outline.names_used}
    same = [other for other in earlier if other.lower() == name.lower()]
    similar = [unused[other] for other in nearest_names(name.lower(), unused, cutoff=0.8)]
    if not (twins := same or similar):
        return None
    twin = twins[0]
    fix = Fix(f"write ${twin}", (Edit(use.span, use.text.replace(name, twin)),), is_safe=len(same) == 1)
    remark = f", while {twin} is set" + ("" if twin in outline.names_used else " and never used")
    return _Sign(remark, f"did you mean ${twin}?", (Location(earlier[twin].at.span, "set here"),), (fix,))


def _unused_argument(outline: Outline, name: str) -> _Sign | None:
    """An argument of the script that goes nowhere, under a name of the same kind, such as another `_PATH`."""
    for one in outline.assignments:
        is_same_kind = "_" in name and one.name.rpartition("_")[2] == name.rpartition("_")[2]
        if (
            is_same_kind
            and re.fullmatch(r'"?\$\{?[1-9]\d?\}?"?', one.value.text)
            and one.name not in outline.names_used
        ):
            remark = f", while the script's argument {one.name} is never used"
            return _Sign(remark, f"did you mean ${one.name}?", (Location(one.at.span, "never used"),))
    return None


def _unread_namesake(outline: Outline, name: str, use: Stretch) -> _Sign | None:
    """A variable that the script sets and never reads, whose name has one word more or less, as after a rename."""
    read = set(names_read(outline.text))
    for one in outline.assignments[:MAX_ASSIGNED_NAMES]:
        if one.name in read or one.is_prefix or one.at.end > use.start or re.fullmatch(_USUAL_IN_ENVIRONMENT, one.name):
            continue
        shorter, longer = sorted((name, one.name), key=len)
        if shorter in (longer.partition("_")[2], longer.rpartition("_")[0]) and name not in names_read(one.value.text):
            remark = f", while {one.name} is set and the script never reads it"
            return _Sign(remark, f"did you mean ${one.name}?", (Location(one.at.span, "set here"),))
    return None
