"""Commands that only start another, and where that other command begins."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from analyzer.shell.programs import is_launcher, program_name
from analyzer.shell.syntax.nodes import ASSIGNMENT
from analyzer.shell.text import Field, Piece, cut, string
from analyzer.source import HOLE


class _Usage(NamedTuple):
    # The options that take the next word as their value.
    valued: str = ""
    # The long options that take no value. If these are listed, every other long option takes one.
    switches: str | None = None
    # The words between the options and the command, such as a host or an image.
    operands: int = 0
    # The options that take two words.
    pairs: str = ""


def _letters(letters: str) -> str:
    return " ".join(f"-{letter}" for letter in letters)


_MPI = _Usage(
    "-np -n -c -N -H -x -f -npernode -ppn -host -hosts -hostfile -machinefile -bind-to -map-by -wdir -rf -envlist",
    "--allow-run-as-root --oversubscribe --tag-output --report-bindings --display-map --use-hwthread-cpus --verbose"
    " --quiet --timestamp-output --nooversubscribe --display-allocation --merge-stderr-to-stdout --envall",
    pairs="--mca -mca --gmca -gmca --prtemca -genv -env",
)
_CONTAINER = _Usage(
    _letters("BHWSo") + " --bind --home --workdir --scratch --overlay --env --env-file --pwd --cwd --mount", operands=1
)
_CONDA = _Usage("-n -p --name --prefix --cwd")
_DOCKER = _Usage(
    _letters("acehlmpuvw"),
    "--rm --detach --interactive --tty --privileged --init --read-only --publish-all --quiet --no-healthcheck"
    " --oom-kill-disable --replace",
    operands=1,
)
_UV = _Usage(
    "-p -w --python --with --with-editable --with-requirements --extra --group --no-group --only-group --project"
    " --directory --package --env-file --index --index-url --extra-index-url --index-strategy --cache-dir --from"
)
CONTAINER_ENGINES = ("docker run", "docker exec", "nvidia-docker run", "podman run", "podman exec")
_SLURM_SWITCHES = (
    "--exclusive --overcommit --oversubscribe --contiguous --nice --propagate --verbose --quiet --no-kill --hold"
    " --spread-job --use-min-nodes --test-only --reboot --no-container-mount-home --container-mount-home"
    " --container-writable --container-readonly --container-remap-root --no-container-remap-root"
    " --container-entrypoint --no-container-entrypoint"
)
_TMUX_SESSION = _Usage(_letters("cefFnstxy"))
# These hand a command that is one word to a shell.
TAKES_COMMAND_LINE = ("ray job submit", "tmux")
_USAGES = {
    "srun": _Usage(
        _letters("AbBcCdDeFGiJLmMnNopqrStTwWx"),
        f"{_SLURM_SWITCHES} --exact --overlap --pty --label --unbuffered --kill-on-bad-exit --multi-prog"
        " --preserve-env --immediate --disable-status --no-allocate --quit-on-interrupt --x11",
    ),
    "sbatch": _Usage(
        _letters("aAbBcCdDeFGiJLmMnNopqStwx"),
        f"{_SLURM_SWITCHES} --parsable --wait --requeue --no-requeue --ignore-pbs --get-user-env",
    ),
    **{f"tmux {name}": _TMUX_SESSION for name in ("new", "new-session", "new-window", "neww")},
    **{f"tmux {name}": _Usage(_letters("ceFlpt")) for name in ("split-window", "splitw")},
    **{f"tmux {name}": _Usage(_letters("cNt")) for name in ("send-keys", "send")},
    "mpirun": _MPI,
    "mpiexec": _MPI,
    "ssh": _Usage(_letters("BbcDEeFIiJLlmOopQRSWw"), operands=1),
    "pdsh": _Usage(_letters("fFgjlMRtuwxX")),
    "nohup": _Usage(),
    "setsid": _Usage(),
    "env": _Usage("-u -C --unset --chdir"),
    "time": _Usage("-f -o --format --output"),
    "exec": _Usage("-a"),
    "timeout": _Usage("-k -s --kill-after --signal", operands=1),
    "sudo": _Usage(_letters("ugChpDRT") + " --user --group"),
    "stdbuf": _Usage("-i -o -e"),
    "nice": _Usage("-n --adjustment"),
    "numactl": _Usage(_letters("imNCp") + " --interleave --membind --cpunodebind --physcpubind --preferred"),
    "taskset": _Usage(operands=1),
    "screen": _Usage("-S -dmS -mdS -DmS -dmLS -LdmS -AmdS -dS -Logfile -c -h -t -p -r -x"),
    "nsys profile": _Usage(_letters("bcdefnopstwxy"), switches=""),
    "proxychains": _Usage("-f"),
    "proxychains4": _Usage("-f"),
    "with-proxy": _Usage(),
    "uv run": _UV,
    "uvx": _UV,
    "pipenv run": _Usage(),
    "poetry run": _Usage(),
    "pdm run": _Usage(),
    "conda run": _CONDA,
    "mamba run": _CONDA,
    "micromamba run": _CONDA,
    "pixi run": _Usage("-e --environment --manifest-path"),
    "ray job submit": _Usage(switches="--no-wait --verbose"),
    "singularity exec": _CONTAINER,
    "singularity run": _CONTAINER,
    "singularity_wrapper exec": _Usage(),
    "apptainer_wrapper exec": _Usage(),
    "apptainer exec": _CONTAINER,
    "apptainer run": _CONTAINER,
    **dict.fromkeys(CONTAINER_ENGINES, _DOCKER),
}
_ASSIGNING = ("env", "sudo", "time")
_FIRST_WORDS = frozenset(name.split()[0] for name in _USAGES)


class Peeled(NamedTuple):
    name: str
    options: list[Field]
    # The `NAME=value` words of `env`, `sudo` and the like.
    assignments: list[Field]
    command: list[Field]


def peel(fields: list[Field], own_commands: Collection[str]) -> Peeled | None:
    """None if this is no wrapper, or wraps nothing."""
    if fields[0].text == HOLE:
        is_wrapping = _is_whole_launch([field.text for field in fields[1:]], own_commands)
        return Peeled(HOLE, [], [], fields[1:]) if is_wrapping else None
    if not (name := _wrapper_name(fields)):
        return None
    start = len(name.split())
    end = _options_end(name, fields, start, own_commands)
    options, command = fields[start:end], fields[end:]
    if command and command[0].text == "--":
        command = command[1:]
    assignments = [field for field in options if name in _ASSIGNING and ASSIGNMENT.match(field.text)]
    # Ray hands its command to a shell.
    while command and name == "ray job submit" and ASSIGNMENT.match(command[0].text):
        assignments.append(command.pop(0))
    command = _real_command(name, fields[0], options, command)
    if not command and name != "sbatch":
        return None
    if name == "pdsh":
        # It is ssh to each of several hosts.
        return Peeled("ssh", options, assignments, [_with_hosts_unknown(field) for field in command])
    return Peeled("tmux" if name.startswith("tmux ") else name, options, assignments, command)


def _with_hosts_unknown(field: Field) -> Field:
    """pdsh puts each host's rank, name and user in place of %n, %h and %u."""
    pieces: list[Piece] = []
    start = 0
    for match in re.finditer("%[nhu]", field.text):
        mark = cut(field.pieces, match.start(), match.end())[0]
        pieces += (*cut(field.pieces, start, match.start()), mark.unknown(f"pdsh's {match[0]}"))
        start = match.end()
    pieces += cut(field.pieces, start, len(field.text))
    return field._replace(text=string(pieces), pieces=tuple(pieces)) if start else field


def _wrapper_name(fields: list[Field]) -> str:
    """The wrapper with its subcommands, such as `ray job submit`. Empty for any other program."""
    program = program_name(fields[0].text)
    if program not in _FIRST_WORDS:
        return ""
    names = (" ".join([program, *(field.text for field in fields[1:count])]) for count in (1, 2, 3))
    return next((name for name in names if name in _USAGES), "")


def _options_end(name: str, fields: list[Field], index: int, own_commands: Collection[str]) -> int:
    usage = _USAGES[name]
    operands = usage.operands
    while index < len(fields) and (text := fields[index].text) != "--":
        following = fields[index + 1].text if index + 1 < len(fields) else ""
        if name == "uv run" and text in ("-m", "--module"):
            break
        if text.startswith("-"):
            index += 1 + _value_count(usage, text, following, own_commands)
        elif name in _ASSIGNING and ASSIGNMENT.match(text):
            index += 1
        elif operands or (not text.strip(HOLE + " \r") and _wraps_later(fields[index + 1 :], own_commands)):
            operands = max(operands - 1, 0)
            index += 1
        else:
            break
    return index


def _real_command(name: str, first: Field, options: list[Field], command: list[Field]) -> list[Field]:
    """The command that runs. For `uv run x.py`, `tmux send-keys` and `screen -X`, it differs from the words given."""

    def word(text: str) -> Field:
        return first._replace(text=text, pieces=(first.pieces[0].saying(text),))

    if not command:
        return []
    if name == "uv run" and (command[0].text.endswith(".py") or command[0].text in ("-m", "--module")):
        return [word("python"), *(word("-m") if field.text == "--module" else field for field in command)]
    if name.startswith("tmux send"):
        # Text that is typed into a session only runs if Enter follows.
        is_entered = len(command) == 2 and command[1].text.lower() in ("enter", "c-m", "kpenter")
        return command[:1] if is_entered else []
    if name == "screen" and any(option.text == "-X" for option in options):
        if len(command) != 2 or command[0].text != "stuff":
            return []
        typed = command[1].text.removesuffix("\\n").removesuffix("^M").removesuffix("\r")
        return [word("bash"), word("-c"), command[1]._replace(text=typed, pieces=cut(command[1].pieces, 0, len(typed)))]
    return command


def _is_whole_launch(texts: list[str], own_commands: Collection[str]) -> bool:
    """`$PREFIX torchrun train.py` wraps a launch, and `$INSTALL deepspeed accelerate` does not."""
    if len(texts) < 2 or not is_launcher(texts[0], own_commands) or texts[0].endswith(".py"):
        return False
    return texts[1] in ("launch", "train", "sft", "rlhf") or any(text == "-m" or text.endswith(".py") for text in texts)


def _value_count(usage: _Usage, option: str, following: str, own_commands: Collection[str]) -> int:
    if option in usage.pairs.split():
        return 1 if "=" in following else 2
    if option in usage.valued.split():
        return 1
    if usage.switches is None or not option.startswith("--") or "=" in option or option in usage.switches.split():
        return 0
    return 0 if following.startswith("-") or _starts_command(following, own_commands) else 1


def _starts_command(text: str, own_commands: Collection[str]) -> bool:
    is_shell_or_wrapper = program_name(text) in ("bash", "sh", *_FIRST_WORDS)
    return is_shell_or_wrapper or (is_launcher(text, own_commands) and not text.endswith(".py"))


def _wraps_later(fields: list[Field], own_commands: Collection[str]) -> bool:
    """Whether an unknown word before these is one of the wrapper's options, and not the command."""
    return any(
        _starts_command(field.text, own_commands) or field.text.endswith((".slurm", ".sbatch")) for field in fields
    )
