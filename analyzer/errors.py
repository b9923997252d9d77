"""Faults of the user's input, as opposed to faults of ours."""

from collections.abc import Iterable


class InputError(Exception):
    """Something given cannot be used. The message is one sentence that names the file or option and the cause."""


def reason_of(error: OSError) -> str:
    """What the system said, worded to end a sentence."""
    return (error.strerror or "unknown cause").lower()


def nearest_names(name: str, choices: Iterable[str], cutoff: float = 0.6) -> list[str]:
    import difflib

    return difflib.get_close_matches(name, sorted(choices), n=3, cutoff=cutoff)


def did_you_mean(name: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """A question to append to a message, or nothing when no choice is near."""
    nearest = nearest_names(name, choices, cutoff)
    return f" Did you mean {' or '.join(nearest)}?" if nearest else ""
