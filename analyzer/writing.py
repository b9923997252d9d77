"""Writes a file so that a failure half way loses nothing."""

from __future__ import annotations

import os
import stat
from contextlib import suppress

from analyzer.errors import InputError, reason_of


def write_file(path: str, data: bytes) -> None:
    """A link is followed, and the file keeps its mode. Raises InputError if it cannot be written."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # A device or a pipe has no content to lose, and must not be replaced.
            with open(path, "wb") as device:
                device.write(data)
        else:
            _replace(os.path.realpath(path), data)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {reason_of(error)}.") from error


def _replace(path: str, data: bytes) -> None:
    draft = os.path.join(os.path.dirname(path), f".analyze-{os.urandom(6).hex()}")
    try:
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                os.chmod(draft, stat.S_IMODE(os.stat(path).st_mode))
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
