"""A stand-in for GitHub's API on loopback. Requests and replies are checked against GitHub's OpenAPI description."""

import json
import re
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from openapi_schema_validator import OAS30Validator

from tests.repository import tool_file

TOKEN = "token-of-the-test"
REPOSITORY, NUMBER = "team/models", 7
# As on GitHub Enterprise Server.
PREFIX, GRAPHQL = "/api/v3", "/api/graphql"
# GitHub's description leaves this limit out.
MAX_CHARACTERS = 65_536
BOT = ("github-actions[bot]", "Bot")


@cache
def description():
    return json.loads(tool_file("github-openapi-24.0.0.json").read_bytes())


def _resolved(node):
    while "$ref" in node:
        keys, node = node["$ref"].split("/")[1:], description()
        for key in keys:
            node = node[key]
    return node


def _validate(value, schema):
    OAS30Validator({"allOf": [schema], "components": description()["components"]}).validate(value)


@cache
def _operation(method, path):
    for template, operations in description()["paths"].items():
        # Every number in these paths is an id.
        pattern = re.sub(r"\{[^}]*\}", r"[^/]+", re.sub(r"\{\w+_(?:id|number)\}", r"\\d+", template))
        if method.lower() in operations and re.fullmatch(pattern, path):
            return operations[method.lower()]
    raise AssertionError(f"GitHub has no {method} {path}")


def _example(name):
    return description()["components"]["examples"][name]["value"]


class Mishap(NamedTuple):
    """The reply to the next request with this method."""

    method: str
    status: int
    headers: dict = {}  # noqa: RUF012
    message: str = "Something went wrong"
    # Whether the request takes effect all the same.
    is_done: bool = False


class Server(HTTPServer):
    def __init__(self):
        # A missing description must fail the test here: in the server's thread it would leave the client waiting.
        description()
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}{PREFIX}"
        self.comments, self.requests, self.mishaps, self.violations = [], [], [], []
        self.author = BOT
        self.tells_login = True
        self.link_base = self.url

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        assert self.violations == []

    @property
    def writes(self):
        return [method for method, path in self.requests if method != "GET" and path != GRAPHQL]

    def add(self, body, author):
        example = _example("issue-comment")
        user = example["user"] | dict(zip(("login", "type"), author, strict=True))
        number = len(self.comments) + 1
        url = f"https://github.example/{REPOSITORY}/pull/{NUMBER}#issuecomment-{number}"
        self.comments.append(example | {"id": number, "body": body, "user": user, "html_url": url})
        return self.comments[-1]

    def answer(self, method, path, query, body):
        if self.mishaps and self.mishaps[0].method == method:
            mishap = self.mishaps.pop(0)
            if mishap.is_done:
                self._serve(method, path, query, body)
            return mishap.status, _error(mishap.message), mishap.headers
        return self._serve(method, path, query, body)

    def _serve(self, method, path, query, body):
        if path == "/user":
            if self.author[1] == "Bot":
                return 403, _error("Resource not accessible by integration"), {}
            user = _example("private-user-response-with-public-and-private-profile-information")
            return 200, user | {"login": self.author[0], "user_view_type": "private"}, {}
        if body and len(body["body"]) > MAX_CHARACTERS:
            return 422, _error("Validation Failed"), {}
        if method == "PATCH":
            comment = self.comments[int(path.removeprefix(f"/repos/{REPOSITORY}/issues/comments/")) - 1]
            comment["body"] = body["body"]
            return 200, comment, {}
        assert path == f"/repos/{REPOSITORY}/issues/{NUMBER}/comments"
        if method == "POST":
            return 201, self.add(body["body"], self.author), {}
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        link = {"Link": f'<{self.link_base}{path}?per_page={size}&page={page + 1}>; rel="next"'}
        return 200, self.comments[(page - 1) * size : page * size], link if page * size < len(self.comments) else {}


def _error(message):
    return {"message": message, "documentation_url": "https://github.example/docs"}


class _Handler(BaseHTTPRequestHandler):
    def _handle(self):
        self.server.requests.append((self.command, self.path))
        try:
            status, reply, headers = self._checked()
        except Exception as error:
            self.server.violations.append(repr(error))
            status, reply, headers = 400, _error("Not as described"), {}
        data = json.dumps(reply).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PATCH = _handle

    def _checked(self):
        url = urlsplit(self.path)
        assert self.headers["Authorization"] == f"Bearer {TOKEN}"
        if url.path == GRAPHQL:
            assert json.loads(self.rfile.read(int(self.headers["Content-Length"]))) == {"query": "{ viewer { login } }"}
            return 200, {"data": {"viewer": {"login": self.server.author[0]}} if self.server.tells_login else None}, {}
        assert url.path.startswith(PREFIX)
        path, query = url.path.removeprefix(PREFIX), dict(parse_qsl(url.query))
        operation = _operation(self.command, path)
        parameters = {
            one["name"]: one for one in map(_resolved, operation.get("parameters", ())) if one["in"] == "query"
        }
        for name, text in query.items():
            _validate(int(text) if text.isdigit() else text, parameters[name]["schema"])
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        if body is not None or "requestBody" in operation:
            _validate(body, operation["requestBody"]["content"][self.headers["Content-Type"]]["schema"])
        status, reply, headers = self.server.answer(self.command, path, query, body)
        described = operation["responses"].get(str(status))
        # Rate limits and the server's own errors are described for no single operation.
        assert described or status >= 300
        general = {"$ref": "#/components/schemas/basic-error"}
        _validate(reply, _resolved(described)["content"]["application/json"]["schema"] if described else general)
        return status, reply, headers

    def log_message(self, *_):
        pass
