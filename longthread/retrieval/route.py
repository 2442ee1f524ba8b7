"""The router: what kind of input this is, and so how the budget is shared out."""

from longthread.records.context import Plan, Route
from longthread.retrieval import cues
from longthread.retrieval.rewrite import Query

# Fractions of the room that the system text and the input leave. Recall takes the rest.
_SHARES: dict[Plan, dict[str, float]] = {
    "acknowledge": {"memories": 0.16, "summaries": 0.04, "window": 0.5},
    "carry_on": {"memories": 0.16, "summaries": 0.2, "window": 0.54},
    "reach_back": {"memories": 0.04, "summaries": 0.02, "window": 0.04},
    "sum_up": {"memories": 0.02, "summaries": 0.05, "window": 0.03},
}
_ACKNOWLEDGE_TOKENS = 3000
_LEAST_WINDOW = 300
_NEARBY, _NEARBY_WHEN_LIVE = 0.7, 0.01


def route(query: Query, room: int, nearby: float | None, *, live: bool = False) -> Route:
    """`nearby` is the share of the candidates' relevance that lies in the recent turns; None without any such turns.

    In a `live` session, a question is likelier to carry on, and a change of plan costs the prompt cache.
    """
    plan, reason = _plan(query, nearby, _NEARBY_WHEN_LIVE if live else _NEARBY)
    if plan == "acknowledge":
        room = min(room, _ACKNOWLEDGE_TOKENS)
    shares = {name: int(room * share) for name, share in _SHARES[plan].items()}
    shares["window"] = 0 if nearby is None else max(shares["window"], min(_LEAST_WINDOW, room // 4))
    shares["recall"] = 0 if plan == "acknowledge" else room - sum(shares.values())
    return Route(plan=plan, reason=reason, shares=shares)


def _plan(query: Query, nearby: float | None, enough: float) -> tuple[Plan, str]:
    if cues.is_courtesy(query.gist):
        return "acknowledge", "the input is only thanks or a greeting"
    if cues.SUMS_UP.search(query.gist):
        return "sum_up", "the input asks for a summary"
    if nearby is None:
        return "reach_back", "there are no recent turns to carry on from"
    if not cues.ASKS.search(query.gist):
        return "carry_on", "the input asks no question"
    if cues.REACHES_BACK.search(query.gist) or query.speakers or any(p.end <= query.now for p in query.periods):
        return "reach_back", "the input asks about the past"
    if query.subject is not None or nearby >= enough:
        return "carry_on", "the input is about the recent turns"
    return "reach_back", "the best matches lie before the recent turns"
