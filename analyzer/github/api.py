"""GitHub's REST API. The token goes to the API's own host, and to no other."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin, urlsplit

from analyzer import __version__

if TYPE_CHECKING:
    from requests import PreparedRequest, Response

MAX_ATTEMPTS = 4
MAX_WAIT_SECONDS = 180
MAX_PAGES = 100
_TIMEOUT_SECONDS = 30
# GitHub asks for the request to be repeated as it is, with the same method, after each of these.
_REDIRECTS = (301, 302, 307, 308)
# What GitHub asks for where a rate limit names no time.
_USUAL_WAIT_SECONDS = 60


class ApiError(Exception):
    """The message reads after "because". `status` is 0 where there was no reply, and 429 for any rate limit."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_server_failure(self) -> bool:
        """Whether the server failed, perhaps after it had done the work."""
        return self.status == 0 or self.status >= 500


class Api:
    def __init__(self, url: str, token: str, sleep: Callable[[float], None] = time.sleep) -> None:
        # Only the Action installs requests.
        import requests

        self._url = url.rstrip("/")
        self._token = token
        self._sleep = sleep
        self._waited = 0.0
        self._session = requests.Session()
        # With a plain header, requests would replace the token with an entry of ~/.netrc.
        self._session.auth = self._sign
        self._session.headers.update(
            {
                "Accept": "application/vnd.github+json",
                "User-Agent": f"launch-analyzer/{__version__}",
                "X-GitHub-Api-Version": "2022-11-28",
            }
        )

    def _sign(self, request: PreparedRequest) -> PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def call(self, method: str, path: str, body: object = None) -> Any:
        """Raises ApiError. A POST that the server fails on is not repeated, since it may have taken effect."""
        return _content(self._request_with_retries(method, self._url + path, body))

    def login(self) -> str | None:
        """The name under which the token writes, or None if GitHub does not say."""
        try:
            return str(self.call("GET", "/user")["login"])
        except ApiError as error:
            if error.status != 403:
                raise
        # The workflow's token and an app's may ask this only through GraphQL. On GitHub Enterprise Server, its
        # address is /api/graphql, beside /api/v3.
        url = f"{self._url.removesuffix('/v3')}/graphql"
        try:
            reply = _content(self._request_with_retries("POST", url, {"query": "{ viewer { login } }"}))
            return f"{reply['data']['viewer']['login'].removesuffix('[bot]')}[bot]"
        except (ApiError, KeyError, TypeError):
            return None

    def items(self, path: str) -> Iterator[Any]:
        url = f"{self._url}{path}?per_page=100"
        for _ in range(MAX_PAGES):
            response = self._request_with_retries("GET", url, None)
            yield from _content(response)
            if "next" not in response.links:
                return
            url = urljoin(url, response.links["next"]["url"])
        raise ApiError(200, f"the list has more than {MAX_PAGES} pages, the limit")

    def pause(self, seconds: float, error: ApiError) -> None:
        """Waits, or raises the error if the waits would add up to more than the limit."""
        if self._waited + seconds > MAX_WAIT_SECONDS:
            raise ApiError(
                error.status, f"{error}, and waiting {seconds:.0f} s would pass the limit of {MAX_WAIT_SECONDS} s"
            )
        self._waited += seconds
        self._sleep(seconds)

    def _request_with_retries(self, method: str, url: str, body: object) -> Response:
        for attempt in range(MAX_ATTEMPTS):
            response = self._send(method, url, body)
            if response is not None and response.is_redirect and response.status_code in _REDIRECTS:
                url, error = urljoin(url, response.headers["Location"]), ApiError(301, "GitHub kept redirecting")
                continue
            if response is not None and response.status_code < 300:
                return response
            error, wait = _failure(response, attempt)
            may_have_posted = method == "POST" and error.is_server_failure
            if wait is None or may_have_posted or attempt + 1 == MAX_ATTEMPTS:
                break
            self.pause(wait, error)
        raise error

    def _send(self, method: str, url: str, body: object) -> Response | None:
        if urlsplit(url)[:2] != urlsplit(self._url)[:2]:
            raise ApiError(301, "a reply pointed away from the API's host, where the token must not go")
        try:
            return self._session.request(method, url, json=body, timeout=_TIMEOUT_SECONDS, allow_redirects=False)
        except OSError:
            # All errors of requests are OSErrors. Their messages may quote the token, so they are dropped.
            return None


def _content(response: Response) -> Any:
    try:
        return response.json()
    except ValueError:
        raise ApiError(502, "GitHub's reply was not JSON") from None


def _failure(response: Response | None, attempt: int) -> tuple[ApiError, float | None]:
    """The error, and the seconds to wait if trying again may help."""
    if response is None:
        return ApiError(0, "GitHub's API could not be reached"), 2**attempt
    status, headers = response.status_code, response.headers
    after, reset = headers.get("Retry-After", ""), headers.get("X-RateLimit-Reset", "")
    is_quota_spent = headers.get("X-RateLimit-Remaining") == "0"
    if status == 429 or (status == 403 and (after or is_quota_spent or "rate limit" in response.text.lower())):
        error = ApiError(429, "GitHub's rate limit was reached")
        if after.isdecimal():
            return error, int(after)
        if is_quota_spent and reset.isdecimal():
            return error, max(1, int(reset) - time.time() + 1)
        return error, _USUAL_WAIT_SECONDS * 2**attempt
    return ApiError(status, f"GitHub answered {status}"), 2**attempt if status >= 500 else None
