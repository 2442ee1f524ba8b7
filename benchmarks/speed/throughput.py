"""Contexts a second with 8 clients against 1, from one process and from two. It takes about a minute.

    python -m benchmarks.speed.throughput DATA_DIR

The clients ask one LoCoMo history's questions at default settings, each on a connection of its own, without pause.
Rounds of 1 and of 8 alternate, so that noise falls on both alike.
"""

import argparse
import http.client
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.speed.servers import Server, serving
from longthread.evals.cases import Case
from longthread.evals.datasets import load_cases
from longthread.records.base import to_json

_CLIENTS, _ROUNDS, _ROUND_SECONDS = 8, 5, 2


def rate(server: Server, bodies: Sequence[bytes], clients: int) -> float:
    def ask(until: float, number: int) -> int:
        """Through http.client, which takes less of the server's cores than httpx."""
        url, start, count = server.http.base_url, number * len(bodies) // clients, 0
        with closing(http.client.HTTPConnection(url.host, url.port)) as connection:
            while time.perf_counter() < until:
                body = bodies[(start + count) % len(bodies)]
                connection.request("POST", "/v1/users/talk/context", body, {"Content-Type": "application/json"})
                answer = connection.getresponse()
                content = answer.read()
                assert answer.status == 200, content
                count += 1
        return count

    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        return sum(pool.map(partial(ask, started + _ROUND_SECONDS), range(clients))) / (time.perf_counter() - started)


def throughput(folder: Path, talk: Case) -> Iterator[tuple[str, str]]:
    """Lines of the report. `folder` is a new data folder."""
    bodies = [to_json({"input": question.text, "now": talk.now}).encode() for question in talk.questions]
    busy = []
    for workers in (1, 2):
        with serving(folder, "--workers", str(workers)) as server:
            if workers == 1:
                server.store("talk", talk.lines)
            server.wait("talk")
            rate(server, bodies, _CLIENTS)  # to warm up
            rounds = [(rate(server, bodies, 1), rate(server, bodies, _CLIENTS)) for _ in range(_ROUNDS)]
        one, many = map(median, zip(*rounds, strict=True))
        ratios = sorted(together / alone for alone, together in rounds)
        figure = f"{one:.1f}, {many:.1f}, {median(ratios):.2f}x (rounds {ratios[0]:.2f} to {ratios[-1]:.2f})"
        yield f"Contexts a second, --workers {workers}: 1 client, {_CLIENTS} clients", figure
        busy.append(many)
    yield f"--workers 2 against --workers 1, {_CLIENTS} clients", f"{busy[1] / busy[0]:.2f}x"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    talk = next(load_cases(parser.parse_args().data / "locomo"))
    with tempfile.TemporaryDirectory() as scratch:
        for what, figure in throughput(Path(scratch), talk):
            print(f"{what:<58}{figure}", flush=True)


if __name__ == "__main__":
    main()
