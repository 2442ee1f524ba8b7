"""Requests and responses of Gemini, OpenAI and Anthropic."""

import pytest

SAID = [("system", "Be brief"), ("user", "hi"), ("assistant", "hello")]
HI = {"role": "user", "content": "hi"}
GEMINI = {"systemInstruction": {"parts": [{"text": "Be brief"}]}, "contents": [{"parts": [{"text": "hi"}]}]}
CANDIDATES = {
    "candidates": [{"content": {"role": "model", "parts": [{"text": "hm", "thought": True}, {"text": "hello"}]}}]
}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "hm"}]}
HELLO = {"type": "message", "id": "m", "role": "assistant", "content": [{"type": "output_text", "text": "hello"}]}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "w", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "c", "output": "rain"}
CHAT = {"messages": [{"role": "system", "content": "Be brief"}, HI]}
CHOICES = {"choices": [{"message": {"role": "assistant", "content": "hello", "reasoning_content": "hm"}}]}


@pytest.mark.parametrize(
    "record",
    [
        {"request": GEMINI, "response": CANDIDATES},
        {"contents": "hi", "config": {"system_instruction": "Be brief"}, **CANDIDATES},
        {"model": "m", "instructions": "Be brief", "input": [HI, REASONING, HELLO]},
        {"request": {"instructions": "Be brief", "input": "hi"}, "response": {"output": [REASONING, HELLO]}},
        {"request": {"body": CHAT}, "response": {"status_code": 200, "body": CHOICES}},
        {**CHAT, "response": "hello"},
        {"request": {"system": "Be brief", "messages": [HI]}, "response": {**HELLO, "content": [{"text": "hello"}]}},
    ],
)
def test_every_api_gives_the_same_chat(store, record):
    report = store.take(record)
    assert (store.said, report.failed, store.take(record).added) == (SAID, 0, 0)


def test_a_bare_list_of_items(store):
    hosted = {"type": "mcp_call", "id": "mcp_1", "name": "ask", "arguments": "{}", "output": "sun"}
    image = {"type": "image_generation_call", "id": "ig_1", "result": "QUJD"}
    items = [HI, REASONING, {**CALL, "id": "__fake_id__"}, OUTPUT, hosted, image, {**HELLO, "id": "__fake_id__"}]
    assert store.take(items).failed == 0
    assert [text for _, text in store.said] == [
        "hi",
        "w({})",
        "rain",
        "ask({})",
        "sun",
        "image_generation({})",
        "hello",
    ]
    assert [message.tool_call_id for message in store.messages if message.role == "tool"] == ["c", "mcp_1"]


def call(own, day, asked, answer, **request):
    response = {"id": own, "created_at": 1741078800 + day * 86_400, "output": answer}
    return {"request": {"model": "m", "input": asked, **request}, "response": response}


CHAIN = [
    call("r1", 0, "hi", [REASONING, CALL]),
    call("r2", 0, "bye", [HELLO]),
    call("r3", 1, [OUTPUT], [HELLO], previous_response_id="r1"),
]
RESENT = [*CHAIN[:2], call("r3", 1, [HI, {**CALL, "id": None}, OUTPUT], [HELLO])]


@pytest.mark.parametrize("log", [CHAIN, RESENT], ids=["linked", "sent again"])
def test_calls_that_continue_each_other_are_one_session(store, log):
    store.take_lines(log[:2])
    report = store.take_lines(log)
    assert (report.sessions, report.added, report.failed) == (2, 2, 0)
    assert [text for _, text in store.said] == ["hi", "w({})", "rain", "hello", "bye", "hello"]
    assert [time[:10] for time in store.times[:4]] == ["2025-03-04"] * 2 + ["2025-03-05"] * 2


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"request": GEMINI, "response": {"reply": "hello"}}, "the response is of an unknown shape (its keys: reply)"),
        ({"prompt": "hi", **CHOICES}, "the request is of an unknown shape"),
        ({"model": "embedder", "input": "hi"}, "unknown shape"),
    ],
)
def test_half_a_call_is_not_passed_off_as_the_whole(store, record, cause):
    (failure,) = store.take(record).failures
    assert cause in failure.reason
