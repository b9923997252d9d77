"""The lines that show that a run died, and the kind of death that each shows."""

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
HOST_MEMORY = r"oom.kill|Out Of Memory|Out of memory: Killed|OOMKilled|running low on memory"
_SIGNALS = "Killed|Segmentation fault|Bus error|Illegal instruction"
# "Killed" and "Segmentation fault" as the translations of bash and glibc have them.
_TRANSLATED_SIGNALS = (
    "已杀死|強制結束|強制終了|죽었음|Getötet|Processus arrêté|Matado|Morto|Ucciso|Убито|Вбито"
    "|Unicestwiony|Zabit|Süreç durduruldu|Geëlimineerd|Dödad|Dræbt|Tapettu|Kilőve|Bị giết|Dibunuh"
    r"|Terminado \(killed\)|段错误|总线错误|程式記憶體區段錯誤|セグメンテーションフォルト|세그멘테이션 오류"
    "|Speicherzugriffsfehler|Erreur de segmentation|Violación de segmento|Falha de segmentação"
    "|Errore di segmentazione|Ошибка сегментирования"
)
# `train.sh: line 9: 4242 `, in any language.
_SHELL_JOB = r"\S+ ?[:,] .{0,20}\d.{0,8}[:：] *\d+ +"
# Launchers and bash repeat the command of a process that failed. Its flags are no part of the error.
_REPEATED_COMMAND = r"\[(?:'[^']*', )+(?:'[^']*'\]|.*)|(?<= )--?[a-zA-Z].*?(?=' returned non-zero|' died with|$)"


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
        tuple(_TRANSLATED_SIGNALS.replace("\\", "").split("|")),
        rf"(?:{_SHELL_JOB}|\[\d+\][+-]? +(?:\d+ +)?)(?:{_TRANSLATED_SIGNALS})(?!\w)"
        rf"|(?:{_TRANSLATED_SIGNALS})(?: ?[(（].{{1,40}})?$",
        Death.KILLED,
    ),
    # Airflow's and Docker Compose's words for a SIGKILL.
    Form(
        ("code 137", "return code -9"), r"(?:Command|Task|\S+) exited with (?:return )?code (?:137|-9)\b", Death.KILLED
    ),
    Form(("' failed",), r"Job '[^']{1,200}' failed$", Death.AFTERMATH),
    Form(("Detected KeyboardInterrupt",), r"(?:\S+ UserWarning: )?Detected KeyboardInterrupt", Death.KILLED),
    Form(("Aborted ",), rf"(?:{_SHELL_JOB})?Aborted +\(core dumped\)", Death.AFTERMATH),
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

# The kind of an exception, by its message. Kills come first, since Ray's OutOfMemoryError is about host memory.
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


def form_of(text: str, is_quoted: bool) -> Form | None:
    """`is_quoted` says that the line is indented or was logged: a `ValueError: ...` there is seldom fatal."""
    for form in FORMS:
        if is_quoted and form is _LONE_EXCEPTION:
            continue
        if any(needle in text for needle in form.needles) and compiled(form.regex).match(text):
            return form
    return None


def without_command(message: str) -> str:
    """A launcher's or bash's report of a failed process, with that process's arguments left out."""
    is_report = compiled(rf"CalledProcessError: Command |\] exits with return code|^{_SHELL_JOB}").search(message)
    return compiled(_REPEATED_COMMAND).sub("…", message) if is_report else message


def kind_of(message: str) -> Death:
    """The kind of an exception."""
    return next((kind for kind, words in _KINDS if compiled(words).search(message)), Death.EXCEPTION)
