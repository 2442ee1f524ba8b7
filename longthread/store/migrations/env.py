"""Alembic's entry point. `Database` hands it an open transaction."""

from alembic import context

from longthread.store.schema import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True)
context.run_migrations()
