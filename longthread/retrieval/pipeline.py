"""The read path: understand the input, route it, read what each section may hold, and lay that out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Row

from longthread.errors import BudgetTooSmallError
from longthread.language.tokens import REPLY_TOKENS, TokenCounter
from longthread.records.context import Context, ContextRequest, Route, Trace
from longthread.records.messages import StoredMessage
from longthread.retrieval import quoting
from longthread.retrieval.alternating import OPENER, alternating
from longthread.retrieval.borrowing import with_borrowed
from longthread.retrieval.explain import explain
from longthread.retrieval.layout import Layout, Material, lay_out
from longthread.retrieval.memories import MemoryReader
from longthread.retrieval.recall import Recall, recall
from longthread.retrieval.rewrite import Query
from longthread.retrieval.route import is_live, route
from longthread.retrieval.search import UserAccess, Wanted, passages, understand
from longthread.retrieval.section import Section
from longthread.retrieval.state import state_section
from longthread.retrieval.summaries import SummaryReader
from longthread.retrieval.window import MEDIA_CHARS, Block, Window, tokens_of
from longthread.store import hidden, history, sessions, summaries

NOTHING_RECALLED = "Nothing was recalled: no earlier message bears on this input."

# The most of the room that the window is assured of, unless the last exchanges need more and can have it.
_SHARE_WHEN_ASKED, _SHARE_WHEN_CARRYING_ON = 0.4, 0.6
_LEAST_AFTER_STEP = 0.6
_NO_WINDOW = 2**31 - 1


def build_context(access: UserAccess, request: ContextRequest, counter: TokenCounter) -> Context:
    session = _session(access, request.session_id)
    turns: Iterator[StoredMessage] = iter(())
    if session:
        turns = history.turns_backwards(access.connection, session.pk, session.last_seq, MEDIA_CHARS)
    mask = hidden.mask(access.connection, session.pk) if session else hidden.Mask({})
    window = Window(turns, request.input, request.system, counter, mask.turn)
    if (project := request.project) is None and session:
        project = session.project or None
    access = replace(access, project=project)
    builder = _Builder(access, request, counter, session, window)
    if request.format == "default":
        return builder.build(0)
    held_back, notices = counter.message(OPENER) if session else 0, list(access.notices)
    while (context := _in_turns(builder.build(held_back), counter)).tokens > request.budget:
        held_back += max(context.tokens - request.budget, held_back)  # rare: joined texts cost more than their parts
        access.notices[:] = notices
    return context


@dataclass(frozen=True)
class _Builder:
    access: UserAccess
    request: ContextRequest
    counter: TokenCounter
    session: Row[Any] | None
    window: Window

    def build(self, held_back: int) -> Context:
        access, request, counter, window = self.access, self.request, self.counter, self.window
        system, asked = _callers_text(request, counter)
        room = max(request.budget - system.tokens - asked.tokens - held_back, 0)
        followed = [] if "follow_up" in request.without else window.recent
        query, vectors = understand(access, request.input, followed, request.now)

        memories = MemoryReader(access, request, counter)
        room -= (pinned := memories.pinned(room)).tokens
        room -= (state := state_section(access, self.session, request.agent_id, room * 2 // 3, counter)).tokens
        plan = route(query, window.recent, room)
        room -= tokens_of(assured := self._assured_window(plan, room))

        last_exchange = [turn.pk for turn in followed[:2]] if is_live(query, followed) else []
        wanted = Wanted(request.filters, room, request.effort, request.without, last_exchange, window.shown(assured))
        found = recall(access, query, vectors, wanted, self.session, pick_up=plan.plan == "pick_up")
        found = with_borrowed(access, found, query, vectors, wanted)
        if found.ending and not state.tokens:
            state = state_section(access, found.ending.session, request.agent_id, room // 2, counter, earlier=True)
            room -= state.tokens

        with access.stage("allocate"):
            share = 0 if request.effort == "sparing" else plan.shares["memories"]
            relevant = memories.relevant(query, vectors, room, share)
            room += tokens_of(assured) - relevant.section.tokens
            layout = lay_out(self._material(plan, assured, found, room), room, counter)
        # What changes least comes first, so that a provider's prompt cache keeps hitting from turn to turn.
        sections = {
            "system": system,
            "pinned": pinned,
            "summaries": layout.summaries,
            "window": layout.window,
            "state": state,
            "memories": relevant.without_quoted(layout.texts()),
            "recall": Section([layout.recall.message] if layout.recall.message else [], layout.recall.tokens),
            "input": asked,
        }
        return self._context(sections, query, plan, found, layout)

    def _assured_window(self, plan: Route, room: int) -> list[Block]:
        """The last several exchanges, whatever the input says, and as many more as the plan offers within its share."""
        share = int(room * (_SHARE_WHEN_ASKED if plan.plan in ("reach_back", "sum_up") else _SHARE_WHEN_CARRYING_ON))
        held = self.window.fit(room, self.request.window_messages, last_only=True)[1]
        last = self._fit(room if held else share, last_only=True)[0]
        offered, whole = self._fit(min(plan.shares["window"], share))
        if self.session and not whole and len(offered) > len(last):
            # A window that starts where a summarised stretch does changes in steps, so prompt caches keep hitting.
            step = summaries.next_stretch_start(self.access.connection, self.session.pk, offered[0].seq)
            stepped = [block for block in offered if step is not None and block.seq >= step]
            offered = stepped if tokens_of(stepped) > _LEAST_AFTER_STEP * tokens_of(offered) else offered
        return offered if len(offered) > len(last) else last

    def _fit(self, tokens: int, *, last_only: bool = False) -> tuple[list[Block], bool]:
        cap, messages = self.request.window_tokens, self.request.window_messages
        return self.window.fit(tokens if cap is None else min(tokens, cap), messages, last_only=last_only)

    def _material(self, plan: Route, assured: list[Block], found: Recall, room: int) -> Material:
        """Reads the rest of what the layout may draw on."""
        connection, session = self.access.connection, self.session
        thorough = self.request.effort == "thorough"
        widest, whole = self._fit(room if thorough else min(plan.shares["window"], room))
        if not (whole or thorough) or len(widest) <= len(assured):
            widest = self._fit(room, last_only=True)[0]
        start = assured[0].seq if assured else _NO_WINDOW
        if found.ending:
            session, start = found.ending.session, min(chunk.seq for chunk in found.ending.chunks)
        share = 0 if "summaries" in self.request.without else plan.shares["summaries"]
        reader = SummaryReader(connection, self.access.user_pk, session, self.counter, found.scope)
        entries = reader.entries(plan.plan, start, share, found.ranking)
        return Material(assured, widest, self.window.shown([]), entries, share, found.offer)

    def _context(
        self, sections: dict[str, Section], query: Query, plan: Route, found: Recall, layout: Layout
    ) -> Context:
        scores, trace = found.scores(), None
        if self.request.trace:
            candidates = explain(
                self.access.user_id, found, scores, layout.recall.outcomes, self.window.shown(layout.blocks)
            )
            milliseconds = self.access.milliseconds
            trace = Trace(rewrite=query.described(), route=plan, candidates=candidates, milliseconds=milliseconds)
        return Context(
            messages=[message for section in sections.values() for message in section.messages],
            tokens=sum(section.tokens for section in sections.values()),
            budget=self.request.budget,
            sections={name: section.tokens for name, section in sections.items()},
            passages=passages(self.access, quoting.merged(layout.recall.chunks), scores),
            notices=[*self.access.notices, *([NOTHING_RECALLED] if found.in_vain else [])],
            project=self.access.project,
            trace=trace,
        )


def _in_turns(context: Context, counter: TokenCounter) -> Context:
    """In the alternating format. What joining messages saves or costs is put down to the largest section."""
    messages = alternating(context.messages)
    tokens = counter.messages(messages)
    largest = max(context.sections, key=context.sections.__getitem__)
    sections = context.sections | {largest: context.sections[largest] + tokens - context.tokens}
    return context.model_copy(update={"messages": messages, "tokens": tokens, "sections": sections})


def _callers_text(request: ContextRequest, counter: TokenCounter) -> tuple[Section, Section]:
    """The system text and the input, which are never cut."""
    first = [{"role": "system", "content": request.system}] if request.system else []
    last = [{"role": "user", "content": request.input}]
    system, asked = Section(first, counter.messages(first) - REPLY_TOKENS), Section(last, counter.messages(last))
    if (needed := system.tokens + asked.tokens) > request.budget:
        raise BudgetTooSmallError(
            f"budget: the system text ({system.tokens:,} tokens) and the input ({asked.tokens:,}) do not fit in "
            f"{request.budget:,}. Raise the budget to at least {needed:,}, or shorten them.",
            field="budget",
        )
    return system, asked


def _session(access: UserAccess, session_id: str | None) -> Row[Any] | None:
    if access.user_pk is None or session_id is None:
        return None
    return sessions.find_session(access.connection, access.user_pk, session_id)
