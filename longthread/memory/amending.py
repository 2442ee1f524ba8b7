"""What a person does to a memory that they have reviewed. It is refused if the memory has changed since they saw it."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

from sqlalchemy import Connection

from longthread.errors import ConflictError, NotFoundError
from longthread.ingest.invalidating import memories_changed
from longthread.language.secrets import masked_json
from longthread.memory import corrections, projects
from longthread.records.base import parse
from longthread.records.inspection import Amendment
from longthread.records.memories import MemoryWrite
from longthread.store import memories


def amend(connection: Connection, user_pk: int | None, asked: Amendment, ttls: Mapping[str, float]) -> list[str]:
    """The user must be locked exclusively. Returns the keys of the notes to sweep."""
    seen, project = asked.seen, asked.seen.project or ""
    if user_pk is None or not (values := memories.timeline(connection, user_pk, seen.key, seen.agent_id, project)):
        raise NotFoundError("key: this memory has been deleted or moved", field="key")
    same = (each for each in values[::-1] if seen.value in (each.memory.value, masked_json(each.memory.value)))
    found = next((each for each in same if each.memory.model_copy(update={"value": seen.value}) == seen), None)
    if found is None or not (seen.status == "current" or asked.action in ("restore", "delete")):
        raise ConflictError("seen: this memory has changed since it was shown, so nothing was done", field="seen")
    if asked.action == "delete":
        return corrections.delete(connection, user_pk, values)
    if asked.action in ("confirm", "move") and seen.origin != "written":  # Either makes it the person's own word.
        memories.add(connection, user_pk, replace(found.entry(), origin="written", value=seen.value))
        corrections.spread(connection, user_pk, seen.key, project)
        memories_changed(connection, user_pk)
    if asked.action == "move" and asked.project != project:
        if not seen.source and memories.timeline(connection, user_pk, seen.key, seen.agent_id, asked.project):
            raise ConflictError("project: a memory there has the same key. Delete one of the two", field="project")
        moved = memories.timeline(connection, user_pk, seen.key, seen.agent_id, project)
        projects.place(connection, user_pk, moved, asked.project, exactly=True)
    if asked.action in ("correct", "restore"):
        left = seen.expires_at and seen.status == "current" and (seen.expires_at - datetime.now(UTC)).total_seconds()
        given = {name: getattr(seen, name) for name in ("kind", "agent_id", "metadata")}
        given |= {"pinned": values[-1].memory.pinned, "ttl_seconds": max(left, 1) if left else None, "project": project}
        given |= asked.model_dump(include={"value", "kind", "pinned"}, exclude_unset=True)
        given["value"] = found.memory.value if given.get("value", seen.value) == seen.value else given["value"]
        corrections.write(connection, user_pk, seen.key, parse(MemoryWrite, given), ttls)
    return []
