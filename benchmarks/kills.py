"""Kill Longthread with SIGKILL while it writes, deletes, purges, reindexes, imports and migrates. Then check it all.

    python -m benchmarks.kills --kills 1000

Each round starts from the data folder of release 0.1.0, kills ten processes on it in turn, and lets a worker finish.
The stores are the real SQLite and Qdrant Edge. The embedding model is a fake, and leases are cut to two seconds. Each
life is forked from this process, which saves the imports, so this does not run on Windows.
"""

import argparse
import itertools
import json
import logging
import multiprocessing
import os
import random
import secrets
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import httpx
import numpy as np
import uvicorn
from sqlalchemy import Engine, event

from longthread import Longthread, Settings
from longthread.admin.maintenance import purge, reset_index
from longthread.index.vectors import pages
from longthread.jobs import queue
from longthread.language.prose import BULK
from longthread.language.terms import document_vector, terms
from longthread.memory.reading import readings
from longthread.records.archives import Archive
from longthread.records.base import to_json
from longthread.server.app import create_app
from longthread.store.chunks import MEMORY_ORDINAL, chunk_pk
from tests.fakes import FakeEmbedder
from tests.looking import notes, rows, until
from tests.store.make_released_data import RELEASED

ROUND, WRITERS, BATCH, SEARCHES = 10, 6, 3, 20
IMPORTED = {"one": 3, "two": 3}  # batches by session
FAULTS = (
    "wrong_answers", "lost", "duplicated", "out_of_order", "returned", "half_deleted", "failed_jobs", "notices",
    "chunks_off", "memories_off", "points_missing", "points_extra", "points_wrong", "not_recalled", "leftovers",
)  # fmt: skip
KEY = secrets.token_hex(16)
FORK = multiprocessing.get_context("fork")


def word(*seed):
    """A message's id, which its text holds too and no other has."""
    return "".join(random.Random(str(seed)).choices("bcdfghjklmnpqrtvwxz", k=12))


def batch(*seed):
    names = [word(*seed, at) for at in range(BATCH)]
    texts = [f"I like {names[0]}.", *(f"The parcel {name} has left Oslo." for name in names[1:])]
    roles = ["user", "assistant", "user"]
    return [{"id": n, "role": role, "content": text} for n, role, text in zip(names, roles, texts, strict=True)]


def history(user):
    return {name: [each for at in range(count) for each in batch(user, name, at)] for name, count in IMPORTED.items()}


def opened(settings, **options):
    return Longthread(settings=settings, embedder=FakeEmbedder(), **options)


class Writer:
    """Sends numbered batches to a session that it shares. A batch without an answer is sent again."""

    def __init__(self, number, found):
        self.number, self.user, self.found = number, f"user{number % 3}", found
        self.acknowledged = 0
        self.unsure = False

    def sent(self, more=0):
        return [each for at in range(self.acknowledged + more) for each in batch(self.number, at)]

    def run(self, http, first_answer):
        try:
            while True:
                body = {"messages": batch(self.number, self.acknowledged)}
                answer = http.post(f"/v1/users/{self.user}/sessions/s/messages", json=body)
                outcome = answer.json().get("added") if answer.status_code == 200 else None
                if outcome == BATCH or (outcome == 0 and self.unsure):
                    self.acknowledged, self.unsure = self.acknowledged + 1, False
                else:
                    self.found["wrong_answers"] += 1
                    print(answer.status_code, answer.text, file=sys.stderr)
                first_answer.set()
                time.sleep(0.05)
        except httpx.TransportError:
            self.unsure = True


class Round:
    """One data folder, what was asked of it, and which of that was answered."""

    def __init__(self, folder, chance, found, template):
        self.chance, self.found, self.template = chance, found, template
        self.folder, self.settings = folder, settings_of(folder / "data")
        shutil.copytree(RELEASED / "0.1.0", folder / "data")
        self.writers = [Writer(number, found) for number in range(WRITERS)]
        self.imported = 0
        self.deleted, self.unsure = set(), []  # ids; and sets of ids, whose deletion got no answer

    def kinds(self):
        mixed = ["deletion", "purge", "reindex"]
        yield from ("migration", "import", "write", *self.chance.sample(mixed, len(mixed)))
        while True:
            yield self.chance.choice(["write", "write", "deletion", "deletion", "import", "purge", "reindex"])

    @contextmanager
    def life(self, target):
        (process := FORK.Process(target=target)).start()
        try:
            yield process
        finally:
            process.kill()
            process.join()
        assert process.exitcode == -signal.SIGKILL, f"a process ended by itself, with status {process.exitcode}"

    def kill_among(self, steps, fewest=0):
        """A child carries out `steps`, and dies at a random moment after the first few. Returns how many it did."""

        def run():
            memory = opened(self.settings)
            theirs.send_bytes(b"open")
            for step in steps:
                started = time.monotonic()
                step(memory)
                theirs.send_bytes(str(time.monotonic() - started).encode())
            time.sleep(600)

        ours, theirs = FORK.Pipe(duplex=False)
        with ours, self.life(run) as process:
            theirs.close()
            ours.recv_bytes()
            seconds = [float(ours.recv_bytes()) for _ in range(fewest + self.chance.randrange(1, 3))]
            time.sleep(self.chance.uniform(0, 1.2 * seconds[-1]))
            process.kill()
            process.join()
            return len(seconds) + len(list(remaining(ours)))

    def kill_migration(self):
        """Too short to hit by time, so the child kills itself after a random one of the statements that change data."""

        def after(_connection, _cursor, statement, *_):
            if not statement.lstrip().startswith(("SELECT", "PRAGMA")) and next(changes) == last:
                os.kill(os.getpid(), signal.SIGKILL)

        def run():
            event.listen(Engine, "after_cursor_execute", after)
            opened(self.settings)

        changes, last = itertools.count(), self.chance.randrange(self.template.migration_statements)
        with self.life(run) as process:
            process.join()

    def kill_write(self):
        def run():
            uvicorn.Server(uvicorn.Config(create_app(opened(self.settings)), log_level="error")).run([listener])

        first_answer, listener = threading.Event(), socket.create_server(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        headers = {"Authorization": f"Bearer {KEY}"}
        with httpx.Client(base_url=url, headers=headers, timeout=300, trust_env=False, verify=False) as http:
            threads = [threading.Thread(target=writer.run, args=[http, first_answer]) for writer in self.writers]
            with self.life(run):
                listener.close()
                for thread in threads:
                    thread.start()
                if self.chance.random() < 0.9:  # the other lives end while starting up
                    first_answer.wait(300)
                time.sleep(self.chance.uniform(0, 0.6))
            for thread in threads:
                thread.join()

    def kill_import(self):
        steps = (lambda memory, n=n: self.import_one(memory, n) for n in itertools.count(self.imported))
        self.imported += self.kill_among(steps, fewest=0 if self.imported else 2)

    def import_one(self, memory, number):
        """An archive, or chat files, by turns."""
        user = f"imported{number}"
        if number % 2:
            memory.import_user(user, self.template.archive_of(user))
            return
        for session, messages in history(user).items():
            (file := self.folder / f"{session}.json").write_text(json.dumps({"id": session, "messages": messages}))
            memory.ingest(user, file, session_id=session)

    def kill_deletion(self):
        """Of users, sessions and single messages, none of them twice."""
        messages = self.acknowledged()
        taken, plan = self.deleted.union(*self.unsure), []
        for place in self.chance.sample(sorted(messages), len(messages)):
            path = place[: self.chance.choice([1, 2, 3, 3, 3, 3]) if place[0].startswith("imported") else 3]
            ids = {each[2] for each in messages if each[: len(path)] == path} - self.deleted
            if ids and not ids & (taken - self.deleted):
                plan.append((path, ids))
                taken |= ids
        if len(plan) < 4:
            return self.kill_import() or "import"
        methods = {1: Longthread.delete_user, 2: Longthread.delete_session, 3: Longthread.delete_message}
        done = self.kill_among(lambda memory, path=path: methods[len(path)](memory, *path) for path, _ in plan)
        self.deleted = self.deleted.union(*(ids for _, ids in plan[:done]))
        self.unsure += [ids for _, ids in plan[done : done + 1]]
        return None

    def kill_purge(self):
        self.kill_among(itertools.repeat(lambda memory: purge(memory._core)))

    def kill_reindex(self):
        self.kill_among(itertools.repeat(lambda memory: reset_index(self.settings, FakeEmbedder())))

    def acknowledged(self):
        """By user, session and id."""
        found = {(writer.user, "s", each["id"]): each for writer in self.writers for each in writer.sent()}
        for user in (f"imported{number}" for number in range(self.imported)):
            found |= {(user, name, each["id"]): each for name, sent in history(user).items() for each in sent}
        return found

    def check(self):
        with opened(self.settings) as memory:
            self.import_one(memory, self.imported)  # which got no answer
            self.imported += 1
            until(lambda: not memory._core.status().pending and not notes(memory), 600)
            status = memory._core.status()
            self.found.update(failed_jobs=status.failed, notices=len(status.notices))
            kept = self.check_messages(memory)
            self.check_derived(memory)
            self.check_recall(memory, kept)
        self.found["leftovers"] += sum(each.is_dir() for each in self.settings.data_dir.iterdir()) - 1

    def check_messages(self, memory):
        """Returns the acknowledged messages that must be there."""
        stored = [
            ((user, session.session.id, each.id), {"id": each.id, "role": each.role, "content": each.content})
            for user in memory.users(limit=1000).items
            for session in memory.export_user(user).sessions
            for each in session.messages
        ]
        held, sent = dict(stored), self.acknowledged()
        ids = {id for _, _, id in held}
        gone = self.deleted.union(*(each for each in self.unsure if not each & ids))
        kept = {place: each for place, each in sent.items() if place[2] not in gone}
        released = Archive(**json.loads((RELEASED / "0.1.0" / "archive.json").read_bytes()))
        everything = str(rows(memory))
        self.found.update(
            acknowledged=len(sent),
            deleted=len(gone),
            lost=sum(held.get(place) != each for place, each in kept.items())
            + ([s.messages for s in memory.export_user("ana").sessions] != [s.messages for s in released.sessions]),
            duplicated=sum(
                n - 1 for n in Counter(each["content"] for (user, _, _), each in stored if user != "ana").values()
            ),
            returned=sum(id in everything for id in gone),
            half_deleted=sum(bool(each & ids) and not each <= ids for each in self.unsure),
        )
        for writer in self.writers:
            answered, all_sent = ([each for each in writer.sent(more) if each["id"] not in gone] for more in (0, 1))
            self.found["out_of_order"] += [each for _, each in stored if each in all_sent] not in (answered, all_sent)
        return kept

    def check_derived(self, memory):
        """Every point is compared with one made afresh from its row, by other code than the product's audit."""
        tables = rows(memory)
        ana = {each.pk for each in tables["users"] if each.id == "ana"}
        sessions = {each.pk for each in tables["sessions"] if each.user_pk not in ana}
        ours = [each for each in tables["messages"] if each.session_pk in sessions]
        typed = {each.pk: json.loads(each.body)["content"] for each in ours if each.role == "user"}
        due_memories = [each for each in ours for read in readings([typed.get(each.pk, "")]) for _ in read.statements]
        for table, due in (("chunks", ours), ("memories", due_memories)):
            made = Counter(each.message_pk for each in tables[table] if each.user_pk not in ana)
            made.subtract(each.pk for each in due)
            self.found[f"{table}_off"] += sum(map(abs, made.values()))
        sources = {each.pk: (each.user_pk, each.text) for each in tables["chunks"]}
        sources |= {chunk_pk(m.pk, MEMORY_ORDINAL): (m.user_pk, json.loads(m.value)) for m in tables["memories"]}
        bulk = {each.pk for each in tables["chunks"] if each.traits & BULK}  # These are found by keywords alone.
        points = {point.pk: (point, dense) for page in pages(memory._core.index) for point, dense in page}
        self.found.update(
            points=len(points), points_missing=len(sources.keys() - points), points_extra=len(points.keys() - sources)
        )
        for pk in points.keys() & sources.keys():
            (point, dense), (user_pk, text) = points[pk], sources[pk]
            right = point.user_pk == user_pk and (dense is None) == (pk in bulk)
            if right and user_pk not in ana:
                right = point.terms.keys() == document_vector(terms(text)).keys()
                right &= np.allclose(dense, FakeEmbedder().embed([text])[0], atol=1e-2)
            self.found["points_wrong"] += not right

    def check_recall(self, memory, kept):
        for user, _, id in self.chance.sample(sorted(kept), min(SEARCHES, len(kept))):
            results = memory.search(user, id, limit=5).results  # not always the first: the fake's hashes collide
            self.found.update(searches=1, not_recalled=int(id not in [each.message_id for each in results]))
        erased = sorted(place for place in self.acknowledged() if place not in kept)
        for user, _, id in self.chance.sample(erased, min(SEARCHES // 4, len(erased))):
            self.found["returned"] += id in to_json(memory.search(user, id))


def remaining(line):
    try:
        while True:
            yield line.recv_bytes()
    except EOFError:
        return


def settings_of(folder):
    return Settings(data_dir=folder, database_url=None, qdrant_url=None, llm_base_url=None, api_key=KEY)


class Template:
    """A first run without a kill. It loads what the children would have to, and makes the archive that they import."""

    def __init__(self, folder):
        def note(_connection, _cursor, statement, *_):
            statements.append(statement)

        statements = []
        shutil.copytree(RELEASED / "0.1.0", folder)
        event.listen(Engine, "after_cursor_execute", note)
        with opened(settings_of(folder), worker=False) as memory:
            event.remove(Engine, "after_cursor_execute", note)
            for session, messages in history("template").items():
                memory.add("template", session, messages)
            self._archive = to_json(memory.export_user("template"))
            memory.search("template", "ready")
            memory.ingest("ready", RELEASED / "0.1.0" / "archive.json", dry_run=True)
            create_app(memory)
        changes = [each for each in statements if not each.lstrip().startswith(("SELECT", "PRAGMA"))]
        self.migration_statements = 1 + max(at for at, each in enumerate(changes) if "alembic_version" in each)

    def archive_of(self, user):
        text = self._archive
        for old, new in zip(*(itertools.chain(*history(name).values()) for name in ("template", user)), strict=True):
            text = text.replace(old["id"], new["id"])
        return json.loads(text)


class Repairs(logging.Handler):
    """Counts the audit's warnings, in all processes."""

    def __init__(self):
        super().__init__()
        self.rebuilds, self.repairs = FORK.RawValue("i"), FORK.RawValue("i")

    def emit(self, record):
        self.rebuilds.value += "rebuilt" in record.msg
        self.repairs.value += "repaired" in record.msg


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    queue.LEASE = timedelta(seconds=2)
    logging.getLogger("longthread.index").addHandler(audit := Repairs())
    found, kills = Counter(dict.fromkeys(FAULTS, 0)), Counter()
    with tempfile.TemporaryDirectory() as folder:
        template = Template(Path(folder, "template"))
        for first in range(0, args.kills, ROUND):
            with tempfile.TemporaryDirectory(dir=folder) as own:
                round = Round(Path(own), random.Random(f"{args.seed} {first}"), found, template)
                for kind in itertools.islice(round.kinds(), min(ROUND, args.kills - first)):
                    kills[getattr(round, f"kill_{kind}")() or kind] += 1
                round.check()
            print(f"{kills.total()} kills; faults: { ({n: found[n] for n in FAULTS if found[n]}) }", file=sys.stderr)
    print(json.dumps({"kills": kills, "rebuilds": audit.rebuilds.value, "repairs": audit.repairs.value, **found}))
    return int(any(found[name] for name in FAULTS))


if __name__ == "__main__":
    sys.exit(main())
