"""One contract for every VectorIndex. A real server takes part if LONGTHREAD_TEST_QDRANT_URL is set."""

import os
import uuid
from contextlib import closing

import numpy as np
import pytest
from qdrant_client import QdrantClient

from longthread import Settings
from longthread.index.edge import EdgeIndex
from longthread.index.server import ServerIndex, connect
from longthread.index.shared import SharedIndex
from longthread.index.vectors import Point, Scope, Search, pages, put
from tests.store.stand_in import QdrantStandIn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # local mode says that it has no payload indexes


@pytest.fixture(params=["edge", "edge_as_guest", "local_mode", "stand_in", "server"])
def index(request, tmp_path):
    match request.param:
        case "edge":
            with closing(EdgeIndex(tmp_path / "index")) as index:
                yield index
        case "edge_as_guest":
            with closing(SharedIndex(tmp_path)) as owner, closing(SharedIndex(tmp_path)) as guest:
                owner.counts()
                yield guest
        case "local_mode":
            yield ServerIndex(QdrantClient(":memory:"), "test", Settings())
        case "stand_in":
            with QdrantStandIn() as qdrant, closing(connect(Settings(qdrant_url=qdrant.url), "test")) as index:
                yield index
        case "server":
            url = os.environ.get("LONGTHREAD_TEST_QDRANT_URL") or pytest.skip("needs LONGTHREAD_TEST_QDRANT_URL")
            settings = Settings(qdrant_url=url, qdrant_api_key=os.environ.get("LONGTHREAD_TEST_QDRANT_API_KEY"))
            with closing(connect(settings, f"longthread-test-{uuid.uuid4().hex}")) as index:
                yield index
                index.clear()


def point(pk, terms=(1,), user=1, session=1, role="user", author="user", said=0.0, about=()):
    return Point(pk, dict.fromkeys(terms, 1.0), user, session, role, author, said, list(about))


def dense(*values):
    return np.array(values, np.float32)


def found(index, user=1, **narrowed):
    return set(index.search([Search({1: 1.0}, Scope(user, **narrowed), 1000)])[0])


def test_an_empty_index_answers_everything_with_nothing(index):
    index.add([])
    index.set_dense({})
    index.delete(Scope(1))
    index.purge_deleted()
    assert index.counts() == (0, 0)
    assert index.search([Search({1: 1.0}, Scope(1), 5), Search(dense(1, 0), Scope(1), 5)]) == [{}, {}]
    assert (index.search([]), index.get_dense([1]), index.get_dense([]), index.scan(0, 5)) == ([], {}, {}, [])


def test_filters(index):
    index.add(
        [
            point(1, said=10),
            point(2, session=2, role="assistant", author="other", said=20),
            point(3, said=30, about=[5, 100]),
            point(4, user=2, said=10),
        ]
    )
    assert (found(index), found(index, user=2), found(index, user=3)) == ({1, 2, 3}, {4}, set())
    assert found(index, session_pk=2) == found(index, role="assistant") == found(index, author="other") == {2}
    assert (found(index, since=20), found(index, until=20), found(index, since=20, until=30)) == ({2, 3}, {1}, {2})
    assert found(index, periods=[(0, 11)]) == {1, 3}
    assert found(index, periods=[(19, 21), (99, 101)]) == {2, 3}
    assert [found(index, sessions=each) for each in ([2, 9], [1, 2], [])] == [{2}, {1, 2, 3}, set()]
    assert (found(index, pks=[1, 4]), found(index, pks=[])) == ({1}, set())


def test_term_rarity_is_counted_within_the_user(index):
    index.add([point(1, [7]), point(2, [8]), point(3, [8]), point(4, [8])])
    search = [Search({7: 1.0, 8: 1.0}, Scope(1), 2)]
    (alone,) = index.search(search)
    index.add([point(pk, [7], user=2) for pk in range(10, 30)])
    (crowded,) = index.search(search)
    assert next(iter(alone)) == next(iter(crowded)) == 1
    assert list(crowded.values()) == pytest.approx(list(alone.values()))
    assert len(alone) == 2


def test_dense_vectors_outlive_a_second_add_and_bring_no_point_back(index):
    index.add([point(1), point(2), point(3), point(4, user=2)])
    index.set_dense({1: dense(1, 0), 2: dense(0.6, 0.8), 4: dense(0, 1), 99: dense(0, 1)})
    index.set_dense({98: dense(0, 1)})
    index.add([point(1), point(2)])
    (hits,) = index.search([Search(dense(0, 1), Scope(1), 5)])
    assert list(hits) == [2, 1]
    assert hits[2] == pytest.approx(0.8, abs=1e-3)  # stored as float16
    assert {pk: vector.tolist() for pk, vector in index.get_dense([1, 3, 99]).items()} == {1: [1, 0]}
    assert found(index) == {1, 2, 3}


def test_deleting_takes_only_its_scope(index):
    index.add([point(1), point(2), point(3, session=2), point(4, user=2, session=3)])
    index.delete(Scope(1, pks=[]))
    index.delete(Scope(1, pks=[1, 4, 77]))
    assert (found(index), found(index, user=2)) == ({2, 3}, {4})
    index.delete(Scope(1, session_pk=2))
    assert found(index) == {2}
    index.delete(Scope(1))
    assert (found(index), found(index, user=2)) == (set(), {4})


def test_points_are_read_back_whole_also_after_purging(index):
    points = [point(pk << 40, [1, 2**32 - 1], said=1.7e9 + 0.25, about=[-3.5e10]) for pk in range(1, 300)]
    points.append(point(2**62, terms=()))
    put(index, [(each, dense(1, 0) if at % 2 else None) for at, each in enumerate(points)])
    index.purge_deleted()
    read = [each for page in pages(index) for each in page]
    assert [each for each, _ in read] == points
    assert [vector is not None for _, vector in read] == [bool(at % 2) for at in range(300)]


def test_clearing_frees_the_width(index):
    put(index, [(point(1), dense(1, 0))])
    index.clear()
    index.clear()
    assert index.counts() == (0, 0)
    put(index, [(point(1), dense(0, 0, 1)), (point(2), None)])
    assert index.counts() == (2, 1)
    assert index.search([Search(dense(0, 0, 1), Scope(1), 5)]) == [{1: pytest.approx(1)}]
