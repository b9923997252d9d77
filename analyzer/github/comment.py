"""The one comment on a pull request."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from analyzer.github.api import MAX_ATTEMPTS, Api, ApiError

MARKER = "<!-- launch-analyzer -->\n"
# GitHub refuses more than 65,536 characters. A text never has fewer bytes than characters.
MAX_COMMENT_BYTES = 65_000
_SHORT_BYTES = 4_000
_WORKFLOW_LOGIN = "github-actions[bot]"


class Posted(NamedTuple):
    # `created`, `updated`, `unchanged`, `none` or `failed`.
    outcome: str
    url: str = ""


def keep_comment(api: Api, repository: str, number: int, report: Callable[[int], str], has_news: bool) -> Posted:
    """`report` gives the text within a number of bytes. Without news, only an earlier comment is rewritten.

    Raises ApiError.
    """
    issues, size, attempt = f"/repos/{repository}/issues", MAX_COMMENT_BYTES, 0
    while True:
        # Look again on each attempt: a POST that ended in a server error may still have made the comment.
        own = _own_comment(api, f"{issues}/{number}/comments")
        body = MARKER + report(size)
        if own is None and not has_news:
            return Posted("none")
        if own is not None and own["body"].split() == body.split():
            return Posted("created" if attempt else "unchanged", own["html_url"])
        try:
            if own is None:
                return Posted("created", api.call("POST", f"{issues}/{number}/comments", {"body": body})["html_url"])
            return Posted("updated", api.call("PATCH", f"{issues}/comments/{own['id']}", {"body": body})["html_url"])
        except ApiError as error:
            is_too_long = error.status == 422 and len(body.encode()) > _SHORT_BYTES and size > _SHORT_BYTES
            # A comment that was deleted meanwhile is made again.
            may_succeed_next = error.is_server_failure if own is None else error.status == 404
            if not (is_too_long or may_succeed_next) or (attempt := attempt + 1) == MAX_ATTEMPTS:
                raise
            size = _SHORT_BYTES if is_too_long else size
            api.pause(2 ** (attempt - 1), error)


def _own_comment(api: Api, path: str) -> Any:
    """A person or another bot can copy the marker, so the author must match too."""
    marked = [one for one in api.items(path) if (one.get("body") or "").startswith(MARKER.strip()) and one["user"]]
    if not marked:
        return None
    login = api.login() or _WORKFLOW_LOGIN
    return next((one for one in marked if one["user"]["login"] == login), None)
