"""The built-in embedders: an OpenAI-compatible endpoint, or a model in this process."""

import math
import threading
from collections.abc import Sequence
from pathlib import Path

import httpx
import numpy as np
from tenacity import RetryError, Retrying, retry_if_result, stop_after_attempt

from longthread.errors import UnavailableError
from longthread.models.embedding import Embedder, RejectedTextError, Vectors, unit
from longthread.models.int8_embedder import Int8Embedder, int8_copy
from longthread.models.torch_models import TorchEmbedder
from longthread.settings import Settings, below

_QUERY_SECONDS, _BATCH_SECONDS = 10, 120
_MAY_BE_THE_TEXT = (400, 413, 422, 500)  # some servers answer a text that is too long with 500


class RemoteEmbedder:
    """An endpoint. An outage is not waited out: a job is run again, and a request goes on with keywords."""

    def __init__(self, settings: Settings) -> None:
        key = settings.embedding_api_key
        self._model = settings.embedding_model
        self._prefixes = settings.embedding_document_prefix, settings.embedding_query_prefix
        self.name = f"{self._model} with the prefixes {self._prefixes}" if any(self._prefixes) else self._model
        self._url = below(settings.embedding_base_url or "", "embeddings")
        self._http = httpx.Client(headers={"Authorization": f"Bearer {key.get_secret_value()}"} if key else {})
        self._most_texts = math.inf

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        """A refused batch is halved. If both halves pass, its size was the cause, and later batches are smaller."""
        half = -(-len(texts) // 2)
        if len(texts) <= self._most_texts:
            try:
                return self._embed_together(texts, query)
            except RejectedTextError:
                if len(texts) < 2:
                    raise
        vectors = np.concatenate([self.embed(texts[:half], query=query), self.embed(texts[half:], query=query)])
        self._most_texts = min(self._most_texts, len(texts) - 1)
        return vectors

    def _embed_together(self, texts: Sequence[str], query: bool) -> Vectors:
        # The second try is for an endpoint that came back between the refusal and the check.
        retrying = Retrying(retry=retry_if_result(self._refuses_these_texts), stop=stop_after_attempt(2))
        try:
            items = retrying(self._post, texts, query).raise_for_status().json()["data"]
            # Gemini leaves out an index of 0, or all of them.
            by_index = {item.get("index") or 0: item["embedding"] for item in items}
            if all(item.get("index") is None for item in items):
                by_index = {at: item["embedding"] for at, item in enumerate(items)}
            vectors = np.array([by_index[at] for at in range(len(texts))], np.float32)
            if vectors.ndim != 2 or not vectors.size:
                raise ValueError("not a list of vectors")
            return unit(vectors)
        except RetryError as error:
            raise RejectedTextError(
                f"The embeddings endpoint rejects a text (status {error.last_attempt.result().status_code}), "
                "which is therefore found by keywords only."
            ) from None
        except httpx.HTTPStatusError as error:
            cause = f"answered with status {error.response.status_code}"
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = f"did not answer ({type(error).__name__})"
        except (ValueError, LookupError, TypeError, AttributeError):
            cause = "answered with something other than one vector for each text"
        raise UnavailableError(f"The embeddings endpoint {cause}. Check the LONGTHREAD_EMBEDDING_* settings.")

    def _post(self, texts: Sequence[str], query: bool) -> httpx.Response:
        prefixed = [self._prefixes[query] + text for text in texts]
        body = {"model": self._model, "input": prefixed, "encoding_format": "float"}
        return self._http.post(self._url, json=body, timeout=_QUERY_SECONDS if query else _BATCH_SECONDS)

    def _refuses_these_texts(self, response: httpx.Response) -> bool:
        """A wrong setting gets the same statuses as a bad text does, but for any text."""
        return response.status_code in _MAY_BE_THE_TEXT and self._post(["ready"], True).is_success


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
