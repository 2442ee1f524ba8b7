"""The proxy as the official client sees it."""

import json
import socket
import threading

import httpx
import openai
import pytest

from longthread.admin.keys import Keys
from longthread.language.frames import without_frames
from longthread.language.tokens import token_counter
from tests.proxy.upstream import calls, event

EVENTS = {"Content-Type": "text/event-stream"}
TOOLS = [{"type": "function", "function": {"name": "read", "description": "Read a file. " * 100, "parameters": {}}}]
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def lt(open_lt, upstream):
    return open_lt(upstream_url=upstream.url, upstream_api_key="for-upstream")


@pytest.fixture
def url(lt, serve):
    return serve(lt)


@pytest.fixture
def ask(url):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="for-longthread", max_retries=0) as client:

        def ask(messages, session="s", budget=32000, **options):
            headers = {"X-Session-Id": session, "X-Budget": str(budget)}
            options = {"model": "m", "user": "ana"} | options
            return client.chat.completions.create(messages=messages, extra_headers=headers, **options)

        yield ask


def stored(lt, session="s"):
    return [message.content for message in lt.messages("ana", session, limit=1000).items]


def as_sent(prompt):
    """Without the frames that were joined to the user's turns."""
    return [{**each, "content": each["content"] and without_frames(each["content"])} for each in prompt]


def post(url, key=None, headers=None, **body):
    headers = (headers or {}) | ({"Authorization": f"Bearer {key}"} if key else {})
    content = json.dumps({"model": "m", **body})
    return httpx.post(f"{url}/v1/chat/completions", content=content, headers=headers, timeout=120)


def test_what_was_said_in_one_session_is_recalled_in_another(lt, ask, upstream):
    ask([{"role": "user", "content": "备用钥匙在蓝色花盆下面。"}])
    system, asked = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "备用钥匙在哪里？"}
    answer = ask([system, asked], session="%E5%91%A8%E4%BA%94")

    assert answer.choices[0].message.content == "Answer 2."
    assert as_sent(upstream.prompt) == [system, asked]
    assert "蓝色花盆" in upstream.prompt[-1]["content"]
    assert stored(lt, "周五") == [asked["content"], "Answer 2."]


def test_parameters_and_images_pass_through_and_our_key_does_not(ask, upstream):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 100_000}}
    audio = {"type": "input_audio", "input_audio": {"data": "QUJD" * 100_000, "format": "wav"}}
    asked = {"role": "user", "content": [{"type": "text", "text": "What is this?"}, image, audio]}
    ask([asked], temperature=0, tools=TOOLS, extra_body={"top_k": 3, "vendor": {"a": [None]}})

    options = {"model": "m", "user": "ana", "temperature": 0, "tools": TOOLS, "top_k": 3, "vendor": {"a": [None]}}
    assert upstream.requests == [{"messages": [asked], **options}]
    assert upstream.headers[0]["Authorization"] == "Bearer for-upstream"
    assert "for-longthread" not in str(upstream.headers[0])


def test_an_upstream_alone_adds_no_call_of_the_memorys_own(lt, ask, upstream):
    ask([{"role": "user", "content": f"I live in Lyon, at number {n}."} for n in range(60)])
    lt.sessions.close("ana", "s")
    lt.wait("ana")
    assert lt.summaries.of_session("ana", "s")
    assert len(upstream.requests) == 1


@pytest.mark.parametrize(("path", "sent"), [(None, "Bearer for-llm"), ("/other", None)])
def test_the_llms_key_goes_only_to_the_llms_address(open_lt, serve, upstream, path, sent):
    memory = open_lt(llm_base_url=upstream.url, llm_api_key="for-llm", upstream_url=path and upstream.url + path)
    assert post(serve(memory), user="ana", messages=HELLO).status_code == 200
    assert upstream.headers[0]["Authorization"] == sent


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_loop_ends_with_its_results_whole_and_within_the_budget(lt, ask, upstream, stream):
    lt.add("ana", "old", [{"role": "user", "content": f"The file number {n} is about tides. " * 20} for n in range(60)])
    messages = [{"role": "system", "content": "Work."}, {"role": "user", "content": "Which file is about tides?"}]
    for step in range(12):
        made = calls((f"a{step}", "read", {"path": "潮"}), (f"b{step}", "read", {}))
        upstream.script.append(made)
        ask_again = ask(messages, budget=6000, tools=TOOLS, max_tokens=1000, stream=stream)
        if stream:
            assert [chunk.choices[0].finish_reason for chunk in ask_again][-1] == "tool_calls"
        counter = token_counter()
        assert counter.messages(upstream.prompt) + counter.count(json.dumps(TOOLS)) <= 6000
        assert upstream.prompt[0] == messages[0]
        assert as_sent(upstream.prompt)[-3 if step else -1 :] == messages[-3 if step else -1 :]
        assert str(as_sent(upstream.prompt)).count(messages[1]["content"]) == 1
        assert "is about tides. " in str(upstream.prompt)
        messages += [
            {"role": "assistant", **made},
            {"role": "tool", "tool_call_id": f"a{step}", "content": f"line {step} " * 600},
            {"role": "tool", "tool_call_id": f"b{step}", "content": "empty"},
        ]
    kept = lt.messages("ana", "s").items
    assert [message.body() for message in kept] == messages[1:-2]


def test_a_stream_is_passed_on_as_it_comes_and_stored_whole(lt, ask, upstream):
    seen = threading.Event()

    def pieces():
        yield b": keep-alive\r\n\r\n" + event({"content": "你"}) + event({"content": "other"}, index=1)
        assert seen.wait(20)
        yield from (bytes([byte]) for byte in event({"content": "好"}, "stop"))

    upstream.script.append((200, EVENTS, pieces()))
    stream = ask(HELLO, stream=True)
    assert next(stream).choices[0].delta.content == "你"
    seen.set()
    assert [chunk.choices[0].delta.content for chunk in stream] == ["other", "好"]
    assert stored(lt) == ["Hello", "你好"]


@pytest.mark.parametrize(
    ("headers", "ending"),
    [
        ({}, b""),
        ({}, b'data: {"choi'),
        ({"Content-Length": "9999"}, b""),
        ({}, b'data: {"error": {"message": "overloaded"}}\n\ndata: [DONE]\n\n'),
    ],
)
def test_a_broken_stream_is_an_error_and_is_not_stored(lt, ask, upstream, headers, ending):
    upstream.script.append((200, EVENTS | headers, [event({"content": "Half an"}), ending]))
    with pytest.raises(openai.APIError, match=r"broke off|overloaded"):
        list(ask(HELLO, stream=True))
    assert stored(lt) == ["Hello"]
    ask(HELLO)
    assert stored(lt) == ["Hello", "Answer 2."]


def test_a_client_that_hangs_up_stops_the_model(lt, ask, upstream):
    stopped = threading.Event()

    def endless():
        try:
            while not stopped.wait(0.01):
                yield event({"content": "and "})
        finally:
            stopped.set()

    upstream.script.append(lambda _: (200, EVENTS, endless()))
    with ask(HELLO, stream=True) as stream:
        next(stream)
    assert stopped.wait(20)
    assert stored(lt) == ["Hello"]


def test_upstream_errors_keep_their_status_body_and_retry_after(lt, ask, upstream):
    for status, stream in [(400, False), (401, True), (429, False), (500, True)]:
        upstream.script.append((status, {"Retry-After": "7", "Set-Cookie": "a=b"}, [b'{"error": {"code": "theirs"}}']))
        with pytest.raises(openai.APIStatusError) as raised:
            ask(HELLO, stream=stream)
        response = raised.value.response
        assert (response.status_code, raised.value.code, response.headers["retry-after"]) == (status, "theirs", "7")
        assert "set-cookie" not in response.headers
    assert stored(lt) == ["Hello"]
    assert not any(headers["Cookie"] for headers in upstream.headers)


def test_an_upstream_that_is_missing_or_down_is_named(open_lt, serve):
    unset = open_lt("unset")
    answer = post(serve(unset), user="ana", messages=HELLO)
    assert (answer.status_code, unset.status("ana").messages) == (503, 0)
    assert "LONGTHREAD_UPSTREAM_URL" in answer.text
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        down = open_lt("down", upstream_url=f"http://127.0.0.1:{deaf.getsockname()[1]}")
        assert post(serve(down), user="ana", messages=HELLO).status_code == 502


def test_a_replys_limit_does_not_come_out_of_the_budget(ask, upstream):
    for limit in ("max_tokens", "max_completion_tokens"):
        ask(HELLO, **{limit: 32_000})
        assert (upstream.prompt, upstream.requests[-1][limit]) == (HELLO, 32_000)


def test_what_cannot_be_cut_overruns_the_budget_with_a_notice(url, upstream):
    answer = post(url, headers={"X-Budget": "300"}, user="ana", messages=HELLO, tools=TOOLS)
    assert "over the budget of 300" in answer.headers["X-Notices"]
    assert upstream.prompt == HELLO


def test_a_callers_mistake_names_its_field(lt, url):
    for field, mistake in [
        ("user", {"user": None}),
        ("user", {"user": "a\nb"}),
        ("messages", {"messages": []}),
        ("messages[0].role", {"messages": [{"content": "x"}]}),
        ("messages[1].content", {"messages": [*HELLO, {"role": "user", "content": 5}]}),
        ("body", {"temperature": float("nan")}),
        ("X-Session-Id", {"headers": {"X-Session-Id": "%ff"}}),
    ]:
        answer = post(url, **{"user": "ana", "messages": HELLO, **mistake})
        assert (answer.status_code, answer.json()["error"]["field"]) == (422, field)
    assert lt.status("ana").messages == 0


def test_unusual_requests_reach_the_model_as_sent(url, upstream):
    system, half = {"role": "system", "content": "x"}, {"role": "assistant", "content": "Once upon"}
    odd = {"role": "user", "content": "\ud800 \x00 <|endoftext|>"}
    for number, messages in enumerate([[system], [*HELLO, half], [odd, system], [{**odd, "content": ""}]]):
        assert post(url, user=f"u{number}", messages=messages).status_code == 200
        assert upstream.prompt == messages


def test_keys_decide_the_user_and_the_tenant(lt, serve):
    keys = Keys.of(lt)
    (anas, _), (reader, _) = keys.create("acme", user_id="ana"), keys.create("acme", read_only=True)
    url = serve(lt)
    assert post(url, user="ana", messages=HELLO).status_code == 401
    assert post(url, anas, user="bo", messages=HELLO).status_code == 403
    assert post(url, reader, user="ana", messages=HELLO).status_code == 403
    session = post(url, anas, messages=HELLO).headers["X-Session-Id"]
    assert stored(lt.for_tenant("acme"), session) == ["Hello", "Answer 1."]
    assert lt.status("ana").messages == 0
    assert httpx.get(f"{url}/v1/models", headers={"Authorization": f"Bearer {reader}"}, timeout=120).json()["data"] == [
        {"id": "/v1/models"}
    ]


def test_a_reply_does_not_bring_back_a_user_deleted_meanwhile(lt, ask, upstream):
    upstream.script.append(lambda _: lt.delete_user("ana") and "Too late.")
    assert ask(HELLO).choices[0].message.content == "Too late."
    assert lt.users().items == []
