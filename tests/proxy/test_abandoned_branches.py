"""That a turn was edited away is a fact about a session, whatever its name and wherever it is copied."""

from pathlib import Path

import pytest

from longthread import ConflictError, NotFoundError
from longthread.admin.maintenance import reset_index
from longthread.records.base import to_json
from longthread.store.database import Database
from tests.looking import assert_index_matches, drain, files_with, tables_with
from tests.proxy.test_resent_history import App, assistant, named_or_not, user


@pytest.fixture
def lt(open_lt):
    return open_lt(worker=False)


def edited(lt, session="gate"):
    app = App(lt, session)
    app.send("Hello there.", reply="Hello.")
    app.send("The gate code is 1111.", reply="Noted.")
    drain(lt)
    del app.history[2:]
    app.send("The gate code is 2222.", reply="Changed.")
    return app


def recalled(lt, user_id="ana"):
    drain(lt)
    context = lt.context(user_id, "What is the gate code?")
    return to_json([context.messages, lt.summaries.of_user(user_id), [each.text for each in context.passages]])


def session_ids(lt, user_id="ana"):
    return [each.id for each in lt.sessions.list(user_id).items]


@named_or_not
def test_an_archive_keeps_a_branch_abandoned_and_the_conversation_going(lt, session):
    app = edited(lt, session)
    lt.import_user("copy", archive := lt.export_user("ana"))
    assert [each.proxy for each in lt.export_user("copy").sessions] == [each.proxy for each in archive.sessions]
    assert "2222" in recalled(lt, "copy")
    assert "1111" not in recalled(lt, "copy")

    app.user_id = "copy"
    app.history.pop()
    app.send(reply="Changed again.")
    assert app.stored() == app.history
    assert app.stored("~abandoned") == [user("The gate code is 1111."), assistant("Noted."), assistant("Changed.")]
    assert lt.delete_session("copy", app.prompt.position.session_id)
    assert session_ids(lt, "copy") == []


@pytest.mark.parametrize("name", ["gate~abandoned", "drafts"])
def test_a_snapshot_keeps_a_branch_abandoned_under_any_name(lt, name):
    edited(lt)
    assert lt.sessions.load("ben", lt.sessions.export("ana", "gate~abandoned"), session_id=name).added == 2
    assert "1111" not in recalled(lt, "ben")
    assert lt.delete_session("ben", "gate") == (name == "gate~abandoned")


def test_nothing_is_derived_from_a_branch_even_on_request(lt, embedder):
    edited(lt)
    lt.sessions.close("ana", "gate~abandoned")
    lt.summaries.regenerate("ana", "gate~abandoned")
    with pytest.raises(ConflictError, match="abandoned branch"):
        lt.sessions.resume("ana", "gate~abandoned")
    reset_index(lt.settings, embedder)
    drain(lt)
    assert tables_with(lt, "code is 1111") == {"messages"}


def test_a_callers_session_is_its_own_whatever_its_name(lt, embedder):
    lt.add("ana", "notes", [user("Buy stamps.")])
    lt.add("ana", "notes~abandoned", [user("I gave up the cello.")])
    assert lt.delete_session("ana", "notes")
    assert not lt.delete_session("ana", "notes")
    reset_index(lt.settings, embedder)
    drain(lt)
    assert lt.search("ana", "cello").results[0].session_id == "notes~abandoned"


def test_a_branch_passes_over_a_name_that_the_caller_uses(lt):
    lt.add("ana", "gate~abandoned", [user("I gave up the cello.")])
    app = edited(lt)
    assert app.stored("~abandoned") == [user("I gave up the cello.")]
    assert app.stored("~abandoned-2") == [user("The gate code is 1111."), assistant("Noted.")]
    lt.delete_session("ana", "gate")
    assert session_ids(lt) == ["gate~abandoned"]
    assert lt.sessions.get("ana", "gate~abandoned").closed_at is None


def test_a_request_without_a_name_never_joins_a_session_that_has_one(lt):
    named = App(lt, "chat-with-bob")
    named.send("Bob keeps bees.", reply="Good for him.")
    other = App(lt, opening=named.history)
    other.send("How many?", reply="Many.")
    assert named.stored() == named.history


@pytest.mark.sqlite
def test_regenerating_is_no_erasure_but_deleting_the_branch_is(lt, monkeypatch, tmp_path):
    cleaned = []
    for name, step in {"vacuum": Database.vacuum, "scrub": Database.scrub}.items():
        monkeypatch.setattr(Database, name, lambda database, n=name, s=step: cleaned.append(n) or s(database))
    app = App(lt, "s")
    app.send("Name a colour.", reply="Vermilion.")
    drain(lt)
    app.history.pop()
    app.send(reply="Ochre.")
    drain(lt)
    lt._core.sweeper.sweep()
    lt._core.sweeper.rewrite()
    assert cleaned == []
    assert_index_matches(lt)

    lt.delete_session("ana", "s~abandoned")
    assert "vacuum" in cleaned
    assert files_with(tmp_path / "data", "Vermilion") == []
    with pytest.raises(NotFoundError):
        app.stored("~abandoned")


@pytest.mark.parametrize("source", ["today", "0.1.0"])
def test_importing_an_archive_into_one_session_leaves_its_branches_out(lt, tmp_path, source):
    edited(lt)
    (file := tmp_path / "archive.json").write_text(to_json(lt.export_user("ana")))
    if source == "0.1.0":
        file = Path(__file__).parents[1] / "store" / "proxied-0.1.0" / "archive.json"
    report = lt.ingest("ben", file, session_id="all")
    assert any("edited away, and is left out" in notice for notice in report.notices)
    assert report.added and "1111" not in to_json(lt.messages("ben", "all", limit=1000).items)
