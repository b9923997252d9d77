"""What would take minutes from end to end, with the waits recorded and not taken."""

import time

import pytest

from analyzer.github.api import Api, ApiError
from analyzer.github.comment import MARKER, keep_comment
from tests.github.server import BOT, NUMBER, REPOSITORY, TOKEN, Mishap, Server

pytestmark = pytest.mark.xdist_group("action")
COMMENTS = f"/repos/{REPOSITORY}/issues/{NUMBER}/comments"


@pytest.fixture
def waits():
    return []


@pytest.fixture
def post(server, waits, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return lambda: (
        keep_comment(Api(server.url, TOKEN, waits.append), REPOSITORY, NUMBER, lambda _: "news", True).outcome
    )


def test_a_rate_limit_is_waited_out_as_github_asks(server, post, waits):
    spent = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 50}
    server.mishaps = [Mishap("GET", 429, {"Retry-After": 7}), Mishap("GET", 403, spent)]
    server.mishaps.append(Mishap("POST", 403, message="You have exceeded a secondary rate limit"))
    assert post() == "created"
    assert waits == [7, pytest.approx(40, abs=12), 60]


@pytest.mark.parametrize(
    ("mishap", "requests", "expected"),
    [
        (Mishap("GET", 500), 4, [1, 2, 4]),
        (Mishap("GET", 429, {"Retry-After": 3600}), 1, []),
        (Mishap("GET", 429), 3, [60, 120]),
        (Mishap("GET", 401), 1, []),
        (Mishap("POST", 502), 8, [1, 2, 4]),
        (Mishap("POST", 422), 2, []),
    ],
)
def test_retries_are_bounded(server, post, waits, mishap, requests, expected):
    server.mishaps = [mishap] * 20
    with pytest.raises(ApiError):
        post()
    assert (len(server.requests), waits) == (requests, expected)


@pytest.mark.parametrize("status", [302, 307])
def test_the_token_follows_no_redirect_or_link_to_another_host(server, post, status):
    with Server() as other:
        server.mishaps = [Mishap("GET", status, {"Location": other.url + COMMENTS})]
        with pytest.raises(ApiError, match="away from the API's host"):
            post()
        server.link_base = other.url
        for _ in range(101):
            server.add("a remark", ("someone", "User"))
        with pytest.raises(ApiError, match="away from the API's host"):
            post()
        assert other.requests == []


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_within_the_host_is_followed_with_the_same_method(server, post, status):
    server.mishaps = [Mishap(method, status, {"Location": server.url + COMMENTS}) for method in ("GET", "POST")]
    assert post() == "created"
    assert [one["body"] for one in server.comments] == [f"{MARKER}news"]


@pytest.mark.parametrize(("author", "tells_login"), [(BOT, True), (BOT, False), (("ours[bot]", "Bot"), True)])
def test_another_bots_comment_with_our_marker_is_left_alone(server, post, author, tells_login):
    server.author, server.tells_login = author, tells_login
    server.add(f"{MARKER}quoted", ("other[bot]", "Bot"))
    assert (post(), post()) == ("created", "unchanged")
    assert [one["body"].removeprefix(MARKER) for one in server.comments] == ["quoted", "news"]


def test_a_persons_token_finds_that_persons_comment(server, post):
    server.author = ("owner", "User")
    for author in (BOT, ("someone", "User"), server.author):
        server.add(f"{MARKER}earlier", author)
    assert post() == "updated"
    assert [one["body"].removeprefix(MARKER) for one in server.comments] == ["earlier", "earlier", "news"]


def test_the_server_refuses_what_the_description_does_not_allow(server, post):
    with pytest.raises(ApiError):
        Api(server.url, TOKEN).call("POST", COMMENTS, {"text": "news"})
    assert "'body' is a required property" in server.violations.pop()
