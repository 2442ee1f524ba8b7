"""Wrote proxied-0.1.0: a data folder, a backup and an archive that hold conversations made through the proxy.

It runs only in a checkout of release 0.1.0, in which the proxy's facts were parts of ids:

    PYTHONPATH=. python make_proxied_data.py FOLDER
"""

import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from fastapi.testclient import TestClient

from longthread import Longthread, Settings
from longthread.cli.main import main
from longthread.server.app import create_app
from tests.fakes import FakeEmbedder, FakeLlm

LONG = "long-" * 51


def fill(lt, http):
    """Returns each conversation as its client last held it, by session id."""
    held = {}

    def talk(session, *turns):
        """A turn is new text, or the number of messages to keep and then the text, if any, that replaces the rest."""
        history = []
        for turn in turns:
            keep, text = turn if isinstance(turn, tuple) else (len(history), turn)
            history[keep:] = [{"role": "user", "content": text}] if text else []
            headers = {"X-Session-Id": session} if session else {}
            answer = http.post("/v1/chat/completions", json={"user": "ana", "messages": history}, headers=headers)
            history.append(answer.raise_for_status().json()["choices"][0]["message"])
        held[answer.headers["X-Session-Id"]] = history

    talk("gate", "Hello there.", "The gate code is 1111.", (2, "The gate code is 2222."), (3, None))
    talk(None, "Plan my trip.", "I fly to Paris.", (2, "I fly to Lyon."))
    talk(LONG, "About the safe.", "The safe holds rubies.", (2, "The safe holds papers."))
    talk("retitled", "About the dog.", "The dog is a poodle.", (2, "The dog is a beagle."))
    lt.sessions.create("ana", "retitled~abandoned", title="Old drafts")
    talk("returned", "Name a colour.", "Make it mauve.", (2, "Make it ochre."), (2, "Make it mauve."))

    lt.add("ana", "notes", [{"role": "user", "content": "Buy stamps."}])
    lt.add("ana", "notes~abandoned", [{"role": "user", "content": "I gave up the cello."}])
    talk("plans", "About next year.")
    talk("plans~abandoned", "I dropped the marathon.")
    talk("chat-with-bob", "Bob keeps bees.")

    # The proxy put this branch into a session that the caller had made.
    lt.add("ana", "mixed~abandoned", [{"role": "user", "content": "I sold the canoe."}])
    lt.wait("ana")
    talk("mixed", "About the shed.", "The shed is crimson.", (2, "The shed is green."))
    lt.wait("ana")
    return held


def write(folder):
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as data, FakeLlm() as model:
        model.reply = lambda request: f"Answer {len(model.requests)}."
        settings = Settings(data_dir=data, upstream_url=model.url)
        with Longthread(settings=settings, embedder=FakeEmbedder()) as lt:
            with TestClient(create_app(lt), base_url="http://127.0.0.1") as http:
                (folder / "clients.json").write_text(json.dumps(fill(lt, http)) + "\n")
                (folder / "archive.json").write_text(http.get("/v1/users/ana/archive").text + "\n")
            assert main(["backup", str(folder / "backup.db"), "--data-dir", data]) == 0
        with closing(sqlite3.connect(Path(data, "longthread.db"))) as connection:
            connection.execute("VACUUM")
        shutil.copyfile(Path(data, "longthread.db"), folder / "longthread.db")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
