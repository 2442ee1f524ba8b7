"""The histories and inputs that the ranker is fitted on. BEAM's 1M tier, PrefEval and MemDaily are never read."""

import json
import random
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from longthread.evals.cases import Case, Line, Question
from longthread.evals.datasets import load_cases
from longthread.evals.planting import plant
from longthread.retrieval import cues

LABELS = Path(__file__).parent / "labels"
INPUTS = {
    kind: lines.strip().splitlines()
    for kind, lines in tomllib.loads((LABELS / "inputs_held_out.toml").read_text(encoding="utf-8")).items()
}
WEIGHTS_WITHOUT_EVIDENCE = {"needs nothing": 2.0, "never said": 0.25, "edit": 1.0}
"""Now and then something does bear on the last two, so their label counts for less."""


@dataclass(frozen=True)
class Group:
    name: str
    cases: list[Case]
    weight: float
    """Of one question. The small sets would otherwise be drowned out."""
    checked_at: tuple[int, ...] = ()


def groups(data: Path, memorybank: Path) -> list[Group]:
    paths = ("locomo", "realtalk", "beam/100K", "beam/500K", memorybank.absolute(), "scenes/follow-ups.jsonl")
    locomo, realtalk, small, medium, chinese, follow_ups = (list(load_cases(data / path)) for path in paths)
    planted = [plant(case, seed=1, language="both") for case in (*locomo[:2], *realtalk[:1], *small[:3], *chinese[:2])]
    chats = tuple(line for case in chinese[:5] for line in case.lines)
    episodes = list(enumerate(map(json.loads, (LABELS / "episodes.jsonl").read_text(encoding="utf-8").splitlines())))
    hosts = (small[1].lines, small[4].lines[:200] + chats, ())
    long = [
        _mixed(f"episodes-{at}", episodes[at::3], episodes[(at + 1) % 3 :: 3], host) for at, host in enumerate(hosts)
    ]
    short = [_mixed(f"episodes-{at % 3}", episodes[at % 3 :: 3][at : at + 1 + at % 4], [], ()) for at in range(48)]
    return [
        Group("LoCoMo", [_varied(case, 16) for case in locomo], 1.0, (1000, 2000, 32_000)),
        Group("REALTALK", [_varied(case, 16) for case in realtalk], 2.5, (2000, 32_000)),
        Group("BEAM 100K", [_varied(case, 8, in_session=True) for case in small], 2.5),
        Group("BEAM 500K", [_varied(case, 12, in_session=True) for case in medium], 4.0),
        Group("BEAM 100K, joined", [_varied(_joined(small[at::3]), 8) for at in range(3)], 1.5),
        Group("MemoryBank", [_varied(case, 4) for case in chinese], 0.5, (300, 600)),
        Group("planted", [_varied(case, 0) for case in planted], 0.6),
        Group("episodes", [_varied(case, 32) for case in long], 1.5),
        Group("episodes, few", [_varied(case, 2) for case in short], 0.5),
        Group("follow-ups", follow_ups, 1.0),
    ]


def _varied(case: Case, without_evidence: int, *, in_session: bool = False) -> Case:
    """A quarter of the questions are asked in the middle of another conversation, and some inputs need nothing."""
    source, last = random.Random(case.name + str(len(case.lines))), case.lines[-1]
    counts = {"needs nothing": without_evidence, "never said": without_evidence // 4, "edit": without_evidence // 4}
    edits = [text for text in INPUTS["follow_up"] if not cues.ASKS.search(text)]
    texts = {"needs nothing": INPUTS["general"], "never said": INPUTS["fact"], "edit": edits}
    idle = [Question(text, (), kind) for kind, count in counts.items() for text in source.sample(texts[kind], count)]
    questions = []
    for number, question in enumerate([*case.questions, *idle]):
        if number % 4 == 0 or question.category == "edit":
            question = replace(question, session=last.session, now=last.created_at + timedelta(minutes=1))
        questions.append(replace(question, session=last.session) if in_session else question)
    return replace(case, questions=tuple(questions))


def _joined(cases: Sequence[Case]) -> Case:
    """Several projects in one history, so that the story of one is seen to leave the others out."""
    lines, questions = [], []
    for case in cases:
        named = f"{case.name}/{{}}".format
        lines += [replace(line, id=named(line.id), session=named(line.session)) for line in case.lines]
        questions += [Question(each.text, tuple(map(named, each.evidence)), each.category) for each in case.questions]
    return Case(
        cases[0].name, tuple(sorted(lines, key=lambda line: (line.created_at.date(), line.session))), tuple(questions)
    )


def _mixed(
    name: str, asked: Sequence[tuple[int, Any]], others: Sequence[tuple[int, Any]], host: Sequence[Line]
) -> Case:
    """One history of episodes, shuffled among other episodes and pieces of another history."""
    source = random.Random(name)
    pieces = [
        [(f"{number}/{at}/{turn}", ("user", "assistant")[turn % 2], text) for turn, text in enumerate(session)]
        for number, episode in (*asked, *others)
        for at, session in enumerate(episode["sessions"])
    ]
    starts = range(0, len(host), 6)
    pieces += [[(f"host/{n}", line.role, line.text) for n, line in enumerate(host[at : at + 6], at)] for at in starts]
    source.shuffle(pieces)
    lines, said, session = [], datetime(2025, 1, 1, tzinfo=UTC), 0
    for piece in pieces:
        if source.random() < 0.5:
            said, session = said + timedelta(days=1), session + 1
        lines += [Line(key, str(session), role, text, said := said + timedelta(minutes=1)) for key, role, text in piece]
    questions = (
        Question(episode["input"], tuple(f"{number}/{at}/{turn}" for at, turn in episode["evidence"]), episode["kind"])
        for number, episode in asked
    )
    return Case(name, tuple(lines), tuple(questions))
