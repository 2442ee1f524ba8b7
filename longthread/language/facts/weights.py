"""The fitted weights. Those for meaning hold for one embedding model; with any other, wording alone decides."""

import functools
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
Embed = Callable[[Sequence[str]], Matrix]
Weights = dict[str, NDArray[Any]]


@functools.cache
def weights() -> Weights:
    with (files(__package__) / "weights.npz").open("rb") as file, np.load(file) as saved:
        return {name: each.astype(np.float32) if each.dtype == np.float16 else each for name, each in saved.items()}


def fitted_for(model: str) -> bool:
    return model == str(weights()["model"])


@functools.cache
def listed(name: str) -> dict[str, int]:
    """The position of each entry in a list of texts, which is stored as lines of UTF-8."""
    return {text: at for at, text in enumerate(weights()[name].tobytes().decode().split("\n"))}


def linear(inputs: Matrix, layer: Matrix) -> Matrix:
    """A layer's last row is its bias."""
    return np.asarray(np.einsum("ni,io->no", inputs, layer[:-1]) + layer[-1], np.float32)


def chance(log_odds: Matrix) -> Matrix:
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2, np.float32)
