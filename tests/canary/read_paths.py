"""Calls every read path: the routes in the API's description, the MCP tools, the proxy and the hooks.

A new route or tool is called without being named here. Its arguments are taken by name from `asked`.
"""

import json
import re
import socket
import time
import uuid
from urllib.parse import quote

USER = "/v1/users/{user_id}"
WRITING_POSTS = {
    "/sessions", "/archive", "/imports", "/forget", "/messages", "/move", "/close", "/resume", "/restore",
    "/regenerate", "/prompt", "/sync",
    "/amendments",
}  # fmt: skip
"""Any other POST under a user is taken for a read."""
PROTOCOLS = {"chat/completions": "messages", "messages": "messages", "responses": "input"}

_DEFAULTS = {"user_id": "ana", "version": 1, "start": 0, "end": 1, "budget": 8000}


class ReadPaths:
    def __init__(self, client, provider, hooks):
        self._client, self._provider, self._hooks = client, provider, hooks
        self.sent = set()
        """The requests that were made already, and are not made again until this is cleared."""
        self._described = client.get("/openapi.json").json()
        self._tools = [each for each in self._mcp("tools/list", {})["tools"] if each["annotations"]["readOnlyHint"]]

    def answers(self, asked, scope=None):
        """Yields each path's name and all that it answered. With a `scope`, only paths that can be given it."""
        values, scope = _DEFAULTS | asked, scope or {}
        for path, methods in self._described["paths"].items():
            for method, operation in methods.items() if path.startswith(USER) else ():
                if method == "get" or (method == "post" and not path.endswith(tuple(WRITING_POSTS))):
                    yield from self._route(method, path, operation, values, scope)
        for tool in self._tools:
            if (arguments := self._filled(tool["inputSchema"], values, scope)) is not None and self._is_new(
                tool["name"], arguments
            ):
                answer = self._mcp("tools/call", {"name": tool["name"], "arguments": arguments})
                yield f"tool {tool['name']}", json.dumps(answer, ensure_ascii=False)

    def dug(self, word, scope):
        """Yields what an exact search shows beside a common word, and the word itself if a search for it counts any."""
        for query in ("parcel", word[1:].upper()):
            answer = self._client.post(
                "/v1/users/ana/search", json={"query": query, "exact": True, "limit": 50, **scope}
            )
            yield "exact search", answer.text
        yield "exact total", word * answer.json()["total"]
        if not scope:
            yield "around", self._client.get("/v1/users/ana/sessions/planted/messages?around=call").text
            call = {"name": "search_exact", "arguments": {"query": word[1:]}}
            answer = self._client.post("/v1/users/ana/tools/call", json=call).json()
            yield "call_tool", word * json.loads(answer["content"])["total"]

    def proxied(self, text, protocol, headers):
        """Yields what the upstream is sent for the first turn of a chat, which is then deleted."""
        body = {"model": "m", PROTOCOLS[protocol]: [{"role": "user", "content": text}], "max_tokens": 99}
        named = {"X-User-Id": "ana", "X-Session-Id": "probe", **(headers or {})}
        answer = self._client.post(f"/v1/{protocol}", json=body, headers=named)
        assert answer.status_code == 200, answer.text
        self._client.delete("/v1/users/ana/sessions/probe")
        yield f"proxy {protocol}", json.dumps(self._provider.requests[-1], ensure_ascii=False)

    def hooked(self, prompt, project):
        """Yields what the hooks add when a session starts, and for its first prompt."""
        for name in ("SessionStart", "UserPromptSubmit"):
            event = {"hook_event_name": name, "session_id": uuid.uuid4().hex, "project": project, "time": time.time()}
            if not self._is_new(name, project, name == "SessionStart" or prompt):
                continue
            ours, theirs = socket.socketpair()
            with ours, ours.makefile("rb") as answers:
                ours.sendall(json.dumps(event | {"prompt": prompt, "source": "startup"}).encode() + b"\n")
                self._hooks.answer(theirs)
                answer = json.load(answers)
            assert not answer["problems"], answer["problems"]
            yield f"hook {name}", answer["text"]

    def _is_new(self, *request):
        known = (key := json.dumps(request)) in self.sent
        self.sent.add(key)
        return not known

    def _route(self, method, path, operation, values, scope):
        query = [each for each in operation.get("parameters", ()) if each["in"] == "query"]
        schema = {"properties": {each["name"]: each["schema"] for each in query}}
        schema["required"] = [each["name"] for each in query if each["required"]]
        if "requestBody" in operation:
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
        if (arguments := self._filled(schema, values, scope)) is None:
            return
        if not all(name in values for name in re.findall(r"\{(\w+)\}", path)):
            return
        url = re.sub(r"\{(\w+)\}", lambda name: quote(str(values[name[1]]), safe=""), path)
        if not self._is_new(method, url, arguments):
            return
        if method == "get":
            flat = {name: json.dumps(each) if isinstance(each, dict) else each for name, each in arguments.items()}
            answer = self._client.get(url, params=flat)
        else:
            answer = self._client.post(url, json=arguments)
        assert answer.status_code in (200, 404), (path, answer.text)
        yield f"{method.upper()} {path.removeprefix(USER)}", answer.text

    def _filled(self, schema, values, scope):
        """The arguments that a schema takes, at any depth. None if it has no place for the scope."""
        placed = set()

        def fill(schema):
            schema = self._resolved(schema)
            found = {}
            for name, inner in schema.get("properties", {}).items():
                if name in scope:
                    found[name] = scope[name]
                    placed.add(name)
                elif name == "filters":
                    found[name] = {key: each for key, each in fill(inner).items() if key in scope}
                elif name in values and (name in schema.get("required", ()) or name != "key"):
                    found[name] = values[name]
                elif name in schema.get("required", ()):
                    found[name] = fill(inner) if "properties" in self._resolved(inner) else 1
            return found

        arguments = fill(schema)
        return arguments if placed == set(scope) else None

    def _resolved(self, schema):
        return self._described["components"]["schemas"][schema["$ref"].split("/")[-1]] if "$ref" in schema else schema

    def _mcp(self, method, params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        headers = {"Accept": "application/json, text/event-stream"}
        return self._client.post("/mcp", json=message, headers=headers).json()["result"]
