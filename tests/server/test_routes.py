import json

import pytest

from tests.making import calls, chatter, result, settle, user

U = "/v1/users/ana"
S = f"{U}/sessions/s"


def send(client, method, route, body=None):
    content = body if body is None or isinstance(body, str) else json.dumps(body)
    return client.request(method, route, content=content, headers={"Content-Type": "application/json"})


def one(message):
    return {"messages": [message]}


MISTAKES = [
    ("POST", f"{S}/messages", '{"messages": [', 422, "body"),
    ("POST", f"{S}/messages", [user("x")], 422, "body"),
    ("POST", f"{S}/messages", {}, 422, "messages"),
    ("POST", f"{S}/messages", one({"role": "robot", "content": "x"}), 422, "messages[0].role"),
    ("POST", f"{S}/messages", one({"role": "user"}), 422, "messages[0]"),
    ("POST", f"{S}/messages", one(user(5)), 422, "messages[0].content"),
    ("POST", f"{S}/messages", one(user([{"type": "text"}])), 422, "messages[0].content"),
    ("POST", f"{S}/messages", one(user("x", created_at="soon")), 422, "messages[0].created_at"),
    ("POST", f"{S}/messages", one(user("x", created_at="0001-01-01T00:00:00+14:00")), 422, "messages[0].created_at"),
    ("POST", f"{S}/messages", one(user("x", id="")), 422, "messages[0].id"),
    ("POST", f"{S}/messages", one(calls() | {"tool_calls": [{"id": "a"}]}), 422, "messages[0].tool_calls"),
    ("POST", f"{S}/messages", one(user("changed", id="c0")), 409, "id"),
    ("GET", f"{S}/messages?limit=0", None, 422, "limit"),
    ("GET", f"{S}/messages?cursor=x", None, 422, "cursor"),
    ("GET", f"{S}/messages/none", None, 404, "message_id"),
    ("GET", f"{U}/sessions/none/messages", None, 404, "session_id"),
    ("GET", f"{U}/sessions/a%00b", None, 422, "session_id"),
    ("POST", f"{U}/sessions", {"title": "x" * 1001}, 422, "title"),
    ("POST", f"{U}/sessions/none/close", None, 404, "session_id"),
    ("PUT", f"{S}/snapshot", {"messages": []}, 422, "session"),
    ("POST", f"{U}/context", {}, 422, "input"),
    ("POST", f"{U}/context", {"input": "x", "budget": 0}, 422, "budget"),
    ("POST", f"{U}/context", {"input": "word " * 50, "budget": 20}, 422, "budget"),
    ("POST", f"{U}/context", {"input": "x", "now": "later"}, 422, "now"),
    ("POST", f"{U}/context", {"input": "x", "budgte": 9}, 422, "budgte"),
    ("POST", f"{U}/search", {"query": "x", "limit": -1}, 422, "limit"),
    ("PUT", f"{U}/memories/k", {}, 422, "value"),
    ("PUT", f"{U}/memories/k", '{"value": NaN}', 422, "value"),
    ("PUT", f"{U}/memories/k", {"value": 1, "ttl_seconds": -1}, 422, "ttl_seconds"),
    ("PUT", f"{U}/memories/k", {"value": 1, "ttl_seconds": 1e300}, 422, "ttl_seconds"),
    ("GET", f"{U}/memories/k", None, 404, "key"),
    ("GET", f"{U}/memories?as_of=March", None, 422, "as_of"),
    ("PUT", f"{U}/profile/schema", {"properties": {"a": {"type": 1}}}, 422, "json_schema"),
    ("PATCH", f"{S}/state", {"plan": 5}, 422, "plan"),
    ("PATCH", f"{S}/state", {"goal": "x", "version": 7}, 409, "version"),
    ("GET", f"{S}/state/versions/{10**30}", None, 404, "version"),
    ("GET", f"{S}/state/compare?old=0", None, 422, "new"),
]


def test_a_mistake_gets_a_4xx_that_names_the_field_and_writes_nothing(client, lt):
    lt.add("ana", "s", chatter(1))
    before = lt.sessions.export("ana", "s")
    for method, route, body, status, field in MISTAKES:
        answer = send(client, method, route, body)
        assert (answer.status_code, answer.json()["error"]["field"]) == (status, field), (route, body)
        assert answer.json()["error"]["message"].startswith(f"{field}: ")
    assert lt.sessions.export("ana", "s") == before and lt.memories.list("ana").items == []


def test_the_fixed_answers_have_their_fields(client):
    client.post(f"{S}/messages", json={"messages": chatter(2)})
    assert client.put(f"{U}/memories/k", json={"value": [1], "pinned": True, "ttl_seconds": 60}).json()["value"] == [1]
    found = client.post(f"{U}/search", json={"query": "crate n1", "limit": 1}).json()
    answers = {
        "text session_id message_id created_at score": found["results"][0],
        "messages tokens budget sections": client.post(f"{U}/context", json={"input": "x"}).json(),
        "messages pending failed": client.get(f"{U}/status").json(),
        "sessions next_cursor": client.get(f"{U}/sessions").json(),
        "memories next_cursor": client.get(f"{U}/memories").json(),
        "goal plan completed errors important_files next_action version": client.get(f"{S}/state").json(),
    }
    for fields, answer in answers.items():
        assert set(fields.split()) <= set(answer)
    assert answers["messages tokens budget sections"]["budget"] == 32_000
    assert client.delete(f"{U}/memories/k").is_success and client.get(f"{U}/memories/k").status_code == 404


HOSTILE = {"control string": "<|endoftext|>", "surrogate": "\ud800", "NUL": "\x00", "spaces": " " * 1_000_000}


@pytest.mark.parametrize("kind", HOSTILE)
def test_hostile_but_valid_text_in_every_text_field(client, lt, kind):
    text = f"I like tea{HOSTILE[kind]}a lot."
    messages = [
        user(text, name=text, note=text),
        user([{"type": "text", "text": text[:400]}, {"type": "image_url", "image_url": {"url": text}}]),
        {"role": "assistant", "tool_calls": [{"id": text[:99], "function": {"name": text[:99], "arguments": text}}]},
        result(text[:99], "ok", extra={text: text}),
        calls(text[:99], arguments=text[:99]),
    ]
    brief = text[:400]
    accepted = [
        ("POST", f"{S}/messages", {"messages": messages, "title": text}),
        ("POST", f"{U}/sessions", {"title": brief}),
        ("PUT", f"{U}/memories/k", {"value": brief, "pinned": True}),
        ("PUT", f"{U}/memories/name", {"value": {brief: [brief]}}),
        ("PUT", f"{U}/profile/schema", {"properties": {"name": {"description": brief}, brief: {}}}),
        ("PATCH", f"{S}/state", {"goal": brief, "facts": [brief], "errors": [{"text": brief, "source": "sh"}]}),
        ("POST", f"{S}/close", None),
    ]
    for method, route, body in accepted:
        assert send(client, method, route, body).status_code == 200, route
    settle(lt)
    for route in (f"{U}/memories", f"{U}/profile", f"{U}/sessions", f"{S}/summaries", f"{S}/state/compare?old=0&new=1"):
        assert client.get(route).status_code == 200, route
    assert client.get(f"{U}/memories/name").json()["value"] == {brief: [brief]}
    snapshot = client.get(f"{S}/snapshot").json()
    assert [
        {key: each[key] for key in sent} for each, sent in zip(snapshot["messages"], messages, strict=True)
    ] == messages
    assert send(client, "POST", f"{U}/search", {"query": text}).json()["results"]
    context = send(client, "POST", f"{U}/context", {"input": text, "system": text, "session_id": "s", "trace": True})
    assert context.json()["messages"][0]["content"] == context.json()["messages"][-1]["content"] == text
    anywhere = [
        ("POST", f"{U}/sessions/t/messages", one(user("x", id=text))),
        ("POST", f"{U}/sessions/t/messages", one(user("x") | {text: 1})),
        ("POST", f"{U}/sessions/t/messages", one(user("x", role=text, created_at=text))),
        ("POST", f"{U}/context", {"input": "x", "session_id": text, "agent_id": text, "now": text, text: 1}),
        ("PUT", f"{U}/memories/j", {"value": text, "kind": text, "agent_id": text}),
        ("PATCH", f"{U}/sessions/t/state", {"add": {text: [text]}, "facts": [{"text": text, "source": text}]}),
        ("PUT", f"{U}/profile/schema", {"type": text}),
        ("PUT", f"{U}/sessions/copy/snapshot", snapshot | {"messages": snapshot["messages"][3:], "summaries": []}),
    ]
    for method, route, body in anywhere:
        answer = send(client, method, route, body)
        assert answer.status_code in (200, 422) and len(answer.content) < 5000, route
    settle(lt)
