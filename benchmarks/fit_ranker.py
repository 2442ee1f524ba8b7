"""Fit the ranking model, and write longthread/retrieval/ranker.json.

    python benchmarks/fit_ranker.py DATA_DIR MEMORYBANK.jsonl            fit on all the tuning data
    python benchmarks/fit_ranker.py DATA_DIR MEMORYBANK.jsonl --check    cross-validate instead, and write nothing

DATA_DIR holds locomo/, realtalk/ and beam/{100K,500K}; `memorybank.py` makes the second argument. BEAM's 1M tier is
never read. The loss is a softmax over each question's candidates, against the share of its evidence that each holds.
`--check` leaves a third of the conversations out in turn, and scores them through the whole production pipeline.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from longthread.evals.cases import Case
from longthread.evals.datasets import load_cases
from longthread.evals.embedding_cache import CachedEmbedder
from longthread.evals.evidence import EvidenceJudge, context_text
from longthread.evals.indexes import USER, indexed
from longthread.evals.planting import plant
from longthread.models.embedders import open_embedder
from longthread.retrieval import rank, search
from longthread.retrieval.features import LONG_MESSAGE, Table, describe
from longthread.settings import Settings

HIDDEN, EPOCHS, BATCH, DECAY, STAGE_DROPOUT = 24, 16, 32, 1.5e-3, 0.05
SAMPLED, FOLDS = 200, 3

SETTINGS = Settings(llm_base_url=None)
EMBEDDER = CachedEmbedder(open_embedder(SETTINGS), SETTINGS.cache_dir)


@dataclass(frozen=True)
class Group:
    name: str
    cases: list[Case]
    weight: float
    """Of one question. The small sets would otherwise be drowned out."""
    budget: int
    checked_at: tuple[int, ...] = ()


@dataclass(frozen=True)
class Example:
    case: str
    features: list[tuple[str | None, str]]
    matrix: np.ndarray
    offsets: np.ndarray
    targets: np.ndarray


def groups(data: Path, memorybank: Path) -> list[Group]:
    locomo, realtalk, small, medium, chinese = (
        list(load_cases(path))
        for path in (data / "locomo", data / "realtalk", data / "beam/100K", data / "beam/500K", memorybank)
    )
    hosts = [*locomo[:2], *realtalk[:1], *small[:3], *chinese[:2]]
    return [
        Group("LoCoMo", locomo, 1.0, 2000, (1000, 2000)),
        Group("REALTALK", realtalk, 1.5, 2000, (2000,)),
        Group("BEAM 100K", small, 1.5, 12_000),
        Group("BEAM 500K", medium, 2.5, 32_000),
        Group("MemoryBank", chinese, 0.5, 1000, (300, 600)),
        Group("planted", [plant(case, seed=1, language="both") for case in hosts], 0.5, 2000),
    ]


def examples(group: Group, random: np.random.Generator) -> Iterator[Example]:
    """All the evidence among the candidates, and a weighted sample of the rest."""
    for case in group.cases:
        with indexed(case, SETTINGS, EMBEDDER, lambda *_: None) as memory:
            for question in case.questions:
                with patch.object(search, "rank", return_value=rank.Ranking()) as ranked:
                    memory.context(USER, question.text, now=case.now, budget=group.budget)
                pool, query, _ = ranked.call_args.args
                held = [(c.message_id in question.evidence) * c.tokens / c.message_tokens for c in pool.chunks]
                if not any(held):
                    continue
                features = describe(pool, query, table := Table(pool.chunks))
                values = {name: value for _, name, value in features}
                odds = np.exp(2 * values["match"] + 1.5 * values["asking_side"])
                chance = np.where(held, 1, np.minimum(odds / odds.sum() * SAMPLED * 0.75, 1))
                kept = np.argsort(random.random(len(held)) / chance - 9 * np.array(held, bool))[:SAMPLED]
                kept = kept[: max(round(chance.sum()), 1)]
                shares = table["tokens"] / np.minimum(table["message_tokens"], LONG_MESSAGE)
                yield Example(
                    case.name,
                    [(stage, name) for stage, name, _ in features],
                    rank.feature_matrix(features, len(held), frozenset()).T[kept],
                    np.log(shares / chance)[kept],
                    np.array(held)[kept] * group.weight / len(question.evidence),
                )


def fit(data: Sequence[Example]) -> dict[str, Any]:
    torch.manual_seed(0)
    torch.set_num_threads(1)

    def stacked(name: str, padding: float) -> torch.Tensor:
        rows = [torch.tensor(getattr(each, name), dtype=torch.float32) for each in data]
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=padding)

    matrices, offsets, targets = stacked("matrix", 0), stacked("offsets", -30), stacked("targets", 0)
    features = data[0].features
    stages = sorted({stage for stage, _ in features if stage})
    members = torch.tensor([[float(stage == each) for stage, _ in features] for each in stages])
    weights = [
        torch.zeros(len(features)),
        0.15 * torch.randn(len(features), HIDDEN),
        torch.zeros(HIDDEN),
        0.3 * torch.randn(HIDDEN),
    ]
    direct, hidden, bias, output = (each.requires_grad_() for each in weights)
    optimiser = torch.optim.Adam(weights)
    steps = EPOCHS * len(data) // BATCH
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.04, total_steps=steps)
    for _ in range(steps):
        batch = torch.randint(len(data), (BATCH,))
        inputs = matrices[batch] * (1 - (torch.rand(BATCH, len(stages)) < STAGE_DROPOUT).float() @ members)[:, None]
        scores = inputs @ direct + torch.relu(inputs @ hidden + bias) @ output + offsets[batch]
        size = 0.3 * direct.square().sum() + hidden.square().sum() + output.square().sum()
        optimiser.zero_grad()
        (DECAY * size - (targets[batch] * scores.log_softmax(1)).sum() / BATCH).backward()
        optimiser.step()
        schedule.step()

    alive = output.abs() > 0.01  # weight decay switches most hidden units off
    rows = rounded(torch.column_stack([direct, hidden[:, alive]]))
    named = dict(zip((name for _, name in features), rows, strict=True))
    return {"features": named, "bias": rounded(bias[alive]), "output": rounded(output[alive])}


def rounded(values: torch.Tensor) -> list[Any]:
    return (values.detach().double().round(decimals=3) + 0.0).tolist()


def cross_validate(all_groups: Sequence[Group], data: Sequence[Example]) -> None:
    """A conversation with planted facts is left out together with its original."""
    folds: dict[str, int] = {}
    for group in all_groups:
        for number, case in enumerate(group.cases):
            folds.setdefault(case.name, number % FOLDS)
    recalls = defaultdict(list)
    for fold in range(FOLDS):
        model = rank.Model.from_weights(fit([each for each in data if folds[each.case] != fold]))
        left_out = [(group, case) for group in all_groups for case in group.cases if folds[case.name] == fold]
        with patch.object(rank, "fitted_model", return_value=model):
            for group, case in left_out:
                for budget in group.checked_at:
                    recalls[group.name, budget] += recall(case, budget)
    for (name, budget), scores in recalls.items():
        print(f"{name} at {budget}: {fmean(scores):.3f} ({len(scores)} questions)")


def recall(case: Case, budget: int) -> list[float]:
    judge = EvidenceJudge(case)
    with indexed(case, SETTINGS, EMBEDDER, lambda *_: None) as memory:
        contexts = ((each, memory.context(USER, each.text, now=case.now, budget=budget)) for each in case.questions)
        return [judge.recall(question, context_text(context.messages)) for question, context in contexts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("memorybank", type=Path)
    parser.add_argument("--check", action="store_true")
    args = parser.parse_args()
    all_groups, random = groups(args.data, args.memorybank), np.random.default_rng(0)
    data = [example for group in all_groups for example in examples(group, random)]
    if args.check:
        cross_validate(all_groups, data)
    else:
        text = json.dumps(fit(data)).replace('], "', '],\n"').replace("}, ", "},\n")
        Path(str(files("longthread.retrieval") / rank.WEIGHTS_FILE)).write_text(text + "\n")


if __name__ == "__main__":
    main()
