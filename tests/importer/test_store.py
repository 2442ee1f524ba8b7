"""Importing into the real store."""

import io
import json

import pytest

from longthread.errors import ConflictError
from longthread.importer import limits, session_writer
from longthread.importer.run import import_files


def take(lt, data, user="me", **options):
    text = data if isinstance(data, str) else json.dumps(data)
    return import_files(lt, user, ("chat.json", io.BytesIO(text.encode())), **options)


def chat(*texts):
    return [{"role": "user", "content": text} for text in texts]


def texts(lt, session_id, user="me"):
    return [message.content for message in lt.messages(user, session_id).items]


def test_chats_that_open_alike_stay_apart_as_they_grow(lt):
    (tea,), (chess,) = (take(lt, chat("hi", topic)).session_ids for topic in ("tea", "chess"))
    assert take(lt, chat("hi", "chess", "yes", "yes"), dry_run=True).added == 2
    assert take(lt, chat("hi", "chess", "yes", "yes")).added == 2
    assert (texts(lt, tea), texts(lt, chess)) == (["hi", "tea"], ["hi", "chess", "yes", "yes"])


def test_an_interrupted_import_is_completed_by_the_next(lt, monkeypatch):
    def interrupt(doing, done, total):
        if "20 messages" in doing:
            raise KeyboardInterrupt

    monkeypatch.setattr(session_writer, "BATCH_MESSAGES", 20)
    expected = [f"message {number}" for number in range(90)]
    with pytest.raises(KeyboardInterrupt):
        take(lt, chat(*expected), progress=interrupt)
    report = take(lt, chat(*expected))
    assert (report.duplicates, report.added) == (20, 70)
    assert texts(lt, report.session_ids[0]) == expected


def test_old_chats_are_found_with_their_own_dates(lt):
    take(lt, "time,role,text\n2023-05-06 07:08,user,My locker code is 4417 \x00\n")
    lt.wait("me")
    assert lt.search("me", "locker code").results[0].created_at.isoformat() == "2023-05-06T07:08:00+00:00"


def test_a_closed_session_is_one_failure(lt):
    take(lt, chat("a"), session_id="s")
    lt.sessions.close("me", "s")
    (failure,) = take(lt, chat("a", "b", "c"), session_id="s").failures
    assert "Resume it" in failure.reason


def test_a_snapshot_comes_back_whole(lt):
    lt.add("me", "s", [*chat("\x1b[1mkept as sent", ""), {"role": "assistant", "content": "ok", "mood": 1}], title="T")
    lt.state.update("me", "s", goal="ship")
    snapshot = lt.sessions.export("me", "s").model_dump_json()
    assert take(lt, snapshot, "copy", dry_run=True).added == 3
    assert take(lt, snapshot, "copy").added == 3
    assert lt.messages("copy", "s") == lt.messages("me", "s")
    assert (lt.state.get("copy", "s").goal, lt.sessions.get("copy", "s").title) == ("ship", "T")
    assert take(lt, snapshot, "copy").duplicates == take(lt, snapshot, "copy", dry_run=True).duplicates == 3


def test_a_snapshot_with_a_bad_message_keeps_the_others(lt):
    lt.add("me", "s", chat("a", "b"))
    snapshot = json.loads(lt.sessions.export("me", "s").model_dump_json())
    snapshot["messages"][0]["role"] = "wizard"
    report = take(lt, snapshot, "copy")
    assert (report.failed, len(report.notices), texts(lt, "s", "copy")) == (1, 1, ["b"])


def test_an_archive_that_contradicts_a_task_state_is_refused_like_a_snapshot(lt):
    for user, goal in (("me", "ship"), ("copy", "rest")):
        lt.state.update(user, "s", goal=goal)
    with pytest.raises(ConflictError, match="another task state"):
        lt.import_user("copy", lt.export_user("me"))
    assert lt.state.get("copy", "s").goal == "rest"


def test_an_archive_imported_again_leaves_a_resumed_and_renamed_session_alone(lt):
    lt.add("me", "s", chat("a"), title="Old")
    lt.sessions.close("me", "s")
    archive = lt.export_user("me").model_dump_json()
    take(lt, archive, "copy")
    lt.sessions.resume("copy", "s")
    session = lt.sessions.create("copy", "s", title="New")
    assert take(lt, archive, "copy").duplicates == 1
    assert lt.sessions.get("copy", "s") == session


def test_an_archive_too_long_for_one_piece_gives_its_sessions_whole(lt, monkeypatch):
    for session in "stuv":
        lt.add("me", session, chat("a", "b"))
    lt.state.update("me", "s", goal="ship")
    archive = lt.export_user("me").model_dump_json()
    monkeypatch.setattr(limits, "MAX_RECORD_CHARS", len(archive) * 3 // 4)
    report = take(lt, archive, "copy")
    assert (texts(lt, "s", "copy"), lt.state.get("copy", "s").goal) == (["a", "b"], "ship")
    assert "only its 'sessions' were imported" in report.notices[0]


def test_an_agently_memo_becomes_state(lt):
    snapshot = {"id": "a", "full_context": chat("hi"), "memo": {"goal": "tea", "plan": ["boil"], "city": "Oslo"}}
    take(lt, snapshot)
    take(lt, snapshot)
    state = lt.state.get("me", "agently-a")
    assert (state.goal, state.plan, state.facts, state.version) == ("tea", ["boil"], ["city: Oslo"], 1)


def test_a_memo_too_long_for_task_state_fails_alone(lt):
    report = take(lt, {"id": "a", "full_context": chat("hi"), "memo": "note " * 50_000})
    assert (texts(lt, "agently-a"), report.failed, "memo" in report.failures[0].reason) == (["hi"], 1, True)


def test_a_session_is_dated_by_its_chat(lt):
    (session_id,) = take(lt, "time,role,text\n2023-05-06 07:08+02:00,user,Hello\n2023-06-01,user,Again\n").session_ids
    assert lt.sessions.get("me", session_id).created_at.isoformat() == "2023-05-06T05:08:00+00:00"


@pytest.mark.parametrize(
    ("other", "options", "name"),
    [("Ines", {}, None), ("Me", {}, None), ("Assistant", {}, "Tomas"), ("Ines", {"human": "Tomas"}, "Tomas")],
)
def test_no_profile_is_drawn_from_one_of_several_speakers(lt, other, options, name):
    take(lt, f"sender,message\n{other},Hello.\nTomas,My name is Tomas.\n", **options)
    lt.wait("me")
    assert lt.memories.profile("me").profile["name"] == name


def test_a_messages_metadata_can_be_filtered_by(lt):
    chat = [{"role": "user", "content": f"The {desk} lamp", "metadata": {"desk": desk, "log": {}}} for desk in "ab"]
    report = lt.ingest("me", ("a.json", io.BytesIO(json.dumps(chat).encode())))
    lt.wait("me")
    assert report.left_out == {"metadata beyond the limits": 2}
    assert [each.text for each in lt.search("me", "lamp", metadata={"desk": "b"}).results] == ["The b lamp"]
