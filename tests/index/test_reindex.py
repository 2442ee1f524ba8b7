import shutil

import pytest

from longthread import ConfigurationError, UnavailableError
from longthread.admin.maintenance import reset_index
from longthread.store.database import set_meta
from tests.fakes import FakeEmbedder
from tests.looking import assert_index_matches, drain, points, said, settled, until


def fill(lt):
    lt.add("ana", "s", [said("m1", "I like chess."), said("m2", "The kiln is hot.", "assistant")])
    lt.memories.remember("ana", "colour", "green")
    lt.for_tenant("other").add("ben", "s", [said("m1", "The ferry is late.")])
    drain(lt)
    return lt.export_user("ana")


def assert_whole(lt, archive):
    drain(lt)
    status = lt._core.status()
    assert (status.messages, status.pending, status.failed) == (3, 0, 0)
    assert lt.export_user("ana") == archive
    assert len(points(lt)) == 5
    assert_index_matches(lt)
    found = lt.search("ana", "kiln")
    assert (found.results[0].message_id, found.notices) == ("m2", [])


def test_a_lost_index_is_rebuilt_on_opening_and_a_damaged_one_by_reindex(open_lt, embedder, tmp_path):
    with open_lt(worker=False) as lt:
        archive = fill(lt)
    shutil.rmtree(tmp_path / "data" / "index")
    with open_lt(worker=False) as lt:
        assert_whole(lt, archive)
    for file in (tmp_path / "data" / "index").rglob("*.json"):
        file.write_text("{")
    lt = open_lt(worker=False)
    assert "longthread reindex" in lt.search("ana", "kiln").notices[0]
    reset_index(lt.settings, embedder)
    assert_whole(lt, archive)


@pytest.mark.parametrize("width", [256, 64])
def test_another_model_is_refused_until_reindexed(open_lt, width):
    other = FakeEmbedder("other", width)
    with open_lt(worker=False) as lt:
        archive = fill(lt)
    with pytest.raises(ConfigurationError, match="longthread reindex"):
        open_lt(embedder=other)
    reset_index(lt.settings, other)
    assert_whole(open_lt(worker=False, embedder=other), archive)


def test_a_server_with_the_old_model_falls_back_to_keywords_and_writes_no_vector(open_quick, embedder, monkeypatch):
    monkeypatch.setattr("longthread.index.repairing._LAST_WRITE_SECONDS", 0)
    old, other, embed = open_quick(worker=False), FakeEmbedder("other", 64), embedder.embed
    fill(old)
    old.delete_message("ana", "s", "m2")
    old.add("ana", "s", [said("m2", "The kiln is hot.", "assistant")])

    def embed_during_reindex(texts):
        reset_index(old.settings, other)
        drain(old, ["index"])
        return embed(texts)

    monkeypatch.setattr(embedder, "embed", embed_during_reindex)
    drain(old)
    assert not any(points(old).values())
    assert old.status("ana").stalled == 0
    found = old.search("ana", "kiln")
    assert found.results[0].message_id == "m2"
    assert "Restart with the new LONGTHREAD_EMBEDDING_MODEL" in found.notices[-1]
    assert_whole(open_quick(worker=False, embedder=other), old.export_user("ana"))


def test_a_model_that_does_not_load_costs_nothing(open_quick):
    lt, broken = open_quick(worker=False), FakeEmbedder("broken")
    fill(lt)
    broken.go_down()
    with pytest.raises(UnavailableError):
        reset_index(lt.settings, broken)
    assert len(points(lt)) == 5


def test_a_rebuild_that_finds_qdrant_down_goes_on_when_it_is_back(open_lt, qdrant):
    with open_lt(worker=False, qdrant_url=qdrant.url) as lt:
        archive = fill(lt)
        lt._core.index.clear()
        with lt._core.database.write() as connection:
            set_meta(connection, "index_version", "rebuilding")
    qdrant.before = lambda method, path: 503
    lt = open_lt(qdrant_url=qdrant.url)
    qdrant.before = lambda method, path: None
    until(lambda: len(points(lt)) == 5)
    settled(lt, "ana"), settled(lt.for_tenant("other"), "ben")
    assert_whole(lt, archive)
