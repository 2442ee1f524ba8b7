"""What is known about an API key."""

from datetime import datetime

from longthread.records.base import Identifier, Record


class ApiKey(Record):
    id: str
    """Names the key in lists and logs. It is no secret."""
    tenant: Identifier
    user_id: Identifier | None = None
    """The only user that the key may touch."""
    read_only: bool = False
    label: Identifier | None = None
    created_at: datetime
    revoked_at: datetime | None = None
