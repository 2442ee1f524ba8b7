"""Refits longthread/language/facts/weights.npz: `python -m benchmarks.statements DATA_DIR`.

DATA_DIR is as for benchmarks/distillation.py. The figures printed are cross-validated, at several thresholds.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.statements import examples
from benchmarks.statements.clauses import fit_clauses
from benchmarks.statements.constraints import fit_constraints
from benchmarks.statements.pairs import Pair, fit_pairs, word_lists
from longthread.evals.indexes import CachedEmbedder
from longthread.language import facts
from longthread.language.facts.verdicts import MOVES, Verdict, as_sentence
from longthread.language.facts.weights import Matrix, Weights, listed, weights
from longthread.models.embedders import open_embedder
from longthread.settings import Settings

_THRESHOLDS = (0.15, 0.3, 0.5, 0.6, 0.7, 0.8)
_EXACT = ("mean", "by_centre", "wording_alone", "wording_and_meaning")  # small errors in these add up


def save(fitted: Weights) -> None:
    kinds = {name: np.float32 if name in _EXACT else np.float16 for name in fitted}
    small = {name: each.astype(kinds[name]) if each.dtype.kind == "f" else each for name, each in fitted.items()}
    np.savez_compressed(Path(facts.__file__).with_name("weights.npz"), **small)
    weights.cache_clear()
    listed.cache_clear()


def report_clauses(name: str, labelled: list[examples.Example], found: Matrix) -> None:
    print(f"\n{name}: precision/recall at {_THRESHOLDS}")
    sources, moves = np.array([each.source for each in labelled]), np.array([each.move for each in labelled])
    rows = [(f"lasting, {source}", sources == source, 0) for source in sorted(set(sources))]
    for label, among, head in rows + [(Verdict._fields[head], sources != "", head) for head in range(1, MOVES)]:
        truth, chances = moves[among] == Verdict._fields[head], found[among, head]
        cells = (f"{truth[chances >= t].mean():.2f}/{(chances[truth] >= t).mean():.2f}" for t in _THRESHOLDS)
        print(f"  {label:22}", *cells)


def report_pairs(name: str, pairs: list[Pair], found: Matrix) -> None:
    print(f"\n{name}: the share taken as related/as holding at {_THRESHOLDS}")
    sorts = np.array([each.sort for each in pairs])
    for sort in sorted(set(sorts)):
        print(f"  {sort:22}", *("{:.2f}/{:.2f}".format(*(found[sorts == sort] >= t).mean(axis=0)) for t in _THRESHOLDS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA_DIR")
    labelled = [*examples.written(), *examples.public(parser.parse_args().data)]
    settings = Settings()
    embedder = CachedEmbedder(open_embedder(settings), settings.cache_dir)

    def embed(texts: list[str]) -> Matrix:
        return np.concatenate([embedder.embed(texts[at : at + 256]) for at in range(0, len(texts), 256)])

    fitted, verdicts = fit_clauses(labelled, embed([as_sentence(each.text) for each in labelled]))
    for name, found in verdicts.items():
        report_clauses(name, labelled, found)
    save(fitted := fitted | word_lists() | fit_constraints(labelled, embed) | {"model": np.array(embedder.name)})
    of_pairs, chances = fit_pairs(labelled, verdicts, embed, fitted["mean"])
    for name, (pairs, found) in chances.items():
        report_pairs(name, pairs, found)
    save(fitted | of_pairs)


main()
