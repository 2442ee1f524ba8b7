"""API keys. Only a key's digest is stored. A revoked key keeps its row, so that the server stays locked."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Row, select

from longthread.records.keys import ApiKey
from longthread.store.schema import api_keys


def add(connection: Connection, key: ApiKey, digest: str) -> None:
    connection.execute(api_keys.insert(), {**dict(key), "digest": digest})


def find(connection: Connection, digest: str) -> ApiKey | None:
    row = connection.execute(select(api_keys).where(api_keys.c.digest == digest)).first()
    return None if row is None else _key(row)


def every(connection: Connection) -> list[ApiKey]:
    return [_key(row) for row in connection.execute(select(api_keys).order_by(api_keys.c.pk))]


def any_made(connection: Connection) -> bool:
    return connection.scalar(select(api_keys.c.pk).limit(1)) is not None


def revoke(connection: Connection, key_id: str) -> ApiKey | None:
    this = api_keys.c.id == key_id
    connection.execute(
        api_keys.update().where(this, api_keys.c.revoked_at.is_(None)), {"revoked_at": datetime.now(UTC)}
    )
    row = connection.execute(select(api_keys).where(this)).first()
    return None if row is None else _key(row)


def _key(row: Row[Any]) -> ApiKey:
    return ApiKey(**{name: getattr(row, name) for name in ApiKey.model_fields})
