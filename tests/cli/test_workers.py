"""`longthread serve --workers 2`."""

import json
import os
import re
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from longthread.admin.keys import Keys
from longthread.core import open_database
from longthread.settings import load_settings
from tests.cli.served import WRITE, embeddings, server
from tests.fakes import FakeLlm

pytestmark = pytest.mark.skipif(not Path("/proc/self").exists(), reason="finds processes in /proc")


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def metric(http, name, **labels):
    samples = (each for family in text_string_to_metric_families(http.get("/metrics").text) for each in family.samples)
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


def workers(http):
    """The process ids of the workers that have started, as the metrics label them."""
    return set(map(int, re.findall(r'process_resident_memory_bytes\{process="(\d+)"', http.get("/metrics").text)))


def begin_write(url, key, text):
    """Returns a function that sends the body, once a process is waiting for it, and gives the answer."""
    body = json.dumps({"messages": [{"role": "user", "content": text}]}).encode()
    line = socket.create_connection((url.host, url.port), timeout=120)
    head = f"POST {WRITE} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\nConnection: close\r\n"
    line.sendall(f"{head}Content-Length: {len(body)}\r\nExpect: 100-continue\r\n\r\n".encode())
    assert b" 100 " in line.recv(1000)

    def finish():
        with closing(line), line.makefile("rb") as answer:
            try:
                line.sendall(body)
                return answer.read()
            except ConnectionError:
                return b""

    return finish


@pytest.mark.slow
def test_two_processes_count_as_one_server_through_deaths_and_sigterm(tmp_path):
    def write(text):
        http.post(WRITE, json={"messages": [{"role": "user", "content": text}]}).raise_for_status()

    def statuses(token):
        return [http.get("/v1/users", headers={"Authorization": f"Bearer {token}"}).status_code for _ in range(2)]

    def embedded():
        return not http.get("/v1/users/walrus/status").json()["pending"]

    with (
        FakeLlm(embeddings) as endpoint,
        server(tmp_path, endpoint, "--workers", "2", api_key="k", log_level="warning") as (process, url),
        httpx.Client(base_url=url, timeout=120, headers={"Authorization": "Bearer k", "Connection": "close"}) as http,
    ):
        until(lambda: len(workers(http)) == 2)
        for number in range(4):
            write(f"Quokka {number} is under the blue pot.")
        until(embedded)
        until(lambda: metric(http, "longthread_job_runs_total", kind="embed_user", outcome="done"))
        assert metric(http, "process_resident_memory_bytes", process="main")

        with open_database(load_settings(data_dir=tmp_path)) as database:
            token, made = Keys(database).create()
            assert statuses(token) == [200, 200]
            Keys(database).revoke(made.id)
        until(lambda: statuses(token) == [401, 401])

        unfinished, first = begin_write(url, "k", "Another quokka."), workers(http)
        assert metric(http, "longthread_requests_in_flight") >= 2
        for pid in first:
            os.kill(pid, signal.SIGKILL)
        assert b" 200 " not in unfinished()
        until(lambda: len(workers(http) - first) == 2)
        until(lambda: metric(http, "longthread_requests_in_flight") == 1)
        assert metric(http, "longthread_requests_total", method="POST", status="200") == 4

        write("The last quokka.")
        until(embedded)
        assert len(http.get(WRITE).json()["messages"]) == 5
        assert "The last quokka." in http.post("/v1/users/walrus/search", json={"query": "last"}).text

        finish = begin_write(url, "k", "Goodbye.")
        process.send_signal(signal.SIGTERM)
        time.sleep(0.3)
        assert b" 200 " in finish()
        assert process.wait(60) == 0

    assert not {file.name for file in tmp_path.iterdir()} & {"longthread.db-wal", "index.owner"}


def test_the_rate_is_for_all_processes_and_none_outlives_a_killed_parent(tmp_path):
    with open_database(load_settings(data_dir=tmp_path)) as database:
        tokens = [Keys(database).create()[0] for _ in range(20)]

    def status(token):
        return httpx.get(url.join("/v1/users"), headers={"Authorization": f"Bearer {token}"}, timeout=120).status_code

    with (
        FakeLlm(embeddings) as endpoint,
        server(tmp_path, endpoint, "--workers", "2", "--no-worker", requests_per_minute="2") as (process, url),
        ThreadPoolExecutor(8) as pool,
    ):
        assert status(tokens.pop()) == 200
        for token in tokens[1:]:
            assert sorted(pool.map(status, [token] * 4)) == [200, 200, 429, 429]
        finish = begin_write(url, tokens[0], "Hello.")
        process.kill()
        assert b" 200 " in finish()
        process.stderr.read()  # it ends when all of them have
    with pytest.raises(httpx.ConnectError):
        status(tokens[0])
