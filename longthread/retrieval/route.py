"""Routes an input: what kind of turn it is, and so how many tokens each section is offered."""

from collections.abc import Sequence
from datetime import timedelta

from longthread.language.prose import is_courtesy, is_go_ahead, is_pleasantry
from longthread.records.context import Plan, Route
from longthread.records.messages import StoredMessage
from longthread.retrieval.rewrite import Query

_PAUSE = timedelta(hours=1)
_SHORT_WINDOW, _LONG_WINDOW, _LONG_WINDOW_SHARE = 1000, 8000, 0.375
_MEMORY_SHARE = 0.04
_SUMMARY_SHARES: dict[Plan, float] = {
    "acknowledge": 0.01, "carry_on": 0.08, "pick_up": 0.03, "reach_back": 0.01, "sum_up": 0.02,
}  # fmt: skip
_OPENING_TOKENS = 260  # the session's opening, in its frame


def is_live(query: Query, recent: Sequence[StoredMessage]) -> bool:
    """The conversation is under way: its last turn is fresh, or the input leans on it."""
    leans = query.subject is not None or query.idle or query.chance_of("follow_up", "resume") > 0.5
    return bool(recent) and (leans or query.now - recent[0].created_at < _PAUSE)


def route(query: Query, recent: Sequence[StoredMessage], room: int) -> Route:
    """`recent` is the session's last few turns, newest first."""
    plan, reason = _plan(query, recent)
    long_window = is_live(query, recent) and plan != "acknowledge"
    window = max(int(room * _LONG_WINDOW_SHARE), _LONG_WINDOW) if long_window else _SHORT_WINDOW
    summaries = max(int(room * _SUMMARY_SHARES[plan]), min(_OPENING_TOKENS, room // (5 if plan == "carry_on" else 12)))
    shares = {
        "memories": max(int(room * _MEMORY_SHARE), min(room // 6, 1000) if plan == "carry_on" else 0),
        "summaries": summaries,
        "window": min(window, room) if recent else 0,
        "recall": 0 if query.idle and plan != "pick_up" else room,
    }
    return Route(plan=plan, reason=reason, shares=shares)


def _plan(query: Query, recent: Sequence[StoredMessage]) -> tuple[Plan, str]:
    if is_courtesy(query.gist):
        return "acknowledge", "the input is only thanks or a greeting"
    if query.only_a_time:
        return "reach_back", "the input asks what was said in a period"
    begun = len(recent) > 4 or any(turn.role == "user" and not is_pleasantry(turn.text) for turn in recent)
    if not begun and (is_go_ahead(query.gist) or query.chance_of("resume", "resume_subject") > 0.5):
        return "pick_up", "the input takes up an earlier conversation"
    if query.chance_of("overview") > 0.5:
        return "sum_up", "the input asks for an overview"
    if not is_live(query, recent):
        return "reach_back", "no conversation is under way"
    if query.chance_of("fact", "many") > 0.5 and not query.idle:
        return "reach_back", "the input asks about the past"
    return "carry_on", "the input continues the conversation"
