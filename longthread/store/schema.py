"""The SQL tables. A change here needs a migration; a test compares the two.

`pk` is always our own key, never reused, and `id` the caller's name for the thing.
"""

import json
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    false,
)

from longthread.records.base import to_json

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Instant(TypeDecorator[datetime]):
    """A moment, stored as microseconds since 1970 so that every database orders and returns it alike."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: object) -> int | None:
        return None if value is None else (value - _EPOCH) // _MICROSECOND

    def process_result_value(self, value: int | None, dialect: object) -> datetime | None:
        return None if value is None else _EPOCH + timedelta(microseconds=value)


class Json(TypeDecorator[Any]):
    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: object) -> str:
        return to_json(value)

    def process_result_value(self, value: str | None, dialect: object) -> Any:
        return {} if value == "{}" else value and json.loads(value)  # most are empty, and parsing is slow


Key = BigInteger().with_variant(Integer, "sqlite")

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)


def keyed_table(name: str, *columns: Any) -> Table:
    return Table(name, metadata, Column("pk", Key, primary_key=True), *columns, sqlite_autoincrement=True)


def owner(name: str, target: str, *, nullable: bool = False, **options: Any) -> Column[int]:
    """A reference to the row that this one is deleted with."""
    return Column(name, Key, ForeignKey(target, ondelete="CASCADE"), nullable=nullable, **options)


def required(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


meta = Table("meta", metadata, required("key", Text, primary_key=True), required("value", Text))

users = keyed_table(
    "users",
    required("tenant", Text),
    required("id", Text),
    required("cache_epoch", BigInteger, server_default="0"),  # tells a reader that what it has read may be gone
    UniqueConstraint("tenant", "id"),
)

api_keys = keyed_table(
    "api_keys",
    required("id", Text, unique=True),  # public: names the key in lists and logs
    required("digest", Text, unique=True),
    required("tenant", Text),
    Column("user_id", Text),  # narrows the key to one user
    required("also_reads", Json, server_default="[]"),  # the ids of other users whom a narrowed key may read
    required("read_only", Boolean),
    Column("label", Text),
    required("created_at", Instant),
    Column("revoked_at", Instant),
)

sessions = keyed_table(
    "sessions",
    owner("user_pk", "users.pk"),
    required("id", Text),
    Column("title", Text),
    required("created_at", Instant),
    Column("closed_at", Instant),
    Column("last_message_at", Instant),
    required("last_seq", Integer, default=0),
    required("messages", Integer, default=0),
    # Bytes written by each side. Their ratio tells an assistant's long answers from a chat between equals.
    required("user_bytes", BigInteger, default=0),
    required("assistant_bytes", BigInteger, default=0),
    Column("abandoned_from", Text),  # the id of the session whose edited and regenerated turns this one keeps
    required("unnamed", Boolean, server_default=false()),  # the proxy started it, and recognises it by its messages
    required("project", Text, server_default=""),  # empty for none
    required("metadata", Json, server_default="{}"),
    required("stub", Boolean, server_default=false()),  # a warm-up or a greeting, which is neither listed nor indexed
    UniqueConstraint("user_pk", "id"),
    Index(None, "user_pk", "project"),
    Index(None, "user_pk", "abandoned_from"),
    Index(None, "user_pk", "pk"),
)

messages = keyed_table(
    "messages",
    owner("session_pk", "sessions.pk"),
    required("seq", Integer),
    required("id", Text),
    required("role", Text),
    required("speaker", Text),
    required("created_at", Instant),
    required("utc_offset", Integer),  # seconds
    required("stored_at", Instant),
    required("time_inferred", Boolean),
    required("machine_written", Boolean),
    required("tool_exchange", Boolean),  # a tool call or a result
    required("bytes", Integer),
    required("digest", Text),
    required("body", Text),  # JSON. Last, so that SQLite reads the other columns without paging through it.
    UniqueConstraint("session_pk", "seq"),
    UniqueConstraint("session_pk", "id"),
)

message_metadata = Table(
    "message_metadata",  # the entries of a body's `metadata` that can be filtered by
    metadata,
    owner("message_pk", "messages.pk", primary_key=True),
    required("key", Text, primary_key=True),
    owner("user_pk", "users.pk"),
    required("value", Text),  # JSON
    Index(None, "user_pk", "key"),
)

# Not columns of `messages`, where SQLite would have to page through each body to reach them.
proxied_messages = Table(
    "proxied_messages",
    metadata,
    owner("message_pk", "messages.pk", primary_key=True),
    owner("session_pk", "sessions.pk"),
    required("origin", Text),
    required("fingerprint", Text),
    Column("response_id", Text, index=True),
    Column("follows", Text),  # in a branch that was left: the id of the message before it
    Index(None, "session_pk", "fingerprint"),
)

tombstones = Table("tombstones", metadata, required("digest", Text, primary_key=True), required("erased_at", Instant))

thinking_prefixes = Table(
    "thinking_prefixes",  # the hashes of a thinking block and of the prompt to which Anthropic bound it
    metadata,
    required("block", Text, primary_key=True),
    required("prefix", Text, primary_key=True),
)

compactions = keyed_table(
    "compactions",
    owner("session_pk", "sessions.pk", index=True),
    owner("message_pk", "messages.pk", index=True),  # the last one when it was made
    required("room", Integer),
    required("kept", Text),  # JSON: places in messages, and none of their text
)

recollections = keyed_table(
    "recollections",  # what a user turn recalled into a proxied prompt
    owner("session_pk", "sessions.pk", index=True),
    owner("message_pk", "messages.pk", index=True),  # the last one when it was made
    owner("compaction_pk", "compactions.pk", nullable=True, index=True),  # it is shown until the next one
    required("seq", Integer),  # of the turn
    Column("expires_at", Instant),
    required("entries", Text),  # JSON: their ids
    required("frames", Text),  # JSON
)

recollection_sources = keyed_table(
    "recollection_sources",  # ranges of the keys of messages or memories, by which an erasure finds their copies
    owner("recollection_pk", "recollections.pk", index=True),
    owner("user_pk", "users.pk"),
    required("kind", Text),
    required("first", BigInteger),
    required("last", BigInteger),
    Index(None, "user_pk", "kind", "last"),
)

speakers = Table(
    "speakers",
    metadata,
    owner("session_pk", "sessions.pk", primary_key=True),
    required("name", Text, primary_key=True),
    owner("user_pk", "users.pk"),
    Index(None, "user_pk", "name"),
)

chunks = Table(
    "chunks",
    metadata,
    Column("pk", Key, primary_key=True, autoincrement=False),  # also the point's id in Qdrant
    owner("message_pk", "messages.pk", index=True),
    owner("user_pk", "users.pk"),
    required("start", Integer),
    required("end", Integer),
    required("tokens", Integer),
    required("message_tokens", Integer),
    required("traits", Integer),
    required("fingerprint", BigInteger),  # of the speaker and the text
    Column("periods", Text),  # JSON: [start, end] in epoch seconds for each time that the text names
    required("text", Text),
    Index(None, "user_pk", "fingerprint"),
)

mentions = Table(
    "mentions",
    metadata,
    owner("user_pk", "users.pk", primary_key=True),
    required("entity", Text, primary_key=True),
    owner("chunk_pk", "chunks.pk", primary_key=True, index=True),
)

aliases = Table(
    "aliases",
    metadata,
    owner("user_pk", "users.pk", primary_key=True),
    required("entity", Text, primary_key=True),
    required("other", Text, primary_key=True),
    owner("chunk_pk", "chunks.pk", primary_key=True, index=True),
)

summaries = keyed_table(
    "summaries",
    owner("user_pk", "users.pk"),
    owner("session_pk", "sessions.pk", nullable=True),
    required("scope", Text),
    required("level", Integer),
    required("first_seq", Integer),
    required("last_seq", Integer),
    required("started_at", Instant),
    required("ended_at", Instant),
    required("method", Text),
    required("sources", Text),  # JSON: the first and last message ids, or the session ids
    required("tokens", Integer),
    required("text", Text),
    UniqueConstraint("session_pk", "scope", "level", "first_seq"),
    Index(None, "user_pk", "scope"),
)

memories = keyed_table(
    "memories",  # one row for each value that a key has had; it holds until the next one's `valid_from`
    owner("user_pk", "users.pk"),
    required("agent_id", Text),  # empty when shared
    required("key", Text),
    required("kind", Text),
    required("origin", Text),
    required("pinned", Boolean),
    required("valid_from", Instant),
    Column("expires_at", Instant),
    owner("message_pk", "messages.pk", nullable=True, index=True),
    Column("applies_when", Text),  # the clause that limits an instruction
    required("indexed", Integer, default=0),  # 1 with its keywords in Qdrant, 2 with its dense vector too
    required("value", Text),  # JSON
    required("project", Text, server_default=""),  # empty for none; each project has its own timeline of a key
    required("metadata", Json, server_default="{}"),
    Column("hidden_by", Text),  # the id of a request to forget it
    required("reviewed", Boolean, server_default=false()),  # it has been compared with the user's other statements
    required("status", Text, server_default="current"),  # current, unsure or withdrawn
    required("in_profile", Boolean, server_default=false()),  # its words may give a field of the profile
    Index(None, "user_pk", "in_profile"),
    Index(None, "user_pk", "project"),
    Index(None, "user_pk", "key", "valid_from"),
    Index(None, "user_pk", "pinned"),
    Index(None, "user_pk", "kind"),
    Index(None, "user_pk", "indexed"),
    Index(None, "user_pk", "reviewed"),
)

deleted_memories = Table(
    "deleted_memories",  # the words of a message whose memory the caller has deleted
    metadata,
    owner("message_pk", "messages.pk", primary_key=True),
    required("start", Integer, primary_key=True, autoincrement=False),
    required("end", Integer, primary_key=True, autoincrement=False),
)

revisions = Table(
    "revisions",  # a later statement that may have changed a memory
    metadata,
    owner("earlier_pk", "memories.pk", primary_key=True),
    owner("later_pk", "memories.pk", primary_key=True, index=True),
    owner("user_pk", "users.pk", index=True),
    required("retires", Boolean),  # it surely has
)

forget_requests = keyed_table(
    "forget_requests",  # made in chat. One outlives its message, or deleting that would bring the subject back.
    owner("user_pk", "users.pk"),
    required("id", Text),
    required("asked_at", Instant),
    Column("message_pk", Key, ForeignKey("messages.pk", ondelete="SET NULL"), index=True),
    required("start", Integer),
    required("end", Integer),
    required("project", Text, server_default=""),  # the one that it was made in
    required("subject", Json, server_default="{}"),  # hashes of its words
    UniqueConstraint("user_pk", "id"),
)

hidden_spans = Table(
    "hidden_spans",
    metadata,
    owner("request_pk", "forget_requests.pk", primary_key=True),
    owner("message_pk", "messages.pk", primary_key=True, index=True),
    required("start", Integer, primary_key=True, autoincrement=False),
    required("end", Integer, primary_key=True, autoincrement=False),
    owner("session_pk", "sessions.pk", index=True),
    required("details", Json, server_default="[]"),  # hashes of the addresses, numbers and names that it gives
)

profiles = Table(
    "profiles",
    metadata,
    owner("user_pk", "users.pk", primary_key=True),
    Column("json_schema", Text),  # the caller's, if any
    Column("value", Text),  # JSON, if an LLM has written it
    required("sources", Json, server_default="[]"),  # the points of the memories that it was written from
)

states = keyed_table(
    "states",
    owner("session_pk", "sessions.pk"),
    required("agent_id", Text),  # empty when shared
    required("version", Integer),
    required("updated_at", Instant),
    required("fields", Text),  # JSON
    UniqueConstraint("session_pk", "agent_id", "version"),
)

jobs = keyed_table(
    "jobs",
    owner("user_pk", "users.pk"),
    owner("session_pk", "sessions.pk", nullable=True, index=True),
    required("kind", Text),
    required("first_seq", Integer),
    required("last_seq", Integer),
    required("background", Boolean),
    required("priority", Integer),
    required("state", Text, default="ready"),  # ready, running, stalled or failed
    required("attempts", Integer, default=0),
    required("due_at", Instant),  # when it may start; while it runs, when its lease ends
    Column("lease", Text, index=True),
    Column("error", Text),
    Index(None, "priority", "pk"),
    Index(None, "user_pk", "priority"),
)
