"""Photos are read a few at a time, and kept only by whoever needs them."""

import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longthread.chat.chat import Chat
from longthread.records.messages import text_of, without_media
from longthread.retrieval import builder
from longthread.store import paging
from tests.looking import drain, said

PHOTO_CHARS, PHOTOS = 100_000, 150
URL = "data:image/png;base64," + "A" * PHOTO_CHARS
PHOTO = {"type": "image_url", "image_url": {"url": URL, "detail": "low"}}


@pytest.fixture
def album(open_quick, monkeypatch):
    monkeypatch.setattr(paging, "PAGE_CHARS", 4 * PHOTO_CHARS)
    lt = open_quick(worker=False, compact_messages=1000)
    lt.add("ana", "s", [said(f"m{n}", [{"type": "text", "text": f"Photo {n}"}, PHOTO]) for n in range(PHOTOS)])
    return lt


def test_pages_end_by_size_and_lose_nothing(album):
    pages = [album.messages("ana", "s", limit=1000)]
    while cursor := pages[-1].next_cursor:
        pages.append(album.messages("ana", "s", limit=1000, cursor=cursor))
    assert [len(page.items) for page in pages] == [4] * 37 + [2]
    listed = [(each.id, each.content[1]) for page in pages for each in page.items]
    assert listed == [(f"m{n}", PHOTO) for n in range(PHOTOS)]


def test_jobs_and_searches_for_a_subject_do_not_hold_the_photos(album, open_quick):
    other = open_quick("other", worker=False)  # loads the vocabularies that such work needs
    other.add("ben", "s", [said("m1", "Photo 1 is of Lisbon. I like photos.")], background=True)
    drain(other)
    other.forget("ben", "ferry", dry_run=True)
    album.sessions.close("ana", "s")
    tracemalloc.start()
    try:
        drain(album, ["index", "distil", "wrap_up"])
        album.forget("ana", "ferry", dry_run=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < PHOTOS * PHOTO_CHARS * 0.6
    assert album.search("ana", "Photo 77").results[0].text == "Photo 77\n[image]"


def test_a_window_shows_only_the_latest_photos(album, monkeypatch):
    monkeypatch.setattr(builder, "MEDIA_CHARS", 3 * PHOTO_CHARS)
    shown = [each["content"] for each in album.context("ana", "Go on.", session_id="s").messages[-6:-1]]
    assert shown[:2] == ["Photo 145\n[image]", "Photo 146\n[image]"]
    assert [parts[1] for parts in shown[2:]] == [PHOTO] * 3


def test_the_proxy_recognises_a_photo_that_came_by_another_route(open_quick):
    lt = open_quick(worker=False)
    history = [{"role": "user", "content": [PHOTO]}, {"role": "assistant", "content": "A heron."}]
    lt.add("ana", "s", history)
    Chat(lt._core, "ana").prompt([*history, {"role": "user", "content": "Where?"}], "s", 8000)
    assert lt.status("ana").messages == 3


_TEXT = st.sampled_from(["", "Hello", "\ud800", URL[:300]])
_PART = st.just(PHOTO) | st.builds(lambda text: {"type": "text", "text": text}, _TEXT)
_OPTIONAL = {
    "content": st.none() | _TEXT | st.lists(_PART, max_size=3),
    "refusal": _TEXT,
    "tool_calls": st.just([{"id": "c", "function": {"name": "look", "arguments": "{}"}}]),
    "x_responses": st.just({"layout": [{"type": "image_generation_call", "result": URL}]}),
}


@given(st.fixed_dictionaries({"role": st.just("assistant")}, optional=_OPTIONAL))
def test_a_body_without_its_media_says_the_same(body):
    assert text_of(light := without_media(body)) == text_of(body)
    assert "base64" not in str(light["content"]) and len(str(light)) < 1000
