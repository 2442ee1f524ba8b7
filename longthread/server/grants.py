"""What a request's key allows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from longthread.client.operation import Access
from longthread.core import DEFAULT_TENANT
from longthread.errors import ForbiddenError

GRANT = "longthread.grant"
"""The guard leaves a request's grant under this key of the ASGI scope."""


@dataclass(frozen=True)
class Grant:
    tenant: str = DEFAULT_TENANT
    user_id: str | None = None
    """If set, it may touch only this user."""
    read_only: bool = False
    key_id: str | None = None
    """It is None on a server without keys."""
    also_reads: frozenset[str] = frozenset()
    """The users whom its contexts may draw on."""

    def authorise(self, user_id: str, access: Access, also_from: Iterable[str] = ()) -> None:
        """Refuse a request about this user, which also draws on those in `also_from`, unless the key allows it."""
        if self.user_id not in (None, user_id) and not (access == "shared" and user_id in self.also_reads):
            but = ". It may only search this one, or name it in `also_from`." if user_id in self.also_reads else ""
            raise ForbiddenError(f"user_id: this key is for another user{but}", field="user_id")
        if access == "write" and self.read_only:
            raise ForbiddenError("Authorization: this key may only read", field="Authorization")
        for other in also_from:
            if self.user_id not in (None, other) and other not in self.also_reads:
                raise ForbiddenError(f"also_from: this key may not read {other!r}", field="also_from")


def grant_of(scope: Mapping[str, Any]) -> Grant:
    """A request that showed the guard no key, as on an open path, has none."""
    grant: Grant | None = scope.get(GRANT)
    if grant is None:
        raise ForbiddenError("Authorization: this path gives no access to data", field="Authorization")
    return grant
