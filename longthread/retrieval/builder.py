"""The one builder of contexts: understand the input, route it, read what each section may hold, and lay that out."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pydantic import TypeAdapter
from sqlalchemy import Row

from longthread.errors import BudgetTooSmallError
from longthread.language.tokens import REPLY_TOKENS, TokenCounter
from longthread.records.context import Context, ContextRequest, Entry, Passage, Rewrite, Route, SectionName, Trace
from longthread.records.messages import StoredMessage, text_of
from longthread.retrieval import allocate, quoting
from longthread.retrieval.allocate import Selection
from longthread.retrieval.briefing import briefing
from longthread.retrieval.memories import MemoryReader, without_quoted
from longthread.retrieval.recall import Recall, recall
from longthread.retrieval.rewrite import Query
from longthread.retrieval.route import is_live, route
from longthread.retrieval.search import Wanted, passages, understand
from longthread.retrieval.section import (
    OPENER,
    TODAY_TOKENS,
    Known,
    Line,
    Section,
    alternating,
    framed,
    in_order,
    state_section,
    with_today,
)
from longthread.retrieval.summaries import SummaryReader, telling
from longthread.retrieval.view import View
from longthread.retrieval.window import MEDIA_CHARS, Block, Window, tokens_of
from longthread.store import hidden, history
from longthread.store.chunks import Chunk

NOTHING_RECALLED = "Nothing was recalled: no earlier message bears on this input."
FORGOTTEN = "The user's request to forget something was carried out. What it covered is left out from now on."

# The most of the room that the window is assured of, unless the last exchanges need more and can have it.
_SHARE_WHEN_ASKED, _SHARE_WHEN_CARRYING_ON = 0.4, 0.6
_FIRM_SHARE, _FIRM_SHARE_WHEN_SPARING = 0.16, 0.5
_STEP, _LEAST_AFTER_STEP = 8, 0.6
_ENTRIES = TypeAdapter(list[Entry])


def build_context(view: View, request: ContextRequest, counter: TokenCounter) -> Context:
    session, held, known = view.session(request.session_id), request.held, Known()
    project = request.project if request.project is not None or not session else session.project or None
    view = replace(view, project=project, agent_id=request.agent_id, filters=request.filters, asked_at=request.now)
    turns: Iterator[StoredMessage] = iter(())
    if session:
        stored = history.turns_backwards(view.connection, session.pk, session.last_seq, MEDIA_CHARS)
        turns = view.turns(session.pk, stored, live=not request.masked)
    if held:
        whole = history.keys_after(view.connection, session.pk, held.since) if session else []
        known = Known(held.entries, dict.fromkeys(whole, sys.maxsize))
    builder = Builder(view, request, counter, session, Window(turns, request.text, request.system, counter), known)
    if request.format == "default":
        return builder.context(0)
    held_back, notices = counter.message(OPENER) if session else 0, list(view.notices)
    while (context := _in_turns(builder.context(held_back), counter)).tokens > request.budget:
        held_back += max(context.tokens - request.budget, held_back)  # rare: joined texts cost more than their parts
        view.notices[:] = notices
    return context


class Layout(NamedTuple):
    """The three sections that share what room the others leave."""

    summaries: Section
    blocks: list[Block]
    recall: Selection


class Built(NamedTuple):
    sections: dict[SectionName, Section]
    query: Query
    plan: Route
    found: Recall
    layout: Layout


@dataclass(frozen=True)
class Builder:
    view: View
    request: ContextRequest
    counter: TokenCounter
    session: Row[Any] | None
    window: Window
    known: Known

    def build(self, whole: int) -> Built:
        """Fill at most `whole` tokens with the sections that stand between the system text and the input."""
        view, request, recent = self.view, self.request, self.window.recent
        followed = [] if "follow_up" in request.without else recent
        query = understand(view, request.text, followed)
        room = whole

        memories = None if "memories" in request.without else MemoryReader(view, self.known, self.counter)
        room -= (pinned := memories.pinned(room) if memories else Section()).tokens
        room -= (state := self._state(self.session, room * 2 // 3)).tokens
        plan = route(query, recent, room)
        room = max(room - tokens_of(assured := self._assured_window(plan, room)) - TODAY_TOKENS, 0)

        last_exchange = [turn.pk for turn in followed[:2]] if is_live(query, followed) else []
        share = self.recall_share(plan, room)
        live = self.session.pk if self.session else None
        wanted = Wanted(share, request.effort, request.without, last_exchange, self._shown(assured), live)
        found = recall(view, query, wanted, pick_up=plan.plan == "pick_up" and request.effort != "sparing")
        if found.ending and not state.tokens and view.whole_sessions:
            room -= (state := self._state(found.ending.session, room // 2)).tokens

        with view.stage("allocate"):
            notes, shares = self._forgetting_notes(), (int(room * _FIRM_SHARE), min(plan.shares["memories"], room // 4))
            shares = (int(room * _FIRM_SHARE_WHEN_SPARING), 0) if request.effort == "sparing" else shares
            relevant = memories.relevant(query, notes, *shares) if memories else Section()
            layout = self._lay_out(plan, assured, found, room + tokens_of(assured) - relevant.tokens)
        window = [message for block in layout.blocks for message in block.messages]
        quoted = "".join([*map(text_of, window), *(chunk.text for chunk in layout.recall.chunks)])
        # What changes least comes first, so that a provider's prompt cache keeps hitting from turn to turn.
        sections: dict[SectionName, Section] = {
            "pinned": pinned,
            "summaries": layout.summaries,
            "window": Section(window, tokens_of(layout.blocks)),
            "state": state,
            "memories": without_quoted(relevant, quoted, self.counter),
            "recall": layout.recall.section,
        }
        return Built(with_today(sections, view.now, self.known, whole, self.counter), query, plan, found, layout)

    def recall_share(self, plan: Route, room: int) -> int:
        """The most tokens for passages. The proxy overrides this and the next two, since its prompt keeps them."""
        return room

    def worth_adding(self, plan: Route, found: Recall) -> list[Chunk]:
        held = set(self.known.keys("passage"))
        return [chunk for chunk in found.offer.wanted if not held or held.isdisjoint((str(chunk.pk), _key(chunk)))]

    def summarised_to(self, plan: Route, window: list[Block]) -> int:
        """The first turn of the session that the model sees word for word."""
        return window[0].seq if window else sys.maxsize

    def _state(self, session: Row[Any] | None, room: int) -> Section:
        if session is None or "state" in self.request.without:
            return Section()
        return state_section(self.view, session, self.known, room, self.counter, earlier=session is not self.session)

    def _forgetting_notes(self) -> list[Line]:
        """Tell the caller and the model of a request to forget among the last turns, without its subject."""
        recent = {*self.window.shown([]), *(turn.pk for turn in self.window.recent)}
        asked = hidden.requests(self.view.connection, self.view.user_pk) if recent and self.view.reader.hidden else []
        new = [each.id for each in asked if each.message_pk in recent and not self.known.has("note", each.id)]
        self.view.notices.extend([FORGOTTEN] if new else [])
        return [Line("note", "+".join(new), "", FORGOTTEN, (2,), session_id=self.request.session_id)] if new else []

    def _assured_window(self, plan: Route, room: int) -> list[Block]:
        """The last several exchanges, whatever the input says, and as many more as the plan offers within its share."""
        share = int(room * (_SHARE_WHEN_ASKED if plan.plan in ("reach_back", "sum_up") else _SHARE_WHEN_CARRYING_ON))
        held = self.window.fit(room, self.request.window_messages, last_only=True)[1]
        last = self._fit(room if held else share, last_only=True)[0]
        offered, whole = self._fit(min(plan.shares["window"], share))
        # A window that moves on in steps keeps hitting a provider's prompt cache in between.
        stepped = [block for block in offered if whole or block.seq >= offered[0].seq + (1 - offered[0].seq) % _STEP]
        offered = stepped if tokens_of(stepped) > _LEAST_AFTER_STEP * tokens_of(offered) else offered
        return offered if len(offered) > len(last) else last

    def _fit(self, tokens: int, *, last_only: bool = False) -> tuple[list[Block], bool]:
        cap, messages = 0 if self.request.held else self.request.window_tokens, self.request.window_messages
        return self.window.fit(tokens if cap is None else min(tokens, cap), messages, last_only=last_only)

    def _shown(self, blocks: list[Block]) -> dict[int, int]:
        return {**self.known.messages, **self.window.shown(blocks)}

    def _lay_out(self, plan: Route, assured: list[Block], found: Recall, room: int) -> Layout:
        """First the assured window, then summaries, then what is worth recalling. The window widens into the rest."""
        thorough = self.request.effort == "thorough"
        widest, whole = self._fit(room if thorough else min(plan.shares["window"], room))
        if not (whole or thorough) or len(widest) <= len(assured):
            widest = self._fit(room, last_only=True)[0]
        session, start = self.session, self.summarised_to(plan, assured)
        if found.ending:
            session, start = found.ending.session, min(chunk.seq for chunk in found.ending.chunks)
        share = 0 if "summaries" in self.request.without else plan.shares["summaries"]
        overall = found.ranking.needed and not found.offer.is_outline
        lines = SummaryReader(self.view, session, self.counter).lines(plan.plan, start, share, overall)
        lines = [line for line in lines if not self.known.has("summary", line.key) and line.text not in self.known.text]
        # A caller that holds the conversation asks again at each turn, and is not told each time that there is more.
        is_much_more = found.offer.is_much_more and not self.request.held
        offer = replace(found.offer, wanted=self.worth_adding(plan, found), is_much_more=is_much_more)
        end = self.session.last_seq if self.session else 0

        def beside(blocks: list[Block]) -> Layout:
            left = room - tokens_of(blocks)
            in_window = {(self.request.session_id, seq) for seq in range(blocks[0].seq, end + 1)} if blocks else set()
            section = framed("summaries", telling(lines, in_window), min(share, left), self.counter)
            most = self.recall_share(plan, left - section.tokens)
            chosen = allocate.select(offer, self._shown(blocks), most, self.counter)
            kept = telling(section.lines, in_window | {(chunk.session_id, chunk.seq) for chunk in chosen.chunks})
            return Layout(framed("summaries", kept, section.tokens, self.counter), blocks, chosen)

        narrow = beside(assured)
        wider = self._fit(room - narrow.summaries.tokens - narrow.recall.section.tokens)[0][-len(widest) :]
        return beside(wider) if widest and tokens_of(wider) > tokens_of(assured) else narrow

    def context(self, held_back: int) -> Context:
        view, request = self.view, self.request
        system, asked = _callers_text(request, self.counter)
        room = max(request.budget - system.tokens - asked.tokens - held_back, 0)
        built = self.build(0 if request.briefing else room)
        if request.briefing:
            view.notices.clear()
            told = briefing(view, request, self.known, max(room - TODAY_TOKENS, 0), self.counter)
            built = built._replace(sections=with_today(told, view.now, self.known, room, self.counter))
        sections, trace = {"system": system, **built.sections, "input": asked}, None
        if request.trace:
            layout, query = built.layout, built.query
            candidates = built.found.explained(view.user_id, layout.recall.outcomes, self._shown(layout.blocks))
            added = {name: getattr(query, name) for name in ("subject", "periods", "speakers", "entities")}
            rewrite = Rewrite(queries=list(query.texts), **added)
            trace = Trace(rewrite=rewrite, route=built.plan, candidates=candidates, milliseconds=view.milliseconds)
        runs = quoting.merged(built.layout.recall.chunks)
        quoted = passages(view, runs, built.found.scores())
        return Context(
            messages=[message for section in sections.values() for message in section.messages],
            tokens=sum(section.tokens for section in sections.values()),
            budget=request.budget,
            sections={name: section.tokens for name, section in sections.items()},
            entries=_ENTRIES.validate_python([*self._entries(built, runs, quoted)]),
            passages=quoted,
            notices=list(dict.fromkeys([*view.notices, *([NOTHING_RECALLED] if built.found.in_vain else [])])),
            project=view.project,
            trace=trace,
        )

    def _entries(self, built: Built, runs: list[list[Chunk]], quoted: list[Passage]) -> Iterator[dict[str, Any]]:
        for name, section in built.sections.items():
            own = {"section": name, "user_id": self.view.user_id, "session_id": self.request.session_id}
            for block in built.layout.blocks if name == "window" else ():
                for turn, body in zip(block.turns, block.messages, strict=True):
                    yield dict(own, id=f"message:{turn.pk}", kind="message", text=text_of(body), message_id=turn.id)
            for line in in_order(section.lines):
                entry = dict(own, id=line.id, kind=line.kind, text=line.label + line.text, session_id=line.session_id)
                if memory := line.stored and line.stored.memory:
                    entry.update(memory.source or {}, key=self.view.masked(memory.key), project=memory.project)
                yield entry | {"user_id": line.shared_by or self.view.user_id}
        for run, passage in zip(runs, quoted, strict=True):
            source = {name: vars(passage)[name] for name in ("text", "user_id", "session_id", "message_id", "project")}
            yield dict(source, id=passage_id(run), section="recall", kind="passage")


def passage_id(run: Sequence[Chunk]) -> str:
    return "passage:" + "+".join(map(_key, run))


def _key(chunk: Chunk) -> str:
    """A prompt that has an excerpt may yet be given the whole."""
    return f"{chunk.pk}.{chunk.start}" if chunk.is_excerpt else str(chunk.pk)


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
