"""OpenAI, Anthropic, OpenManus, ShareGPT, LangChain, AutoGen and Agently."""

import base64
import json

import pytest

CHAT = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "hello"}]
SAID = [("user", "hi"), ("assistant", "hello")]
CALL = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": '{"q":1}'}}
IMAGE = base64.b64encode(bytes(range(256)) * 8).decode()


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(CHAT),
        json.dumps({"messages": CHAT}, indent=2),
        json.dumps([{"messages": CHAT}]),
        json.dumps([CHAT]),
        json.dumps({"data": CHAT}),
        json.dumps({"messages": CHAT}) + "\n" + json.dumps(CHAT),
        "\n".join(map(json.dumps, CHAT)),
        "\n".join(json.dumps(message, indent=2) for message in CHAT),
        json.dumps([{"Role": "Human", "Content": "hi"}, {"role": " AI ", "content": "hello"}]),
        f"```json\n{json.dumps(CHAT, indent=1)}\n```",
        "# exported\n" + "\n".join(map(json.dumps, CHAT)),
        "// edited\n[{role: 'user', content: 'hi'}, {role: 'assistant', content: 'hello'},]",
        "messages:\n- role: user\n  content: hi\n- role: assistant\n  content: hello\n",
    ],
)
def test_every_container_gives_the_same_session(store, text):
    store.take(CHAT)
    report = store.take(text)
    assert (store.said, report.sessions, report.added, report.failed) == (SAID, 1, 0, 0)


def test_own_ids_times_and_sessions_are_kept(store):
    first = {"role": "user", "content": "a", "id": 7, "created_at": "2023-01-02T03:04:05+08:00", "session_id": "x"}
    store.take_lines([first, {**CHAT[1], "session_id": "y/z"}, {**CHAT[1], "session_id": "x"}])
    assert [len(messages) for messages in store.sessions.values()] == [2, 1]
    assert (store.messages[0].id, store.times[0]) == ("7", "2023-01-02T03:04:05+08:00")
    assert "x" in store.sessions
    assert not any("/" in session for session in store.sessions)


def test_calls_of_every_kind(store):
    broken = {"id": "c2", "function": {"name": "f", "arguments": "{not json"}}
    custom = {"id": "c3", "type": "custom", "custom": {"name": "sql", "input": "select 1"}}
    store.take(
        [
            {"role": "assistant", "content": None, "tool_calls": [CALL, broken, custom]},
            {"role": "tool", "tool_call_id": "c1", "content": ""},
            {"role": "assistant", "function_call": {"name": "old", "arguments": "{}"}},
            {"role": "function", "name": "old", "content": "1"},
            {"role": "assistant", "content": None, "refusal": "No."},
        ]
    )
    assert store.said == [
        ("assistant", 'look({"q":1})\nf({not json)\nsql(select 1)'),
        ("tool", ""),
        ("assistant", "old({})"),
        ("function", "1"),
        ("assistant", "No."),
    ]


def test_encoded_files_are_not_stored_but_long_words_are(store):
    linked = [{"type": "text", "text": "see"}, {"type": "image_url", "image_url": {"url": "https://example.org/a"}}]
    inline = [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{IMAGE}"}}]
    contents = [linked, inline, f"![x](data:image/png;base64,{IMAGE})", f"got {IMAGE} back", "ACGT" * 999]
    store.take([{"role": "user", "content": content} for content in contents])
    expected = [linked, "[image]", "![x]([base64 data])", "got [base64 data] back", "ACGT" * 999]
    assert [message.content for message in store.messages] == expected


def test_a_request_log_is_one_conversation(store):
    history = [*CHAT, {"role": "user", "content": "hi"}]
    report = store.take_lines([{"model": "m", "id": f"req-{n}", "messages": history[:n]} for n in (1, 2, 3)])
    assert (report.sessions, report.added, report.duplicates) == (1, 3, 3)


def test_anthropic_results_are_split_from_the_users_words(store):
    thinking = {"type": "thinking", "thinking": "private", "signature": "s"}
    picture = {"type": "image", "source": {"type": "base64", "data": IMAGE}}
    results = [
        {"type": "text", "text": "and hurry"},
        {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "one"}, picture]},
        {"type": "tool_result", "tool_use_id": "b", "is_error": True},
    ]
    messages = [
        {"role": "assistant", "content": [thinking, {"type": "tool_use", "id": "a", "name": "f", "input": {}}]},
        {"role": "user", "content": results},
    ]
    report = store.take({"system": [{"type": "text", "text": "Be brief"}], "messages": messages})
    assert store.said == [
        ("system", "Be brief"),
        ("assistant", "f({})"),
        ("tool", "one\n[image]"),
        ("tool", ""),
        ("user", "and hurry"),
    ]
    assert report.left_out == {"reasoning": 1, "image, audio or file data": 1}


def test_openmanus_prompts_and_screenshots_are_left_out(store):
    output = "Observed output of cmd `browser` executed:\nopened"
    messages = [
        {"role": "tool", "content": output, "tool_call_id": "gone", "base64_image": IMAGE},
        {"role": "user", "content": "\nBased on user needs, proactively select the most appropriate tool."},
        {"role": "assistant", "content": "Done", "tool_calls": None, "name": None, "base64_image": None},
    ]
    assert store.take({"messages": messages, "max_messages": 100}).skipped == 1
    assert store.said == [("tool", "opened\n[image]"), ("assistant", "Done")]


def test_sharegpt(store):
    page = '<div class="markdown prose"><p>a &lt; b</p><pre><span>py</span><button>Copy code</button>x = 1</pre></div>'
    turns = [
        ("human", "2 / 2What is <b>?"),
        ("gpt", page),
        ("function_call", '{"name": "look", "arguments": {"q": 1}}'),
        ("observation", "found"),
    ]
    replies = {key: {"from": "gpt", "value": key} for key in ("chosen", "rejected")}
    store.take([{"id": "1", "conversations": [{"from": who, "value": what} for who, what in turns], **replies}])
    assert store.said == [
        ("user", "What is <b>?"),
        ("assistant", "a < b\n\n```\nx = 1\n```"),
        ("assistant", 'look({"q":1})'),
        ("tool", "found"),
        ("assistant", "chosen"),
    ]
    assert store.messages[3].tool_call_id == store.messages[2].tool_calls[0]["id"]


@pytest.mark.parametrize(
    "shape",
    [
        lambda kind, fields: {"type": kind.lower(), "data": fields},
        lambda kind, fields: {"type": kind.lower(), **fields},
        lambda kind, fields: {"lc": 1, "type": "constructor", "id": ["os", f"{kind}MessageChunk"], "kwargs": fields},
    ],
)
def test_langchain(store, shape):
    thrice = {
        "content": ["Looking", {"type": "tool_use", "id": "c1", "name": "look", "input": {"q": 1}}],
        "tool_calls": [{"id": "c1", "name": "look", "args": {"q": 1}}],
        "additional_kwargs": {"tool_calls": [CALL]},
    }
    items = [
        ("Human", {"content": "hi", "id": "h1"}),
        ("AI", thrice),
        ("Tool", {"content": "found", "tool_call_id": "c1"}),
        ("Remove", {"content": "", "id": "h1"}),
        ("Chat", {"content": "fine", "role": "user"}),
    ]
    store.take([shape(*item) for item in items])
    assert store.said == [("user", "hi"), ("assistant", 'Looking\nlook({"q":1})'), ("tool", "found"), ("user", "fine")]
    assert [message.id for message in store.messages] == ["h1", "at-2", "at-3", "at-5"]


def history(human, sent, received):
    reply = {"role": "tool", "content": "found", "tool_responses": [{"tool_call_id": "c1", "content": "found"}]}
    return [
        {"role": sent, "name": human, "content": "hi"},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        reply,
        {"role": received, "name": "helper", "content": "hello"},
    ]


WITH_TOOL = [SAID[0], ("assistant", 'look({"q":1})'), ("tool", "found"), SAID[1]]


def test_both_autogen_peers_give_one_chat_with_the_human_as_user(store):
    copies = {"<Agent at 0x1>": history("Maya", "assistant", "user"), "Maya": history("Maya", "user", "assistant")}
    report = store.take(copies)
    assert (store.said, report.duplicates) == (WITH_TOOL, 4)
    assert "--human" in report.notices[0]


@pytest.mark.parametrize(("name", "options"), [("user_proxy", {}), ("Maya", {"human": "maya"})])
def test_a_bare_autogen_history_follows_names(store, name, options):
    store.take(history(name, "assistant", "user"), **options)
    assert store.said == WITH_TOOL


EVENTS = [
    {"type": "TextMessage", "source": "user", "content": "hi"},
    {"type": "MemoryQueryEvent", "source": "helper", "content": [{"content": "recalled"}]},
    {"type": "ToolCallRequestEvent", "source": "helper", "content": [{"id": "c1", **CALL["function"]}]},
    {"type": "ToolCallExecutionEvent", "source": "helper", "content": [{"call_id": "c1", "content": "found"}]},
    {"type": "ToolCallSummaryMessage", "source": "helper", "content": "found"},
    {"type": "ModelClientStreamingChunkEvent", "source": "helper", "content": "hel"},
    {"type": "TextMessage", "source": "helper", "content": "hello"},
]
COPY = {"agent_state": {"llm_context": {"messages": [{"type": "UserMessage", "source": "user", "content": "hi"}]}}}


@pytest.mark.parametrize("saved", [EVENTS, {"agent_states": {"helper": COPY, "manager": {"message_thread": EVENTS}}}])
def test_autogen_events_and_team_state(store, saved):
    assert store.take(saved).sessions == 1
    assert store.said == WITH_TOOL


def test_agently_keeps_only_each_turns_own_input(store):
    first = "user:\n[INPUT]:\nhi\n\n[OUTPUT]:\nassistant:"
    past = f"user:\n[CHAT HISTORY]:\n[user]:{first}\n[assistant]:hello\n\n"
    prompts = [first, f"{past}[INPUT]:\ntea?\n\n[OUTPUT]:\nassistant:", f"{past}[问]:\n茶\n\n[答]:\nassistant:"]
    turns = [{"role": "user", "content": prompt} for prompt in prompts] + [{"role": "critic", "content": "fine"}]
    report = store.take({"id": "a1", "full_context": turns, "context_window": CHAT, "memo": None})
    assert store.said == [("user", "hi"), ("user", "tea?"), ("user", "茶"), ("assistant", "fine")]
    assert report.session_ids == ["agently-a1"]


def test_a_changed_message_fails_alone_when_the_file_names_its_session_and_ids(store):
    def log(*texts):
        return {"session_id": "s", "messages": [{"id": n, "role": "user", "content": t} for n, t in enumerate(texts)]}

    store.take(log("a", "b"))
    report = store.take(log("a", "edited", "c"))
    assert (report.added, report.duplicates, report.failed) == (1, 1, 1)
    assert [text for _, text in store.said] == ["a", "b", "c"]
    other = store.take(log("x", "y"))
    assert (other.added, other.failed, len(store.sessions)) == (2, 0, 2)
    assert other.session_ids[0] in other.notices[0]


def test_mending_a_bad_line_adds_only_that_line(store):
    store.take_lines([CHAT[0], {**CHAT[1], "created_at": "soon"}, CHAT[0]])
    report = store.take_lines([CHAT[0], CHAT[1], CHAT[0]])
    assert (report.added, report.duplicates, len(store.sessions)) == (1, 2, 1)


def test_one_session_for_everything(store):
    chats = [CHAT, [CHAT[0], {"role": "assistant", "content": "yes?"}], [{"role": "user", "content": "bye"}]]
    assert store.take(chats, session_id="all").session_ids == ["all"]
    assert [text for _, text in store.said] == ["hi", "hello", "yes?", "bye"]
    assert store.take(chats, session_id="all").added == 0
