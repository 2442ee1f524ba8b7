import json

from hypothesis import given
from hypothesis import strategies as st

from longthread.language.matching import unescaped
from longthread.language.terms import Wording


def test_words_are_marked_in_any_form_that_search_would_find():
    wording, text = Wording("Where are the cafés' keys? 钥匙在哪"), "🔑 A Cafe key, spare_key; 备用钥匙"
    assert [text[start:end] for start, end in wording.marks(text)] == ["Cafe", "key", "spare_key", "钥匙"]
    assert wording.lacking(wording.terms_in("a key")) == ["cafés", "钥匙"]


@given(st.text(st.sampled_from("ab 猫咪的。-_1é")))
def test_a_text_lacks_none_of_its_own_words(text):
    wording = Wording(text)
    assert wording.lacking(wording.terms_in(text)) == []


@given(st.text(st.sampled_from('\\u4e2d"\n\x01中é😀')))
def test_unescaped_json_is_the_same_json(text):
    assert unescaped(json.dumps(text)) == json.dumps(text, ensure_ascii=False)
