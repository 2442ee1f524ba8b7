"""The built-in embedders: an OpenAI-compatible endpoint, or a model in this process."""

import threading
from collections.abc import Sequence
from pathlib import Path

import httpx
import numpy as np

from longthread.errors import UnavailableError
from longthread.models.embedding import Embedder, RejectedTextError, Vectors, unit
from longthread.models.int8_embedder import Int8Embedder, int8_copy
from longthread.models.torch_models import TorchEmbedder
from longthread.settings import Settings, below

_QUERY_SECONDS, _BATCH_SECONDS = 10, 120
_MAY_BE_THE_TEXT = (400, 413, 422, 500)  # some servers answer a text that is too long with 500


class RemoteEmbedder:
    """It does not wait out an outage: a job is run again, and a request goes on with keywords."""

    def __init__(self, settings: Settings) -> None:
        key = settings.embedding_api_key
        self._model = settings.embedding_model
        self._prefixes = settings.embedding_document_prefix, settings.embedding_query_prefix
        self.name = f"{self._model} with the prefixes {self._prefixes}" if any(self._prefixes) else self._model
        self._url = below(settings.embedding_base_url or "", "embeddings")
        self._http = httpx.Client(headers={"Authorization": f"Bearer {key.get_secret_value()}"} if key else {})

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        body = self._body(texts, query)
        try:
            response = self._http.post(self._url, json=body, timeout=_QUERY_SECONDS if query else _BATCH_SECONDS)
            if not query and response.status_code in _MAY_BE_THE_TEXT and self._works():
                response = self._http.post(self._url, json=body, timeout=_BATCH_SECONDS)  # it may just have come back
                if response.status_code in _MAY_BE_THE_TEXT:
                    raise RejectedTextError(
                        f"The embeddings endpoint rejects a text (status {response.status_code}), "
                        "which is therefore found by keywords only."
                    )
            items = response.raise_for_status().json()["data"]
            # Gemini leaves out an index of 0, or all of them.
            by_index = {item.get("index") or 0: item["embedding"] for item in items}
            if all(item.get("index") is None for item in items):
                by_index = {at: item["embedding"] for at, item in enumerate(items)}
            vectors = np.array([by_index[at] for at in range(len(texts))], np.float32)
            if vectors.ndim != 2 or not vectors.size:
                raise ValueError("not a list of vectors")
            return unit(vectors)
        except httpx.HTTPStatusError as error:
            cause = f"answered with status {error.response.status_code}"
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = f"did not answer ({type(error).__name__})"
        except (ValueError, LookupError, TypeError, AttributeError):
            cause = "answered with something other than one vector for each text"
        raise UnavailableError(f"The embeddings endpoint {cause}. Check the LONGTHREAD_EMBEDDING_* settings.")

    def _body(self, texts: Sequence[str], query: bool) -> dict[str, object]:
        prefixed = [self._prefixes[query] + text for text in texts]
        return {"model": self._model, "input": prefixed, "encoding_format": "float"}

    def _works(self) -> bool:
        """A wrong setting gets the same statuses as a bad text does, but for any text."""
        return self._http.post(self._url, json=self._body(["ready"], False), timeout=_QUERY_SECONDS).is_success


class LocalEmbedder:
    """A model in this process. It is loaded on first use, from its int8 copy if it has one."""

    def __init__(self, name: str, cache_dir: Path) -> None:
        self.name = name
        self._cache_dir = cache_dir
        self._loading = threading.Lock()
        self._model: Embedder | None = None

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        with self._loading:
            if self._model is None:
                copy = int8_copy(self.name, self._cache_dir)
                self._model = TorchEmbedder(self.name) if copy.unusable else Int8Embedder(self.name, copy)
        return self._model.embed(texts, query=query)


def open_embedder(settings: Settings) -> Embedder:
    """The configured embedder. Nothing is loaded or contacted until it is used."""
    if settings.embedding_base_url is None:
        return LocalEmbedder(settings.embedding_model, settings.cache_dir)
    return RemoteEmbedder(settings)
