"""A reply is found by the id that the Responses API gave it, also in a branch that was left."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("proxied_messages", sa.Column("response_id", sa.Text()))
    op.add_column("proxied_messages", sa.Column("follows", sa.Text()))
    op.create_index(op.f("ix_proxied_messages_response_id"), "proxied_messages", ["response_id"])
