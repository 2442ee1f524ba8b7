"""The proxy remembers which resent messages were erased, and the prompt on which each thinking block was made."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    digest = sa.Column("digest", sa.Text(), primary_key=True)
    op.create_table("tombstones", digest, sa.Column("erased_at", sa.BigInteger(), nullable=False))
    op.create_table(
        "thinking_prefixes", *(sa.Column(name, sa.Text(), primary_key=True) for name in ("block", "prefix"))
    )
