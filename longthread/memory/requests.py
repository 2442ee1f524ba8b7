"""Recognises a request that the assistant forget something. Hiding is a loss, so any doubt means that it is none."""

from typing import Literal, NamedTuple

from longthread.memory.grammar import has, opens, pattern


class ForgetRequest(NamedTuple):
    start: int
    end: int
    about: Literal["subject", "last", "everything"]
    subject: tuple[int, int]
    """Where the words that name its subject stand, as "my salary" does in "Please forget my salary"."""


def forget_request(clause: str, start: int = 0, rest: str = "") -> ForgetRequest | None:
    """The request in a clause that stands at `start` in its turn. `rest` is whatever else the turn says.

    Words that name the assistant's memory always count. "Forget" alone is also how people drop a subject or an
    approach, so it counts only where the turn does not move on to something else.
    """
    words = clause.replace("’", "'")
    found = pattern("forget_plainly", words).search(words)
    if not found and (found := pattern("forget", words).search(words)):
        after = f"{words[found.end() :]} {rest}"
        is_private = has("private", found[0]) and not has("drops_it", after)
        if has("of_the_work", found[0]) or not (is_private or _adds_nothing(after)):
            return None
    if not found or has("forgets_nothing", words):
        return None
    group = found.lastindex or 0
    subject = found[group] if group else ""
    span = (start + found.start(group), start + found.end(group))
    about: Literal["subject", "last", "everything"] = "subject"
    if not subject or opens("just_said", subject):
        about = "last"
    elif opens("all_of_it", subject):
        about = "everything"
    return ForgetRequest(start, start + len(clause), about, span)


def _adds_nothing(words: str) -> bool:
    return not any(map(str.isalpha, pattern("courtesy", words).sub("", words)))
