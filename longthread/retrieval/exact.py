"""The exact search: every message that has a text as typed, letter case aside.

SQL passes over the messages that cannot have it. The rest are read one at a time, and count only if the text is there
once they are masked. So it needs no index, and its memory does not grow with the history.
"""

import json
import re
from bisect import insort
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from longthread.errors import refusal
from longthread.language.frames import spans_outside_frames
from longthread.records.context import Passage, SearchRequest, SearchResults
from longthread.records.messages import StoredMessage
from longthread.retrieval.view import View
from longthread.store import history, metadata, sessions
from longthread.store.chunks import ORDINAL_BITS

_MOST_QUERY_CHARS = 1000
_CHARS_BEFORE, _CHARS_AFTER = 100, 160
_LETTERS = re.compile("ss|.", re.IGNORECASE | re.DOTALL)  # In capitals, "ß" is "SS".
_ODD_CASES = {"ss": ("ss", "ß"), "σ": "σς", "i": "İı", "İ".casefold(): "i"}
_CURSOR = re.compile(r"(-?\d{1,18})_(\d{1,18})_(\d{1,18})")
_OPENS_JSON = re.compile(r'\s*[\[{"]')


class _Matcher:
    """In JSON, such as a call's arguments, it also finds the query where that is written with escapes."""

    def __init__(self, query: str) -> None:
        letters = _LETTERS.findall(query)
        as_typed = ("(?:ss|ß)" if letter.casefold() == "ss" else re.escape(letter) for letter in letters)
        self._plain = re.compile("".join(as_typed), re.IGNORECASE)
        self._escaped = re.compile("".join(map(_in_json, letters)), re.IGNORECASE)
        self.like = "".join(map(_like, letters))
        # Where LIKE cannot tell a script's letters apart, the longest run of them is looked for before parsing.
        runs = "".join("%" if _like(each) == "%" or each in "iIİı" else each for each in letters).split("%")
        self.folded = max((run.casefold() for run in runs if not run.isascii()), key=len, default="")

    def find(self, turn: StoredMessage) -> re.Match[str] | None:
        """Our own frames, which a caller may have stored, only repeat other messages."""
        text = turn.text
        is_data = turn.role in ("tool", "function") and _OPENS_JSON.match(text)
        is_json = "\\" in text and (is_data or turn.body.get("tool_calls") or turn.body.get("function_call"))
        patterns = (self._plain, self._escaped) if is_json else (self._plain,)
        found = (pattern.search(text, *span) for span in spans_outside_frames(text) for pattern in patterns)
        return next(filter(None, found), None)


def _in_json(letter: str) -> str:
    forms = {letter, letter.lower(), letter.upper(), *_ODD_CASES.get(letter.casefold(), ())}
    spellings = {json.dumps(form, ensure_ascii=is_ascii)[1:-1] for form in forms for is_ascii in (True, False)}
    spellings |= {"\\/"} if letter == "/" else {f"\\u{ord(letter):04x}"} if letter in "<>&'=" else set()
    return f"(?:{'|'.join(map(re.escape, spellings))})"


def _like(letter: str) -> str:
    """A stored body is JSON, and LIKE knows the case of ASCII alone. So wildcards stand for all that may differ."""
    if letter.casefold() == "ss" or letter in "\"\\/<>&'=()%\ufffd" or letter < " ":
        return "%"
    return "_" if letter in "iI" or (not letter.isascii() and letter.lower() != letter.upper()) else letter


def search_exact(view: View, request: SearchRequest) -> SearchResults:
    if not request.query.strip() or len(request.query) > _MOST_QUERY_CHARS:
        raise refusal("query", f"an exact search takes 1 to {_MOST_QUERY_CHARS:,} characters, and not only white space")
    if request.cursor and not _CURSOR.fullmatch(request.cursor):
        raise refusal("cursor", "must be the next_cursor of an earlier page")
    view, matcher = replace(view, project=request.project, filters=request), _Matcher(request.query)
    after = tuple(map(int, request.cursor.split("_"))) if request.cursor else ()
    months: Counter[str] = Counter()
    first: list[tuple[int, int, int, int]] = []
    for turn in _matches(view, matcher):
        months[turn.created_at.isoformat()[:7]] += 1
        if (place := (round(turn.created_at.timestamp() * 1e6), turn.session_pk, turn.seq)) > after:
            insort(first, (*place, turn.pk))
            del first[request.limit + 1 :]
    results = [passage for *_, pk in first[: request.limit] if (passage := _passage(view, pk, matcher))]
    cursor = "_".join(map(str, first[-2][:3])) if len(first) > request.limit else None
    return SearchResults(
        results=results, total=months.total(), by_month=dict(sorted(months.items())), next_cursor=cursor
    )


def _matches(view: View, matcher: _Matcher) -> Iterator[StoredMessage]:
    if (scope := view.scope) is None:
        return
    admitted = None if scope.pks is None else {pk >> ORDINAL_BITS for pk in scope.pks}
    for turn in history.resembling(view.connection, scope.user_pk, view.filters, matcher.like, matcher.folded):
        if (scope.sessions is None or turn.session_pk in scope.sessions) and (admitted is None or turn.pk in admitted):
            match = matcher.find(turn)
            if match and (view.is_plain_to_see(turn, match.string, match.span()) or _shown(view, turn, matcher)):
                yield turn


def _shown(view: View, turn: StoredMessage, matcher: _Matcher) -> re.Match[str] | None:
    return matcher.find(next(view.texts(turn.session_pk, [turn])))


def _passage(view: View, pk: int, matcher: _Matcher) -> Passage | None:
    """Return None for a message that was deleted a moment ago."""
    if (turn := history.text_by_pk(view.connection, pk)) is None or (match := _shown(view, turn, matcher)) is None:
        return None
    # The passage is the whole words around the match.
    text, start, end = match.string, max(match.start() - _CHARS_BEFORE, 0), match.end() + _CHARS_AFTER
    if start and (space := text.find(" ", start, match.start())) >= 0:
        start = space + 1
    if end < len(text) and (space := text.rfind(" ", match.end(), end)) >= 0:
        end = space
    session = sessions.session_by_pk(view.connection, turn.session_pk)
    project, flat = metadata.of_messages(view.connection, [turn.pk]).get(turn.pk, (None, {}))
    return Passage(
        text=text[start:end],
        user_id=view.user_id,
        session_id=session.id if session else "",
        message_id=turn.id,
        role=turn.role,
        speaker=turn.speaker,
        created_at=turn.created_at,
        start=start,
        end=min(end, len(text)),
        score=1,
        project=project,
        metadata=flat,
    )
