"""A client goes on resending a message that was erased here. It must not be stored again. No I/O.

Nothing is kept of an erased message, not even a hash. It is known by the gap that it left in the session's numbers.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from longthread.proxy.resent import MessageMark


def in_gaps(sent: Sequence[MessageMark], stored: dict[int, MessageMark], last_seq: int) -> set[int]:
    """The places in `sent` of unknown messages that stand where the session has a gap. `stored` is by seq."""
    known = {mark.fingerprint for mark in stored.values()}
    # By the fingerprints on its two sides, how many messages a gap can hold. None is the start or the end.
    gaps: defaultdict[tuple[str | None, str | None], int] = defaultdict(int)
    sides = [(0, None), *((seq, mark.fingerprint) for seq, mark in stored.items()), (last_seq + 1, None)]
    for (start, before), (end, after) in pairwise(sides if stored else ()):
        gaps[before, after] = max(gaps[before, after], end - start - 1)
    found: set[int] = set()
    shared = [(at, mark.fingerprint) for at, mark in enumerate(sent) if mark.fingerprint in known]
    for (start, before), (end, after) in pairwise([(-1, None), *shared, (len(sent), None)]):
        between = range(start + 1, end)
        if after is None:  # what follows the last answer is the request's own turn
            answers = [at for at in between[:-1][: gaps[before, after]] if sent[at].role == "assistant"]
            between = range(start + 1, answers[-1] + 1) if answers else range(0)
        if len(between) <= gaps[before, after]:
            found.update(between)
    return found
