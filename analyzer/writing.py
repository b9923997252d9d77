"""Writes a file so that a failure half way loses nothing."""

from __future__ import annotations

import os
import stat
from contextlib import suppress

from analyzer.errors import InputError, reason_of


def write_file(path: str, data: bytes) -> None:
    """A link is followed, and the file keeps its mode. Raises InputError if it cannot be written."""
    check_writable(path)
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # A device or a pipe has no content to lose, and must not be replaced.
            with open(path, "wb") as device:
                device.write(data)
        else:
            _replace(os.path.realpath(path), data)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {reason_of(error)}.") from error


def check_writable(path: str) -> None:
    """Replacing a file needs only the folder's permission, but a read-only file is meant to stay as it is."""
    if not os.path.isfile(path):
        return
    if not os.stat(path).st_mode & 0o222 or not os.access(path, os.W_OK):
        raise InputError(f"{path} cannot be written: it is read-only.")
    if not os.access(os.path.dirname(os.path.realpath(path)), os.W_OK):
        raise InputError(f"{path} cannot be written: its folder is read-only.")


def _replace(path: str, data: bytes) -> None:
    draft = os.path.join(os.path.dirname(path), f".analyze-{os.urandom(6).hex()}")
    try:
        with open(draft, "xb") as file:
            if os.path.exists(path):
                _copy_owner_and_mode(os.stat(path), draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def _copy_owner_and_mode(original: os.stat_result, path: str) -> None:
    # Only root may give a file away, as it must when it runs in a container on a user's files.
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(path, original.st_uid, original.st_gid)
    os.chmod(path, stat.S_IMODE(original.st_mode))
