"""The commands that read, on a data folder and on a running server."""

import io
import json

import pytest

from longthread.cli.main import main
from longthread.server.app import create_app
from tests.making import chatter, day, settle, user
from tests.serving import serving

KEY = "The spare key is under the \x1b[2Jblue pot. 备用钥匙"


@pytest.fixture(params=["folder", "server"])
def run(request, lt, embedder, capsys, monkeypatch):
    monkeypatch.setattr("longthread.core.open_embedder", lambda settings: embedder)
    if lt.settings.database_url:
        monkeypatch.setenv("LONGTHREAD_DATABASE_URL", lt.settings.database_url)
    lt.add("ana", "home", [user(KEY, id="key", name="Ana", created_at=day(3, 2))], title="Two\nlines")
    lt.add("ana", "work", chatter(3))
    settle(lt)
    with serving(create_app(lt)) as url:
        where = ["--url", url] if request.param == "server" else ["--data-dir", str(lt.settings.data_dir)]

        def run_one(*words, status=0, name="ana"):
            capsys.readouterr()
            assert main([*words, "--user", name, *where]) == status
            return capsys.readouterr()

        yield run_one


def test_context_and_search(run, client):
    options = {"input": "Where is the spare key?", "session_id": "work", "budget": 900}
    words = ["context", options["input"], "--session", "work", "--budget", "900"]
    assert json.loads(run(*words, "--json").out) == client.post("/v1/users/ana/context", json=options).json()
    shown = run(*words, "--trace").out
    assert r"Ana: The spare key is under the \x1b[2Jblue pot" in shown and "\x1b" not in shown
    assert "home/key" in shown and "of 900 tokens" in shown.splitlines()[-1]

    assert run("search", "钥匙", "--limit", "1").out.startswith("2025-03-02 Ana (home/key)\n")
    assert json.loads(run("search", "spare key", "--json").out)["results"][0]["text"] == KEY
    assert "home/key" not in run("search", "spare key", "--since", "2025-04-01").out
    assert "Nothing was found" in run("search", "spare key", name="bo").err


def test_projects_metadata_and_other_users(run, lt):
    lt.add("ana", "shed", [user("The spare key is in the shed.", id="m")], project="garden", metadata={"year": 2025})
    lt.add("team", "wiki", [user("The spare key of the office is at the desk.")])
    assert run("projects", "--move", "home", "--to", "house").out.split()[-1] == "house"
    assert [each["id"] for each in json.loads(run("projects", "--json").out)["projects"]] == ["garden", "house"]
    assert run("sessions", "--project", "garden").out.endswith("shed  [garden]  The spare key is in the shed.\n")
    assert "home/key" not in run("search", "spare key", "--project", "garden").out
    found = run("search", "spare key", "--metadata", "year=2024", "--metadata", "year=2025", "--json").out
    assert [each["session_id"] for each in json.loads(found)["results"]] == ["shed"]
    shown = run("context", "Where is the spare key?", "--project", "house", "--also-from", "team").out
    assert [word for word in ("blue pot", "the shed", "the desk") if word in shown] == ["blue pot", "the desk"]
    assert "blue pot" not in run("context", "Where is the spare key?", "--metadata", "year=2025").out
    assert "KEY=VALUE" in run("search", "key", "--metadata", "year", status=1).err
    assert "go together" in run("projects", "--move", "home", status=1).err


def test_a_dash_reads_standard_input(run, monkeypatch):
    def piped(sent, *words, status=0):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(sent), encoding="ascii"))
        return run(*words, "-", "--json", status=status)

    asked = "  备用钥匙\r\nWhere is it?"
    assert json.loads(piped(f"\ufeff{asked}\n".encode(), "context").out)["messages"][-1]["content"] == asked
    assert json.loads(piped(b"spare key", "search").out)["results"][0]["text"] == KEY
    assert "not UTF-8, at byte 3" in piped(b"caf\xe9 au lait", "context", status=1).err


def test_a_bare_date_includes_its_day(run):
    assert "home/key" in run("search", "spare key", "--since", "2025-03-02", "--until", "2025-03-02").out
    assert "home/key" not in run("search", "spare key", "--until", "2025-03-01").out
    for impossible in ("2025-02-30", "9999-12-31", "20250302", "2025-03-01"):
        assert "until: " in run("search", "key", "--since", "2025-03-02", "--until", impossible, status=1).err


def test_a_context_for_a_mistyped_user_says_so(run):
    assert "'anna' has no messages" in run("context", "key", name="anna").err
    assert run("context", "key").err == ""


def test_a_folder_is_read_as_any_tenant_and_a_server_as_the_keys(run, lt, request):
    lt.for_tenant("acme").add("ana", "theirs", [user("Hello")])
    if request.node.callspec.id == "server":
        assert "--tenant cannot go with --url" in run("sessions", "--tenant", "acme", status=1).err
    else:
        assert [line.split()[3] for line in run("sessions", "--tenant", "acme").out.splitlines()] == ["theirs"]


def test_listings_and_mistakes(run):
    assert run("sessions").out.splitlines()[0].split() == ["2025-03-02", "1", "messages", "home", "Two", "lines"]
    assert [each["id"] for each in json.loads(run("sessions", "--json").out)["sessions"]] == ["home", "work"]
    assert "no sessions" in run("sessions", name="bo").err
    assert run("messages", "--session", "home").out.startswith("2025-03-02 12:00 Ana (key)\n")
    assert json.loads(run("messages", "--session", "home", "--json").out)["messages"][0]["content"] == KEY
    assert run("status", "--wait").out == "4 messages; 0 jobs pending, 0 failed\n"
    assert json.loads(run("status", "--json").out)["pending"] == 0

    mistakes = {
        "budget": ["context", "Where is the spare key?", "--budget", "5"],
        "now": ["context", "x", "--now", "later"],
        "role": ["search", "x", "--role", "robot"],
        "session_id": ["messages", "--session", "none"],
    }
    for field, words in mistakes.items():
        out, err = run(*words, status=1)
        assert out == "" and err.startswith(f"longthread: {field}: ") and err.count("\n") == 1


def test_digging(run):
    first = run("search", "CRATE", "--exact", "--limit", "2")
    cursor = first.err.split()[-1].rstrip(".")
    assert "have this text: 3." in first.err and "(work/c2)" not in first.out
    assert "(work/c2)" in run("search", "CRATE", "--exact", cursor).out
    assert [each["id"] for each in json.loads(run("timeline", "--json").out)["sessions"]] == ["home", "work"]
    assert "spare key" in (shown := run("timeline", "--until", "2025-03-02").out) and "Crate" not in shown
    assert "(c0)" in run("messages", "--session", "work", "--around", "c2").out
