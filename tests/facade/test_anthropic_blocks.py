"""`add` takes messages in Anthropic's blocks."""

from tests.proxy.fake_providers import check_completions, text, thinking, tool_result, tool_use
from tests.proxy.said import assistant, only_session, user
from tests.proxy.upstream import is_valid

LOOP = [
    user("Which birds are there?") | {"id": "asked"},
    assistant([thinking("Hm."), tool_use("a", place="marsh"), tool_use("b", place="wood")]) | {"id": "called"},
    user([tool_result("a", "I am a grey heron."), tool_result("b", [text("a wren")]), text("Thanks.")]) | {"id": "got"},
]


def test_calls_and_results_are_stored_as_such_and_recalled(lt):
    added = lt.add("ana", "s", LOOP)
    assert (added.added, added.ids) == (3, ["asked", "called", "got"])
    assert lt.add("ana", "s", LOOP).duplicates == 3
    lt.wait("ana")
    assert only_session(lt)[1] == 'look({"place":"marsh"})\nlook({"place":"wood"})'
    assert lt.search("ana", "wren", role="tool").results[0].text == "a wren"
    assert "heron" not in str(lt.memories.list("ana"))
    messages = lt.context("ana", "And then?", session_id="s").messages
    check_completions({"messages": messages})
    assert (is_valid(messages), [each["role"] for each in messages].count("tool")) == (True, 2)


def test_deleting_a_message_erases_all_that_it_held(lt):
    lt.add("ana", "s", [*LOOP, assistant("You are welcome.")])
    lt.delete_message("ana", "s", "got")
    assert [each.role for each in lt.messages("ana", "s").items] == ["user", "assistant", "assistant"]
