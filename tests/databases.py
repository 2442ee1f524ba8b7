"""Fresh PostgreSQL schemas, on the server that LONGTHREAD_TEST_DATABASE_URL names."""

import os
import uuid
from contextlib import contextmanager

from sqlalchemy import make_url

POSTGRES_URL = os.environ.get("LONGTHREAD_TEST_DATABASE_URL") or None


@contextmanager
def fresh_schema():
    """Yields a database URL. Everything stored through it is dropped afterwards."""
    import psycopg

    name, url = f"test_{uuid.uuid4().hex}", make_url(POSTGRES_URL).set(drivername="postgresql")
    with psycopg.connect(url.render_as_string(hide_password=False), autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {name}")
        try:
            query = {"options": f"-csearch_path={name}", "application_name": name}
            yield url.update_query_dict(query).render_as_string(hide_password=False)
        finally:
            connection.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = %s", [name]
            )
            connection.execute(f"DROP SCHEMA {name} CASCADE")
