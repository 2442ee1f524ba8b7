"""Some clients add the time or the open files to their last turn, and resend it without. That is no edit. No I/O."""

from collections import Counter
from collections.abc import Callable, Sequence

from longthread.proxy.resent import MessageMark

_PROBES = 64  # of the request's last user messages


def undecorated(
    sent: Sequence[MessageMark],
    stored: Sequence[MessageMark],
    stored_text: Callable[[int], str],
) -> dict[int, str | None]:
    """By place in `stored`, what became of the user's last turn: the fingerprint that a message has now, or None.

    None is for a message that was all decoration. Only the last turn is looked at, since a client decorates no other.
    """
    end = max((at + 1 for at, mark in enumerate(stored) if mark.role == "user"), default=0)
    start = max((at + 1 for at in range(end) if stored[at].role != "user"), default=0)
    answer = stored[end].fingerprint if end < len(stored) else None
    # The turn is now followed by its answer or, if that never came, by the next turn.
    asked = [at for at in range(len(sent) - 1) if sent[at].role == "user"][-_PROBES:]
    ends = [at for at in reversed(asked) if answer in (None, sent[at + 1].fingerprint)]
    # A shorter turn that the session holds already is that one, whatever it shares with the last.
    unstored = Counter(mark.fingerprint for mark in sent) - Counter(mark.fingerprint for mark in stored)
    for last in ends if answer else ends[:1]:
        changes: dict[int, str | None] = {}
        at = last
        for place in reversed(range(start, end)):
            if at < 0 or sent[at].role != "user":
                changes[place] = None
            elif sent[at].fingerprint == stored[place].fingerprint:
                at -= 1
            elif sent[at].fingerprint in unstored and _is_within(sent[at].text, stored_text(place)):
                changes[place], at = sent[at].fingerprint, at - 1
            else:
                changes[place] = None
        if at < last and (answer or None not in changes.values()):
            # Where the request has a message in place of one, that one was edited. Only what is left out was added.
            whole = at < 0 or sent[at].role != "user"
            return {place: now for place, now in changes.items() if now or whole}
    return {}


def _is_within(plain: str, decorated: str) -> bool:
    """Each line, in order. What was added may be tags that touch the words, but may not lengthen a word."""
    lines = [" ".join(line.split()) for line in plain.splitlines() if line.strip()]
    text, at = " ".join(decorated.split()), 0
    for line in lines:
        while (at := text.find(line, at)) >= 0 and (_in_word(text, at) or _in_word(text, at + len(line))):
            at += 1
        if at < 0:
            return False
        at += len(line)
    return bool(lines) and text != " ".join(lines)


def _in_word(text: str, at: int) -> bool:
    return 0 < at < len(text) and (pair := text[at - 1 : at + 1]).isalnum() and pair.isascii()
