"""Archives, snapshots and proxied histories are written in short transactions, and can be taken up again."""

import time
from types import SimpleNamespace

import pytest

from longthread import ConflictError, InvalidInputError
from longthread.chat.chat import Chat
from longthread.ingest import writing
from tests.looking import drain, rows, said
from tests.store.make_released_data import fill

HISTORY = [{"role": ("user", "assistant")[n % 2], "content": f"Line {n} of a long talk."} for n in range(221)]


class BrokenOffError(Exception):
    pass


@pytest.fixture
def between(lt, monkeypatch):
    """Makes each step a transaction. What is under (user, n) runs in the first gap at which they have n messages."""
    actions = {}

    def gap(_):
        for user, count in list(actions):
            if lt.status(user).messages >= count:
                actions.pop((user, count), lambda: None)()

    monkeypatch.setattr(writing, "TRANSACTION_SECONDS", 0)
    monkeypatch.setattr(writing, "time", SimpleNamespace(monotonic=time.monotonic, sleep=gap))
    return actions


@pytest.fixture
def lt(open_quick):
    return open_quick(worker=False, compact_messages=2)


@pytest.fixture
def archive(lt):
    fill(lt)
    lt.add("ana", "long", [said(f"m{n}", f"Line {n}") for n in range(120)])
    return lt.export_user("ana")


def break_off():
    raise BrokenOffError


def send(lt, session=None):
    return Chat(lt._core, "ana").prompt(HISTORY, session, 500)


def stored(lt):
    (session,) = lt.sessions.list("ana").items
    return [each.body() for each in lt.messages("ana", session.id, limit=1000).items]


@pytest.mark.parametrize("count", [1, 30, 100, 121])
def test_an_import_that_breaks_off_is_finished_by_the_next(lt, archive, between, count):
    between["copy", count] = break_off
    with pytest.raises(BrokenOffError):
        lt.import_user("copy", archive)
    assert lt.status("copy").messages > 0
    lt.import_user("copy", archive)
    copy = lt.export_user("copy")
    assert (copy.sessions, copy.memories, copy.undistilled) == (archive.sessions, archive.memories, archive.undistilled)


def test_two_imports_of_one_archive_store_it_once_and_others_write_meanwhile(lt, archive, between):
    between["copy", 1] = lambda: lt.add("ben", "s", [said("m1", "Hello")])
    between["copy", 30] = lambda: lt.import_user("copy", archive)
    lt.import_user("copy", archive)
    copy = lt.export_user("copy")
    assert (copy.sessions, copy.memories, lt.status("ben").messages) == (archive.sessions, archive.memories, 1)


def test_nothing_is_distilled_before_the_archives_memories_are_in(lt, archive, between):
    def try_distilling():
        drain(lt, ["distil"])
        assert lt.status("copy").backlog["distil"]

    between["copy", 30] = try_distilling
    lt.import_user("copy", archive)
    drain(lt, ["distil"])
    assert not between and "distil" not in lt.status("copy").backlog


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda lt: lt.delete_user("copy"),
        lambda lt: lt.delete_session("copy", "long"),
        lambda lt: lt.delete_message("copy", "long", "m0"),
        lambda lt: lt.add("copy", "long", [said("other", "Hello")]),
    ],
    ids=["user", "session", "message", "write"],
)
def test_a_load_stops_if_its_session_is_changed_meanwhile(lt, archive, between, meanwhile):
    between["copy", 1] = lambda: meanwhile(lt)
    with pytest.raises(ConflictError, match="meanwhile"):
        lt.sessions.load("copy", archive.sessions[-1])
    assert lt.status("copy").messages <= 51


def test_an_archive_with_a_session_twice_is_refused(lt, archive):
    before = rows(lt)
    with pytest.raises(InvalidInputError, match="twice"):
        lt.import_user("copy", archive.model_copy(update={"sessions": archive.sessions * 2}))
    assert rows(lt) == before


@pytest.mark.parametrize("session", ["s", None])
def test_a_proxied_history_that_breaks_off_is_finished_by_the_next_request(lt, between, session):
    between["ana", 100] = break_off
    with pytest.raises(BrokenOffError):
        send(lt, session)
    assert stored(lt) == HISTORY[:100]
    assert send(lt, session).messages[-1]["content"].endswith(HISTORY[-1]["content"])
    assert stored(lt) == HISTORY


def test_a_retry_that_overtakes_a_proxied_history_stores_nothing_twice(lt, between):
    between["ana", 100] = lambda: send(lt)
    assert send(lt).messages[-1]["content"].endswith(HISTORY[-1]["content"])
    assert not between and stored(lt) == HISTORY
