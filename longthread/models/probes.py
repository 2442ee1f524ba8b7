"""Linear classifiers over embeddings, learnt from the bundled examples for whichever embedding model is in use."""

import hashlib
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import get_args

import numpy as np

from longthread.language.examples import InputKind, examples
from longthread.models.embedding import Embedder, Vectors

# Both were chosen for the least log loss on benchmarks/labels/inputs_held_out.toml.
_SHRINKAGE, _TEMPERATURE = 0.5, 2.5
_BATCH = 32


@dataclass(frozen=True)
class Probes:
    kinds: Vectors
    """A row for each kind of input: its weights, and then its bias."""
    lasting: Vectors
    """Weights and a bias for the log-odds that a text says something about its speaker that will matter later."""
    unrelated: Vectors
    """Every model has its own idea of a high cosine. These sentences show what chance looks like."""

    def kinds_of(self, vector: Vectors) -> dict[InputKind, float]:
        """The probability of each kind of input."""
        scores = self.kinds[:, :-1] @ vector + self.kinds[:, -1]
        odds = np.exp(scores - scores.max())
        return dict(zip(get_args(InputKind), (odds / odds.sum()).tolist(), strict=True))

    def chance(self, vector: Vectors) -> tuple[float, float]:
        """The mean and the standard deviation of a vector's cosine with unrelated sentences."""
        cosines = np.einsum("sd,d->s", self.unrelated, vector)
        return float(cosines.mean()), max(float(cosines.std()), 0.02)


class ProbeCache:
    """Embedding the examples takes seconds, so the result is kept on disk."""

    def __init__(self, embedder: Embedder, cache_dir: Path) -> None:
        self._embedder = embedder
        self._folder = cache_dir / "probes"
        self._learning = threading.Lock()
        self._by_width: dict[int, Probes] = {}

    def get(self, width: int) -> Probes:
        """Raises UnavailableError if they have yet to be learnt and the model is down."""
        with self._learning:
            if width not in self._by_width:
                source = self._embedder.name, width, _SHRINKAGE, _TEMPERATURE, *map(examples, ("inputs", "statements"))
                self._by_width[width] = self._load(hashlib.sha256(repr(source).encode()).hexdigest()[:16])
            return self._by_width[width]

    def _load(self, name: str) -> Probes:
        with suppress(Exception), np.load(self._folder / name) as saved:  # absent, or damaged in any way
            return Probes(**saved)
        probes = _learn(self._embedder)
        with suppress(OSError):  # without a writable cache, each process learns them anew
            self._folder.mkdir(parents=True, exist_ok=True)
            with (self._folder / name).open("wb") as file:
                np.savez(file, **vars(probes))
        return probes


def _learn(embedder: Embedder) -> Probes:
    def embedded(texts: list[str]) -> Vectors:
        starts = range(0, len(texts), _BATCH)
        return np.concatenate([embedder.embed(texts[at : at + _BATCH], query=True) for at in starts])

    kinds = _discriminant(embedded(examples("inputs")[kind]) for kind in get_args(InputKind))
    statements = [embedded(examples("statements")[kind]) for kind in ("lasting", "passing")]
    lasting, passing = _discriminant(statements)
    return Probes(kinds, lasting - passing, np.stack([*chain(*statements)][::3]))


def _discriminant(classes: Iterable[Vectors]) -> Vectors:
    """Linear discriminant analysis, which needs no tuning to a model's scale. A row of weights and bias a class."""
    groups = list(classes)
    means = np.stack([group.mean(axis=0) for group in groups])
    rest = np.concatenate([group - mean for group, mean in zip(groups, means, strict=True)])
    spread = rest.T @ rest / len(rest)
    spread = (1 - _SHRINKAGE) * spread + (_SHRINKAGE * np.trace(spread) / len(spread) + 1e-9) * np.eye(len(spread))
    weights = np.linalg.solve(spread, means.T).T
    return np.asarray(np.column_stack([weights, -(weights * means).sum(axis=1) / 2]) / _TEMPERATURE, np.float32)
