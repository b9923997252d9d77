"""From the commands of a script to its launches."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence

from analyzer.launch import copies, devices
from analyzer.launch.checks.assumed_files import with_assumed_path
from analyzer.launch.checks.script_paths import missing_in_launch
from analyzer.launch.checks.words import check_words
from analyzer.launch.model import Launch, Layout, any_release
from analyzer.launch.options import command_as_script
from analyzer.launch.peers import check_ports, join, without_repeats
from analyzer.launch.slurm import Header, header_of, read_job
from analyzer.launch.sweeps import Launches, within_limits
from analyzer.releases import Range
from analyzer.settings.store import Settings
from analyzer.shell.model import Command, Word
from analyzer.shell.programs import OTHER_LAUNCHERS, program_name
from analyzer.source import HOLE
from analyzer.values import Value

_PYTHON = re.compile(rf"(python|pypy)[\d.{HOLE}]*[dmt]?(\.exe)?")
# A launcher's commands and modules.
_COMMANDS = {
    "torchrun": "torchrun",
    "accelerate": "accelerate",
    "accelerate-launch": "accelerate",
    "deepspeed": "deepspeed",
    "deepspeed.pt": "deepspeed",
}
_MODULES = {
    "torch.distributed.run": "torchrun",
    "torch.distributed.launch": "torchrun",
    "accelerate.commands.launch": "accelerate",
    "accelerate.commands.accelerate_cli": "accelerate",
    "deepspeed.launcher.runner": "deepspeed",
}
_PADDLE_MODULES = ("paddle.distributed.launch", "paddle.distributed.fleet.launch")
_TRAINING_VERBS = ("train", "pretrain", "finetune", "fit")
_SEPARATORS = ("&&", ";")
# These neither train nor start the command that their words spell.
_STANDARD_TOOLS = str.split(
    "git grep rm pkill pgrep getopt cp mv ln ls mkdir tar zip unzip rsync find chmod which pip pip3 conda make bash sh"
    " wget curl docker kill killall"
)
_TOOL_MODULES = ("pip", "venv", "virtualenv", "ensurepip", "pytest", "unittest", "json.tool", "http.server", "uv")


def is_launch(command: Command, own_commands: Collection[str]) -> bool:
    """Whether it is Python, a launcher, or one of the frameworks' own commands."""
    name = program_name(command.words[0].text, own_commands) if command.words else ""
    if (
        _is_known(name, own_commands)
        or _is_run_directly(command)
        or _is_training_command(command.words)
        or _installed_module(command, name)
        or _other_launchers_program(command.words)
        or _hides_starter(command.words)
        or _hides_program(command.words)
    ):
        return True
    return name not in _STANDARD_TOOLS and _submitted_command(command, command.words[1:], own_commands) is not None


def _installed_module(command: Command, name: str) -> str | None:
    """The module behind a training command that the project itself installs, such as `lerobot-train`."""
    verbs = (word.text.rpartition("-")[2] for word in command.words[:2])
    if not any(verb.isidentifier() and verb.startswith(_TRAINING_VERBS) for verb in verbs):
        return None
    from analyzer.launch.console_scripts import module_of_command

    return module_of_command(name, command.workspace)


def _is_run_directly(command: Command) -> bool:
    """`./train.py`, which names its interpreter in its first line. Without a folder, bash would search PATH."""
    return bool(command.words and re.fullmatch(r"[\w./-]*/[\w.-]+\.py", command.words[0].text))


def _other_launchers_program(words: Sequence[Word]) -> int:
    """The index of the program or the training subcommand behind a command that is not modelled, or 0."""
    name = program_name(words[0].text) if words else ""
    has_verb = len(words) > 1 and bool(re.fullmatch(r"train|finetune\w*|pretrain|fit", words[1].text))
    if name in OTHER_LAUNCHERS:
        return 1 if has_verb else next((index for index, word in enumerate(words) if word.text.endswith(".py")), 0)
    is_tool = re.fullmatch(r"[a-z][\w-]*", name) and name not in _STANDARD_TOOLS and not _is_known(name, ())
    return 1 if has_verb and is_tool and _has_settings(words[2:]) else 0


def _is_training_command(words: Sequence[Word]) -> bool:
    """A library's command, such as `fairseq-train`. SentencePiece's only makes a tokenizer."""
    is_named = words and re.fullmatch(r"(?!spm_)[\w-]+[-_](?:pre)?train", program_name(words[0].text))
    return bool(is_named) and _has_settings(words[1:])


def _has_settings(words: Sequence[Word]) -> bool:
    return any(re.match(r"--?[a-z]\w|[\w.]+=|\S+\.(?:ya?ml|toml|jsonnet)$", word.text) for word in words)


def _is_known(name: str, own_commands: Collection[str]) -> bool:
    return name in _COMMANDS or name in own_commands or bool(_PYTHON.fullmatch(name))


def _hides_program(words: Sequence[Word]) -> bool:
    """Whether the first word is unknown and Trainer's flags follow it, as where branches choose the launcher."""
    if len(words) < 2 or words[0].text != HOLE or not words[1].text.startswith("--"):
        return False
    return any(word.text.startswith("--per_device_train_batch_size") for word in words)


def _hides_starter(words: Sequence[Word]) -> bool:
    """Whether the first word is unknown and stands before a program, as `$PYTHON` or `$LAUNCHER` would."""
    if len(words) < 2 or program_name(words[0].text) != HOLE:
        return False
    return words[1].text.endswith(".py") or words[1].text in ("-m", "-u")


def find_launches(
    commands: Sequence[Command],
    header: Header,
    own_commands: Collection[str],
    gpus: Value | None,
    installed: Callable[[str], Range] = any_release,
) -> Launches:
    """One launch for each run, in order, up to the limits. `gpus` are a node's GPUs where the script does not say."""
    launching = without_repeats([command for command in commands if is_launch(command, own_commands)])
    read = (_read(command, header, own_commands, gpus, installed) for command in launching)
    kept, notes = within_limits(join([launch for launch in read if launch is not None]))
    if any(command.words[0].text == "cp" for command in commands):
        from analyzer.launch.copied_code import from_its_source

        kept = [from_its_source(launch, commands) for launch in kept]
    checked = [check_words(run.noting(*devices.check_variable(run))) for run in kept]
    checked = [run.failing(*missing_in_launch(run, commands)) for run in checked]
    return Launches(check_ports(checked), notes)


def _read(
    command: Command,
    header: Header,
    own_commands: Collection[str],
    gpus: Value | None,
    installed: Callable[[str], Range],
) -> Launch | None:
    job, on_node = read_job(command, header_of(command, header))
    if gpus is not None and not on_node.known:
        on_node = gpus.of("GPUs")
    first, name = command.words[0], program_name(command.words[0].text, own_commands)
    layout = Layout.single(devices.visible_gpus(command, on_node))
    arguments = tuple(with_assumed_path(word, command.workspace) for word in command.words[1:])
    launch = Launch(command, name, first, False, arguments, layout, Settings(), job, installed=installed)
    launch = launch.failing(*command.failures)
    if name not in own_commands and (module := _installed_module(command, name)):
        return _plain(launch._replace(program=first._replace(text=module), is_module=True))
    if name not in own_commands and (index := _other_launchers_program(command.words)):
        return _through_other(launch, name, index - 1)
    if _hides_program(command.words) and not any(word.text.endswith(".py") for word in command.words):
        return launch._replace(launcher="python", layout=Layout.unknown(*first.needs))
    if name in own_commands:
        return launch
    if name in _COMMANDS:
        started = _through_launcher(launch, name, on_node)
        return started and started.failing(*command_as_script(started, own_commands))
    if _is_run_directly(command):
        return _plain(launch)
    if _is_training_command(command.words):
        return launch._replace(launcher="python", layout=Layout.unknown(f"the processes that {name} starts"))
    if _hides_starter(command.words) or _hides_program(command.words) or _PYTHON.fullmatch(name):
        return _started_by_python(launch, own_commands, on_node)
    return _submitted(launch, own_commands)


def _started_by_python(interpreter: Launch, own_commands: Collection[str], on_node: Value) -> Launch | None:
    """What Python runs may be a framework's command, a launcher, a submitter or the training program itself."""
    launch = _through_python(interpreter)
    if launch is None:
        return None
    name = launch.program.text if launch.is_module else program_name(launch.program.text, own_commands)
    if name in own_commands and not launch.is_module:
        return launch._replace(launcher=name)
    if name in (_MODULES if launch.is_module else _COMMANDS):
        return _through_launcher(launch, name, on_node)
    scripts = [index for index, word in enumerate(launch.arguments) if word.text.endswith(".py")]
    if name in _PADDLE_MODULES and scripts:
        return _through_other(launch._replace(is_module=False), "fleetrun", scripts[0])
    if name.endswith(".distributed.launch") and scripts:
        return _through_other(launch._replace(is_module=False), name, scripts[0])
    return _submitted(launch, own_commands) or _plain(launch)


def _through_other(launch: Launch, name: str, index: int) -> Launch:
    """`index` is the program's place among the arguments."""
    from analyzer.launch import others

    words = launch.arguments
    layout = others.lay_out(launch, name, words[:index])
    return launch._replace(launcher="python", program=words[index], arguments=words[index + 1 :], layout=layout)


def _submitted(launch: Launch, own_commands: Collection[str]) -> Launch | None:
    """The launch that a script such as `submit.py --gpus 8 -- torchrun ...` sends to other machines."""
    command = _submitted_command(launch.command, launch.arguments, own_commands)
    inner = command and _read(command, Header(), own_commands, None, any_release)
    # A submitter may rewrite the launcher's options, so neither they nor their checks are known to hold.
    unknown = Layout.unknown(f"the layout that {launch.program.text} gives it")
    return inner and inner._replace(command=launch.command, layout=unknown, failures=launch.failures, findings=())


def _submitted_command(outer: Command, words: Sequence[Word], own_commands: Collection[str]) -> Command | None:
    """The first launch after `--`, which may follow other commands and assignments, or one that is written in full."""
    texts = [word.text for word in words]
    names = [program_name(text, own_commands) for text in texts]
    start = None
    is_at_start = False
    for index in range(texts.index("--"), len(texts)) if "--" in texts else ():
        if is_at_start and _is_known(names[index], own_commands):
            start = index
            break
        is_prefix = is_at_start and bool(re.fullmatch(r"uv|run|env|\w+=.*", texts[index]))
        is_at_start = is_prefix or texts[index] in (*_SEPARATORS, "--")
    if start is None and not _is_known(program_name(outer.words[0].text), ()):
        start = next((index for index in range(len(words)) if _is_whole_launch(names[index], words[index:])), None)
    if start is None:
        return None
    end = next((index for index in range(start, len(texts)) if texts[index] in _SEPARATORS), len(texts))
    return outer._replace(words=tuple(words[start:end]), environment={}, unexported={}, wrappers=())


def _is_whole_launch(name: str, words: Sequence[Word]) -> bool:
    """Whether words among those of another command, such as Kaldi's `run.pl` or LSF's `bsub`, are surely a launch."""
    if not _is_known(name, ()):
        # A job's name may end in `-train` too, but no config follows that.
        return any(word.text == "--config" for word in words[1:2]) and _is_training_command(words)
    return any(word.text == "-m" or word.text.endswith(".py") for word in words[1:])


def _plain(launch: Launch) -> Launch:
    words = launch.command.words
    before = words[: len(words) - len(launch.arguments) - 1]
    layout = copies.plain_layout(launch)
    if hidden := [word for word in before if word.text == HOLE]:
        # An unknown word before the program may hold a launcher.
        layout = Layout.unknown(*hidden[0].needs)._replace(visible_gpus=layout.visible_gpus)
    return launch._replace(launcher="mpirun" if copies.find_mpirun(launch.command) else "python", layout=layout)


def _through_python(launch: Launch) -> Launch | None:
    """Takes the interpreter's own options off. None if no program is run from a file or a module."""
    words = list(launch.arguments)
    while words:
        hidden = words[0].text == HOLE and _hides_starter(words[:2])
        word = words.pop(0)
        text = word.text
        if hidden:
            continue
        if not text.startswith("-"):
            return launch._replace(program=word, arguments=tuple(words))
        option = re.fullmatch(r"-[bBdEiIOPqRsSuvx]*(?:([mWX])(.*))?", text, re.DOTALL)
        if option is None or text == "-":
            return None
        value = word._replace(text=option[2]) if option[2] else words.pop(0) if option[1] and words else None
        if option[1] == "m":
            if value is None or value.text in _TOOL_MODULES:
                return None
            return launch._replace(program=value, is_module=True, arguments=tuple(words))
    return None


def _through_launcher(launch: Launch, name: str, on_node: Value) -> Launch | None:
    words = launch.arguments
    if name in ("accelerate", "accelerate.commands.accelerate_cli"):
        if not words or words[0].text != "launch":
            return None
        words = words[1:]
    if not words or words[0].text in ("-h", "--help", "--version"):
        return None
    launch = launch._replace(launcher=(_COMMANDS | _MODULES)[name])
    if launch.launcher == "torchrun":
        from analyzer.launch import torchrun

        return torchrun.read(launch, words, legacy=name == "torch.distributed.launch")
    if launch.launcher == "accelerate":
        from analyzer.launch import accelerate

        return accelerate.read(launch, words)
    from analyzer.launch import deepspeed

    return deepspeed.read(launch, words, on_node)
