"""The built-in embedders: an OpenAI-compatible endpoint, or a model in this process."""

import math
import threading
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import httpx
import numpy as np

from longthread.errors import UnavailableError
from longthread.models.embedding import REVISIONS, Embedder, Vectors, unit
from longthread.models.int8_embedder import Int8Embedder, int8_copy
from longthread.settings import Settings, below

_QUERY_SECONDS, _BATCH_SECONDS = 10, 120
_MAY_BE_THE_TEXT = (400, 413, 422, 500)  # some servers answer a text that is too long with 500
_SHORTEST_HALVED = 32  # characters
_FEWEST_TEXTS = 8  # A smaller batch is refused for one of its texts, and not for its size.
_HARMLESS = "ready"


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
        """What the endpoint refuses is halved: a batch, which also makes later ones smaller, or else the one text.

        A short piece that is still refused adds nothing to the vector, and is found by its keywords alone.
        """
        if len(texts) <= self._most_texts and (vectors := self._ask(texts, query)) is not None:
            return vectors
        if len(texts) > 1:
            self._most_texts, half = min(self._most_texts, max(len(texts) - 1, _FEWEST_TEXTS)), len(texts) // 2
            return np.concatenate([self.embed(texts[:half], query=query), self.embed(texts[half:], query=query)])
        if len(text := texts[0]) < _SHORTEST_HALVED:
            return 0 * self.embed([_HARMLESS], query=query)
        halves = self.embed([text[: len(text) // 2], text[len(text) // 2 :]], query=query)
        return unit(halves.sum(axis=0, keepdims=True))

    def _ask(self, texts: Sequence[str], query: bool) -> Vectors | None:
        """None if the endpoint refuses these texts. A wrong setting gets the same statuses, but for any text."""
        try:
            response = self._post(texts, query)
            if response.status_code in _MAY_BE_THE_TEXT and self._post([_HARMLESS], query).is_success:
                response = self._post(texts, query)  # The endpoint may only just have come back.
                if response.status_code in _MAY_BE_THE_TEXT and list(texts) != [_HARMLESS]:
                    return None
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

    def _post(self, texts: Sequence[str], query: bool) -> httpx.Response:
        prefixed = [self._prefixes[query] + text for text in texts]
        body = {"model": self._model, "input": prefixed, "encoding_format": "float"}
        return self._http.post(self._url, json=body, timeout=_QUERY_SECONDS if query else _BATCH_SECONDS)


class TorchEmbedder:
    """The model as published, run by the extra sentence-transformers, on a GPU when there is one."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.model = _load(name)
        self._busy = threading.Lock()  # its tokenizer cannot be shared between threads

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        encode = self.model.encode_query if query else self.model.encode_document
        with self._busy:
            pieces = [self._pieces(text) for text in texts]
            vectors = encode([piece for group in pieces for piece in group], show_progress_bar=False)
        groups = np.split(vectors, np.cumsum([len(group) for group in pieces])[:-1])
        return unit(np.stack([group.mean(axis=0) for group in groups]))

    def _pieces(self, text: str) -> list[str]:
        """Halve a text until each piece is within the model's length limit, so that none of it is cut off."""
        limit = self.model.max_seq_length
        if len(text) < 16 or not limit or len(self.model.tokenizer.encode(text)) <= limit:
            return [text]
        middle = len(text) // 2
        return self._pieces(text[:middle]) + self._pieces(text[middle:])


def _load(name: str) -> Any:
    """The model is loaded in float32, because bfloat16 is many times slower on most CPUs."""
    if find_spec("sentence_transformers") is None:
        raise UnavailableError(
            f"The model {name!r} needs sentence-transformers. In a clone of Longthread, install it with "
            "`pip install '.[sentence-transformers]'`, or the same with `uv tool install` or `pipx install --force`."
        )
    import torch
    import transformers
    from sentence_transformers import SentenceTransformer

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    options = {"revision": REVISIONS.get(name), "model_kwargs": {"dtype": torch.float32}}
    try:
        try:
            return SentenceTransformer(name, local_files_only=True, **options)
        except (OSError, ValueError):
            return SentenceTransformer(name, **options)
    except Exception as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise UnavailableError(
            f"Cannot load the model {name!r}: {cause} Check the name and the connection to huggingface.co, "
            "or set LONGTHREAD_EMBEDDING_MODEL to a folder that holds the model."
        ) from error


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
