"""What the lines with which runs die look like, and which kind of death each shows."""

from __future__ import annotations

from typing import NamedTuple

from analyzer.logs.model import Death
from analyzer.logs.reader.cleaning import compiled

EXCEPTION = (
    r"(?:[A-Za-z_][\w.]{0,200}\.)?(?:_?[A-Z]\w{0,80}(?:Error|Exception)|Exception|KeyboardInterrupt)(?:\(\w+\))?"
)
HYDRA_OPENINGS = (
    "Could not override '",
    "Could not append to config",
    "Could not delete from config",
    "Error parsing override '",
    "Error merging override ",
    "Ambiguous value for argument '",
    "Cannot find primary config '",
    "Missing mandatory value: ",
    "You must specify '",
    "mismatched input '",
    "extraneous input '",
    "missing EQUAL at '",
    "no viable alternative at input '",
)
# People paste these without the name of their exception.
REFUSAL_OPENINGS = (
    "The global train batch size",
    "The effective train batch size",
    "Some specified arguments are not used",
    "Please correct the following DeepSpeed",
    "Check batch related parameters",
)
_SHELL_FAULTS = (
    "not found",
    "No such file or directory",
    "Permission denied",
    "unbound variable",
    "ad substitution",
    "yntax error",
    "unexpected EOF",
)
_SIGNALS = "Killed|Segmentation fault|Bus error|Illegal instruction"


class Form(NamedTuple):
    """A line that shows a death with no traceback before it."""

    needles: tuple[str, ...]
    # Matched at the start of the line's text.
    regex: str
    kind: Death
    # Whether the next lines may belong to its message.
    goes_on: bool = False


_LONE_EXCEPTION = Form(
    ("Error", "Exception", "KeyboardInterrupt"), rf"{EXCEPTION}(?::(?: |$)|$)", Death.EXCEPTION, True
)
# The first that matches decides.
FORMS = (
    _LONE_EXCEPTION,
    Form(
        (" out of memory",),
        r"(?:(?:ERROR|\[ERROR).{0,200}Error: )?(?:CUDA|HIP|NPU) out of memory\. Tried",
        Death.OUT_OF_MEMORY,
        True,
    ),
    Form(("DUE TO TIME LIMIT",), r".*\*\*\* (?:JOB|STEP) .* DUE TO TIME LIMIT", Death.TIME_LIMIT),
    Form(
        ("job killed: walltime", "TERM_RUNLIMIT"), r".{0,9}PBS: job killed: walltime|TERM_RUNLIMIT:", Death.TIME_LIMIT
    ),
    Form((" CANCELLED AT ",), r".*\*\*\* (?:JOB|STEP) \S+ ON \S+ CANCELLED AT ", Death.KILLED),
    Form(("oom-kill", "oom_kill"), r".*Detected \d+ oom.kill event", Death.KILLED),
    Form(
        (*_SIGNALS.split("|"), "Out Of Memory"),
        rf"(?:\S+: line \d+: +\d+ +|\[\d+\][+-]? +(?:\d+ +)?|srun: error: .*: |Fatal Python error: |Reason: +OOM)?"
        rf"(?:{_SIGNALS})(?:$|  | \(core|: 9)|\S+: line \d+: +\d+ +(?:{_SIGNALS})|srun: error: .*: Out Of Memory"
        r"|.*Out of memory: Killed process \d",
        Death.KILLED,
    ),
    Form(
        ("exitcode", "return code = -", "(SIGKILL)", " exited on signal "),
        r"(?:.*failed \(exitcode: |exitcode +: |.*exits with return code = )-(?:9|11|7)\b"
        r"|.*Signal 9 \(SIGKILL\) received|mpirun noticed that .* exited on signal (?:9|11)",
        Death.KILLED,
    ),
    Form(
        (" death signal", "Main process received SIG"),
        r".*Received \S+ death signal|.*\] Main process received SIG\w+, exiting",
        Death.KILLED,
    ),
    Form(
        ("collective operation timeout", "exits with return code", "srun: error: "),
        r".*Watchdog caught collective operation timeout|.*\] exits with return code|srun: error: .*: tasks? [\d,-]+: ",
        Death.AFTERMATH,
    ),
    Form(
        ("error: ",),
        r"(?:\S+\.py(?: \w+)?|tune(?: \w+)?|sbatch): error: |error: (?:Parser key|Validation failed)"
        r"|(?:[\w./-]+(?: \S+){0,4}: )?error: "
        r"(?:argument |unrecognized arg|the following arg|ambiguous option|one of the)",
        Death.EXCEPTION,
        True,
    ),
    Form(REFUSAL_OPENINGS, rf"(?:{EXCEPTION}: )?(?:{'|'.join(REFUSAL_OPENINGS)})", Death.EXCEPTION, True),
    Form(HYDRA_OPENINGS, "|".join(HYDRA_OPENINGS), Death.EXCEPTION, True),
    Form(
        ("Could not find '", "' is not in struct"),
        r"In '[^']+': Could not find '|Could not find '[^' ]+/[^' ]+'$|Key '[^']+' is not in struct",
        Death.EXCEPTION,
        True,
    ),
    Form(
        (": line ", ": command not found", ": not found"),
        rf"\S+: (?:eval: |-c: )?(?:line )?\d+: .*(?:{'|'.join(_SHELL_FAULTS)})"
        r"|(?:\S*sh: )?\S*: command not found|zsh: command not found",
        Death.SHELL,
    ),
    Form(
        ("oss': nan", "oss': 'nan", 'oss": NaN', "oss=nan", "oss: nan", "oss:nan", "oss: NaN", "oss: NAN"),
        r"(?i)(?:.*[{,] ?)?['\"](?:train[_/])?loss['\"]: '?nan\b"
        r"|(?:.*[|,\]-] ?)?(?:train[_/]|gpt_|lm |actor/pg_)?loss[:=] ?nan\b",
        Death.NAN_LOSS,
    ),
)

# By an exception's words. Ray's lack of memory is the host's, so kills come first.
_KINDS = (
    (
        Death.KILLED,
        r"^KeyboardInterrupt|SignalException|running low on memory|killed by signal|SIG(?:KILL|SEGV|BUS)\b"
        r"|exit status (?:137|247)\b",
    ),
    (Death.OUT_OF_MEMORY, r"OutOfMemoryError|(?:CUDA|HIP|NPU|Cuda).{0,40}out of memory|CUBLAS_STATUS_ALLOC_FAILED"),
    (Death.NAN_LOSS, r"(?i)\bnan\b.{0,40}\bloss|\bloss\b.{0,20}\bnan\b"),
    (
        Death.AFTERMATH,
        r"ChildFailedError|CalledProcessError|ProcessExitedException|ProcessRaisedException|ActorDiedError"
        r"|RayActorError|Watchdog caught|NCCL communicator was aborted|Connection (?:closed|reset) by (?:remote )?peer"
        r"|remote process exited|ncclRemoteError|RendezvousConnectionError|Connection was likely closed|Broken pipe"
        r"|failed to recv, got 0 bytes|Engine core initialization failed",
    ),
)


def form_of(text: str, is_indented: bool) -> Form | None:
    for form in FORMS:
        # An indented `ValueError: ...` is more often a docstring's line than an error.
        if is_indented and form is _LONE_EXCEPTION:
            continue
        if any(needle in text for needle in form.needles) and compiled(form.regex).match(text):
            return form
    return None


def kind_of(message: str) -> Death:
    """The kind of an exception."""
    return next((kind for kind, words in _KINDS if compiled(words).search(message)), Death.EXCEPTION)
