"""One user's background work leaves room for another's."""

import json
import math
import random
import string
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from longthread.ingest import indexing, requests_first
from longthread.language.entities import entities
from longthread.store import graph, jobs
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
    drain(lt, jobs.EMBEDDING_KINDS)
    assert embedder.seen == ["ana a", "ben a", "cy a", "ana b", "ben b", "ana c", "ben c", "di imported"]


def test_a_long_embedding_job_makes_room_and_embeds_nothing_twice(open_quick, embedder, monkeypatch):
    monkeypatch.setattr(indexing, "_TURN_SECONDS", 0)
    lt, texts = open_quick(worker=False), [f"note {n}" for n in range(100)]
    lt.add("ana", "s", [said(text, text) for text in texts])
    lt.add("ben", "s", [said("m1", "sage")])
    drain(lt, ["index"])
    drain(lt, jobs.EMBEDDING_KINDS)
    assert embedder.seen == [*texts[:48], "sage", *texts[48:]]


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
    assert (found.pending, found.stalled, found.failed) == (0, 0, 2)
    assert all(f"rejects a text (status {status})" in error for error in found.errors)
    assert all(herb in " ".join(embedded) for herb in ("parsley", "sage", "thyme"))


def test_a_request_that_runs_long_gives_way_to_a_short_one_but_never_while_it_writes(open_quick, monkeypatch):
    monkeypatch.setattr(requests_first, "_LONGEST_WAIT_SECONDS", 60)
    monkeypatch.setattr(requests_first, "_SHORT_CPU_SECONDS", -1)
    database, writing, go_on = open_quick(worker=False)._core.database, threading.Event(), threading.Event()
    written = threading.Event()

    def long_request():
        with requests_first.serving_request():
            with database.write() as connection:
                writing.set()
                go_on.wait(30)
                jobs.revive(connection)
            written.set()
            with database.read() as connection:
                return jobs.backlog(connection, None).pending

    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(long_request)
        assert writing.wait(30)
        with requests_first.serving_request():
            go_on.set()
            assert written.wait(30)
            with pytest.raises(TimeoutError):
                long.result(0.1)
        assert long.result(30) == 0


@pytest.mark.parametrize(("light", "seconds_used", "rests"), [("ben", 1, True), ("ben", 0.2, False), ("ana", 1, False)])
def test_a_heavy_user_rests_only_while_another_user_is_about(monkeypatch, light, seconds_used, rests):
    slept, usages = [], {"ana": requests_first.Usage(), "ben": requests_first.Usage()}
    fake_time = SimpleNamespace(monotonic=lambda: now, thread_time=lambda: 0, sleep=slept.append)
    monkeypatch.setattr(requests_first, "time", fake_time)
    monkeypatch.setattr(requests_first, "_light_users", deque(maxlen=2))

    def request_of(user):
        with requests_first.serving_request(usages[user]):
            requests_first.pause_for_requests()

    now = 100
    for user in (light, "ana", "ana"):
        request_of(user)
    usages["ana"].add(seconds_used)
    request_of("ana")
    assert slept == ([pytest.approx(2 * math.log(2))] if rests else [])

    slept.clear()
    now += 2
    usages["ana"].add(5)
    request_of("ana")
    assert not slept


def test_a_writer_is_charged_for_new_messages_only(open_quick, monkeypatch):
    monkeypatch.setattr(requests_first, "_CPU_SECONDS_PER_MESSAGE", 1e6)
    lt, heavy = open_quick(worker=False), []
    for dry_run in (True, False, False):
        with requests_first.serving_request(usage := requests_first.Usage()):
            lt.add("ana", "s", [said("m1", "sage")], dry_run=dry_run)
        heavy.append(usage.is_heavy())
    assert heavy == [False, True, False]
