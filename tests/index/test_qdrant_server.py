"""The server adapter's requests, retries and races, against the stand-in."""

import threading

import jsonschema
import numpy as np
import pytest

from longthread import Settings, UnavailableError
from longthread.index.server import connect
from longthread.index.vectors import Point, Scope, put
from tests.store.stand_in import OPENAPI_FILE, check_request

pytestmark = pytest.mark.filterwarnings("ignore:Api key is used")

POINT = Point(1, {1: 1.0}, 1, 1, "user", "user", 0)
VECTOR = np.array([1, 0], np.float32)


def replica(qdrant, **settings):
    return connect(Settings(qdrant_url=qdrant.url, **settings), "test")


def once_before(qdrant, request, interlude):
    def before(method, path):
        if f"{method} {path}" == request:
            qdrant.before = lambda method, path: None
            return interlude()
        return None

    qdrant.before = before


def test_the_collection_is_laid_out_by_user_with_the_shards_and_replicas_asked_for(qdrant):
    replica(qdrant, qdrant_shards=6, qdrant_replicas=3).add([POINT])
    (made,) = [body for route, body in qdrant.requests if route == "PUT"]
    assert (made["shard_number"], made["replication_factor"], made["write_consistency_factor"]) == (6, 3, 2)
    indexes = {body["field_name"]: body["field_schema"] for route, body in qdrant.requests if route == "PUT index"}
    assert [name for name, schema in indexes.items() if schema.get("is_tenant")] == ["user"]
    assert indexes.keys() == POINT.payload().keys()


def test_the_api_key_is_sent_and_a_wrong_one_named(qdrant):
    qdrant.api_key = "sesame"
    assert replica(qdrant, qdrant_api_key="sesame").counts() == (0, 0)
    with pytest.raises(UnavailableError, match="LONGTHREAD_QDRANT_API_KEY"):
        replica(qdrant, qdrant_api_key="barley").counts()


@pytest.mark.parametrize("contested", ["/collections/test", "/collections/test/vectors/dense"])
def test_a_replica_that_loses_the_race_to_create_goes_on(qdrant, contested):
    winner, loser = replica(qdrant), replica(qdrant)
    once_before(qdrant, f"PUT {contested}", lambda: winner.add([POINT]) or winner.set_dense({1: -VECTOR}))
    loser.add([POINT])
    loser.set_dense({1: VECTOR})
    assert [route for route, _ in qdrant.requests].count(f"PUT {contested[18:]}".strip()) == 2
    assert winner.get_dense([1])[1].tolist() == [1, 0]


def test_a_point_deleted_just_before_its_vector_arrives_stays_gone(qdrant):
    one, other = replica(qdrant), replica(qdrant)
    one.add([POINT])
    once_before(qdrant, "PUT /collections/test/points/vectors", lambda: other.delete(Scope(1)))
    one.set_dense({1: VECTOR})
    assert one.counts() == (0, 0)


def test_a_replica_follows_when_another_drops_the_collection(qdrant):
    one, other = replica(qdrant), replica(qdrant)
    one.add([POINT])
    other.clear()
    one.add([POINT])
    assert other.counts() == (1, 0)


def test_a_passing_error_is_retried_and_a_lasting_one_reported(qdrant):
    index = replica(qdrant)
    once_before(qdrant, "PUT /collections/test/points", lambda: 502)
    index.add([POINT])
    assert index.counts() == (1, 0)
    qdrant.before = lambda method, path: 500
    with pytest.raises(UnavailableError, match="LONGTHREAD_QDRANT_URL"):
        index.counts()


def test_a_server_that_hangs_is_waited_for_once(qdrant):
    asked, over = [], threading.Event()
    qdrant.before = lambda method, path: asked.append(path) or (over.wait(30) and 500)
    index = replica(qdrant, qdrant_timeout_seconds=1)
    for _ in range(2):
        with pytest.raises(UnavailableError, match="timed out"):
            index.counts()
    over.set()
    assert len(asked) == 1


@pytest.mark.skipif(OPENAPI_FILE is None, reason="needs LONGTHREAD_TEST_QDRANT_OPENAPI")
@pytest.mark.parametrize("search", [{"limit": "ten"}, {"params": {"no_such_option": 1}}, {"filter": {"must": 3}}])
def test_the_check_against_the_description_refuses_a_wrong_request(search):
    with pytest.raises(jsonschema.ValidationError):
        check_request("POST", "/collections/test/points/query/batch", {}, {"searches": [search]})


@pytest.mark.parametrize("at_first", [True, False])
def test_dense_vectors_are_left_on_disk_if_asked_in_a_new_collection_or_an_old_one(qdrant, at_first):
    def changes():
        return [body for route, body in qdrant.requests if route == "PATCH"]

    cold = [{"vectors": {"dense": {"memory": "cold"}}}]
    put(replica(qdrant, qdrant_on_disk=at_first), [(POINT, VECTOR)])
    assert changes() == (cold if at_first else [])
    qdrant.requests.clear()
    replica(qdrant, qdrant_on_disk=not at_first).get_dense([1])
    assert changes() == ([] if at_first else cold)


@pytest.mark.parametrize(
    ("url", "asked"),
    [
        ("https://qdrant.example", "https://qdrant.example:443"),
        ("https://qdrant.example/behind", "https://qdrant.example:443/behind"),
        ("https://qdrant.example:6333", "https://qdrant.example:6333"),
        ("http://qdrant.example", "http://qdrant.example:6333"),
    ],
)
def test_a_url_without_a_port_gets_that_of_https_or_else_qdrants(url, asked):
    assert connect(Settings(qdrant_url=url), "test")._client._client.rest_uri == asked  # nothing is sent
