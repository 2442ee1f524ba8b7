"""Whatever is down, a write is durable or refused with a 503, a context says what it lacks, and all catches up."""

import hashlib
import json
import shutil
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import make_url

from longthread import ConfigurationError, UnavailableError
from longthread.server.app import create_app
from longthread.store.database import set_meta
from tests.fakes import FakeLlm
from tests.looking import assert_index_matches, drain, rows, said, settled, until

ROOT = Path(__file__).parents[2]
MESSAGES = "/v1/users/ana/sessions/s/messages"


def http_of(lt):
    return TestClient(create_app(lt), base_url="http://127.0.0.1")


def ask(http):
    return http.post("/v1/users/ana/context", json={"input": "Where is the spare key?", "session_id": "s"})


def test_embedder_down_also_across_a_restart(open_quick, embedder):
    embedder.go_down()
    lt = open_quick()
    lt.add("ana", "old", [said("m1", "The spare key is under the blue pot.")])
    context = lt.context("ana", "Where is the spare key?")
    assert context.passages[0].message_id == "m1"
    assert context.notices == ["Only keywords were searched. The fake embedder is down."]
    lt.close()
    lt = open_quick()
    assert until(lambda: lt.status("ana").errors) == ["The fake embedder is down."]
    with pytest.raises(UnavailableError, match="stored, but indexing waits"):
        lt.wait("ana")
    embedder.error = None
    assert settled(lt, "ana").failed == 0
    assert_index_matches(lt)


def test_qdrant_down(open_lt, qdrant):
    qdrant.before = lambda method, path: 503
    lt = open_lt(qdrant_url=qdrant.url)
    with http_of(lt) as http:
        assert http.post(MESSAGES, json={"messages": [said("m1", "The spare key is under the pot.")]}).is_success
        context = ask(http).json()
        assert "under the pot" in json.dumps(context["messages"])
        assert any("Qdrant cannot be used" in notice for notice in context["notices"])
    qdrant.before = lambda method, path: None
    assert settled(lt, "ana").failed == 0
    assert_index_matches(lt)
    assert lt.search("ana", "spare key").notices == []


def test_llm_down(open_quick):
    with FakeLlm(lambda request: 400) as llm:
        lt = open_quick(llm_base_url=llm.url, llm_model="fake", compact_messages=2)
        lt.add("ana", "s", [said("m1", "I like chess."), said("m2", "The spare key is under the pot.")])
        assert settled(lt, "ana").failed == 0
        assert any("built-in" in notice for notice in open_quick(worker=False).status("ana").notices)
        assert lt.memories.list("ana").items[0].value == "I like chess."
        assert any("built-in" in notice for notice in lt.context("ana", "And where is it?").notices)


class Cable:
    """A TCP relay to the tests' PostgreSQL that can be cut."""

    def __init__(self, host, port):
        self.listener, self.target = socket.create_server(("127.0.0.1", 0)), (host, port)
        self.whole, self.ends = True, []
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while near := self.listener.accept()[0]:
                if not self.whole:
                    near.close()
                    continue
                self.ends += (pair := [near, socket.create_connection(self.target)])
                for ends in (pair, pair[::-1]):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink):
        with source, suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)

    def cut(self):
        self.whole = False
        for end in self.ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


@pytest.mark.postgres
def test_postgres_down(open_quick, database_of):
    url = make_url(database_of("data"))
    cable = Cable(url.host, url.port or 5432)
    relayed = url.set(host="127.0.0.1", port=cable.listener.getsockname()[1])
    lt = open_quick(database_url=relayed.render_as_string(hide_password=False))
    with cable.listener, http_of(lt) as http:
        assert http.post(MESSAGES, json={"messages": [said("m1", "one")]}).is_success
        cable.cut()
        refused = [http.post(MESSAGES, json={"messages": [said("m2", "two")]}), ask(http), http.delete("/v1/users/ana")]
        assert [each.status_code for each in refused] == [503] * 3
        assert not url.password or f":{url.password}@" not in refused[0].text
        cable.whole = True
        assert http.post(MESSAGES, json={"messages": [said("m2", "two")]}).json()["added"] == 1
        assert settled(lt, "ana").messages == 2
        assert_index_matches(lt)


@pytest.mark.sqlite
def test_sqlite_locked_by_another_program(open_quick, tmp_path, monkeypatch):
    monkeypatch.setattr("longthread.store.database._BUSY_SECONDS", 0)
    lt = open_quick(worker=False)
    lt.add("ana", "s", [said("m1", "The spare key is under the pot.")])
    with http_of(lt) as http, closing(sqlite3.connect(tmp_path / "data" / "longthread.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert http.post(MESSAGES, json={"messages": [said("m2", "two")]}).status_code == 503
        assert "not searchable yet" in ask(http).json()["notices"][0]
        other.rollback()
        assert http.post(MESSAGES, json={"messages": [said("m2", "two")]}).json()["added"] == 1


@pytest.mark.slow
def test_disk_full(tmp_path):
    """On a real, small file system, mounted where only the child process sees it."""
    mounted = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=160m tmpfs "$0" && exec "$@"', tmp_path]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("cannot mount a tmpfs")
    child = [sys.executable, "-m", "tests.store.full_disk", tmp_path]
    done = subprocess.run([*mounted, *child], cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout) == (0, "caught up\n"), done.stderr[-3000:]


@pytest.mark.slow
def test_kills_lose_nothing_bring_nothing_back_and_leave_the_index_whole():
    command = [sys.executable, "-m", "benchmarks.kills", "--kills", "6"]  # at least one of each kind
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr[-3000:]
    assert json.loads(done.stdout)["acknowledged"] > 0


@pytest.mark.parametrize("newer", ["schema", "index"])
def test_data_of_a_newer_release_is_refused_and_left_alone(open_quick, newer):
    watcher = open_quick(worker=False)
    watcher.add("ana", "s", [said("m1", "Hello")])
    with watcher._core.database.write() as connection:
        if newer == "schema":
            connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
        else:
            set_meta(connection, "index_version", "9999")
    before = rows(watcher)
    with pytest.raises(ConfigurationError, match=r"newer Longthread.*Upgrade"):
        open_quick()
    assert rows(watcher) == before


@pytest.mark.parametrize("url", ["mysql://ana:sesame@127.0.0.1/db", "sqlite://", "ana:sesame"])
def test_an_unusable_database_url_is_explained_without_its_password(open_lt, url):
    with pytest.raises(ConfigurationError, match="Write it as") as refusal:
        open_lt(database_url=url)
    assert "sesame" not in str(refusal.value)


@pytest.mark.postgres
def test_a_database_in_which_no_table_can_be_made_is_explained(open_lt, database_of):
    url = make_url(database_of("data")).update_query_dict({"options": "-csearch_path=no_such_schema"})
    with pytest.raises(ConfigurationError, match="Cannot set up the tables"):
        open_lt(database_url=url.render_as_string(hide_password=False))


def test_the_largest_values_fit_either_database(open_quick):
    lt, long = open_quick(worker=False), "".join(chr(0x20000 + n * 131) for n in range(256))
    name = " ".join(f"X{hashlib.sha256(bytes([n])).hexdigest() * 9}" for n in range(6))
    lt.add(long, long, [said(long, f"I met {name}, also known as Y{name}. \x00\ud800", name=long)], title="\x00")
    lt.memories.remember(long, long, "\x00", agent_id=long, kind=long)
    lt.state.update(long, long, goal="\x00", agent_id=long)
    drain(lt)
    assert dict(lt.status(long)).items() >= {"pending": 0, "failed": 0}.items()
    assert lt.users(cursor="9" * 18).items == lt.messages(long, long, cursor="9" * 18).items == []
    assert lt.import_user("copy", lt.export_user(long)).messages == 1
    assert lt.delete_message(long, long, long)
