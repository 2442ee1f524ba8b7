import asyncio
import inspect
import json
import socket
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime

import pytest
from starlette.responses import JSONResponse

from longthread import BudgetTooSmallError, ConfigurationError, ConflictError, InvalidInputError, NotFoundError
from longthread.client import AsyncClient, Client
from longthread.errors import ForbiddenError, UnavailableError
from longthread.records.base import to_json

NAMESPACES = ["sessions", "summaries", "memories", "state"]
USER, SESSION = "../安 娜?#%2F", ".."
SAID = {"role": "user", "content": "The spare key is under the blue pot. \ud800", "vendor": {"a": 1}}


class Awaited:
    """Lets one test drive an AsyncClient as it does the other two."""

    def __init__(self, inner, runner):
        self.inner, self.runner = inner, runner

    def __getattr__(self, name):
        found = getattr(self.inner, name)
        return Awaited(found, self.runner) if name in NAMESPACES else lambda *a, **k: self.runner.run(found(*a, **k))


@pytest.fixture(params=["library", "sync", "async"])
def memory(request, lt, serve):
    if request.param == "library":
        yield lt
        return
    with asyncio.Runner() as runner:
        url = serve(lt)
        with closing(Client(url) if request.param == "sync" else Awaited(AsyncClient(url), runner)) as client:
            yield client


def methods(thing):
    names = [name for name in dir(thing) if not name.startswith("_") and name != "for_tenant"]
    return {name: getattr(thing, name) for name in names if callable(getattr(thing, name))}


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_the_methods_are_the_librarys(lt, kind):
    client = kind()
    assert {name for name in vars(lt) if not name.startswith("_")} == {*NAMESPACES, "settings"}
    for ours, theirs in [(client, lt), *((getattr(client, name), getattr(lt, name)) for name in NAMESPACES)]:
        assert methods(ours).keys() == methods(theirs).keys()
        for name, method in methods(ours).items():
            got, wanted = inspect.signature(method), inspect.signature(getattr(theirs, name))
            assert got.parameters == wanted.parameters, name
            assert got.return_annotation == wanted.return_annotation, name
            assert inspect.iscoroutinefunction(method) == (kind is AsyncClient), name


def test_history_and_recall(memory, lt, tmp_path):
    memory.prepare()
    added = memory.add(USER, SESSION, [SAID, {"id": "a/b", "role": "assistant", "content": "Noted."}], title="Keys")
    assert (added.added, added.ids[1], memory.wait(USER).messages) == (2, "a/b", 2)
    page = memory.messages(USER, SESSION, limit=1)
    assert page.items[0].body() == SAID
    assert memory.messages(USER, SESSION, cursor=page.next_cursor).items == [memory.message(USER, SESSION, "a/b")]
    now = datetime.now(UTC)
    assert memory.search(USER, "spare key", role="user", until=now).results[0].message_id == added.ids[0]
    options = {"budget": 500, "now": now, "filters": {"role": "user"}, "without": ["graph"], "system": "Be brief."}
    assert to_json(memory.context(USER, "Where is it?", **options)) == to_json(
        lt.context(USER, "Where is it?", **options)
    )
    assert memory.context(USER, "Where is the key?", trace=True).trace.candidates

    assert memory.sessions.close(USER, SESSION).closed_at
    memory.summaries.regenerate(USER, SESSION)
    memory.wait(USER)
    assert "blue pot" in memory.summaries.of_session(USER, SESSION)[0].text
    assert (memory.summaries.of_user(USER).scope, memory.summaries.of_user("nobody")) == ("user", None)
    assert memory.sessions.resume(USER, SESSION) == memory.sessions.get(USER, SESSION)
    assert memory.sessions.load(USER, memory.sessions.export(USER, SESSION), session_id="copy").added == 2
    made = memory.sessions.create(USER, title="New")
    assert [each.id for each in memory.sessions.list(USER).items] == [SESSION, "copy", made.id]

    (tmp_path / "chat.json").write_text(json.dumps([{"role": "user", "content": "From a file."}]))
    assert memory.ingest("bo", tmp_path / "chat.json").added == 1
    assert memory.import_user("cy", memory.export_user(USER)).messages == 4
    assert memory.users().items == [USER, "bo", "cy"]
    assert [memory.delete_message(USER, SESSION, "a/b") for _ in "12"] == [True, False]
    assert (memory.delete_session(USER, "copy"), memory.delete_user("bo"), memory.status(USER).messages) == (
        True,
        True,
        1,
    )


def test_projects_and_metadata(memory):
    memory.sessions.create(USER, SESSION, project="/srv/a b", metadata={"n": 1})
    memory.add(USER, "other", [SAID], project="web", metadata={"ok": True})
    memory.add(USER, SESSION, [SAID])
    for project in ("web", None):
        memory.memories.remember(USER, "key", f"Of {project}", project=project, metadata={"cost": 0.5})
    assert memory.memories.recall(USER, "key", project="web").metadata == {"cost": 0.5}
    assert memory.memories.forget(USER, "key", project="").value == "Of None"
    assert memory.memories.history(USER, "key", project="web") == memory.memories.list(USER, project="web").items != []
    assert [each.metadata for each in memory.search(USER, "key", project="web").results] == [{"ok": True}]
    assert [each.project for each in memory.search(USER, "key", metadata={"n": [1, 2]}).results] == ["/srv/a b"]
    assert memory.context(USER, "The key?", project="web", filters={"metadata": {"n": 1}}).passages == []
    assert [each.id for each in memory.sessions.projects(USER)] == ["/srv/a b", "web"]
    assert [memory.sessions.move(USER, SESSION, None)] == memory.sessions.list(USER, project="").items
    assert {each.user_id for each in memory.context("bo", "The spare key?", also_from=[USER]).passages} == {USER}
    (stored,) = memory.messages(USER, "other").items
    assert memory.edit_message(USER, "other", stored.id, "Moved.") == stored.model_copy(update={"content": "Moved."})


def test_memories_state_and_errors(memory):
    then = datetime.fromisoformat("2020-01-01T00:00+08:00")
    memory.memories.remember(USER, "a/b", None, valid_from=then)
    assert memory.memories.remember(USER, "a/b", {"n": [2]}, pinned=True).pinned
    assert memory.memories.recall(USER, "a/b", as_of=then).value is None
    assert [each.value for each in memory.memories.history(USER, "a/b")] == [None, {"n": [2]}]
    assert memory.memories.list(USER).items[0].value == memory.memories.forget(USER, "a/b").value
    schema = {"type": "object", "properties": {"name": {"type": "string"}}}
    assert memory.memories.set_profile_schema(USER, schema).json_schema == schema
    assert memory.memories.set_profile_schema(USER, None).json_schema == memory.memories.profile("bo").json_schema

    memory.state.update(USER, SESSION, goal="Ship", plan=["Test"])
    memory.state.update(USER, SESSION, goal=None, add={"facts": [{"text": "It is 3", "source": "ls"}]}, version=1)
    assert (memory.state.get(USER, SESSION).plan, memory.state.version(USER, SESSION, 2).goal) == (["Test"], None)
    assert memory.state.compare(USER, SESSION, 1, 2)["facts"].added[0].source == "ls"
    assert memory.state.restore(USER, SESSION, 1).goal == "Ship"
    assert len(memory.state.versions(USER, SESSION).items) == 3

    memory.add(USER, SESSION, [SAID | {"id": "m"}])
    with pytest.raises(ConflictError) as conflict:
        memory.add(USER, SESSION, [{"id": "m", "role": "user", "content": "Other"}])
    assert conflict.value.ids == ["m"]
    for kind, field, mistake in [
        (NotFoundError, "key", lambda: memory.memories.recall(USER, "a/b")),
        (BudgetTooSmallError, "budget", lambda: memory.context(USER, "Hello there", budget=2)),
        (InvalidInputError, "budget", lambda: memory.context(USER, "Hello", budget=0)),
        (InvalidInputError, "user_id", lambda: memory.status("")),
        (InvalidInputError, "gaol", lambda: memory.state.update(USER, SESSION, gaol="x")),
        (InvalidInputError, "messages[0].role", lambda: memory.add(USER, SESSION, [{"content": "x"}])),
    ]:
        with pytest.raises(kind) as raised:
            mistake()
        assert (type(raised.value), raised.value.field) == (kind, field)


class FakeGateway:
    """Answers with the next of `faults`, each (whether the request gets through first, the answer)."""

    def __init__(self):
        self.faults, self.requests = [], 0

    def wrap(self, app):
        async def lost(message):
            pass

        async def gateway(scope, receive, send):
            self.requests += scope["type"] == "http"
            through, answer = self.faults.pop(0) if self.faults and scope["type"] == "http" else (False, app)
            if through:
                await app(scope, receive, lost)
            await answer(scope, receive, send)

        return gateway


@pytest.fixture
def gateway():
    return FakeGateway()


@pytest.fixture
def behind(lt, serve, gateway):
    with Client(serve(lt, gateway.wrap)) as client:
        yield client


@pytest.fixture
def pauses(monkeypatch):
    monkeypatch.setattr("tenacity.nap.time", type("FakeTime", (), {"sleep": (taken := []).append}))
    return taken


def test_a_write_whose_answer_is_lost_is_applied_once(lt, behind, gateway, pauses):
    lost = (True, JSONResponse({}, 502))
    gateway.faults = [lost, lost]
    added = behind.add("ana", "s", [SAID])
    assert (added.added, added.duplicates, lt.status("ana").messages, gateway.requests) == (1, 0, 1, 3)
    gateway.faults = [lost]
    behind.sessions.create("bo")
    assert len(lt.sessions.list("bo").items) == 1

    gateway.faults = [lost]
    with pytest.raises(UnavailableError, match="may have been applied"):
        behind.memories.remember("ana", "k", 1)
    assert len(lt.memories.history("ana", "k")) == 1


def test_retry_after_is_honoured(behind, gateway, pauses):
    def refusal(wait):
        return False, JSONResponse({"error": {"message": "Too often", "field": None}}, 429, {"Retry-After": wait})

    gateway.faults = [refusal("7"), refusal("x")]
    assert behind.state.update("ana", "s", goal="Ship").version == 1
    assert pauses[0] == 7
    assert pauses[1] <= 1

    gateway.faults = [refusal("3600")]
    with pytest.raises(UnavailableError, match="Too often"):
        behind.status("ana")


def test_fields_from_a_newer_server_are_tolerated(behind, gateway):
    passage = {"text": "x", "session_id": "s", "message_id": "m", "role": "user", "speaker": "user", "score": 1}
    passage |= {"created_at": "2025-01-01T00:00:00Z", "start": 0, "end": 1, "new": 2}
    gateway.faults = [(False, JSONResponse({"results": [passage], "new": 1})), (False, JSONResponse([]))]
    assert behind.search("ana", "x").results[0].text == "x"
    with pytest.raises(UnavailableError, match="Check the URL"):
        behind.status("ana")


def test_keys_and_addresses(open_lt, serve, monkeypatch, pauses):
    url = serve(open_lt(api_key="k" * 32))
    with Client(url) as client, pytest.raises(ForbiddenError, match="LONGTHREAD_API_KEY"):
        client.status("ana")
    monkeypatch.setenv("LONGTHREAD_API_KEY", "k" * 32)
    with Client(url.removeprefix("http://") + "/") as client:
        assert client.status("ana").messages == 0
    for bad in ["", "ftp://localhost", "localhost:x"]:
        with pytest.raises(ConfigurationError, match="url"):
            Client(bad)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with (
            Client(f"127.0.0.1:{deaf.getsockname()[1]}") as client,
            pytest.raises(UnavailableError, match=r"serve`\.$"),
        ):
            client.memories.remember("ana", "k", 1)
    assert len(pauses) == 3


def test_importing_loads_no_store_and_no_model():
    code = "import sys; from longthread.client import Client; Client(); print(*sys.modules)"
    loaded = set(
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    )
    assert "httpx" in loaded
    assert not loaded & {"numpy", "sqlalchemy", "torch", "onnxruntime", "tiktoken", "tokenizers", "qdrant_client"}
