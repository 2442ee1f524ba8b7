"""DeepSeek, Open WebUI and LibreChat."""

import html
import json

import pytest

from tests.importer.test_sources import zipped

SAID = [("user", "Name a fern."), ("assistant", 'Looking.\nlook({"q":1})'), ("tool", "found"), ("assistant", "Holly.")]


def node(parent, second, *fragments):
    fragments = [{"type": kind, **({"content": of} if isinstance(of, str) else of)} for kind, of in fragments]
    return {"parent": parent, "message": {"inserted_at": f"2025-03-04T09:00:0{second}+08:00", "fragments": fragments}}


PAGES = {"results": [{"title": "Ferns", "url": "https://example.org", "snippet": "Damp.", "site_icon": "x"}]}
DEEPSEEK = {
    "id": "d1",
    "title": "蕨类",
    "inserted_at": "2025-03-04T09:00:00+08:00",
    "mapping": {
        "root": {"parent": None, "message": None},
        "1": node("root", 1, ("FILE", {"files": [{"file_name": "a.pdf"}]}), ("REQUEST", "多久浇一次水？")),
        "3": node("1", 5, ("SEARCH", PAGES), ("THINK", "嗯"), ("NEW", "?"), ("RESPONSE", "每周两次[citation:1]。")),
        "2": node("1", 2, ("TEMPLATE_RESPONSE", "服务器繁忙")),
    },
}


def test_deepseek(store):
    export = zipped({"conversations.json": [{**DEEPSEEK, "mapping": {}}, DEEPSEEK], "user.json": {"user_id": "a"}})
    report = store.take(export, "deepseek_data.zip")
    assert store.said == [
        ("user", "[file: a.pdf]\n多久浇一次水？"),
        ("assistant", "search({})"),
        ("tool", "Ferns\nhttps://example.org\nDamp."),
        ("assistant", "每周两次。"),
    ]
    assert (store.titles, store.times[0]) == ({"deepseek-d1": "蕨类"}, "2025-03-04T09:00:01+08:00")
    assert (report.failed, report.left_out["reasoning"], report.left_out["block of type NEW"]) == (0, 1, 1)
    assert store.take(export, "deepseek_data.zip").added == 0


def quoted(text):
    return html.escape(json.dumps(text))


ARGUMENTS = '{"q":1}'
MARKED_UP = (
    '<details type="reasoning" done="true">\n<summary>Thought</summary>\n> hmm\n</details>\nLooking.\n'
    f'<details type="tool_calls" done="true" id="c1" name="look" arguments="{quoted(ARGUMENTS)}" '
    f'result="{quoted("found")}">\n<summary>Tool Executed</summary>\n</details>\nHolly.'
)
ITEMS = [
    {"type": "reasoning", "content": [{"type": "output_text", "text": "hmm"}]},
    {"type": "message", "content": [{"type": "output_text", "text": "Looking."}]},
    {"type": "function_call", "call_id": "c1", "name": "look", "arguments": ARGUMENTS},
    {"type": "function_call_output", "call_id": "c1", "output": [{"type": "input_text", "text": "found"}]},
    {"type": "open_webui:code_interpreter", "id": "c2", "code": "1+1", "output": "2"},
]


def open_webui(**reply):
    asked = {"role": "user", "parentId": None, "content": "Name a fern.", "timestamp": 1741078800}
    answer = {"role": "assistant", "parentId": "a", "timestamp": 1741078805}
    tree = {
        "a": asked,
        "b": answer | reply,
        "c": answer | {"content": "Newer, but not shown.", "timestamp": 1741078809},
    }
    chat = {"id": "", "title": "Ferns", "history": {"messages": tree, "currentId": "b"}, "messages": [asked]}
    return {"id": "w1", "user_id": "u1", "chat": chat}


OPEN_WEBUI = open_webui(content=MARKED_UP)


@pytest.mark.parametrize("export", [[OPEN_WEBUI], OPEN_WEBUI, OPEN_WEBUI["chat"]], ids=["all", "one", "inner"])
def test_open_webui(store, export):
    report = store.take(export)
    assert (store.said, store.messages[2].tool_call_id, list(store.titles.values())) == (SAID, "c1", ["Ferns"])
    assert store.times[:2] == ["2025-03-04T09:00:00+00:00", "2025-03-04T09:00:05+00:00"]
    assert (report.skipped_by_reason, store.take(export).added) == ({"message on an abandoned branch": 1}, 0)


def test_open_webui_prefers_a_replys_items(store):
    store.take([open_webui(content="Looking.", output=ITEMS)])
    assert [text for _, text in store.said[1:]] == ["Looking.", 'look({"q":1})', "found", "code_interpreter(1+1)", "2"]


def test_open_webui_errors_images_and_other_accounts(store):
    failed = open_webui(content="", error={"content": "No model"})
    image = {"role": "user", "content": "", "files": [{"type": "image", "url": "data:image/png;base64,QUJD"}]}
    report = store.take([failed, {"id": "w2", "user_id": "u2", "chat": {"messages": [image]}}])
    assert (store.said, report.failed) == ([SAID[0], ("user", "[image]")], 0)
    assert "several accounts" in report.notices[0]


def libre(own, parent, second, **fields):
    time = {"createdAt": f"2025-03-04T09:00:0{second}.000Z"} if second else {}
    return {"messageId": own, "parentMessageId": parent, "isCreatedByUser": False, "sender": "GPT", **time, **fields}


ASKED = libre("a", "00000000-0000-0000-0000-000000000000", 2, isCreatedByUser=True, text="Name a fern.")
PARTS = [
    {"type": "think", "think": "hmm"},
    {"type": "text", "text": {"value": "Looking."}},
    {"type": "tool_call", "tool_call": {"id": "c1", "name": "look", "args": ARGUMENTS, "output": "found"}},
    None,
    {"type": "text", "text": "Holly.\\ue202turn0search0"},
]
REPLIES = [libre("c", "a", None, text="Looking. Holly.", content=PARTS), libre("b", "a", 3, text="Busy", error=True)]
EDITED_AWAY = {**ASKED, "messageId": "z", "createdAt": "2025-03-04T09:00:01.000Z", "text": "Name a fren."}
LIBRECHAT = {"conversationId": "l1", "title": "Ferns", "messagesTree": [EDITED_AWAY, {**ASKED, "children": REPLIES}]}


def test_librechat_nested_or_flat(store):
    report = store.take(LIBRECHAT)
    assert (store.said, store.titles, report.skipped) == (SAID, {"librechat-l1": "Ferns"}, 2)
    assert store.times[0] == "2025-03-04T09:00:02+00:00"
    again = store.take({"conversationId": "l1", "messages": [EDITED_AWAY, ASKED, *REPLIES]})
    assert (again.added, again.duplicates, again.failed) == (0, 4, 0)


def test_librechat_assistants_calls_and_older_reasoning(store):
    call = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": ARGUMENTS, "output": "found"}}
    reply = libre("b", "a", 3, text=":::thinking\nhmm\n:::\nHolly.", content=[{"type": "tool_call", "tool_call": call}])
    store.take({"conversationId": "l1", "messages": [ASKED, reply]})
    assert store.said == [SAID[0], ("assistant", 'look({"q":1})'), *SAID[2:]]
