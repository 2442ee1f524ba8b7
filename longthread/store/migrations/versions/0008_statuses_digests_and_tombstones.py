"""Release 0.3.0: memories have a status, summaries are digests, and the proxy knows what was erased.

All that was inferred is judged again. What proxied prompts recalled before may hold secrets, and is dropped.
"""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

KEY = sa.BigInteger().with_variant(sa.Integer, "sqlite")
HIDE, WRAP_UP, REREAD, REVIEW = -1, 108, 111, 112  # These are the priorities of the jobs.


def upgrade() -> None:
    op.execute("ALTER TABLE users RENAME COLUMN erasures TO cache_epoch")

    op.add_column("memories", sa.Column("status", sa.Text(), nullable=False, server_default="current"))
    op.add_column("memories", sa.Column("in_profile", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_index(None, "memories", ["user_pk", "in_profile"])
    op.execute(
        "UPDATE memories SET status = kind, kind = 'fact', expires_at = NULL "
        "WHERE kind IN ('unsure', 'withdrawn') AND origin != 'written'"
    )
    op.execute("UPDATE memories SET reviewed = FALSE, in_profile = (message_pk IS NOT NULL AND status = 'current')")
    op.execute("DELETE FROM revisions")
    op.create_table(
        "deleted_memories",
        sa.Column("message_pk", KEY, sa.ForeignKey("messages.pk", ondelete="CASCADE"), primary_key=True),
        sa.Column("start", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("end", sa.Integer(), primary_key=True, autoincrement=False),
    )

    op.execute("UPDATE profiles SET value = NULL WHERE method IS NULL OR method != 'llm'")
    op.execute("ALTER TABLE profiles DROP COLUMN method")
    op.add_column("profiles", sa.Column("sources", sa.Text(), nullable=False, server_default="[]"))

    for column in ("names_subject", "changes", "settled"):
        op.execute(f"ALTER TABLE forget_requests DROP COLUMN {column}")
    op.add_column("forget_requests", sa.Column("project", sa.Text(), nullable=False, server_default=""))
    op.add_column("forget_requests", sa.Column("subject", sa.Text(), nullable=False, server_default="{}"))
    op.add_column("hidden_spans", sa.Column("details", sa.Text(), nullable=False, server_default="[]"))

    # The deletions of release 0.1.0 left the nicknames of speakers who have no message in the session any more.
    op.execute(
        "DELETE FROM aliases WHERE substr(entity, 1, 7) IN ('Claims ', 'Called ') "
        "AND other NOT IN ('user', 'assistant') AND NOT EXISTS ("
        "SELECT 1 FROM chunks JOIN messages ON messages.pk = chunks.message_pk "
        "JOIN speakers ON speakers.session_pk = messages.session_pk "
        "WHERE chunks.pk = aliases.chunk_pk AND speakers.name = aliases.other)"
    )

    # A session with a job that was to fill gaps in its summaries gets them all again, since that job is no more.
    gaps = "SELECT session_pk FROM jobs WHERE kind = 'resummarise'"
    stale = f"SELECT session_pk FROM summaries WHERE method = 'extractive' UNION {gaps}"
    op.execute("DELETE FROM jobs WHERE kind IN ('reread', 'review')")
    for kind, background, priority, rows in (
        # Requests used to be read by the job that distils, so those messages may hold one.
        ("hide", "FALSE", HIDE, "user_pk, session_pk, first_seq, last_seq FROM jobs WHERE kind = 'distil'"),
        ("hide", "FALSE", HIDE, "DISTINCT user_pk, CAST(NULL AS BIGINT), 0, 0 FROM forget_requests"),
        ("reread", "TRUE", REREAD, "user_pk, pk, 1, last_seq FROM sessions WHERE last_seq > 0"),
        ("review", "TRUE", REVIEW, "DISTINCT user_pk, CAST(NULL AS BIGINT), 0, 0 FROM memories"),
        ("wrap_up", "TRUE", WRAP_UP, f"user_pk, pk, 0, 0 FROM sessions WHERE pk IN ({stale})"),
    ):
        op.execute(
            "INSERT INTO jobs (user_pk, session_pk, first_seq, last_seq, kind, background, priority, state, attempts, "
            f"due_at) SELECT work.*, '{kind}', {background}, {priority}, 'ready', 0, 0 FROM (SELECT {rows}) AS work"
        )
    op.execute(f"DELETE FROM summaries WHERE method = 'extractive' OR session_pk IN ({stale})")
    op.execute("DELETE FROM jobs WHERE kind = 'resummarise'")

    op.add_column("sessions", sa.Column("stub", sa.Boolean(), nullable=False, server_default=sa.false()))
    asked = "SELECT 1 FROM messages WHERE session_pk = sessions.pk AND role = 'user'"
    op.execute(
        f"UPDATE sessions SET stub = TRUE WHERE EXISTS ({asked}) "
        f"AND NOT EXISTS ({asked} AND (bytes != 6 OR body NOT LIKE '%Warmup%'))"
    )

    op.execute("DELETE FROM recollection_sources")
    op.execute("DELETE FROM recollections")
    op.alter_column("recollections", "memories", new_column_name="entries")
    digest = sa.Column("digest", sa.Text(), primary_key=True)
    op.create_table("tombstones", digest, sa.Column("erased_at", sa.BigInteger(), nullable=False))
    op.create_table(
        "thinking_prefixes", *(sa.Column(name, sa.Text(), primary_key=True) for name in ("block", "prefix"))
    )
