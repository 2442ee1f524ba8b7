import json

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longthread.records.base import MAX_ID_CHARS, MAX_NESTING
from longthread.records.context import MAX_BUDGET
from longthread.records.messages import MAX_BATCH_MESSAGES, MAX_MESSAGE_CHARS
from longthread.server.app import create_app
from longthread.server.limits import MAX_BODY_NESTING, MAX_BODY_VALUES, RateLimit, check_shape
from longthread.server.replies import RefusalError
from tests.serving import serving

USER = "/v1/users/ana"
WRITE = f"{USER}/sessions/s/messages"


def batch(content="hello", count=1, **more):
    return {"messages": [{"role": "user", "content": content, **more}] * count}


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def refusal(answer):
    return answer.status_code, answer.json()["error"]["field"]


def test_real_use_is_within_the_defaults(open_client):
    client = open_client()
    assert client.post(WRITE, json=batch('[{"a\\": [' * 230_000)).json()["added"] == 1
    assert client.post(WRITE, json=batch(count=1000)).json()["added"] == 1000
    assert client.post(WRITE, json=batch(id="i" * MAX_ID_CHARS, extra=nested(MAX_NESTING - 4))).json()["added"] == 1
    assert client.post("/v1/users/bo/context", json={"input": "hi", "budget": MAX_BUDGET}).status_code == 200


@pytest.mark.parametrize(
    ("path", "body", "expected"),
    [
        (WRITE, lambda: batch("a" * (MAX_MESSAGE_CHARS + 1)), (422, "messages[0]")),
        (WRITE, lambda: batch(count=MAX_BATCH_MESSAGES + 1), (422, "messages")),
        (WRITE, lambda: batch(id="i" * (MAX_ID_CHARS + 1)), (422, "messages[0].id")),
        (WRITE, lambda: batch(extra=nested(MAX_NESTING + 1)), (422, "messages[0]")),
        (WRITE, lambda: batch(extra=[0] * MAX_BODY_VALUES), (413, "body")),
        (f"{USER}/sessions/{'s' * (MAX_ID_CHARS + 1)}/messages", batch, (422, "session_id")),
        (f"/v1/users/{'u' * (MAX_ID_CHARS + 1)}/sessions/s/messages", batch, (422, "user_id")),
        (f"{USER}/context", lambda: {"input": "hi", "budget": MAX_BUDGET + 1}, (422, "budget")),
    ],
    ids=["message", "batch", "message id", "nesting", "values", "session id", "user id", "budget"],
)
def test_beyond_a_limit_the_field_is_named_and_nothing_is_stored(lt, client, path, body, expected):
    status, field = refusal(client.post(path, json=body()))
    assert (status, field.removesuffix(".content")) == expected
    assert lt.users().items == []


@pytest.mark.parametrize("path", [WRITE, f"{USER}/archive", "/mcp", "/v1/chat/completions"])
def test_endless_nesting_is_refused_before_any_parser_sees_it(client, path):
    for body in ("[" * 200_000, '{"a":' * 200_000, ("[" * 200_000).encode("utf-16")):
        assert refusal(client.post(path, content=body)) == (422, "body")


_TEXT = st.text(alphabet='[]{}",\\u字', max_size=6)
_JSON = st.recursive(
    _TEXT | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(_TEXT, inner), max_leaves=12
)


def depth_of(value):
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(depth_of, value.values() if isinstance(value, dict) else value), default=0)


@settings(max_examples=100)
@given(_JSON, st.booleans())
def test_nesting_is_counted_exactly_whatever_the_strings_hold(value, ascii_only):
    room, text = MAX_BODY_NESTING - depth_of(value), json.dumps(value, ensure_ascii=ascii_only)
    check_shape(f"{'[' * room}{text}{']' * room}".encode())
    with pytest.raises(RefusalError, match="nested"):
        check_shape(f"[{'[' * room}{text}{']' * room}]".encode())


def test_a_large_body_gets_its_413_over_a_real_connection_declared_or_not(open_lt):
    body = json.dumps(batch("a" * 5_000_000)).encode()
    with serving(create_app(open_lt(max_body_bytes="1MB"))) as url, httpx.Client(base_url=url) as http:
        for content in (body, iter([body[:900_000], body[900_000:]])):
            answer = http.post(WRITE, content=content)
            assert refusal(answer) == (413, "body")
            assert "LONGTHREAD_MAX_BODY_BYTES" in answer.text
        assert http.get(f"{USER}/status").json()["messages"] == 0


def test_a_declared_length_is_refused_without_reading_the_body(client):
    assert refusal(client.post(WRITE, content=b"{}", headers={"Content-Length": str(2**26 + 1)})) == (413, "body")


def test_uploads_and_archives_have_limits_of_their_own(lt, open_client):
    client = open_client(max_body_bytes=100, max_upload_bytes=5000, max_archive_bytes=5000)

    def upload(content):
        headers = {"Content-Type": "application/octet-stream"}
        return client.post(f"{USER}/imports?name=chat.json", content=content, headers=headers)

    assert upload(json.dumps(batch("word " * 200))).status_code == 200
    assert refusal(upload(b" " * 5001)) == refusal(upload(iter([b" " * 5001]))) == (413, "body")
    archive = client.get(f"{USER}/archive").content
    assert client.post("/v1/users/bo/archive", content=archive).status_code == 200
    assert lt.status("bo").messages == 1
    assert "MAX_ARCHIVE_BYTES" in client.post("/v1/users/bo/archive", content=archive + b" " * 5000).text


@pytest.mark.parametrize("headers", [{}, {"Content-Type": "application/x-www-form-urlencoded"}])
def test_plain_curl_works(client, headers):
    assert client.post(WRITE, content=json.dumps(batch("a=b&c+d")), headers=headers).json()["added"] == 1
    assert client.get(WRITE).json()["messages"][0]["content"] == "a=b&c+d"


@pytest.mark.parametrize(
    ("body", "kind", "advice"),
    [
        (b"role=user", "application/x-www-form-urlencoded", "not valid JSON"),
        (b'{"messages": []}', "text/plain", "Content-Type: application/json"),
        (b"", "application/json", "must be a JSON object"),
        (b'{"messages": "\xff"}', "application/json", "UTF-8"),
        (b'{"messages": ' + b"9" * 5000 + b"}", "application/json", "numbers"),
    ],
    ids=["form", "text", "empty", "latin-1", "long number"],
)
def test_a_body_that_is_not_json_is_explained(client, body, kind, advice):
    answer = client.post(WRITE, content=body, headers={"Content-Type": kind})
    assert answer.is_client_error
    assert answer.json()["error"]["field"] == "body"
    assert advice in answer.json()["error"]["message"]


def test_each_key_has_a_rate_of_its_own(keys, open_client):
    first, second = ({"Authorization": f"Bearer {keys.create()[0]}"} for _ in range(2))
    client = open_client(requests_per_minute=1)
    assert client.get(f"{USER}/status", headers=first).status_code == 200
    refused = client.post(WRITE, json=batch(), headers=first)
    assert refusal(refused) == (429, "rate")
    assert 0 < int(refused.headers["Retry-After"]) <= 60
    assert client.get(f"{USER}/status", headers=second).json()["messages"] == 0
    assert client.get("/healthz", headers=first).status_code == 200


def allowed(rate, key_id, tries):
    for count in range(tries):
        try:
            rate.spend(key_id)
        except RefusalError:
            return count
    return tries


def test_limits_that_share_a_file_count_together_and_keep_keys_apart(tmp_path):
    one, other = (RateLimit(3, tmp_path / "buckets", lambda: 1) for _ in range(2))
    keys = [None, "None", *map(str, range(20))]
    assert {allowed(one, key, 2) for key in keys} == {2}
    assert {allowed(other, key, 2) for key in keys} == {1}


@pytest.mark.parametrize("shared", [False, True])
def test_the_allowance_comes_back_with_time_and_does_not_pile_up(tmp_path, shared):
    now = 0
    rate = RateLimit(60, tmp_path / "buckets" if shared else None, lambda: now * 10**9)
    assert allowed(rate, "k", 100) == 60
    now += 5
    assert allowed(rate, "k", 100) == 5
    now += 3600
    assert allowed(rate, "k", 100) == 60


def test_by_default_only_keys_have_a_rate():
    many = 30_001
    assert allowed(RateLimit(None, clock=lambda: 0), None, many) == many
    assert allowed(RateLimit(None, clock=lambda: 0), "k", many) == many - 1
    assert allowed(RateLimit(0, clock=lambda: 0), "k", many) == many
    assert allowed(RateLimit(3, clock=lambda: 0), None, many) == 3
