"""How much one user's heavy use slows another's requests. docs/performance.md explains the figures.

    python -m benchmarks.neighbours [CASE ...]

Each case gets a fresh server on loopback, with the real model. It takes under four minutes, on Linux only.
"""

import argparse
import base64
import itertools
import multiprocessing
import os
import random
import shutil
import string
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.synchronize import Event
from pathlib import Path
from typing import Any

import httpx
import numpy as np

from benchmarks.speed.servers import Server, serving
from longthread.cli.demo import history
from longthread.records.base import to_json
from tests.fakes import FakeLlm

_IDLE_SECONDS, _GAP_SECONDS = 3, 0.1
_USER = "/v1/users/noisy"
_SAID = [message for messages in history().values() for message in messages if not message.get("tool_calls")]
_LINES = [each["content"][:400] for each in _SAID if each["role"] in ("user", "assistant")]
_QUESTIONS = [each["content"][:200] for each in _SAID if each["role"] == "user"]

Noise = Iterator[None]
"""Prepares, yields, and then yields after each round for as long as it is asked to."""


def chat(count: int, seed: object) -> list[dict[str, Any]]:
    chance = random.Random(str(seed))
    return [
        {"role": ("user", "assistant")[n % 2], "content": f"{chance.choice(_LINES)} ({chance.getrandbits(32)})"}
        for n in range(count)
    ]


def post(http: httpx.Client, path: str, body: object, **headers: str) -> None:
    http.post(path, content=body if isinstance(body, str) else to_json(body), headers=headers).raise_for_status()


def archive(http: httpx.Client) -> Noise:
    """Imports an archive of 3,000 sessions"""
    about = {"title": None, "created_at": "2025-03-02T09:30:00Z", "last_message_at": None, "closed_at": None}
    sessions = [{"session": {"id": f"s{n}", "messages": 10, **about}, "messages": chat(10, n)} for n in range(3000)]
    body = to_json({"sessions": sessions})
    for n in itertools.count():
        yield
        post(http, f"{_USER}{n}/archive", body)


def proxied(http: httpx.Client) -> Noise:
    """Proxies a history of 20,000 messages"""
    body = to_json({"model": "any", "user": "noisy", "messages": chat(20_001, 0)})
    while True:
        yield
        post(http, "/v1/chat/completions", body)


def names(http: httpx.Client) -> Noise:
    """Writes 2 MB messages of capitalised words"""
    chance = random.Random(0)
    words = ("".join(chance.choices(string.ascii_lowercase, k=7)).title() for _ in range(222_000))
    body = to_json({"messages": [{"role": "user", "content": ", ".join(words)}]})
    while True:
        yield
        post(http, f"{_USER}/sessions/s/messages", body)
        time.sleep(10)


def slow(http: httpx.Client) -> Noise:
    """Asks for 64 thorough contexts at once"""
    post(http, f"{_USER}/sessions/s/messages", {"messages": chat(1000, 0)})
    post(http, f"{_USER}/search", {"query": "ready"})

    def ask(text: str) -> None:
        post(http, f"{_USER}/context", {"input": text, "effort": "thorough", "budget": 100_000})

    with ThreadPoolExecutor(64) as pool:
        while True:
            yield
            list(pool.map(ask, itertools.islice(itertools.cycle(_QUESTIONS), 1000)))


def bulk(http: httpx.Client) -> Noise:
    """Writes batches of 1,000 messages without pause"""
    for n in itertools.count():
        yield
        post(http, f"{_USER}/sessions/s{n}/messages", {"messages": chat(1000, n)})


def photos(http: httpx.Client) -> Noise:
    """Writes 200 photos of 1 MB, and lists them again and again"""
    yield
    for n in range(200):
        url = f"data:image/jpeg;base64,{base64.b64encode(random.Random(n).randbytes(750_000)).decode()}"
        parts = [{"type": "text", "text": f"Photo {n}"}, {"type": "image_url", "image_url": {"url": url}}]
        post(http, f"{_USER}/sessions/s/messages", {"messages": [{"role": "user", "content": parts}]})
    while True:
        post(http, f"{_USER}/context", {"input": "Which is best?", "session_id": "s"})
        cursor = ""
        while cursor is not None:
            page = http.get(f"{_USER}/sessions/s/messages", params={"limit": 1000, "cursor": cursor})
            cursor = page.raise_for_status().json()["next_cursor"]
        yield


def schema(http: httpx.Client) -> Noise:
    """Has a profile schema whose pattern backtracks"""
    http.put(f"{_USER}/profile/schema", json={"properties": {"name": {"pattern": "^(a+)+$"}}}).raise_for_status()
    for n in itertools.count():
        yield
        http.put(f"{_USER}/memories/name", json={"value": f"Name {n}"}).raise_for_status()
        time.sleep(1)


def healthz(http: httpx.Client) -> Noise:
    """Sends `/healthz` unfinished bodies of 60 MB on 16 connections"""

    def body() -> Iterator[bytes]:
        yield from itertools.repeat(b" " * 1_000_000, 60)
        time.sleep(10)

    def send(_: int) -> None:
        with suppress(httpx.TransportError):  # the server need not hear it out
            http.request("GET", "/healthz", content=body())

    with ThreadPoolExecutor(16) as pool:
        while True:
            yield
            list(pool.map(send, range(16)))
            time.sleep(1)


CASES: dict[str, Callable[[httpx.Client], Noise]] = {
    case.__name__: case for case in (archive, proxied, names, slow, bulk, photos, schema, healthz)
}


def make_noise(name: str, url: str, ready: Event) -> None:
    """In a process of its own, which takes only the processor time that the server leaves."""
    os.nice(19)
    with httpx.Client(base_url=url, timeout=None, headers={"Content-Type": "application/json"}) as http:
        for _ in CASES[name](http):
            ready.set()


@dataclass(frozen=True)
class Timings:
    writes: list[float]
    contexts: list[float]


def quiet_user(server: Server, seconds: float) -> Timings:
    """Requests go out by the clock, whether or not the last was answered, so a stall counts for all of its length."""
    chance, started = random.Random(seconds), time.monotonic()
    with ThreadPoolExecutor(64) as pool:
        sent = []
        for n in range(int(seconds / _GAP_SECONDS)):
            time.sleep(max(started + n * _GAP_SECONDS - time.monotonic(), 0))
            if n % 2:
                route, body = "quiet/context", {"input": chance.choice(_QUESTIONS), "budget": 2000}
            else:
                route, body = "quiet/sessions/live/messages", {"messages": chat(1, (seconds, n))}
            sent.append(pool.submit(server.post, route, body))
    taken = [each.result()[0] for each in sent]
    return Timings(taken[::2], taken[1::2])


def seconds_until_embedded(server: Server) -> float:
    server.post("quiet/sessions/live/messages", {"messages": chat(1, "last")})
    started = time.monotonic()
    server.wait("quiet", "index", "embed_user")
    return time.monotonic() - started


def measure(name: str, folder: Path, seconds: float) -> tuple[Timings, Timings, float, float]:
    """The quiet user's timings alone and beside the case, their wait for a vector, and the server's growth in MB."""
    spawning = multiprocessing.get_context("spawn")
    with serving(folder) as server:
        quiet_user(server, 1)
        idle = quiet_user(server, _IDLE_SECONDS)
        Path(f"/proc/{server.pid}/clear_refs").write_text("5")  # the peak starts again from the present size
        before, ready = server.megabytes(), spawning.Event()
        noisy = spawning.Process(target=make_noise, args=(name, str(server.http.base_url), ready))
        noisy.start()
        try:
            while not ready.wait(0.1):
                assert noisy.is_alive(), f"{name} failed"
            busy = quiet_user(server, seconds)
            embedded, growth = seconds_until_embedded(server), server.megabytes() - before
            assert noisy.is_alive(), f"{name} failed"
        finally:
            noisy.kill()
            noisy.join()
            os.kill(server.pid, 9)  # an orderly stop would wait for the case's requests
    return idle, busy, embedded, growth


def p95(milliseconds: list[float]) -> float:
    return float(np.percentile(milliseconds, 95))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)} (default: all)")
    parser.add_argument("--seconds", type=float, default=16, help="for each case (default: 16)")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)}")
    results = {}
    with tempfile.TemporaryDirectory() as scratch, FakeLlm(lambda _: to_json({"name": "a" * 60 + "!"})) as model:
        os.environ |= {"LONGTHREAD_LLM_BASE_URL": model.url, "LONGTHREAD_LLM_MODEL": "fake"}
        os.environ["LONGTHREAD_LLM_TASKS"] = "none"
        with serving(start := Path(scratch, "start")) as server:
            server.post("quiet/sessions/earlier/messages", {"messages": chat(300, "earlier")})
            server.wait("quiet")
        for name in args.cases or CASES:
            os.environ["LONGTHREAD_LLM_TASKS"] = "profile" if name == "schema" else "none"
            folder = shutil.copytree(start, Path(scratch, name))
            results[name] = measure(name, folder, args.seconds)
            shutil.rmtree(folder)
    write = p95([each for idle, *_ in results.values() for each in idle.writes])
    context = p95([each for idle, *_ in results.values() for each in idle.contexts])
    print("| One user | Another's write, p95 | Context, p95 | Slowest | Wait for a vector | Memory grows by |")
    print("|---|---|---|---|---|---|")
    print(f"| Is idle | {write:.0f} ms | {context:.0f} ms | | | |")
    for name, (_, busy, embedded, growth) in results.items():
        ratios = f"{p95(busy.writes) / write:.1f}× | {p95(busy.contexts) / context:.1f}×"
        slowest = max(busy.writes + busy.contexts)
        print(f"| {CASES[name].__doc__} | {ratios} | {slowest:,.0f} ms | {embedded:.1f} s | {growth:,.0f} MB |")


if __name__ == "__main__":
    main()
