"""Dense vectors for texts."""

import logging
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from longthread.settings import Settings

Vectors = NDArray[np.float32]

log = logging.getLogger(__name__)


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


class LocalEmbedder:
    """A sentence-transformers model, loaded on first use and served through its int8 copy where that is faithful."""

    def __init__(self, name: str, cache_dir: Path) -> None:
        self.name = name
        self._cache_dir = cache_dir
        self._loading = threading.Lock()
        self._model: Embedder | None = None

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        with self._loading:
            if self._model is None:
                self._model = self._load()
        return self._model.embed(texts, query=query)

    def _load(self) -> Embedder:
        from longthread.models.int8_embedder import QuantisedEmbedder, quantised_copy
        from longthread.models.torch_models import TorchEmbedder

        copy = quantised_copy(self.name, self._cache_dir)
        if copy.unusable is None:
            return QuantisedEmbedder(self.name, copy)
        log.warning("Serving %s through sentence-transformers: %s", self.name, copy.unusable)
        return TorchEmbedder(self.name)


def open_embedder(settings: Settings) -> Embedder:
    """The configured embedder. Nothing is loaded or contacted until it is used."""
    if settings.embedding_base_url is None:
        return LocalEmbedder(settings.embedding_model, settings.cache_dir)
    from longthread.models.remote_embedding import RemoteEmbedder

    return RemoteEmbedder(settings)
