"""One user's background work leaves room for another's."""

import json
import random
import string

import pytest

from longthread.index import indexing
from longthread.jobs import queue
from longthread.language.entities import entities
from longthread.store import graph
from tests.fakes import FakeLlm
from tests.looking import drain, rows, said, settled


def test_users_take_turns_at_the_queue(open_quick, embedder):
    lt = open_quick(worker=False)
    for user in ("ana", "ben"):
        for session in "abc":
            lt.add(user, session, [said("m1", f"{user} {session}")])
    lt.add("cy", "s", [{"role": "assistant", "content": "cy a"}])
    lt.add("di", "s", [said("m1", "di imported")], background=True)
    drain(lt, ["index"])
    drain(lt, queue.EMBEDDING_KINDS)
    assert embedder.seen == ["ana a", "ben a", "cy a", "ana b", "ben b", "ana c", "ben c", "di imported"]


def test_a_long_embedding_job_makes_room_and_embeds_nothing_twice(open_quick, embedder, monkeypatch):
    monkeypatch.setattr(indexing, "_TURN_SECONDS", 0)
    lt, texts = open_quick(worker=False), [f"note {n}" for n in range(100)]
    lt.add("ana", "s", [said(text, text) for text in texts])
    lt.add("ben", "s", [said("m1", "sage")])
    drain(lt, ["index"])
    drain(lt, queue.EMBEDDING_KINDS)
    assert embedder.seen == [*texts[:32], "sage", *texts[32:]]


def test_a_message_full_of_names_is_linked_in_short_transactions(open_quick, monkeypatch):
    chance, sizes, add = random.Random(0), [], graph.add_mentions
    names = {"Zq" + "".join(chance.choices(string.ascii_lowercase, k=6)) for _ in range(2000)}
    monkeypatch.setattr(graph, "add_mentions", lambda *given: sizes.append(len(given[2])) or add(*given))
    lt = open_quick(worker=False)
    lt.add("ana", "s", [said("m1", ", ".join(sorted(names)))])
    drain(lt, ["index", "link"])
    stored = rows(lt)
    expected = {(chunk.pk, name) for chunk in stored["chunks"] for name in entities(chunk.text)}
    assert {(row.chunk_pk, row.entity) for row in stored["mentions"]} == expected
    assert max(sizes) < 400 < len(expected)


@pytest.mark.parametrize("status", [400, 500])
def test_a_text_that_the_endpoint_rejects_holds_up_no_other(open_lt, status):
    embedded = []

    def reply(request):
        if any("hemlock" in text for text in request["input"]):
            return status
        embedded.extend(request["input"])
        return json.dumps({"data": [{"embedding": [1, len(text)]} for text in request["input"]]}).encode()

    with FakeLlm(reply) as fake:
        lt = open_lt(embedder=None, embedding_base_url=fake.url, worker=False)
        lt.add("ana", "s", [said(text, text) for text in ("parsley", "hemlock", "sage")])
        lt.memories.remember("ana", "poison", "hemlock")
        lt.memories.remember("ana", "herb", "thyme")
        drain(lt)
    found = settled(lt, "ana")
    assert (found.pending, found.stalled, found.failed) == (0, 0, 0)
    assert all(herb in " ".join(embedded) for herb in ("parsley", "sage", "thyme"))
