"""Archives, backups, the move to PostgreSQL, and the data of earlier releases."""

import json
import shutil
import stat
import threading

import pytest
from fastapi.testclient import TestClient

from longthread import ConflictError, InvalidInputError, UnavailableError
from longthread.admin.maintenance import backup, move, restore
from longthread.cli.main import main
from longthread.records.archives import Archive
from longthread.records.base import to_json
from longthread.server.app import create_app
from tests.fakes import FakeEmbedder
from tests.looking import assert_index_matches, drain, points, rows, said
from tests.store.make_released_data import RELEASED, fill

JSON = {"Content-Type": "application/json"}


@pytest.fixture
def full(open_quick):
    lt = open_quick(worker=False, compact_messages=2)
    fill(lt)
    return lt


def remembered(lt, user="ana"):
    return [each.value for each in lt.memories.list(user).items]


def test_an_archive_loses_nothing(full, open_quick):
    other = open_quick("other", worker=False, compact_messages=2)
    sent = to_json(full.export_user("ana"))
    with TestClient(create_app(other), base_url="http://127.0.0.1") as http:
        answers = [http.post("/v1/users/anna/archive", content=sent, headers=JSON).json() for _ in range(2)]
        assert answers == [{"sessions": 2, "messages": 6, "memories": 5}, {"sessions": 0, "messages": 0, "memories": 0}]
        assert http.get("/v1/users/anna/archive").text == sent
    drain(full), drain(other)
    assert other.export_user("anna") == full.export_user("ana")
    assert "I like rowing." in remembered(other, "anna")  # it was still to be distilled
    assert "I like tea." not in remembered(other, "anna")  # it was forgotten
    assert other.search("anna", "杭州").results[0].message_id == "m4"
    assert_index_matches(other)


def test_an_archive_carries_every_column(full, open_quick):
    """So that a new table or column cannot be forgotten."""
    full.for_tenant("other").delete_user("ana")
    drain(full)
    other = open_quick("other", worker=False)
    other.import_user("ana", full.export_user("ana"))
    drain(other)

    def contents(lt):
        own = ("pk", "stored_at", "last_seq", "cache_epoch")
        return {
            name: sorted(str([v for k, v in row._mapping.items() if not k.endswith(own)]) for row in table)
            for name, table in rows(lt).items()
            if name not in ("meta", "api_keys")
        }

    assert contents(other) == contents(full)


def test_a_later_archive_adds_only_what_is_new(full):
    full.import_user("copy", full.export_user("ana"))
    full.add("ana", "empty", [said("m2", "More")])
    assert dict(full.import_user("copy", full.export_user("ana"))) == {"sessions": 0, "messages": 1, "memories": 0}


@pytest.mark.parametrize(
    ("spoil", "error"),
    [
        (lambda archive: archive.update(version=99), InvalidInputError),
        (lambda archive: archive.update(profile_schema={"type": 3}), InvalidInputError),
        (lambda archive: archive["memories"][-1]["source"].update(message_id="nowhere"), InvalidInputError),
        (lambda archive: archive["sessions"][0]["summaries"][0].update(sources=["nowhere"]), InvalidInputError),
        (lambda archive: archive["sessions"][1]["session"].update(id="taken"), ConflictError),
    ],
)
def test_a_bad_archive_stores_nothing(full, spoil, error):
    archive = json.loads(to_json(full.export_user("ana")))
    spoil(archive)
    full.add("ben", "taken", [said("other", "Hello")])
    before = rows(full)
    with pytest.raises(error):
        full.import_user("ben", archive)
    assert rows(full) == before


def test_a_backup_under_writes_is_of_one_moment_and_restores(full, open_quick, database_of, tmp_path):
    done = threading.Event()

    def write():
        while not done.is_set():
            full.add("ben", "s", [{"role": "user", "content": "tick"}, {"role": "assistant", "content": "tock"}])
            done.wait(0.05)

    full.add("ben", "s", [said("m1", "tick"), said("m2", "tock")])
    (writer := threading.Thread(target=write)).start()
    try:
        backup(full.settings, tmp_path / "backup.db")
    finally:
        done.set()
        writer.join()
    assert stat.S_IMODE((tmp_path / "backup.db").stat().st_mode) == 0o600

    fresh = full.settings.model_copy(update={"data_dir": tmp_path / "new", "database_url": database_of("new")})
    restore(fresh, tmp_path / "backup.db")
    new = open_quick("new", worker=False, embedder=FakeEmbedder("any other"))
    assert new.export_user("ana") == full.export_user("ana")
    assert rows(new)["api_keys"] == rows(full)["api_keys"] != []
    kept = new.messages("ben", "s", limit=10_000).items
    assert kept == full.messages("ben", "s", limit=len(kept)).items
    assert len(kept) == new.status("ben").messages
    new.add("cat", "s", [said("m1", "I like naps.")])
    drain(new)
    assert_index_matches(new)
    assert new.for_tenant("other").search("ana", "ferry").results
    with pytest.raises(ConflictError, match="Use a new database"):
        restore(fresh, tmp_path / "backup.db")


@pytest.mark.postgres
def test_a_move_keeps_rows_and_vectors_and_embeds_nothing(open_lt, database_of, qdrant, embedder):
    old = open_lt(database_url=None, worker=False, compact_messages=2)
    fill(old)
    target = {"database_url": database_of("new"), "qdrant_url": qdrant.url}
    settings = old.settings.model_copy(update=target)
    stored, vectors = rows(old), points(old)
    with pytest.raises(ConflictError, match="Stop the server"):
        move(settings)
    old.close()
    qdrant.before = lambda method, path: path.endswith("points/vectors") and 503
    with pytest.raises(UnavailableError):
        move(settings)
    qdrant.before = lambda method, path: None
    embedder.seen.clear()
    assert move(settings)["points"] == len(vectors)

    new = open_lt("new", worker=False, **target)
    assert {**rows(new), "meta": None} == {**stored, "meta": None}
    assert (points(new), embedder.seen) == (vectors, [])
    new.add("ana", "later", [said("m1", "The kiln is hot.")])
    drain(new)
    assert_index_matches(new)
    assert new.search("ana", "spare key").results[0].message_id == "m1"
    with pytest.raises(ConflictError, match="Use a new database"):
        move(settings)
    assert_index_matches(new)


@pytest.mark.sqlite
@pytest.mark.parametrize("released", sorted(RELEASED.iterdir()), ids=lambda folder: folder.name)
def test_the_data_of_each_release_opens(open_lt, tmp_path, released):
    shutil.copytree(released, tmp_path / "data")
    lt = open_lt(worker=False)
    archive = json.loads((released / "archive.json").read_bytes())
    # Summaries made of quotations are dropped, and made again as digests.
    today = {"version": 2, "summary": None, "sessions": [each | {"summaries": []} for each in archive["sessions"]]}
    assert lt.export_user("ana") == Archive(**archive | today)
    assert lt.import_user("copy", archive).messages == 6
    drain(lt)
    assert lt.status("ana").failed == 0
    assert lt.export_user("ana").summary.method == "digest"
    assert lt.search("ana", "spare key").results[0].message_id == "m1"
    assert {5433, "I like chess.", "I like rowing."} <= set(remembered(lt))
    assert_index_matches(lt)


@pytest.mark.sqlite
def test_the_commands(full, embedder, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("longthread.core.open_embedder", lambda settings: embedder)
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        assert main(command.split()) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    assert "users 2, messages 7" in run("backup saved.db --data-dir data")
    assert "exists already" in run("backup saved.db --data-dir data", 1)
    assert "Cannot write" in run("backup nowhere/saved.db --data-dir data", 1)
    assert "holds no Longthread data" in run("backup other.db --data-dir dta", 1)
    assert "Indexed 7 messages" in run("restore saved.db --data-dir new")
    assert "Indexed 7 messages" in run("reindex --data-dir new")
    (tmp_path / "ana.json").write_text(run("export --user ana --data-dir new"), encoding="utf-8")
    (tmp_path / "cut.db").write_bytes((tmp_path / "saved.db").read_bytes()[:50_000])
    for damaged in ("ana.json", "cut.db"):
        assert "is damaged, or not made by" in run(f"restore {damaged} --data-dir newer", 1)
    assert not (tmp_path / "newer").exists()
    assert "longthread ingest" in run("import saved.db --user ana --data-dir new", 1)
    assert "Erased the message" in run("delete --user ana --session home --message m1 --data-dir new")
    assert "no such session" in run("delete --user ana --session nowhere --data-dir new", 1)
    assert "Erased the user" in run("delete --user ana --everything --data-dir new")
    assert run("purge --data-dir new") == "Purged; 1 points remain.\n"
    assert "messages 6" in run("import ana.json --user ana --data-dir new")
    assert "LONGTHREAD_QDRANT_URL" in run("move --data-dir new", 1)


def test_an_erased_message_that_a_client_resends_stays_out_after_a_restore(open_quick, database_of, tmp_path):
    old = open_quick(worker=False)
    talk = ["Hello there.", "Hello.", "My address is 41 Heron Quay.", "Noted.", "Name a colour.", "Teal."]
    history = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(talk)]
    old.sync("ana", history[:4], session_id="s")
    old.delete_session("ana", "s")
    backup(old.settings, tmp_path / "backup.db")
    fresh = old.settings.model_copy(update={"data_dir": tmp_path / "new", "database_url": database_of("new")})
    restore(fresh, tmp_path / "backup.db")
    new = open_quick("new", worker=False)
    new.sync("ana", history, session_id="s")
    assert [each.content for each in new.messages("ana", "s").items] == talk[4:]
