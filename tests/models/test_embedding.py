import json
import random
import subprocess
import sys

import numpy as np
import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from longthread import Settings, UnavailableError
from longthread.cli.main import main
from longthread.models import int8_export
from longthread.models.embedders import LocalEmbedder, open_embedder
from longthread.models.embedding import unit
from longthread.models.int8_embedder import Int8Embedder, int8_copy
from longthread.models.model_tokens import ModelTokenizer, save_tokenizer
from tests.fakes import FakeLlm


@pytest.mark.model
def test_the_default_model_is_served_by_a_faithful_int8_copy():
    settings = Settings()
    copy = int8_copy(settings.embedding_model, settings.cache_dir)
    assert copy.unusable is None
    assert copy.mean_cosine >= 0.98


@pytest.mark.model
def test_serving_imports_no_pytorch(real_embedder):
    real_embedder.embed(["prepared"])
    program = "from longthread.cli.main import main; import sys; main(['fetch']); sys.exit('torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert (done.returncode, "is ready (384 dimensions)" in done.stdout) == (0, True)


@pytest.mark.model
def test_text_beyond_the_models_length_limit_still_counts(real_embedder):
    filler = "1;2,3. " * 150
    plain, tailed, query = real_embedder.embed([filler, filler + "My greyhound sleeps on the sofa. " * 20, "greyhound"])
    assert tailed @ query > plain @ query + 0.03


def tiny_model(folder):
    import torch
    from sentence_transformers import SentenceTransformer
    from transformers import BertConfig, BertModel, BertTokenizerFast

    torch.manual_seed(0)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "key", "dog"]
    tiny = BertConfig(
        vocab_size=len(words), hidden_size=16, num_hidden_layers=2, num_attention_heads=2, intermediate_size=16
    )
    BertModel(tiny).save_pretrained(folder / "bert")
    (folder / "bert" / "vocab.txt").write_text("\n".join(words))
    BertTokenizerFast.from_pretrained(folder / "bert").save_pretrained(folder / "bert")
    SentenceTransformer(str(folder / "bert")).save(name := str(folder / "model"))
    return name


@pytest.mark.model
def test_the_copy_makes_the_same_vectors_in_fewer_steps_without_a_mask(tmp_path, monkeypatch):
    import onnx

    def made(name):
        (folder := tmp_path / name).mkdir()
        vectors = Int8Embedder(model, int8_export.quantise(model, folder)).embed(["key", "dog key dog " * 9])
        return vectors, len(onnx.load(folder / "model.onnx").graph.node)

    model = tiny_model(tmp_path)
    vectors, steps = made("without")
    monkeypatch.setattr(int8_export, "_LIKE_BERT", ())
    expected, steps_with_mask = made("with")

    assert np.allclose(vectors, expected, atol=1e-6)
    assert steps < steps_with_mask


@pytest.mark.model
def test_a_local_folder_whose_copy_is_unfaithful_is_served_as_it_is(tmp_path, monkeypatch, caplog):
    name = tiny_model(tmp_path)
    monkeypatch.setattr(int8_export, "MIN_MEAN_COSINE", 1.1)
    monkeypatch.setattr("longthread.models.int8_embedder._make", int8_export.main)

    vectors = LocalEmbedder(name, tmp_path / "cache").embed(["key", "dog " * 2000])

    assert np.allclose(np.linalg.norm(vectors, axis=1), [1, 1])
    assert "through sentence-transformers: its int8 copy has a mean cosine of only" in caplog.text


def test_a_model_that_cannot_be_had_gets_one_line_with_the_remedy(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("LONGTHREAD_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("LONGTHREAD_EMBEDDING_MODEL", "no-such/model")
    assert main(["fetch"]) == 1
    error = capsys.readouterr().err
    assert "Cannot load the model 'no-such/model'" in error
    assert "LONGTHREAD_EMBEDDING_MODEL" in error
    assert "Traceback" not in error


def test_nan_never_reaches_the_index():
    with pytest.raises(ValueError, match="NaN"):
        unit(np.array([[1, np.nan]], np.float32))


def test_an_embeddings_endpoint_serves_in_the_order_asked():
    data = [{"index": 1, "embedding": [0, 2]}, {"index": 0, "embedding": [3, 4]}]
    with FakeLlm(lambda request: json.dumps({"data": data}).encode()) as fake:
        vectors = open_embedder(Settings(embedding_base_url=fake.url, embedding_model="m")).embed(["a", "好"])
    assert np.allclose(vectors, [[0.6, 0.8], [0, 1]])
    assert (fake.requests[0]["model"], fake.requests[0]["input"]) == ("m", ["a", "好"])


@pytest.mark.parametrize("indexes", [[None, None], [None, 1]])
def test_an_endpoint_may_leave_out_the_index(indexes):
    data = [{"embedding": [at, 1 - at], **({"index": index} if index else {})} for at, index in enumerate(indexes)]
    with FakeLlm(lambda request: json.dumps({"data": data}).encode()) as fake:
        vectors = open_embedder(Settings(embedding_base_url=fake.url)).embed(["a", "b"])
    assert vectors.tolist() == [[0, 1], [1, 0]]


def test_an_endpoint_gets_the_prefixes_and_they_make_another_vector_space():
    with FakeLlm(lambda request: b'{"data": [{"embedding": [1]}]}') as fake:
        plain = {"embedding_base_url": fake.url, "embedding_model": "m"}
        embedder = open_embedder(Settings(**plain, embedding_query_prefix="q: ", embedding_document_prefix="d: "))
        embedder.embed(["a"], query=True), embedder.embed(["b"])
    assert [(each["model"], each["input"]) for each in fake.requests] == [("m", ["q: a"]), ("m", ["d: b"])]
    assert embedder.name != open_embedder(Settings(**plain)).name == "m"


@pytest.mark.parametrize(
    "answer", [400, 500, b"<html>", b'{"data": []}', b'{"data": [{"index": 0, "embedding": [NaN]}]}']
)
def test_a_failing_embeddings_endpoint_is_named(answer):
    with FakeLlm(lambda request: answer) as fake, pytest.raises(UnavailableError, match="LONGTHREAD_EMBEDDING_"):
        open_embedder(Settings(embedding_base_url=fake.url)).embed(["a"])


def test_text_seen_before_is_not_embedded_twice(lt, embedder):
    for session in ("one", "two"):
        lt.add("u", session, [{"role": "assistant", "content": "The same long disclaimer."}] * 3)
        lt.wait("u")
    assert embedder.seen.count("The same long disclaimer.") == 1
    found = lt.context("u", "Which disclaimer?", trace=True).trace.candidates
    assert [("dense" in each.signals) for each in found] == [True] * 6


def unigram_tokenizer(*more):
    pieces = ["▁", "▁key", "▁k", "e", "y", "s", "▁a", "钥匙", *more]
    vocabulary = [("<s>", 0.0), ("</s>", 0.0), ("<unk>", 0.0), *((piece, -1 - n / 7) for n, piece in enumerate(pieces))]
    tokenizer = Tokenizer(models.Unigram(vocabulary, unk_id=2))
    tokenizer.add_special_tokens(["<s>", "</s>", "<unk>"])
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 1)])
    return tokenizer


@pytest.mark.parametrize(("more", "quick"), [([], True), (["▁key▁key"], False)])
def test_sentencepiece_cuts_the_text_only_where_it_gives_the_originals_ids(tmp_path, more, quick):
    original = unigram_tokenizer(*more)
    save_tokenizer(original, tmp_path, ["key key", "钥匙"])
    saved = ModelTokenizer(tmp_path)
    assert (tmp_path / "unigram.model").exists() == quick
    source = random.Random(0)
    for length in range(60):
        text = "".join(source.choices(["key", "ｋ", "s", " ", "钥匙", "?", "\n"], k=length))
        assert saved.inputs(text, 999) == [original.encode(text).ids]
    assert saved.inputs("key keys", 4) == [[0, 4, 4, 1], [0, 8, 1]]
