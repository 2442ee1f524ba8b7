"""Name the stage that lost a piece of evidence."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from longthread.evals.cases import Line
from longthread.records.context import Candidate, Outcome

Cause = Literal["never_a_candidate", "ranked_too_low", "deduplicated", "out_of_budget", "cut_in_rendering"]

# In the order of the pipeline: where candidates overlap, the one that came furthest counts.
_CAUSES: list[Cause] = ["never_a_candidate", "ranked_too_low", "deduplicated", "out_of_budget"]
_REACHED: dict[Outcome, int] = {"ranked_too_low": 1, "duplicate": 2, "out_of_budget": 3, "kept": 4, "in_window": 4}


def cause_of_miss(line: Line, candidates: Iterable[Candidate]) -> Cause:
    """The stage at which most of the message's missing text stopped."""
    reached = np.zeros(len(line.text), dtype=np.int8)
    for candidate in candidates:
        if (candidate.session_id, candidate.message_id) == (line.session, line.id):
            span = reached[candidate.start : candidate.end]
            np.maximum(span, _REACHED[candidate.outcome], out=span)
    worded = np.fromiter(map(str.isalnum, line.text), dtype=bool, count=len(line.text))
    stopped = np.bincount(reached[worded], minlength=len(_CAUSES))[: len(_CAUSES)]
    if stopped.any():
        return _CAUSES[int(stopped.argmax())]
    return "cut_in_rendering" if reached.any() else "never_a_candidate"
