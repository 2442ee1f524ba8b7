"""Whatever a file's shape, it is read rightly or refused by name."""

import io
import json
import os

import pytest

from longthread.errors import InvalidInputError
from longthread.importer.run import import_files
from tests.importer.test_sources import PLAIN, zipped

ASKED = {"role": "user", "content": "hi"}
LINE = {"sessionId": "s", "uuid": "u", "parentUuid": None, "type": "user"}
UNREADABLE = {
    "tree of another app": {"mapping": {"1": {"message": {"said": "hi"}}}, "current_node": "1"},
    "tree with new content": {"mapping": {"1": {"message": {"author": {}, "content": {"content_type": "new"}}}}},
    "sender with a body": {"uuid": "a", "chat_messages": [{"sender": "human", "body": "hi"}]},
    "sender with an empty text": {"chat_messages": [{"sender": "human", "text": "", "body": "hi"}]},
    "lines with parts": [{**LINE, "type": "system"}, {**LINE, "message": {"parts": [{"text": "hi"}]}}],
    "lines of a new type": [{**LINE, "type": "turn", "text": "hi"}],
    "header and turns": [{"id": "a", "timestamp": 1741078800}, {"who": "me", "text": "hi"}],
    "items of a new type": [{"type": "response_item", "payload": {"type": "utterance", "text": "hi"}}],
    "record type": [{"record_type": "chat", "text": "hi"}],
    "empty list beside the chat": {"messages": [], "turns": [{"text": "hi"}]},
    "object as content": [{"role": "user", "content": {"kind": "plain", "lines": ["hi"]}}],
    "only unknown blocks": [{"role": "user", "content": [{"type": "rich", "spans": ["hi"]}]}],
    "agent with a memory": {"id": "a", "created_at": 1, "memory": "Terse", "turns": [{"text": "hi"}]},
    "only events": [{"type": "NewEvent", "source": "user", "content": "hi"}],
}


@pytest.mark.parametrize("shape", UNREADABLE)
def test_text_that_gives_no_message_fails_beside_a_good_file(store, tmp_path, shape):
    files = {"good.json": PLAIN, "odd.json": json.dumps(UNREADABLE[shape]).encode()}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    for report in (import_files(store, "u", tmp_path), store.take(zipped(files), "all.zip")):
        assert {failure.file.rpartition("/")[2] for failure in report.failures} == {"odd.json"}
    assert store.said == [("user", "hi")]


def test_files_in_which_nothing_was_said_are_skipped(store):
    note = {**LINE, "isMeta": True, "message": {"content": "Caveat"}}
    files = {"a.json": PLAIN, "b.json": [], "c.jsonl": note, "d.jsonl": b"", "NOTES.md": b"# User\nLikes tea."}
    report = store.take(zipped(files), "all.zip")
    assert (report.added, report.failed, len(report.skipped_files)) == (1, 0, 4)


TABLE = "| Author | Text |\n|---|---|\n| Homer | Odyssey |\n"


@pytest.mark.parametrize("name", ["chat.md", "chat.txt", "logs.json"])
@pytest.mark.parametrize(
    "text",
    [
        f"## User\n\nList one.\n\n## Assistant\n\n{TABLE}\n## User\n\nThanks.\n",
        "You said:\nList one.\nChatGPT said:\nauthor,text\nHomer,Odyssey\n",
        "**用户**：你好\n\n**助手**：你好\n",
        "[04/03/2025, 09:00:01] Pia: hi\n[04/03/2025, 09:00:05] Rune: hello\n",
        json.dumps({"log": [{"author": "user", "said": "hi"}, {"author": "bot", "said": "hello"}]}),
    ],
    ids=["markdown", "copied page", "chinese", "messenger", "json"],
)
def test_a_chat_that_no_reader_takes_fails_under_any_name(store, name, text):
    (failure,) = store.take(zipped({"a.json": PLAIN, name: text.encode()}), "all.zip").failures
    assert (failure.file, store.said) == (f"all.zip/{name}", [("user", "hi")])


def test_a_markdown_table_is_a_chat_only_if_it_is_the_whole_file(store):
    assert (store.take(f"# Epics\n\n{TABLE}\nRead them all.\n", "a.md").failed, store.said) == (1, [])
    assert (store.take(f"# Chat\n\n{TABLE}", "a.md").failed, store.said) == (0, [("user", "Odyssey")])


@pytest.mark.parametrize(
    ("block", "named"),
    [
        ({"type": "widget", "data": "QUJD"}, "block of type widget"),
        ({"hologram": {"data": "QUJD"}}, "block with the keys hologram"),
        ([{"type": "poll_result", "votes": "QUJD"}], "block of type poll_result"),
        ({"type": "think", "text": "QUJD"}, "reasoning"),
        ({"text": "QUJD", "thought": True}, "reasoning"),
        ({"reasoningContent": {"reasoningText": {"text": "QUJD"}}}, "reasoning"),
    ],
)
def test_an_unknown_block_is_named_and_the_text_around_it_is_kept(store, block, named):
    report = store.take([{"role": "assistant", "content": ["one", block, {"type": "text", "text": {"value": "two"}}]}])
    assert (store.said, report.left_out, report.failed) == ([("assistant", "one\ntwo")], {named: 1}, 0)


@pytest.mark.parametrize("reply", [{"said": "hello"}, {"content": "", "versions": [{"text": "hello"}]}])
def test_a_reply_in_an_unknown_field_fails(store, reply):
    (failure,) = store.take([ASKED, {"role": "assistant", **reply}]).failures
    assert list(reply)[-1] in failure.reason


@pytest.mark.parametrize(
    ("call", "role", "result"),
    [
        (
            {"functionCall": {"name": "look", "args": {"q": 1}}, "thoughtSignature": "QUJD"},
            "user",
            {"functionResponse": {"name": "look", "response": {"output": "found"}}},
        ),
        (
            {"text": None, "function_call": {"id": None, "name": "look", "args": {"q": 1}}},
            "function",
            {"text": None, "function_response": {"name": "look", "response": {"result": "found"}}},
        ),
        (
            {"toolUse": {"toolUseId": "c", "name": "look", "input": {"q": 1}}},
            "user",
            {"toolResult": {"toolUseId": "c", "content": [{"text": "found"}]}},
        ),
        (
            {"type": "tool-call", "toolCallId": "c", "toolName": "look", "input": {"q": 1}},
            "tool",
            {"type": "tool-result", "toolCallId": "c", "output": {"type": "text", "value": "found"}},
        ),
        (
            {"tool_call": {"tool_name": "look", "arguments": {"q": 1}, "id": "c"}},
            "tool",
            {"tool_call_result": {"result": "found", "origin": {"id": "c"}}},
        ),
    ],
    ids=["gemini", "gemini in python", "bedrock", "vercel", "haystack"],
)
def test_calls_and_results_in_other_spellings(store, call, role, result):
    store.take([{"role": "model", "parts": [call]}, {"role": role, "parts": [result]}])
    assert store.said == [("assistant", 'look({"q":1})'), ("tool", "found")]
    assert store.messages[1].tool_call_id == store.messages[0].tool_calls[0]["id"]


def test_results_without_ids_find_their_calls_by_name(store):
    calls = [{"functionCall": {"name": name}} for name in "aab"]
    results = [{"functionResponse": {"name": name, "response": {"x": 1, "y": 2}}} for name in "baa"]
    store.take([{"role": "model", "parts": calls}, {"role": "user", "parts": results}])
    assert [(m.tool_call_id, m.content) for m in store.messages[1:]] == [(f"call-{n}", '{"x":1,"y":2}') for n in "201"]


def test_a_tools_data_stays_json(store):
    store.take([{"role": "tool", "content": {"degrees": 3}}])
    assert store.said == [("tool", '{"degrees":3}')]


def test_a_file_that_a_tool_returns_is_not_stored(store):
    store.take([{"role": "tool", "content": [{"blob": "QUJD", "mimeType": "image/png"}]}])
    assert store.said == [("tool", "[image]")]


@pytest.mark.parametrize("step", [1, -1])
def test_a_page_of_openais_api_is_read_oldest_first(store, step):
    page = [{**ASKED, "created_at": 1741078800}, {"role": "assistant", "content": "yo", "created_at": 1741078805}]
    store.take({"object": "list", "data": page[::step]})
    assert store.said == [("user", "hi"), ("assistant", "yo")]


def test_reasoning_leaves_replies_but_not_the_users_words(store):
    marked = "<think>hmm</think>Yes."
    turns = [("user", marked), ("assistant", marked), ("assistant", [{"type": "text", "text": marked}])]
    report = store.take([{"role": role, "content": said} for role, said in [*turns, ("assistant", "<think>so")]])
    assert store.said == [("user", marked), ("assistant", "Yes."), ("assistant", "Yes.")]
    assert (report.left_out, report.skipped_by_reason) == ({"reasoning": 2}, {"reasoning": 1})


GROUP = "sender,message\nPia,one\nRune,two\n"


@pytest.mark.parametrize("names", [["Mia"], ["pia", "Mia"]])
@pytest.mark.parametrize(
    "text", [GROUP, json.dumps([{**ASKED, "name": "Pia"}, {**ASKED, "name": "Rune"}])], ids=["table", "list"]
)
def test_a_human_who_never_speaks_is_refused_before_anything_is_stored(store, text, names):
    with pytest.raises(InvalidInputError, match="no speaker is called 'Mia'; found 'Pia', 'Rune'"):
        store.take(text, human=names)
    assert store.said == []


def test_the_human_may_first_speak_in_a_later_file_or_a_pipe(store):
    reader, writer = os.pipe()
    os.write(writer, GROUP.encode())
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        inputs = [("a.csv", io.BytesIO(b"sender,message\nOle,zero\n")), ("pipe", pipe)]
        import_files(store, "u", inputs, human="rune")
    assert store.said == [("assistant", "zero"), ("assistant", "one"), ("user", "two")]


def test_a_table_may_flag_the_users_rows(store):
    store.take("sender,text,isCreatedByUser\nUser,hi,true\nGPT-4,hello,false\n")
    assert [(m.role, m.name) for m in store.messages] == [("user", None), ("assistant", "GPT-4")]
