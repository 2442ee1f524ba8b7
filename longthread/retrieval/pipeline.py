"""The read path: rewrite, search, route, allocate, render."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

from sqlalchemy import Row

from longthread.errors import BudgetTooSmallError
from longthread.language.tokens import REPLY_TOKENS, TokenCounter
from longthread.records.context import Context, ContextRequest, Trace
from longthread.retrieval import quoting
from longthread.retrieval.coverage import spread_out
from longthread.retrieval.explain import explain
from longthread.retrieval.layout import Budgeter
from longthread.retrieval.memories import MemoryReader
from longthread.retrieval.route import route
from longthread.retrieval.search import Reading, Wanted, find, understand
from longthread.retrieval.section import Section
from longthread.retrieval.state import state_section
from longthread.retrieval.summaries import SummaryReader
from longthread.retrieval.updates import with_updates
from longthread.retrieval.window import Window
from longthread.store import history, sessions

_NEARBY_TURNS = 16
_PAUSE = timedelta(hours=1)


def build_context(
    reading: Reading, request: ContextRequest, counter: TokenCounter, window: Window | None = None
) -> Context:
    """`window` replaces the session's latest turns, for a caller that appends a turn in progress itself."""
    system, asked = _callers_text(request, counter)
    room = request.budget - system.tokens - asked.tokens
    session = _session(reading, request.session_id)
    turns = history.turns_backwards(reading.connection, session.pk, session.last_seq) if session else iter(())
    window = window or Window(turns, request.input, request.system, counter)

    query, vectors = understand(
        reading, request.input, [] if "follow_up" in request.without else window.recent, request.now
    )
    query = replace(query, broad=False) if "coverage" in request.without else query
    pool, ranking = find(reading, query, vectors, Wanted(request.filters, room, request.effort, request.without))
    if query.broad:
        ranking = spread_out(reading, ranking)
    if "updates" not in request.without:
        pool, ranking = with_updates(reading, request.filters, pool, ranking)

    with reading.stage("allocate"):
        memories = MemoryReader(reading, request, counter)
        room -= (pinned := memories.pinned(room)).tokens
        room -= (state := state_section(reading, session, request.agent_id, room * 2 // 3, counter)).tokens
        nearby = (
            ranking.share_after(session.pk, session.last_seq - _NEARBY_TURNS) if session and window.recent else None
        )
        plan = route(query, room, nearby, live=any(query.now - turn.created_at < _PAUSE for turn in window.recent[:1]))
        relevant = memories.relevant(query, vectors, room, plan.shares["memories"])
        summaries = SummaryReader(reading.connection, reading.user_pk, session, counter)
        layout = Budgeter(request, window, summaries, ranking, counter).spend(plan, room - relevant.section.tokens)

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
    scores = ranking.scores()
    trace = None
    if request.trace:
        candidates = explain(pool, scores, layout.recall.outcomes)
        trace = Trace(rewrite=query.described(), route=plan, candidates=candidates, milliseconds=reading.milliseconds)
    return Context(
        messages=[message for section in sections.values() for message in section.messages],
        tokens=sum(section.tokens for section in sections.values()),
        budget=request.budget,
        sections={name: section.tokens for name, section in sections.items()},
        passages=[quoting.passage(run, scores) for run in quoting.merged(layout.recall.chunks)],
        notices=reading.notices,
        trace=trace,
    )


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


def _session(reading: Reading, session_id: str | None) -> Row[Any] | None:
    if reading.user_pk is None or session_id is None:
        return None
    return sessions.find_session(reading.connection, reading.user_pk, session_id)
