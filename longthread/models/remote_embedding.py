"""Dense vectors from an OpenAI-compatible embeddings endpoint."""

from collections.abc import Sequence

import httpx
import numpy as np

from longthread.errors import UnavailableError
from longthread.models.embedding import Vectors, unit
from longthread.settings import Settings

_QUERY_SECONDS, _BATCH_SECONDS = 10, 120


class RemoteEmbedder:
    """It makes no retries of its own: a job is run again, and a request goes on with keywords."""

    def __init__(self, settings: Settings) -> None:
        key = settings.embedding_api_key
        self.name = settings.embedding_model
        self._url = f"{(settings.embedding_base_url or '').rstrip('/')}/embeddings"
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
