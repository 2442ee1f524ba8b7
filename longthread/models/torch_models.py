"""Models run by sentence-transformers itself. It is an extra, and is imported only when one is loaded."""

import threading
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from shutil import which
from typing import Any

import numpy as np

from longthread.errors import UnavailableError
from longthread.models.embedding import REVISIONS, Vectors, unit


def has_gpu() -> bool:
    """True if sentence-transformers would use a CUDA GPU. Without NVIDIA's driver, PyTorch is not even imported."""
    return bool(
        which("nvidia-smi") and find_spec("sentence_transformers") and import_module("torch").cuda.is_available()
    )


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


class TorchEmbedder:
    """The model as published, on a GPU when there is one."""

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
