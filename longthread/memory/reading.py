"""Reads a user's turns for what lasts and for requests to forget, and passes over what is not said in earnest.

Precision comes first: what is missed here is still in the history, while a wrong memory misleads every later context.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from longthread.memory.clauses import Clause, clauses
from longthread.memory.grammar import has, opens, plain
from longthread.memory.requests import ForgetRequest, forget_request
from longthread.memory.statements import Kind, condition_of, is_news, kind_of

SCENE_TURNS = 20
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


@dataclass
class Reading:
    own: list[Clause] = field(default_factory=list)
    """The clauses in which the user speaks as themselves."""
    statements: list[Statement] = field(default_factory=list)
    forgets: list[ForgetRequest] = field(default_factory=list)
    takes_back: bool = False
    """True if the turn withdraws a request to forget that the user's previous turn may have made."""
    acting: int = 0
    """For this many turns more, the user does not speak as themselves."""


def readings(turns: Sequence[str], acting: int = 0) -> Iterator[Reading]:
    """One reading for each of a user's successive turns in a session."""
    for text in turns:
        own, acting = _in_earnest(text, acting)
        reading = Reading(own, acting=acting)
        _read_requests(text, reading)
        reading.statements = list(_statements(text, reading))
        yield reading


def acting_after(turns: Sequence[str]) -> int:
    """What `readings` needs to know of the turns before its own."""
    acting = 0
    for text in turns:
        _, acting = _in_earnest(text, acting)
    return acting


def _in_earnest(text: str, acting: int) -> tuple[list[Clause], int]:
    """The clauses that are no role-play, supposition, joke or another's text, and the turns of acting that are left."""
    own: list[Clause] = []
    for clause in clauses(text):
        words, is_last = plain(clause.plain), not text[clause.end :].strip()
        if acting and has("ends_roleplay", words):
            acting = 0
        elif not acting and forget_request(clause.plain):
            own.append(clause)
        elif has("starts_roleplay", words):
            own, acting = [], SCENE_TURNS + 1
        elif opens("disowns", words) or (is_last and has("points_at_text", words)):
            own = []
        elif has("introduces_quote", words) or opens("speaker", clause.plain):
            return own, max(acting - 1, int(has("announces_text", text[clause.start :][:_LONGEST_WITH_RULES])))
        elif not acting:
            own.append(clause)
    return own, max(acting - 1, 0)


def _read_requests(text: str, reading: Reading) -> None:
    for clause in reading.own:
        if request := forget_request(clause.plain, clause.start, text[clause.end :]):
            reading.forgets.append(request)
        if has("takes_back", clause.plain):
            reading.takes_back = not reading.forgets
            del reading.forgets[-1:]


def _statements(text: str, reading: Reading) -> Iterator[Statement]:
    words = [plain(clause.plain) for clause in reading.own]
    # Rules that come with a persona or a long brief are for that task.
    is_brief = len(text) > _LONGEST_WITH_RULES or any(has("persona", each) for each in words)
    for at, (start, end, clause) in enumerate(reading.own):
        if any(start == request.start for request in reading.forgets):
            continue
        keep = any(opens("keep_next", each) for each in words[:at][-1:])
        keep = keep or any(opens("keep_last", each) for each in words[at + 1 : at + 2])
        kind, quoted = kind_of(clause, told_to_keep=keep), text[start:end]
        if kind == "instruction" and is_brief and not (keep or has("for_good", words[at])):
            continue
        if kind or is_news(clause):
            condition = condition_of(quoted) if kind == "instruction" else None
            yield Statement(kind or "fact", start, end, quoted, condition, sure=kind is not None)
