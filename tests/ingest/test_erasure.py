import json
import random
import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longthread import InvalidInputError, NotFoundError
from longthread.admin.maintenance import purge
from longthread.index.vectors import Point
from longthread.ingest import erasing
from longthread.records.base import to_json
from longthread.store.schema import jobs, messages
from tests.fakes import FakeLlm
from tests.looking import (
    KINDS,
    assert_index_matches,
    drain,
    files_with,
    notes,
    points,
    rows,
    said,
    settled,
    tables_with,
    until,
)

MARKER = "Quixwold"
SECRET = f"I live in {MARKER}. My sister is Katherine {MARKER}, also known as Kit."
TARGETS = {
    "message": lambda lt: lt.delete_message("ana", "home", f"id-{MARKER}"),
    "session": lambda lt: lt.delete_session("ana", "home"),
    "user": lambda lt: lt.delete_user("ana"),
}


def everything(excerpts, tokens):
    """A summariser that drops no word, so that each summary shows what it was made from."""
    return " ".join(dict.fromkeys(word for each in excerpts for word in each.text.split()))


def fill(lt):
    lt.add("ana", "work", [said("w1", "I like chess."), said("w2", "The kiln is hot.", "assistant")])
    home = [said(f"h{n}", f"Turnip{n} is ripe.", "assistant") for n in range(9)]
    home.insert(4, said(f"id-{MARKER}", SECRET, name=MARKER))
    lt.add("ana", "home", home)
    lt.add("ben", "home", [said("b1", "I like tea."), said("b2", "The ferry is late.", "assistant")])


@pytest.fixture
def manual(open_quick):
    """Its jobs run only when the test says so."""
    return open_quick(worker=False, compact_messages=2, summariser=everything)


@pytest.mark.parametrize("target", TARGETS)
def test_nothing_derived_remains_and_the_rest_is_untouched(open_lt, tmp_path, target):
    lt = open_lt(worker=False, compact_messages=2, summariser=everything)
    fill(lt)
    drain(lt)
    assert tables_with(lt, MARKER) == {"messages", "speakers", "chunks", "mentions", "summaries", "memories"}
    ben, work = lt.export_user("ben"), lt.sessions.export("ana", "work")

    assert TARGETS[target](lt)
    assert tables_with(lt, MARKER) == set()
    assert files_with(tmp_path, MARKER) == []
    assert_index_matches(lt)
    assert not TARGETS[target](lt)

    drain(lt)
    lt.close()
    lt = open_lt()
    assert tables_with(lt, MARKER) == set()
    assert MARKER not in to_json(lt.context("ana", "Where do I live? Who is Kit?", session_id="home"))
    assert lt.export_user("ben") == ben
    assert notes(lt) == []
    if target != "user":
        assert lt.sessions.export("ana", "work") == work
        assert "chess" in lt.summaries.of_user("ana").text
        assert lt.memories.profile("ana").profile["preferences"] == ["I like chess."]
    if target == "message":
        assert [each.id for each in lt.messages("ana", "home").items] == [f"h{n}" for n in range(9)]
        assert all(f"Turnip{n}" in lt.summaries.of_user("ana").text for n in range(9))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kind", ["index", "index_memories", "embed_user", "link", "distil", "summarise", "profile"])
def test_a_running_job_neither_brings_it_back_nor_loses_its_neighbours(manual, kind, target):
    lt, core = manual, manual._core
    fill(lt)
    drain(lt, {"index_memories": ["distil"], "profile": ["distil"], "index": []}.get(kind, ["index"]))
    handler, deleted = core.worker._handlers[kind], []

    def interrupted(work):
        commit = handler(work)
        if not deleted and work.user_pk == 1 and work.session_pk != 1:
            deleted.append(TARGETS[target](lt))
        return commit

    core.worker._handlers[kind] = interrupted
    drain(lt, [kind])
    drain(lt)
    assert deleted == [True]
    assert tables_with(lt, MARKER) == set()
    assert rows(lt)["jobs"] == []
    assert_index_matches(lt)
    if target == "message":
        assert [lt.search("ana", f"Turnip{n}").results[0].message_id for n in (3, 4)] == ["h3", "h4"]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kind", ["index", "index_memories"])
def test_points_written_after_the_deletion_go_too(manual, monkeypatch, kind, target):
    lt, index = manual, manual._core.index
    lt.add("ana", "home", [said(f"id-{MARKER}", SECRET), said("h1", "I like chess.")])
    drain(lt, [] if kind == "index" else ["distil"])
    add, late = index.add, []

    def add_late(made):
        if not late:
            late.append(TARGETS[target](lt))
        add(made)

    monkeypatch.setattr(index, "add", add_late)
    drain(lt, [kind])
    drain(lt)
    assert late == [True]
    assert_index_matches(lt)


def test_points_of_a_job_that_is_killed_after_the_deletion_go_too(manual, open_quick, monkeypatch):
    lt, core = manual, manual._core
    lt.add("ana", "home", [said("h1", SECRET)])
    add = core.index.add

    def add_late_and_die(made):
        lt.delete_user("ana")
        add(made)
        raise SystemExit

    monkeypatch.setattr(core.index, "add", add_late_and_die)
    with pytest.raises(SystemExit):
        drain(lt)
    assert points(lt)
    restarted = open_quick()
    until(lambda: not points(restarted))


@pytest.mark.parametrize("target", TARGETS)
def test_a_deletion_while_qdrant_is_down_is_completed_later(open_lt, qdrant, target):
    lt = open_lt(qdrant_url=qdrant.url)
    fill(lt)
    settled(lt, "ana"), settled(lt, "ben")
    qdrant.before = lambda method, path: 503
    assert TARGETS[target](lt)
    assert tables_with(lt, MARKER) == set()
    lt.close()
    lt = open_lt(qdrant_url=qdrant.url)
    assert notes(lt)
    qdrant.before = lambda method, path: None
    assert MARKER not in to_json(lt.search("ana", MARKER))
    until(lambda: not notes(lt))
    assert_index_matches(lt)


def test_the_summaries_before_the_message_are_not_paid_for_again(open_quick):
    calls = []
    lt = open_quick(worker=False, compact_messages=2, summariser=lambda *given: calls.append(1) or everything(*given))
    lt.add("ana", "s", [said(f"m{n}", f"w{n}") for n in range(42)])
    drain(lt)
    before = lt.summaries.of_session("ana", "s")
    calls.clear()
    lt.delete_message("ana", "s", "m41")
    drain(lt)
    after = lt.summaries.of_session("ana", "s")
    assert len(calls) == 2  # Those are its stretch and the session.
    assert [new.text.split() for new in after] == [[w for w in old.text.split() if w != "w41"] for old in before]


@settings(max_examples=10)
@given(st.integers(1, 45), st.lists(st.tuples(st.integers(0, 44), st.integers(0, 5), st.booleans()), max_size=12))
def test_after_any_deletions_the_summaries_cover_exactly_what_remains(manual, count, steps):
    lt = manual
    lt.delete_user("ana")
    words = [f"w{n}" for n in range(count)]
    lt.add("ana", "s", [said(word, word, "assistant") for word in words])
    kinds = [kind for kind in KINDS if "summarise" in kind or kind == "wrap_up"]
    drain(lt, kinds)
    for step, (at, more, mend) in enumerate(steps):
        if words:
            lt.delete_message("ana", "s", words.pop(at % len(words)))
        new = [f"x{step}y{n}" for n in range(more)]
        lt.add("ana", "s", [said(word, word, "assistant") for word in new])
        words += new
        drain(lt, kinds if mend else ["summarise"])
    lt.sessions.close("ana", "s")
    drain(lt, kinds)
    made = lt.summaries.of_session("ana", "s")
    assert [word for each in made if (each.scope, each.level) == ("stretch", 0) for word in each.text.split()] == words
    assert [each.text.split() for each in made if each.scope == "session"] == ([words] if words else [])
    assert all({*each.sources, *each.text.split()} <= {*words} for each in made)
    assert rows(lt)["sessions"][0].messages == len(words)


def test_a_session_is_left_as_if_the_message_had_never_been_sent(manual):
    kept = [said("m1", "Hello", name="Ana"), said("m2", "Hello yourself", "assistant", name="Bot")]
    last = [
        said("m3", "More", name="Ana"),
        {**said("m4", "Me too", name="Guest"), "created_at": "2026-01-01T00:00:00Z"},
    ]
    manual.add("ana", "s", kept + last)
    manual.add("twin", "s", kept)
    manual.delete_message("ana", "s", "m3"), manual.delete_message("ana", "s", "m4")
    stored = rows(manual)
    assert len({(s.messages, s.user_bytes, s.assistant_bytes, s.last_message_at) for s in stored["sessions"]}) == 1
    assert sorted(each.name for each in stored["speakers"]) == ["Ana", "Ana", "Bot", "Bot"]
    manual.add("ana", "s", [said("m5", "Back again")])
    assert [each.id for each in manual.messages("ana", "s").items] == ["m1", "m2", "m5"]


def test_a_speakers_last_message_takes_what_the_others_called_them(manual):
    lines = [(MARKER, "I dyed my hair."), ("Tom", "Hey Kate, nice!"), ("Tom", "Bye Kate!"), ("ek92", "Thanks Tommy!")]
    lines += [("ek92", "Bye Tommy!")]
    manual.add("ana", "s", [said(f"m{at}", text, name=name) for at, (name, text) in enumerate(lines)])
    drain(manual)

    def known_as(nickname):
        return manual.context("ana", f"What did {nickname} say?", trace=True).trace.rewrite.speakers

    assert known_as("Kate") == [MARKER]
    manual.delete_message("ana", "s", "m0")
    assert (tables_with(manual, MARKER), known_as("Kate"), known_as("Tommy")) == (set(), [], ["Tom"])


def test_a_fact_stays_while_another_message_states_it_and_written_memories_stay(manual):
    manual.add("ana", "s", [said("m1", "I like chess."), said("m2", "I like chess.")])
    manual.memories.remember("ana", "colour", "green")
    drain(manual)
    manual.delete_message("ana", "s", "m2")
    assert {each.value for each in manual.memories.list("ana").items} == {"I like chess.", "green"}
    manual.delete_session("ana", "s")
    assert [each.value for each in manual.memories.list("ana").items] == ["green"]


def test_what_the_llm_wrote_goes_too(open_quick):
    def reply(request):
        text = request["messages"][-1]["content"]
        fact = {"message": 1, "quote": f"I live in {MARKER}", "kind": "fact", "text": f"Lives in {MARKER}."}
        return json.dumps({"memories": [fact], "location": MARKER} if MARKER in text else {"memories": []})

    with FakeLlm(reply) as llm:
        lt = open_quick(worker=False, compact_messages=2, llm_base_url=llm.url, llm_model="fake")
        lt.add("ana", "s", [said("m1", SECRET), said("m2", "Noted.", "assistant")])
        drain(lt)
        assert lt.memories.profile("ana").method == "llm"
        assert tables_with(lt, MARKER) >= {"memories", "profiles", "summaries"}
        lt.delete_message("ana", "s", "m1")
        drain(lt)
        assert tables_with(lt, MARKER) == set()


def test_a_failed_jobs_error_goes_too(open_quick):
    def refuse(excerpts, tokens):
        if any(MARKER in each.text for each in excerpts):
            raise ValueError(excerpts[0].text)
        return "fine"

    lt = open_quick(compact_messages=2, summariser=refuse)
    lt.add("ana", "s", [said("m1", SECRET), said("m2", "one"), said("m3", "two")])
    assert MARKER in settled(lt, "ana").errors[0]
    lt.delete_message("ana", "s", "m1")
    assert tables_with(lt, MARKER) == set()
    assert settled(lt, "ana").failed == 0
    assert lt.summaries.of_user("ana").text == "fine"


@pytest.mark.sqlite
def test_deleted_ids_titles_and_state_leave_the_files(manual, tmp_path):
    lt = manual
    for user, session in [("ana", "session-zebra"), ("ana", "kept"), ("user-okapi", "s")]:
        lt.add(user, session, [said("m1", "Hello"), said("m2", "Hi", "assistant")], title=f"title of {session}")
        lt.state.update(user, session, goal=f"goal of {session} {user}")
    drain(lt)
    assert files_with(tmp_path, "session-zebra") and files_with(tmp_path, "user-okapi")
    lt.delete_session("ana", "session-zebra"), lt.delete_user("user-okapi")
    assert files_with(tmp_path, "session-zebra") == files_with(tmp_path, "user-okapi") == []


@pytest.mark.sqlite
def test_no_copy_stays_in_the_unused_part_of_a_page(manual, tmp_path):
    """With secure_delete alone, about one deleted row in a thousand survives such churn."""
    chance, live, dead = random.Random(0), [], set()
    with manual._core.database.write() as connection:
        connection.exec_driver_sql("CREATE TABLE churn (pk INTEGER PRIMARY KEY, id TEXT UNIQUE, body TEXT)")
        for pk in range(3000):
            row = (pk, f"{chance.random()}", f"ROW{pk}Z" + "x" * chance.randrange(600))
            connection.exec_driver_sql("INSERT INTO churn VALUES (?, ?, ?)", row)
            live.append(pk)
            if chance.random() < 0.45:
                dead.add(gone := live.pop(chance.randrange(len(live))))
                connection.exec_driver_sql("DELETE FROM churn WHERE pk = ?", (gone,))
    manual.add("ana", "s", [said("m1", "Hello")])
    manual.delete_user("ana")
    manual.close()
    found = re.findall(rb"ROW(\d+)Z", (tmp_path / "data" / "longthread.db").read_bytes())
    assert set(map(int, found)) == set(live)


@pytest.mark.sqlite
def test_a_log_that_a_long_read_holds_is_emptied_afterwards(open_lt, tmp_path, monkeypatch):
    monkeypatch.setattr("longthread.store.database._SCRUB_SECONDS", 0)
    lt = open_lt()
    lt.add("ana", "s", [said("m1", SECRET)])
    settled(lt, "ana")
    with closing(sqlite3.connect(tmp_path / "data" / "longthread.db")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM messages").fetchall()
        assert lt.delete_user("ana")
        assert notes(lt)
    until(lambda: not notes(lt))
    assert files_with(tmp_path / "data", MARKER) == []


def test_purge_takes_vectors_off_the_disk_and_embeds_nothing(open_lt, embedder, tmp_path):
    server = open_lt()
    fill(server)
    settled(server, "ana"), settled(server, "ben")
    vector = embedder.embed([f"{MARKER}: {SECRET}"])[0].astype("float16").tobytes()
    server.delete_message("ana", "home", f"id-{MARKER}")
    settled(server, "ana")
    server._core.index.add([Point(999 << 20, {1: 1.0}, 1, 1, "user", "user", 0)])  # of no message
    assert files_with(tmp_path / "data", vector)
    embedder.seen.clear()

    assert purge(open_lt(worker=False)._core) == len(points(server))
    assert files_with(tmp_path / "data", vector) == []
    assert embedder.seen == []
    assert_index_matches(server)
    assert server.search("ana", "kiln").results[0].message_id == "w2"


def test_retention_erases_what_was_stored_too_long_ago(open_lt, monkeypatch):
    monkeypatch.setattr(erasing, "_EXPIRED_AT_ONCE", 2)
    lt = open_lt(compact_messages=2, summariser=everything)
    for session in ("gone", "has state", "goes on"):
        lt.add("ana", session, [said("m1", SECRET), said("m2", "Noted.", "assistant")], title=session)
    lt.state.update("ana", "has state", goal="glaze")
    lt.memories.remember("ana", "colour", "green")
    with lt._core.database.write() as connection:
        connection.execute(messages.update().values(stored_at=datetime.now(UTC) - timedelta(days=31)))
    lt.add("ana", "goes on", [said("m3", "Said long ago, but stored today.")])
    settled(lt, "ana")
    lt.close()

    lt = open_lt(retention_days=30)
    until(lambda: lt.status("ana").messages == 1 and not notes(lt))
    settled(lt, "ana")
    assert tables_with(lt, MARKER) == set()
    assert [(each.id, each.messages) for each in lt.sessions.list("ana").items] == [("has state", 0), ("goes on", 1)]
    assert lt.memories.recall("ana", "colour").value == "green"
    assert_index_matches(lt)


def test_a_tenant_deletes_and_lists_only_its_own(manual):
    other = manual.for_tenant("other")
    fill(manual)
    assert not any(delete(other) for delete in TARGETS.values())
    assert other.users().items == []
    first = manual.users(limit=1)
    assert first.items + manual.users(cursor=first.next_cursor).items == ["ana", "ben"]
    with pytest.raises(InvalidInputError, match="message_id"):
        manual.delete_message("ana", "home", "")
    with pytest.raises(NotFoundError):
        other.export_user("ana")


def test_over_http(client, lt):
    lt.add("a/b", "s", [said("m/1", "one"), said("m2", "two")])
    user = "/v1/users/a%2Fb"
    assert client.get("/v1/users").json() == {"users": [{"id": "a/b"}], "next_cursor": None}
    for path, left in [(f"{user}/sessions/s/messages/m%2F1", 1), (f"{user}/sessions/s", 0), (user, 0)]:
        assert [client.delete(path).json()["deleted"] for _ in range(2)] == [True, False]
        assert lt.status("a/b").messages == left
    assert client.get("/v1/users").json()["users"] == []
    with lt._core.database.read() as connection:
        assert connection.execute(jobs.select()).all() == []
