"""What the distiller finds."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Kind = Literal["fact", "preference", "instruction"]


@dataclass(frozen=True)
class Statement:
    """A word-for-word quotation of something lasting: `text == source[start:end]`."""

    kind: Kind
    start: int
    end: int
    text: str
    condition: str | None
    """The clause that limits an instruction ("when I ask about money"); None when it always applies."""


class Claim(NamedTuple):
    """A statement as one language's rules report it, by offsets into a sentence."""

    kind: Kind
    start: int
    end: int
    condition: tuple[int, int] | None = None
