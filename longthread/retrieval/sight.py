"""What a request's project and metadata filter leave in sight. SQL works out the keys, and the index filters by them.

So the index holds neither projects nor metadata, and a change to them counts from its commit.
"""

from dataclasses import dataclass, replace

from sqlalchemy import Connection

from longthread.index.vectors import Scope
from longthread.records.metadata import Choices, matching_keys, spellings
from longthread.store import metadata, projects
from longthread.store.memories import Stored, point_of


def narrowed(connection: Connection, scope: Scope, project: str | None, choices: Choices | None) -> Scope | None:
    """None if no history is in sight."""
    of_project = projects.sessions_in_sight(connection, scope.user_pk, project)
    by_metadata, pks = metadata.matching(connection, scope.user_pk, choices) if choices else (None, None)
    limits = [each for each in (of_project, by_metadata) if each is not None]
    sessions = frozenset.intersection(*limits) if limits else None
    return None if frozenset() in (sessions, pks) else replace(scope, sessions=sessions, pks=pks)


@dataclass(frozen=True)
class MemorySight:
    points: list[int] | None = None
    """Of the memories to search among. None for all."""
    barred: frozenset[int] = frozenset()
    """The keys of those that stay out even if they are pinned, or instructions."""

    def admits(self, stored: Stored) -> bool:
        return stored.pk not in self.barred


def memory_sight(connection: Connection, user_pk: int, project: str | None, choices: Choices | None) -> MemorySight:
    """A distilled memory has its message's metadata. One that lacks a key is not searched, but is not barred."""
    if project is None and not choices:
        return MemorySight()
    rows, wanted = projects.places_of_memories(connection, user_pk), spellings(choices or {})
    sources = metadata.of_messages(connection, {row.message_pk for row in rows if row.message_pk}) if wanted else {}
    points, barred = [], set()
    for pk, own_project, own, message_pk in rows:
        flat = sources[message_pk][1] | own if message_pk in sources else own
        met = matching_keys(flat, wanted)
        if (project is not None and own_project not in ("", project)) or met != wanted.keys() & flat.keys():
            barred.add(pk)
        elif len(met) == len(wanted):
            points.append(point_of(pk))
    return MemorySight(None if len(points) == len(rows) else points, frozenset(barred))
