"""An index that is not this database's, or not whole, is noticed, shown and repaired."""

import shutil
import subprocess
from dataclasses import replace

import pytest
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st

from longthread import ConfigurationError, UnavailableError
from longthread.admin.maintenance import purge, reset_index
from longthread.facade import core
from longthread.index import auditing, reindexing
from longthread.index.shard import Shard
from longthread.index.vectors import Scope, pages, put
from longthread.server.app import create_app
from longthread.store import claims
from tests.looking import assert_index_matches, drain, points, said, until

REPAIRING = "The index is being repaired"


class Killed(BaseException):
    """Stands for SIGKILL, at one chosen line."""


def die(*_):
    raise Killed


def fill(lt, word, count=3):
    lt.add("ana", "s", [said(f"{word}{n}", f"The {word}{n} is late.") for n in range(count)])
    lt.memories.remember("ana", word, "green")
    drain(lt)


def mend(lt):
    """What a worker does."""
    lt._core.auditor.watch()
    while lt._core.auditor.audit():
        pass
    drain(lt)
    lt._core.auditor.audit()


def contents(lt):
    return [(point, dense.tolist()) for page in pages(lt._core.index) for point, dense in page]


def shown(lt):
    """Whether a search, a context, the status and /readyz each say that the index is being repaired."""
    answers = lt.search("ana", "late"), lt.context("ana", "What is late?"), lt.status("ana")
    with TestClient(create_app(lt), base_url="http://127.0.0.1") as http:
        ready = http.get("/readyz").json()
    return [*(REPAIRING in str(each.notices) for each in answers), ready["index"] == "repairing"]


def assert_shown_and_repaired(lt, word):
    assert shown(lt) == [True] * 4
    assert lt.status("ana").pending
    mend(lt)
    assert shown(lt) == [False] * 4
    assert not lt.status("ana").pending
    assert_index_matches(lt)
    assert lt.search("ana", word).results[0].message_id == word


def copy(source, target):
    shutil.rmtree(target, ignore_errors=True)
    subprocess.run(["cp", "-R", source, target], check=True)  # which keeps Edge's files sparse


@pytest.mark.sqlite
@pytest.mark.parametrize("labelled", [True, False], ids=["labelled", "made by 0.1.0"])
def test_the_index_of_a_deleted_database_is_not_used(open_lt, tmp_path, labelled):
    with open_lt(worker=False) as lt:
        fill(lt, "ferry")
    (tmp_path / "data" / "longthread.db").unlink()
    if not labelled:
        (tmp_path / "data" / "index" / "label").unlink()
    lt = open_lt(worker=False)
    assert points(lt) == {}
    fill(lt, "tram")
    assert lt.search("ana", "tram1").results[0].message_id == "tram1"
    assert shown(lt) == [False] * 4


def test_the_whole_index_of_0_1_0_is_kept(open_lt, embedder, tmp_path):
    with open_lt(worker=False) as lt:
        fill(lt, "ferry")
    (tmp_path / "data" / "index" / "label").unlink()
    lt = open_lt(worker=False)
    assert (lt.status("ana").pending, len(points(lt))) == (0, 4)
    assert lt._core.index.label()


def test_an_older_copy_of_the_index_gets_only_what_it_lacks(open_lt, embedder, tmp_path):
    with open_lt(worker=False) as lt:
        fill(lt, "ferry")
    copy(tmp_path / "data" / "index", tmp_path / "older")
    with open_lt(worker=False) as lt:
        fill(lt, "tram")
        lt.delete_message("ana", "s", "ferry1")
    copy(tmp_path / "older", tmp_path / "data" / "index")
    embedder.seen.clear()
    assert_shown_and_repaired(open_lt(worker=False), "tram1")
    assert not [text for text in embedder.seen if "ferry" in text]


@pytest.mark.sqlite
def test_an_older_copy_of_the_database_does_not_give_new_messages_the_points_of_lost_ones(open_quick, tmp_path):
    database = tmp_path / "data" / "longthread.db"
    with open_quick(worker=False) as lt:
        fill(lt, "ferry")
    older = database.read_bytes()
    with open_quick(worker=False) as lt:
        fill(lt, "tram")
    database.write_bytes(older)
    lt = open_quick(worker=False)
    fill(lt, "barge")
    assert_shown_and_repaired(lt, "barge2")
    repaired = contents(lt)
    reset_index(lt.settings, lt._core.embedder)
    drain(lt)
    assert repaired == contents(lt)


@pytest.mark.parametrize("serving", [True, False])
def test_an_emptied_index_folder_is_filled_again(open_lt, tmp_path, serving):
    fill(lt := open_lt(worker=False), "ferry")
    if not serving:
        lt.close()
    shutil.rmtree(tmp_path / "data" / "index")
    (tmp_path / "data" / "index").mkdir()
    lt._core.auditor.watch() if serving else (lt := open_lt(worker=False))
    assert_shown_and_repaired(lt, "ferry1")


def test_a_search_that_finds_nothing_says_at_once_that_the_index_is_at_fault(open_quick):
    fill(lt := open_quick(worker=False), "ferry")
    assert lt.search("ana", "ferry1", session_id="s", role="tool").notices == []
    lt._core.index.clear()
    assert_shown_and_repaired(lt, "ferry1")


@pytest.mark.parametrize("step", ["clear", "set_label"])
@pytest.mark.parametrize("restarted", [True, False])
def test_an_interrupted_reindex_is_finished(open_quick, embedder, monkeypatch, step, restarted):
    fill(lt := open_quick(worker=False), "ferry")
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(lt._core.index, step, die)
        reset_index(lt.settings, embedder)
    lt._core.auditor.watch()
    assert not lt.status("ana").backlog  # its process may still be at work
    monkeypatch.setattr(auditing, "_ABANDONED_SECONDS", 0)
    assert_shown_and_repaired(open_quick(worker=False) if restarted else lt, "ferry1")


@pytest.mark.parametrize("old_one_is_gone", [True, False])
def test_a_purge_that_is_killed_as_its_copy_takes_over_costs_nothing(open_lt, tmp_path, monkeypatch, old_one_is_gone):
    def clear_and_die(shard, clear=Shard.clear):
        if shard._folder.name != "index" or old_one_is_gone:
            clear(shard)
        if shard._folder.name == "index":
            die()

    with open_lt(worker=False) as lt, monkeypatch.context() as patch:
        fill(lt, "ferry")
        before = contents(lt)
        patch.setattr(Shard, "clear", clear_and_die)
        with pytest.raises(Killed):
            purge(lt._core)
    lt = open_lt(worker=False)
    assert (contents(lt), lt.status("ana").pending) == (before, 0)
    assert [each.name for each in (tmp_path / "data").iterdir() if each.is_dir()] == ["index"]


@settings(max_examples=8)
@given(st.dictionaries(st.integers(0, 10), st.sampled_from(["gone", "no vector", "other user", "stray"]), min_size=1))
def test_the_audit_mends_any_damage(open_quick, monkeypatch, damage):
    monkeypatch.setattr(auditing, "_PAGE", 3)
    with open_quick(worker=False) as lt:
        lt.delete_user("ana")
        fill(lt, "ferry", 10)
        index, whole = lt._core.index, contents(lt)
        for at, kind in damage.items():
            point = whole[at][0]
            if kind == "stray":
                index.add([replace(point, pk=point.pk + (10**6 << 20))])
                continue
            ((_, dense),) = index.scan(point.pk, 1)
            index.delete(Scope(point.user_pk, pks=[point.pk]))
            put(index, {"no vector": [(point, None)], "other user": [(replace(point, user_pk=0), dense)]}.get(kind, []))
        for _ in range(6):  # the slow walk, with no glance to help it
            while lt._core.auditor.audit():
                pass
        drain(lt)
        assert contents(lt) == whole


def test_a_worker_repairs_by_itself_and_raises_no_alarm_under_writes_and_deletions(open_quick, monkeypatch, caplog):
    for name in ("_GLANCE_SECONDS", "_AUDIT_SECONDS"):
        monkeypatch.setattr(core, name, 0.005)
    monkeypatch.setattr(auditing, "_REST_SECONDS", 0)
    lt = open_quick()
    for n in range(12):
        lt.add("ana", f"s{n % 3}", [said(f"m{n}", f"I like ferry{n}."), said(f"r{n}", "Noted.", "assistant")])
        if n % 4 == 3:
            lt.delete_message("ana", f"s{(n - 1) % 3}", f"m{n - 1}") if n % 8 == 3 else lt.delete_session("ana", "s0")
    lt.wait("ana")
    assert "The index" not in caplog.text
    whole = points(lt)
    lt._core.index.delete(Scope(1, pks=list(whole)[5:6]))
    until(lambda: points(lt) == whole and not lt.status("ana").notices)


def test_waiting_for_an_audit_ends_when_qdrant_is_down(open_lt, qdrant):
    fill(lt := open_lt(worker=False, qdrant_url=qdrant.url), "ferry")
    with lt._core.database.write() as connection:
        reindexing.ask_for_audit(connection)
    qdrant.before = lambda method, path: 503
    lt._core.auditor.audit()
    with pytest.raises(UnavailableError, match="Qdrant cannot be used"):
        lt.wait("ana")


@pytest.fixture
def shared_database(database_of, tmp_path):
    return {"database_url": database_of("shared") or f"sqlite:///{tmp_path}/shared.db", "worker": False}


def test_replicas_with_an_embedded_index_each_are_refused_and_one_may_follow_another(open_quick, shared_database):
    with open_quick("one", **shared_database) as one, open_quick("one", **shared_database):
        fill(one, "ferry")
        for other in ({}, {"qdrant_url": "http://qdrant.example"}):  # `open_quick` does not connect to it
            with pytest.raises(ConfigurationError, match="the same LONGTHREAD_QDRANT_URL"):
                open_quick("two", **shared_database, **other)
    with open_quick("two", **shared_database) as two:
        assert_shown_and_repaired(two, "ferry1")
        fill(two, "tram")
    assert_shown_and_repaired(open_quick("one", **shared_database), "tram1")


def test_a_replica_that_was_suspended_while_another_index_took_over_says_so(open_quick, shared_database, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(claims, "_LEASE_SECONDS", -1)
        patch.setattr(claims, "_RENEW_SECONDS", 600)
        one = open_quick("one", **shared_database)
    fill(open_quick("two", **shared_database), "ferry")
    with pytest.raises(ConfigurationError):
        one._core.claim.renew()
    assert "a different index" in one.search("ana", "ferry1").notices[0]
    with pytest.raises(UnavailableError):
        one._core.auditor.watch()
