"""Fits the models that judge one clause."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy import sparse
from sklearn.cluster import MiniBatchKMeans
from sklearn.linear_model import LogisticRegression

from benchmarks.statements.examples import WRITTEN, Example
from longthread.language.facts.grams import grams
from longthread.language.facts.verdicts import MOVES, Verdict, nearness, phrases
from longthread.language.facts.weights import Matrix, Weights, chance, linear

FOLDS = 5
_CENTRES = 900
_LEAST_WEIGHT = 0.04


def folds_of(groups: Iterable[str]) -> Matrix:
    return np.array([zlib.crc32(group.encode()) % FOLDS for group in groups])


def as_lines(texts: Iterable[str]) -> Matrix:
    return np.frombuffer("\n".join(texts).encode(), np.uint8)


def logistic(inputs: Matrix, truth: Matrix, strength: float, weight: Matrix | None = None, **options: str) -> Matrix:
    """The weights and then the bias."""
    model = LogisticRegression(C=strength, max_iter=300, **options).fit(inputs, truth, sample_weight=weight)
    return np.append(model.coef_[0], model.intercept_)


def fit_clauses(examples: Sequence[Example], vectors: Matrix) -> tuple[Weights, dict[str, Matrix]]:
    """The weights, and each example's verdicts by models that did not see it: by wording alone, and with meaning."""
    folds, found = folds_of(each.group for each in examples), [grams(each.plain) for each in examples]
    vocabulary = _vocabulary(examples, found)
    truth = np.array([[_truth(each, head) for head in Verdict._fields] for each in examples], float)
    wording = sparse.diags([len(each) ** -0.25 for each in found]) @ _counted(found, vocabulary)
    mean = vectors.mean(axis=0)
    centres = _centres(examples, vectors - mean)
    near = nearness(vectors, mean, centres)
    values, axes = np.linalg.eigh(nearness(centres + mean, mean, centres))
    whitening = axes / np.sqrt(np.maximum(values, 1e-3))

    by_gram, by_wording = _heads(wording.tocsr(), truth, folds, _fit_wording)
    by_axis, by_meaning = _heads(near @ whitening, truth, folds, lambda x, y: logistic(x, y, 30))
    by_phrase, claims = _fit_phrases(examples, vocabulary, folds)
    by_wording = np.column_stack([by_wording, claims, np.log([len(each) for each in found])])
    by_gram = np.column_stack([by_gram, by_phrase])
    kept = np.abs(by_gram[:-1]).max(axis=1) >= _LEAST_WEIGHT
    weights = {
        "grams": as_lines(gram for gram, keep in zip(vocabulary, kept, strict=True) if keep),
        "by_gram": np.round(by_gram[np.append(kept, True)] * 64) / 64,  # which compresses well
        "mean": mean,
        "centres": np.round(centres * 512) / 512,
        "by_centre": np.vstack([whitening @ by_axis[:-1], by_axis[-1]]),
    }
    unseen = {}
    for name, inputs in (("wording_alone", by_wording), ("wording_and_meaning", np.hstack([by_wording, by_meaning]))):
        weights[name] = _joining(inputs, truth)
        unseen[name] = chance(linear(inputs, weights[name]))
    return weights, unseen


def _truth(example: Example, head: str) -> bool | None:
    if head in Verdict._fields[:MOVES]:
        return example.move == head
    return example.changes if head == "changes" else example.kind and example.kind == head


def _vocabulary(examples: Sequence[Example], found: Sequence[set[str]]) -> dict[str, int]:
    """A gram that only one public data set has is left out, so that no data set's phrasing is learnt."""
    sources, counts = defaultdict(set), Counter(gram for each in found for gram in each)
    for example, each in zip(examples, found, strict=True):
        for gram in each:
            sources[gram].add(example.source)
    general = (gram for gram, seen in sources.items() if len(seen) > 1 or WRITTEN in seen)
    return {gram: at for at, gram in enumerate(sorted(gram for gram in general if counts[gram] > 1 or " " not in gram))}


def _counted(found: Sequence[set[str]], vocabulary: dict[str, int]) -> sparse.csr_matrix:
    cells = [(row, vocabulary[gram]) for row, each in enumerate(found) for gram in each if gram in vocabulary]
    return sparse.csr_matrix((np.ones(len(cells)), np.array(cells, np.int32).T), (len(found), len(vocabulary)))


def _centres(examples: Sequence[Example], apart: Matrix) -> Matrix:
    weight = [1 + 5 * (each.move != "other") + 3 * (each.source == WRITTEN) for each in examples]
    unit = apart / np.linalg.norm(apart, axis=1, keepdims=True)
    found = MiniBatchKMeans(_CENTRES, batch_size=4096, random_state=0).fit(unit, sample_weight=weight).cluster_centers_
    return found / np.linalg.norm(found, axis=1, keepdims=True)


def _fit_wording(inputs: sparse.csr_matrix, truth: Matrix, strength: float = 3) -> Matrix:
    """Each gram is first scaled by how much it tells alone (Wang and Manning, 2012)."""
    with_, without = (np.asarray((inputs[truth == side] > 0).sum(axis=0))[0] + 1 for side in (1, 0))
    scale = np.abs(np.log(with_ / with_.sum() / (without / without.sum()))) ** 0.5
    return logistic(inputs @ sparse.diags(scale), truth, strength, solver="liblinear") * np.append(scale, 1)


def _heads(inputs: Matrix, truth: Matrix, folds: Matrix, fit: Callable[..., Matrix]) -> tuple[Matrix, Matrix]:
    layer, unseen = [], np.zeros(truth.shape)
    for head, column in enumerate(truth.T):
        known = ~np.isnan(column)
        layer.append(fit(inputs[known], column[known]))
        for fold in range(FOLDS):
            fitted = fit(inputs[rest := known & (folds != fold)], column[rest])
            unseen[folds == fold, head] = inputs[folds == fold] @ fitted[:-1] + fitted[-1]
    return np.column_stack(layer), unseen


def _fit_phrases(examples: Sequence[Example], vocabulary: dict[str, int], folds: Matrix) -> tuple[Matrix, Matrix]:
    owners, found, truth = [], [], []
    for at, each in enumerate(examples):
        spans = list(phrases(each.plain))
        for start, end in spans:
            owners.append(at)
            found.append(grams(each.plain[start:end]))
            if each.move != "lasting" or len(spans) == 1:
                truth.append(each.move == "lasting")
            elif any(start <= first < end for first, _ in each.claims):
                truth.append(True)
            else:
                apart = each.claims and all(last <= start or end <= first for first, last in each.claims)
                truth.append(False if apart else None)
    column = np.array(truth, float)[:, None]
    layer, unseen = _heads(_counted(found, vocabulary), column, folds[owners], lambda x, y: _fit_wording(x, y, 0.3))
    best = np.full(len(examples), -np.inf)
    np.maximum.at(best, owners, unseen[:, 0])
    return layer, best


def _joining(inputs: Matrix, truth: Matrix) -> Matrix:
    """Weighs the first models' log-odds against each other."""
    mean, spread = inputs.mean(axis=0), inputs.std(axis=0)
    standard = (inputs - mean) / spread
    layer = np.column_stack([logistic(standard[known := ~np.isnan(column)], column[known], 1) for column in truth.T])
    return np.vstack([layer[:-1] / spread[:, None], layer[-1] - (mean / spread) @ layer[:-1]])
