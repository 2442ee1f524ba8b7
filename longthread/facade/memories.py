"""Long-term memories by key, and the profile."""

import builtins
from typing import Any

from longthread.client import methods
from longthread.core import Namespace
from longthread.errors import NotFoundError
from longthread.jobs import queue
from longthread.jobs.queue import Work
from longthread.language.secrets import masked_json
from longthread.memory import corrections, hiding, profiles
from longthread.records.base import Page, to_json
from longthread.records.hidden import Hidden
from longthread.records.memories import Memory, MemoryView, MemoryWrite, Profile
from longthread.retrieval.view import masked_memory
from longthread.store import hidden, memories
from longthread.store.profiles import set_profile


class Memories(Namespace):
    """With an `agent_id`, a write is private to that agent, and a read sees its private memories beside the shared.

    With a `project`, a write holds in that project, and a read sees its memories beside those of none.
    """

    @methods.Memories.remember.implementation
    def remember(self, user_id: str, key: str, write: MemoryWrite) -> Memory:
        with self._core.write() as connection:
            user_pk, ttls = self._core.ensure_user(connection, user_id), self._core.settings.memory_ttl_seconds
            return corrections.write(connection, user_pk, key, write, ttls)

    @methods.Memories.recall.implementation
    def recall(self, user_id: str, key: str, view: MemoryView) -> Memory:
        with self._core.read_user(user_id) as (connection, user_pk):
            memory = memories.get(connection, user_pk, key, view)
        if memory is None:
            raise _absent(key)
        return self._shown(memory)

    @methods.Memories.list.implementation
    def list(self, user_id: str, view: MemoryView) -> Page[Memory]:
        with self._core.read_user(user_id) as (connection, pk):
            page = memories.listing(connection, pk, view)
        return page.model_copy(update={"items": [self._shown(each) for each in page.items]})

    @methods.Memories.history.implementation
    def history(self, user_id: str, key: str, view: MemoryView) -> builtins.list[Memory]:
        with self._core.read_user(user_id) as (connection, user_pk):
            found = memories.timeline(connection, user_pk, key, view.agent_id, view.project)
        if not found:
            raise _absent(key)
        return [self._shown(each.memory) for each in found]

    @methods.Memories.forget.implementation
    def forget(self, user_id: str, key: str, view: MemoryView) -> Memory:
        with self._core.write() as connection:
            user_pk = self._core.find_user(connection, user_id)
            found = memories.timeline(connection, user_pk, key, view.agent_id, view.project)
            if user_pk is None or not found:
                raise _absent(key)
            notes = corrections.delete(connection, user_pk, found)
        self._core.sweeper.sweep_now(notes)
        return self._shown(found[-1].memory)

    @methods.Memories.hidden.implementation
    def hidden(self, user_id: str) -> builtins.list[Hidden]:
        with self._core.read_user(user_id) as (connection, user_pk):
            return [hiding.shown(connection, user_pk, each) for each in hidden.requests(connection, user_pk)]

    @methods.Memories.unhide.implementation
    def unhide(self, user_id: str, request_id: str) -> Hidden:
        with self._core.write() as connection:
            user_pk = self._core.find_user(connection, user_id)
            return hiding.undo(connection, user_pk, request_id)

    @methods.Memories.profile.implementation
    def profile(self, user_id: str, view: MemoryView) -> Profile:
        with self._core.read_user(user_id) as (connection, user_pk):
            found = profiles.current_profile(connection, user_pk, view.project or "", view.agent_id)
        shown = masked_json(found.profile) if self._core.settings.mask_secrets else found.profile
        return found.model_copy(update={"profile": shown})

    def set_profile_schema(self, user_id: str, json_schema: dict[str, Any] | None) -> Profile:
        """Give the profile the shape of a JSON Schema. None restores the default."""
        if json_schema is not None:
            profiles.check_schema(json_schema)
        with self._core.write() as connection:
            user_pk = self._core.ensure_user(connection, user_id)
            stored = None if json_schema is None else to_json(json_schema)
            set_profile(connection, user_pk, json_schema=stored, value=None)
            queue.enqueue_once(connection, "profile", Work(user_pk))
        return self.profile(user_id)

    def _shown(self, memory: Memory) -> Memory:
        return masked_memory(memory) if self._core.settings.mask_secrets else memory


def _absent(key: str) -> NotFoundError:
    return NotFoundError(f"key: there is no memory {key!r}, or it has expired", field="key")
