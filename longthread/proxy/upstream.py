"""Where each protocol's requests go, and with which key, headers and query."""

import logging
from collections.abc import Mapping
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx
from pydantic import SecretStr

from longthread.errors import InvalidInputError
from longthread.proxy.protocols.errors import MESSAGES, RESPONSES
from longthread.settings import Settings, below

_TIMEOUT = httpx.Timeout(600, connect=10)
_TO_ANTHROPIC = ("anthropic-", "idempotency-key")
_TO_OPENAI = ("openai-", "idempotency-key", "x-openai-", "x-codex-", "session-id")  # the last three are Codex's
_ANTHROPIC_VERSION = "2023-06-01"

log = logging.getLogger(__name__)


class Upstream:
    """One protocol's endpoint."""

    def __init__(self, client: httpx.AsyncClient, settings: Settings, protocol: str) -> None:
        self.client, self.protocol = client, protocol
        own_url, own_key = {
            MESSAGES: (settings.upstream_messages_url, settings.upstream_messages_api_key),
            RESPONSES: (settings.upstream_responses_url, settings.upstream_responses_api_key),
        }.get(protocol, (None, None))
        shared_url = settings.upstream_url or settings.llm_base_url
        self.url = own_url or shared_url
        self.setting = f"LONGTHREAD_UPSTREAM_{protocol.upper()}_URL" if own_url else "LONGTHREAD_UPSTREAM_URL"
        self._at_anthropic = httpx.URL(self.url or "").host == "api.anthropic.com"
        # A key goes to the address that it was set for, and nowhere else.
        keys = [(own_url, own_key), (shared_url, settings.upstream_api_key)]
        if own_key and not own_url:
            log.warning("LONGTHREAD_UPSTREAM_%s_API_KEY is not used, because its URL is not set.", protocol.upper())
        keys.append((settings.llm_base_url, settings.llm_api_key))
        self._key: SecretStr | None = next((key for url, key in keys if key and url == self.url), None)

    def call(self, path: str, headers: Mapping[str, str], query: bytes, content: bytes | None) -> httpx.Request:
        """A GET, or with `content` a POST. `headers` are the client's, of which few are passed on."""
        url = httpx.URL(below(self.url or "", path))
        try:
            theirs = httpx.QueryParams(query.decode("ascii")).multi_items()
        except UnicodeError:
            raise InvalidInputError("query: must be percent-encoded", field="query") from None
        if added := [(name, value) for name, value in theirs if name not in url.params]:
            url = url.copy_with(params=[*url.params.multi_items(), *added])
        passed = chosen(headers, _TO_ANTHROPIC if self.protocol == MESSAGES else _TO_OPENAI)
        own = {"anthropic-version": _ANTHROPIC_VERSION} if self.protocol == MESSAGES else {}
        own |= {} if content is None else {"content-type": "application/json"}
        method = "GET" if content is None else "POST"
        return self.client.build_request(method, url, content=content, headers=own | passed | self._credentials(url))

    def _credentials(self, url: httpx.URL) -> dict[str, str]:
        if self._key is None:
            return {}
        key = self._key.get_secret_value()
        bearer = {"authorization": f"Bearer {key}"}
        if self.protocol == MESSAGES:  # servers that imitate Anthropic's differ in which of the two they read
            return {"x-api-key": key} | ({} if self._at_anthropic else bearer)
        return bearer | ({"api-key": key} if "api-version" in url.params else {})  # Azure's header


def connect() -> httpx.AsyncClient:
    none = CookieJar(DefaultCookiePolicy(allowed_domains=[]))  # one caller's would go out with another's call
    return httpx.AsyncClient(cookies=none, timeout=_TIMEOUT, limits=httpx.Limits(max_connections=None))


def chosen(headers: Mapping[str, str], beginnings: tuple[str, ...]) -> dict[str, str]:
    """A header that was sent several times, as `anthropic-beta` may be, becomes one list."""
    found: dict[str, str] = {}
    for name, value in headers.items():
        if name.startswith(beginnings) and value.isascii():
            found[name] = f"{found[name]},{value}" if name in found else value
    return found
