import shutil

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select

from longthread.store import schema
from longthread.store.prepared import among
from tests.looking import said
from tests.store.make_released_data import RELEASED


def differences(lt):
    with lt._core.database.read() as connection:
        return compare_metadata(MigrationContext.configure(connection), schema.metadata)


def test_the_migrations_make_the_schema(open_quick):
    assert differences(open_quick(worker=False)) == []


@pytest.mark.sqlite
@pytest.mark.parametrize("released", sorted(RELEASED.iterdir()), ids=lambda folder: folder.name)
def test_the_migrations_bring_each_release_to_the_schema(open_quick, tmp_path, released):
    shutil.copytree(released, tmp_path / "data")
    assert differences(open_quick(worker=False)) == []


@pytest.mark.parametrize(("keys", "found"), [([], []), ([2], [2]), ([2**62, *range(3, 70_000), 1], [1, 3])])
def test_a_key_list_may_be_empty_or_longer_than_any_parameter_limit(open_quick, keys, found):
    lt = open_quick(worker=False)
    lt.add("ana", "s", [said(f"m{n}", "Hello") for n in range(3)])
    seq = schema.messages.c.seq
    with lt._core.database.read() as connection:
        assert connection.scalars(select(seq).where(among(seq, "keys")).order_by(seq), {"keys": keys}).all() == found


@pytest.mark.sqlite
def test_sqlite_commits_through_the_drives_cache(open_quick):
    with open_quick(worker=False)._core.database.write() as connection:
        pragmas = [connection.exec_driver_sql(f"PRAGMA {name}").scalar() for name in ("synchronous", "fullfsync")]
    assert pragmas == [2, 1]
