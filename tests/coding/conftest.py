import io
import json
import os
import socket
import threading

import pytest

from longthread.cli.main import main
from longthread.coding import hook as command
from longthread.coding.folder import Folder
from longthread.coding.handler import EventHandler
from tests.coding.transcripts import ClaudeCode


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A temporary HOME, and an environment with nothing that could lead to this machine's agents."""
    from longthread import Settings

    cache = Settings().cache_dir
    for name in set(os.environ) - {"PYTEST_CURRENT_TEST", "PYTHONPATH"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("LONGTHREAD_CACHE_DIR", str(cache))
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def repository(tmp_path):
    (tmp_path / "shop" / ".git").mkdir(parents=True)
    return tmp_path / "shop"


class Hooks:
    """Runs the real command, and calls the daemon's work in this process."""

    def __init__(self, memory, folder, monkeypatch, capsys):
        self.folder, self._monkeypatch, self._capsys = folder, monkeypatch, capsys
        folder.make()
        self.use(memory)
        monkeypatch.setattr(command, "ask", self._ask)

    def use(self, memory):
        self.handler = EventHandler(memory, self.folder)

    def _ask(self, event, *_):
        ours, theirs = socket.socketpair()
        with ours:
            threading.Thread(target=ours.sendall, args=[json.dumps(event).encode() + b"\n"]).start()
            self.handler.answer(theirs)
            return json.load(ours.makefile("rb"))

    def wait(self):
        """Lets a minute pass for the events in the inbox."""
        for file in self.folder.inbox.iterdir():
            os.utime(file, (file.stat().st_mtime - 60,) * 2)
        self.errors = "".join(self.handler.catch_up())

    def send(self, session, name, **fields):
        """The text that the hook adds."""
        sent = json.dumps(session.event(name, **fields)).encode()
        self._monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(sent)))
        assert main(["hook", "--user", "ana", "--data-dir", str(self.folder.data_dir)]) == 0
        printed, self.errors = self._capsys.readouterr()
        if not printed:
            return ""
        output = json.loads(printed)["hookSpecificOutput"]
        assert output["hookEventName"] == name
        assert name in ("SessionStart", "UserPromptSubmit")
        return output["additionalContext"]

    def turn(self, session, prompt, reply="Done.", tools=(), lag=False):
        """`tools` holds (id, name, input, output). Returns the text that the prompt got."""
        added = self.send(session, "UserPromptSubmit", prompt=prompt)
        session.user(prompt)
        if added:
            session.added(added)
        for call_id, name, given, output in tools:
            session.tool(call_id, name, given, output)
            fields = {"tool_name": name, "tool_input": given, "tool_response": {"stdout": output}}
            self.send(session, "PostToolUse", tool_use_id=call_id, **fields)
        session.reply(reply)
        if not lag:
            session.flush()
        self.send(session, "Stop", last_assistant_message=reply)
        return added


@pytest.fixture
def hooks(lt, tmp_path, monkeypatch, capsys):
    return Hooks(lt, Folder(tmp_path / "data", "ana", None, None), monkeypatch, capsys)


@pytest.fixture
def begin(tmp_path, repository):
    return lambda name, cwd=repository, agent=ClaudeCode: agent(tmp_path, name, cwd)
