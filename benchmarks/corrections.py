"""What the `updates` stage is worth where it matters: `python benchmarks/corrections.py DATA_DIR`.

Facts are planted in LoCoMo and REALTALK with several seeds, none of which the ranker was fitted on. Only the questions
about a corrected fact are asked, with the stage and without it.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from longthread.evals.cases import Case, EvidenceJudge, context_text
from longthread.evals.datasets import load_cases
from longthread.evals.indexes import USER, CachedEmbedder, fill, temporary
from longthread.evals.planting import plant
from longthread.evals.results import bootstrap
from longthread.models.embedders import open_embedder
from longthread.settings import Settings

SEEDS, BUDGET = range(3, 13), 500
SETTINGS = Settings(llm_base_url=None)
EMBEDDER = CachedEmbedder(open_embedder(SETTINGS), SETTINGS.cache_dir)


def recalls(case: Case) -> Iterator[list[float]]:
    judge = EvidenceJudge(case)
    with temporary(SETTINGS, embedder=EMBEDDER) as memory:
        fill(memory, case)
        for question in (each for each in case.questions if each.outdated):
            asked = (
                memory.context(USER, question.text, now=case.now, budget=BUDGET, without=off)
                for off in ([], ["updates"])
            )
            yield [judge.recall(question, context_text(context.messages)) for context in asked]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    hosts = [*load_cases(data / "locomo"), *load_cases(data / "realtalk")]
    pairs = [pair for seed in SEEDS for host in hosts for pair in recalls(plant(host, seed=seed, language="both"))]
    on, off = zip(*pairs, strict=True)
    gain = bootstrap([one - other for one, other in pairs])
    print(f"{len(pairs)} corrections at {BUDGET} tokens: {fmean(on):.3f} with the stage, {fmean(off):.3f} without")
    print(f"gain {gain.mean:+.3f} ({gain.low:+.3f}, {gain.high:+.3f})")


if __name__ == "__main__":
    main()
