import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from sqlalchemy import text

from longthread.jobs import queue, worker
from longthread.store import schema
from tests.looking import assert_index_matches, drain, rows, said, settled, until


def expire_leases(lt):
    with lt._core.database.write() as connection:
        connection.execute(schema.jobs.update().values(due_at=datetime.now(UTC)))


def claim(lt, kind="index"):
    with lt._core.database.write() as connection:
        return queue.claim(connection, [kind], None)


def test_live_writes_go_before_imports(open_quick):
    lt = open_quick(worker=False)
    lt.add("ana", "import", [said("m1", "old")], background=True)
    lt.add("ben", "live", [said("m1", "new")])
    assert [claim(lt).work.background, claim(lt).work.background, claim(lt)] == [False, True, None]


def test_waiting_jobs_of_single_messages_join_up_but_a_running_one_is_left_alone(open_quick):
    lt = open_quick(worker=False)
    lt.add("ana", "s", [said("first", "Hello")])
    running = claim(lt)
    for number in range(70):
        lt.add("ana", "s", [said(f"m{number}", "Hello again")])
    spans = [(job.work.first_seq, job.work.last_seq) for job in (running, claim(lt), claim(lt))]
    assert (spans, claim(lt)) == ([(1, 1), (2, 65), (66, 71)], None)


def test_a_read_does_not_wait_for_a_huge_message_but_finds_those_around_it(open_quick):
    lt = open_quick(worker=False)
    lt.add("ana", "s", [said("before", "The kiln"), said("huge", "ferry " * 200_000), said("after", "The kiln")])
    found = lt.search("ana", "kiln ferry")
    assert {each.message_id for each in found.results} == {"before", "after"}
    assert "not searchable yet" in found.notices[0]


def test_jobs_of_a_release_with_other_kinds_and_ranks_are_run_or_dropped(open_quick):
    with open_quick(worker=False) as lt:
        lt.add("ana", "s", [said("m1", "Hello")])
        with lt._core.database.write() as connection:
            connection.execute(schema.jobs.update().filter_by(kind="distil").values(kind="gone", priority=99))
            connection.execute(schema.jobs.update().filter_by(kind="index").values(priority=98))
    assert settled(open_quick(), "ana").failed == 0


def test_a_job_whose_lease_ran_out_is_committed_by_one_worker_only(open_quick):
    slow, other = open_quick(worker=False), open_quick(worker=False)
    slow.add("ana", "s", [said("m1", "I like chess.")])
    outcomes, distil = [], slow._core.worker._handlers["distil"]
    slow._core.worker.job_observers.append(lambda kind, outcome, seconds: outcomes.append((kind, outcome)))

    def overtaken(work):
        commit = distil(work)
        expire_leases(other)
        drain(other, ["distil"])
        return commit

    slow._core.worker._handlers["distil"] = overtaken
    drain(slow, ["index", "distil"])
    assert outcomes == [("index", "done"), ("distil", "superseded")]
    assert len(rows(slow)["memories"]) == 1


def test_a_long_job_keeps_its_lease_and_is_handed_back_on_closing(open_quick, embedder, monkeypatch):
    monkeypatch.setattr(queue, "LEASE", queue.LEASE / 10)
    monkeypatch.setattr(worker, "_STOP_SECONDS", 0.1)
    begun, over = threading.Event(), threading.Event()
    monkeypatch.setattr(embedder, "embed", lambda texts: begun.set() or over.wait(60) / 0)
    lt, watcher = open_quick(), open_quick(worker=False)
    lt.add("ana", "s", [said("m1", "Hello")])
    begun.wait(60)

    def job():
        return next(each for each in rows(watcher)["jobs"] if each.kind == "embed_user")

    first = job()
    until(lambda: job().due_at > first.due_at)
    assert job().lease == first.lease
    lt.close()
    assert (job().state, job().attempts) == ("ready", 0)
    over.set()


def test_a_poison_message_blocks_nobody_and_shows_in_the_status(open_quick, embedder, monkeypatch):
    embed = embedder.embed

    def choke(texts, query=False):
        return 1 / 0 if "hemlock" in texts and not query else embed(texts, query=query)

    monkeypatch.setattr(embedder, "embed", choke)
    lt = open_quick()
    lt.add("ana", "s", [said(f"m{n}", "hemlock" if n == 2 else f"parsley{n}") for n in range(5)])
    lt.add("ben", "s", [said("m1", "sage")])
    status = settled(lt, "ana")
    assert (status.failed, status.errors) == (1, ["embed_user: ZeroDivisionError: division by zero"])
    assert settled(lt, "ben").failed == 0
    assert set(embedder.seen) == {"sage", "parsley0", "parsley1", "parsley3", "parsley4"}
    assert lt.search("ana", "the hemlock").results[0].message_id == "m2"

    lt.close()
    monkeypatch.setattr(embedder, "embed", embed)
    lt = open_quick()  # a restart gives it a fresh start
    assert settled(lt, "ana").failed == 0
    assert_index_matches(lt)


def test_a_job_that_ends_its_process_each_time_is_given_up(open_quick):
    lt = open_quick(worker=False)
    lt.add("ana", "s", [said("m1", "Hello")])
    for _ in range(queue.MAX_ATTEMPTS):
        assert claim(lt)
        expire_leases(lt)
    drain(lt)
    assert lt.status("ana").errors == ["index: RuntimeError: the process ended each time this job ran"]
    assert "not searchable yet" in lt.search("ana", "Hello").notices[0]


def test_a_read_reports_its_stages(open_quick):
    lt, seen = open_quick(), []
    lt._core.stage_observers.append(seen.append)
    lt.add("ana", "s", [said("m1", "The kiln is hot.")])
    lt.for_tenant("default").context("ana", "Is the kiln hot?")
    assert [set(each) >= {"search", "rank", "allocate"} for each in seen] == [True]


def test_writers_deleters_and_workers_at_once_leave_a_consistent_store(open_quick):
    replicas = [open_quick(compact_messages=3), open_quick(compact_messages=3)]
    outcomes = []
    for lt in replicas:
        lt._core.worker.job_observers.append(lambda kind, outcome, seconds: outcomes.append(outcome))

    def client(number):
        chance, lt = random.Random(number), replicas[number % 2]
        for step in range(15):
            session, name = chance.choice("ab"), f"c{number}s{step}"
            lt.add("ana", session, [said(name, f"I like {name}.")])
            chance.choices(
                [
                    lambda: lt.delete_message("ana", session, name),  # noqa: B023
                    lambda: lt.delete_session("ana", session),  # noqa: B023
                    lambda: lt.delete_user("ana"),
                    lambda: lt.memories.remember("ana", "colour", "green"),
                    lambda: lt.context("ana", "What do I like?", session_id="a"),
                ],
                [8, 1, 1, 4, 4],
            )[0]()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(client, range(4)))
    assert settled(lt, "ana").failed == 0
    assert set(outcomes) <= {"done", "superseded"}
    assert_index_matches(lt)
    stored = rows(lt)
    names = {each.id for each in stored["messages"]}
    assert sum(each.messages for each in stored["sessions"]) == len(stored["chunks"]) == len(names)
    assert set(re.findall(r"c\ds\d+", str([tuple(row) for table in stored.values() for row in table]))) == names


@pytest.mark.postgres
def test_hiding_finds_a_memory_that_is_committed_while_it_runs(open_quick):
    lt = open_quick(worker=False)
    jobs = lt._core.worker
    lt.add("ana", "s1", [said("m1", "My address is 41 Heron Quay, Leith. I play the oboe.")])
    while jobs.run_one(["index", "hide"]):
        pass
    lt.add("ana", "s2", [said("m2", "Please forget my address.")])
    distil = jobs._handlers["distil"]

    def is_waiting():
        with lt._core.database.read() as connection:
            return connection.scalar(text("SELECT count(*) FROM pg_locks WHERE NOT granted"))

    def distil_and_linger(work):
        def commit(connection):
            distil(work)(connection)
            hiding = pool.submit(jobs.run_one, ["hide"])
            until(lambda: hiding.done() or is_waiting())

        return commit

    with ThreadPoolExecutor() as pool:
        jobs._handlers["distil"] = distil_and_linger
        assert jobs.run_one(["distil"]) == "done"
    assert [each.value for each in lt.memories.list("ana").items] == ["I play the oboe."]
