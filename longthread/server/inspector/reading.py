"""Routes that only the page reads. They may change with it."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request

from longthread.facade.inspection import Inspection
from longthread.facade.longthread import core_of
from longthread.records.base import Record
from longthread.records.inspection import Browse, Entity, Neighbourhood, Place, Previews, Task, Transcript
from longthread.server.grants import grant_of
from longthread.server.paths import SESSION, USER, PathId
from longthread.server.replies import Json, Store

router = APIRouter(tags=["inspector"])


class Allowed(Record):
    user_id: str | None
    """The only user that the key may touch, if it is narrowed."""
    read_only: bool


class EntityList(Record):
    entities: list[Entity]


class TaskList(Record):
    tasks: list[Task]


class AgentList(Record):
    agents: list[str]


async def _inspection(memory: Store) -> Inspection:
    return Inspection(core_of(memory))


Inspecting = Annotated[Inspection, Depends(_inspection)]


@router.get("/v1/grant", response_model=Allowed)
async def get_grant(request: Request) -> Json:
    """What the key of this request allows."""
    grant = grant_of(request.scope)
    return Json(Allowed(user_id=grant.user_id, read_only=grant.read_only))


@router.get(f"{USER}/previews", response_model=Previews)
def list_previews(inspection: Inspecting, user_id: PathId, browse: Annotated[Browse, Query()]) -> Json:
    """50 sessions with the start of their summaries, the most recently active first."""
    return Json(inspection.previews(user_id, browse))


@router.get(f"{SESSION}/transcript", response_model=Transcript)
def get_transcript(
    inspection: Inspecting, user_id: PathId, session_id: PathId, place: Annotated[Place, Query()]
) -> Json:
    """The text of the messages around, before or after one message."""
    return Json(inspection.transcript(user_id, session_id, place))


@router.get(f"{USER}/entities", response_model=EntityList)
def list_entities(
    inspection: Inspecting, user_id: PathId, containing: Annotated[str, Query(max_length=1000)] = ""
) -> Json:
    """The 200 most mentioned names."""
    return Json(EntityList(entities=inspection.entities(user_id, containing)))


@router.get(f"{USER}/entities/{{name}}", response_model=Neighbourhood)
def get_neighbourhood(inspection: Inspecting, user_id: PathId, name: PathId) -> Json:
    """The names that are mentioned together with this one, and its latest mentions."""
    return Json(inspection.neighbourhood(user_id, name))


@router.get(f"{USER}/tasks", response_model=TaskList)
def list_tasks(inspection: Inspecting, user_id: PathId) -> Json:
    """The 200 most recently changed task states."""
    return Json(TaskList(tasks=inspection.tasks(user_id)))


@router.get(f"{USER}/agents", response_model=AgentList)
def list_agents(inspection: Inspecting, user_id: PathId) -> Json:
    """The agents that have a private memory or state."""
    return Json(AgentList(agents=inspection.agents(user_id)))
