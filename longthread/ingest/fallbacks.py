"""Which background tasks last fell back from the LLM. Kept in SQL, because the worker may be another process."""

from sqlalchemy import Connection

from longthread.models.llm import Llm
from longthread.settings import LlmTask
from longthread.store.database import get_meta, meta_starting, set_meta

_PREFIX = "llm_fallback:"


def note_fallback(connection: Connection, llm: Llm | None, task: LlmTask) -> None:
    notice = llm.notice(task) if llm else None
    if get_meta(connection, _PREFIX + task) != notice:
        set_meta(connection, _PREFIX + task, notice)


def fallback_notices(connection: Connection) -> list[str]:
    return list(meta_starting(connection, _PREFIX).values())
