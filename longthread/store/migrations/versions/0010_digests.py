"""Summaries that were made of quotations are made again as digests, and warm-ups are marked as stubs."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

RESUMMARISE = 107  # This is the priority of that job.


def upgrade() -> None:
    op.add_column("sessions", sa.Column("stub", sa.Boolean(), nullable=False, server_default=sa.false()))
    asked = "SELECT 1 FROM messages WHERE session_pk = sessions.pk AND role = 'user'"
    op.execute(
        f"UPDATE sessions SET stub = TRUE WHERE EXISTS ({asked}) "
        f"AND NOT EXISTS ({asked} AND (bytes != 6 OR body NOT LIKE '%Warmup%'))"
    )
    op.execute(
        "INSERT INTO jobs (user_pk, session_pk, first_seq, last_seq, kind, background, priority, state, attempts, "
        f"due_at) SELECT user_pk, session_pk, max(last_seq), max(last_seq), 'resummarise', TRUE, {RESUMMARISE}, "
        "'ready', 0, 0 FROM summaries WHERE session_pk IS NOT NULL GROUP BY user_pk, session_pk"
    )
    op.execute("DELETE FROM summaries WHERE method = 'extractive'")
