"""`longthread serve` as a process of its own."""

import json
import os
import re
import signal
import socket
import time
from importlib.util import find_spec
from pathlib import Path

import httpx
import pytest

from longthread import ConfigurationError
from longthread.cli.main import main
from longthread.server.serving import check_exposure
from longthread.settings import load_settings
from tests.cli.served import WRITE, embeddings, server
from tests.fakes import FakeLlm


def test_sigterm_finishes_the_request_in_flight_and_closes_the_stores_and_the_log_holds_no_text(tmp_path):
    message = {"role": "user", "content": "The quokka is under the blue pot."}
    key = {"Authorization": "Bearer axolotl"}
    with (
        FakeLlm(embeddings) as endpoint,
        server(tmp_path / "data", endpoint, api_key="axolotl", log_level="debug") as (
            process,
            url,
        ),
    ):
        assert url.host == "127.0.0.1"
        with httpx.Client(base_url=url, headers=key, timeout=60) as http:
            http.post(WRITE, json={"messages": [message]}, headers={"X-Request-Id": "first"}).raise_for_status()
            http.post("/v1/users/walrus/context", json={"input": "Which quokka?"}).raise_for_status()
            http.put("/v1/users/walrus/memories/quokka", json={"value": "quokka"}).raise_for_status()
            assert http.post(WRITE, json={"messages": [{"role": "quokka"}]}).status_code == 422
            assert http.get("/quokka?key=axolotl", headers={"Authorization": "Bearer pangolin"}).status_code == 401
            http.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": ["quokka"]}})

        body = json.dumps({"messages": [message]}).encode()
        with socket.create_connection((url.host, url.port), timeout=60) as slow, slow.makefile("rb") as answer:
            head = f"POST {WRITE} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer axolotl\r\n"
            slow.sendall(f"{head}Content-Length: {len(body)}\r\nExpect: 100-continue\r\n\r\n".encode())
            assert b" 100 " in answer.readline()
            process.send_signal(signal.SIGTERM)
            time.sleep(0.3)
            slow.sendall(body)
            assert b" 200 " in answer.read()
        log = process.stderr.read()
        assert process.wait(60) == 0

    assert not any(word in log for word in ("quokka", "axolotl", "pangolin", "walrus", "narwhal"))
    lines = [json.loads(line) for line in log.splitlines()]
    first = next(line for line in lines if line.get("request_id") == "first")
    assert (first["method"], first["status"], first["key_id"]) == ("POST", 200, "environment")
    assert first["route"] == "/v1/users/{user_id}/sessions/{session_id}/messages"
    assert lines[-1]["message"] == "Stopped."
    left = {file.name for file in (tmp_path / "data").iterdir()}
    assert "longthread.db" in left
    assert not left & {"longthread.db-wal", "index.owner"}


def test_it_starts_while_the_embeddings_endpoint_is_down_and_outlives_a_log_that_nobody_reads(tmp_path):
    with FakeLlm(lambda _: 503) as endpoint, server(tmp_path, endpoint) as (process, url):
        with httpx.Client(base_url=url, timeout=60, headers={"X-Request-Id": "i" * 64}) as http:
            assert all(http.get("/nowhere").status_code == 404 for _ in range(400))  # more than a pipe holds
            assert http.post(WRITE, json={"messages": [{"role": "user", "content": "hello"}]}).json()["added"] == 1
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0


@pytest.fixture
def refusal(capsys, tmp_path):
    """The one line with which `serve` gives up. Nothing new may be left under `tmp_path`."""

    def serve(*arguments):
        before = set(tmp_path.rglob("*"))
        assert main(["serve", "--port", "0", "--data-dir", str(tmp_path / "new" / "data"), *arguments]) == 1
        assert set(tmp_path.rglob("*")) == before
        (line,) = [each for each in capsys.readouterr().err.splitlines() if not each.startswith("Fetching")]
        return line

    return serve


def test_a_port_in_use(refusal):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert re.search(f"Port {port} is in use.*--port", refusal("--port", port))


@pytest.mark.parametrize("port", ["-1", "65536"])
def test_an_impossible_port(refusal, port):
    assert "--port" in refusal("--port", port)


@pytest.mark.parametrize("below", ["", "data"])
def test_a_file_where_the_folder_should_be(refusal, tmp_path, below):
    (tmp_path / "file").touch()
    assert re.search(
        "Cannot write to the data folder.*--data-dir", refusal("--data-dir", str(tmp_path / "file" / below))
    )


@pytest.mark.skipif(os.geteuid() == 0, reason="root writes anywhere")
def test_an_unwritable_folder(refusal, tmp_path):
    (tmp_path / "locked").mkdir(mode=0o500)
    assert "Permission denied" in refusal("--data-dir", str(tmp_path / "locked"))


@pytest.mark.model
@pytest.mark.slow
def test_a_model_that_cannot_be_loaded(refusal, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("LONGTHREAD_EMBEDDING_MODEL", str(tmp_path_factory.mktemp("no-model")))
    monkeypatch.setenv("LONGTHREAD_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    if find_spec("sentence_transformers"):
        assert re.search("Cannot load the model.*LONGTHREAD_EMBEDDING_MODEL", refusal())
    else:
        assert re.search("no-model.*needs sentence-transformers.*pip install", refusal())


def test_a_bad_setting(refusal, monkeypatch):
    monkeypatch.setenv("LONGTHREAD_MAX_BODY_BYTES", "plenty")
    assert "max_body_bytes" in refusal()


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "localhost.example"])
def test_with_no_key_another_address_is_refused_before_any_socket_is_made(refusal, monkeypatch, host):
    monkeypatch.delattr(socket, "create_server")
    assert re.search("Refusing to listen.*keys create.*--allow-keyless", refusal("--host", host))


def test_a_key_or_the_flag_allows_another_address(lt, keys, caplog):
    for host in ("localhost", "127.0.0.1", "::1"):
        check_exposure(host, lt.settings, allow_keyless=False)
    with pytest.raises(ConfigurationError):
        check_exposure("0.0.0.0", lt.settings, allow_keyless=False)
    check_exposure("0.0.0.0", load_settings(data_dir=Path("unused"), api_key="k"), allow_keyless=False)
    check_exposure("0.0.0.0", lt.settings, allow_keyless=True)
    assert "There is no API key" in caplog.text
    keys.create()
    check_exposure("0.0.0.0", lt.settings, allow_keyless=False)
