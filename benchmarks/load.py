"""Put a mixed load of writes, contexts and deletes on a server, and watch its speed, errors, backlog and memory.

    python benchmarks/load.py --seconds 600

It starts its own server on loopback, with a key, the real model and a temporary data folder. Each client sends its next
request as soon as the last is answered. Deletes keep the amount of data about level, so that growing memory means a
leak. At the end each user must hold exactly the messages that were acknowledged and not deleted. The server reports
its memory on Linux only. The exit status is 1 if anything went wrong.
"""

import argparse
import http.client
import json
import os
import random
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

MIX = {"write": 50, "context": 40, "delete message": 4, "delete session": 5.5, "delete user": 0.5}
SESSIONS = ("work", "home", "travel")
KEY = secrets.token_hex(16)
START_SECONDS, REQUEST_SECONDS, DRAIN_SECONDS, STOP_SECONDS = 300, 60, 120, 30

WORDS = {
    "who": ["Marta", "Ravi", "Chen Wei", "Olga", "Tomás", "Aisha", "Kenji", "Noor"],
    "what": ["the invoice", "the staging server", "the visa form", "the piano", "the lease", "the backup", "the bike"],
    "where": ["Lisbon", "Chengdu", "Oslo", "Nairobi", "Kyoto", "Quito"],
    "when": ["yesterday", "last week", "on Monday", "in March", "two days ago"],
}
SAID = [
    "I talked to {who} about {what} {when}, and we settled on {number}.",
    "{who} is taking {what} to {where}; the reference is {number}.",
    "We should check {what} before {who} leaves for {where}.",
    "I prefer {where} in the spring, because it cost only {number} {when}.",
    "上周{who}说要去{where}开会，预算是{number}元。",
]
ASKED = ["What did {who} say about {what}?", "Who went to {where} {when}?", "And {what}?", "{who}的预算是多少？"]


def sentence(rng: random.Random, patterns: list[str]) -> str:
    return rng.choice(patterns).format(number=rng.randrange(10_000), **{k: rng.choice(v) for k, v in WORDS.items()})


@dataclass
class Client:
    """Only this client writes to its users, so it knows what they must hold. It reads anyone's."""

    port: int
    rng: random.Random
    users: list[str]
    everyone: list[str]
    stored: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    timings: list[tuple[str, float, float]] = field(default_factory=list)
    """Kind, when it ended, and seconds."""
    errors: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=REQUEST_SECONDS)

    def send(self, kind: str, method: str, path: str, body: object = None) -> bytes | None:
        started, content = time.monotonic(), None
        try:
            headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
            self.connection.request(method, path, body and json.dumps(body).encode(), headers)
            answer = self.connection.getresponse()
            content = answer.read()
            if answer.status >= 300:
                self.errors.append(f"{kind}: {answer.status} {content[:120].decode(errors='replace')}")
                content = None
        except (OSError, http.client.HTTPException) as error:
            self.errors.append(f"{kind}: {type(error).__name__}")
            self.connection.close()
        self.timings.append((kind, time.monotonic(), time.monotonic() - started))
        return content

    def write(self, user: str, session: str, turns: int = 1) -> None:
        messages = [
            {"role": role, "content": " ".join(sentence(self.rng, SAID) for _ in range(self.rng.randint(1, most)))}
            for role, most in [("user", 2), ("assistant", 4)] * turns
        ]
        if answer := self.send(
            "write", "POST", f"/v1/users/{user}/sessions/{session}/messages", {"messages": messages}
        ):
            self.stored.setdefault((user, session), []).extend(json.loads(answer)["ids"])

    def fill(self, turns: int) -> None:
        for user in self.users if turns else ():
            for session in SESSIONS:
                self.write(user, session, turns)
        self.timings.clear()
        self.connection.close()

    def run(self, until: float) -> None:
        while time.monotonic() < until:
            (kind,) = self.rng.choices(list(MIX), list(MIX.values()))
            user, session = self.rng.choice(self.users), self.rng.choice(SESSIONS)
            path, ids = f"/v1/users/{user}/sessions/{session}", self.stored.get((user, session))
            if kind == "context":
                body = {"input": sentence(self.rng, ASKED), "session_id": session}
                self.send(kind, "POST", f"/v1/users/{self.rng.choice(self.everyone)}/context", body)
            elif kind == "write" or not ids:
                self.write(user, session)
            elif kind == "delete message":
                self.send(kind, "DELETE", f"{path}/messages/{ids.pop(self.rng.randrange(len(ids)))}")
            else:
                self.send(kind, "DELETE", path if kind == "delete session" else f"/v1/users/{user}")
                for each in [session] if kind == "delete session" else SESSIONS:
                    self.stored.pop((user, each), None)
        self.connection.close()

    def verify(self) -> None:
        for user in self.users:
            expected = sum(len(self.stored.get((user, session), ())) for session in SESSIONS)
            if answer := self.send("status", "GET", f"/v1/users/{user}/status"):
                status = json.loads(answer)
                if status["messages"] != expected:
                    self.errors.append("a user's messages are not those acknowledged")
                if status["failed"]:
                    self.errors.append(f"failed jobs: {status['errors']}")

    def metrics(self) -> Counter[str]:
        """Each metric, summed over its labels."""
        totals: Counter[str] = Counter()
        for family in text_string_to_metric_families((self.send("metrics", "GET", "/metrics") or b"").decode()):
            for sample in family.samples:
                totals[sample.name] += sample.value
        self.connection.close()
        return totals

    def drain(self) -> None:
        started = time.monotonic()
        while (left := self.metrics()["longthread_jobs"]) and time.monotonic() - started < DRAIN_SECONDS:
            time.sleep(1)
        print(f"Backlog after {time.monotonic() - started:.0f} s at rest: {left:,.0f} jobs", flush=True)


@contextmanager
def server(folder: Path, problems: list[str]) -> Iterator[int]:
    """Yields the port. Of the caller's settings only those of the model apply, so no real data is ever loaded."""
    kept = ("LONGTHREAD_CACHE_DIR", "LONGTHREAD_EMBEDDING_MODEL")
    environment = {name: value for name, value in os.environ.items() if name in kept or "LONGTHREAD_" not in name}
    command = [sys.executable, "-m", "longthread", "serve", "--port", "0", "--data-dir", str(folder / "data")]
    log = folder / "log"
    with (
        log.open("w") as file,
        subprocess.Popen(command, env=environment | {"LONGTHREAD_API_KEY": KEY}, stderr=file) as process,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while not (address := re.search(r"at http://127\.0\.0\.1:(\d+) ", log.read_text())):
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"The server did not start.\n{log.read_text()}")
                time.sleep(0.2)
            yield int(address[1])
            process.terminate()
            if process.wait(STOP_SECONDS):
                problems.append(f"the server ended with status {process.returncode}")
        finally:
            process.kill()
    for line in (json.loads(line) for line in log.read_text().splitlines() if line.startswith("{")):
        if line["level"] in ("warning", "error"):
            problems.append(f"logged: {line['message']} {line.get('error', '')} {line.get('stack', [''])[-1]}")


def row(name: str, seconds: list[float], span: float) -> str:
    p50, p95, p99 = np.percentile(seconds or [0], [50, 95, 99]) * 1000
    return f"{name:<15}{len(seconds):>9,}{len(seconds) / span:>8.1f}{p50:>8.0f}{p95:>8.0f}{p99:>8.0f}"


def watch(clients: list[Client], watcher: Client, started: float, seconds: float, periods: int = 10) -> None:
    print(f"{'until':<15} requests   per s  p50 ms  p95 ms  p99 ms  errors  messages  backlog  RSS MB", flush=True)
    span = seconds / periods
    for period in range(1, periods + 1):
        end = started + period * span
        time.sleep(max(end - time.monotonic(), 0))
        spent = [took for client in clients for _, at, took in client.timings if end - span < at <= end]
        errors = sum(len(client.errors) for client in clients)
        messages = sum(len(ids) for client in clients for ids in list(client.stored.values()))
        now = watcher.metrics()
        state = f"{now['longthread_jobs']:>9,.0f}{now['process_resident_memory_bytes'] / 1e6:>8,.0f}"
        print(f"{row(f'{period * span:.0f} s', spent, span)}{errors:>8,}{messages:>10,}{state}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--users", type=int, default=200)
    parser.add_argument("--turns", type=int, default=7, help="stored in each session beforehand (%(default)s)")
    args = parser.parse_args()
    if not (0 < args.clients <= args.users and args.seconds > 0):
        parser.error("give a positive time, and at least as many users as clients")

    users, problems = [f"user-{number}" for number in range(args.users)], []
    with tempfile.TemporaryDirectory() as folder, server(Path(folder), problems) as port:
        clients = [Client(port, random.Random(at), users[at :: args.clients], users) for at in range(args.clients)]
        watcher = Client(port, random.Random(0), [], users)
        with ThreadPoolExecutor(args.clients) as pool:
            list(pool.map(lambda client: client.fill(args.turns), clients))
            watcher.drain()
            started = time.monotonic()
            running = [pool.submit(client.run, started + args.seconds) for client in clients]
            watch(clients, watcher, started, args.seconds)
            for each in running:
                each.result()
            span, timings = time.monotonic() - started, [each for client in clients for each in client.timings]
            print()
            for kind in MIX:
                print(row(kind, [took for each, _, took in timings if each == kind], span))
            print(row("all", [took for _, _, took in timings], span))
            watcher.drain()
            list(pool.map(Client.verify, clients))
    problems += [error for client in (*clients, watcher) for error in client.errors]
    print(f"Errors: {len(problems):,}")
    for problem, count in Counter(problems).most_common(10):
        print(f"{count:>8,}  {problem}")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
