"""What release 0.1.0 stored through its proxy, as make_proxied_data.py describes, on SQLite and on PostgreSQL."""

import json
import shutil
from pathlib import Path

import pytest
import sqlalchemy as sql
from alembic import command, config

from longthread.admin.maintenance import restore
from longthread.records.base import to_json
from longthread.settings import Settings
from longthread.store.database import MIGRATIONS
from tests.looking import assert_index_matches, drain, rows
from tests.proxy.test_resent_history import App, assistant, user

OLD = Path(__file__).with_name("proxied-0.1.0")
ARCHIVE = json.loads((OLD / "archive.json").read_bytes())
CLIENTS = json.loads((OLD / "clients.json").read_bytes())
UNNAMED = next(name for name in CLIENTS if name.startswith("chat-") and name != "chat-with-bob")
LONG = max(CLIENTS, key=len)


def put_old_database(folder, url):
    """On PostgreSQL, the same rows under the first schema."""
    folder.mkdir()
    shutil.copyfile(OLD / "longthread.db", folder / "longthread.db")
    if url is None:
        return
    source = sql.create_engine(f"sqlite:///{folder / 'longthread.db'}", poolclass=sql.NullPool)
    target = sql.create_engine(sql.make_url(url).set(drivername="postgresql+psycopg"), poolclass=sql.NullPool)
    with source.connect() as reading, target.begin() as writing:
        settings = config.Config(attributes={"connection": writing})
        settings.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(settings, "0001")
        (tables := sql.MetaData()).reflect(writing, only=lambda name, _: name != "alembic_version")
        for table in tables.sorted_tables:
            if found := [dict(row) for row in reading.execute(sql.select(table)).mappings()]:
                writing.execute(table.insert(), found)
            if "pk" in table.c:
                sequence = sql.func.pg_get_serial_sequence(table.name, "pk")
                writing.execute(sql.select(sql.func.setval(sequence, sql.func.max(table.c.pk))))


@pytest.fixture(params=["database", "backup", "archive"])
def lt(request, open_quick, database_of, tmp_path):
    if request.param == "database":
        put_old_database(tmp_path / "data", database_of("data"))
    elif request.param == "backup":
        restore(Settings(data_dir=tmp_path / "data", database_url=database_of("data")), OLD / "backup.db")
    lt = open_quick(worker=False)
    if request.param == "archive":
        lt.import_user("ana", ARCHIVE)
    drain(lt)
    return lt


def test_it_opens_whole_with_its_branches_abandoned_and_its_callers_sessions_their_own(lt):
    exported = json.loads(to_json(lt.export_user("ana")))["sessions"]
    assert [(each["session"], each["messages"]) for each in exported] == [
        (each["session"] | {"project": None, "metadata": {}}, each["messages"]) for each in ARCHIVE["sessions"]
    ]
    parents = {row.abandoned_from for row in rows(lt)["sessions"]}
    assert parents == {None, "gate", UNNAMED, LONG, "retitled", "returned"}
    assert [row.id for row in rows(lt)["sessions"] if row.unnamed] == [UNNAMED]

    derived = str([rows(lt)[table] for table in ("chunks", "summaries", "memories")])
    assert [word for word in ("is 1111", "Paris", "rubies", "poodle", "ochre") if word in derived] == []
    for word in ("2222", "Lyon", "cello", "marathon", "canoe"):
        assert word in lt.search("ana", word).results[0].text
    assert_index_matches(lt)

    for name in ("gate", UNNAMED, LONG, "retitled", "returned", "notes", "plans", "mixed"):
        assert lt.delete_session("ana", name)
    left = {each.id for each in lt.sessions.list("ana").items}
    assert left == {"notes~abandoned", "plans~abandoned", "mixed~abandoned", "chat-with-bob"}


def test_its_conversations_carry_on_without_duplicates(lt):
    before = lt.status("ana").messages
    for name, history in CLIENTS.items():
        app = App(lt, None if name == UNNAMED else name, opening=history)
        app.send("And then?", reply="Nothing.")
        assert (app.prompt.position.session_id, app.stored()) == (name, app.history)
    assert lt.status("ana").messages == before + 2 * len(CLIENTS)

    app = App(lt, "gate", opening=CLIENTS["gate"][:2])
    app.send("The gate code is 1111.", reply=None)
    assert app.stored() == app.history
    assert app.stored("~abandoned") == [
        assistant("Answer 2."), assistant("Answer 3."), *CLIENTS["gate"][2:], user("And then?"), assistant("Nothing."),
    ]  # fmt: skip
