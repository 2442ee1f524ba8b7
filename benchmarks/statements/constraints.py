"""Fits the model that tells which kinds of constraint bear on a request."""

from collections.abc import Callable, Sequence

import numpy as np

from benchmarks.statements.clauses import logistic
from benchmarks.statements.examples import WRITTEN, Example, read
from longthread.language.facts.weights import Matrix, Weights

_MAY_CONSTRAIN = (
    "diet",
    "allergy",
    "health",
    "medicine",
    "food",
    "alcohol",
    "drink",
    "pet",
    "travel",
    "debt",
    "device",
)


def fit_constraints(examples: Sequence[Example], embed: Callable[[list[str]], Matrix]) -> Weights:
    """For each kind, a linear model of its requests and one of its constraints."""
    tables = read("constraints")
    rest = {
        "requests": [each.text for each in examples if each.move == "other" and each.source == WRITTEN],
        "constraints": [
            each.text for each in examples if each.changes is False and each.subject not in (None, *_MAY_CONSTRAIN)
        ],
    }
    rest["requests"] += [each.text for each in examples if each.move == "other" and each.source == "beam"][::8]
    weights = {}
    for side, others in rest.items():
        texts = sorted({*others, *(text for table in tables.values() for text in table[side])})
        vectors, layer = embed(texts), []
        for table in (table for table in tables.values() if table["constraints"]):
            layer.append(logistic(vectors, np.isin(texts, table[side]), 20, class_weight="balanced"))
        weights[f"bearing_{side}"] = np.column_stack(layer)
    return weights
