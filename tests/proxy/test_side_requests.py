"""The requests that clients make for themselves, in the shapes that the real programs send, shortened."""

import json

import pytest

from longthread.records.native import without
from tests.making import settle
from tests.proxy.fake_providers import function_call, text, tool_result, tool_use
from tests.proxy.said import assistant, sessions_of, user
from tests.proxy.test_erased_history import erase_message
from tests.proxy.test_every_protocol import ANA, answered, body_for, post

CHAT = [user("I live in Lyon. Where is my spare key?"), assistant("I do not know.")]
QUOTED = "<chat_history>\nUSER: I live in Lyon. Where is my spare key?\n</chat_history>"
BILLING = text("x-anthropic-billing-header: cc_version=2.1.358.81b; cc_entrypoint=cli;")
CLAUDE_CODE = {"system": [BILLING], "tools": [{"name": "Read", "input_schema": {}}]}
COMPACT = text("CRITICAL: Respond with TEXT ONLY. Do NOT call any tools.\n\n- Do NOT use Read")
SEARCH = {"system": [BILLING], "tools": [{"type": "web_search_20250305", "name": "web_search"}]}


def codex(**turn):
    return {"x-codex-turn-metadata": json.dumps({"request_kind": "turn", "thread_source": "user", **turn})}


SIDE_REQUESTS = [
    ("messages", [user("<session>Where is my spare key?</session>")], {}, {"system": [BILLING], "tools": []}),
    ("messages", [user("quota")], {"User-Agent": "claude-cli/2.1.358 (external, cli)"}, {}),
    ("messages", [user("Perform a web search for the query: spare key")], {}, SEARCH),
    ("messages", CHAT[:1], {}, {"system": "You are a security monitor for autonomous AI coding agents."}),
    ("messages", [*CHAT, user([COMPACT])], {}, CLAUDE_CODE),
    ("messages", [CHAT[0], assistant([tool_use("a")]), user([tool_result("a", "No."), COMPACT])], {}, CLAUDE_CODE),
    ("messages", [*CHAT, user("[SUGGESTION MODE: Suggest what the user might naturally type next")], {}, CLAUDE_CODE),
    ("messages", [*CHAT, user("Sum up.")], {"x-claude-code-request-class": "compaction"}, CLAUDE_CODE),
    ("responses", [*CHAT[:1], user("Sum up.")], codex(request_kind="compaction"), {}),
    ("responses", CHAT[:1], {}, {"client_metadata": codex(thread_source="thread_title")}),
    ("responses", CHAT[:1], {"x-openai-subagent": "guardian"}, {}),
    ("chat/completions", [user(f"### Task:\nGenerate a concise title.\n### Chat History:\n{QUOTED}")], {}, {}),
    ("chat/completions", CHAT[:1], {"X-OpenWebUI-Chat-Id": "temporary:abc"}, {}),
]
TURNS = [
    ("messages", [user("Where is my spare key?")], {}, CLAUDE_CODE),
    ("messages", [user("Where is my spare key?")], {}, {"system": [BILLING], "context_management": {"edits": []}}),
    ("responses", [user("Where is my spare key?")], codex(), {}),
    ("responses", [user("Where is my spare key?")], {"x-codex-turn-metadata": "{", "X-Memory": ""}, {}),
    (
        "chat/completions",
        [user("### Task:\nRespond to the query.\n<context></context>\nWhere is my spare key?")],
        {},
        {},
    ),
    ("chat/completions", [user("Why does it say [SUGGESTION MODE: here? And where is my spare key?")], {}, {}),
]


def test_a_side_request_is_relayed_untouched_and_a_turn_is_not(memory, proxy_url, provider):
    memory.add("ana", "old", [user("My spare key is under the zanzibar pot.")])
    settle(memory)
    for path, said, headers, fields in SIDE_REQUESTS:
        assert post(proxy_url, path, said, ANA | headers, **fields).is_success
        assert (provider.requests[-1], list(sessions_of(memory))) == (body_for(path, said, **fields), ["old"])
    for number, (path, said, headers, fields) in enumerate(TURNS):
        assert post(proxy_url, path, said, ANA | headers | {"X-Session-Id": f"s{number}"}, **fields).is_success
        assert len(sessions_of(memory)[f"s{number}"]) == 2


@pytest.mark.parametrize("how", ["hide", "edit", "erase", "erase the user"])
@pytest.mark.parametrize("path", ["messages", "responses"])
def test_a_request_for_a_summary_lacks_what_was_erased_or_hidden(memory, proxy_url, provider, path, how):
    call, result = assistant([tool_use("a", to="12 Quokkaford Lane")]), user([tool_result("a", "Sent.")])
    if path == "responses":
        call = without(function_call("a", to="12 Quokkaford Lane"), "id")
        result = {"type": "function_call_output", "call_id": "a", "output": "Sent."}
    history = [user("My address is 12 Quokkaford Lane."), answered(path, "Noted."), user("Send the parcel.")]
    history += [call, result, answered(path, "It is on its way.")]
    history += [user("Please forget my address." if how == "hide" else "Thanks.")]
    assert post(proxy_url, path, history).is_success
    settle(memory)
    if how == "edit":
        (session,) = sessions_of(memory)
        memory.edit_message("ana", session, memory.messages("ana", session).items[0].id, "My address is private.")
    if how in ("edit", "erase"):
        erase_message(memory, "Quokkaford")
    elif how == "erase the user":
        memory.delete_user("ana")
    before = sessions_of(memory)
    assert post(proxy_url, path, [*history, answered(path, "Answer 1."), user(COMPACT["text"])]).is_success
    sent = json.dumps(provider.requests[-1])
    assert ("Quokkaford" in sent, "parcel" in sent, "CRITICAL" in sent) == (False, how != "erase the user", True)
    assert sessions_of(memory) == before


def test_an_agents_own_summary_says_nothing_about_the_user(memory, proxy_url):
    summary = "This session is being continued from a previous conversation that ran out of context.\n\nI live in Lyon."
    post(proxy_url, "messages", [user([text("<system-reminder>A note.</system-reminder>"), text(summary)])])
    settle(memory)
    assert (memory.status("ana").messages, memory.memories.list("ana").items) == (2, [])


@pytest.mark.parametrize(("headers", "named"), [({}, "webui"), (ANA, "ana")])
def test_open_webui_names_its_user_from_docker(memory, proxy_url, headers, named):
    headers = headers | {"X-OpenWebUI-User-Id": "webui", "Host": "host.docker.internal:8765"}
    assert post(proxy_url, "chat/completions", headers=headers, user="body").is_success
    assert memory.users().items == [named]
