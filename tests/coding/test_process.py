"""The hook and its daemon as real processes."""

import io
import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import chdir
from pathlib import Path

import pytest
from filelock import FileLock

from longthread import Longthread, Settings
from longthread.cli.main import main
from longthread.coding import hook as command
from longthread.coding.folder import Folder, data_folder, socket_name
from tests.test_packaging import modules_after

ROOT = Path(__file__).parents[2]


@pytest.fixture
def hook(home, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))

    def run(event, *flags):
        words = [sys.executable, "-m", "longthread", "hook", "--user", "ana", *flags]
        return subprocess.run(words, input=json.dumps(event), capture_output=True, text=True, check=True, timeout=60)

    yield run
    assert main(["setup", "codex", "--remove"]) == 0
    for lock in home.rglob("hooks/*/*.lock"):
        with FileLock(lock, timeout=30):  # the daemon has ended
            pass


@pytest.mark.model
def test_no_server_is_started_by_hand(hook, begin):
    first = begin("first")
    first.user("Move billing to PostgreSQL")
    first.reply("The orders table is ported.")
    first.flush()
    ends = [threading.Thread(target=hook, args=[first.event("SessionEnd")]) for _ in range(2)]
    for each in ends:
        each.start()
    for each in ends:
        each.join()
    started = next(filter(None, (hook(begin("second").event("SessionStart")).stdout for _ in range(6))))
    assert "The orders table is ported." in json.loads(started)["hookSpecificOutput"]["additionalContext"]
    assert data_folder(None) == Settings().data_dir
    with Longthread(worker=False) as memory:
        assert memory.status("ana").messages == 2


def test_with_the_server_down_it_says_why_and_exits_with_0(hook, begin):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        (folder := Folder(data_folder(None), "ana", url, None)).make()
        with chdir(folder.path), socket.socket(socket.AF_UNIX) as killed:  # A killed daemon leaves its socket behind.
            killed.bind(socket_name())
        done = hook(begin("s").event("UserPromptSubmit", prompt="Hello there"), "--url", url)
    assert done.stdout == "" and url in done.stderr
    assert url in (data_folder(None) / "hooks" / "log").read_text()


def test_a_daemon_that_does_not_answer_is_not_waited_for(begin, monkeypatch, capsys):
    (folder := Folder(data_folder(None), "ana", None, None)).make()
    monkeypatch.chdir(folder.path)
    monkeypatch.setitem(command.WAIT_SECONDS, "UserPromptSubmit", 1)
    sent = json.dumps(begin("s").event("UserPromptSubmit", prompt="Hello")).encode()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(sent)))
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(socket_name())
        silent.listen()
        assert main(["hook", "--user", "ana"]) == 0
    assert "No answer within 1 seconds" in capsys.readouterr().err
    assert len(list(folder.inbox.iterdir())) == 1


@pytest.mark.parametrize(
    ("flags", "sent", "cause"),
    [
        ([], b"{}", "required: --user"),
        (["--user", "ana", "--colour"], b"{}", "--colour"),
        (["--user", "ana", "--url", "u", "--data-dir=d"], b"{}", "not allowed with"),
        (["--user", "ana", "--data-dir", __file__], b"{}", "test_process.py"),
        (["--user", "ana"], b"", "not JSON"),
        (["--user", "ana"], b"\xff[", "not JSON"),
        (["--user", "ana"], b"[" * 100_000, "not JSON"),
        (["--user", "ana"], b"[]", "hook_event_name"),
        (["--user", "ana"], b'{"hook_event_name": "Stop", "session_id": 3}', "session_id"),
        (["--user", "ana"], b'{"hook_event_name": "Stop", "session_id": "s", "cwd": "\\u0000"}', "embedded null"),
    ],
    ids=range(10),
)
def test_a_mistake_is_named_and_never_exits_with_2(monkeypatch, capsys, flags, sent, cause):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(sent)))
    assert main(["hook", *flags]) == 0
    printed = capsys.readouterr()
    assert printed.out == "" and cause in printed.err
    assert __file__ in flags or cause in (data_folder(None) / "hooks" / "log").read_text()


def test_a_hook_imports_nothing_heavy(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    loaded = modules_after("import longthread.cli.main")
    assert "socket" in loaded
    assert loaded.isdisjoint({"pydantic", "httpx", "numpy", "filelock", "sqlite3"})


def test_an_upgrade_that_links_an_unchanged_file_again_gets_a_new_daemon(tmp_path, monkeypatch):
    (cached := tmp_path / "cached.py").touch()
    (installed := tmp_path / "folder.py").hardlink_to(cached)
    monkeypatch.setattr("longthread.coding.folder.__file__", str(installed))
    before = socket_name()
    time.sleep(0.05)  # A file's times are coarse.
    assert socket_name() == before
    installed.unlink()
    installed.hardlink_to(cached)
    assert socket_name() != before
