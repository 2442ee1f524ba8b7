"""Reading summaries, and having them made again."""

from longthread.facade.core import Core
from longthread.jobs import queue
from longthread.jobs.queue import Work
from longthread.records.summaries import Summary
from longthread.retrieval.view import View
from longthread.store import summaries


class Summaries:
    def __init__(self, core: Core) -> None:
        self._core = core

    def of_session(self, user_id: str, session_id: str) -> list[Summary]:
        """List the session's own summary, then those of its stretches, coarsest first."""
        with self._core.view(user_id) as view:
            session = self._core.require_session(view.connection, user_id, session_id)
            return [_shown(view, node) for node in summaries.of_session(view.connection, session.pk)]

    def of_user(self, user_id: str) -> Summary | None:
        """Read the summary across sessions, which is None until one of them has been summarised."""
        with self._core.view(user_id) as view:
            node = None if view.user_pk is None else summaries.of_user(view.connection, view.user_pk)
            return None if node is None else _shown(view, node)

    def regenerate(self, user_id: str, session_id: str) -> None:
        """Discard a session's summaries and queue new ones of all its messages, by the present summariser."""
        with self._core.write() as connection:
            session = self._core.require_session(connection, user_id, session_id, lock=True)
            summaries.forget(connection, session.user_pk, session.pk)
            queue.enqueue_once(connection, "wrap_up", Work(session.user_pk, session.pk, background=True))


def _shown(view: View, node: summaries.Node) -> Summary:
    return node.summary().model_copy(update={"text": view.masked(node.text, credentials=True)})
