"""The built-in embedders: an OpenAI-compatible endpoint, or a model in this process."""

import logging
import threading
from collections.abc import Sequence
from pathlib import Path

import httpx
import numpy as np

from longthread.errors import UnavailableError
from longthread.models.embedding import Embedder, Vectors, unit
from longthread.models.int8_embedder import Int8Embedder, int8_copy
from longthread.models.torch_models import TorchEmbedder
from longthread.settings import Settings, below

_QUERY_SECONDS, _BATCH_SECONDS = 10, 120

log = logging.getLogger(__name__)


class RemoteEmbedder:
    """It makes no retries of its own: a job is run again, and a request goes on with keywords."""

    def __init__(self, settings: Settings) -> None:
        key = settings.embedding_api_key
        self.name = settings.embedding_model
        self._url = below(settings.embedding_base_url or "", "embeddings")
        self._http = httpx.Client(headers={"Authorization": f"Bearer {key.get_secret_value()}"} if key else {})

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        body = {"model": self.name, "input": list(texts), "encoding_format": "float"}
        try:
            response = self._http.post(self._url, json=body, timeout=_QUERY_SECONDS if query else _BATCH_SECONDS)
            by_index = {item["index"]: item["embedding"] for item in response.raise_for_status().json()["data"]}
            vectors = np.array([by_index[at] for at in range(len(texts))], np.float32)
            if vectors.ndim != 2 or not vectors.size:
                raise ValueError("not a list of vectors")
            return unit(vectors)
        except httpx.HTTPStatusError as error:
            cause = f"answered with status {error.response.status_code}"
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = f"did not answer ({type(error).__name__})"
        except (ValueError, LookupError, TypeError):
            cause = "answered with something other than one vector for each text"
        raise UnavailableError(f"The embeddings endpoint {cause}. Check the LONGTHREAD_EMBEDDING_* settings.")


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
        copy = int8_copy(self.name, self._cache_dir)
        if copy.unusable is None:
            return Int8Embedder(self.name, copy)
        log.warning("Serving %s through sentence-transformers: %s", self.name, copy.unusable)
        return TorchEmbedder(self.name)


def open_embedder(settings: Settings) -> Embedder:
    """The configured embedder. Nothing is loaded or contacted until it is used."""
    if settings.embedding_base_url is None:
        return LocalEmbedder(settings.embedding_model, settings.cache_dir)
    return RemoteEmbedder(settings)
