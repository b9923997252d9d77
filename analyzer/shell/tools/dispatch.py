"""The text and path commands that are evaluated."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from analyzer.shell.expansion.patterns import PatternError
from analyzer.shell.limits import check_length
from analyzer.shell.runtime.machine import Shell
from analyzer.shell.runtime.state import SUCCESS, Status
from analyzer.shell.text import Field, Text, blend, string
from analyzer.shell.tools import filters
from analyzer.shell.tools.filters import Call, UnsupportedError
from analyzer.shell.tools.options import split_options
from analyzer.shell.tools.redirects import write_file
from analyzer.source import HOLE


def run_tool(shell: Shell, name: str, fields: list[Field]) -> Status | None:
    """None where it is a program like any other."""
    if name in ("cat", "tee"):
        return _pass_on(shell, name, fields)
    if name in ("cp", "mv") or (name == "sed" and any(re.match(r"-[Er]?i|--in-place", field.text) for field in fields)):
        _edit_files(shell, name, fields)
        return None
    if name == "git" and [field.text for field in fields[1:]] != ["rev-parse", "--show-toplevel"]:
        return None
    output, status = _evaluate(shell, name, fields)
    shell.print(output)
    return status


def _evaluate(shell: Shell, name: str, fields: list[Field]) -> tuple[Text, Status]:
    call = Call(shell, fields)
    try:
        if name not in _PATH_TOOLS and any(HOLE in field.text for field in fields):
            raise UnsupportedError
        output = (_PATH_TOOLS.get(name) or _filter(name))(call)
    except (UnsupportedError, PatternError, ValueError, ArithmeticError):
        needs = blend(call.inputs).needs or (f"the output of {name}",)
        hole = fields[0].written.site.saying("", call.inputs).unknown(*needs)
        return (hole,), Status(None, needs=needs) if name.endswith("grep") else Status(0, assumed=True)
    check_length(len(output))
    shell.steps += len(output) // 500
    return (fields[0].written.site.saying(output, call.inputs),), Status(call.code, blend(call.inputs).assumed)


def _filter(name: str) -> Callable[[Call], str]:
    if name in ("awk", "gawk", "bc", "expr"):
        from analyzer.shell.tools import calculators

        return {"bc": calculators.bc, "expr": calculators.expr}.get(name, calculators.awk)
    if name == "getopt":
        from analyzer.shell.tools.getopt import getopt

        return getopt
    return filters.FILTERS[name]


def _pass_on(shell: Shell, name: str, fields: list[Field]) -> Status:
    options, operands = split_options(fields, anywhere=True)
    site = fields[0].written.site
    piped = (site.unknown("the input"),) if shell.state.input is None else shell.state.input
    if name == "tee":
        for field in operands:
            shell.tees.append(field.text)
            write_file(shell, field.text, piped, "a" in options)
        shell.print(piped)
    elif shell.state.output is not None:
        for path in [field.text for field in operands] or ["-"]:
            file = None if options or path == "-" else shell.read(path)
            shell.print(
                file.pieces
                if file
                else piped
                if path == "-" and not options
                else (site.unknown(path.replace(HOLE, "…")),)
            )
    return SUCCESS


def _edit_files(shell: Shell, name: str, fields: list[Field]) -> None:
    """Keeps a config that the script copies or edits from being read as it was before."""
    operands = split_options(fields, "e", anywhere=True)[1]
    if not operands:
        return
    path, hole = operands[-1].text, (fields[0].written.site.unknown(f"the outcome of {name}"),)
    if name != "sed":
        original = shell.read(operands[0].text) if len(operands) == 2 else None
        shell.write(path, original.pieces if original else hole)
    elif old := shell.read(path):
        plain = [field for field in fields if not re.match(r"-i|--in-place", field.text)]
        edited = string(_evaluate(shell, name, plain)[0])
        shell.write(path, hole if HOLE in edited else (old.pieces[0].saying(edited),))


def _dirname(call: Call) -> str:
    paths = call.parse()
    return "".join(
        (HOLE if path == HOLE else os.path.dirname(path.rstrip("/")) or ("/" if path[:1] == "/" else ".")) + "\n"
        for path in paths
    )


def _basename(call: Call) -> str:
    path, *suffix = call.parse("s", "s")
    name = os.path.basename(path.rstrip("/")) or path[:1]
    return (name.removesuffix(call.options.get("s") or "".join(suffix)) or name) + "\n"


def _realpath(call: Call) -> str:
    (path,) = call.parse("efms")
    if HOLE in path or (call.name == "readlink" and not call.options):
        raise UnsupportedError
    workspace = call.shell.workspace()
    found = next(iter(workspace.matches(path)), None) or workspace.find_folder(path)
    folder = call.shell.folder()
    if not found and HOLE in folder and not os.path.isabs(path):
        raise UnsupportedError
    return (os.path.abspath(found) if found else os.path.normpath(os.path.join(folder, path))) + "\n"


def _repository_root(call: Call) -> str:
    return os.path.abspath(call.shell.workspace().folders()[-1]) + "\n"


def _mktemp(call: Call) -> str:
    """The name is unknown, but differs from that of every other temporary file."""
    call.inputs.append(call.inputs[0].unknown("the output of mktemp"))
    suffix = re.search(r"(?:--suffix=|XXX)(\.\w+)", " ".join(field.text for field in call.fields))
    return f"{HOLE}{call.shell.steps}{suffix[1] if suffix else ''}\n"


_PATH_TOOLS: dict[str, Callable[[Call], str]] = {
    "dirname": _dirname,
    "basename": _basename,
    "realpath": _realpath,
    "readlink": _realpath,
    "git": _repository_root,
    "mktemp": _mktemp,
}
