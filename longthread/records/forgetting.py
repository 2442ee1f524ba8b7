"""Erasure by subject."""

from datetime import datetime

from pydantic import Field

from longthread.records.base import Record
from longthread.records.memories import Memory


class ForgetRequest(Record):
    about: str = Field(max_length=500)
    """The subject, in words that were used for it: "my address", "Marek"."""
    dry_run: bool = False
    """List what would go, and erase nothing."""


class ForgottenMessage(Record):
    session_id: str
    message_id: str
    speaker: str
    created_at: datetime
    text: str
    """The words for which it goes. The whole message is erased."""


class Forgotten(Record):
    dry_run: bool
    messages: list[ForgottenMessage] = []
    memories: list[Memory] = []
    """Every value that goes: those on the subject, and all that were distilled from the messages."""
    notices: list[str] = []
    """The titles and task states that the subject goes from."""
