"""Reads a user's turns for what lasts and for requests to forget, and passes over what is not said in earnest.

Precision comes first: what is missed here is still in the history, while a wrong memory misleads every later context.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, NamedTuple

from longthread.language.facts.asserting import asks_to_pretend, is_asserted, is_reminder, is_worry
from longthread.language.facts.clauses import Clause, clauses
from longthread.language.facts.conditions import condition_of
from longthread.language.facts.profile import profile_fields
from longthread.language.facts.verdicts import Verdict, verdicts
from longthread.language.facts.weights import Embed

Kind = Literal["fact", "preference", "instruction"]

SCENE_TURNS = 20
"""A role-play that nobody ends is taken to last this many of the user's turns."""
_SURE, _WORTH_COMPARING = 0.75, 0.25
_SURE_IF_PLAIN = 0.5  # it gives a name, a home or an occupation in so many words
_HINT = 0.005
_FORGETS, _SCENE, _EARNEST, _HANDS_OVER, _ANNOUNCES = 0.5, 0.35, 0.3, 0.3, 0.7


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
    """Or else it may be a passing remark, which is no memory but may still change one."""


class ForgetWords(NamedTuple):
    start: int
    end: int
    names_subject: bool


@dataclass
class Reading:
    own: list[Clause] = field(default_factory=list)
    """The clauses in which the user speaks as themselves."""
    statements: list[Statement] = field(default_factory=list)
    forgets: list[ForgetWords] = field(default_factory=list)
    acting: int = 0
    """For this many turns more, the user does not speak as themselves."""


def readings(turns: Sequence[str], embed: Embed | None = None, acting: int = 0) -> Iterator[Reading]:
    """One for each of a user's successive turns in a session."""
    cut = [clauses(text) for text in turns]
    texts = [text[start:end] for text, each in zip(turns, cut, strict=True) for start, end, _ in each]
    judged = iter(verdicts([clause.plain for each in cut for clause in each], texts, embed))
    for text, each in zip(turns, cut, strict=True):
        own, acting = _in_earnest(list(zip(each, islice(judged, len(each)), strict=True)), text, acting)
        reading = Reading([clause for clause, _ in own], acting=acting)
        for clause, verdict in own:
            if _forgets(clause, verdict):
                reading.forgets.append(ForgetWords(clause.start, clause.end, verdict.forget > verdict.forget_last))
            elif verdict.lasting >= _WORTH_COMPARING:
                reading.statements.append(_statement(text, clause, verdict))
        yield reading


def acting_after(turns: Sequence[str], embed: Embed | None) -> int:
    """What `readings` needs to know of the turns before its own. Only those from a hint of a role-play on matter."""
    hints = (at for at, text in enumerate(turns) if any(each.scene >= _HINT for each in _by_wording(text)))
    first = min(next(hints, len(turns)), len(turns) - 1)
    return [0, *(each.acting for each in readings(turns[first:], embed))][-1]


def is_personal(statement: str) -> bool:
    """It is about the person, and not about how the work at hand is done."""
    found = _by_wording(statement)
    return sum(each.fact + each.preference - each.project - each.instruction for each in found) > 0


def _by_wording(text: str) -> list[Verdict]:
    plains = [clause.plain for clause in clauses(text)]
    return verdicts(plains, plains, None)


def _forgets(clause: Clause, verdict: Verdict) -> bool:
    return verdict.forget + verdict.forget_last >= _FORGETS and not (
        is_reminder(clause.plain) or is_worry(clause.plain)
    )


def _in_earnest(
    judged: list[tuple[Clause, Verdict]], text: str, acting: int
) -> tuple[list[tuple[Clause, Verdict]], int]:
    own: list[tuple[Clause, Verdict]] = []
    for at, (clause, verdict) in enumerate(judged):
        if verdict.earnest >= _EARNEST and verdict.earnest > verdict.scene and acting:
            acting = 0
        elif verdict.scene >= _SCENE or (asks_to_pretend(clause.plain) and not _forgets(clause, verdict)):
            acting = SCENE_TURNS + 1
        elif verdict.scene + verdict.handover + verdict.disown >= max(_HANDS_OVER, verdict.lasting):
            is_last = at == len(judged) - 1 and not text[clause.end :].strip()
            if verdict.disown > verdict.handover or is_last:
                own = []
            if verdict.disown <= verdict.handover:
                # If nothing follows, the text that it announces is the next turn.
                return own, max(acting - 1, int(is_last and at == 0 and verdict.handover >= _ANNOUNCES))
        elif not acting:
            own.append((clause, verdict))
    return own, max(acting - 1, 0)


def _statement(source: str, clause: Clause, verdict: Verdict) -> Statement:
    kinds: dict[Kind, float] = {
        "fact": verdict.fact + verdict.project,
        "preference": verdict.preference,
        "instruction": verdict.instruction,
    }
    kind, text = max(kinds, key=kinds.__getitem__), source[clause.start : clause.end]
    condition = condition_of(text) if kind == "instruction" else None
    least = _SURE_IF_PLAIN if profile_fields(clause.plain).keys() - {"project"} else _SURE
    sure = verdict.lasting >= least and is_asserted(clause.plain, kind)
    return Statement(kind, clause.start, clause.end, text, condition, sure)
