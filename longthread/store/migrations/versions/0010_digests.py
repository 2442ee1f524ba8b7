"""Summaries that were made of quotations are made again as digests, and warm-ups are marked as stubs."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

WRAP_UP = 108  # This is the priority of that job.


def upgrade() -> None:
    op.add_column("sessions", sa.Column("stub", sa.Boolean(), nullable=False, server_default=sa.false()))
    asked = "SELECT 1 FROM messages WHERE session_pk = sessions.pk AND role = 'user'"
    op.execute(
        f"UPDATE sessions SET stub = TRUE WHERE EXISTS ({asked}) "
        f"AND NOT EXISTS ({asked} AND (bytes != 6 OR body NOT LIKE '%Warmup%'))"
    )
    # A session with a job that was to fill gaps in its summaries gets them all again, since that job is no more.
    gaps = "SELECT session_pk FROM jobs WHERE kind = 'resummarise'"
    stale = f"SELECT session_pk FROM summaries WHERE method = 'extractive' UNION {gaps}"
    op.execute(
        "INSERT INTO jobs (user_pk, session_pk, first_seq, last_seq, kind, background, priority, state, attempts, "
        f"due_at) SELECT user_pk, pk, 0, 0, 'wrap_up', TRUE, {WRAP_UP}, 'ready', 0, 0 FROM sessions "
        f"WHERE pk IN ({stale})"
    )
    op.execute(f"DELETE FROM summaries WHERE method = 'extractive' OR session_pk IN ({stale})")
    op.execute("DELETE FROM jobs WHERE kind = 'resummarise'")
