"""Reading summaries, and having them made again."""

from longthread.facade.core import Core
from longthread.jobs import queue
from longthread.jobs.queue import Work
from longthread.records.summaries import Summary
from longthread.store import summaries


class Summaries:
    def __init__(self, core: Core) -> None:
        self._core = core

    def of_session(self, user_id: str, session_id: str) -> list[Summary]:
        """The session's own summary, then those of its stretches, coarsest first."""
        with self._core.read_session(user_id, session_id) as (connection, session):
            return [node.summary() for node in summaries.of_session(connection, session.pk)]

    def of_user(self, user_id: str) -> Summary | None:
        """The summary across sessions. None until one of them has been summarised."""
        with self._core.read_user(user_id) as (connection, user_pk):
            node = None if user_pk is None else summaries.of_user(connection, user_pk)
        return None if node is None else node.summary()

    def regenerate(self, user_id: str, session_id: str) -> None:
        """Discard a session's summaries and queue new ones of all its messages, by the present summariser."""
        with self._core.write() as connection:
            session = self._core.require_session(connection, user_id, session_id, lock=True)
            summaries.forget(connection, session.user_pk, session.pk)
            queue.enqueue_once(connection, "wrap_up", Work(session.user_pk, session.pk, background=True))
