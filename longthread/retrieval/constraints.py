"""Which constraints bear on a request with no word in common, as an allergy does on "What shall I cook?"."""

import functools
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import numpy as np

from longthread.models.embedding import Vectors

_MOST_KINDS, _LEAST_LOG_ODDS = 2, 0.8


def bearing_on(request: Vectors, model: str) -> Iterator[tuple[Vectors, float]]:
    """For each kind of constraint that does: a vector to search with, and the least cosine of such a constraint.

    benchmarks/fit_constraints.py fits the weights to one embedding model. With any other there is none.
    """
    weights = _weights()
    if model != str(weights["model"]):
        return
    log_odds = request @ weights["requests"][:-1] + weights["requests"][-1]
    for kind in np.argsort(-log_odds)[:_MOST_KINDS]:
        if log_odds[kind] >= _LEAST_LOG_ODDS:
            layer = weights["constraints"][:, kind]
            length = np.linalg.norm(layer[:-1])
            yield layer[:-1] / length, float(-layer[-1] / length)


@functools.cache
def _weights() -> dict[str, Any]:
    with (files(__package__) / "constraints.npz").open("rb") as file, np.load(file) as saved:
        return dict(saved)
