"""An index that is not this database's, or not whole, is noticed, shown and repaired."""

import shutil
import subprocess
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st

from longthread import UnavailableError, core
from longthread.admin.maintenance import purge, reset_index
from longthread.index.edge import EdgeIndex
from longthread.index.vectors import Scope, pages, put
from longthread.server.app import create_app
from tests.looking import assert_index_matches, drain, points, said, until

REPAIRING = "The index is being repaired"


class Killed(BaseException):
    """Stands for SIGKILL, at one chosen line."""


@pytest.fixture(autouse=True)
def _frequent_audits(monkeypatch):
    monkeypatch.setattr(core, "_AUDIT_SECONDS", 0.02)


def die(*_):
    raise Killed


def fill(lt, word, count=3):
    lt.add("ana", "s", [said(f"{word}{n}", f"The {word}{n} is late.") for n in range(count)])
    lt.memories.remember("ana", word, "green")
    drain(lt)


def mend(lt):
    """Does what a worker would."""
    lt._core.auditor.audit(threading.Event())
    drain(lt)


def contents(lt):
    return [(point, dense is not None and dense.tolist()) for page in pages(lt._core.index) for point, dense in page]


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


@pytest.mark.sqlite
def test_the_index_that_release_0_2_0_made_is_used_as_it_is(open_lt, embedder, tmp_path, caplog):
    (tmp_path / "data").mkdir()
    subprocess.run(["tar", "-xf", Path(__file__).with_name("data-0.2.0.tar.xz"), "-C", tmp_path / "data"], check=True)
    lt = open_lt(worker=False)
    assert shown(lt) == [False] * 4
    mend(lt)
    assert (embedder.seen, "The index" in caplog.text) == ([], False)
    assert [lt.search("ana", each).results[0].message_id for each in ("ferry", "hot", "年糕")] == ["m1", "m3", "m4"]
    assert "dense" in lt.context("ana", "Is the ferry late?", trace=True).trace.candidates[0].signals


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
    assert lt.search("ana", "barge2").results[0].message_id == "barge2"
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
    lt._core.auditor.check_newest() if serving else (lt := open_lt(worker=False))
    assert_shown_and_repaired(lt, "ferry1")


@pytest.mark.parametrize("older", ["index", pytest.param("longthread.db", marks=pytest.mark.sqlite)])
def test_an_older_copy_is_noticed_though_the_counts_are_equal(open_lt, tmp_path, older):
    with open_lt(worker=False) as lt:
        fill(lt, "ferry", 50)
    copy(tmp_path / "data" / older, tmp_path / "older")
    with open_lt(worker=False) as lt:
        lt.delete_message("ana", "s", "ferry1")
        lt.add("ana", "s", [said("tram", "The tram is late.")])
        drain(lt)
    copy(tmp_path / "older", tmp_path / "data" / older)
    lt, word = open_lt(), "tram" if older == "index" else "ferry1"
    until(lambda: lt.search("ana", word).results[0].message_id == word)
    lt.wait("ana")
    assert_index_matches(lt)


def test_points_of_other_text_under_a_messages_keys_are_replaced(open_quick):
    fill(lt := open_quick(worker=False), "ferry")
    whole = contents(lt)
    point = whole[-1][0]
    lt._core.index.delete(Scope(point.user_pk, pks=[point.pk]))
    lt._core.index.add([replace(point, pk=point.pk + ordinal, terms={1: 1.0}) for ordinal in (0, 1)])
    assert_shown_and_repaired(lt := open_quick(worker=False), "ferry2")
    assert contents(lt) == whole


@pytest.mark.parametrize("step", ["clear", "set_label"])
@pytest.mark.parametrize("restarted", [True, False])
def test_an_interrupted_reindex_is_finished(open_quick, embedder, monkeypatch, step, restarted):
    fill(lt := open_quick(worker=False), "ferry")
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(lt._core.index, step, die)
        reset_index(lt.settings, embedder)
    if not restarted:
        lt._core.auditor.check_newest()
    assert_shown_and_repaired(open_quick(worker=False) if restarted else lt, "ferry1")


@pytest.mark.parametrize("old_one_is_gone", [True, False])
def test_a_purge_that_is_killed_as_its_copy_takes_over_costs_nothing(open_lt, tmp_path, monkeypatch, old_one_is_gone):
    def clear_and_die(shard, clear=EdgeIndex.clear):
        if shard._folder.name != "index" or old_one_is_gone:
            clear(shard)
        if shard._folder.name == "index":
            die()

    with open_lt(worker=False) as lt, monkeypatch.context() as patch:
        fill(lt, "ferry")
        before = contents(lt)
        patch.setattr(EdgeIndex, "clear", clear_and_die)
        with pytest.raises(UnavailableError):
            purge(lt._core)
    lt = open_lt(worker=False)
    assert (contents(lt), lt.status("ana").pending) == (before, 0)
    assert [each.name for each in (tmp_path / "data").iterdir() if each.is_dir()] == ["index"]


@settings(max_examples=4)
@given(st.dictionaries(st.integers(0, 40), st.sampled_from(["gone", "no vector", "stray"]), min_size=1))
def test_a_worker_mends_any_damage(open_quick, damage):
    with open_quick(worker=False) as lt:
        lt.delete_user("ana")
        fill(lt, "ferry", 40)
        index, whole = lt._core.index, contents(lt)
        for at, kind in damage.items():
            point = whole[at][0]
            if kind == "stray":
                index.add([replace(point, pk=point.pk + (10**6 << 20))])
                continue
            index.delete(Scope(point.user_pk, pks=[point.pk]))
            put(index, [(point, None)] if kind == "no vector" else [])
    with open_quick() as lt:
        until(lambda: contents(lt) == whole)


def test_a_worker_repairs_by_itself_and_raises_no_alarm_under_writes_and_deletions(open_quick, caplog):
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
    lt._core.index.delete(Scope(1, author="memory"))
    drain(open_lt(worker=False, qdrant_url=qdrant.url))
    qdrant.before = lambda method, path: 503
    with pytest.raises(UnavailableError, match="Qdrant cannot be used"):
        open_lt(qdrant_url=qdrant.url).wait("ana")


@pytest.fixture
def shared_database(database_of, tmp_path):
    return {"database_url": database_of("shared") or f"sqlite:///{tmp_path}/shared.db"}


def test_one_folder_may_follow_another_on_a_database(open_quick, shared_database):
    with open_quick("one", worker=False, **shared_database) as one:
        fill(one, "ferry")
    with open_quick("two", worker=False, **shared_database) as two:
        assert_shown_and_repaired(two, "ferry1")
        fill(two, "tram")
        two.delete_message("ana", "s", "ferry1")
    assert_shown_and_repaired(open_quick("one", worker=False, **shared_database), "tram1")


def test_two_folders_on_one_database_both_become_whole(open_quick, shared_database):
    def is_whole(lt):
        return list(points(lt).values()) == [True] * 3

    both = [open_quick(folder, **shared_database) for folder in ("one", "two")]
    for n in range(4):
        both[n % 2].add("ana", "s", [said(f"m{n}", f"The ferry{n} is late.")])
        both[n % 2].wait("ana")
    both[0].delete_message("ana", "s", "m1")
    until(lambda: all(map(is_whole, both)))
    for lt in both:
        assert_index_matches(lt)
