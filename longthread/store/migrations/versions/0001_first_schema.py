"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

KEY = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "api_keys",
        sa.Column("pk", KEY, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("user_id", sa.Text(), nullable=True),
        sa.Column("read_only", sa.Boolean(), nullable=False),
        sa.Column("label", sa.Text(), nullable=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("revoked_at", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("pk", name=op.f("pk_api_keys")),
        sa.UniqueConstraint("digest", name=op.f("uq_api_keys_digest")),
        sa.UniqueConstraint("id", name=op.f("uq_api_keys_id")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "meta",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("key", name=op.f("pk_meta")),
    )
    op.create_table(
        "users",
        sa.Column("pk", KEY, nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("pk", name=op.f("pk_users")),
        sa.UniqueConstraint("tenant", "id", name=op.f("uq_users_tenant_id")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "profiles",
        sa.Column("user_pk", KEY, nullable=False),
        sa.Column("json_schema", sa.Text(), nullable=True),
        sa.Column("method", sa.Text(), nullable=True),
        sa.Column("value", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["user_pk"], ["users.pk"], name=op.f("fk_profiles_user_pk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("user_pk", name=op.f("pk_profiles")),
    )
    op.create_table(
        "sessions",
        sa.Column("pk", KEY, nullable=False),
        sa.Column("user_pk", KEY, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("closed_at", sa.BigInteger(), nullable=True),
        sa.Column("last_message_at", sa.BigInteger(), nullable=True),
        sa.Column("last_seq", sa.Integer(), nullable=False),
        sa.Column("messages", sa.Integer(), nullable=False),
        sa.Column("user_bytes", sa.BigInteger(), nullable=False),
        sa.Column("assistant_bytes", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["user_pk"], ["users.pk"], name=op.f("fk_sessions_user_pk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("pk", name=op.f("pk_sessions")),
        sa.UniqueConstraint("user_pk", "id", name=op.f("uq_sessions_user_pk_id")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_sessions_user_pk_pk"), "sessions", ["user_pk", "pk"], unique=False)
    op.create_table(
        "jobs",
        sa.Column("pk", KEY, nullable=False),
        sa.Column("user_pk", KEY, nullable=False),
        sa.Column("session_pk", KEY, nullable=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("first_seq", sa.Integer(), nullable=False),
        sa.Column("last_seq", sa.Integer(), nullable=False),
        sa.Column("background", sa.Boolean(), nullable=False),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.BigInteger(), nullable=False),
        sa.Column("lease", sa.Text(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["session_pk"], ["sessions.pk"], name=op.f("fk_jobs_session_pk"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["user_pk"], ["users.pk"], name=op.f("fk_jobs_user_pk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("pk", name=op.f("pk_jobs")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_jobs_lease"), "jobs", ["lease"], unique=False)
    op.create_index(op.f("ix_jobs_priority_pk"), "jobs", ["priority", "pk"], unique=False)
    op.create_index(op.f("ix_jobs_session_pk"), "jobs", ["session_pk"], unique=False)
    op.create_index(op.f("ix_jobs_user_pk_priority"), "jobs", ["user_pk", "priority"], unique=False)
    op.create_table(
        "messages",
        sa.Column("pk", KEY, nullable=False),
        sa.Column("session_pk", KEY, nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("speaker", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("utc_offset", sa.Integer(), nullable=False),
        sa.Column("stored_at", sa.BigInteger(), nullable=False),
        sa.Column("time_inferred", sa.Boolean(), nullable=False),
        sa.Column("machine_written", sa.Boolean(), nullable=False),
        sa.Column("tool_exchange", sa.Boolean(), nullable=False),
        sa.Column("bytes", sa.Integer(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["session_pk"], ["sessions.pk"], name=op.f("fk_messages_session_pk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("pk", name=op.f("pk_messages")),
        sa.UniqueConstraint("session_pk", "id", name=op.f("uq_messages_session_pk_id")),
        sa.UniqueConstraint("session_pk", "seq", name=op.f("uq_messages_session_pk_seq")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "speakers",
        sa.Column("session_pk", KEY, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("user_pk", KEY, nullable=False),
        sa.ForeignKeyConstraint(
            ["session_pk"], ["sessions.pk"], name=op.f("fk_speakers_session_pk"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["user_pk"], ["users.pk"], name=op.f("fk_speakers_user_pk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("session_pk", "name", name=op.f("pk_speakers")),
    )
    op.create_index(op.f("ix_speakers_user_pk_name"), "speakers", ["user_pk", "name"], unique=False)
    op.create_table(
        "states",
        sa.Column("pk", KEY, nullable=False),
        sa.Column("session_pk", KEY, nullable=False),
        sa.Column("agent_id", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.Column("fields", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["session_pk"], ["sessions.pk"], name=op.f("fk_states_session_pk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("pk", name=op.f("pk_states")),
        sa.UniqueConstraint("session_pk", "agent_id", "version", name=op.f("uq_states_session_pk_agent_id_version")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "summaries",
        sa.Column("pk", KEY, nullable=False),
        sa.Column("user_pk", KEY, nullable=False),
        sa.Column("session_pk", KEY, nullable=True),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("level", sa.Integer(), nullable=False),
        sa.Column("first_seq", sa.Integer(), nullable=False),
        sa.Column("last_seq", sa.Integer(), nullable=False),
        sa.Column("started_at", sa.BigInteger(), nullable=False),
        sa.Column("ended_at", sa.BigInteger(), nullable=False),
        sa.Column("method", sa.Text(), nullable=False),
        sa.Column("sources", sa.Text(), nullable=False),
        sa.Column("tokens", sa.Integer(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["session_pk"], ["sessions.pk"], name=op.f("fk_summaries_session_pk"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["user_pk"], ["users.pk"], name=op.f("fk_summaries_user_pk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("pk", name=op.f("pk_summaries")),
        sa.UniqueConstraint(
            "session_pk", "scope", "level", "first_seq", name=op.f("uq_summaries_session_pk_scope_level_first_seq")
        ),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_summaries_user_pk_scope"), "summaries", ["user_pk", "scope"], unique=False)
    op.create_table(
        "chunks",
        sa.Column("pk", KEY, autoincrement=False, nullable=False),
        sa.Column("message_pk", KEY, nullable=False),
        sa.Column("user_pk", KEY, nullable=False),
        sa.Column("start", sa.Integer(), nullable=False),
        sa.Column("end", sa.Integer(), nullable=False),
        sa.Column("tokens", sa.Integer(), nullable=False),
        sa.Column("message_tokens", sa.Integer(), nullable=False),
        sa.Column("traits", sa.Integer(), nullable=False),
        sa.Column("fingerprint", sa.BigInteger(), nullable=False),
        sa.Column("periods", sa.Text(), nullable=True),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["message_pk"], ["messages.pk"], name=op.f("fk_chunks_message_pk"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["user_pk"], ["users.pk"], name=op.f("fk_chunks_user_pk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("pk", name=op.f("pk_chunks")),
    )
    op.create_index(op.f("ix_chunks_message_pk"), "chunks", ["message_pk"], unique=False)
    op.create_index(op.f("ix_chunks_user_pk_fingerprint"), "chunks", ["user_pk", "fingerprint"], unique=False)
    op.create_table(
        "memories",
        sa.Column("pk", KEY, nullable=False),
        sa.Column("user_pk", KEY, nullable=False),
        sa.Column("agent_id", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("pinned", sa.Boolean(), nullable=False),
        sa.Column("valid_from", sa.BigInteger(), nullable=False),
        sa.Column("expires_at", sa.BigInteger(), nullable=True),
        sa.Column("message_pk", KEY, nullable=True),
        sa.Column("applies_when", sa.Text(), nullable=True),
        sa.Column("indexed", sa.Integer(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["message_pk"], ["messages.pk"], name=op.f("fk_memories_message_pk"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["user_pk"], ["users.pk"], name=op.f("fk_memories_user_pk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("pk", name=op.f("pk_memories")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_memories_message_pk"), "memories", ["message_pk"], unique=False)
    op.create_index(op.f("ix_memories_user_pk_indexed"), "memories", ["user_pk", "indexed"], unique=False)
    op.create_index(
        op.f("ix_memories_user_pk_key_valid_from"), "memories", ["user_pk", "key", "valid_from"], unique=False
    )
    op.create_index(op.f("ix_memories_user_pk_kind"), "memories", ["user_pk", "kind"], unique=False)
    op.create_index(op.f("ix_memories_user_pk_pinned"), "memories", ["user_pk", "pinned"], unique=False)
    op.create_table(
        "aliases",
        sa.Column("user_pk", KEY, nullable=False),
        sa.Column("entity", sa.Text(), nullable=False),
        sa.Column("other", sa.Text(), nullable=False),
        sa.Column("chunk_pk", KEY, nullable=False),
        sa.ForeignKeyConstraint(["chunk_pk"], ["chunks.pk"], name=op.f("fk_aliases_chunk_pk"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["user_pk"], ["users.pk"], name=op.f("fk_aliases_user_pk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("user_pk", "entity", "other", "chunk_pk", name=op.f("pk_aliases")),
    )
    op.create_index(op.f("ix_aliases_chunk_pk"), "aliases", ["chunk_pk"], unique=False)
    op.create_table(
        "mentions",
        sa.Column("user_pk", KEY, nullable=False),
        sa.Column("entity", sa.Text(), nullable=False),
        sa.Column("chunk_pk", KEY, nullable=False),
        sa.ForeignKeyConstraint(["chunk_pk"], ["chunks.pk"], name=op.f("fk_mentions_chunk_pk"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["user_pk"], ["users.pk"], name=op.f("fk_mentions_user_pk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("user_pk", "entity", "chunk_pk", name=op.f("pk_mentions")),
    )
    op.create_index(op.f("ix_mentions_chunk_pk"), "mentions", ["chunk_pk"], unique=False)
