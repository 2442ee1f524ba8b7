"""Rank an agent's sessions, where tool traffic drowns the talk that holds the reasons.

The ranker was fitted on chats. Here a few plain signals do better: who speaks, and how well the passage, the turns
around it and its session match. So an error that was met before brings the words that closed its exchange.
docs/evaluation.md says how the weights were chosen.
"""

from dataclasses import replace

import numpy as np

from longthread.retrieval import cues
from longthread.retrieval.candidates import Pool
from longthread.retrieval.features import likeness
from longthread.retrieval.rank import Ranking
from longthread.retrieval.rewrite import Query
from longthread.retrieval.table import Column, best_few
from longthread.store.catalogue import ROLES

_LEAST_TRAFFIC = 0.15  # of the candidates
_REACH, _BACKGROUND = np.array([15]), 100
_SAME_WORDS, _RIVAL_WORDS, _CLEAR_LEAD, _MOST_TERMS = 0.9, 0.8, 1.2, 12


def reranked(ranking: Ranking, pool: Pool, query: Query, session_pk: int | None, *, in_context: bool) -> Ranking:
    """The ranking as it is, unless much of the pool is the tool traffic of other sessions than the one under way."""
    table = pool.table
    earlier = table["session_pk"] != session_pk
    if not table or (table["tool_exchange"] & earlier).mean() < _LEAST_TRAFFIC:
        return ranking
    is_result = np.isin(table["role"], (ROLES["tool"], ROLES["function"]))
    traffic = table.is_bulk | is_result
    keyword = pool.scores("keyword", 0.0)
    keyword /= max(keyword[~traffic].max(initial=0), keyword.max() / 3, 1e-9)  # Above 1, traffic beats all talk.
    by_meaning = (_scaled(pool.scores("dense")) + _scaled(pool.scores("topic"))) / 2
    match = np.minimum((by_meaning + keyword) / 2, 1.2)
    odds, in_session = np.exp(4 * match), table.best_in_session(match).clip(0)
    around = np.log(table.best_by_step(odds)[0] + table.nearby(odds, _REACH)[0]) / 4 + in_session
    size = np.log(table["tokens"] / np.where(table.from_user, 10, 30))
    # An earlier asking of the input says where to look, but is no answer.
    askings = table.from_user & (np.nan_to_num(likeness(pool)) > _SAME_WORDS) & in_context
    score = 2.2 * match + (3.0 * around if in_context else 6.0 * match) + 0.3 * size + 2.5 * size.clip(None, 0)
    score += np.where(traffic, 9.0 * (keyword - 1).clip(0, 1), 2.2 * table.opens_message - 0.7 * table["tool_exchange"])
    score[askings] -= 20
    # Only the best few pieces of traffic count, and none outweighs the best talk, which may hold an error's fix.
    old = np.flatnonzero(traffic & earlier)
    score[old[np.argsort(-score[old], kind="stable")]] -= 1.0 + 1.5 * np.log1p(np.arange(len(old)))
    best_talk = score[talk].max() if (talk := ~traffic & ~askings).any() else score.max()
    score[old] -= max(score[old].max(initial=-np.inf) - best_talk, 0) * in_context
    # The results with the input's words are what is sought if it asks about output, or if no talk has as many.
    wants_output = bool(cues.ABOUT_OUTPUT.search(query.gist))
    results = [at for at in best_few(keyword * is_result, 5 if wants_output else 1) if is_result[at]]
    for rank, at in enumerate(results):
        if keyword[at] >= (_RIVAL_WORDS if wants_output else _CLEAR_LEAD):
            score[at] = max(score[at], best_talk + 0.5 - rank)
    leaders = {*best_few(match * ~askings, 1), *results}
    return replace(
        ranking,
        relevance=score - np.log(table.parts),
        assured=[at for at in leaders if keyword[at] >= _RIVAL_WORDS and not askings[at]],
        reaches_back=_reaches_back(query),
    )


def _scaled(scores: Column) -> Column:
    """About 1 for the best, and 0 for a middling candidate or one with no score."""
    if len(best := np.sort(scores[~np.isnan(scores)])[::-1][:_BACKGROUND]) < 2:
        return np.zeros(len(scores))
    return np.asarray(np.nan_to_num((scores - best[-1]) / max(best[:3].mean() - best[-1], 1e-3)).clip(-1, 2))


def _reaches_back(query: Query) -> float:
    """The probability that a prompt needs earlier sessions, and is no routine step of the one under way.

    Within one project everything is alike, so the matches cannot tell. A prompt that needs the past asks about it, or
    else names its subject at some length.
    """
    asks_back = bool(cues.LOOKS_BACK.search(query.gist)) or bool(query.periods)
    named = np.log1p(min(sum(query.keywords.values()), _MOST_TERMS))
    leans = 4.3 * query.chance_of("follow_up", "resume") + 1.5 * bool(cues.ABOUT_NOW.search(query.gist))
    return float(1 / (1 + np.exp(6.2 - 3.7 * named - 4.0 * asks_back + leans)))
