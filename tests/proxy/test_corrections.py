"""What a person did to a memory, and what they asked to forget, lasts when a client edits an earlier turn."""

import pytest

from tests.making import settle, user
from tests.proxy.said import assistant
from tests.proxy.test_every_protocol import ANA, PATHS, post

NAMED = ANA | {"X-Session-Id": "s"}


def chat(proxy_url, *turns):
    history = []
    for text in turns:
        history.append(user(text))
        history.append(assistant(post(proxy_url, PATHS[0], history, NAMED).json()["choices"][0]["message"]["content"]))
    return history


@pytest.mark.parametrize("keeps_the_rest", [True, False])
def test_a_correction_a_pin_and_a_deletion_survive(proxy_url, memory, keeps_the_rest):
    history = chat(proxy_url, "Hello.", "Waht is a fjord?", "I live in Lisbon.", "I like tea.", "I play the oboe.")
    settle(memory)
    keys = {each.value: each.key for each in memory.memories.list("ana").items}
    memory.memories.remember("ana", keys["I live in Lisbon."], "Lives in Porto")
    memory.memories.remember("ana", keys["I like tea."], "I like tea.", pinned=True)
    memory.memories.forget("ana", keys["I play the oboe."])
    edited = [*history[:2], user("What is a fjord?"), *([*history[3:], user("Thanks.")] if keeps_the_rest else [])]
    for sent in (edited, [*history, user("Back again.")]):
        post(proxy_url, PATHS[0], sent, NAMED)
        settle(memory)
        held = sorted((each.value, each.pinned) for each in memory.memories.list("ana").items)
        assert held == [("I like tea.", True), ("Lives in Porto", False)]
    memory.delete_session("ana", "s")
    assert memory.export_user("ana").memories == []


def test_a_request_holds_through_an_edit_of_another_turn_but_not_of_its_own(proxy_url, memory, provider):
    history = chat(proxy_url, "Hello.", "Waht now?", "My address is 41 Heron Quay.", "Please forget my address.")
    history[2] = user("What now?")
    post(proxy_url, PATHS[0], [*history, user("Where do I live?")], NAMED)
    assert "Heron" not in repr(provider.requests[-1]) and len(memory.memories.hidden("ana")) == 1
    post(proxy_url, PATHS[0], [*history[:6], user("Please remind me of my address.")], NAMED)
    assert "Heron" in repr(provider.requests[-1]) and memory.memories.hidden("ana") == []
