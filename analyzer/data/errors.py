"""Why data has no count."""


class Damaged(Exception):
    """The message gives the cause, as in "it is empty"."""


class NotCounted(Exception):
    """The data may be sound, but is of a kind that is not counted. The arguments name what else would help."""
