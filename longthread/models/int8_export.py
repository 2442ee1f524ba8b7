"""Make the int8 ONNX copy of a sentence-transformers model. Run as a child process: `NAME FOLDER`."""

import sys
import tempfile
from pathlib import Path
from typing import Any

from longthread.errors import UnavailableError
from longthread.models.int8_embedder import MANIFEST_FILE, MODEL_FILE, Int8Copy, Int8Embedder
from longthread.models.model_tokens import save_tokenizer
from longthread.models.torch_models import TorchEmbedder

MIN_MEAN_COSINE = 0.98
_LIKE_BERT = ("bert", "roberta", "xlm-roberta")

SAMPLE = (
    "Thanks!",
    "Where did I leave the spare key?",
    "We moved the launch to 14 March because the supplier was late.",
    "My sister adopted a greyhound last winter, and it has taken over the sofa. " * 6,
    "The job failed with ECONNRESET in src/sync/upload.py after three retries.",
    "def total(items):\n    return sum(item.price * item.count for item in items)",
    "好的，谢谢。",
    "我上周三把自行车卖给邻居了。",
    "以后数据库都用 PostgreSQL，端口改成 5433。",
    "杭州的春天经常下雨，周末我喜欢去西湖边散步，然后找一家茶馆看书。" * 4,
)


def quantise(name: str, folder: Path) -> Int8Copy:
    original = TorchEmbedder(name)
    model = original.model
    if model.device.type == "cuda":
        return Int8Copy(unusable="it runs on the GPU")
    model.to("cpu")
    prompts = model.prompts
    try:
        copy = Int8Copy(
            folder=folder,
            max_tokens=model.max_seq_length,
            query_prompt=prompts.get("query") or "",
            document_prompt=prompts.get("document") or prompts.get("passage") or prompts.get("corpus") or "",
        )
        expected = original.embed(SAMPLE)
        _export(model, folder)
        cosine = float((Int8Embedder(name, copy).embed(SAMPLE) * expected).sum(axis=1).mean())
    except Exception as error:
        return Int8Copy(unusable=f"it cannot be exported to ONNX ({type(error).__name__}: {str(error)[:200]})")
    if cosine < MIN_MEAN_COSINE:
        return Int8Copy(unusable=f"its int8 copy has a mean cosine of only {cosine:.3f} to the original")
    return copy.model_copy(update={"mean_cosine": cosine})


def _export(model: Any, folder: Path) -> None:
    import torch
    from onnxruntime.quantization import QuantType, quantize_dynamic

    class FromIds(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, ids: Any) -> Any:
            return self.model({"input_ids": ids, "attention_mask": torch.ones_like(ids)})["sentence_embedding"]

    save_tokenizer(model.tokenizer.backend_tokenizer, folder, SAMPLE)
    example = torch.tensor([model.tokenizer.encode(SAMPLE[2])])
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        _drop_mask(model[0])
        exact = Path(scratch, MODEL_FILE)
        axes = {"ids": {1: "tokens"}}
        torch.onnx.export(
            FromIds().eval(), (example,), str(exact), input_names=["ids"], dynamic_axes=axes, dynamo=False
        )
        # The reduced range keeps CPUs without VNNI from saturating.
        quantize_dynamic(exact, folder / MODEL_FILE, per_channel=True, reduce_range=True, weight_type=QuantType.QInt8)


def _drop_mask(module: Any) -> None:
    """A text is never padded. Without the steps that apply a mask, the copy makes the same vectors sooner."""
    network = getattr(module, "auto_model", None)
    if network is None or network.config.model_type not in _LIKE_BERT or getattr(network.config, "is_decoder", False):
        return

    def unmasked(_: Any, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
        return given, named | dict.fromkeys(named.keys() & {"attention_mask"})

    network.encoder.register_forward_pre_hook(unmasked, with_kwargs=True)


def main(name: str, folder: Path) -> None:
    try:
        copy = quantise(name, folder)
    except UnavailableError as error:
        sys.exit(str(error))
    # The manifest appears last and whole, so an interrupted run is simply repeated.
    draft = folder / f"{MANIFEST_FILE}.draft"
    draft.write_text(copy.model_dump_json(exclude={"folder"}), encoding="utf-8")
    draft.replace(folder / MANIFEST_FILE)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
