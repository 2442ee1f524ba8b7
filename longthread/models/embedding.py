"""What an embedder is. `embedders` has the built-in ones."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from longthread.settings import DEFAULT_MODEL

# Our weights were fitted on this revision's vectors, and every replica must make the same ones.
REVISIONS = {DEFAULT_MODEL: "d6cffd338414d6a1c1f5decfad5fec62eebc90d5"}

Vectors = NDArray[np.float32]


class Embedder(Protocol):
    """Turns texts into unit vectors, one row each. Called from several threads at once."""

    @property
    def name(self) -> str:
        """Identifies the vector space: an index built under one name cannot be used with another."""

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors: ...


def unit(vectors: Vectors) -> Vectors:
    """Scale each row to length 1. Qdrant would accept NaN, and rank at random from then on."""
    if not np.isfinite(vectors).all():
        raise ValueError("the embedding model returned NaN or infinity")
    lengths = np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return np.asarray(vectors / lengths, dtype=np.float32)
