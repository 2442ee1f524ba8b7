"""Walks every route that the app has, with every kind of key that must not get through.

A new route is found by itself. It needs an example body in its OpenAPI description, or an entry in `Walk.options`.
"""

import json
import re
from itertools import product

import pytest
from fastapi import FastAPI, WebSocket
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, WebSocketRoute
from starlette.websockets import WebSocketDisconnect

from longthread.admin.keys import Keys
from longthread.records.base import to_json
from longthread.server.app import create_app
from tests.fakes import FakeLlm

MARKER = "quokka"
USER = "/v1/users/{user_id}"
SESSION = USER + "/sessions/{session_id}"
METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
# Also the spelling in a URL of the user "aA", so that a route which forgets to decode its id hands this user over.
OWNER = "a%41"
VALUES = {
    "user_id": "a%2541", "session_id": "s", "message_id": "m", "key": "pet", "name": "app.js", "path": "swagger-ui.css",
    "query": "my pet", "input": "What is my pet?", "value": "overwritten", "about": "my pet",
    "wrong": "pet", "right": "corrected",
}  # fmt: skip

OPEN = {"/healthz", "/readyz", "/openapi.json", "/docs", "/docs/static/{path}", "/ui", "/ui/", "/ui/{path}"}
"""All that may be read without a key."""
NOBODYS = {"/v1/users", "/v1/grant", "/v1/models", "/v1/tools"}
"""These answer any key, with nothing beyond that key's reach."""
COUNTING = {"/v1/messages/count_tokens", "/v1/responses/input_tokens"}
PROXY = {"/v1/chat/completions", "/v1/messages", "/v1/responses", *COUNTING}
INSPECTING = {
    USER + "/explanation": {"input": "What is my pet?"},
    USER + "/tracing": {"request": {"input": "Hello"}, "expected": "my pet"},
    USER + "/findings": {"query": "my pet"},
}
SEARCHING = {USER + "/search", USER + "/tools/call"}
READING_POSTS = {USER + "/context", *SEARCHING, *INSPECTING, *COUNTING}


def routes_of(routes, prefix=""):
    """(method, path), through included routers and mounted apps. An app with no list of routes is tried blindly."""
    for route in iter_route_contexts(routes):
        path = prefix + route.path
        if isinstance(route.original_route, Mount):
            yield from routes_of(route.routes, path) if route.routes else product(METHODS, [path + "/{path}"])
        elif isinstance(route.original_route, WebSocketRoute):
            yield "WEBSOCKET", path
        else:
            yield from product(route.methods or METHODS, [path])


def add_careless_routes(app):
    """What someone might add one day, with no thought of keys."""

    async def socket(connection: WebSocket):
        await connection.accept()
        await connection.send_text(MARKER)
        await connection.close()

    inner = FastAPI(openapi_url=None)
    inner.post("/deep")(lambda: MARKER)
    app.get("/careless")(lambda: MARKER)
    app.get(USER + "/careless", name="careless")(lambda: "")
    app.websocket("/careless/socket")(socket)
    app.mount("/careless/app", inner)
    app.mount("/careless/bare", PlainTextResponse(MARKER))


class Walk:
    def __init__(self, lt, client, upstream):
        self.keys, self.client, self.upstream = Keys.of(lt), client, upstream
        self.owner, self._owners_key = lt.for_tenant("acme"), self.keys.create("acme")[0]
        self.owner.add(
            OWNER, "s", [{"id": "m", "role": "user", "content": f"My pet is a {MARKER} called Rex."}], title=MARKER
        )
        self.seen = self.owner.memories.remember(OWNER, "pet", MARKER, pinned=True).model_dump(mode="json")
        self.owner.sessions.create(OWNER, "s", project=MARKER)
        self.owner.state.update(OWNER, "s", goal=f"Feed the {MARKER}")
        self.owner.wait(OWNER)
        self.paths = client.app.openapi()["paths"]
        found = sorted(routes_of(client.app.routes))
        self.routes = [(method, path) for method, path in found if not (path in OPEN and method in ("GET", "HEAD"))]
        self.open = sorted(set(found) - set(self.routes))
        self.tools = self.mcp(self._owners_key, "tools/list", {}).json()["result"]["tools"]

    def stored(self):
        return to_json(self.owner.export_user(OWNER))

    def options(self, method, path):
        """A request that the route would carry out."""
        described = self.paths.get(path, {}).get(method.lower(), {})
        asked = [each["name"] for each in described.get("parameters", ()) if each["in"] == "query" and each["required"]]
        schema = described.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
        said = {"messages": [{"role": "user", "content": "What is my pet?"}]}
        session = {"id": "s", "title": "Other", "created_at": 0, "last_message_at": 0, "closed_at": None, "messages": 1}
        snapshot = {"session": session, "messages": [{"id": "n", "role": "user", "content": "Hello"}]}
        named = {"user": OWNER, "metadata": {"user_id": OWNER}}
        bodies = {
            ("POST", SESSION + "/messages"): said,
            ("PUT", SESSION + "/snapshot"): snapshot,
            ("POST", SESSION + "/state/restore"): {"to": 1},
            ("POST", USER + "/archive"): {"sessions": [snapshot]},
            ("POST", USER + "/imports"): said,
            ("POST", USER + "/tools/call"): {"name": "search_history", "arguments": {"query": "my pet"}},
            ("POST", USER + "/amendments"): {"seen": self.seen, "action": "confirm"},
            **{("POST", route): {"model": "m", **named, **said, "input": "What is my pet?"} for route in PROXY},
            **{("POST", route): body for route, body in INSPECTING.items()},
            ("POST", "/mcp"): {"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
        }
        body = bodies.get((method, path), schema.get("examples", [None])[0])
        return {
            "params": {name: VALUES.get(name, "1") for name in asked},
            "content": None if body is None else json.dumps(body),
            "headers": {"Content-Type": "application/octet-stream"} if path.endswith("/imports") else {},
        }

    def call(self, key, method, path, /, **values):
        """The status and all that came back."""
        url = re.sub(r"\{(\w+)(:\w+)?\}", lambda name: (VALUES | values).get(name[1], "1"), path)
        options = self.options(method, path)
        options["headers"] |= self.headers(key)
        if method == "WEBSOCKET":
            try:
                with self.client.websocket_connect(url, headers=options["headers"]) as socket:
                    return 200, socket.receive_text()
            except WebSocketDisconnect:
                return None, ""
        answer = self.client.request(method, url, **options)
        return answer.status_code, f"{answer.text}{answer.headers}{self.upstream.requests}".lower()

    def headers(self, key):
        claims = {"X-Tenant": "acme", "X-Tenant-Id": "acme", "Cookie": "tenant=acme"}
        return claims | ({"Authorization": f"Bearer {key}"} if key else {})

    def mcp(self, key, method, params):
        headers = self.headers(key) | {"Accept": "application/json, text/event-stream"}
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return self.client.post("/mcp?tenant=acme", json=message, headers=headers)

    def use(self, key, tool):
        """Whether the tool did its work, and its answer."""
        arguments = {name: VALUES[name] for name in tool["inputSchema"].get("required", ())} | {"user_id": OWNER}
        answer = self.mcp(key, "tools/call", {"name": tool["name"], "arguments": arguments})
        return not answer.json()["result"].get("isError"), answer.text.lower()


@pytest.fixture
def walk(open_lt):
    with FakeLlm(lambda _: "Noted.") as upstream:
        lt = open_lt(upstream_url=upstream.url)
        add_careless_routes(app := create_app(lt))
        with TestClient(app, base_url="http://127.0.0.1") as client:
            yield Walk(lt, client, upstream)


def refused(method, status, expected):
    return status == (None if method == "WEBSOCKET" else expected)


def test_the_walk_finds_every_route_and_its_requests_would_work(walk):
    """Or the tests below would prove nothing."""
    described = {(method.upper(), path) for path, methods in walk.paths.items() for method in methods}
    careless = {("POST", "/careless/app/deep"), ("PUT", "/careless/bare/{path}"), ("WEBSOCKET", "/careless/socket")}
    assert described | careless | {("POST", "/mcp")} <= {*walk.routes, *walk.open}
    owner, operator = walk.keys.create("acme", user_id=OWNER)[0], walk.keys.create()[0]

    for tool in walk.tools:
        worked, text = walk.use(owner, tool)
        assert worked, tool["name"]
        assert MARKER in text or not tool["annotations"]["readOnlyHint"], tool["name"]
    assert walk.tools
    walk.owner.memories.remember(OWNER, "pet", MARKER)

    telling = 0
    for method, path in sorted(
        walk.routes, key=lambda route: (route[0] == "DELETE", route[0] != "GET", -len(route[1]))
    ):
        status, text = walk.call(owner if path.startswith("/v1") or path == "/mcp" else operator, method, path)
        assert path in OPEN or status not in (None, 400, 401, 403, 405, 406, 415, 422, 500), (method, path, text)
        telling += MARKER in text and path.startswith(USER)
        walk.upstream.requests.clear()
    assert telling >= 10
    assert walk.owner.users().items == []


def test_every_route_refuses_a_missing_an_unknown_and_a_revoked_key(walk):
    before, (revoked, _) = walk.stored(), walk.keys.create("acme")
    walk.keys.revoke(revoked)
    for key, (method, path) in product([None, revoked[:-64] + "0" * 64, revoked], walk.routes):
        assert refused(method, walk.call(key, method, path)[0], 401), (method, path)
    assert walk.stored() == before


def test_the_open_paths_are_the_listed_ones_and_hold_no_data(walk):
    assert {path for _, path in walk.open} == OPEN
    for method, path in walk.open:
        status, text = walk.call(None, method, path, **{"path": "app.js"} if path.startswith("/ui") else {})
        assert (status, MARKER in text) == (200, False), (method, path)
    for path in ("/ui/..%2Fcareless", "/ui/%2E%2E/app.js", "/healthz/", "/%68ealthz", "/docs/static/..%2F..%2Fcore.py"):
        assert walk.call(None, "GET", path)[0] == 401, path


@pytest.mark.parametrize("narrowing", [{}, {"user_id": OWNER}])
def test_another_tenants_key_reads_and_changes_nothing(walk, narrowing):
    """Under a user's path it meets a user of its own tenant with that id. Elsewhere it is refused."""
    before, (key, _) = walk.stored(), walk.keys.create("rival", **narrowing)
    for method, path in sorted(walk.routes, key=lambda route: route[0] != "GET"):
        status, text = walk.call(key, method, path)
        assert MARKER not in text, (method, path)
        if path == "/v1/users":
            assert OWNER not in text
        if not path.startswith(USER) and path not in {*NOBODYS, *PROXY, "/mcp"}:
            assert refused(method, status, 403), (method, path)
    assert not any(MARKER in walk.use(key, tool)[1] for tool in walk.tools)
    assert walk.stored() == before


def test_a_key_for_another_user_is_refused_everywhere(walk):
    before, (key, _) = walk.stored(), walk.keys.create("acme", user_id="aA")
    for method, path in walk.routes:
        status, text = walk.call(key, method, path)
        assert MARKER not in text, (method, path)
        if path in NOBODYS:
            assert OWNER not in text
        elif path != "/mcp":
            assert refused(method, status, 403), (method, path)
        if path.startswith(USER):
            status, text = walk.call(key, method, path, user_id=OWNER)  # which, decoded, is the key's own user
            assert (status == 403, MARKER in text) == (False, False), (method, path)
    assert not any(walk.use(key, tool)[0] for tool in walk.tools)
    assert walk.stored() == before


def test_a_key_that_also_reads_a_user_may_search_and_nothing_else(walk):
    before, (key, _) = walk.stored(), walk.keys.create("acme", user_id="bo", also_reads=[OWNER])
    answers = {(method, path): walk.call(key, method, path) for method, path in walk.routes}
    reached = {path for (_, path), (status, _) in answers.items() if status not in (403, None)}
    assert reached == {*SEARCHING, "/mcp", *NOBODYS}
    assert {path for (_, path), (_, text) in answers.items() if MARKER in text} == SEARCHING
    assert [tool["name"] for tool in walk.tools if walk.use(key, tool)[0]] == ["search_history", "search_exact"]
    for tool in walk.tools:
        body = {"name": tool["name"], "arguments": {}, "offered": [tool["name"]]}
        answer = walk.client.post(f"/v1/users/{VALUES['user_id']}/tools/call", json=body, headers=walk.headers(key))
        assert (answer.status_code != 403) == tool["name"].startswith("search_"), tool["name"]
    assert walk.stored() == before


def test_a_read_only_key_reads_everything_and_changes_nothing(walk):
    before, (key, _) = walk.stored(), walk.keys.create("acme", read_only=True)
    for method, path in walk.routes:
        if path.startswith("/v1"):
            reads = method == "GET" or path in READING_POSTS
            assert (walk.call(key, method, path)[0] != 403) == reads, (method, path)
    assert all(walk.use(key, tool)[0] == tool["annotations"]["readOnlyHint"] for tool in walk.tools)
    assert walk.stored() == before

    scraper, _ = walk.keys.create(read_only=True)
    assert walk.call(scraper, "GET", "/metrics")[0] == 200
    assert walk.call(scraper, "POST", "/careless/app/deep")[0] == 403
