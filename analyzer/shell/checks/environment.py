"""What a script and its repository say on whether the environment holds a variable that the script never sets."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from analyzer.files import SCRIPT_ENDINGS, Workspace
from analyzer.findings import Fix, Location
from analyzer.repository import Repository
from analyzer.shell.checks.outline import Outline
from analyzer.shell.runtime.machine import Shell

# A cluster's facts, and the roots of an installation, which the environment may hold without a word in the repository.
OF_THE_SITE = (
    r"(?:^|_)(?:HOME|ROOT|WORKSPACE|IP|ADDR|ADDRESS|HOST\w*|PORT|RANK|WORLD|WORKER|JOB|USER|ENV|POD"
    r"|USERNAME|U?ID|DEVICES|PARTITION|ACCOUNT)\d*(?:_|$)|^(?:HF|WANDB|CUDA|NCCL|RAY|PADDLE)_|SCRATCH"
)
# Platforms set these so often that nothing in the repository speaks against it.
_OF_THE_RENDEZVOUS = r"^MASTER_(?:ADDR|PORT)$|_HOST$"
_OF_THE_LAYOUT = r"(?:^|_)(?:N?NODES?|N?GPUS?|NPROC)(?:_|$)"
_OF_A_PLACE = r"(?:^|_)(?:DIR|PATH|BASE|FOLDER|CACHE|DATA|IMAGE)\d*(?:_|$)"
_ADDRESS_OPTION = r"(?:rdzv|master|node.rank|machine.rank|host|_ip|\bport)[\w-]{0,20}[ =]\S{0,40}"
_CALLER_ENDINGS = (*SCRIPT_ENDINGS, ".md", ".yaml", ".yml", ".env", "Makefile", "Dockerfile")
_MANY_OWN_SETTINGS = 15
# Where this many files leave a variable to the environment, that is the project's custom.
_MANY_READERS = 4
_MOST = 0.75


class Sign(NamedTuple):
    """Why the environment is not expected to supply a variable."""

    remark: str
    advice: str
    locations: tuple[Location, ...] = ()
    fixes: tuple[Fix, ...] = ()


def is_supplied(name: str, workspace: Workspace, text: str) -> bool:
    """Whether a comment, a document or a file that runs this script shows that the environment holds the variable.

    `text` is that of the workspace's script.
    """
    # A name in lower case may be an ordinary word of the comment.
    named = rf"\b{name}\b(?!=)" if name.isupper() or "_" in name else rf"(?:[$`]|export ){name}\b"
    usage = rf"(?m)^[ \t]*#(?=.*\b(?i:export|env\w*|set|require\w*)\b).*{named}"
    if re.search(usage, text) or _is_prefix(name, text):
        return True
    own, others = _files_naming(workspace, name)
    return any(_supplies(path, other, name, own) for path, other in others.items())


def _files_naming(workspace: Workspace, name: str) -> tuple[str, dict[str, str]]:
    """The script's path in its repository, and the texts of the other files there that hold the name."""
    repository = Repository.around(workspace)
    own = repository.relative(workspace.script)
    texts = ((path, repository.text(path)) for path in repository.mentioning(name, _CALLER_ENDINGS) if path != own)
    return own, {path: text for path, text in texts if re.search(rf"{name}\b(?<!\w{name})", text)}


def _is_prefix(name: str, text: str) -> bool:
    """As in `RATE=1 bash train.sh`."""
    lines = re.sub(r"\\\s*\n(?:#(?= ))?", " ", text).split("\n") if f"{name}=" in text else ()
    rests = (re.split(rf"(?<![\w.-]){name}=\S*", line, maxsplit=1)[1:] for line in lines if name in line)
    return any(re.search(r"\b(?:bash|sbatch|sh)\b", rest[0]) for rest in rests if rest)


def _supplies(path: str, text: str, name: str, script: str) -> bool:
    is_script, is_document = path.endswith(SCRIPT_ENDINGS), path.endswith(".md")
    code = re.sub(r"(?m)^[ \t]*#.*", "", text) if is_script else text
    # A file that hands the variable to a program itself holds a copy of the launch, and sets it for that.
    has_own_launch = re.search(rf"""(?m)^[ \t]*(?:--[\w.-]+[ =]+|[\w.]+\.\w+=)["']?\$\{{?{name}\b""", code)
    is_exported = bool(re.search(rf"\b(?:export|ENV) +{name}\b", code)) and not has_own_launch
    if not _names_script(code, script):
        is_set_up = re.search(r"(?i)env|setup|config|common|install|Dockerfile", os.path.basename(path))
        is_guide = is_document and (script.startswith(os.path.dirname(path)) or path.lower().startswith("doc"))
        return is_exported and bool(is_set_up or is_guide)
    if is_document:
        return is_exported or _is_prefix(name, code)
    if is_script and not re.search(rf"\bset +-\w*a|(?:source|\.) +\S*{re.escape(os.path.basename(script))}", code):
        # A variable that a caller keeps to itself does not reach this script.
        code = re.sub(rf"(?m)^[ \t]*{name}=\S*(?<!\\)[ \t]*(?:#.*)?$", "", code)
    return bool(re.search(rf"(?<![\w.-]){name}\b *[=:]|(?:\b(?:for|name:|export)| -[ex])[\w ]* {name}\b", code))


def _names_script(text: str, script: str) -> bool:
    return bool(re.search(rf"(?<![\w-]){re.escape(os.path.basename(script))}", text))


def is_mentioned(name: str, text: str) -> bool:
    """Whether the name also stands without a dollar sign, as in a comment that explains it."""
    # A sum reads a bare name, and a banner such as `SEED: $SEED` only labels its value.
    bare = rf"""(?<![\w${{]){name}\b(?! *[:=] *["']?\$\{{?{name}\b)"""
    return bool(re.search(bare, re.sub(r"\$\(\(.{0,200}?\)\)", "", text)))


def not_inherited(shell: Shell, outline: Outline, name: str) -> Sign | None:
    """What speaks against the environment as the source of a variable that nothing is known to supply."""
    text = outline.code.text
    if re.search(_OF_THE_RENDEZVOUS, name):
        return None
    if disabled := re.search(rf"(?m)^[ \t]*#[# \t]*((export +)?{name}=)", text):
        # An export in a comment shows the user what to type, unless the script exports its own settings.
        exports_settings = any(one.is_exported for one in outline.assignments if one.name in outline.reaching)
        are_options = text[disabled.end() :].lstrip("\"'(").startswith("-")
        if (disabled[2] and not exports_settings) or are_options or "uncomment" in text.lower():
            return None
        place = Location(outline.code.span(*disabled.span(1)), "commented out")
        return Sign(": its assignment is commented out", "restore the assignment", (place,))
    if not name.isupper():
        return Sign("", _set_or_require(name))
    # A comment may ask for it under its flag's name, as in "specify data_dir".
    is_asked_for = "_" in name and re.search(rf"(?m)^[ \t]*#.*(?<![\w-]){name.lower()}\b(?! *=)", text)
    return None if is_asked_for or is_mentioned(name, text) else _by_other_files(shell, outline, name)


def _by_other_files(shell: Shell, outline: Outline, name: str) -> Sign | None:
    own, texts = _files_naming(shell.workspace(), name)
    if any(_explains(path, text, name, own) for path, text in texts.items()):
        return None
    scripts = [path for path in texts if path.endswith(SCRIPT_ENDINGS)]
    setting = rf"(?m)^[ \t]*(?:export )?{name}=(?!.*\$\{{?{name}\b)"
    setters = [path for path in scripts if re.search(setting, texts[path])]
    beside = [path for path in setters if os.path.dirname(path) == os.path.dirname(own)]
    is_of_the_site = _may_be_of_the_site(outline, name)
    if len(setters) >= _MOST * len(scripts) and (beside or (len(setters) > 1 and not is_of_the_site)):
        other = f"{os.path.basename(beside[0])} beside it" if beside else setters[0]
        return Sign(f", while {other} sets that variable itself", "set it above this line")
    if is_of_the_site:
        return None
    count = len(outline.reaching & outline.names_set)
    if count >= _MANY_OWN_SETTINGS and not re.search(_OF_A_PLACE, name):
        return Sign(f", while the script sets the launch's other {count} variables itself", _set_or_require(name))
    repository = Repository.around(shell.workspace())
    readers = [path for path, text in texts.items() if not re.search(rf"\b{name}=", text)]
    # A search path or a wrapper's option often does without a part.
    is_argument = any(name in word.variables for launch in outline.launches for word in launch.words)
    if is_argument and repository.is_git and repository.paths and len(readers) < max(_MANY_READERS, len(setters)):
        return Sign(", and no document or calling script of the repository sets it", _set_or_require(name))
    return None


def _explains(path: str, text: str, name: str, script: str) -> bool:
    """Whether a document for this script tells its reader of the variable, and does not just quote a script."""
    is_near = path.endswith(".md") and (script.startswith(os.path.dirname(path)) or _names_script(text, script))
    return is_near and bool(
        re.search(rf"`\$?\{{?{name}\b|(?i:\b(?:set|specify|replace|variables?)\b).{{0,500}}\b{name}\b", text)
    )


def _may_be_of_the_site(outline: Outline, name: str) -> bool:
    """By its name or by what it is used for. A platform that gives a rank or an address gives the counts too."""
    if re.search(OF_THE_SITE, name) or re.search(rf"{_ADDRESS_OPTION}\$\{{?{name}\b", outline.text):
        return True
    copies = (one.name.upper() for one in outline.assignments if one.copied == name)
    if any(re.search(f"{OF_THE_SITE}|{_OF_THE_LAYOUT}", copy) for copy in copies):
        return True
    inherited = (other for other in outline.reaching - outline.names_set if not other.startswith("SLURM_"))
    return bool(re.search(_OF_THE_LAYOUT, name)) and any(re.search(OF_THE_SITE, other) for other in inherited)


def _set_or_require(name: str) -> str:
    return f"set it above this line; if the environment supplies it, write ${{{name}:?}}"
