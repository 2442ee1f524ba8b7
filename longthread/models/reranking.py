"""The cross-encoder behind `effort="thorough"`."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from longthread.models.torch_models import load_model


class Reranker:
    """Loaded, with PyTorch, on first use."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._busy = threading.Lock()
        self._model: Any = None

    def score(self, query: str, passages: Sequence[str]) -> NDArray[np.float64]:
        """For each passage, the log-odds that it answers the query."""
        with self._busy:
            if self._model is None:
                self._model = load_model("CrossEncoder", self.name, "LONGTHREAD_RERANKER_MODEL")
            pairs = [(query, passage) for passage in passages]
            logits = self._model.predict(pairs, batch_size=8, activation_fn=lambda x: x, show_progress_bar=False)
        return np.asarray(logits, np.float64)
