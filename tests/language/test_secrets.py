import json
import random
import string

import pytest

from longthread.language.secrets import MASK, masked, masked_json, masked_message, secret_spans, touches_secret

RANDOM = random.Random(7)


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(RANDOM.choices(alphabet, k=length))


PEM = "\n".join(noise(64) for _ in range(5))
KEYS = [
    f"sk-proj-{noise(74)}T3BlbkFJ{noise(74)}",
    f"sk-ant-api03-{noise(93)}AA",
    f"sk-{noise(32, '0123456789abcdef')}",
    f"sk_live_{noise(24)}",
    f"ghp_{noise(36)}",
    f"github_pat_{noise(22)}_{noise(59)}",
    f"glpat-{noise(20)}",
    f"hf_{noise(34, string.ascii_letters)}",
    f"AKIA{noise(16, string.ascii_uppercase)}",
    f"AIza{noise(35)}",
    f"xoxb-{noise(12, string.digits)}-{noise(13, string.digits)}-{noise(24)}",
    f"SG.{noise(22)}.{noise(43)}",
    f"npm_{noise(36)}",
    f"eyJ{noise(30)}.eyJ{noise(60)}.{noise(43)}",
    f"{noise(10, string.digits)}:AA{noise(33)}",
    f"-----BEGIN RSA PRIVATE KEY-----\n{PEM}\nAb==\n-----END RSA PRIVATE KEY-----",
    f"-----BEGIN OPENSSH PRIVATE KEY-----\n{PEM}",
]
KNOWN = [(around, key) for key in KEYS for around in ("{}", "ok\n{}\n", "用这个{}密钥")] + [
    ("DB=mysql+pymysql://app:{}@db.example:3306/app", "p@ss-W0rd"),
    ("redis://:{}@cache:6379", "hunter"),
    ("Authorization: Bearer {}", noise(41)),
]
# Any value is a secret in these places.
NAMED = [
    "DB_PASSWORD={}\nPORT=1",
    "export SMTP_PASS='{}'",
    "PGPASSWORD={} psql -h db",
    "MYSQL_PWD={}",
    "JWT_SECRET={}",
    "BOT_TOKEN={}",
    "SECRET_KEY_BASE={}",
    "ENV ADMIN_PASSWORD {}",
    "  password: {}\n  port: 1",
    "spring.datasource.password={}",
    "[client]\npassword = {}",
    '{{"user": "bo", "clientSecret": "{}"}}',
    "'password' => '{}',",
    'password: str = "{}"',
    'os.environ["API_KEY"] = "{}"',
    "define('DB_PASSWORD', '{}');",
    'login.setPassword("{}");',
    "Server=db;User Id=sa;Password={};Encrypt=true",
    "https://x.example/login?user=bo&password={}&next=1",
    "<Password>{}</Password>",
    '<add key="DbPassword" value="{}"/>',
    "- name: DB_PASSWORD\n  value: {}",
    "**Password:** {}",
    "数据库密码：{}",
    "mysqldump -u root -p{} shop",
    "deploy --password {} --now",
    "deploy --api-key={}",
    "sshpass -p '{}' ssh host",
    'psk="{}"',
    "docker login -u bo -p {} registry.example",
    "echo {} | sudo -S ls",
    "redis-cli -h cache -a {} ping",
    "curl -u bo:{} https://x.example",
    "CREATE USER bo IDENTIFIED BY '{}';",
    "ALTER ROLE bo WITH PASSWORD '{}';",
    "machine x.example login bo password {}",
    "db.example:5432:shop:bo:{}",
]
# Here it takes a value that is no word.
TOLD = [
    "The password for the staging database is {}.",
    "I changed my password to {}, try again",
    "log in with password {} and look",
    "我的密码是{}，请登录",
    "| password | {} |",
]
# Here it takes a random one.
VAGUE = [
    "https://x.example/v1?access_token={}&x=1",
    "https://x.example/v1?key={}",
    "Cookie: theme=dark; sid={}; lang=en",
    "X-Auth-Token: {}",
    '"auth": "{}"',
    "STRIPE_KEY={}",
    "gh --token {} pr list",
    "aws configure set aws_secret_access_key {}",
]
CREDENTIALS = [
    *((around, value) for around in NAMED for value in ("opensesame", "Tr0ub4$dor!x", noise(12))),
    *((around, value) for around in TOLD for value in ("Summer2031!", noise(12))),
    *((around, value) for around in VAGUE for value in (noise(24), noise(32, "0123456789abcdef"))),
]
INNOCENT = [
    'password = request.args["password"]',
    "password = getpass()",
    "connect(user=user, password=password, port=5432)",
    "api_key = settings.api_key_v2",
    "password: hashedPassword,",
    "password: string;",
    "def login(password: str, token: Token | None = None):",
    "if password == other:",
    "SMTP_PASSWORD=${SMTP_PASSWORD}",
    "SMTP_PASSWORD=$SMTP_PASSWORD",
    "API_KEY=your-api-key-here",
    "API_KEY=<key>",
    "token: ${{ secrets.GITHUB_TOKEN }}",
    "PASSWORD_FILE=/run/secrets/db",
    "PASSWORD_MIN_LENGTH=12",
    "PWD=/home/bo/work",
    "postgres://bo:${PASSWORD}@db/shop",
    "max_tokens=8192 input_tokens: 123456 cache_key = make_key(1)",
    '"password": "Enter your password"',
    "The password is incorrect, and the token is expired.",
    "Password: must have eight characters",
    "密码是什么？",
    "--- PASS: TestSaveV2_Base64 (0.01s)",
    "mysql -u root -p shop; mkdir -p build; ssh -p 2222 host",
    f"commit {noise(40, '0123456789abcdef')}",
    "session_id: 0b9f6f2e-5c1d-4e7a-9a43-7d2c1b8e6f10",
    "task-list-of-the-week-2025-03-04 sk-learn-compatible-estimators npm_config_registry_url2",
    'if line == "-----BEGIN PRIVATE KEY-----":',
]


def as_json(text):
    return json.dumps({"command": text})


@pytest.mark.parametrize("written", [str, as_json])
def test_keys_of_known_formats_are_always_masked(written):
    texts = {written(around.format(key)): written(around.format(MASK)) for around, key in KNOWN}
    assert {text: masked(text) for text in texts} == texts


@pytest.mark.parametrize("written", [str, as_json, lambda text: as_json(as_json(text))])
def test_credentials_are_masked_on_request(written):
    texts = {written(around.format(value)): written(around.format(MASK)) for around, value in CREDENTIALS}
    assert {text: masked(text, credentials=True) for text in texts} == texts
    assert [text for text in texts if masked(text) != text] == []


@pytest.mark.parametrize("written", [str, as_json])
def test_what_is_no_secret_stays(written):
    assert [text for text in INNOCENT if secret_spans(written(text), credentials=True)] == []


def test_a_named_secret_is_masked_where_it_is_repeated():
    assert masked("PASSWORD=x7Kq92LmZ4\nTrying x7Kq92LmZ4.", credentials=True) == f"PASSWORD={MASK}\nTrying {MASK}."


@pytest.mark.parametrize("written", [str, as_json])
def test_a_look_near_a_span_agrees_with_masking_the_whole(written):
    for around, secret in [*KNOWN[::3], *CREDENTIALS]:
        text = written(f"{around.replace('{}', secret)}\n" + "Some plain words. " * 50 + secret)
        spans = secret_spans(text, credentials=True)
        for at in [*(at for start, end in spans for at in (start, (start + end) // 2, end - 1)), len(text) - 2]:
            assert touches_secret(text, (at, at + 1), credentials=True) == any(a <= at < b for a, b in spans), secret


def test_a_key_of_a_json_object_names_its_value():
    value = {"db": [{"password": "opensesame", "port": 5432, "note": f"use {KEYS[0]}"}]}
    assert masked_json(value, credentials=True) == {"db": [{"password": MASK, "port": 5432, "note": f"use {MASK}"}]}


def test_a_password_stays_in_the_users_words_and_not_in_a_tools_result():
    said = "My password is Summer2031!x"
    assert masked_message({"role": "user", "content": said})["content"] == said
    assert masked_message({"role": "tool", "content": said})["content"] == f"My password is {MASK}"


def test_masking_any_mixture_removes_every_secret_keeps_json_valid_and_is_stable():
    chance = random.Random(1)
    for _ in range(200):
        chosen = chance.sample(KNOWN + CREDENTIALS, 4)
        lines = [around.format(value) for around, value in chosen] + chance.sample(INNOCENT, 3)
        chance.shuffle(lines)
        once = masked(as_json("\n".join(lines)), credentials=True)
        assert [value for _, value in chosen if value in json.loads(once)["command"]] == []
        assert masked(once, credentials=True) == once


def test_a_token_in_place_of_a_urls_user_is_masked():
    remotes = "https://{}@git.example/a.git ssh://git@git.example/a.git"
    assert masked(remotes.format("q7Vd2LxT9mKc4RbZ8wNh3JfYs6Ge")) == remotes.format("[secret]")


def test_a_credential_in_a_table_of_columns_is_masked():
    table = "SecretAccessKey    {}\npassword           changed"
    assert masked(table.format("q7Vd2LxT9mKc4RbZ8wNh"), credentials=True) == table.format("[secret]")
