"""How much recall is lost when a question is not asked in its data set's own words.

    python benchmarks/rewordings.py DATA_DIR MEMORYBANK.jsonl [--only NAME]

DATA_DIR holds locomo/, realtalk/ and beam/1M; `memorybank.py` makes the second argument. Each question of
labels/rewordings.json is asked as published and in its two model-written rewordings, with default settings. BEAM is
asked in its last session. The loss is paired by question, with a 95% bootstrap interval. MemoryBank is in Chinese and
the others are in English, so one rewording of each also crosses languages.
"""

import argparse
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from longthread.evals.cases import Case, EvidenceJudge, context_text
from longthread.evals.datasets import load_cases
from longthread.evals.indexes import USER, CachedEmbedder, fill, temporary
from longthread.evals.results import bootstrap
from longthread.models.embedders import open_embedder
from longthread.settings import Settings

LABELS = json.loads((Path(__file__).parent / "labels" / "rewordings.json").read_text(encoding="utf-8"))["rewordings"]
WORDINGS = ("original", "English", "Chinese")

SETTINGS = Settings(llm_base_url=None)
EMBEDDER = CachedEmbedder(open_embedder(SETTINGS), SETTINGS.cache_dir, SETTINGS.embedding_base_url)


class Result(NamedTuple):
    recall: float
    tokens: int


def ask(case: Case, rewordings: Mapping[str, Mapping[str, str]], *, in_session: bool) -> Iterator[list[Result]]:
    """For each question, its result in each of WORDINGS."""
    judge, session = EvidenceJudge(case), case.lines[-1].session if in_session else None
    with temporary(SETTINGS, embedder=EMBEDDER) as memory:
        fill(memory, case)
        for index, reworded in rewordings.items():
            question = case.questions[int(index)]
            texts = (question.text, reworded["en"], reworded["zh"])
            contexts = (memory.context(USER, text, session_id=session, now=question.now or case.now) for text in texts)
            yield [Result(judge.recall(question, context_text(one.messages)), one.tokens) for one in contexts]


def show(name: str, rows: list[list[Result]]) -> None:
    print(f"{f'{name} ({len(rows)})':<18}{'recall':>7}{'tokens':>8}  loss (95% CI)")
    for at, wording in enumerate(WORDINGS):
        recall, tokens = fmean(row[at].recall for row in rows), fmean(row[at].tokens for row in rows)
        loss = bootstrap([row[0].recall - row[at].recall for row in rows])
        lost = f"  {loss.mean:+.3f} ({loss.low:+.3f}, {loss.high:+.3f})" if at else ""
        print(f"  {wording:<16}{recall:>7.3f}{tokens:>8,.0f}{lost}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("memorybank", type=Path)
    parser.add_argument("--only", choices=list(LABELS))
    args = parser.parse_args()
    paths = {
        "locomo": args.data / "locomo",
        "realtalk": args.data / "realtalk",
        "beam": args.data / "beam/1M",
        "memorybank": args.memorybank,
    }
    for name in [args.only] if args.only else LABELS:
        cases = {case.name: case for case in load_cases(paths[name])}
        if missing := sorted(LABELS[name].keys() - cases.keys()):
            parser.error(f"{paths[name]} lacks the cases {', '.join(missing)}")
        asked = (ask(cases[case], labels, in_session=name == "beam") for case, labels in LABELS[name].items())
        show(name, [row for rows in asked for row in rows])


if __name__ == "__main__":
    main()
