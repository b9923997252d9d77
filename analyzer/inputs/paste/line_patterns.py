"""What a line of a pasted text looks like, on its own."""

from __future__ import annotations

import re

from analyzer.frameworks.registry import LOG_LINES, TRAINING_COMMANDS
from analyzer.logs.errors.signatures import HYDRA_OPENINGS, REFUSAL_OPENINGS
from analyzer.logs.reader.cleaning import clean

# A line's start shows what it is, and cutting it keeps the time for one line bounded.
_SAMPLE_CHARACTERS = 600
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_VALUE = r"""(?:"[^"]*"|'[^']*'|\$\((?:[^()]|\([^()]*\))*\)|\$(?!\()|[^\s"'$])"""
_QUOTED = re.compile(r""""[^"]*"|(?<![A-Za-z])'[^']*'|(?<==)["'].*|\s#.*""")

PROMPT = re.compile(
    r"\s*(?:\([\w./-]+\) ?)?(?:\[?[\w.-]+@[\w.-]+[^$#%]{0,200}[$#%] ?|\[[\w ./~-]+\]\$ |[$%❯] |!(?=[a-z]))"
)
_PREFIXES = rf"(?:(?:\w+={_VALUE}*|nohup|time|env|exec|sudo|uv run|setsid|cd \S+ &&)\s+)*"
_LAUNCH = re.compile(
    rf"{_PREFIXES}(?:\S*/)?(?:"
    r"(?:python[\d.]*|torchrun|deepspeed|srun|mpirun|mpiexec|\"?\$\{?\w+\}?\"?)\s+(?:--?\w|\S+\.py\b|\\|\"?\$)"
    rf"|(?:accelerate launch|ray job submit|{'|'.join(TRAINING_COMMANDS)})(?:\s+\S*[-./\\$]|\s+\w+_)|srun \w+ )"
)
_SHELL = re.compile(
    rf"#!|#(?:SBATCH|PBS)\b|# ?analyze:|(?:export|local|readonly|declare(?: -\w+)?) \w+(?:=|$)"
    r"|[A-Za-z_]\w*(?:\[\S+\])?\+?=(?!=)|[a-z]+ .*<<-? ?[\"']?[A-Z]"
    r"|set [-+]\w|(?:source|\.|cd|unset) \S+\s*(?:$|[&|;#])|(?:mkdir|ulimit|rm|cp) -|echo [\"'$-]"
    r"|(?:uv |python[\d.]* -m )?pip3? install |(?:conda|mamba) activate |module (?:load|purge)|ray (?:start|stop)\b"
    r"|(?:if|elif|while) (?:\[|\(\(|!)|for (?:\w+ in [^:]*$|\(\()|case \S+ in$|(?:function )?\w+ ?\(\) ?\{"
    rf"|(?:then|else|fi|do|done|esac|wait|\}})\s*(?:$|[;&|<>#])|{_PREFIXES}(?:bash|sh|sbatch) \S*[-./]"
)
_COMMAND = re.compile(rf"{_PREFIXES}[a-z./$\"][^\s=:,()]*(?: +[^\s=:,()]+){{0,3}} +(?:--\w|\\$)")
_ARGUMENTS = re.compile(r"""["']?(?:--[A-Za-z][\w.-]*(?:[=\s\\]|$)|[+~]{0,2}[a-z_][\w/@-]*(?:\.[\w-]+)*=(?!=))""")
_LOG = re.compile(
    r"\d%\||\d+/\d+ \[[\d:]+<|\dit \[\d|\d ?(?:it/s|s/it)\b|\((?:\w+ )?pid=\d+|\*{5} Running"
    r"|^\W{0,3}(?:\d{4}[-/]\d\d[-/]\d\d[ T]\d\d:|\d\d/\d\d/\d{4} \d|\d\d:\d\d:\d\d|[IWEF]\d{4} \d\d:)"
    r"|^(?:\S{1,40}: +)?\[(?:rank ?\d|default\d|INFO|WARN|ERROR|DEBUG)|^(?:INFO|WARNING|ERROR|DEBUG|CRITICAL)\b[^=]"
    r"|^(?:\S{1,40}: +)?(?:Traceback \(most|File \"[^\"]+\", line \d)|^[\w.]*(?:Error|Exception|Warning)(?::|$)"
    r"|^\S+: (?:error|line \d+):|^\S+\.py:\d+: |^(?:wandb|slurmstepd|srun|sbatch|bash|usage): \w\S* \S|^\++ [^=]\S* -"
    r"|^\[ *\d+/\d+ [\d:]+[ ,].*Epoch|^Error executing job|^- `?[\w-]+`? version: \d"
    # Unsloth's banner, whose drawing may have lost its blanks.
    r"|^Unsloth: |^==\(\(=+\)\)==|\| (?:Num Epochs|Gradient [Aa]ccumulation steps|Total steps|Total batch size.*) = \d"
    rf"|^(?:{'|'.join(LOG_LINES)})"
)
# A file's name above its text is no key.
_KEY = re.compile(r"(?!\S+\.(?:ya?ml|json|sh|py):$)(?:[a-z_][\w.-]*|<<):(?:\s|$)")
_PYTHON = re.compile(r"(?:from [\w.]+ import |import [\w.]+(?:$|,| as )|def \w+\(|class \w+[(:]|\w+ = [\w.]+\()")
_COMMON_WORDS = re.compile(
    r"(?i)(?<!\S)(?:the|is|are|was|and|but|with|to|of|it|this|that|when|not|for|so|does|means|instead)(?=[ ,.]|$)"
)
_PERSONAL = re.compile(
    r"(?<!\S)(?:I(?:'[a-z]+)?|[Mm]y) |(?<!: \?\?)[?？]$|[，。（我]|：$|^#+ "
    r"|^(?i:(?:launch |train(?:ing)? )?(?:command|script)):"
)
_CONTRACTION = re.compile(r"[A-Za-z]'(?:s|t|d|m|re|ve|ll)\b(?!')")


def sample(line: str) -> str:
    """The start of a line, without colours or outer blanks. The functions below take this form."""
    return _COLOUR.sub("", line[:_SAMPLE_CHARACTERS]).strip()


def is_launch(line: str) -> bool:
    return bool(_LAUNCH.match(line)) and not is_sentence(line)


def is_shell(line: str) -> bool:
    """Whether it is a statement that only bash would have."""
    if not _SHELL.match(line) or line.endswith(","):
        return False
    return line.startswith(("#", "for ", "echo ")) or not is_sentence(line)


def is_command(line: str) -> bool:
    """Whether it is some program with flags."""
    return bool(_COMMAND.match(line)) and not is_sentence(line)


def is_arguments(line: str) -> bool:
    return bool(_ARGUMENTS.match(line)) and not line.endswith(",") and not is_sentence(line)


def is_log(line: str) -> bool:
    """With or without the prefixes of launchers and schedulers."""
    if line.startswith(("#", "echo ")):
        return False
    forms = {line, clean(line).text.lstrip()}
    return any(_LOG.search(form) or form.startswith(REFUSAL_OPENINGS + HYDRA_OPENINGS) for form in forms)


def is_key(line: str) -> bool:
    """Whether it starts an entry of a YAML mapping."""
    return bool(_KEY.match(line)) and ("_" in line.partition(":")[0] or not is_sentence(line))


def is_python(line: str) -> bool:
    return bool(_PYTHON.match(line))


def is_personal(line: str) -> bool:
    """Whether a person wrote it about their own run. Programs print sentences too, but not such ones."""
    return bool(_PERSONAL.search(line))


def is_sentence(line: str) -> bool:
    bare = _QUOTED.sub("", line)
    if _CONTRACTION.search(bare) or (is_personal(bare) and not bare.endswith("$?")):
        return True
    return len(_COMMON_WORDS.findall(bare)) >= (1 if re.match(r"[A-Z][a-z]* |\S+ (?:is|means) ", bare) else 2)
