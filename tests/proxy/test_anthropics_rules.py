"""What Anthropic would refuse, or bill in full. The fake upstream holds each request to its rules."""

import base64
import zlib

import pytest

from longthread.language.tokens import token_counter
from longthread.proxy.protocols.messages import Messages
from longthread.proxy.protocols.responses import Responses
from tests.making import settle
from tests.proxy.fake_providers import callable_tools, signatures, text, thinking, tool_result, tool_use
from tests.proxy.said import assistant, sessions_of, user
from tests.proxy.test_every_protocol import ANA, post

SMALL = ANA | {"X-Budget": "3000"}
KEY = "The spare key is under the zanzibar pot."


class Run:
    """An agent that thinks before each step, and resends all of it."""

    def __init__(self, url, provider, **fields):
        self.url, self.provider, self.fields, self.history = url, provider, fields, []

    def step(self, content):
        number = len(self.history)
        self.provider.script.append([thinking(f"Thought {len(self.provider.requests)}."), tool_use(f"c{number}")])
        results = [tool_result(self.history[-1]["content"][-1]["id"], content)] if self.history else content
        answer = post(self.url, "messages", [*self.history, user(results)], SMALL, **self.fields)
        assert answer.status_code == 200, answer.text
        self.history += [user(results), assistant(answer.json()["content"])]
        return "compacted" in answer.headers.get("X-Notices", "")

    @property
    def thoughts(self):
        return sum(len(signatures(message["content"])) for message in self.provider.prompt)


def test_thinking_is_replayed_only_since_the_last_compaction(proxy_url, provider):
    (run := Run(proxy_url, provider)).step("Port the module.")
    since = compactions = 0
    for number in range(14):
        compacted = run.step(f"line {number} " * 120)
        since, compactions = 0 if compacted else since + 1, compactions + compacted
        assert (run.thoughts, provider.cache_hits[-1]) == (since, not compacted)
    assert compactions > 1


@pytest.mark.parametrize("change", ["recalled", "own", "system"])
def test_thinking_is_left_out_once_its_prefix_has_changed(memory, proxy_url, provider, change):
    memory.add("ana", "old", [user(KEY)])
    run = Run(proxy_url, provider)
    for said in ("Where is the spare key?", "A drawer.", "A shelf."):
        run.step(said)
    assert run.thoughts == 2
    if change == "recalled":
        memory.delete_session("ana", "old")
    elif change == "own":
        (session,) = sessions_of(memory).keys() - {"old"}
        memory.edit_message("ana", session, memory.messages("ana", session).items[2].id, "A box.")
    else:
        run.fields["system"] = "Be brief."
    run.step("A hook.")
    run.step("A mat.")
    assert run.thoughts == (2 if change == "own" else 1)


def test_a_side_request_loses_only_the_thinking_that_was_made_on_another_prompt(memory, proxy_url, provider):
    compact = text("CRITICAL: Respond with TEXT ONLY. Do NOT call any tools.")
    for asked, thoughts in (("Where is the spare key?", 1), ("Where did I put the spare key?", 0)):
        (run := Run(proxy_url, provider)).step(asked)
        assert post(proxy_url, "messages", [*run.history, user([tool_result("c0", "No."), compact])]).is_success
        assert run.thoughts == thoughts
        memory.add("ana", "old", [user(KEY)])


def test_the_prefix_holds_when_a_turn_comes_as_blocks_and_then_as_a_string(memory, proxy_url, provider):
    memory.add("ana", "old", [user(KEY), user("The boiler was serviced in March.")])
    settle(memory)
    history = []
    for said in ("Where is the spare key?", "When was the boiler serviced?", "Thanks."):
        answer = post(proxy_url, "messages", [*history, user([text(said, cache_control={"type": "ephemeral"})])])
        history += [user(said), assistant(answer.json()["content"])]
    assert "zanzibar" in str(provider.prompt)
    assert provider.cache_hits == [False, True, True]
    assert "cache_control" not in provider.requests[-1]


def test_a_thread_is_refused_by_name(proxy_url, provider):
    answer = post(proxy_url, "messages", thread={"type": "create"})
    assert (answer.status_code, answer.json()["error"]["field"], provider.requests) == (400, "thread", [])


def test_a_deferred_tool_counts_once_it_is_loaded_and_stays_callable(proxy_url, provider):
    tools = [{"name": f"t{n}", "description": "Does things. " * 100, "defer_loading": True} for n in range(40)]
    run = Run(proxy_url, provider, tools=[{"name": "look"}, *tools])
    assert not run.step("Find a tool.")
    assert not run.step([{"type": "tool_reference", "tool_name": "t7"}])
    for number in range(10):
        run.step(f"line {number} " * 120)
        assert callable_tools(provider.requests[-1]) == {"look", "t7"}
    assert "tool_reference'" not in str(provider.prompt)


def test_the_tools_that_a_search_loaded_stay_when_its_output_leaves_a_responses_prompt():
    found = {"type": "function", "name": "found", "defer_loading": True}
    search = {"type": "tool_search_call", "call_id": "a", "arguments": {}}
    items = [user("Go."), search, {"type": "tool_search_output", "call_id": "a", "tools": [found]}]
    adapter = Responses({"input": items, "tools": [{"type": "tool_search"}]})
    assert adapter.to_upstream(adapter.to_chat().messages)["tools"] == [{"type": "tool_search"}]
    assert adapter.to_upstream([user("Go.")])["tools"][1:] == [{"type": "function", "name": "found"}]


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("pages", [1, 12])
def test_a_pdf_counts_by_its_pages_in_every_protocol(pages, compressed):
    objects = b"<</Type /Pages>>" + b"<</Type/Page/Parent 1 0 R>>" * pages
    objects = b"<</Type /ObjStm>>\nstream\n" + zlib.compress(objects) + b"\nendstream" if compressed else objects
    data = base64.b64encode(b"%PDF-1.7\n" + objects).decode()
    document = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": data}}
    file = {"filename": "a.pdf", "file_data": f"data:application/pdf;base64,{data}"}
    for messages in (
        Messages({"messages": [user([document])]}).to_chat().messages,
        Responses({"input": [user([{"type": "input_file", **file}])]}).to_chat().messages,
        [user([{"type": "file", "file": file}])],
    ):
        assert 1500 * pages <= token_counter().messages(messages) <= 3000 * pages
