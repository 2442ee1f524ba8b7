"""Fit the ranking model and the model of need, and write longthread/retrieval/ranker.json.

    python benchmarks/fit_ranker.py DATA_DIR MEMORYBANK.jsonl            fit on all the tuning data
    python benchmarks/fit_ranker.py DATA_DIR MEMORYBANK.jsonl --check    cross-validate instead
    python benchmarks/fit_ranker.py DATA_DIR MEMORYBANK.jsonl --without LoCoMo REALTALK

DATA_DIR holds locomo/, realtalk/, beam/{100K,500K} and scenes/follow-ups.jsonl; `memorybank.py` makes the second
argument. The ranker's loss is a softmax over each input's candidates, against the share of its evidence that each
holds. `--check` leaves a third of the conversations out in turn, and scores them through the whole pipeline.
`--without` leaves whole data sets out instead, and scores those. Neither writes anything.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from ranker_data import WEIGHTS_WITHOUT_EVIDENCE, Group, groups

from longthread.evals.cases import Case, EvidenceJudge, context_text
from longthread.evals.indexes import USER, CachedEmbedder, fill, played, temporary
from longthread.models.embedders import open_embedder
from longthread.retrieval import rank, search
from longthread.retrieval.candidates import Pool
from longthread.retrieval.features import describe
from longthread.retrieval.rewrite import Query
from longthread.settings import Settings

HIDDEN, EPOCHS, BATCH, DECAY, STAGE_DROPOUT = 32, 28, 32, 1.5e-3, 0.04
MEMBERS = 3
"""So many models are fitted from different seeds, and their scores averaged."""
SAMPLED, FOLDS, NEED_DECAY = 240, 3, 0.02

SETTINGS = Settings(llm_base_url=None)
EMBEDDER = CachedEmbedder(open_embedder(SETTINGS), SETTINGS.cache_dir)


@dataclass(frozen=True)
class Example:
    case: str
    pool: Pool
    query: Query
    features: list[tuple[str | None, str]]
    matrix: np.ndarray
    """A row for each feature."""
    shares: np.ndarray
    """How much of its message each candidate is."""
    targets: np.ndarray
    has_evidence: bool
    weight: float


def recording(seen: list[Any]) -> Callable[..., rank.Ranking]:
    """In place of `rank`. It reads all that the fitting needs while the request still has its connection."""

    def record(pool: Pool, query: Query, _without: object) -> rank.Ranking:
        if pool.table:
            message_ids = [chunk.message_id for chunk in pool.table.chunks(range(len(pool.table)))]
            seen.append((pool, query, describe(pool, query), message_ids))
        return rank.Ranking()

    return record


def examples(group: Group) -> Iterator[Example]:
    """The candidates of each input, as the pipeline hands them to the ranker."""
    for case in group.cases:
        for memory, question in played(case, SETTINGS, EMBEDDER, lambda *_: None):
            with patch.object(search, "rank", recording(seen := [])):
                memory.context(USER, question.text, session_id=question.session, now=question.now or case.now)
            if not seen:
                continue
            pool, query, features, message_ids = seen[0]
            table = pool.table
            held = np.isin(message_ids, question.evidence) * table["tokens"] / table["message_tokens"]
            if held.any() or not question.evidence:
                yield Example(
                    case.name,
                    pool,
                    query,
                    [(stage, name) for stage, name, _ in features],
                    rank.feature_matrix(features, len(held), frozenset()),
                    table.parts,
                    held / max(len(question.evidence), 1),
                    bool(question.evidence),
                    group.weight if question.evidence else WEIGHTS_WITHOUT_EVIDENCE[question.category],
                )


def sampled(example: Example, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All the evidence and a weighted sample of the rest: features, offsets that undo the weighting, and targets."""
    values = {name: row for (_, name), row in zip(example.features, example.matrix, strict=True)}
    odds = np.exp(2 * values["match"] + 1.5 * values["asking_side"] + values["like_last_exchange"])
    odds = 0.85 * odds / odds.sum() + 0.15 / len(odds)
    chance = np.where(example.targets, 1, np.minimum(odds * SAMPLED * 0.8, 1))
    kept = np.flatnonzero(random.random(len(chance)) < chance)
    kept = kept[np.argsort(-example.targets[kept], kind="stable")][:SAMPLED]
    return example.matrix.T[kept], np.log(example.shares / chance)[kept], example.targets[kept] * example.weight


def fit(data: Sequence[Example]) -> dict[str, Any]:
    torch.set_num_threads(1)
    members = [fit_ranking([each for each in data if each.has_evidence], seed) for seed in range(MEMBERS)]
    directs, hiddens, biases, outputs = zip(*members, strict=True)
    rows = rounded(torch.column_stack([sum(directs) / MEMBERS, *hiddens]))
    weights = {
        "features": dict(zip((name for _, name in data[0].features), rows, strict=True)),
        "bias": rounded(torch.cat(biases)),
        "output": rounded(torch.cat(outputs) / MEMBERS),
        "need": {},
    }
    return weights | {"need": fit_need(data, rank.Model(weights))}


def fit_need(data: Sequence[Example], model: rank.Model) -> dict[str, float]:
    found = [rank.need_signals(each.pool, each.query, model.score(each.matrix)) for each in data]
    rows = [(*row.values(), each.has_evidence, each.weight) for row, each in zip(found, data, strict=True) if row]
    inputs, labels, counts = (table := torch.tensor(rows, dtype=torch.float64))[:, :-2], table[:, -2], table[:, -1]
    weights = torch.zeros(inputs.shape[1], dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=500, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        errors = torch.nn.functional.binary_cross_entropy_with_logits(inputs @ weights, labels, counts, reduction="sum")
        (total := errors + NEED_DECAY * weights.square().sum()).backward()
        return total

    optimiser.step(loss)
    return dict(zip(max(found, key=len), rounded(weights), strict=True))


def fit_ranking(data: Sequence[Example], seed: int) -> tuple[torch.Tensor, ...]:
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    parts = zip(*(sampled(each, random) for each in data), strict=True)
    matrices, offsets, targets = (
        torch.nn.utils.rnn.pad_sequence([torch.tensor(row, dtype=torch.float32) for row in rows], True, padding)
        for rows, padding in zip(parts, (0, -30, 0), strict=True)
    )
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

    alive = output.abs() > 0.1  # weight decay switches most hidden units off
    return direct, hidden[:, alive], bias[alive], output[alive]


def rounded(values: torch.Tensor) -> list[Any]:
    return (values.detach().double().round(decimals=3) + 0.0).tolist()


def cross_validate(all_groups: Sequence[Group], data: Sequence[Example], without: Sequence[str]) -> None:
    """A conversation with planted facts is left out together with its original."""
    folds: dict[str, int] = {}
    for group in all_groups:
        for number, case in enumerate(group.cases):
            folds.setdefault(case.name, int(group.name not in without) if without else number % FOLDS)
    recalls = defaultdict(list)
    for fold in range(1 if without else FOLDS):
        model = rank.Model(fit([each for each in data if folds[each.case] != fold]))
        left_out = [(group, case) for group in all_groups for case in group.cases if folds[case.name] == fold]
        with patch.object(rank, "fitted_model", return_value=model):
            for group, case in left_out:
                for budget in group.checked_at:
                    recalls[group.name, budget] += recall(case, budget)
    for (name, budget), results in recalls.items():
        scores, tokens = zip(*results, strict=True)
        print(f"{name} at {budget}: {fmean(scores):.3f} in {fmean(tokens):.0f} tokens ({len(scores)} questions)")


def recall(case: Case, budget: int) -> list[tuple[float, int]]:
    judge, questions = EvidenceJudge(case), [question for question in case.questions if question.evidence]
    with temporary(SETTINGS, embedder=EMBEDDER) as memory:
        fill(memory, case)
        contexts = ((each, memory.context(USER, each.text, now=case.now, budget=budget)) for each in questions)
        return [(judge.recall(each, context_text(context.messages)), context.tokens) for each, context in contexts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("memorybank", type=Path)
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--without", nargs="+", default=[], metavar="DATA_SET")
    args = parser.parse_args()
    all_groups = groups(args.data, args.memorybank)
    data = [example for group in all_groups for example in examples(group)]
    if args.check or args.without:
        cross_validate(all_groups, data, args.without)
    else:
        text = json.dumps(fit(data)).replace('], "', '],\n"').replace("}, ", "},\n")
        Path(str(files("longthread.retrieval") / rank.WEIGHTS_FILE)).write_text(text + "\n")


if __name__ == "__main__":
    main()
