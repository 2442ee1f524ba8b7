import json
import logging
import re
import threading
from datetime import UTC, datetime, timedelta

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from longthread import InvalidInputError, UnavailableError
from longthread.index.shared import SharedIndex
from longthread.server import health
from longthread.server.app import create_app
from longthread.server.logs import Lines
from longthread.store.database import Database
from longthread.store.schema import jobs
from tests.looking import until

WRITE = "/v1/users/ana/sessions/s/messages"
HELLO = {"messages": [{"role": "user", "content": "The spare key is under the blue pot."}]}


@pytest.fixture(autouse=True)
def _fresh_checks(monkeypatch):
    monkeypatch.setattr(health, "FRESH_SECONDS", 0)
    monkeypatch.setattr(health, "ANSWER_SECONDS", 60)
    monkeypatch.setattr(health, "_LOW_DISK_BYTES", 1)


def down(*_):
    raise UnavailableError("It is down.")


def readiness(client):
    answer = client.get("/readyz")
    return answer.status_code, client.get("/readyz?strict=true").status_code, *answer.json().values()


def total(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [each for family in families for each in family.samples if each.name == f"longthread_{name}"]
    assert samples, f"there is no metric {name}"
    return sum(each.value for each in samples if labels.items() <= each.labels.items())


def test_a_sound_server_is_ready(client):
    assert readiness(client) == (200, 200, "ready", "ok", "ok", "ok")


def test_without_its_database_a_server_is_alive_but_not_ready(open_client, monkeypatch):
    client = open_client()
    with monkeypatch.context() as outage:
        outage.setattr(Database, "read", down)
        assert readiness(client) == (503, 503, "unavailable", "down", "ok", "unknown")
        assert total(client, "store_up", store="database") == 0
        assert client.get("/healthz").status_code == 200
    assert readiness(client)[0] == 200


def test_an_index_that_hangs_degrades_the_server_and_is_asked_only_once(open_lt, monkeypatch):
    lt, over, asked = open_lt(worker=False), threading.Event(), []
    monkeypatch.setattr(SharedIndex, "scan", lambda *_: asked.append(1) or over.wait(), raising=False)
    monkeypatch.setattr(health, "ANSWER_SECONDS", 1)
    try:
        with TestClient(create_app(lt), base_url="http://127.0.0.1") as client:
            assert readiness(client) == (200, 503, "degraded", "ok", "down", "ok")
        assert asked == [1]
    finally:
        over.set()


@pytest.mark.sqlite
def test_a_full_disk_shows(client, monkeypatch):
    monkeypatch.setattr(health, "_LOW_DISK_BYTES", float("inf"))
    assert readiness(client) == (200, 503, "degraded", "disk_full", "ok", "ok")


@pytest.mark.parametrize(
    ("change", "backlog"),
    [
        ({}, "ok"),
        ({"due_at": datetime.now(UTC) - timedelta(hours=1)}, "behind"),
        ({"due_at": datetime.now(UTC) - timedelta(hours=1), "background": True}, "ok"),
        ({"state": "failed"}, "failed"),
    ],
)
def test_readiness_and_metrics_reflect_the_backlog(open_client, change, backlog):
    client = open_client()
    client.post(WRITE, json=HELLO)
    lt = client.app.state.memory
    queued = lt.status("ana").pending
    if change:
        with lt._core.database.write() as connection:
            connection.execute(jobs.update(), change)
    assert client.get("/readyz").json()["backlog"] == backlog
    assert total(client, "jobs", state=change.get("state", "ready")) == queued > 0
    assert (total(client, "backlog_wait_seconds") >= 3600) == (backlog == "behind")


def test_an_embedder_that_is_down_does_not_leave_the_server_green(client, embedder):
    embedder.go_down()
    assert client.post(WRITE, json=HELLO).status_code == 200
    until(lambda: readiness(client) == (200, 503, "degraded", "ok", "ok", "stalled"))
    assert total(client, "job_runs_total", kind="embed_user", outcome="stalled") >= 1


def test_metrics_time_each_route_and_stage_and_name_nobody(open_client):
    client = open_client()
    client.post(WRITE, json=HELLO)
    trace = client.post("/v1/users/ana/context", json={"input": "Where is the key?", "trace": True}).json()["trace"]
    client.post("/v1/users/ana/context", json={})
    client.request("ana", "/ana")
    route = "/v1/users/{user_id}/context"
    assert total(client, "requests_total", route=route, status="200") == 1
    assert total(client, "requests_total", route=route, status="422") == 1
    assert total(client, "request_seconds_count", route=route) == 2
    assert len(trace["milliseconds"]) >= 4
    for stage, spent in trace["milliseconds"].items():
        assert total(client, "stage_seconds_sum", stage=stage) == pytest.approx(spent / 1000)
    assert total(client, "job_seconds_count", kind="index") == 1
    assert not re.search(r"\bana\b", client.get("/metrics").text, re.IGNORECASE)


def test_a_callers_request_id_is_kept_if_it_is_fit_for_a_log(client):
    assert client.get("/healthz", headers={"X-Request-Id": "abc-1"}).headers["X-Request-Id"] == "abc-1"
    made = {client.get("/nowhere", headers={"X-Request-Id": bad}).headers["X-Request-Id"] for bad in ('a" b', "a" * 65)}
    assert len(made) == 2
    assert all(re.fullmatch("[0-9a-f]{16}", each) for each in made)


def test_a_bug_is_answered_with_the_request_id_and_counted(lt):
    app = create_app(lt)
    app.get("/bug")(lambda: {}["quokka"])
    with TestClient(app, base_url="http://127.0.0.1", raise_server_exceptions=False) as client:
        answer = client.get("/bug")
        assert answer.headers["X-Request-Id"] in answer.json()["error"]["message"]
        assert "quokka" not in answer.text
        assert total(client, "requests_total", status="500") == 1


@pytest.mark.parametrize("as_json", [True, False])
def test_no_exception_and_no_library_gets_text_into_the_log(as_json):
    def line(logger, message, *arguments, error=None):
        caught = error and (type(error), error, error.__traceback__)
        return Lines(as_json=as_json).format(logging.LogRecord(logger, 40, "a/b.py", 7, message, arguments, caught))

    text = "quokka"
    with pytest.raises(KeyError) as raised:
        {}[text]
    lines = [
        line("uvicorn.error", "Exception in ASGI application\n", error=raised.value),
        line("longthread.ingest", "Failed: %s", raised.value),
        line("longthread.ingest", "Failed: %s", InvalidInputError(f"key: no {text}", field="key")),
        line("mcp.server", f"Invalid input {text}"),
        line("longthread.ingest", "Waits: %s", UnavailableError("The index\nis \x1b down.")),
    ]
    assert all(text not in each and each.isprintable() for each in lines)
    assert "KeyError" in lines[0]
    assert "test_operations.py" in lines[0]
    assert "a/b.py:7" in lines[3]
    assert "The index" in lines[4]
    if as_json:
        assert all(json.loads(each)["level"] == "error" for each in lines)


def test_the_docs_page_loads_everything_from_this_server_without_a_key(open_client):
    client = open_client(api_key="k")
    page = client.get("/docs").text
    links = re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", page)
    assert len(links) >= 3
    assert "//" not in page
    assert all(client.get(link).status_code == 200 for link in links)
    assert client.get("/openapi.json").json()["components"]["securitySchemes"]["key"]["scheme"] == "bearer"
