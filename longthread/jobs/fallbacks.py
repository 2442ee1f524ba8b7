"""Notes whether a task last fell back from the LLM. That is kept in SQL, because the worker may be another process."""

from collections.abc import Callable
from typing import Literal

from sqlalchemy import Connection

from longthread.jobs import queue
from longthread.jobs.queue import Kind, Work
from longthread.models.llm import Llm
from longthread.settings import LlmTask
from longthread.store.database import get_meta, set_meta

Commit = Callable[[Connection], None]
Handler = Callable[[Work], Commit]
"""Does the slow part outside any transaction, and returns what to write in the one that ends the job."""
Chore = tuple[float, Callable[[], object]]
"""Work outside the queue, and the seconds between its runs. It runs again at once while it returns something true."""
Outcome = Literal["done", "superseded", "stalled", "retried", "failed", "handed_back"]
JobObserver = Callable[[Kind, Outcome, float], None]
"""Is told the kind, outcome and seconds of each run of a job."""

FALLBACK_PREFIX = "llm_fallback:"
# One thread each, so that neither a long embedding nor a slow LLM delays keyword indexing.
_LANES: tuple[tuple[Kind, ...], ...] = (
    queue.BEFORE_READING,
    (*queue.EMBEDDING_KINDS, "review"),  # which needs the vectors
    ("link", "distil", "summarise", "wrap_up", "summarise_user", "profile", "reread"),
)

FALLBACK_PREFIX = "llm_fallback:"


def note_fallback(connection: Connection, llm: Llm | None, task: LlmTask) -> None:
    notice = llm.notice(task) if llm else None
    if get_meta(connection, FALLBACK_PREFIX + task) != notice:
        set_meta(connection, FALLBACK_PREFIX + task, notice)
