"""Editing a message in place."""

import pytest

from longthread import ConflictError, InvalidInputError, NotFoundError
from longthread.records.base import to_json
from tests.looking import assert_index_matches, drain, files_with, said, tables_with
from tests.making import calls, framed, result

OLD, NEW = "I live in Zanzibar with Priya Nair.", "I live in Oslo with Priya Nair."
CHAT = [
    said("a", "Tell Priya hello."),
    said("b", OLD, metadata={"n": 1}),
    said("c", "Priya has been told.", "assistant"),
]


@pytest.fixture
def lt(open_lt):
    return open_lt(worker=False)


@pytest.mark.parametrize("indexed", [True, False])
def test_it_keeps_its_place_and_all_that_came_from_the_old_text_goes(lt, indexed):
    lt.add("ana", "s", CHAT)
    before = lt.sessions.close("ana", "s")
    if indexed:
        drain(lt)
        assert tables_with(lt, "zanzibar") >= {"messages", "chunks", "mentions", "memories", "summaries"}
    edited = lt.edit_message("ana", "s", "b", NEW)
    assert tables_with(lt, "zanzibar") == set()
    if not lt.settings.database_url:
        assert files_with(lt.settings.data_dir, "Zanzibar") == []
    assert (edited.content, edited.metadata, to_json(edited.created_at)) == (NEW, {"n": 1}, '"2025-03-02T09:30:00Z"')
    assert [each.content for each in lt.messages("ana", "s").items] == [CHAT[0]["content"], NEW, CHAT[2]["content"]]
    assert lt.sessions.get("ana", "s") == before
    assert lt.search("ana", "Oslo", metadata={"n": 1}).results[0].text == NEW

    drain(lt)
    assert_index_matches(lt)
    (memory,) = lt.memories.list("ana").items
    assert [each.value for each in lt.memories.history("ana", memory.key)] == [NEW]
    assert "Oslo" in lt.summaries.of_session("ana", "s")[0].text
    assert [each.message_id for each in lt.context("ana", "Priya?", effort="thorough").passages] == ["a", "b", "c"]


def test_sending_either_version_again_changes_nothing(lt):
    lt.add("ana", "s", CHAT)
    lt.edit_message("ana", "s", "b", "A draft.")
    lt.edit_message("ana", "s", "b", NEW)
    assert lt.add("ana", "s", CHAT).duplicates == 3
    assert lt.add("ana", "s", [said("b", NEW)]).duplicates == 1
    assert lt.import_user("ana", lt.export_user("ana")).messages == 0
    with pytest.raises(ConflictError):
        lt.add("ana", "s", [said("b", "A third thing.")])
    assert lt.message("ana", "s", "b").content == NEW


def test_new_metadata_alone_leaves_what_was_derived(lt):
    lt.add("ana", "s", CHAT)
    drain(lt)
    (memory,) = lt.memories.list("ana").items
    lt.memories.remember("ana", memory.key, OLD, pinned=True)
    assert lt.edit_message("ana", "s", "b", OLD, metadata={"n": 2}).metadata == {"n": 2}
    assert [len(lt.search("ana", "Priya", metadata={"n": n}).results) for n in (1, 2)] == [0, 1]
    assert "Zanzibar" in framed(lt.context("ana", "Thanks"), "memories")
    assert "metadata" not in lt.edit_message("ana", "s", "b", metadata={}).model_dump()


def test_calls_and_results_stay_paired_and_old_reasoning_goes(lt):
    thought = [{"type": "thinking", "thinking": "Zanzibar?", "signature": "x"}, {"type": "text", "text": "Hm."}]
    lt.add(
        "ana",
        "s",
        [said("q", "Look it up."), calls("1", text="Looking.") | {"id": "c"}, result("1", "Zanzibar", id="r")],
    )
    lt.add("ana", "s", [said("t", thought, "assistant")])
    last = lt.sessions.get("ana", "s").last_message_at
    for name in "crt":
        lt.edit_message("ana", "s", name, f"Edited {name}.")
    window = lt.context("ana", "Go on", session_id="s").messages[1:4]
    assert [each["content"] for each in window] == ["Edited c.", "Edited r.", "Edited t."]
    assert window[0]["tool_calls"][0]["id"] == window[1]["tool_call_id"]
    assert (tables_with(lt, "zanzibar"), lt.sessions.get("ana", "s").last_message_at) == (set(), last)


def test_a_refused_edit_changes_nothing(lt):
    lt.add("ana", "s", CHAT)
    for place in (("bo", "s", "b"), ("ana", "t", "b"), ("ana", "s", "z")):
        with pytest.raises(NotFoundError):
            lt.edit_message(*place, NEW)
    for content in (None, [{"text": "No type"}], 7):
        with pytest.raises(InvalidInputError, match=r"^content"):
            lt.edit_message("ana", "s", "b", content)
    assert (lt.message("ana", "s", "b").content, lt.users().items) == (OLD, ["ana"])
