"""Cuts an English sentence into clauses and keeps the lasting ones."""

import re
from collections.abc import Iterator

from longthread.language.facts import english_rules as rules
from longthread.language.facts.english_rules import either
from longthread.language.facts.statement import Claim, Kind

_FILLER = either("""
    and but so also well oh ok okay yes yeah yep no nah hi hello hey thanks actually anyway plus btw fyi lol haha
    honestly personally by_the_way unfortunately cause because since(?=_i) yup nope ohh+ given_that considering_that
    for_context for_the_record just_so_you_know as_you_know these_days nowadays lately recently currently now
    last_(?:week|month|year) (?:please_)?(?:remember|note|keep_in_mind)(?:_that)?(?!_to)
""")
_OPENING = re.compile(rf"(?:{_FILLER}[,!]? +)*", re.IGNORECASE)
_ASKING = (
    r"(?:(?:what|how|why|where|which|who|when)(?:'s| "
    r"(?:is|are|do|does|did|can|could|should|would|will|about|if|\w+ (?:do|should|can|would|are)))"
    r"|(?:can|could|should|would|will|do|does|did|is|are|am|was|have) (?:i|you|we|it|that|this|there|someone|anyone)"
    r"|any (?:tips|ideas|advice|suggestions|\w+ations))\b"
)
_QUESTION = re.compile(_ASKING, re.IGNORECASE)
_REQUEST = either("please help_me give_me tell_me show_me suggest recommend always never")
_SUBJECT = rf"(?:(?:i|im|ive|we|it|you|they|he|she|there)\b|{_ASKING}|{_REQUEST})"
_JOINT = either("and but so because since although though as")
_BOUNDARY = re.compile(
    rf"(?:(?<!\d),|,(?!\d)|;| [-–]|[—–]) ?(?:{_JOINT} |especially since |considering (?:that )?|given (?:that )?)?"
    rf"(?!who(?:'s| is) )"
    rf"(?=(?:now |also |then )?(?:{_SUBJECT}|my\b))"
    rf"|(?:, {either('but so')} |; )| (?:and|but|so|because) "
    rf"(?=(?:now )?(?:{_SUBJECT}|my \w+(?:'s \w+)? (?:is|are)\b))",
    re.IGNORECASE,
)
# Whatever follows these in a sentence is supposed, wished, denied or somebody else's words.
_UNASSERTED = re.compile(
    r"\b"
    + either("""
        if unless whether suppose supposing imagine assuming hypothetically wish maybe perhaps someday one_day dreamt
        dreamed said says say saying told tells wrote writes claims? claimed thinks asked heard according_to not_true
        for_example for_instance e\\.g in_(?:the|my|this)_(?:story|game|novel|dream)
    """),
    re.IGNORECASE,
)
_PASSING = re.compile(
    r"\b"
    + either("""
        today tonight tomorrow right_now rn at_the_moment for_now
        this_(?:morning|afternoon|evening|time|once|one|weekend) just_once yet
    """),
    re.IGNORECASE,
)
_COORDINATED = re.compile(
    r"(?:\b(?:and|but|so|also)|[,;]) $", re.IGNORECASE
)  # after a dash comes an aside, not an order
_FORMULA = re.compile(r"\w\(\w[^)]{0,12}\) ?=")
_DANGLING = re.compile(r"(?:[:,]|\b(?:like|that|this|to|the|a)|\b(?-i:what|where|who|when|which)(?: again)?\.?)$", re.I)
_OWN_PLAN = re.compile(r"\b(?:i|we)(?:'ll|'m| will| am)\b", re.IGNORECASE)
_LEADING_PHRASE = re.compile(
    r"(?:when|whenever|if|unless|while|before|after|every|each|any|for|in|from|going|moving|by|henceforth)\b", re.I
)
_TRAILING_QUESTION = re.compile(rf"(?:,? (?:and|so|but)|,) {_ASKING}", re.IGNORECASE)


def claims(sentence: str) -> Iterator[Claim]:
    if instruction := _instruction(sentence, 0):
        yield instruction
        return
    doubt = _UNASSERTED.search(sentence)
    clauses = _clauses(sentence)
    for number, (start, end) in enumerate(clauses):
        if doubt and doubt.start() < start:
            return
        if number and _COORDINATED.search(sentence, 0, start) and (instruction := _instruction(sentence, start)):
            yield instruction
            return
        clause = sentence[start:end]
        if (
            _QUESTION.match(clause)
            or "?" in clause
            or (sentence.endswith("?") and not _asks_later(sentence, clauses, end))
        ):
            return
        if kind := _kind(clause):
            yield Claim(kind, start, end)


def _past_opening(sentence: str, start: int) -> int:
    opening = _OPENING.match(sentence, start)
    return opening.end() if opening else start


def _clauses(sentence: str) -> list[tuple[int, int]]:
    spans = []
    start = _past_opening(sentence, 0)
    for boundary in _BOUNDARY.finditer(sentence):
        if boundary.start() > start:
            spans.append((start, boundary.start()))
            start = _past_opening(sentence, boundary.end())
    return [*spans, (start, len(sentence.rstrip("; ")))]


def _asks_later(sentence: str, clauses: list[tuple[int, int]], position: int) -> bool:
    """Whether a later clause accounts for the sentence's question mark."""
    return any(start > position and _QUESTION.match(sentence, start) for start, _ in clauses)


def _kind(clause: str) -> Kind | None:
    if _PASSING.search(clause) or _DANGLING.search(clause) or _FORMULA.search(clause):
        return None
    if rules.PREFERENCE.match(clause):
        return "preference"
    return "fact" if rules.FACT.match(clause) else None


def _instruction(sentence: str, start: int) -> Claim | None:
    """The standing order that starts here, perhaps after phrases such as "from now on," or "when I ask for code,"."""
    start = _past_opening(sentence, start)
    for verb in _possible_verbs(sentence, start):
        question = _TRAILING_QUESTION.search(sentence, verb + 1)
        end = question.start() if question else len(sentence.rstrip("; "))
        said = sentence[start:end]
        standing = rules.STANDING.search(said) or rules.RECURRING.search(said)
        if not (rules.STANDING_ORDER.match(sentence, verb) or (standing and rules.ORDER.match(sentence, verb))):
            continue
        asked = said.endswith("?") and not re.match(r"(?:can|could|would) you\b", sentence[verb:], re.IGNORECASE)
        if asked or (_OWN_PLAN.search(sentence, start, verb) and not rules.CONDITION.match(said)):
            return None
        if re.search(r"\b(?:for now|this time|today)\b", said, re.IGNORECASE):
            return None
        return Claim("instruction", start, end, _condition(sentence, start, verb, end))
    return None


def _possible_verbs(sentence: str, start: int) -> Iterator[int]:
    yield start
    if _LEADING_PHRASE.match(sentence, start):
        for pause in re.finditer(r", | (?=(?:always|never|please) )|(?<=now on) |(?<=forward) ", sentence[start:]):
            before = sentence[start : start + pause.start()]
            if not re.search(
                r"\b(?:i|we|they|he|she|it|to|should|would|will)$|\b(?:said|says|told)\b", before, re.IGNORECASE
            ):
                yield start + pause.end()


def _condition(sentence: str, start: int, verb: int, end: int) -> tuple[int, int] | None:
    opening = rules.CONDITION.search(sentence, start, end)
    first = opening.start() if opening else None
    if first is None or first > verb:
        standing = rules.STANDING.match(sentence, start)
        scope = re.compile(r"(?:,? )?((?:for|in) )", re.IGNORECASE).match(
            sentence, standing.end() if standing else start, verb
        )
        first = scope.start(1) if scope else first
    if first is None:
        return None
    return first, first + len(sentence[first : verb if first < verb else end].rstrip(" ,.!?"))
