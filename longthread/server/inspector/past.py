"""The memories that no longer hold, each with what ended it."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import cast

from longthread.records.inspection import Ended, Standing
from longthread.records.memories import Memory, value_text
from longthread.store.memories import Stored

_NEVER = datetime.max.replace(tzinfo=UTC)


def are_memories(values: Sequence[Stored]) -> list[Stored]:
    """Without the remarks that the distiller keeps only for its own use."""
    return [each for each in values if not each.is_unsure and not each.is_withdrawn]


def standing_of(stored: Stored) -> Standing:
    return "forgotten" if stored.hidden_by else cast(Standing, stored.memory.status)


def ended(values: Sequence[Stored]) -> list[Ended]:
    """The last to end comes first. A value that its key has had twice, as after a pin, counts by its second time."""
    timelines: dict[tuple[str | None, ...], list[Stored]] = {}
    for each in sorted(values, key=lambda each: (each.memory.valid_from, each.pk)):
        timelines.setdefault(each.timeline, []).append(each)

    def retirer(memory: Memory) -> Memory | None:
        places = ((memory.retired_by or "", None, project) for project in (memory.project, None))
        return next((timelines[place][0].memory for place in places if place in timelines), None)

    def found() -> Iterator[Ended]:
        for timeline in map(are_memories, timelines.values()):
            for at in {value_text(each.memory.value): at for at, each in enumerate(timeline)}.values():
                memory, standing = timeline[at].memory, standing_of(timeline[at])
                if standing not in ("current", "forgotten"):
                    later = timeline[at + 1].memory if at + 1 < len(timeline) else None
                    by = retirer(memory) if standing == "retired" else later
                    yield Ended(memory=memory, standing=standing, by=by)

    return sorted(found(), key=lambda each: each.memory.valid_to or each.memory.expires_at or _NEVER, reverse=True)
