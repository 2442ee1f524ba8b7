"""The summaries in a context: of what precedes the window, or of the stretches that an input asks about."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row

from longthread.index.vectors import Scope
from longthread.language.frames import quoted, without_frames
from longthread.language.sentences import sentences
from longthread.language.terms import terms
from longthread.language.tokens import TokenCounter
from longthread.records.context import Plan
from longthread.retrieval import cues, later_words
from longthread.retrieval.quoting import conversation_name
from longthread.retrieval.rank import Ranking
from longthread.retrieval.section import Section, framed
from longthread.retrieval.table import best_few
from longthread.retrieval.window import Block
from longthread.store import hidden, history, sessions, summaries
from longthread.store.summaries import Node

_OPENING_TURNS, _OPENING_TOKENS, _ENDING_CHARS = 8, 200, 600
_HEADING_TOKENS = 20
_LEAST_ROOM = 45  # a frame, a heading and a few words
_PER_LEVEL = 4  # how many summaries of one fineness before the older ones turn coarser
_HITS_READ, _SESSIONS_READ = 24, 4


@dataclass(frozen=True)
class Entry:
    place: tuple[int, datetime, int]
    text: str
    seq: int = 0
    """Where in the live session its subject begins, if the window could come to show that."""


@dataclass(frozen=True)
class SummaryReader:
    connection: Connection
    user_pk: int | None
    session: Row[Any] | None
    counter: TokenCounter
    scope: Scope | None

    def entries(self, plan: Plan, start: int, room: int, topic: Ranking) -> list[Entry]:
        """The most wanted first. `start` is the first turn of the session that the context shows word for word."""
        if room < _LEAST_ROOM or self.user_pk is None:
            return []
        own = plan != "pick_up"
        entries = list(self._opening(start, room, own=own))
        if plan == "sum_up" and topic.needed:
            # A summary cannot leave out single messages, as a filter on their metadata does.
            if self.scope and self.scope.pks is None:
                entries += [_entry(node) for node in (*self._about(topic), *self._overall(self.scope)) if node.text]
        elif plan in ("carry_on", "pick_up"):
            entries += [_entry(node, node.first_seq * own) for node in self._before(start, room) if node.text]
        entries = list(dict.fromkeys(entries))
        notes = later_words.on_summaries(self.connection, self.user_pk, [entry.text for entry in entries])
        return [replace(entry, text=entry.text + note) for entry, note in zip(entries, notes, strict=True)]

    def _overall(self, scope: Scope) -> list[Node]:
        """The summary across sessions. If some are out of sight, those of the latest others."""
        if scope.sessions is None:
            whole = summaries.of_user(self.connection, scope.user_pk)
            return [whole] if whole and len(whole.sources) > 1 else []
        latest = sessions.latest(self.connection, scope.user_pk, scope.sessions, _SESSIONS_READ)
        return [node for each in latest if (node := summaries.of_whole_session(self.connection, each.pk))]

    def _opening(self, window_start: int, room: int, *, own: bool) -> Iterator[Entry]:
        """The first thing of substance that the user said, as a rule the goal. No summariser can lose it."""
        if self.session is None:
            return
        first = history.user_texts(self.connection, self.session.pk, 1, min(_OPENING_TURNS, window_start - 1))
        for turn in map(hidden.mask(self.connection, self.session.pk).turn, first) if first else ():
            text = without_frames(turn.text).strip()
            if not cues.is_pleasantry(text) and len(terms(text[:400])) > 1:
                short = self._ends(text, min(_OPENING_TOKENS, room - 3 * _HEADING_TOKENS))
                name = "this session" if own else conversation_name(self.session.title, self.session.id)
                line = f"[{turn.created_at:%Y-%m-%d}, how {name} began]\n{turn.speaker}: {quoted(short)}"
                if short:
                    yield Entry((1, turn.created_at, 0), line, turn.seq if own else 0)
                return

    def _ends(self, text: str, tokens: int) -> str:
        """Of a long text, both ends, since people state their goal before or after what they paste."""
        if (start := self.counter.head(text, tokens)) in (text, ""):
            return start
        ending = ""
        for sentence in reversed(sentences(text[-_ENDING_CHARS:])[1:]):
            if self.counter.count(longer := f" {sentence}{ending}") > tokens // 3:
                break
            ending = longer
        return f"{self.counter.head(text, tokens - self.counter.count(ending))}…{ending}"

    def _before(self, window_start: int, room: int) -> list[Node]:
        """A cover of the session up to the window, newest first, refined from its newest end while there is room."""
        if self.session is None:
            return []
        cover = [node for node in summaries.frontier(self.connection, self.session.pk) if node.first_seq < window_start]
        room -= _OPENING_TOKENS
        if len(cover) > 1 and sum(each.tokens + _HEADING_TOKENS for each in cover) > room:
            # Not all will fit. The session's own summary stands in for the older ones that are left out.
            whole = summaries.of_whole_session(self.connection, self.session.pk)
            return [*([whole] if whole else []), *cover[::-1]]
        at = len(cover) - 1
        while at >= 0:
            node = cover[at]
            if node.level and sum(later.level < node.level for later in cover[at:]) < _PER_LEVEL * node.level:
                parts = [part for part in summaries.children(self.connection, node) if part.first_seq < window_start]
                finer = [*cover[:at], *parts, *cover[at + 1 :]]
                if not parts or sum(each.tokens + _HEADING_TOKENS for each in finer) > room:
                    break
                cover, at = finer, at + len(parts)
            at -= 1
        return cover[::-1]

    def _about(self, topic: Ranking) -> Iterator[Node]:
        """The stretches that hold the best matches, best first."""
        seen: list[Node] = []
        order = best_few(topic.match, _HITS_READ)
        close = [at for at in order if topic.match[at] >= topic.match[order[0]] * 0.7]
        for session_pk, seq in zip(*(topic.table[name][close].tolist() for name in ("session_pk", "seq")), strict=True):
            if not any(n.session_pk == session_pk and n.first_seq <= seq <= n.last_seq for n in seen):
                node = summaries.stretch_at(self.connection, session_pk, seq)
                if node is not None:
                    seen.append(node)
                    yield node


def _entry(node: Node, seq: int = 0) -> Entry:
    days = " to ".join(dict.fromkeys(f"{moment:%Y-%m-%d}" for moment in (node.started_at, node.ended_at)))
    if node.scope == "user":
        return Entry((0, node.started_at, 0), f"[{days}, across sessions]\n{quoted(node.text)}")
    return Entry((2, node.started_at, node.first_seq), f"[{days}]\n{quoted(node.text)}", seq)


def summaries_section(entries: list[Entry], window: list[Block], room: int, counter: TokenCounter) -> Section:
    """Those of the entries that fit, and that say more than the window does."""
    wanted = [entry for entry in entries if not window or entry.seq < window[0].seq]
    return framed("summaries", wanted, _show, room, counter)[0] if room >= _LEAST_ROOM else Section()


def _show(entries: list[Entry]) -> str:
    return "\n".join(entry.text for entry in sorted(entries, key=lambda entry: entry.place))
