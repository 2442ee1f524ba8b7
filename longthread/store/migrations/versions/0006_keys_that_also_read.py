"""A key that is narrowed to one user may read some others."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("api_keys", sa.Column("also_reads", sa.Text(), nullable=False, server_default="[]"))
