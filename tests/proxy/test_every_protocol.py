"""What holds for all three protocols, and between them."""

import json
import socket
import threading
from itertools import permutations

import httpx
import pytest

from longthread.admin.keys import Keys
from tests.proxy.fake_providers import EVENTS, function_call, reasoning, text, thinking, tool_result, tool_use
from tests.proxy.said import assistant, only_session, sessions_of, user
from tests.proxy.upstream import calls

PATHS = ["chat/completions", "messages", "responses"]
ANA = {"X-User-Id": "ana"}
PIXELS = "QUJD" * 50

each_protocol = pytest.mark.parametrize("path", PATHS)


def body_for(path, said="Hello", **fields):
    messages = [user(said)] if isinstance(said, str) else said
    return {
        "model": "m",
        **({"input": messages} if path == "responses" else {"messages": messages, "max_tokens": 99}),
        **fields,
    }


def post(url, path, said="Hello", headers=ANA, **fields):
    return httpx.post(f"{url}/v1/{path}", json=body_for(path, said, **fields), headers=headers, timeout=120)


def answered(path, words):
    return assistant(words) | ({"type": "message"} if path == "responses" else {})


def naming(path, user_id):
    return {"metadata": {"user_id": user_id}} if path == "messages" else {"safety_identifier": user_id}


def tool_loop(path):
    """A history with all that is this protocol's own."""
    url = f"data:image/png;base64,{PIXELS}"
    if path == "messages":
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXELS}}
        note = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "Tide tables"}}
        asked, answer = user([text("Which bird?"), image, note]), [thinking("Hm."), tool_use("a"), tool_use("b")]
        results = [tool_result("a", [text("a grey heron"), image]), tool_result("b", "", is_error=True)]
        return [asked, assistant(answer), user(results)]
    if path == "responses":
        image = {"type": "input_image", "image_url": url}
        result = {
            "type": "function_call_output",
            "call_id": "a",
            "output": [{"type": "input_text", "text": "a grey heron"}, image],
        }
        return [
            user([{"type": "input_text", "text": "Which bird?"}, image]),
            reasoning("1"),
            function_call("a"),
            result,
        ]
    exchange = [
        {"role": "assistant", **calls(("look:0", "look", ["no object"]))},
        {"role": "tool", "tool_call_id": "look:0", "content": "a grey heron"},
    ]
    return [user([text("Which bird?"), {"type": "image_url", "image_url": {"url": url}}]), *exchange, *exchange]


@pytest.mark.parametrize(("first", "second"), list(permutations(PATHS, 2)))
def test_one_protocols_history_is_continued_and_recalled_in_another(memory, proxy_url, provider, first, second):
    session = ANA | {"X-Session-Id": "s"}
    assert post(proxy_url, first, tool_loop(first), session).status_code == 200
    answer = post(proxy_url, second, "Are you sure?", session)
    assert answer.status_code == 200, answer.text
    assert all(each in str(provider.requests[-1]) for each in ("Which bird?", PIXELS, "a grey heron", "Answer 1."))
    memory.wait("ana")
    assert post(proxy_url, second, "Did we see a grey heron?").status_code == 200
    assert "a grey heron" in str(provider.requests[-1]).replace("Did we see a grey heron?", "")


@each_protocol
def test_the_header_names_the_user_before_the_body_but_not_beyond_a_key(memory, proxy_url, provider, path):
    assert post(proxy_url, path, headers={}, **naming(path, "bo")).status_code == 200
    assert post(proxy_url, path, headers={"X-User-Id": "%E5%91%A8", "X-Project": "p"}, **naming(path, "bo")).is_success
    assert (memory.users().items, memory.status("bo").messages) == (["bo", "周"], 2)

    key = {"x-api-key": Keys.of(memory).create(user_id="ana")[0]}
    counting = {"messages": ["messages/count_tokens"], "responses": ["responses/input_tokens"]}.get(path, [])
    for route in [path, *counting]:
        for more in ({}, {"X-Memory": "off"}):
            body, headers = body_for(path, **naming(path, "ana")), key | more | {"X-User-Id": "bo"}
            assert httpx.post(f"{proxy_url}/v1/{route}", json=body, headers=headers, timeout=120).status_code == 403
    assert post(proxy_url, path, headers=key).status_code == 200
    assert (memory.status("ana").messages, memory.status("bo").messages, len(provider.requests)) == (2, 2, 3)


@each_protocol
@pytest.mark.parametrize("stream", [False, True])
def test_with_the_memory_off_a_call_is_relayed_untouched_and_not_stored(memory, proxy_url, provider, path, stream):
    memory.add("ana", "s", [user("The title of my book is Bee Mites.")])
    memory.wait("ana")
    for named, value in ((ANA, "off"), ({}, "OFF"), (ANA, "title_generation")):
        answer = post(proxy_url, path, "Write a title.", named | {"X-Memory": value, "X-Budget": "1"}, stream=stream)
        assert (answer.status_code, "x-session-id" in answer.headers) == (200, False)
        assert provider.requests[-1] == body_for(path, "Write a title.", stream=stream)
    assert list(sessions_of(memory)) == ["s"]


@each_protocol
def test_our_own_refusals_have_the_protocols_shape(open_lt, serve, provider, path):
    def check(answer, status, anthropics, openais="invalid_request_error"):
        body = answer.json()
        assert (answer.status_code, bool(body["error"]["message"])) == (status, True)
        if path == "messages":
            assert (body["type"], body["error"]["type"]) == ("error", anthropics)
        else:
            assert (body["error"]["type"], {"code", "param"} <= set(body["error"])) == (openais, True)

    memory = open_lt(upstream_url=provider.url, api_key="secret", max_body_bytes=1000, requests_per_minute=6)
    url, key, bad = serve(memory), ANA | {"x-api-key": "secret"}, 422 if path == "chat/completions" else 400
    memory.sessions.create("ana", "closed")
    memory.sessions.close("ana", "closed")
    check(post(url, path), 401, "authentication_error")
    check(post(url, path, "x" * 2000, key), 413, "request_too_large")
    check(post(url, path, headers=key | {"X-Budget": "no"}), bad, "invalid_request_error")
    check(post(url, path, headers=key | {"X-Session-Id": "closed"}), 409, "conflict_error")
    check(httpx.post(f"{url}/v1/{path}", content="{", headers=key, timeout=120), bad, "invalid_request_error")
    check(post(url, f"{path}/other", headers=key), 404, "not_found_error")
    check(
        next(a for _ in range(99) if (a := post(url, f"{path}/other", headers=key)).status_code != 404),
        429,
        "rate_limit_error",
    )
    check(post(serve(open_lt("unset")), path), 503, "api_error", "api_error")
    assert provider.requests == []


@each_protocol
def test_an_upstreams_failure_is_passed_on_and_the_turn_is_kept(open_lt, serve, memory, proxy_url, provider, path):
    provider.script += [(529, {"Retry-After": "7"}, [b"<p>Busy</p>"]), (200, {}, [b"[]"]), (302, {"Location": "/"}, [])]
    busy, odd, moved = (post(proxy_url, path) for _ in range(3))
    assert (busy.status_code, busy.text, busy.headers["Retry-After"], odd.text) == (529, "<p>Busy</p>", "7", "[]")
    assert (moved.status_code, "redirects" in moved.text, only_session(memory)) == (502, True, ["Hello"])
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        down = open_lt("down", upstream_url=f"http://127.0.0.1:{deaf.getsockname()[1]}")
        answer = post(serve(down), path)
    assert (answer.status_code, only_session(down)) == (502, ["Hello"])
    assert "LONGTHREAD_UPSTREAM_URL" in answer.json()["error"]["message"]


@each_protocol
@pytest.mark.parametrize("begun", [False, True])
def test_a_hang_up_ends_the_call_to_a_silent_model(memory, proxy_url, provider, path, begun):
    asked, ended = threading.Event(), threading.Event()

    def silence():
        asked.set()
        if provider.connections[-1].recv(1) == b"":
            ended.set()
        yield b""

    provider.script.append((200, EVENTS, silence()) if begun else lambda _: (200, {}, list(silence())))
    content = json.dumps(body_for(path, stream=begun))
    head = f"POST /v1/{path} HTTP/1.1\r\nHost: localhost\r\nX-User-Id: ana\r\nContent-Length: {len(content)}"
    with socket.create_connection(("127.0.0.1", httpx.URL(proxy_url).port)) as connection:
        connection.sendall(f"{head}\r\n\r\n{content}".encode())
        assert asked.wait(60)
        assert not begun or connection.recv(12) == b"HTTP/1.1 200"
    assert ended.wait(60)
    assert only_session(memory) == ["Hello"]


@each_protocol
def test_an_upstream_url_keeps_its_query(open_lt, serve, provider, path):
    url = serve(open_lt(upstream_url=f"{provider.url}/deployments/d/?api-version=1", upstream_api_key="k"))
    assert httpx.post(f"{url}/v1/{path}?api-version=2&a=b", json=body_for(path), headers=ANA, timeout=120).is_success
    assert provider.paths == [f"/v1/deployments/d/{path}?api-version=1&a=b"]
    assert provider.headers[0]["x-api-key" if path == "messages" else "api-key"] == "k"


def test_each_protocol_can_have_its_own_upstream_and_a_key_goes_only_to_its_own(open_lt, serve, provider):
    own = {"upstream_messages_url": f"{provider.url}/a", "upstream_messages_api_key": "for-a"}
    own |= {"upstream_responses_url": f"{provider.url}/r"}
    url = serve(open_lt(upstream_url=provider.url, upstream_api_key="shared", **own))
    assert all(post(url, path).is_success for path in PATHS)
    assert provider.paths == ["/v1/chat/completions", "/v1/a/messages", "/v1/r/responses"]
    assert [each["Authorization"] for each in provider.headers] == ["Bearer shared", "Bearer for-a", None]
    models = httpx.get(f"{url}/v1/models", headers={"anthropic-version": "2023-06-01"}, timeout=120)
    assert models.json()["data"] == [{"id": "/v1/a/models"}]


@pytest.mark.parametrize("path", ["messages", "responses"])
def test_a_protocols_key_is_not_sent_to_the_shared_upstream(open_lt, serve, provider, path):
    assert post(serve(open_lt(upstream_url=provider.url, **{f"upstream_{path}_api_key": "own"})), path).is_success
    assert "own" not in " ".join(provider.headers[0].values())


@each_protocol
def test_a_step_that_is_too_large_is_excerpted_and_the_chat_goes_on(proxy_url, provider, path):
    files = {f"c{n}": "\n".join(f"line {line} of file {n}" for line in range(500 if n else 3)) for n in range(5)}
    if path == "messages":
        step = [assistant(list(map(tool_use, files))), user([tool_result(*each) for each in files.items()])]
    elif path == "responses":
        results = [{"type": "function_call_output", "call_id": id, "output": said} for id, said in files.items()]
        step = [*map(function_call, files), *results]
    else:
        results = [{"role": "tool", "tool_call_id": id, "content": said} for id, said in files.items()]
        step = [{"role": "assistant", **calls(*((id, "look", {}) for id in files))}, *results]
    history, headers = [user("Read the five files."), *step], ANA | {"X-Budget": "6000"}
    first = post(proxy_url, path, history, headers)
    assert "excerpted" in first.headers["X-Notices"]
    ends = ["Read the five files.", "line 1 of file 0", "line 0 of file 4", "line 499 of file 4", "are left out"]
    assert all(each in str(provider.requests[-1]) for each in ends)
    then = post(proxy_url, path, [*history, answered(path, "Answer 1."), user("Go on.")], headers)
    assert "compacted" not in then.headers.get("X-Notices", "")
    assert all(each.is_success and int(each.headers["X-Prompt-Tokens"]) <= 6000 for each in (first, then))


@each_protocol
def test_a_message_that_the_model_refused_as_too_long_does_not_block_the_next(proxy_url, provider, path):
    provider.script += ["Hello.", (400, {}, [b"{}"])]
    history, headers = [user("I keep bees."), answered(path, "Hello."), user("log " * 9000)], ANA | {"X-Budget": "4000"}
    post(proxy_url, path, history[:1], headers)
    assert "over the budget" in post(proxy_url, path, history, headers).headers["X-Notices"]
    assert all(each["content"] in str(provider.requests[-1]) for each in history)
    answer = post(proxy_url, path, [*history, user("Never mind.")], headers)
    assert int(answer.headers["X-Prompt-Tokens"]) <= 4000
    assert "Never mind." in str(provider.requests[-1])
