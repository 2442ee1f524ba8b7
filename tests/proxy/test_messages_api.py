"""Anthropic's Messages API, as the official client sees it."""

import copy
import json

import anthropic
import httpx
import pytest

from longthread.admin.keys import Keys
from tests.proxy.fake_providers import EVENTS, SEAL, named_event, text, thinking, tool_result, tool_use
from tests.proxy.said import assistant, only_session, sessions_of, user

MARK = {"cache_control": {"type": "ephemeral"}}
TOOLS = [{"name": "look", "input_schema": {"type": "object"}}]
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QUJD" * 100_000}}
PDF = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "REVG" * 100_000}}


def ask(claude, messages, stream=False, **options):
    """The answer's blocks, as a client sends them back."""
    options = {"model": "m", "max_tokens": 500, "messages": messages, **options}
    if not stream:
        return [block.to_dict() for block in claude.messages.create(**options).content]
    with claude.messages.stream(**options) as events:
        return [block.to_dict(exclude_none=True) for block in events.get_final_message().content]


@pytest.mark.parametrize("stream", [False, True])
def test_a_thinking_tool_loop_reaches_the_model_as_sent_and_is_stored_once(memory, claude, provider, stream):
    page = {"type": "web_search_result", "url": "https://tides.example", "title": "Tides", "encrypted_content": SEAL}
    cited = {"type": "web_search_result_location", "url": page["url"], "cited_text": "Low", "encrypted_index": SEAL}
    searched = [
        {"type": "redacted_thinking", "data": SEAL},
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "tide"}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [page]},
        text("Low tide.", citations=[cited]),
        tool_use("c"),
    ]
    provider.script += [[thinking("Hm."), text("Looking."), tool_use("a", path="潮"), tool_use("b")], searched]
    results = [tool_result("a", [text("a heron"), IMAGE]), tool_result("b", "no such file", is_error=True)]
    messages = []
    for turn in ([text("Check the tide."), IMAGE, PDF], results, [tool_result("c", "calm"), text("And the wind?")]):
        messages.append(user(turn))
        answer = ask(claude, messages, stream, system="Be brief.", tools=TOOLS, extra_body={"vendor": [None]})
        sent = provider.requests[-1]
        assert (sent["system"], sent["tools"], sent["vendor"]) == ("Be brief.", TOOLS, [None])
        assert sent["messages"][-1] == messages[-1]
        if turn is results:
            assert sent["messages"] == messages
        messages.append(assistant(answer))
    assert only_session(memory) == [
        "Check the tide.\n[image]\n[document]",
        'Looking.\nlook({"path":"潮"})\nlook({})',
        "a heron\n[image]",
        "no such file",
        "Low tide.\nlook({})",
        "calm",
        "And the wind?",
        "Answer 3.",
    ]
    (session,) = sessions_of(memory)
    assert memory.messages("ana", session).items[4].body()["x_anthropic"]["layout"][:3] == searched[:3]


def test_a_turn_that_the_model_paused_twice_keeps_all_its_blocks(claude, provider):
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "tide"}}
    found = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
    provider.script += [[thinking("Hm."), search], [found, text("Nothing yet."), search | {"id": "srvtoolu_2"}]]
    messages = [user("Check the tide.")]
    for _ in range(3):
        answer = ask(claude, messages)
        assert provider.requests[-1]["messages"] == messages
        messages.append(assistant(answer))


def test_cache_markers_move_with_the_client_and_are_never_stored(memory, claude, provider):
    memory.add("ana", "old", [user("The spare key is under the blue pot.")])
    memory.wait("ana")
    system, tools = [text("You are an agent."), text("Be brief.", **MARK)], [TOOLS[0] | MARK]
    provider.script += ["Hello.", [tool_use("a")]]
    messages = []
    for turn in ([text("Hi")], [text("Where is the spare key?")], [tool_result("a", "nothing")]):
        messages.append(user(turn))
        marked = copy.deepcopy(messages)
        for message in marked[::2]:  # more than the provider allows, at the third turn
            message["content"][-1] |= MARK
        messages.append(assistant(ask(claude, marked, system=system, tools=tools)))
        sent = provider.requests[-1]
        assert (sent["system"], sent["tools"]) == (system, tools)
        assert sent["messages"][-1]["content"][-1] == turn[-1] | MARK
    assert "blue pot" in str(provider.requests[1])
    assert memory.status("ana").messages == 1 + 6
    assert "cache_control" not in str(memory.export_user("ana"))


def test_a_later_system_message_never_opens_the_messages(claude, provider):
    messages, system = [], [text("Be brief.", **MARK)]
    for turn in range(3):
        messages += [user("Go on."), {"role": "system", "content": [text(f"Rule {turn}.")], "output_config": {"a": 1}}]
        messages.append(assistant(ask(claude, messages, system=system)))
        sent = provider.requests[-1]
        assert (sent["system"], sent["messages"][-1]) == (system, messages[-2])
        assert [str(sent).count(f"Rule {each}.") for each in range(turn + 1)] == [1] * (turn + 1)


def test_anthropics_headers_and_the_query_are_relayed_and_our_key_is_not(claude, provider):
    options = {"betas": ["one-2026", "two-2026"], "extra_query": {"beta": "true"}}
    claude.beta.messages.create(model="m", max_tokens=9, messages=[user("Hi")], **options)
    headers = provider.headers[0]
    assert provider.paths == ["/v1/messages?beta=true"]
    assert headers["anthropic-version"] == claude.default_headers["anthropic-version"]
    assert headers["anthropic-beta"] == "one-2026,two-2026"
    assert headers["x-api-key"] == "for-upstream"
    assert "for-longthread" not in str(headers)
    assert "ana" not in headers.values()


def test_claude_codes_sessions_are_one_user_unless_a_key_names_another(memory, proxy_url, provider):
    def send(key, user_id):
        limit = {} if user_id == "bo" else {"max_tokens": 128_000, "stream": True}  # as Claude Code asks
        with anthropic.Anthropic(base_url=proxy_url, api_key=key, max_retries=0) as client:
            ask(client, [user(f"Hello {len(provider.requests)}")], metadata={"user_id": user_id}, **limit)
        assert provider.requests[-1]["metadata"] == {"user_id": user_id}

    ids = [
        json.dumps({"device_id": "ab12", "account_uuid": account, "session_id": account + "1"}) for account in ("", "e")
    ]
    for user_id in (*ids, "user_ab12_account__session_57a121ec-f78c", "bo"):
        send("none", user_id)
    assert memory.users().items == ["claude-code-ab12", "bo"]
    send(Keys.of(memory).create(user_id="ana")[0], ids[0])
    assert memory.status("ana").messages == 2


def test_counting_tokens_needs_no_user_and_stores_nothing(memory, proxy_url, provider):
    messages = [user([text("word " * 100), IMAGE]), assistant([thinking("Hm."), text("Yes.")]), user("More")]
    with anthropic.Anthropic(base_url=proxy_url, api_key="none", max_retries=0) as client:
        counted = client.messages.count_tokens(model="m", messages=messages, tools=TOOLS).input_tokens
    assert counted == 77
    assert provider.requests == [{"model": "m", "messages": messages, "tools": TOOLS}]
    assert memory.users().items == []


@pytest.mark.parametrize("ending", [b"", named_event("error", error={"type": "overloaded_error", "message": "busy"})])
def test_a_broken_stream_is_an_error_and_is_not_stored(memory, claude, provider, ending):
    started = named_event("content_block_start", index=0, content_block=text("Half an"))
    provider.script.append((200, EVENTS, [started, ending]))
    with pytest.raises(anthropic.APIStatusError, match="busy" if ending else "broke off"):
        list(claude.messages.create(model="m", max_tokens=9, messages=[user("Hi")], stream=True))
    assert only_session(memory) == ["Hi"]


def test_a_callers_mistake_names_its_field(memory, proxy_url):
    for field, mistake in [
        ("metadata.user_id", {"metadata": {}}),
        ("messages", {"messages": []}),
        ("messages[0].role", {"messages": [{"role": "tool", "content": "x"}]}),
        ("messages[0].content", {"messages": [{"role": "user"}]}),
        ("messages[0].content[0].id", {"messages": [assistant([{"type": "tool_use", "name": "x"}])]}),
        ("messages[0].content[0].content[0]", {"messages": [user([tool_result("a", [5])])]}),
        ("system.content[0].text", {"system": [{"type": "text"}]}),
    ]:
        body = {"model": "m", "max_tokens": 9, "metadata": {"user_id": "ana"}, "messages": [user("Hi")], **mistake}
        answer = httpx.post(f"{proxy_url}/v1/messages", json=body, timeout=120)
        assert (answer.status_code, answer.json()["error"]["field"]) == (400, field)
    assert memory.users().items == []
