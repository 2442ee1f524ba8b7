"""How many of an LLM's answers pass the checks: `python benchmarks/llm_answers.py`, with LONGTHREAD_LLM_* set.

Four short model-written sessions are stored, and three questions asked. Each answer that passed is printed, to be read.
A rewrite is given as long as any other call, so that a slow machine does not decide the result.
"""

import tempfile
from collections import Counter
from typing import Any
from unittest.mock import patch

from longthread import Longthread
from longthread.models.llm import Llm

SESSIONS = [
    [
        "My name is Ana and I work as a nurse in Porto. Can you help me plan my shifts?",
        "Of course. Which days do you work?",
        "Mondays and Thursdays, at night. I'm allergic to peanuts, so I bring my own food.",
        "Then cook on Sundays and Wednesdays, and keep the mornings after a shift free.",
    ],
    [
        "We chose PostgreSQL for the rota app. Should the backup run hourly?",
        "Nightly is enough for a rota, if you keep the write-ahead log.",
        "Nightly it is. From now on, keep your answers short.",
        "Will do.",
    ],
    [
        "我养了一只猫，叫豆豆。它最近不爱吃饭。",
        "先看看它有没有呕吐。",
        "没有。我周六带它去医院。",
        "好的，记得带上疫苗本。",
    ],
    [
        "Big news: I've moved to Oslo. What should I see first?",
        "Start with the opera house, then take the ferry to the islands.",
        "If I had a boat I would live on it.",
        "Many people there do in summer.",
    ],
]
QUESTIONS = ["Which database did we choose for it?", "What can't I eat?", "我的猫怎么了？"]


def main() -> None:
    calls: Counter[str] = Counter()
    passed: Counter[str] = Counter()
    attempt = Llm.attempt

    def counted(llm: Llm, task: Any, *arguments: Any, **options: Any) -> Any:
        answer = attempt(llm, task, *arguments, **options | {"hurry": False})
        calls[task] += 1
        passed[task] += answer is not None
        print(task, llm.notice(task) if answer is None else repr(answer), flush=True)
        return answer

    with patch.object(Llm, "attempt", counted), tempfile.TemporaryDirectory() as data, Longthread(data) as lt:
        for number, texts in enumerate(SESSIONS):
            turns = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
            lt.add("ana", f"s{number}", turns)
            lt.sessions.close("ana", f"s{number}")
            lt.wait("ana")
        for question in QUESTIONS:
            lt.search("ana", question)
        print("Memories:", [(each.origin, each.value) for each in lt.memories.list("ana").items])
    for task in sorted(calls):
        print(f"{task}: {passed[task]} of {calls[task]} passed")


if __name__ == "__main__":
    main()
