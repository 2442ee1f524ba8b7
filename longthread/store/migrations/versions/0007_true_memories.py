"""Later statements revise earlier ones, and a user can ask in chat for something to be forgotten."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

KEY = sa.BigInteger().with_variant(sa.Integer, "sqlite")
REREAD, REVIEW = 112, 113  # the priorities of these jobs in the background
JOB = "kind, first_seq, last_seq, background, priority, state, attempts, due_at"


def _owner(name: str, table: str, **options: bool) -> sa.Column[int]:
    return sa.Column(name, KEY, sa.ForeignKey(f"{table}.pk", ondelete="CASCADE"), nullable=False, **options)  # type: ignore[arg-type]


def upgrade() -> None:
    op.add_column("memories", sa.Column("hidden_by", sa.Text()))
    op.add_column("memories", sa.Column("reviewed", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_index(None, "memories", ["user_pk", "reviewed"])
    op.create_table(
        "revisions",
        _owner("earlier_pk", "memories", primary_key=True),
        _owner("later_pk", "memories", primary_key=True, index=True),
        _owner("user_pk", "users", index=True),
        sa.Column("retires", sa.Boolean(), nullable=False),
    )
    op.create_table(
        "forget_requests",
        sa.Column("pk", KEY, primary_key=True),
        _owner("user_pk", "users"),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("asked_at", sa.BigInteger(), nullable=False),
        sa.Column("message_pk", KEY, sa.ForeignKey("messages.pk", ondelete="SET NULL"), index=True),
        sa.Column("start", sa.Integer(), nullable=False),
        sa.Column("end", sa.Integer(), nullable=False),
        sa.Column("names_subject", sa.Boolean(), nullable=False),
        sa.Column("changes", sa.Integer(), nullable=False),
        sa.Column("settled", sa.Integer(), nullable=False),
        sa.UniqueConstraint("user_pk", "id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "hidden_spans",
        _owner("request_pk", "forget_requests", primary_key=True),
        _owner("message_pk", "messages", primary_key=True, index=True),
        sa.Column("start", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("end", sa.Integer(), primary_key=True, autoincrement=False),
        _owner("session_pk", "sessions", index=True),
    )
    op.execute(
        f"INSERT INTO jobs (user_pk, session_pk, {JOB}) "
        f"SELECT user_pk, pk, 'reread', 1, last_seq, TRUE, {REREAD}, 'ready', 0, 0 FROM sessions WHERE last_seq > 0"
    )
    op.execute(
        f"INSERT INTO jobs (user_pk, {JOB}) "
        f"SELECT user_pk, 'review', 0, 0, TRUE, {REVIEW}, 'ready', 0, 0 FROM memories GROUP BY user_pk"
    )
