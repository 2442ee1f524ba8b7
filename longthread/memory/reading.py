"""Reads a user's turns for what lasts and for requests to forget, and passes over what is not said in earnest.

Precision comes first: what is missed here is still in the history, while a wrong memory misleads every later context.
"""

import functools
import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from longthread.jobs.queue import Work
from longthread.language.entities import is_ordinary
from longthread.memory.clauses import Clause, clauses
from longthread.memory.grammar import captured, has, matches, opens, pattern, plain
from longthread.records.messages import StoredMessage
from longthread.store import history, sessions
from longthread.store.fairness import paced

Kind = Literal["fact", "preference", "instruction"]

_LONGEST = 300


def gist(statement: str) -> str:
    """The plain words of a statement, without a "remember that" before them."""
    words = plain(statement)
    return next(map(plain, captured(pattern("keep_this", words).match(words))), words)


def kind_of(clause: str, *, told_to_keep: bool = False) -> Kind | None:
    """None unless the clause has the plain form of a self-description or a standing rule, and makes sense alone."""
    words = gist(clause)
    told_to_keep = told_to_keep or words != plain(clause)
    if len(words) > _LONGEST or has("passing", words) or opens("leans_on_context", words):
        return None
    if opens("instruction", words) or (told_to_keep and opens("command", words)):
        return "instruction"
    name = pattern("bare_name", words).match(words)
    if not is_asserted(words, "fact") or (name and is_ordinary(name[1].lower())):
        return None
    if opens("preference", words):
        return "preference"
    is_fact = opens("personal_fact", words) or opens("work_fact", words)
    return "fact" if is_fact or (told_to_keep and opens("has_content", words)) else None


def is_news(clause: str) -> bool:
    """True if the clause may end or alter something that was said before, as "The marathon is off" does."""
    words = plain(clause)
    return len(words) <= _LONGEST and is_asserted(clause, "fact") and has("news", words) and not has("passing", words)


def is_asserted(sentence: str, kind: str) -> bool:
    """False for questions, suppositions and others' words. An instruction may be a question, or have a condition."""
    words = plain(sentence)
    return not has("reported", words) and (kind == "instruction" or not has("doubtful", words))


def is_personal(statement: str, *, loosely: bool = False) -> bool:
    """True if the statement is plainly about the person, or how to speak to them, and so holds in every project.

    `loosely` admits whatever else they say of themselves, such as their tastes and their pay.
    """
    words = gist(statement)
    if has("of_the_work", words):
        return False
    if loosely and any(opens(form, words) for form in ("personal_fact", "preference", "private_subject")):
        return True
    forms = matches("personal_if", words)
    return has("personal", words) or any(has(form, words) if form == "news" else opens(form, words) for form in forms)


def condition_of(instruction: str) -> str | None:
    """The words that limit an instruction, as "when I ask about money" in "Show totals when I ask about money"."""
    found = pattern("condition", instruction).search(instruction.replace("’", "'"))
    return instruction[found.start() : found.end()].strip() if found else None


def key_of(text: str, prefix: str = "said") -> str:
    """The same words get the same key, so saying a thing again does not multiply it."""
    words = " ".join(text.casefold().split()).rstrip(".!。！")
    return f"{prefix}-{hashlib.blake2b(words.encode(), digest_size=8).hexdigest()}"


@functools.lru_cache(maxsize=4096)
def wording(statement: str) -> tuple[str, ...]:
    """It is the same for "I'm a vegan" and "Remember: I am vegan!"."""
    return tuple(word for word in re.findall(r"\w[\w+#]*", gist(statement).casefold()) if word not in ("a", "an"))


@functools.lru_cache(maxsize=4096)
def profile_fields(statement: str) -> dict[str, str]:
    """Any of name, location, occupation and project that the statement gives about the user in so many words."""
    found = {name: captured(match)[0] for name, match in matches("field", gist(statement)).items()}
    return {name: value for name, value in found.items() if value in statement.replace("’", "'")}


_About = Literal["subject", "last", "everything"]

_SCENE_TURNS = 20
"""A role-play that nobody ends is taken to last this many of the user's turns."""
_LONGEST_WITH_RULES = 600  # in a longer turn, "always" and "never" specify the task at hand


@dataclass(frozen=True)
class Statement:
    """A word-for-word quotation: `text == source[start:end]`."""

    kind: Kind
    start: int
    end: int
    text: str
    condition: str | None
    """The words that limit an instruction ("when I ask about money"); None when it always applies."""
    sure: bool
    """False for a piece of news, which is no memory but may change one."""


class ForgetRequest(NamedTuple):
    start: int
    end: int
    about: _About
    subject: tuple[int, int]
    """Where the words that name its subject stand, as "my salary" does in "Please forget my salary"."""


@dataclass
class Reading:
    text: str
    own: list[Clause]
    """The clauses in which the user speaks as themselves."""
    forgets: list[ForgetRequest] = field(default_factory=list)
    takes_back: bool = False
    """True if the turn withdraws a request to forget that the user's previous turn may have made."""

    @cached_property
    def statements(self) -> list[Statement]:
        """They are read on demand, since a context waits for the search for requests."""
        found, words = [], [plain(clause.plain) for clause in self.own]
        # Rules that come with a persona or a long brief are for that task.
        is_brief = len(self.text) > _LONGEST_WITH_RULES or any(has("persona", each) for each in words)
        for at, (start, end, clause) in enumerate(self.own):
            if any(request.start <= start < request.end for request in self.forgets):
                continue
            keep = any(opens("keep_next", each) for each in words[:at][-1:])
            keep = keep or any(opens("keep_last", each) for each in words[at + 1 : at + 2])
            kind, quoted = kind_of(clause, told_to_keep=keep), self.text[start:end]
            if kind == "instruction" and is_brief and not (keep or has("for_good", words[at])):
                continue
            if kind or is_news(clause):
                condition = condition_of(quoted) if kind == "instruction" else None
                found.append(Statement(kind or "fact", start, end, quoted, condition, sure=kind is not None))
        return found


Read = list[tuple[StoredMessage, Reading]]


def read_turns(
    connection: Connection, work: Work, matters: Callable[[Reading], object] = lambda each: each.own
) -> Read:
    """The user's own turns among a job's messages, each with what it says.

    The turns before them are searched for a role-play only if one of these readings `matters`.
    """
    assert work.session_pk is not None
    turns = history.user_texts(connection, work.session_pk, work.first_seq, work.last_seq)
    others = sessions.other_speakers(connection, work.session_pk) if turns else set()
    turns = [turn for turn in turns if turn.speaker not in others]
    read = list(readings([turn.text for turn in turns]))
    if any(map(matters, read)):
        acting = 0
        for turn in history.user_texts_before(connection, work.session_pk, work.first_seq, _SCENE_TURNS):
            _, acting = _in_earnest(turn.text, acting)
        read = list(readings([turn.text for turn in turns], acting)) if acting else read
    return list(zip(turns, read, strict=True))


def readings(turns: Sequence[str], acting: int = 0) -> Iterator[Reading]:
    """One reading for each of a user's successive turns. For `acting` turns more, a role-play goes on."""
    for text in paced(turns):
        own, acting = _in_earnest(text, acting)
        reading = Reading(text, own)
        for clause in own:
            if request := _request(clause, text):
                reading.forgets.append(request)
            if has("takes_back", clause.plain):
                reading.takes_back = not reading.forgets
                del reading.forgets[-1:]
        yield reading


def _in_earnest(text: str, acting: int) -> tuple[list[Clause], int]:
    """The clauses that are no role-play, supposition, joke or another's text, and the turns of acting that are left."""
    own: list[Clause] = []
    for clause in clauses(text):
        words, is_last = plain(clause.plain), not text[clause.end :].strip()
        if acting and has("ends_roleplay", words):
            acting = 0
        elif not acting and _request(clause, text[: clause.end]):
            own.append(clause)
        elif has("starts_roleplay", words):
            own, acting = [], _SCENE_TURNS + 1
        elif opens("disowns", words):  # A denial stands: "I'm not vegan, I was joking."
            own = [each for each in own if has("mark.negative", plain(each.plain))]
        elif is_last and own and has("points_at_text", words):
            own = []
        elif has("introduces_quote", words) or opens("speaker", clause.plain):
            return own, max(acting - 1, int(has("announces_text", text[clause.start :][:_LONGEST_WITH_RULES])))
        elif not acting:
            own.append(clause)
    return own, max(acting - 1, 0)


def _request(clause: Clause, text: str) -> ForgetRequest | None:
    """The request to forget in one clause of a turn. Hiding is a loss, so any doubt means that it is none.

    Words that name the assistant's memory always count. "Forget" alone is also how people drop a subject or an
    approach, so it counts only where the turn does not move on to something else.
    """
    start, end, words = clause
    found = pattern("forget_plainly", words).search(words)
    if not found and (found := pattern("forget", words).search(words)):
        after = f"{words[found.end() :]} {text[end:]}"
        runs_on = after.lstrip().startswith((",", "，")) and not has("in_earnest", found[0])
        is_private = has("private", found[0]) and not (runs_on or has("drops_it", after))
        moves_on = any(map(str.isalpha, pattern("courtesy", after).sub("", after)))
        if has("of_the_work", found[0]) or (moves_on and not is_private):
            return None
    if has("forgets_nothing", words) or not (found or has("forget_it", words)):
        return None
    first, last = (start + at for at in found.span(found.lastindex or 0)) if found else (start, start)
    if found and not opens("just_said", text[first:last]):
        about: _About = "everything" if opens("all_of_it", text[first:last]) else "subject"
        return ForgetRequest(start, end, about, (first, last))
    meant = pattern("regretted", words).search(text.replace("’", "'"), max(start - _LONGEST_WITH_RULES, 0), end)
    if meant and not has("of_the_work", meant[0]):
        return ForgetRequest(min(start, meant.start()), end, "subject", meant.span(meant.lastindex or 0))
    return ForgetRequest(start, end, "last", (first, last)) if found else None
