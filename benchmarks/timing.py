"""CPU time and memory of a command, for ratios measured side by side."""

import os
import subprocess
import sys
from collections.abc import Sequence
from resource import struct_rusage

ANALYZE = os.path.join(os.path.dirname(sys.executable), "analyze")


def _usage(argv: Sequence[str], cwd: str | None) -> struct_rusage:
    # Output goes to a pipe: grep stops at its first match when it writes to /dev/null.
    with subprocess.Popen(argv, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        raise SystemExit(f"{argv[0]} ended with {process.returncode}: {output[-500:].decode(errors='replace')}")
    return usage


def cpu_seconds(argv: Sequence[str], cwd: str | None = None, repeats: int = 5) -> float:
    """The least of several runs, since other work on the machine only ever adds."""
    return min(usage.ru_utime + usage.ru_stime for usage in (_usage(argv, cwd) for _ in range(repeats)))


def peak_megabytes(argv: Sequence[str], cwd: str | None = None) -> float:
    return _usage(argv, cwd).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
