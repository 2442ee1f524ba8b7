"""`add` takes the Responses API's items, and a context's input may have images."""

import pytest

from longthread import BudgetTooSmallError, InvalidInputError
from longthread.client import Client
from longthread.records.messages import text_of

ITEMS = [
    {"id": "u1", "role": "user", "content": [{"type": "input_text", "text": "Weather?"}], "created_at": "2025-03-04"},
    {"id": "rs_1", "type": "reasoning", "summary": [{"type": "summary_text", "text": "Look it up."}]},
    {"id": "fc_1", "type": "function_call", "call_id": "c", "name": "weather", "arguments": "{}"},
    {"id": "o1", "type": "function_call_output", "call_id": "c", "output": "Rain"},
    {"id": "m", "type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "It rains."}]},
]
PARTS = [
    {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 9000}},
    {"type": "text", "text": "Is this where my spare key is?"},
]


@pytest.fixture(params=["library", "client"])
def memory(request, lt, serve):
    return lt if request.param == "library" else Client(serve(lt))


def test_items_are_stored_as_messages_once(memory):
    assert memory.add("ana", "s", [*ITEMS, {"id": "u2", "role": "user", "content": "Thanks."}]).added == 5
    assert memory.add("ana", "s", ITEMS).duplicates == 4
    stored = memory.messages("ana", "s").items
    assert [text_of(each.body()) for each in stored] == ["Weather?", "weather({})", "Rain", "It rains.", "Thanks."]
    assert (stored[0].created_at.year, stored[2].tool_call_id) == (2025, stored[1].tool_calls[0]["id"])


@pytest.mark.parametrize(
    ("given", "named"),
    [({"type": "function_call", "name": "f"}, "call_id"), ({"type": "human", "content": "x"}, "role")],
)
def test_a_bad_item_is_named(lt, given, named):
    with pytest.raises(InvalidInputError, match=rf"messages\[1\].{named}"):
        lt.add("ana", "s", [ITEMS[0], given])


def test_an_input_of_parts_recalls_by_its_text_and_counts_its_image(memory):
    memory.add("ana", "s", [{"role": "user", "content": "The spare key is under the blue pot."}])
    context = memory.context("ana", PARTS, budget=4000)
    assert context.messages[-1] == {"role": "user", "content": PARTS}
    assert "blue pot" in context.passages[0].text
    assert memory.context("ana", PARTS[:1]).messages[-1]["content"] == PARTS[:1]
    with pytest.raises(BudgetTooSmallError):
        memory.context("ana", PARTS, budget=200)
    with pytest.raises(InvalidInputError, match="input"):
        memory.context("ana", [{"type": "text"}])
