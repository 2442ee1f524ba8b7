"""Sessions by their digests: the timeline of a period, and a briefing with the standing rules and the last sessions."""

from dataclasses import replace
from typing import Any

from sqlalchemy import Row

from longthread.language.digests import as_text
from longthread.language.frames import quoted
from longthread.language.terms import terms
from longthread.language.tokens import TokenCounter, token_counter
from longthread.records.base import Page, ProjectName, to_json
from longthread.records.context import ContextRequest, Filters, SectionName
from longthread.records.sessions import Digest, TimelineEntry
from longthread.retrieval.memories import MemoryReader
from longthread.retrieval.section import Known, Line, Section, digest, framed, state_section
from longthread.retrieval.view import View
from longthread.store import history, sessions
from longthread.store.paging import check_page

_Shown = tuple[Row[Any], Digest, int]
"""A session, its digest, and the tokens that this may take."""

_SESSIONS_READ, _MOST_WORKED, _MOST_SHOWN = 20, 4, 6
_TOKENS_OWN, _TOKENS_LATEST, _TOKENS_WORKED, _TOKENS_TALKED = 700, 480, 250, 90
_RULES_SHARE, _STATE_SHARE = 0.7, 0.25


def briefing(
    view: View, request: ContextRequest, known: Known, room: int, counter: TokenCounter
) -> dict[SectionName, Section]:
    """The rules are sure of most of the room, and also get what the sessions leave."""
    rules = MemoryReader(view, known, counter).standing()
    left = room - _rules(rules, int(room * _RULES_SHARE), counter).tokens
    found: list[_Shown] = []
    if view.whole_sessions and "summaries" not in request.without:
        own = view.session(request.session_id)
        found = [(own, view.digest(own), _TOKENS_OWN)] if own else _last_sessions(view)
    state = Section()
    if found and _says_more(view, *found[0][:2]):
        earlier = request.session_id is None
        state = state_section(view, found[0][0], known, int(left * _STATE_SHARE), counter, earlier=earlier)
    past = framed("summaries", [_line(view, *each, counter) for each in found], left - state.tokens, counter)
    standing = _rules(rules, room - past.tokens - state.tokens, counter)
    view.notices.extend(line.text for line in standing.lines if line.kind == "note")
    return {"memories": standing, "summaries": past, "state": state}


def _rules(rules: list[Line], room: int, counter: TokenCounter) -> Section:
    """If some do not fit, a last line counts them."""
    section, missing = framed("memories", rules, room, counter), 0
    while missing < (missing := len(rules) - sum(line.kind != "note" for line in section.lines)):
        note = Line("note", "rules", "", f"{missing} more standing rules did not fit here.", (2,))
        section = framed("memories", [note, *(line for line in section.lines if line.kind != "note")], room, counter)
    return section


def _last_sessions(view: View) -> list[_Shown]:
    """The most wanted come first. Quick questions take only the places that work leaves."""
    worked, talked, slight = list[_Shown](), list[_Shown](), list[_Shown]()
    among = view.scope.sessions if view.scope else None
    for session in sessions.latest(view.connection, view.user_pk or 0, among, _SESSIONS_READ, view.project):
        # A chat of no project is not this project's work, and a subagent's session has no request of the user's.
        found = view.digest(session) if view.project in (None, session.project) else Digest()
        if not any(each.asked for each in found.exchanges):
            continue
        if found.files or found.to_do or len(found.exchanges) > 2:
            worked.append((session, found, _TOKENS_WORKED if worked else _TOKENS_LATEST))
        else:
            says_much = len(terms(" ".join(each.asked for each in found.exchanges))) > 2
            (talked if says_much else slight).append((session, found, _TOKENS_TALKED if talked else _TOKENS_WORKED))
        if len(worked) == _MOST_WORKED:
            break
    return [*worked, *talked][:_MOST_SHOWN] or slight[:1]


def _says_more(view: View, session: Row[Any], found: Digest) -> bool:
    """True if the task state holds more than the hooks have copied into it from the digest."""
    state = view.state(session.pk, None)
    notes = [state.goal, state.next_action, *state.plan, *state.errors, *state.constraints, *state.facts]
    return any(note and note not in found.to_do for note in notes)


def _line(view: View, session: Row[Any], found: Digest, tokens: int, counter: TokenCounter) -> Line:
    last = session.last_message_at or session.created_at
    title = f", {to_json(view.scrubbed(session.title)[:80])}" if session.title else ""
    label = f"[{view.day(last)}, session {to_json(session.id)}{title}]\n"
    text = quoted(as_text(found, tokens, counter, session.project))
    return Line("summary", digest(text), label, text, (2, last), session_id=session.id)


_SUMMARY_TOKENS = 250


class TimelineRequest(Filters):
    project: ProjectName | None = None
    newest_first: bool = False
    limit: int = 100
    cursor: str | None = None


def timeline(view: View, request: TimelineRequest) -> Page[TimelineEntry]:
    check_page(request.limit, request.cursor)
    view = replace(view, project=request.project, filters=request)
    if (scope := view.scope) is None:
        return Page(items=[])
    found = history.sessions_in(view.connection, scope.user_pk, request)
    found = [each for each in found if scope.sessions is None or each.pk in scope.sessions]
    if request.newest_first:
        found.sort(key=lambda each: (each.last, each.pk), reverse=True)
    end = (start := int(request.cursor or 0)) + request.limit
    entries = []
    for each in found[start:end]:
        within = {"first_message_at": each.first, "last_message_at": each.last, "messages": each.size}
        summary = as_text(view.digest(each, each.from_seq, each.to_seq), _SUMMARY_TOKENS, token_counter(), each.project)
        entries.append(TimelineEntry(**dict(view.titled(each)) | within, summary=summary))
    return Page(items=entries, next_cursor=str(end) if end < len(found) else None)
