"""The commands and settings of docker-compose.yml as plain processes on loopback.

PostgreSQL is real. Qdrant is the stand-in, and the embedding model a fake endpoint.
"""

import os
import re
import secrets
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest
import yaml

from tests.looking import assert_index_matches, rows, said, until
from tests.store.stand_in import FakeEmbeddings

COMPOSE = (Path(__file__).parents[2] / "docker-compose.yml").read_text()
SERVICES = yaml.safe_load(COMPOSE)["services"]
SECRETS = {name: secrets.token_hex(24) for name in ("POSTGRES_PASSWORD", "QDRANT_API_KEY", "LONGTHREAD_API_KEY")}


def test_compose_has_no_default_secret_and_publishes_only_the_api():
    assert {name: set(re.findall(rf"\$\{{{name}(..)", COMPOSE)) for name in SECRETS} == {
        name: {":?"} for name in SECRETS
    }
    assert [port for service in SERVICES.values() for port in service.get("ports", ())] == ["127.0.0.1:8765:8765"]
    assert all(re.search(r":v?\d+\.\d+", service["image"]) for service in SERVICES.values() if "image" in service)


def test_compose_gives_the_api_and_the_workers_every_setting_in_the_env_file():
    for service in (SERVICES["api"], SERVICES["worker"]):
        assert service["env_file"] == ".env"
        assert all(value.startswith(f"${{{name}:") for name, value in service["environment"].items())


def interpolated(text):
    """Fill in a value as Compose does when .env holds only the secrets."""
    text = re.sub(r"\$\{(\w+):\?.*?}", lambda found: SECRETS[found[1]], text)
    return re.sub(r"\$\{\w+:-(.*?)}", r"\1", text)


def start(running, service, log, **settings):
    """Returns the process and its URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    command = [{"0.0.0.0": "127.0.0.1", "8765": port, "9765": port}.get(w, w) for w in SERVICES[service]["command"]]
    written = SERVICES[service]["environment"]
    filled = {name: interpolated(text) for name, text in written.items()}
    environment = os.environ | filled | {f"LONGTHREAD_{name.upper()}": value for name, value in settings.items()}
    output = running.enter_context(log.open("a"))
    process = subprocess.Popen([sys.executable, "-m", "longthread", *command], env=environment, stderr=output)
    running.enter_context(process)
    running.callback(process.kill)
    return process, f"http://127.0.0.1:{port}"


def answers(http, url):
    with suppress(httpx.TransportError):
        return http.get(url).is_success


@pytest.mark.postgres
@pytest.mark.filterwarnings("ignore:Api key is used")
@pytest.mark.slow
def test_two_apis_and_two_workers_with_one_killed_mid_job(open_lt, database_of, qdrant, tmp_path):
    qdrant.api_key, log = SECRETS["QDRANT_API_KEY"], tmp_path / "log"
    caught, released = threading.Event(), threading.Event()
    with ExitStack() as running:
        model = running.enter_context(FakeEmbeddings())
        running.callback(released.set)

        def hold_the_victim(texts, headers):
            if headers.get("Authorization") == "Bearer victim":
                caught.set()
                released.wait(300)
            elif texts != ["ready"]:
                caught.wait(300)  # so that the other worker cannot do all the work first

        model.before = hold_the_victim
        shared = {"database_url": database_of("data"), "qdrant_url": qdrant.url, "embedding_model": "fake"}
        shared |= {"embedding_base_url": model.url, "compact_messages": "8", "data_dir": str(tmp_path / "unused")}
        apis = [start(running, "api", log, **shared) for _ in range(2)]  # all four race to make the tables
        victim, survivor = (start(running, "worker", log, embedding_api_key=n, **shared) for n in ("victim", "other"))
        key = {"Authorization": f"Bearer {SECRETS['LONGTHREAD_API_KEY']}"}
        http = running.enter_context(httpx.Client(headers=key, timeout=120))
        for process, url in [*apis, victim, survivor]:
            path = "/readyz" if (process, url) in apis else "/metrics"
            until(lambda: process.poll() is not None or answers(http, url + path), 180)  # noqa: B023
            assert process.poll() is None, log.read_text()

        def write(writer):
            """Each batch goes to both replicas, as after a timeout."""
            for at in range(6):
                batch = [said(f"w{writer}b{at}m{n}", f"I like w{writer}b{at}m{n}.") for n in range(2)]
                urls = [f"{apis[(at + n) % 2][1]}/v1/users/ana/sessions/s/messages" for n in range(2)]
                assert [http.post(url, json={"messages": batch}).json()["added"] for url in urls] == [2, 0]

        with ThreadPoolExecutor(4) as pool:
            writers = pool.map(write, range(4))
            assert caught.wait(120)
            victim[0].kill()
            list(writers)
        until(lambda: not http.get(f"{apis[0][1]}/v1/users/ana/status").json()["pending"], 180)
        for _, url in apis:
            found = http.post(f"{url}/v1/users/ana/search", json={"query": "w2b3m1"}).json()
            assert (found["results"][0]["message_id"], found["notices"]) == ("w2b3m1", [])
        for process, _ in [*apis, survivor]:
            process.terminate()
        assert [process.wait(60) for process, _ in [*apis, survivor]] == [0, 0, 0]

    lt = open_lt(worker=False, qdrant_url=qdrant.url, qdrant_api_key=qdrant.api_key)
    ids, stored = [each.id for each in lt.messages("ana", "s").items], rows(lt)
    for writer in range(4):
        sent = [f"w{writer}b{at}m{n}" for at in range(6) for n in range(2)]
        assert [each for each in ids if each.startswith(f"w{writer}")] == sent
    assert [each[:-1] for each in ids[::2]] == [each[:-1] for each in ids[1::2]]  # no batch was split
    assert sorted(each.seq for each in stored["messages"]) == list(range(1, 49))
    assert (len(stored["chunks"]), len(stored["memories"]), stored["jobs"]) == (48, 48, [])
    leaves = [each for each in stored["summaries"] if (each.scope, each.level) == ("stretch", 0)]
    assert sorted(each.first_seq for each in leaves) == list(range(1, 49, 8))
    assert_index_matches(lt)
    assert not (tmp_path / "unused").exists()
    assert not any(secret in log.read_text() for secret in [*SECRETS.values(), "w2b3m1"])
