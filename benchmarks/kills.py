"""Kill a server with SIGKILL at random moments under concurrent writes, then check every acknowledged write.

    python -m benchmarks.kills --kills 100

The server is the real one, with its worker, on SQLite and Qdrant Edge. Only the embedding model is a fake. Each life
is forked from this process, which saves the imports, so this does not run on Windows.
"""

import argparse
import json
import multiprocessing
import random
import socket
import sys
import tempfile
import threading
import time
from collections import Counter

import httpx
import uvicorn
from sqlalchemy import func, select

from longthread import Longthread, Settings
from longthread.language.terms import terms
from longthread.language.tokens import token_counter
from longthread.server.app import create_app
from longthread.store.schema import chunks, memories
from longthread.store.vectors.index import pages
from tests.fakes import FakeEmbedder

WRITERS, BATCH = 6, 3


class Writer:
    """Sends numbered batches to a session that it shares. A batch without an answer is sent again."""

    def __init__(self, number):
        self.number, self.user = number, f"user{number % 3}"
        self.acknowledged = 0
        self.counts = Counter()
        self.unsure = False

    def batch(self, at):
        names = [f"w{self.number}b{at}m{each}" for each in range(BATCH)]
        texts = [f"I like {names[0]}.", *(f"The parcel {name} has left Oslo." for name in names[1:])]
        roles = ["user", "assistant", "user"]
        return [{"id": n, "role": role, "content": text} for n, role, text in zip(names, roles, texts, strict=True)]

    def send(self, http):
        path = f"/v1/users/{self.user}/sessions/s/messages"
        answer = http.post(path, json={"messages": self.batch(self.acknowledged)})
        outcome = answer.json().get("added") if answer.status_code == 200 else None
        if outcome == BATCH or (outcome == 0 and self.unsure):
            self.counts["stored_unanswered"] += outcome == 0
            self.acknowledged, self.unsure = self.acknowledged + 1, False
        else:
            self.counts["wrong_answers"] += 1

    def run(self, http, first_answer):
        try:
            while True:
                self.send(http)
                first_answer.set()
                time.sleep(0.02)
        except httpx.TransportError:
            self.unsure = True


def serve(settings, listener):
    memory = Longthread(settings=settings, embedder=FakeEmbedder())
    uvicorn.Server(uvicorn.Config(create_app(memory._core), log_level="error")).run([listener])


def one_life(settings, writers, chance):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = multiprocessing.get_context("fork").Process(target=serve, args=[settings, listener])
        server.start()
    first_answer = threading.Event()
    with httpx.Client(base_url=url, timeout=120, trust_env=False, verify=False) as http:
        threads = [threading.Thread(target=writer.run, args=[http, first_answer]) for writer in writers]
        for thread in threads:
            thread.start()
        if chance.random() < 0.9:  # the other lives end while starting up
            first_answer.wait(60)
        time.sleep(chance.uniform(0, 0.6))
        server.kill()
        server.join()
        for thread in threads:
            thread.join()
    assert server.exitcode == -9, f"the server ended by itself, with status {server.exitcode}"


def check(settings, writers):
    found = sum((writer.counts for writer in writers), Counter())
    with Longthread(settings=settings, embedder=FakeEmbedder()) as memory:
        found["failed_jobs"] = sum(memory.wait(user).failed for user in memory.users().items)
        for writer in writers:
            stored = [
                {"id": each.id, "role": each.role, "content": each.content}
                for each in memory.export_user(writer.user).sessions[0].messages
                if each.id.startswith(f"w{writer.number}b")
            ]
            sent = [each for at in range(writer.acknowledged) for each in writer.batch(at)]
            found["acknowledged"] += len(sent)
            found["stored"] += len(stored)
            found["lost"] += len({each["id"] for each in sent} - {each["id"] for each in stored})
            found["duplicated"] += len(stored) - len({each["content"] for each in stored})
            found["writers_out_of_order"] += stored not in (sent, sent + writer.batch(writer.acknowledged))
        core = memory._core
        with core.database.read() as connection:
            chunked, distilled = (connection.scalar(select(func.count()).select_from(t)) for t in (chunks, memories))
        complete = [dense is not None for page in pages(core.index) for _, dense in page]
    found["chunks_off"] = chunked - found["stored"]
    found["memories_off"] = distilled - found["stored"] // BATCH
    found["points_off"] = len(complete) - chunked - distilled
    found["points_without_vector"] = complete.count(False)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    terms("ready"), token_counter().count("ready")
    chance, writers = random.Random(args.seed), [Writer(number) for number in range(WRITERS)]
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(data_dir=folder, database_url=None, qdrant_url=None, llm_base_url=None, api_key=None)
        for _ in range(args.kills):
            one_life(settings, writers, chance)
        found = check(settings, writers)
    print(json.dumps({"kills": args.kills, "wrong_answers": 0, **found}))
    return int(any(n for name, n in found.items() if name not in ("acknowledged", "stored", "stored_unanswered")))


if __name__ == "__main__":
    sys.exit(main())
