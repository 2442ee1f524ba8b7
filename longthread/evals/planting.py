"""Plants facts in any history and asks about them, so that recall can be measured without labels."""

import random
import re
import tomllib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from importlib.resources import files
from typing import Any, Literal, NamedTuple

from longthread.errors import InvalidInputError
from longthread.evals.cases import Case, Line, Question

Language = Literal["auto", "en", "zh", "both"]
Pair = Sequence[str]
"""A text in English and in Chinese."""
Topic = Mapping[str, Any]

FEWEST_PLACES = 6
_ENGLISH, _CHINESE = 0, 1
_LOOK_ALIKES = 2
_OTHER_DAYS = 4
_WORDING = tomllib.loads((files("longthread.evals") / "planted_facts.toml").read_text(encoding="utf-8"))
_HAN = re.compile("[\u3400-\u9fff]")


class _Voice(NamedTuple):
    """The languages in which a fact is told and asked about."""

    told: int
    asked: int
    suffix: str = ""


_VOICES = {
    "en": [_Voice(_ENGLISH, _ENGLISH)],
    "zh": [_Voice(_CHINESE, _CHINESE)],
    "both": [
        _Voice(_ENGLISH, _ENGLISH, " (en)"),
        _Voice(_CHINESE, _CHINESE, " (zh)"),
        _Voice(_ENGLISH, _CHINESE, " (across)"),
        _Voice(_ENGLISH, _ENGLISH, " (en)"),
        _Voice(_CHINESE, _CHINESE, " (zh)"),
        _Voice(_CHINESE, _ENGLISH, " (across)"),
    ],
}


def plant(case: Case, *, seed: int = 0, language: Language = "auto") -> Case:
    """Return the same history with planted exchanges in it, and questions about those in place of its own."""
    planter = _Planter(case, random.Random(f"{seed} {case.name}"))
    chinese = [bool(_HAN.search(line.text[:200])) for line in case.lines if line.role == "user"]
    voices = _VOICES[language if language != "auto" else "zh" if 2 * sum(chinese) > len(chinese) else "en"]
    kinds = ("personal", "assistant", "two_hop", "dated")
    topics = {kind: planter.random.sample(_WORDING[kind], len(_WORDING[kind])) for kind in kinds}
    half = len(topics["personal"]) // 2
    plan = [
        (planter.fact, topics["personal"][:half]),
        (planter.corrected_fact, topics["personal"][half:]),
        (planter.assistant_fact, topics["assistant"]),
        (planter.two_hops, topics["two_hop"]),
        (planter.dated_fact, topics["dated"]),
    ]
    for plant_one, group in plan:
        for number, topic in enumerate(group):
            plant_one(topic, voices[number % len(voices)])
    return planter.result()


class _Planter:
    """An exchange goes just before a user's turn, at its time, so it never parts a tool call from its result."""

    def __init__(self, case: Case, source: random.Random) -> None:
        self.random = source
        self._case = case
        turns = [line for line in case.lines if line.role == "user" and not (line.body or {}).get("machine_written")]
        if len(turns) < FEWEST_PLACES:
            raise InvalidInputError(
                f"{case.name}: planting needs a history with at least {FEWEST_PLACES} user messages, not {len(turns)}"
            )
        self._places = sorted(turns, key=lambda line: line.created_at)
        self._partners = {line.session: line.name for line in case.lines if line.role == "assistant"}
        self._before: dict[str, list[Line]] = defaultdict(list)
        self._questions: list[Question] = []
        self._people = self.random.sample(_WORDING["pools"]["person"], len(_WORDING["pools"]["person"]))

    def result(self) -> Case:
        lines = (one for line in self._case.lines for one in (*self._before.get(line.id, ()), line))
        return Case(self._case.name, tuple(lines), tuple(self._questions))

    def fact(self, topic: Topic, voice: _Voice) -> None:
        value, *others = self._values(topic, 1 + _LOOK_ALIKES)
        told = self._tell(self._place(), topic["fact"], voice, value=value)
        self._distract(topic, voice, others)
        self._ask("fact", topic, voice, value, told)

    def corrected_fact(self, topic: Topic, voice: _Voice) -> None:
        old, new, *others = self._values(topic, 2 + _LOOK_ALIKES)
        early, late = self._far_apart()
        outdated = self._tell(early, topic["fact"], voice, value=old)
        correction = self._tell(late, topic["correction"], voice, value=new)
        self._distract(topic, voice, others)
        self._ask("corrected", topic, voice, new, correction, outdated=(outdated,))

    def assistant_fact(self, topic: Topic, voice: _Voice) -> None:
        value, *others = self._values(topic, 1 + _LOOK_ALIKES)
        place = self._place()
        self._say(place, "user", topic["prompt"][voice.told])
        told = self._say(place, "assistant", topic["fact"][voice.told].format(value=value[voice.told]))
        self._distract(topic, voice, others)
        self._ask("said by assistant", topic, voice, value, told)

    def two_hops(self, topic: Topic, voice: _Voice) -> None:
        value, other = self._values(topic, 2)
        name, stranger = self._people.pop(), self._people.pop()
        early, late = self._far_apart()
        link = self._tell(early, topic["link"], voice, name=name)
        told = self._tell(late, topic["fact"], voice, name=name, value=value)
        self._tell(self._place(), topic["fact"], voice, name=stranger, value=other)
        self._ask("two-hop", topic, voice, value, link, told)

    def dated_fact(self, topic: Topic, voice: _Voice) -> None:
        """This is left out where the history has fewer than two days, since a date would then tell nothing apart."""
        days: dict[date, list[Line]] = defaultdict(list)
        for place in self._places:
            days[place.created_at.date()].append(place)
        if len(days) < 2:
            return
        chosen = self.random.sample(list(days), min(len(days), 1 + _OTHER_DAYS))
        values = self._values(topic, len(chosen))
        told = [
            self._tell(self.random.choice(days[day]), topic["fact"], voice, value=value)
            for day, value in zip(chosen, values, strict=True)
        ]
        day = chosen[0] - timedelta(days=1)
        spelt = (f"{day.day} {day:%B} {day.year}", f"{day.year}年{day.month}月{day.day}日")
        self._ask("dated", topic, voice, values[0], told[0], day=spelt[voice.asked])

    def _place(self) -> Line:
        return self.random.choice(self._places)

    def _far_apart(self) -> tuple[Line, Line]:
        """Return two places in time order, with at least a third of the history between them."""
        gap = len(self._places) // 3
        early = self.random.randrange(len(self._places) - gap)
        return self._places[early], self.random.choice(self._places[early + gap :])

    def _values(self, topic: Topic, count: int) -> list[Pair]:
        if topic["pool"] == "person":
            return [self._people.pop() for _ in range(count)]
        if topic["pool"] in _WORDING["pools"]:
            return self.random.sample(_WORDING["pools"][topic["pool"]], count)
        numbers = self.random.sample(range(120, 990, 5), count)
        if topic["pool"] == "number":
            return [(str(number),) * 2 for number in numbers]
        return [(f"{''.join(self.random.sample('BDFHKMQRTVXZ', 2))}-{number}",) * 2 for number in numbers]

    def _distract(self, topic: Topic, voice: _Voice, values: Sequence[Pair]) -> None:
        for value in values:
            self._tell(self._place(), topic["look_alike"], voice, value=value)

    def _tell(self, place: Line, template: Pair, voice: _Voice, **fields: Pair) -> str:
        aside, reply = (self.random.choice(_WORDING[kind])[voice.told] for kind in ("asides", "replies"))
        text = template[voice.told].format(**{key: pair[voice.told] for key, pair in fields.items()})
        told = self._say(place, "user", aside + text)
        self._say(place, "assistant", reply)
        return told

    def _say(self, place: Line, role: str, text: str) -> str:
        line_id = f"planted-{self.random.getrandbits(32):08x}"
        name = place.name if role == "user" else self._partners.get(place.session)
        self._before[place.id].append(Line(line_id, place.session, role, text, place.created_at, name))
        return line_id

    def _ask(
        self, kind: str, topic: Topic, voice: _Voice, answer: Pair, *evidence: str, day: str = "", **labels: Any
    ) -> None:
        text = topic["question"][voice.asked].format(date=day)
        self._questions.append(Question(text, evidence, kind + voice.suffix, answer[voice.told], **labels))
