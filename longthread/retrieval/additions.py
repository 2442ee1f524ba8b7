"""What a new user turn adds to a prompt that holds the conversation already: only what that does not show yet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from sqlalchemy import Row

from longthread.language.frames import quoted
from longthread.language.terms import terms
from longthread.language.tokens import TokenCounter
from longthread.records.context import ContextRequest, Filters, Route
from longthread.records.messages import StoredMessage
from longthread.records.prompts import Recollection, Source
from longthread.retrieval import allocate, later_words, quoting
from longthread.retrieval.memories import Known, MemoryReader
from longthread.retrieval.recall import Recall, recall
from longthread.retrieval.route import is_live, route
from longthread.retrieval.search import UserAccess, Wanted, understand
from longthread.retrieval.section import Section
from longthread.retrieval.state import state_section
from longthread.retrieval.summaries import SummaryReader, summaries_section
from longthread.store import history, prompts
from longthread.store.chunks import Chunk

_RECENT_TURNS, _ASKED_CHARS = 6, 2000
_ONE_PASSAGE = 600  # tokens, with its frame: a share of a small budget could hold none
# The most for passages: a share of the free room, or a share of the whole if that is more. What is added is paid for
# until the next compaction, and brings that nearer.
_SHARES_WHEN_ASKED, _SHARES_WHEN_CARRYING_ON = (0.5, 0.25), (0.1, 0.02)
# From a tool run's own past, of which the compaction has kept the best. As much as a chat gets doubled the compactions
# of real coding sessions, and brought no more of what their next steps used.
_OWN_SHARE_WHEN_ASKED, _CLEARLY_MEANT = 0.03, 0.3
_MOSTLY, _DISTINCTIVE_CHARS = 0.8, 40


@dataclass(frozen=True)
class Shown:
    """What the prompt holds."""

    turns: Sequence[StoredMessage]
    """Those that it has whole, oldest first."""
    text: str
    recalled: Sequence[Recollection]
    compacted_to: int
    """The seq from which it has every turn, or 0."""

    @property
    def is_tool_run(self) -> bool:
        return any(turn.body.get("tool_calls") for turn in self.turns)


@dataclass(frozen=True)
class Space:
    free: int
    limit: int
    """For all the frames. Over `free`, they cost a compaction."""
    whole: int
    """The prompt's room, or 0 if the turn is under way already and worth no compaction."""


def additions(
    access: UserAccess, session: Row[Any], asked: StoredMessage, shown: Shown, space: Space, counter: TokenCounter
) -> tuple[Recollection, list[Source]]:
    """The frames, and the records that their text may come from."""
    access = replace(access, project=session.project or None)
    connection, room = access.connection, space.limit
    recent = [turn for turn in reversed(shown.turns) if turn.seq < asked.seq][:_RECENT_TURNS]
    query, vectors = understand(access, asked.text, recent, None)
    whole = {turn.pk: len(turn.text) for turn in shown.turns}
    known = Known({pk for each in shown.recalled for pk in each.memories}, whole, shown.text)
    memories = MemoryReader(access, ContextRequest.model_construct(input=asked.text), counter, known)
    room -= (pinned := memories.pinned(room)).tokens
    room -= (state := _unless_shown(state_section(access, session, None, room * 2 // 3, counter), shown)).tokens
    plan = route(query, recent, room)
    of_free, of_whole = _SHARES_WHEN_CARRYING_ON if plan.plan == "carry_on" else _SHARES_WHEN_ASKED
    share = min(int(max(space.free * of_free, space.whole * of_whole, min(_ONE_PASSAGE, space.whole // 4))), room)

    last_exchange = [turn.pk for turn in recent[:2]] if is_live(query, recent) else []
    wanted = Wanted(Filters(), share, "fast", frozenset(), last_exchange, whole)
    found = recall(access, query, vectors, wanted, session, pick_up=plan.plan == "pick_up")
    sources = []
    if state.tokens and history.pending_calls(connection, session):
        sources.append(
            prompts.stretch(connection, session.pk, session.last_seq - history.PENDING_REACH, session.last_seq)
        )
    if found.ending and not state.tokens:
        earlier = found.ending.session
        room -= (
            state := _unless_shown(state_section(access, earlier, None, room // 2, counter, earlier=True), shown)
        ).tokens
        sources += [prompts.stretch(connection, earlier.pk, 0, earlier.last_seq)] if state.tokens else []

    with access.stage("allocate"):
        relevant = memories.relevant(query, vectors, room, plan.shares["memories"])
        room -= relevant.section.tokens
        room -= (summaries := _summaries(access, session, plan, found, shown, room, counter)).tokens
        new = [chunk for chunk in found.offer.wanted if not _is_shown(chunk, shown.text)]
        if shown.is_tool_run:
            meant = _clearly_meant(new, asked, found, shown) if space.whole else set()
            allowed = 0 if plan.plan == "carry_on" else int(space.whole * _OWN_SHARE_WHEN_ASKED)
            new = _little_of_own(new, session.pk, meant, allowed)
        passages = allocate.select(replace(found.offer, wanted=new), whole, min(share, room), counter)
    texts: dict[int, str] = {}
    for chunk in sorted(passages.chunks):
        texts[chunk.message_pk] = texts.get(chunk.message_pk, "") + chunk.text
        first = chunk.seq - (history.PENDING_REACH if chunk.call else 0)  # a result is labelled with its call
        exact: Source = ("message", chunk.message_pk, chunk.message_pk)
        sources.append(prompts.stretch(connection, chunk.session_pk, first, chunk.seq) if chunk.call else exact)
    sections = (pinned, summaries, state, relevant.without_quoted(texts))
    frames = [message["content"] for section in sections for message in section.messages]
    stored, has_profile = memories.among("\n".join(frames))
    sources += [("memory", each.pk, each.pk) for each in stored]
    sources += [prompts.everything(connection, "message")] if summaries.tokens else []
    frames += [passages.message["content"]] if passages.message else []
    if has_profile or any(later_words.OPENING in text for text in frames):
        sources.append(prompts.everything(connection, "memory"))
    expiry = min((each.memory.expires_at for each in stored if each.memory.expires_at), default=None)
    return Recollection(asked.seq, frames, [each.pk for each in stored], expiry), sources


def _unless_shown(state: Section, shown: Shown) -> Section:
    """Only the latest state in the prompt counts: one that has changed back is news."""
    states = [text for each in shown.recalled for text in each.frames if text.startswith("<task_state>")]
    return Section() if [message["content"] for message in state.messages] == states[-1:] else state


def _summaries(
    access: UserAccess, session: Row[Any], plan: Route, found: Recall, shown: Shown, room: int, counter: TokenCounter
) -> Section:
    """Of a session that is picked up, of what an overview is about, and once of what a chat's compaction left out."""
    start, share = shown.compacted_to, min(plan.shares["summaries"], room)
    if found.ending:
        session, start = found.ending.session, min(chunk.seq for chunk in found.ending.chunks)
    elif plan.plan != "sum_up" and (shown.recalled or not start or shown.is_tool_run):
        return Section()
    entries = SummaryReader(access.connection, access.user_pk, session, counter, found.scope).entries(
        plan.plan, start, share, found.ranking
    )
    new = [entry for entry in entries if entry.text.partition("\n")[2].removeprefix("user: ") not in shown.text]
    return summaries_section(new, [], share, counter)


def _clearly_meant(chunks: list[Chunk], asked: StoredMessage, found: Recall, shown: Shown) -> set[int]:
    """Those far ahead of the rest, and the best one with a word of the turn's that the prompt has nowhere else."""
    ranking = found.ranking
    shares = zip(ranking.table.pks, ranking.shares() if ranking.table else (), strict=True)
    elsewhere = shown.text.replace(asked.text, "").lower()
    unheard = {term for term in terms(asked.text[:_ASKED_CHARS]) if term not in elsewhere}
    telling = (chunk.pk for chunk in chunks if unheard and not unheard.isdisjoint(terms(chunk.text)))
    return {*(pk for pk, share in shares if share >= _CLEARLY_MEANT), *islice(telling, 1)}


def _little_of_own(chunks: list[Chunk], session_pk: int, meant: set[int], left: int) -> list[Chunk]:
    """All from other sessions. From this one, those that are `meant`, and the best within `left` tokens."""
    kept = []
    for chunk in chunks:
        left -= chunk.tokens if chunk.session_pk == session_pk else 0
        if chunk.session_pk != session_pk or chunk.pk in meant or left >= 0:
            kept.append(chunk)
    return kept


def _is_shown(chunk: Chunk, text: str) -> bool:
    """An earlier turn recalled it, or a compaction kept most of it."""
    if len(chunk.text) < _DISTINCTIVE_CHARS:  # a few words may be there by chance, as the input's own for one
        return f"{quoting.label(chunk)} {chunk.text.strip()}\n" in text
    lines = [line.strip() for line in quoted(chunk.text.strip()).splitlines()]
    return sum(len(line) for line in lines if line in text) >= _MOSTLY * sum(map(len, lines))
