"""A proxied session's prompt is stored: its compactions, and what its user turns recalled."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

KEY = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def _owner(name: str, table: str, *, nullable: bool = False, index: bool = True) -> sa.Column[int]:
    return sa.Column(name, KEY, sa.ForeignKey(f"{table}.pk", ondelete="CASCADE"), nullable=nullable, index=index)


def upgrade() -> None:
    op.add_column("users", sa.Column("erasures", sa.BigInteger(), nullable=False, server_default="0"))
    op.create_table(
        "compactions",
        sa.Column("pk", KEY, primary_key=True),
        _owner("session_pk", "sessions"),
        _owner("message_pk", "messages"),
        sa.Column("room", sa.Integer(), nullable=False),
        sa.Column("kept", sa.Text(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "recollections",
        sa.Column("pk", KEY, primary_key=True),
        _owner("session_pk", "sessions"),
        _owner("message_pk", "messages"),
        _owner("compaction_pk", "compactions", nullable=True),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("expires_at", sa.BigInteger()),
        sa.Column("memories", sa.Text(), nullable=False),
        sa.Column("frames", sa.Text(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "recollection_sources",
        sa.Column("pk", KEY, primary_key=True),
        _owner("recollection_pk", "recollections"),
        _owner("user_pk", "users", index=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("first", sa.BigInteger(), nullable=False),
        sa.Column("last", sa.BigInteger(), nullable=False),
        sa.Index(None, "user_pk", "kind", "last"),
        sqlite_autoincrement=True,
    )
