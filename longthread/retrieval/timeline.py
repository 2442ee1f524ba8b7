"""The timeline: the sessions of a period in order, each with its digest."""

from dataclasses import replace

from longthread.language.digests import as_text
from longthread.language.tokens import token_counter
from longthread.records.base import Page, ProjectName
from longthread.records.context import Filters
from longthread.records.sessions import TimelineEntry
from longthread.retrieval.view import View
from longthread.store import history
from longthread.store.paging import check_page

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
