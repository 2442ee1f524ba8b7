"""`longthread serve` in a child process, and timed requests to it."""

import itertools
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from longthread.evals.cases import Case, Line
from longthread.records.base import to_json

_BATCH = 200


@dataclass(frozen=True)
class Server:
    http: httpx.Client
    pid: int

    def post(self, route: str, body: object) -> tuple[float, Any]:
        """The milliseconds until the whole answer had arrived, and the answer."""
        content, started = to_json(body), time.perf_counter()
        response = self.http.post(f"/v1/users/{route}", content=content, headers={"Content-Type": "application/json"})
        return (time.perf_counter() - started) * 1000, response.raise_for_status().json()

    def store(self, user: str, lines: Sequence[Line], *, background: bool = True) -> None:
        for session, group in itertools.groupby(lines, lambda line: line.session):
            messages = [line.message() for line in group]
            for start in range(0, len(messages), _BATCH):
                body = {"messages": messages[start : start + _BATCH], "background": background}
                self.post(f"{user}/sessions/{session}/messages", body)

    def wait(self, user: str, *kinds: str) -> None:
        """Until these kinds of job are done, or all."""
        while True:
            status = self.http.get(f"/v1/users/{user}/status").json()
            assert not status["failed"], status
            if not (status["backlog"].keys() & kinds if kinds else status["pending"]):
                return
            time.sleep(0.2)

    def context(self, user: str, case: Case, text: str, *, in_session: bool) -> tuple[float, Any]:
        """At default settings."""
        session = case.lines[-1].session if in_session else None
        return self.post(f"{user}/context", {"input": text, "now": case.now, "session_id": session})

    def megabytes(self) -> float:
        """Peak resident memory, mapped files included."""
        fields = dict(line.split(":", 1) for line in Path(f"/proc/{self.pid}/status").read_text().splitlines())
        return int(fields["VmHWM"].split()[0]) * 1024 / 1e6

    def own_and_mapped_megabytes(self) -> tuple[float, float]:
        """The process's own memory, and the pages of the index's files that it has mapped, which are cache."""
        own = mapped = 0
        for mapping in re.split(r"\n(?=[0-9a-f]+-)", Path(f"/proc/{self.pid}/smaps").read_text()):
            # Edge maps a file twice, and "Pss" counts its pages once.
            resident, anonymous = (int(re.findall(rf"\n{name}: +(\d+)", mapping)[0]) for name in ("Pss", "Anonymous"))
            own += anonymous
            mapped += (resident - anonymous) * ("/index/" in mapping)
        return own * 1024 / 1e6, mapped * 1024 / 1e6


@contextmanager
def serving(folder: Path, *flags: str) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "longthread", "serve", "--data-dir", str(folder), "--port", str(port)]
    with (
        subprocess.Popen([*command, *flags], stderr=subprocess.DEVNULL) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=300) as http,
    ):
        try:
            while process.poll() is None:
                with suppress(httpx.ConnectError):
                    http.get("/healthz").raise_for_status()
                    break
                time.sleep(0.02)
            yield Server(http, process.pid)
        finally:
            process.terminate()
