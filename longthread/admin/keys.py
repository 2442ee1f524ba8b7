"""API keys. Only a key's digest is stored. A revoked key keeps its row, so that the server stays locked."""

import hashlib
import re
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, select

from longthread.core import DEFAULT_TENANT
from longthread.errors import InvalidInputError, NotFoundError
from longthread.facade.longthread import Longthread
from longthread.records.base import Identifier, Record, parse, storable
from longthread.store.database import Database
from longthread.store.schema import api_keys

KEY_SHAPE = re.compile("lt_(?P<id>[0-9a-f]{12})_[0-9a-f]{64}")


class ApiKey(Record):
    id: str
    """Names the key in lists and logs. It is no secret."""
    tenant: Identifier
    user_id: Identifier | None = None
    """The only user that the key may touch."""
    also_reads: list[Identifier] = []
    """The other users whom its contexts may draw on."""
    read_only: bool = False
    label: Identifier | None = None
    created_at: datetime
    revoked_at: datetime | None = None


@dataclass(frozen=True)
class Keys:
    """The keys of all tenants. They need neither the model nor the index, so nothing there can stop a revocation."""

    database: Database

    @classmethod
    def of(cls, memory: Longthread) -> "Keys":
        return cls(memory._core.database)

    def create(self, tenant: str = DEFAULT_TENANT, **scope: Any) -> tuple[str, ApiKey]:
        """`scope` has further fields of `ApiKey`. Returns the secret, which cannot be had again, and its record."""
        key = parse(ApiKey, {"id": secrets.token_hex(6), "created_at": datetime.now(UTC), "tenant": tenant, **scope})
        if key.also_reads and key.user_id is None:
            raise InvalidInputError("--also-reads goes with --user: any other key reads all its tenant's users.")
        secret = f"lt_{key.id}_{secrets.token_hex(32)}"
        with self.database.write() as connection:
            connection.execute(api_keys.insert(), {**dict(key), "digest": _digest(secret)})
        return secret, key

    def find(self, secret: str) -> ApiKey | None:
        """Find a key, whether or not it has been revoked."""
        return next(iter(self.list(api_keys.c.digest == _digest(secret))), None)

    def list(self, *conditions: ColumnElement[bool]) -> list[ApiKey]:
        query = select(*(api_keys.c[name] for name in ApiKey.model_fields)).where(*conditions)
        with self.database.read() as connection:
            return [ApiKey(**row) for row in connection.execute(query.order_by(api_keys.c.pk)).mappings()]

    def any_made(self) -> bool:
        return bool(self.list())

    def revoke(self, id_or_secret: str) -> ApiKey:
        whole = KEY_SHAPE.fullmatch(id_or_secret)
        this = api_keys.c.id == (whole["id"] if whole else storable(id_or_secret))
        with self.database.write() as connection:
            change = api_keys.update().where(this, api_keys.c.revoked_at.is_(None))
            connection.execute(change, {"revoked_at": datetime.now(UTC)})
        if not (found := self.list(this)):  # what was given may be a secret, so it is not repeated
            raise NotFoundError("There is no such key. `longthread keys list` shows their ids.", field="id")
        return found[0]


def _digest(secret: str) -> str:
    """A secret of 256 random bits cannot be guessed, so a slow hash would add nothing but latency."""
    return hashlib.sha256(secret.encode()).hexdigest()
