"""The embedding model's own tokenizer, saved beside its int8 copy.

Multilingual models have a Unigram vocabulary of a quarter of a million pieces. `tokenizers` takes a second and 290 MB
to load one, and SentencePiece a small part of both. So SentencePiece does the cutting wherever it gives the same ids.
Its model is made here, since the one that a publisher may ship numbers the pieces in another way.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer

_TOKENIZER_FILE = "tokenizer.json"
_UNIGRAM_FILE = "unigram.model"


class ModelTokenizer:
    def __init__(self, folder: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER_FILE))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._unigram = None
        if (folder / _UNIGRAM_FILE).exists():
            self._unigram = SentencePieceProcessor(model_proto=(folder / _UNIGRAM_FILE).read_bytes())
        framed = self._tokenizer.encode("a")
        own = [at for at, sequence in enumerate(framed.sequence_ids) if sequence is not None]
        self._opening, self._closing = framed.ids[: own[0]], framed.ids[own[-1] + 1 :]

    def inputs(self, text: str, most: int) -> list[list[int]]:
        """The text as one input to the model, or as several if it has more than `most` tokens."""
        ids, size = self._ids(text), most - len(self._opening) - len(self._closing)
        return [[*self._opening, *ids[start : start + size], *self._closing] for start in range(0, len(ids) or 1, size)]

    def _ids(self, text: str) -> Sequence[int]:
        if self._unigram is None:
            return list(self._tokenizer.encode(text, add_special_tokens=False).ids)
        words = self._tokenizer.pre_tokenizer.pre_tokenize_str(self._tokenizer.normalizer.normalize_str(text))
        return list(self._unigram.encode("".join([word for word, _ in words])))


def save_tokenizer(original: Tokenizer, folder: Path, sample: Sequence[str]) -> None:
    """In the quick form if that gives the original's ids for every text of `sample`, and otherwise as it is."""
    whole = original.to_str()

    def save_whole() -> None:
        (folder / _UNIGRAM_FILE).unlink(missing_ok=True)
        (folder / _TOKENIZER_FILE).write_text(whole, encoding="utf-8")

    def cut() -> list[list[list[int]]]:
        tokenizer = ModelTokenizer(folder)
        return [tokenizer.inputs(text, 64) for text in sample]

    save_whole()
    parts = json.loads(whole)
    model = parts["model"]
    if model["type"] != "Unigram" or model.get("byte_fallback") or model["unk_id"] is None:
        return
    if not (parts["normalizer"] and parts["pre_tokenizer"]):
        return
    expected = cut()
    (folder / _UNIGRAM_FILE).write_bytes(_unigram_model(parts))
    rest = parts | {"model": model | {"vocab": [["<unk>", 0.0]], "unk_id": 0}, "added_tokens": []}
    (folder / _TOKENIZER_FILE).write_text(json.dumps(rest), encoding="utf-8")
    try:
        same = cut() == expected
    except (RuntimeError, OSError):  # SentencePiece refuses some vocabularies
        same = False
    if not same:
        save_whole()


def _unigram_model(parts: dict[str, Any]) -> bytes:
    """The vocabulary alone: the text arrives normalised, and with its spaces marked."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    proto, kinds = ModelProto(), ModelProto.SentencePiece
    special = {token["id"]: kinds.CONTROL for token in parts["added_tokens"] if token["special"]}
    special[parts["model"]["unk_id"]] = kinds.UNKNOWN
    for at, (piece, score) in enumerate(parts["model"]["vocab"]):
        proto.pieces.add(piece=piece, score=score, type=special.get(at, kinds.NORMAL))
    spec = proto.normalizer_spec
    spec.add_dummy_prefix = spec.remove_extra_whitespaces = spec.escape_whitespaces = False
    return bytes(proto.SerializeToString())
