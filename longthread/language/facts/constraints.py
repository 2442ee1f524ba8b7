"""Which constraints bear on a request with no word in common, as an allergy does on "What shall I cook?"."""

from collections.abc import Iterator

import numpy as np

from longthread.language.facts.weights import Matrix, chance, linear, weights

_ASKED, _MOST_KINDS = 0.5, 2


def bearing_on(request: Matrix) -> Iterator[tuple[Matrix, float]]:
    """For each kind of constraint that does: a vector to search with, and the least cosine of such a constraint."""
    asked = chance(linear(request[None], weights()["bearing_requests"]))[0]
    for kind in np.argsort(-asked)[:_MOST_KINDS]:
        if asked[kind] >= _ASKED:
            model = weights()["bearing_constraints"][:, kind]
            length = np.linalg.norm(model[:-1])
            yield model[:-1] / length, float(-model[-1] / length)
