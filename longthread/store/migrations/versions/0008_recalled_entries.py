"""A proxied prompt names what it recalled by entry. What it recalled before may hold secrets, and is dropped."""

from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.execute("DELETE FROM recollection_sources")
    op.execute("DELETE FROM recollections")
    op.alter_column("recollections", "memories", new_column_name="entries")
