"""From a bearer token to a grant, mostly without asking the database."""

import asyncio
import hmac
import time
from contextlib import suppress

from pydantic import SecretStr

from longthread.admin.keys import KEY_SHAPE, ApiKey, Keys
from longthread.errors import UnavailableError
from longthread.server.grants import Grant
from longthread.server.replies import RefusalError

FRESH_SECONDS = 1.0
"""How long an answer of the database is trusted: the longest that a revoked key still works."""

_MOST_REMEMBERED = 10_000


class Keyring:
    """Used from the event loop only."""

    def __init__(self, keys: Keys, configured: SecretStr | None) -> None:
        self._keys = keys
        self._configured = configured.get_secret_value().encode() if configured else None
        self._locked = configured is not None or keys.any_made()
        self._asked_at = time.monotonic()
        self._known: dict[str, tuple[float, ApiKey]] = {}

    async def locked(self) -> bool:
        """Whether requests need a key. Once they do, they always will."""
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
        if ours and (key := await self._find(token)):
            if key.revoked_at:
                raise _unauthorised("this key has been revoked")
            return Grant(key.tenant, key.user_id, key.read_only, key.id, frozenset(key.also_reads))
        if self._configured and hmac.compare_digest(token.encode(), self._configured):
            return Grant(key_id="environment")
        # OpenAI's client always sends some token. But another server's key must not land in the default tenant.
        if not ours and not await self.locked():
            return Grant()
        raise _unauthorised("this key is not known here" if token else "send the API key as a bearer token")

    async def _find(self, token: str) -> ApiKey | None:
        now = time.monotonic()
        if (known := self._known.get(token)) and now - known[0] < FRESH_SECONDS:
            return known[1]
        key = await asyncio.to_thread(self._keys.find, token)
        if key is not None:
            self._locked = True
            if len(self._known) >= _MOST_REMEMBERED:
                self._known.clear()
            self._known[token] = (now, key)
        return key


def _unauthorised(cause: str) -> RefusalError:
    return RefusalError(401, "Authorization", cause, {"WWW-Authenticate": "Bearer"})
