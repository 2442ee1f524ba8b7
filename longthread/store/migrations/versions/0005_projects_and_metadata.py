"""Sessions and memories have a project. They and messages have metadata."""

import json

import sqlalchemy as sa
from alembic import op

from longthread.records.metadata import of_body, spelling

revision = "0005"
down_revision = "0004"

KEY = sa.BigInteger().with_variant(sa.Integer, "sqlite")
WITH_METADATA = sa.text(
    "SELECT messages.pk, user_pk FROM messages JOIN sessions ON sessions.pk = session_pk WHERE body LIKE :pattern"
)


def upgrade() -> None:
    for table in ("sessions", "memories"):
        op.add_column(table, sa.Column("project", sa.Text(), nullable=False, server_default=""))
        op.add_column(table, sa.Column("metadata", sa.Text(), nullable=False, server_default="{}"))
        op.create_index(f"ix_{table}_user_pk_project", table, ["user_pk", "project"])
    entries = op.create_table(
        "message_metadata",
        sa.Column("message_pk", KEY, sa.ForeignKey("messages.pk", ondelete="CASCADE"), primary_key=True),
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("user_pk", KEY, sa.ForeignKey("users.pk", ondelete="CASCADE"), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Index(None, "user_pk", "key"),
    )
    connection = op.get_bind()
    for pk, user_pk in connection.execute(WITH_METADATA, {"pattern": '%"metadata":{%'}).all():
        body = connection.execute(sa.text("SELECT body FROM messages WHERE pk = :pk"), {"pk": pk}).scalar_one()
        for key, value in of_body(json.loads(body))[0].items():
            row = {"message_pk": pk, "key": key, "user_pk": user_pk, "value": spelling(value)}
            connection.execute(entries.insert(), row)
