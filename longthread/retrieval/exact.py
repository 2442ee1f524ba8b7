"""The exact search: every message that has a text as typed, letter case aside.

SQL passes over the messages that cannot have it. The rest are read one at a time, and count only if the text is there
once they are masked. So it needs no index, and its memory does not grow with the history.
"""

import json
import re
from bisect import insort
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from longthread.errors import InvalidInputError
from longthread.language.frames import spans_outside_frames
from longthread.records.context import Passage, SearchRequest, SearchResults
from longthread.records.messages import StoredMessage
from longthread.retrieval.view import View
from longthread.store import history, metadata, sessions
from longthread.store.chunks import ORDINAL_BITS

_MOST_QUERY_CHARS = 1000
_CHARS_BEFORE, _CHARS_AFTER = 100, 160
_LETTERS = re.compile("ss|.", re.IGNORECASE | re.DOTALL)  # In capitals, "ß" is "SS".
_SHARP_S = ("ss", "ß")
_CURSOR = re.compile(r"(-?\d{1,18})_(\d{1,18})_(\d{1,18})")
_OPENS_JSON = re.compile(r'\s*[\[{"]')


class _Matcher:
    """In JSON, such as a call's arguments, it also finds the query where that is written with escapes."""

    def __init__(self, query: str) -> None:
        letters = _LETTERS.findall(query)
        self._plain = re.compile("".join(map(_as_typed, letters)), re.IGNORECASE)
        self._escaped = re.compile("".join(map(_in_json, letters)), re.IGNORECASE)
        self.like = "".join(map(_like, letters))
        self.is_ascii = query.isascii()

    def find(self, turn: StoredMessage) -> re.Match[str] | None:
        """Our own frames, which a caller may have stored, only repeat other messages."""
        text = turn.text
        is_json = "\\" in text and (
            turn.body.get("tool_calls") or turn.body.get("function_call") or _is_data(turn, text)
        )
        patterns = (self._plain, self._escaped) if is_json else (self._plain,)
        found = (pattern.search(text, *span) for span in spans_outside_frames(text) for pattern in patterns)
        return next(filter(None, found), None)


def _is_data(turn: StoredMessage, text: str) -> bool:
    return turn.role in ("tool", "function") and bool(_OPENS_JSON.match(text))


def _as_typed(letter: str) -> str:
    return "(?:ss|ß)" if letter.lower() in _SHARP_S else re.escape(letter)


def _in_json(letter: str) -> str:
    if letter.isascii() and letter.isalnum() and len(letter) == 1:
        return letter
    forms = {letter, letter.lower(), letter.upper(), *(_SHARP_S if letter.lower() in _SHARP_S else ())}
    spellings = {json.dumps(form, ensure_ascii=is_ascii)[1:-1] for form in forms for is_ascii in (True, False)}
    spellings |= {"\\/"} if letter == "/" else {f"\\u{ord(letter):04x}"} if letter in "<>&'=" else set()
    return f"(?:{'|'.join(map(re.escape, spellings))})"


def _like(letter: str) -> str:
    """A stored body is JSON, and LIKE knows the case of ASCII alone. So wildcards stand for all that may differ."""
    if letter.lower() in _SHARP_S or letter in "\"\\/<>&'=()%\ufffd" or letter < " ":
        return "%"
    return "_" if letter in "iI" or (not letter.isascii() and letter.lower() != letter.upper()) else letter


def search_exact(view: View, request: SearchRequest) -> SearchResults:
    if not request.query.strip() or len(request.query) > _MOST_QUERY_CHARS:
        cause = f"query: an exact search takes 1 to {_MOST_QUERY_CHARS:,} characters, and not only white space"
        raise InvalidInputError(cause, field="query")
    if request.cursor and not _CURSOR.fullmatch(request.cursor):
        raise InvalidInputError("cursor: must be the next_cursor of an earlier page", field="cursor")
    view = replace(view, project=request.project, filters=request)
    after = tuple(map(int, request.cursor.split("_"))) if request.cursor else ()
    total = 0
    first: list[tuple[tuple[int, int, int], StoredMessage, int, str]] = []
    for turn, match in _matches(view, _Matcher(request.query)):
        total += 1
        place = (round(turn.created_at.timestamp() * 1e6), turn.session_pk, turn.seq)
        if place > after and (len(first) <= request.limit or place < first[-1][0]):
            labels = {"role": turn.role, "name": turn.body.get("name")}
            insort(first, (place, replace(turn, body=labels), *_excerpt(match)), key=lambda each: each[0])
            del first[request.limit + 1 :]
    results = [_passage(view, *each[1:]) for each in first[: request.limit]]
    cursor = "_".join(map(str, first[-2][0])) if len(first) > request.limit else None
    return SearchResults(results=results, total=total, next_cursor=cursor)


def _matches(view: View, matcher: _Matcher) -> Iterator[tuple[StoredMessage, re.Match[str]]]:
    if (scope := view.scope) is None:
        return
    admitted = None if scope.pks is None else {pk >> ORDINAL_BITS for pk in scope.pks}
    stored = history.resembling(
        view.connection, scope.user_pk, view.filters, matcher.like, escapes=not matcher.is_ascii
    )
    for session_pk, turns in groupby(stored, lambda turn: turn.session_pk):
        if scope.sessions is None or session_pk in scope.sessions:
            likely = (turn for turn in turns if (admitted is None or turn.pk in admitted) and matcher.find(turn))
            yield from ((turn, match) for turn in view.texts(session_pk, likely) if (match := matcher.find(turn)))


def _excerpt(match: re.Match[str]) -> tuple[int, str]:
    """Return the start and the text of the whole words around a match."""
    text, start, end = match.string, max(match.start() - _CHARS_BEFORE, 0), match.end() + _CHARS_AFTER
    if start and (space := text.find(" ", start, match.start())) >= 0:
        start = space + 1
    if end < len(text) and (space := text.rfind(" ", match.end(), end)) >= 0:
        end = space
    return start, text[start:end]


def _passage(view: View, turn: StoredMessage, start: int, text: str) -> Passage:
    session = sessions.session_by_pk(view.connection, turn.session_pk)
    project, flat = metadata.of_messages(view.connection, [turn.pk]).get(turn.pk, (None, {}))
    return Passage(
        text=text,
        user_id=view.user_id,
        session_id=session.id if session else "",
        message_id=turn.id,
        role=turn.role,
        speaker=turn.speaker,
        created_at=turn.created_at,
        start=start,
        end=start + len(text),
        score=1,
        project=project,
        metadata=flat,
    )
