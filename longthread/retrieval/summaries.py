"""The summaries in a context: of what precedes the window, or of all sessions for an overview."""

import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from sqlalchemy import Row

from longthread.index.vectors import Scope
from longthread.language.frames import quoted, without_frames
from longthread.language.prose import is_pleasantry
from longthread.language.sentences import sentences
from longthread.language.terms import terms
from longthread.language.tokens import TokenCounter
from longthread.records.context import Plan
from longthread.retrieval.quoting import conversation_name
from longthread.retrieval.section import Line, digest
from longthread.retrieval.view import View
from longthread.store import history, revisions, sessions, summaries
from longthread.store.summaries import Node

_OPENING_TURNS, _OPENING_TOKENS, _ENDING_CHARS = 8, 200, 600
_HEADING_TOKENS = 20
_LEAST_ROOM = 45  # a frame, a heading and a few words
_SESSIONS_READ = 4
_MOSTLY_QUOTED = 0.7
_RETOLD = 0.6  # the share of a statement's terms that a summary of it keeps


@dataclass(frozen=True)
class SummaryReader:
    view: View
    session: Row[Any] | None
    counter: TokenCounter

    def lines(self, plan: Plan, start: int, room: int, overall: bool) -> list[Line]:
        """The most wanted first. `start` is the first turn of the session that the context shows word for word."""
        own, whole_sessions = plan != "pick_up", self.view.whole_sessions
        if room < _LEAST_ROOM or not (own or whole_sessions):
            return []
        lines = list(self._opening(self.session, start, room, own=own)) if self.session else []
        if plan == "sum_up" and overall and whole_sessions:
            lines += [self._line(node) for node in self._overall(whole_sessions) if node.text]
        elif plan in ("carry_on", "pick_up") and self.session:
            lines += [self._line(node) for node in self._before(self.session.pk, start, room) if node.text]
        return self._with_later_words(list(dict.fromkeys(lines)))

    def _line(self, node: Node) -> Line:
        days = " to ".join(dict.fromkeys(map(self.view.day, (node.started_at, node.ended_at))))
        text = quoted(self.view.masked(node.text, credentials=True))
        if node.scope == "user":
            everything = range(1, sessions.count_messages(self.view.connection, self.view.user_pk) + 1)
            return Line("summary", digest(text), f"[{days}, across sessions]\n", text, (0,), covers=everything)
        place, covers = (2, node.started_at, node.first_seq), range(max(node.first_seq, 1), node.last_seq + 1)
        return Line("summary", digest(text), f"[{days}]\n", text, place, session_id=node.session_id, covers=covers)

    def _with_later_words(self, lines: list[Line]) -> list[Line]:
        """A summary may put a statement that has since been changed in other words."""
        statements = revisions.statements(self.view.connection, self.view.user_pk or 0) if lines else {}
        telling = {pk: _terms_of(text) for pk, text in statements.items()}
        for at, line in enumerate(lines if telling else ()):
            present = _terms_of(line.text)
            retold = [pk for pk, own in telling.items() if len(present & own) >= max(_RETOLD * len(own), 1)]
            lines[at] = replace(line, later=list(chain(*self.view.later_words(retold).values())))
        return lines

    def _overall(self, scope: Scope) -> list[Node]:
        """The summary across sessions. If some are out of sight, those of the latest others."""
        if scope.sessions is None:
            whole = summaries.of_user(self.view.connection, scope.user_pk)
            return [whole] if whole and len(whole.sources) > 1 else []
        latest = sessions.latest(self.view.connection, scope.user_pk, scope.sessions, _SESSIONS_READ)
        return [node for each in latest if (node := summaries.of_whole_session(self.view.connection, each.pk))]

    def _opening(self, session: Row[Any], window_start: int, room: int, *, own: bool) -> Iterator[Line]:
        """The first thing of substance that the user said, as a rule the goal. No summariser can lose it."""
        first = history.user_texts(self.view.connection, session.pk, 1, min(_OPENING_TURNS, window_start - 1))
        for turn in self.view.turns(session.pk, first) if first else ():
            text = without_frames(turn.text).strip()
            if not is_pleasantry(text) and len(terms(text[:400])) > 1:
                short = self._short(text, min(_OPENING_TOKENS, room - 3 * _HEADING_TOKENS))
                name = "this session" if own else conversation_name(self.view.scrubbed(session.title or ""), session.id)
                label = f"[{self.view.day(turn.created_at)}, how {name} began]\n{turn.speaker}: "
                line = Line("summary", digest(short), label, quoted(short), (1,), session_id=session.id)
                yield from [replace(line, covers=range(turn.seq, turn.seq + 1))] if short else []
                return

    def _short(self, text: str, tokens: int) -> str:
        """Of a long text, both ends, since people state their goal before or after what they paste."""
        if (start := self.counter.head(text, tokens)) in (text, ""):
            return start
        ending = self.counter.head("".join(sentences(text[-_ENDING_CHARS:])[-1:]), tokens // 3)
        return f"{self.counter.head(text, tokens - self.counter.count(ending) - 1)}… {ending}"

    def _before(self, session_pk: int, window_start: int, room: int) -> list[Node]:
        """A cover of the session up to the window, newest and finest first."""
        connection = self.view.connection
        cover = [node for node in summaries.frontier(connection, session_pk) if node.first_seq < window_start]
        # If not all will fit, the session's own summary stands in for the older ones.
        is_cut = len(cover) > 1 and sum(each.tokens + _HEADING_TOKENS for each in cover) > room - _OPENING_TOKENS
        whole = summaries.of_whole_session(connection, session_pk) if is_cut else None
        return [*([whole] if whole else []), *cover[::-1]]


@functools.lru_cache(maxsize=4096)
def _terms_of(text: str) -> frozenset[str]:
    return frozenset(terms(text))


def telling(lines: Sequence[Line], quoted: Collection[tuple[str | None, int]]) -> list[Line]:
    """Those of the summaries whose turns are not quoted anyway. `quoted` has each such turn's session and number."""
    counts = (sum(line.session_id in (None, name) and seq in line.covers for name, seq in quoted) for line in lines)
    return [line for line, count in zip(lines, counts, strict=True) if count < _MOSTLY_QUOTED * len(line.covers)]
