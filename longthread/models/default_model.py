"""Download the default embedding model and build its int8 ONNX graph, with no PyTorch."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from tqdm import tqdm

from longthread.errors import UnavailableError
from longthread.models.embedding import REVISIONS
from longthread.settings import DEFAULT_MODEL

Tensors = dict[str, NDArray[Any]]

_LAYERS, _HEADS = 6, 12

# The network is XLM-RoBERTa, whose positions start at 2. It takes one unpadded text, and so needs no mask.
_GRAPH = """
<ir_version: 9, opset_import: ["": 20, "com.microsoft": 1]>
encoder (int64[1, tokens] ids) => (float[1, width] vector)
<int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] two = {{2}}>
{{
    length = Shape <start = 1> (ids)
    end = Add (length, two)
    position_rows = Slice (position_weight, two, end)
    positions = DequantizeLinear (position_rows, position_scale, position_zero)
    word_rows = Gather (word_weight, ids)
    words = DequantizeLinear (word_rows, word_scale, word_zero)
    type_row = Gather (token_type_weight, zero)
    token_type = DequantizeLinear (type_row, token_type_scale, token_type_zero)
    typed = Add (words, token_type)
    placed = Add (typed, positions)
    x0 = LayerNormalization <epsilon = 1e-12> (placed, embeddings_LayerNorm_weight, embeddings_LayerNorm_bias)
    {layers}
    pooled = Squeeze (x{last}, one)
    vector = LpNormalization (pooled)
}}
"""


def write_files(folder: Path) -> None:
    """Write the graph and the tokenizer, as `Int8Embedder` reads them."""
    tokenizer, weights = _download("tokenizer.json"), _download("model.safetensors")
    _write_tokenizer(json.loads(tokenizer.read_bytes()), folder)
    layers = "".join(_layer(number) for number in range(_LAYERS))
    model = onnx.parser.parse_model(_GRAPH.format(layers=layers, last=_LAYERS))
    for name, tensor in _quantise(load_file(weights)).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(tensor, name.replace(".", "_")))
    onnx.save(model, folder / "model.onnx")


def _download(file: str) -> Path:
    try:
        # The hub's own bar is shown on a terminal only, and a container's log needs it as much.
        return Path(hf_hub_download(DEFAULT_MODEL, file, revision=REVISIONS[DEFAULT_MODEL], tqdm_class=tqdm))
    except Exception as error:  # the hub's client passes on the errors of several libraries
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
        raise UnavailableError(
            f"Cannot download the model {DEFAULT_MODEL!r}: {cause}. Check the connection to huggingface.co, name a "
            "mirror in HF_ENDPOINT, or run `longthread fetch` on another machine and copy its cache folder."
        ) from error


def _layer(number: int) -> str:
    """One transformer layer, from `x{number}` to the next, in ONNX's text format."""
    at, x = f"encoder_layer_{number}_", f"x{number}"

    def linear(name: str, source: str) -> str:
        return f"com.microsoft.DynamicQuantizeMatMul ({source}, {at}{name}_weight, {at}{name}_scale, , {at}{name}_bias)"

    def norm(name: str, source: str) -> str:
        return f"LayerNormalization <epsilon = 1e-12> ({source}, {at}{name}_weight, {at}{name}_bias)"

    # A text's vector is the output at its first token, so the last layer computes nothing for the others.
    rows = f"Slice ({x}, zero, one, one)" if number == _LAYERS - 1 else f"Identity ({x})"
    return f"""
    {x}_rows = {rows}
    {x}_query = {linear("attention_self_query", f"{x}_rows")}
    {x}_key = {linear("attention_self_key", x)}
    {x}_value = {linear("attention_self_value", x)}
    {x}_mixed = com.microsoft.MultiHeadAttention <num_heads = {_HEADS}> ({x}_query, {x}_key, {x}_value)
    {x}_projected = {linear("attention_output_dense", f"{x}_mixed")}
    {x}_first_sum = Add ({x}_projected, {x}_rows)
    {x}_attended = {norm("attention_output_LayerNorm", f"{x}_first_sum")}
    {x}_wide = {linear("intermediate_dense", f"{x}_attended")}
    {x}_active = Gelu ({x}_wide)
    {x}_narrow = {linear("output_dense", f"{x}_active")}
    {x}_second_sum = Add ({x}_narrow, {x}_attended)
    x{number + 1} = {norm("output_LayerNorm", f"{x}_second_sum")}
    """


def _quantise(published: Tensors) -> Tensors:
    """Round as ONNX Runtime's dynamic quantisation does, since existing indexes hold the vectors of such a copy."""
    tensors: Tensors = {}
    for table in ("word", "position", "token_type"):
        rows = published.pop(f"embeddings.{table}_embeddings.weight")
        step = np.float32((float(rows.max()) - float(rows.min())) / 255)
        zero = round(-float(rows.min()) / step)
        parts = (np.rint(part.astype(np.float32) / step) + zero for part in np.array_split(rows, 64))  # saves memory
        tensors[f"{table}_weight"] = np.concatenate([part.clip(0, 255).astype(np.uint8) for part in parts])
        tensors[f"{table}_scale"], tensors[f"{table}_zero"] = np.array(step), np.array(zero, np.uint8)
    for name, tensor in published.items():
        exact = tensor.astype(np.float32)
        if name.startswith("encoder") and exact.ndim == 2:
            scale = np.abs(exact).max(axis=1) / 64  # the reduced range keeps CPUs without VNNI from saturating
            tensors[name] = np.rint(exact.T / scale).astype(np.int8)
            tensors[name.replace("weight", "scale")] = scale
        elif not name.startswith("pooler"):
            tensors[name] = exact
    return tensors


def _write_tokenizer(published: dict[str, Any], folder: Path) -> None:
    """SentencePiece gets the vocabulary, since `tokenizers` takes a second and 290 MB to load one so large.

    The publisher's own SentencePiece model cannot serve: it numbers the pieces in another way.
    """
    unigram, kinds = ModelProto(), ModelProto.SentencePiece
    special = {token["id"]: kinds.CONTROL for token in published["added_tokens"]}
    special[published["model"]["unk_id"]] = kinds.UNKNOWN
    for at, (piece, score) in enumerate(published["model"]["vocab"]):
        unigram.pieces.add(piece=piece, score=score, type=special.get(at, kinds.NORMAL))
    spec = unigram.normalizer_spec  # the text arrives normalised, and with its spaces marked
    spec.add_dummy_prefix = spec.remove_extra_whitespaces = spec.escape_whitespaces = False
    (folder / "unigram.model").write_bytes(unigram.SerializeToString())

    splitters = [{"type": "WhitespaceSplit"}, published["pre_tokenizer"]]
    rest = {
        "added_tokens": [],
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": splitters},
        "model": {"type": "Unigram", "unk_id": 0, "vocab": [["<unk>", 0.0]]},
    }
    (folder / "tokenizer.json").write_text(json.dumps(published | rest), encoding="utf-8")
