"""Fits the models that judge a pair: a statement, and a later one or a request to forget."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from benchmarks.statements.clauses import FOLDS, as_lines, folds_of
from benchmarks.statements.examples import WRITTEN, Change, Example, changes, compatible, partial_changes, read
from longthread.language.facts.pairs import Said, meaning_features, wording_features
from longthread.language.facts.verdicts import Verdict
from longthread.language.facts.weights import Matrix, Weights
from longthread.language.terms import terms

_STRANGERS = 14  # unrelated statements for each line
_NETWORKS = 5
_COMMON_IN_SUBJECTS = 7


class Pair(NamedTuple):
    group: str
    sort: str
    earlier: str
    later: str
    related: bool
    holds: bool


def word_lists() -> Weights:
    """The wording features need these, so they are stored before the rest is fitted."""
    subjects = defaultdict(set)
    for each in changes():
        for term in terms(" ".join(each[2:])):
            subjects[term].add(each.subject)
    lists = read("subjects")
    common = {term for term, seen in subjects.items() if len(seen) >= _COMMON_IN_SUBJECTS}
    common = sorted(common.union(terms(" ".join(lists["framing"]))).difference(terms(" ".join(lists["relatives"]))))
    return {"common_terms": as_lines(common), **{name: as_lines(lists[name]) for name in ("relatives", "adding")}}


def fit_pairs(
    examples: Sequence[Example], judged: dict[str, Matrix], embed: Callable[[list[str]], Matrix], mean: Matrix
) -> tuple[Weights, dict[str, tuple[list[Pair], Matrix]]]:
    """The weights, and for each model its pairs with their chances by models that did not see them."""
    lines = changes()
    sets = {"revises": [*_revisions(lines), *_neighbours(examples)], "forgets": [*_requests(lines, examples)]}
    texts = sorted({text for pairs in sets.values() for pair in pairs for text in (pair.earlier, pair.later)})
    alone, joined = (
        {each.text: Verdict(*row) for each, row in zip(examples, judged[name].tolist(), strict=True)}
        for name in ("wording_alone", "wording_and_meaning")
    )
    worded = {text: Said(text, None, alone.get(text)) for text in texts}
    said = {text: Said(text, vector, joined.get(text)) for text, vector in zip(texts, embed(texts), strict=True)}
    line_folds = folds_of(each.earlier for each in lines)
    spaces = [
        _subject_space([each for each, own in zip(lines, line_folds, strict=True) if own != fold], said, mean)
        for fold in range(FOLDS)
    ]
    weights, unseen = _subject_space(lines, said, mean), {}
    for relation, pairs in sets.items():
        folds, both = folds_of(each.group for each in pairs), [(said[e.earlier], said[e.later]) for e in pairs]
        wording = wording_features([(worded[each.earlier], worded[each.later]) for each in pairs])
        meaning = np.zeros((len(pairs), 4))
        for fold, space in enumerate(spaces):
            meaning[folds == fold] = meaning_features([both[at] for at in np.flatnonzero(folds == fold)], space)
        truth = np.array([(each.related, each.holds) for each in pairs])
        for by, inputs in (("wording", wording), ("meaning", np.hstack([wording_features(both), meaning]))):
            weights[f"{relation}_{by}_hidden"], weights[f"{relation}_{by}_out"] = _ensemble(inputs, truth)
            found = np.zeros(truth.shape)
            for fold in range(FOLDS):
                network = _network(inputs[folds != fold], truth[folds != fold], 0)
                found[folds == fold] = network.predict_proba(inputs[folds == fold])
            unseen[f"{relation} by {by}"] = pairs, found
    return weights, unseen


def _network(inputs: Matrix, truth: Matrix, seed: int) -> MLPClassifier:
    return MLPClassifier((12,), solver="lbfgs", alpha=3, max_iter=150, random_state=seed).fit(inputs, truth)


def _ensemble(inputs: Matrix, truth: Matrix) -> tuple[Matrix, Matrix]:
    """Several small networks side by side, as the two layers of one."""
    networks = [_network(inputs, truth, seed) for seed in range(_NETWORKS)]
    hidden = np.hstack([np.vstack([each.coefs_[0], each.intercepts_[0]]) for each in networks])
    out = np.vstack([*(each.coefs_[1] for each in networks), sum(each.intercepts_[1] for each in networks)])
    return hidden, out / _NETWORKS


def _subject_space(lines: Sequence[Change], said: dict[str, Said], mean: Matrix) -> Weights:
    """What varies between a statement, its change and the request to forget it is manner, and is evened out."""
    vectors = np.array([[said[t].vector for t in (e.earlier, e.replacing, e.forgetting)] for e in lines]) - mean
    manner = (vectors - vectors.mean(axis=1, keepdims=True)).reshape(-1, len(mean))
    values, axes = np.linalg.eigh(manner.T @ manner / len(manner))
    evening = axes / np.sqrt(values / values.mean() + 1)
    subjects = np.repeat([each.subject for each in lines], 3)
    model = LogisticRegression(C=100, max_iter=300).fit(vectors.reshape(-1, len(mean)), subjects)
    return {
        "mean": mean,
        "evening": np.round(evening * 1024) / 1024,
        "by_subject": np.vstack([model.coef_.T, model.intercept_]),
        "single_valued": np.isin(model.classes_, read("subjects")["single_valued"]).astype(float),
    }


def _strangers(line: Change, lines: Sequence[Change], chooser: random.Random) -> list[Change]:
    close = {line.subject, *(each for group in read("subjects")["close"] if line.subject in group for each in group)}
    alike = [each for each in lines if each.subject not in close and each.earlier.isascii() == line.earlier.isascii()]
    return chooser.sample(alike, _STRANGERS)


def _revisions(lines: Sequence[Change]) -> Iterator[Pair]:
    chooser, single = random.Random(0), read("subjects")["single_valued"]
    for line in lines:
        yield from [Pair(line.earlier, "replaced", line.earlier, line.replacing, True, True)] * 2
        yield from [Pair(line.earlier, "beside", line.earlier, line.beside, False, False)] * 2
        yield Pair(line.earlier, "beside", line.beside, line.earlier, False, False)
        yield Pair(line.earlier, "beside", line.beside, line.replacing, False, False)
        for other in _strangers(line, lines, chooser):
            later = chooser.choice([other.earlier, other.replacing, other.replacing])
            yield Pair(line.earlier, "unrelated", line.earlier, later, False, False)
    for one, other in permutations(lines, 2):
        if one.subject == other.subject and one.subject in single and chooser.random() < 0.35:
            yield Pair(one.earlier, "another value", one.earlier, other.earlier, True, True)
    for earlier, later in compatible():
        yield from [Pair(earlier, "beside", earlier, later, False, False)] * 3
    for earlier, later in partial_changes():
        yield from [Pair(earlier, "partly", earlier, later, True, False)] * 3


def _neighbours(examples: Sequence[Example]) -> Iterator[Pair]:
    """Real people's claims that share words. Hardly any changes another."""
    chooser, by_speaker = random.Random(0), defaultdict(list)
    for each in examples:
        if each.source not in (WRITTEN, "memora") and each.move == "lasting":
            by_speaker[each.group.rpartition("/")[0]].append((each.text, set(terms(each.text))))
    for claims in by_speaker.values():
        for text, words in claims:
            others = sorted((each for each in claims if each[0] != text), key=lambda each: -len(words & each[1]))
            for other, _ in others[:2] + chooser.sample(others, min(len(others), 1)):
                yield Pair(text, "real", text, other, False, False)


def _requests(lines: Sequence[Change], examples: Sequence[Example]) -> Iterator[Pair]:
    chooser = random.Random(0)
    chat = [each.text for each in examples if each.move == "other" and each.source != WRITTEN]
    for line in lines:
        yield from [Pair(line.earlier, "meant", line.earlier, line.forgetting, True, True)] * 3
        yield Pair(line.earlier, "meant too", line.replacing, line.forgetting, True, True)
        yield Pair(line.earlier, "beside", line.beside, line.forgetting, False, False)
        if line.subject in read("subjects")["single_valued"]:
            alike = [each for each in lines if each.subject == line.subject and each != line]
            for other in chooser.sample(alike, min(len(alike), 3)):
                yield Pair(line.earlier, "meant too", other.earlier, line.forgetting, True, True)
        strangers = [each.earlier for each in _strangers(line, lines, chooser)]
        for text in strangers + chooser.sample(chat, _STRANGERS):
            yield Pair(line.earlier, "unrelated", text, line.forgetting, False, False)
