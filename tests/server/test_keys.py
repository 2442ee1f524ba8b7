import json
from urllib.parse import quote

import openai
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from longthread import ConfigurationError, UnavailableError
from longthread.admin.keys import Keys
from longthread.cli.main import main
from longthread.server.app import create_app
from longthread.settings import load_settings
from tests.serving import serving

STATUS = "/v1/users/ana/status"
WRITE = "/v1/users/ana/sessions/s/messages"
HELLO = {"messages": [{"role": "user", "content": "hello"}]}


@pytest.fixture
def lt(open_lt):
    return open_lt(worker=False)


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture
def command(lt, capsys, monkeypatch):
    monkeypatch.setenv("LONGTHREAD_DATABASE_URL", lt.settings.database_url or "")

    def run(*arguments, status=0):
        assert main(["keys", *arguments, "--data-dir", str(lt.settings.data_dir)]) == status
        return capsys.readouterr()

    return run


def test_a_key_made_and_revoked_from_the_command_line_takes_effect_on_a_running_server(client, command, a_second_later):
    assert client.get(STATUS).status_code == 200
    key = command("create").out.strip()
    a_second_later()
    refused = client.get(STATUS)
    assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert client.get(STATUS, headers=bearer(key)).status_code == 200

    (listed,) = json.loads(command("list", "--json").out)["keys"]
    assert "stays locked" in command("revoke", listed["id"]).err
    a_second_later()
    assert "revoked" in client.get(STATUS, headers=bearer(key)).json()["error"]["message"]


def test_revoking_the_last_key_leaves_the_server_locked_even_after_a_restart(keys, open_client):
    keys.revoke(keys.create()[0])
    assert open_client().get(STATUS).status_code == 401


def test_the_first_key_lands_in_its_own_tenant_at_once(lt, client, keys):
    key, _ = keys.create("acme")
    assert client.post(WRITE, json=HELLO, headers=bearer(key)).status_code == 200
    assert (lt.for_tenant("acme").status("ana").messages, lt.status("ana").messages) == (1, 0)
    assert client.get(STATUS).status_code == 401


def test_a_server_without_keys_ignores_any_token_but_another_servers_key(client):
    assert client.get(STATUS, headers=bearer("sk-for-the-model")).status_code == 200
    assert client.get(STATUS, headers=bearer(f"lt_{'0' * 12}_{'0' * 64}")).status_code == 401


@pytest.mark.sqlite
def test_a_key_is_stored_hashed_and_never_shown_again(lt, command):
    key = command("create", "--tenant", "acme", "--user", "安娜", "--read-only", "--label", "phone").out.strip()
    secret = key.rpartition("_")[2]
    listing = command("list").out
    assert all(word in listing for word in ("acme", "安娜", "read", "phone"))
    assert secret not in listing + command("list", "--json").out + "".join(command("revoke", key))
    assert not any(secret.encode() in file.read_bytes() for file in lt.settings.data_dir.glob("longthread.db*"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["revoke", "nope"], "keys list"),
        (["revoke", "\udcff"], "keys list"),
        (["create", "--tenant", ""], "tenant"),
        (["create", "--user", ""], "user_id"),
        (["create", "--label", "\x1b[2J"], "label"),
    ],
)
def test_a_mistake_at_the_command_line_gets_one_line_and_makes_no_key(command, keys, arguments, cause):
    (line,) = command(*arguments, status=1).err.splitlines()
    assert cause in line
    assert not keys.any_made()


def test_looking_for_keys_in_the_wrong_folder_makes_nothing(tmp_path, capsys):
    assert main(["keys", "list", "--data-dir", str(tmp_path / "typo")]) == 1
    assert "--data-dir" in capsys.readouterr().err
    assert not (tmp_path / "typo").exists()


def test_the_key_in_the_environment_is_a_full_key_of_the_default_tenant(lt, open_client):
    client = open_client(api_key="open sesame\n")
    assert client.post(WRITE, json=HELLO, headers={"Authorization": "bearer open sesame"}).status_code == 200
    assert lt.status("ana").messages == 1
    for header in (b"", b"Bearer", b"Bearer open", b"open sesame", b"Basic open sesame", b"Bearer \xff\xfe"):
        assert client.get(STATUS, headers={"Authorization": header}).status_code == 401
    assert client.get(STATUS, params={"api_key": "open sesame"}).status_code == 401


@pytest.mark.parametrize("key", [" ", "钥匙", "two\nlines"])
def test_a_key_that_no_client_could_send_is_a_bad_setting(key):
    with pytest.raises(ConfigurationError, match="api_key: must be printable ASCII"):
        load_settings(api_key=key)


def test_a_stored_key_left_in_the_environment_gains_nothing(keys, open_client, a_second_later):
    key, record = keys.create(read_only=True)
    client = open_client(api_key=key)
    assert client.post(WRITE, json=HELLO, headers=bearer(key)).status_code == 403
    keys.revoke(record.id)
    a_second_later()
    assert client.get(STATUS, headers=bearer(key)).status_code == 401


def test_a_key_that_cannot_be_checked_is_not_let_in(client, keys, monkeypatch):
    def down(*_):
        raise UnavailableError("The database is down.")

    key, _ = keys.create()
    monkeypatch.setattr(Keys, "find", down)
    assert client.get(STATUS, headers=bearer(key)).status_code == 503


def test_a_key_is_not_looked_up_for_each_request(client, keys, monkeypatch):
    (key, _), asked, find = keys.create(), [], Keys.find
    monkeypatch.setattr(Keys, "find", lambda *arguments: asked.append(1) or find(*arguments))
    assert {client.get("/v1/grant", headers=bearer(key)).status_code for _ in range(20)} == {200}
    assert 0 < len(asked) < 20


def test_a_narrowed_key_reaches_its_user_and_no_other_however_the_id_is_spelt(lt, open_client, keys):
    client = open_client()
    ids = st.lists(st.sampled_from([*"aA/%.+ ?#é安", "%2F", "%41", "%25", "..", "\ufffd"]), min_size=1, max_size=3)

    def segment(user):
        return quote(user, safe="").replace(".", "%2E")

    @settings(max_examples=25)
    @given(ids.map("".join), ids.map("".join))
    @example("a", "a/sessions")
    @example("a/b", "a%2Fb")
    @example("a%41", "aA")
    def check(own, other):
        headers = bearer(keys.create(user_id=own)[0])
        spelt_out = "".join(f"%{byte:02x}" for byte in own.encode())
        assert client.put(f"/v1/users/{spelt_out}/memories/k", json={"value": own}, headers=headers).is_success
        assert lt.memories.recall(own, "k").value == own
        status = client.get(f"/v1/users/{segment(other)}/memories", headers=headers).status_code
        assert status == (200 if other == own else 403)

    check()


def test_an_id_that_is_not_utf8_is_nobodys(client, keys):
    assert client.get("/v1/users/%FF/status").status_code == 422
    assert client.get("/v1/users/%FF/status", headers=bearer(keys.create(user_id="\ufffd")[0])).status_code == 403


def test_openais_client_reads_our_refusals(open_lt, keys):
    key, _ = keys.create(read_only=True)
    expected = [
        ("wrong", openai.AuthenticationError, "not known"),
        (key, openai.PermissionDeniedError, "only read"),
        (key, openai.RateLimitError, "a minute"),
    ]
    with serving(create_app(open_lt(worker=False, requests_per_minute=1))) as url:
        for sent, kind, cause in expected:
            with openai.OpenAI(base_url=f"{url}/v1", api_key=sent, max_retries=0) as sdk, pytest.raises(kind) as raised:
                sdk.chat.completions.create(model="m", user="ana", **HELLO)
            assert cause in raised.value.body["message"]
