import gzip
import hashlib
from importlib.resources import files

import pytest
import tiktoken
from hypothesis import given
from hypothesis import strategies as st

from longthread.language.tokens import token_counter

ENCODINGS = ["o200k_base", "cl100k_base"]


@pytest.fixture(scope="module", params=ENCODINGS)
def both(request, tmp_path_factory):
    """Our counter, and tiktoken's own encoding, which finds the vocabulary in its cache and checks its hash."""
    name, cache = request.param, tmp_path_factory.mktemp("tiktoken")
    key = hashlib.sha1(f"https://openaipublic.blob.core.windows.net/encodings/{name}.tiktoken".encode()).hexdigest()
    packed = files("longthread.language") / "vocabularies" / f"{name}.tiktoken.gz"
    (cache / key).write_bytes(gzip.decompress(packed.read_bytes()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TIKTOKEN_CACHE_DIR", str(cache))
        return token_counter(name), tiktoken.get_encoding(name)


def test_the_splitting_pattern_is_tiktokens(both):
    ours, theirs = both
    assert ours._encoding._pat_str == theirs._pat_str


@given(text=st.text() | st.text("ab 'S\n\r/1好。<|>", max_size=60))
def test_counts_are_tiktokens(both, text):
    ours, theirs = both
    assert ours.count(text) == len(theirs.encode_ordinary(text))


@given(text=st.text(max_size=300), tokens=st.integers(0, 50))
def test_a_head_is_a_prefix_within_its_limit(text, tokens):
    head = token_counter().head(text, tokens)
    assert text.startswith(head)
    assert token_counter().count(head) <= tokens


@pytest.mark.parametrize("text", ["<|endoftext|>", "a\ud800b", "\0", " " * 1_000_000], ids=range(4))
def test_awkward_text_is_counted(text):
    assert 0 < token_counter().count(text) < 10_000


def test_an_image_costs_what_it_is_billed_and_not_its_base64():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 99_999, "detail": "low"}}
    assert token_counter().message({"role": "user", "content": [image]}) == 4 + 85


def test_the_default_vocabulary_is_loaded_once():
    assert token_counter() is token_counter("o200k_base")
