"""The copy of Megatron-LM that a project holds, which is the one that its entry scripts import."""

from __future__ import annotations

import re

from analyzer.files import Workspace


def copied_releases(workspace: Workspace) -> tuple[str, str] | None:
    """The first release that the copy may be and the one past the last, or None if there is no copy."""
    # The training code moved to megatron/training/ by 0.7.
    if workspace.find("megatron/arguments.py"):
        return "0", "0.7"
    source = workspace.read("megatron/core/package_info.py")
    match = re.search(r"(?m)^MAJOR = 0\s+MINOR = ([1-9]\d?)\b", source.text) if source else None
    # The number is raised some time before the release is made.
    return (f"0.{int(match[1]) - 1}", f"0.{int(match[1]) + 1}") if match else None
