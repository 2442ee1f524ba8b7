"""The proxy's facts move out of ids and into columns. The ids stay as they are."""

import sqlalchemy as sa
from alembic import op

from longthread.records.proxied import facts_in_old_ids

revision = "0002"
down_revision = "0001"

KEY = sa.BigInteger().with_variant(sa.Integer, "sqlite")

_SESSIONS = sa.text(
    "SELECT pk, id, title, closed_at FROM sessions "
    "WHERE id LIKE '%~abandoned' OR pk IN (SELECT session_pk FROM messages WHERE id LIKE 'proxy-%')"
)
_MESSAGES = sa.text("SELECT id, pk FROM messages WHERE session_pk = :session_pk")
_SET_FACTS = sa.text("UPDATE sessions SET abandoned_from = :abandoned_from, unnamed = :unnamed WHERE pk = :pk")
_BRANCHES = "SELECT pk FROM sessions WHERE abandoned_from IS NOT NULL"


def upgrade() -> None:
    # No batch operation: SQLite would drop the old table, and with it every row that refers to a session.
    op.add_column("sessions", sa.Column("abandoned_from", sa.Text()))
    op.add_column("sessions", sa.Column("unnamed", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_index(op.f("ix_sessions_user_pk_abandoned_from"), "sessions", ["user_pk", "abandoned_from"])
    proxied = op.create_table(
        "proxied_messages",
        sa.Column("message_pk", KEY, sa.ForeignKey("messages.pk", ondelete="CASCADE"), primary_key=True),
        sa.Column("session_pk", KEY, sa.ForeignKey("sessions.pk", ondelete="CASCADE"), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Index(None, "session_pk", "fingerprint"),
    )
    connection = op.get_bind()
    for session in connection.execute(_SESSIONS).all():
        owner = {"session_pk": session.pk}
        pks = {row.id: row.pk for row in connection.execute(_MESSAGES, owner)}
        facts = facts_in_old_ids(session.id, session.title, session.closed_at is not None, pks)
        connection.execute(_SET_FACTS, {"pk": session.pk, **dict(facts)})
        op.bulk_insert(
            proxied, [{"message_pk": pks[id_], **owner, **row.model_dump()} for id_, row in facts.messages.items()]
        )
    # Release 0.1.0 indexed a branch that came in with an archive.
    op.execute(f"DELETE FROM chunks WHERE message_pk IN (SELECT pk FROM messages WHERE session_pk IN ({_BRANCHES}))")
    for table in ("jobs", "summaries"):
        op.execute(f"DELETE FROM {table} WHERE session_pk IN ({_BRANCHES})")
