"""`longthread ingest`, on a data folder and against a server."""

import io
import json
import socket
import threading

import pytest
import uvicorn

from longthread import Longthread
from longthread.cli.main import main
from longthread.server.app import create_app

CHAT = [{"role": "user", "content": "hi \ud800"}, {"role": "assistant", "content": "oolong"}]


@pytest.fixture
def url(lt):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(create_app(lt), log_level="critical"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@pytest.fixture
def ingest(tmp_path, capsys):
    def run(data, *options):
        file = tmp_path / "chat.json"
        file.write_text(data if isinstance(data, str) else json.dumps(data))
        status = main(["ingest", str(file), "--user", "me", *options])
        return status, *capsys.readouterr()

    return run


def counts(out):
    return [json.loads(out)[name] for name in ("sessions", "added", "duplicates", "skipped", "failed")]


def test_a_folder_that_is_open_elsewhere(lt, ingest):
    options = ("--data-dir", str(lt.settings.data_dir), "--no-wait", "--json")
    assert counts(ingest(CHAT, *options, "--dry-run")[1]) == [1, 2, 0, 0, 0]
    assert lt.status("me").messages == 0
    assert counts(ingest(CHAT, *options)[1]) == [1, 2, 0, 0, 0]
    status, out, _ = ingest(CHAT, *options)
    assert (status, counts(out)) == (0, [1, 0, 2, 0, 0])
    lt.wait("me")
    assert lt.search("me", "oolong").results[0].text == "oolong"


def test_a_server_takes_the_same_as_the_library(lt, url, ingest):
    for chat in (CHAT, [CHAT[0], {"role": "assistant", "content": "another"}]):
        status, out, _ = ingest(chat, "--url", url, "--json")
        assert (status, counts(out)) == (0, [1, 2, 0, 0, 0])
        assert [message.body() for message in lt.messages("me", json.loads(out)["session_ids"][0]).items] == chat
    assert lt.status("me").pending == 0


def test_a_server_takes_memos_and_snapshots(lt, url, ingest):
    ingest({"id": "a", "full_context": CHAT[1:], "memo": {"goal": "tea"}}, "--url", url)
    snapshot = json.loads(lt.sessions.export("me", "agently-a").model_dump_json())
    snapshot["session"]["id"] = "copy/1"
    assert ingest(snapshot, "--url", url)[0] == 0
    assert lt.state.get("me", "copy/1").goal == "tea"


def test_an_archive_brings_its_memories(lt, url, ingest):
    lt.add("old", "s", CHAT[1:])
    lt.memories.remember("old", "drink", "tea")
    archive = lt.export_user("old").model_dump_json()
    assert counts(ingest(archive, "--url", url, "--json", "--dry-run")[1]) == [1, 1, 0, 0, 0]
    assert counts(ingest(archive, "--url", url, "--json")[1]) == [1, 1, 0, 0, 0]
    assert counts(ingest(archive, "--url", url, "--json")[1]) == [1, 0, 1, 0, 0]
    assert lt.memories.recall("me", "drink").value == "tea"


def test_failures_give_file_and_line_and_cannot_act_on_the_terminal(tmp_path, ingest):
    lines = [CHAT[1], {"role": "\x1b[2J", "content": "x"}, {**CHAT[1], "\x1b[2J": 1}]
    status, out, err = ingest("\n".join(map(json.dumps, lines)), "--data-dir", str(tmp_path / "d"), "--no-wait")
    assert status == 1
    assert "chat.json, line 2: message 2: unknown role" in err
    assert ["Added", "2"] in [line.split() for line in out.splitlines()]
    assert "\x1b" not in out + err


def test_standard_input(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("角色,内容\n用户,你好\n".encode("gbk"))))
    assert main(["ingest", "-", "--user", "me", "--session", "s", "--data-dir", str(tmp_path), "--no-wait"]) == 0
    with Longthread(tmp_path, worker=False) as lt:
        assert lt.messages("me", "s").items[0].content == "你好"
