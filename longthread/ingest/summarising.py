"""The jobs that summarise: stretches of a session, rolled up four at a time, then the session and the user.

A stretch is summarised once. A new one costs its own summary, now and then a roll-up, and the two at the top.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from longthread.ingest.worker import Commit
from longthread.language import summarising
from longthread.language.frames import is_echo
from longthread.language.tokens import token_counter
from longthread.models.llm import Llm
from longthread.records.base import storable
from longthread.records.messages import Turn
from longthread.records.summaries import CompactionPolicy, Excerpt, Stretch, Summariser
from longthread.store import fallbacks, history, jobs, sessions, summaries
from longthread.store.database import Database
from longthread.store.jobs import Work
from longthread.store.summaries import Node

FAN_IN = 4
_TOKENS = {"stretch": 200, "session": 300, "user": 300}
_SESSIONS_READ = 24
_PAGE = 64


def thresholds(tokens: int, messages: int) -> CompactionPolicy:
    return lambda stretch: stretch.tokens >= tokens or stretch.messages >= messages


@dataclass(frozen=True)
class Compactor:
    database: Database
    policy: CompactionPolicy
    summariser: Summariser | None
    llm: Llm | None

    def summarise(self, work: Work, *, to_the_end: bool) -> Commit:
        """Summarise the next stretch, if one is due. `to_the_end` also takes a last one that is under the threshold."""
        session_pk = work.session_pk
        assert session_pk is not None
        with self.database.read() as connection:
            tops = summaries.frontier(connection, session_pk)
        built_on = list(tops)
        stretches = self._stretches(session_pk, tops[-1].last_seq if tops else 0, to_the_end)
        turns = next(stretches, None)
        if turns is None:
            return lambda connection: None
        made = [self._of_turns(turns)]
        tops.append(made[0])
        while len(tops) >= FAN_IN and tops[-FAN_IN].level == tops[-1].level:
            tops[-FAN_IN:] = [self._rolled_up(tops[-FAN_IN:], "stretch", tops[-1].level + 1)]
            made.append(tops[-1])
        more = next(stretches, None) is not None
        if not more:
            made.append(self._rolled_up(tops, "session"))

        def commit(connection: Connection) -> None:
            sessions.session_by_pk(connection, session_pk, lock=True)
            overtaken = summaries.frontier(connection, session_pk) != built_on
            self._note_fallback(connection)
            if not overtaken:
                summaries.add(connection, work.user_pk, made)
            if more or overtaken:
                jobs.enqueue_once(connection, "wrap_up" if to_the_end else "summarise", work)
            else:
                jobs.enqueue_once(connection, "summarise_user", Work(work.user_pk, background=work.background))

        return commit

    def summarise_user(self, work: Work) -> Commit:
        with self.database.read() as connection:
            parts = summaries.across_sessions(connection, work.user_pk, _SESSIONS_READ)
        if not parts:
            return lambda connection: None
        whole = self._rolled_up(list(parts.values()), "user")
        node = replace(whole, session_pk=None, first_seq=0, last_seq=0, sources=list(parts))

        def commit(connection: Connection) -> None:
            # If a session's summary was replaced or erased meanwhile, this one may hold what is gone.
            if summaries.across_sessions(connection, work.user_pk, _SESSIONS_READ) == parts:
                summaries.add(connection, work.user_pk, [node])
            else:
                jobs.enqueue_once(connection, "summarise_user", work)
            self._note_fallback(connection)

        return commit

    def _note_fallback(self, connection: Connection) -> None:
        fallbacks.record(connection, "summaries", self.llm.notice("summaries") if self.llm else None)

    def _stretches(self, session_pk: int, after: int, to_the_end: bool) -> Iterator[list[Turn]]:
        with self.database.read() as connection:
            session = sessions.session_by_pk(connection, session_pk)
        if session is None or session.abandoned_from is not None:
            return
        stretch: list[Turn] = []
        tokens = 0
        for first in range(after + 1, session.last_seq + 1, _PAGE):
            with self.database.read() as connection:
                turns = history.turns_between(connection, session_pk, first, first + _PAGE - 1)
            for turn in turns:
                stretch.append(turn)
                tokens += token_counter().count(turn.text)
                if self.policy(Stretch(len(stretch), tokens)):
                    yield stretch
                    stretch, tokens = [], 0
        if stretch and to_the_end:
            yield stretch

    def _of_turns(self, turns: Sequence[Turn]) -> Node:
        excerpts = [
            Excerpt("tool" if turn.machine_written else turn.role, turn.speaker, turn.created_at, text)
            for turn in turns
            if (text := turn.text) and not is_echo(text)
        ]
        text, method = self._write(excerpts, _TOKENS["stretch"])
        first, last = turns[0], turns[-1]
        times = [turn.created_at for turn in turns]
        return Node(
            "stretch", 0, first.seq, last.seq, min(times), max(times), method, [first.id, last.id],
            token_counter().count(text), text, first.session_pk,
        )  # fmt: skip

    def _rolled_up(self, parts: Sequence[Node], scope: str, level: int = 0) -> Node:
        if len(parts) == 1:
            return replace(parts[0], scope=scope, level=level)
        excerpts = [Excerpt("summary", "summary", part.started_at, part.text) for part in parts if part.text]
        text, method = self._write(excerpts, _TOKENS[scope])
        first, last = parts[0], parts[-1]
        started, ended = min(part.started_at for part in parts), max(part.ended_at for part in parts)
        return Node(
            scope, level, first.first_seq, last.last_seq, started, ended, method, [first.sources[0], last.sources[-1]],
            token_counter().count(text), text, first.session_pk,
        )  # fmt: skip

    def _write(self, excerpts: Sequence[Excerpt], max_tokens: int) -> tuple[str, str]:
        counter = token_counter()
        if excerpts and self.summariser is not None:
            return counter.head(storable(self.summariser(excerpts, max_tokens)), max_tokens), "custom"
        if excerpts and self.llm is not None and (text := summarising.by_llm(self.llm, excerpts, max_tokens, counter)):
            return counter.head(text, max_tokens), "llm"
        return summarising.extract(excerpts, max_tokens, counter), "extractive"
