"""Which background tasks last fell back from the LLM. Kept in SQL, because the worker may be another process."""

from sqlalchemy import Connection, select

from longthread.store.database import get_meta, set_meta
from longthread.store.schema import meta

_PREFIX = "llm_fallback:"


def record(connection: Connection, task: str, notice: str | None) -> None:
    if get_meta(connection, _PREFIX + task) != notice:
        set_meta(connection, _PREFIX + task, notice)


def notices(connection: Connection) -> list[str]:
    query = select(meta.c.value).where(meta.c.key.startswith(_PREFIX, autoescape=True))
    return list(connection.scalars(query.order_by(meta.c.key)))
