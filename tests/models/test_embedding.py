import json
import os
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest

from longthread import Settings, UnavailableError
from longthread.cli.main import main
from longthread.models.embedders import LocalEmbedder, TorchEmbedder, open_embedder
from longthread.models.embedding import unit
from longthread.models.int8_embedder import ModelTokenizer, int8_copy
from longthread.settings import DEFAULT_MODEL
from tests.fakes import FakeEmbedder, FakeLlm

SAMPLE = [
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
]


@pytest.fixture(scope="module")
def new_cache(tmp_path_factory):
    """A cache folder that `fetch` has filled in a process which cannot import PyTorch."""
    cache = tmp_path_factory.mktemp("cache")
    program = """
import sys
sys.modules.update(torch=None, transformers=None, sentence_transformers=None)
from longthread.cli.main import main
sys.exit(main(["fetch"]))"""
    environment = os.environ | {"LONGTHREAD_CACHE_DIR": str(cache)}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=False)
    assert "is ready (384 dimensions)" in done.stdout, done.stderr
    return cache


@pytest.fixture(scope="module")
def published():
    pytest.importorskip("sentence_transformers")
    return TorchEmbedder(DEFAULT_MODEL)


@pytest.fixture
def without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)


@pytest.mark.model
@pytest.mark.slow
def test_the_default_models_vectors_are_those_of_sentence_transformers(new_cache, published):
    cosines = (LocalEmbedder(DEFAULT_MODEL, new_cache).embed(SAMPLE) * published.embed(SAMPLE)).sum(axis=1)
    assert cosines.mean() > 0.99 and cosines.min() > 0.985


@pytest.mark.model
@pytest.mark.slow
def test_the_default_models_tokens_are_those_of_sentence_transformers(new_cache, published):
    ours, source = ModelTokenizer(int8_copy(DEFAULT_MODEL, new_cache).folder), random.Random(0)
    for length in range(60):
        text = "".join(source.choices(["key", "ｋ", "s", " ", "钥匙", "?", "\n", "é", "🙂", "12", "\t"], k=length))
        assert ours.inputs(text, 999) == [published.model.tokenizer.encode(text)]


@pytest.mark.model
def test_a_copy_that_release_0_2_0_made_of_another_model_serves_without_the_extra(
    new_cache, tmp_path, without_the_extra
):
    folder = shutil.copytree(int8_copy(DEFAULT_MODEL, new_cache).folder, tmp_path / "models" / "1a2e6434d7559d48")
    manifest = {"unusable": None, "max_tokens": 512, "query_prompt": "q: ", "document_prompt": "", "mean_cosine": 0.99}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    other = LocalEmbedder("some/other-model", tmp_path)
    assert np.array_equal(other.embed(["key"], query=True), other.embed(["q: key"]))


@pytest.mark.model
def test_text_beyond_the_models_length_limit_still_counts(real_embedder):
    filler = "1;2,3. " * 150
    plain, tailed, query = real_embedder.embed([filler, filler + "My greyhound sleeps on the sofa. " * 20, "greyhound"])
    assert tailed @ query > plain @ query + 0.03


@pytest.mark.model
@pytest.mark.slow
def test_another_model_is_served_by_sentence_transformers(tmp_path):
    pytest.importorskip("sentence_transformers")
    vectors = LocalEmbedder(tiny_model(tmp_path), tmp_path / "cache").embed(["key", "dog " * 2000])
    assert vectors.shape == (2, 16)
    assert np.allclose(np.linalg.norm(vectors, axis=1), [1, 1])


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


def test_another_model_without_the_extra_gets_the_command_that_installs_it(
    tmp_path, monkeypatch, capsys, without_the_extra
):
    monkeypatch.setenv("LONGTHREAD_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("LONGTHREAD_EMBEDDING_MODEL", "some/other-model")
    assert main(["fetch"]) == 1
    assert "pip install '.[sentence-transformers]'" in capsys.readouterr().err


def test_a_model_that_cannot_be_downloaded_gets_one_line_with_the_remedy(tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "LONGTHREAD_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "longthread", "fetch"]
    done = subprocess.run(command, env=os.environ | offline, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert f"Cannot download the model '{DEFAULT_MODEL}'" in done.stderr and "HF_ENDPOINT" in done.stderr
    assert "Traceback" not in done.stderr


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


def ten_at_most(request):
    vectors = FakeEmbedder().embed(request["input"]).tolist()
    return 400 if len(vectors) > 10 else json.dumps({"data": [{"embedding": each} for each in vectors]}).encode()


@pytest.mark.parametrize("query", [False, True])
def test_an_endpoint_that_takes_ten_texts_a_call_is_soon_sent_no_more(query):
    texts = [f"note {number}" for number in range(64)]
    with FakeLlm(ten_at_most) as fake:
        embedder = open_embedder(Settings(embedding_base_url=fake.url))
        assert np.allclose(embedder.embed(texts, query=query), FakeEmbedder().embed(texts))
        fake.requests.clear()
        embedder.embed(texts, query=query)
    assert max(len(each["input"]) for each in fake.requests) <= 10 and len(fake.requests) <= 8


def test_a_text_too_long_for_the_endpoint_is_embedded_in_pieces():
    text = "The ferry is late. " * 20 + "My greyhound sleeps. " * 20
    with FakeLlm(lambda request: 500 if max(map(len, request["input"])) > 250 else ten_at_most(request)) as fake:
        whole, query = open_embedder(Settings(embedding_base_url=fake.url)).embed([text, "greyhound"])
    assert whole @ query == pytest.approx(np.dot(*FakeEmbedder().embed([text, "greyhound"])), abs=0.1)
    assert whole @ query > 0.2


def test_such_an_endpoint_serves_the_whole_job_with_no_setting(open_lt, tmp_path):
    with FakeLlm(ten_at_most) as fake:
        lt = open_lt(embedder=None, embedding_base_url=fake.url, embedding_model="m", cache_dir=tmp_path / "cache")
        lt.add("u", "s", [{"role": "user", "content": f"I keep parcel {number} in the shed."} for number in range(40)])
        status = lt.wait("u")
        context = lt.context("u", "Where is parcel 7?", trace=True)
    assert (status.failed, status.notices, context.notices) == (0, [], [])
    assert any("dense" in each.signals for each in context.trace.candidates)


def test_text_seen_before_is_not_embedded_twice(lt, embedder):
    for session in ("one", "two"):
        lt.add("u", session, [{"role": "assistant", "content": "The same long disclaimer."}] * 3)
        lt.wait("u")
    assert embedder.seen.count("The same long disclaimer.") == 1
    found = lt.context("u", "Which disclaimer?", trace=True).trace.candidates
    assert [("dense" in each.signals) for each in found] == [True] * 6
