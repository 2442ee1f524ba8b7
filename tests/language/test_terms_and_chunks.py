import pytest
from hypothesis import given
from hypothesis import strategies as st

from longthread.language.entities import forms_of_address
from longthread.language.sentences import CHUNK_BYTES, chunk_spans, sentences
from longthread.language.terms import content_words, terms


@pytest.mark.parametrize(
    ("one", "other"),
    [("running", "runs"), ("bought", "buy"), ("Zoë's", "zoe"), ("ＡＢＣ", "abc"), ("children", "child")],
)
def test_forms_of_a_word_share_a_term(one, other):
    assert terms(one) == terms(other) != []


def test_an_identifier_gives_itself_and_its_parts():
    assert terms("ERR_CONN_42") == ["err_conn_42", "err", "conn", "42"]
    assert terms("see src/app.py.") == ["see", "src/app.py", "src", "app", "py"]


def test_chinese_needs_no_spaces_even_around_english():
    assert {"数据", "据库", "postgresql"} <= set(terms("我用PostgreSQL数据库"))


def test_content_words_keep_their_spelling():
    assert content_words("Which countries has Kate's brother visited?") == ["countries", "Kate", "brother", "visited"]
    assert content_words("我的护照在哪里？") == ["护照在"]


def test_an_abbreviation_ends_no_sentence():
    assert sentences("Dr. Lee left. 好的。再见") == ["Dr. Lee left.", "好的。", "再见"]


@given(
    st.lists(st.sampled_from(["word ", "好", "。", ". ", "\n\n", "```\n", "x" * 700, "😀" * 90]), max_size=80).map(
        "".join
    )
)
def test_chunks_tile_the_text_within_the_limit(text):
    pieces = [text[start:end] for start, end in chunk_spans(text)]
    assert "".join(pieces) == text
    assert all(0 < len(piece.encode()) <= CHUNK_BYTES for piece in pieces)


@pytest.mark.parametrize("sentence", ["The boiler was serviced in May. ", "锅炉五月份刚刚保养过。"])
def test_chunks_end_where_sentences_do(sentence):
    text = sentence * 100
    assert all(text[start:end].endswith(sentence) for start, end in chunk_spans(text))


def test_forms_of_address():
    assert forms_of_address("Hey Kate, how was the trip?") == ([], ["kate"])
    assert forms_of_address("Hey There! Thanks Again.") == ([], [])
    assert forms_of_address("Most people call me Bobby.") == (["bobby"], [])
    assert forms_of_address("你好，小王！") == ([], ["小王"])
