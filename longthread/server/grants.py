"""What a request's key allows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from longthread.errors import ForbiddenError
from longthread.facade.core import DEFAULT_TENANT


@dataclass(frozen=True)
class Grant:
    tenant: str = DEFAULT_TENANT
    user_id: str | None = None
    """The only user it may touch."""
    read_only: bool = False

    def authorise(self, user_id: str, *, write: bool) -> None:
        if self.user_id not in (None, user_id):
            raise ForbiddenError("user_id: this key is for another user", field="user_id")
        if write and self.read_only:
            raise ForbiddenError("Authorization: this key may only read", field="Authorization")


def grant_of(scope: Mapping[str, Any]) -> Grant:
    grant: Grant = scope.get("longthread.grant", Grant())
    return grant
