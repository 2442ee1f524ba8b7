"""The one gate before every route and mounted app. What is not listed here needs a key, if the server has any."""

import asyncio
import hmac
import ipaddress
import re
import time
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

from cachetools import TTLCache
from pydantic import SecretStr
from starlette.datastructures import Headers
from starlette.routing import compile_path
from starlette.types import ASGIApp, Receive, Scope, Send

from longthread.admin.keys import KEY_SHAPE, ApiKey, Keys
from longthread.client.methods import OPERATIONS
from longthread.core import DEFAULT_TENANT
from longthread.errors import ForbiddenError, LongthreadError, UnavailableError
from longthread.server.grants import GRANT, Grant
from longthread.server.limits import RateLimit
from longthread.server.replies import RefusalError, error_reply, split_user

OPEN = re.compile(
    r"/healthz|/readyz|/openapi\.json|/docs|/ui/?"
    r"|/(docs|ui)(/[\w-]+)+(\.[\w-]+)*\.(html|js|css|svg|png|ico)",
    re.ASCII,
)
"""These are read without a key. None holds anyone's data."""

_SELF_AUTHORISING = re.compile(
    "/mcp|/v1/(users|tools|grant|models|chat/completions|messages(/count_tokens)?|responses(/input_tokens)?)"
)
"""Any key passes to these. Each applies the grant itself, or touches nobody's data."""

_DECLARED = [(each.verb, compile_path(each.path)[0], each.access) for each in OPERATIONS.values()]
_INSPECTING = re.compile("/v1/users/[^/]+/(explanation|tracing|findings)")
"""The inspector posts to these, and they only read."""

FRESH_SECONDS = 1.0
"""An answer of the database is trusted for this long, so a revoked key works no longer than this."""

_READS = ("GET", "HEAD")


class Keyring:
    """Finds a token's grant, mostly without asking the database. It is used from the event loop only."""

    def __init__(self, keys: Keys, configured: SecretStr | None) -> None:
        self._keys = keys
        self._configured = configured.get_secret_value().encode() if configured else None
        self._locked = configured is not None or keys.any_made()
        self._asked_at = time.monotonic()
        self._known: TTLCache[str, ApiKey] = TTLCache(10_000, FRESH_SECONDS)

    async def locked(self) -> bool:
        """True if requests need a key. Once they do, they always will."""
        if not self._locked and (now := time.monotonic()) - self._asked_at >= FRESH_SECONDS:
            with suppress(UnavailableError):  # nobody makes a key while the database is down
                if await asyncio.to_thread(self._keys.any_made):
                    self._locked = True
            self._asked_at = now
        return self._locked

    async def grant(self, token: str) -> Grant:
        """Raises a 401 unless the token is a valid key, or the server has none."""
        ours = KEY_SHAPE.fullmatch(token)
        # Stored keys first: one left in the server's environment must not gain rights or outlive its revocation.
        key = await self._find(token) if ours else None
        if key and not key.revoked_at:
            return Grant(key.tenant, key.user_id, key.read_only, key.id, frozenset(key.also_reads))
        if key is None and self._configured and hmac.compare_digest(token.encode(), self._configured):
            return Grant(key_id="environment")
        # OpenAI's client always sends some token. But another server's key must not land in the default tenant.
        if not ours and not await self.locked():
            return Grant()
        unknown = "this key is not known here" if token else "send the API key as a bearer token"
        cause = "this key has been revoked" if key else unknown
        raise RefusalError(401, "Authorization", cause, {"WWW-Authenticate": "Bearer"})

    async def _find(self, token: str) -> ApiKey | None:
        if (key := self._known.get(token)) is None and (key := await asyncio.to_thread(self._keys.find, token)):
            self._locked, self._known[token] = True, key
        return key


class Guard:
    def __init__(self, app: ASGIApp, keyring: Keyring, rate: RateLimit, hosts: Collection[str]) -> None:
        self._app = app
        self._keyring = keyring
        self._rate = rate
        self._hosts = {"localhost", "host.docker.internal", *hosts}  # No web site can own either name.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        # A router decodes a path before it splits it, which would cut "a%2Fb" in two. `PathId` decodes afterwards.
        if raw_path := scope.get("raw_path"):
            scope["path"] = raw_path.partition(b"?")[0].decode(errors="replace")
        try:
            await self._admit(scope)
            await self._app(scope, receive, send)
        except LongthreadError as error:
            await error_reply(scope, error)(scope, receive, send)

    async def _admit(self, scope: Scope) -> None:
        headers, method, path = Headers(scope=scope), scope.get("method", "WEBSOCKET"), scope["path"]
        if method in _READS and OPEN.fullmatch(path):
            if (refusal := self._foreign(headers, linkable=True)) and not await self._keyring.locked():
                raise refusal
            return
        grant = await self._keyring.grant(_token(headers))
        # A page of another origin cannot send a key it does not have, so with keys any name may front the server.
        if grant.key_id is None and (refusal := self._foreign(headers, linkable=False)):
            raise refusal
        scope[GRANT] = grant
        self._rate.spend(grant.key_id)
        _authorise(grant, method, path)

    def _foreign(self, headers: Headers, *, linkable: bool) -> ForbiddenError | None:
        """Return a refusal if the request looks like the doing of another site's web page."""
        host, origin = headers.get("host", "localhost").lower(), headers.get("origin")
        if not self._is_ours(host):
            return ForbiddenError(
                "Host: a server without API keys answers to localhost and IP addresses only. "
                "Add this name to LONGTHREAD_ALLOWED_HOSTS, or make a key with `longthread keys create`.",
                field="Host",
            )
        other_origin = origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}")
        # Scripts, images and links are fetched with no Origin.
        other_site = not linkable and headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if other_origin or other_site:
            return ForbiddenError("Origin: a web page from another origin may not use this server", field="Origin")
        return None

    def _is_ours(self, host: str) -> bool:
        """A site can point its own name at this machine (DNS rebinding), but it cannot be an address."""
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return "@" not in host and (name in self._hosts or bool(ipaddress.ip_address(name)))
        return False


def _token(headers: Headers) -> str:
    """Anthropic's clients send theirs as `x-api-key`."""
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return (token.strip() if scheme.lower() == "bearer" else "") or headers.get("x-api-key", "").strip()


def _authorise(grant: Grant, method: str, path: str) -> None:
    """A route that the table of operations does not declare is never shared, and writes unless it is a GET."""
    if _SELF_AUTHORISING.fullmatch(path):
        return
    if below := split_user(path):
        reads = method in _READS or (method == "POST" and _INSPECTING.fullmatch(path))
        declared = (access for verb, pattern, access in _DECLARED if verb == method and pattern.match(path))
        grant.authorise(below[0], next(declared, "read" if reads else "write"))
    # Anything else is about the whole server, and so the operator's.
    elif grant.tenant != DEFAULT_TENANT or grant.user_id is not None or (grant.read_only and method not in _READS):
        raise ForbiddenError(
            "Authorization: this key does not reach this path. Check the path; /docs lists the routes.",
            field="Authorization",
        )
