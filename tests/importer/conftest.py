import io
import json

import pytest

from longthread.errors import ConflictError
from longthread.importer.run import import_files
from longthread.records.messages import Added, digest_of, text_of


class FakeSessions(dict):
    def __init__(self):
        self.abandoned = []

    def abandon(self, user_id, session_id, ids):
        self.abandoned.append((session_id, ids))


class FakeStore:
    """Keeps the contract of `add` in a dict, so that the readers' tests are quick. test_store.py uses the real one."""

    def __init__(self):
        self.sessions = FakeSessions()
        self.titles = {}
        self.projects = {}

    def add(self, user_id, session_id, messages, *, background=False, dry_run=False, title=None, project=None):
        stored = self.sessions.get(session_id, {})
        known = [message for message in messages if message.id in stored]
        if ids := [m.id for m in known if digest_of(m.body()) != digest_of(stored[m.id].body())]:
            raise ConflictError("conflict", ids=ids)
        if not dry_run:
            self.sessions[session_id] = stored | {m.id: m for m in messages if m.id not in stored}
            self.titles.setdefault(session_id, title)
            self.projects.setdefault(session_id, project)
        return Added(added=len(messages) - len(known), duplicates=len(known), ids=[m.id for m in messages])

    def take(self, data, name="chat.json", **options):
        """Import bytes, text, or any other value as JSON."""
        data = data if isinstance(data, str | bytes) else json.dumps(data)
        return import_files(self, "u", (name, io.BytesIO(data.encode() if isinstance(data, str) else data)), **options)

    def take_lines(self, lines, **options):
        return self.take("".join(json.dumps(line) + "\n" for line in lines), **options)

    @property
    def messages(self):
        return [message for session in self.sessions.values() for message in session.values()]

    @property
    def said(self):
        return [(message.role, text_of(message.body())) for message in self.messages]

    @property
    def times(self):
        return [message.created_at and message.created_at.isoformat() for message in self.messages]


@pytest.fixture
def store():
    return FakeStore()


@pytest.fixture(scope="session")
def new_store():
    return FakeStore
