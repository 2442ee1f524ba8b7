"""Making, finding and revoking API keys."""

import hashlib
import re
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime

from longthread.errors import NotFoundError
from longthread.facade.core import DEFAULT_TENANT, Core, open_core
from longthread.records.base import parse, storable
from longthread.records.keys import ApiKey
from longthread.settings import Settings
from longthread.store import keys

KEY_SHAPE = re.compile("lt_(?P<id>[0-9a-f]{12})_[0-9a-f]{64}")


class Keys:
    """The keys of all tenants."""

    def __init__(self, core: Core) -> None:
        self._database = core.database

    def create(
        self,
        tenant: str = DEFAULT_TENANT,
        *,
        user_id: str | None = None,
        read_only: bool = False,
        label: str | None = None,
    ) -> tuple[str, ApiKey]:
        """Returns the secret, which cannot be had again, and its record."""
        scope = {"tenant": tenant, "user_id": user_id, "read_only": read_only, "label": label}
        key = parse(ApiKey, {"id": secrets.token_hex(6), "created_at": datetime.now(UTC), **scope})
        secret = f"lt_{key.id}_{secrets.token_hex(32)}"
        with self._database.write() as connection:
            keys.add(connection, key, _digest(secret))
        return secret, key

    def find(self, secret: str) -> ApiKey | None:
        """Revoked or not."""
        with self._database.read() as connection:
            return keys.find(connection, _digest(secret))

    def list(self) -> list[ApiKey]:
        with self._database.read() as connection:
            return keys.every(connection)

    def any_made(self) -> bool:
        with self._database.read() as connection:
            return keys.any_made(connection)

    def revoke(self, id_or_secret: str) -> ApiKey:
        whole = KEY_SHAPE.fullmatch(id_or_secret)
        with self._database.write() as connection:
            key = keys.revoke(connection, whole["id"] if whole else storable(id_or_secret))
        if key is None:  # what was given may be a secret, so it is not repeated
            raise NotFoundError("There is no such key. `longthread keys list` shows their ids.", field="id")
        return key


@contextmanager
def open_keys(settings: Settings) -> Iterator[Keys]:
    """Checks neither the model nor the index: nothing about them may stand in the way of revoking a key."""
    with ExitStack() as closing:
        yield Keys(open_core(closing, settings, None, None, None))


def is_unused(settings: Settings) -> bool:
    """There is no database yet, and opening it would make one."""
    try:
        return settings.database_url is None and not (settings.data_dir / "longthread.db").exists()
    except OSError:  # opening it says why
        return False


def _digest(secret: str) -> str:
    """A secret of 256 random bits cannot be guessed, so a slow hash would add nothing but latency."""
    return hashlib.sha256(secret.encode()).hexdigest()
