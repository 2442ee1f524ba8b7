"""A server without keys, as a web page from elsewhere meets it. The app is called in process; no name is resolved."""

import pytest

from longthread import ConfigurationError
from longthread.settings import load_settings

STATUS = "/v1/users/ana/status"
WRITE = "/v1/users/ana/sessions/s/messages"
HELLO = '{"messages": [{"role": "user", "content": "hello"}]}'
FOREIGN = [
    ({"Host": "rebound.example:8765"}, "Host"),
    ({"Host": "rebound.example", "Origin": "http://rebound.example", "Sec-Fetch-Site": "same-origin"}, "Host"),
    ({"Host": "localhost.example"}, "Host"),
    ({"Host": "127.0.0.1.example"}, "Host"),
    ({"Host": "localhost:1@other.example"}, "Host"),
    ({"Host": "other.example", "X-Forwarded-Host": "localhost", "Authorization": "Bearer anything"}, "Host"),
    ({"Origin": "https://other.example"}, "Origin"),
    ({"Origin": "null"}, "Origin"),
    ({"Origin": "http://127.0.0.1:3000"}, "Origin"),
    ({"Origin": "http://127.0.0.1.example"}, "Origin"),
    ({"Sec-Fetch-Site": "cross-site"}, "Origin"),
    ({"Sec-Fetch-Site": "same-site"}, "Origin"),
]


def test_another_origin_can_neither_read_nor_write(lt, client):
    for headers, field in FOREIGN:
        for answer in (
            client.get(STATUS, headers=headers),
            client.post(WRITE, content=HELLO, headers=headers),
            client.options(WRITE, headers={**headers, "Access-Control-Request-Method": "POST"}),
            client.post("/mcp", json={}, headers=headers),
        ):
            assert (answer.status_code, answer.json()["error"]["field"]) == (403, field), headers
            assert "Access-Control-Allow-Origin" not in answer.headers
    assert lt.status("ana").messages == 0


def test_the_servers_own_page_is_served(client):
    for host in ("127.0.0.1:8765", "localhost:8765", "LOCALHOST", "[::1]:8765"):
        headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
        assert client.post(WRITE, content=HELLO, headers=headers).status_code == 200


def test_another_site_may_link_to_the_inspector_but_not_frame_it(client):
    page = client.get("/ui", headers={"Sec-Fetch-Site": "cross-site"})
    assert (page.status_code, page.headers["X-Frame-Options"]) == (200, "DENY")
    assert client.get("/ui", headers={"Host": "rebound.example"}).status_code == 403


def test_a_name_can_be_allowed(open_client):
    client = open_client(allowed_hosts="Memory.example, api")
    assert client.get(STATUS, headers={"Host": "memory.example:8765"}).status_code == 200
    assert client.get(STATUS, headers={"Host": "other.example"}).status_code == 403
    with pytest.raises(ConfigurationError, match="no scheme, port or wildcard"):
        load_settings(allowed_hosts="http://memory.example")


def test_with_keys_any_name_may_front_the_server(open_client):
    client, host = open_client(api_key="k"), {"Host": "memory.example"}
    assert client.get(STATUS, headers={**host, "Authorization": "Bearer k"}).status_code == 200
    assert client.get("/healthz", headers=host).status_code == 200
    assert client.get(STATUS, headers=host).status_code == 401
