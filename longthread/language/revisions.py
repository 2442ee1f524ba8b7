"""Finds the values in a run of sentences that a later sentence changes.

It errs towards finding one, because what a summary leaves out is still in the history.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from longthread.language.terms import CJK, terms

LEFT_OUT = "[…]"

_CHANGE = re.compile(
    r"\b(?:actually|instead|rather than|chang(?:e|ed|ing)|switch(?:ed|ing)?|mov(?:e|ed|ing)|renamed?|correction"
    r"|make (?:it|that)|scratch that|i meant|no longer|after all|(?:is|are|it's) now|now (?:is|at|on)|rescheduled?"
    r"|postponed?|pushed|raised?|lower(?:ed)?|increased?|reduced?|bump(?:ed)?|cut|updated?)\b"
    r"|改[成为到用在]|换[成到]|搬[到去]|更正|说错|其实|推迟|提前|延期|调整|[提涨降加减][高低]?到|不再|现在是",
    re.IGNORECASE,
)
_GIVEN_UP = re.compile(
    r"(?:\b(?:instead of|rather than|no longer)|, not|\b(?:chang|switch|mov|renam)\w*(?: \w+){0,3} from)"
    r" (?:(?:the|an?|on|in|at|use|using) )*(?P<value>[$€£]?\w+(?:[.:,-]\w+)*)"
    rf"|(?:不再?用|不是|不去|从) ?(?P<han>[A-Za-z\d][\w.:-]*?(?![A-Za-z\d.:-])|[{CJK}]{{2,4}}?(?=[了改换搬]|，[而是]))",
    re.IGNORECASE,
)
_MONTH = "(?:January|February|March|April|May|June|July|August|September|October|November|December)"
_VALUE = re.compile(
    rf"(?P<day>\b(?i:(?:mon|tues|wednes|thurs|fri|satur|sun)day)\b|\b\d\d?(?:st|nd|rd|th)? (?:of )?{_MONTH}\b"
    rf"|\b{_MONTH}(?: \d\d?(?:st|nd|rd|th)?)?\b|\d{{4}}-\d\d-\d\d"
    r"|(?:周|星期)[一二三四五六日天]|[\d一二三四五六七八九十]{1,2}月(?:[\d一二三四五六七八九十]{1,3}[日号])?)"
    r"|(?P<time>\d\d?(?::\d\d)? ?[ap]m\b|\d\d?:\d\d|[\d一二两三四五六七八九十]{1,2}点半?)"
    r"|(?P<number>(?<![A-Za-z\d:/#])\d+(?:[.,]\d+)*[k万千]?|[一二两三四五六七八九十]+[百千万]"
    r"|\b(?:two|three|four|five|six|seven|eight|nine|ten|twelve)\b)"
    rf"|(?P<name>(?:(?<=[\w,] )|(?<=[{CJK}]))[A-Z][A-Za-z\d]+(?: [A-Z][a-z]+)*)"
)
_CLAUSE_END = re.compile(r"[,;] |[，；]| and | but ")
_REACH = 4  # how many sentences back a correction that names no subject may point


@dataclass(frozen=True)
class _Clause:
    sentence: int
    values: dict[str, str]
    """The kind of each."""
    subject: frozenset[str]
    words: frozenset[str]

    def of_kind(self, kind: str) -> set[str]:
        return {value for value, its in self.values.items() if its == kind}


@dataclass
class Revised:
    text: str
    """With LEFT_OUT for each value that was changed later. Empty if the sentence as a whole was overruled."""
    corrects: bool = False
    """It changes one of the sentences before it."""
    announces: bool = False
    """It says that it changes a value, which may lie before these sentences."""
    stale: set[str] = field(default_factory=set)


def revised(sentences: Sequence[str], *, adjacent: bool) -> list[Revised]:
    """`adjacent` says that these follow one another in a conversation, and are no selection from one."""
    result = [Revised(each) for each in sentences]
    earlier: list[_Clause] = []
    for at, sentence in enumerate(sentences):
        own = [_clause(at, each) for each in _CLAUSE_END.split(sentence)]
        if not sentence.endswith(("?", "？")) or _CHANGE.search(sentence):
            result[at].announces = bool(_CHANGE.search(sentence) and any(each.values for each in own))
            for place, value in _changed(sentence, own, earlier, sentences, adjacent):
                result[at].corrects = True
                if value is None:
                    result[place].text = ""
                else:
                    result[place].stale.add(value)
        earlier += own
    for each in result:
        for value in sorted(each.stale, key=len, reverse=True):
            each.text = _whole(value).sub(LEFT_OUT, each.text)
    return result


def _clause(sentence: int, text: str) -> _Clause:
    values = {found[0]: str(found.lastgroup) for found in _VALUE.finditer(text)}
    plain = _CHANGE.sub(" ", text)
    return _Clause(sentence, values, _topic(_VALUE.sub(" ", plain)), _topic(plain))


def _topic(text: str) -> frozenset[str]:
    return frozenset(term for term in terms(text) if len(term) > 1) - {"let", "ok", "okay", "pleas", "sorri", "wait"}


def _whole(value: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![A-Za-z\d])(?<!\d[.,:]){re.escape(value)}(?![A-Za-z\d]|[.,:]\d)")


def _changed(
    sentence: str, own: Sequence[_Clause], earlier: Sequence[_Clause], sentences: Sequence[str], adjacent: bool
) -> Iterator[tuple[int, str | None]]:
    """Each earlier sentence that this one changes, with the value that no longer holds, or None for all of it."""
    announced, at = bool(_CHANGE.search(sentence)), own[0].sentence
    named = {found["value"] or found["han"] for found in _GIVEN_UP.finditer(sentence)} if announced or adjacent else ()
    for value in filter(terms, named):
        yield from ((place, value) for place in range(at) if _whole(value).search(sentences[place]))
    for new in own:
        about = [old for old in earlier if _same_subject(old, new, announced)]
        for kind in set(new.values.values()):
            rivals = [old for old in about if old.of_kind(kind)]
            if not rivals and announced and adjacent and len(new.subject) <= 1:
                rivals = [old for old in earlier if old.sentence >= at - _REACH and old.of_kind(kind)][-1:]
            stale = {
                value
                for old in rivals
                if new.of_kind(kind) - old.of_kind(kind)
                for value in old.of_kind(kind) - {value for each in own for value in each.values}
            }
            if len(stale) > 1 + len(new.of_kind(kind)):  # a list of things, and no one value
                continue
            # The other side tends to repeat a value in its reply, in other words.
            near = {old.sentence + step for old in rivals for step in range(-_REACH, _REACH)}
            yield from ((old.sentence, v) for old in earlier if old.sentence in near for v in stale & old.values.keys())
        if announced and not new.values and not sentence.endswith(("?", "？")):
            shared = ((old, len(old.subject & new.subject)) for old in about if new.subject - old.subject)
            yield from (
                (old.sentence, None) for old, n in shared if 2 * n >= min(len(old.subject), 4) and not old.values
            )


def _same_subject(old: _Clause, new: _Clause, announced: bool) -> bool:
    """Without a word that announces a change, only the same words around one other value make one."""
    if not announced:
        return bool(new.subject) and old.subject == new.subject and len(old.values.keys() - new.values.keys()) == 1
    shared = len(old.words & new.words)
    return shared > 0 and 2 * shared >= min(len(old.subject), len(new.subject))
