"""Writes released/VERSION: a small data folder that every later release must open, and its users' archives.

    python -m tests.store.make_released_data

The index is left out, since it is rebuilt from the database. Once a version is released, its folder never changes.
"""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from longthread import Longthread, Settings
from longthread.admin.keys import Keys
from longthread.records.base import to_json
from tests.fakes import FakeEmbedder
from tests.looking import drain, said

RELEASED = Path(__file__).with_name("released")


def fill(lt):
    """Something of everything that is stored. `lt` has no worker, and the last message's jobs are left waiting."""
    call = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
    lt.add("ana", "home", title="Home", messages=[
        said("m1", "I like chess. The spare key is under the blue pot.", name="Ana"),
        said("m2", None, "assistant", tool_calls=[call]),
        said("m3", "Rain \x00 \ud800", "tool", tool_call_id="c1"),
        {"id": "m4", "role": "user", "content": "我住在杭州。", "created_at": "2025-03-03T09:00:00+08:00"},
        said("m5", "I like tea."),
        said("m6", "This one is deleted."),
    ])  # fmt: skip
    lt.state.update("ana", "home", goal="Find the key")
    lt.state.update("ana", "home", plan=["Look under the pot"], agent_id="finder")
    lt.memories.remember("ana", "port", 5432, valid_from=datetime(2024, 1, 1, tzinfo=UTC))
    lt.memories.remember("ana", "port", 5433, pinned=True)
    lt.memories.remember("ana", "scratch", {"a": [1, None]}, agent_id="finder", ttl_seconds=3e9)
    lt.memories.set_profile_schema("ana", {"type": "object", "properties": {"port": {"type": "integer"}}})
    lt.sessions.create("ana", "empty")
    lt.sessions.close("ana", "home")
    lt.for_tenant("other").add("ana", "home", [said("m1", "The ferry is late.")])
    drain(lt)
    lt.delete_message("ana", "home", "m6")
    lt.memories.forget("ana", next(each.key for each in lt.memories.list("ana").items if each.value == "I like tea."))
    drain(lt)
    Keys(lt._core.database).revoke(Keys(lt._core.database).create()[0])
    lt.add("ana", "empty", [said("m1", "I like rowing.")])


def infer(lt):
    """For another user, what release 0.2.0 inferred rightly and wrongly, and what a person then corrected."""
    sessions = [
        "My address is 41 Heron Quay, Leith. I play the oboe.",
        "The custom theme lives in theme.css and sets the accent colour.",
        "My phone number is 555-0147-226.",
        "I live in Lisbon.",
        "I used to live in Leeds.",
        "im FINE",
        "how to use Python in finance",
        "I need a longer answer.",
        "I like tea.",
        "I'm allergic to kiwi.",
        "I love jazz.",
        "My wife Sana is a pharmacist.",
        "delete the custom theme",
        "Remove my phone number from the cover letter.",
        "Please forget my address.",
        "Forget what I told you about my wife.",
    ]
    for day, text in enumerate(sessions, 1):
        lt.add(
            "bo", f"s{day}", [{"id": "m", "role": "user", "content": text, "created_at": f"2025-04-{day:02}T09:00Z"}]
        )
        drain(lt)
    lt.add("bo", "north", [said("m", "My client is Acme Corp and they pay me 1,400 euros a day.")], project="north")
    drain(lt)
    keys = {each.value: each.key for each in lt.export_user("bo").memories}
    lt.memories.remember("bo", keys["I like tea."], "I like green tea.")
    lt.memories.remember("bo", keys["I'm allergic to kiwi."], "I'm allergic to kiwi.", pinned=True)
    lt.memories.forget("bo", keys["I love jazz."])
    lt.memories.unhide("bo", lt.memories.hidden("bo")[-1].id)
    drain(lt)


def main():
    folder = RELEASED / version("longthread")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as data:
        settings = Settings(data_dir=data, database_url=None, qdrant_url=None, llm_base_url=None, compact_messages=2)
        with Longthread(settings=settings, embedder=FakeEmbedder(), worker=False) as lt:
            infer(lt)
            (folder / "inferred.json").write_text(to_json(lt.export_user("bo")) + "\n", encoding="utf-8")
            fill(lt)
            (folder / "archive.json").write_text(to_json(lt.export_user("ana")) + "\n", encoding="utf-8")
        with closing(sqlite3.connect(Path(data, "longthread.db"))) as connection:
            connection.execute("VACUUM")
        shutil.copyfile(Path(data, "longthread.db"), folder / "longthread.db")


if __name__ == "__main__":
    main()
